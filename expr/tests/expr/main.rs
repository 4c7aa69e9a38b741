//! The tests of `freshet-expr`, linked once.
mod aggregate;
mod program;
mod regex;
mod styles;
