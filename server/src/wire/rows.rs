//! Results on the wire: their description, and their rows as text or binary.

use std::sync::Arc;

use freshet_session::Shape;
use freshet_types::{Batch, Error, Field, Notation, Result, Type, binary, row, text};
use pgwire::messages::data::{
    MESSAGE_TYPE_BYTE_DATA_ROW, MESSAGE_TYPE_BYTE_NO_DATA, MESSAGE_TYPE_BYTE_ROW_DESCRITION,
};

use super::messages::FormatCodes;
use super::socket::{Socket, WireResult};
use crate::copy::write_tuple;
use crate::{RowStream, Tag};

/// Which columns of a result are sent in binary.
#[derive(Clone)]
pub enum Formats {
    All { is_binary: bool },
    Each(Arc<[bool]>),
}

impl Formats {
    pub const TEXT: Self = Self::All { is_binary: false };

    pub fn new(codes: FormatCodes, fields: &[Field]) -> Result<Self> {
        codes.check(fields.len(), "result")?;
        for (position, field) in fields.iter().enumerate() {
            if codes.is_binary(position) {
                check_binary(&field.ty)?;
            }
        }
        Ok(match codes.are_alike() {
            true => Self::All { is_binary: codes.is_binary(0) },
            false => Self::Each((0..fields.len()).map(|at| codes.is_binary(at)).collect()),
        })
    }

    pub fn is_binary(&self, position: usize) -> bool {
        match self {
            Self::All { is_binary } => *is_binary,
            Self::Each(each) => *each.get(position).unwrap_or(&each[0]),
        }
    }
}

/// `regclass`, `oidvector` and their kin are held as their text, which is not their binary form.
pub fn check_binary(ty: &Type) -> Result<()> {
    let element = ty.element().unwrap_or(ty);
    match element.names_object() || element.vector_as_array().is_some() {
        true => Err(Error::unsupported(format!("the binary format of {ty}"))),
        false => Ok(()),
    }
}

/// `shape` is `None` for a statement that gives no rows.
pub fn describe(socket: &mut Socket, shape: Option<&Shape>, formats: &Formats) -> WireResult {
    let Some(shape) = shape else { return socket.signal(MESSAGE_TYPE_BYTE_NO_DATA) };
    socket.put(MESSAGE_TYPE_BYTE_ROW_DESCRITION, |output| {
        if !matches!(formats, Formats::All { is_binary: false }) {
            return write_description(shape, formats, output);
        }
        output.extend_from_slice(shape.description.get_or_init(|| {
            let mut description = Vec::new();
            write_description(shape, formats, &mut description);
            description
        }));
    })
}

fn write_description(shape: &Shape, formats: &Formats, output: &mut Vec<u8>) {
    output.extend_from_slice(&(shape.fields.len() as i16).to_be_bytes());
    for (position, Field { name, ty }) in shape.fields.iter().enumerate() {
        let (table, column) = shape.origins.get(position).copied().unwrap_or_default();
        output.extend_from_slice(name.as_bytes());
        output.push(0);
        output.extend_from_slice(&table.to_be_bytes());
        output.extend_from_slice(&column.to_be_bytes());
        output.extend_from_slice(&ty.oid().to_be_bytes());
        output.extend_from_slice(&ty.size().to_be_bytes());
        output.extend_from_slice(&ty.modifier().to_be_bytes());
        output.extend_from_slice(&i16::from(formats.is_binary(position)).to_be_bytes());
    }
}

/// Rows that are computed as they are sent, and can be left off in the middle of a batch.
pub struct Results {
    pub stream: RowStream,
    formats: Formats,
    batch: Batch,
    next_row: usize,
    is_exhausted: bool,
}

impl Results {
    pub fn new(stream: RowStream, formats: Formats) -> Self {
        let batch = Batch::new(Vec::new(), 0);
        Self { stream, formats, batch, next_row: 0, is_exhausted: false }
    }

    /// Sends up to `limit` rows, and says how many there were.
    pub fn send(&mut self, socket: &mut Socket, notation: Notation, limit: u64) -> WireResult<u64> {
        if self.stream.is_encoded() {
            return self.send_encoded(socket, notation, limit);
        }
        let _scope = self.stream.interrupt.enter();
        let mut sent = 0;
        while sent < limit && !self.is_exhausted {
            if self.next_row == self.batch.rows {
                match self.stream.next() {
                    Some(batch) => (self.batch, self.next_row) = (batch?, 0),
                    None => self.is_exhausted = true,
                }
                if self.stream.is_endless && self.batch.rows == 0 {
                    socket.pause()?;
                }
                continue;
            }
            let (fields, row) = (self.stream.fields(), self.next_row);
            socket.send_with(MESSAGE_TYPE_BYTE_DATA_ROW, |output| {
                write_tuple(&self.batch, row, output, |column, array, output| {
                    if self.formats.is_binary(column) {
                        binary::write(array, row, &fields[column].ty, output);
                    } else {
                        text::write(array, row, &fields[column].ty, notation, output);
                    }
                });
            })?;
            self.next_row += 1;
            sent += 1;
        }
        Ok(sent)
    }

    fn send_encoded(
        &mut self,
        socket: &mut Socket,
        notation: Notation,
        limit: u64,
    ) -> WireResult<u64> {
        let mut sent = 0;
        while sent < limit
            && let Some((cells, fields)) = self.stream.next_encoded()
        {
            socket.send_with(MESSAGE_TYPE_BYTE_DATA_ROW, |output| {
                output.extend_from_slice(&(fields.len() as i16).to_be_bytes());
                for (column, (cell, Field { ty, .. })) in row::cells(cells).zip(fields).enumerate()
                {
                    let value = Some(row::read_cell(cell, ty)).filter(|value| !value.is_null());
                    binary::write_sized(value, output, |value, output| {
                        if self.formats.is_binary(column) {
                            binary::write_datum(value, ty, output);
                        } else {
                            text::write_datum(value, ty, notation, output);
                        }
                    });
                }
            })?;
            sent += 1;
        }
        Ok(sent)
    }

    pub fn tag(&self, rows: u64) -> Tag {
        self.stream.tag(rows)
    }
}
