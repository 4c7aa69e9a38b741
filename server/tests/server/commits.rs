//! The sequencer, over a disk whose syncs can be held up or failed.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;

use freshet_server::{Config, Database, Server};
use freshet_storage::{Disk, File, FileSystem, Options};
use freshet_types::Error;
use parking_lot::Mutex;

use crate::support::{Client, Fixture, Running, eventually};

/// Every sync takes the lock. If that holds an error, the sync takes it and fails with it.
#[derive(Clone, Default)]
pub struct Gate(pub Arc<Mutex<Option<ErrorKind>>>);

struct GatedFile(Box<dyn File>, Gate);

impl FileSystem for Gate {
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(GatedFile(Disk.open(path)?, self.clone())))
    }

    fn open_to_read(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Disk.open_to_read(path)
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        Disk.read(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        Disk.list(folder)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        Disk.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        Disk.remove(path)
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        Disk.sync_folder(folder)
    }
}

impl File for GatedFile {
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        self.0.read_at(bytes, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.0.write_at(bytes, offset)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.0.truncate(size)
    }

    fn sync(&self) -> io::Result<()> {
        let fault = self.1.0.lock().take();
        fault.map_or_else(|| self.0.sync(), |kind| Err(kind.into()))
    }
}

pub fn gated() -> (Fixture, Gate) {
    let (folder, gate) = (tempfile::tempdir().unwrap(), Gate::default());
    let options = Options { files: Arc::new(gate.clone()), ..Options::default() };
    let database = Database::open_with(Config { data: folder.path().into(), workers: 1 }, options);
    let fixture = Fixture { database: database.unwrap(), folder };
    fixture.client().run(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE MATERIALIZED VIEW n AS SELECT count(*) FROM t",
    );
    (fixture, gate)
}

#[test]
fn waiting_transactions_are_invisible_until_they_are_durable() {
    let (fixture, gate) = gated();
    let held = gate.0.lock();
    let statements = [
        "INSERT INTO t VALUES (1)",
        "INSERT INTO t VALUES (2)",
        "CREATE MATERIALIZED VIEW a AS SELECT sum(id) FROM t",
        "INSERT INTO t VALUES (3); CREATE MATERIALIZED VIEW b AS SELECT sum(id) FROM t",
        "DROP MATERIALIZED VIEW n",
    ];
    let waiters = statements.map(|sql| fixture.client().waits_for("IO", sql));
    assert_eq!(fixture.client().run("SELECT *, (SELECT count(*) FROM t) FROM n"), "0 0");
    drop(held);
    for waiter in waiters {
        waiter.finish().1.unwrap();
    }
    assert_eq!(fixture.client().run("SELECT * FROM a, b"), "6 6");
    assert_eq!(fixture.reopen(1).client().run("SELECT * FROM a, b"), "6 6");
}

const ACCOUNTS: &str = "
    CREATE TABLE accounts (id int PRIMARY KEY, balance int, owner text UNIQUE, credit int CHECK (credit >= 0));
    INSERT INTO accounts VALUES (1, 0, 'a', 0), (2, 0, 'b', 0), (3, 0, 'c', 0), (4, 0, 'd', 0);
    CREATE TABLE payments (account int REFERENCES accounts);
    CREATE MATERIALIZED VIEW total AS SELECT sum(balance) FROM accounts";

/// Commits a text while syncs are held up, and returns once other writers can build on it.
pub fn sequence(fixture: &Fixture, sql: &str) -> Running {
    let version = || fixture.database.shared.sequenced().version;
    let (before, running) = (version(), fixture.client().waits_for("IO", sql));
    eventually("it is sequenced", || !Arc::ptr_eq(&before, &version()));
    running
}

/// Starts a sync that stays under way while the gate is held.
pub fn start_sync(fixture: &Fixture) -> Running {
    let running = sequence(fixture, "INSERT INTO t VALUES (-1)");
    // Commits gather once a sync has taken much longer than the last step.
    std::thread::sleep(std::time::Duration::from_millis(300));
    running
}

/// A client whose answers wait only when it asks, as those of a connection do when they are sent.
pub fn holding(fixture: &Fixture) -> (Client, impl Fn() -> bool + use<>) {
    let mut client = fixture.client();
    let answers = client.0.hold_answers();
    (client, move || answers.await_answers(&|| Err(Error::internal("it waits"))).is_err())
}

#[test]
fn updates_of_a_hot_row_during_one_sync_are_one_change_to_its_views() {
    let (fixture, gate) = gated();
    let mut client = fixture.client();
    client.run(ACCOUNTS);
    let (before, held) = (fixture.database.commit_number(), gate.0.lock());
    let mut waiters = vec![start_sync(&fixture)];
    let touched = fixture.database.snapshot().rows_touched();
    for _ in 0..100 {
        waiters.push(sequence(&fixture, "UPDATE accounts SET balance = balance + 1 WHERE id = 1"));
    }
    assert_eq!(client.run("SELECT sum, balance FROM total, accounts WHERE id = 1"), "0 0");
    drop(held);
    waiters.into_iter().for_each(|waiter| _ = waiter.finish().1.unwrap());
    // Two, unless the machine was so slow that steps seemed to be.
    assert!(fixture.database.commit_number() <= before + 10);
    assert!(fixture.database.snapshot().rows_touched() - touched < 100);
    assert_eq!(client.run("SELECT sum, balance FROM total, accounts WHERE id = 1"), "100 100");
    drop(client);
    assert_eq!(fixture.reopen(1).client().run("TABLE total"), "100");
}

#[test]
fn an_answer_waits_only_if_it_tells_of_a_commit_that_is_not_durable() {
    let add = "UPDATE accounts SET balance = balance + 1 WHERE id";
    let cases = [
        ("SELECT balance FROM accounts WHERE id = 1", "0", false),
        ("TABLE total", "0", false),
        (&format!("{add} = 1"), "UPDATE 1", false),
        (&format!("{add} = 1; INSERT INTO payments VALUES (1)"), "INSERT 0 1", false),
        (&format!("{add} = 2 RETURNING balance"), "1", false),
        (&format!("{add} = 1; SELECT balance FROM accounts WHERE id = 2"), "0", false),
        ("INSERT INTO accounts VALUES (6)", "INSERT 0 1", false),
        ("UPDATE accounts SET balance = balance + 1 WHERE owner = 'a'", "UPDATE 1", false),
        ("UPDATE accounts SET balance = 1 WHERE owner = 'a' AND balance = 10", "UPDATE 1", true),
        ("UPDATE accounts SET balance = 1 WHERE owner = 'e'", "UPDATE 1", true),
        (&format!("{add} = 1 RETURNING balance"), "11", true),
        (&format!("{add} = 1; SELECT balance FROM accounts WHERE id = 1"), "11", true),
        (&format!("{add} = 2; SELECT balance FROM accounts WHERE owner = 'a'"), "10", true),
        (&format!("{add} = 1 AND balance = 10"), "UPDATE 1", true),
        (&format!("{add} = 1 AND balance = 0"), "UPDATE 0", true),
        (&format!("{add} = 3"), "UPDATE 0", true),
        (&format!("{add} = 5"), "UPDATE 1", true),
        ("UPDATE accounts SET credit = credit - 1 WHERE id = 1", "UPDATE 1", true),
        ("UPDATE accounts SET balance = 100 / balance WHERE id = 1", "UPDATE 1", true),
        ("UPDATE accounts SET balance = balance + 2147483640 WHERE id = 1", "22003", true),
        ("SELECT balance FROM accounts WHERE id = 1 FOR UPDATE", "10", true),
        ("INSERT INTO accounts VALUES (3)", "INSERT 0 1", true),
        ("INSERT INTO accounts VALUES (5)", "23505", true),
        ("INSERT INTO accounts VALUES (6, 0, 'e')", "23505", true),
        ("INSERT INTO accounts VALUES (5) ON CONFLICT DO NOTHING", "INSERT 0 0", true),
        ("INSERT INTO payments VALUES (5)", "INSERT 0 1", true),
        ("DELETE FROM accounts WHERE id = 4", "23503", true),
        (&format!("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; {add} = 1"), "40001", true),
        // It has the commit stepped, so the cases run again with no rows laid over the tables.
        (&format!("{add} = 2; TABLE total"), "11", true),
    ];
    let (fixture, gate) = gated();
    fixture.client().run(ACCOUNTS);
    let held = gate.0.lock();
    let first = start_sync(&fixture);
    let second = sequence(
        &fixture,
        "UPDATE accounts SET balance = 10, credit = 10 WHERE id = 1; DELETE FROM accounts WHERE id = 3;
         INSERT INTO accounts VALUES (5, 0, 'e'); INSERT INTO payments VALUES (4)",
    );
    for (sql, result, waits) in cases.iter().chain(&cases) {
        let (mut client, has_to_wait) = holding(&fixture);
        assert_eq!(client.result(&format!("BEGIN; {sql}")), *result, "{sql}");
        assert_eq!(has_to_wait(), *waits, "{sql}");
    }
    // Without `hold_answers`, the statement itself waits. So does a commit that writes nothing.
    let third = fixture.client().waits_for("IO", &format!("BEGIN; {add} = 5 RETURNING balance"));
    let (client, _) = holding(&fixture);
    let fourth = client.waits_for("IO", "SELECT balance FROM accounts WHERE id = 1 FOR SHARE");
    drop(held);
    let results = [first, second, third, fourth].map(Running::result);
    assert_eq!(results, ["INSERT 0 1", "INSERT 0 1", "1", "10"]);
}

#[test]
fn a_full_disk_fails_all_that_built_on_a_commit_and_no_later_one() {
    let (fixture, gate) = gated();
    fixture.client().run(ACCOUNTS);
    let add = "UPDATE accounts SET balance = balance + 1 WHERE id = 1";
    let mut held = gate.0.lock();
    let doomed = [add, add, add].map(|sql| sequence(&fixture, sql));
    let (mut open, mut reading) = (fixture.client(), fixture.client());
    assert_eq!(open.run(&format!("BEGIN; {add}")), "UPDATE 1");
    reading.run("BEGIN; TABLE accounts");
    let returning = fixture
        .client()
        .waits_for("IO", "BEGIN; SELECT * FROM accounts WHERE id = 2 FOR UPDATE; TABLE total");
    *held = Some(ErrorKind::StorageFull);
    drop(held);
    assert_eq!(doomed.map(Running::result), ["53100"; 3]);
    assert_eq!(returning.result(), "53100");
    open.fails("COMMIT", "53100");
    assert_eq!(reading.run(&format!("{add}; COMMIT; TABLE total")), "1");
    assert_eq!(open.run(&format!("{add}; TABLE total")), "2");
    drop((open, reading));
    assert_eq!(fixture.reopen(1).client().run("TABLE total"), "2");
}

/// A client of the wire protocol that shows which messages it is sent.
struct Connection(TcpStream);

impl Connection {
    fn open(address: SocketAddr) -> Self {
        let mut connection = Self(TcpStream::connect(address).unwrap());
        connection.send(b"", b"\0\x03\0\0user\0freshet\0\0");
        assert!(connection.receive().0.ends_with('Z'));
        connection
    }

    fn send(&mut self, kind: &[u8], body: &[u8]) {
        let length = (body.len() as u32 + 4).to_be_bytes();
        self.0.write_all(&[kind, &length, body].concat()).unwrap();
    }

    fn query(&mut self, sql: &str) {
        self.send(b"Q", format!("{sql}\0").as_bytes());
    }

    /// The types and the text of the messages, until the server is ready or has hung up.
    fn receive(&mut self) -> (String, String) {
        let (mut kinds, mut text, mut header) = (String::new(), String::new(), [0; 5]);
        while !kinds.ends_with('Z') && self.0.read_exact(&mut header).is_ok() {
            let [kind, length @ ..] = header;
            let mut body = vec![0; u32::from_be_bytes(length) as usize - 4];
            self.0.read_exact(&mut body).unwrap();
            kinds.push(kind.into());
            text += &String::from_utf8_lossy(&body);
        }
        (kinds, text)
    }
}

#[test]
fn a_connection_holds_answers_back_but_no_locks_and_drops_them_if_the_sync_fails() {
    for fault in [None, Some(ErrorKind::StorageFull)] {
        let (fixture, gate) = gated();
        fixture.client().run(ACCOUNTS);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let _server = Server::start(fixture.database.clone(), listener).unwrap();
        let [mut pipelined, mut blind, mut reading] = [(); 3].map(|()| Connection::open(address));
        let add = "UPDATE accounts SET balance = balance + 1 WHERE id = 1";
        let mut held = gate.0.lock();
        let first = sequence(&fixture, add);

        let before = fixture.database.shared.sequenced().version;
        pipelined.query(&format!("BEGIN; {add} RETURNING balance; COMMIT"));
        eventually("it is sequenced", || !fixture.database.shared.is_last_sequenced(&before));
        blind.query(&format!("BEGIN; {add}; ROLLBACK"));
        assert_eq!(blind.receive().0, "CCCZ");
        reading.query(&format!("BEGIN; {add} RETURNING balance * 1001"));
        let waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'IO'";
        eventually("all wait", || fixture.client().run(waiting) == "3");
        *held = fault;
        drop(held);

        let [(pipelined, _), (reading, text)] = [pipelined.receive(), reading.receive()];
        let found = [&*first.result(), &pipelined, &reading].join(" ");
        match fault {
            None => assert!(found == "UPDATE 1 CTDCCZ CTDCZ" && text.contains("3003"), "{found}"),
            Some(_) => assert!(found == "53100 CEZ CEZ" && text.contains("53100"), "{found}"),
        }
    }
}

#[test]
fn a_held_answer_times_out_and_its_connection_goes_on() {
    let (fixture, gate) = gated();
    fixture.client().run(ACCOUNTS);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let _server = Server::start(fixture.database.clone(), listener).unwrap();
    let mut connection = Connection::open(address);
    let held = gate.0.lock();
    let first = sequence(&fixture, "UPDATE accounts SET balance = 7007 WHERE id = 1");
    let read = "SELECT balance FROM accounts WHERE id = 1 FOR UPDATE";
    let mut answer = |sql: &str| {
        connection.query(sql);
        let (kinds, text) = connection.receive();
        (kinds, text.contains("57014"), text.contains("7007"))
    };
    answer("SET statement_timeout = 200");
    assert_eq!(answer(read), ("EZ".into(), true, false));
    assert_eq!(answer(&format!("BEGIN; {read}")), ("CEZ".into(), true, false));
    assert_eq!(answer("ROLLBACK").0, "CZ");
    drop(held);
    assert_eq!(first.result(), "UPDATE 1");
    assert_eq!(answer(read), ("TDCZ".into(), false, true));
}

#[test]
fn a_lock_on_a_table_waits_until_its_commits_are_durable() {
    let (fixture, gate) = gated();
    let held = gate.0.lock();
    let writer = sequence(&fixture, "INSERT INTO t VALUES (1)");
    let locker = fixture.client().blocks("BEGIN ISOLATION LEVEL SERIALIZABLE; LOCK t; TABLE n");
    drop(held);
    assert_eq!([writer, locker].map(Running::result), ["INSERT 0 1", "1"]);
}

#[test]
fn a_log_error_ends_writing_until_a_restart() {
    // The second is too large for the log's buffer.
    for rows in [1, 5000] {
        let (fixture, gate) = gated();
        let mut client = fixture.client();
        client.run("INSERT INTO t VALUES (0)");
        *gate.0.lock() = Some(ErrorKind::Other);
        client.fails(&format!("INSERT INTO t SELECT generate_series(1, {rows})"), "58030");
        client.fails("DELETE FROM t", "58030");
        assert_eq!(client.run("SELECT * FROM n"), "1");
        drop(client);
        let fixture = fixture.reopen(1);
        assert_eq!(fixture.client().run("INSERT INTO t VALUES (1); SELECT * FROM n"), "2");
    }
}

#[test]
fn long_runs_are_merged_in_the_background() {
    let (fixture, _) = gated();
    let mut client = fixture.client();
    for part in 0..12 {
        client.run(&format!("INSERT INTO t SELECT 12 * n + {part} FROM generate_series(1, 300) n"));
    }
    eventually("the runs are merged", || !fixture.database.snapshot().has_pending_merges());
    assert!(fixture.database.snapshot().save().indexes.iter().all(|(_, runs)| runs.len() < 6));
    assert_eq!(client.run("SELECT *, (SELECT count(DISTINCT id) FROM t) FROM n"), "3600 3600");
}
