//! The tests of `freshet-sql`, linked once.

mod outlines;
