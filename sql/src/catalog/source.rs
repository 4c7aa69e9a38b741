//! SQL as it was written, with what its names meant then. It can be shown and bound again whatever
//! has been renamed or added since.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_expr::{Expr, quote_identifier};
use freshet_types::{Error, Result, TimeZone, Type};
use serde::{Deserialize, Serialize};

use super::{Catalog, Object, Oid, Relation};
use crate::parser::{Spelling, respell};
use crate::plan::{Query, columns_of};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sql {
    pub text: String,
    /// By the byte at which each starts.
    pub names: BTreeMap<usize, Named>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Named {
    /// A relation or a type.
    Object(Oid),
    /// A relation or a model, in a string.
    Quoted(Oid),
    Function(Oid),
    /// An attribute of the expression's own table, by position.
    Column(usize),
}

/// An expression whose columns are the positions of a table's attributes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowExpr {
    /// Never stored. If `sql` no longer binds, this fails with the reason.
    #[serde(skip, default = "RowExpr::unbound")]
    pub expr: Expr,
    pub sql: Sql,
    /// The zone of the times that are written in it.
    pub zone: TimeZone,
}

/// What this release makes of a view's [`Source`], or why that no longer binds. It is never stored.
#[derive(Clone, Debug, PartialEq)]
pub struct BoundQuery(pub Result<Arc<Query>>);

impl BoundQuery {
    pub fn get(&self) -> Result<&Query> {
        self.0.as_deref().map_err(Error::clone)
    }
}

impl From<Query> for BoundQuery {
    fn from(query: Query) -> Self {
        Self(Ok(Arc::new(query)))
    }
}

impl Default for BoundQuery {
    fn default() -> Self {
        Self(Err(Error::internal("a stored view was read before it was bound")))
    }
}

/// The query of a view or a function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub sql: Sql,
    pub zone: TimeZone,
    /// What the query calls its own columns.
    pub labels: Vec<String>,
    /// The ids and names of the attributes that each relation had.
    pub columns: BTreeMap<Oid, Vec<(u32, String)>>,
}

/// Spells names as they are now.
#[derive(Clone, Copy)]
pub struct Speller<'a> {
    pub catalog: &'a Catalog,
    pub search_path: &'a [String],
}

impl Named {
    pub fn object(self) -> Option<Oid> {
        match self {
            Named::Object(oid) | Named::Quoted(oid) | Named::Function(oid) => Some(oid),
            Named::Column(_) => None,
        }
    }
}

impl Sql {
    pub fn objects(&self) -> impl Iterator<Item = Oid> {
        self.names.values().filter_map(|named| named.object())
    }
}

impl RowExpr {
    fn unbound() -> Expr {
        Self::failing(
            &Error::internal("a stored expression was used before it was bound"),
            Type::Text,
        )
    }

    pub(crate) fn failing(error: &Error, ty: Type) -> Expr {
        Expr::Raise { code: error.code().as_str().into(), message: error.message().into(), ty }
    }

    pub fn columns(&self) -> Vec<usize> {
        let mut columns = columns_of([&self.expr]);
        for named in self.sql.names.values() {
            if let Named::Column(position) = named {
                columns.insert(*position);
            }
        }
        columns.into_iter().collect()
    }
}

impl Speller<'_> {
    /// Whether the bare name of a relation, index or type leads to this schema.
    pub fn is_visible(self, schema: Oid, name: &str) -> bool {
        let has = |schema: &Oid| {
            self.catalog.find_owner(*schema, name).is_some()
                || self.catalog.find_enum(*schema, name).is_some()
        };
        self.catalog.searched(self.search_path).find(has) == Some(schema)
    }

    pub fn name_in(self, schema: Oid, name: &str) -> String {
        match self.catalog.object(schema).filter(|_| !self.is_visible(schema, name)) {
            Some(schema) => {
                format!("{}.{}", quote_identifier(schema.name()), quote_identifier(name))
            }
            None => quote_identifier(name).into(),
        }
    }

    pub fn name(self, object: &Object) -> String {
        match object.schema() {
            Some(schema) => self.name_in(schema, object.name()),
            None => quote_identifier(object.name()).into(),
        }
    }

    /// With its modifier, as it would be written.
    pub fn type_name(self, ty: &Type) -> String {
        match ty {
            Type::Array(element) => format!("{}[]", self.type_name(element)),
            Type::Enum(ty) if let Some(object) = self.catalog.object(ty.oid) => self.name(object),
            // A bare `character` has the length 1.
            Type::Char(None) => "bpchar".into(),
            _ => format!("{ty:#}"),
        }
    }

    /// The name without a modifier, as a `regtype` shows it.
    pub fn bare_type_name(self, ty: &Type) -> String {
        match ty {
            Type::Array(element) => format!("{}[]", self.bare_type_name(element)),
            Type::Char(_) => "character".into(),
            _ => self.type_name(&ty.unmodified()),
        }
    }

    pub(super) fn spell(self, named: Named, table: &Relation) -> Option<String> {
        Some(match named {
            Named::Object(oid) => self.name(self.catalog.object(oid)?),
            Named::Function(oid) => {
                let function = self.catalog.get_relation(oid)?;
                let has =
                    |schema: &Oid| self.catalog.functions(*schema, &function.name).next().is_some();
                let name = quote_identifier(&function.name);
                match self.catalog.searched(self.search_path).find(has) == Some(function.schema) {
                    true => name.into(),
                    false => format!(
                        "{}.{name}",
                        quote_identifier(self.catalog.object(function.schema)?.name())
                    ),
                }
            }
            Named::Quoted(oid) => {
                format!("'{}'", self.name(self.catalog.object(oid)?).replace('\'', "''"))
            }
            Named::Column(position) => quote_identifier(&table.attributes[position].name).into(),
        })
    }

    pub fn expr(self, RowExpr { sql, .. }: &RowExpr, table: &Relation) -> String {
        self.over_row(sql, table)
    }

    /// SQL whose columns are the table's.
    pub fn over_row(self, sql: &Sql, table: &Relation) -> String {
        respell(&sql.text, |at| self.spell(*sql.names.get(&at)?, table).map(Spelling::Plain))
    }

    /// The query of a view, under the names that its columns have now.
    pub fn view(self, view: &Relation) -> Option<String> {
        let (source, text) = (view.source.as_deref()?, self.query(view)?);
        let names: Vec<&String> = view.visible().map(|(_, attribute)| &attribute.name).collect();
        if source.labels.iter().eq(names.iter().copied()) {
            return Some(text);
        }
        let names: Vec<_> = names.into_iter().map(|name| quote_identifier(name)).collect();
        Some(format!("SELECT * FROM ({text}) AS query ({})", names.join(", ")))
    }
}
