//! Calls of users' functions that are run one by one, each as a query of its own.
//!
//! A subquery is evaluated once for equal arguments, on the statement's snapshot. That will not do
//! for a body that makes volatile calls, or for a volatile function that reads the table which its
//! statement is writing, and so must see the rows written so far.

use freshet_expr::Expr;
use freshet_expr::routine::SEPARATE_CALL;
use freshet_types::Result;

use crate::binder::objects::{host_call, oid_literal};
use crate::binder::{BindContext, Binder};
use crate::catalog::{Catalog, Function, Oid, Relation};
use crate::plan::Query;

/// The body of a function that is called separately. It reads the arguments as parameters, and
/// gives one column of at most one row.
pub fn bind_body(function: Oid, catalog: &Catalog, context: &BindContext) -> Result<Query> {
    let (mut binder, function) = (Binder::new(catalog, *context, ""), catalog.relation(function));
    let checked = binder.checked(function)?;
    let function = checked.as_ref().unwrap_or(function);
    let stored = function.stored_query.as_deref().expect("a function in SQL has a stored query");
    Ok(binder.function_body(function, &stored.sql.text)?.query)
}

impl Binder<'_> {
    pub(super) fn runs_separately(&mut self, function: &Function, body: &Query) -> bool {
        let sees_writes = function.promises.is_volatile()
            && self
                .written
                .is_some_and(|it| self.catalog.foundations(body.relations()).contains(&it));
        self.level().clause.subqueries && (sees_writes || body.exprs().any(Expr::is_volatile))
    }

    pub(super) fn separate_call(&self, relation: &Relation, mut arguments: Vec<Expr>) -> Expr {
        let function = relation.function().expect("it was found as one");
        arguments.insert(0, oid_literal(relation.oid));
        host_call(&format!("{SEPARATE_CALL}(any...)"), arguments, function.ty.clone())
    }
}
