//! Adding and dropping a table's constraints.

use freshet_types::key::Order;
use freshet_types::{CastContext, Error, Result, SqlState, Type, cast};

use super::Definer;
use super::index::derived_name;
use crate::binder::names::attributes;
use crate::binder::{Binder, Locate, fail};
use crate::catalog::{
    CatalogChange, Constraint, ForeignKey, Method, Oid, PRIMARY_KEY_USE, Privilege, Reaction,
    Relation, RelationIndex, Rule,
};
use crate::parser::ast::{self, ConstraintKind, Ident, Name, ObjectKind};
use crate::statement::TableChange;

impl<'a> Definer<'a> {
    pub(super) fn add_constraint(
        &mut self,
        change: &mut TableChange,
        constraint: &'a ast::Constraint,
    ) -> Result<()> {
        let ast::Constraint { name, kind, is_validated } = constraint;
        let table = &change.table;
        name.iter().try_for_each(|name| check_name_is_new(table, &name.text))?;
        let (rule, suffix) = match kind {
            ConstraintKind::Key { .. } if !is_validated => {
                return Err(Error::unsupported("NOT VALID on a primary or unique key"));
            }
            ConstraintKind::Key { primary, columns, storage } => {
                return self.add_key(change, name.as_ref(), *primary, columns, storage);
            }
            ConstraintKind::Watermark { column, value } => {
                return self.add_watermark(&mut change.table, column, value);
            }
            ConstraintKind::Check(test) => {
                let as_test =
                    |binder: &mut Binder, bound| binder.require(bound, &Type::Bool, "CHECK");
                (Rule::Check(self.row_expr(table, "check constraints", test, as_test)?), "check")
            }
            ConstraintKind::Foreign { columns, parent, referenced, behaviour } => {
                let (parent, columns) = (self.parent(table, parent)?, attributes(table, columns)?);
                let referenced = match (parent.primary_key(), &referenced[..]) {
                    (Some(key), []) => key.key.iter().map(|(at, _)| *at).collect(),
                    (None, []) => {
                        return fail(
                            SqlState::UNDEFINED_OBJECT,
                            format!(
                                "there is no primary key for referenced table \"{}\"",
                                parent.name
                            ),
                        );
                    }
                    (_, names) => attributes(parent, names)?,
                };
                let key =
                    ForeignKey { columns, parent: parent.oid, referenced, behaviour: *behaviour };
                check_foreign_key(table, &key, parent)?;
                check_actions(table, &key)?;
                (Rule::Foreign(key), "fkey")
            }
        };
        let mut constraint = Constraint {
            oid: self.oid(),
            name: String::new(),
            rule,
            is_validated: *is_validated,
            comment: None,
        };
        let columns =
            Some(constraint.columns()).filter(|columns| suffix == "fkey" || columns.len() == 1);
        let columns: Vec<&str> =
            columns.iter().flatten().map(|at| &*table.attributes[*at].name).collect();
        let is_free = |name: &str| check_name_is_new(table, name).is_ok();
        constraint.name = name.as_ref().map_or_else(
            || derived_name(&table.name, &columns.join("_"), suffix, is_free),
            |name| name.text.clone(),
        );
        change.validates.extend(is_validated.then_some((table.oid, constraint.oid)));
        change.table.constraints.push(constraint);
        Ok(())
    }

    /// The table may refer to itself before it exists.
    fn parent<'t>(&mut self, table: &'t Relation, name: &Name) -> Result<&'t Relation>
    where
        'a: 't,
    {
        let is_here = self
            .binder
            .qualifier(name)?
            .is_none_or(|schema| self.catalog.find_schema(schema) == Some(table.schema));
        if is_here && name.last() == table.name {
            return Ok(table);
        }
        let parent = self.binder.relation_of_kind(name, ObjectKind::Table)?;
        if self.catalog.is_temporary(parent.schema) != self.is_temporary(table.schema) {
            return fail(
                SqlState::INVALID_TABLE_DEFINITION,
                "a foreign key cannot join a temporary table and a permanent one",
            );
        }
        if parent.tuning.is_unlogged && !table.tuning.is_unlogged {
            return fail(
                SqlState::INVALID_TABLE_DEFINITION,
                "constraints on permanent tables may reference only permanent tables",
            );
        }
        self.binder.require_privilege(parent.oid, Privilege::References).and(Ok(&**parent))
    }

    fn add_key(
        &mut self,
        change: &mut TableChange,
        name: Option<&Ident>,
        primary: bool,
        columns: &[Ident],
        storage: &ast::IndexStorage,
    ) -> Result<()> {
        if primary && change.table.primary_key().is_some() {
            let message = format!(
                "multiple primary keys for table \"{}\" are not allowed",
                change.table.name
            );
            return fail(SqlState::INVALID_TABLE_DEFINITION, message).at(columns[0].at);
        }
        let positions = attributes(&change.table, columns)?;
        if primary {
            positions.iter().for_each(|position| change.require_not_null(*position));
        }
        let mut index = RelationIndex::new(
            self.oid(),
            positions.into_iter().map(|at| (at, Order::ASC)).collect(),
        );
        index.tuning = super::index_tuning::of_storage(storage, Method::Btree, &change.table)?;
        let index =
            self.named_index(&change.table, index, name, if primary { "pkey" } else { "key" })?;
        change.table.indexes.push(RelationIndex {
            unique: true,
            constraint: true,
            primary,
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
        change.table.constraints.retain(|constraint| constraint.oid != oid);
        let Some(position) = change.table.indexes.iter().position(|index| index.oid == oid) else {
            return Ok(());
        };
        let index = change.table.indexes.remove(position);
        let what =
            format!("constraint {} on table {}", index.name.unwrap_or_default(), change.table.name);
        let mut users = self.catalog.column_users(change.table.oid, PRIMARY_KEY_USE);
        users.retain(|_| index.primary);
        change.remove(self.cascade(&what, &users, cascade)?);
        let known = change.table.clone();
        let is_orphaned =
            |key: &ForeignKey| key.parent == known.oid && known.key_on(&key.referenced).is_none();
        let children = self
            .catalog
            .references_to(known.oid)
            .map(|(child, ..)| &**child)
            .filter(|child| child.oid != known.oid);
        for child in children.chain([&known]) {
            match self.without_foreign_keys(child, is_orphaned, &what, cascade)? {
                Some(own) if own.oid == known.oid => change.table.constraints = own.constraints,
                child => change.remove(
                    child.into_iter().map(|child| CatalogChange::Put(child.into())).collect(),
                ),
            }
        }
        // Views were planned in the knowledge of the key.
        change.replans |= index.constraint;
        if position == 0 {
            if change.table.row_id().is_none() {
                change.rewrite([]);
            }
            self.key_by_row_id(change);
        }
        Ok(())
    }

    /// The table without the foreign keys that dropping `what` leaves with no target, if it has any.
    pub(super) fn without_foreign_keys(
        &mut self,
        table: &Relation,
        is_orphaned: impl Fn(&ForeignKey) -> bool,
        what: &str,
        cascade: bool,
    ) -> Result<Option<Relation>> {
        let mut child = table.clone();
        for orphan in child
            .constraints
            .extract_if(.., |constraint| constraint.foreign_key().is_some_and(&is_orphaned))
        {
            let orphan = format!("constraint {} on table {}", orphan.name, table.name);
            if !cascade {
                return Err(super::drop::still_used(what, [orphan]));
            }
            self.notice(SqlState::SUCCESSFUL_COMPLETION, format!("drop cascades to {orphan}"));
        }
        Ok((child.constraints.len() < table.constraints.len()).then_some(child))
    }

    /// After a column has changed its type, and perhaps its values.
    pub(super) fn recheck_constraints(
        &self,
        change: &mut TableChange,
        position: usize,
    ) -> Result<()> {
        let table = &change.table;
        let own = table
            .constraints
            .iter()
            .filter(|constraint| constraint.columns().contains(&position))
            .map(|constraint| (table, constraint));
        let inward = self
            .catalog
            .references_to(table.oid)
            .filter(|(.., key)| key.referenced.contains(&position));
        for (child, constraint) in
            own.chain(inward.map(|(child, constraint, _)| (&**child, constraint)))
        {
            let current =
                |oid: Oid| if oid == table.oid { table } else { self.catalog.relation(oid) };
            constraint.foreign_key().map_or(Ok(()), |key| {
                check_foreign_key(current(child.oid), key, current(key.parent))
            })?;
            change.validates.extend(
                (change.conversions.is_some() && constraint.is_validated)
                    .then_some((child.oid, constraint.oid)),
            );
        }
        Ok(())
    }
}

fn check_foreign_key(table: &Relation, key: &ForeignKey, parent: &Relation) -> Result<()> {
    if parent.timing.watermark.is_some() {
        return Err(super::timing::referenced_watermark());
    }
    if key.columns.len() != key.referenced.len() {
        return fail(
            SqlState::INVALID_FOREIGN_KEY,
            "number of referencing and referenced columns for foreign key disagree",
        );
    }
    if parent.key_on(&key.referenced).is_none() {
        let message = format!(
            "there is no unique constraint matching given keys for referenced table \"{}\"",
            parent.name
        );
        return fail(SqlState::INVALID_FOREIGN_KEY, message);
    }
    for (own, referenced) in key.columns.iter().zip(&key.referenced) {
        let (own, referenced) = (&table.attributes[*own], &parent.attributes[*referenced]);
        let wanted = referenced.ty.widest();
        if cast::context(&own.ty, &wanted) != Some(CastContext::Implicit)
            || cast::uses_zone(&own.ty, &wanted)
        {
            return Err(Error::new(
                SqlState::DATATYPE_MISMATCH,
                "the foreign key constraint cannot be implemented",
            )
            .with_detail(format!(
                "Key columns \"{}\" and \"{}\" are of incompatible types: {} and {}.",
                own.name, referenced.name, own.ty, referenced.ty
            )));
        }
    }
    Ok(())
}

/// No action can set a generated column.
fn check_actions(table: &Relation, key: &ForeignKey) -> Result<()> {
    use Reaction::{Cascade, SetDefault, SetNull};
    let event = match (key.behaviour.on_update, key.behaviour.on_delete) {
        _ if key.columns.iter().all(|at| table.attributes[*at].generated.is_none()) => {
            return Ok(());
        }
        (Cascade | SetNull | SetDefault, _) => "UPDATE",
        (_, SetNull | SetDefault) => "DELETE",
        _ => return Ok(()),
    };
    let message = format!("invalid ON {event} action for a foreign key on a generated column");
    fail(SqlState::SYNTAX_ERROR, message)
}

pub fn check_name_is_new(table: &Relation, name: &str) -> Result<()> {
    match super::alter::constraint(table, &Ident { text: name.into(), at: 0 }) {
        Ok(_) => fail(
            SqlState::DUPLICATE_OBJECT,
            format!("constraint \"{name}\" for relation \"{}\" already exists", table.name),
        ),
        Err(_) => Ok(()),
    }
}
