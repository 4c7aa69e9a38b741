//! The locks that statements ask for: `FOR UPDATE`, foreign keys and advisory locks.

use crate::support::Fixture;

const SETUP: &str =
    "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 10), (2, 20)";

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
fn a_savepoint_takes_its_transactions_advisory_locks_with_it() {
    let fixture = Fixture::new("");
    let [mut a, mut b] = [fixture.client(), fixture.client()];
    a.run("BEGIN; SELECT pg_advisory_xact_lock_shared(1); SAVEPOINT s");
    a.run("SELECT pg_advisory_xact_lock(1), pg_advisory_xact_lock(2), pg_advisory_lock(3)");
    let tries = "SELECT pg_try_advisory_xact_lock(1), pg_try_advisory_xact_lock_shared(1),
        pg_try_advisory_xact_lock(2), pg_try_advisory_xact_lock(3)";
    assert_eq!(b.run(tries), "f f f f");
    a.run("ROLLBACK TO s");
    assert_eq!(b.run(tries), "f t t f");
    a.run("SELECT pg_advisory_xact_lock(2); RELEASE s; SAVEPOINT s; ROLLBACK TO s");
    assert_eq!(b.run(tries), "f t f f");
}

#[test]
fn locks_and_those_who_block_are_listed() {
    let fixture = Fixture::new(SETUP);
    let [mut a, b, c, mut watcher] = [(); 4].map(|()| fixture.client());
    let [first, second, third] = [&a, &b, &c].map(|client| client.0.id());
    a.run("BEGIN; DELETE FROM t WHERE id = 1; SELECT pg_advisory_lock(-2), pg_advisory_lock_shared(3, 4)");
    let (row, table) = (b.blocks("DELETE FROM t"), c.blocks("DROP TABLE t"));
    let blockers = [first, second, third].map(|pid| format!("pg_blocking_pids({pid})")).join(", ");
    assert_eq!(
        watcher.run(&format!("SELECT {blockers}")),
        format!("{{}} {{{first}}} {{{first},{second}}}")
    );
    assert_eq!(
        watcher.run("SELECT pid, mode, granted, waitstart IS NULL FROM pg_locks WHERE relation = 't'::regclass ORDER BY 1"),
        format!("{first} RowExclusiveLock t t; {second} RowExclusiveLock t t; {third} AccessExclusiveLock f f")
    );
    assert_eq!(
        watcher.run("SELECT w.pid, h.pid FROM pg_locks w JOIN pg_locks h USING (locktype, transactionid) WHERE h.granted AND NOT w.granted"),
        format!("{second} {first}")
    );
    assert_eq!(
        watcher.run("SELECT classid, objid, objsubid, mode FROM pg_locks WHERE locktype = 'advisory' ORDER BY 3"),
        "4294967295 4294967294 1 ExclusiveLock; 3 4 2 ShareLock"
    );
    drop(a);
    assert_eq!([row.result(), table.result()], ["DELETE 2", "DROP TABLE"]);
    assert_eq!(
        watcher.run("SELECT locktype, pid = pg_backend_pid() FROM pg_locks"),
        "virtualxid t"
    );
}

#[test]
fn table_locks_conflict_as_in_postgresql() {
    let fixture = Fixture::new(SETUP);
    let [mut a, mut b] = [fixture.client(), fixture.client()];
    let modes =
        ["ACCESS SHARE", "ROW EXCLUSIVE", "SHARE", "SHARE ROW EXCLUSIVE", "ACCESS EXCLUSIVE"];
    let mut conflicts = |held: &str| {
        a.run(&format!("BEGIN; {held}"));
        let row = modes.map(|mode| {
            let result = b.result(&format!("BEGIN; LOCK t IN {mode} MODE NOWAIT"));
            b.run("ROLLBACK");
            if result == "55P03" { 'X' } else { '.' }
        });
        a.run("ROLLBACK");
        String::from_iter(row)
    };
    let table = modes.map(|mode| conflicts(&format!("LOCK t IN {mode} MODE")));
    assert_eq!(table, ["....X", "..XXX", ".X.XX", ".XXXX", "XXXXX"]);
    assert_eq!(conflicts("DELETE FROM t"), "..XXX");
    assert_eq!(conflicts("LOCK t IN SHARE MODE; DELETE FROM t"), ".XXXX");
}
