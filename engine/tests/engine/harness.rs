//! A snapshot with keyless tables, driven by plain values. Whatever it installs or commits is also
//! done with each evaluator forced, and must leave the same bytes in every index.

use std::collections::HashMap;
use std::sync::Arc;

use freshet_engine::plan::{Arrange, Flow, Operator, Stage};
use freshet_engine::{
    Changes, Delta, Index, IndexId, Program, RunBuilder, Scope, Snapshot, Weight, Workers,
};
use freshet_expr::program::Evaluator;
use freshet_types::key::Order;
use freshet_types::row::Cell;
use freshet_types::{Batch, Type, Value};

pub type Row = Vec<Value>;

/// Weighted rows; none has weight zero.
pub type Bag = HashMap<Row, Weight>;

pub fn bag(rows: impl IntoIterator<Item = (Row, Weight)>) -> Bag {
    let mut bag = Bag::new();
    for (row, weight) in rows {
        *bag.entry(row).or_default() += weight;
    }
    bag.retain(|_, weight| *weight != 0);
    bag
}

pub fn ints(values: &[i64]) -> Row {
    values.iter().map(|value| Value::Int(*value)).collect()
}

pub fn cells(types: &[Type]) -> Vec<Cell> {
    Cell::leading(types.to_vec())
}

pub fn arrange(input: Flow, key: &[usize]) -> Stage {
    let key = key.iter().map(|column| (*column, Order::ASC)).collect();
    Stage::new(input, Operator::Arrange(Arrange::by(key)))
}

/// A table that is keyed by all its columns.
#[derive(Clone)]
pub struct Table {
    pub id: IndexId,
    pub types: Vec<Type>,
}

impl Table {
    pub fn new(oid: u32, types: &[Type]) -> Self {
        Self { id: IndexId::table(oid), types: types.to_vec() }
    }

    pub fn changes(&self) -> Flow {
        Flow::Changes { index: self.id, cells: cells(&self.types) }
    }

    pub fn index(&self, rows: &[(Row, Weight)]) -> Index {
        let column = |(at, ty)| {
            Value::collect(&ty, rows.iter().map(|(row, _): &(Row, _)| Value::clone(&row[at])))
        };
        let batch =
            Batch::new(self.types.iter().cloned().enumerate().map(column).collect(), rows.len());
        let delta = Delta { batch, weights: rows.iter().map(|(_, weight)| *weight).collect() };
        let key: Vec<_> = (0..self.types.len()).map(|column| (column, Order::ASC)).collect();
        let mut run = RunBuilder::default();
        delta.write(&key, &self.types, &mut run);
        run.finish().into()
    }
}

/// The runs of an index that another does not have too.
fn unshared(index: &Index, other: &Index) -> Index {
    let is_shared = |run| other.runs().iter().any(|theirs| Arc::ptr_eq(run, theirs));
    Index::from_runs(index.runs().iter().filter(|run| !is_shared(run)).cloned())
}

pub struct Harness {
    pub snapshot: Snapshot,
    pub workers: Workers,
}

impl Harness {
    /// With more than one worker, every stage runs on all of them.
    pub fn new(workers: usize) -> Self {
        Self { snapshot: Snapshot::default(), workers: Workers::new(workers).with_min_rows(0) }
    }

    pub fn install(&mut self, program: impl Into<Program>) -> IndexId {
        let program = program.into();
        self.with_each_evaluator(|snapshot, workers| {
            snapshot.install(&program, workers, None).unwrap()
        });
        program.root()
    }

    /// Commits, runs the merges that are due, and returns how many rows the stages touched.
    pub fn commit(&mut self, writes: &[(&Table, &[(Row, Weight)])]) -> u64 {
        let changes: Changes =
            writes.iter().map(|(table, rows)| (table.id, table.index(rows))).collect();
        let touched = self.with_each_evaluator(|snapshot, workers| {
            snapshot.step(changes.clone(), Scope::All, workers).unwrap();
        });
        for merge in self.snapshot.pending_merges() {
            self.snapshot.apply_merge(&merge.run());
        }
        touched
    }

    /// Makes a change to the snapshot, and returns how many rows the stages touched for it.
    fn with_each_evaluator(&mut self, change: impl Fn(&mut Snapshot, &Workers)) -> u64 {
        let forced = [Evaluator::Rows, Evaluator::Batches].map(|evaluator| {
            let mut snapshot = self.snapshot.clone();
            change(&mut snapshot, &self.workers.with_evaluator(evaluator));
            (evaluator, snapshot)
        });
        let before = self.snapshot.rows_touched();
        change(&mut self.snapshot, &self.workers);
        for (evaluator, other) in forced {
            for id in [self.snapshot.index_ids(), other.index_ids()].concat() {
                let (own, theirs) = (self.snapshot.index(id), other.index(id));
                let (own, theirs) = (unshared(own, theirs), unshared(theirs, own));
                assert!(own.scan().eq(theirs.scan()), "{evaluator:?} wrote other bytes to {id:?}");
            }
        }
        self.snapshot.rows_touched() - before
    }

    /// Asserts that all the stage's state is what filling it afresh from these rows gives.
    pub fn assert_has_no_history(&self, stage: &Stage, table: &Table, rows: &[Row], context: &str) {
        let (mut fresh, workers) = (Snapshot::default(), Workers::new(1));
        let rows = Vec::from_iter(bag(rows.iter().map(|row| (row.clone(), 1))));
        fresh.set_index(table.id, table.index(&rows));
        let program = Program::from(stage.clone());
        fresh.install(&program, &workers, None).unwrap();
        let id = program.root();
        for index in (0..=u8::MAX).map(|owned| IndexId(id.0 | u128::from(owned))) {
            let (kept, filled) = (self.snapshot.index(index), fresh.index(index));
            assert!(kept.scan().eq(filled.scan()), "index {index:?} has a history: {context}");
        }
    }

    pub fn read(&self, id: IndexId, types: &[Type]) -> Bag {
        let mut entries = self.snapshot.index(id).scan();
        let mut rows = Vec::new();
        while let Some(delta) = Delta::read(&mut entries, &cells(types)) {
            for (at, weight) in delta.weights.iter().enumerate() {
                let row = delta.batch.columns.iter().map(|column| Value::get(column, at));
                rows.push((row.collect(), *weight));
            }
        }
        bag(rows)
    }
}
