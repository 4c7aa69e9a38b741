//! The bridge to DataFusion: our streams as its inputs, its plans as our streams, and our
//! expressions and errors inside them.
//!
//! Every plan has one partition and never spawns, so it is polled on the reader's thread, without a
//! runtime. A join on keys is [split](crate::spill) first, if it does not fit in memory.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Waker};

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::DataFusionError;
use datafusion_execution::config::SessionConfig;
use datafusion_execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion_execution::runtime_env::RuntimeEnvBuilder;
use datafusion_execution::{SendableRecordBatchStream, TaskContext};
use datafusion_expr::ColumnarValue;
use datafusion_physical_expr::PhysicalExpr;
use datafusion_physical_expr::expressions::Column;
use datafusion_physical_plan::ExecutionPlan;
use datafusion_physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_physical_plan::streaming::{PartitionStream, StreamingTableExec};
use freshet_expr::Repeated;
use freshet_types::{Batch, Error, Result, Type};
use futures::StreamExt;
use parking_lot::Mutex;

use crate::execution::Execution;
use crate::stream::{self, BATCH_ROWS, Stream};

pub type Plan = Arc<dyn ExecutionPlan>;

/// How many rows an operator gathers before it yields them.
#[derive(Clone, Copy)]
pub enum Pace {
    Batches,
    /// For an input that may never end.
    Rows,
}

/// Columns are known by position, so they need no names.
pub fn schema<'a>(types: impl IntoIterator<Item = &'a Type>) -> SchemaRef {
    let fields = types.into_iter().map(|ty| Field::new("", ty.arrow(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

pub fn column(position: usize) -> Arc<dyn PhysicalExpr> {
    Arc::new(Column::new("", position))
}

/// A plan that can be run once, and gives the rows of `input`.
pub fn source(schema: SchemaRef, input: Stream) -> Result<Plan> {
    let source = Arc::new(Source { schema: schema.clone(), input: Mutex::new(input) });
    let plan = StreamingTableExec::try_new(schema, vec![source], None, [], false, None);
    Ok(Arc::new(plan.map_err(error)?))
}

/// Runs `plan`, and keeps its first `width` columns.
pub fn run(plan: &dyn ExecutionPlan, width: usize, pace: Pace) -> Result<Stream> {
    static BATCHES: LazyLock<Arc<TaskContext>> = LazyLock::new(|| context(BATCH_ROWS));
    static ROWS: LazyLock<Arc<TaskContext>> = LazyLock::new(|| context(1));
    let context = match pace {
        Pace::Batches => BATCHES.clone(),
        Pace::Rows => ROWS.clone(),
    };
    let mut output = plan.execute(0, context).map_err(error)?;
    Ok(stream::from_fn(move || {
        // Nothing here waits for another thread: a pending stream has only given way.
        let batch = loop {
            if let Poll::Ready(batch) =
                output.poll_next_unpin(&mut Context::from_waker(Waker::noop()))
            {
                break batch.transpose().map_err(error)?;
            }
        };
        Ok(batch.map(|batch| Batch::new(batch.columns()[..width].to_vec(), batch.num_rows())))
    }))
}

fn context(batch_size: usize) -> Arc<TaskContext> {
    let config = SessionConfig::new()
        .with_batch_size(batch_size)
        .with_target_partitions(1)
        .with_sort_in_place_threshold_bytes(usize::MAX);
    let runtime = RuntimeEnvBuilder::new()
        .with_disk_manager_builder(
            DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled),
        )
        .build_arc()
        .expect("a runtime without a disk needs nothing that can fail");
    Arc::new(TaskContext::default().with_session_config(config).with_runtime(runtime))
}

/// Takes back an error of ours, with its SQLSTATE.
pub fn error(error: DataFusionError) -> Error {
    let ours = match error.find_root() {
        DataFusionError::External(inner) => inner.downcast_ref::<Error>(),
        _ => None,
    };
    ours.cloned().unwrap_or_else(|| Error::internal(error.to_string()))
}

fn external(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

struct Source {
    schema: SchemaRef,
    input: Mutex<Stream>,
}

impl fmt::Debug for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Source")
    }
}

impl PartitionStream for Source {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let input = std::mem::replace(&mut *self.input.lock(), stream::empty());
        let schema = self.schema.clone();
        let batches = input.filter(|batch| !matches!(batch, Ok(Batch { rows: 0, .. })));
        let batches = batches.map(move |batch| {
            let batch = batch.map_err(external)?;
            let options = RecordBatchOptions::new().with_row_count(Some(batch.rows));
            Ok(RecordBatch::try_new_with_options(schema.clone(), batch.columns, &options)?)
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), futures::stream::iter(batches)))
    }
}

/// An expression that DataFusion cannot see into. It evaluates one for each batch in all the loops of a
/// join, so this is where a join is interrupted.
pub enum Opaque {
    /// A condition, in which NULL counts as false.
    Predicate(Mutex<Repeated>, Arc<Execution>),
    /// The column at this position.
    Key(usize),
}

impl fmt::Display for Opaque {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Predicate(..) => formatter.write_str("condition"),
            Self::Key(position) => write!(formatter, "#{position}"),
        }
    }
}

impl fmt::Debug for Opaque {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// A condition equals only itself.
impl PartialEq for Opaque {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Key(own), Self::Key(other)) => own == other,
            _ => std::ptr::eq(self, other),
        }
    }
}

impl Eq for Opaque {}

impl Hash for Opaque {
    fn hash<H: Hasher>(&self, state: &mut H) {
        if let Self::Key(position) = self {
            position.hash(state);
        }
    }
}

impl PhysicalExpr for Opaque {
    fn data_type(&self, input: &Schema) -> datafusion_common::Result<DataType> {
        Ok(match self {
            Self::Predicate(..) => DataType::Boolean,
            Self::Key(position) => input.field(*position).data_type().clone(),
        })
    }

    fn nullable(&self, _input: &Schema) -> datafusion_common::Result<bool> {
        Ok(matches!(self, Self::Key(_)))
    }

    fn evaluate(&self, batch: &RecordBatch) -> datafusion_common::Result<ColumnarValue> {
        freshet_types::interrupt::check();
        Ok(ColumnarValue::Array(match self {
            Self::Predicate(predicate, execution) => {
                let batch = Batch::new(batch.columns().to_vec(), batch.num_rows());
                let passing = predicate.lock().evaluate_predicate(&batch, &execution.context());
                Arc::new(passing.map_err(external)?)
            }
            Self::Key(position) => batch.column(*position).clone(),
        }))
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _children: Vec<Arc<dyn PhysicalExpr>>,
    ) -> datafusion_common::Result<Arc<dyn PhysicalExpr>> {
        Ok(self)
    }

    fn fmt_sql(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
