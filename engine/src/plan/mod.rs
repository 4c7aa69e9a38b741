//! The delta plan: how the change of each derived index follows from the changes of others.
//!
//! All state is indexes. A [`Stage`] derives one of them: a stateless [`Flow`] turns the changes
//! of other indexes into rows, and an [`Operator`] turns those rows into writes. A stage is named
//! by a fingerprint of its plan, so views that need the same index share it. Only a view's last
//! stage has a name of its own, which stays when the view is redefined.

mod explain;
mod program;
mod shape;

use freshet_expr::{AggregateCall, Expr, SetCall, SortKey, WindowCall};
use freshet_types::Type;
use freshet_types::key::Order;
use freshet_types::row::Cell;
use freshet_types::vector::Metric;
pub use program::Program;
pub(crate) use program::from_json;
use serde::{Deserialize, Serialize};

use crate::IndexId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub input: Flow,
    pub operator: Operator,
    /// An index of at most one row, whose key only rises: the frontier. Input whose key lies before
    /// it is ignored, and state there is freed without a word to readers. So readers may follow this
    /// stage's changes, but neither look behind the frontier nor be filled from it later.
    pub expiry: Option<IndexId>,
    /// Where the key does not begin with the time that expires, the input's column that holds it.
    pub age: Option<usize>,
    /// The input never retracts a row, so those that cannot come to matter need not be kept.
    pub only_grows: bool,
}

impl Stage {
    pub fn new(input: Flow, operator: Operator) -> Self {
        Self { input, operator, expiry: None, age: None, only_grows: false }
    }
}

/// Cells to decode from an index's rows, by ascending position.
pub type Cells = Vec<Cell>;

/// A stream of weighted rows. Expressions name columns by position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Flow {
    /// What this commit changes in an index.
    Changes {
        index: IndexId,
        cells: Cells,
    },
    /// Rows that are there from the start, and never change.
    Constant {
        types: Vec<Type>,
        rows: Vec<Vec<Expr>>,
    },
    Filter {
        input: Box<Flow>,
        predicate: Expr,
    },
    Project {
        input: Box<Flow>,
        columns: Vec<Expr>,
    },
    /// Multiplies each weight by a `bigint`, or by zero if that is not positive.
    Repeat {
        input: Box<Flow>,
        count: Expr,
    },
    Negate(Box<Flow>),
    Union(Vec<Flow>),
    /// The input's columns, then each call's, then the ordinality.
    Expand {
        input: Box<Flow>,
        calls: Vec<SetCall>,
        ordinality: bool,
    },
    Lookup {
        input: Box<Flow>,
        lookup: Lookup,
    },
}

/// Half of a join: each row beside its matches in an index, with the weights multiplied.
///
/// No expression that can fail may come before a lookup. The paths of a join meet a row in
/// different company, so an error raised along one of them would not be retracted along another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lookup {
    pub index: IndexId,
    pub time: Time,
    /// Input columns that equal the leading parts of the index's key, which ascend.
    pub key: Vec<KeyMatch>,
    pub search: Search,
    /// The output is these columns of the input, then `cells` of the match.
    pub keep: Vec<usize>,
    pub cells: Cells,
}

/// Which of the rows under the key match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Search {
    All,
    /// Those whose next key part lies between two input columns.
    Range {
        lower: Option<Bound>,
        upper: Option<Bound>,
    },
    /// Those whose interval holds an input column, ends included, in an [`Operator::Intervals`].
    Point {
        column: usize,
        ty: Type,
    },
}

/// Which side of the commit a lookup reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Time {
    Before,
    After,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyMatch {
    pub column: usize,
    pub ty: Type,
    pub null_matches: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bound {
    pub column: usize,
    pub ty: Type,
    pub inclusive: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operator {
    Arrange(Arrange),
    Intervals(Intervals),
    Reduce(Reduce),
    TopK(TopK),
    Window(Window),
    Recursion(Recursion),
    Nearest(Nearest),
    Hnsw(Hnsw),
}

/// Keeps the input's rows under a key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrange {
    pub key: Vec<(usize, Order)>,
    /// Rows that share a key without NULLs are an error, which names this constraint.
    pub unique: Option<String>,
    pub holds: Holds,
}

/// What an [`Arrange`] keeps under each key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Holds {
    /// The input's rows.
    Input,
    /// A relation's rows as they are stored, so that a new column changes nothing here. The input
    /// is the key, which comes from the cells at these positions, and then the row.
    Rows(Vec<usize>),
    /// A table's cells at these positions, which ascend. Those between them are NULL, so they are
    /// read like the table's rows. The input is the key, and then the cells.
    Cells(Vec<usize>),
}

impl Arrange {
    pub fn by(key: Vec<(usize, Order)>) -> Arrange {
        Arrange { key, unique: None, holds: Holds::Input }
    }

    /// Whether it is a further index of a relation.
    pub(crate) fn is_index(&self) -> bool {
        self.holds != Holds::Input
    }
}

/// Keeps the input's rows under a key, and then by the interval between two of their columns. Only
/// [`Search::Point`] can read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intervals {
    pub key: Vec<usize>,
    pub low: usize,
    pub high: usize,
}

/// `GROUP BY` the first `keys` columns of the input; with none, there is always one row. Rows are
/// the keys, then the calls' results, under those keys in ascending order. Every expression in a
/// call is a plain column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reduce {
    pub keys: usize,
    pub calls: Vec<AggregateCall>,
}

/// A range of rows from each partition. Rows are the input's, under a key that begins with the
/// partition in ascending order, and goes on with `order`, whose keys are plain columns. The
/// input's columns, left to right, break ties.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopK {
    pub partition: Vec<usize>,
    pub order: Vec<SortKey>,
    pub offset: u64,
    pub limit: Option<u64>,
    pub with_ties: bool,
}

/// Rows are the input's, then the calls' results, keyed and tied as for [`TopK`]. Every expression
/// is a plain column, but for frame offsets, which are literals.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub partition: Vec<usize>,
    pub order: Vec<SortKey>,
    pub calls: Vec<WindowCall>,
}

/// `WITH RECURSIVE`. The stage's input is the seed and the step together, and each of its rows ends
/// with its depth, a `bigint`. Rows are the input's without the depth, keyed by all their columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recursion {
    /// What the step calls the rows derived so far, with their depths. Only its changes are read.
    pub working: IndexId,
    /// The stages that depend on `working`, inputs first.
    pub body: Vec<(IndexId, Stage)>,
    pub distinct: bool,
}

/// A top-k by distance over all pairs of a query and an item that agree on some keys.
///
/// The input's columns are whether the row is a query, its vector, the keys, the query's columns and
/// the item's. No two queries are alike. Rows are a query's columns, an item's, which break ties,
/// and their distance.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Nearest {
    pub metric: Metric,
    pub limit: i64,
    pub keys: usize,
    pub query_columns: usize,
}

/// The input is a vector and a stored row. Only [`search_hnsw`](crate::search_hnsw) can read it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hnsw {
    pub metric: Metric,
    /// For each node and level; twice as many at the lowest.
    pub links: usize,
    /// How many candidates for its links a new node has.
    pub breadth: usize,
}
