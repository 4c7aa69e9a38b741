//! The tests of `freshet-expr`, linked once.
mod aggregate;
mod regex;
mod styles;
