//! The tests of `freshet-engine`, linked once.

mod flows;
mod harness;
