//! The tests of `freshet-engine`, linked once.

mod churn;
mod flows;
mod harness;
mod key_parts;
mod reduce;
mod top_k;
