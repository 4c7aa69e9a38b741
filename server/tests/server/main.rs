//! The tests of `freshet-server`, linked once.

mod commits;
mod concurrency;
mod definitions;
mod evolution;
mod incremental;
mod recovery;
mod sessions;
mod support;
