//! The tests of `freshet-storage`, linked once.

mod checkpoints;
mod crashes;
mod damage;
mod fixtures;
mod log;
mod remote;
mod runs;
mod segments;
