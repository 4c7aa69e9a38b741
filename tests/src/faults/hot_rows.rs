//! Clients that update a few rows at once, and note every commit that they are told of in any way.
//!
//! Each holds its answers back as a connection does, until it would send them. Whatever it has been
//! sent must still be true after the crash.

use std::collections::{BTreeMap, BTreeSet};

use freshet_server::{Database, Outcome, Session};
use freshet_types::{Result, SqlState, Value};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::workload::{Fate, Query};

/// A transaction that commits adds one to a counter, leaves its number there, and adds its hit.
pub const SETUP: &str = "
    CREATE TABLE counters (id int PRIMARY KEY, n int, last int);
    INSERT INTO counters VALUES (0, 0, 0), (1, 0, 0);
    CREATE TABLE hits (id int PRIMARY KEY, counter int, after int);
    CREATE INDEX ON hits (counter);
    INSERT INTO hits VALUES (0, NULL, NULL);
    CREATE MATERIALIZED VIEW tally AS
        SELECT c.id, n, last, count(h.id) FROM counters c LEFT JOIN hits h ON counter = c.id GROUP BY 1, 2, 3";

pub const CLIENTS: i32 = 4;
const TRANSACTIONS: i32 = 6;

/// What clients have been told.
#[derive(Default)]
pub struct Told {
    /// Of their own transactions.
    fates: BTreeMap<i32, Fate>,
    /// The transactions of others that they know to have committed.
    seen: BTreeSet<i32>,
    /// The code of each failure that the workload does not cause itself.
    pub failures: Vec<SqlState>,
}

/// Runs the transactions of one of the [`CLIENTS`].
pub fn run(database: &Database, client: i32, seed: u64) -> Told {
    let (mut rng, mut told) = (StdRng::seed_from_u64(seed), Told::default());
    for round in 0..TRANSACTIONS {
        let (id, mut session) = (1 + round * CLIENTS + client, database.session(""));
        let answers = session.hold_answers();
        let (statements, commits) = transaction(id, &mut rng);
        let is_pipelined: bool = rng.random();
        let (mut unsent, mut outcome) = (Vec::new(), Ok(()));
        for (position, statement) in statements.iter().enumerate() {
            outcome = answer(&mut session, statement).map(|seen| unsent.extend(seen));
            if outcome.is_err() || !is_pipelined || position + 1 == statements.len() {
                match answers.await_answers(&|| Ok(())) {
                    Ok(()) => told.seen.extend(unsent.drain(..)),
                    Err(error) => outcome = Err(error),
                }
            }
            if outcome.is_err() {
                break;
            }
        }
        let fate = match &outcome {
            Ok(()) if commits => Fate::Committed,
            Err(error) if commits && error.code() != SqlState::DISK_FULL => Fate::Unknown,
            _ => Fate::Refused,
        };
        told.fates.insert(id, fate);
        told.failures.extend(outcome.err().map(|error| error.code()));
    }
    told
}

/// How the answer to a statement tells of transactions.
enum Tells {
    Nothing,
    /// Its first column has their numbers.
    InRows,
    /// This one has committed if the statement counts a row.
    ByCount(i32),
    /// This one has if the statement fails with a duplicate key.
    ByError(i32),
}

/// Its statements, and whether it means to commit a hit.
fn transaction(id: i32, rng: &mut StdRng) -> (Vec<(String, Tells)>, bool) {
    let (counter, other) = (rng.random_range(0..4) / 3, (id + rng.random_range(-4..4)).max(0));
    let row = format!("WHERE id = {counter}");
    let touch = format!("UPDATE counters SET n = n + 0 {row}");
    let mut statements = vec![("BEGIN".to_owned(), Tells::Nothing)];
    statements.extend(match rng.random_range(0..12) {
        0 => vec![(format!("SELECT last FROM counters {row} FOR UPDATE"), Tells::InRows)],
        1 => vec![(format!("{touch} RETURNING last"), Tells::InRows)],
        2 => vec![
            (touch, Tells::Nothing),
            (format!("SELECT last FROM counters {row}"), Tells::InRows),
        ],
        3 => vec![(touch, Tells::Nothing), ("SELECT last FROM tally".into(), Tells::InRows)],
        4 => {
            let hits = format!("SELECT id FROM hits WHERE counter = {counter}");
            vec![(touch, Tells::Nothing), (hits, Tells::InRows)]
        }
        5 => vec![("SELECT last FROM tally UNION SELECT id FROM hits".into(), Tells::InRows)],
        6 => vec![(format!("{touch} AND last = {other}"), Tells::ByCount(other))],
        7 => {
            let update = format!("UPDATE hits SET after = after WHERE id = {other}");
            return (alone(update, Tells::ByCount(other)), false);
        }
        8 => {
            let insert = format!("INSERT INTO hits VALUES ({other})");
            return (alone(insert, Tells::ByError(other)), false);
        }
        _ => Vec::new(),
    });
    let commits = rng.random_bool(0.8);
    let mut rest = Vec::new();
    if commits {
        rest.push(format!("UPDATE counters SET n = n + 1, last = {id} {row}"));
        rest.push(match rng.random() {
            true => format!("INSERT INTO hits VALUES ({id}, {counter})"),
            false => format!("INSERT INTO hits SELECT {id}, id, n FROM counters {row}"),
        });
    }
    rest.push(if commits || rng.random() { "COMMIT" } else { "ROLLBACK" }.to_owned());
    statements.extend(rest.into_iter().map(|sql| (sql, Tells::Nothing)));
    (statements, commits)
}

/// A statement that is rolled back.
fn alone(sql: String, tells: Tells) -> Vec<(String, Tells)> {
    vec![("BEGIN".into(), Tells::Nothing), (sql, tells), ("ROLLBACK".into(), Tells::Nothing)]
}

/// The transactions that a statement's answer tells of.
fn answer(session: &mut Session, (sql, tells): &(String, Tells)) -> Result<Vec<i32>> {
    let parsed = session.parse(sql)?.remove(0);
    match (session.run(parsed), tells) {
        (Err(error), Tells::ByError(id)) if error.code() == SqlState::UNIQUE_VIOLATION => {
            Ok(vec![*id])
        }
        (Err(error), _) => Err(error),
        (Ok(Outcome::Done(tag)), Tells::ByCount(id)) if tag.to_string() == "UPDATE 1" => {
            Ok(vec![*id])
        }
        (Ok(Outcome::Rows(batches)), Tells::InRows) => {
            let mut ids = Vec::new();
            for batch in batches {
                let batch = batch?;
                let values = (0..batch.rows).map(|row| Value::get(&batch.columns[0], row));
                ids.extend(values.map(|value| value.as_int().unwrap() as i32));
            }
            Ok(ids)
        }
        _ => Ok(Vec::new()),
    }
}

impl Told {
    pub fn add(&mut self, other: Told) {
        self.fates.extend(other.fates);
        self.seen.extend(other.seen);
    }

    pub fn check(&self, query: Query) {
        let hits: BTreeSet<i32> =
            query("SELECT id::text FROM hits").iter().map(|id| id.parse().unwrap()).collect();
        let taken_back = Vec::from_iter(self.seen.difference(&hits));
        assert!(taken_back.is_empty(), "clients saw the commits {taken_back:?}, which are gone");
        for (id, fate) in &self.fates {
            let found = if hits.contains(id) { Fate::Committed } else { Fate::Refused };
            assert!([found, Fate::Unknown].contains(fate), "hit {id} was {fate:?}");
        }
        // No update is lost, and none is kept without the one that it built on.
        let wrong = query(
            "SELECT t::text FROM tally t WHERE n <> count OR last NOT IN (SELECT id FROM hits)
             UNION ALL SELECT h::text FROM hits h JOIN counters c ON c.id = counter WHERE after > n
             UNION ALL SELECT after::text FROM hits WHERE after > 0 GROUP BY counter, after HAVING count(*) > 1",
        );
        assert_eq!(wrong, [""; 0]);
        assert_eq!(query("SELECT id::text FROM counters ORDER BY id"), ["0", "1"]);
        assert_eq!(query("VERIFY MATERIALIZED VIEW tally"), [""; 0]);
    }
}
