//! Aggregates that are made of others, and so are retractable as those are.

use freshet_expr::{AggregateCall, AggregateFunction, Expr, resolve};
use freshet_types::{Error, Result, Type};

use super::record;
use crate::binder::Binder;
use crate::binder::coerce::{check_comparable, types_of};
use crate::parser::ast;
use crate::plan::is_not_null;

pub const NAMES: [&str; 3] = ["arg_min", "arg_max", "approx_count_distinct"];

impl<'a> Binder<'a> {
    pub(super) fn composed_aggregate(&mut self, name: &str, call: &'a ast::Call) -> Result<Expr> {
        if call.over.is_some()
            || call.within_group
            || !call.order.is_empty()
            || !call.argument_names.is_empty()
        {
            return Err(Error::unsupported(format!(
                "OVER, ORDER BY or a named argument with {name}"
            )));
        }
        let arguments =
            self.exprs(&call.arguments)?.into_iter().map(|argument| self.settle(argument));
        let (arguments, filter) =
            (arguments.collect::<Result<Vec<_>>>()?, self.aggregate_filter(call)?);
        match (name, &arguments[..]) {
            ("approx_count_distinct", [value]) => {
                check_comparable(&value.ty(), "equality")?;
                let cell = Expr::call("freshet_sketch_cell", vec![value.clone()])?;
                let count = AggregateCall::new(AggregateFunction::Count, vec![cell], Type::Int8);
                let cells =
                    self.add_aggregate(AggregateCall { distinct: true, filter, ..count })?;
                Expr::call("freshet_sketch_estimate", vec![cells])
            }
            ("arg_min" | "arg_max", [shown, value]) => {
                check_comparable(&value.ty(), "ordering")?;
                let function =
                    if name == "arg_min" { AggregateFunction::Min } else { AggregateFunction::Max };
                let key = self.sorted_oid(value).unwrap_or_else(|| value.clone());
                let pair = record(vec![key, shown.clone()]);
                let filter =
                    Some(Expr::and(filter.into_iter().chain([is_not_null(value.clone())])));
                let extreme = AggregateCall {
                    filter,
                    ..AggregateCall::new(function, vec![pair.clone()], pair.ty())
                };
                Ok(Expr::Field(Box::new(self.add_aggregate(extreme)?), 1))
            }
            _ => Err(resolve::undefined_function(name, &types_of(&arguments))),
        }
    }
}
