//! Bound statements: what the server is asked to do, with every name and type settled.

mod control;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_expr::Expr;
use freshet_types::{SqlState, Type};

pub use self::control::Control;
pub use self::write::{Action, Conflict, LockedTables, Locking, MergeKind, Wait, Write};
use crate::binder::Lifted;
use crate::catalog::{CatalogChange, Oid, Relation, RelationIndex, Scope};
use crate::plan::Query;

#[derive(Clone, Debug)]
pub struct Bound {
    pub statement: Statement,
    /// The type of each parameter, as declared or inferred.
    pub parameters: Vec<Type>,
    /// The literals that have become further parameters, which follow those.
    pub lifted: Vec<Lifted>,
    /// Whether the time zone or the styles of dates and intervals may have had a say.
    pub uses_notation: bool,
    /// To be sent when the statement runs.
    pub notices: Vec<Notice>,
    /// Relations whose rows come from `pasts` and `writes`.
    pub stand_ins: Vec<Arc<Relation>>,
    pub pasts: Vec<Past>,
    /// To be done in order, before the statement's own query. All read the same snapshot.
    pub writes: Vec<Write>,
    /// The relation and the number of the attribute that each column of the result shows, or zeros.
    pub origins: Vec<(Oid, i16)>,
}

#[derive(Clone, Debug)]
pub struct Notice {
    pub code: SqlState,
    pub message: String,
    pub detail: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Statement {
    Query(Query),
    /// Its own write is the last of [`Bound::writes`].
    Write {
        returning: Option<Query>,
    },
    Truncate {
        tables: Vec<Oid>,
        restarts: Vec<CatalogChange>,
    },
    Lock {
        relations: Vec<Oid>,
        mode: LockMode,
        nowait: bool,
    },
    /// With `COPY`'s options if it is inside one.
    Subscribe {
        subscription: Subscription,
        copy: Option<CopyOptions>,
    },
    /// `COPY ... FROM STDIN`. The attributes that are not listed take their defaults.
    CopyIn {
        table: Oid,
        /// For each field of a line, its position among the attributes.
        columns: Vec<usize>,
        options: CopyOptions,
    },
    /// `COPY ... TO STDOUT`.
    CopyOut {
        query: Query,
        options: CopyOptions,
    },
    /// Holds new oids and depends on what exists, so it is bound anew each time that it runs.
    Define {
        tag: &'static str,
        definition: Definition,
    },
    /// DDL calls functions whose bodies were unchecked. These changes store them as checked, and
    /// then the statement is bound again.
    CheckFunctions(Vec<CatalogChange>),
    /// Waits for the views that call models. Any other is current.
    Refresh(Oid),
    Explain {
        query: Query,
        analyze: bool,
    },
    ExplainView {
        view: Oid,
        analyze: bool,
    },
    Verify(Oid),
    /// `VACUUM` or `ANALYZE`, named by its command tag. The relations that it lists exist.
    Maintain(&'static str),
}

/// DDL that has been checked against the catalog.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "a statement has few of them")]
pub enum Definition {
    /// All that builds nothing: schemas, types, names and every `DROP`. There are no changes when
    /// `IF [NOT] EXISTS` skips the statement, whatever its kind.
    Changes(Vec<CatalogChange>),
    Table(Box<TableChange>),
    /// A new view, or one that replaces the view with its oid. A materialized one lacks what lowering
    /// decides: its hidden attributes and its indexes. Its query is resolved, and not optimised.
    View {
        view: Box<Relation>,
        before: Vec<CatalogChange>,
    },
    /// A sink or a model, new or altered. A source is a table that the server completes in the same way.
    Link(Box<Relation>),
    /// Gives up a source's unreadable records: those at one place, or all.
    Dismiss {
        source: Oid,
        place: Option<String>,
    },
    /// A new function or aggregate, or one that replaces the one with its oid.
    Function(Box<Relation>),
    Index {
        relation: Oid,
        index: RelationIndex,
    },
    /// A change to the defaults of settings, which the role `holder` stores.
    Defaults {
        holder: Oid,
        scope: Scope,
        edit: DefaultsEdit,
    },
}

/// Names are in lower case.
#[derive(Clone, Debug)]
pub enum DefaultsEdit {
    Set { name: String, value: String },
    FromCurrent(String),
    Reset(String),
    ResetAll,
}

/// A table as it is to be, and what that asks of the rows that it has.
#[derive(Clone, Debug)]
pub struct TableChange {
    pub table: Relation,
    /// What must be dropped, created or changed first.
    pub before: Vec<CatalogChange>,
    pub after: Vec<CatalogChange>,
    /// A new attribute, and what the present rows read as in it.
    pub filled: Option<(usize, Expr)>,
    /// If the rows are rewritten, the attributes that get new values from the old row.
    pub conversions: Option<BTreeMap<usize, Expr>>,
    /// The attributes to check for NULLs.
    pub not_null: Vec<usize>,
    /// The constraints to test the rows against, each with its table.
    pub validates: Vec<(Oid, Oid)>,
    /// `CREATE TABLE AS`.
    pub rows: Option<Query>,
    /// Views may rely on something that no longer holds.
    pub replans: bool,
    pub reset: Option<WatermarkReset>,
}

/// `RESET WATERMARK`.
#[derive(Clone, Copy, Debug)]
pub struct WatermarkReset {
    /// Without a time, the watermark follows from the rows that the table has.
    pub to: Option<i64>,
}

impl TableChange {
    pub(crate) fn new(table: Relation) -> TableChange {
        let (before, not_null, validates) = (Vec::new(), Vec::new(), Vec::new());
        TableChange {
            table,
            before,
            after: Vec::new(),
            validates,
            rows: None,
            filled: None,
            conversions: None,
            not_null,
            replans: false,
            reset: None,
        }
    }

    pub(crate) fn rewrite(&mut self, conversions: impl IntoIterator<Item = (usize, Expr)>) {
        self.conversions.get_or_insert_default().extend(conversions);
    }

    pub(crate) fn require_not_null(&mut self, position: usize) {
        if !std::mem::replace(&mut self.table.attributes[position].not_null, true) {
            self.not_null.push(position);
        }
    }

    pub(crate) fn remove(&mut self, mut removals: Vec<CatalogChange>) {
        removals.retain(|removal| !self.before.contains(removal));
        self.before.extend(removals);
    }
}

/// A relation as of some moment.
#[derive(Clone, Debug)]
pub struct Past {
    /// What the plan scans in its place.
    pub stand_in: Oid,
    pub of: Oid,
    /// A `timestamptz`, or a commit's number.
    pub moment: Expr,
}

/// Those of `LOCK`'s modes that Freshet tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    AccessShare,
    RowExclusive,
    Share,
    ShareRowExclusive,
    AccessExclusive,
}

#[derive(Clone, Debug)]
pub struct Subscription {
    pub relation: Oid,
    pub snapshot: bool,
    pub progress: bool,
    pub after: Option<Expr>,
}

/// Checked, and with the format's defaults filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CopyOptions {
    pub format: CopyFormat,
    pub delimiter: u8,
    pub null: String,
    pub header: CopyHeader,
    pub quote: u8,
    pub escape: u8,
    /// Of input that is not UTF-8, by its label in the WHATWG Encoding Standard.
    pub encoding: Option<&'static str>,
    /// Each of these three has a flag for every field of a line.
    pub force_quote: Vec<bool>,
    pub force_not_null: Vec<bool>,
    pub force_null: Vec<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyFormat {
    Text,
    Csv,
    Binary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyHeader {
    Absent,
    Present,
    /// On input, the header must name the columns.
    Match,
}
