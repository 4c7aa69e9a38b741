//! TPC-H Q1 and Q3 on dbsp and differential-dataflow, each with one worker and no storage.

mod on_dbsp;
mod on_differential;
#[path = "../../engine/workload.rs"]
mod workload;

use workload::{Engine, PRELOADED_ROWS, Query, Row, SIZES};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn measure(name: &str, query: Query, mut engine: impl Engine, rows: &[Row], size: usize) {
    engine.step(engine.convert(&rows[..PRELOADED_ROWS]));
    workload::measure(name, query, &mut engine, rows, size);
}

fn main() {
    for query in [Query::Q1, Query::Q3] {
        let rows: &[Row] = workload::read(query).leak();
        for (size, _) in SIZES.into_iter().flat_map(|size| [size; workload::RUNS]) {
            // Either way of running dbsp may be the faster, and that one counts.
            measure("dbsp", query, on_dbsp::Circuit::new(query, true), rows, size);
            let inline =
                move |_| measure("dbsp", query, on_dbsp::Circuit::new(query, false), rows, size);
            dbsp::Runtime::run(1, inline).expect("a runtime").join().expect("a finished run");
            measure("differential", query, on_differential::Dataflow::new(query), rows, size);
        }
    }
}
