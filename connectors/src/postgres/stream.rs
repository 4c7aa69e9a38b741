//! Follows the replication stream. Its transactions are committed whole, several at a time, and the
//! server may forget only what has been saved.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use freshet_types::Result;

use super::catalog::{Layout, Upstream};
use super::client::{Client, garbled, lost};
use super::followed::{Followed, POSITION};
use super::pgoutput::{self, Lsn, Message};
use super::transport::Address;
use crate::{Host, Table, restart};

const TICK: Duration = Duration::from_millis(250);
/// While more keeps coming, transactions are gathered into one commit for this long.
const GATHERING: Duration = Duration::from_millis(100);
/// How often the server is asked for a sign of life, and how long it may give none.
const PING: Duration = Duration::from_secs(2);
const SILENCE: Duration = Duration::from_secs(40);
/// How often a position is saved that only other tables have moved, and paused tables are tried.
const IDLING: Duration = Duration::from_secs(10);

pub struct Stream<'a> {
    address: &'a Address,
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

impl<'a> Stream<'a> {
    /// `client` has started to replicate from `seen`.
    pub fn new(
        address: &'a Address,
        client: Client,
        followed: Vec<Followed>,
        copied: Lsn,
        seen: Lsn,
        durable: Lsn,
    ) -> Self {
        Self {
            address,
            client,
            followed,
            layouts: HashMap::new(),
            copied,
            seen,
            durable,
            open: None,
            unsaved_since: (copied > 0).then(Instant::now),
        }
    }

    pub fn run(mut self, host: &mut dyn Host) -> Result<()> {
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
                if !paused.is_empty() && self.can_resume(host, &paused)? {
                    return Err(restart());
                }
                self.check_tables(host)?;
            }
        }
    }

    /// Whether a table that was paused could now be followed.
    fn can_resume(&self, host: &dyn Host, paused: &[usize]) -> Result<bool> {
        let mut client = Client::connect(self.address, false)?;
        let mut fits = |table: &Table| {
            Upstream::of_source(&mut client, table).and_then(|it| table.evolution(&it.fields))
        };
        Ok(paused.iter().any(|table| fits(&host.tables()[*table]).is_ok()))
    }

    /// The stream says nothing of a table that is altered and then left alone, or that is dropped.
    fn check_tables(&self, host: &dyn Host) -> Result<()> {
        let mut client = Client::connect(self.address, false)?;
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
