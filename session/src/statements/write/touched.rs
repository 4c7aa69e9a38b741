//! A statement writes a row at most once, however many of its parts reach that row.

use foldhash::HashMap;
use freshet_database::keys;
use freshet_database::transaction::encode_keys;
use freshet_engine::Index;
use freshet_sql::catalog::{Oid, Relation};
use freshet_sql::statement::Write;
use freshet_types::{Batch, Error, SqlState};

#[derive(Default)]
pub struct Touched {
    /// By table, the keys of the rows that have been removed or added.
    keys: HashMap<Oid, Index>,
    /// The tables that later parts write. Nobody will ask about any other.
    watched: Vec<Oid>,
}

impl Touched {
    /// Begins a part of the statement, which these follow.
    pub fn precede(&mut self, later: &[Write]) {
        self.watched = later.iter().flat_map(Write::tables).collect();
    }

    pub fn add(&mut self, table: &Relation, rows: &Batch) {
        if self.watched.contains(&table.oid) {
            let keys = keys::run_of(encode_keys(table, &table.indexes[0], rows).iter());
            self.keys.entry(table.oid).or_default().push(keys);
        }
    }

    /// Row by row, whether the statement has written it. `None` if that is true of none.
    pub fn among(&self, table: &Relation, rows: &Batch) -> Option<Vec<bool>> {
        let touched = self.keys.get(&table.oid)?;
        let keys = encode_keys(table, &table.indexes[0], rows);
        let found: Vec<bool> = keys.iter().map(|key| touched.get(key).next().is_some()).collect();
        found.contains(&true).then_some(found)
    }
}

pub fn changed_twice(command: &str) -> Error {
    let message = format!("{command} command cannot affect row a second time");
    Error::new(SqlState::CARDINALITY_VIOLATION, message).with_hint(
        "Ensure that no two rows that the statement supplies match the same row of the table.",
    )
}
