//! Bound statements: what the server is asked to do, with every name and type settled.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_expr::Expr;
use freshet_types::{SqlState, Type};

use crate::catalog::{CatalogChange, Oid, Relation, RelationIndex};
use crate::plan::Query;

#[derive(Clone, Debug, PartialEq)]
pub struct Bound {
    pub statement: Statement,
    /// The type of each parameter, as declared or inferred.
    pub parameters: Vec<Type>,
    /// To be sent when the statement runs.
    pub notices: Vec<Notice>,
    pub pasts: Vec<Past>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub code: SqlState,
    pub message: String,
    pub detail: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Query(Query),
    /// `source` gives every visible attribute in order, with defaults and assignment casts applied.
    /// Plain `VALUES` is a bare `Plan::Values` with just those columns.
    Insert {
        table: Oid,
        source: Query,
    },
    /// `rows` gives every attribute of the old row, hidden ones too, and then every attribute of the
    /// new one, once for each row to change. Without subqueries or `FROM`, its plan is always
    /// `Project(Filter(Scan))`, and the scan reads every attribute in order.
    Update {
        table: Oid,
        rows: Query,
        /// The positions of the attributes that `SET` names.
        assigned: Vec<usize>,
    },
    /// As `Update`, with the old row alone.
    Delete {
        table: Oid,
        rows: Query,
    },
    Truncate(Vec<Oid>),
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
    /// There is nothing to do: the view is current.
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
    Control(Control),
    /// `VACUUM` or `ANALYZE`, named by its command tag. The relations that it lists exist.
    Maintain(&'static str),
}

/// DDL that has been checked against the catalog.
#[derive(Clone, Debug, PartialEq)]
pub enum Definition {
    /// All that builds nothing: schemas, types, names and every `DROP`. There are no changes when
    /// `IF [NOT] EXISTS` skips the statement, whatever its kind.
    Changes(Vec<CatalogChange>),
    Table(Box<TableChange>),
    /// A new view, or one that replaces the view with its oid. A materialized one lacks what lowering
    /// decides: its hidden attributes and its indexes. Its query is resolved, and not optimised.
    View(Box<Relation>),
    Index {
        relation: Oid,
        index: RelationIndex,
    },
}

/// A table as it is to be, and what that asks of the rows that it has.
#[derive(Clone, Debug, PartialEq)]
pub struct TableChange {
    pub table: Relation,
    /// What must go first.
    pub removals: Vec<CatalogChange>,
    /// A new attribute, and what the present rows read as in it.
    pub filled: Option<(usize, Expr)>,
    /// If the rows are rewritten, the attributes that get new values from the old row.
    pub conversions: Option<BTreeMap<usize, Expr>>,
    /// The attributes to check for NULLs.
    pub not_null: Vec<usize>,
    /// Views may rely on something that no longer holds.
    pub replans: bool,
}

impl TableChange {
    pub(crate) fn new(table: Relation) -> TableChange {
        let (removals, not_null) = (Vec::new(), Vec::new());
        TableChange { table, removals, filled: None, conversions: None, not_null, replans: false }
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
        removals.retain(|removal| !self.removals.contains(removal));
        self.removals.extend(removals);
    }
}

/// A relation as of some moment.
#[derive(Clone, Debug, PartialEq)]
pub struct Past {
    /// What the plan scans in its place.
    pub stand_in: Arc<Relation>,
    pub of: Oid,
    /// A `timestamptz`, or a commit's number.
    pub moment: Expr,
}

/// A statement about the session or its transaction, which needs no catalog.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Control {
    /// At `READ COMMITTED`. The tag is `BEGIN` or `START TRANSACTION`.
    Begin {
        tag: &'static str,
        read_only: bool,
    },
    Commit,
    Rollback,
    /// Names of settings are in lower case. No value means `DEFAULT`. The items of a list are joined
    /// by ", ", and those of `search_path` are quoted where an identifier would need it.
    Set {
        name: String,
        value: Option<String>,
        local: bool,
    },
    /// `None` is `ALL`.
    Show(Option<String>),
    /// `None` is `ALL`.
    Reset(Option<String>),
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
