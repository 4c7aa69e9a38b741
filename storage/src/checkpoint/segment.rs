//! Segment files, each holding one large run.
//!
//! A file is the run's bytes as they are in memory, then a trailer: a CRC-32 for each block of
//! those bytes, their length, the schema version and a magic number. A block can be checked alone,
//! and the run's manifest holds the checksum of the trailer.

use std::io;
use std::path::Path;

use freshet_types::Result;

use super::manifest::SavedRun;
use crate::failure::damaged;
use crate::files::FileSystem;
use crate::run::Run;

const BLOCK_BYTES: usize = 64 << 10;
/// Syncing as we go keeps a commit's own sync from queueing behind a whole segment.
const SYNC_BYTES: usize = 8 << 20;
const MAGIC: [u8; 8] = *b"FreshSeg";

/// Returns the checksum of the trailer. The caller syncs the folder.
pub fn write(files: &dyn FileSystem, path: &Path, run: &Run) -> io::Result<u32> {
    let file = files.open(path)?;
    let mut offset = 0;
    for piece in run.bytes().chunks(SYNC_BYTES) {
        if offset > 0 {
            file.sync()?;
        }
        file.write_at(piece, offset)?;
        offset += piece.len() as u64;
    }
    let trailer = trailer(run.bytes(), run.schema_version());
    file.write_at(&trailer, offset)?;
    file.sync()?;
    Ok(crc32fast::hash(&trailer))
}

/// `bytes` is the whole file.
pub(super) fn parse(mut bytes: Vec<u8>, path: &Path, saved: &SavedRun) -> Result<Run> {
    let (blocks, found) = bytes
        .split_at_checked(saved.bytes)
        .filter(|(_, found)| Some(crc32fast::hash(found)) == saved.segment)
        .ok_or_else(|| damaged(path, "its trailer is not the one that the checkpoint names"))?;
    let expected = trailer(blocks, saved.schema_version);
    if let Some(at) = expected.iter().zip(found).position(|(left, right)| left != right) {
        let block = at / size_of::<u32>();
        return Err(damaged(path, format_args!("block {block} fails its checksum")));
    }
    bytes.truncate(saved.bytes);
    Run::from_bytes(saved.schema_version, bytes).ok_or_else(|| damaged(path, "it is not a run"))
}

/// For a file that no manifest describes, and whose trailer must.
pub fn parse_alone(bytes: Vec<u8>, path: &Path) -> Result<Run> {
    let describe = || {
        let (rest, version) = bytes.strip_suffix(&MAGIC)?.split_last_chunk()?;
        let length = u64::from_le_bytes(*rest.last_chunk()?) as usize;
        let expected = length.checked_add(4 * length.div_ceil(BLOCK_BYTES) + 8);
        let segment =
            Some(crc32fast::hash(bytes.get(length..).filter(|_| expected == Some(rest.len()))?));
        Some(SavedRun {
            number: 0,
            schema_version: u32::from_le_bytes(*version),
            bytes: length,
            net_entries: 0,
            segment,
        })
    };
    let saved = describe().ok_or_else(|| damaged(path, "it has no trailer"))?;
    parse(bytes, path, &saved)
}

fn trailer(bytes: &[u8], schema_version: u32) -> Vec<u8> {
    let checksums = bytes.chunks(BLOCK_BYTES).map(crc32fast::hash);
    let mut trailer: Vec<u8> = checksums.flat_map(u32::to_le_bytes).collect();
    trailer.extend((bytes.len() as u64).to_le_bytes());
    trailer.extend(schema_version.to_le_bytes());
    trailer.extend(MAGIC);
    trailer
}
