//! How a node is kept in the index. This is a stored format.
//!
//! | Key | Row |
//! |---|---|
//! | The id | The row, its vector unless the row spells that out, then three words: the row's length, the vector's start and end; and its scale |
//! | The id, with its top bit set | For each level from 0, the number of links in a byte, and their ids |

use freshet_types::vector::{self, Metric};

/// Keys have eight bytes, which a run can search without visiting its entries.
const LINKS: u64 = 1 << 63;
const MAX_LEVEL: u8 = 15;

/// A hash of the node's row, under a byte that falls as its level rises. So the least is the way in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub u64);

pub type Links = Vec<Vec<Id>>;

impl Id {
    /// Every row's key is less than this.
    pub const PAST_ROWS: [u8; 8] = LINKS.to_be_bytes();

    /// One node in `links` rises to each next level.
    pub fn of(row: &[u8], links: usize) -> Self {
        let hash = xxhash_rust::xxh3::xxh3_128(row);
        let draw = ((hash >> 64) as u64).max(1);
        let level = (u64::MAX / draw).ilog(links as u64).min(MAX_LEVEL.into()) as u8;
        Self(u64::from(MAX_LEVEL - level) << 56 | hash as u64 >> 8)
    }

    pub fn in_key(key: &[u8]) -> Self {
        Self(u64::from_be_bytes(*key.last_chunk().expect("a key of the graph")))
    }

    pub fn level(self) -> usize {
        usize::from(MAX_LEVEL - (self.0 >> 56) as u8)
    }

    pub fn row_key(self) -> [u8; 8] {
        self.0.to_be_bytes()
    }

    pub fn links_key(self) -> [u8; 8] {
        (self.0 | LINKS).to_be_bytes()
    }
}

#[derive(Clone, Copy)]
pub struct Point<'a> {
    pub row: &'a [u8],
    pub vector: &'a [u8],
    /// What gives the vector unit length, where the metric asks for that; or else 1.
    scale: f32,
}

impl<'a> Point<'a> {
    /// `None` if it has no distance from anything.
    pub fn query(vector: &'a [u8], metric: Metric) -> Option<Self> {
        let scale = match metric {
            Metric::Cosine => vector::dot(vector, vector).sqrt().recip(),
            _ => 1.0,
        };
        scale.is_normal().then_some(Self { row: &[], vector, scale })
    }

    /// Tells whether the row has a place in the graph.
    pub fn write(vector: &[u8], row: &[u8], metric: Metric, out: &mut Vec<u8>) -> bool {
        let Some(Point { scale, .. }) = Point::query(vector, metric) else { return false };
        row.clone_into(out);
        let start = memchr::memmem::find(row, vector).unwrap_or_else(|| {
            out.extend_from_slice(vector);
            row.len()
        });
        let words =
            [row.len() as u32, start as u32, (start + vector.len()) as u32, scale.to_bits()];
        out.extend(words.into_iter().flat_map(u32::to_le_bytes));
        true
    }

    pub fn read(stored: &'a [u8]) -> Self {
        let words = stored[stored.len() - 16..].as_chunks().0;
        let [row, start, end, scale] = [0, 1, 2, 3].map(|at| u32::from_le_bytes(words[at]));
        let (row, vector) = (&stored[..row as usize], &stored[start as usize..end as usize]);
        Self { row, vector, scale: f32::from_bits(scale) }
    }

    #[inline]
    pub fn distance(&self, other: &Point, metric: Metric) -> f32 {
        metric.proxy(self.vector, other.vector) * self.scale * other.scale
    }
}

pub fn write_links(links: &Links) -> Vec<u8> {
    let level = |ids: &Vec<Id>| {
        let bytes = ids.iter().flat_map(|id| id.0.to_le_bytes());
        [ids.len() as u8].into_iter().chain(bytes).collect::<Vec<_>>()
    };
    links.iter().flat_map(level).collect()
}

pub fn read_links(mut stored: &[u8]) -> Links {
    let levels = std::iter::from_fn(|| {
        let count = usize::from(*stored.split_off_first()?);
        let ids = stored.split_off(..8 * count)?.as_chunks().0.iter();
        Some(ids.map(|bytes| Id(u64::from_le_bytes(*bytes))).collect())
    });
    levels.collect()
}
