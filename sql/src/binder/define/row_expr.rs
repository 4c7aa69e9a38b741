//! The expressions that a table keeps: defaults, generated columns, checks and those of indexes.

use std::ops::Range;

use freshet_expr::{Environment, Expr};
use freshet_types::{Error, Result, SqlState};

use crate::binder::scope::{Clause, Item};
use crate::binder::{BindContext, Binder, Locate, fail};
use crate::catalog::{Attribute, FIRST_USER_OID, Named, Relation, RowExpr, Speller, Sql};
use crate::parser::ast::{self, Offset, Spanned};
use crate::parser::{Parser, parse_part};
use crate::plan::Column;

impl<'a> Binder<'a> {
    /// A part of the statement's text, with the names that have been bound in it.
    pub(super) fn sql(&self, span: &Range<Offset>) -> Sql {
        let names = self.named.range(span.clone()).map(|(at, named)| (at - span.start, *named));
        let sql = Sql { text: self.text[span.clone()].to_owned(), names: names.collect() };
        // A function's literals are read anew at each call.
        if self.function.is_some() { sql } else { self.readings.apply(sql, span.start) }
    }

    /// Binds an expression whose columns are the positions of a table's attributes.
    pub(super) fn over_row(
        &mut self,
        table: &Relation,
        clause: &'static str,
        expr: &'a ast::Expr,
    ) -> Result<Expr> {
        let columns =
            table.visible().map(|(at, a)| (a.name.clone(), Column::new(at, a.ty.clone())));
        self.mentions.clear();
        self.collated = table.visible().filter_map(|(at, a)| Some((at, a.collation?))).collect();
        self.within(|binder| {
            binder.level().items.push(Item::new(Some(&table.name), columns.collect()));
            binder.level().is_row = true;
            binder.expr_in(Clause { subqueries: false, ..Clause::plain(clause) }, expr)
        })
    }

    pub(super) fn row_expr(
        &mut self,
        table: &Relation,
        clause: &'static str,
        Spanned { expr, span }: &'a Spanned,
        convert: impl FnOnce(&mut Self, Expr) -> Result<Expr>,
    ) -> Result<RowExpr> {
        let mut bound =
            self.over_row(table, clause, expr).and_then(|bound| convert(self, bound)).at(expr.at)?;
        bound.pin_default_style();
        Ok(RowExpr { expr: bound, sql: self.sql(span) })
    }

    pub(super) fn default_value(
        &mut self,
        table: &Relation,
        value: &'a Spanned,
        attribute: &Attribute,
    ) -> Result<RowExpr> {
        let mut default = self.row_expr(table, "DEFAULT expressions", value, |binder, bound| {
            binder.assign(bound, attribute)
        })?;
        if default.sql.names.values().any(|named| matches!(named, Named::Column(_))) {
            return fail(
                SqlState::FEATURE_NOT_SUPPORTED,
                "cannot use column reference in DEFAULT expression",
            )
            .at(value.expr.at);
        }
        // Tools expect a quoted default to carry its type, as PostgreSQL prints it.
        if matches!(value.expr.kind, ast::ExprKind::String(_))
            && attribute.ty.oid() < FIRST_USER_OID
        {
            let ty = attribute.ty.unmodified();
            let speller = Speller { catalog: self.catalog, search_path: &[] };
            default.sql.text += &format!("::{}", speller.type_name(&ty));
        }
        Ok(default)
    }

    /// Binds the table's expressions again, after a column has changed its type.
    pub(super) fn rebind_row_exprs(&self, table: &mut Relation, position: usize) -> Result<()> {
        let (known, speller) = (table.clone(), Speller { catalog: self.catalog, search_path: &[] });
        for stored in table.row_exprs_mut().filter(|stored| stored.columns().contains(&position)) {
            let text = speller.expr(stored, &known);
            let syntax = parse_part(&text, Parser::spanned)?;
            let mut binder =
                Binder::new(self.catalog, BindContext { search_path: &[], ..self.context }, &text);
            let ty = stored.expr.ty();
            let is_column = matches!(stored.expr, Expr::Column(..));
            *stored = binder
                .row_expr(&known, "a table's expressions", &syntax, |binder, bound| match is_column
                {
                    true => Ok(bound),
                    false => binder.require(bound, &ty, "a table's expression"),
                })
                .map_err(|error| Error::new(error.code(), error.message()))?;
        }
        Ok(())
    }
}

/// Whatever is stored because of the expression must follow from the row alone.
pub fn check_immutable(expr: &Expr, what: &str) -> Result<()> {
    let mut pinned = expr.clone();
    if expr.first_unstable_function().is_some()
        || pinned.resolve(&Environment::default()).is_err()
        || pinned != *expr
    {
        return fail(SqlState::INVALID_OBJECT_DEFINITION, format!("{what} must be immutable"));
    }
    Ok(())
}
