//! What a segment file consists of. This is a stored format.
//!
//! ```text
//! block … block section   block … block section   …   top
//! ```
//!
//! - A **block** is consecutive entries, as a run has them in memory. An entry that is larger than
//!   [`BLOCK_BYTES`] is alone in its block.
//! - A **section** describes the blocks of [`SECTION_ENTRIES`] entries. It is the length of its index,
//!   the index, and a Bloom filter of their keys.
//! - An **index** is a run with an entry for each block: the block's last key, and its [`Extent`].
//! - The **top** is such an index of the sections.
//!
//! Each is compressed with LZ4, which also takes out the prefixes that keys share. Whoever names one
//! has its checksum, and the checkpoint names the top.

use serde::{Deserialize, Serialize};

use crate::encoding::take_array;

/// A lookup that misses the cache decodes a whole block, and a scan pays a system call for each.
pub const BLOCK_BYTES: usize = 8 << 10;
/// All sections but the last have so many, so a position tells its section.
pub const SECTION_ENTRIES: usize = 2048;

/// Where in the file a block, a section or the top is.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Extent {
    pub offset: u64,
    pub stored_bytes: usize,
    pub plain_bytes: usize,
    /// Of the run, or for the top, of the top itself.
    pub entries: usize,
    /// The CRC-32 of the stored bytes.
    pub checksum: u32,
}

impl Extent {
    /// As the row of an index. The offset leads, so entries with one key keep their order.
    pub fn to_row(self) -> Vec<u8> {
        let sizes = [self.stored_bytes, self.plain_bytes, self.entries].map(|size| size as u64);
        let mut row = self.offset.to_be_bytes().to_vec();
        row.extend(sizes.map(u64::to_be_bytes).as_flattened());
        row.extend(self.checksum.to_be_bytes());
        row
    }

    pub fn from_row(mut row: &[u8]) -> Option<Self> {
        let mut number = || take_array(&mut row).map(u64::from_be_bytes);
        Some(Self {
            offset: number()?,
            stored_bytes: number()? as usize,
            plain_bytes: number()? as usize,
            entries: number()? as usize,
            checksum: u32::from_be_bytes(take_array(&mut row)?),
        })
    }
}

/// What is known of a segment's run without reading the file.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub entries: usize,
    pub retractions: usize,
    /// The size of the entries in memory.
    pub bytes: usize,
    /// The first eight bytes of the first and of the last key.
    pub ends: [u64; 2],
    pub top: Extent,
}
