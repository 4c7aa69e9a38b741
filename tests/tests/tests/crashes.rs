//! A sample of what `freshet-faults` runs.

use freshet_server::STACK_BYTES;
use freshet_tests::faults::{kill_repeatedly, simulate};

#[test]
fn simulated_faults_lose_nothing() {
    let thread = std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(|| (20..45).chain([624]).map(simulate).sum::<usize>());
    assert!(thread.unwrap().join().unwrap() > 25);
}

#[test]
fn kills_lose_nothing() {
    assert!(kill_repeatedly(env!("CARGO_BIN_EXE_freshet-under-test").as_ref(), 1, 5) > 5);
}
