//! Files that hold one run as it is in memory, and are read whole: the pieces of a cluster, and the
//! segments of format 1. This is a stored format.
//!
//! After the run's bytes comes a trailer: a CRC-32 for each block of those bytes, their length, the
//! schema version and a magic number.

use std::io;
use std::path::Path;

use freshet_types::Result;

use crate::failure::damaged;
use crate::files::FileSystem;
use crate::run::Run;

const BLOCK_BYTES: usize = 64 << 10;
/// Syncing as we go keeps a commit's own sync from queueing behind a whole segment.
const SYNC_BYTES: usize = 8 << 20;
const MAGIC: [u8; 8] = *b"FreshSeg";

/// The caller syncs the folder.
pub fn write(files: &dyn FileSystem, path: &Path, run: &Run) -> io::Result<()> {
    let file = files.open(path)?;
    let mut offset = 0;
    for piece in run.bytes().chunks(SYNC_BYTES) {
        if offset > 0 {
            file.sync()?;
        }
        file.write_at(piece, offset)?;
        offset += piece.len() as u64;
    }
    file.write_at(&trailer(run.bytes(), run.schema_version()), offset)?;
    file.sync()
}

/// `bytes` is the whole file. Also gives the checksum of its trailer.
pub fn parse(mut bytes: Vec<u8>, path: &Path) -> Result<(Run, u32)> {
    let describe = || {
        let (rest, version) = bytes.strip_suffix(&MAGIC)?.split_last_chunk()?;
        let length = u64::from_le_bytes(*rest.last_chunk()?) as usize;
        let expected = length.checked_add(4 * length.div_ceil(BLOCK_BYTES) + 8)?;
        (expected == rest.len()).then_some((length, u32::from_le_bytes(*version)))
    };
    let (length, schema_version) = describe().ok_or_else(|| damaged(path, "it has no trailer"))?;
    let (expected, found) = (trailer(&bytes[..length], schema_version), &bytes[length..]);
    if let Some(at) = expected.iter().zip(found).position(|(left, right)| left != right) {
        let block = at / size_of::<u32>();
        return Err(damaged(path, format_args!("block {block} fails its checksum")));
    }
    bytes.truncate(length);
    let run =
        Run::from_bytes(schema_version, bytes).ok_or_else(|| damaged(path, "it is not a run"));
    Ok((run?, crc32fast::hash(&expected)))
}

fn trailer(bytes: &[u8], schema_version: u32) -> Vec<u8> {
    let checksums = bytes.chunks(BLOCK_BYTES).map(crc32fast::hash);
    let mut trailer: Vec<u8> = checksums.flat_map(u32::to_le_bytes).collect();
    trailer.extend((bytes.len() as u64).to_le_bytes());
    trailer.extend(schema_version.to_le_bytes());
    trailer.extend(MAGIC);
    trailer
}
