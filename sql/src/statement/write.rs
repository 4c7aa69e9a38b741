//! The parts of a statement that change or lock rows.

use freshet_expr::Expr;

use crate::catalog::Oid;
use crate::plan::Query;

#[derive(Clone, Debug)]
pub struct Write {
    pub action: Action,
    pub rows: Query,
    /// A stand-in that receives every attribute of each row written, and then the columns of `rows`
    /// that the action has no use for.
    pub output: Option<Oid>,
}

#[derive(Clone, Debug)]
pub enum Action {
    /// `rows` gives every visible attribute in order, with defaults and assignment casts applied.
    /// Plain `VALUES` is a bare `Plan::Values` with just those columns.
    Insert { table: Oid, conflict: Option<Conflict> },
    /// `rows` gives every attribute of the old row, hidden ones too, and then every attribute of the
    /// new one, once for each row to change. `assigned` has the positions that `SET` names.
    Update { table: Oid, assigned: Vec<usize> },
    /// As `Update`, with the old row alone.
    Delete { table: Oid },
    /// As `Update`, and then the position of the clause that applies.
    Merge { table: Oid, clauses: Vec<MergeKind> },
    /// The output is those of `rows` that were locked, as they are.
    Lock(Locking),
}

#[derive(Clone, Debug)]
pub struct Conflict {
    /// The oids of the unique indexes that count.
    pub arbiters: Vec<Oid>,
    /// `DO UPDATE`: a stand-in for every attribute of the existing row and of the refused one, the
    /// rows of an `Update` over that, and what it assigns.
    pub update: Option<(Oid, Query, Vec<usize>)>,
}

#[derive(Clone, Debug)]
pub enum MergeKind {
    Insert,
    Update(Vec<usize>),
    Delete,
}

impl MergeKind {
    pub(crate) fn command(&self) -> &'static str {
        match self {
            Self::Insert => "INSERT",
            Self::Update(_) => "UPDATE",
            Self::Delete => "DELETE",
        }
    }
}

/// Each table, and the columns of `rows` that hold its own index's key.
pub type LockedTables = Vec<(Oid, Vec<usize>)>;

#[derive(Clone, Debug)]
pub struct Locking {
    pub tables: LockedTables,
    pub is_exclusive: bool,
    pub wait: Wait,
    /// The statement's result ends in the columns of the keys, which a cursor needs.
    pub shows_keys: bool,
    pub offset: Expr,
    pub limit: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Block,
    Fail,
    Skip,
}

impl Write {
    pub fn tables(&self) -> Vec<Oid> {
        match &self.action {
            Action::Insert { table, .. }
            | Action::Update { table, .. }
            | Action::Delete { table }
            | Action::Merge { table, .. } => vec![*table],
            Action::Lock(locking) => locking.tables.iter().map(|(table, _)| *table).collect(),
        }
    }

    pub fn command(&self) -> &'static str {
        match self.action {
            Action::Insert { .. } => "INSERT",
            Action::Update { .. } => "UPDATE",
            Action::Delete { .. } => "DELETE",
            Action::Merge { .. } => "MERGE",
            Action::Lock(_) => "SELECT FOR UPDATE",
        }
    }
}
