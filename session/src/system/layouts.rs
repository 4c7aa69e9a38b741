//! `freshet.layouts` and `freshet.schema_versions`: the columns that each relation has had.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_engine::Index;
use freshet_expr::quote_identifier;
use freshet_sql::catalog::Relation;
use freshet_storage::Run;

use super::{Introspection, Row, row};

/// `schema_versions` without its counts, which read every row.
pub fn layouts(view: &Introspection) -> Vec<Row> {
    relations(view).flat_map(|relation| layouts_of(relation, view)).map(|(_, row)| row).collect()
}

pub fn schema_versions(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for relation in relations(view) {
        let stored =
            relation.indexes.first().map(|own| view.version.snapshot.index(own.id).whole());
        let stored = stored.transpose().unwrap_or_else(|error| error.unwind());
        let counts = stored
            .map(|index| rows_by_version(&index, relation.schema_version))
            .unwrap_or_default();
        for (number, layout) in layouts_of(relation, view) {
            rows.push([layout, row![rows: counts.get(&number).copied().unwrap_or(0)]].concat());
        }
    }
    rows
}

fn relations(view: &Introspection) -> impl Iterator<Item = &Arc<Relation>> {
    view.catalog().relations().filter(|relation| relation.kind.has_rows())
}

fn layouts_of(relation: &Relation, view: &Introspection) -> impl Iterator<Item = (u32, Row)> {
    view.version.layouts(relation.oid).into_iter().map(move |(number, layout)| {
        let columns = layout.columns.iter();
        let columns =
            columns.map(|field| format!("{} {:#}", quote_identifier(&field.name), field.ty));
        let row = row![
            schema: view.object_name(relation.schema), relation: &*relation.name, version: number,
            commit: layout.commit as i64, columns: columns.collect::<Vec<_>>(),
        ];
        (number, row)
    })
}

/// A retraction counts against the version that holds its row. A view's rows are always current.
fn rows_by_version(index: &Index, current: u32) -> BTreeMap<u32, i64> {
    let mut counts = BTreeMap::new();
    for run in index.runs() {
        for entry in run.iter() {
            let holds = |other: &&Arc<Run>| {
                let same_key = (other.seek(entry.key)..other.len()).map(|at| other.entry(at));
                same_key
                    .take_while(|found| found.key == entry.key)
                    .any(|found| found.row == entry.row && found.weight > 0)
            };
            let holder = (entry.weight < 0)
                .then(|| index.runs().iter().filter(holds).min_by_key(|run| run.schema_version()))
                .flatten();
            let version = holder.unwrap_or(run).schema_version();
            *counts.entry(if version == 0 { current } else { version }).or_default() +=
                entry.weight;
        }
    }
    counts
}
