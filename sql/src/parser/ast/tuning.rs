//! What only tunes PostgreSQL.

use freshet_types::key::Order;

use super::{Ident, Name, ObjectKind, Setting, Spanned};
use crate::catalog::ReplicaIdentity;

/// An action of `ALTER`.
#[derive(Clone, Debug)]
pub enum Tune {
    Column(Ident, ColumnTune),
    /// `ALTER INDEX … ALTER COLUMN number SET STATISTICS`.
    Part {
        number: i64,
        target: i64,
    },
    Logged(bool),
    Cluster(Option<Ident>),
    ReplicaIdentity(ReplicaIdentity, Option<Ident>),
    /// `DISABLE TRIGGER ALL`, which in PostgreSQL also stops the checks of foreign keys.
    DisableTriggers,
    /// It asks for what always holds, as `SET WITHOUT OIDS` does.
    Nothing,
}

#[derive(Clone, Debug)]
pub enum ColumnTune {
    /// -1 asks for the default.
    Statistics(i64),
    Storage(Ident),
    Compression(Ident),
    Options {
        options: Vec<Setting>,
        is_reset: bool,
    },
}

#[derive(Clone, Debug)]
pub struct IndexPart {
    pub value: Spanned,
    pub collation: Option<Name>,
    pub class: Option<Name>,
    pub class_options: Vec<Setting>,
    /// `None` if none was written.
    pub order: Option<Order>,
}

/// `INCLUDE` and `WITH`, of an index or a key.
#[derive(Clone, Debug, Default)]
pub struct IndexStorage {
    pub included: Vec<Ident>,
    pub options: Vec<Setting>,
}

#[derive(Clone, Debug)]
pub enum Reindexed {
    Named(ObjectKind, Name),
    Database(Option<Ident>),
}

#[derive(Clone, Debug)]
pub enum StatisticsCommand {
    Create(CreateStatistics),
    Alter { name: Name, if_exists: bool, change: StatisticsChange },
    Drop { names: Vec<Name>, if_exists: bool },
}

#[derive(Clone, Debug)]
pub struct CreateStatistics {
    pub name: Option<Name>,
    pub if_not_exists: bool,
    pub kinds: Vec<Ident>,
    pub parts: Vec<Spanned>,
    pub relation: Name,
}

#[derive(Clone, Debug)]
pub enum StatisticsChange {
    Rename(Ident),
    Owner(Ident),
    Schema(Ident),
    Target(i64),
    Comment(Option<String>),
}
