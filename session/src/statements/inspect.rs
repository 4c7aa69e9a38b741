//! `EXPLAIN` and `VERIFY`.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use freshet_database::database::connectors;
use freshet_database::version::Version;
use freshet_engine::Snapshot;
use freshet_expr::{AggregateCall, Environment};
use freshet_sql::catalog::{Oid, Relation, RelationKind};
use freshet_sql::{Query, lower};
use freshet_storage::RunBuilder;
use freshet_types::{Batch, Error, Field, Result, SqlState, Type, Value, row};

use super::{Context, QueryInput};

pub fn plan_fields() -> Arc<[Field]> {
    [Field { name: "QUERY PLAN".into(), ty: Type::Text }].into()
}

/// How many more copies of a row the view holds than its query gives, and then the row.
pub fn verify_fields(view: &Relation) -> Arc<[Field]> {
    let columns = view.visible().map(|(_, at)| Field { name: at.name.clone(), ty: at.ty.clone() });
    [Field { name: "diff".into(), ty: Type::Int8 }].into_iter().chain(columns).collect()
}

pub fn explain_view(version: &Version, view: Oid, analyze: bool) -> Batch {
    let view = version.catalog.relation(view);
    // Relations may share an index: the view's own name goes before any other.
    let mut names = HashMap::default();
    for relation in version.catalog.relations().chain([view]) {
        for (position, index) in relation.indexes.iter().enumerate().rev() {
            let name = index.name.as_ref().filter(|_| position > 0).unwrap_or(&relation.name);
            names.insert(index.id, name);
        }
    }
    let name = |index| names.get(&index).map(|name| name.to_string());
    lines(version.snapshot.explain(view.indexes[0].id, analyze, &name))
}

fn check_verifiable(view: &Relation, query: &Query, version: &Version) -> Result<()> {
    if view.upkeep.keeps_windows || query.aggregates().any(AggregateCall::has_memory) {
        return Err(Error::unsupported(
            "verifying a view that deduplicates, or keeps windows whose rows expire,",
        )
        .with_detail(
            "Its rows follow from what its tables held, and not only from what they hold.",
        ));
    }
    if connectors::backlog(view, version).is_some() {
        let message = format!("materialized view {} is waiting for a model", view.name);
        return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
            .with_hint("REFRESH MATERIALIZED VIEW returns when it has caught up."));
    }
    Ok(())
}

fn lines(lines: Vec<String>) -> Batch {
    let rows = lines.len();
    Batch::new(vec![Value::collect(&Type::Text, lines.into_iter().map(Value::Text))], rows)
}

impl Context<'_> {
    pub(super) fn explain(
        &self,
        query: &Query,
        analyze: bool,
        source: QueryInput,
    ) -> Result<Batch> {
        // The plan shows the values of parameters.
        let mut resolved = query.clone();
        resolved.resolve(&source.environment.context())?;
        let executable = freshet_executor::compile(&resolved, &source.version.catalog)?;
        let breadth = self.settings.search_breadth;
        let mut plan = executable.explain(source.snapshot, source.environment, breadth)?;
        if analyze {
            let (start, mut rows) = (Instant::now(), 0);
            for batch in self.run(query, source)? {
                self.interrupt.check()?;
                rows += batch?.rows;
            }
            plan.push(format!("Rows: {rows}"));
            plan.push(format!("Execution Time: {:.3} ms", start.elapsed().as_secs_f64() * 1e3));
        }
        Ok(lines(plan))
    }

    /// Subtracts what the executor computes from what the view holds. Rows are compared in their
    /// exact representation, so a different spelling of a value is a difference.
    pub(super) fn verify(
        &mut self,
        QueryInput { version, environment, .. }: QueryInput,
        view: Oid,
    ) -> Result<Batch> {
        let view = version.catalog.relation(view);
        let RelationKind::MaterializedView(query) = &view.kind else {
            unreachable!("only a materialized view is verified")
        };
        let query = query.get()?;
        check_verifiable(view, query, version)?;
        let mut query = self.optimize(query.clone(), version)?;
        if view.upkeep.emits_on_close {
            query = lower::closed_windows(query, &version.catalog, &version.snapshot)?;
        }
        let read = query.relations().into_iter().chain([view.oid]);
        let snapshot = self.transaction.snapshot(version, read)?;
        self.check_concealed_error(view, &version.catalog, &snapshot)?;
        let id = view.indexes[0].id;
        let mut difference =
            match (self.recompute(&query, version, &snapshot, environment), snapshot.error(id)) {
                (Ok(retractions), None) => retractions,
                (_, Some(error)) if error.code() == SqlState::UNIQUE_VIOLATION => {
                    return Err(error);
                }
                (Ok(_), Some(error)) => {
                    return Err(error.with_context("the view fails, but its query does not"));
                }
                (Err(error), None) => return Err(error.with_context("recomputing the view")),
                (Err(_), Some(error)) => return Err(error),
            };
        let cells: Vec<_> = view.visible().map(|(at, _)| view.cell(at)).collect();
        for entry in snapshot.index(id).whole()?.scan() {
            let shown = row::cells(entry.row).take(cells.len()).map(<[u8]>::len).sum();
            difference.push(&entry.row[..shown], &[], entry.weight);
        }
        let difference = difference.finish();
        let weights = difference.iter().map(|entry| Value::Int(entry.weight));
        let mut columns = vec![Value::collect(&Type::Int8, weights)];
        let rows: Vec<&[u8]> = difference.iter().map(|entry| entry.key).collect();
        columns.extend(row::decode(&rows, &cells));
        Ok(Batch::new(columns, rows.len()))
    }

    /// A retraction of each row of the query, with the row as its key.
    fn recompute(
        &self,
        query: &Query,
        version: &Version,
        snapshot: &Snapshot,
        environment: &Environment,
    ) -> Result<RunBuilder> {
        let mut retractions = RunBuilder::new(0);
        let executable = freshet_executor::compile_as_view(query, &version.catalog)?;
        for batch in executable.open(snapshot, environment, 0) {
            self.interrupt.check()?;
            let batch = batch?;
            row::encode(&batch.columns, batch.rows)
                .iter()
                .for_each(|row| retractions.push(row, &[], -1));
        }
        Ok(retractions)
    }
}
