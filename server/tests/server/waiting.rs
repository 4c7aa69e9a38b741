//! A session that waits keeps few later commits in memory, and is still right when it goes on.

use std::sync::Arc;

use crate::support::{Client, Fixture, eventually};

const SETUP: &str =
    "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 10), (2, 20), (3, 30)";

/// Commits more than is kept for those who wait, and sees that the first of it is freed.
fn outrun(fixture: &Fixture) {
    let mut client = fixture.client();
    let fill = "CREATE TABLE filler AS SELECT repeat('x', 4000000)";
    client.run(fill);
    let snapshot = fixture.database.snapshot();
    let runs = snapshot.index_ids().into_iter().flat_map(|id| snapshot.index(id).runs().to_vec());
    let large = runs.filter(|run| run.size_bytes() > 4_000_000);
    let first = large.map(|run| Arc::downgrade(&run)).next().expect("the filler's row");
    drop(snapshot);
    for _ in 0..10 {
        client.run("DROP TABLE filler");
        client.run(fill);
    }
    client.run("DROP TABLE filler");
    eventually("the commit is freed", || first.strong_count() == 0);
}

fn begun(fixture: &Fixture, sql: &str) -> Client {
    let mut client = fixture.client();
    client.run(sql);
    client
}

#[test]
fn statements_that_wait_for_locks_recheck_their_rows() {
    let fixture = Fixture::new(SETUP);
    let mut holder = begun(&fixture, "BEGIN; SELECT pg_advisory_xact_lock(1)");
    holder.run("UPDATE t SET n = 11 WHERE id = 1; UPDATE t SET id = 4 WHERE id = 2");
    holder.run("SELECT FROM t WHERE id = 3 FOR UPDATE");
    let update =
        |id| fixture.client().blocks(&format!("UPDATE t SET n = 2 * n WHERE n / 10 = {id}"));
    let updates = [1, 2, 3].map(update);
    let advisory = fixture.client().blocks("SELECT 1 FROM pg_advisory_lock(1)");
    let table = fixture.client().blocks("BEGIN; LOCK t IN SHARE MODE; COMMIT");
    outrun(&fixture);
    holder.run("COMMIT");
    assert_eq!(updates.map(|update| update.result()), ["UPDATE 1"; 3]);
    assert_eq!([advisory.result(), table.result()], ["1", "COMMIT"]);
    assert_eq!(holder.run("SELECT * FROM t ORDER BY id"), "1 22; 3 60; 4 40");
}

#[test]
fn old_snapshots_conflict_only_with_what_has_changed() {
    let fixture = Fixture::new(&format!("{SETUP}; CREATE TABLE quiet (n int)"));
    let begin = |level, id| {
        begun(&fixture, &format!("BEGIN ISOLATION LEVEL {level}; SELECT n FROM t WHERE id = {id}"))
    };
    let [mut changed, mut kept, mut altering] = [1, 2, 3].map(|id| begin("REPEATABLE READ", id));
    let [mut stale, mut current] = [1, 3].map(|id| begin("SERIALIZABLE", id));
    fixture.client().run("UPDATE t SET n = 11 WHERE id = 1");
    outrun(&fixture);
    changed.fails("UPDATE t SET n = 0 WHERE id = 1", "40001");
    assert_eq!(kept.run("UPDATE t SET n = 0 WHERE id = 2; COMMIT"), "COMMIT");
    altering.run("TRUNCATE quiet");
    altering.fails("TRUNCATE t", "40001");
    stale.fails("INSERT INTO quiet VALUES (1); COMMIT", "40001");
    assert_eq!(current.run("INSERT INTO quiet VALUES (2); COMMIT"), "COMMIT");
}

#[test]
fn an_uncommitted_view_catches_up() {
    let fixture = Fixture::new(&format!(
        "{SETUP}; CREATE TABLE e (ts timestamp, WATERMARK FOR ts AS ts);
        INSERT INTO e VALUES ('2020-01-01 00:00:01')"
    ));
    let mut definer = begun(
        &fixture,
        "BEGIN; CREATE MATERIALIZED VIEW v AS SELECT count(*), sum(n), max(id) FROM t;
        CREATE MATERIALIZED VIEW closed AS SELECT window_start, count(*) FROM TUMBLE(e, ts, '1 min')
        GROUP BY 1 EMIT ON WINDOW CLOSE",
    );
    let mut writer =
        begun(&fixture, "UPDATE t SET n = 11 WHERE id = 1; DELETE FROM t WHERE id = 3");
    outrun(&fixture);
    writer.run("INSERT INTO t VALUES (0, 100); INSERT INTO e VALUES ('2020-01-01 00:05')");
    definer.run("COMMIT");
    assert_eq!(writer.run("TABLE v"), "3 131 2");
    assert_eq!(writer.run("TABLE closed"), "2020-01-01 00:00:00 1");
}
