//! What is known of how a plan's rows can change: that none is ever retracted, or that none changes
//! once a watermark has passed it.

use std::collections::{BTreeMap, BTreeSet};

use freshet_expr::window::{Call, Dependence};
use freshet_expr::{Comparison, Context, Expr, SortKey, WindowCall, WindowFunction};
use freshet_types::Value;
use freshet_types::key::Order;

use crate::catalog::{Catalog, Oid};
use crate::plan::{ColumnId, JoinKind, Plan};

/// Of a timestamp: no row comes or goes in which it is less than the least watermark of `tables`,
/// less `lag`. That value is its frontier.
#[derive(Clone, Debug)]
pub struct Seal {
    pub tables: BTreeSet<Oid>,
    pub lag: i64,
    /// Expressions of the column, each with a lesser lag than would follow from its own.
    exact: Vec<(Expr, i64)>,
}

pub type Seals = BTreeMap<ColumnId, Seal>;

impl Seal {
    /// What holds where changes come from both.
    pub fn join(&self, other: &Seal) -> Seal {
        Seal {
            tables: &self.tables | &other.tables,
            lag: self.lag.max(other.lag),
            exact: Vec::new(),
        }
    }

    fn later(&self, lag: i64) -> Seal {
        Seal { tables: self.tables.clone(), lag: self.lag.saturating_add(lag), exact: Vec::new() }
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
                    .map(|(_, column)| {
                        (column.id, Seal { tables: [table.oid].into(), lag: 0, exact: Vec::new() })
                    })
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
                let below = self.seals(input);
                // A change reaches all rows of its partition.
                let of_key = |key: &Expr| {
                    let ((id, _, ahead), seal) = drift(key).zip(seal_of(key, &below))?;
                    Some((id, Seal { exact: vec![(key.clone(), seal.lag)], ..seal.later(ahead) }))
                };
                let mut seals: Seals = partition.iter().filter_map(of_key).collect();
                if let Plan::Window { order, calls, .. } = plan {
                    seals.extend(along_time(order, calls, &below));
                }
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
                let [mut seals, on_right] = self.of_pairs([left, right], condition);
                if *kind == JoinKind::Inner {
                    seals.extend(on_right);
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

    /// For each side of a join, the seals that hold of the pairs that match.
    pub fn of_pairs(&mut self, [left, right]: [&Plan; 2], condition: &Expr) -> [Seals; 2] {
        let [on_left, on_right] = [left, right].map(|side| self.seals(side));
        [
            across(&on_left, &on_right, right, condition),
            across(&on_right, &on_left, left, condition),
        ]
    }
}

/// The first key of a window's order, if it ascends and is sealed.
pub fn leading_time<'a>(order: &'a [SortKey], seals: &Seals) -> Option<(&'a Expr, Seal)> {
    let SortKey { expr, .. } = order.first().filter(|key| key.order == Order::ASC)?;
    Some((expr, seal_of(expr, seals)?))
}

pub fn all_calls(
    order: &[SortKey],
    calls: &[(ColumnId, WindowCall)],
    test: fn(&Dependence) -> bool,
) -> bool {
    calls.iter().all(|(_, call)| {
        Call::new(call, order, &Context::default()).is_ok_and(|call| test(&call.dependence()))
    })
}

/// What a window keeps of the seal of the time that it is ordered by.
fn along_time(order: &[SortKey], calls: &[(ColumnId, WindowCall)], below: &Seals) -> Seals {
    let Some((time, seal)) = leading_time(order, below) else { return Seals::new() };
    let is_next_time = |function: &WindowFunction| {
        let WindowFunction::Lead { value, offset, default } = function else { return false };
        value == time
            && [offset, default].map(Expr::as_literal) == [Some(&Value::Int(1)), Some(&Value::Null)]
    };
    match (calls, time) {
        // A row can only extend, join or split the sessions that end after its own time.
        (
            [.., (end, WindowCall { function: WindowFunction::Session { is_end: true, .. }, .. })],
            _,
        ) => [(*end, seal.later(-1))].into(),
        ([(next, call)], _) if is_next_time(&call.function) => [(*next, seal)].into(),
        (_, Expr::Column(id, _)) if all_calls(order, calls, Dependence::only_looks_back) => {
            [(*id, seal)].into()
        }
        _ => Seals::new(),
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
            // A right row of an `ASOF JOIN` takes only the left rows after it from the one before it.
            let is_as_of = lesser.find(&|it| matches!(it, Expr::Call { function, .. } if function.name() == "freshet_next_time")).is_some();
            if (is_as_of || matches!(how, Comparison::Eq | Comparison::Gt | Comparison::GtEq))
                && let (Some((id, _, ahead)), Some(bound)) =
                    (drift(greater), seal_of(lesser, others))
                && let Some((seal, compared)) = own.get(&id).zip(seal_of(greater, own))
            {
                let exact = vec![(Expr::clone(greater), compared.lag.max(bound.lag))];
                seals.insert(id, Seal { exact, ..seal.join(&bound.later(ahead)) });
            }
        }
    }
    seals
}

pub fn seal_of(expr: &Expr, seals: &Seals) -> Option<Seal> {
    let (id, behind, _) = drift(expr)?;
    let seal = seals.get(&id)?;
    Some(match seal.exact.iter().find(|(known, _)| known == expr) {
        _ if matches!(expr, Expr::Column(..)) => seal.clone(),
        Some((_, lag)) => Seal { lag: *lag, ..seal.later(0) },
        None => seal.later(behind),
    })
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
        Expr::Coalesce(times)
            if matches!(&times[..], [_, Expr::Literal(Value::Int(i64::MAX), _)]) =>
        {
            return drift(&times[0]);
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
        ("freshet_next_time", [time]) => (time, 0, 0),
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
