//! The differential tester. The black-box tests of the binary are in `tests/`.

pub mod differential;
