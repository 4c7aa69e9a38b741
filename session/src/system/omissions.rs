//! What a dump of the database cannot hold, since PostgreSQL's catalogs have no place for it.

use freshet_database::version::Version;
use freshet_sql::catalog::{Relation, RelationKind};

/// The most objects that one warning names.
const MAX_NAMED: usize = 10;

type Test<'a> = &'a dyn Fn(&Relation) -> bool;

/// One sentence for each kind of thing that the database has and a dump would lack.
pub fn omissions(version: &Version) -> Vec<String> {
    let catalog = &version.catalog;
    let has_late_rows = |table: &Relation| {
        table.late_rows().is_some_and(|id| version.snapshot.estimated_rows(id) > 0)
    };
    let kinds: [(&str, Test); 8] = [
        ("secrets", &|it| matches!(it.kind, RelationKind::Secret(_))),
        ("sources' connectors and positions, so each becomes a plain table", &Relation::is_source),
        ("sinks", &|it| matches!(it.kind, RelationKind::Sink { .. })),
        (
            "models and their answers, so the views that call them need them first",
            &Relation::is_model,
        ),
        ("any closed windows whose rows have expired", &|it| it.upkeep.keeps_windows),
        ("the state of deduplicate, so it starts again from the present rows", &has_memory),
        ("retained history", &|it| it.retain_history.is_some()),
        ("late rows", &has_late_rows),
    ];
    let mut warnings = Vec::new();
    for (what, is_concerned) in kinds {
        let mut concerned = catalog.relations().filter(|relation| is_concerned(relation));
        let mut names: Vec<String> =
            concerned.by_ref().take(MAX_NAMED).map(|it| catalog.describe(it.oid)).collect();
        let rest = concerned.count();
        names.extend((rest > 0).then(|| format!("{rest} more")));
        if !names.is_empty() {
            warnings.push(format!("a dump leaves out {what}: {}", names.join(", ")));
        }
    }
    warnings
}

/// Whether it is a materialized view whose rows depend on the commits that led to them.
pub fn has_memory(view: &Relation) -> bool {
    !view.upkeep.accepted.is_empty()
}
