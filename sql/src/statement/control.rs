//! Statements that the session runs as they were parsed.

use crate::parser::Parsed;

/// A statement about the session or its transaction, which needs no catalog. `None` for a name is
/// `ALL`.
#[derive(Clone, Debug)]
pub enum Control {
    /// The tag is `BEGIN` or `START TRANSACTION`. Modes are settings and their values.
    Begin {
        tag: &'static str,
        modes: Vec<(&'static str, &'static str)>,
    },
    Modes {
        modes: Vec<(&'static str, &'static str)>,
        as_defaults: bool,
    },
    /// `SET TRANSACTION SNAPSHOT`, with what `pg_export_snapshot` gave.
    Snapshot(String),
    End {
        commits: bool,
        chains: bool,
    },
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    /// Each name follows its schema, if it has one. No names mean all.
    Constraints {
        names: Vec<(Option<String>, String)>,
        deferred: bool,
    },
    /// Names of settings are in lower case. No value means `DEFAULT`. The items of a list are joined
    /// by ", ", and those of `search_path` are quoted where an identifier would need it.
    Set {
        name: String,
        value: Option<String>,
        local: bool,
    },
    Show(Option<String>),
    Reset(Option<String>),
    /// By its command tag.
    Discard(&'static str),
    /// `types` is a query whose columns have the declared types.
    Prepare {
        name: String,
        types: Box<Parsed>,
        statement: Box<Parsed>,
    },
    /// `arguments` binds to one row, in the types that it is given for parameters.
    Execute {
        name: String,
        arguments: Box<Parsed>,
    },
    Deallocate(Option<String>),
    Declare {
        name: String,
        holds: bool,
        query: Box<Parsed>,
    },
    Fetch {
        name: String,
        count: u64,
        gives_rows: bool,
    },
    Close(Option<String>),
    Unlisten,
    Checkpoint,
}

impl Control {
    /// Whether it has other statements in it, which refer to the text that it came in.
    pub fn has_statements(&self) -> bool {
        matches!(self, Self::Prepare { .. } | Self::Execute { .. } | Self::Declare { .. })
    }
}
