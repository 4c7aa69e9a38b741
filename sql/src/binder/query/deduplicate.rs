//! `deduplicate` in `FROM`: for each instance, the last row whose value was accepted.

use freshet_expr::aggregate::{Reducer, Retraction};
use freshet_expr::routine::{Body, Routine};
use freshet_expr::{AggregateCall, AggregateFunction, Comparison, Expr, SortKey};
use freshet_types::key::Order;
use freshet_types::{Field, Result, SqlState, Type, Value};

use super::streams::usage;
use crate::binder::coerce::check_comparable;
use crate::binder::scope::{Item, Lockable};
use crate::binder::{Binder, Locate, fail};
use crate::parser::ast::{self, ExprKind, Name};
use crate::plan::{Column, Plan};

impl<'a> Binder<'a> {
    /// An aggregate for each instance, whose state is the accepted value and its row.
    pub(super) fn deduplicate(
        &mut self,
        plan: Plan,
        item: &mut Item,
        call: &'a ast::Call,
    ) -> Result<Plan> {
        let named: Vec<_> =
            call.argument_names.iter().map(|name| &*name.text).zip(&call.arguments[1..]).collect();
        let known = ["instance", "value", "acceptor", "order_by", "on_delete"];
        let argument =
            |wanted: &str| named.iter().find(|(name, _)| *name == wanted).map(|(_, value)| *value);
        let Some(value) = argument("value").filter(|_| {
            known.iter().filter_map(|name| argument(name)).count() + 1 == call.arguments.len()
        }) else {
            return Err(usage("deduplicate"));
        };
        let value = self.expr(value).and_then(|value| self.settle(value))?;
        check_comparable(&value.ty(), "equality")?;
        let mut keys =
            |name| argument(name).map(|keys| self.keys(std::slice::from_ref(keys))).transpose();
        let instance = keys("instance")?.unwrap_or_else(|| vec![Expr::bool(true)]);
        let arrival = keys("order_by")?.unwrap_or_else(|| match &item.rows {
            Lockable::Table(_, key) => key.iter().map(Column::expr).collect(),
            _ => Vec::new(),
        });
        let outlives_rows = match argument("on_delete").map(|choice| &choice.kind) {
            None => false,
            Some(ExprKind::String(choice)) if matches!(&**choice, "keep" | "retract") => {
                choice == "keep"
            }
            Some(_) => {
                return fail(
                    SqlState::INVALID_PARAMETER_VALUE,
                    "on_delete must be 'retract' or 'keep'",
                );
            }
        };

        let shown = self.star(&[], call.name.at)?.into_iter().map(|(_, column)| column);
        let fields: Vec<Expr> = [value].into_iter().chain(shown).collect();
        let ty = Type::Record(fields.iter().map(|field| Field::new("", field.ty())).collect());
        let [old, new] = [0, 1].map(|at| Expr::Column(at, ty.clone()));
        let values = [&new, &old].map(|row| Expr::Field(Box::new(row.clone()), 0));
        let is_accepted = argument("acceptor")
            .map_or(Ok(Expr::bool(true)), |acceptor| self.acceptance(acceptor, values.to_vec()))?;
        let [new_value, old_value] = values;
        let branches = vec![
            (Expr::compare(Comparison::NotDistinct, new_value, old_value), old.clone()),
            (is_accepted, new),
        ];
        let body = Body::Sql(Expr::Case { branches, otherwise: Box::new(old) });
        let name = "deduplicate".to_owned();
        let step = Routine {
            name: name.clone(),
            parameters: vec![ty.clone(); 2],
            ty: ty.clone(),
            strict: true,
            body,
        };
        let reducer = Reducer {
            name,
            initial: Value::Null,
            step,
            finish: None,
            retraction: Retraction::Ignore { outlives_rows },
        };
        let accepted = self.ids.column(ty.clone());
        let call = AggregateCall {
            reducer: Some(Box::new(reducer)),
            order: arrival.into_iter().map(|expr| SortKey { expr, order: Order::ASC }).collect(),
            ..AggregateCall::new(
                AggregateFunction::Custom,
                vec![Expr::Record(fields, ty.clone())],
                ty,
            )
        };
        let plan = plan.aggregate(
            instance.into_iter().map(|key| (self.ids.fresh(), key)).collect(),
            vec![(accepted.id, call)],
        );
        let fields = (1..=item.columns.len()).map(|at| Expr::Field(Box::new(accepted.expr()), at));
        let (plan, columns) = self.projected(plan, fields.collect());
        item.columns.iter_mut().zip(columns).for_each(|((_, shown), column)| *shown = column);
        Ok(plan)
    }

    fn acceptance(&mut self, acceptor: &ast::Expr, arguments: Vec<Expr>) -> Result<Expr> {
        let ExprKind::Column(parts) = &acceptor.kind else { return Err(usage("deduplicate")) };
        let types = vec![arguments[0].ty().unmodified(); 2];
        let callee = self.callee(&Name { parts: parts.clone(), at: acceptor.at }, &types)?;
        let routine = Box::new(self.callee_routine(&callee, &types).at(acceptor.at)?);
        self.require(Expr::Apply { routine, arguments }, &Type::Bool, "an acceptor").at(acceptor.at)
    }
}
