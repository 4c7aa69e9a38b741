//! The tests of `freshet-tests`, linked once.
