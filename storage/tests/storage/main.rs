//! The tests of `freshet-storage`, linked once.
