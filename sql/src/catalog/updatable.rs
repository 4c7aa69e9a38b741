//! Which plain views can be written through: as in PostgreSQL, those with one row for each row of
//! one table, or of another such view.

use std::collections::HashMap;

use freshet_expr::Expr;

use super::{Catalog, Named, Relation, RelationKind};
use crate::parser::ast::{Body, FromItemKind, Offset, Query, Select};
use crate::parser::{Parser, parse_part};
use crate::plan::{ColumnId, Plan};

/// The way from a view to its table.
#[derive(Clone)]
pub struct Route<'a> {
    pub table: &'a Relation,
    /// The view and those below it, each with the place in its text where it names the next.
    pub views: Vec<(&'a Relation, Offset)>,
    /// For each column of the view, its position in the table, unless it is computed.
    pub positions: Vec<Option<usize>>,
}

impl Catalog {
    /// Fails with what the view has that rules out writing through it.
    pub fn route<'a>(&'a self, view: &'a Relation) -> Result<Route<'a>, &'static str> {
        const OTHER_SOURCE: &str = "a source other than one table or one updatable view";
        let RelationKind::View(query) = &view.kind else { return Err(OTHER_SOURCE) };
        let query = query.get().or(Err("a query that no longer binds"))?;
        let (mut views, mut table) = (Vec::new(), view);
        while let (RelationKind::View(_), Some(source)) = (&table.kind, &table.stored_query) {
            let syntax = parse_part(&source.sql.text, Parser::query).or(Err(OTHER_SOURCE))?;
            let at = sole_relation(plain_select(&syntax)?).ok_or(OTHER_SOURCE)?;
            let Some(Named::Object(next)) = source.sql.names.get(&at) else {
                return Err(OTHER_SOURCE);
            };
            views.push((table, at));
            table = self.get_relation(*next).ok_or(OTHER_SOURCE)?;
        }
        if table.kind != RelationKind::Table || table.is_source() {
            return Err(OTHER_SOURCE);
        }
        let attributes = attributes_shown(&query.plan)?;
        let position = |id: u32| table.visible().find(|(_, it)| it.id == id).map(|(at, _)| at);
        let positions =
            query.output.iter().map(|(_, column)| position(*attributes.get(&column.id)?));
        Ok(Route { table, views, positions: positions.collect() })
    }
}

fn plain_select(query: &Query) -> Result<&Select, &'static str> {
    match &query.body {
        _ if query.with.is_some() => Err("WITH"),
        _ if query.limit.is_some() || query.offset.is_some() => Err("LIMIT or OFFSET"),
        Body::Select(select) if select.distinct.is_some() => Err("DISTINCT"),
        Body::Select(select) if !select.groups.is_empty() || select.having.is_some() => {
            Err("GROUP BY or HAVING")
        }
        Body::Select(select) => Ok(select),
        _ => Err("VALUES or a set operation"),
    }
}

/// Where the one item of `FROM` is named, if it is a relation.
fn sole_relation(select: &Select) -> Option<Offset> {
    match &select.from[..] {
        [source] if let FromItemKind::Relation(name, None) = &source.kind => Some(name.at),
        _ => None,
    }
}

/// The columns of a view's plan that are attributes of its table, with the ids of those. A subquery
/// is the right side of a join, so the table is at the end of the first inputs.
#[recursive::recursive]
fn attributes_shown(plan: &Plan) -> Result<HashMap<ColumnId, u32>, &'static str> {
    match plan {
        Plan::Scan { columns, .. } => Ok(columns.iter().map(|(id, it)| (it.id, *id)).collect()),
        Plan::Project { input, columns } => {
            let below = attributes_shown(input)?;
            let shown = columns.iter().filter_map(|(id, expr)| match expr {
                Expr::Column(source, _) => Some((*id, *below.get(source)?)),
                _ => None,
            });
            Ok(shown.collect())
        }
        Plan::Filter { input, .. } | Plan::TopK { input, .. } | Plan::Join { left: input, .. } => {
            attributes_shown(input)
        }
        _ => Err("an aggregate, a window function or a set-returning function"),
    }
}
