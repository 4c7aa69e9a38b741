//! The expressions that a table keeps: defaults, generated columns, checks and those of indexes.

use freshet_expr::{Context, Expr};
use freshet_types::{Error, Result, SqlState, Type};

use super::Definer;
use super::sequence::next_value;
use crate::binder::{BindContext, Binder, CallZone, DEFAULTS, Locate, fail};
use crate::catalog::{
    Attribute, Catalog, FIRST_USER_OID, Relation, RowExpr, Rule, Speller, StoredQuery,
};
use crate::parser::ast::{self, Spanned};
use crate::parser::{Parser, parse_part};

impl<'a> Definer<'a> {
    pub(super) fn row_expr(
        &mut self,
        table: &Relation,
        clause: &'static str,
        Spanned { expr, span }: &'a Spanned,
        convert: impl FnOnce(&mut Binder<'a>, Expr) -> Result<Expr>,
    ) -> Result<RowExpr> {
        let mut bound = self
            .binder
            .over_row(table, clause, expr)
            .and_then(|bound| convert(&mut self.binder, bound))
            .at(expr.at)?;
        bound.pin_default_style();
        // Nothing binds a table's expressions again when the enum's schema is renamed.
        if !self.binder.recording.printed_types.is_empty() {
            return Err(Error::unsupported(format!("pg_typeof of an enum in {clause}")))
                .at(expr.at);
        }
        let sql = match std::mem::take(&mut self.binder.recording.call_zone) {
            CallZone { fixed: Some(zone), has_mattered: true } => {
                self.binder.sql(span).in_time_zone(&zone)
            }
            _ => self.binder.sql(span),
        };
        Ok(RowExpr { expr: bound, sql, zone: self.binder.context.zone.clone() })
    }

    pub(super) fn default_value(
        &mut self,
        table: &Relation,
        value: &'a Spanned,
        attribute: &Attribute,
    ) -> Result<RowExpr> {
        let mut default =
            self.row_expr(table, DEFAULTS, value, |binder, bound| binder.assign(bound, attribute))?;
        if default.sql.positions().next().is_some() || default.sql.reads_whole_row() {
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
}

/// Binds a table's expressions from their SQL, as its columns are now. Each that no longer binds
/// will fail for every row, and the first of those errors is given.
pub(super) fn bind_row_exprs(
    table: &mut Relation,
    catalog: &Catalog,
    context: &BindContext,
    is_wanted: impl Fn(&RowExpr) -> bool,
) -> Result<()> {
    let (known, mut outcome) = (table.clone(), Ok(()));
    let mut bind = |stored: &mut RowExpr, purpose: Purpose| {
        if !is_wanted(stored) {
            return;
        }
        stored.expr =
            bind_row_expr(stored, purpose, &known, catalog, context).unwrap_or_else(|cause| {
                let (table, cause_text) = (&known.name, cause.message());
                let message =
                    format!("an expression of table {table} no longer binds: {cause_text}");
                let error = Error::new(cause.code(), message);
                let failing = RowExpr::failing(&error, purpose.ty());
                if outcome.is_ok() {
                    outcome = Err(error);
                }
                failing
            });
    };
    for (attribute, described) in table.attributes.iter_mut().zip(&known.attributes) {
        for value in attribute.default.iter_mut().chain(&mut attribute.generated) {
            bind(value, Purpose::Value(described));
        }
    }
    for constraint in &mut table.constraints {
        if let Rule::Check(test) = &mut constraint.rule {
            bind(test, Purpose::Test);
        }
    }
    for computed in table.indexes.iter_mut().flat_map(|index| &mut index.computed) {
        computed.key.iter_mut().for_each(|(part, _)| bind(part, Purpose::Key));
        computed.predicate.iter_mut().for_each(|test| bind(test, Purpose::Test));
    }
    outcome
}

#[derive(Clone, Copy)]
enum Purpose<'a> {
    /// A default or a generated column.
    Value(&'a Attribute),
    Test,
    Key,
}

impl Purpose<'_> {
    fn ty(self) -> Type {
        match self {
            Purpose::Value(attribute) => attribute.ty.clone(),
            Purpose::Test => Type::Bool,
            Purpose::Key => Type::Text,
        }
    }
}

/// Also notes the names, and spells the times, that an earlier release left out.
fn bind_row_expr(
    stored: &mut RowExpr,
    purpose: Purpose,
    table: &Relation,
    catalog: &Catalog,
    context: &BindContext,
) -> Result<Expr> {
    const CLAUSE: &str = "a table's expressions";
    let (sql, zone) = (stored.sql.clone(), stored.zone.clone());
    let frozen = StoredQuery { sql, zone, labels: Vec::new(), columns: Default::default() };
    let syntax = parse_part(&frozen.sql.text, Parser::spanned)?;
    let mut binder = Binder::of_stored(catalog, *context, &frozen);
    let bound = match purpose {
        Purpose::Value(Attribute { identity: Some(identity), .. }) => {
            next_value(identity.sequence, true)
        }
        Purpose::Value(Attribute { generated: None, .. }) => {
            binder.over_row(table, DEFAULTS, &syntax.expr)?
        }
        _ => binder.over_row(table, CLAUSE, &syntax.expr)?,
    };
    let mut bound = match purpose {
        Purpose::Value(attribute) => binder.assign(bound, attribute)?,
        Purpose::Test => binder.require(bound, &Type::Bool, CLAUSE)?,
        Purpose::Key => binder.settle(bound)?,
    };
    bound.pin_default_style();
    stored.sql = binder.recording.readings.apply(frozen.sql.with_names(&binder.recording.named), 0);
    Ok(bound)
}

/// Makes the checks that read a table's whole row follow a change to its columns.
pub(super) fn follow_columns(
    table: &mut Relation,
    catalog: &Catalog,
    context: &BindContext,
) -> Result<()> {
    bind_row_exprs(table, catalog, context, |stored| stored.sql.reads_whole_row())
}

/// The whole row changes with the table's columns, and what was stored would not follow.
pub(super) fn check_named_columns(stored: &RowExpr, what: &str) -> Result<()> {
    if stored.sql.reads_whole_row() {
        let error = Error::unsupported(format!("a table's whole row in {what}"));
        return Err(error.with_hint("List the columns, as in ROW(a, b)."));
    }
    Ok(())
}

/// Whatever is stored because of the expression must follow from the row alone.
pub fn check_immutable(expr: &Expr, what: &str) -> Result<()> {
    let mut pinned = expr.clone();
    if expr.first_unstable_function().is_some()
        || pinned.resolve(&Context::default()).is_err()
        || pinned != *expr
    {
        return fail(SqlState::INVALID_OBJECT_DEFINITION, format!("{what} must be immutable"));
    }
    Ok(())
}
