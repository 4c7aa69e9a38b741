//! Expressions, and PostgreSQL's functions, aggregates and window functions.
//!
//! An [`Expr`] is evaluated a batch at a time, or compiled to a [`program`] for single rows, in
//! both cases in a [`Context`]. Its calls hold a [`Function`], a handle into one table of everything
//! that SQL can call, which [`resolve`] searches by PostgreSQL's rules.

pub mod aggregate;
mod build;
mod calls;
mod context;
mod display;
mod evaluate;
mod expr;
mod fold;
mod functions;
pub mod model;
mod pin;
pub mod program;
pub mod resolve;
pub mod routine;
pub mod set;
mod table;
mod tree;
pub mod window;

pub use aggregate::AggregateFunction;
pub use calls::*;
pub use context::{Context, Environment, Host, Standalone};
pub use evaluate::Repeated;
pub use expr::{Comparison, Expr, SortKey};
pub use functions::{Advisory, HostFunction, quote_identifier, quote_literal};
pub use resolve::Resolved;
pub use table::{Function, SetFunction};
