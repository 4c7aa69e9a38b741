//! `TRUNCATE`, `SUBSCRIBE`, and the arguments of `EXECUTE`.

use freshet_expr::Expr;
use freshet_types::{Error, Result, SqlState, Type, Value, text};

use super::scope::Clause;
use super::{Binder, Locate, fail};
use crate::catalog::{CatalogChange, Oid, Privilege, Relation, RelationKind, Sequence};
use crate::parser::ast::{self, Name, ObjectKind, Setting};
use crate::plan::{Plan, Query};
use crate::statement::{LockMode, Statement, Subscription};

impl<'a> Binder<'a> {
    pub(super) fn truncate(
        &mut self,
        names: &[Name],
        restarts: bool,
        cascade: bool,
    ) -> Result<Statement> {
        let named = names
            .iter()
            .map(|name| self.relation_of_kind(name, ObjectKind::Table).map(|table| table.oid));
        let mut tables: Vec<Oid> = named.collect::<Result<_>>()?;
        let mut checked = 0;
        while let Some(table) = tables.get(checked).copied() {
            self.require_privilege(table, Privilege::Truncate)?;
            for (child, ..) in self.catalog.references_to(table) {
                match tables.contains(&child.oid) {
                    true => {}
                    false if cascade => tables.push(child.oid),
                    false => {
                        return Err(Error::new(
                            SqlState::FEATURE_NOT_SUPPORTED,
                            "cannot truncate a table referenced in a foreign key constraint",
                        )
                        .with_hint(format!(
                            "Truncate table \"{}\" at the same time, or use TRUNCATE ... CASCADE.",
                            child.name
                        )));
                    }
                }
            }
            checked += 1;
        }
        tables.sort_unstable();
        tables.dedup();
        let owned: Vec<_> = tables
            .iter()
            .filter(|_| restarts)
            .flat_map(|table| self.catalog.owned_sequences(*table))
            .collect();
        for (sequence, _) in &owned {
            self.check_changeable(&Relation::clone(sequence).into())?;
        }
        let restart = |(relation, sequence): (&Relation, &Sequence)| {
            let kind = RelationKind::Sequence(Sequence {
                counter: ((self.context.allocate_oid)(), sequence.start),
                ..sequence.clone()
            });
            CatalogChange::Put(Relation { kind, ..relation.clone() }.into())
        };
        Ok(Statement::Truncate { restarts: owned.into_iter().map(restart).collect(), tables })
    }

    /// Any privilege that changes rows allows any lock. `INSERT` and `SELECT` allow the weak ones.
    pub(super) fn lockable(&mut self, name: &Name, mode: LockMode) -> Result<Oid> {
        use Privilege::{Delete, Insert, Maintain, Select, Truncate, Update};
        let (oid, role) = (self.relation(name)?.oid, self.context.role);
        let sufficient: &[Privilege] = match mode {
            LockMode::AccessShare => &[Delete, Truncate, Maintain, Insert, Select],
            LockMode::RowExclusive => &[Delete, Truncate, Maintain, Insert],
            _ => &[Delete, Truncate, Maintain],
        };
        let held = sufficient.iter().find(|it| self.catalog.allows(role, oid, **it));
        self.require_privilege(oid, held.copied().unwrap_or(Update)).and(Ok(oid))
    }

    pub(super) fn subscription(&mut self, subscribe: &'a ast::Subscribe) -> Result<Subscription> {
        let relation = self.relation(&subscribe.relation)?;
        if !relation.kind.is_stored() {
            let message = format!("cannot subscribe to {} \"{}\"", relation.noun(), relation.name);
            return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message)
                .with_hint("Subscribe to a table or a materialized view."));
        }
        self.require_privilege(relation.oid, Privilege::Select)?;
        let after = subscribe
            .after
            .as_ref()
            .map(|commit| self.constant(commit, &Type::Int8, "AFTER"))
            .transpose()?;
        let mut subscription = Subscription {
            relation: relation.oid,
            snapshot: after.is_none(),
            progress: false,
            after,
        };
        for option in &subscribe.options {
            match (option.name.text.as_str(), self.flag(option).at(option.name.at)?) {
                ("snapshot", true) if subscription.after.is_some() => {
                    return fail(
                        SqlState::INVALID_PARAMETER_VALUE,
                        "AFTER resumes without a snapshot",
                    );
                }
                ("snapshot", is_on) => subscription.snapshot = is_on,
                ("progress", is_on) => subscription.progress = is_on,
                (other, _) => {
                    return fail(
                        SqlState::SYNTAX_ERROR,
                        format!("option \"{other}\" not recognized"),
                    )
                    .at(option.name.at);
                }
            }
        }
        Ok(subscription)
    }

    pub(super) fn flag(&self, option: &Setting) -> Result<bool> {
        match text::parse(option.value.as_deref().unwrap_or("on"), &Type::Bool, self.context.zone) {
            Ok(Value::Bool(is_on)) => Ok(is_on),
            _ => fail(
                SqlState::SYNTAX_ERROR,
                format!("{} requires a Boolean value", option.name.text),
            ),
        }
    }

    /// An expression that reads no row.
    pub(super) fn constant(
        &mut self,
        expr: &'a ast::Expr,
        ty: &Type,
        clause: &'static str,
    ) -> Result<Expr> {
        let levels = std::mem::take(&mut self.levels);
        let value = self.within(|binder| {
            binder.expr_in(Clause { subqueries: false, ..Clause::plain(clause) }, expr)
        })?;
        self.levels = levels;
        self.require(value, ty, clause).at(expr.at)
    }

    /// The binder's parameters are the types that the prepared statement takes.
    pub(super) fn execute_arguments(&mut self, arguments: &'a [ast::Expr]) -> Result<Query> {
        let types = std::mem::take(&mut self.parameters);
        self.context.parameters = None;
        if types.len() != arguments.len() {
            return Err(Error::new(
                SqlState::SYNTAX_ERROR,
                "wrong number of parameters for prepared statement",
            )
            .with_detail(format!(
                "Expected {} parameters but got {}.",
                types.len(),
                arguments.len()
            )));
        }
        let row = arguments
            .iter()
            .zip(&types)
            .map(|(argument, ty)| self.constant(argument, ty, "EXECUTE"));
        let row = row.collect::<Result<_>>()?;
        self.within(|binder| Ok(binder.row_query(Plan::unit(), row)))
    }
}
