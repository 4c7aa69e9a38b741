//! One table of a group: whether its saved position still holds, and how its rows are applied.

use freshet_types::Result;
use serde::{Deserialize, Serialize};

use super::catalog::{Layout, Upstream};
use super::client::Client;
use super::pgoutput::{Datum, Lsn, Tuple};
use super::slot;
use crate::record::spelling::Spelling;
use crate::record::{Cell, Mapper};
use crate::source::origin_of;
use crate::{Host, Options};

pub const POSITION: &str = "lsn";

#[derive(Serialize, Deserialize)]
struct Position {
    lsn: Lsn,
    oid: u32,
    layout: Layout,
    key: Vec<String>,
}

/// A table of the host's that is not paused.
pub struct Followed {
    pub table: usize,
    pub upstream: Upstream,
    pub lsn: Option<Lsn>,
    mapper: Mapper,
}

/// Makes the host's tables fit those upstream, and pauses the ones that cannot.
pub fn inspect(client: &mut Client, host: &mut dyn Host) -> Result<Vec<Followed>> {
    let mut followed = Vec::new();
    for table in 0..host.tables().len() {
        let upstream = Upstream::of_source(client, &host.tables()[table]);
        let upstream =
            upstream.and_then(|upstream| slot::check_rights(client, &upstream).and(Ok(upstream)));
        match upstream
            .and_then(|upstream| host.reconcile(table, &upstream.fields).map(|()| upstream))
        {
            Ok(upstream) => {
                let own = &host.tables()[table];
                let saved =
                    host.load::<Position>(table, POSITION)?.pop().map(|(_, position)| position);
                let is_current = |saved: &Position| {
                    (saved.oid, &saved.layout, &saved.key)
                        == (upstream.oid, &upstream.layout, &upstream.key)
                };
                let lsn = saved
                    .filter(|saved| is_current(saved) && !own.is_altered)
                    .map(|saved| saved.lsn);
                let mapper = Mapper::new(own, Spelling::new(&Options::default())?);
                if lsn.is_none() {
                    host.set_position(table, POSITION, None);
                }
                followed.push(Followed { table, upstream, lsn, mapper });
            }
            Err(error) if crate::stops_source(&error) => {
                return Err(error);
            }
            Err(error) => {
                host.set_position(table, POSITION, None);
                host.pause(table, &error);
            }
        }
    }
    Ok(followed)
}

impl Followed {
    pub fn save(&self, host: &mut dyn Host, lsn: Lsn) {
        let Upstream { oid, layout, key, .. } = &self.upstream;
        let lsn = lsn.max(self.lsn.unwrap_or(0));
        host.save(
            self.table,
            POSITION,
            &Position { lsn, oid: *oid, layout: layout.clone(), key: key.clone() },
        );
    }

    pub fn apply(&mut self, host: &mut dyn Host, old: Option<&Tuple>, new: Option<&Tuple>) {
        // A key too large for its row comes only with the old one.
        let filled = |(at, datum): (usize, &Datum<'_>)| {
            datum == &Datum::Unchanged
                && old.and_then(|old| old.get(at)).is_some_and(|old| matches!(old, Datum::Text(_)))
        };
        let new: Option<Tuple> = new.map(|new| {
            new.iter()
                .enumerate()
                .map(|it| if filled(it) { old.map_or(*it.1, |old| old[it.0]) } else { *it.1 })
                .collect()
        });
        let upstream = &self.upstream;
        // A row that was rejected is not in the table, and its error goes in its place.
        let old = old.filter(|old| !host.retract_rejection(self.table, &origin(upstream, old)));
        let old =
            old.and_then(|old| self.mapper.key(origin(upstream, old), &record(upstream, old)).ok());
        match new {
            Some(new) => {
                let origin = origin(upstream, &new);
                let row = self.mapper.row(origin.clone(), &record(upstream, &new));
                host.put(self.table, old.as_ref(), &origin, row, || place(upstream, &new));
            }
            None => _ = host.replace(self.table, old.as_ref(), None),
        }
    }
}

fn record<'a>(upstream: &'a Upstream, tuple: &Tuple<'a>) -> Vec<(&'a str, Cell<'a>)> {
    let cell = |datum: &Datum<'a>| match *datum {
        Datum::Null => Cell::Null,
        Datum::Unchanged => Cell::Unchanged,
        Datum::Text(text) => Cell::Exact(text.into()),
    };
    upstream.fields.iter().map(|field| field.name.as_str()).zip(tuple.iter().map(cell)).collect()
}

/// The values of the key, or without one of the whole row.
fn identity<'a>(upstream: &Upstream, tuple: &Tuple<'a>) -> impl Iterator<Item = Option<&'a str>> {
    let parts = upstream
        .fields
        .iter()
        .zip(tuple)
        .filter(|(field, _)| upstream.key.is_empty() || upstream.key.contains(&field.name));
    parts.map(|(_, datum)| if let Datum::Text(text) = datum { Some(*text) } else { None })
}

fn origin(upstream: &Upstream, tuple: &Tuple) -> Vec<u8> {
    origin_of(identity(upstream, tuple).map(|part| part.map(str::as_bytes)))
}

fn place(upstream: &Upstream, tuple: &Tuple) -> String {
    let values: Vec<_> = identity(upstream, tuple).map(|part| part.unwrap_or("NULL")).collect();
    let place = format!("{} ({})", upstream.name, values.join(", "));
    place[..place.floor_char_boundary(200)].to_owned()
}
