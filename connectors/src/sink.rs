//! What a sink does, and the changes that it is given.
//!
//! A database that starts from an older copy of itself uses commit numbers again, and cannot tell
//! that it does. So each start begins an *epoch*, and a commit belongs to the epoch that made it. A
//! sink's identity and an epoch name a *stream*, and a stream and a number name one commit for good.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use freshet_types::{Batch, Error, Field, Result, TimeZone, Type, Value, json, text};

use crate::Wait;
use crate::options::{Options, invalid, suggest};

/// The options that every sink has, which the database reads.
pub(crate) const OPTIONS: &[&str] = &["max_backlog", "snapshot"];

pub trait Sink {
    /// Finds out what the destination has. It is called once, before anything is sent.
    fn resume(&mut self, _noted: Noted) -> Result<Standing> {
        Ok(Standing::AsNoted)
    }

    /// Whether it may be given the sum of several commits in their place.
    fn takes_sums(&self) -> bool {
        false
    }

    /// The fields by which the destination keeps one row each, if it does. No commit is sent at
    /// which two rows have the same key.
    fn key(&self) -> &[usize] {
        &[]
    }

    /// The rows that the destination cannot hold, and why. No commit is sent that adds such a row.
    fn refusals(&self, _rows: &Batch) -> Vec<(usize, Error)> {
        Vec::new()
    }

    /// A number of its own, which is noted with each delivery and given back to [`Sink::resume`].
    fn bookmark(&self) -> Option<u64> {
        None
    }

    /// Called while there is nothing to send. A failure starts the sink again, from [`Sink::resume`].
    /// A sink that must watch its destination says how soon to call it again.
    fn idle(&mut self) -> Result<Option<Duration>> {
        Ok(None)
    }

    /// Returns once the destination has all of the delivery.
    fn send(&mut self, delivery: Delivery) -> Result<()>;
}

/// What the database has noted of a sink's last delivery.
#[derive(Clone, Copy)]
pub struct Noted {
    pub commit: Option<u64>,
    pub bookmark: Option<u64>,
}

impl Noted {
    pub(crate) fn has_other(&self, bookmark: Option<u64>) -> bool {
        self.bookmark.is_some() && self.bookmark != bookmark
    }
}

/// How far a destination has got.
pub enum Standing {
    /// It has nothing to add to what the database has noted.
    AsNoted,
    /// It has the changes up to this commit, or none.
    At(Option<u64>),
    /// It has changes of this stream that the database never made, or has lost.
    Foreign(String),
}

/// The changes of consecutive commits of one epoch.
pub struct Delivery<'a> {
    /// The first and the last.
    pub commits: [u64; 2],
    /// It begins with all the relation's rows, and a destination that keeps rows must drop any others.
    pub replaces: bool,
    pub events: &'a mut dyn Iterator<Item = Events>,
    pub wait: Wait<'a>,
    /// Tells that the events up to this one have arrived, so that a failure does not repeat them.
    pub confirm: &'a mut dyn FnMut(EventNumber) -> Result<()>,
}

/// An event's commit, and how many of that commit's events come before it.
pub type EventNumber = (u64, usize);

/// Later epochs sort after earlier ones, as far as clocks agree.
pub fn new_epoch() -> String {
    let millis = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
    format!("{millis:011x}{:05x}", rand::random_range(0..1 << 20))
}

/// What a sink reads.
#[derive(Clone)]
pub struct Outlet {
    pub name: String,
    /// Tells it from every other sink, in any database.
    pub identity: String,
    /// The epochs that began after the sink was created, by their first commits.
    pub epochs: BTreeMap<u64, String>,
    pub fields: Vec<Field>,
    /// Fields that are known to tell rows apart and never to be NULL, if there are any.
    pub key: Vec<usize>,
}

/// Some of a commit's changes. All its retractions come before its insertions.
pub struct Events {
    pub commit: u64,
    /// How many of the commit's changes came before these.
    pub first: usize,
    pub rows: Batch,
    pub diffs: Vec<i64>,
}

pub(crate) fn event_id(stream: &str, (commit, number): EventNumber) -> String {
    format!("{stream}-{commit}-{number}")
}

/// The stream and the commit of an event's id.
pub(crate) fn split_event_id(id: &str) -> Option<(&str, u64)> {
    let (stream, commit) = id.rsplit_once('-')?.0.rsplit_once('-')?;
    Some((stream, commit.parse().ok()?))
}

/// An event as JSON, given its row as JSON.
pub(crate) fn event_json(id: &str, commit: u64, diff: i64, row: &str) -> String {
    format!(r#"{{"id":"{id}","commit":{commit},"diff":{diff},"row":{row}}}"#)
}

impl Outlet {
    /// The fields that the option `key` lists, or else the known key.
    pub(crate) fn key_from(&self, options: &Options) -> Result<Vec<usize>> {
        let names: Vec<&str> = self.fields.iter().map(|field| field.name.as_str()).collect();
        let position = |name: &str| {
            names.iter().position(|other| *other == name).ok_or_else(|| {
                invalid(format!("the key column \"{name}\" does not exist"))
                    .with_hint(suggest(name, &names))
            })
        };
        let listed = options.get("key").map(|key| key.split(',').map(str::trim).map(position));
        listed.map_or(Ok(self.key.clone()), Iterator::collect)
    }

    /// The stream of a commit. The epoch that created the sink needs no name but the sink's.
    pub fn stream(&self, commit: u64) -> String {
        match self.epochs.range(..=commit).next_back() {
            Some((_, epoch)) => format!("{}-{epoch}", self.identity),
            None => self.identity.clone(),
        }
    }

    /// Whether a stream is this sink's, whichever copy of the database wrote it.
    pub(crate) fn owns(&self, stream: &str) -> bool {
        stream.split('-').next() == Some(&self.identity)
    }

    /// Whether a commit of a stream is in this database's past.
    pub(crate) fn has_made(&self, stream: &str, commit: u64) -> bool {
        self.stream(commit) == stream
    }

    /// The same each time that this change is sent, and never that of another change.
    pub(crate) fn event_id(&self, events: &Events, row: usize) -> String {
        event_id(&self.stream(events.commit), (events.commit, events.first + row))
    }

    /// Some of a row's fields, as a JSON object.
    pub(crate) fn object(
        &self,
        events: &Events,
        row: usize,
        fields: impl IntoIterator<Item = usize>,
    ) -> String {
        let mut object = String::from("{");
        for at in fields {
            object.extend((object.len() > 1).then_some(','));
            json::write_string(&self.fields[at].name, &mut object);
            let value = Value::get(&events.rows.columns[at], row);
            let value = json::to_json(&value, &self.fields[at].ty, &TimeZone::utc());
            // Only the white space of a `json` value can hold a raw line break.
            object += &format!(":{}", value.replace(['\n', '\r'], " "));
        }
        object + "}"
    }

    /// A change, as one line of JSON.
    pub(crate) fn event(&self, events: &Events, row: usize) -> String {
        let object = self.object(events, row, 0..self.fields.len());
        event_json(&self.event_id(events, row), events.commit, events.diffs[row], &object)
    }

    /// A row's values as PostgreSQL writes them.
    pub(crate) fn texts<'a>(
        &'a self,
        events: &'a Events,
        row: usize,
    ) -> impl Iterator<Item = (&'a Type, Option<String>)> {
        self.fields.iter().zip(&events.rows.columns).map(move |(Field { ty, .. }, column)| {
            let value = Some(Value::get(column, row)).filter(|value| !value.is_null());
            (ty, value.map(|value| text::format(&value, ty, &TimeZone::utc())))
        })
    }
}
