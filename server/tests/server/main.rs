//! The tests of `freshet-server`, linked once.

mod commits;
mod concurrency;
mod definitions;
mod evolution;
mod incremental;
mod isolation;
mod recovery;
mod sessions;
mod streams;
mod support;
