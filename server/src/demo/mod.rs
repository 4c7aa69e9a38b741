//! `freshet demo`: a small shop whose orders keep being placed, shipped and cancelled.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use freshet_expr::quote_literal;
use freshet_types::Result;
use rand::random_range;
use tempfile::TempDir;

use crate::{Database, STACK_BYTES};

pub const GUIDE: &str = r"Orders keep arriving. Watch a view follow them (Ctrl-C stops watching):

    SELECT * FROM revenue_by_country \watch 1
    SELECT * FROM best_sellers \watch 1
    SELECT * FROM orders_by_status \watch 1

Change the past, or add a view of your own:

    UPDATE customers SET country = 'IS' WHERE name = 'Grace';
    CREATE MATERIALIZED VIEW big_orders AS SELECT count(*) FROM orders WHERE quantity > 3;

The folder is removed when the demo stops.
";

const SCHEMA: &str = include_str!("shop.sql");
const GOALS: &str = "country,goal\nBR,500\nCA,2000\nDE,1000\nJP,5000\nNG,30000\nUS,100000\n";
/// How many of each `shop.sql` inserts.
const CUSTOMERS: u32 = 12;
const PRODUCTS: u32 = 8;
/// Orders placed before the shop opens, so that no view starts empty.
const FIRST_ORDERS: u64 = 20;
const PAUSE: Duration = Duration::from_millis(100);

/// Takes orders until it is dropped.
pub struct Shop {
    close: Sender<()>,
    clerk: Option<JoinHandle<()>>,
    /// What its source reads and its sink writes.
    _files: TempDir,
}

impl Shop {
    pub fn open(database: &Database) -> Result<Self> {
        let files = tempfile::tempdir()?;
        std::fs::write(files.path().join("goals.csv"), GOALS)?;
        let path = |name| quote_literal(&files.path().join(name).to_string_lossy());
        let schema =
            SCHEMA.replace(":goals", &path("goals.csv")).replace(":reports", &path("reports"));
        let mut session = database.session("freshet");
        session.configure("application_name", "demo")?;
        let (close, closed) = mpsc::channel();
        let (report, stocked) = mpsc::channel();
        let clerk = thread::Builder::new().name("demo".into()).stack_size(STACK_BYTES);
        let clerk = clerk.spawn(move || {
            let opening: String = (1..=FIRST_ORDERS).map(trade).collect();
            report.send(session.query(&format!("{schema}{opening}"))).ok();
            let (mut order, mut was_failing) = (FIRST_ORDERS, false);
            while closed.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                order += 1;
                // A visitor may have taken this order's number, or dropped the table.
                let result = session.query(&trade(order));
                if let (Err(error), false) = (&result, was_failing) {
                    tracing::warn!("could not place order {order}: {}", error.message());
                }
                was_failing = result.is_err();
            }
        })?;
        let shop = Self { close, clerk: Some(clerk), _files: files };
        stocked.recv().expect("the clerk reports once").map(|_| shop)
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        self.close.send(()).ok();
        self.clerk.take().map(JoinHandle::join);
    }
}

/// Places an order, and settles one of the last few.
fn trade(order: u64) -> String {
    let (customer, product) = (random_range(1..=CUSTOMERS), random_range(1..=PRODUCTS));
    let (quantity, earlier) = (random_range(1..=5), order.saturating_sub(random_range(5..10)));
    let settle = match random_range(0..10) {
        0 => "DELETE FROM orders",
        _ => "UPDATE orders SET status = 'shipped'",
    };
    format!(
        "INSERT INTO orders VALUES ({order}, {customer}, {product}, {quantity});
         {settle} WHERE id = {earlier};"
    )
}
