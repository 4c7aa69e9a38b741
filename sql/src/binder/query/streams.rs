//! The functions in `FROM` whose first argument is a relation, and the windows of time among them.

use freshet_expr::{Context, Expr, SetCall, SetFunction, SortKey, WindowFunction};
use freshet_types::key::Order;
use freshet_types::{Error, Result, SqlState, Type};

use crate::BindContext;
use crate::binder::coerce::check_comparable;
use crate::binder::scope::{Clause, Item, Lockable};
use crate::binder::{Binder, Locate, fail};
use crate::parser::ast::{self, ExprKind, Name};
use crate::plan::{Column, Plan, is_not_null, window_call};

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
        Ok((plan, Item { primary_key: None, rows: Lockable::Derived, ..item }))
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
        match fixed_length(&bound, &self.context).at(length.at)? {
            0 => fail(SqlState::INVALID_PARAMETER_VALUE, "a window's length must be positive")
                .at(length.at),
            micros => Ok(micros),
        }
    }

    pub(super) fn keys(&mut self, keys: &'a [ast::Expr]) -> Result<Vec<Expr>> {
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
        input: Box::new(plan.filter(is_not_null(time.clone()))),
        partition,
        calls: vec![edge(start, false), edge(end, true)],
        order: vec![SortKey { expr: time, order: Order::ASC }],
    }
}

/// The microseconds of a constant interval.
pub fn fixed_length(interval: &Expr, context: &BindContext) -> Result<i64> {
    let is_open = |node: &Expr| matches!(node, Expr::Column(..) | Expr::Parameter(..));
    if interval.find(&is_open).is_some() || interval.first_unstable_function().is_some() {
        return Err(Error::unsupported("a length of time that is not a constant"));
    }
    match interval.evaluate_constant(&Context::new(&context.bodies))?.as_interval() {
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

pub fn usage(function: &str) -> Error {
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
