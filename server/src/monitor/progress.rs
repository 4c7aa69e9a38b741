//! Long work, and how far it has come.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use freshet_types::{Error, SqlState, datetime};

#[derive(Clone, Copy)]
pub(crate) enum Work {
    /// Of a view or an index.
    Backfill,
    Copy,
    /// `CREATE TABLE AS`.
    Fill,
    /// A source, from its start until it has first caught up.
    Snapshot,
}

impl Work {
    pub fn name(self) -> &'static str {
        match self {
            Self::Backfill => "backfill",
            Self::Copy => "copy",
            Self::Fill => "fill",
            Self::Snapshot => "snapshot",
        }
    }

    pub fn unit(self) -> &'static str {
        if matches!(self, Self::Backfill) { "stages" } else { "rows" }
    }
}

pub(crate) struct Task {
    pub work: Work,
    pub relation: String,
    pub session: Option<u32>,
    pub total: Option<u64>,
    pub started: i64,
    done: Arc<AtomicU64>,
}

impl Task {
    pub fn new(work: Work, relation: &str, session: Option<u32>) -> Self {
        let (relation, started) = (relation.to_owned(), datetime::now());
        Self { work, relation, session, total: None, started, done: Arc::default() }
    }

    /// Follows a count that another keeps.
    pub fn following(self, done: Arc<AtomicU64>, total: usize) -> Self {
        Self { done, total: Some(total as u64), ..self }
    }

    pub fn advance(&self, amount: usize) {
        self.done.fetch_add(amount as u64, Relaxed);
    }

    pub fn done(&self) -> u64 {
        self.done.load(Relaxed)
    }

    pub fn notice(&self) -> Error {
        Error::new(SqlState::SUCCESSFUL_COMPLETION, self.to_string())
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let total = self.total.map(|total| format!(" of {total}")).unwrap_or_default();
        let (work, unit, done) = (self.work.name(), self.work.unit(), count(self.done()));
        let seconds = (datetime::now() - self.started).max(0) / 1_000_000;
        write!(f, "{work} of \"{}\": {done}{total} {unit} done after {seconds} s", self.relation)
    }
}

/// When a client hears of a statement's progress. The pauses grow, so that a client that does not
/// read while it sends a `COPY` is never sent enough to fill its socket.
pub(crate) struct Pace {
    started: Instant,
    next: Duration,
}

impl Pace {
    const LEAST: Duration = Duration::from_secs(2);

    pub fn start() -> Self {
        Self { started: Instant::now(), next: Self::LEAST }
    }

    pub fn time_left(&self) -> Duration {
        self.next.saturating_sub(self.started.elapsed())
    }

    pub fn is_due(&mut self) -> bool {
        let elapsed = self.started.elapsed();
        let is_due = elapsed >= self.next;
        if is_due {
            self.next = elapsed + Self::LEAST.max(elapsed / 4);
        }
        is_due
    }
}

/// With commas between the thousands.
fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}
