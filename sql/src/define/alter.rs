//! `ALTER`: names and options here, and a table's columns and constraints beside.

use std::sync::Arc;

use freshet_types::{Error, Result, SqlState};

use super::{Definer, nothing, set_options};
use crate::binder::fail;
use crate::binder::names::attribute;
use crate::catalog::{
    CatalogChange, Constraint, Object, Oid, Relation, RelationKind, Rule, Schema, denied,
};
use crate::parser::ast::{Alter, Alteration, ColumnChange, Ident, ObjectKind};
use crate::statement::{Definition, TableChange};

impl<'a> Definer<'a> {
    pub(super) fn alter(&mut self, alter: &'a Alter) -> Result<Definition> {
        let Alter { kind, name, if_exists, action } = alter;
        let catalog = self.catalog;
        // As in PostgreSQL, `ALTER TABLE` also serves for views and indexes.
        let found = match kind {
            ObjectKind::Table => self
                .binder
                .search(name, |schema, name| Some(catalog.find_owner(schema, name)?.oid))?,
            _ => self.binder.find(*kind, name)?,
        };
        let Some(object) = found.and_then(|oid| catalog.object(oid)) else {
            return self.missing(*kind, name, *if_exists).map(|()| nothing());
        };
        self.binder.check_changeable(object)?;
        let unsupported =
            || Error::unsupported(format!("this change to {}", catalog.describe(object.oid())));
        match (object, action) {
            (Object::Relation(relation), Alteration::Owner(_)) if relation.name != name.last() => {
                self.notice(
                    SqlState::WARNING,
                    format!("cannot change owner of index \"{}\"", name.last()),
                );
                Ok(nothing())
            }
            (_, Alteration::Owner(owner)) => self.give(object, owner),
            (Object::Relation(relation), Alteration::Pause | Alteration::Resume) => {
                self.pause(relation, matches!(action, Alteration::Pause))
            }
            (Object::Relation(relation), Alteration::Tune(tune))
                if relation.name == name.last() =>
            {
                self.tune_relation(relation, tune)
            }
            (Object::Relation(relation), _) if relation.name == name.last() => {
                self.alter_relation(relation, action)
            }
            (Object::Relation(relation), Alteration::Tune(tune)) => {
                self.tune_index(relation, name.last(), tune)
            }
            (Object::Relation(relation), Alteration::SetOptions(options)) => {
                self.set_index_options(relation, name.last(), options, false)
            }
            (Object::Relation(relation), Alteration::ResetOptions(options)) => {
                self.set_index_options(relation, name.last(), options, true)
            }
            (Object::Relation(relation), Alteration::Rename(to)) => {
                self.rename_index(relation, name.last(), to)
            }
            (Object::Schema(schema), Alteration::Rename(to)) => {
                super::check_schema_name(&to.text)?;
                self.put(Object::Schema(Arc::new(Schema {
                    name: to.text.clone(),
                    ..Schema::clone(schema)
                })))
            }
            (Object::Enum { ty, meta, .. }, Alteration::SetSchema(to)) => self.put(Object::Enum {
                schema: self.open_schema(&to.text)?,
                ty: ty.clone(),
                meta: meta.clone(),
            }),
            _ => Err(unsupported()),
        }
    }

    /// A table's sequences go with it.
    pub(super) fn give(&mut self, object: &Object, owner: &Ident) -> Result<Definition> {
        let owner = self.binder.role(&owner.text)?;
        if !self.catalog.acts_as(self.binder.context.role, owner) {
            return Err(denied(format!(
                "must be able to SET ROLE to {}",
                self.catalog.describe(owner)
            )));
        }
        let sequences = self.catalog.owned_sequences(object.oid());
        let objects =
            sequences.map(|(sequence, _)| sequence.clone().into()).chain([object.clone()]);
        let given = objects.map(|mut object: Object| {
            object.meta_mut().give_to(owner);
            CatalogChange::Put(object)
        });
        Ok(Definition::Changes(given.collect()))
    }

    fn alter_relation(&mut self, old: &'a Relation, action: &'a Alteration) -> Result<Definition> {
        let mut relation = Relation { schema_version: old.schema_version + 1, ..old.clone() };
        if let Alteration::ResetWatermark { to } = action {
            return self.reset_watermark(relation, to.as_deref());
        }
        if (old.is_source() || !old.kind.has_rows())
            && let Some(definition) = self.alter_link(relation.clone(), action)?
        {
            return Ok(definition);
        }
        match action {
            Alteration::Rename(to) => {
                self.claim(old.schema, &to.text, false)?;
                relation.name.clone_from(&to.text);
            }
            Alteration::SetSchema(to) => {
                let schema = self.open_schema(&to.text)?;
                if [old.schema, schema].iter().any(|schema| self.catalog.is_temporary(*schema)) {
                    return Err(Error::unsupported(
                        "moving an object into or out of a temporary schema",
                    ));
                }
                let owned =
                    self.catalog.owned_sequences(old.oid).map(|(sequence, _)| sequence.clone());
                let moved = owned
                    .chain([relation])
                    .map(|relation| CatalogChange::Put(Relation { schema, ..relation }.into()));
                return Ok(Definition::Changes(moved.collect()));
            }
            Alteration::Sequence(options) if let Some(sequence) = old.sequence() => {
                let is_identity = sequence.owned_by.is_some_and(|(table, position)| {
                    let identity = self.catalog.relation(table).attributes[position].identity;
                    identity.is_some_and(|identity| identity.sequence == old.oid)
                });
                if is_identity && options.owned_by.is_some() {
                    return Err(Error::unsupported("changing what owns an identity's sequence"));
                }
                relation.kind = RelationKind::Sequence(self.sequence(
                    Some(sequence),
                    sequence.ty.clone(),
                    options,
                )?);
            }
            Alteration::SetOptions(options) | Alteration::ResetOptions(options)
                if old.kind == RelationKind::Table =>
            {
                let mut change = TableChange::new(relation);
                self.set_table_options(
                    &mut change,
                    options,
                    matches!(action, Alteration::ResetOptions(_)),
                )?;
                return self.finish_table(change);
            }
            Alteration::SetOptions(options) => set_options(&mut relation, options, false)?,
            Alteration::ResetOptions(options) => set_options(&mut relation, options, true)?,
            Alteration::Column { name, change: ColumnChange::Rename(to) } => {
                let position = attribute(old, name)?;
                check_column_is_new(old, to)?;
                relation.attributes[position].name.clone_from(&to.text);
                super::row_expr::follow_columns(&mut relation, self.catalog, &self.binder.context)?;
            }
            Alteration::Column { change: ColumnChange::Default(_), .. }
                if matches!(old.kind, RelationKind::View(_)) =>
            {
                return Err(Error::unsupported("a default on a view's column"));
            }
            _ if old.kind != RelationKind::Table => {
                return fail(
                    SqlState::WRONG_OBJECT_TYPE,
                    format!("\"{}\" is not a table", old.name),
                );
            }
            _ => {
                let mut change = TableChange::new(relation);
                let is_changed = self.alter_table(&mut change, action)?;
                return Ok(if is_changed { self.finish_table(change)? } else { nothing() });
            }
        }
        self.put(Object::Relation(Arc::new(relation)))
    }

    /// False if `IF [NOT] EXISTS` skips it.
    pub(super) fn alter_table(
        &mut self,
        change: &mut TableChange,
        action: &'a Alteration,
    ) -> Result<bool> {
        let skip = |definer: &mut Self, error: Error| {
            definer
                .notice(SqlState::SUCCESSFUL_COMPLETION, format!("{}, skipping", error.message()));
            Ok(false)
        };
        match action {
            Alteration::AddColumn { column, constraints, if_not_exists } => {
                match check_column_is_new(&change.table, &column.name) {
                    Err(error) if *if_not_exists => return skip(self, error),
                    checked => checked?,
                }
                self.add_column(change, column)?;
                constraints
                    .iter()
                    .try_for_each(|constraint| self.add_constraint(change, constraint))?;
            }
            Alteration::Column { name, change: edit } => {
                match (attribute(&change.table, name), edit) {
                    (Err(error), ColumnChange::Drop { if_exists: true, .. }) => {
                        return skip(self, error);
                    }
                    (position, _) => self.alter_column(change, position?, edit)?,
                }
            }
            Alteration::AddConstraint(constraint) => self.add_constraint(change, constraint)?,
            Alteration::AddKeyFromIndex { name, primary, index } => {
                self.add_key_from_index(change, name.as_ref(), *primary, index)?;
            }
            Alteration::DropConstraint { name, if_exists, cascade } => {
                match constraint(&change.table, name) {
                    Err(error) if *if_exists => return skip(self, error),
                    oid => self.drop_constraint(change, oid?, *cascade)?,
                }
            }
            Alteration::ValidateConstraint(name) => {
                let oid = constraint(&change.table, name)?;
                for constraint in
                    change.table.constraints.iter_mut().filter(|constraint| constraint.oid == oid)
                {
                    constraint.is_validated = true;
                    change.validates.push((change.table.oid, oid));
                }
            }
            Alteration::AlterConstraint { name, deferrable, initially_deferred } => {
                let oid = constraint(&change.table, name)?;
                let found = change.table.constraints.iter_mut().find(|it| it.oid == oid);
                let Some(Constraint { rule: Rule::Foreign(key), .. }) = found else {
                    let message = format!("constraint \"{}\" is not a foreign key", name.text);
                    return fail(SqlState::WRONG_OBJECT_TYPE, message);
                };
                key.behaviour.deferrable = *deferrable;
                key.behaviour.initially_deferred = *initially_deferred;
            }
            Alteration::RenameConstraint { name, to } => {
                let oid = constraint(&change.table, name)?;
                self.rename_constraint(&mut change.table, oid, to)?;
            }
            _ => unreachable!("any relation can take the other actions"),
        }
        Ok(true)
    }

    fn rename_index(&mut self, old: &Relation, name: &str, to: &Ident) -> Result<Definition> {
        let (_, index) = self.catalog.find_index(old.schema, name).expect("it was found by name");
        let mut relation = old.clone();
        self.rename_constraint(&mut relation, index.oid, to)?;
        self.put(Object::Relation(Arc::new(relation)))
    }

    fn rename_constraint(&mut self, relation: &mut Relation, oid: Oid, to: &Ident) -> Result<()> {
        super::constraint::check_name_is_new(relation, &to.text)?;
        relation
            .constraints
            .iter_mut()
            .filter(|constraint| constraint.oid == oid)
            .for_each(|c| c.name.clone_from(&to.text));
        for index in relation.indexes.iter_mut().filter(|index| index.oid == oid) {
            self.claim(relation.schema, &to.text, false)?;
            index.name = Some(to.text.clone());
        }
        Ok(())
    }
}

pub fn constraint(table: &Relation, name: &Ident) -> Result<Oid> {
    let keys = table.indexes.iter().filter(|index| index.constraint);
    let keys = keys.filter(|index| index.name.as_ref() == Some(&name.text)).map(|index| index.oid);
    let others = table.constraints.iter().filter(|other| other.name == name.text);
    keys.chain(others.map(|other| other.oid)).next().ok_or_else(|| {
        let message =
            format!("constraint \"{}\" of relation \"{}\" does not exist", name.text, table.name);
        Error::new(SqlState::UNDEFINED_OBJECT, message)
    })
}

fn check_column_is_new(relation: &Relation, name: &Ident) -> Result<()> {
    match relation.position(&name.text) {
        None => Ok(()),
        Some(_) => fail(
            SqlState::DUPLICATE_COLUMN,
            format!("column \"{}\" of relation \"{}\" already exists", name.text, relation.name),
        ),
    }
}
