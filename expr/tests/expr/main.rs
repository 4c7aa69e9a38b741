//! The tests of `freshet-expr`, linked once.
