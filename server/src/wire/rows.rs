//! Results on the wire: their description, and their rows as text or binary.

use freshet_session::Shape;
use freshet_types::{Batch, Error, Field, Notation, Result, SqlState, Type, binary, row, text};
use pgwire::messages::data::{
    FORMAT_CODE_BINARY, FORMAT_CODE_TEXT, FieldDescription, MESSAGE_TYPE_BYTE_DATA_ROW, NoData,
    RowDescription,
};

use super::socket::{Flow, Socket, violation};
use crate::copy::write_tuple;
use crate::{RowStream, Tag};

/// The format codes of a Bind message: none for all text, one for all values, or one for each.
#[derive(Clone)]
pub struct Formats(Vec<i16>);

impl Formats {
    pub const TEXT: Self = Self(Vec::new());

    pub fn new(codes: Vec<i16>, values: usize, what: &str) -> Result<Self> {
        if let Some(code) =
            codes.iter().find(|it| !matches!(**it, FORMAT_CODE_TEXT | FORMAT_CODE_BINARY))
        {
            let message = format!("unsupported format code: {code}");
            return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message));
        }
        match codes.len() {
            count if count <= 1 || count == values => Ok(Self(codes)),
            count => {
                Err(violation(format!("bind message has {count} {what} formats, not {values}")))
            }
        }
    }

    pub fn is_binary(&self, position: usize) -> bool {
        self.0.get(position).or(self.0.first()) == Some(&FORMAT_CODE_BINARY)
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
pub fn describe(socket: &mut Socket, shape: Option<&Shape>, formats: &Formats) -> Flow {
    let Some(Shape { fields, origins }) = shape else { return socket.send(NoData::new()) };
    let describe = |(position, Field { name, ty }): (usize, &Field)| {
        let format = i16::from(formats.is_binary(position));
        let (table, column) = origins.get(position).copied().unwrap_or_default();
        FieldDescription::new(
            name.clone(),
            table.cast_signed(),
            column,
            ty.oid(),
            ty.size(),
            ty.modifier(),
            format,
        )
    };
    socket.send(RowDescription::new(fields.iter().enumerate().map(describe).collect()))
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
    pub fn send(&mut self, socket: &mut Socket, notation: Notation, limit: u64) -> Flow<u64> {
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

    fn send_encoded(&mut self, socket: &mut Socket, notation: Notation, limit: u64) -> Flow<u64> {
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
