//! Messages in and out of a socket. Output is gathered until it is flushed or grows large.

use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;

use bytes::{Bytes, BytesMut};
use freshet_types::{Error, SqlState};
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::{DecodeContext, Message};

use super::MAX_MESSAGE_BYTES;

const BUFFER_BYTES: usize = 64 << 10;
/// The limit before a session exists, as in PostgreSQL.
const MAX_STARTUP_BYTES: usize = 10_000;

/// Why handling a message stopped early.
pub enum Stop {
    /// The client is told, and the connection goes on.
    Error(Error),
    /// The client is told, and the connection ends.
    Fatal(Error),
    Disconnected,
}

pub type Flow<T = ()> = Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<io::Error> for Stop {
    fn from(_: io::Error) -> Self {
        Self::Disconnected
    }
}

pub fn violation(message: impl Into<String>) -> Error {
    Error::new(SqlState::PROTOCOL_VIOLATION, message)
}

pub fn decode<M: Message>(body: Vec<u8>) -> Result<M, Error> {
    let length = body.len() + size_of::<u32>();
    M::decode_body(&mut Bytes::from(body).into(), length, &DecodeContext::default())
        .map_err(|error| violation("invalid message format").with_detail(error.to_string()))
}

pub struct Socket<'a> {
    input: BufReader<&'a TcpStream>,
    output: Vec<u8>,
    /// Where the last whole message in `output` ends. What follows was cut short by an error.
    whole: usize,
    scratch: BytesMut,
}

impl<'a> Socket<'a> {
    pub fn new(stream: &'a TcpStream) -> Self {
        let input = BufReader::with_capacity(BUFFER_BYTES, stream);
        Self { input, output: Vec::new(), whole: 0, scratch: BytesMut::new() }
    }

    /// The body of a message from before the session, which has no type byte.
    pub fn receive_untyped(&mut self) -> Flow<Vec<u8>> {
        self.receive_body(MAX_STARTUP_BYTES)
    }

    /// A message's type and body.
    pub fn receive(&mut self) -> Flow<(u8, Vec<u8>)> {
        let mut kind = [0];
        self.input.read_exact(&mut kind)?;
        Ok((kind[0], self.receive_body(MAX_MESSAGE_BYTES)?))
    }

    fn receive_body(&mut self, limit: usize) -> Flow<Vec<u8>> {
        let mut header = [0; 4];
        self.input.read_exact(&mut header)?;
        let declared = u32::from_be_bytes(header) as usize;
        let Some(length) = declared.checked_sub(header.len()).filter(|length| *length <= limit)
        else {
            let detail = format!("The length is {declared} bytes, and the limit is {limit}.");
            return Err(Stop::Fatal(violation("invalid message length").with_detail(detail)));
        };
        // Memory is taken as bytes arrive, not on the header's word.
        let mut body = Vec::with_capacity(length.min(16 * BUFFER_BYTES));
        self.input.by_ref().take(length as u64).read_to_end(&mut body)?;
        if body.len() < length { Err(Stop::Disconnected) } else { Ok(body) }
    }

    pub fn send(&mut self, message: impl Message) -> Flow {
        self.scratch.clear();
        message.encode(&mut self.scratch).map_err(|error| Error::internal(error.to_string()))?;
        self.output.truncate(self.whole);
        self.output.extend_from_slice(&self.scratch);
        self.end_message()
    }

    /// Sends a message whose body is written straight into the output.
    #[inline]
    pub fn send_with(&mut self, kind: u8, write_body: impl FnOnce(&mut Vec<u8>)) -> Flow {
        self.output.truncate(self.whole);
        self.output.extend_from_slice(&[kind, 0, 0, 0, 0]);
        write_body(&mut self.output);
        let message = &mut self.output[self.whole + 1..];
        let length = i32::try_from(message.len())
            .map_err(|_| Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "row is too big to send"))?;
        message[..4].copy_from_slice(&length.to_be_bytes());
        self.end_message()
    }

    pub fn send_error(&mut self, severity: &str, error: &Error) -> Flow {
        self.send(ErrorResponse::new(report_fields(severity, error)))?;
        self.flush()
    }

    pub fn send_notice(&mut self, severity: &str, notice: &Error) -> Flow {
        self.send(NoticeResponse::new(report_fields(severity, notice)))
    }

    fn end_message(&mut self) -> Flow {
        self.whole = self.output.len();
        if self.whole >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Flow {
        self.input.get_mut().write_all(&self.output[..self.whole])?;
        self.whole = 0;
        self.output.clear();
        self.output.shrink_to(4 * BUFFER_BYTES);
        Ok(())
    }
}

fn report_fields(severity: &str, report: &Error) -> Vec<(u8, String)> {
    let (code, position) = (report.code(), report.position().map(|at| at.to_string()));
    let fields = [
        (b'S', Some(severity)),
        (b'V', Some(severity)),
        (b'C', Some(code.as_str())),
        (b'M', Some(report.message())),
        (b'D', report.detail()),
        (b'H', report.hint()),
        (b'P', position.as_deref()),
        (b'W', report.context()),
    ];
    // A zero byte would end the field early.
    fields.into_iter().filter_map(|(kind, text)| Some((kind, text?.replace('\0', "")))).collect()
}
