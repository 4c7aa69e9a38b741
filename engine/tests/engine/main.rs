//! The tests of `freshet-engine`, linked once.

mod churn;
mod flows;
mod harness;
mod reduce;
mod top_k;
