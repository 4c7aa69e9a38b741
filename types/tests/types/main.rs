//! The tests of `freshet-types`, linked once.
