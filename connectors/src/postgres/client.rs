//! A small blocking client. The usual ones cannot replicate, nor stop waiting for a silent server.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes, BytesMut};
use freshet_types::{Error, Result, SqlState};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use postgres_protocol::message::frontend;

use super::transport::{Address, Endpoint, Stream};
use crate::outage;

/// A statement that sends nothing for this long is given up.
const PATIENCE: Duration = Duration::from_secs(600);
const LOGIN_PATIENCE: Duration = Duration::from_secs(30);
const TICK: Duration = Duration::from_millis(250);
const READ_BYTES: usize = 64 << 10;

/// These and the next make values arrive in the forms that Freshet reads. A pooler such as PgBouncer
/// keeps these for each client, and refuses any other in the startup packet.
const STARTUP_SETTINGS: [(&str, &str); 4] = [
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO"),
    ("TimeZone", "UTC"),
    ("standard_conforming_strings", "on"),
];

/// Each with the first version of PostgreSQL to have it. They override the role's own.
const SETTINGS: [(&str, u32); 11] = [
    ("IntervalStyle = postgres", 0),
    ("extra_float_digits = 3", 0),
    ("bytea_output = hex", 0),
    ("row_security = off", 0),
    ("synchronous_commit = on", 0),
    ("statement_timeout = 0", 0),
    ("lock_timeout = 0", 0),
    ("idle_in_transaction_session_timeout = 0", 0),
    ("jit = off", 11),
    // While it decodes changes to other tables, the server answers only after half of this.
    ("wal_sender_timeout = '30s'", 12),
    ("transaction_timeout = 0", 17),
];

pub type Message = (u8, Bytes);
pub type Visit<'a> = &'a mut dyn FnMut(Option<&[Option<&str>]>) -> Result<()>;

pub struct Client {
    stream: Stream,
    input: BytesMut,
    chunk: Vec<u8>,
    /// The server's major version.
    pub version: u32,
    /// What begins each transaction. Behind a pooler, a session's settings would be lost to this
    /// client and left to others.
    preamble: String,
    is_in_transaction: bool,
}

pub fn lost(cause: impl std::fmt::Display) -> Error {
    outage("lost the connection to PostgreSQL", cause)
}

pub fn garbled() -> Error {
    lost("a message is malformed")
}

impl Client {
    pub fn connect(address: &Address, replicates: bool) -> Result<Self> {
        let mut attempt = Err(lost("the DSN has no host"));
        for endpoint in &address.endpoints {
            attempt = attempt.or_else(|_| Self::open(address, endpoint, replicates));
        }
        attempt
    }

    fn open(address: &Address, endpoint: &Endpoint, replicates: bool) -> Result<Self> {
        let mut client = Self {
            stream: address.connect(endpoint)?,
            input: BytesMut::new(),
            chunk: vec![0; READ_BYTES],
            version: 0,
            preamble: String::new(),
            is_in_transaction: false,
        };
        let dsn = &address.dsn;
        let mut parameters = vec![
            ("user", dsn.get("user").unwrap_or_default()),
            ("application_name", dsn.get("application_name").unwrap_or("freshet")),
        ];
        parameters.extend(dsn.get("dbname").map(|name| ("database", name)));
        parameters.extend(dsn.get("options").map(|options| ("options", options)));
        parameters.extend(replicates.then_some(("replication", "database")));
        parameters.extend(STARTUP_SETTINGS);
        client.send(|out| frontend::startup_message(parameters, out))?;
        client.log_in(address)?;
        client.finish(&mut |_| Ok(()))?;

        let scope = if replicates { "SESSION" } else { "LOCAL" };
        let known = SETTINGS.iter().filter(|(_, since)| *since <= client.version);
        let settings: String =
            known.map(|(setting, _)| format!("SET {scope} {setting}; ")).collect();
        if replicates {
            client.query(&settings)?;
        } else {
            client.preamble = settings;
        }
        if address.wants_primary && client.query("SHOW transaction_read_only")? == [["on"]] {
            return Err(outage("cannot connect to PostgreSQL", "the server takes no writes"));
        }
        Ok(client)
    }

    /// The next step of logging in, by its number in the protocol.
    fn challenge(&mut self) -> Result<(i32, Bytes)> {
        match self.receive(LOGIN_PATIENCE)?.ok_or_else(|| lost("it does not answer"))? {
            (b'R', mut body) => Ok((body.try_get_i32().map_err(|_| garbled())?, body)),
            _ => Err(garbled()),
        }
    }

    fn expect_challenge(&mut self, step: i32) -> Result<Bytes> {
        let (found, body) = self.challenge()?;
        if found == step { Ok(body) } else { Err(garbled()) }
    }

    fn log_in(&mut self, address: &Address) -> Result<()> {
        let Address { dsn, security, .. } = address;
        let refuse = |cause: &str| outage("cannot log in to PostgreSQL", cause);
        let (step, body) = self.challenge()?;
        let method = match step {
            0 => "none",
            3 => "password",
            5 => "md5",
            10 => "scram-sha-256",
            _ => return Err(Error::unsupported("this server's method of authentication")),
        };
        if !security.allows(method) {
            return Err(refuse(&format!("require_auth rules out the server's method, {method}")));
        }
        let end_point = self.stream.end_point().filter(|_| security.allows_binding);
        let offers_binding = step == 10
            && body.split(|byte| *byte == 0).any(|name| name == SCRAM_SHA_256_PLUS.as_bytes());
        if security.requires_binding && !(offers_binding && end_point.is_some()) {
            return Err(refuse("channel_binding is required, and the server does not offer it"));
        }
        if step == 0 {
            return Ok(());
        }
        let password = dsn.get("password").ok_or_else(|| refuse("the DSN has no password"))?;
        let password = password.as_bytes();
        if step == 3 {
            self.send(|out| frontend::password_message(password, out))?;
        } else if step == 5 {
            let salt = body[..].try_into().map_err(|_| garbled())?;
            let hash = md5_hash(dsn.get("user").unwrap_or_default().as_bytes(), password, salt);
            self.send(|out| frontend::password_message(hash.as_bytes(), out))?;
        } else {
            let (mechanism, binding) = match end_point {
                Some(hash) if offers_binding => {
                    (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash))
                }
                Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
                None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
            };
            let mut scram = ScramSha256::new(password, binding);
            self.send(|out| frontend::sasl_initial_response(mechanism, scram.message(), out))?;
            scram.update(&self.expect_challenge(11)?).map_err(lost)?;
            self.send(|out| frontend::sasl_response(scram.message(), out))?;
            scram.finish(&self.expect_challenge(12)?).map_err(lost)?;
        }
        self.expect_challenge(0).map(drop)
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
                    (b'N', _) => continue,
                    (b'S', body) => {
                        self.version = major_version(&body).unwrap_or(self.version);
                        continue;
                    }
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
    /// and then while it waits. After an error, the client is of no use until it has recovered.
    pub fn run(&mut self, sql: &str, visit: Visit) -> Result<()> {
        let preamble = if self.is_in_transaction { "" } else { &self.preamble };
        let sql = format!("{preamble}{sql}");
        self.send(|out| frontend::query(&sql, out))?;
        self.finish(visit)
    }

    /// Fails if the server has closed an idle connection. It sends nothing, and does not wait.
    pub fn check_open(&mut self) -> Result<()> {
        self.receive(Duration::ZERO).map(drop)
    }

    /// Makes the client usable again after an error that the server sent.
    pub fn recover(&mut self) -> Result<()> {
        self.finish(&mut |_| Ok(()))?;
        if self.is_in_transaction {
            self.query("ROLLBACK")?;
        }
        Ok(())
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
                (b'Z', status) => {
                    self.is_in_transaction = status[..] != *b"I";
                    return Ok(());
                }
                (b'G' | b'W', _) => return Ok(()),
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

/// If a `ParameterStatus` is that of the server's version.
fn major_version(status: &[u8]) -> Option<u32> {
    let version = str::from_utf8(status.strip_prefix(b"server_version\0")?).ok()?;
    version.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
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
