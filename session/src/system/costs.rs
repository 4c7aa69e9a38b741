//! `freshet.relations` and `freshet.stages`: what feeds what, and what each costs.

use foldhash::HashMap;
use freshet_database::monitor::named_indexes;
use freshet_engine::Cost;
use freshet_sql::catalog::{Oid, Relation, RelationKind};

use super::{Introspection, Row, row};

impl Introspection {
    /// Those that rows pass through. Only a materialized view has stages.
    fn with_stages(&self) -> Vec<(&Relation, Vec<Cost>)> {
        let named = named_indexes(self.catalog());
        let stages = |relation: &Relation| match relation.kind {
            RelationKind::MaterializedView(_) => {
                self.version.snapshot.costs(relation.indexes[0].id, &|id| named.contains(&id))
            }
            _ => Vec::new(),
        };
        let relations = self.catalog().relations().filter(|it| carries_rows(it));
        relations.map(|relation| (&**relation, stages(relation))).collect()
    }

    /// A function that reads tables stands for them.
    fn inputs(&self, relation: &Relation) -> Vec<Oid> {
        let (mut inputs, mut open) = (Vec::new(), vec![relation]);
        let mut seen = foldhash::HashSet::default();
        while let Some(reader) = open.pop().filter(|it| it.kind != RelationKind::Table) {
            let unseen = reader.dependencies.iter().filter(|oid| seen.insert(**oid));
            for read in unseen.filter_map(|oid| self.catalog().get_relation(*oid)) {
                inputs.extend(carries_rows(read).then_some(read.oid));
                open.extend(read.function().map(|_| &**read));
            }
        }
        inputs
    }
}

fn carries_rows(relation: &Relation) -> bool {
    relation.kind.is_stored()
        || matches!(relation.kind, RelationKind::View(_) | RelationKind::Sink { .. })
}

pub fn relations(view: &Introspection) -> Vec<Row> {
    let snapshot = &view.version.snapshot;
    let describe = |(relation, stages): (&Relation, Vec<Cost>)| {
        let own = relation.kind.is_stored().then(|| relation.indexes[0].id);
        let changes = match stages.last() {
            Some(last) => Some(last.rows_written),
            None => own.map(|id| view.database.monitor.changes(id)),
        };
        let seconds = stages.iter().map(|stage| stage.time.as_secs_f64()).reduce(|a, b| a + b);
        row![
            oid: relation.oid, schema: view.object_name(relation.schema), name: &*relation.name,
            kind: relation.noun(), inputs: view.inputs(relation),
            rows: own.map(|id| snapshot.estimated_rows(id) as i64),
            bytes: own.map(|id| snapshot.size_bytes(id) as i64),
            changes: changes.map(|count| count as i64), seconds: seconds,
        ]
    };
    view.with_stages().into_iter().map(describe).collect()
}

pub fn stages(view: &Introspection) -> Vec<Row> {
    let (all, mut users) = (view.with_stages(), HashMap::<_, i32>::default());
    for cost in all.iter().flat_map(|(_, stages)| stages) {
        *users.entry(cost.stage).or_default() += 1;
    }
    let describe = |relation: &Relation, (cost, number): (&Cost, i32)| {
        row![
            schema: view.object_name(relation.schema), view: &*relation.name, stage: number,
            operator: &*cost.operator, views: users[&cost.stage],
            rows: view.version.snapshot.estimated_rows(cost.stage) as i64, bytes: cost.bytes as i64,
            steps: cost.steps as i64, rows_read: cost.rows_read as i64,
            rows_written: cost.rows_written as i64, seconds: cost.time.as_secs_f64(),
        ]
    };
    let rows = all.iter().flat_map(|(relation, stages)| {
        stages.iter().zip(1..).map(|stage| describe(relation, stage))
    });
    rows.collect()
}
