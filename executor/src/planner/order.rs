//! Planning what needs its rows in order: the final `ORDER BY`, limits and windows. An index that
//! has the order spares the sort.

use std::sync::Arc;

use freshet_expr::{Expr, SortKey, WindowCall};
use freshet_sql::plan::ColumnId;
use freshet_sql::{Plan, Query};
use freshet_types::Result;
use freshet_types::key::Order;

use super::{Planned, Planner, Unordered, Wish, bind};
use crate::access::Sorted;
use crate::execution::{Counts, Slots};
use crate::keys::KeyColumn;
use crate::node::Node;
use crate::operators::limit::Limit;
use crate::operators::sort::{Sort, Sorter};
use crate::operators::window::Window;
use crate::sortedness::Sortedness;

/// The id of a column that only holds a sort key.
const UNNAMED: ColumnId = ColumnId::MAX;

/// The rows that a limit keeps.
pub(super) struct Cut {
    counts: Arc<Counts>,
    with_ties: bool,
}

impl Cut {
    pub(super) fn apply(
        &self,
        input: Planned,
        partition: &[KeyColumn],
        order: &[KeyColumn],
    ) -> Planned {
        let limit = Limit {
            input: input.node.clone(),
            partition: partition.to_vec(),
            counts: self.counts.clone(),
            ties: self.with_ties.then(|| order.to_vec()),
        };
        Planned { node: Node::new(input.node.types.clone(), limit), ..input }
    }
}

/// A partition's terms, then an order's.
fn terms<'a>(partition: &'a [Expr], order: &'a [SortKey]) -> Vec<(&'a Expr, Order)> {
    let partition = partition.iter().map(|expr| (expr, Order::ASC));
    partition.chain(order.iter().map(|key| (&key.expr, key.order))).collect()
}

/// Empty unless every term is a plain column.
fn wish_for(terms: &[(&Expr, Order)]) -> Vec<(ColumnId, Order)> {
    let column = |(expr, order): &(&Expr, Order)| match expr {
        Expr::Column(id, _) => Some((*id, *order)),
        _ => None,
    };
    terms.iter().map(column).collect::<Option<_>>().unwrap_or_default()
}

/// Sorts `input`, unless it is in order already.
fn sort(
    input: Planned,
    key: &[KeyColumn],
    ties: [Vec<usize>; 2],
    fetch: Option<&Arc<Counts>>,
) -> Planned {
    let no_ties = ties.iter().all(Vec::is_empty);
    let is_in_order = |sorted: Sorted| {
        sorted == Sorted::Strictly || no_ties && (sorted == Sorted::WithTies || key.is_empty())
    };
    let node = input.sorted.switch(|sorted| {
        if is_in_order(sorted) {
            return input.node.clone();
        }
        let ([tie_values, tie_bytes], presorted) = (ties.clone(), sorted == Sorted::WithTies);
        let (key, fetch) = (key.to_vec(), fetch.filter(|_| !presorted).cloned());
        let sorter = Sorter { types: input.node.types.clone(), key, tie_values, tie_bytes };
        let sort = Sort { input: input.node.clone(), sorter, fetch, presorted };
        Node::new(input.node.types.clone(), sort)
    });
    let sorted = input.sorted.map(|it| if is_in_order(it) { it } else { Sorted::WithTies });
    Planned { node, sorted, ..input }
}

/// Sorts `input` with its ties broken as the engine breaks them: by the values of its columns in
/// the order of their ids, then by their spellings.
fn sort_as_engine(input: Planned, key: &[KeyColumn], fetch: Option<&Arc<Counts>>) -> Planned {
    let mut columns: Vec<usize> =
        (0..input.ids.len()).filter(|at| input.ids[*at] != UNNAMED).collect();
    columns.sort_by_key(|at| input.ids[*at]);
    let values = columns.iter().filter(|at| key.iter().all(|(column, _)| column != *at));
    let spelled = columns.iter().filter(|at| input.node.types[**at].has_spellings());
    let ties = [values.copied().collect(), spelled.copied().collect()];
    sort(input, key, ties, fetch)
}

fn drop_unnamed(input: Planned) -> Planned {
    let named = (0..input.ids.len()).filter(|at| input.ids[*at] != UNNAMED);
    let (columns, ids) = named.map(|at| (input.column(at), input.ids[at])).unzip();
    input.project(columns, ids)
}

impl Planner<'_> {
    pub fn query(mut self, query: &Query) -> Result<(Node, Slots)> {
        let shown: Vec<ColumnId> = query.output.iter().map(|(_, column)| column.id).collect();
        let (mut rows, key) = self.keyed(&query.plan, &terms(&[], &query.order))?;
        if !key.is_empty() {
            let shown = shown.iter().map(|id| rows.position(*id)).collect::<Result<_>>()?;
            rows = sort(rows, &key, [Vec::new(), shown], None);
        }
        Ok((rows.select(shown)?.node, self.slots))
    }

    pub(super) fn cut(&mut self, offset: Expr, limit: Expr, with_ties: bool) -> Cut {
        let counts = Arc::new(Counts { slot: self.slots.counts, offset, limit });
        self.slots.counts += 1;
        Cut { counts, with_ties }
    }

    /// Plans `input` with a column for each term, and returns their positions.
    fn keyed(
        &mut self,
        input: &Plan,
        terms: &[(&Expr, Order)],
    ) -> Result<(Planned, Vec<KeyColumn>)> {
        let wish = wish_for(terms);
        let mut input = self.plan(input, &wish)?;
        if wish.is_empty() {
            input.sorted = Sortedness::NO;
        }
        let (mut added, mut key) = (Vec::new(), Vec::new());
        for (expr, order) in terms {
            let position = match input.bind(expr)? {
                Expr::Column(position, _) => position,
                expr => {
                    added.push(expr);
                    input.ids.len() + added.len() - 1
                }
            };
            key.push((position, *order));
        }
        if !added.is_empty() {
            let ids = [input.ids.clone(), vec![UNNAMED; added.len()]].concat();
            let columns = (0..input.ids.len()).map(|at| input.column(at)).chain(added).collect();
            input = input.project(columns, ids);
        }
        Ok((input, key))
    }

    pub(super) fn top_k(
        &mut self,
        input: &Plan,
        partition: &[Expr],
        order: &[SortKey],
        cut: Cut,
        wish: &Wish,
    ) -> Result<Planned> {
        let terms = terms(partition, order);
        let rows = Some(&cut.counts).filter(|_| partition.is_empty() && !cut.with_ties);
        self.search = rows.and_then(|counts| self.find_search(input, order, counts));
        let (mut input, key) =
            self.with_limit(partition.is_empty(), |it| it.keyed(input, &terms))?;
        if !key.is_empty() || self.unordered == Unordered::Least {
            input = sort_as_engine(input, &key, rows);
        }
        let (partition, order) = key.split_at(partition.len());
        let mut output = drop_unnamed(cut.apply(input, partition, order));
        let given = wish_for(&terms);
        if given != wish {
            output.sorted = Sortedness::Known(if given.starts_with(wish) {
                Sorted::WithTies
            } else {
                Sorted::No
            });
        }
        Ok(output)
    }

    pub(super) fn window(
        &mut self,
        input: &Plan,
        partition: &[Expr],
        order: &[SortKey],
        calls: &[(ColumnId, WindowCall)],
    ) -> Result<Planned> {
        let (input, key) =
            self.with_limit(false, |it| it.keyed(input, &terms(partition, order)))?;
        let input = sort_as_engine(input, &key, None);
        let ids = input.ids.iter().copied().chain(calls.iter().map(|(id, _)| *id)).collect();
        let mut calls: Vec<_> = calls.iter().map(|(_, call)| call.clone()).collect();
        bind(&input.ids, calls.iter_mut().flat_map(|call| call.exprs_mut()))?;
        let types = input.types_and(calls.iter().map(|call| call.ty.clone()));
        let (partition, order) = key.split_at(partition.len());
        let order =
            order.iter().map(|(at, order)| SortKey { expr: input.column(*at), order: *order });
        let window = Window {
            input: input.node.clone(),
            partition: partition.to_vec(),
            order: order.collect(),
            calls,
        };
        Ok(drop_unnamed(input.under(Node::new(types, window), ids)))
    }
}
