//! Sources and sinks as their connectors see them.

use std::collections::BTreeMap;

use freshet_connectors::{Column, Options, Outlet, Table};
use freshet_executor::BODIES;
use freshet_expr::Context;
use freshet_sql::Catalog;
use freshet_sql::catalog::{Relation, RelationKind};
use freshet_types::{Field, Result};

use super::Connectors;
use super::sink_notes::{self, delivered};
use crate::version::{History, Version};

/// The changes that may wait for a sink, unless it says otherwise.
const MAX_BACKLOG: usize = 100_000_000;

/// A source as its connector sees it.
pub fn table_of(source: &Relation, options: &Options) -> Result<Table> {
    let is_inferred = source.link.as_ref().is_some_and(|link| link.is_inferred);
    let column = |(_, attribute): (usize, &freshet_sql::catalog::Attribute)| {
        let default = attribute.default_value().evaluate_constant(&Context::new(&BODIES))?;
        Ok(Column {
            name: attribute.name.clone(),
            ty: attribute.ty.clone(),
            not_null: attribute.not_null,
            default,
            has_default: attribute.default.is_some(),
        })
    };
    let key = source.primary_key().into_iter().flat_map(|index| &index.key);
    Ok(Table {
        options: options.clone(),
        columns: source.visible().map(column).collect::<Result<_>>()?,
        key: key
            .map(|(position, _)| source.visible().take_while(|(at, _)| at < position).count())
            .collect(),
        is_inferred,
        skips_errors: source.link.as_ref().is_some_and(|link| link.skips_errors),
        is_altered: false,
        is_reloaded: false,
    })
}

/// The relation that a sink reads, and where the sink's columns are in it.
pub fn source_of<'a>(sink: &Relation, catalog: &'a Catalog) -> (&'a Relation, Vec<usize>) {
    let RelationKind::Sink { of, .. } = sink.kind else { unreachable!("it is a sink") };
    let relation = catalog.relation(of);
    let position =
        |id| relation.attributes.iter().position(|it| it.id == id).expect("a column in use");
    (relation, sink.attributes.iter().map(|attribute| position(attribute.id)).collect())
}

pub fn outlet(sink: &Relation, catalog: &Catalog) -> Outlet {
    let (relation, positions) = source_of(sink, catalog);
    let field = |(own, at): (&freshet_sql::catalog::Attribute, &usize)| {
        Field::new(&own.name, relation.attributes[*at].ty.clone())
    };
    let key = relation.primary_key().and_then(|index| {
        index.key.iter().map(|(at, _)| positions.iter().position(|it| it == at)).collect()
    });
    Outlet {
        name: sink.name.clone(),
        identity: sink.link.as_ref().and_then(|link| link.identity.clone()).unwrap_or_default(),
        epochs: BTreeMap::new(),
        fields: sink.attributes.iter().zip(&positions).map(field).collect(),
        key: key.unwrap_or_default(),
    }
}

pub fn max_backlog(options: &Options) -> Result<usize> {
    options.count("max_backlog", MAX_BACKLOG)
}

impl Connectors {
    /// The commit after which a history is held for a sink, unless that has fallen too far behind.
    /// No backlog is too long for a sink that is paused, or that waits for its secrets.
    pub fn held(&self, sink: &Relation, history: History, version: &Version) -> Option<u64> {
        let limit = match self.vault.options(sink, &version.catalog) {
            Ok(opened) if !sink.is_paused() => max_backlog(&opened.options).unwrap_or(MAX_BACKLOG),
            _ => usize::MAX,
        };
        let after =
            sink_notes::catch_up(sink.oid, version).unwrap_or_else(|| delivered(sink, version));
        let counted_after = after.max(sink.link.as_ref().map_or(0, |link| link.resumed_at));
        (history.at_commit(after).is_some() && history.count_after(counted_after) <= limit)
            .then_some(after)
    }
}
