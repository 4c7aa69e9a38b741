//! A table's columns. A column keeps its cell for good, so most changes leave the rows as they are.

use freshet_expr::Expr;
use freshet_types::{CastContext, Error, Result, SqlState, Type, Value, cast};

use super::MAX_COLUMNS;
use crate::binder::scope::{Clause, Item};
use crate::binder::{Binder, Locate, fail};
use crate::catalog::{Attribute, Oid, Relation};
use crate::parser::ast::{self, ColumnChange};
use crate::plan::Column;
use crate::statement::TableChange;

impl<'a> Binder<'a> {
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
        let mut attribute =
            Attribute::new(position as u32 + 1, &column.name.text, self.data_type(&column.ty)?);
        attribute.default = column
            .default
            .as_ref()
            .map(|value| self.default_value(value, &attribute))
            .transpose()?;
        attribute.not_null = column.not_null;
        match &attribute.default {
            Some(default) if default.is_volatile() => change.rewrite([(position, default.clone())]),
            Some(default) => change.filled = Some((position, default.clone())),
            None => {}
        }
        change.not_null.extend(column.not_null.then_some(position));
        change.table.attributes.push(attribute);
        Ok(())
    }

    fn default_value(&mut self, value: &'a ast::Expr, attribute: &Attribute) -> Result<Expr> {
        let clause = Clause { subqueries: false, ..Clause::plain("DEFAULT expressions") };
        let bound = self.within(|binder| binder.expr_in(clause, value))?;
        self.assign(bound, attribute).at(value.at)
    }

    /// Binds an expression whose columns are the positions of a table's attributes.
    pub(super) fn row_expr(
        &mut self,
        table: &Relation,
        clause: &'static str,
        expr: &'a ast::Expr,
    ) -> Result<Expr> {
        let columns =
            table.visible().map(|(at, a)| (a.name.clone(), Column::new(at, a.ty.clone())));
        self.mentions.clear();
        self.within(|binder| {
            binder.level().items.push(Item::new(Some(&table.name), columns.collect()));
            binder.expr_in(Clause { subqueries: false, ..Clause::plain(clause) }, expr)
        })
    }

    pub(super) fn alter_column(
        &mut self,
        change: &mut TableChange,
        position: usize,
        edit: &'a ColumnChange,
    ) -> Result<()> {
        let is_in_key = change.table.primary_key().is_some_and(|index| index.reads(position));
        let attribute = &mut change.table.attributes[position];
        match edit {
            ColumnChange::Drop { cascade, .. } => self.drop_column(change, position, *cascade)?,
            ColumnChange::Default(value) => {
                attribute.default =
                    value.as_ref().map(|value| self.default_value(value, attribute)).transpose()?;
            }
            ColumnChange::NotNull(true) => change.require_not_null(position),
            ColumnChange::NotNull(false) if is_in_key => {
                let message = format!("column \"{}\" is in a primary key", attribute.name);
                return fail(SqlState::INVALID_TABLE_DEFINITION, message);
            }
            ColumnChange::NotNull(false) => {
                change.replans |= std::mem::take(&mut attribute.not_null)
            }
            ColumnChange::Type { ty, using, cascade } => {
                let ty = self.data_type(ty)?;
                self.retype(change, position, ty, using.as_ref(), *cascade)?;
            }
            ColumnChange::Rename(_) => unreachable!("any relation's columns can be renamed"),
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
        change.removals = self.cascade(&what, &users, cascade)?;
        let indexes = table.indexes.iter().filter(|index| index.reads(position));
        for index in indexes.map(|index| index.oid).collect::<Vec<Oid>>() {
            self.drop_constraint(change, index, cascade)?;
        }
        let attribute = &mut change.table.attributes[position];
        (attribute.hidden, attribute.dropped, attribute.not_null, attribute.default) =
            (true, true, false, None);
        Ok(())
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
        let mut new = Attribute { ty: ty.clone(), ..old.clone() };
        let stored = Expr::Column(position, old.ty.clone());
        let value = using
            .map_or(Ok(stored.clone()), |using| self.row_expr(&change.table, "USING", using))?;
        if value != stored || !is_widening(&old.ty, &ty) {
            let hint = format!("You might need to specify \"USING {}::{ty:#}\".", old.name);
            let value =
                self.assign(value, &new).map_err(|_| mismatch("column".into()).with_hint(hint))?;
            change.rewrite([(position, value)]);
            new.missing = Value::Null;
        }
        if let Some(default) = old.default.clone() {
            let default = match default {
                Expr::Cast { operand, context: CastContext::Assignment, .. } => *operand,
                default => default,
            };
            new.default = Some(
                self.assign(default, &new).map_err(|_| mismatch("default for column".into()))?,
            );
        }
        if !ty.is_comparable() && change.table.indexes.iter().any(|index| index.reads(position)) {
            return Err(super::index::not_indexable(&ty));
        }
        change.table.attributes[position] = new;
        change.replans = true;
        Ok(())
    }
}

/// Whether every stored value and key stays as it is.
fn is_widening(from: &Type, to: &Type) -> bool {
    let keeps_values =
        cast::is_identity(from, to) || from.is_integer() && !cast::can_fail(from, to);
    keeps_values && from.widest() == to.widest()
}
