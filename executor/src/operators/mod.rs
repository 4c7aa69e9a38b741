//! The operators of one-off queries.

pub mod aggregate;
pub mod alternatives;
pub mod apply;
pub mod expand;
pub mod join;
pub mod limit;
mod merge;
pub mod recursive;
pub mod rounds;
pub mod rows;
pub mod scan;
pub mod search;
pub mod shared;
pub mod slices;
pub mod sort;
pub mod window;
