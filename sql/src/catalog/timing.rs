//! What a table declares about time, and what follows from that and from models for a view.

use std::collections::BTreeSet;

use freshet_engine::IndexId;
use freshet_types::Type;
use serde::{Deserialize, Serialize};

use super::{Oid, Relation, RelationKind};

/// Holds the time of the latest commit, while any view follows the clock.
pub const CLOCK: IndexId = IndexId::mark(0);
/// `freshet.late_rows`, the one system relation from which rows can be deleted.
pub const LATE_ROWS: Oid = 15040;

/// `pg_rewrite` shows a watermark as a rule with this name, which a dump restores after the rows.
pub const WATERMARK_RULE: &str = "watermark";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timing {
    pub append_only: bool,
    /// A row is deleted this long after its time.
    pub ttl: Option<Horizon>,
    /// A row is late if its time is more than this before the latest that the table has had, among
    /// those that have come. The watermark itself is the first cell of the table's [`Relation::mark`].
    pub watermark: Option<Horizon>,
    /// Names the watermark's indexes in place of the table's oid, once it has been reset. Stages rely
    /// on a watermark never falling, so a reset makes a new one, which no old stage reads.
    pub reset: Option<Oid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Horizon {
    /// The position of a timestamp among the attributes.
    pub column: usize,
    pub micros: i64,
}

impl Timing {
    pub fn only_grows(&self) -> bool {
        self.append_only && self.ttl.is_none()
    }

    pub fn reads(&self, position: usize) -> bool {
        self.ttl.iter().chain(&self.watermark).any(|horizon| horizon.column == position)
    }
}

/// The indexes that go with a table's watermark, if it has one.
impl Relation {
    pub fn mark(&self) -> Option<IndexId> {
        self.timing.watermark.map(|_| IndexId::mark(self.timing.reset.unwrap_or(self.oid)))
    }

    pub fn times_ahead(&self) -> Option<IndexId> {
        self.timing.watermark.map(|_| IndexId::times_ahead(self.timing.reset.unwrap_or(self.oid)))
    }

    /// Any table may have some, since they outlast a watermark that is dropped.
    pub fn late_rows(&self) -> Option<IndexId> {
        (self.kind == RelationKind::Table).then(|| IndexId::late_rows(self.oid))
    }
}

/// How a materialized view is kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upkeep {
    /// It has an `ORDER BY`, which is the key of its own index.
    pub is_ordered: bool,
    pub emits_on_close: bool,
    /// How the windows of a view that emits on close are closed.
    pub closing: Option<Closing>,
    /// The rows of its closed windows may have expired, so the view holds the only copy.
    pub keeps_windows: bool,
    /// One for each `deduplicate`, in the order of the query.
    pub accepted: Vec<Accepted>,
    /// It calls models, and so takes its inputs' changes only when its [`Upkeep::gate`] lets it.
    pub trails: bool,
    /// Sets apart the stages that free their state, since no later plan could be filled from them.
    pub build: Oid,
}

/// A row appears once the watermark is more than `lag` microseconds past its time in `column`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Closing {
    pub column: usize,
    pub lag: i64,
}

/// Where the rows are that one `deduplicate` has accepted. This is a stored format: under the key of
/// each instance, the index has the cells of that key, and then a record of the value and the row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accepted {
    pub index: IndexId,
    /// How many parts an instance's key has.
    pub keys: usize,
    pub record: Type,
    /// The relations that its rows come from, which tell it from others in its view.
    pub reads: BTreeSet<Oid>,
}

impl Accepted {
    /// Whether the two encode their rows alike.
    pub fn has_layout_of(&self, other: &Accepted) -> bool {
        let fields = |record: &Type| match record {
            Type::Record(fields) => fields.iter().map(|field| field.ty.widest()).collect(),
            _ => Vec::new(),
        };
        self.keys == other.keys && fields(&self.record) == fields(&other.record)
    }
}

impl Upkeep {
    /// See [`Gate`](crate::lower::Gate).
    pub fn gate(&self) -> Option<IndexId> {
        self.trails.then(|| IndexId::mark(self.build))
    }

    /// Whether the view holds something that its tables could not give again.
    pub fn has_memory(&self) -> bool {
        self.keeps_windows || !self.accepted.is_empty()
    }
}
