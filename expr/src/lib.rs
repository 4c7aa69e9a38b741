//! Expressions, and PostgreSQL's functions, aggregates and window functions.
//!
//! An [`Expr`] is evaluated a batch at a time, or compiled to a [`program`] for single rows. Its
//! calls hold a [`Function`], a handle into one table of everything that SQL can call, which
//! [`resolve`] searches by PostgreSQL's rules.

pub mod aggregate;
mod build;
mod calls;
mod display;
mod environment;
mod evaluate;
mod expr;
mod fold;
mod functions;
pub mod model;
pub mod program;
pub mod resolve;
pub mod routine;
pub mod set;
mod table;
mod tree;
pub mod window;

pub use aggregate::AggregateFunction;
pub use calls::*;
pub use environment::{Environment, Host, HostLink};
pub use expr::{Comparison, Expr, SortKey};
pub use functions::{quote_identifier, quote_literal};
pub use resolve::Resolved;
pub use table::{Function, SetFunction};
