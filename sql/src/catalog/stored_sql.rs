//! SQL as it was written, with what its names meant then. It can be shown and bound again whatever
//! has been renamed or added since.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use freshet_expr::{Expr, quote_identifier, quote_literal};
use freshet_types::{Error, Result, TimeZone, Type};
use serde::{Deserialize, Serialize};

use super::{Catalog, Object, Oid, Relation};
use crate::parser::{Spelling, respell};
use crate::plan::Query;

/// The name of the call by which a table's expression gives a time zone to the functions in it.
pub const IN_TIME_ZONE: [&str; 2] = ["freshet", "in_time_zone"];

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
    /// An object, in a string.
    Quoted(Oid),
    /// The array type of an enum, in a string.
    QuotedArray(Oid),
    /// An index, in a string. Nothing depends on an index, so it may have been dropped since.
    QuotedIndex(Oid),
    Function(Oid),
    /// An attribute of the expression's own table, by position.
    Column(usize),
    /// The first and the last of those that `table.*` stood for in a list.
    Columns(usize, usize),
    /// That table's whole row, with the columns that it has now.
    Row,
    /// A relation of `FROM` that has no alias, before a column or a `*`, or as its whole row.
    Qualifier {
        relation: Oid,
        /// How many dotted names it was written as.
        parts: u8,
        /// Its name alone would mean another item, or several.
        needs_schema: bool,
    },
}

/// One of the columns that a bare `*` stands for.
#[derive(Clone, Debug, PartialEq)]
pub struct StarColumn {
    /// The name of its item of `FROM`, if there are several.
    pub qualifier: Option<String>,
    /// The relation whose own name that is.
    pub relation: Option<Oid>,
    pub label: String,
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

/// What this release makes of a view's [`StoredQuery`], or why that no longer binds. It is never stored.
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
pub struct StoredQuery {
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
            Named::Object(oid)
            | Named::Quoted(oid)
            | Named::QuotedArray(oid)
            | Named::Function(oid) => Some(oid),
            Named::QuotedIndex(_)
            | Named::Column(_)
            | Named::Columns(..)
            | Named::Row
            | Named::Qualifier { .. } => None,
        }
    }

    pub fn is_quoted(self) -> bool {
        matches!(self, Named::Quoted(_) | Named::QuotedArray(_) | Named::QuotedIndex(_))
    }

    pub fn positions(self) -> Range<usize> {
        match self {
            Named::Column(position) => position..position + 1,
            Named::Columns(first, last) => first..last + 1,
            _ => 0..0,
        }
    }
}

impl Sql {
    pub fn objects(&self) -> impl Iterator<Item = Oid> {
        self.names.values().filter_map(|named| named.object())
    }

    /// The attributes that an expression of a table names. Its whole row can do without any.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.names.values().flat_map(|named| named.positions())
    }

    /// The same SQL, with the names where binding it again has found them. It gains no dependency.
    pub(crate) fn with_names(&self, found: &BTreeMap<usize, Named>) -> Sql {
        let mut names = self.names.clone();
        names.retain(|_, named| !named.is_quoted() || !found.values().any(|it| it == named));
        let objects: BTreeSet<Oid> = self.objects().collect();
        names.extend(
            found
                .iter()
                .filter(|(_, named)| named.object().is_none_or(|oid| objects.contains(&oid))),
        );
        Sql { text: self.text.clone(), names }
    }

    /// The same expression, whose functions are read in `zone` whoever binds it.
    pub fn in_time_zone(self, zone: &TimeZone) -> Sql {
        let start = format!("{}({}, ", IN_TIME_ZONE.join("."), quote_literal(zone.name()));
        let names = self.names.into_iter().map(|(at, named)| (start.len() + at, named));
        Sql { names: names.collect(), text: format!("{start}{})", self.text) }
    }

    pub fn reads_whole_row(&self) -> bool {
        self.names.values().any(|named| *named == Named::Row)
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
        self.sql.positions().collect::<BTreeSet<_>>().into_iter().collect()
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

    /// `written` is the text from where the name starts.
    pub(super) fn spell(self, named: Named, written: &str, table: &Relation) -> Option<String> {
        let quoted = |name: String| format!("'{}'", name.replace('\'', "''"));
        Some(match named {
            Named::Object(oid) => self.name(self.catalog.object(oid)?),
            Named::Function(oid) => self.function_name(self.catalog.get_relation(oid)?)?,
            Named::Quoted(oid) => quoted(self.in_string(self.catalog.object(oid)?, written)?),
            Named::QuotedArray(oid) => quoted(self.name(self.catalog.object(oid)?) + "[]"),
            Named::QuotedIndex(oid) => quoted(self.index_name(oid).unwrap_or(oid.to_string())),
            Named::Column(_) | Named::Columns(..) => {
                let columns = table.visible().filter(|(at, _)| named.positions().contains(at));
                let names: Vec<_> = columns.map(|(_, it)| quote_identifier(&it.name)).collect();
                names.join(", ")
            }
            Named::Row => quote_identifier(&table.name).into(),
            Named::Qualifier { .. } => return None,
        })
    }

    fn function_name(self, function: &Relation) -> Option<String> {
        let has = |schema: &Oid| self.catalog.functions(*schema, &function.name).next().is_some();
        let name = quote_identifier(&function.name);
        if self.catalog.searched(self.search_path).find(has) == Some(function.schema) {
            return Some(name.into());
        }
        Some(format!("{}.{name}", quote_identifier(self.catalog.object(function.schema)?.name())))
    }

    /// A function keeps the types of its parameters if it was written with them.
    fn in_string(self, object: &Object, written: &str) -> Option<String> {
        let Object::Relation(relation) = object else { return Some(self.name(object)) };
        let Some(function) = relation.function() else { return Some(self.name(object)) };
        let name = self.function_name(relation)?;
        if !written.split('\'').nth(1).is_none_or(|string| string.ends_with(')')) {
            return Some(name);
        }
        let types: Vec<_> = function.types().iter().map(|ty| self.type_name(ty)).collect();
        Some(format!("{name}({})", types.join(",")))
    }

    fn index_name(self, oid: Oid) -> Option<String> {
        self.catalog.relations().find_map(|table| {
            let index = table.indexes.iter().find(|index| index.oid == oid)?;
            Some(self.name_in(table.schema, index.name.as_ref()?))
        })
    }

    pub fn expr(self, RowExpr { sql, .. }: &RowExpr, table: &Relation) -> String {
        self.over_row(sql, table)
    }

    /// SQL whose columns are the table's.
    pub fn over_row(self, sql: &Sql, table: &Relation) -> String {
        respell(&sql.text, BTreeMap::new(), |at| {
            let named = *sql.names.get(&at)?;
            Some(self.exactly(named, self.spell(named, &sql.text[at..], table)?, table))
        })
    }

    /// A call is spelled with its types if an overload has come since, which might fit it better.
    pub(super) fn exactly(self, named: Named, name: String, caller: &Relation) -> Spelling {
        if let Named::Function(oid) = named
            && let Some(called) = self.catalog.get_relation(oid)
            && let Some(function) = called.function().filter(|it| !it.is_aggregate())
            && self.catalog.functions(called.schema, &called.name).any(|(other, overload)| {
                other.oid > caller.oid.max(oid)
                    && overload.parameters.len() == function.parameters.len()
            })
        {
            let types = function.types().iter().map(|ty| self.type_name(ty)).collect();
            return Spelling::Call { name, types };
        }
        Spelling::Plain(name)
    }

    /// The query of a view, under the names that its columns have now.
    pub fn view(self, view: &Relation) -> Option<String> {
        let (stored, text) = (view.stored_query.as_deref()?, self.query(view)?);
        let names: Vec<&String> = view.visible().map(|(_, attribute)| &attribute.name).collect();
        if stored.labels.iter().eq(names.iter().copied()) {
            return Some(text);
        }
        let names: Vec<_> = names.into_iter().map(|name| quote_identifier(name)).collect();
        Some(format!("SELECT * FROM ({text}) AS query ({})", names.join(", ")))
    }
}
