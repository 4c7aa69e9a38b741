//! A table's columns. A column keeps its cell for good, so most changes leave the rows as they are.

use freshet_expr::Expr;
use freshet_types::{CastContext, Error, Result, SqlState, SystemType, Type, Value, cast};

use super::row_expr::{bind_row_exprs, check_immutable, check_named_columns};
use super::{Definer, MAX_COLUMNS};
use crate::binder::collation::check_collatable;
use crate::binder::fail;
use crate::catalog::{
    Attribute, CatalogChange, Identity, Oid, Relation, RelationIndex, RelationKind, RowExpr,
};
use crate::parser::ast::{self, ColumnChange, Generation, SequenceOptions};
use crate::parser::collation;
use crate::statement::TableChange;

const SERIALS: [(&str, Type); 6] = [
    ("smallserial", Type::Int2),
    ("serial2", Type::Int2),
    ("serial", Type::Int4),
    ("serial4", Type::Int4),
    ("bigserial", Type::Int8),
    ("serial8", Type::Int8),
];

impl<'a> Definer<'a> {
    pub(super) fn add_column(
        &mut self,
        change: &mut TableChange,
        column: &'a ast::ColumnDefinition,
    ) -> Result<()> {
        let position = change.table.attributes.len();
        if position >= MAX_COLUMNS {
            return fail(
                SqlState::TOO_MANY_COLUMNS,
                format!("tables can have at most {MAX_COLUMNS} columns"),
            );
        }
        let serial =
            SERIALS.iter().find(|(name, _)| column.ty.name.parts == [*name] && !column.ty.array);
        let ty =
            serial.map_or_else(|| self.binder.data_type(&column.ty), |(_, ty)| Ok(ty.clone()))?;
        check_storable(&ty)?;
        let mut attribute = Attribute::new(position as u32 + 1, &column.name.text, ty);
        if let Some(name) = &column.collation {
            attribute.collation = collation(name)?;
            check_collatable(&attribute.ty)?;
        }
        for tune in &column.storage {
            self.tune_column(&mut attribute, tune)?;
        }
        change.table.attributes.push(attribute);
        let is_numbered =
            serial.is_some() || matches!(column.generation, Some(Generation::Identity { .. }));
        if is_numbered && column.not_null == Some(false) {
            let message = format!(
                "conflicting NULL/NOT NULL declarations for column \"{}\"",
                column.name.text
            );
            return fail(SqlState::SYNTAX_ERROR, message);
        }
        if is_numbered || column.not_null == Some(true) {
            change.require_not_null(position);
        }
        match (&column.generation, serial) {
            (None, None) => {}
            (None, Some(_)) => {
                self.add_sequence(change, position, None, &SequenceOptions::default())?
            }
            (Some(_), Some(_)) => {
                return fail(
                    SqlState::SYNTAX_ERROR,
                    format!(
                        "multiple default values specified for column \"{}\"",
                        column.name.text
                    ),
                );
            }
            // In a new table it may read columns that come after it, so it is bound later.
            (Some(Generation::Stored(_)), _) if change.table.indexes.is_empty() => {}
            (Some(generation), _) => self.generate(change, position, generation)?,
        }
        let attribute = &change.table.attributes[position];
        match attribute
            .generated
            .as_ref()
            .or(attribute.default.as_ref())
            .map(|value| value.expr.clone())
        {
            Some(value) if value.is_volatile() || attribute.generated.is_some() => {
                change.rewrite([(position, value)])
            }
            value => change.filled = value.map(|value| (position, value)),
        }
        Ok(())
    }

    pub(super) fn generate(
        &mut self,
        change: &mut TableChange,
        position: usize,
        generation: &'a Generation,
    ) -> Result<()> {
        let (table, attribute) = (&change.table, &change.table.attributes[position]);
        match generation {
            Generation::Default(value) => {
                change.table.attributes[position].default =
                    Some(self.default_value(table, value, attribute)?)
            }
            Generation::Identity { always, options } => {
                self.add_sequence(change, position, Some(*always), options)?
            }
            Generation::Stored(value) => {
                let value =
                    self.row_expr(table, "generation expressions", value, |binder, bound| {
                        binder.assign(bound, attribute)
                    })?;
                check_named_columns(&value, "a generation expression")?;
                check_immutable(&value.expr, "a generation expression")?;
                change.table.attributes[position].generated = Some(value);
                let attributes = &change.table.attributes;
                let mut read =
                    attributes.iter().flat_map(|a| &a.generated).flat_map(RowExpr::columns);
                if read.any(|at| attributes[at].generated.is_some()) {
                    return fail(
                        SqlState::INVALID_OBJECT_DEFINITION,
                        "a generated column cannot read another",
                    );
                }
            }
        }
        Ok(())
    }

    fn alter_identity(
        &mut self,
        change: &mut TableChange,
        position: usize,
        edit: &'a ColumnChange,
    ) -> Result<()> {
        let attribute = &mut change.table.attributes[position];
        let state = |what: &str| {
            fail(
                SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE,
                format!("column \"{}\" {what}", attribute.name),
            )
        };
        match (edit, attribute.identity) {
            (ColumnChange::AddIdentity(_), _)
                if attribute.default.is_some()
                    || attribute.generated.is_some()
                    || !attribute.not_null =>
            {
                return state("must be NOT NULL and have no default to become an identity column");
            }
            (ColumnChange::AddIdentity(generation @ Generation::Identity { .. }), _) => {
                self.generate(change, position, generation)?
            }
            (ColumnChange::DropIdentity { if_exists: true }, None) => {}
            (ColumnChange::SetGenerated { always }, Some(identity)) => {
                attribute.identity = Some(Identity { always: *always, ..identity })
            }
            (ColumnChange::DropIdentity { .. }, Some(identity)) => {
                (attribute.identity, attribute.default) = (None, None);
                change.after.push(CatalogChange::Remove(identity.sequence));
            }
            (ColumnChange::Sequence(options), Some(identity)) => {
                self.alter_own_sequence(change, identity.sequence, None, options)?
            }
            _ => return state("is not an identity column"),
        }
        Ok(())
    }

    fn alter_own_sequence(
        &mut self,
        change: &mut TableChange,
        oid: Oid,
        ty: Option<Type>,
        options: &SequenceOptions,
    ) -> Result<()> {
        let old = self.catalog.relation(oid);
        let sequence = old.sequence().expect("an identity's sequence");
        let kind = RelationKind::Sequence(self.sequence(
            Some(sequence),
            ty.unwrap_or(sequence.ty.clone()),
            options,
        )?);
        change.before.push(CatalogChange::Put(Relation { kind, ..Relation::clone(old) }.into()));
        Ok(())
    }

    pub(super) fn alter_column(
        &mut self,
        change: &mut TableChange,
        position: usize,
        edit: &'a ColumnChange,
    ) -> Result<()> {
        let is_in_key = change.table.primary_key().is_some_and(|index| index.reads(position));
        let identifies =
            |index: &RelationIndex| index.tuning.is_replica_identity && index.reads(position);
        let is_in_key = is_in_key || change.table.indexes.iter().any(identifies);
        let attribute = &mut change.table.attributes[position];
        match edit {
            ColumnChange::Drop { .. } | ColumnChange::Type { .. }
                if change.table.timing.reads(position) =>
            {
                return Err(Error::unsupported(
                    "dropping or retyping the column of a watermark or a ttl",
                ));
            }
            ColumnChange::Drop { cascade, .. } => self.drop_column(change, position, *cascade)?,
            ColumnChange::Default(_)
                if attribute.identity.is_some() || attribute.generated.is_some() =>
            {
                return fail(
                    SqlState::SYNTAX_ERROR,
                    format!("column \"{}\" is a generated or identity column", attribute.name),
                );
            }
            ColumnChange::Default(None) => attribute.default = None,
            ColumnChange::Default(Some(value)) => {
                let default =
                    self.default_value(&change.table, value, &change.table.attributes[position])?;
                change.table.attributes[position].default = Some(default);
            }
            ColumnChange::NotNull(true) => change.require_not_null(position),
            ColumnChange::NotNull(false) if is_in_key || attribute.identity.is_some() => {
                let message = format!(
                    "column \"{}\" is in a primary key or a replica identity, or is an identity column",
                    attribute.name
                );
                return fail(SqlState::INVALID_TABLE_DEFINITION, message);
            }
            ColumnChange::NotNull(false) => {
                change.replans |= std::mem::take(&mut attribute.not_null)
            }
            ColumnChange::Type { ty, using, cascade } => {
                let ty = self.binder.data_type(ty)?;
                check_storable(&ty)?;
                self.retype(change, position, ty, using.as_ref(), *cascade)?;
            }
            _ => self.alter_identity(change, position, edit)?,
        }
        Ok(())
    }

    fn drop_column(
        &mut self,
        change: &mut TableChange,
        position: usize,
        cascade: bool,
    ) -> Result<()> {
        let table = &change.table;
        let users = self.catalog.column_users(table.oid, table.attributes[position].id);
        let what = format!("column {} of table {}", table.attributes[position].name, table.name);
        let derived = table.visible().filter(|(_, a)| {
            a.generated.as_ref().is_some_and(|value| value.columns().contains(&position))
        });
        let derived: Vec<usize> = derived.map(|(at, _)| at).collect();
        if !cascade && !derived.is_empty() {
            let message = format!("cannot drop {what} because a generated column depends on it");
            return fail(SqlState::DEPENDENT_OBJECTS_STILL_EXIST, message);
        }
        let indexes = table
            .indexes
            .iter()
            .filter(|index| index.reads(position) || index.included(table).contains(&position))
            .map(|index| index.oid);
        let constraints =
            table.constraints.iter().filter(|constraint| constraint.columns().contains(&position));
        let parts: Vec<Oid> = constraints.map(|constraint| constraint.oid).chain(indexes).collect();
        let owned = self
            .catalog
            .owned_sequences(table.oid)
            .filter(|(_, it)| it.owned_by == Some((table.oid, position)));
        change.after.extend(owned.map(|(sequence, _)| CatalogChange::Remove(sequence.oid)));
        change.remove(self.cascade(&what, &users, cascade)?);
        parts.into_iter().try_for_each(|oid| self.drop_constraint(change, oid, cascade))?;
        change.table.tuning.statistics.retain(|it| !it.positions().contains(&position));
        let Attribute { id, name, ty, missing, .. } = change.table.attributes[position].clone();
        change.table.attributes[position] =
            Attribute { hidden: true, dropped: true, missing, ..Attribute::new(id, name, ty) };
        derived.into_iter().try_for_each(|at| self.drop_column(change, at, cascade))
    }

    fn retype(
        &mut self,
        change: &mut TableChange,
        position: usize,
        ty: Type,
        using: Option<&'a ast::Expr>,
        cascade: bool,
    ) -> Result<()> {
        let old = change.table.attributes[position].clone();
        if let (false, [user, ..]) =
            (cascade, &self.catalog.column_users(change.table.oid, old.id)[..])
        {
            return Err(Error::new(
                SqlState::FEATURE_NOT_SUPPORTED,
                "cannot alter type of a column used by a view or rule",
            )
            .with_detail(format!(
                "{} depends on column \"{}\"",
                self.catalog.describe(*user),
                old.name
            ))
            .with_hint("Add CASCADE to retype the column and replan the views that use it."));
        }
        let mismatch = |what: String| {
            let message =
                format!("{what} \"{}\" cannot be cast automatically to type {ty}", old.name);
            Error::new(SqlState::DATATYPE_MISMATCH, message)
        };
        let mut new = Attribute { ty: ty.clone(), collation: None, ..old.clone() };
        (new.tuning.storage, new.tuning.compression) = (None, None);
        let stored = Expr::Column(position, old.ty.clone());
        let value = using.map_or(Ok(stored.clone()), |using| {
            self.binder.over_row(&change.table, "USING", using)
        })?;
        if value != stored || !is_widening(&old.ty, &ty) {
            let hint = format!("You might need to specify \"USING {}::{ty:#}\".", old.name);
            let value = self
                .binder
                .assign(value, &new)
                .map_err(|_| mismatch("column".into()).with_hint(hint))?;
            change.rewrite([(position, value)]);
            new.missing = Value::Null;
        }
        if let Some(default) = &mut new.default {
            let value = match default.expr.clone() {
                Expr::Cast { operand, context: CastContext::Assignment, .. } => *operand,
                value => value,
            };
            let retyped = Attribute::new(old.id, &old.name, ty.clone());
            default.expr = self
                .binder
                .assign(value, &retyped)
                .map_err(|_| mismatch("default for column".into()))?;
        }
        if let Some(identity) = old.identity {
            self.alter_own_sequence(
                change,
                identity.sequence,
                Some(ty.clone()),
                &SequenceOptions::default(),
            )?;
        }
        let mut generated = change
            .table
            .attributes
            .iter()
            .enumerate()
            .filter_map(|(at, a)| Some((at, a.generated.as_ref()?)));
        if generated.any(|(at, value)| at == position || value.columns().contains(&position)) {
            return Err(Error::unsupported(
                "changing the type of a generated column, or of one that it reads,",
            ));
        }
        if !ty.is_comparable() && change.table.indexes.iter().any(|index| index.reads(position)) {
            return Err(super::index::not_indexable(&ty));
        }
        if !matches!(ty, Type::Vector(Some(_)))
            && change
                .table
                .indexes
                .iter()
                .any(|index| index.hnsw.is_some() && index.reads(position))
        {
            return Err(super::index::not_searchable(&ty));
        }
        change.table.attributes[position] = new;
        change.replans = true;
        let reads_it = |stored: &RowExpr| stored.columns().contains(&position);
        bind_row_exprs(&mut change.table, self.catalog, &self.binder.context, reads_it)?;
        super::index_tuning::check_types(&change.table)?;
        self.recheck_constraints(change, position)?;
        Ok(())
    }
}

/// The catalogs' types are held as the text that they print as, which a rename would leave behind.
pub(super) fn check_storable(ty: &Type) -> Result<()> {
    if ty.contains(&|ty| matches!(ty, Type::Record(_))) {
        return fail(
            SqlState::INVALID_TABLE_DEFINITION,
            "a column cannot have the pseudo-type record",
        );
    }
    if ty.contains(&|ty| matches!(ty, Type::System(kind) if *kind != SystemType::Letter)) {
        return Err(Error::unsupported(format!("a column of type {ty}")));
    }
    Ok(())
}

/// Whether every stored value and key stays as it is.
fn is_widening(from: &Type, to: &Type) -> bool {
    let keeps_values =
        cast::is_identity(from, to) || from.is_integer() && !cast::can_fail(from, to);
    keeps_values && from.widest() == to.widest()
}
