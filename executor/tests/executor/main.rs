//! The tests of `freshet-executor`, linked once.
