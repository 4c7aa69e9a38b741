//! The names of indexes. This is a stored format.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Names an index: a relation's own by its oid, any other by the fingerprint of its plan.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct IndexId(pub u128);

impl IndexId {
    pub const fn table(oid: u32) -> Self {
        Self((oid as u128) << 8)
    }

    /// Where the past of a relation's own index is kept.
    pub fn history(self) -> Self {
        Self(self.0 | 1 << 64)
    }

    /// An index of one row that goes with a relation, such as its watermark.
    pub const fn mark(oid: u32) -> Self {
        Self(Self::table(oid).0 | 1 << 65)
    }

    /// The times that a watermark has yet to count, as they are still to come.
    pub const fn times_ahead(oid: u32) -> Self {
        Self(Self::table(oid).0 | 1 << 66)
    }

    /// The changes that a table's watermark has turned away.
    pub const fn late_rows(oid: u32) -> Self {
        Self(Self::table(oid).0 | 1 << 67)
    }

    /// The records that a source could not read.
    pub const fn rejections(oid: u32) -> Self {
        Self(Self::table(oid).0 | 1 << 68)
    }

    /// The source for which [`IndexId::rejections`] gave it, if it did.
    pub fn rejected_by(self) -> Option<u32> {
        let oid = (self.0 >> 8) as u32;
        (self == Self::rejections(oid)).then_some(oid)
    }

    /// It holds nothing. A change to it says that this table was emptied.
    pub fn truncation(self) -> Self {
        Self(self.0 | 1 << 69)
    }

    /// The table for which [`IndexId::truncation`] gave it, if it did.
    #[inline]
    pub fn truncated(self) -> Option<Self> {
        (self.0 >> 64 == 1 << 5).then_some(Self(self.0 & !(1 << 69)))
    }

    /// Whether [`IndexId::table`] gave it.
    pub fn is_relation(self) -> bool {
        self.0 >> 64 == 0
    }

    /// The low byte is left for the indexes that a stage keeps beside its output.
    pub fn fingerprint(plan: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_128(plan) & !0xff)
    }

    /// The errors that reading a stage or a table raises.
    pub fn errors(self) -> Self {
        Self(self.0 | 1)
    }

    pub(crate) fn is_errors(self) -> bool {
        self == self.owner().errors()
    }

    pub(crate) fn private(self, number: usize) -> Self {
        Self(self.0 | u128::from(u8::try_from(number + 2).expect("few private indexes")))
    }

    /// The stage that keeps this index.
    pub(crate) fn owner(self) -> Self {
        Self(self.0 & !0xff)
    }
}

impl From<IndexId> for String {
    fn from(id: IndexId) -> Self {
        format!("{:x}", id.0)
    }
}

impl TryFrom<String> for IndexId {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&text, 16).map(Self)
    }
}

impl fmt::Debug for IndexId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:x}", self.0)
    }
}
