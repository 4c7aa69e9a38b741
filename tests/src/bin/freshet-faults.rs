//! Runs many schedules of simulated faults, and kills a real server many times.

use std::ops::Range;
use std::panic::catch_unwind;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use clap::Parser;
use freshet_server::STACK_BYTES;
use freshet_tests::faults::{kill_repeatedly, simulate};

/// A folder is checked whole after each kill, so it is not left to grow for ever.
const KILLS_PER_FOLDER: u64 = 20;

#[derive(Parser)]
struct Arguments {
    /// The seed of the first schedule; each further one takes the next
    #[arg(long, default_value_t = 0)]
    seed: u64,

    #[arg(long, default_value_t = 0)]
    schedules: u64,

    /// How many schedules run at once. They mostly wait for syncs
    #[arg(long, default_value_t = 8)]
    jobs: usize,

    #[arg(long, default_value_t = 0, requires = "freshet")]
    kills: u64,

    /// The binary to kill
    #[arg(long, value_name = "FILE")]
    freshet: Option<PathBuf>,
}

fn main() -> ExitCode {
    if run(Arguments::parse()) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// The number of failures that each seed made, or `None` if the database was wrong afterwards.
fn simulate_all(seeds: Range<u64>, jobs: usize) -> Vec<(u64, Option<usize>)> {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let own = taken.take_while(|seed| seeds.contains(seed));
        own.map(|seed| (seed, catch_unwind(|| simulate(seed)).ok())).collect::<Vec<_>>()
    };
    thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let threads: Vec<_> = (0..jobs.max(1)).map(|job| spawn(job).expect("a thread")).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("panics are caught")).collect()
    })
}

fn run(Arguments { seed, schedules, jobs, kills, freshet }: Arguments) -> bool {
    let results = simulate_all(seed..seed + schedules, jobs);
    let failures: usize = results.iter().filter_map(|(_, failures)| *failures).sum();
    let wrong: Vec<u64> = results.iter().filter(|it| it.1.is_none()).map(|it| it.0).collect();
    println!(
        "{schedules} schedules made {failures} statements and restarts fail; wrong seeds: {wrong:?}"
    );
    if let Some(program) = freshet {
        let folder = |done| {
            kill_repeatedly(&program, seed + done, KILLS_PER_FOLDER.min(kills - done) as i32)
        };
        let commits: usize = (0..kills).step_by(KILLS_PER_FOLDER as usize).map(folder).sum();
        println!("{kills} kills lost none of {commits} commits");
    }
    wrong.is_empty()
}
