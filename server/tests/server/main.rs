//! The tests of `freshet-server`, linked once.
