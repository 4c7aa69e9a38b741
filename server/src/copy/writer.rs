//! Writes rows in any of the formats of `COPY`.

use arrow::array::Array;
use freshet_sql::statement::{CopyFormat, CopyHeader, CopyOptions};
use freshet_types::{Batch, Field, Notation, binary, text};

use super::binary::{SIGNATURE, TRAILER, write_tuple};
use super::fields::{CONTROLS, is_set};

pub struct Writer<'a> {
    fields: &'a [Field],
    options: &'a CopyOptions,
    notation: Notation<'a>,
    /// By byte: whether a value that holds it must be quoted or escaped.
    is_special: [bool; 256],
}

impl<'a> Writer<'a> {
    pub fn new(fields: &'a [Field], options: &'a CopyOptions, notation: Notation<'a>) -> Self {
        let specials = match options.format {
            CopyFormat::Csv => vec![options.quote, b'\n', b'\r'],
            _ => CONTROLS.iter().map(|(byte, _)| *byte).chain([b'\\']).collect(),
        };
        let mut is_special = [false; 256];
        for byte in specials.into_iter().chain([options.delimiter]) {
            is_special[usize::from(byte)] = true;
        }
        Self { fields, options, notation, is_special }
    }

    pub fn header(&self) -> Option<Vec<u8>> {
        if self.options.format == CopyFormat::Binary {
            // No flags, and no extension.
            return Some([SIGNATURE, &[0; 8]].concat());
        }
        (self.options.header != CopyHeader::Absent).then(|| {
            let mut output = Vec::new();
            self.write_line(&mut output, |column, output| {
                let start = output.len();
                output.extend_from_slice(self.fields[column].name.as_bytes());
                self.protect(output, start, false);
            });
            output
        })
    }

    pub fn trailer(&self) -> Option<[u8; 2]> {
        (self.options.format == CopyFormat::Binary).then_some(TRAILER)
    }

    pub fn write_row(&self, batch: &Batch, row: usize, output: &mut Vec<u8>) {
        if self.options.format == CopyFormat::Binary {
            return write_tuple(batch, row, output, |column, array, output| {
                binary::write(array, row, &self.fields[column].ty, output);
            });
        }
        self.write_line(output, |column, output| {
            let (array, start) = (&batch.columns[column], output.len());
            if array.is_null(row) {
                return output.extend_from_slice(self.options.null.as_bytes());
            }
            text::write(array.as_ref(), row, &self.fields[column].ty, self.notation, output);
            self.protect(output, start, is_set(&self.options.force_quote, column));
        });
    }

    fn write_line(&self, output: &mut Vec<u8>, write_field: impl Fn(usize, &mut Vec<u8>)) {
        for column in 0..self.fields.len() {
            if column > 0 {
                output.push(self.options.delimiter);
            }
            write_field(column, output);
        }
        output.push(b'\n');
    }

    /// Quotes or escapes the value at `output[start..]`, if it would otherwise be misread.
    fn protect(&self, output: &mut Vec<u8>, start: usize, force_quote: bool) {
        let CopyOptions { format, quote, escape, ref null, .. } = *self.options;
        let value = &output[start..];
        let has_special = value.iter().any(|byte| self.is_special[usize::from(*byte)]);
        if format == CopyFormat::Text && has_special {
            expand(output, start, |byte| {
                let control = CONTROLS.iter().find(|(control, _)| *control == byte);
                let spelled = control.map_or(byte, |(_, letter)| *letter);
                self.is_special[usize::from(byte)].then_some([b'\\', spelled])
            });
        } else if format == CopyFormat::Csv
            && (has_special
                || force_quote
                || value == null.as_bytes()
                || (self.fields.len() == 1 && value == br"\."))
        {
            expand(output, start, |byte| {
                (byte == quote || byte == escape).then_some([escape, byte])
            });
            output.insert(start, quote);
            output.push(quote);
        }
    }
}

/// Replaces some bytes of `output[start..]` by pairs.
fn expand(output: &mut Vec<u8>, start: usize, pair: impl Fn(u8) -> Option<[u8; 2]>) {
    let end = output.len();
    for at in start..end {
        match pair(output[at]) {
            Some(pair) => output.extend_from_slice(&pair),
            None => output.push(output[at]),
        }
    }
    output.drain(start..end);
}
