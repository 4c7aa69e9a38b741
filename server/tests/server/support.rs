//! A database in a temporary folder, and sessions that give their results as text.

use std::sync::mpsc::{Receiver, TryRecvError, channel};
use std::time::{Duration, Instant};

use freshet_server::{Config, Database, Outcome, STACK_BYTES, Session};
use freshet_types::{Batch, Error, Field, Result, TimeZone, text};
use tempfile::TempDir;

/// How long anything may take.
const PATIENCE: Duration = Duration::from_secs(120);

/// Waits for what the database does in the background.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "still waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub struct Fixture {
    pub database: Database,
    pub folder: TempDir,
}

impl Fixture {
    pub fn new(setup: &str) -> Self {
        let fixture = Self::open(tempfile::tempdir().unwrap(), 1);
        fixture.client().run(setup);
        fixture
    }

    pub fn client(&self) -> Client {
        Client::of(&self.database)
    }

    pub fn client_as(&self, user: &str) -> Client {
        Client(self.database.session(user), self.database.clone())
    }

    /// Closes without a checkpoint, as a crash would. No client may be left.
    pub fn reopen(self, workers: usize) -> Self {
        let Self { database, folder } = self;
        drop(database);
        Self::open(folder, workers)
    }

    /// Opens the folder again, after a change to the documents of its last checkpoint.
    pub fn reopen_edited(self, edit: impl Fn(&str, String) -> String) -> Self {
        let Self { database, folder } = self;
        drop(database);
        let (store, log, mut recovered) = freshet_storage::Store::open(folder.path()).unwrap();
        for (name, document) in &mut recovered.checkpoint.documents {
            *document = edit(name, String::from_utf8(document.to_vec()).unwrap()).as_bytes().into();
        }
        store.checkpoint(&recovered.checkpoint).unwrap();
        drop((store, log, recovered));
        Self::open(folder, 1)
    }

    fn open(folder: TempDir, workers: usize) -> Self {
        let database = Database::open(Config { data: folder.path().into(), workers }).unwrap();
        Self { database, folder }
    }
}

pub struct Client(pub Session, Database);

impl Client {
    fn of(database: &Database) -> Self {
        Self(database.session("tester"), database.clone())
    }

    /// The last statement's rows, as `1 a; 2 b`, or else its command tag.
    pub fn attempt(&mut self, sql: &str) -> Result<String> {
        let mut result = String::new();
        let mut script = self.0.script(sql)?;
        while let Some(statement) = self.0.next_statement(&mut script) {
            let outcome = self.0.execute(&statement, Vec::new())?;
            result = self.render(outcome)?;
        }
        self.0.sync().map(|()| result)
    }

    pub fn render(&mut self, outcome: Outcome) -> Result<String> {
        match outcome {
            Outcome::Done(tag) => Ok(tag.to_string()),
            Outcome::Rows(rows) | Outcome::CopyOut(rows, _) => {
                let fields = rows.fields().to_vec();
                let batches = rows.collect::<Result<Vec<_>>>().inspect_err(|_| self.0.fail())?;
                let rows = batches.iter().flat_map(|batch| lines(batch, &fields, &self.0.zone()));
                Ok(rows.collect::<Vec<_>>().join("; "))
            }
            Outcome::CopyIn(_) => panic!("no rows to copy"),
        }
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) -> String {
        match self.attempt(sql) {
            Ok(result) => result,
            Err(error) => panic!("{sql}: {error:?}"),
        }
    }

    #[track_caller]
    pub fn fails(&mut self, sql: &str, code: &str) -> Error {
        let error = self.attempt(sql).expect_err(sql);
        assert_eq!(error.code().as_str(), code, "{sql}: {error:?}");
        error
    }

    /// The result, or the SQLSTATE.
    pub fn result(&mut self, sql: &str) -> String {
        text_or_code(self.attempt(sql))
    }

    #[track_caller]
    pub fn sorted(&mut self, query: &str) -> Vec<String> {
        let mut rows: Vec<_> = self.run(query).split("; ").map(str::to_owned).collect();
        rows.sort();
        rows
    }

    pub fn state_bytes(&mut self, view: &str) -> f64 {
        let query = format!("SELECT state_bytes FROM freshet.views WHERE name = '{view}'");
        self.run(&query).parse().unwrap()
    }

    /// `VERIFY` succeeds whatever it finds, and gives the differences as rows.
    #[track_caller]
    pub fn verify(&mut self, view: &str) {
        assert_eq!(self.run(&format!("VERIFY MATERIALIZED VIEW {view}")), "", "{view}");
    }

    /// Runs a text on a thread of its own.
    pub fn start(mut self, sql: &str) -> Running {
        let (sender, receiver) = channel();
        let sql = sql.to_owned();
        let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
        let work = move || {
            let result = self.attempt(&sql);
            drop(sender.send((self, result)));
        };
        builder.spawn(work).unwrap();
        Running(receiver)
    }

    /// Starts a text that must wait for a lock.
    #[track_caller]
    pub fn blocks(self, sql: &str) -> Running {
        self.waits_for("Lock", sql)
    }

    /// Starts a text that must come to this `wait_event_type`.
    #[track_caller]
    pub fn waits_for(self, kind: &str, sql: &str) -> Running {
        let pid = self.0.id();
        let waits = format!("SELECT wait_event_type FROM pg_stat_activity WHERE pid = {pid}");
        let (mut watcher, running) = (Client::of(&self.1), self.start(sql));
        eventually("it waits", || {
            let result = running.0.try_recv().map(|(_, result)| result);
            assert_eq!(result, Err(TryRecvError::Empty), "{sql} did not wait");
            watcher.run(&waits) == kind
        });
        running
    }
}

pub struct Running(Receiver<(Client, Result<String>)>);

impl Running {
    #[track_caller]
    pub fn finish(self) -> (Client, Result<String>) {
        self.0.recv_timeout(PATIENCE).expect("the statement is still waiting")
    }

    /// The result, or the SQLSTATE.
    #[track_caller]
    pub fn result(self) -> String {
        text_or_code(self.finish().1)
    }
}

fn text_or_code(result: Result<String>) -> String {
    result.unwrap_or_else(|error| error.code().as_str().to_owned())
}

fn lines(batch: &Batch, fields: &[Field], zone: &TimeZone) -> Vec<String> {
    let line = |row| {
        let cells = batch.columns.iter().zip(fields).map(|(column, field)| {
            let mut cell = Vec::new();
            match column.is_null(row) {
                true => cell.extend(b"NULL"),
                false => text::write(column, row, &field.ty, zone, &mut cell),
            }
            String::from_utf8(cell).unwrap()
        });
        cells.collect::<Vec<_>>().join(" ")
    };
    (0..batch.rows).map(line).collect()
}
