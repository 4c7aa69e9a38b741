//! Logs the groups that are stepped with one sync, and then tells all who follow commits.

use std::ops::Range;
use std::thread;

use freshet_engine::catch_panic;
use freshet_storage::Record;
use freshet_types::{Error, Result, SqlState};

use super::queue::Group;
use crate::database::Shared;
use crate::version::Version;

/// A smaller record is not worth a thread and a second sync. A larger one would keep the commits that
/// pass its step waiting for the log.
const STAGED_BYTES: Range<u64> = 128 << 10..32 << 20;

impl Shared {
    /// Runs a record's `step`. Meanwhile, a large record that is next in the log is staged there.
    pub(super) fn staging<T>(&self, record: &Record, step: impl FnOnce() -> T) -> T {
        let rows: usize = record.changes.iter().map(|(_, run)| run.size_bytes()).sum();
        if !STAGED_BYTES.contains(&(rows as u64)) || self.commit_number() + 1 != record.commit {
            return step();
        }
        let stage = || self.sequencer.log.lock().iter_mut().for_each(|log| log.stage(record));
        thread::scope(|scope| {
            // Without a thread, the record is written after its step.
            let _ = thread::Builder::new().name("log".to_owned()).spawn_scoped(scope, stage);
            step()
        })
    }

    /// Does a turn's sync. Afterwards, the commits of these records have their outcome.
    pub(super) fn sync(&self, records: Vec<Record>) {
        let logged = catch_panic(|| self.log(&records));
        let publication = self.sequencer.publication.lock();
        let mut queue = self.sequencer.queue.lock();
        if let Err(error) = logged {
            queue.end_sync(0);
            // On a full disk the log has dropped the records, and takes the next when there is room.
            if error.code() != SqlState::DISK_FULL && queue.refusal.is_none() {
                tracing::error!("no more commits until a restart: {}", error.message());
                queue.refusal = Some(refusal(&error));
            }
            queue.roll_back(self.latest(), &error);
            self.sequencer.show(&queue);
            self.note_merges(&queue.stepped);
            return drop(queue.wakes());
        }
        let groups = queue.end_sync(records.len());
        let latest = groups.last().expect("a sync has a record").version.clone();
        let previous = std::mem::replace(&mut *self.latest.write(), latest);
        for group in &groups {
            group.pending.settle(Ok(()));
            for (waiting, _) in &group.members {
                waiting.pending.iter().for_each(|pending| pending.settle(Ok(())));
            }
        }
        self.sequencer.show(&queue);
        let wakes = queue.wakes();
        drop(queue);
        drop(wakes);

        let mut before = &previous;
        for (group, record) in groups.iter().zip(records) {
            // The commit is durable all the same, and a panic has been reported already.
            let _ = catch_panic(|| {
                self.announce(before, group, record);
                Ok(())
            });
            before = &group.version;
        }
        drop(publication);
        for (waiting, late) in groups.iter().flat_map(|group| &group.members) {
            waiting.ticket.answer(Ok(late.clone()));
        }
        if groups.iter().any(|group| group.redefinition.has_dropped) {
            self.signals.discard((previous, groups));
        }
    }

    fn log(&self, records: &[Record]) -> Result<()> {
        let mut log = self.sequencer.log.lock();
        let log = log.as_mut().expect("it is not closed during a sync");
        for record in records {
            log.append(record)?;
        }
        log.sync()
    }

    fn announce(&self, before: &Version, group: &Group, record: Record) {
        let (version, changes) = (&group.version, &group.pending.changes);
        if let Some(copies) = &self.copies {
            copies.push(record);
        }
        self.monitor.note_commit(&changes.rows, &version.catalog);
        if group.redefinition.has_dropped {
            self.sequences.forget_dropped(&before.catalog, &version.catalog);
        }
        self.notify_followers(version, &changes.derived);
    }
}

/// Only a restart can tell whether a commit happened whose sync failed.
fn refusal(cause: &Error) -> Error {
    Error::new(cause.code(), "the database accepts no writes until it is restarted")
        .with_detail(format!("A commit could not be written: {}.", cause.message()))
}
