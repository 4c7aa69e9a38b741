//! Planning a scan: the indexes that its filter or the wished order could use.

use std::sync::Arc;

use freshet_expr::Expr;
use freshet_sql::catalog::{Oid, Relation};
use freshet_sql::plan::{Column, ColumnId, columns_of};
use freshet_types::key::Order;
use freshet_types::row::Cell;
use freshet_types::{Error, Result};

use super::computed::{self, Conditions};
use super::{Planned, Planner, Wish};
use crate::access::{Constraint, Path, Paths, Sorted};
use crate::node::Node;
use crate::operators::scan::Scan;
use crate::sortedness::Sortedness;

/// An `OR` with more alternatives is not taken apart.
const MAX_ALTERNATIVES: usize = 16;

/// A scan's columns, each with its position among the relation's attributes.
struct Layout<'a> {
    relation: &'a Relation,
    columns: Vec<(usize, &'a Column)>,
}

impl Layout<'_> {
    fn position(&self, id: ColumnId) -> Option<usize> {
        self.columns.iter().find(|(_, column)| column.id == id).map(|(position, _)| *position)
    }

    /// The conjuncts that read only this scan's columns, over the cells that are read.
    fn conjuncts(&self, predicate: &Expr, cells: &[Cell]) -> Vec<Expr> {
        let is_own = |conjunct: &&Expr| {
            columns_of([*conjunct]).iter().all(|id| self.position(*id).is_some())
        };
        let mut conjuncts: Vec<_> =
            predicate.conjuncts().into_iter().filter(is_own).cloned().collect();
        for conjunct in &mut conjuncts {
            conjunct.replace_columns(&mut |id, ty| {
                let position = self.position(id)?;
                Some(Expr::Column(
                    cells.partition_point(|cell| cell.position < position),
                    ty.clone(),
                ))
            });
        }
        conjuncts
    }

    /// An expression of an index, over the scan's columns. `None` if the scan lacks one.
    fn rename(&self, mut expr: Expr) -> Option<Expr> {
        let mut is_whole = true;
        expr.replace_columns(&mut |position, _| {
            let column = self.columns.iter().find(|(other, _)| *other == position);
            is_whole &= column.is_some();
            column.map(|(_, column)| column.expr())
        });
        expr.fold_constants();
        is_whole.then_some(expr)
    }

    /// What a filter says of the leading parts of an index's key.
    fn constraints(
        &self,
        index: usize,
        filter: &Expr,
        conditions: &mut Conditions,
    ) -> Vec<Constraint> {
        let parts = self.relation.indexes[index].parts(self.relation);
        let constraint = |(part, order)| match self.rename(part)? {
            Expr::Column(id, ty) => Constraint::new(filter, &Column::new(id, ty), order),
            part => {
                let (filter, column) = computed::as_column(filter, &part, conditions);
                Constraint::new(&filter, &column, order)
            }
        };
        parts.into_iter().map_while(constraint).collect()
    }

    /// `alternatives` are filters, of which a row that passes `filter` passes one. `None` if the index
    /// may lack such a row, or has no order.
    fn path(
        &self,
        index: usize,
        filter: &Expr,
        alternatives: &[Expr],
        wish: &Wish,
    ) -> Option<Path> {
        let (definition, mut conditions) = (&self.relation.indexes[index], Conditions::new());
        if definition.hnsw.is_some() {
            return None;
        }
        if let Some(predicate) = definition.predicate()
            && !computed::implies(filter, &self.rename(predicate.clone())?, &mut conditions)
        {
            return None;
        }
        let constraints = self.constraints(index, filter, &mut conditions);
        let mut alternatives: Vec<_> =
            alternatives.iter().map(|it| self.constraints(index, it, &mut conditions)).collect();
        if alternatives.iter().any(Vec::is_empty)
            || alternatives.iter().all(|it| it.len() <= constraints.len())
        {
            alternatives.clear();
        }
        let order = |fixed: usize| {
            let follows = |backward| Some((backward, self.follows(index, fixed, wish, backward)?));
            follows(false).or_else(|| follows(true)).unwrap_or((false, Sorted::No))
        };
        let orders = (0..=constraints.len()).map(order).collect();
        Some(Path { index, conditions, constraints, alternatives, orders })
    }

    /// The paths that narrow the rows, or that give the wished order.
    fn useful_paths(
        &self,
        filter: &Expr,
        alternatives: &[Expr],
        wish: &Wish,
    ) -> impl Iterator<Item = Path> {
        let indexes = 0..self.relation.indexes.len();
        indexes.filter_map(move |index| self.path(index, filter, alternatives, wish)).filter(
            |path| {
                !path.constraints.is_empty()
                    || !path.alternatives.is_empty()
                    || self.relation.indexes[path.index].predicate().is_some()
                    || !wish.is_empty() && path.orders[0].1 != Sorted::No
            },
        )
    }

    /// For each alternative, the paths that answer it, if each has some and they are not all one index's.
    fn union(&self, alternatives: &[Expr]) -> Vec<Vec<Path>> {
        let paths: Vec<Vec<_>> =
            alternatives.iter().map(|it| self.useful_paths(it, &[], &[]).collect()).collect();
        let mut indexes = paths.iter().flatten().map(|path| path.index);
        let has_several = indexes.next().is_some_and(|first| indexes.any(|other| other != first));
        let is_possible =
            !self.relation.indexes[0].key.is_empty() && !paths.iter().any(Vec::is_empty);
        if has_several && is_possible { paths } else { Vec::new() }
    }

    /// Whether an index gives the wished order, when its first `fixed` parts do not vary.
    fn follows(&self, index: usize, fixed: usize, wish: &Wish, backward: bool) -> Option<Sorted> {
        let index = &self.relation.indexes[index];
        let position = |(part, order)| match part {
            Expr::Column(position, _) => (Some(position), order),
            _ => (None, order),
        };
        let key: Vec<_> = index.parts(self.relation).into_iter().map(position).collect();
        let never_null = |position: usize| self.relation.attributes[position].not_null;
        let unique =
            index.unique && key.iter().all(|(position, _)| position.is_some_and(never_null));
        let mut given = fixed;
        for (id, wished) in wish {
            let position = self.position(*id)?;
            if key[..given].iter().any(|(other, _)| *other == Some(position)) {
                continue;
            }
            let Some((next, Order { descending, nulls_first })) = key.get(given) else {
                return unique.then_some(Sorted::Strictly);
            };
            let nulls_agree =
                never_null(position) || (nulls_first ^ backward) == wished.nulls_first;
            if *next != Some(position)
                || (descending ^ backward) != wished.descending
                || !nulls_agree
            {
                return None;
            }
            given += 1;
        }
        Some(if unique && given == key.len() { Sorted::Strictly } else { Sorted::WithTies })
    }
}

/// The filter with its first `OR` replaced by each alternative in turn.
fn alternatives(filter: &Expr) -> Vec<Expr> {
    let conjuncts = filter.conjuncts();
    let Some(at) = conjuncts.iter().position(|it| matches!(it, Expr::Or(_))) else {
        return Vec::new();
    };
    let mut others = conjuncts.clone();
    let own = disjuncts(others.remove(at), 0).unwrap_or_default();
    let with_others = |own: Vec<&Expr>| Expr::and(others.iter().copied().chain(own).cloned());
    own.into_iter().map(with_others).collect()
}

/// The condition as alternatives that are each a list of conjuncts, unless those are too many.
fn disjuncts(condition: &Expr, depth: usize) -> Option<Vec<Vec<&Expr>>> {
    let mut all = Vec::new();
    match condition {
        Expr::Or(operands) if depth < MAX_ALTERNATIVES => {
            for operand in operands {
                all.extend(disjuncts(operand, depth + 1)?);
                (all.len() <= MAX_ALTERNATIVES).then_some(())?;
            }
        }
        Expr::And(operands) if depth < MAX_ALTERNATIVES => {
            all.push(Vec::new());
            for operand in operands {
                let own = disjuncts(operand, depth + 1)?;
                let pairs = all
                    .iter()
                    .flat_map(|one| own.iter().map(move |other| [&one[..], other].concat()));
                all = pairs.collect();
                (all.len() <= MAX_ALTERNATIVES).then_some(())?;
            }
        }
        other => all.push(vec![other]),
    }
    Some(all)
}

impl Planner<'_> {
    pub(super) fn scan(
        &mut self,
        relation: Oid,
        columns: &[(u32, Column)],
        predicate: Option<&Expr>,
        wish: &Wish,
    ) -> Result<Planned> {
        let relation = self.catalog.relation(relation);
        let mut layout = Layout { relation, columns: Vec::with_capacity(columns.len()) };
        for (id, column) in columns {
            let position = relation.attributes.iter().position(|attribute| attribute.id == *id);
            let missing = || Error::internal(format!("{} has no attribute {id}", relation.name));
            layout.columns.push((position.ok_or_else(missing)?, column));
        }
        layout.columns.sort_by_key(|(position, _)| *position);

        let everything = Expr::bool(true);
        let filter = predicate.unwrap_or(&everything);
        let alternatives = alternatives(filter);
        let mut paths: Vec<_> = layout.useful_paths(filter, &alternatives, wish).collect();
        if paths.first().is_none_or(|path| path.index != 0) {
            paths.splice(..0, layout.path(0, filter, &[], wish));
        }
        let read = layout.columns.iter().map(|(position, _)| *position).collect();
        let may_stop = self.is_under_limit || !wish.is_empty();
        let paths = Arc::new(Paths {
            slot: self.slots.scans,
            relation: relation.clone(),
            read,
            may_stop,
            paths,
            alternatives: layout.union(&alternatives),
        });
        self.slots.scans += 1;
        self.last_scan = Some(paths.clone());
        let sorted = match wish {
            [] => Sortedness::Known(Sorted::WithTies),
            _ => Sortedness::of_scan(&paths),
        };

        let mut cells: Vec<_> = layout.columns.iter().map(|(at, _)| relation.cell(*at)).collect();
        cells.dedup_by_key(|cell| cell.position);
        let types: Vec<_> = cells.iter().map(|cell| cell.ty.clone()).collect();
        let cell = |position: usize| cells.partition_point(|cell| cell.position < position);
        let exprs =
            layout.columns.iter().map(|(at, column)| Expr::Column(cell(*at), column.ty.clone()));
        let exprs = exprs.collect();
        let ids: Vec<_> = layout.columns.iter().map(|(_, column)| column.id).collect();
        let scan = Scan {
            paths,
            conjuncts: predicate.map(|it| layout.conjuncts(it, &cells)).unwrap_or_default(),
            cells: cells.into(),
            search: self.search.take(),
        };
        let read = Planned::leaf(Node::new(types.clone(), scan), ids[..types.len()].to_vec());
        Ok(Planned { sorted, ..read.project(exprs, ids) })
    }
}
