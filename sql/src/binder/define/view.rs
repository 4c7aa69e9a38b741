//! `CREATE VIEW` and `CREATE MATERIALIZED VIEW`.

use std::sync::Arc;

use freshet_expr::{Environment, Expr};
use freshet_types::{Error, Result, SqlState};

use super::{check_options, nothing};
use crate::binder::{Binder, fail};
use crate::catalog::{Attribute, Object, RelationKind};
use crate::parser::ast;
use crate::plan::{Plan, Query};
use crate::statement::Definition;

impl<'a> Binder<'a> {
    pub(super) fn create_view(&mut self, create: &'a ast::CreateView) -> Result<Definition> {
        check_options(&create.options)?;
        let schema = self.creation_schema(&create.name)?;
        let mut query = self.query(&create.query)?;
        if create.or_replace && self.catalog.find_owner(schema, create.name.last()).is_some() {
            return Err(Error::unsupported("replacing a view"));
        }
        if !self.claim(schema, create.name.last(), create.if_not_exists)? {
            return Ok(nothing());
        }
        if create.columns.len() > query.output.len() {
            return fail(SqlState::SYNTAX_ERROR, "too many column names were specified");
        }
        query
            .output
            .iter_mut()
            .zip(&create.columns)
            .for_each(|((label, _), name)| label.clone_from(&name.text));
        let attributes = query
            .output
            .iter()
            .zip(1..)
            .map(|((name, column), id)| Attribute::new(id, name, column.ty.clone()));
        let attributes = attributes.collect();
        if !create.materialized {
            let view = self.new_relation(
                schema,
                &create.name,
                attributes,
                RelationKind::View(Arc::new(query)),
            )?;
            return self.put(Object::Relation(Arc::new(view)));
        }
        check_deterministic(&query)?;
        query
            .resolve(&Environment { zone: self.context.zone.clone(), ..Environment::default() })?;
        let kind = RelationKind::MaterializedView(Arc::new(query));
        Ok(Definition::MaterializedView {
            view: self.new_relation(schema, &create.name, attributes, kind)?,
            index: self.oid(),
        })
    }
}

fn check_deterministic(query: &Query) -> Result<()> {
    let mut exprs = query.plan.all_operators().flat_map(Plan::exprs);
    match exprs.find_map(Expr::first_unstable_function) {
        Some(name) => Err(Error::unsupported(format!("{name}() in a materialized view"))
            .with_detail(
                "Its result can change without any write, so the view could not stay current.",
            )
            .with_hint(
                "Call it in the query that reads the view, or store its result in a column.",
            )),
        None => Ok(()),
    }
}
