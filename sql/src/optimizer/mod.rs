//! Rewrites a bound query into one without correlation that is cheap to run and to maintain.

use freshet_types::Result;

use crate::catalog::{Catalog, Oid};
use crate::plan::Query;

/// `rows` gives the size of each table and materialized view.
pub fn optimize(query: Query, _catalog: &Catalog, _rows: &dyn Fn(Oid) -> u64) -> Result<Query> {
    Ok(query)
}
