//! Syntax trees to statements, by PostgreSQL's rules for names and types.

mod coerce;
pub(crate) mod collation;
mod copy;
mod data_type;
mod expr;
mod lifting;
mod literal;
pub(crate) mod names;
pub(crate) mod objects;
mod oid_order;
mod pending;
mod query;
mod readings;
mod recording;
mod scope;
mod utility;
mod write;

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use freshet_types::{Error, Result, SqlState, Style, TimeZone, Type};

use self::collation::Collations;
pub use self::expr::bind_body;
pub(crate) use self::expr::{CallZone, DEFAULTS};
pub use self::lifting::Lifted;
use self::lifting::Lifting;
pub use self::objects::find_object;
use self::query::CommonTable;
pub(crate) use self::query::fixed_length;
use self::recording::Recording;
use self::scope::{Level, Mention};
use crate::catalog::{Catalog, Collation, Object, Oid, Privilege, Relation, StoredQuery};
use crate::parser::ast::{self, ObjectKind, Offset};
use crate::parser::{Outline, Parsed, locate};
use crate::plan::{Column, ColumnId, Ids};
use crate::statement::{Bound, Definition, Past, Statement, Write};

/// What a statement's meaning depends on, besides the catalog.
#[derive(Clone, Copy)]
pub struct BindContext<'a> {
    /// The one database that a name may be qualified with.
    pub database: &'a str,
    /// Names of schemas, with `$user` replaced. Those that do not exist are skipped.
    pub search_path: &'a [String],
    /// The session's schema for temporary objects, which need not exist yet.
    pub temporary_schema: &'a str,
    /// Whose privileges count.
    pub role: Oid,
    /// Turns a password into what is stored of it.
    pub make_verifier: fn(&str) -> Result<String>,
    /// Encrypts a secret, or an option of a source, a sink or a model.
    pub seal: &'a dyn Fn(&str) -> Result<String>,
    pub zone: &'a TimeZone,
    pub style: Style,
    /// Runs the bodies of functions that are queries, where a definition needs a constant.
    pub bodies: freshet_expr::Standalone,
    /// The declared types: `Type::Unknown`, or a short list, leaves them to be inferred. With `None`,
    /// as in a simple query, there can be no parameters.
    pub parameters: Option<&'a [Type]>,
    /// `check_function_bodies`.
    pub checks_bodies: bool,
    /// Gives an oid that was never given before. Only DDL calls it.
    pub allocate_oid: &'a dyn Fn() -> Oid,
}

/// Binds any statement but a definition. Given its outline, it turns literals into parameters where it can.
pub fn bind(
    parsed: &Parsed,
    outline: Option<&Outline>,
    catalog: &Catalog,
    context: &BindContext,
) -> Result<Bound> {
    let mut binder = Binder::new(catalog, *context, &parsed.text);
    binder.lifting = outline.map(|outline| Lifting::new(outline, binder.parameters.len()));
    let statement = binder.statement(&parsed.statement).map_err(|e| locate(e, &parsed.text))?;
    binder.finish(statement)
}

/// The state of binding one statement. It is not used again after an error.
pub(crate) struct Binder<'a> {
    catalog: &'a Catalog,
    pub context: BindContext<'a>,
    pub text: &'a str,
    ids: Ids,
    parameters: Vec<Type>,
    lifting: Option<Lifting<'a>>,
    /// A literal has been read in the session's zone or style.
    uses_notation: Cell<bool>,
    /// The queries being bound, outermost first.
    levels: Vec<Level<'a>>,
    /// The `WITH` queries in scope, innermost last.
    common_tables: Vec<CommonTable>,
    mentions: HashMap<ColumnId, Mention>,
    /// The relation and the attribute behind each column of a relation.
    origins: HashMap<ColumnId, (Oid, u32)>,
    /// The columns whose collation is not the default.
    collated: HashMap<ColumnId, Collation>,
    collations: Collations,
    /// The level of each aggregate, in the order in which they were bound.
    aggregate_levels: Vec<usize>,
    pub recording: Recording,
    /// What is bound will be stored as SQL, so `recording` must be complete.
    is_defining: bool,
    /// This is the body of a function that an expression over a table's row calls.
    is_called_from_row: bool,
    /// This is the body of a function that a view or a table calls.
    is_called_from_stored: bool,
    /// The style of the session that writes a definition, which is itself bound in the default one.
    author_style: Style,
    /// What names meant when the stored SQL that is being bound again was written.
    frozen: Option<&'a StoredQuery>,
    /// Privileges were checked when the view was written.
    pub is_trusted: bool,
    /// Whose body this is, how many others are calling it, and how much of all has been bound.
    function: Option<&'a Relation>,
    depth: usize,
    body_bytes: usize,
    /// The table of the write that is being bound.
    written: Option<Oid>,
    stand_ins: Vec<Arc<Relation>>,
    pub pasts: Vec<Past>,
    pub writes: Vec<Write>,
    copied_nodes: usize,
}

impl<'a> Binder<'a> {
    pub fn new(catalog: &'a Catalog, context: BindContext<'a>, text: &'a str) -> Self {
        Binder {
            catalog,
            context,
            text,
            ids: Ids::default(),
            parameters: context.parameters.unwrap_or_default().to_vec(),
            lifting: None,
            uses_notation: Cell::new(false),
            levels: Vec::new(),
            common_tables: Vec::new(),
            mentions: HashMap::new(),
            origins: HashMap::new(),
            collated: HashMap::new(),
            collations: Collations::default(),
            aggregate_levels: Vec::new(),
            recording: Recording::default(),
            is_defining: false,
            is_called_from_row: false,
            is_called_from_stored: false,
            author_style: Style::default(),
            written: None,
            stand_ins: Vec::new(),
            writes: Vec::new(),
            frozen: None,
            is_trusted: false,
            function: None,
            depth: 0,
            body_bytes: 0,
            pasts: Vec::new(),
            copied_nodes: 0,
        }
    }

    /// For the expressions and queries of a definition.
    pub fn defining(catalog: &'a Catalog, context: BindContext<'a>, text: &'a str) -> Self {
        Binder { is_defining: true, ..Binder::new(catalog, context, text) }
    }

    /// For SQL that was stored, whose names keep their meanings and whose privileges were checked.
    pub fn of_stored(
        catalog: &'a Catalog,
        context: BindContext<'a>,
        stored: &'a StoredQuery,
    ) -> Self {
        let (zone, style) = (&stored.zone, Style::default());
        let context = BindContext { zone, style, parameters: None, ..context };
        let binder = Binder::defining(catalog, context, &stored.sql.text);
        Binder { frozen: Some(stored), is_trusted: true, ..binder }
    }

    /// What follows is stored and not run, so it has no parameters and is read in the default style.
    pub fn leave_session(&mut self) {
        self.context.parameters = None;
        self.author_style = std::mem::take(&mut self.context.style);
    }

    pub fn finish(mut self, statement: Statement) -> Result<Bound> {
        if let Some(unknown) = self.parameters.iter().position(|ty| *ty == Type::Unknown) {
            return Err(undetermined_parameter(unknown));
        }
        let lifted = match self.lifting.take() {
            Some(lifting) => lifting.finish(self.parameters.len())?,
            None => Vec::new(),
        };
        Ok(Bound {
            lifted,
            // The body of a function has a binder of its own.
            uses_notation: self.uses_notation.get() || self.body_bytes > 0,
            origins: self.origins_of(&statement),
            statement,
            stand_ins: self.stand_ins,
            writes: self.writes,
            parameters: self.parameters,
            notices: Vec::new(),
            pasts: self.pasts,
        })
    }

    fn statement(&mut self, statement: &'a ast::Statement) -> Result<Statement> {
        let view = |binder: &mut Self, name, must_own: bool| {
            let view = binder.relation_of_kind(name, ObjectKind::MaterializedView)?;
            match must_own {
                true => binder.check_changeable(&Object::Relation(view.clone())),
                false => binder.require_privilege(view.oid, Privilege::Select),
            }
            .and(Ok(view.oid))
        };
        Ok(match statement {
            ast::Statement::Query(query) => Statement::Query(self.query(query)?),
            ast::Statement::Write(write) => Statement::Write { returning: self.write(write)? },
            ast::Statement::Truncate { tables, restarts, cascade } => {
                self.truncate(tables, *restarts, *cascade)?
            }
            ast::Statement::Lock { relations, mode, nowait } => {
                let relations = relations.iter().map(|name| self.lockable(name, *mode));
                Statement::Lock {
                    relations: relations.collect::<Result<_>>()?,
                    mode: *mode,
                    nowait: *nowait,
                }
            }
            ast::Statement::Subscribe(subscribe) => {
                Statement::Subscribe { subscription: self.subscription(subscribe)?, copy: None }
            }
            ast::Statement::Arguments(arguments) => {
                Statement::Query(self.execute_arguments(arguments)?)
            }
            ast::Statement::Copy(copy) => self.copy(copy)?,
            ast::Statement::Define(_) => unreachable!("a definition has a binder of its own"),
            // It has no parameters or result to describe, and its steps are bound as they run.
            ast::Statement::Sequence(_) => {
                Statement::Define { tag: "", definition: Definition::Changes(Vec::new()) }
            }
            ast::Statement::Refresh(name) => Statement::Refresh(view(self, name, true)?),
            ast::Statement::Explain { query, analyze } => match self.query(query)? {
                query if self.writes.is_empty() => Statement::Explain { query, analyze: *analyze },
                _ => {
                    return Err(Error::unsupported("EXPLAIN of a query that writes or locks rows"));
                }
            },
            ast::Statement::ExplainView { view: name, analyze } => {
                Statement::ExplainView { view: view(self, name, false)?, analyze: *analyze }
            }
            ast::Statement::Verify(name) => Statement::Verify(view(self, name, true)?),
            ast::Statement::Maintain { tag, relations } => {
                relations.iter().try_for_each(|name| self.relation(name).map(drop))?;
                Statement::Maintain(tag)
            }
            ast::Statement::Unparsed => unreachable!("it is parsed before it is bound"),
            ast::Statement::Control(_) => {
                return Err(Error::internal("the session runs this itself"));
            }
        })
    }

    /// Where the columns of a statement's result come from.
    fn origins_of(&self, statement: &Statement) -> Vec<(Oid, i16)> {
        let (Statement::Query(query) | Statement::Write { returning: Some(query) }) = statement
        else {
            return Vec::new();
        };
        let origin = |column: &Column| {
            let (oid, id) = self.origins.get(&column.id)?;
            let relation = self.catalog.get_relation(*oid)?;
            Some((
                *oid,
                relation
                    .number(relation.attributes.iter().position(|attribute| attribute.id == *id)?),
            ))
        };
        query.output.iter().map(|(_, column)| origin(column).unwrap_or_default()).collect()
    }
}

fn undetermined_parameter(index: usize) -> Error {
    let message = format!("could not determine data type of parameter ${}", index + 1);
    Error::new(SqlState::INDETERMINATE_DATATYPE, message)
}

pub(crate) fn fail<T>(code: SqlState, message: impl Into<String>) -> Result<T> {
    Err(Error::new(code, message))
}

pub(crate) trait Locate {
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
