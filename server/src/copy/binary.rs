//! The binary format: a signature, tuples of length-prefixed values, and a count of -1.

use arrow::array::Array;
use freshet_types::{Batch, Result, Value, binary};

use super::{BATCH_BYTES, BATCH_ROWS, Sink, Target, bad_format};

pub const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0";
pub const TRAILER: [u8; 2] = (-1i16).to_be_bytes();

/// Writes a row as both binary `COPY` and a query's result frame it: a count, then each value
/// after its length, which is -1 for NULL.
#[inline]
pub fn write_tuple(
    batch: &Batch,
    row: usize,
    output: &mut Vec<u8>,
    mut write_value: impl FnMut(usize, &dyn Array, &mut Vec<u8>),
) {
    output.extend_from_slice(&(batch.columns.len() as i16).to_be_bytes());
    for (column, array) in batch.columns.iter().enumerate() {
        let value = array.is_valid(row).then_some(array.as_ref());
        binary::write_sized(value, output, |array, output| write_value(column, array, output));
    }
}

pub struct BinaryReader {
    target: Target,
    has_header: bool,
    has_trailer: bool,
    columns: Vec<Vec<Value>>,
    /// The numbers of the tuples in `columns`, which errors call lines.
    numbers: Vec<u64>,
    next_number: u64,
    bytes: usize,
}

impl BinaryReader {
    pub fn new(target: Target) -> Self {
        Self {
            columns: vec![Vec::new(); target.fields.len()],
            target,
            has_header: false,
            has_trailer: false,
            numbers: Vec::new(),
            next_number: 1,
            bytes: 0,
        }
    }

    /// Reads the whole tuples in `data`, and returns how many bytes they took.
    pub fn read(&mut self, data: &[u8], is_last: bool, sink: &mut Sink) -> Result<usize> {
        let mut rest = data;
        if !self.has_header {
            match after_header(data)? {
                Some(after) => (rest, self.has_header) = (after, true),
                None if is_last => return Err(bad_format("invalid COPY file header")),
                None => return Ok(0),
            }
        }
        let mut cells = Vec::new();
        while !rest.is_empty() {
            if self.has_trailer {
                return Err(bad_format("received copy data after EOF marker"));
            }
            if let Some(after) = rest.strip_prefix(&TRAILER) {
                (rest, self.has_trailer) = (after, true);
                continue;
            }
            let after = match split_tuple(rest, self.columns.len(), &mut cells) {
                Some(after) => after,
                None if is_last => Err(bad_format("unexpected EOF in COPY data")),
                None => break,
            };
            let after = after.map_err(|it| it.with_context(self.target.place(self.next_number)))?;
            self.push(&cells)?;
            self.bytes += rest.len() - after.len();
            rest = after;
            if self.numbers.len() == BATCH_ROWS || self.bytes > BATCH_BYTES {
                self.emit(sink)?;
            }
        }
        if is_last && !self.numbers.is_empty() {
            self.emit(sink)?;
        }
        Ok(data.len() - rest.len())
    }

    fn push(&mut self, cells: &[Option<&[u8]>]) -> Result<()> {
        for ((cell, field), column) in cells.iter().zip(&self.target.fields).zip(&mut self.columns)
        {
            let value = cell.map_or(Ok(Value::Null), |bytes| binary::parse(bytes, &field.ty));
            column.push(value.map_err(|error| {
                let place = self.target.place(self.next_number);
                error.with_context(format!("{place}, column {}", field.name))
            })?);
        }
        self.numbers.push(self.next_number);
        self.next_number += 1;
        Ok(())
    }

    fn emit(&mut self, sink: &mut Sink) -> Result<()> {
        let columns = self.target.fields.iter().zip(&mut self.columns);
        let columns = columns.map(|(field, values)| Value::collect(&field.ty, values.drain(..)));
        sink(Batch::new(columns.collect(), self.numbers.len()), &self.numbers)?;
        self.numbers.clear();
        self.bytes = 0;
        Ok(())
    }
}

/// `None` if the header has not all arrived.
fn after_header(data: &[u8]) -> Result<Option<&[u8]>> {
    let mut rest = data
        .strip_prefix(SIGNATURE)
        .ok_or_else(|| bad_format("COPY file signature not recognized"))?;
    let Some((flags, extension)) = take_i32(&mut rest).zip(take_i32(&mut rest)) else {
        return Ok(None);
    };
    if flags >> 16 != 0 {
        return Err(bad_format("unrecognized critical flags in COPY file header"));
    }
    let extension =
        usize::try_from(extension).map_err(|_| bad_format("invalid COPY file header"))?;
    Ok(rest.get(extension..))
}

/// Fills `cells` and returns what follows the tuple. `None` if it has not all arrived.
fn split_tuple<'a>(
    data: &'a [u8],
    columns: usize,
    cells: &mut Vec<Option<&'a [u8]>>,
) -> Option<Result<&'a [u8]>> {
    let (count, mut rest) = data.split_first_chunk()?;
    let count = i16::from_be_bytes(*count);
    if usize::try_from(count) != Ok(columns) {
        return Some(Err(bad_format(format!("row field count is {count}, expected {columns}"))));
    }
    cells.clear();
    for _ in 0..columns {
        cells.push(match take_i32(&mut rest)? {
            -1 => None,
            ..-1 => return Some(Err(bad_format("invalid field size"))),
            length => Some(rest.split_off(..length as usize)?),
        });
    }
    Some(Ok(rest))
}

fn take_i32(input: &mut &[u8]) -> Option<i32> {
    Some(i32::from_be_bytes(input.split_off(..4)?.try_into().ok()?))
}
