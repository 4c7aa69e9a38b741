//! PostgreSQL's functions and operators, by subject. Each module adds its own to the table.

use crate::table::Table;

pub(crate) fn register(table: &mut Table) {
    let _ = table;
}
