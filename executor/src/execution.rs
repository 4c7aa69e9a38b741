//! One execution of a compiled query: what it reads, and all that its operators remember.

use std::iter::repeat;
use std::sync::{Arc, OnceLock};

use freshet_engine::{Index, Snapshot};
use freshet_expr::{Context, Environment, Expr};
use freshet_sql::plan::row_counts;
use freshet_types::{Batch, Result, Value};
use hashbrown::HashMap;
use parking_lot::Mutex;

use crate::access::{Choice, Paths};
use crate::stream::Stream;

/// How many of each thing a query works out once in an execution. The planner numbers them.
#[derive(Clone, Copy, Default)]
pub struct Slots {
    pub scans: usize,
    pub counts: usize,
    pub indexes: usize,
}

pub struct Execution {
    pub snapshot: Snapshot,
    environment: Environment,
    pub search_breadth: usize,
    slots: Slots,
    choices: Box<[OnceLock<Choice>]>,
    cuts: Box<[OnceLock<Result<Cut>>]>,
    /// The temporary indexes.
    pub indexes: Box<[OnceLock<Result<Index>>]>,
    pub buffers: Buffers,
}

/// An `OFFSET` and a `LIMIT`.
pub struct Counts {
    pub slot: usize,
    pub offset: Expr,
    pub limit: Expr,
}

/// The rows that [`Counts`] keep in one execution.
#[derive(Clone, Copy)]
pub struct Cut {
    pub offset: usize,
    /// The offset plus the limit.
    pub end: Option<usize>,
}

impl Execution {
    pub fn new(
        slots: Slots,
        snapshot: &Snapshot,
        environment: &Environment,
        search_breadth: usize,
    ) -> Self {
        fn empty<T>(count: usize) -> Box<[OnceLock<T>]> {
            (0..count).map(|_| OnceLock::new()).collect()
        }
        Self {
            snapshot: snapshot.clone(),
            environment: environment.clone(),
            search_breadth,
            slots,
            choices: empty(slots.scans),
            cuts: empty(slots.counts),
            indexes: empty(slots.indexes),
            buffers: Buffers::default(),
        }
    }

    /// A new execution on the same snapshot, whose parameters from `first` on are `values`.
    pub fn with_parameters(&self, first: usize, values: impl Iterator<Item = Value>) -> Self {
        let own = self.environment.parameters.iter().cloned().chain(repeat(Value::Null));
        let parameters = own.take(first).chain(values).collect();
        let environment = Environment { parameters, ..self.environment.clone() };
        Self::new(self.slots, &self.snapshot, &environment, self.search_breadth)
    }

    pub fn context(&self) -> Context<'_> {
        self.environment.context()
    }

    /// How a scan reads its relation. The operators above it count on the same answer.
    pub fn choice(&self, paths: &Paths) -> &Choice {
        self.choices[paths.slot].get_or_init(|| paths.choose(&self.snapshot, &self.context()))
    }

    /// The counts are evaluated once, since they may be volatile.
    pub fn cut(&self, counts: &Counts) -> Result<Cut> {
        let evaluate = || {
            let (offset, limit) = row_counts(&counts.offset, &counts.limit, &self.context())?;
            let offset = offset as usize;
            Ok(Cut { offset, end: limit.map(|rows| offset.saturating_add(rows as usize)) })
        };
        self.cuts[counts.slot].get_or_init(evaluate).clone()
    }
}

/// What has been read of an input that has several readers.
#[derive(Default)]
pub struct Buffer {
    pub input: Option<Stream>,
    pub batches: Vec<Result<Batch>>,
}

/// Buffers, by the address of the operator that fills each.
#[derive(Default)]
pub struct Buffers(Mutex<HashMap<usize, Arc<Mutex<Buffer>>>>);

impl Buffers {
    pub fn get(&self, address: usize) -> Arc<Mutex<Buffer>> {
        self.0.lock().entry(address).or_default().clone()
    }

    /// A buffer holds a stream that holds the buffer's owner, so they must be parted to be freed.
    pub fn clear(&self) {
        let buffers = std::mem::take(&mut *self.0.lock());
        drop(buffers);
    }
}
