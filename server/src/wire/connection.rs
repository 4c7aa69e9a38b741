//! A connection's loop over messages, its recovery from errors, and the simple query protocol.

use std::time::{Duration, Instant};

use freshet_database::interrupt::terminated;
use freshet_database::memory;
use freshet_engine::catch_panic;
use freshet_types::Error;
use pgwire::messages::response::{
    EmptyQueryResponse, MESSAGE_TYPE_BYTE_COMMAND_COMPLETE, MESSAGE_TYPE_BYTE_READY_FOR_QUERY,
};
use pgwire::messages::startup::ParameterStatus;

use super::clients::Client;
use super::extended::Portals;
use super::messages::{Bind, Execute, Parse, Target};
use super::rows::{self, Formats, Results};
use super::socket::{Socket, Stop, WireResult, violation};
use super::{progress, startup};
use crate::copy::utf8;
use crate::{Database, Outcome, Session, Severity, Tag, TransactionStatus};

/// After large work, a connection that is idle for this long gives back the memory that it has freed.
const TRIM_DELAY: Duration = Duration::from_millis(100);

/// Runs a connection to its end. Its open transaction, if any, is rolled back.
pub fn serve(client: &Client, database: &Database) {
    let mut socket = Socket::new(&client.stream);
    let stop = startup::open_session(&mut socket, client, database).and_then(|mut session| {
        let canceller = session.canceller();
        socket.serve(canceller.clone(), session.hold_answers())?;
        let stop = Connection { socket: &mut socket, session, portals: Portals::default() }.run();
        // Whatever a session that must end was doing, its client is told why.
        canceller.check_session().map_err(Stop::Fatal).and(stop)
    });
    let error = match stop {
        Err(Stop::Error(error) | Stop::Fatal(error)) => error,
        Err(Stop::Disconnected) if client.all.is_closing() => terminated(),
        Err(Stop::Disconnected) | Ok(()) => return,
    };
    // If this cannot be sent there is nobody left to tell.
    socket.send_error("FATAL", &error).ok();
}

pub struct Connection<'a, 'stream> {
    pub socket: &'a mut Socket<'stream>,
    pub session: Session,
    pub portals: Portals,
}

impl Connection<'_, '_> {
    fn run(&mut self) -> WireResult {
        self.session.note_encryption(self.socket.is_encrypted());
        self.session.warn_of_omissions();
        let mut body = Vec::new();
        self.ready(&mut body)?;
        // After an error in the extended protocol, messages are skipped up to the next Sync.
        let mut is_skipping = false;
        loop {
            self.await_input()?;
            let kind = self.socket.receive(&mut body)?;
            self.socket.check_session()?;
            match kind {
                b'X' => return Ok(()),
                b'S' => {
                    is_skipping = false;
                    self.attempt(|this| {
                        this.session.sync().map_err(Stop::from).and_then(|()| this.await_answers())
                    })?;
                    self.ready(&mut body)?;
                }
                _ if is_skipping => {}
                b'Q' | b'F' => {
                    self.attempt(|this| {
                        this.handle(kind, &body).and_then(|()| this.await_answers())
                    })?;
                    self.ready(&mut body)?;
                }
                _ => is_skipping = !self.attempt(|this| this.handle(kind, &body))?,
            }
        }
    }

    /// Waits for the next message, if something is to happen when it is long in coming.
    fn await_input(&mut self) -> WireResult {
        if self.socket.has_buffered_input() {
            return Ok(());
        }
        let (idle_limit, mut waited) = (self.session.idle_limit(), Duration::ZERO);
        if memory::is_trim_due() {
            waited = idle_limit.as_ref().map_or(TRIM_DELAY, |(limit, _)| TRIM_DELAY.min(*limit));
            if self.has_input_within(waited)? {
                return Ok(());
            }
            memory::trim();
        }
        match idle_limit {
            Some((limit, error)) if !self.has_input_within(limit - waited)? => {
                Err(Stop::Fatal(error))
            }
            _ => Ok(()),
        }
    }

    /// A signal can end a wait early.
    fn has_input_within(&mut self, limit: Duration) -> WireResult<bool> {
        let (start, mut left) = (Instant::now(), limit);
        while !left.is_zero() {
            if self.socket.has_input(left)? {
                return Ok(true);
            }
            left = limit.saturating_sub(start.elapsed());
        }
        Ok(false)
    }

    fn handle(&mut self, kind: u8, body: &[u8]) -> WireResult {
        if matches!(kind, b'P' | b'C') {
            self.socket.keep_answers();
        }
        match kind {
            b'Q' => self.simple_query(body),
            b'P' => self.parse(Parse::read(body)?),
            b'B' => self.bind(Bind::read(body)?),
            b'D' => self.describe(Target::read(body)?),
            b'E' => self.execute(Execute::read(body)?),
            b'C' => self.close(Target::read(body)?),
            b'H' => self.socket.flush(),
            // The rest of a COPY that has failed.
            b'd' | b'c' | b'f' => Ok(()),
            b'F' => Err(Error::unsupported("the function call message").into()),
            _ => Err(Stop::Fatal(violation(format!("invalid frontend message type {kind}")))),
        }
    }

    /// Says whether `work` succeeded. If not, the transaction has failed and the client knows.
    fn attempt(&mut self, work: impl FnOnce(&mut Self) -> WireResult) -> WireResult<bool> {
        // What a statement changes is private to its transaction, so a panic is like any error.
        let error = match catch_panic(|| Ok(work(self))) {
            Ok(Ok(())) => return Ok(true),
            Ok(Err(Stop::Error(error))) | Err(error) => error,
            Ok(Err(stop)) => return Err(stop),
        };
        self.session.fail();
        // The error itself may tell of a commit that is not durable.
        let error = self.socket.await_or_retract().err().unwrap_or(error);
        self.socket.check_session()?;
        self.send_notices()?;
        self.socket.send_error("ERROR", &error)?;
        Ok(false)
    }

    /// Ends a request. One that has committed has waited already.
    fn await_answers(&mut self) -> WireResult {
        if self.session.status() != TransactionStatus::Idle {
            self.socket.await_or_retract()?;
        }
        Ok(())
    }

    fn simple_query(&mut self, body: &[u8]) -> WireResult {
        let text = body.strip_suffix(&[0]).ok_or_else(|| violation("invalid string in message"))?;
        self.forget_unnamed();
        let mut script = self.session.script(utf8(text)?)?;
        if script.is_empty() {
            self.session.sync()?;
            return self.socket.send(EmptyQueryResponse::new());
        }
        while let Some(prepared) = self.session.next_statement(&mut script) {
            let tag =
                match progress::execute(self.socket, &mut self.session, &prepared, Vec::new())? {
                    Outcome::Done(tag) => tag,
                    Outcome::Rows(stream) => {
                        rows::describe(self.socket, Some(&stream.shape), &Formats::TEXT)?;
                        let mut results = Results::new(stream, Formats::TEXT);
                        let sent = results.send(
                            self.socket,
                            self.session.style().in_zone(&self.session.zone()),
                            u64::MAX,
                        )?;
                        results.tag(sent)
                    }
                    Outcome::CopyIn(copy) => self.copy_in(*copy)?,
                    Outcome::CopyOut(stream, options) => self.copy_out(stream, &options)?,
                };
            // A client must not see the last statement succeed and then its commit fail.
            if script.is_empty() {
                self.session.sync()?;
            }
            self.complete(tag)?;
        }
        Ok(())
    }

    pub fn complete(&mut self, tag: Tag) -> WireResult {
        if !tag.is_undone_by_failure() {
            self.socket.keep_answers();
        }
        if matches!(tag.command, "COMMIT" | "ROLLBACK") {
            self.close_ended_portals();
        }
        self.send_notices()?;
        self.socket.put(MESSAGE_TYPE_BYTE_COMMAND_COMPLETE, |output| {
            tag.write(output);
            output.push(0);
        })
    }

    fn send_notices(&mut self) -> WireResult {
        self.session.take_notices().iter().try_for_each(|notice| {
            let severity = match notice.severity {
                Severity::Notice => "NOTICE",
                Severity::Warning => "WARNING",
            };
            self.socket.send_notice(severity, &notice.report)
        })
    }

    fn ready(&mut self, body: &mut Vec<u8>) -> WireResult {
        if self.session.status() == TransactionStatus::Idle {
            self.close_ended_portals();
        }
        self.send_notices()?;
        for (name, value) in self.session.take_changed_settings() {
            self.socket.send(ParameterStatus::new(name.to_owned(), value))?;
        }
        let status = match self.session.status() {
            TransactionStatus::Idle => b'I',
            TransactionStatus::InBlock => b'T',
            TransactionStatus::Failed => b'E',
        };
        self.socket.put(MESSAGE_TYPE_BYTE_READY_FOR_QUERY, |output| output.push(status))?;
        self.socket.flush()?;
        self.socket.rest(body);
        Ok(())
    }
}
