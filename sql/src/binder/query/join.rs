//! Joins: their conditions, and the columns that `USING` merges.

use freshet_expr::{Expr, resolve};
use freshet_types::{Error, Result, SqlState, Type};

use super::from::check_names;
use crate::binder::names::check_distinct;
use crate::binder::scope::{Clause, Item, find_column};
use crate::binder::{Binder, fail};
use crate::parser::ast::{self, JoinConstraint, JoinSide};
use crate::plan::{Column, ColumnSet, JoinKind, Plan, columns_of};

/// A column of `USING`: its name, and what it is on each side.
type Shared = (String, [Column; 2]);

impl<'a> Binder<'a> {
    pub(super) fn join(&mut self, join: &'a ast::Join) -> Result<(Plan, Vec<Item>)> {
        let (left, left_items) = self.source(&join.left)?;
        let earlier = self.level().items.len();
        self.level().items.extend(left_items);
        let (right, mut right_items) = self.source(&join.right)?;
        let mut items = self.level().items.split_off(earlier);
        check_names(&items, &right_items)?;
        let (mut left, mut right) = (left.plan, right.plan);
        if let JoinSide::Right | JoinSide::Full = join.side {
            let given = left.column_set();
            if right.outer_columns().iter().any(|column| given.contains(&column.id)) {
                let message =
                    "the combining JOIN type must be INNER or LEFT for a LATERAL reference";
                return fail(SqlState::INVALID_COLUMN_REFERENCE, message);
            }
            left = self.optional(left, &mut items);
        }
        if let JoinSide::Left | JoinSide::Full = join.side {
            right = self.optional(right, &mut right_items);
        }

        let sides = [&items, &right_items].map(|items| items.last().expect("a source has an item"));
        let shared = shared_columns(&join.constraint, sides)?;
        for (name, pair) in &shared {
            let level = self.levels.len() - 1;
            pair.iter()
                .for_each(|column| drop(self.mention(column.expr(), level, name, join.right.at)));
        }
        let own = sides.iter().flat_map(|side| &side.columns);
        let own: Vec<_> = own
            .filter(|(name, _)| shared.iter().all(|(shared, _)| shared != name))
            .cloned()
            .collect();
        items.extend(right_items);
        let condition = match &join.constraint {
            JoinConstraint::On(condition) => self.seeing(&mut items, |binder| {
                binder.predicate(Clause::plain("JOIN/ON"), Some(condition))
            })?,
            _ => {
                let equal = |(_, pair): &Shared| {
                    self.operator("=", pair.iter().map(Column::expr).collect())
                };
                Expr::and(shared.iter().map(equal).collect::<Result<Vec<_>>>()?)
            }
        };
        let (right, condition) = match join.is_asof {
            true => self.asof_side(&left, right, condition)?,
            false => (right, condition),
        };
        let plan = self.joined(join.side, left, right, condition)?;
        let (plan, merged) = self.merged(plan, join.side, shared)?;

        items.retain_mut(|item| {
            item.is_joined = true;
            item.name.is_some()
        });
        if let JoinConstraint::Using { alias: Some(alias), .. } = &join.constraint {
            let item = Item { is_joined: true, ..Item::new(Some(&alias.text), merged.clone()) };
            check_names(&items, std::slice::from_ref(&item))?;
            items.push(item);
        }
        items.push(Item::new(None, [merged, own].concat()));
        Ok((plan, items))
    }

    /// Lets the whole rows of a side that may be missing be NULL, and not rows of NULLs.
    fn optional(&mut self, plan: Plan, items: &mut [Item]) -> Plan {
        let presence = self.ids.column(Type::Bool);
        items.iter_mut().for_each(|item| _ = item.presence.get_or_insert_with(|| presence.clone()));
        plan.extend(vec![(presence.id, Expr::bool(true))])
    }

    pub(in crate::binder) fn joined(
        &mut self,
        side: JoinSide,
        left: Plan,
        right: Plan,
        condition: Expr,
    ) -> Result<Plan> {
        let (kind, mut kept, mut other) = match side {
            JoinSide::Inner => return Ok(self.filtered(left.cross_join(right), condition)),
            JoinSide::Left => (JoinKind::Left, left, right),
            JoinSide::Right => (JoinKind::Left, right, left),
            JoinSide::Full => (JoinKind::Full, left, right),
        };
        // A subquery goes to the one side that it reads. If it reads both, the optional side
        // becomes lateral.
        let mut columns: Option<[ColumnSet; 2]> = None;
        for id in columns_of([&condition]) {
            if !self.level().pending.contains_key(&id) {
                continue;
            }
            let [on_kept, on_other] =
                columns.get_or_insert_with(|| [kept.column_set(), other.column_set()]);
            let subquery = Expr::Column(id, Type::Bool);
            let read = self.level().inputs_of(&subquery);
            if read.is_disjoint(on_other) {
                kept = self.provide(kept, [&subquery]);
            } else if kind == JoinKind::Left || read.is_disjoint(on_kept) {
                other = self.provide(other, [&subquery]);
            } else {
                return Err(Error::unsupported(
                    "a subquery that reads both sides of a FULL JOIN in its condition",
                ));
            }
        }
        Ok(kept.join(kind, other, condition))
    }

    fn merged(
        &mut self,
        plan: Plan,
        side: JoinSide,
        shared: Vec<Shared>,
    ) -> Result<(Plan, Vec<(String, Column)>)> {
        let (mut added, mut merged) = (Vec::new(), Vec::new());
        for (name, [left, right]) in shared {
            let ty = resolve::common_type("JOIN/USING", &[left.ty.clone(), right.ty.clone()])?;
            let prefers_right = side == JoinSide::Inner && left.ty != ty && right.ty == ty;
            let (left, right) =
                (self.implicit(left.expr(), &ty)?, self.implicit(right.expr(), &ty)?);
            let value = match side {
                JoinSide::Full => Expr::Coalesce(vec![left, right]),
                _ if side == JoinSide::Right || prefers_right => right,
                _ => left,
            };
            let id = match value {
                Expr::Column(id, _) => id,
                value => added.push_mut((self.ids.fresh(), value)).0,
            };
            merged.push((name, Column::new(id, ty)));
        }
        self.level().merged.extend(added.iter().cloned());
        Ok((plan.extend(added), merged))
    }
}

fn shared_columns(constraint: &JoinConstraint, sides: [&Item; 2]) -> Result<Vec<Shared>> {
    let names: Vec<&str> = match constraint {
        JoinConstraint::Cross | JoinConstraint::On(_) => Vec::new(),
        JoinConstraint::Using { columns, .. } => {
            check_distinct(columns.iter().map(|column| &*column.text))?;
            columns.iter().map(|column| &*column.text).collect()
        }
        JoinConstraint::Natural => {
            let names = sides[0].columns.iter().map(|(name, _)| name.as_str());
            names.filter(|name| sides[1].columns.iter().any(|(other, _)| other == name)).collect()
        }
    };
    let on = |side: usize, name: &str| match find_column([sides[side]], name)? {
        Some((_, column)) => Ok(column.clone()),
        None => fail(
            SqlState::UNDEFINED_COLUMN,
            format!(
                "column \"{name}\" specified in USING clause does not exist in {} table",
                ["left", "right"][side]
            ),
        ),
    };
    names.into_iter().map(|name| Ok((name.to_owned(), [on(0, name)?, on(1, name)?]))).collect()
}
