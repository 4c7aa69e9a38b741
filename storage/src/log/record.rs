//! What one commit logs, and its bytes: a fixed header, a body, and padding to eight bytes.

use std::sync::Arc;

use crate::encoding::{put_bytes, take_array, take_bytes, take_string, take_u32, take_u64};
use crate::run::Run;

#[derive(Clone, Debug, Default)]
pub struct Record {
    /// Never less than that of the record before, and greater than that of any checkpoint.
    pub commit: u64,
    /// When it was made, as a `timestamptz`.
    pub time: i64,
    /// Documents written, or with `None` removed.
    pub documents: Vec<(String, Option<Arc<[u8]>>)>,
    /// Changes to tables, from which replay derives the rest.
    pub changes: Vec<(u128, Arc<Run>)>,
    /// Runs that are put into their index as they are.
    pub installed: Vec<(u128, Arc<Run>)>,
}

impl Record {
    /// Its size in the log, without the header.
    pub fn body_bytes(&self) -> u64 {
        let mut bytes = 0;
        self.write_body(|piece| bytes += piece.len() as u64);
        bytes
    }

    pub(super) fn body_checksum(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        self.write_body(|piece| hasher.update(piece));
        hasher.finalize()
    }

    /// Whether the two bodies are the same, as far as can be told without reading their runs.
    pub(super) fn has_body_of(&self, other: &Self) -> bool {
        let serial = |(index, run): &(u128, Arc<Run>)| (*index, run.serial());
        self.time == other.time
            && self.documents == other.documents
            && self.changes.iter().map(serial).eq(other.changes.iter().map(serial))
            && self.installed.iter().map(serial).eq(other.installed.iter().map(serial))
    }

    /// Hands out the body piece by piece, so that large runs need not be copied.
    pub(crate) fn write_body(&self, mut output: impl FnMut(&[u8])) {
        output(&self.time.to_le_bytes());
        output(&(self.documents.len() as u64).to_le_bytes());
        for (name, contents) in &self.documents {
            put_bytes(&mut output, name.as_bytes());
            output(&[u8::from(contents.is_some())]);
            put_bytes(&mut output, contents.as_deref().unwrap_or_default());
        }
        for runs in [&self.changes, &self.installed] {
            output(&(runs.len() as u64).to_le_bytes());
            for (index, run) in runs {
                output(&index.to_le_bytes());
                output(&run.schema_version().to_le_bytes());
                put_bytes(&mut output, run.bytes());
            }
        }
    }

    pub(crate) fn read_body(commit: u64, mut body: &[u8]) -> Option<Self> {
        let input = &mut body;
        let time = take_u64(input)? as i64;
        let documents = take_list(input, |input| {
            let (name, [present]) = (take_string(input)?, take_array(input)?);
            let contents = take_bytes(input)?;
            Some((name, (present != 0).then(|| contents.into())))
        })?;
        let (changes, installed) = (take_list(input, take_run)?, take_list(input, take_run)?);
        input.is_empty().then_some(Self { commit, time, documents, changes, installed })
    }
}

fn take_list<T>(input: &mut &[u8], take: impl Fn(&mut &[u8]) -> Option<T>) -> Option<Vec<T>> {
    (0..take_u64(input)?).map(|_| take(input)).collect()
}

fn take_run(input: &mut &[u8]) -> Option<(u128, Arc<Run>)> {
    let index = u128::from_le_bytes(take_array(input)?);
    let run = Run::from_bytes(take_u32(input)?, take_bytes(input)?.to_vec())?;
    Some((index, Arc::new(run)))
}

pub(super) const ALIGNMENT: usize = 8;
const MAGIC: [u8; 8] = *b"FreshLog";

pub(super) struct Header {
    /// Counts records from 0, so that those left over in a recycled file are known to be old.
    pub sequence: u64,
    /// Every record before this one was durable when this header was written.
    pub group_start: u64,
    pub commit: u64,
    pub body_bytes: u64,
    pub body_checksum: u32,
}

impl Header {
    pub const BYTES: usize = 48;

    /// The size of the whole record.
    pub fn record_bytes(&self) -> u64 {
        Self::BYTES as u64 + self.body_bytes.next_multiple_of(ALIGNMENT as u64)
    }

    /// As it is written at `offset` of a log file.
    pub fn to_bytes(&self, offset: u64) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes[..8].copy_from_slice(&MAGIC);
        let fields = [self.sequence, self.group_start, self.commit, self.body_bytes];
        bytes[8..40].copy_from_slice(fields.map(u64::to_le_bytes).as_flattened());
        bytes[40..44].copy_from_slice(&self.body_checksum.to_le_bytes());
        let checksum = checksum(&bytes[..44], offset);
        bytes[44..].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    /// The header at `offset` of a log file, if a sound one is there.
    pub fn read(file: &[u8], offset: usize) -> Option<Self> {
        let bytes = file.get(offset..)?.get(..Self::BYTES)?;
        let input = &mut bytes.strip_prefix(&MAGIC)?;
        let header = Self {
            sequence: take_u64(input)?,
            group_start: take_u64(input)?,
            commit: take_u64(input)?,
            body_bytes: take_u64(input)?,
            body_checksum: take_u32(input)?,
        };
        let covered = &bytes[..Self::BYTES - input.len()];
        (take_u32(input)? == checksum(covered, offset as u64)).then_some(header)
    }

    /// The body of the record at `offset`, if all of it is there and sound.
    pub fn body<'a>(&self, file: &'a [u8], offset: usize) -> Option<&'a [u8]> {
        let record = file[offset..].get(..usize::try_from(self.record_bytes()).ok()?)?;
        let body = &record[Self::BYTES..][..self.body_bytes as usize];
        (crc32fast::hash(body) == self.body_checksum).then_some(body)
    }
}

/// Covers the offset too, so that a row which happens to hold a copy of a header is not one.
fn checksum(header: &[u8], offset: u64) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(offset as u32);
    hasher.update(header);
    hasher.finalize()
}
