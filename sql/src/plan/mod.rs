//! The logical plan: what a query means, with names and types settled.
//!
//! Every column has an id that is unique in its statement, and `Expr::Column` holds that id. There
//! are no subquery expressions: a subquery is the right side of a join, and it is correlated when
//! it mentions columns that it does not produce.

mod build;
mod columns;
mod condition;
mod estimate;
mod exprs;
mod keys;
mod nearest;
mod query;
mod renumber;
mod traverse;

use std::sync::Arc;

use freshet_expr::{AggregateCall, Expr, SetCall, SortKey, WindowCall};
use freshet_types::Type;
use serde::{Deserialize, Serialize};

pub use self::columns::{ColumnSet, columns_of};
pub use self::condition::{Equality, JoinCondition};
pub use self::estimate::selectivity;
pub(crate) use self::exprs::{DEFAULT_FRAME, is_null, not, passes_through, window_call};
pub use self::exprs::{is_not_null, row_counts};
pub(crate) use self::nearest::Nearest;
pub use self::renumber::{Ids, rename_in};
use crate::catalog::Oid;

pub type ColumnId = usize;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    pub id: ColumnId,
    pub ty: Type,
}

/// A whole query: its rows, the columns to show and the order to show them in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Query {
    pub plan: Plan,
    /// Labels and columns of `plan`. A column may be shown twice.
    pub output: Vec<(String, Column)>,
    /// Each key is a plain column of `plan`, which need not be shown.
    pub order: Vec<SortKey>,
}

/// A relational operator. Only `Query::order` orders rows. Where `TopK` or `Window` meets a tie,
/// the input's columns break it, taken in the order of their ids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Plan {
    /// Columns of a table or materialized view, each by its `catalog::Attribute::id`.
    Scan {
        relation: Oid,
        columns: Vec<(u32, Column)>,
    },
    /// One empty row stands for a missing `FROM`.
    Values {
        columns: Vec<Column>,
        rows: Vec<Vec<Expr>>,
    },
    Filter {
        input: Box<Plan>,
        predicate: Expr,
    },
    /// Exactly these columns. One that passes through keeps its id.
    Project {
        input: Box<Plan>,
        columns: Vec<(ColumnId, Expr)>,
    },
    /// `right` may mention the columns of `left`, until the plan is optimised.
    Join {
        kind: JoinKind,
        left: Box<Plan>,
        right: Box<Plan>,
        condition: Expr,
    },
    /// The keys, then the calls. Without keys there is always exactly one row; without calls this
    /// is `DISTINCT`.
    Aggregate {
        input: Box<Plan>,
        keys: Vec<(ColumnId, Expr)>,
        calls: Vec<(ColumnId, AggregateCall)>,
    },
    /// The input's columns, then the calls.
    Window {
        input: Box<Plan>,
        partition: Vec<Expr>,
        order: Vec<SortKey>,
        calls: Vec<(ColumnId, WindowCall)>,
    },
    /// `OFFSET` and `LIMIT` within each partition. Both are `bigint`s that read no column of the
    /// input, and NULL means none. In an optimised plan they read no column at all.
    TopK {
        input: Box<Plan>,
        partition: Vec<Expr>,
        order: Vec<SortKey>,
        offset: Expr,
        limit: Expr,
        with_ties: bool,
    },
    /// `UNION ALL`. Each input lists which of its columns feed `columns`.
    Union {
        columns: Vec<Column>,
        inputs: Vec<(Plan, Vec<ColumnId>)>,
    },
    /// Each input row, as many times as this `bigint` says: none if it is not positive.
    Repeat {
        input: Box<Plan>,
        count: Expr,
    },
    /// Each input row beside the rows that the calls give for it. Calls run in step, the shorter
    /// padded with NULLs. The input's columns, then each call's, then the ordinality.
    Expand {
        input: Box<Plan>,
        calls: Vec<(SetCall, Vec<ColumnId>)>,
        ordinality: Option<ColumnId>,
    },
    /// An uncorrelated plan that may be read in several places, and is evaluated once. Its column
    /// ids are its own: `columns` pairs some of them with the columns that they become here.
    /// Within a statement, nodes with one `id` have one `plan`.
    Shared {
        id: usize,
        plan: Arc<Plan>,
        columns: Vec<(ColumnId, Column)>,
    },
    /// `seed UNION [ALL] step`, where `step` reads the previous round through `WorkingTable`.
    Recursive {
        id: usize,
        columns: Vec<Column>,
        seed: (Box<Plan>, Vec<ColumnId>),
        step: (Box<Plan>, Vec<ColumnId>),
        distinct: bool,
    },
    /// Runs `body` for a few rows of `input` at a time, which it reads through `WorkingTable` with a
    /// row number after them. The leading `columns` are those of the input. Only the optimiser makes it.
    Apply {
        id: usize,
        columns: Vec<Column>,
        input: (Box<Plan>, Vec<ColumnId>),
        body: (Box<Plan>, Vec<ColumnId>),
    },
    /// Every column of the enclosing `Recursive` or `Apply` with this id, in order.
    WorkingTable {
        id: usize,
        columns: Vec<Column>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinKind {
    Inner,
    Left,
    Full,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have none.
    Anti,
    /// A scalar subquery: as `Left`, but a second match is error 21000. Optimised away.
    Single,
    /// The left rows with one more column: whether `condition` holds for any right row, in
    /// three-valued logic. `EXISTS`, `IN`, `ANY` and `ALL` bind to this. Optimised away.
    Mark(ColumnId),
}
