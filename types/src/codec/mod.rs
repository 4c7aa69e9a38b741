//! The stored forms of rows: keys, which sort as SQL does, and rows, which lose nothing.

pub mod key;
mod part;
pub mod row;

/// Byte strings, one per row, in a single buffer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rows {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Rows {
    pub fn with_capacity(rows: usize, bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ends: Vec::with_capacity(rows) }
    }

    /// Builds `rows` rows by asking `write` to append each to the buffer.
    #[inline]
    fn build(rows: usize, bytes: usize, mut write: impl FnMut(usize, &mut Vec<u8>)) -> Self {
        // Integers are written whole and then cut, which needs a little room past the end.
        let mut bytes = Vec::with_capacity(bytes + 16);
        let ends = (0..rows).map(|row| {
            crate::interrupt::check();
            write(row, &mut bytes);
            bytes.len()
        });
        Self { ends: ends.collect(), bytes }
    }

    #[inline]
    pub fn push(&mut self, row: &[u8]) {
        self.bytes.extend_from_slice(row);
        self.ends.push(self.bytes.len());
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        let start = if row == 0 { 0 } else { self.ends[row - 1] };
        &self.bytes[start..self.ends[row]]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + DoubleEndedIterator + Clone {
        (0..self.len()).map(|row| self.get(row))
    }

    /// The total length of the rows.
    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }
}

/// Appends the first `length` of `bytes`. A copy of fixed size is much faster than a variable one.
#[inline(always)]
fn append_prefix<const N: usize>(out: &mut Vec<u8>, bytes: [u8; N], length: usize) {
    let end = out.len() + length;
    out.extend_from_slice(&bytes);
    out.truncate(end);
}
