//! Adding and dropping a table's constraints.

use freshet_types::key::Order;
use freshet_types::{Result, SqlState};

use crate::binder::names::attributes;
use crate::binder::{Binder, Locate, fail};
use crate::catalog::{Oid, PRIMARY_KEY_USE, RelationIndex};
use crate::parser::ast::{self, ConstraintKind};
use crate::statement::TableChange;

impl<'a> Binder<'a> {
    pub(super) fn add_constraint(
        &mut self,
        change: &mut TableChange,
        constraint: &'a ast::Constraint,
    ) -> Result<()> {
        let ast::Constraint { name, kind: ConstraintKind::Key { primary, columns } } = constraint;
        if *primary && change.table.primary_key().is_some() {
            let message = format!(
                "multiple primary keys for table \"{}\" are not allowed",
                change.table.name
            );
            return fail(SqlState::INVALID_TABLE_DEFINITION, message).at(columns[0].at);
        }
        let positions = attributes(&change.table, columns)?;
        if *primary {
            positions.iter().for_each(|position| change.require_not_null(*position));
        }
        let key = positions.into_iter().map(|at| (at, Order::ASC)).collect();
        let index = self.new_index(
            &change.table,
            name.as_ref(),
            key,
            if *primary { "pkey" } else { "key" },
        )?;
        change.table.indexes.push(RelationIndex {
            unique: true,
            constraint: true,
            primary: *primary,
            ..index
        });
        Ok(())
    }

    /// Drops a constraint or an index.
    pub(super) fn drop_constraint(
        &mut self,
        change: &mut TableChange,
        oid: Oid,
        cascade: bool,
    ) -> Result<()> {
        let Some(position) = change.table.indexes.iter().position(|index| index.oid == oid) else {
            return Ok(());
        };
        let index = change.table.indexes.remove(position);
        let what =
            format!("constraint {} on table {}", index.name.unwrap_or_default(), change.table.name);
        let mut users = self.catalog.column_users(change.table.oid, PRIMARY_KEY_USE);
        users.retain(|_| index.primary);
        let removals = self.cascade(&what, &users, cascade)?;
        change.remove(removals);
        // Views were planned in the knowledge of the key.
        change.replans |= index.constraint;
        if position == 0 {
            self.add_row_id(change);
            change.rewrite([]);
        }
        Ok(())
    }
}
