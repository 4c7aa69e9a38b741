//! The choice between the two evaluators, which tests can force either way.

use std::sync::LazyLock;

/// Whether work runs on encoded rows or on Arrow batches. The results are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evaluator {
    /// Rows for small work, and batches for the rest.
    Auto,
    /// Rows wherever there is a path for them.
    Rows,
    Batches,
}

impl Evaluator {
    /// From this many rows on, a batch repays its arrays.
    pub const BATCH_ROWS: usize = 16;

    /// What `FRESHET_EVALUATOR` names: `rows`, `batches`, or by default `auto`.
    pub fn from_environment() -> Self {
        static CHOSEN: LazyLock<Evaluator> =
            LazyLock::new(|| match std::env::var("FRESHET_EVALUATOR").as_deref() {
                Ok("rows") => Evaluator::Rows,
                Ok("batches") => Evaluator::Batches,
                Ok("auto" | "") | Err(_) => Evaluator::Auto,
                Ok(other) => {
                    tracing::warn!("FRESHET_EVALUATOR={other} is not rows, batches or auto");
                    Evaluator::Auto
                }
            });
        *CHOSEN
    }

    /// Whether so many rows are taken one at a time.
    #[inline]
    pub fn takes_rows(self, rows: usize) -> bool {
        match self {
            Self::Auto => rows < Self::BATCH_ROWS,
            Self::Rows => true,
            Self::Batches => false,
        }
    }
}
