//! A sink that writes JSON to a topic, each change at least once.
//!
//! With the upsert envelope the topic keeps rows, so the sink also reads it: its last records, to see
//! whether they are of commits that the database has lost, and all of it, to delete the stale keys.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use freshet_types::Result;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::broker::{self, Address, Message, Reader, Writer};
use crate::options::invalid;
use crate::sink::{self, Delivery, Noted, Outlet, Sink, Standing};
use crate::{Options, outage};

const BATCH_RECORDS: usize = 1000;
const POLL: Duration = Duration::from_millis(100);
/// Reading the topic is given up when it has not moved for this long.
const PATIENCE: Duration = Duration::from_secs(30);

/// Keys, by the partition that has them.
type Keys = BTreeMap<i32, BTreeSet<String>>;

pub struct TopicSink {
    outlet: Outlet,
    address: Address,
    writer: Writer,
    key: Vec<usize>,
    /// Each key's latest row, or a tombstone, in the place of events.
    is_upsert: bool,
    /// A hash of the cluster and the key, if the topic is to have all the relation's rows.
    bookmark: Option<u64>,
}

impl TopicSink {
    pub fn new(options: &Options, outlet: Outlet) -> Result<Self> {
        options.allow(&[sink::OPTIONS, broker::OPTIONS, &["envelope", "format", "key"]])?;
        options.optional_choice("format", &["json"])?;
        let is_upsert =
            options.optional_choice("envelope", &["append", "upsert"])? == Some("upsert");
        let key = outlet.key_from(options)?;
        if is_upsert && key.is_empty() {
            return Err(invalid("the upsert envelope needs the option \"key\""));
        }
        let address = Address::new(options)?;
        let mut bookmark = None;
        if is_upsert && options.flag("snapshot", true)? {
            let key: Vec<_> = key.iter().map(|at| at.to_string()).collect();
            let cluster = options.require("brokers")?;
            bookmark = Some(xxh3_64(format!("{cluster} {}", key.join(",")).as_bytes()));
        }
        Ok(Self { writer: Writer::new(&address)?, address, outlet, key, is_upsert, bookmark })
    }

    /// Visits at most the last `count` records of each partition.
    fn read(&self, count: i64, mut visit: impl FnMut(Message)) -> Result<()> {
        let reader = Reader::new(&self.address)?;
        let mut unread = reader.extents()?;
        unread.retain(|_, (first, end)| first < end);
        if unread.is_empty() {
            return Ok(());
        }
        let starts = unread.iter().map(|(at, (first, end))| (*at, (end - count).max(*first)));
        reader.assign(&starts.collect())?;
        let mut moved = Instant::now();
        while !unread.is_empty() {
            for message in reader.poll(POLL)? {
                moved = Instant::now();
                visit(message);
            }
            unread.retain(|partition, (_, end)| reader.position(*partition) < Some(*end));
            if moved.elapsed() > PATIENCE {
                return Err(outage("Kafka", "the topic cannot be read to its end"));
            }
        }
        Ok(())
    }

    /// The stream of a record that this sink wrote for a commit that the database does not have.
    fn foreign_stream(&self, message: &Message) -> Option<String> {
        let (_, id) = message.headers.iter().find(|(name, _)| name == "id")?;
        let (stream, commit) = sink::split_event_id(str::from_utf8(id.as_ref()?).ok()?)?;
        (self.outlet.owns(stream) && !self.outlet.has_made(stream, commit)).then(|| stream.into())
    }

    /// The keys that have a row in each partition. Those of foreign tombstones are among them, so
    /// that no partition still ends with a foreign record once all these keys are written.
    fn keys_in_topic(&self) -> Result<Keys> {
        let mut partitions = Keys::new();
        self.read(i64::MAX, |message| {
            let Some(Ok(key)) = message.key.as_deref().map(str::from_utf8) else { return };
            let keys = partitions.entry(message.partition).or_default();
            if message.value.is_some() || self.foreign_stream(&message).is_some() {
                keys.insert(key.to_owned());
            } else {
                keys.remove(key);
            }
        })?;
        Ok(partitions)
    }

    /// Each tombstone goes where its row is, which another producer may have chosen differently. No
    /// event stands for it, so it is numbered by its key, far above the commit's events.
    fn delete(&self, partitions: Keys, commit: u64) -> Result<()> {
        let stream = self.outlet.stream(commit);
        for (partition, keys) in partitions {
            let mut tombstones = keys.into_iter().map(|key| {
                let number = xxh3_64_with_seed(key.as_bytes(), partition as u64) as usize;
                (Some(key), None, sink::event_id(&stream, (commit, number)))
            });
            while tombstones.len() > 0 {
                self.writer.send(tombstones.by_ref().take(BATCH_RECORDS), Some(partition))?;
            }
        }
        Ok(())
    }
}

impl Sink for TopicSink {
    fn resume(&mut self, noted: Noted) -> Result<Standing> {
        if noted.has_other(self.bookmark) {
            return Ok(Standing::At(None));
        }
        let mut foreign = None;
        if self.is_upsert {
            self.read(1, |message| foreign = foreign.take().max(self.foreign_stream(&message)))?;
        }
        Ok(foreign.map_or(Standing::AsNoted, Standing::Foreign))
    }

    fn key(&self) -> &[usize] {
        if self.is_upsert { &self.key } else { &[] }
    }

    fn bookmark(&self) -> Option<u64> {
        self.bookmark
    }

    fn send(&mut self, delivery: Delivery) -> Result<()> {
        let mut stale = Keys::new();
        if self.is_upsert && delivery.replaces {
            stale = self.keys_in_topic()?;
        }
        let (outlet, mut changes) = (&self.outlet, delivery.events.peekable());
        // The keys that this commit has retracted and not yet put back, with the ids of those events.
        let (mut retracted, mut records) = (BTreeMap::new(), Vec::new());
        while let Some(events) = changes.next() {
            for (row, diff) in events.diffs.iter().enumerate() {
                let key = (!self.key.is_empty())
                    .then(|| outlet.object(&events, row, self.key.iter().copied()));
                if let Some(key) = &key {
                    stale.values_mut().for_each(|keys| _ = keys.remove(key));
                }
                let id = outlet.event_id(&events, row);
                if !self.is_upsert {
                    records.push((key, Some(outlet.event(&events, row)), id));
                } else if *diff < 0 {
                    retracted.insert(key, id);
                } else {
                    retracted.remove(&key);
                    records.push((
                        key,
                        Some(outlet.object(&events, row, 0..outlet.fields.len())),
                        id,
                    ));
                }
            }
            if changes.peek().is_none_or(|next| next.commit != events.commit) {
                records.extend(
                    std::mem::take(&mut retracted).into_iter().map(|(key, id)| (key, None, id)),
                );
            }
            if records.len() >= BATCH_RECORDS || changes.peek().is_none() {
                self.writer.send(records.drain(..), None)?;
            }
        }
        self.delete(stale, delivery.commits[1])
    }
}
