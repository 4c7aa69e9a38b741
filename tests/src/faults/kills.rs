//! `kill -9` of a real server, under concurrent writes, DDL and checkpoints, and during recovery.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use postgres::error::SqlState;
use postgres::{Client, NoTls, SimpleQueryMessage};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::workload::{Fate, Fates, SETUP, transaction};

const WRITERS: i32 = 3;

struct Server(Child);

impl Server {
    fn spawn(program: &Path, data: &Path) -> Self {
        let mut command = Command::new(program);
        command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
        command.arg("--data").arg(data).args(["--listen", "127.0.0.1:0"]);
        Self(command.stdout(Stdio::piped()).spawn().unwrap())
    }

    fn await_url(&mut self) -> String {
        let mut lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        lines
            .find_map(|line| Some(line.trim().strip_prefix("psql ")?.to_owned()))
            .expect("it starts")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// Kills a server at work so many times in one folder, and tells how many commits it acknowledged.
pub fn kill_repeatedly(program: &Path, seed: u64, kills: i32) -> usize {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(seed));
    let (mut fates, mut acknowledged) = (Fates::default(), 0);
    for round in 0..=kills {
        let mut server = Server::spawn(program, folder.path());
        let url = server.await_url();
        let connect = || Client::connect(&url, NoTls).unwrap();
        let mut client = connect();
        if round == 0 {
            client.batch_execute(SETUP).unwrap();
        }
        fates.check(&mut |sql| first_column(&mut client, sql), true);
        if round == kills {
            break;
        }
        let (sender, progress) = channel();
        std::thread::scope(|scope| {
            let spawn = |writer| {
                let (client, sender) = (connect(), sender.clone());
                scope
                    .spawn(move || write(client, (round * WRITERS + writer + 1) * 100_000, &sender))
            };
            let writers: Vec<_> = (0..WRITERS).map(spawn).collect();
            let pause = Duration::from_millis(rng.random_range(0..20));
            scope.spawn(move || {
                while client.batch_execute("CHECKPOINT").is_ok() {
                    std::thread::sleep(pause)
                }
            });
            drop(sender);
            progress.iter().take(rng.random_range(1..30)).for_each(drop);
            std::thread::sleep(Duration::from_micros(rng.random_range(0..3000)));
            drop(server);
            for (id, fate) in writers.into_iter().flat_map(|writer| writer.join().unwrap()) {
                acknowledged += usize::from(fate == Fate::Committed);
                fates.0.insert(id, fate);
            }
        });
        if rng.random_bool(0.3) {
            let _recovering = Server::spawn(program, folder.path());
            std::thread::sleep(Duration::from_micros(rng.random_range(0..40_000)));
        }
    }
    acknowledged
}

fn write(mut client: Client, first: i32, progress: &Sender<()>) -> Vec<(i32, Fate)> {
    let mut fates = Vec::new();
    for id in first.. {
        let fate = match client.batch_execute(&transaction(id)) {
            Ok(()) => Fate::Committed,
            Err(error) if error.code() == Some(&SqlState::T_R_DEADLOCK_DETECTED) => Fate::Refused,
            Err(error) if error.code().is_none() => Fate::Unknown,
            Err(error) => panic!("transaction {id}: {error:?}"),
        };
        fates.push((id, fate));
        if fate == Fate::Unknown || progress.send(()).is_err() {
            break;
        }
    }
    fates
}

fn first_column(client: &mut Client, sql: &str) -> Vec<String> {
    let first = |message| match message {
        SimpleQueryMessage::Row(row) => Some(row.get(0).unwrap_or_default().to_owned()),
        _ => None,
    };
    client.simple_query(sql).unwrap().into_iter().filter_map(first).collect()
}
