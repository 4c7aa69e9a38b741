//! `nextval` and the other functions on sequences.

use freshet_sql::catalog::{Oid, Privilege, Relation, Sequence, Speller, denied};
use freshet_types::{Error, Result, SqlState};

use super::Introspection;

const TO_READ: &[Privilege] = &[Privilege::Usage, Privilege::Select];

impl Introspection {
    pub(super) fn next_value(&self, oid: Oid, needs: &[Privilege]) -> Result<i64> {
        let (relation, sequence) = self.sequence(oid, needs)?;
        self.check_movable(relation, "nextval")?;
        let value = self.database.sequences.next(relation, sequence, &self.version)?;
        self.session.note_drawn((oid, sequence.counter.0), value);
        Ok(value)
    }

    pub(super) fn set_value(&self, oid: Oid, value: i64, is_called: bool) -> Result<i64> {
        let (relation, sequence) = self.sequence(oid, &[Privilege::Update])?;
        self.check_movable(relation, "setval")?;
        if !(sequence.min..=sequence.max).contains(&value) {
            let message = format!(
                "setval: value {value} is out of bounds for sequence \"{}\" ({}..{})",
                relation.name, sequence.min, sequence.max
            );
            return Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, message));
        }
        *self.database.sequences.position(oid, sequence, &self.version) = (value, is_called);
        self.session.note_moved((oid, sequence.counter.0), is_called.then_some(value));
        Ok(value)
    }

    /// What this session last drew from the sequence.
    pub(super) fn current_value(&self, oid: Oid) -> Result<i64> {
        let (relation, _) = self.sequence(oid, TO_READ)?;
        let value = self.session.current_value(oid);
        value.ok_or_else(|| undefined(&format!("currval of sequence \"{}\"", relation.name)))
    }

    /// What this session last drew from any sequence.
    pub(super) fn last_drawn(&self) -> Result<i64> {
        let exists = |oid: &Oid| self.catalog().get_relation(*oid).is_some();
        let sequence = self.session.last_sequence().filter(exists);
        self.current_value(sequence.ok_or_else(|| undefined("lastval"))?)
    }

    /// What any session last drew from the sequence.
    pub(super) fn last_value(&self, oid: Oid) -> Result<Option<i64>> {
        let (_, sequence) = self.sequence(oid, TO_READ)?;
        let (last, is_called) = *self.database.sequences.position(oid, sequence, &self.version);
        Ok(is_called.then_some(last))
    }

    /// The qualified name of the sequence that a column owns.
    pub(super) fn serial_sequence(&self, table: Oid, column: &str) -> Result<Option<String>> {
        let Some(table) = self.catalog().get_relation(table) else { return Ok(None) };
        let position = table.position(column).ok_or_else(|| {
            let message =
                format!("column \"{column}\" of relation \"{}\" does not exist", table.name);
            Error::new(SqlState::UNDEFINED_COLUMN, message)
        })?;
        let is_owned = |sequence: &Sequence| sequence.owned_by == Some((table.oid, position));
        let owned = self.relations().find(|other| other.sequence().is_some_and(is_owned));
        let speller = Speller { search_path: &[], ..self.speller() };
        Ok(owned.map(|sequence| speller.name_in(sequence.schema, &sequence.name)))
    }

    /// Any one of the privileges will do.
    fn sequence(&self, oid: Oid, needs: &[Privilege]) -> Result<(&Relation, &Sequence)> {
        let catalog = self.catalog();
        let found = catalog.get_relation(oid).and_then(|it| Some((&**it, it.sequence()?)));
        let Some((relation, sequence)) = found else {
            let message = format!("{} is not a sequence", catalog.describe(oid));
            return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message));
        };
        if !needs.is_empty() && !needs.iter().any(|need| catalog.allows(self.role, oid, *need)) {
            return Err(denied(format!("permission denied for sequence {}", relation.name)));
        }
        Ok((relation, sequence))
    }

    fn check_movable(&self, sequence: &Relation, function: &str) -> Result<()> {
        if self.settings.read_only && !self.catalog().is_temporary(sequence.schema) {
            let message = format!("cannot execute {function}() in a read-only transaction");
            return Err(Error::new(SqlState::READ_ONLY_SQL_TRANSACTION, message));
        }
        Ok(())
    }
}

fn undefined(what: &str) -> Error {
    let message = format!("{what} is not yet defined in this session");
    Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
}
