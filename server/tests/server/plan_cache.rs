//! The cache of plans: what hits, what makes a plan anew, and that a cached plan changes no result.

use freshet_server::{Outcome, Prepared};
use freshet_types::{Result, Type, Value};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::{Client, Fixture};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, n int, note text);
    INSERT INTO t VALUES (1, 10, 'a'), (2, 20, 'b'), (3, 30, 'c')";

/// Runs a text, which must be neither parsed nor planned.
#[track_caller]
fn hit(client: &mut Client, sql: &str) -> String {
    let before = client.0.compilations();
    let result = client.run(sql);
    assert_eq!(client.0.compilations(), before, "{sql}");
    result
}

fn execute(client: &mut Client, prepared: &Prepared, parameters: Vec<Value>) -> Result<String> {
    let outcome = client.0.execute(prepared, parameters)?;
    let result = client.render(outcome)?;
    client.0.sync().map(|()| result)
}

#[test]
fn other_literals_and_other_sessions_hit() {
    let fixture = Fixture::new(TABLE);
    let (mut first, mut second) = (fixture.client(), fixture.client());
    for (filling, hitting, result) in [
        ("BEGIN", "BEGIN;", "BEGIN"),
        ("END", " END -- done", "COMMIT"),
        (
            "UPDATE t SET n = n + -5 WHERE id = 1",
            "UPDATE t SET n = n + -17 WHERE id = 2",
            "UPDATE 1",
        ),
        ("SELECT n FROM t WHERE id = 1", "/* traced */ SELECT n FROM t WHERE id = 2;", "3"),
        ("INSERT INTO t VALUES (4, 0, '')", "INSERT INTO t VALUES (5, 1, 'it''s')", "INSERT 0 1"),
        (
            "SELECT id FROM t WHERE note IN ('', 'x')",
            "SELECT id FROM t WHERE note IN ('y', 'it''s')",
            "5",
        ),
        (
            "SELECT sum(n) FROM t WHERE id BETWEEN 0 AND 0 LIMIT 1",
            "SELECT sum(n) FROM t WHERE id BETWEEN 2 AND 3 LIMIT 1",
            "33",
        ),
        (
            "SELECT note FROM t WHERE (id, n) = (0, 0)",
            "SELECT note FROM t WHERE (id, n) = (3, 30)",
            "c",
        ),
        (
            "BEGIN; DELETE FROM t WHERE id = 4; SELECT count(*) FROM t WHERE id > 0; COMMIT",
            "BEGIN; DELETE FROM t WHERE id = 5; SELECT count(*) FROM t WHERE id > 1; COMMIT",
            "COMMIT",
        ),
    ] {
        first.run(filling);
        assert_eq!(hit(&mut second, hitting), result, "{hitting}");
    }
    assert_eq!(first.run("TABLE t"), "1 5 a; 2 3 b; 3 30 c");
    // A statement that is known does not hide a syntax error after it.
    first.fails("DELETE FROM t WHERE id = 1; COMMIT; SELEC", "42601");
    assert_eq!(first.run("SELECT n FROM t WHERE id = 1"), "5");
}

#[test]
fn a_prepared_text_hits_with_its_own_literals_and_types() {
    let fixture = Fixture::new(TABLE);
    let (mut first, mut second) = (fixture.client(), fixture.client());
    let sql = |n| format!("SELECT id FROM t WHERE n > {n} AND id < $1 ORDER BY 1");
    let low = first.0.prepare_text(&sql(0), &[]).unwrap().unwrap();
    let high = second.0.prepare_text(&sql(15), &[]).unwrap().unwrap();
    assert_eq!(high.parameters(), [Type::Int4]);
    assert_eq!(execute(&mut second, &high, vec![Value::Int(3)]).unwrap(), "2");
    assert_eq!(second.0.compilations(), (0, 0));
    let wide = second.0.prepare_text(&sql(15), &[Type::Int8]).unwrap().unwrap();
    assert_eq!(wide.parameters(), [Type::Int8]);
    second.fails(&sql(15), "42P02");

    // Each is planned again from its own text.
    first.run("ALTER TABLE t ALTER n TYPE numeric");
    assert_eq!(execute(&mut second, &high, vec![Value::Int(4)]).unwrap(), "2; 3");
    assert_eq!(execute(&mut first, &low, vec![Value::Int(3)]).unwrap(), "1; 2");
    first.run("DROP TABLE t");
    assert_eq!(second.0.prepare_text(&sql(1), &[]).err().unwrap().code().as_str(), "42P01");
}

#[test]
fn what_a_plan_did_not_use_does_not_discard_it() {
    let fixture = Fixture::new(TABLE);
    let (mut client, mut other) = (fixture.client(), fixture.client());
    let query = "SELECT n FROM t WHERE id = 1";
    let prepared = client.0.prepare_text(query, &[]).unwrap().unwrap();
    client.run(query);
    other.run("CREATE TEMP TABLE t (id int); CREATE TABLE u (id int); CREATE ROLE r");
    client.run("BEGIN; SET LOCAL lock_timeout = 100; SET LOCAL app.tenant = 'a'");
    assert_eq!(hit(&mut client, query), "10");
    client.run("SET LOCAL TimeZone = 'Asia/Tokyo'");
    let before = client.0.compilations();
    assert_eq!(execute(&mut client, &prepared, Vec::new()).unwrap(), "10");
    assert_eq!(client.0.compilations(), before);
}

#[test]
fn a_plan_follows_definitions_and_their_rollback() {
    let fixture = Fixture::new(TABLE);
    let (mut client, mut other) = (fixture.client(), fixture.client());
    let query = "SELECT * FROM t WHERE id = '1'";
    assert_eq!(client.run(query), "1 10 a");
    other.run("BEGIN; ALTER TABLE t DROP note");
    assert_eq!([other.run(query), other.run(query)], ["1 10", "1 10"]);
    other.run("ROLLBACK");
    assert_eq!([client.run(query), other.run(query)], ["1 10 a", "1 10 a"]);
    other.run("DROP TABLE t; CREATE TABLE t (id text); INSERT INTO t VALUES ('1'), ('01')");
    assert_eq!(client.run("SELECT * FROM t WHERE id = '01'"), "01");
    client.run(query);
    assert_eq!(hit(&mut client, "SELECT * FROM t WHERE id = '01'"), "01");

    let call = "SELECT twice(length(id)) FROM t WHERE id = '1'";
    other.run("CREATE FUNCTION twice(a bigint) RETURNS text LANGUAGE sql AS 'SELECT ''wide'''");
    assert_eq!(client.run(call), "wide");
    other.run("CREATE FUNCTION twice(a int) RETURNS text LANGUAGE sql AS 'SELECT ''exact'''");
    assert_eq!(client.run(call), "exact");
    other.run(
        "CREATE OR REPLACE FUNCTION twice(a int) RETURNS text LANGUAGE sql AS 'SELECT ''new'''",
    );
    assert_eq!(client.run(call), "new");
    other.run("DROP TABLE t");
    assert_eq!(client.fails(&format!("  {query}"), "42P01").position(), Some(17));
}

#[test]
fn a_plan_follows_what_its_names_mean() {
    let fixture = Fixture::new(TABLE);
    let (mut client, mut other) = (fixture.client(), fixture.client());
    let query = "SELECT note FROM t WHERE id = 1";
    client.run("SET search_path = s, public");
    assert_eq!([client.run(query), other.run(query)], ["a", "a"]);
    other.run("CREATE SCHEMA s");
    assert_eq!([client.run(query), client.run(query)], ["a", "a"]);
    other.run("CREATE TABLE s.t AS SELECT 1 AS id, 'in s' AS note");
    assert_eq!([client.run(query), other.run(query)], ["in s", "a"]);

    client.run("RESET search_path; CREATE TEMP TABLE scratch (id int)");
    assert_eq!([client.run(query), client.run(query)], ["a", "a"]);
    client.run("CREATE TEMP TABLE t AS SELECT 1 AS id, 'mine' AS note");
    for _ in 0..3 {
        assert_eq!([client.run(query), other.run(query)], ["mine", "a"]);
    }
    other.run("CREATE TEMP TABLE t AS SELECT 1 AS id, 'theirs' AS note");
    client.run("DROP TABLE t");
    for _ in 0..3 {
        assert_eq!([other.run(query), client.run(query)], ["theirs", "a"]);
    }
    assert_eq!(fixture.client().run(query), "a");
}

#[test]
fn a_plan_follows_roles_and_privileges() {
    let fixture = Fixture::new(TABLE);
    let mut admin = fixture.client();
    admin.run(
        "CREATE ROLE readers; CREATE USER ann IN ROLE readers; CREATE USER bob; CREATE USER owner;
         CREATE VIEW v AS TABLE t; GRANT SELECT ON t, v TO readers, owner; ALTER VIEW v OWNER TO owner",
    );
    let (mut ann, mut bob) = (fixture.client_as("ann"), fixture.client_as("bob"));
    let (query, viewed) = ("SELECT n FROM t WHERE id = 1", "SELECT n FROM v WHERE id = 1");
    assert_eq!([admin.run(query), ann.run(query), bob.result(query)], ["10", "10", "42501"]);
    assert_eq!(admin.result(&format!("SET ROLE bob; {query}")), "42501");
    for (taking, giving, sql) in [
        ("REVOKE SELECT ON t FROM readers", "GRANT SELECT ON t TO readers", query),
        ("REVOKE readers FROM ann", "GRANT readers TO ann", query),
        ("REVOKE SELECT ON t FROM owner", "GRANT SELECT ON t TO owner", viewed),
        (
            "REVOKE USAGE ON SCHEMA public FROM PUBLIC",
            "GRANT USAGE ON SCHEMA public TO PUBLIC",
            "SELECT n FROM public.t WHERE id = 1",
        ),
    ] {
        ann.run(sql);
        ann.run(sql);
        assert_eq!(hit(&mut ann, sql), "10");
        admin.run(taking);
        assert_eq!([ann.result(sql), ann.result(sql)], ["42501", "42501"], "{taking}");
        admin.run(giving);
    }
}

#[test]
fn a_plan_follows_the_zone_and_the_style_that_it_read_literals_in() {
    let fixture = Fixture::new(
        "CREATE TABLE e (id int, at timestamptz);
         INSERT INTO e VALUES (1, '2024-01-02 00:00+00'), (2, '2024-01-02 00:00+09'), (3, '2024-02-01 00:00+09')",
    );
    let mut client = fixture.client();
    let lifted = "SELECT id FROM e WHERE at = '01/02/2024'";
    let fixed = "SELECT id FROM e WHERE at = coalesce('01/02/2024'::timestamptz)";
    let prepared = [lifted, fixed].map(|sql| client.0.prepare_text(sql, &[]).unwrap().unwrap());
    for (setting, id) in
        [("TimeZone = UTC", "1"), ("TimeZone = 'Asia/Tokyo'", "2"), ("DateStyle = DMY", "3")]
    {
        client.run(&format!("SET {setting}"));
        for (sql, prepared) in [lifted, fixed].into_iter().zip(&prepared) {
            assert_eq!([client.run(sql), hit(&mut client, sql)], [id, id]);
            assert_eq!(execute(&mut client, prepared, Vec::new()).unwrap(), id);
        }
    }
}

#[test]
fn the_cache_is_bounded_and_keeps_what_is_in_use() {
    let fixture = Fixture::new(TABLE);
    let (mut client, cache) = (fixture.client(), fixture.database.plan_cache());
    let hot = "SELECT n FROM t WHERE id = 1";
    client.run(hot);
    let before = cache.bytes();
    let rows: Vec<_> = (10..200).map(|id| format!("({id}, 0, 'x')")).collect();
    client.run(&format!("INSERT INTO t VALUES {}", rows.join(", ")));
    client.run("SELECT repeat('x', 1000000)");
    client.run("CREATE ROLE r PASSWORD 'hush'; SET app.token = 'hush'");
    assert_eq!(cache.bytes(), before);
    for length in 300_000..300_200 {
        client.run(&format!("SELECT repeat('x', {length}) FROM t WHERE id = 0 OR n < 0"));
        assert_eq!(hit(&mut client, hot), "10");
        assert!(cache.bytes() <= 16 << 20);
    }
    assert!(cache.bytes() > 8 << 20);
}

/// `{c}` is a column, `{v}` a value and `{k}` a small integer.
const FORMS: &[&str] = &[
    "SELECT id FROM w WHERE {c} = {v} ORDER BY {k}",
    "SELECT id FROM w WHERE {v} < {c} ORDER BY id LIMIT {k}",
    "SELECT id FROM w WHERE {c} BETWEEN {v} AND {v} ORDER BY id",
    "SELECT id FROM w WHERE {c} NOT IN ({v}, {v}) OR id IN ({k}) ORDER BY id",
    "SELECT id FROM w WHERE {c} = ANY ({v}) ORDER BY id",
    "SELECT id FROM w WHERE (id, {c}) = ({k}, {v})",
    "SELECT id + {k}, {v} FROM w WHERE id > {k} GROUP BY id + {k} ORDER BY 1",
    "SELECT id FROM w WHERE id > {k} AND {c} = {v}::varchar({k}) ORDER BY id",
    "SELECT id FROM (SELECT id, {k} AS a FROM w) s WHERE 1 / (id - 2) > 0 AND a + 1 = {k}",
    "SELECT id FROM w WHERE 4 / (id - 2) > {k} AND id <> 2 OR 4 / (id - 2) < 0 AND id <> 2 ORDER BY id",
    "SELECT id FROM (SELECT id, rank() OVER (ORDER BY id) r FROM w) s WHERE r <= {k} ORDER BY id",
    "UPDATE w SET {c} = {v} WHERE id = {k} RETURNING *",
    "UPDATE w SET {c} = {c} + {v} WHERE id = {k} RETURNING *",
    "UPDATE w SET t = {c} || {v} WHERE id = {k} RETURNING t",
    "INSERT INTO w (id, {c}) VALUES ({k}, {v}) ON CONFLICT (id) DO UPDATE SET {c} = {v} RETURNING *",
];

/// Values are drawn from a group at a time, so that many statements have the same key.
const VALUES: &[&[&str]] = &[
    &["0", "1", "2", "007", "32767", "32768", "100000", "2147483647", "2147483648"],
    &["-0", "-1", "-32768", "-32769", "-2147483647", "-2147483648"],
    &["-2147483649", "-9223372036854775807", "-9223372036854775808", "-9223372036854775809"],
    &["1.0", "2.005", "1.50", "999.995", "1e2", "1e40", "0.0"],
    &["-1.5", "-0.0", "-2.5"],
    &[
        "'1'", "' 2 '", "'ab'", "'ab   '", "'abcd'", "''", "'t'", "'it''s'", "'1.5'", "'{1,2}'",
        "'w'",
    ],
    &["'2024-01-02'", "'2024-01-02 03:04:05.678'", "'2024-13-01'", "'infinity'", "'sad'", "'ok'"],
    &["'2024-01-02'::date", "'2024-01-03'::date", "'x'::date"],
    &["'1 day'::interval", "'2'::interval", "interval '2' day", "interval '3' day"],
    &["'w'::regclass", "'1259'::regclass", "'pg_type'::regclass"],
    &["1::text", "-1::text", "2::smallint", "70000::smallint", "'a'\n'b'", "'a'\n''"],
];

#[test]
fn a_cached_plan_gives_what_the_statement_as_written_gives() {
    let fixture = Fixture::new(
        "CREATE TYPE mood AS ENUM ('sad', 'ok');
         CREATE TABLE w (id int PRIMARY KEY, s smallint, b bigint, n numeric(5,2), f real, t text,
             v varchar(3), c char(3), d date, z timestamptz(1), m mood, o oid, a int[], y bool);
         INSERT INTO w VALUES
             (1, 1, 1, 1.5, 1.5, '1', 'ab', 'ab', '2024-01-02', '2024-01-02', 'ok', 1259, '{1,2}', true),
             (2, -32768, -2147483648, -2.5, 100, 'it''s', 'ab ', 't', 'infinity', NULL, 'sad', 1, '{}', false)",
    );
    let columns = ["s", "b", "n", "f", "t", "v", "c", "d", "z", "m", "o", "a", "y"];
    let (mut client, mut random) = (fixture.client(), StdRng::seed_from_u64(1));
    let (mut hits, mut successes) = (0, 0);
    for _ in 0..500 {
        let form =
            FORMS.choose(&mut random).unwrap().replace("{c}", columns.choose(&mut random).unwrap());
        let values = VALUES.choose(&mut random).unwrap();
        for _ in 0..6 {
            let mut sql = form.clone();
            while sql.contains("{v}") || sql.contains("{k}") {
                sql = sql.replacen("{v}", values.choose(&mut random).unwrap(), 1);
                sql = sql.replacen("{k}", &random.random_range(1..4).to_string(), 1);
            }
            let written = undone(&mut client, |client| {
                let parsed = client.0.parse(&sql)?.remove(0);
                client.0.run(parsed)
            });
            let cached = undone(&mut client, |client| {
                let before = client.0.compilations();
                let mut script = client.0.script(&sql)?;
                let statement = client.0.next_statement(&mut script).unwrap();
                let outcome = client.0.execute(&statement, Vec::new());
                hits += usize::from(client.0.compilations() == before);
                outcome
            });
            assert_eq!(cached, written, "{sql}");
            successes += usize::from(cached.is_ok());
        }
    }
    assert!(hits > 300 && successes > 600, "{hits} hits, {successes} successes");
}

/// The columns and the rows of a statement, which is then rolled back.
fn undone(client: &mut Client, run: impl FnOnce(&mut Client) -> Result<Outcome>) -> Result<String> {
    client.run("BEGIN");
    let result = run(client).and_then(|outcome| {
        let Outcome::Rows(rows) = &outcome else { panic!("every form gives rows") };
        let fields = format!("{:?}", rows.fields());
        Ok(format!("{fields} {}", client.render(outcome)?))
    });
    client.run("ROLLBACK");
    result
}
