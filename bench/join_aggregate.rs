//! The engine alone, maintaining one join and aggregate at 1, 1,000 and 100,000 rows per commit:
//!
//! ```sql
//! SELECT region, sum(amount) FROM orders JOIN customers ON customer = customers.id GROUP BY region
//! ```
//!
//! Times include encoding the rows, adding them to the table, and every merge that falls due.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::{ArrayRef, AsArray, Int32Array};
use arrow::datatypes::Int64Type;
use freshet_engine::plan::{
    Arrange, Flow, KeyMatch, Lookup, Operator, Reduce, Search, Stage, Time,
};
use freshet_engine::{Changes, Delta, IndexId, Program, RunBuilder, Scope, Snapshot, Workers};
use freshet_expr::{AggregateCall, Expr, aggregate};
use freshet_types::key::Order;
use freshet_types::row::Cell;
use freshet_types::{Batch, Result, Type};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const INT: Type = Type::Int4;
const CUSTOMERS: i32 = 100_000;
const REGIONS: i32 = 25;
const PRELOADED_ORDERS: i32 = 1_000_000;

fn orders() -> IndexId {
    IndexId::table(1)
}

fn customers() -> IndexId {
    IndexId::table(2)
}

fn cells(positions: &[usize]) -> Vec<Cell> {
    positions.iter().map(|position| Cell::new(*position, INT)).collect()
}

/// Joins on the first column of each side, and keeps the second of each.
fn look_up(input: Flow, index: IndexId, time: Time) -> Flow {
    let key = vec![KeyMatch { column: 0, ty: INT, null_matches: false }];
    let (search, keep, cells) = (Search::All, vec![1], cells(&[1]));
    Flow::Lookup {
        input: Box::new(input),
        lookup: Lookup { index, time, key, search, keep, cells },
    }
}

fn view() -> Result<Program> {
    let mut program = Program::default();
    let sales = Flow::Changes { index: orders(), cells: cells(&[1, 2]) };
    let operator = Operator::Arrange(Arrange::by(vec![(0, Order::ASC)]));
    let by_customer = program.add(Stage { input: sales.clone(), operator });
    let regions = Flow::Changes { index: customers(), cells: cells(&[0, 1]) };
    let input = Flow::Union(vec![
        look_up(regions, by_customer, Time::Before),
        Flow::Project {
            input: Box::new(look_up(sales, customers(), Time::After)),
            columns: vec![Expr::Column(1, INT), Expr::Column(0, INT)],
        },
    ]);
    let sum = aggregate::resolve("sum", &[INT]).expect("sum is an aggregate")?;
    let sum = AggregateCall {
        function: sum.function,
        arguments: vec![Expr::Column(1, INT)],
        distinct: false,
        filter: None,
        order: Vec::new(),
        ty: sum.ty,
        zone: None,
    };
    program.add(Stage { input, operator: Operator::Reduce(Reduce { keys: 1, calls: vec![sum] }) });
    Ok(program)
}

fn insert(
    snapshot: &mut Snapshot,
    workers: &Workers,
    table: IndexId,
    ids: std::ops::Range<i32>,
    columns: &[fn(i32) -> i32],
) {
    let column = |value: &fn(i32) -> i32| -> ArrayRef {
        Arc::new(Int32Array::from_iter_values(ids.clone().map(value)))
    };
    let batch = Batch::new(columns.iter().map(column).collect(), ids.len());
    let mut run = RunBuilder::default();
    Delta { batch, weights: vec![1; ids.len()] }.write(&[(0, Order::ASC)], &[INT], &mut run);
    snapshot.step(Changes::from([(table, run.finish().into())]), Scope::All, workers);
    while snapshot.has_pending_merges() {
        for merge in snapshot.pending_merges() {
            snapshot.apply_merge(&merge.run());
        }
    }
}

fn customer_of(order: i32) -> i32 {
    (order as u32).wrapping_mul(2_654_435_761).rem_euclid(CUSTOMERS as u32) as i32
}

fn amount_of(order: i32) -> i32 {
    order % 1000
}

fn check(snapshot: &Snapshot, view: IndexId, order_count: i32) {
    let mut expected = [0; REGIONS as usize];
    for order in 0..order_count {
        expected[(customer_of(order) % REGIONS) as usize] += i64::from(amount_of(order));
    }
    let sums =
        Delta::read(&mut snapshot.index(view).scan(), &[Cell::new(1, Type::Int8)]).expect("rows");
    assert_eq!(sums.batch.columns[0].as_primitive::<Int64Type>().values(), &expected);
}

fn main() -> Result<()> {
    let order: [fn(i32) -> i32; 3] = [|id| id, customer_of, amount_of];
    println!("workers  rows/commit  µs/commit     rows/s");
    for workers in [Workers::new(1), Workers::new(2)] {
        for (rows, commits) in [(1, 100_000), (1_000, 1_000), (100_000, 20)] {
            let (mut snapshot, view) = (Snapshot::default(), view()?);
            let snapshot = &mut snapshot;
            insert(snapshot, &workers, customers(), 0..CUSTOMERS, &[|id| id, |id| id % REGIONS]);
            insert(snapshot, &workers, orders(), 0..PRELOADED_ORDERS, &order);
            snapshot.install(&view, &workers)?;
            let started = Instant::now();
            for first in (PRELOADED_ORDERS..).step_by(rows as usize).take(commits as usize) {
                insert(snapshot, &workers, orders(), first..first + rows, &order);
            }
            let seconds = started.elapsed().as_secs_f64() / f64::from(commits);
            check(snapshot, view.root(), PRELOADED_ORDERS + rows * commits);
            let (workers, rate) = (workers.count(), f64::from(rows) / seconds);
            println!("{workers:>7}  {rows:>11}  {:>9.1}  {rate:>9.0}", seconds * 1e6);
        }
    }
    Ok(())
}
