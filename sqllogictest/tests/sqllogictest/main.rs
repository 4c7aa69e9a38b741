//! The tests of `freshet-sqllogictest`, linked once.
