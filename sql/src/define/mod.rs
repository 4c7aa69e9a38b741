//! DDL, checked against the catalog. A [`Binder`] binds the expressions and queries in it.

mod access;
mod alter;
mod alter_function;
mod column;
mod comment;
mod constraint;
mod defaults;
mod drop;
mod function;
mod index;
mod index_tuning;
mod key_from_index;
mod like;
mod link;
mod names;
mod restore;
mod row_expr;
mod sequence;
mod statistics;
mod storage_options;
mod stored;
mod table;
mod timing;
mod tuning;
mod view;

use std::collections::HashSet;
use std::sync::Arc;

use freshet_types::text::MAX_NAME_BYTES;
use freshet_types::{EnumType, Error, Interval, Result, SqlState, Type};

use self::storage_options::Holder;
pub use self::stored::bind_stored;
pub use self::view::rebind;
use crate::binder::{BindContext, Binder, Locate, fail};
use crate::catalog::{
    Attribute, Catalog, CatalogChange, Meta, Object, Oid, Relation, RelationKind, Schema,
};
use crate::parser::ast::{self, Define, Name};
use crate::parser::locate;
use crate::statement::{Bound, Definition, Notice, Statement};

const MAX_COLUMNS: usize = 1600;

/// The state of binding one definition. It is not used again after an error.
struct Definer<'a> {
    catalog: &'a Catalog,
    /// For the names, expressions and queries in it.
    binder: Binder<'a>,
    /// The session's temporary schema, if the statement must create it.
    new_schema: Option<CatalogChange>,
    notices: Vec<Notice>,
}

/// `text` is the whole of what `define` was parsed from.
pub fn bind(
    define: &Define,
    text: &str,
    catalog: &Catalog,
    context: &BindContext,
) -> Result<Bound> {
    let mut definer = Definer::new(catalog, Binder::defining(catalog, *context, text));
    let statement = definer.define(define).map_err(|error| locate(error, text))?;
    Ok(Bound { notices: definer.notices, ..definer.binder.finish(statement)? })
}

impl<'a> Definer<'a> {
    fn new(catalog: &'a Catalog, binder: Binder<'a>) -> Self {
        Definer { catalog, binder, new_schema: None, notices: Vec::new() }
    }

    fn define(&mut self, define: &'a Define) -> Result<Statement> {
        // The query of `CREATE TABLE AS` runs once, in the session.
        if !matches!(define, Define::Table(ast::CreateTable { query: Some(_), .. })) {
            self.binder.leave_session();
        }
        let (tag, mut definition) = match define {
            Define::Schema { name, if_not_exists, owner } => {
                ("CREATE SCHEMA", self.create_schema(&name.text, *if_not_exists, owner.as_ref())?)
            }
            Define::Sequence { name, temporary, if_not_exists, options } => (
                "CREATE SEQUENCE",
                self.create_sequence(name, *temporary, *if_not_exists, options)?,
            ),
            Define::Comment { kind, name, part, text } => {
                ("COMMENT", self.comment(*kind, name, part.as_ref(), text.clone())?)
            }
            Define::Access(access) => self.access(access)?,
            Define::Defaults(defaults) => (defaults.tag, self.defaults(defaults)?),
            Define::Enum { name, labels } => ("CREATE TYPE", self.create_enum(name, labels)?),
            Define::Table(table) => match self.create_table(table)? {
                Definition::Table(change) if change.rows.is_some() => {
                    ("SELECT", Definition::Table(change))
                }
                other => {
                    (if table.query.is_some() { "CREATE TABLE AS" } else { "CREATE TABLE" }, other)
                }
            },
            Define::Source(source) => ("CREATE SOURCE", self.create_source(source)?),
            Define::Sink { name, if_not_exists, relation, options } => {
                ("CREATE SINK", self.create_sink(name, *if_not_exists, relation, options)?)
            }
            Define::Secret { name, if_not_exists, value } => {
                ("CREATE SECRET", self.create_secret(name, *if_not_exists, value)?)
            }
            Define::Model { name, if_not_exists, options } => {
                ("CREATE MODEL", self.create_model(name, *if_not_exists, options)?)
            }
            Define::Function(function) => ("CREATE FUNCTION", self.create_function(function)?),
            Define::Aggregate(aggregate) => ("CREATE AGGREGATE", self.create_aggregate(aggregate)?),
            Define::AlterFunction { kind, signature, change } => {
                let is_comment = matches!(change, ast::FunctionChange::Comment(_));
                let tag = if is_comment { "COMMENT" } else { kind.tags().1 };
                (tag, self.alter_function(*kind, signature, change)?)
            }
            Define::Restore(restore) => self.restore(restore)?,
            Define::DropFunctions { kind, signatures, if_exists, cascade } => {
                (kind.tags().0, self.drop_functions(*kind, signatures, *if_exists, *cascade)?)
            }
            Define::Extension(name) => {
                if name.text == "plpgsql" {
                    let message = "the language plpgsql is not supported, skipping";
                    self.notice(SqlState::SUCCESSFUL_COMPLETION, message.into());
                }
                ("CREATE EXTENSION", nothing())
            }
            Define::Statistics(command) => self.statistics(command)?,
            Define::Reindex { target, .. } => return self.reindex(target),
            Define::Cluster { table, index } => {
                ("CLUSTER", self.cluster(table.as_ref(), index.as_ref())?)
            }
            Define::Index(index) => ("CREATE INDEX", self.create_index(index)?),
            Define::View(view) if !view.materialized => ("CREATE VIEW", self.create_view(view)?),
            Define::View(view) => match self.create_view(view)? {
                filled @ Definition::View { .. } if view.with_data => ("SELECT", filled),
                other => ("CREATE MATERIALIZED VIEW", other),
            },
            Define::Alter(alter) => (alter.kind.tags().1, self.alter(alter)?),
            Define::Drop { kind, names, if_exists, cascade } => {
                (kind.tags().0, self.drop(*kind, names, *if_exists, *cascade)?)
            }
        };
        // The names in the bodies that the statement has checked are made to last first.
        let checked = std::mem::take(&mut self.binder.recording.checked_functions);
        if !checked.is_empty() {
            let changes = checked.into_iter().map(|function| CatalogChange::Put(function.into()));
            return Ok(Statement::CheckFunctions(changes.collect()));
        }
        if let Some(schema) = self.new_schema.take() {
            match &mut definition {
                Definition::Changes(before) | Definition::View { before, .. } => {
                    before.insert(0, schema)
                }
                Definition::Table(change) => change.before.insert(0, schema),
                _ => {}
            }
        }
        Ok(Statement::Define { tag, definition })
    }

    fn oid(&self) -> Oid {
        (self.binder.context.allocate_oid)()
    }

    fn notice(&mut self, code: SqlState, message: String) {
        self.notices.push(Notice { code, message, detail: None });
    }

    fn put(&self, object: Object) -> Result<Definition> {
        self.catalog.check_names(&object)?;
        Ok(Definition::Changes(vec![CatalogChange::Put(object)]))
    }

    fn create_schema(
        &mut self,
        name: &str,
        if_not_exists: bool,
        owner: Option<&ast::Ident>,
    ) -> Result<Definition> {
        check_schema_name(name)?;
        if if_not_exists && self.catalog.find_schema(name).is_some() {
            self.notice(
                SqlState::DUPLICATE_SCHEMA,
                format!("schema \"{name}\" already exists, skipping"),
            );
            return Ok(nothing());
        }
        self.require_superuser("create a schema")?;
        let meta = Meta::owned_by(self.binder.role(owner.map_or("", |owner| &owner.text))?);
        self.put(Object::Schema(Arc::new(Schema { meta, ..Schema::new(self.oid(), name) })))
    }

    fn create_enum(&mut self, name: &Name, labels: &[String]) -> Result<Definition> {
        let mut seen = HashSet::new();
        for label in labels {
            if label.len() > MAX_NAME_BYTES {
                return Err(Error::new(
                    SqlState::INVALID_NAME,
                    format!("invalid enum label \"{label}\""),
                )
                .with_detail(format!("Labels must be {MAX_NAME_BYTES} bytes or less.")));
            }
            if !seen.insert(label) {
                return fail(
                    SqlState::UNIQUE_VIOLATION,
                    format!("enum label \"{label}\" is given more than once"),
                );
            }
        }
        let schema = self.creation_schema(name, false)?;
        let ty = EnumType {
            oid: self.oid(),
            array_oid: self.oid(),
            name: name.last().into(),
            labels: labels.to_vec(),
        };
        self.put(Object::Enum {
            schema,
            ty: Arc::new(ty),
            meta: Meta::owned_by(self.binder.context.role),
        })
    }

    /// Whether a relation or an index may be created with this name; false if it is to be skipped.
    fn claim(&mut self, schema: Oid, name: &str, if_not_exists: bool) -> Result<bool> {
        let taken = format!("relation \"{name}\" already exists");
        match self.catalog.find_owner(schema, name) {
            None => return Ok(true),
            Some(_) if if_not_exists => {
                self.notice(SqlState::DUPLICATE_TABLE, format!("{taken}, skipping"))
            }
            Some(_) => return fail(SqlState::DUPLICATE_TABLE, taken),
        }
        Ok(false)
    }

    fn new_relation(&mut self, schema: Oid, name: &str, kind: RelationKind) -> Relation {
        Relation {
            meta: Meta::owned_by(self.binder.context.role),
            ..Relation::new(self.oid(), schema, name, kind)
        }
    }
}

fn nothing() -> Definition {
    Definition::Changes(Vec::new())
}

fn check_schema_name(name: &str) -> Result<()> {
    match name.starts_with("pg_") {
        true => {
            Err(Error::new(SqlState::RESERVED_NAME, format!("unacceptable schema name \"{name}\""))
                .with_detail("The prefix \"pg_\" is reserved for system schemas."))
        }
        false => Ok(()),
    }
}

fn enum_types(relation: &Relation) -> impl Iterator<Item = Oid> {
    relation.visible().filter_map(|(_, Attribute { ty, .. })| match ty.element().unwrap_or(ty) {
        Type::Enum(ty) => Some(ty.oid),
        _ => None,
    })
}

fn set_options(relation: &mut Relation, options: &[ast::Setting], is_reset: bool) -> Result<()> {
    for option @ ast::Setting { name, value, .. } in options {
        match name.text.as_str() {
            "retain_history" if is_reset => relation.retain_history = None,
            "retain_history" if relation.kind.is_stored() => {
                let span =
                    Interval::parse(value.as_deref().unwrap_or_default()).at(name.at)?.span();
                if span < 0 {
                    return fail(
                        SqlState::INVALID_PARAMETER_VALUE,
                        "retain_history must not be negative",
                    );
                }
                relation.retain_history = (span > 0).then(|| span.try_into().unwrap_or(i64::MAX));
            }
            other @ ("retain_history" | "ttl" | "ttl_column" | "append_only" | "check_option") => {
                let what = format!("the option {other} of a {}", relation.noun());
                return Err(Error::unsupported(what).with_position(name.at));
            }
            _ if relation.sequence().is_some() => {
                return fail(SqlState::WRONG_OBJECT_TYPE, "a sequence takes no storage options");
            }
            _ => {
                let holder = if relation.kind.is_stored() { Holder::Table } else { Holder::View };
                holder.apply(
                    &mut relation.tuning.options,
                    std::slice::from_ref(option),
                    is_reset,
                )?;
            }
        }
    }
    Ok(())
}
