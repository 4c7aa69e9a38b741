//! A compiled query is opened again and again, with other parameters, rows and sessions.

use freshet_engine::entries_touched;

use crate::support::{Client, Fixture};

const SETUP: &str = "
    CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL, b int NOT NULL, s text);
    INSERT INTO t SELECT n, n % 50, n % 3, 'k' || n FROM generate_series(1, 1000) n;
    CREATE INDEX ON t (a, b); CREATE INDEX ON t (s); CREATE INDEX ON t (b);
    CREATE TABLE bare AS TABLE t";

/// Prepares a query of `t`, and compares each execution with the same query of a table without indexes.
fn compare(client: &mut Client, types: &str, query: &str, executions: &[&[&str]]) {
    client.run(&format!("DEALLOCATE ALL; PREPARE p({types}) AS {query}"));
    for arguments in executions {
        let mut plain = query.replace("FROM t", "FROM bare");
        for (at, (argument, ty)) in arguments.iter().zip(types.split(", ")).enumerate() {
            plain = plain.replace(&format!("${}", at + 1), &format!("({argument})::{ty}"));
        }
        let kept = client.result(&format!("EXECUTE p({})", arguments.join(", ")));
        assert_eq!(kept, client.result(&plain), "{plain}");
    }
}

#[test]
fn each_execution_has_its_own_keys_order_and_limit() {
    let fixture = Fixture::new(SETUP);
    let client = &mut fixture.client();
    let lists: &[&[&str]] = &[&["'{7}'"], &["'{7,8}'"], &["'{}'"], &["NULL"], &["'{9,NULL}'"]];
    compare(client, "int[]", "SELECT b FROM t WHERE a = ANY($1) ORDER BY b LIMIT 25", lists);
    compare(client, "int[]", "SELECT max(b), 1 FROM t WHERE a = ANY($1)", lists);
    let ranges: &[&[&str]] = &[&["1", "5"], &["1", "999"], &["NULL", "3"], &["2", "0"]];
    compare(
        client,
        "int, int",
        "SELECT id FROM t WHERE b = $1 AND id < $2 ORDER BY id DESC",
        ranges,
    );
    compare(client, "int, int", "SELECT min(id) FROM t WHERE b = $1 AND id > $2", ranges);
    let cuts: &[&[&str]] = &[&["3", "0"], &["0", "1"], &["NULL", "995"], &["-1", "0"], &["2", "7"]];
    compare(client, "int, int", "SELECT id FROM t ORDER BY -id LIMIT $1 OFFSET $2", cuts);
    let patterns: &[&[&str]] = &[&["'k99%'"], &["'%77'"], &["'k1_'"], &["NULL"], &["'k5'"]];
    compare(client, "text", "SELECT s FROM t WHERE s LIKE $1 ORDER BY id", patterns);
}

#[test]
fn nothing_of_one_execution_is_left_for_the_next() {
    let fixture = Fixture::new(SETUP);
    let client = &mut fixture.client();
    let numbers: &[&[&str]] = &[&["5"], &["40"], &["2"]];
    let shared =
        "WITH w AS MATERIALIZED (SELECT id FROM t WHERE id <= $1) SELECT count(*) FROM w x, w y";
    compare(client, "int", shared, numbers);
    let recursive = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT e.next FROM r JOIN
        (SELECT id + 0 AS id, id + $1 AS next FROM t) e ON e.id = r.n) SELECT count(*), max(n) FROM r";
    compare(client, "int", recursive, numbers);
    // Long lists are hashed, and the rows come in several batches.
    let listed = "SELECT count(*) FROM t WHERE id % 97 IN (1, 2, 3, 4, 5, 6, 7, 8, $1, $1 + 50, a)";
    compare(client, "int", listed, &[&["20"], &["1"], &["NULL"]]);
    let arrays: &[&[&str]] =
        &[&["'{k1,k2,k3,k4,k5,k6,k7,k8,k900}'"], &["'{k1,k2,k3,k4,k5,k6,k7,k8,x,NULL}'"]];
    compare(client, "text[]", "SELECT count(*) FROM t WHERE s || '' <> ALL($1)", arrays);
    assert_eq!(client.run(&format!("EXECUTE p({})", arrays[0][0])), "991");
    assert_eq!(client.run(&format!("EXECUTE p({})", arrays[1][0])), "0");
}

#[test]
fn parameters_seek_and_the_narrower_index_wins() {
    let fixture = Fixture::new(SETUP);
    let mut client = fixture.client();
    // With an aggregate, the query does not take the path for statements by key.
    let mut rows_read = |types: &str, condition: &str, executions: &[(&str, u64)]| {
        client.run(&format!(
            "DEALLOCATE ALL; PREPARE p({types}) AS SELECT sum(id) FROM t WHERE {condition}"
        ));
        for (arguments, expected) in executions {
            let before = entries_touched();
            client.run(&format!("EXECUTE p({arguments})"));
            assert_eq!(entries_touched() - before, *expected, "{condition} with {arguments}");
        }
    };
    rows_read("int", "id = $1 + 1", &[("5", 1), ("NULL", 0)]);
    rows_read("int, int", "id IN ($1, $2)", &[("5, 9", 2), ("5, 5", 1)]);
    rows_read("int[]", "id = ANY($1)", &[("'{1,2,3}'", 3), ("'{4}'", 1)]);
    rows_read("text", "s LIKE $1", &[("'k99%'", 11), ("'%9'", 1000), ("'k100%'", 2)]);
    rows_read("int, int", "a = $1 AND id < $2", &[("7, 900", 20), ("7, 4", 3)]);
}

#[test]
fn a_kept_plan_follows_the_indexes_that_other_sessions_make_and_drop() {
    let fixture = Fixture::new(SETUP);
    let (mut client, mut other) = (fixture.client(), fixture.client());
    client.run("PREPARE p(int) AS SELECT sum(id) FROM bare WHERE a = $1");
    for (change, read) in [
        ("SELECT", 1000),
        ("CREATE INDEX by_a ON bare (a) INCLUDE (id)", 20),
        ("DROP INDEX by_a", 1000),
        ("ALTER TABLE bare ADD PRIMARY KEY (a, id)", 20),
    ] {
        other.run(change);
        let before = entries_touched();
        assert_eq!(client.run("EXECUTE p(7)"), "9640", "{change}");
        assert_eq!(entries_touched() - before, read, "{change}");
    }
}

#[test]
fn the_session_and_the_clock_are_read_at_each_execution() {
    let fixture = Fixture::new("");
    let mut client = fixture.client();
    client.run("PREPARE p(timestamptz) AS SELECT $1::text, $1::date - '2020-01-01'::date");
    assert_eq!(client.run("EXECUTE p('2020-01-01 23:00+00')"), "2020-01-01 23:00:00+00 0");
    client.run("SET TimeZone = 'Asia/Tokyo'");
    assert_eq!(client.run("EXECUTE p('2020-01-01 23:00+00')"), "2020-01-02 08:00:00+09 1");
    client.run("PREPARE c AS SELECT now()");
    assert_ne!(client.run("EXECUTE c"), client.run("EXECUTE c"));
}

#[test]
fn a_body_that_is_a_query_runs_wherever_an_expression_does() {
    let mut fixture = Fixture::new(
        "CREATE FUNCTION total(int) RETURNS int IMMUTABLE LANGUAGE sql
            AS 'SELECT sum(n)::int FROM generate_series(1, $1) n';
        CREATE TABLE t (a int CHECK (total(a) < 100)); CREATE UNIQUE INDEX ON t (total(a));
        CREATE MATERIALIZED VIEW v AS SELECT total(a) AS n FROM t ORDER BY a LIMIT total(2);
        INSERT INTO t VALUES (2), (3)",
    );
    fixture = fixture.reopen(1);
    let mut client = fixture.client();
    client.run("INSERT INTO t VALUES (4), (5)");
    client.fails("INSERT INTO t VALUES (4)", "23505");
    client.fails("INSERT INTO t VALUES (20)", "23514");
    assert_eq!(client.sorted("TABLE v"), ["10", "3", "6"]);
    client.verify("v");
}
