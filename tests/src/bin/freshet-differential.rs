//! Compares Freshet with PostgreSQL on random schemas, queries and transactions.

use std::process::ExitCode;

use clap::Parser;
use freshet_tests::differential::{QUERIES_PER_CASE, Tester};

#[derive(Parser)]
struct Arguments {
    /// PostgreSQL 17, with UTF-8, the C locale and UTC
    #[arg(long, env = "FRESHET_TEST_POSTGRES", value_name = "DSN")]
    postgres: String,

    /// A running Freshet [default: one in a temporary folder]
    #[arg(long, value_name = "DSN")]
    freshet: Option<String>,

    /// The seed of the first case; each further case takes the next
    #[arg(long, default_value_t = 0)]
    seed: u64,

    #[arg(long, default_value_t = 1000)]
    queries: u64,
}

fn main() -> ExitCode {
    let Arguments { postgres, freshet, seed, queries } = Arguments::parse();
    let seeds = seed..seed.saturating_add(queries.div_ceil(QUERIES_PER_CASE));
    let run = Tester::new(&postgres, freshet.as_deref())
        .and_then(|mut tester| tester.run(seeds, |failure| println!("{failure}\n")));
    match run {
        Ok(summary) => {
            println!("{summary}");
            ExitCode::from(u8::from(summary.failures > 0))
        }
        Err(error) => {
            eprintln!("freshet-differential: {error}");
            ExitCode::from(2)
        }
    }
}
