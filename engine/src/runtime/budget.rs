//! What one stage may spend on one step, so that a runaway view cannot take the server with it.

use std::sync::atomic::{AtomicU64, Ordering};

use freshet_types::interrupt::Interrupt;
use freshet_types::{Error, Result, SqlState};

const MAX_BYTES: u64 = 4 << 30;
const MAX_ROWS: u64 = 2_000_000_000;

/// Shared by all workers, so that the limits do not depend on their number.
#[derive(Default)]
pub(crate) struct Budget {
    bytes: AtomicU64,
    rows: AtomicU64,
    interrupt: Option<Interrupt>,
}

impl Budget {
    pub fn new(interrupt: Option<Interrupt>) -> Self {
        Self { interrupt, ..Self::default() }
    }

    /// Asks the interrupt, and then counts bytes.
    pub fn spend_bytes(&self, bytes: usize) -> Result<()> {
        self.check()?;
        self.count_bytes(bytes)
    }

    /// Asks the interrupt, and then counts rows.
    pub fn spend_rows(&self, rows: usize) -> Result<()> {
        self.check()?;
        self.count_rows(rows)
    }

    /// Counts bytes that are held until the stage ends.
    #[inline]
    pub fn count_bytes(&self, bytes: usize) -> Result<()> {
        count(&self.bytes, bytes, MAX_BYTES, "bytes")
    }

    /// Counts rows that joins and set-returning functions produce.
    #[inline]
    pub fn count_rows(&self, rows: usize) -> Result<()> {
        count(&self.rows, rows, MAX_ROWS, "rows")
    }

    /// For work that takes long and produces little.
    pub fn check(&self) -> Result<()> {
        self.interrupt.iter().try_for_each(|interrupt| interrupt())
    }
}

#[inline]
fn count(spent: &AtomicU64, amount: usize, limit: u64, unit: &str) -> Result<()> {
    if spent.fetch_add(amount as u64, Ordering::Relaxed) + amount as u64 <= limit {
        return Ok(());
    }
    Err(exceeded(limit, unit))
}

#[cold]
fn exceeded(limit: u64, unit: &str) -> Error {
    let message = format!("an operator of the view produced more than {limit} {unit} in one step");
    Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message)
}
