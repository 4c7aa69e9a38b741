//! The classic anomalies at each level, and the locks that statements ask for.

use crate::support::{Client, Fixture};

const SETUP: &str =
    "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 10), (2, 20);
    CREATE MATERIALIZED VIEW total AS SELECT sum(n) AS n FROM t";
const LEVELS: [&str; 3] = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"];

/// Plays a story with two open transactions at each level.
fn outcomes(story: impl Fn(Client, Client) -> String) -> [String; 3] {
    LEVELS.map(|level| {
        let fixture = Fixture::new(SETUP);
        let [mut a, mut b] = [fixture.client(), fixture.client()];
        for client in [&mut a, &mut b] {
            client.run(&format!("BEGIN ISOLATION LEVEL {level}; SELECT 1"));
        }
        story(a, b)
    })
}

fn outcome(client: &mut Client, sql: &str) -> String {
    client.attempt(sql).unwrap_or_else(|error| error.code().as_str().to_owned())
}

#[test]
fn a_dirty_write_waits() {
    let results = outcomes(|mut a, b| {
        a.run("UPDATE t SET n = 11 WHERE id = 1");
        let waiting = b.blocks("UPDATE t SET n = n + 1 WHERE id = 1 RETURNING n");
        a.run("ROLLBACK");
        waiting.result()
    });
    assert_eq!(results, ["11", "11", "11"]);
}

#[test]
fn there_is_no_dirty_read() {
    let results = outcomes(|mut a, mut b| {
        a.run("UPDATE t SET n = 0");
        b.run("SELECT sum(n), (TABLE total) FROM t")
    });
    assert_eq!(results, ["30 30", "30 30", "30 30"]);
}

#[test]
fn a_lost_update_is_refused_above_read_committed() {
    let results = outcomes(|mut a, mut b| {
        b.run("SELECT n FROM t WHERE id = 1");
        a.run("UPDATE t SET n = 11 WHERE id = 1");
        let waiting = b.blocks("UPDATE t SET n = 11 WHERE id = 1");
        a.run("COMMIT");
        waiting.result()
    });
    assert_eq!(results, ["UPDATE 1", "40001", "40001"]);
}

#[test]
fn read_skew_and_phantoms_need_read_committed() {
    let results = outcomes(|mut a, mut b| {
        b.run("SELECT n FROM t WHERE id = 1");
        a.run("UPDATE t SET n = n + 1; INSERT INTO t VALUES (3, 30); COMMIT");
        b.run("SELECT (SELECT n FROM t WHERE id = 2), count(*), (TABLE total) FROM t")
    });
    assert_eq!(results, ["21 3 62", "20 2 30", "20 2 30"]);
}

#[test]
fn only_serializable_refuses_write_skew() {
    let updates = ["UPDATE t SET n = 0 WHERE id = 1", "UPDATE t SET n = 0 WHERE id = 2"];
    let inserts = ["INSERT INTO t VALUES (3, 1)", "INSERT INTO t VALUES (4, 1)"];
    for (read, writes) in
        [("TABLE t", updates), ("TABLE total", updates), ("SELECT * FROM t WHERE id > 2", inserts)]
    {
        let results = outcomes(|mut a, mut b| {
            a.run(&format!("{read}; {}", writes[0]));
            b.run(&format!("{read}; {}", writes[1]));
            a.run("COMMIT");
            outcome(&mut b, "COMMIT")
        });
        assert_eq!(results, ["COMMIT", "COMMIT", "40001"], "{read}");
    }
}

#[test]
fn serializable_sees_own_rows_meet_anothers_in_a_view() {
    let fixture = Fixture::new(
        "CREATE TABLE l (k int); CREATE TABLE r (k int); CREATE MATERIALIZED VIEW met AS SELECT k FROM l JOIN r USING (k)",
    );
    let [mut a, mut b] = [fixture.client(), fixture.client()];
    assert_eq!(
        a.run("BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO l VALUES (1); TABLE met"),
        ""
    );
    assert_eq!(
        b.run("BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO r VALUES (1); TABLE met"),
        ""
    );
    a.run("COMMIT");
    b.fails("COMMIT", "40001");
}

#[test]
fn transactions_on_other_rows_both_commit() {
    let results = outcomes(|mut a, mut b| {
        a.run("UPDATE t SET n = 0 WHERE id = 1");
        b.run("UPDATE t SET n = 0 WHERE id = 2");
        a.run("COMMIT");
        b.run("COMMIT; TABLE total")
    });
    assert_eq!(results, ["0", "0", "0"]);
}

#[test]
fn keys_hold_against_rows_that_the_snapshot_lacks() {
    for (write, expected) in [
        ("INSERT INTO t VALUES (3, 0)", ["23505", "23505", "23505"]),
        (
            "INSERT INTO t VALUES (3, 0) ON CONFLICT (id) DO UPDATE SET n = 1",
            ["INSERT 0 1", "40001", "40001"],
        ),
        ("ALTER TABLE t ADD UNIQUE (n)", ["23505", "40001", "40001"]),
    ] {
        let results = outcomes(|mut a, mut b| {
            a.run("INSERT INTO t VALUES (3, 10); COMMIT");
            outcome(&mut b, write)
        });
        assert_eq!(results, expected, "{write}");
    }
}

#[test]
fn row_locks_wait_fail_or_skip_and_end_with_their_savepoint() {
    let fixture = Fixture::new(SETUP);
    let [mut a, mut b] = [fixture.client(), fixture.client()];
    a.run("BEGIN; SAVEPOINT s; SELECT FROM t WHERE id = 1 FOR SHARE");
    assert_eq!(b.run("SELECT id FROM t FOR SHARE NOWAIT"), "1; 2");
    b.fails("SELECT id FROM t FOR UPDATE NOWAIT", "55P03");
    assert_eq!(b.run("SELECT id FROM t ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED"), "2");
    let waiting = b.blocks("SELECT n FROM t WHERE id = 1 FOR UPDATE");
    a.run("ROLLBACK TO s");
    let (b, result) = waiting.finish();
    assert_eq!(result.unwrap(), "10");
    a.run("UPDATE t SET n = 5 WHERE id = 1");
    let waiting = b.blocks("SELECT n FROM t WHERE id = 1 FOR UPDATE");
    a.run("COMMIT");
    assert_eq!(waiting.result(), "5");
}

#[test]
fn a_parent_and_its_new_child_do_not_miss_each_other() {
    let fixture = Fixture::new(&format!("{SETUP}; CREATE TABLE child (id int REFERENCES t)"));
    let mut a = fixture.client();
    a.run("BEGIN; INSERT INTO child VALUES (1)");
    fixture.client().run("UPDATE t SET n = 0");
    let waiting = fixture.client().blocks("DELETE FROM t WHERE id = 1");
    a.run("COMMIT; BEGIN; DELETE FROM t WHERE id = 2");
    assert_eq!(waiting.result(), "23503");
    let waiting = fixture.client().blocks("INSERT INTO child VALUES (2)");
    a.run("COMMIT");
    assert_eq!(waiting.result(), "23503");
}

#[test]
fn advisory_locks_last_for_a_transaction_or_a_session() {
    let fixture = Fixture::new("");
    let [mut a, mut b] = [fixture.client(), fixture.client()];
    a.run(
        "BEGIN; SELECT pg_advisory_lock(1), pg_advisory_xact_lock(2), pg_advisory_lock_shared(3)",
    );
    let tries = "SELECT pg_try_advisory_xact_lock(1), pg_try_advisory_xact_lock(2), pg_try_advisory_xact_lock_shared(3)";
    assert_eq!(b.run(tries), "f f t");
    a.run("COMMIT");
    assert_eq!(b.run(tries), "f t t");
    let waiting = b.blocks("SELECT 1 FROM pg_advisory_lock(1)");
    drop(a);
    assert_eq!(waiting.result(), "1");
}

#[test]
fn a_crash_keeps_sequences_and_forgets_temporary_tables() {
    let fixture =
        Fixture::new("CREATE TABLE t (id serial); CREATE SEQUENCE s; INSERT INTO t DEFAULT VALUES");
    let mut client = fixture.client();
    client.run("SELECT nextval('s'), nextval('s'); CREATE TEMP TABLE scratch (a int)");
    fixture.client().fails("TABLE scratch", "42P01");
    fixture.database.shutdown().unwrap();
    drop(client);
    let fixture = fixture.reopen(1);
    assert_eq!(
        fixture
            .client()
            .run("SELECT nextval('s'), count(*) FROM pg_class WHERE relname = 'scratch'"),
        "3 0"
    );
    let fixture = fixture.reopen(1);
    assert_eq!(
        fixture.client().run("INSERT INTO t DEFAULT VALUES RETURNING id, nextval('s')"),
        "2 4"
    );
}
