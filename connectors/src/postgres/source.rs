//! `connector = 'postgres'`. All sources from one database are followed through one slot.
//!
//! Each table has a position, and takes the transactions that commit at or after it. A table with
//! none is copied from a snapshot, which is committed only once the stream has brought the others to
//! the same point. So every commit shows all the tables as PostgreSQL had them at one moment.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use freshet_types::Result;
use serde::{Deserialize, Serialize};

use super::catalog::{Layout, Upstream};
use super::client::{Client, garbled, lost};
use super::pgoutput::{self, Datum, Lsn, Message, Tuple, show_lsn};
use super::slot;
use super::transport::Address;
use crate::record::spelling::Spelling;
use crate::record::{Cell, Mapper};
use crate::source::origin_of;
use crate::{Description, Host, Options, Source, Table, restart};

const POSITION: &str = "lsn";
const TICK: Duration = Duration::from_millis(250);
/// While more keeps coming, transactions are gathered into one commit for this long.
const GATHERING: Duration = Duration::from_millis(100);
/// How often the server is asked for a sign of life, and how long it may give none.
const PING: Duration = Duration::from_secs(2);
const SILENCE: Duration = Duration::from_secs(40);
/// How often a position is saved that only other tables have moved, and paused tables are tried.
const IDLING: Duration = Duration::from_secs(10);

pub struct Replica(Address);

#[derive(Serialize, Deserialize)]
struct Position {
    lsn: Lsn,
    oid: u32,
    layout: Layout,
    key: Vec<String>,
}

/// A table of the host's that is not paused.
struct Followed {
    table: usize,
    upstream: Upstream,
    lsn: Option<Lsn>,
    mapper: Mapper,
}

impl Replica {
    pub fn new(options: &Options) -> Result<Self> {
        options.allow(&[&["ca_file", "dsn", "table"]])?;
        options.require("table")?;
        Address::new(options).map(Self)
    }

    /// Whether a table that was paused could now be followed.
    fn can_resume(&self, host: &dyn Host, paused: &[usize]) -> Result<bool> {
        let mut client = Client::connect(&self.0, false)?;
        let mut fits = |table: &Table| {
            Upstream::of_source(&mut client, table).and_then(|it| table.evolution(&it.fields))
        };
        Ok(paused.iter().any(|table| fits(&host.tables()[*table]).is_ok()))
    }
}

/// Makes the host's tables fit those upstream, and pauses the ones that cannot.
fn inspect(client: &mut Client, host: &mut dyn Host) -> Result<Vec<Followed>> {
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
    fn save(&self, host: &mut dyn Host, lsn: Lsn) {
        let Upstream { oid, layout, key, .. } = &self.upstream;
        let lsn = lsn.max(self.lsn.unwrap_or(0));
        host.save(
            self.table,
            POSITION,
            &Position { lsn, oid: *oid, layout: layout.clone(), key: key.clone() },
        );
    }

    fn apply(&mut self, host: &mut dyn Host, old: Option<&Tuple>, new: Option<&Tuple>) {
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
        let old =
            old.and_then(|old| self.mapper.key(origin(upstream, old), &record(upstream, old)).ok());
        match new {
            Some(new) => {
                let row = self.mapper.row(origin(upstream, &new), &record(upstream, &new));
                host.put(self.table, old.as_ref(), row, || place(upstream, &new));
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

/// Copies the tables that have no position, and gives the position that they then have.
fn copy(
    client: &mut Client,
    host: &mut dyn Host,
    followed: &mut [Followed],
    has_slot: bool,
) -> Result<Lsn> {
    let group = host.group().to_owned();
    let lsn = slot::snapshot(client, &group, !has_slot, &mut |_| host.check())?;
    for copied in followed.iter_mut().filter(|table| table.lsn.is_none()) {
        let upstream = Upstream::of_source(client, &host.tables()[copied.table])?;
        if (upstream.oid, &upstream.layout) != (copied.upstream.oid, &copied.upstream.layout) {
            return Err(restart());
        }
        host.clear(copied.table, None);
        client.run(&upstream.select(), &mut |row| {
            let tuple = row.map(|row| {
                row.iter().map(|value| value.map_or(Datum::Null, Datum::Text)).collect()
            });
            copied.apply(host, None, tuple.as_ref());
            host.check()
        })?;
        copied.lsn = Some(lsn);
    }
    client.query("COMMIT").and(Ok(lsn))
}

impl Source for Replica {
    fn describe(&self, declared: &Table) -> Result<Description> {
        let mut client = Client::connect(&self.0, true)?;
        let (database, table) =
            (slot::identify(&mut client)?, Upstream::of_source(&mut client, declared)?);
        slot::check_rights(&mut client, &table)?;
        Ok(Description {
            fields: Some(table.fields),
            key: table.key,
            upstream: Some(database),
            clears_origins: false,
        })
    }

    fn follow(&self, host: &mut dyn Host) -> Result<()> {
        let (mut client, group) = (Client::connect(&self.0, true)?, host.group().to_owned());
        slot::evict(&mut client, &group)?;
        let mut followed = inspect(&mut client, host)?;
        let tables: Vec<_> = followed.iter().map(|table| &table.upstream).collect();
        // What is about to be forgotten upstream must be forgotten here first.
        host.commit()?;
        let published = slot::publish(&mut client, &group, &tables)?;
        let confirmed = slot::confirmed(&mut client, &group)?;
        for table in &mut followed {
            // The server would start later than it is asked to, and say nothing.
            table.lsn = table.lsn.filter(|lsn| {
                published.contains(&table.upstream.oid) && confirmed.is_some_and(|it| it <= *lsn)
            });
            if table.lsn.is_none() {
                host.set_position(table.table, POSITION, None);
            }
        }
        host.commit()?;
        let start = followed.iter().filter_map(|table| table.lsn).min();
        let copied = match followed.iter().any(|table| table.lsn.is_none()) || start.is_none() {
            true => copy(&mut client, host, &mut followed, start.is_some())?,
            false => 0,
        };
        let start = start.unwrap_or(copied);
        client.query(&format!(
            "START_REPLICATION SLOT {group} LOGICAL {} (proto_version '1', publication_names '{group}')",
            show_lsn(start)
        ))?;
        let durable = confirmed.unwrap_or(0).min(start);
        Stream {
            replica: self,
            client,
            followed,
            layouts: HashMap::new(),
            copied,
            seen: start,
            durable,
            open: None,
            unsaved_since: (copied > 0).then(Instant::now),
        }
        .run(host)
    }

    fn release(&self, group: &str) -> Result<()> {
        let mut client = Client::connect(&self.0, false)?;
        slot::remove(&mut client, group)?;
        client.query(&format!("DROP PUBLICATION IF EXISTS {group}")).map(drop)
    }
}

struct Stream<'a> {
    replica: &'a Replica,
    client: Client,
    followed: Vec<Followed>,
    layouts: HashMap<u32, Layout>,
    /// Nothing may be committed before this, where the copied tables are.
    copied: Lsn,
    /// All that commits before these has been applied, and has been saved.
    seen: Lsn,
    durable: Lsn,
    /// Where the transaction that is under way commits.
    open: Option<Lsn>,
    unsaved_since: Option<Instant>,
}

impl Stream<'_> {
    fn run(mut self, host: &mut dyn Host) -> Result<()> {
        let paused: Vec<usize> = (0..host.tables().len())
            .filter(|at| self.followed.iter().all(|it| it.table != *at))
            .collect();
        let [mut heard, mut pinged, mut idled] = [Instant::now(); 3];
        self.send_status(true)?;
        loop {
            host.check()?;
            let may_save = self.open.is_none() && self.seen >= self.copied;
            let unsaved = self.unsaved_since.filter(|_| may_save);
            let message = match unsaved {
                Some(since) if since.elapsed() > GATHERING => {
                    self.save(host).map(|()| Some((b' ', Default::default())))?
                }
                Some(_) => self.client.receive(Duration::ZERO)?,
                None => self.client.receive(TICK)?,
            };
            match message {
                Some((kind, body)) => {
                    heard = Instant::now();
                    match kind {
                        b'd' => self.handle(host, pgoutput::parse(&body).ok_or_else(garbled)?)?,
                        b'c' | b'C' => return Err(lost("the server ended the stream")),
                        _ => {}
                    }
                }
                None if heard.elapsed() > SILENCE => return Err(lost("it does not answer")),
                None if may_save => {
                    unsaved.map_or(Ok(()), |_| self.save(host))?;
                    host.report(0);
                }
                None => {}
            }
            if pinged.elapsed() > PING {
                pinged = Instant::now();
                self.send_status(true)?;
            }
            if idled.elapsed() > IDLING && self.open.is_none() && self.seen >= self.copied {
                idled = Instant::now();
                if self.seen > self.durable {
                    self.save(host)?;
                }
                if !paused.is_empty() && self.replica.can_resume(host, &paused)? {
                    return Err(restart());
                }
                self.check_tables(host)?;
            }
        }
    }

    /// The stream says nothing of a table that is altered and then left alone, or that is dropped.
    fn check_tables(&self, host: &dyn Host) -> Result<()> {
        let mut client = Client::connect(&self.replica.0, false)?;
        for Followed { table, upstream: then, .. } in &self.followed {
            let now = Upstream::find(&mut client, host.tables()[*table].options.require("table")?)?;
            if now.is_none_or(|now| {
                (now.oid, now.layout, now.key) != (then.oid, then.layout.clone(), then.key.clone())
            }) {
                return Err(restart());
            }
        }
        Ok(())
    }

    fn send_status(&mut self, wants_reply: bool) -> Result<()> {
        self.client.copy_data(&pgoutput::status(self.seen, self.durable, wants_reply))
    }

    fn save(&mut self, host: &mut dyn Host) -> Result<()> {
        self.followed.iter().for_each(|table| table.save(host, self.seen));
        host.commit()?;
        (self.durable, self.unsaved_since) = (self.seen, None);
        self.send_status(false)
    }

    fn handle(&mut self, host: &mut dyn Host, message: Message) -> Result<()> {
        let commit = self.open;
        let takes =
            move |table: &&mut Followed, oid: u32| table.upstream.oid == oid && table.lsn <= commit;
        match message {
            Message::Keepalive { sent, wants_reply } => {
                self.seen = self.seen.max(if self.open.is_none() { sent } else { 0 });
                if wants_reply {
                    self.send_status(false)?;
                }
            }
            Message::Begin(lsn) => {
                self.open = Some(lsn);
                host.report(1);
            }
            Message::Commit(end) => {
                (self.open, self.seen) = (None, self.seen.max(end));
                self.unsaved_since.get_or_insert_with(Instant::now);
            }
            Message::Relation { oid, layout } => _ = self.layouts.insert(oid, layout),
            Message::Change { oid, is_insert, old, new } => {
                for table in self.followed.iter_mut().filter(|table| takes(table, oid)) {
                    // Rows that were there before the change got values that the stream never shows.
                    if self.layouts.get(&oid) != Some(&table.upstream.layout) {
                        host.discard();
                        host.set_position(table.table, POSITION, None);
                        return host.commit().and(Err(restart()));
                    }
                    table.apply(
                        host,
                        old.as_ref().or(new.as_ref().filter(|_| !is_insert)),
                        new.as_ref(),
                    );
                }
            }
            Message::Truncate(oids) => {
                let emptied = self
                    .followed
                    .iter_mut()
                    .filter(|table| oids.iter().any(|oid| takes(table, *oid)));
                emptied.for_each(|table| host.clear(table.table, None));
            }
            Message::Other => {}
        }
        Ok(())
    }
}
