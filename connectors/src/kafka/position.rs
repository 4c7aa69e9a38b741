//! Where a source is in its topic, and whether the topic still has all that comes after.

use std::collections::BTreeMap;
use std::time::Duration;

use freshet_types::{Error, Result, datetime};
use serde::{Deserialize, Serialize};

use super::broker::Reader;
use crate::{Host, unfit};

const OFFSETS: &str = "offsets";
const NOTES: &str = "topic";
/// A source that keeps reading has at least this long to catch up, however briefly tombstones live.
const GRACE: Duration = Duration::from_secs(60);
const START_OVER: &str = "ALTER SOURCE ... RELOAD starts over with what the topic has now.";

/// What is saved beside the offsets.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    topic_id: Option<[u8; 16]>,
    /// Why the offsets are of no use, however the topic grows.
    lost: Option<String>,
    /// Every record that was written before this time has been read.
    read_until: Option<i64>,
    pub has_read_any: bool,
    /// Keys have been seen to be integers in binary, which can look like text.
    pub has_binary_keys: bool,
    /// By partition, the offset of a record that was rejected, and waits for its schema.
    pub held: BTreeMap<i32, i64>,
}

pub struct Position {
    /// The next offset of each partition.
    pub offsets: BTreeMap<i32, i64>,
    pub notes: Notes,
    saved: (BTreeMap<i32, i64>, Notes),
    /// How long the source may be behind before a tombstone can have gone unread.
    tombstone_life: Option<Duration>,
    /// A time, and the ends that the partitions had after it.
    goal: Option<(i64, BTreeMap<i32, i64>)>,
    /// It has been reading ever since `read_until`.
    is_continuous: bool,
    /// It is reading the topic again, and commits at the goal, so that views see only the difference.
    is_reloading: bool,
}

fn since(time: i64) -> Duration {
    Duration::from_micros(u64::try_from(datetime::now() - time).unwrap_or(0))
}

impl Position {
    pub fn load(host: &mut dyn Host, tombstone_life: Option<Duration>) -> Result<Self> {
        let mut offsets: BTreeMap<_, _> = host.load(0, OFFSETS)?.pop().unwrap_or_default().1;
        let mut notes: Notes = host.load(0, NOTES)?.pop().unwrap_or_default().1;
        let (saved, is_reloading) =
            ((offsets.clone(), notes.clone()), host.tables()[0].is_reloaded);
        if is_reloading {
            host.clear(0, None);
            (offsets, notes) = Default::default();
        }
        let is_continuous = notes.read_until.is_none();
        notes.read_until.get_or_insert_with(datetime::now);
        Ok(Self { offsets, notes, saved, tombstone_life, goal: None, is_continuous, is_reloading })
    }

    pub fn is_reloading(&self) -> bool {
        self.is_reloading
    }

    /// Commits the host's rows with this position. A quiet topic needs only a rare commit.
    pub fn commit(&mut self, host: &mut dyn Host) -> Result<()> {
        // A record that is held fails every read, and must be committed to be dismissed.
        if self.is_reloading && self.notes.held.is_empty() {
            return Ok(());
        }
        let (offsets, notes) = &self.saved;
        let is_stale = self.tombstone_life.is_some_and(|life| {
            notes.read_until.is_none_or(|time| since(time) > GRACE.max(life / 10))
        });
        let same_time = Notes { read_until: notes.read_until, ..self.notes.clone() };
        if is_stale || self.offsets != *offsets || same_time != *notes {
            host.save(0, OFFSETS, &self.offsets);
            host.save(0, NOTES, &self.notes);
            self.saved = (self.offsets.clone(), self.notes.clone());
        }
        host.commit()
    }

    /// Fails if the topic has been made anew, since it then counts its offsets from 0 again.
    pub fn check_topic(&mut self, reader: &Reader) -> Result<()> {
        if let Some(id) = reader.topic_id()?
            && *self.notes.topic_id.get_or_insert(id) != id
        {
            let message = "the topic is not the one that the source has read: its id has changed";
            return Err(unfit(message).with_hint(START_OVER));
        }
        self.notes.lost.as_ref().map_or(Ok(()), |cause| Err(unfit(cause).with_hint(START_OVER)))
    }

    /// Adds new partitions and tells whether there are any. Fails if unread records have gone.
    pub fn discover(
        &mut self,
        reader: &Reader,
        starts_at_end: bool,
        host: &mut dyn Host,
    ) -> Result<bool> {
        let (now, extents) = (datetime::now(), reader.extents()?);
        self.check_topic(reader)?;
        let (known, skips) =
            (self.offsets.len(), starts_at_end && self.offsets.is_empty() && !self.is_reloading);
        for (&partition, &(first, end)) in &extents {
            let next = *self.offsets.entry(partition).or_insert(if skips { end } else { first });
            if (first..=end).contains(&next) {
                continue;
            }
            let cause = if next < first {
                "records have expired"
            } else {
                "the topic has lost records, or is a new one"
            };
            let message = format!(
                "partition {partition} has offsets {first} to {end}, and the source is at {next}: {cause}"
            );
            if next > end {
                self.notes.lost = Some(message.clone());
                self.commit(host)?;
            }
            return Err(unfit(message).with_hint(START_OVER));
        }
        let ends = extents.into_iter().map(|(partition, (_, end))| (partition, end));
        self.goal.get_or_insert((now, ends.collect()));
        Ok(self.offsets.len() > known)
    }

    /// Moves up to an offset, past any that have no record. Fails if one may have been a tombstone.
    pub fn skip_to(&mut self, partition: i32, offset: i64) -> Result<()> {
        let next = self.offsets.entry(partition).or_insert(offset);
        if offset > *next
            && let (Some(life), Some(time)) = (self.tombstone_life, self.notes.read_until)
            && since(time) > if self.is_continuous { life.max(GRACE) } else { life }
            && self.notes.has_read_any
        {
            return Err(compacted(partition, *next, life));
        }
        *next = offset;
        Ok(())
    }

    /// Moves to where the reader is, once all that it gave has been applied.
    pub fn catch_up(&mut self, reader: &Reader) -> Result<()> {
        for partition in Vec::from_iter(self.offsets.keys().copied()) {
            if let Some(offset) = reader.position(partition) {
                self.skip_to(partition, offset)?;
            }
        }
        let is_reached = |(_, ends): &mut (i64, BTreeMap<i32, i64>)| {
            ends.iter().all(|(partition, end)| self.offsets.get(partition) >= Some(end))
        };
        if let Some((time, _)) = self.goal.take_if(is_reached) {
            (self.notes.read_until, self.is_continuous) = (Some(time), true);
            self.is_reloading = false;
        }
        Ok(())
    }
}

fn compacted(partition: i32, offset: i64, life: Duration) -> Error {
    let message = format!(
        "compaction may have removed an unread tombstone at partition {partition}, offset {offset}"
    );
    let detail =
        format!("The source is further behind than delete.retention.ms, {}.", life.as_millis());
    unfit(message).with_detail(detail).with_hint(START_OVER)
}
