//! What a whole query reads, and the fixing of its parameters, clock and time zone.

use freshet_expr::Environment;
use freshet_types::Result;

use super::{Plan, Query};
use crate::catalog::Oid;

impl Query {
    /// Applies [`freshet_expr::Expr::resolve`] to every expression and call.
    pub fn resolve(&mut self, environment: &Environment) -> Result<()> {
        self.plan.try_for_each_mut(&mut |plan| match plan {
            Plan::Aggregate { keys, calls, .. } => {
                keys.iter_mut().try_for_each(|(_, key)| key.resolve(environment))?;
                calls.iter_mut().try_for_each(|(_, call)| call.resolve(environment))
            }
            Plan::Window { partition, order, calls, .. } => {
                partition.iter_mut().try_for_each(|key| key.resolve(environment))?;
                order.iter_mut().try_for_each(|key| key.expr.resolve(environment))?;
                calls.iter_mut().try_for_each(|(_, call)| call.resolve(environment))
            }
            Plan::Expand { calls, .. } => {
                calls.iter_mut().try_for_each(|(call, _)| call.resolve(environment))
            }
            _ => plan.exprs_mut().into_iter().try_for_each(|expr| expr.resolve(environment)),
        })
    }

    /// The tables and materialized views that are scanned, each once, in ascending order.
    pub fn relations(&self) -> Vec<Oid> {
        let scans = self.plan.all_operators().filter_map(|plan| match plan {
            Plan::Scan { relation, .. } => Some(*relation),
            _ => None,
        });
        let mut relations: Vec<Oid> = scans.collect();
        relations.sort_unstable();
        relations.dedup();
        relations
    }
}
