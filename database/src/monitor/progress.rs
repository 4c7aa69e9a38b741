//! Long work, and how far it has come.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_engine::Progress;
use freshet_types::{Error, SqlState, datetime};

#[derive(Clone, Copy)]
pub enum Work {
    /// Of a view or an index.
    Backfill,
    /// The step of a commit.
    Commit,
    Copy,
    /// `CREATE TABLE AS`.
    Fill,
    /// `ALTER TABLE`, when it converts every row.
    Rewrite,
    /// A source, from its start until it has first caught up.
    Snapshot,
}

impl Work {
    pub fn name(self) -> &'static str {
        match self {
            Self::Backfill => "backfill",
            Self::Commit => "commit",
            Self::Copy => "copy",
            Self::Fill => "fill",
            Self::Rewrite => "rewrite",
            Self::Snapshot => "snapshot",
        }
    }
}

pub struct Task {
    pub work: Work,
    pub relation: String,
    pub session: Option<u32>,
    pub started: i64,
    pub progress: Arc<Progress>,
}

impl Task {
    pub fn notice(&self) -> Error {
        let stage =
            self.progress.stage().map(|(stage, stages)| format!(", stage {stage} of {stages}"));
        let (done, total) = self.progress.rows();
        let total = total.map(|total| format!(" of {}", count(total)));
        let message = format!(
            "{} of \"{}\"{}: {}{} rows done after {} s",
            self.work.name(),
            self.relation,
            stage.unwrap_or_default(),
            count(done),
            total.unwrap_or_default(),
            (datetime::now() - self.started).max(0) / 1_000_000
        );
        Error::new(SqlState::SUCCESSFUL_COMPLETION, message)
    }
}

/// When progress is reported. The pauses grow, so that a client that does not
/// read while it sends a `COPY` is never sent enough to fill its socket.
pub struct Pace {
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
