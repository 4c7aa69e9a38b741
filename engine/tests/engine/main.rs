//! The tests of `freshet-engine`, linked once.

mod harness;
