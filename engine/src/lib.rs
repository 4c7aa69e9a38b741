//! Indexes, snapshots and delta operators.
