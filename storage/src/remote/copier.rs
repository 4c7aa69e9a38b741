//! Writes a copy, and keeps it current.

use std::collections::{HashMap, HashSet};

use freshet_types::{Error, Result, SqlState};
use xxhash_rust::xxh3::Xxh3;

use super::Place;
use super::objects::{Contents, HEAD, Head, Kind, LargeRun, OBJECT_BYTES, Objects, damaged};
use crate::checkpoint::SMALL_RUN_BYTES;
use crate::{Checkpoint, FORMAT_VERSION, Identity, Record, Run};

/// The log is replaced by a checkpoint when it has this much.
const LOG_BYTES: u64 = 256 << 20;
const LOG_OBJECTS: u64 = 2000;

/// After any error, it must [`reclaim`](Copier::reclaim) the place.
pub struct Copier {
    place: Box<dyn Place>,
    head: Head,
    /// The head as the place has it.
    stored: Option<Vec<u8>>,
    /// All that this claim has written of each kind.
    runs: Objects,
    log: Objects,
    log_bytes: u64,
    /// The large runs that the place has, by their hashes, and those hashes by the runs' serials.
    copied: HashMap<String, Objects>,
    hashes: HashMap<u64, (String, u32)>,
    garbage: Vec<String>,
}

/// Whether an error says that the place has another writer now.
pub fn is_fenced(error: &Error) -> bool {
    error.code() == SqlState::READ_ONLY_SQL_TRANSACTION && error.hint() == fenced().hint()
}

fn fenced() -> Error {
    Error::new(
        SqlState::READ_ONLY_SQL_TRANSACTION,
        "another server has taken over the copy of this database",
    )
    .with_hint("Use that server. This one has stopped serving.")
}

/// Tells one [`Copier`] from any later writer of its place.
#[derive(Clone, Copy)]
pub struct Claim(u64);

impl Claim {
    /// Fails with an error that [`is_fenced`] if the place has another writer now.
    pub fn confirm(self, place: &mut dyn Place) -> Result<()> {
        match Head::read(place)? {
            Some((head, _)) if head.writer != self.0 => Err(fenced()),
            _ => Ok(()),
        }
    }
}

impl Copier {
    /// Becomes the place's one writer, for a folder whose last commit is `commit`. Only an empty
    /// folder may take over from another.
    pub fn claim(mut place: Box<dyn Place>, identity: Identity, commit: u64) -> Result<Self> {
        let head = Head {
            format: FORMAT_VERSION,
            identity,
            writer: rand::random(),
            claim: 0,
            contents: None,
        };
        let objects = |kind| Objects { chain: 0, kind, numbers: 0..0 };
        let found = Head::read(&mut *place)?;
        let mut copier = Self {
            place,
            head,
            stored: None,
            runs: objects(Kind::Run),
            log: objects(Kind::Log),
            log_bytes: 0,
            copied: HashMap::new(),
            hashes: HashMap::new(),
            garbage: Vec::new(),
        };
        copier.take(found, |old| {
            let refusal = match &old.contents {
                Some(_) if commit > 0 && old.identity != identity => {
                    "the place holds a copy of another data folder"
                }
                Some(theirs) if commit > 0 && theirs.commit > commit => {
                    "the place holds later commits than the data folder"
                }
                _ => return Ok(()),
            };
            Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, refusal)
                .with_hint("Give an empty place, or an empty data folder to go on from the copy."))
        })?;
        for warning in copier.place.warnings() {
            tracing::warn!("the copy may lose commits: {warning}");
        }
        // What cannot be read is copied anew.
        let described = copier
            .head
            .contents
            .as_ref()
            .and_then(|old| old.checkpoint.read_description(&mut *copier.place).ok());
        copier.copied.extend(
            described.into_iter().flat_map(|(_, runs)| runs).map(|run| (run.hash, run.objects)),
        );
        Ok(copier)
    }

    pub fn own_claim(&self) -> Claim {
        Claim(self.head.writer)
    }

    /// Starts afresh, since nothing is known of the calls that failed: they may yet take effect.
    pub fn reclaim(&mut self) -> Result<()> {
        let (found, writer) = (Head::read(&mut *self.place)?, self.head.writer);
        self.take(found, |old| if old.writer == writer { Ok(()) } else { Err(fenced()) })
    }

    fn take(
        &mut self,
        mut found: Option<(Head, Vec<u8>)>,
        may_take: impl Fn(&Head) -> Result<()>,
    ) -> Result<()> {
        let chain = rand::random();
        (self.runs.chain, self.log.chain, self.head.claim) = (chain, chain, chain);
        self.garbage.clear();
        loop {
            found.iter().try_for_each(|(old, _)| may_take(old))?;
            let (old, stored) = found.unzip();
            self.stored = stored;
            match self.publish(old.and_then(|old| old.contents)) {
                Err(error) if error.code() == SqlState::SERIALIZATION_FAILURE => {
                    found = Head::read(&mut *self.place)?
                }
                published => return published,
            }
        }
    }

    fn publish(&mut self, contents: Option<Contents>) -> Result<()> {
        let head = Head { contents, ..self.head.clone() };
        let bytes = serde_json::to_vec(&head).expect("plain numbers");
        if !self.place.swap(HEAD, self.stored.as_deref(), &bytes)? {
            return Err(changed());
        }
        (self.head, self.stored) = (head, Some(bytes));
        Ok(())
    }

    /// Fails if somebody else has written the head.
    pub fn check(&mut self) -> Result<()> {
        if self.place.get(HEAD)? == self.stored { Ok(()) } else { Err(changed()) }
    }

    /// Fails if the place has lost an object of the copy. The next checkpoint writes it again.
    pub fn verify(&mut self) -> Result<()> {
        let present = self.list()?;
        let Some(contents) = self.own_contents() else { return Ok(()) };
        let named = self.copied.values().chain([&contents.checkpoint, &contents.log]);
        require_present(named.flat_map(Objects::names), &present)
    }

    fn list(&mut self) -> Result<HashSet<String>> {
        Ok(self.place.list()?.into_iter().filter(|name| Objects::is_name(name)).collect())
    }

    /// The last commit of the copy, once this claim has written a checkpoint.
    pub fn commit(&self) -> Option<u64> {
        self.own_contents().map(|contents| contents.commit)
    }

    fn own_contents(&self) -> Option<&Contents> {
        self.head.contents.as_ref().filter(|contents| contents.log.chain == self.log.chain)
    }

    pub fn wants_checkpoint(&self) -> bool {
        let is_long = |log: &Objects| {
            log.numbers.end - log.numbers.start >= LOG_OBJECTS || self.log_bytes >= LOG_BYTES
        };
        self.own_contents().is_none_or(|contents| is_long(&contents.log))
    }

    /// Adds those of these consecutive records that the copy lacks. It does nothing if it lacks
    /// earlier ones too: that takes a checkpoint.
    pub fn append(&mut self, records: &[Record]) -> Result<()> {
        let Some(mut contents) = self.own_contents().cloned() else { return Ok(()) };
        let new = &records[records.partition_point(|record| record.commit <= contents.commit)..];
        if new.first().is_none_or(|first| first.commit != contents.commit + 1) {
            return Ok(());
        }
        self.log.push_records(&mut *self.place, new)?;
        self.log_bytes += new.iter().map(Record::body_bytes).sum::<u64>();
        contents.commit += new.len() as u64;
        contents.log.numbers.end = self.log.numbers.end;
        self.publish(Some(contents))
    }

    /// Replaces the copy with a checkpoint no older than it, and the records after that. `between`
    /// is called after each object, and may append, so that commits need not wait for the whole.
    pub fn checkpoint(
        &mut self,
        checkpoint: &Checkpoint,
        tail: &[Record],
        between: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        // Places lose objects, to a rule that expires them or by going back to an earlier state.
        let present = self.list()?;
        self.copied.retain(|_, objects| objects.names().all(|name| present.contains(&name)));
        let first_log = self.log.numbers.end;
        self.log_bytes = 0;
        let documents =
            checkpoint.documents.iter().map(|(name, it)| (name.clone(), Some(it.clone())));
        let mut small = Record {
            commit: checkpoint.commit,
            documents: documents.collect(),
            ..Record::default()
        };
        let (mut large, mut hashes) = (Vec::new(), HashMap::new());
        for (index, run) in checkpoint
            .indexes
            .iter()
            .flat_map(|(index, runs)| runs.iter().map(move |run| (*index, run)))
        {
            if run.size_bytes() <= SMALL_RUN_BYTES {
                small.installed.push((index, run.loaded()?));
                continue;
            }
            let (hash, schema_version) = self.copy_run(run, between)?;
            hashes.insert(run.serial(), (hash.clone(), schema_version));
            large.push(LargeRun {
                index: format!("{index:x}"),
                schema_version,
                objects: self.copied[&hash].clone(),
                hash,
            });
        }
        let list = serde_json::to_vec(&large).expect("plain numbers");
        let list =
            Record { documents: vec![("runs".to_owned(), Some(list.into()))], ..Record::default() };
        let first_run = self.runs.numbers.end;
        self.runs.push_records(&mut *self.place, &[small, list])?;
        self.log.push_records(&mut *self.place, tail)?;
        let since =
            |first, all: &Objects| Objects { numbers: first..all.numbers.end, ..all.clone() };
        let commit = tail
            .last()
            .map_or(checkpoint.commit, |last| last.commit)
            .max(self.commit().unwrap_or(0));
        let contents = Contents {
            commit,
            checkpoint: since(first_run, &self.runs),
            log: since(first_log, &self.log),
        };

        // Listed before the swap, so that nothing among it can be a successor's.
        let present = self.list()?;
        let named =
            large.iter().map(|run| &run.objects).chain([&contents.checkpoint, &contents.log]);
        let named: HashSet<_> = named.flat_map(Objects::names).collect();
        let garbage = present.difference(&named).cloned().collect();
        require_present(named, &present)?;
        self.publish(Some(contents))?;
        self.copied = large.into_iter().map(|run| (run.hash, run.objects)).collect();
        (self.hashes, self.garbage) = (hashes, garbage);
        Ok(())
    }

    /// Gives its hash and its schema version.
    fn copy_run(
        &mut self,
        run: &Run,
        between: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<(String, u32)> {
        if let Some(known) =
            self.hashes.get(&run.serial()).filter(|(hash, _)| self.copied.contains_key(hash))
        {
            return Ok(known.clone());
        }
        let mut hasher = Xxh3::with_seed(run.schema_version().into());
        for part in run.parts() {
            hasher.update(part?.bytes());
        }
        let hash = format!("{:x}", hasher.digest128());
        if !self.copied.contains_key(&hash) {
            let (first, mut object) = (self.runs.numbers.end, Vec::new());
            for part in run.parts() {
                for piece in part?.bytes().chunks(OBJECT_BYTES) {
                    if object.len() + piece.len() > OBJECT_BYTES {
                        self.runs.push(&mut *self.place, &std::mem::take(&mut object))?;
                        between(self)?;
                    }
                    object.extend_from_slice(piece);
                }
            }
            self.runs.push(&mut *self.place, &object)?;
            between(self)?;
            self.copied.insert(
                hash.clone(),
                Objects { numbers: first..self.runs.numbers.end, ..self.runs.clone() },
            );
        }
        Ok((hash, run.schema_version()))
    }

    /// Removes one object that is of no more use, and tells whether there was one.
    pub fn sweep(&mut self) -> Result<bool> {
        self.garbage.pop().map_or(Ok(false), |name| self.place.remove(&name).map(|()| true))
    }
}

fn require_present(
    names: impl IntoIterator<Item = String>,
    present: &HashSet<String>,
) -> Result<()> {
    match names.into_iter().find(|name| !present.contains(name)) {
        Some(name) => Err(damaged(&name)),
        None => Ok(()),
    }
}

fn changed() -> Error {
    Error::new(SqlState::SERIALIZATION_FAILURE, "the copy has been changed by somebody else")
}
