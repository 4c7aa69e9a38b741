//! `ON CONFLICT`.

use std::collections::HashSet;

use freshet_expr::Expr;
use freshet_types::{Result, SqlState};

use super::Target;
use crate::binder::scope::{Clause, Item};
use crate::binder::{Binder, fail};
use crate::catalog::{Oid, Privilege, RelationIndex};
use crate::parser::ast;
use crate::plan::Column;
use crate::statement::Conflict;

impl<'a> Binder<'a> {
    pub(super) fn conflict(
        &mut self,
        target: &Target<'a>,
        conflict: &'a ast::Conflict,
    ) -> Result<Conflict> {
        let arbiters = self.within(|binder| binder.arbiters(target, conflict))?;
        // To name a key is to read it.
        if conflict.constraint.is_some() || !conflict.key.is_empty() {
            self.require_on(target, Privilege::Select)?;
        }
        let Some((assignments, filter)) = &conflict.update else {
            return Ok(Conflict { arbiters, update: None });
        };
        let (oid, plan, mut old) =
            self.stand_in(target.old.iter().chain(&target.old).map(|column| column.ty.clone()));
        let refused = old.split_off(target.old.len());
        let (existing, plan) = self.over_rows(target, plan, &old);
        let (refused, plan) = self.over_rows(target, plan, &refused);
        let excluded = Item { name: Some("excluded".into()), schema: None, ..refused.item };
        self.within(|binder| {
            binder.level().items.push(excluded);
            binder.show_target(&existing)?;
            let (assigned, new) = binder.updated(&existing, assignments)?;
            let filter = binder.predicate(Clause::plain("WHERE"), filter.as_ref())?;
            let plan = binder.filtered(plan, filter);
            let rows =
                binder.row_query(plan, existing.old.iter().map(Column::expr).chain(new).collect());
            Ok(Conflict { arbiters, update: Some((oid, rows, assigned)) })
        })
    }

    fn arbiters(
        &mut self,
        Target { table, item, old, .. }: &Target,
        conflict: &'a ast::Conflict,
    ) -> Result<Vec<Oid>> {
        let unique = table.indexes.iter().filter(|index| index.unique && index.name.is_some());
        if let Some(name) = &conflict.constraint {
            let named =
                unique.filter(|index| index.constraint && index.name.as_ref() == Some(&name.text));
            return match named.map(|index| index.oid).collect::<Vec<_>>() {
                found if found.is_empty() => fail(
                    SqlState::UNDEFINED_OBJECT,
                    format!(
                        "constraint \"{}\" for table \"{}\" does not exist",
                        name.text, table.name
                    ),
                ),
                found => Ok(found),
            };
        }
        if conflict.key.is_empty() {
            return Ok(unique.map(|index| index.oid).collect());
        }
        let positions: Vec<Column> =
            old.iter().enumerate().map(|(at, column)| Column::new(at, column.ty.clone())).collect();
        let mut item = item.clone();
        // No index is on a view's computed column.
        item.columns.retain(|(_, column)| old.contains(column));
        item.columns.iter_mut().for_each(|(_, column)| {
            *column = positions[old.partition_point(|old| old.id < column.id)].clone()
        });
        self.level().items.push(item);
        self.level().clause = Clause { subqueries: false, ..Clause::plain("ON CONFLICT") };
        let by_position = table.visible().filter_map(|(at, a)| Some((at, a.collation?))).collect();
        let collated = std::mem::replace(&mut self.collated, by_position);
        let mentions = std::mem::take(&mut self.mentions);
        let mut key = self.exprs(&conflict.key)?;
        let mut given = conflict
            .predicate
            .as_ref()
            .map_or(Ok(Expr::bool(true)), |given| self.condition(given, "WHERE"))?;
        self.mentions = mentions;
        self.collated = collated;
        // They are compared with an index's expressions, which have the default style.
        key.iter_mut().chain([&mut given]).for_each(Expr::pin_default_style);
        let key: HashSet<Expr> = key.into_iter().collect();
        let fits = |index: &&RelationIndex| {
            let is_implied = |wanted: &Expr| {
                wanted.conjuncts().iter().all(|conjunct| given.conjuncts().contains(conjunct))
            };
            key == index.parts(table).into_iter().map(|(part, _)| part).collect()
                && index.predicate().is_none_or(is_implied)
        };
        match unique.filter(fits).map(|index| index.oid).collect::<Vec<_>>() {
            found if found.is_empty() => fail(
                SqlState::INVALID_COLUMN_REFERENCE,
                "there is no unique or exclusion constraint matching the ON CONFLICT specification",
            ),
            found => Ok(found),
        }
    }
}
