//! Reading a relation as it was: the present, less the changes since.

use freshet_database::version::{History, Moment, Version};
use freshet_engine::Index;
use freshet_expr::Environment;
use freshet_sql::catalog::Relation;
use freshet_sql::statement::Past;
use freshet_types::{Error, Result, SqlState, TimeZone, Type, Value, datetime, text};

use super::{Context, values};

impl Context<'_> {
    /// The past is what was committed, so the transaction's own rows are no part of it.
    pub(super) fn past_rows(
        &self,
        past: &Past,
        version: &Version,
        environment: &Environment,
    ) -> Result<Index> {
        let relation = version.catalog.relation(past.of);
        let (id, latest) = (relation.indexes[0].id, self.database.latest());
        if latest.catalog.get_relation(past.of).is_none_or(|committed| {
            !committed.kind.is_stored()
                || committed.indexes[0].origin() != relation.indexes[0].origin()
        }) {
            let message = format!("\"{}\" has no committed past", relation.name);
            return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message));
        }
        let invalid = |message| Error::new(SqlState::INVALID_PARAMETER_VALUE, message);
        let asked = values::constant(&past.moment, environment)?.as_int();
        let asked = asked.ok_or_else(|| invalid("AS OF must not be null"))?;
        let is_time = past.moment.ty() != Type::Int8;
        let history = History(version.snapshot.index(id.history()));
        if asked > if is_time { datetime::now() } else { version.commit as i64 } {
            return Err(invalid("AS OF must not be in the future"));
        }
        let oldest = oldest(relation, version);
        if asked < if is_time { oldest.time } else { oldest.commit as i64 } {
            return Err(gone(relation, oldest, &environment.zone));
        }
        let commit =
            if is_time { history.at_time(asked).unwrap_or(oldest).commit } else { asked as u64 };
        let error = history
            .at_commit(commit)
            .map_or_else(|| version.snapshot.error(id), |(_, error)| error);
        if let Some(error) = error {
            return Err(self.view_error(relation, &version.catalog, error));
        }
        Ok(version.snapshot.index(id).stacked(&history.undoing(commit)))
    }
}

/// The earliest commit and time at which a relation can be read.
pub fn oldest(relation: &Relation, version: &Version) -> Moment {
    let history = History(version.snapshot.index(relation.indexes[0].id.history()));
    let (Some(retention), Some(first)) = (relation.retain_history, history.first()) else {
        return Moment { commit: version.commit, time: version.time };
    };
    let time = datetime::now().saturating_sub(retention);
    history.at_time(time).map_or(first, |mark| Moment { time, ..mark })
}

pub fn gone(relation: &Relation, oldest: Moment, zone: &TimeZone) -> Error {
    let time = text::format(&Value::Int(oldest.time), &Type::TimestampTz(None), zone);
    let message = format!(
        "the history of \"{}\" does not go back that far: the oldest available is commit {}, at {time}",
        relation.name, oldest.commit
    );
    let hint = format!(
        "Keep more with ALTER {} ... SET (retain_history = '7 days').",
        relation.noun().to_uppercase()
    );
    Error::new(SqlState::SNAPSHOT_TOO_OLD, message).with_hint(hint)
}
