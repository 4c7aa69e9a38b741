//! The tests of `freshet-expr`, linked once.
mod aggregate;
mod interrupts;
mod program;
mod regex;
mod styles;
