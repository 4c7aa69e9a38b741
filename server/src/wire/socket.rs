//! Messages in and out of a socket. Output is gathered until it is flushed or grows large.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use freshet_database::version::Dependencies;
use freshet_types::{Error, SqlState, interrupt};
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::{DecodeContext, Message};

use super::MAX_MESSAGE_BYTES;
use super::transport::Transport;
use crate::{Canceller, Tls};

/// One read takes up to this much, and no buffer of an idle connection is larger.
const RESTING_BYTES: usize = 8 << 10;
/// A message's type and length.
const HEADER_BYTES: usize = 5;
/// Output is sent when there is this much.
const OUTPUT_BYTES: usize = 64 << 10;
/// How much input is taken before it is known to be wanted.
const ADVANCE_BYTES: usize = 1 << 20;
/// The limit before a session exists, as in PostgreSQL.
const MAX_STARTUP_BYTES: usize = 10_000;

/// How long a statement waits for its client before it looks for a reason to stop.
const PATIENCE: Duration = Duration::from_millis(100);

/// Why handling a message stopped early.
pub enum Stop {
    /// The client is told, and the connection goes on.
    Error(Error),
    /// The client is told, and the connection ends.
    Fatal(Error),
    Disconnected,
}

pub type WireResult<T = ()> = Result<T, Stop>;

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
    /// Input that [`Socket::pause`] has read past. It comes before `input`.
    ahead: VecDeque<u8>,
    input: BufReader<Transport<'a>>,
    output: Vec<u8>,
    /// Where the last whole message in `output` ends. What follows was cut short by an error.
    whole: usize,
    scratch: BytesMut,
    /// The stream has this timeout. It stays from one wait to the next, since each change is a system call.
    read_timeout: Option<Duration>,
    /// Of the session, once there is one.
    canceller: Canceller,
    dependencies: Arc<Dependencies>,
    retractable: Retractable,
}

/// The part of the output that an error could take the place of, with the client none the wiser.
#[derive(Clone, Copy)]
enum Retractable {
    /// No statement has run since the last flush.
    NotYet,
    /// From here on it answers only statements that failing the transaction undoes.
    From(usize),
    Nothing,
}

impl<'a> Socket<'a> {
    pub fn new(stream: &'a TcpStream) -> Self {
        let input = BufReader::with_capacity(RESTING_BYTES, Transport::new(stream));
        Self {
            ahead: VecDeque::new(),
            input,
            output: Vec::new(),
            whole: 0,
            scratch: BytesMut::new(),
            read_timeout: None,
            canceller: Canceller::default(),
            dependencies: Arc::default(),
            retractable: Retractable::NotYet,
        }
    }

    /// From now on, a client that does not read cannot keep this session from being stopped.
    pub fn serve(&mut self, canceller: Canceller, dependencies: Arc<Dependencies>) -> WireResult {
        (self.canceller, self.dependencies) = (canceller, dependencies);
        Ok(self.input.get_ref().stream.set_write_timeout(Some(PATIENCE))?)
    }

    pub fn check_session(&self) -> WireResult {
        self.canceller.check_session().map_err(Stop::Fatal)
    }

    /// The body of a message from before the session, which has no type byte.
    pub fn receive_untyped(&mut self) -> WireResult<Vec<u8>> {
        let mut body = Vec::new();
        self.receive_body(MAX_STARTUP_BYTES, &mut body).and(Ok(body))
    }

    pub fn is_encrypted(&self) -> bool {
        self.input.get_ref().is_encrypted()
    }

    /// Answers a request for encryption.
    pub fn negotiate(&mut self, tls: Option<&Tls>) -> WireResult {
        let tls = tls.filter(|_| !self.is_encrypted());
        // Such bytes would pass for encrypted ones.
        if tls.is_some() && !self.input.buffer().is_empty() {
            return Err(Stop::Fatal(violation("received unencrypted data after SSL request")));
        }
        let transport = self.input.get_mut();
        transport.send(if tls.is_some() { b"S" } else { b"N" })?;
        Ok(tls.map_or(Ok(()), |tls| transport.encrypt(tls))?)
    }

    /// The body of a client's answer to a challenge.
    pub fn receive_credentials(&mut self) -> WireResult<Vec<u8>> {
        match self.read_array(&mut Vec::new())? {
            [b'p'] => self.receive_untyped(),
            [other] => Err(Stop::Fatal(violation(format!(
                "expected SASL response, got message type {other}"
            )))),
        }
    }

    pub fn has_buffered_input(&self) -> bool {
        !self.ahead.is_empty() || !self.input.buffer().is_empty()
    }

    /// Tells whether the client has sent anything, or does within this time.
    pub fn has_input(&mut self, patience: Duration) -> WireResult<bool> {
        if self.has_buffered_input() {
            return Ok(true);
        }
        self.set_read_timeout(Some(patience))?;
        self.fill()
    }

    fn set_read_timeout(&mut self, timeout: Option<Duration>) -> WireResult {
        if self.read_timeout != timeout {
            self.input.get_ref().stream.set_read_timeout(timeout)?;
            self.read_timeout = timeout;
        }
        Ok(())
    }

    /// Sends what there is of endless rows, and stops if nobody is there to read on. The end of the
    /// input may lie behind messages that wait their turn, as a Sync does after an Execute.
    pub fn pause(&mut self) -> WireResult {
        self.flush()?;
        let stream = self.input.get_ref().stream;
        stream.set_nonblocking(true)?;
        let is_there = self.read_ahead();
        stream.set_nonblocking(false)?;
        is_there
    }

    fn read_ahead(&mut self) -> WireResult {
        while self.ahead.len() < ADVANCE_BYTES && self.fill()? {
            self.ahead.extend(self.input.buffer());
            self.input.consume(self.input.buffer().len());
        }
        if self.ahead.front() == Some(&b'X') { Err(Stop::Disconnected) } else { Ok(()) }
    }

    /// Tells whether `input` has bytes, after waiting for them as long as the stream does.
    fn fill(&mut self) -> WireResult<bool> {
        match self.input.fill_buf().map_err(|error| error.kind()) {
            Err(ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) => Ok(false),
            Ok([]) | Err(_) => Err(Stop::Disconnected),
            Ok(_) => Ok(true),
        }
    }

    /// Replaces the contents of `buffer` with the next bytes, however long they are in coming.
    fn read(&mut self, length: usize, buffer: &mut Vec<u8>) -> WireResult {
        buffer.clear();
        // Memory is taken as bytes arrive, not on a header's word.
        buffer.reserve(length.min(ADVANCE_BYTES));
        while buffer.len() < length {
            let mut rest =
                (&mut self.ahead).chain(&mut self.input).take((length - buffer.len()) as u64);
            match rest.read_to_end(buffer).map_err(|error| error.kind()) {
                Err(ErrorKind::WouldBlock | ErrorKind::TimedOut) => self.set_read_timeout(None)?,
                Ok(0) | Err(_) => return Err(Stop::Disconnected),
                Ok(_) => {}
            }
        }
        Ok(())
    }

    fn read_array<const N: usize>(&mut self, buffer: &mut Vec<u8>) -> WireResult<[u8; N]> {
        self.read(N, buffer)?;
        Ok(buffer[..].try_into().expect("it has that length"))
    }

    /// Gives the type of the next message, and puts its body in `body`.
    pub fn receive(&mut self, body: &mut Vec<u8>) -> WireResult<u8> {
        if self.ahead.is_empty() {
            while !self.fill()? {
                self.set_read_timeout(None)?;
            }
            // Most messages come whole, and several in one read.
            if let [kind, a, b, c, d, ..] = *self.input.buffer()
                && let end = 1 + u32::from_be_bytes([a, b, c, d]) as usize
                && let Some(whole) = self.input.buffer().get(HEADER_BYTES..end)
            {
                body.clear();
                body.extend_from_slice(whole);
                self.input.consume(end);
                return Ok(kind);
            }
        }
        let [kind] = self.read_array(body)?;
        self.receive_body(MAX_MESSAGE_BYTES, body).and(Ok(kind))
    }

    /// As [`Socket::receive`], but the thread's interrupt can end the wait for a message.
    pub fn receive_within_statement(&mut self, body: &mut Vec<u8>) -> WireResult<u8> {
        while !self.has_input(PATIENCE)? {
            interrupt::poll()?;
        }
        self.receive(body)
    }

    fn receive_body(&mut self, limit: usize, body: &mut Vec<u8>) -> WireResult {
        let declared = u32::from_be_bytes(self.read_array(body)?) as usize;
        let Some(length) = declared.checked_sub(size_of::<u32>()).filter(|length| *length <= limit)
        else {
            let detail = format!("The length is {declared} bytes, and the limit is {limit}.");
            return Err(Stop::Fatal(violation("invalid message length").with_detail(detail)));
        };
        self.read(length, body)
    }

    pub fn send(&mut self, message: impl Message) -> WireResult {
        self.scratch.clear();
        message.encode(&mut self.scratch).map_err(|error| Error::internal(error.to_string()))?;
        self.output.truncate(self.whole);
        self.output.extend_from_slice(&self.scratch);
        self.end_message()
    }

    /// As [`Socket::put`], for one of any number of rows. The thread's interrupt can stop it.
    #[inline]
    pub fn send_with(&mut self, kind: u8, write_body: impl FnOnce(&mut Vec<u8>)) -> WireResult {
        interrupt::check();
        self.put(kind, write_body)
    }

    /// Sends a message that has no body.
    pub fn signal(&mut self, kind: u8) -> WireResult {
        self.put(kind, |_| {})
    }

    /// Sends a message whose body is written straight into the output.
    #[inline]
    pub fn put(&mut self, kind: u8, write_body: impl FnOnce(&mut Vec<u8>)) -> WireResult {
        self.output.truncate(self.whole);
        self.output.extend_from_slice(&[kind, 0, 0, 0, 0]);
        write_body(&mut self.output);
        let message = &mut self.output[self.whole + 1..];
        let length = i32::try_from(message.len())
            .map_err(|_| Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "row is too big to send"))?;
        message[..4].copy_from_slice(&length.to_be_bytes());
        self.end_message()
    }

    pub fn send_error(&mut self, severity: &str, error: &Error) -> WireResult {
        self.send(ErrorResponse::new(report_fields(severity, error)))?;
        self.flush()
    }

    pub fn send_notice(&mut self, severity: &str, notice: &Error) -> WireResult {
        self.send(NoticeResponse::new(report_fields(severity, notice)))
    }

    fn end_message(&mut self) -> WireResult {
        self.whole = self.output.len();
        if self.whole >= OUTPUT_BYTES { self.flush() } else { Ok(()) }
    }

    /// A statement's answer begins here.
    pub fn begin_answer(&mut self) {
        if self.dependencies.is_empty() || matches!(self.retractable, Retractable::NotYet) {
            self.retractable = Retractable::From(self.whole);
        }
    }

    /// The session has done something that failing its transaction would not undo.
    pub fn keep_answers(&mut self) {
        if matches!(self.retractable, Retractable::From(_)) {
            self.retractable = Retractable::Nothing;
        }
    }

    /// Waits, as part of the last statement, for the commits that its answers tell of. If one is lost
    /// or the statement is stopped, this takes the answers back, and the transaction must fail.
    pub fn await_or_retract(&mut self) -> Result<(), Error> {
        let Retractable::From(start) = self.retractable else { return Ok(()) };
        let awaited = self.dependencies.await_answers(&|| self.canceller.check_statement());
        if awaited.is_err() {
            self.output.truncate(start);
            self.whole = start;
            self.dependencies.forget_answers();
        }
        awaited
    }

    /// Waits for the commits that the output tells of. If one is lost, the output is dropped. The client
    /// could not match later answers to its requests, so the session ends.
    fn await_durability(&mut self) -> WireResult {
        let Err(error) = self.dependencies.await_answers(&|| self.canceller.check_session()) else {
            return Ok(());
        };
        (self.output, self.whole, self.dependencies) = Default::default();
        self.canceller.end(error.clone());
        Err(Stop::Fatal(error))
    }

    /// The thread's interrupt can end the wait for the client. What is unsent then goes out later.
    pub fn flush(&mut self) -> WireResult {
        self.output.truncate(self.whole);
        self.await_durability()?;
        self.retractable = Retractable::NotYet;
        let mut unsent = &self.output[..];
        let outcome = loop {
            match self.input.get_mut().send_some(&mut unsent).map_err(|error| error.kind()) {
                Ok(true) => break Ok(()),
                Ok(false)
                | Err(ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted) => {}
                Err(_) => break Err(Stop::Disconnected),
            }
            if let Err(stop) = self.check_session().and_then(|()| Ok(interrupt::poll()?)) {
                break Err(stop);
            }
        };
        self.whole = unsent.len();
        self.output.drain(..self.output.len() - self.whole);
        outcome?;
        self.output.shrink_to(4 * OUTPUT_BYTES);
        Ok(())
    }

    /// Gives back what large messages have taken, here and in the buffer of their bodies.
    pub fn rest(&mut self, body: &mut Vec<u8>) {
        if body.capacity() > RESTING_BYTES {
            *body = Vec::new();
        }
        if self.scratch.capacity() > RESTING_BYTES {
            self.scratch = BytesMut::new();
        }
        if self.output.capacity() > RESTING_BYTES && self.output.is_empty() {
            self.output = Vec::with_capacity(RESTING_BYTES);
        }
        if self.ahead.capacity() > RESTING_BYTES && self.ahead.is_empty() {
            self.ahead = VecDeque::new();
        }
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
    let further = report.fields().iter().map(|(letter, text)| (*letter as u8, Some(text.as_str())));
    // A zero byte would end the field early.
    fields
        .into_iter()
        .chain(further)
        .filter_map(|(kind, text)| Some((kind, text?.replace('\0', ""))))
        .collect()
}
