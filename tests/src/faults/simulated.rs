//! Faults of a simulated disk, at seeded points of commits, checkpoints, DDL and recovery.
//!
//! A schedule has two rounds, each of which ends in a crash. In the first, one session works alone, so
//! its seed repeats it exactly. In the second, [other clients](super::hot_rows) work beside it.

use std::thread;
use std::time::Duration;

use freshet_server::{Config, Database, STACK_BYTES, Session};
use freshet_storage::simulation::{Fault, Memory};
use freshet_types::{SqlState, Value};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::hot_rows::{self, Told};
use super::workload::{Fate, Fates, SETUP, transaction};

const ACTIONS: usize = 8;

struct Schedule {
    rng: StdRng,
    disk: Memory,
    fates: Fates,
    told: Told,
    last: i32,
    failures: usize,
}

/// Runs one schedule, and tells how many statements and restarts it made fail. Call it on a thread
/// with a session's stack.
pub fn simulate(seed: u64) -> usize {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(seed));
    let last = rng.random_range(10..1_000_000);
    let (disk, fates, told) = Default::default();
    let mut schedule = Schedule { rng, disk, fates, told, last, failures: 0 };
    let options = schedule.disk.options();
    let open =
        || Database::open_with(Config { data: folder.path().into(), workers: 1 }, options.clone());
    let mut database = open().unwrap();
    database.session("").query(&format!("{SETUP}; {}", hot_rows::SETUP)).unwrap();
    for clients in [0, hot_rows::CLIENTS] {
        schedule.work(&database, clients);
        drop(database);
        schedule.crash();
        if schedule.rng.random_bool(0.4) {
            schedule.arm(8);
            schedule.failures += usize::from(open().is_err());
            schedule.crash();
        }
        database = open().unwrap();
        schedule.check(&mut database.session(""), true);
    }
    schedule.failures
}

impl Schedule {
    /// Within so many operations, the disk dies, fails once, or is full for a while.
    fn arm(&mut self, within: usize) -> Fault {
        let mut state = self.disk.state();
        let start = state.operations + self.rng.random_range(0..within);
        (state.fault, state.failing) = match self.rng.random_range(0..3) {
            0 => (Fault::Device, start..usize::MAX),
            1 => (Fault::Device, start..start + 1),
            _ => (Fault::Full, start..start + self.rng.random_range(1..20)),
        };
        state.fault
    }

    /// A kill, or a power cut that keeps none, some or all of what was not synced.
    fn crash(&mut self) {
        self.disk.state().failing = 0..0;
        if let Some(share) = [0.0, 0.5, 0.9, 1.0].get(self.rng.random_range(0..5)) {
            self.disk.cut_power(|_| self.rng.random_bool(*share));
        }
    }

    fn work(&mut self, database: &Database, clients: i32) {
        let (mut session, fault) = (database.session(""), self.arm(50));
        if clients > 0 {
            self.disk.state().sync_time = Duration::from_micros(self.rng.random_range(0..3000));
        }
        let mut failures = Vec::new();
        thread::scope(|scope| {
            let mut others = Vec::new();
            for client in 0..clients {
                let (builder, seed) =
                    (thread::Builder::new().stack_size(STACK_BYTES), self.rng.random());
                let work = move || hot_rows::run(database, client, seed);
                others.push(builder.spawn_scoped(scope, work).unwrap());
            }
            for _ in 0..ACTIONS {
                let outcome = if self.rng.random_bool(0.25) {
                    database.checkpoint()
                } else {
                    self.commit(&mut session)
                };
                failures.extend(outcome.err().map(|error| error.code()));
            }
            for other in others {
                let told = other.join().unwrap();
                failures.extend(&told.failures);
                self.told.add(told);
            }
        });
        self.disk.state().sync_time = Duration::ZERO;
        let expected = if fault == Fault::Full { SqlState::DISK_FULL } else { SqlState::IO_ERROR };
        assert!(failures.iter().all(|code| *code == expected), "{failures:?}");
        self.failures += failures.len();
        if fault == Fault::Full {
            self.check(&mut session, false);
            self.disk.state().failing = 0..0;
            self.commit(&mut session).expect("there is room again");
            if self.rng.random() {
                database.checkpoint().expect("there is room again");
            }
        }
    }

    fn commit(&mut self, session: &mut Session) -> freshet_types::Result<()> {
        self.last += 1;
        let outcome = session.query(&transaction(self.last)).map(drop);
        let fate = match &outcome {
            Ok(()) => Fate::Committed,
            Err(error) if error.code() == SqlState::DISK_FULL => Fate::Refused,
            Err(_) => Fate::Unknown,
        };
        self.fates.0.insert(self.last, fate);
        outcome
    }

    fn check(&mut self, session: &mut Session, has_restarted: bool) {
        let mut query = |sql: &str| {
            let batches = session.query(sql).unwrap();
            let values = batches
                .iter()
                .flat_map(|batch| (0..batch.rows).map(|row| Value::get(&batch.columns[0], row)));
            values.map(|value| value.as_text().unwrap_or_default().to_owned()).collect()
        };
        self.fates.check(&mut query, has_restarted);
        self.told.check(&mut query);
    }
}
