//! Hands each statement to what binds its kind.

use freshet_types::Result;

use crate::binder::{self, BindContext};
use crate::catalog::Catalog;
use crate::define;
use crate::parser::{Outline, Parsed, ast};
use crate::statement::Bound;

/// Given the statement's outline, it turns literals into parameters where it can.
pub fn bind(
    parsed: &Parsed,
    outline: Option<&Outline>,
    catalog: &Catalog,
    context: &BindContext,
) -> Result<Bound> {
    let parsed = parsed.with_tree()?;
    match &parsed.statement {
        ast::Statement::Define(it) => define::bind(it, &parsed.text, catalog, context),
        _ => binder::bind(&parsed, outline, catalog, context),
    }
}
