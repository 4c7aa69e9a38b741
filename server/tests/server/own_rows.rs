//! A transaction that writes and reads views in turn, among other commits and savepoints.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::Fixture;

/// The rows that stages touch in ten rounds of a write, `between` and a read, after so many rows.
fn touched(options: &str, written: usize, own: &str, others: &str) -> u64 {
    let fixture = Fixture::new(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, g int, x int) {options}; CREATE TABLE other (id int);
         CREATE MATERIALIZED VIEW v AS SELECT g, sum(x), max(x) FROM t GROUP BY g"
    ));
    let [mut client, mut other] = [fixture.client(), fixture.client()];
    client
        .run(&format!("BEGIN; INSERT INTO t SELECT i, i, 1 FROM generate_series(1, {written}) i"));
    client.run("SELECT sum FROM v WHERE g = 1");
    let before = fixture.database.snapshot().rows_touched();
    for round in 1..=10 {
        client.run(&format!("INSERT INTO t VALUES (-{round}, {round}, 1)"));
        client.run(own);
        other.run(&others.replace("ROUND", &round.to_string()));
        let sum = if others.contains("INTO t") { "3" } else { "2" };
        assert_eq!(client.run(&format!("SELECT sum FROM v WHERE g = {round}")), sum);
    }
    fixture.database.snapshot().rows_touched() - before
}

#[test]
fn a_read_costs_the_same_however_much_was_written_before() {
    let between = [
        ("", "INSERT INTO other VALUES (1)"),
        ("", "INSERT INTO t VALUES (1000000 + ROUND, ROUND, 1)"),
        ("", "CREATE TABLE newROUND (id int)"),
        ("SAVEPOINT a; INSERT INTO t VALUES (0, 1, 5); ROLLBACK TO a; RELEASE a", ""),
        ("SAVEPOINT a; INSERT INTO t VALUES (0, 1, 5); TABLE v LIMIT 1; ROLLBACK TO a", ""),
    ];
    for options in ["", "WITH (append_only = true)"] {
        for (own, others) in between {
            let [short, long] = [100, 1000].map(|written| touched(options, written, own, others));
            assert!(
                short > 0 && long <= 2 * short,
                "{options} {own}{others}: {short}, then {long}"
            );
        }
    }
}

#[test]
fn views_show_the_latest_commit_and_the_rows_that_are_not_rolled_back() {
    let views = [
        ("groups", "SELECT g, sum(x), min(x) FROM t GROUP BY g"),
        ("pairs", "SELECT t.id, u.x FROM t LEFT JOIN u USING (g)"),
        ("ranks", "SELECT g, rank() OVER (ORDER BY sum) FROM groups"),
        ("firsts", "SELECT g, max(x) FROM log GROUP BY g"),
    ];
    let fixture = Fixture::new(
        "CREATE TABLE t (id int PRIMARY KEY, g int, x int); CREATE TABLE u (LIKE t INCLUDING ALL);
         CREATE TABLE log (g int, x int) WITH (append_only = true)",
    );
    let [mut client, mut other] = [fixture.client(), fixture.client()];
    for (name, query) in views {
        client.run(&format!("CREATE MATERIALIZED VIEW {name} AS {query}"));
    }
    let mut random = StdRng::seed_from_u64(7);
    for _ in 0..5 {
        client.run("BEGIN; SAVEPOINT s");
        for _ in 0..80 {
            let [id, g, x] = [10, 3, 50].map(|below| random.random_range(0..below));
            // The two write different rows, so neither waits.
            let (writer, id) = match random.random_bool(0.6) {
                true => (&mut client, id),
                false => (&mut other, 100 + id),
            };
            let table = ["t", "u"][random.random_range(0..2)];
            writer.run(&match random.random_range(0..5) {
                0 => format!("DELETE FROM {table} WHERE id = {id}"),
                1 => format!("INSERT INTO log VALUES ({g}, {x})"),
                _ => format!(
                    "INSERT INTO {table} VALUES ({id}, {g}, {x})
                     ON CONFLICT (id) DO UPDATE SET g = {g}, x = {x}"
                ),
            });
            match random.random_range(0..12) {
                0 | 1 => client.run("SAVEPOINT s"),
                2 | 3 => client.run("ROLLBACK TO s"),
                4 => other.run("CREATE TABLE passing (); DROP TABLE passing"),
                _ => String::new(),
            };
            let (name, query) = views[random.random_range(0..views.len())];
            let recomputed = query.replace("FROM groups", &format!("FROM ({}) x", views[0].1));
            assert_eq!(client.sorted(&format!("TABLE {name}")), client.sorted(&recomputed));
        }
        client.run("COMMIT");
    }
}

#[test]
fn a_view_that_another_replaces_is_read_by_its_new_query() {
    let fixture = Fixture::new(
        "CREATE TABLE t (n int); CREATE MATERIALIZED VIEW v AS SELECT sum(n) AS total FROM t",
    );
    let mut client = fixture.client();
    assert_eq!(client.run("BEGIN; INSERT INTO t VALUES (1), (2); TABLE v"), "3");
    fixture.client().run("CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT -sum(n) AS total FROM t");
    assert_eq!(client.run("TABLE v"), "-3");
}

#[test]
fn a_deduplicate_takes_the_rows_of_others_first_and_forgets_a_rollback() {
    let fixture = Fixture::new(
        "CREATE TABLE t (k int, n int);
         CREATE FUNCTION jumps(new int, old int) RETURNS boolean RETURN abs(new - old) > 5;
         CREATE MATERIALIZED VIEW v AS
         SELECT n FROM deduplicate(t, instance => k, value => n, acceptor => jumps, on_delete => 'keep')",
    );
    let mut client = fixture.client();
    assert_eq!(client.run("BEGIN; INSERT INTO t VALUES (1, 10); TABLE v"), "10");
    assert_eq!(client.run("SAVEPOINT s; INSERT INTO t VALUES (1, 50); TABLE v"), "50");
    assert_eq!(client.run("ROLLBACK TO s; TABLE v"), "10");
    fixture.client().run("INSERT INTO t VALUES (1, 12)");
    assert_eq!(client.run("TABLE v"), "12");
    assert_eq!(client.run("COMMIT; TABLE v"), "12");
}
