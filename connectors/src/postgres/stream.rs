//! Follows the replication stream. Its transactions are committed whole, several at a time, and the
//! server may forget only what has been saved.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use freshet_types::Result;

use super::client::{Client, garbled, lost};
use super::followed::Followed;
use super::pgoutput::{self, Layout, Lsn, Message, Transaction, show_lsn};
use super::position::Witness;
use super::slot;
use super::transport::Address;
use super::watch::Watch;
use crate::Host;

const TICK: Duration = Duration::from_millis(250);
/// While more keeps coming, transactions are gathered into one commit for this long.
const GATHERING: Duration = Duration::from_millis(100);
/// How often the server is asked for a sign of life, and how long it may give none.
const PING: Duration = Duration::from_secs(2);
const SILENCE: Duration = Duration::from_secs(40);
/// How often a position is saved that only other tables have moved.
const IDLING: Duration = Duration::from_secs(10);

pub struct Stream<'a> {
    client: Client,
    followed: Vec<&'a mut Followed>,
    layouts: HashMap<u32, Layout>,
    /// All that commits before this has been applied.
    seen: Lsn,
    /// The server may forget all before this. Zero lets it forget nothing.
    released: Lsn,
    open: Option<Transaction>,
    unsaved_since: Option<Instant>,
    heard: Instant,
    pinged: Instant,
}

impl<'a> Stream<'a> {
    /// Each of the tables must have a cursor.
    pub fn open(address: &Address, group: &str, followed: Vec<&'a mut Followed>) -> Result<Self> {
        let start = followed.iter().filter_map(|table| Some(table.cursor?.start())).min();
        let (mut client, seen) = (Client::connect(address, true)?, start.unwrap_or(0));
        slot::evict(&mut client, group)?;
        client.query(&format!(
            "START_REPLICATION SLOT {group} LOGICAL {} (proto_version '1', publication_names '{group}')",
            show_lsn(seen)
        ))?;
        let now = Instant::now();
        let mut stream = Self {
            client,
            followed,
            layouts: HashMap::new(),
            seen,
            released: 0,
            open: None,
            unsaved_since: Some(now),
            heard: now,
            pinged: now,
        };
        stream.send_status(true)?;
        Ok(stream)
    }

    /// Applies all that commits before `lsn`, and commits nothing.
    pub fn replay(mut self, host: &mut dyn Host, lsn: Lsn) -> Result<()> {
        while self.seen < lsn {
            self.receive(host, TICK, lsn)?;
        }
        self.close(lsn);
        Ok(())
    }

    /// Applies and commits until `is_over`. It has not caught up before `end`. Without `releases`,
    /// the slot stays where it is.
    pub fn follow(
        mut self,
        host: &mut dyn Host,
        watch: &mut Watch,
        end: Lsn,
        releases: bool,
        is_over: &dyn Fn() -> bool,
    ) -> Result<()> {
        // Before this, the tables would not all be as PostgreSQL had them at one moment.
        let cursors = self.followed.iter().filter_map(|table| table.cursor);
        let horizon = cursors.map(|cursor| cursor.from).max().unwrap_or(0);
        let (mut saved, mut saved_at, mut is_drained) = (0, Instant::now(), false);
        loop {
            let mut patience = TICK;
            if self.open.is_none() && self.seen >= horizon {
                let is_due = match self.unsaved_since {
                    Some(since) => is_drained || since.elapsed() > GATHERING,
                    None => self.seen > saved && saved_at.elapsed() > IDLING,
                };
                if is_due && watch.rest().is_zero() {
                    watch.look(host)?;
                    self.save(host, releases)?;
                    (saved, saved_at) = (self.seen, Instant::now());
                }
                if self.unsaved_since.is_some() {
                    patience = if is_drained { watch.rest().min(TICK) } else { Duration::ZERO };
                } else {
                    watch.look_if_due(host)?;
                    if is_over() {
                        self.close(Lsn::MAX);
                        return Ok(());
                    }
                    if is_drained && self.seen >= end {
                        host.report(0);
                    }
                }
            }
            is_drained = !self.receive(host, patience, Lsn::MAX)?;
        }
    }

    /// Moves the cursors past what has been applied.
    fn close(self, limit: Lsn) {
        for cursor in self.followed.into_iter().filter_map(|table| table.cursor.as_mut()) {
            cursor.from = cursor.from.max(self.seen.min(limit));
        }
    }

    fn save(&mut self, host: &mut dyn Host, releases: bool) -> Result<()> {
        for table in &mut self.followed {
            table.save(host, self.seen);
        }
        host.commit()?;
        self.unsaved_since = None;
        if releases {
            self.released = self.seen;
        }
        self.send_status(false)
    }

    fn send_status(&mut self, wants_reply: bool) -> Result<()> {
        self.client.copy_data(&pgoutput::status(self.seen, self.released, wants_reply))
    }

    /// Handles the next message, and says whether one came. What commits from `limit` on is left.
    fn receive(&mut self, host: &mut dyn Host, patience: Duration, limit: Lsn) -> Result<bool> {
        host.check()?;
        if self.pinged.elapsed() > PING {
            self.pinged = Instant::now();
            self.send_status(true)?;
        }
        match self.client.receive(patience)? {
            Some((b'd', body)) => {
                self.handle(host, pgoutput::parse(&body).ok_or_else(garbled)?, limit)?;
            }
            Some((b'c' | b'C', _)) => return Err(lost("the server ended the stream")),
            Some(_) => {}
            None if self.heard.elapsed() > SILENCE => return Err(lost("it does not answer")),
            None => return Ok(false),
        }
        self.heard = Instant::now();
        Ok(true)
    }

    /// Notes that all before `lsn` has come. A transaction that is still awaited there never will.
    fn advance(&mut self, host: &mut dyn Host, lsn: Lsn) -> Result<()> {
        self.seen = self.seen.max(lsn);
        for table in &self.followed {
            if table.cursor.and_then(|it| it.awaited).is_some_and(|it| it.lsn < self.seen) {
                return Err(table.abandon(host));
            }
        }
        Ok(())
    }

    fn handle(&mut self, host: &mut dyn Host, message: Message, limit: Lsn) -> Result<()> {
        match message {
            Message::Keepalive { sent, wants_reply } => {
                if self.open.is_none() {
                    self.advance(host, sent)?;
                }
                if wants_reply {
                    self.send_status(false)?;
                }
            }
            Message::Begin(transaction) => {
                for cursor in self.followed.iter_mut().filter_map(|table| table.cursor.as_mut()) {
                    cursor.awaited.take_if(|awaited| *awaited == transaction);
                }
                self.advance(host, transaction.lsn)?;
                self.open = Some(transaction).filter(|it| it.lsn < limit);
                host.report(1);
            }
            Message::Commit(end) => {
                self.open = None;
                self.advance(host, end)?;
                self.unsaved_since.get_or_insert_with(Instant::now);
            }
            Message::Relation { oid, layout } => _ = self.layouts.insert(oid, layout),
            Message::Change { oid, is_insert, old, new } => {
                let open = self.open.ok_or_else(garbled)?;
                for table in self.followed.iter_mut().filter(|table| table.takes(oid, open.lsn)) {
                    if self.layouts.get(&oid) != Some(&table.leaves[&oid].layout) {
                        return Err(table.abandon(host));
                    }
                    let old = old.as_ref().or(new.as_ref().filter(|_| !is_insert));
                    table.apply(host, oid, old, new.clone())?;
                    table.witness = Some(Witness::Commit { lsn: open.lsn, time: open.time });
                }
            }
            Message::Truncate(oids) => {
                let open = self.open.ok_or_else(garbled)?;
                for table in &mut self.followed {
                    if !oids.iter().any(|oid| table.takes(*oid, open.lsn)) {
                        continue;
                    }
                    let (root, mut leaves) = (&table.shape.root, table.shape.leaves());
                    let is_whole = root.kind == 'p' && oids.contains(&root.oid)
                        || leaves
                            .all(|it| oids.contains(&it.oid) || !table.takes(it.oid, open.lsn));
                    drop(leaves);
                    // A source's rows do not say which leaf they came from.
                    if !is_whole {
                        return Err(table.abandon(host));
                    }
                    table.clear(host);
                    table.witness = Some(Witness::Commit { lsn: open.lsn, time: open.time });
                }
            }
            Message::Other => {}
        }
        Ok(())
    }
}
