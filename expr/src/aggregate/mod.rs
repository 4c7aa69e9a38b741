//! Aggregate functions: exact, retractable and independent of the order of their rows.
//!
//! [`Grouped`] computes any call for a one-off query, and [`Sliding`] over a window frame. Views
//! keep their state in indexes, so the engine builds on the parts that those two are made of:
//! [`Totals`] for the linear functions, and the ordered values of [`Arguments`] for the others.
//! Sharing these is what makes a view and a query agree to the last digit.

mod arguments;
mod bag;
mod collection;
mod function;
mod grouped;
mod linear;
mod percentile;
mod reducer;
mod row_arguments;
mod signatures;
mod sliding;
pub mod state;

pub use arguments::{Arguments, decode_value};
pub use collection::collect;
pub use function::{AggregateFunction, Family};
pub use grouped::Grouped;
pub use linear::Totals;
pub use percentile::Percentiles;
pub use reducer::{Folded, Reducer, Retraction};
pub use row_arguments::RowArguments;
pub use signatures::{resolve, signatures};
pub use sliding::Sliding;
