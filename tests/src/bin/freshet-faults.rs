//! Runs many schedules of simulated faults, and kills a real server many times.

use std::panic::catch_unwind;
use std::path::PathBuf;
use std::process::ExitCode;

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

    #[arg(long, default_value_t = 0, requires = "freshet")]
    kills: u64,

    /// The binary to kill
    #[arg(long, value_name = "FILE")]
    freshet: Option<PathBuf>,
}

fn main() -> ExitCode {
    let thread =
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| run(Arguments::parse()));
    match thread.expect("a thread").join() {
        Ok(true) => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

fn run(Arguments { seed, schedules, kills, freshet }: Arguments) -> bool {
    let mut wrong = Vec::new();
    let simulated = |seed| catch_unwind(|| simulate(seed)).map_err(|_| wrong.push(seed)).ok();
    let failures: usize = (seed..seed + schedules).filter_map(simulated).sum();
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
