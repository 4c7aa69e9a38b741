//! What can be locked, and how strongly.

use freshet_sql::catalog::Oid;
use smallvec::SmallVec;

/// A session's id, or past those the number of a commit that no session makes.
pub type Owner = u64;

/// What is locked whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    Object(Oid),
    /// An advisory lock's key. Its two forms do not meet.
    Advisory(i64, Option<i64>),
}

/// The keys of an index, as something to lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Keys {
    pub index: Oid,
    /// Only that the key exists is locked, which is all that a foreign key relies on.
    is_existence: bool,
}

/// How keys of an index are locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeyLock {
    pub(super) keys: Keys,
    /// `Share` or `Exclusive`.
    pub(super) mode: Mode,
}

impl KeyLock {
    pub const fn rows(index: Oid) -> Self {
        Self { keys: Keys { index, is_existence: false }, mode: Mode::Exclusive }
    }

    pub fn existence(index: Oid) -> Self {
        Self { keys: Keys { index, is_existence: true }, mode: Mode::Exclusive }
    }

    pub fn exclusive_if(self, is_exclusive: bool) -> Self {
        Self { mode: if is_exclusive { Mode::Exclusive } else { Mode::Share }, ..self }
    }

    pub(super) fn name(self, key: &[u8]) -> Name {
        Name::Key(self.keys, SmallVec::from_slice(key))
    }
}

/// What an entry of the lock table stands for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Name {
    Whole(Resource),
    Key(Keys, SmallVec<[u8; 24]>),
}

/// How strongly an object is locked. Each mode excludes all that a weaker one does, except that
/// `Share` does not exclude itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    /// Keeps the object from being dropped.
    Reference,
    /// Writes rows of a table, beside other such writers.
    Write,
    /// Keeps the table from being written, beside others who do so.
    Share,
    /// Is the table's only writer.
    SoleWriter,
    /// Drops or replaces the object.
    Exclusive,
}

impl Mode {
    pub(super) const ALL: [Mode; 5] =
        [Mode::Reference, Mode::Write, Mode::Share, Mode::SoleWriter, Mode::Exclusive];

    pub(super) fn excludes(self, other: Mode) -> bool {
        match (self.max(other), self.min(other)) {
            (Mode::Exclusive, _) | (Mode::Share, Mode::Write) => true,
            (Mode::SoleWriter, weaker) => weaker != Mode::Reference,
            _ => false,
        }
    }

    /// The mode that comes to holding both.
    pub(super) fn added_to(self, held: Option<Mode>) -> Mode {
        let held = held.unwrap_or(self);
        match (self.max(held), self.min(held)) {
            (Mode::Share, Mode::Write) => Mode::SoleWriter,
            (stronger, _) => stronger,
        }
    }
}
