//! A plan that is read in several places.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_types::{Error, Result};

use crate::plan::{ColumnId, Ids, Plan};

pub struct Reusable {
    plan: Arc<Plan>,
    /// `None` if it depends on where it stands, so that each reader needs a copy.
    shared_id: Option<usize>,
    is_copied: Cell<bool>,
}

impl Reusable {
    pub fn new(plan: Plan, ids: &mut Ids) -> Reusable {
        let is_closed = !plan.reads_working_table() && plan.outer_columns().is_empty();
        Reusable {
            shared_id: is_closed.then(|| ids.fresh()),
            plan: Arc::new(plan),
            is_copied: Cell::new(false),
        }
    }

    /// One more reading, and the id that each column has in it.
    pub fn instance(&self, ids: &mut Ids) -> Result<(Plan, BTreeMap<ColumnId, ColumnId>)> {
        let Some(id) = self.shared_id else {
            if self.is_copied.replace(true) && self.plan.is_volatile() {
                return Err(Error::unsupported(
                    "reading twice from a correlated subquery that makes volatile calls",
                ));
            }
            let mut copy = Plan::clone(&self.plan);
            let renamed = copy.renumber(ids);
            return Ok((copy, renamed));
        };
        let columns: Vec<_> =
            self.plan.columns().into_iter().map(|c| (c.id, ids.column(c.ty))).collect();
        let renamed = columns.iter().map(|(inner, column)| (*inner, column.id)).collect();
        Ok((Plan::Shared { id, plan: self.plan.clone(), columns }, renamed))
    }
}
