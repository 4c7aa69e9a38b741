//! What a source does, and what the database does for it.

use std::time::Duration;

use freshet_types::{Error, Result, Value};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::schema::{Evolution, Field, Table};

pub trait Source {
    /// Looks upstream and changes nothing there. `declared` has no columns if they are to be inferred.
    fn describe(&self, declared: &Table) -> Result<Description>;

    /// Keeps the host's tables equal to upstream. It ends only with an error, its own or the host's.
    fn follow(&self, host: &mut dyn Host) -> Result<()>;

    /// Removes what was made upstream for a group whose last source has gone.
    fn release(&self, _group: &str) -> Result<()> {
        Ok(())
    }
}

#[derive(Default)]
pub struct Description {
    /// `None` while there is nothing upstream to tell from.
    pub fields: Option<Vec<Field>>,
    /// The fields that tell rows apart, if any do.
    pub key: Vec<String>,
    /// Sources that name the same upstream here are followed together, by one call.
    pub upstream: Option<String>,
    /// Whether [`Host::clear`] is called for single origins.
    pub clears_origins: bool,
    /// What whoever creates the source should know.
    pub notices: Vec<String>,
}

pub struct Row {
    /// Where it came from. In a table without a primary key, this is what finds it again.
    pub origin: Vec<u8>,
    /// One for each column. `None` keeps the value of the row that it replaces.
    pub values: Vec<Option<Value>>,
}

/// The tables of one source or one group, which are known by their positions. Nothing that is done
/// to them counts until [`Host::commit`], and then all of it does.
pub trait Host {
    /// A name that no other group has, in any database, and that needs no quotes.
    fn group(&self) -> &str;
    fn tables(&self) -> &[Table];

    /// Changes a table's columns, in a commit of its own.
    fn evolve(&mut self, table: usize, evolution: &Evolution) -> Result<()>;

    /// Takes out the row with the key of `old`, if there is one, and then adds `new`. It fails only
    /// if `new` is not fit for the table, and `old` is gone even so.
    fn replace(&mut self, table: usize, old: Option<&Row>, new: Option<Row>) -> Result<()>;
    /// The row that has the key of `like`, if there is one.
    fn find(&mut self, table: usize, like: &Row) -> Option<Row>;
    /// Takes out the rows of one origin or of all, and what was rejected of them.
    fn clear(&mut self, table: usize, origin: Option<&[u8]>);
    /// Notes a record that cannot be read. Reads of the table fail until the rejection is cleared,
    /// retracted or dismissed, so `origin` must be one that finds it when the record is mended.
    fn reject(&mut self, table: usize, origin: &[u8], place: String, cause: &Error);
    /// Takes out one rejection of this origin, and tells whether there was one.
    fn retract_rejection(&mut self, table: usize, origin: &[u8]) -> bool;

    /// The notes that were committed with the rows, from which the source resumes.
    fn positions(&self, table: usize) -> Vec<(String, Vec<u8>)>;
    fn set_position(&mut self, table: usize, name: &str, json: Option<Vec<u8>>);

    /// Returns once all is durable.
    fn commit(&mut self) -> Result<()>;
    /// Forgets all since the last commit.
    fn discard(&mut self);

    /// Says how much is left upstream, in the source's own unit. Zero means that it has caught up.
    fn report(&mut self, backlog: u64);
    /// Says how many bytes of its log upstream keeps for these tables.
    fn report_retained(&mut self, bytes: u64);
    /// Leaves one table of a group as it is, for this reason.
    fn pause(&mut self, table: usize, cause: &Error);
    /// Fails as soon as the source must stop, or has been redefined.
    fn wait(&mut self, duration: Duration) -> Result<()>;
}

impl dyn Host + '_ {
    pub(crate) fn check(&mut self) -> Result<()> {
        self.wait(Duration::ZERO)
    }

    pub(crate) fn save(&mut self, table: usize, name: &str, position: &impl Serialize) {
        let json = serde_json::to_vec(position).expect("a position is plain data");
        self.set_position(table, name, Some(json));
    }

    /// The positions whose names begin with `prefix`, by the rest of their names.
    pub(crate) fn load<T: DeserializeOwned>(
        &self,
        table: usize,
        prefix: &str,
    ) -> Result<Vec<(String, T)>> {
        let positions = self.positions(table).into_iter().filter_map(|(name, json)| {
            let name = name.strip_prefix(prefix)?.to_owned();
            Some(serde_json::from_slice(&json).map(|position| (name, position)))
        });
        positions.collect::<Result<_, _>>().map_err(Error::internal)
    }

    /// Makes a table fit these fields, or says why it cannot.
    pub(crate) fn reconcile(&mut self, table: usize, fields: &[Field]) -> Result<()> {
        let evolution = self.tables()[table].evolution(fields)?;
        if evolution.is_empty() { Ok(()) } else { self.evolve(table, &evolution) }
    }

    /// As [`Host::replace`], but a row that cannot be read or added is rejected under `origin`.
    pub(crate) fn put(
        &mut self,
        table: usize,
        old: Option<&Row>,
        origin: &[u8],
        new: Result<Row>,
        place: impl FnOnce() -> String,
    ) {
        let outcome = match new {
            Ok(new) => self.replace(table, old, Some(new)),
            Err(error) => self.replace(table, old, None).and(Err(error)),
        };
        if let Err(error) = outcome {
            self.reject(table, origin, place(), &error);
        }
    }
}

/// An origin for the rows that agree on these parts.
pub(crate) fn origin_of<'a>(parts: impl IntoIterator<Item = Option<&'a [u8]>>) -> Vec<u8> {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    for part in parts {
        hasher.update(&part.map_or(u64::MAX, |part| part.len() as u64).to_le_bytes());
        hasher.update(part.unwrap_or_default());
    }
    hasher.digest128().to_be_bytes().to_vec()
}
