//! Holding rows back until a frontier passes them: that of a watermark, for `EMIT ON WINDOW CLOSE`,
//! or the gate of a view that calls models.

use freshet_engine::plan::{Arrange, Bound, Flow, Lookup, Operator, Reduce, Search, Stage, Time};
use freshet_engine::{Index, IndexId, Run, RunBuilder, Snapshot};
use freshet_expr::{AggregateCall, AggregateFunction, Comparison, Expr};
use freshet_types::key::{self, Order};
use freshet_types::row::{self, Cell};
use freshet_types::{Error, Result, Type, Value};

use super::Lowering;
use super::collection::Stream;
use super::seals::{Changes, Seal};
use crate::catalog::Catalog;
use crate::plan::{Column, ColumnId, Query};

const TIME: Type = Type::Timestamp(None);

/// The one row that lets changes into a view that calls models.
///
/// Changes to the view's inputs are filed under the round after `round`. Each time that the gate
/// moves on, those of `round` enter the view. They have not changed since it last moved, so the
/// models could be asked about exactly those first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gate {
    pub round: i64,
    /// The commit up to which changes are in `round` or before, and the one up to which they have entered.
    pub closed: i64,
    pub applied: i64,
}

impl Gate {
    pub fn read(index: &Index) -> Option<Self> {
        let cells = row::decode(&[index.scan().next()?.row], &Cell::leading(vec![Type::Int8; 4]));
        let cell = |at: usize| Value::get(&cells[at], 0).as_int();
        Some(Self { round: cell(0)?, closed: cell(2)?, applied: cell(3)? })
    }

    /// `commit` is the latest.
    #[must_use]
    pub fn next(self, commit: u64) -> Self {
        Self { round: self.round + 1, closed: commit as i64, applied: self.closed }
    }

    /// What makes this the row of an index.
    pub fn replacing(self, index: &Index) -> Run {
        let cells = [self.round, self.round + 1, self.closed, self.applied];
        let columns = cells.map(|cell| Value::Int(cell).repeat(&Type::Int8, 1));
        let key = key::encode(&[(&columns[0], &Type::Int8, Order::ASC)], 1);
        let mut run = RunBuilder::new(0);
        index.scan().for_each(|old| run.push(old.key, old.row, -old.weight));
        run.push(key.get(0), row::encode(&columns, 1).get(0), 1);
        run.finish()
    }
}

/// How an index frees its rows: see [`Stage::expiry`] and [`Stage::age`].
#[derive(Clone, Copy)]
pub struct Expiry {
    pub frontier: IndexId,
    pub age: Option<ColumnId>,
}

impl Expiry {
    pub fn by_key(frontier: IndexId) -> Self {
        Self { frontier, age: None }
    }
}

impl Stream {
    pub fn into_stage(self, operator: Operator, expiry: Option<Expiry>) -> Stage {
        let age = expiry.and_then(|it| Some(self.position(it.age?)));
        Stage { expiry: expiry.map(|it| it.frontier), age, ..Stage::new(self.flow, operator) }
    }
}

impl Lowering<'_> {
    /// What knows the seals, where state may be freed.
    pub(super) fn sealed<T>(&mut self, find: impl FnOnce(&mut Changes) -> T) -> Option<T> {
        self.changes.as_mut().filter(|_| self.working.is_empty()).map(find)
    }

    /// A time to live deletes rows behind the watermark, which must then be found. It frees them itself.
    pub(super) fn by_age(&mut self, column: ColumnId, seal: &Seal) -> Option<Expiry> {
        let is_final =
            seal.tables.iter().all(|table| self.catalog.relation(*table).timing.ttl.is_none());
        is_final.then(|| Expiry { frontier: self.frontier(seal), age: Some(column) })
    }

    /// The index whose key is a seal's frontier, once each of its tables has a watermark.
    pub(super) fn frontier(&mut self, Seal { tables, lag, .. }: &Seal) -> IndexId {
        let marks = tables.iter().map(|table| Flow::Changes {
            index: self.catalog.relation(*table).mark().expect("a seal comes from a watermark"),
            cells: Cell::leading([TIME]),
        });
        let calls = vec![
            AggregateCall::new(AggregateFunction::Min, vec![Expr::Column(0, TIME)], TIME),
            AggregateCall::new(AggregateFunction::Count, Vec::new(), Type::Int8),
        ];
        let index = self.program.add(Stage::new(
            Flow::Union(marks.collect()),
            Operator::Reduce(Reduce { keys: 0, calls }),
        ));
        let input = Box::new(Flow::Changes { index, cells: Cell::leading([TIME, Type::Int8]) });
        let predicate = Expr::compare(
            Comparison::Eq,
            Expr::Column(1, Type::Int8),
            Expr::int8(tables.len() as i64),
        );
        let frontier = Expr::call(
            "freshet_shift_time",
            vec![Expr::Column(0, TIME), Expr::int8(lag.saturating_neg())],
        );
        let columns =
            vec![frontier.expect("it takes a timestamp"), Expr::int8(self.upkeep.build.into())];
        let input = Flow::Project { input: Box::new(Flow::Filter { input, predicate }), columns };
        self.program.add(Stage::new(input, Operator::Arrange(Arrange::by(vec![(0, Order::ASC)]))))
    }

    /// Each row, from when the frontier has passed its value in one column.
    pub(super) fn passed(&mut self, stream: Stream, column: ColumnId, frontier: IndexId) -> Stream {
        let ty = stream.columns[stream.position(column)].ty.clone();
        let waiting = self.arrange(stream, &[column], Some(Expiry::by_key(frontier)));
        let (index, all) = (waiting.indexes[0].index, waiting.columns.keys().copied().collect());
        let search = Search::Range {
            lower: None,
            upper: Some(Bound { column: 0, ty: ty.clone(), inclusive: false }),
        };
        waiting.read(Vec::new(), &all, |cells| Flow::Lookup {
            input: Box::new(Flow::Changes { index: frontier, cells: Cell::leading([ty]) }),
            lookup: Lookup {
                index,
                time: Time::After,
                key: Vec::new(),
                search,
                keep: Vec::new(),
                cells,
            },
        })
    }

    /// The rows that have been let through a gate.
    pub(super) fn gated(&mut self, Stream { flow, mut columns }: Stream, gate: IndexId) -> Stream {
        let (keep, cells) = ((0..columns.len()).collect(), vec![Cell::new(1, Type::Int8)]);
        let lookup = Lookup {
            index: gate,
            time: Time::After,
            key: Vec::new(),
            search: Search::All,
            keep,
            cells,
        };
        let round = columns.push_mut(self.ids.column(Type::Int8)).id;
        self.passed(
            Stream::new(Flow::Lookup { input: Box::new(flow), lookup }, columns),
            round,
            gate,
        )
    }
}

/// The column by which the windows of an optimised query close.
pub(super) fn window_column(query: &Query, catalog: &Catalog) -> Result<(Column, Seal)> {
    let mut seals = Changes::new(catalog, true).seals(&query.plan);
    let shown = query
        .output
        .iter()
        .filter_map(|(_, column)| Some((column.clone(), seals.remove(&column.id)?)));
    shown.min_by_key(|(_, seal)| seal.lag).ok_or_else(|| {
        Error::unsupported(
            "EMIT ON WINDOW CLOSE for a query that shows no window that a watermark closes",
        )
        .with_detail(
            "Each table needs a WATERMARK, and joins and groups must go by its window or its time.",
        )
        .with_hint(
            "Show window_start or window_end, and join other tables in a view that reads this one.",
        )
    })
}

/// Narrows an optimised query to the windows that have closed in a snapshot.
pub fn closed_windows(mut query: Query, catalog: &Catalog, snapshot: &Snapshot) -> Result<Query> {
    let (column, Seal { tables, lag, .. }) = window_column(&query, catalog)?;
    let watermark = |table| {
        let mark = snapshot.index(catalog.relation(table).mark()?).scan().next()?;
        Value::get(&row::decode(&[mark.row], &Cell::leading([TIME]))[0], 0).as_int()
    };
    let frontier =
        tables.into_iter().map(watermark).min().flatten().map(|least| least.saturating_sub(lag));
    let frontier = Expr::Literal(frontier.map_or(Value::Null, Value::Int), column.ty.clone());
    query.plan = query.plan.filter(Expr::compare(Comparison::Lt, column.expr(), frontier));
    Ok(query)
}
