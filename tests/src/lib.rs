//! The differential tester and the fault tester. The black-box tests of the binary are in `tests/`.

pub mod differential;
pub mod faults;
