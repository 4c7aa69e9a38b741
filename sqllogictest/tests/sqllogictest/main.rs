//! The tests of `freshet-sqllogictest`, linked once.

mod runner;
mod suites;
