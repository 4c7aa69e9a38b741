//! Syntax trees to statements, by PostgreSQL's rules for names and types.

use freshet_types::{Result, TimeZone, Type};

use crate::catalog::{Catalog, Oid};
use crate::parser::Parsed;
use crate::statement::Bound;

/// What a statement's meaning depends on, besides the catalog.
#[derive(Clone, Copy)]
pub struct BindContext<'a> {
    /// The one database that a name may be qualified with.
    pub database: &'a str,
    /// Names of schemas, with `$user` replaced. Those that do not exist are skipped.
    pub search_path: &'a [String],
    pub zone: &'a TimeZone,
    /// The declared types: `Type::Unknown`, or a short list, leaves them to be inferred. With `None`,
    /// as in a simple query, there can be no parameters.
    pub parameters: Option<&'a [Type]>,
    /// Gives an oid that was never given before. Only DDL calls it.
    pub allocate_oid: &'a dyn Fn() -> Oid,
}

pub fn bind(_parsed: &Parsed, _catalog: &Catalog, _context: &BindContext) -> Result<Bound> {
    todo!()
}
