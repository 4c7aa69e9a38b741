//! `GROUP BY`: grouping sets, and what an expression over groups may read.

use std::collections::{BTreeMap, BTreeSet};

use freshet_expr::Expr;
use freshet_types::{Error, Result, SqlState};
use recursive::recursive;

use super::output::List;
use super::reusable::Reusable;
use crate::binder::expr::{Windowed, int4};
use crate::binder::pending::Pending;
use crate::binder::scope::Clause;
use crate::binder::{Binder, Locate, fail};
use crate::catalog::{Oid, PRIMARY_KEY_USE};
use crate::parser::ast::{self, Grouping};
use crate::plan::{Column, ColumnId, ColumnSet, Plan, rename_in};

const MAX_SETS: usize = 4096;

/// Positions among the keys.
type Set = BTreeSet<usize>;

pub struct Groups {
    keys: Vec<Expr>,
    sets: Vec<Set>,
}

/// Rewrites expressions over the input into ones over groups.
struct Regrouping {
    groups: Groups,
    /// One for each key.
    columns: Vec<Column>,
    input: ColumnSet,
    /// The columns of the tables whose primary key is in every set, each with the column that it
    /// would have as a key, and its table.
    dependent: BTreeMap<ColumnId, (ColumnId, Oid)>,
    /// What each column that `USING` computes stands for.
    merged: BTreeMap<ColumnId, Expr>,
    /// The tables of those that were read.
    keyed: Vec<Oid>,
}

impl<'a> Binder<'a> {
    pub(super) fn groups(&mut self, select: &'a ast::Select, list: &mut List) -> Result<Groups> {
        let (mut keys, mut sets) = (Vec::new(), vec![Set::new()]);
        if !select.groups.iter().all(|grouping| matches!(grouping, Grouping::Keys(_))) {
            list.grouped = Some(Vec::new());
        }
        for grouping in &select.groups {
            sets = product(&sets, &self.grouping_sets(grouping, list, &mut keys)?)?;
        }
        if select.distinct_groups {
            sets = BTreeSet::from_iter(sets).into_iter().collect();
        }
        Ok(Groups { keys, sets })
    }

    #[recursive]
    fn grouping_sets(
        &mut self,
        grouping: &'a Grouping,
        list: &mut List,
        keys: &mut Vec<Expr>,
    ) -> Result<Vec<Set>> {
        let mut sets = vec![Set::new()];
        match grouping {
            Grouping::Keys(exprs) => sets[0] = self.grouping_set(exprs, list, keys)?,
            Grouping::Rollup(parts) => {
                for part in parts {
                    sets.insert(0, &sets[0] | &self.grouping_set(part, list, keys)?);
                    check_count(sets.len())?;
                }
            }
            Grouping::Cube(parts) => {
                for part in parts {
                    sets = product(&sets, &[self.grouping_set(part, list, keys)?, Set::new()])?;
                }
            }
            Grouping::Sets(members) => {
                sets.clear();
                for member in members {
                    sets.extend(self.grouping_sets(member, list, keys)?);
                    check_count(sets.len())?;
                }
            }
        }
        Ok(sets)
    }

    fn grouping_set(
        &mut self,
        exprs: &'a [ast::Expr],
        list: &mut List,
        keys: &mut Vec<Expr>,
    ) -> Result<Set> {
        let mut set = Set::new();
        for expr in exprs {
            let key = self.key(list, expr, Clause { sets: true, ..Clause::plain("GROUP BY") })?;
            let level = self.level();
            let read = level.inputs_of(&key);
            if level.grouped_calls().any(|id| read.contains(&id)) {
                return fail(
                    SqlState::GROUPING_ERROR,
                    "aggregate functions are not allowed in GROUP BY",
                )
                .at(expr.at);
            }
            if level.windows.iter().any(|window| read.contains(&window.id)) {
                return fail(
                    SqlState::WINDOWING_ERROR,
                    "window functions are not allowed in GROUP BY",
                )
                .at(expr.at);
            }
            set.insert(keys.iter().position(|known| *known == key).unwrap_or_else(|| {
                keys.push(key);
                keys.len() - 1
            }));
        }
        Ok(set)
    }

    /// Groups `plan`. Then `exprs`, and all that this level has yet to add, read the groups.
    pub(super) fn grouped<'e>(
        &mut self,
        plan: Plan,
        groups: Groups,
        mut exprs: impl Iterator<Item = &'e mut Expr>,
    ) -> Result<Plan> {
        let calls = std::mem::take(&mut self.level().aggregates);
        let plan = self.provide(
            plan,
            groups.keys.iter().chain(calls.iter().flat_map(|(_, call)| call.exprs())),
        );
        let mut regrouping = self.regrouping(groups, &plan);
        let level = self.level();
        let windows = level.windows.iter_mut().flat_map(Windowed::exprs_mut);
        let rewritten = exprs
            .try_for_each(|expr| regrouping.rewrite(expr, true))
            .and_then(|()| windows.into_iter().try_for_each(|expr| regrouping.rewrite(expr, false)))
            .and_then(|()| {
                level
                    .pending
                    .values_mut()
                    .try_for_each(|pending| regrouping.rewrite_pending(pending))
            });
        rewritten.map_err(|column| self.ungrouped(column))?;

        let Regrouping { groups: Groups { keys, sets }, mut columns, keyed, .. } = regrouping;
        self.recording.key_uses.extend(keyed.into_iter().map(|table| (table, PRIMARY_KEY_USE)));
        let mut groupings = Vec::new();
        for (id, arguments) in std::mem::take(&mut self.level().groupings) {
            let positions =
                arguments.iter().map(|argument| keys.iter().position(|key| key == argument));
            let message =
                "arguments to GROUPING must be grouping expressions of the associated query level";
            let positions: Option<Vec<usize>> = positions.collect();
            groupings.push((
                id,
                positions.ok_or_else(|| Error::new(SqlState::GROUPING_ERROR, message))?,
            ));
        }
        let flags = |set: &Set| -> Vec<(ColumnId, Expr)> {
            let bits = |keys: &[usize]| {
                keys.iter().fold(0, |bits, key| 2 * bits + i64::from(!set.contains(key)))
            };
            groupings.iter().map(|(id, keys)| (*id, int4(bits(keys)))).collect()
        };
        if let [only] = &sets[..] {
            let keys = columns.iter().map(|column| column.id).zip(keys).collect();
            return Ok(plan.aggregate(keys, calls).extend(flags(only)));
        }

        // Each set groups the same input, and has NULL for the keys that it leaves out.
        let (input, mut inputs) = (Reusable::new(plan, &mut self.ids), Vec::new());
        for set in &sets {
            let (plan, renamed) = input.instance(&mut self.ids)?;
            let mut row: Vec<Expr> =
                columns.iter().map(|column| Expr::null(column.ty.clone())).collect();
            let mut own_keys = Vec::new();
            for at in set {
                let column = self.ids.column(columns[*at].ty.clone());
                row[*at] = column.expr();
                own_keys.push((column.id, keys[*at].clone()));
            }
            let own_calls = calls.iter().map(|(_, call)| {
                let column = self.ids.column(call.ty.clone());
                row.push(column.expr());
                (column.id, call.clone())
            });
            let mut plan = plan.aggregate(own_keys, own_calls.collect());
            plan.exprs_mut().into_iter().for_each(|expr| rename_in(expr, &renamed));
            row.extend(flags(set).into_iter().map(|(_, flag)| flag));
            let (plan, row) = self.projected(plan, row);
            inputs.push((plan, row.iter().map(|column| column.id).collect()));
        }
        columns.extend(calls.into_iter().map(|(id, call)| Column::new(id, call.ty)));
        columns.extend(flags(&sets[0]).into_iter().map(|(id, flag)| Column::new(id, flag.ty())));
        Ok(Plan::Union { columns, inputs })
    }

    fn regrouping(&mut self, groups: Groups, input: &Plan) -> Regrouping {
        let columns = groups.keys.iter().map(|key| self.ids.column(key.ty())).collect();
        let is_always_key = |id: &ColumnId| {
            let position =
                groups.keys.iter().position(|key| matches!(key, Expr::Column(key, _) if key == id));
            position.is_some_and(|at| groups.sets.iter().all(|set| set.contains(&at)))
        };
        let items = self.levels.last().into_iter().flat_map(|level| &level.items);
        let mut dependent = BTreeMap::new();
        for item in items {
            if let Some((table, _)) =
                item.primary_key.as_ref().filter(|(_, key)| key.iter().all(is_always_key))
            {
                let columns =
                    item.row_fields().iter().map(|(_, column)| column).chain(&item.presence);
                dependent.extend(columns.map(|column| (column.id, (self.ids.fresh(), *table))));
            }
        }
        let merged = std::mem::take(&mut self.level().merged);
        Regrouping {
            groups,
            columns,
            input: input.column_set(),
            dependent,
            merged,
            keyed: Vec::new(),
        }
    }

    fn ungrouped(&self, column: ColumnId) -> Error {
        let mention = self.mentions.get(&column);
        let message = format!(
            "column \"{}\" must appear in the GROUP BY clause or be used in an aggregate function",
            mention.map_or("?", |mention| &mention.name)
        );
        mention.iter().fold(Error::new(SqlState::GROUPING_ERROR, message), |error, m| {
            error.with_position(m.at)
        })
    }
}

impl Regrouping {
    /// Fails with a column that is not grouped. A literal stands for a key only as a whole target.
    #[recursive]
    fn rewrite(&mut self, expr: &mut Expr, is_target: bool) -> Result<(), ColumnId> {
        let key = self.groups.keys.iter().position(|key| key == expr);
        match (key, &*expr) {
            (_, Expr::Literal(..)) if !is_target => {}
            (Some(at), _) => *expr = self.columns[at].expr(),
            (None, Expr::Column(id, _)) if let Some(value) = self.merged.get(id) => {
                *expr = value.clone();
                self.rewrite(expr, false)?;
            }
            (None, Expr::Column(id, ty)) if self.input.contains(id) => {
                let (key, table) = *self.dependent.get(id).ok_or(*id)?;
                let column = Column::new(key, ty.clone());
                self.keyed.push(table);
                let position = self.columns.len();
                self.groups.sets.iter_mut().for_each(|set| _ = set.insert(position));
                self.groups.keys.push(std::mem::replace(expr, column.expr()));
                self.columns.push(column);
            }
            _ => expr.children_mut().try_for_each(|child| self.rewrite(child, false))?,
        }
        Ok(())
    }

    /// Within a subquery, only a plain column can stand for a key.
    fn rewrite_pending(&mut self, pending: &mut Pending) -> Result<(), ColumnId> {
        match pending {
            Pending::Set(call, _) => {
                call.exprs_mut().try_for_each(|expr| self.rewrite(expr, false))
            }
            Pending::Subquery { plan, condition, .. } => {
                let mut renamed = BTreeMap::new();
                for outer in plan.outer_columns() {
                    let mut key = outer.expr();
                    self.rewrite(&mut key, false)?;
                    let Expr::Column(key, _) = key else { return Err(outer.id) };
                    renamed.insert(outer.id, key);
                }
                plan.for_each_mut(|plan| {
                    plan.exprs_mut().into_iter().for_each(|e| rename_in(e, &renamed))
                });
                self.rewrite(condition, false)
            }
        }
    }
}

fn product(left: &[Set], right: &[Set]) -> Result<Vec<Set>> {
    check_count(left.len() * right.len())?;
    Ok(left.iter().flat_map(|left| right.iter().map(move |right| left | right)).collect())
}

fn check_count(sets: usize) -> Result<()> {
    match sets <= MAX_SETS {
        true => Ok(()),
        false => fail(
            SqlState::STATEMENT_TOO_COMPLEX,
            format!("too many grouping sets present (maximum {MAX_SETS})"),
        ),
    }
}
