//! What a whole query reads, and the fixing of its parameters, clock and time zone.

use freshet_expr::routine::Body;
use freshet_expr::{AggregateCall, Context, Expr, HostFunction, WindowFunction};
use freshet_types::{Error, Notation, Result, Style, TimeZone, Value};

use super::{Plan, Query};
use crate::catalog::Oid;

impl Query {
    /// Applies [`freshet_expr::Expr::resolve`] to every expression and call.
    pub fn resolve(&mut self, context: &Context) -> Result<()> {
        self.plan.try_for_all_mut(&mut |plan| match plan {
            Plan::Aggregate { keys, calls, .. } => {
                keys.iter_mut().try_for_each(|(_, key)| key.resolve(context))?;
                calls.iter_mut().try_for_each(|(_, call)| call.resolve(context))
            }
            Plan::Window { partition, order, calls, .. } => {
                partition.iter_mut().try_for_each(|key| key.resolve(context))?;
                order.iter_mut().try_for_each(|key| key.expr.resolve(context))?;
                calls.iter_mut().try_for_each(|(_, call)| call.resolve(context))
            }
            Plan::Expand { calls, .. } => {
                calls.iter_mut().try_for_each(|(call, _)| call.resolve(context))
            }
            _ => plan.exprs_mut().into_iter().try_for_each(|expr| expr.resolve(context)),
        })
    }

    /// Every expression, with the bodies of the functions that users' aggregates are made of.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let routines =
            self.aggregates().flat_map(|call| &call.reducer).flat_map(|it| it.routines());
        let bodies = routines
            .filter_map(|it| if let Body::Sql(body) = &it.body { Some(body) } else { None });
        self.plan.all_operators().flat_map(Plan::exprs).chain(bodies)
    }

    pub fn has_effects(&self) -> bool {
        self.exprs().any(Expr::has_effects)
    }

    /// The users' functions whose calls are run as queries of their own.
    pub fn separate_calls(&self) -> Vec<Oid> {
        let mut functions = Vec::new();
        for expr in self.exprs() {
            expr.visit(&mut |node| {
                if let Expr::Call { function, arguments, .. } = node
                    && function.hosted() == Some(HostFunction::SeparateCall)
                    && let Expr::Literal(Value::Int(oid), _) = arguments[0]
                {
                    functions.push(oid as Oid);
                }
            });
        }
        functions
    }

    /// Every call of an aggregate, over groups or over windows.
    pub fn aggregates(&self) -> impl Iterator<Item = &AggregateCall> {
        self.plan.all_operators().flat_map(|plan| match plan {
            Plan::Aggregate { calls, .. } => calls.iter().map(|(_, call)| call).collect(),
            Plan::Window { calls, .. } => Vec::from_iter(calls.iter().filter_map(|(_, call)| {
                if let WindowFunction::Aggregate(call) = &call.function { Some(call) } else { None }
            })),
            _ => Vec::new(),
        })
    }

    /// As a [`QueryBody`](freshet_expr::routine::QueryBody) holds it.
    pub(crate) fn to_body(&self, Notation { zone, style }: Notation) -> String {
        serde_json::to_string(&(self, zone, style)).expect("plans have no maps or fallible fields")
    }

    pub fn from_body(plan: &str) -> Result<(Query, TimeZone, Style)> {
        let mut reader = serde_json::Deserializer::from_str(plan);
        reader.disable_recursion_limit();
        serde::Deserialize::deserialize(&mut reader).map_err(Error::internal)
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

    /// Whether a resolved query has a time zone written into it.
    pub fn uses_zone(&self) -> bool {
        let has_zone = |expr: &Expr| match expr {
            Expr::Cast { zone, .. } | Expr::Call { zone, .. } => zone.is_some(),
            Expr::Apply { routine, .. } => matches!(routine.body, Body::Query(_)),
            _ => false,
        };
        let calls_with_zone = |plan: &Plan| match plan {
            Plan::Window { calls, .. } => calls.iter().any(|(_, call)| call.zone.is_some()),
            Plan::Expand { calls, .. } => calls.iter().any(|(call, _)| call.zone.is_some()),
            _ => false,
        };
        self.exprs().any(|expr| expr.find(&has_zone).is_some())
            || self.aggregates().any(|call| call.zone.is_some())
            || self.plan.all_operators().any(calls_with_zone)
    }
}
