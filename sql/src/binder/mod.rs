//! Syntax trees to statements, by PostgreSQL's rules for names and types.

mod coerce;
mod copy;
mod data_type;
mod define;
mod expr;
mod names;
mod pending;
mod query;
mod scope;
mod write;

use std::collections::{BTreeSet, HashMap};

use freshet_types::{Error, Result, SqlState, TimeZone, Type};

pub use self::define::rebind;
use self::query::CommonTable;
use self::scope::{Level, Mention};
use crate::catalog::{Catalog, Oid, Source};
use crate::parser::ast::{self, ObjectKind, Offset};
use crate::parser::{Parsed, locate};
use crate::plan::{ColumnId, Ids};
use crate::statement::{Bound, Definition, Notice, Past, Statement};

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

pub fn bind(parsed: &Parsed, catalog: &Catalog, context: &BindContext) -> Result<Bound> {
    let mut binder = Binder::new(catalog, *context, &parsed.text);
    let statement = binder.statement(&parsed.statement).map_err(|e| locate(e, &parsed.text))?;
    if let Some(unknown) = binder.parameters.iter().position(|ty| *ty == Type::Unknown) {
        return Err(undetermined_parameter(unknown));
    }
    Ok(Bound {
        statement,
        parameters: binder.parameters,
        notices: binder.notices,
        pasts: binder.pasts,
    })
}

/// The state of binding one statement. It is not used again after an error.
struct Binder<'a> {
    catalog: &'a Catalog,
    context: BindContext<'a>,
    text: &'a str,
    ids: Ids,
    parameters: Vec<Type>,
    /// The queries being bound, outermost first.
    levels: Vec<Level<'a>>,
    /// The `WITH` queries in scope, innermost last.
    common_tables: Vec<CommonTable>,
    mentions: HashMap<ColumnId, Mention>,
    /// The relation and the attribute behind each column of a relation.
    origins: HashMap<ColumnId, (Oid, u32)>,
    /// The primary keys that `GROUP BY` relies on.
    key_uses: Vec<(Oid, u32)>,
    /// The relations and types that were named, and where.
    named: Vec<(Offset, Oid)>,
    /// What names meant when the view that is being bound again was written.
    frozen: Option<&'a Source>,
    pasts: Vec<Past>,
    copied_nodes: usize,
    notices: Vec<Notice>,
}

impl<'a> Binder<'a> {
    fn new(catalog: &'a Catalog, context: BindContext<'a>, text: &'a str) -> Self {
        Binder {
            catalog,
            context,
            text,
            ids: Ids::default(),
            parameters: context.parameters.unwrap_or_default().to_vec(),
            levels: Vec::new(),
            common_tables: Vec::new(),
            mentions: HashMap::new(),
            origins: HashMap::new(),
            key_uses: Vec::new(),
            named: Vec::new(),
            frozen: None,
            pasts: Vec::new(),
            copied_nodes: 0,
            notices: Vec::new(),
        }
    }

    fn statement(&mut self, statement: &'a ast::Statement) -> Result<Statement> {
        let view = |binder: &mut Self, name| {
            binder.relation_of_kind(name, ObjectKind::MaterializedView).map(|view| view.oid)
        };
        Ok(match statement {
            ast::Statement::Query(query) => Statement::Query(self.query(query)?),
            ast::Statement::Write(write) => self.write(write)?,
            ast::Statement::Truncate(names) => {
                let mut tables = BTreeSet::new();
                for name in names {
                    tables.insert(self.relation_of_kind(name, ObjectKind::Table)?.oid);
                }
                Statement::Truncate(tables.into_iter().collect())
            }
            ast::Statement::Copy(copy) => self.copy(copy)?,
            ast::Statement::Define(define) => self.define(define)?,
            // It has no parameters or result to describe, and its steps are bound as they run.
            ast::Statement::Sequence(_) => {
                Statement::Define { tag: "", definition: Definition::Changes(Vec::new()) }
            }
            ast::Statement::Refresh(name) => Statement::Refresh(view(self, name)?),
            ast::Statement::Explain { query, analyze } => {
                Statement::Explain { query: self.query(query)?, analyze: *analyze }
            }
            ast::Statement::ExplainView { view: name, analyze } => {
                Statement::ExplainView { view: view(self, name)?, analyze: *analyze }
            }
            ast::Statement::Verify(name) => Statement::Verify(view(self, name)?),
            ast::Statement::Maintain { tag, relations } => {
                relations.iter().try_for_each(|name| self.relation(name).map(drop))?;
                Statement::Maintain(tag)
            }
            ast::Statement::Control(control) => Statement::Control(control.clone()),
        })
    }

    fn notice(&mut self, code: SqlState, message: String) {
        self.notices.push(Notice { code, message, detail: None });
    }
}

fn undetermined_parameter(index: usize) -> Error {
    let message = format!("could not determine data type of parameter ${}", index + 1);
    Error::new(SqlState::INDETERMINATE_DATATYPE, message)
}

fn fail<T>(code: SqlState, message: impl Into<String>) -> Result<T> {
    Err(Error::new(code, message))
}

trait Locate {
    /// Points an error here, unless it points somewhere already.
    fn at(self, offset: Offset) -> Self;
}

impl<T> Locate for Result<T> {
    fn at(self, offset: Offset) -> Self {
        self.map_err(|error| match error.position() {
            None => error.with_position(offset),
            Some(_) => error,
        })
    }
}
