//! The database that sessions share: versions, locks, transactions, commits and recovery.
//!
//! A module uses only those before it in this order: `memory`, `keys`, `built_in`, `secrets`,
//! `monitor`, `interrupt`, `locks`, `counters`, `version`, `recovery`, `database`, `transaction`,
//! `housekeeping`, `upkeep`.

pub mod built_in;
pub mod counters;
pub mod database;
mod housekeeping;
pub mod interrupt;
pub mod keys;
pub mod locks;
pub mod memory;
pub mod monitor;
pub mod recovery;
pub mod secrets;
pub mod transaction;
pub mod upkeep;
pub mod version;

/// The stack that a thread needs to run a session.
pub const STACK_BYTES: usize = 64 << 20;
