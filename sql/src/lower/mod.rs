//! Optimises a logical plan, and lowers it to the stages that maintain it.
//!
//! Stateless operators grow a flow. A stateful one ends the flow in a stage, and what follows
//! reads that stage's index.

mod collection;
mod frontier;
mod index;
mod join;
mod nearest;
mod recursion;
mod rewrite;
mod seals;
mod stateful;

use std::collections::BTreeMap;

use collection::{Collection, Stored, Stream};
use freshet_engine::plan::{Arrange, Flow, Operator, Stage};
use freshet_engine::{IndexId, Program};
use freshet_expr::{Expr, SetCall};
use freshet_types::key::Order;
use freshet_types::{Error, Result, Type};
use frontier::Expiry;
pub use frontier::{Gate, closed_windows};
pub use index::index;
use seals::Changes;

use crate::catalog::{Accepted, Catalog, Closing, Oid, RelationIndex, Upkeep};
use crate::plan::{Column, ColumnId, ColumnSet, Ids, JoinKind, Plan, Query, columns_of};

/// The root's rows are the query's output, then `hidden`.
pub struct LoweredView {
    /// All that `root` reads.
    pub program: Program,
    pub root: Stage,
    /// The `ORDER BY`, or else columns that tell rows apart.
    pub key: Vec<(usize, Order)>,
    /// Sort keys that the view does not show.
    pub hidden: Vec<Type>,
    pub closing: Option<Closing>,
    pub accepted: Vec<Accepted>,
}

/// `rows` gives the size of each table and materialized view. A query without an order is kept
/// under `preferred_key`, if there is one. The stages are added to `program`.
pub fn view(
    query: Query,
    upkeep: &Upkeep,
    catalog: &Catalog,
    rows: &dyn Fn(Oid) -> u64,
    preferred_key: Option<&[(usize, Order)]>,
    program: Program,
) -> Result<LoweredView> {
    if upkeep.trails {
        check_trailing(&query, upkeep)?;
    }
    let mut catalog = catalog.clone();
    let rows = &|oid| if oid == rewrite::CLOCK_OID { 1 } else { rows(oid) };
    let query = &rewrite::for_upkeep(query, upkeep, &mut catalog, rows)?;
    let catalog = &catalog;
    let mut columns: Vec<Expr> = query.output.iter().map(|(_, column)| column.expr()).collect();
    let key: Vec<_> = match preferred_key {
        _ if !query.order.is_empty() => {
            query.order.iter().map(|key| (intern(&mut columns, &key.expr), key.order)).collect()
        }
        Some(key) => key.to_vec(),
        None => natural_key(query, catalog).into_iter().map(|at| (at, Order::ASC)).collect(),
    };
    let hidden = columns[query.output.len()..].iter().map(Expr::ty).collect();
    let is_timed = |oid: &Oid| catalog.relation(*oid).timing != Default::default();
    let mut lowering = Lowering {
        catalog,
        rows,
        ids: Ids::after(&query.plan),
        program,
        accepted: BTreeMap::new(),
        shared: BTreeMap::new(),
        working: Vec::new(),
        upkeep,
        shown: match query.plan {
            Plan::Aggregate { .. } => query.output.iter().map(|(_, column)| column.id).collect(),
            _ => Vec::new(),
        },
        changes: (!upkeep.trails && query.relations().iter().any(is_timed))
            .then(|| Changes::new(catalog, upkeep.emits_on_close)),
    };
    let mut stream = lowering.stream(&query.plan, &columns_of(&columns))?;
    let mut closing = None;
    if upkeep.emits_on_close {
        let (window, seal) = frontier::window_column(query, catalog)?;
        let column = query.output.iter().position(|(_, column)| column.id == window.id);
        closing = column.map(|column| Closing { column, lag: seal.lag });
        let frontier = lowering.frontier(&seal);
        stream = lowering.passed(stream.select(&columns_of(&columns)), window.id, frontier);
    }
    let input = stream.evaluate(&columns);
    let root = Stage::new(input, Operator::Arrange(Arrange::by(key.clone())));
    let mut accepted: Vec<Accepted> = Vec::new();
    for found in lowering.accepted.into_values() {
        if accepted.iter().all(|other| other.index != found.index) {
            accepted.push(found);
        }
    }
    Ok(LoweredView { program: lowering.program, root, key, hidden, closing, accepted })
}

fn check_trailing(query: &Query, upkeep: &Upkeep) -> Result<()> {
    let is_listed = |plan: &Plan| {
        matches!(plan, Plan::Values { .. }) && plan.exprs().into_iter().any(Expr::calls_model)
    };
    let construct = if upkeep.emits_on_close {
        "EMIT ON WINDOW CLOSE"
    } else if query.exprs().any(Expr::reads_clock) {
        "now()"
    } else if query.plan.all_operators().any(is_listed) {
        return Err(Error::unsupported("calling a model in the VALUES of a materialized view"));
    } else {
        return Ok(());
    };
    Err(Error::unsupported(format!("{construct} in a view that calls a model"))
        .with_hint("Put the two in separate views, one of which reads the other."))
}

/// Positions in the output: a unique key if one is shown, so that reads by it are seeks.
fn natural_key(query: &Query, catalog: &Catalog) -> Vec<usize> {
    let position = |id: &ColumnId| query.output.iter().position(|(_, column)| column.id == *id);
    let keys = query.plan.unique_keys(catalog);
    let shown = keys.iter().find_map(|key| key.iter().map(position).collect::<Option<Vec<_>>>());
    let mut key = shown.unwrap_or_else(|| (0..query.output.len().min(1)).collect());
    key.retain(|at| query.output[*at].1.ty.is_comparable());
    key.sort_unstable();
    key
}

/// The position of `expr` in `exprs`, to which it is added if it is new.
fn intern(exprs: &mut Vec<Expr>, expr: &Expr) -> usize {
    exprs.iter().position(|other| other == expr).unwrap_or_else(|| {
        exprs.push(expr.clone());
        exprs.len() - 1
    })
}

struct Lowering<'a> {
    catalog: &'a Catalog,
    rows: &'a dyn Fn(Oid) -> u64,
    ids: Ids,
    program: Program,
    shared: BTreeMap<usize, Stored>,
    /// The enclosing recursions, and what each calls its working table.
    working: Vec<(usize, IndexId)>,
    /// By the column that each `deduplicate` gives, which is the order of the query.
    accepted: BTreeMap<ColumnId, Accepted>,
    upkeep: &'a Upkeep,
    /// The view's columns, if its last operator is an aggregate.
    shown: Vec<ColumnId>,
    /// Only where a table says something of how it changes.
    changes: Option<Changes<'a>>,
}

impl Lowering<'_> {
    /// The plan's rows, with at least the `needed` columns.
    #[recursive::recursive]
    fn lower(&mut self, plan: &Plan, needed: &ColumnSet) -> Result<Collection> {
        let source = self.operator(plan, needed)?;
        let Some(gate) = self.upkeep.gate() else { return Ok(source) };
        Ok(match plan {
            Plan::Scan { .. } | Plan::Values { .. } => {
                self.gated(source.stream(needed), gate).into()
            }
            // Its one row is there before any input, and must wait like the rest.
            Plan::Aggregate { keys, .. } if keys.is_empty() => {
                let started = self.lower(&Plan::unit(), &ColumnSet::new())?;
                self.cross_join([source, started], needed).into()
            }
            _ => source,
        })
    }

    fn operator(&mut self, plan: &Plan, needed: &ColumnSet) -> Result<Collection> {
        Ok(match plan {
            Plan::Scan { relation, columns } => self.scan(*relation, columns).into(),
            Plan::Values { columns, rows } => {
                let types = columns.iter().map(|column| column.ty.clone()).collect();
                Stream::new(Flow::Constant { types, rows: rows.clone() }, columns.clone()).into()
            }
            _ if join::is_inner(plan) => self.inner_joins(plan, needed)?.into(),
            Plan::Join { kind: JoinKind::Single | JoinKind::Mark(_), .. } | Plan::Apply { .. } => {
                return Err(Error::internal("a subquery outlived the optimiser"));
            }
            Plan::Join { kind, left, right, condition } => {
                self.partial_join(kind, [left, right], condition, needed)?.into()
            }
            Plan::Filter { input, predicate } => {
                self.lower(input, &(needed | &columns_of([predicate])))?.filter(predicate, needed)
            }
            Plan::Project { input, columns } => {
                let columns: Vec<_> =
                    columns.iter().filter(|(id, _)| needed.contains(id)).cloned().collect();
                let read = columns_of(columns.iter().map(|(_, expr)| expr));
                self.lower(input, &read)?.project(&columns)
            }
            Plan::Repeat { input, count } => {
                let input = self.stream(input, &(needed | &columns_of([count])))?;
                let count = input.bind(count);
                input.map(|input| Flow::Repeat { input, count }).into()
            }
            Plan::Union { columns, inputs } => self.union(columns, inputs, needed)?.into(),
            Plan::Expand { input, calls, ordinality } => {
                self.expand(input, calls, *ordinality, needed)?.into()
            }
            Plan::Aggregate { input, keys, calls } => self.aggregate(input, keys, calls)?,
            Plan::TopK { input, partition, order, offset, limit, with_ties } => {
                self.top_k(input, partition, order, [offset, limit], *with_ties)?
            }
            Plan::Window { input, partition, order, calls } => {
                self.window(input, partition, order, calls)?
            }
            Plan::Shared { id, plan, columns } => {
                let renamed = columns.iter().map(|(inner, outer)| (outer.id, *inner));
                self.shared(*id, plan)?.rename(renamed).into()
            }
            Plan::Recursive { id, columns, seed, step, distinct } => {
                self.recursive(*id, columns, seed, step, *distinct)?.into()
            }
            Plan::WorkingTable { id, columns } => self.working_table(*id, columns)?.into(),
        })
    }

    fn stream(&mut self, plan: &Plan, needed: &ColumnSet) -> Result<Stream> {
        Ok(self.lower(plan, needed)?.stream(needed))
    }

    /// A flow of exactly these expressions over the plan's rows.
    fn evaluate(&mut self, plan: &Plan, exprs: &[Expr]) -> Result<Flow> {
        Ok(self.stream(plan, &columns_of(exprs))?.evaluate(exprs))
    }

    fn scan(&self, relation: Oid, columns: &[(u32, Column)]) -> Stored {
        let relation = self.catalog.relation(relation);
        let cell = |id: u32| relation.attributes.iter().position(|attribute| attribute.id == id);
        let columns = columns.iter().map(|(attribute, column)| {
            (column.id, (cell(*attribute).expect("a bound attribute"), column.ty.clone()))
        });
        let read = || columns.clone().map(|(_, (cell, _))| cell);
        // A view's unique index may hold duplicates, since it cannot refuse a write.
        let is_table = relation.kind == crate::catalog::RelationKind::Table;
        let usable = relation.indexes.iter().take(if is_table { usize::MAX } else { 1 });
        let usable = usable.filter(|index| index.is_ordered() && index.covers(read()));
        let access = |index: &RelationIndex| {
            let ascending = index.key.iter().take_while(|(_, order)| *order == Order::ASC);
            let key: Vec<usize> = ascending.map(|(cell, _)| *cell).collect();
            let is_total = key.iter().all(|cell| relation.attributes[*cell].not_null);
            let unique = index.unique && is_total && key.len() == index.key.len();
            collection::Access { index: index.id, key, unique }
        };
        let missing =
            relation.attributes.iter().map(|attribute| attribute.missing.clone()).enumerate();
        Stored {
            indexes: usable.map(access).collect(),
            columns: columns.collect(),
            filter: Vec::new(),
            missing: missing.filter(|(_, value)| !value.is_null()).collect(),
        }
    }

    fn union(
        &mut self,
        columns: &[Column],
        inputs: &[(Plan, Vec<ColumnId>)],
        needed: &ColumnSet,
    ) -> Result<Stream> {
        let is_needed = |column: &&Column| needed.contains(&column.id);
        let mut flows = Vec::new();
        for (input, ids) in inputs {
            let feeding = columns.iter().zip(ids).filter(|(column, _)| is_needed(column));
            let exprs: Vec<_> = feeding.map(|(to, id)| Expr::Column(*id, to.ty.clone())).collect();
            flows.push(self.evaluate(input, &exprs)?);
        }
        Ok(Stream::union(flows, columns.iter().filter(is_needed).cloned().collect()))
    }

    fn expand(
        &mut self,
        input: &Plan,
        calls: &[(SetCall, Vec<ColumnId>)],
        ordinality: Option<ColumnId>,
        needed: &ColumnSet,
    ) -> Result<Stream> {
        let arguments = columns_of(calls.iter().flat_map(|(call, _)| call.exprs()));
        let mut stream = self.stream(input, &(&(needed & &input.column_set()) | &arguments))?;
        let mut bound: Vec<SetCall> = calls.iter().map(|(call, _)| call.clone()).collect();
        bound.iter_mut().flat_map(SetCall::exprs_mut).for_each(|expr| *expr = stream.bind(expr));
        for (call, ids) in calls {
            let columns = ids.iter().zip(&call.columns);
            stream.columns.extend(columns.map(|(id, ty)| Column::new(*id, ty.clone())));
        }
        stream.columns.extend(ordinality.map(|id| Column::new(id, Type::Int8)));
        let ordinality = ordinality.is_some();
        Ok(stream.map(|input| Flow::Expand { input, calls: bound, ordinality }))
    }

    fn shared(&mut self, id: usize, plan: &Plan) -> Result<Stored> {
        if let Some(stored) = self.shared.get(&id) {
            return Ok(stored.clone());
        }
        let columns = plan.column_set();
        let source = self.lower(plan, &columns)?;
        let stored = self.store(source, &[], &columns, None);
        self.shared.insert(id, stored.clone());
        Ok(stored)
    }

    /// Puts rows in an index, under `key`, unless they are in some index already.
    fn store(
        &mut self,
        source: Collection,
        key: &[ColumnId],
        needed: &ColumnSet,
        expiry: Option<Expiry>,
    ) -> Stored {
        match source {
            Collection::Stored(stored) => stored,
            Collection::Stream(stream) => self.arrange(stream.select(needed), key, expiry),
        }
    }

    fn arrange(&mut self, stream: Stream, key: &[ColumnId], expiry: Option<Expiry>) -> Stored {
        let mut key: Vec<usize> = key.iter().map(|id| stream.position(*id)).collect();
        // Any key spreads rows among workers, and lets sorting compare numbers.
        if key.is_empty() && !stream.columns.is_empty() {
            key.push(0);
        }
        let ordered = key.iter().map(|position| (*position, Order::ASC)).collect();
        let operator = Operator::Arrange(Arrange::by(ordered));
        let columns = stream.columns.clone();
        let index = self.program.add(stream.into_stage(operator, expiry));
        Stored::new(collection::Access { index, key, unique: false }, &columns)
    }
}
