//! Turns an optimised logical plan into operators, with the indexes that each scan may use.

mod aggregate;
mod computed;
mod join;
mod nested;
mod order;
mod scan;
mod search;

use std::sync::Arc;

use freshet_expr::Expr;
use freshet_sql::plan::{Column, ColumnId};
use freshet_sql::{Catalog, Plan};
use freshet_types::key::Order;
use freshet_types::{Error, Result, Type};
use hashbrown::HashMap;

use crate::access::{Paths, Sorted};
use crate::execution::Slots;
use crate::keys;
use crate::node::Node;
use crate::operators::apply::Apply;
use crate::operators::expand::{Expand, Repeat};
use crate::operators::recursive::Recursive;
use crate::operators::rounds::WorkingTable;
use crate::operators::rows::{Filter, Project, Union, Values};
use crate::operators::search::Search;
use crate::operators::shared::Shared;
use crate::sortedness::Sortedness;

/// Which rows a `LIMIT` without an order keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unordered {
    /// Those that come first, so that it can stop early.
    First,
    /// Those that break the tie among all rows, as in a view.
    Least,
}

pub struct Planner<'a> {
    catalog: &'a Catalog,
    unordered: Unordered,
    slots: Slots,
    /// For the scan that is planned next.
    search: Option<Search>,
    /// The reader of what is being planned may want only its first rows.
    is_under_limit: bool,
    /// Filters leave each aggregate of what is being planned one group.
    has_one_group: bool,
    /// The scan that was planned last.
    last_scan: Option<Arc<Paths>>,
    shared: HashMap<usize, Planned>,
}

/// An order that a reader would like, by column id.
type Wish = [(ColumnId, Order)];

/// An operator, and what the planner knows of its rows.
#[derive(Clone)]
struct Planned {
    node: Node,
    /// The id of each column.
    ids: Vec<ColumnId>,
    sorted: Sortedness,
    /// The working tables that it reads, of operators above it.
    rounds: Vec<usize>,
}

impl Planned {
    fn leaf(node: Node, ids: Vec<ColumnId>) -> Self {
        Self { node, ids, sorted: Sortedness::NO, rounds: Vec::new() }
    }

    /// `node`, which reads this and keeps no order.
    fn under(self, node: Node, ids: Vec<ColumnId>) -> Self {
        Self { node, ids, sorted: Sortedness::NO, rounds: self.rounds }
    }

    fn position(&self, id: ColumnId) -> Result<usize> {
        position(&self.ids, id)
    }

    fn bind(&self, expr: &Expr) -> Result<Expr> {
        let mut expr = expr.clone();
        bind(&self.ids, [&mut expr])?;
        Ok(expr)
    }

    fn column(&self, position: usize) -> Expr {
        Expr::Column(position, self.node.types[position].clone())
    }

    fn filter(self, predicate: &Expr) -> Result<Self> {
        let filter = Filter::new(self.node.clone(), self.bind(predicate)?);
        Ok(Self { node: Node::new(self.node.types, filter), ..self })
    }

    /// Exactly `columns`, which are bound already, under new ids.
    fn project(self, columns: Vec<Expr>, ids: Vec<ColumnId>) -> Self {
        let in_place =
            |(at, expr): (usize, &Expr)| matches!(expr, Expr::Column(from, _) if *from == at);
        if columns.len() == self.ids.len() && columns.iter().enumerate().all(in_place) {
            return Self { ids, ..self };
        }
        let types: Vec<Type> = columns.iter().map(Expr::ty).collect();
        Self { node: Node::new(types, Project::new(self.node, columns)), ids, ..self }
    }

    /// Exactly the columns with these ids.
    fn select(self, ids: Vec<ColumnId>) -> Result<Self> {
        let columns = ids.iter().map(|id| Ok(self.column(self.position(*id)?)));
        let columns = columns.collect::<Result<_>>()?;
        Ok(self.project(columns, ids))
    }

    /// Keeps tied rows in their present order if the next operator has effects, since sorting them afterwards
    /// would make calls for rows that nobody has asked for.
    fn settle_ties(&mut self, wish: &Wish, has_effects: impl FnOnce() -> bool) {
        if !wish.is_empty() && has_effects() {
            self.sorted = self.sorted.map(|sorted| match sorted {
                Sorted::No => Sorted::No,
                _ => Sorted::Strictly,
            });
        }
    }

    /// The types of this, then `more`.
    fn types_and(&self, more: impl IntoIterator<Item = Type>) -> Vec<Type> {
        self.node.types.iter().cloned().chain(more).collect()
    }
}

fn position(ids: &[ColumnId], id: ColumnId) -> Result<usize> {
    let position = ids.iter().position(|other| *other == id);
    position.ok_or_else(|| Error::internal(format!("column {id} is not in its operator's input")))
}

/// Renames columns from their ids to their positions among `ids`.
fn bind<'a>(ids: &[ColumnId], exprs: impl IntoIterator<Item = &'a mut Expr>) -> Result<()> {
    let mut outcome = Ok(());
    for expr in exprs {
        expr.replace_columns(&mut |id, ty| {
            let found = position(ids, id).map_err(|error| outcome = Err(error));
            Some(Expr::Column(found.ok()?, ty.clone()))
        });
    }
    outcome
}

fn ids_of(columns: &[Column]) -> Vec<ColumnId> {
    columns.iter().map(|column| column.id).collect()
}

fn types_of(columns: &[Column]) -> Arc<[Type]> {
    columns.iter().map(|column| column.ty.clone()).collect()
}

impl<'a> Planner<'a> {
    pub fn new(catalog: &'a Catalog, unordered: Unordered) -> Self {
        Self {
            catalog,
            unordered,
            slots: Slots::default(),
            search: None,
            is_under_limit: false,
            has_one_group: false,
            last_scan: None,
            shared: HashMap::new(),
        }
    }

    pub fn under_limit(self) -> Self {
        Self { is_under_limit: true, ..self }
    }

    fn with_limit<T>(&mut self, is_under_limit: bool, plan: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.is_under_limit, is_under_limit);
        let planned = plan(self);
        self.is_under_limit = outer;
        planned
    }

    /// Plans `plan`, in the order of `wish` if that costs nothing.
    #[recursive::recursive]
    fn plan(&mut self, plan: &Plan, wish: &Wish) -> Result<Planned> {
        match plan {
            Plan::Scan { relation, columns } => self.scan(*relation, columns, None, wish),
            Plan::Values { columns, rows } => {
                let values = Values { types: types_of(columns), rows: rows.clone() };
                let sorted = if rows.len() > 1 { Sorted::No } else { Sorted::Strictly };
                let node = Node::new(values.types.clone(), values);
                Ok(Planned {
                    sorted: Sortedness::Known(sorted),
                    ..Planned::leaf(node, ids_of(columns))
                })
            }
            Plan::Filter { input, predicate } => self.filter(input, predicate, wish),
            Plan::Project { input, columns } => {
                let beneath = |(id, order): &(ColumnId, Order)| {
                    let (_, expr) = columns.iter().find(|(column, _)| column == id)?;
                    Some((keys::same_key_column(expr)?, *order))
                };
                let passed: Option<Vec<_>> = wish.iter().map(beneath).collect();
                let mut input = self.plan(input, passed.as_deref().unwrap_or_default())?;
                if passed.is_none() {
                    input.sorted = Sortedness::NO;
                }
                input.settle_ties(wish, || columns.iter().any(|(_, expr)| expr.has_effects()));
                let exprs =
                    columns.iter().map(|(_, expr)| input.bind(expr)).collect::<Result<_>>()?;
                Ok(input.project(exprs, columns.iter().map(|(id, _)| *id).collect()))
            }
            Plan::Join { kind, left, right, condition } => {
                self.join(kind, left, right, condition, wish)
            }
            Plan::Aggregate { input, keys, calls } => self.aggregate(input, keys, calls, wish),
            Plan::Window { input, partition, order, calls } => {
                self.window(input, partition, order, calls)
            }
            Plan::TopK { input, partition, order, offset, limit, with_ties } => {
                let cut = self.cut(offset.clone(), limit.clone(), *with_ties);
                self.top_k(input, partition, order, cut, wish)
            }
            Plan::Union { columns, inputs } => {
                let (mut nodes, mut rounds) = (Vec::new(), Vec::new());
                for (input, ids) in inputs {
                    let input = self.plan(input, &[])?.select(ids.clone())?;
                    nodes.push(input.node);
                    rounds.extend(input.rounds);
                }
                let node = Node::new(types_of(columns), Union { inputs: nodes });
                Ok(Planned { rounds, ..Planned::leaf(node, ids_of(columns)) })
            }
            Plan::Repeat { input, count } => {
                let input = self.plan(input, &[])?;
                let repeat = Repeat { count: input.bind(count)?, input: input.node.clone() };
                let (node, ids) = (Node::new(input.node.types.clone(), repeat), input.ids.clone());
                Ok(input.under(node, ids))
            }
            Plan::Expand { input, calls, ordinality } => {
                let input = self.plan(input, &[])?;
                let added = calls.iter().flat_map(|(_, ids)| ids).chain(ordinality);
                let ids = input.ids.iter().chain(added).copied().collect();
                let mut calls: Vec<_> = calls.iter().map(|(call, _)| call.clone()).collect();
                bind(&input.ids, calls.iter_mut().flat_map(|call| call.exprs_mut()))?;
                let added = calls.iter().flat_map(|call| call.columns.iter().cloned());
                let types = input.types_and(added.chain(ordinality.map(|_| Type::Int8)));
                let expand = Expand::new(input.node.clone(), calls, ordinality.is_some());
                Ok(input.under(Node::new(types, expand), ids))
            }
            Plan::Shared { id, plan, columns } => {
                if !self.shared.contains_key(id) {
                    let shared = share(self.plan(plan, &[])?);
                    self.shared.insert(*id, shared);
                }
                let inner = columns.iter().map(|(inner, _)| *inner).collect();
                let ids = columns.iter().map(|(_, column)| column.id).collect();
                Ok(Planned { ids, ..self.shared[id].clone().select(inner)? })
            }
            Plan::Recursive { id, columns, seed, step, distinct } => {
                let seed = self.plan(&seed.0, &[])?.select(seed.1.clone())?;
                let step = self.plan(&step.0, &[])?.select(step.1.clone())?;
                let mut rounds = [seed.rounds, step.rounds].concat();
                rounds.retain(|round| round != id);
                let recursive =
                    Recursive { id: *id, seed: seed.node, step: step.node, distinct: *distinct };
                let node = Node::new(types_of(columns), recursive);
                Ok(Planned { rounds, ..Planned::leaf(node, ids_of(columns)) })
            }
            Plan::Apply { id, columns, input, body } => self.apply(*id, columns, input, body, wish),
            Plan::WorkingTable { id, columns } => {
                let node = Node::new(types_of(columns), WorkingTable(*id));
                Ok(Planned { rounds: vec![*id], ..Planned::leaf(node, ids_of(columns)) })
            }
        }
    }

    fn apply(
        &mut self,
        id: usize,
        columns: &[Column],
        (input, read): &(Box<Plan>, Vec<ColumnId>),
        (body, shown): &(Box<Plan>, Vec<ColumnId>),
        wish: &Wish,
    ) -> Result<Planned> {
        let beneath = |(id, order): &(ColumnId, Order)| {
            Some((*read.get(columns.iter().position(|column| column.id == *id)?)?, *order))
        };
        let passed: Vec<_> = wish.iter().map(beneath).collect::<Option<_>>().unwrap_or_default();
        let is_row_by_row = body.has_effects() || !passed.is_empty() && input.has_effects();
        let passed = if is_row_by_row { passed } else { Vec::new() };
        let mut input = self.plan(input, &passed)?.select(read.clone())?;
        if passed.is_empty() {
            input.sorted = Sortedness::NO;
        }
        input.settle_ties(&passed, || true);
        let body = self.plan(body, &[])?.select(shown.clone())?;
        let mut rounds = [input.rounds, body.rounds].concat();
        rounds.retain(|round| *round != id);
        let apply = Apply { id, input: input.node, body: body.node, is_row_by_row };
        let node = Node::new(types_of(columns), apply);
        Ok(Planned { node, ids: ids_of(columns), sorted: input.sorted, rounds })
    }

    fn filter(&mut self, input: &Plan, predicate: &Expr, wish: &Wish) -> Result<Planned> {
        let input = match input {
            Plan::Scan { relation, columns } => {
                self.scan(*relation, columns, Some(predicate), wish)
            }
            input => self.plan(input, wish),
        };
        let mut input = input?;
        input.settle_ties(wish, || predicate.has_effects());
        input.filter(predicate)
    }
}

/// `input`, computed once for all its readers, or once a round if it reads a working table.
fn share(mut input: Planned) -> Planned {
    input.rounds.sort_unstable();
    input.rounds.dedup();
    let shared = Shared { input: input.node.clone(), is_per_round: !input.rounds.is_empty() };
    let (node, ids) = (Node::new(input.node.types.clone(), shared), input.ids.clone());
    input.under(node, ids)
}
