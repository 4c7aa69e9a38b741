//! Bound statements: what the server is asked to do, with every name and type settled.

use freshet_engine::IndexId;
use freshet_types::key::Order;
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
    /// All that builds no index: schemas, types, plain views and every `DROP`. There are no changes
    /// when `IF [NOT] EXISTS` skips the statement, whatever its kind.
    Changes(Vec<CatalogChange>),
    /// `table` has its own index. Without a primary key, that is on a last, hidden `bigint`
    /// attribute: the row id. `indexes` are those of its `UNIQUE` constraints.
    Table {
        table: Relation,
        indexes: Vec<NewIndex>,
    },
    /// `view` lacks what lowering decides: its hidden attributes, and its own index, which takes
    /// the oid `index`. Its query is resolved, and not optimised.
    MaterializedView {
        view: Relation,
        index: Oid,
    },
    Index {
        relation: Oid,
        index: NewIndex,
    },
}

/// A [`RelationIndex`] that has not been lowered yet.
#[derive(Clone, Debug, PartialEq)]
pub struct NewIndex {
    pub oid: Oid,
    pub name: String,
    pub key: Vec<(usize, Order)>,
    pub unique: bool,
    pub constraint: bool,
}

impl NewIndex {
    pub fn with_id(self, id: IndexId) -> RelationIndex {
        let NewIndex { oid, name, key, unique, constraint } = self;
        RelationIndex { oid, name: Some(name), id, key, unique, constraint }
    }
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
