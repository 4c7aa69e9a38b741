//! Numbers that are handed out once, whether or not their transaction commits.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64, Ordering};

use arrow::array::{ArrayRef, Int64Array};
use freshet_sql::catalog::Oid;

use crate::locks::Owner;

pub struct Counters {
    oid: AtomicU32,
    row_id: AtomicI64,
    session: AtomicU32,
    owner: AtomicU64,
}

impl Counters {
    pub(crate) fn new(oid: Oid, row_id: i64) -> Self {
        Self {
            oid: oid.into(),
            row_id: row_id.into(),
            session: 1.into(),
            owner: (1 << u32::BITS).into(),
        }
    }

    pub fn allocate_oid(&self) -> Oid {
        self.oid.fetch_add(1, Ordering::Relaxed)
    }

    pub fn allocate_row_id(&self) -> i64 {
        self.row_id.fetch_add(1, Ordering::Relaxed)
    }

    pub fn allocate_row_ids(&self, rows: usize) -> ArrayRef {
        let first = self.row_id.fetch_add(rows as i64, Ordering::Relaxed);
        Arc::new(Int64Array::from_iter_values(first..first + rows as i64))
    }

    pub(crate) fn next_row_id(&self) -> i64 {
        self.row_id.load(Ordering::Relaxed)
    }

    /// A source may take a thousand a second, which would use up the ids of sessions in weeks.
    pub fn allocate_owner(&self) -> Owner {
        self.owner.fetch_add(1, Ordering::Relaxed)
    }

    pub fn allocate_session(&self) -> u32 {
        self.session.fetch_add(1, Ordering::Relaxed)
    }
}
