//! `ADD PRIMARY KEY USING INDEX` and `ADD UNIQUE USING INDEX`, which turn an index into a constraint.

use freshet_types::key::Order;
use freshet_types::{Result, SqlState};

use super::Definer;
use super::constraint::check_name_is_new;
use crate::binder::fail;
use crate::parser::ast::Ident;
use crate::statement::TableChange;

impl Definer<'_> {
    /// The index takes the constraint's name, if that has one.
    pub(super) fn add_key_from_index(
        &mut self,
        change: &mut TableChange,
        name: Option<&Ident>,
        primary: bool,
        index_name: &Ident,
    ) -> Result<()> {
        let table = &mut change.table;
        let position = self.index_of(table, index_name)?;
        let index = &table.indexes[position];
        let unfit =
            |code, fault: &str| fail(code, format!("index \"{}\" {fault}", index_name.text));
        if index.constraint {
            let fault = "is already associated with a constraint";
            return unfit(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, fault);
        }
        if !index.unique || index.computed.is_some() {
            return unfit(
                SqlState::WRONG_OBJECT_TYPE,
                "is not unique, or is partial or on expressions",
            );
        }
        if index.key.iter().any(|(_, order)| *order != Order::ASC) || !index.tuning.parts.is_empty()
        {
            return unfit(SqlState::WRONG_OBJECT_TYPE, "does not have default sorting behavior");
        }
        if primary && table.primary_key().is_some() {
            let message =
                format!("multiple primary keys for table \"{}\" are not allowed", table.name);
            return fail(SqlState::INVALID_TABLE_DEFINITION, message);
        }
        let name = &name.unwrap_or(index_name).text;
        check_name_is_new(table, name)?;
        if *name != index_name.text {
            self.claim(table.schema, name, false)?;
        }
        let index = &mut table.indexes[position];
        (index.name, index.constraint, index.primary) = (Some(name.clone()), true, primary);
        if primary {
            for (at, _) in index.key.clone() {
                change.require_not_null(at);
            }
        }
        Ok(())
    }
}
