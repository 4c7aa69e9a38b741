//! `CREATE INDEX`, and the names that indexes and constraints get by default.

use freshet_engine::plan::Hnsw;
use freshet_expr::Expr;
use freshet_types::key::Order;
use freshet_types::text::MAX_NAME_BYTES;
use freshet_types::vector::Metric;
use freshet_types::{Error, Result, SqlState, Type};

use super::row_expr::{check_immutable, check_named_columns};
use super::{Definer, nothing};
use crate::binder::{Binder, fail};
use crate::catalog::{Computed, Object, Relation, RelationIndex, RelationKind, RowExpr};
use crate::parser::ast::{self, Ident};
use crate::statement::Definition;

impl<'a> Definer<'a> {
    pub(super) fn create_index(&mut self, create: &'a ast::CreateIndex) -> Result<Definition> {
        let relation = self.binder.relation(&create.relation)?;
        self.binder.check_changeable(&Object::Relation(relation.clone()))?;
        if !relation.kind.is_stored() {
            let message =
                format!("cannot create index on {} \"{}\"", relation.noun(), relation.name);
            return fail(SqlState::WRONG_OBJECT_TYPE, message);
        }
        if create.unique && relation.is_source() {
            return Err(Error::unsupported("a unique index on a source"));
        }
        let key = create.key.iter().map(|part| {
            let value =
                self.row_expr(relation, "index expressions", &part.value, Binder::settle)?;
            Ok((value, part.order.unwrap_or(Order::ASC)))
        });
        let key: Vec<(RowExpr, _)> = key.collect::<Result<_>>()?;
        let as_test = |binder: &mut Binder, bound| binder.require(bound, &Type::Bool, "WHERE");
        let predicate = create
            .predicate
            .as_ref()
            .map(|test| self.row_expr(relation, "index predicates", test, as_test))
            .transpose()?;
        let mut exprs = key.iter().map(|(part, _)| part).chain(&predicate);
        exprs.try_for_each(|part| {
            check_named_columns(part, "an index")?;
            check_immutable(&part.expr, "an index's expression")
        })?;
        if let Some(name) = &create.name
            && !self.claim(relation.schema, &name.text, create.if_not_exists)?
        {
            return Ok(nothing());
        }
        let plain = key.iter().map(|(part, order)| {
            if let Expr::Column(at, _) = part.expr { Some((at, *order)) } else { None }
        });
        let mut index = match plain.collect::<Option<_>>().filter(|_| predicate.is_none()) {
            Some(key) => RelationIndex::new(self.oid(), key),
            None if relation.kind != RelationKind::Table => {
                return Err(Error::unsupported(
                    "a partial index, or one on expressions, on a materialized view",
                ));
            }
            None => RelationIndex {
                computed: Some(Computed { key, predicate }),
                ..RelationIndex::new(self.oid(), Vec::new())
            },
        };
        if create.method.as_ref().is_some_and(|method| method.text == "hnsw") {
            index.hnsw = Some(hnsw(relation, &index, create)?);
        } else {
            index.tuning = super::index_tuning::of_index(create, relation, &index)?;
        }
        let index = self.named_index(relation, index, create.name.as_ref(), "idx")?;
        Ok(Definition::Index {
            relation: relation.oid,
            index: RelationIndex { unique: create.unique, ..index },
        })
    }

    /// Without a name, it gets PostgreSQL's.
    pub(super) fn named_index(
        &self,
        relation: &Relation,
        index: RelationIndex,
        name: Option<&Ident>,
        suffix: &str,
    ) -> Result<RelationIndex> {
        let parts = index.parts(relation);
        if let Some((part, _)) = parts.iter().find(|(part, _)| !part.ty().is_comparable()) {
            return Err(not_indexable(&part.ty()));
        }
        let is_free = |name: &str| {
            self.catalog.find_owner(relation.schema, name).is_none()
                && relation.indexes.iter().all(|other| other.name.as_deref() != Some(name))
        };
        let included =
            index.included(relation).into_iter().map(|at| &*relation.attributes[at].name);
        let labels = parts.iter().map(|(part, _)| relation.label(part)).chain(included);
        let labels: Vec<&str> = labels.filter(|_| suffix != "pkey").collect();
        let name = name.map_or_else(
            || derived_name(&relation.name, &labels.join("_"), suffix, is_free),
            |name| name.text.clone(),
        );
        Ok(RelationIndex { name: Some(name), ..index })
    }
}

fn hnsw(relation: &Relation, index: &RelationIndex, create: &ast::CreateIndex) -> Result<Hnsw> {
    let (class, options) = (create.key[0].class.as_ref(), &create.storage.options);
    let is_plain = !create.unique && create.storage.included.is_empty();
    let ([(position, Order::ASC)], true) = (&index.key[..], is_plain) else {
        return Err(Error::unsupported(
            "an hnsw index that is unique, partial, or on other than one column",
        ));
    };
    let ty = &relation.attributes[*position].ty;
    if !matches!(ty, Type::Vector(Some(_))) {
        return Err(not_searchable(ty));
    }
    let Some((metric, ..)) =
        Metric::ALL.into_iter().find(|(.., name)| class.is_some_and(|class| class.last() == *name))
    else {
        let classes = Metric::ALL.map(|(.., name)| name).join(", ");
        return Err(Error::new(
            SqlState::UNDEFINED_OBJECT,
            "an hnsw index needs an operator class",
        )
        .with_hint(format!("Put one of these after the column: {classes}.")));
    };
    let mut hnsw = Hnsw { metric, links: 16, breadth: 64 };
    for ast::Setting { name, value, .. } in options {
        let (setting, range) = match name.text.as_str() {
            "m" => (&mut hnsw.links, 2..=100),
            "ef_construction" => (&mut hnsw.breadth, 4..=1000),
            other => {
                return fail(
                    SqlState::INVALID_PARAMETER_VALUE,
                    format!("unrecognized parameter \"{other}\""),
                );
            }
        };
        *setting = value
            .as_ref()
            .and_then(|value| value.parse().ok())
            .filter(|value| range.contains(value))
            .ok_or_else(|| {
                let message =
                    format!("{} must be between {} and {}", name.text, range.start(), range.end());
                Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
            })?;
    }
    if hnsw.breadth < 2 * hnsw.links {
        return fail(
            SqlState::INVALID_PARAMETER_VALUE,
            "ef_construction must be greater than or equal to 2 * m",
        );
    }
    Ok(hnsw)
}

pub fn not_searchable(ty: &Type) -> Error {
    Error::new(
        SqlState::INVALID_PARAMETER_VALUE,
        format!("an hnsw index needs a vector with dimensions, not {ty:#}"),
    )
}

pub fn not_indexable(ty: &Type) -> Error {
    let message =
        format!("data type {ty} has no default operator class for access method \"btree\"");
    Error::new(SqlState::UNDEFINED_OBJECT, message)
}

/// `table_columns_suffix`, with the longer part cut to fit, and a number if the name is taken.
pub fn derived_name(
    table: &str,
    columns: &str,
    suffix: &str,
    is_free: impl Fn(&str) -> bool,
) -> String {
    let numbered =
        (0..).map(|number| if number == 0 { suffix.into() } else { format!("{suffix}{number}") });
    let mut names = numbered.map(|suffix: String| {
        let (mut table, mut columns) = (table.to_owned(), columns.to_owned());
        let room = MAX_NAME_BYTES - suffix.len() - if columns.is_empty() { 1 } else { 2 };
        while table.len() + columns.len() > room {
            if table.len() > columns.len() {
                table.pop()
            } else {
                columns.pop()
            };
        }
        let parts = [table, columns, suffix].into_iter().filter(|part| !part.is_empty());
        parts.collect::<Vec<_>>().join("_")
    });
    names.find(|name| is_free(name)).expect("the numbers do not run out")
}
