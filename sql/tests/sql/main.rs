//! The tests of `freshet-sql`, linked once.
