//! What is known of how a plan's rows can change: that none is ever retracted, or that none changes
//! once a watermark has passed it.

use std::collections::{BTreeMap, BTreeSet};

use freshet_expr::{AggregateFunction, Comparison, Expr, WindowFunction};
use freshet_types::Value;

use crate::catalog::{Catalog, Oid};
use crate::plan::{ColumnId, JoinKind, Plan};

/// Of a timestamp: no row comes or goes in which it is less than the least watermark of `tables`,
/// less `lag`. That value is its frontier.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seal {
    pub tables: BTreeSet<Oid>,
    pub lag: i64,
}

pub type Seals = BTreeMap<ColumnId, Seal>;

impl Seal {
    /// What holds where changes come from both.
    pub fn join(&self, other: &Seal) -> Seal {
        Seal { tables: &self.tables | &other.tables, lag: self.lag.max(other.lag) }
    }

    fn later(&self, lag: i64) -> Seal {
        Seal { lag: self.lag.saturating_add(lag), ..self.clone() }
    }
}

pub struct Changes<'a> {
    catalog: &'a Catalog,
    /// A closed window stays as it was when its rows expire, so their deletion need not count.
    ignores_ttl: bool,
    shared: BTreeMap<usize, Seals>,
    shared_growth: BTreeMap<usize, bool>,
}

impl<'a> Changes<'a> {
    pub fn new(catalog: &'a Catalog, ignores_ttl: bool) -> Self {
        Self { catalog, ignores_ttl, shared: BTreeMap::new(), shared_growth: BTreeMap::new() }
    }

    #[recursive::recursive]
    pub fn only_grows(&mut self, plan: &Plan) -> bool {
        match plan {
            Plan::Scan { relation, .. } => self.catalog.relation(*relation).timing.only_grows(),
            Plan::Shared { id, plan, .. } => {
                self.shared_growth.get(id).copied().unwrap_or_else(|| {
                    let only_grows = self.only_grows(plan);
                    *self.shared_growth.entry(*id).or_insert(only_grows)
                })
            }
            Plan::Values { .. }
            | Plan::Filter { .. }
            | Plan::Project { .. }
            | Plan::Expand { .. }
            | Plan::Union { .. }
            | Plan::Join { kind: JoinKind::Inner, .. } => {
                plan.inputs().iter().all(|input| self.only_grows(input))
            }
            _ => false,
        }
    }

    #[recursive::recursive]
    pub fn seals(&mut self, plan: &Plan) -> Seals {
        let of = |columns: &[(ColumnId, Expr)], below: &Seals| -> Seals {
            columns.iter().filter_map(|(id, expr)| Some((*id, seal_of(expr, below)?))).collect()
        };
        match plan {
            Plan::Scan { relation, columns } => {
                let table = self.catalog.relation(*relation);
                let watermark = table
                    .timing
                    .watermark
                    .filter(|_| self.ignores_ttl || table.timing.ttl.is_none());
                let sealed = columns.iter().filter(|(id, _)| {
                    watermark.is_some_and(|it| table.attributes[it.column].id == *id)
                });
                sealed
                    .map(|(_, column)| (column.id, Seal { tables: [table.oid].into(), lag: 0 }))
                    .collect()
            }
            Plan::Filter { input, .. } | Plan::Repeat { input, .. } => self.seals(input),
            Plan::Project { input, columns } | Plan::Aggregate { input, keys: columns, .. } => {
                of(columns, &self.seals(input))
            }
            Plan::Expand { input, calls, .. } => {
                let mut seals = self.seals(input);
                for (call, ids) in
                    calls.iter().filter(|(call, _)| call.function.name() == "freshet_hop")
                {
                    let size = call.arguments[2].as_literal().and_then(Value::as_int);
                    seals.extend(
                        seal_of(&call.arguments[0], &seals)
                            .zip(size)
                            .map(|(time, size)| (ids[0], time.later(size - 1))),
                    );
                }
                seals
            }
            Plan::TopK { input, partition, .. } | Plan::Window { input, partition, .. } => {
                let mut seals = self.seals(input);
                seals.retain(|id, _| {
                    partition.iter().any(|key| matches!(key, Expr::Column(key, _) if key == id))
                });
                seals.extend(self.session_end(plan));
                seals
            }
            Plan::Union { columns, inputs } => {
                let below: Vec<_> =
                    inputs.iter().map(|(input, ids)| (self.seals(input), ids)).collect();
                let seal = |at: usize| {
                    let each: Option<Vec<_>> =
                        below.iter().map(|(seals, ids)| seals.get(&ids[at]).cloned()).collect();
                    each?.into_iter().reduce(|all, seal| all.join(&seal))
                };
                columns
                    .iter()
                    .enumerate()
                    .filter_map(|(at, column)| Some((column.id, seal(at)?)))
                    .collect()
            }
            Plan::Join { kind, left, right, condition } if *kind != JoinKind::Full => {
                let [on_left, on_right] = [left, right].map(|side| self.seals(side));
                let mut seals = across(&on_left, &on_right, right, condition);
                if *kind == JoinKind::Inner {
                    seals.extend(across(&on_right, &on_left, left, condition));
                }
                seals
            }
            Plan::Shared { id, plan, columns } => {
                if !self.shared.contains_key(id) {
                    let seals = self.seals(plan);
                    self.shared.insert(*id, seals);
                }
                columns
                    .iter()
                    .filter_map(|(inner, column)| {
                        Some((column.id, self.shared[id].get(inner)?.clone()))
                    })
                    .collect()
            }
            _ => Seals::new(),
        }
    }

    /// A row can only extend, join or split the sessions that end after its own time.
    fn session_end(&mut self, window: &Plan) -> Option<(ColumnId, Seal)> {
        let Plan::Window { calls, .. } = window else { return None };
        let is_end = |call: &WindowFunction| matches!(call, WindowFunction::Aggregate(it) if it.function == AggregateFunction::Min);
        let (end, _) = calls.iter().find(|(_, call)| is_end(&call.function))?;
        let (time, mut rows) = (session_time(window)?, window);
        while session_time(rows).is_some() || matches!(rows, Plan::Project { .. }) {
            rows = rows.inputs()[0];
        }
        Some((*end, seal_of(time, &self.seals(rows))?.later(-1)))
    }
}

fn session_time(plan: &Plan) -> Option<&Expr> {
    let Plan::Window { order, .. } = plan else { return None };
    match &order.first()?.expr {
        Expr::Call { function, arguments, .. } if function.name() == "freshet_session_time" => {
            arguments.first()
        }
        _ => None,
    }
}

/// The seals of one side of a join that still hold, since the condition keeps its column from being
/// much less than a sealed one of the other side.
fn across(own: &Seals, others: &Seals, other: &Plan, condition: &Expr) -> Seals {
    if matches!(other, Plan::Values { .. }) {
        return own.clone();
    }
    let mut seals = Seals::new();
    for conjunct in condition.conjuncts() {
        let Expr::Compare(how, a, b) = conjunct else { continue };
        for (how, greater, lesser) in [(*how, a, b), (how.flipped(), b, a)] {
            if matches!(how, Comparison::Eq | Comparison::Gt | Comparison::GtEq)
                && let (Some((id, _, ahead)), Some(bound)) =
                    (drift(greater), seal_of(lesser, others))
                && let Some(seal) = own.get(&id)
            {
                seals.insert(id, seal.join(&bound.later(ahead)));
            }
        }
    }
    seals
}

pub fn seal_of(expr: &Expr, seals: &Seals) -> Option<Seal> {
    let (id, behind, _) = drift(expr)?;
    Some(seals.get(&id)?.later(behind))
}

/// The column that a time is made from, and the most that it lies before and after that.
#[recursive::recursive]
fn drift(expr: &Expr) -> Option<(ColumnId, i64, i64)> {
    const SECOND: i64 = 1_000_000;
    // In a time zone a day may be this much longer or shorter.
    let slack = |is_zoned: bool| if is_zoned { 2 * 3600 * SECOND } else { 0 };
    let (function, arguments, zone) = match expr {
        Expr::Column(id, _) => return Some((*id, 0, 0)),
        Expr::Cast { operand, ty, .. } if operand.ty().unmodified() == *ty => {
            return drift(operand);
        }
        Expr::Call { function, arguments, zone, .. } => (function.name(), &arguments[..], zone),
        _ => return None,
    };
    let is_zoned = zone.as_ref().is_some_and(|zone| zone.name() != "UTC");
    let length = |expr: &Expr| match expr.as_literal()? {
        Value::Int(micros) if function.starts_with("freshet_") => Some((*micros, 0)),
        Value::Interval(length) if length.months == 0 => {
            Some((i64::try_from(length.span()).ok()?, slack(is_zoned && length.days != 0)))
        }
        _ => None,
    };
    let (time, behind, ahead) = match (function, arguments) {
        ("freshet_floor_time", [time, size]) | ("date_bin", [size, time, _]) => {
            (time, length(size)?.0 - 1, 0)
        }
        ("freshet_shift_time" | "+", [time, by]) => length(by)
            .map(|(by, slack)| (time, slack.saturating_sub(by), slack.saturating_add(by)))?,
        ("-", [time, by]) => length(by)
            .map(|(by, slack)| (time, slack.saturating_add(by), slack.saturating_sub(by)))?,
        ("date_trunc", [unit, time]) => {
            let longest = match unit.as_literal()?.as_text()? {
                "second" => SECOND,
                "minute" => 60 * SECOND,
                "hour" => 3600 * SECOND,
                "day" => 86_400 * SECOND + slack(is_zoned),
                _ => return None,
            };
            (time, longest - 1, 0)
        }
        _ => return None,
    };
    let (id, inner_behind, inner_ahead) = drift(time)?;
    Some((id, inner_behind.saturating_add(behind), inner_ahead.saturating_add(ahead)))
}
