//! The `COPY` sub-protocol, which carries the formats of [`crate::copy`] in either direction.

use freshet_database::monitor::Pace;
use freshet_sql::statement::{CopyFormat, CopyOptions};
use freshet_types::{Error, SqlState};
use pgwire::messages::copy::{
    CopyDone, CopyFail, CopyInResponse, CopyOutResponse, MESSAGE_TYPE_BYTE_COPY_DATA,
};

use super::connection::Connection;
use super::rows::check_binary;
use super::socket::{Stop, WireResult, decode, violation};
use crate::copy::{Reader, Target, Writer};
use crate::{CopyIn, RowStream, Severity, Tag};

impl Connection<'_, '_> {
    pub fn copy_in(&mut self, mut copy: CopyIn) -> WireResult<Tag> {
        let (format, count, formats) = announcement(copy.options(), copy.fields().len());
        self.socket.send(CopyInResponse::new(format, count, formats))?;
        self.socket.flush()?;

        let _scope = copy.interrupt.enter();
        let mut reader = Reader::new(Target {
            table: copy.table().to_owned(),
            fields: copy.fields().to_vec(),
            options: copy.options().clone(),
            zone: self.session.zone(),
            style: self.session.style(),
            workers: self.session.workers(),
        });
        let (task, mut pace) = (copy.task.clone(), Pace::start());
        let is_told = self.session.sends(Severity::Notice);
        let mut sink = |batch, lines: &[u64]| self.session.copy_batch(&mut copy, batch, lines);
        let mut body = Vec::new();
        let warnings = loop {
            match self.socket.receive_within_statement(&mut body)? {
                b'd' => {
                    reader.push(&body, &mut sink)?;
                    if is_told && pace.is_due() {
                        self.socket.send_notice("NOTICE", &task.notice())?;
                        self.socket.flush()?;
                    }
                }
                b'c' => break reader.finish(&mut sink)?,
                b'f' => {
                    let reason = decode::<CopyFail>(body)?.message;
                    let message = format!("COPY from stdin failed: {reason}");
                    return Err(Error::new(SqlState::QUERY_CANCELED, message).into());
                }
                // Drivers send these after every Execute, before they know that it is a COPY.
                b'H' | b'S' => {}
                kind => {
                    let message =
                        format!("unexpected message type {kind:#04X} during COPY from stdin");
                    return Err(Stop::Fatal(violation(message)));
                }
            }
        };
        warnings.iter().try_for_each(|warning| self.socket.send_notice("WARNING", warning))?;
        Ok(self.session.finish_copy(copy)?)
    }

    pub fn copy_out(&mut self, stream: RowStream, options: &CopyOptions) -> WireResult<Tag> {
        let fields = stream.fields().to_vec();
        let (format, count, formats) = announcement(options, fields.len());
        self.socket.send(CopyOutResponse::new(format, count, formats))?;

        let (zone, is_endless) = (self.session.zone(), stream.is_endless);
        if options.format == CopyFormat::Binary {
            fields.iter().try_for_each(|field| check_binary(&field.ty))?;
        }
        let writer = Writer::new(&fields, options, self.session.style().in_zone(&zone));
        let socket = &mut *self.socket;
        let mut header = writer.header();
        // Readers of the binary format expect its header in one message with what follows it.
        if let Some(line) = header.take_if(|_| options.format != CopyFormat::Binary) {
            socket
                .send_with(MESSAGE_TYPE_BYTE_COPY_DATA, |output| output.extend_from_slice(&line))?;
        }
        let _scope = stream.interrupt.enter();
        let mut rows = 0;
        for batch in stream {
            let batch = batch?;
            for row in 0..batch.rows {
                socket.send_with(MESSAGE_TYPE_BYTE_COPY_DATA, |output| {
                    output.extend(header.take().unwrap_or_default());
                    writer.write_row(&batch, row, output)
                })?;
            }
            if is_endless && batch.rows == 0 {
                socket.pause()?;
            }
            rows += batch.rows as u64;
        }
        if let Some(trailer) = writer.trailer() {
            socket.send_with(MESSAGE_TYPE_BYTE_COPY_DATA, |output| {
                output.extend(header.unwrap_or_default());
                output.extend_from_slice(&trailer)
            })?;
        }
        self.socket.send(CopyDone::new())?;
        Ok(Tag { command: "COPY", rows: Some(rows) })
    }
}

/// The format of the whole, the number of columns and the format of each.
fn announcement(options: &CopyOptions, columns: usize) -> (i8, i16, Vec<i16>) {
    let is_binary = options.format == CopyFormat::Binary;
    (is_binary.into(), columns as i16, vec![is_binary.into(); columns])
}
