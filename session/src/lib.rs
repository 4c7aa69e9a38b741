//! Sessions: settings, statements, kept plans, and the catalogs that describe the database.
//!
//! A module uses only those before it in this order: `scram`, `notice`, `settings`, `state`,
//! `system`, `statements`, `session`.

mod notice;
pub mod scram;
mod session;
mod settings;
mod state;
mod statements;
mod system;

pub use notice::{Notice, Severity};
pub use session::{Epoch, Script, Session, aborted, cannot_be_run, duplicate_cursor};
pub use settings::duration;
pub use state::{BUCKETS, Sessions, TransactionStatus};
pub use statements::{CopyIn, Outcome, PlanCache, Prepared, RowStream, Shape, Tag};
