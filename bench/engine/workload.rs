//! The stream that every engine is given, and how it is timed.
//!
//! The file has a line for each customer, and then each order followed by its line items. Amounts
//! are in hundredths and dates in days from 1970. Q1 is given the line items only.

use std::time::Instant;

/// `1998-09-02` and `1995-03-15`.
pub const Q1_DATE: i32 = 10_471;
pub const Q3_DATE: i32 = 9_204;

pub const PRELOADED_ROWS: usize = 1_000_000;
/// Rows in a step, and steps.
pub const SIZES: [(usize, usize); 3] = [(1, 20_000), (1_000, 500), (100_000, 15)];
/// Of which the best counts.
pub const RUNS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Query {
    Q1,
    Q3,
}

#[derive(Clone)]
pub enum Row {
    Customer { key: i32, segment: String },
    Order { key: i64, customer: i32, date: i32, priority: i32 },
    Item(Item),
}

#[derive(Clone, Copy)]
pub struct Item {
    pub order: i64,
    pub number: i32,
    pub quantity: i64,
    pub price: i64,
    pub discount: i64,
    pub tax: i64,
    pub flag: u8,
    pub status: u8,
    pub shipped: i32,
}

/// An engine that is maintaining one query.
pub trait Engine {
    /// Rows as the engine takes them. Converting is not timed; sorting and indexing are.
    type Input;

    fn convert(&self, rows: &[Row]) -> Self::Input;

    /// Returns when the result has the rows.
    fn step(&mut self, input: Self::Input);

    /// Q1 gives flag, status, four sums and the count; Q3 order, revenue, date and priority.
    fn result(&mut self) -> Vec<Vec<i64>>;
}

/// The rows of the file that is the program's first argument.
pub fn read(query: Query) -> Vec<Row> {
    let path = std::env::args().nth(1).expect("the path of the stream");
    let text = std::fs::read_to_string(path).expect("a readable stream");
    let rows = text.lines().map(|line| {
        let fields: Vec<&str> = line.split('\t').collect();
        let long = |at: usize| fields[at].parse::<i64>().expect("a number");
        let int = |at: usize| long(at) as i32;
        match fields[0] {
            "c" => Row::Customer { key: int(1), segment: fields[2].to_owned() },
            "o" => Row::Order { key: long(1), customer: int(2), date: int(3), priority: int(4) },
            _ => Row::Item(Item {
                order: long(1),
                number: int(2),
                quantity: long(3),
                price: long(4),
                discount: long(5),
                tax: long(6),
                flag: long(7) as u8,
                status: long(8) as u8,
                shipped: int(9),
            }),
        }
    });
    rows.filter(|row| query == Query::Q3 || matches!(row, Row::Item(_))).collect()
}

/// Times the steps that follow the preloaded rows, which the engine has already.
pub fn measure(name: &str, query: Query, engine: &mut impl Engine, rows: &[Row], size: usize) {
    let steps = SIZES.iter().find(|(rows, _)| *rows == size).expect("one of the sizes").1;
    let timed = &rows[PRELOADED_ROWS..PRELOADED_ROWS + size * steps];
    let inputs: Vec<_> = timed.chunks(size).map(|rows| engine.convert(rows)).collect();
    let started = Instant::now();
    inputs.into_iter().for_each(|input| engine.step(input));
    let seconds = started.elapsed().as_secs_f64() / steps as f64;
    report(name, query, size, seconds, PRELOADED_ROWS + timed.len(), &engine.result());
}

/// A line of JSON. `result` is that of the stream's first `seen` rows.
pub fn report(
    name: &str,
    query: Query,
    size: usize,
    seconds: f64,
    seen: usize,
    result: &[Vec<i64>],
) {
    println!(
        r#"{{"engine":"{name}","query":"{query:?}","rows":{size},"seconds":{seconds},"seen":{seen},"result":{result:?}}}"#
    );
}
