//! `pg_statistic_ext`, and the functions that describe its objects.

use freshet_expr::quote_identifier as quote;
use freshet_sql::catalog::{Oid, Relation, Statistics};

use super::{Introspection, Row, row};

/// The oid of `pg_statistic_ext`.
pub const STATISTICS: Oid = 3381;

pub fn all(view: &Introspection) -> Vec<Row> {
    let describe = |(table, statistics): (&Relation, &Statistics)| {
        let keys: Vec<_> =
            statistics.columns.iter().map(|at| table.number(*at).to_string()).collect();
        let exprs = Some(view.statistics_exprs(table, statistics)).filter(|it| !it.is_empty());
        let kinds = statistics.kinds.chars().chain(exprs.as_ref().map(|_| 'e'));
        row![
            oid: statistics.oid, stxrelid: table.oid, stxname: &*statistics.name,
            stxnamespace: statistics.schema, stxowner: statistics.owner, stxkeys: keys.join(" "),
            stxstattarget: statistics.target, stxkind: kinds.collect::<Vec<_>>(),
            stxexprs: exprs.map(|exprs| exprs.join(", ")),
        ]
    };
    view.catalog().statistics().map(describe).collect()
}

impl Introspection {
    fn find_statistics(&self, oid: Oid) -> Option<(&Relation, &Statistics)> {
        self.catalog().statistics().find(|(_, statistics)| statistics.oid == oid)
    }

    fn statistics_exprs(&self, table: &Relation, statistics: &Statistics) -> Vec<String> {
        statistics.exprs.iter().map(|sql| self.speller().over_row(sql, table)).collect()
    }

    /// The list after `ON`.
    pub(super) fn statistics_parts(&self, oid: Oid) -> Option<String> {
        let (table, statistics) = self.find_statistics(oid)?;
        let columns = statistics.columns.iter().map(|at| quote(&table.attributes[*at].name).into());
        let parts: Vec<String> = columns.chain(self.statistics_exprs(table, statistics)).collect();
        Some(parts.join(", "))
    }

    pub(super) fn statistics_definition(&self, oid: Oid) -> Option<String> {
        let (table, statistics) = self.find_statistics(oid)?;
        let kinds =
            Statistics::KINDS.iter().filter(|(_, letter)| statistics.kinds.contains(*letter));
        let kinds: Vec<&str> = kinds.map(|(name, _)| *name).collect();
        let is_default = kinds.is_empty() || kinds.len() == Statistics::KINDS.len();
        Some(format!(
            "CREATE STATISTICS {}.{}{} ON {} FROM {}",
            quote(self.object_name(statistics.schema)?),
            quote(&statistics.name),
            if is_default { String::new() } else { format!(" ({})", kinds.join(", ")) },
            self.statistics_parts(oid)?,
            self.speller().name_in(table.schema, &table.name),
        ))
    }

    pub(super) fn are_statistics_visible(&self, oid: Oid) -> Option<bool> {
        let (catalog, (_, statistics)) = (self.catalog(), self.find_statistics(oid)?);
        let mut schemas = catalog.searched(self.speller().search_path);
        let found = schemas.find_map(|schema| catalog.find_statistics(schema, &statistics.name));
        Some(found.is_some_and(|(_, found)| found.oid == oid))
    }
}
