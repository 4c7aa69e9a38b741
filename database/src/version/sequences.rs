//! The values of sequences. They never roll back, and each commit logs those that it drew from.

use foldhash::HashMap;
use freshet_sql::Catalog;
use freshet_sql::catalog::{Oid, Relation, Sequence};
use freshet_types::{Error, Result, SqlState};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::Version;
use super::documents::{Edit, SEQUENCE};

/// A sequence, and which of its counters.
pub type Counter = (Oid, Oid);

/// The last value, and whether it has been given out.
type Position = (i64, bool);

#[derive(Default)]
pub struct Sequences(Mutex<HashMap<Counter, Position>>);

impl Sequences {
    pub fn position(
        &self,
        oid: Oid,
        sequence: &Sequence,
        version: &Version,
    ) -> MappedMutexGuard<'_, Position> {
        let (counter, first) = sequence.counter;
        let stored = || {
            let json = version.documents.get(&format!("{SEQUENCE}{oid}"))?;
            let (of, position): (Oid, Position) = serde_json::from_slice(json).ok()?;
            (of == counter).then_some(position)
        };
        MutexGuard::map(self.0.lock(), |all| {
            all.entry((oid, counter)).or_insert_with(|| stored().unwrap_or((first, false)))
        })
    }

    pub fn next(&self, relation: &Relation, sequence: &Sequence, version: &Version) -> Result<i64> {
        let Sequence { increment, min, max, cycles, .. } = *sequence;
        let mut position = self.position(relation.oid, sequence, version);
        let next = position.0.checked_add(if position.1 { increment } else { 0 });
        let (restart, limit, word) =
            if increment > 0 { (min, max, "maximum") } else { (max, min, "minimum") };
        let next = next
            .filter(|next| (min..=max).contains(next))
            .or(cycles.then_some(restart))
            .ok_or_else(|| {
                let message = format!(
                    "nextval: reached {word} value of sequence \"{}\" ({limit})",
                    relation.name
                );
                Error::new(SqlState::SEQUENCE_GENERATOR_LIMIT_EXCEEDED, message)
            })?;
        *position = (next, true);
        Ok(next)
    }

    /// One that `before` lacks as well may be an open transaction's.
    pub(crate) fn forget_dropped(&self, before: &Catalog, after: &Catalog) {
        self.0
            .lock()
            .retain(|(oid, _), _| before.object(*oid).is_none() || after.object(*oid).is_some());
    }

    /// Skips the counters that `catalog` has no use for.
    pub(crate) fn documents(&self, mut counters: Vec<Counter>, catalog: &Catalog) -> Vec<Edit> {
        counters.sort_unstable();
        counters.dedup();
        let document = |(oid, counter): Counter| {
            catalog
                .get_relation(oid)?
                .sequence()
                .filter(|sequence| sequence.counter.0 == counter)?;
            let json = serde_json::to_vec(&(counter, self.0.lock().get(&(oid, counter))?));
            Some((format!("{SEQUENCE}{oid}"), Some(json.expect("plain numbers").into())))
        };
        counters.into_iter().filter_map(document).collect()
    }
}
