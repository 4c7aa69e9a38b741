//! The functions in `FROM` whose first argument is a relation: windows of time, and `deduplicate`.

use freshet_expr::aggregate::{Reducer, Retraction};
use freshet_expr::routine::{Body, Routine};
use freshet_expr::{
    AggregateCall, AggregateFunction, Comparison, Expr, SetCall, SetFunction, SortKey,
    WindowFunction,
};
use freshet_types::key::Order;
use freshet_types::{Error, Field, Result, SqlState, Type, Value};

use super::neighbours::window_call;
use crate::binder::coerce::check_comparable;
use crate::binder::scope::{Clause, Item, RowSource};
use crate::binder::{Binder, Locate, fail};
use crate::parser::ast::{self, ExprKind, Name};
use crate::plan::{Column, Plan};

/// A row is in at most this many hopping windows.
const MAX_HOPS: i64 = 100_000;

impl<'a> Binder<'a> {
    pub(super) fn over_relation(&mut self, call: &'a ast::Call) -> Result<(Plan, Item)> {
        let name = call.name.last();
        let is_plain =
            !call.distinct && call.order.is_empty() && call.filter.is_none() && call.over.is_none();
        let (input, mut items) = match call.arguments.first().filter(|_| is_plain) {
            Some(ast::Expr { kind: ExprKind::Column(parts), at }) => {
                self.named_source(&Name { parts: parts.clone(), at: *at }, None).at(*at)?
            }
            Some(ast::Expr { kind: ExprKind::Subquery(query), .. }) => {
                let query = self.seeing(&mut Vec::new(), |binder| binder.query(query))?;
                (query.plan.into(), vec![Item::new(Some(name), query.output)])
            }
            _ => return Err(usage(name)),
        };
        let mut item = items.pop().expect("a source has an item");
        if let Some(alias) = &call.relation_alias {
            (item.name, item.schema) = (Some(alias.text.clone()), None);
        }
        let plan = self.within(|binder| {
            binder.level().items.push(item.clone());
            binder.level().clause =
                Clause { subqueries: false, ..Clause::plain("functions in FROM") };
            match name {
                "deduplicate" => binder.deduplicate(input.plan, &mut item, call),
                _ if call.argument_names.is_empty() => {
                    binder.time_windows(input.plan, &mut item, call)
                }
                _ => Err(usage(name)),
            }
        })?;
        // What is known of a level's columns does not outlast the level.
        let level = self.levels.len();
        self.mentions.values_mut().filter(|it| it.level == level).for_each(|it| it.level -= 1);
        Ok((plan, Item { primary_key: None, rows: RowSource::Derived, ..item }))
    }

    /// Adds the columns `window_start` and `window_end`.
    fn time_windows(&mut self, plan: Plan, item: &mut Item, call: &'a ast::Call) -> Result<Plan> {
        let (name, [_, time, rest @ ..]) = (call.name.last(), &call.arguments[..]) else {
            return Err(usage(call.name.last()));
        };
        let time = match self.expr(time)? {
            time if matches!(time.ty(), Type::Timestamp(_) | Type::TimestampTz(_)) => time,
            date if date.ty() == Type::Date => self.implicit(date, &Type::Timestamp(None))?,
            other => {
                return fail(
                    SqlState::DATATYPE_MISMATCH,
                    format!("the time of a window must be a timestamp, not {}", other.ty()),
                );
            }
        };
        let (start, end) =
            (self.ids.column(time.ty().unmodified()), self.ids.column(time.ty().unmodified()));
        let ending = |plan: Plan, size| {
            Ok::<_, Error>(plan.extend(vec![(end.id, shifted(start.expr(), size)?)]))
        };
        let plan = match (name, rest) {
            ("tumble", [size]) => {
                let size = self.length(size)?;
                let floor = Expr::call("freshet_floor_time", vec![time, Expr::int8(size)])?;
                ending(plan.extend(vec![(start.id, floor)]), size)?
            }
            ("hop", [slide, size]) => {
                let (slide, size) = (self.length(slide)?, self.length(size)?);
                if size / slide > MAX_HOPS {
                    return fail(
                        SqlState::PROGRAM_LIMIT_EXCEEDED,
                        format!("a row may be in at most {MAX_HOPS} windows"),
                    );
                }
                let function =
                    SetFunction::find(&format!("freshet_hop({},int8,int8)", start.ty.name()))
                        .expect("the table has it");
                let arguments = vec![time, Expr::int8(slide), Expr::int8(size)];
                let hops =
                    SetCall { function, arguments, columns: vec![start.ty.clone()], zone: None };
                ending(
                    Plan::Expand {
                        input: Box::new(plan),
                        calls: vec![(hops, vec![start.id])],
                        ordinality: None,
                    },
                    size,
                )?
            }
            ("session", [gap, keys @ ..]) => {
                let (gap, keys) = (self.length(gap)?, self.keys(keys)?);
                sessions(plan, time, gap, keys, [&start, &end])
            }
            _ => return Err(usage(name)),
        };
        item.columns.extend([("window_start".to_owned(), start), ("window_end".to_owned(), end)]);
        Ok(plan)
    }

    /// In microseconds.
    fn length(&mut self, length: &'a ast::Expr) -> Result<i64> {
        let bound = self.constant(length, &Type::Interval, "a window's length")?;
        match fixed_length(&bound).at(length.at)? {
            0 => fail(SqlState::INVALID_PARAMETER_VALUE, "a window's length must be positive")
                .at(length.at),
            micros => Ok(micros),
        }
    }

    fn keys(&mut self, keys: &'a [ast::Expr]) -> Result<Vec<Expr>> {
        let mut bound = Vec::new();
        for key in keys {
            let parts = if let ExprKind::Row(parts) = &key.kind {
                parts
            } else {
                std::slice::from_ref(key)
            };
            for part in self.exprs(parts)? {
                check_comparable(&part.ty(), "equality").at(key.at)?;
                bound.push(self.settle(part)?);
            }
        }
        Ok(bound)
    }

    /// An aggregate for each instance, whose state is the accepted value and its row.
    fn deduplicate(&mut self, plan: Plan, item: &mut Item, call: &'a ast::Call) -> Result<Plan> {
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
            RowSource::Table(_, key) => key.iter().map(Column::expr).collect(),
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

fn sessions(
    plan: Plan,
    time: Expr,
    gap_micros: i64,
    partition: Vec<Expr>,
    [start, end]: [&Column; 2],
) -> Plan {
    let edge = |column: &Column, is_end| {
        let function = WindowFunction::Session { time: time.clone(), gap_micros, is_end };
        (column.id, window_call(function, column.ty.clone()))
    };
    Plan::Window {
        input: Box::new(plan.filter(Expr::Not(Box::new(Expr::IsNull(Box::new(time.clone())))))),
        partition,
        calls: vec![edge(start, false), edge(end, true)],
        order: vec![SortKey { expr: time, order: Order::ASC }],
    }
}

/// The microseconds of a constant interval.
pub fn fixed_length(interval: &Expr) -> Result<i64> {
    let is_open = |node: &Expr| matches!(node, Expr::Column(..) | Expr::Parameter(..));
    if interval.find(&is_open).is_some() || interval.first_unstable_function().is_some() {
        return Err(Error::unsupported("a length of time that is not a constant"));
    }
    match interval.constant()?.as_interval() {
        Some(length) if length.months != 0 => {
            Err(Error::unsupported("a length of time in months or years")
                .with_hint("Use date_trunc, or give it in days."))
        }
        length => length
            .and_then(|length| i64::try_from(length.span()).ok())
            .filter(|micros| (0..i64::MAX / 8).contains(micros))
            .ok_or_else(|| {
                Error::new(
                    SqlState::INVALID_PARAMETER_VALUE,
                    "a length of time must be finite, and not negative",
                )
            }),
    }
}

fn shifted(time: Expr, micros: i64) -> Result<Expr> {
    Expr::call("freshet_shift_time", vec![time, Expr::int8(micros)])
}

fn usage(function: &str) -> Error {
    let arguments = match function {
        "tumble" => "time, size",
        "hop" => "time, slide, size",
        "session" => "time, gap [, key, ...]",
        _ => {
            "value => expression [, instance => key] [, acceptor => function] [, order_by => key] [, on_delete => 'keep']"
        }
    };
    Error::new(SqlState::UNDEFINED_FUNCTION, format!("{function} does not take these arguments"))
        .with_hint(format!("It is called as {function}(relation, {arguments})."))
}
