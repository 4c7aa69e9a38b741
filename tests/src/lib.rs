//! Black-box tests of the freshet binary.
