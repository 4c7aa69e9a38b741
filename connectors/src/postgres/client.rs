//! A small blocking client. The usual ones cannot replicate, nor stop waiting for a silent server.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes, BytesMut};
use freshet_types::{Error, Result, SqlState};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;

use super::transport::{Address, Stream};
use crate::outage;

/// A statement that sends nothing for this long is given up.
const PATIENCE: Duration = Duration::from_secs(600);
const LOGIN_PATIENCE: Duration = Duration::from_secs(30);
const TICK: Duration = Duration::from_millis(250);
const READ_BYTES: usize = 64 << 10;

/// These make values arrive in the forms that Freshet reads, and every row arrive.
const SETTINGS: [(&str, &str); 9] = [
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO"),
    ("IntervalStyle", "postgres"),
    ("TimeZone", "UTC"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
    ("standard_conforming_strings", "on"),
    ("row_security", "off"),
    ("statement_timeout", "0"),
];

pub type Message = (u8, Bytes);
pub type Visit<'a> = &'a mut dyn FnMut(Option<&[Option<&str>]>) -> Result<()>;

pub struct Client {
    stream: Stream,
    input: BytesMut,
    chunk: Vec<u8>,
}

pub fn lost(cause: impl std::fmt::Display) -> Error {
    outage("lost the connection to PostgreSQL", cause)
}

pub fn garbled() -> Error {
    lost("a message is malformed")
}

impl Client {
    pub fn connect(address: &Address, replicates: bool) -> Result<Self> {
        let (config, stream) = (&address.config, address.connect()?);
        let mut client = Self { stream, input: BytesMut::new(), chunk: vec![0; READ_BYTES] };
        let user = config.get_user().unwrap_or_default();
        let mut parameters = vec![
            ("user", user),
            ("application_name", config.get_application_name().unwrap_or("freshet")),
        ];
        parameters.extend(config.get_dbname().map(|name| ("database", name)));
        parameters.extend(config.get_options().map(|options| ("options", options)));
        parameters
            .extend(replicates.then_some(("replication", "database")).into_iter().chain(SETTINGS));
        client.send(|out| frontend::startup_message(parameters, out))?;
        let password = || {
            config
                .get_password()
                .ok_or_else(|| outage("cannot log in to PostgreSQL", "the DSN has no password"))
        };
        let mut scram = None;
        loop {
            let (kind, mut body) =
                client.receive(LOGIN_PATIENCE)?.ok_or_else(|| lost("it does not answer"))?;
            match (kind, body.try_get_i32().ok(), &mut scram) {
                (b'Z', _, None) => return Ok(client),
                (b'R', Some(0), None) => {}
                (b'R', Some(3), None) => client
                    .send(|out| frontend::password_message(password().unwrap_or_default(), out))?,
                (b'R', Some(5), None) => {
                    let hash = md5_hash(
                        user.as_bytes(),
                        password()?,
                        body[..].try_into().map_err(|_| garbled())?,
                    );
                    client.send(|out| frontend::password_message(hash.as_bytes(), out))?;
                }
                (b'R', Some(10), None) => {
                    let scram =
                        scram.insert(ScramSha256::new(password()?, ChannelBinding::unsupported()));
                    client.send(|out| {
                        frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out)
                    })?;
                }
                (b'R', Some(11), Some(scram)) => {
                    client.send(|out| {
                        scram
                            .update(&body)
                            .and_then(|()| frontend::sasl_response(scram.message(), out))
                    })?;
                }
                (b'R', Some(12), Some(open)) => {
                    open.finish(&body).map_err(lost)?;
                    scram = None;
                }
                (b'R' | b'Z', ..) => {
                    return Err(Error::unsupported("this server's method of authentication"));
                }
                _ => {}
            }
        }
    }

    fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> std::io::Result<()>) -> Result<()> {
        let mut out = BytesMut::new();
        write(&mut out).and_then(|()| self.stream.write(&out)).map_err(lost)
    }

    /// `None` if nothing whole has come in this time. An error message is an error.
    pub fn receive(&mut self, patience: Duration) -> Result<Option<Message>> {
        loop {
            if let [kind, a, b, c, d, ..] = self.input[..]
                && let length = u32::from_be_bytes([a, b, c, d]) as usize
                && self.input.len() > length
            {
                let body = self.input.split_to(length + 1).freeze();
                match (kind, (length >= 4).then(|| body.slice(5..)).ok_or_else(garbled)?) {
                    (b'E', body) => return Err(upstream_error(&body)),
                    (b'N' | b'S', _) => continue,
                    message => return Ok(Some(message)),
                }
            }
            match self.stream.read(&mut self.chunk, patience) {
                Ok(0) => return Err(lost("the server closed it")),
                Ok(length) => self.input.extend_from_slice(&self.chunk[..length]),
                Err(cause)
                    if matches!(
                        cause.kind(),
                        ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted
                    ) =>
                {
                    return Ok(None);
                }
                Err(cause) => return Err(lost(cause)),
            }
        }
    }

    /// Runs statements up to their end, or to the start of a `COPY`. Visits each row, and `None` now
    /// and then while it waits. After an error, the client is of no more use.
    pub fn run(&mut self, sql: &str, visit: Visit) -> Result<()> {
        self.send(|out| frontend::query(sql, out))?;
        self.finish(visit)
    }

    fn finish(&mut self, visit: Visit) -> Result<()> {
        let mut heard = Instant::now();
        loop {
            let Some(message) = self.receive(TICK)? else {
                visit(None)?;
                (heard.elapsed() < PATIENCE)
                    .then_some(())
                    .ok_or_else(|| lost("it does not answer"))?;
                continue;
            };
            heard = Instant::now();
            match message {
                (b'Z' | b'G' | b'W', _) => return Ok(()),
                (b'D', body) => visit(Some(&data_row(&body).ok_or_else(garbled)?))?,
                _ => {}
            }
        }
    }

    /// With empty texts for NULLs.
    pub fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        let mut rows = Vec::new();
        self.run(sql, &mut |row| {
            rows.extend(
                row.map(|row| {
                    row.iter().map(|value| value.unwrap_or_default().to_owned()).collect()
                }),
            );
            Ok(())
        })?;
        Ok(rows)
    }

    /// The first row, if there is one.
    pub fn row<const N: usize>(&mut self, sql: &str) -> Result<Option<[String; N]>> {
        self.query(sql)?
            .into_iter()
            .next()
            .map(|row| row.try_into().map_err(|_| garbled()))
            .transpose()
    }

    pub fn copy_data(&mut self, data: &[u8]) -> Result<()> {
        self.send(|out| frontend::CopyData::new(data).map(|message| message.write(out)))
    }

    pub fn copy_done(&mut self) -> Result<()> {
        self.send(|out| {
            frontend::copy_done(out);
            Ok(())
        })?;
        self.finish(&mut |_| Ok(()))
    }
}

fn data_row(mut body: &[u8]) -> Option<Vec<Option<&str>>> {
    let count = body.try_get_u16().ok()?;
    let value = |_| match usize::try_from(body.try_get_i32().ok()?) {
        Ok(length) => str::from_utf8(body.split_off(..length)?).ok().map(Some),
        Err(_) => Some(None),
    };
    (0..count).map(value).collect()
}

fn upstream_error(body: &[u8]) -> Error {
    let field = |letter: u8| {
        let found = body.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(&[letter]));
        found.map(|text| String::from_utf8_lossy(text).into_owned())
    };
    // Its own shutdowns and conflicts must not pass for Freshet's.
    let code = field(b'C').filter(|code| {
        code.len() == 5 && !matches!(code.get(..2), Some("40" | "57" | "XX") | None)
    });
    let code = code.map_or(SqlState::CONNECTION_FAILURE, SqlState::from);
    let error = Error::new(code, format!("PostgreSQL says: {}", field(b'M').unwrap_or_default()));
    field(b'D').into_iter().fold(error, Error::with_detail)
}
