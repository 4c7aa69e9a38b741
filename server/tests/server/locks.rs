//! The locks that statements ask for: `FOR UPDATE`, foreign keys and advisory locks.

use crate::support::{Fixture, Running};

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

/// Enough rows that a statement locks them as a run.
const MANY: &str = "CREATE TABLE t (id int PRIMARY KEY, n int);
    INSERT INTO t SELECT i, 0 FROM generate_series(1, 2000) i";

#[test]
fn those_who_wait_for_a_row_get_it_in_their_order() {
    for holder in ["id = 7", "true"] {
        let fixture = Fixture::new(MANY);
        let mut a = fixture.client();
        a.run(&format!("BEGIN; UPDATE t SET n = 0 WHERE {holder}"));
        let append = |digit| format!("UPDATE t SET n = 10 * n + {digit} WHERE id = 7");
        let waiters = [1, 2, 3, 4, 5, 6].map(|digit| fixture.client().blocks(&append(digit)));
        a.run("COMMIT");
        assert_eq!(waiters.map(Running::result), ["UPDATE 1"; 6]);
        assert_eq!(a.run("SELECT n FROM t WHERE id = 7"), "123456");
    }
}

#[test]
fn a_waiter_that_gives_up_leaves_the_queue_to_the_others() {
    let fixture = Fixture::new(SETUP);
    let [mut a, b, c] = [(); 3].map(|()| fixture.client());
    a.run("BEGIN; UPDATE t SET n = 11 WHERE id = 1");
    let cancel = format!("SELECT pg_cancel_backend({})", b.0.id());
    let (dropping, writing) = (b.blocks("DROP TABLE t"), c.blocks("DELETE FROM t WHERE id = 2"));
    fixture.client().run(&cancel);
    assert_eq!([dropping.result(), writing.result()], ["57014", "DELETE 1"]);
    for (setting, code) in [("lock_timeout", "55P03"), ("statement_timeout", "57014")] {
        fixture.client().fails(&format!("SET {setting} = 300; DELETE FROM t"), code);
    }
    let waiting = fixture.client().blocks("DELETE FROM t RETURNING n");
    a.run("COMMIT");
    assert_eq!(waiting.result(), "11");
}

#[test]
fn keys_that_are_locked_singly_and_as_runs_exclude_each_other() {
    let fixture = Fixture::new(MANY);
    let [mut a, mut b] = [fixture.client(), fixture.client()];
    let sets = ["id = 1500", "id BETWEEN 1490 AND 1510", "id > 100"];
    for held in sets {
        a.run("BEGIN; SELECT FROM t WHERE id < 50 FOR UPDATE; SAVEPOINT s");
        a.run(&format!("SELECT FROM t WHERE {held} FOR SHARE"));
        for wanted in sets {
            b.run(&format!("SELECT FROM t WHERE {wanted} FOR SHARE NOWAIT"));
            b.fails(&format!("SELECT FROM t WHERE {wanted} FOR UPDATE NOWAIT"), "55P03");
        }
        b.run("SELECT FROM t WHERE id BETWEEN 50 AND 100 FOR UPDATE NOWAIT");
        let waiters = sets
            .map(|wanted| fixture.client().blocks(&format!("UPDATE t SET n = 1 WHERE {wanted}")));
        a.run("UPDATE t SET n = 2 WHERE id = 1500; ROLLBACK TO s");
        assert_eq!(waiters.map(Running::result), ["UPDATE 1", "UPDATE 21", "UPDATE 1900"]);
        b.fails("SELECT FROM t WHERE id = 49 FOR SHARE NOWAIT", "55P03");
        a.run("COMMIT");
    }
}

#[test]
fn a_transaction_keeps_every_key_however_many_it_locks_one_by_one() {
    let fixture = Fixture::new(MANY);
    let [mut a, mut b] = [fixture.client(), fixture.client()];
    a.run("BEGIN");
    assert_eq!(a.sorted("SELECT id FROM t WHERE id > 1 FOR UPDATE SKIP LOCKED").len(), 1999);
    assert_eq!(b.run("SELECT id FROM t FOR UPDATE SKIP LOCKED"), "1");
    let waiting = b.blocks("DELETE FROM t WHERE id = 2000");
    a.run("COMMIT");
    assert_eq!(waiting.result(), "DELETE 1");
}

#[test]
fn a_cycle_through_keys_runs_and_tables_is_a_deadlock() {
    let fixture = Fixture::new(&format!("{MANY}; CREATE TABLE u ()"));
    let [mut a, mut b, mut c] = [(); 3].map(|()| fixture.client());
    a.run("BEGIN; UPDATE t SET n = 1 WHERE id = 1");
    b.run("BEGIN; UPDATE t SET n = 1 WHERE id > 1000");
    c.run("BEGIN; LOCK u");
    let (a, b) =
        (a.blocks("UPDATE t SET n = 2 WHERE id = 1500; COMMIT"), b.blocks("LOCK u; COMMIT"));
    c.fails("UPDATE t SET n = 3 WHERE id < 100", "40P01");
    c.run("ROLLBACK");
    assert_eq!([a.result(), b.result()], ["COMMIT"; 2]);
}

#[test]
fn a_writer_passes_a_drop_rather_than_deadlock_behind_it() {
    let fixture = Fixture::new(&format!("{SETUP}; CREATE TABLE u (n int)"));
    let [mut a, mut b, c] = [(); 3].map(|()| fixture.client());
    a.run("BEGIN; INSERT INTO u VALUES (1)");
    b.run("BEGIN; UPDATE t SET n = 1 WHERE id = 1");
    let dropping = c.blocks("DROP TABLE u");
    let giving_way = b.blocks("INSERT INTO u VALUES (2); COMMIT");
    a.run("UPDATE t SET n = n + 1 WHERE id = 1; COMMIT");
    assert_eq!([giving_way.result(), dropping.result()], ["COMMIT", "DROP TABLE"]);
    assert_eq!(a.run("SELECT n FROM t WHERE id = 1"), "2");
}
