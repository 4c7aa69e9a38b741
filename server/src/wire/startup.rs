//! The start of a connection: declining encryption, cancel requests, and opening the session.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use freshet_types::{Error, Result, SqlState};
use pgwire::messages::cancel::CancelRequest;
use pgwire::messages::startup::{
    Authentication, BackendKeyData, GssEncRequest, NegotiateProtocolVersion, SecretKey, SslRequest,
    Startup,
};

use super::NAME;
use super::clients::{CancelKey, Client};
use super::socket::{Flow, Socket, Stop, decode, violation};
use crate::{Database, Session};

/// A client that says nothing for this long gives up its place.
const TIMEOUT: Duration = Duration::from_secs(60);
const CANCEL_CODE: i32 = 80_877_102;

pub fn open_session(socket: &mut Socket, client: &Client, database: &Database) -> Flow<Session> {
    client.stream.set_read_timeout(Some(TIMEOUT))?;
    let Startup { protocol_number_minor, mut parameters, .. } = receive_startup(socket, client)?;
    client.stream.set_read_timeout(None)?;

    let extensions = parameters.extract_if(.., |name, _| name.starts_with("_pq_."));
    let extensions: Vec<String> = extensions.map(|(name, _)| name).collect();
    if protocol_number_minor > 0 || !extensions.is_empty() {
        socket.send(NegotiateProtocolVersion::new(Startup::PROTOCOL_VERSION_3_0, extensions))?;
    }
    let session = configured_session(database, parameters)?;
    let key = client.admit(&session)?;
    socket.send(Authentication::Ok)?;
    socket.send(BackendKeyData::new(key.session, SecretKey::I32(key.secret)))?;
    Ok(session)
}

fn receive_startup(socket: &mut Socket, client: &Client) -> Flow<Startup> {
    loop {
        let body = socket.receive_untyped()?;
        let code = body.first_chunk().ok_or_else(|| violation("invalid startup packet"))?;
        match i32::from_be_bytes(*code) {
            SslRequest::BODY_MAGIC_NUMBER | GssEncRequest::BODY_MAGIC_NUMBER => {
                (&*client.stream).write_all(b"N")?;
            }
            CANCEL_CODE => {
                let request: CancelRequest = decode(body)?;
                if let Some(secret) = request.secret_key.as_i32() {
                    client.all.cancel(CancelKey { session: request.pid, secret });
                }
                return Err(Stop::Disconnected);
            }
            version if version >> 16 == 3 => return Ok(decode(body)?),
            version => {
                let (major, minor) = (version >> 16, version & 0xffff);
                return Err(Error::unsupported(format!("frontend protocol {major}.{minor}")).into());
            }
        }
    }
}

fn configured_session(
    database: &Database,
    mut parameters: BTreeMap<String, String>,
) -> Result<Session> {
    let user = parameters.remove("user").filter(|user| !user.is_empty()).ok_or_else(|| {
        let message = "no PostgreSQL user name specified in startup packet";
        Error::new(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, message)
    })?;
    // The names that clients use by default all mean the one database. Any other is refused, so
    // that nobody takes "shop" and "shop_test" for separate places.
    let name = parameters.remove("database").unwrap_or_default();
    if !["", NAME, "postgres", &user].contains(&name.as_str()) {
        let message = format!("database \"{name}\" does not exist");
        return Err(Error::new(SqlState::INVALID_CATALOG_NAME, message)
            .with_hint(format!("Freshet has one database, \"{NAME}\".")));
    }
    let replication = parameters.remove("replication");
    if replication.is_some_and(|mode| !["false", "off", "no", "0"].contains(&mode.as_str())) {
        return Err(Error::unsupported("a replication connection"));
    }
    let options = parse_options(&parameters.remove("options").unwrap_or_default())?;
    let mut session = database.session(&user);
    for (name, value) in options.into_iter().chain(parameters) {
        session.configure(&name.to_ascii_lowercase(), &value)?;
    }
    Ok(session)
}

/// The settings in `-c name=value --name=value`, where a backslash escapes a space.
fn parse_options(options: &str) -> Result<Vec<(String, String)>> {
    let (mut words, mut characters) = (vec![String::new()], options.chars());
    while let Some(character) = characters.next() {
        let word = words.last_mut().expect("there is always a word");
        match character {
            '\\' => word.extend(characters.next()),
            _ if character.is_ascii_whitespace() => words.push(String::new()),
            _ => word.push(character),
        }
    }
    let mut words = words.iter().map(String::as_str).filter(|word| !word.is_empty());
    let mut settings = Vec::new();
    while let Some(word) = words.next() {
        let setting = match word {
            "-c" => words.next(),
            _ => word.strip_prefix("-c").or_else(|| word.strip_prefix("--")),
        };
        let (name, value) =
            setting.and_then(|setting| setting.split_once('=')).ok_or_else(|| {
                let message = format!("invalid command-line argument for server process: {word}");
                Error::new(SqlState::SYNTAX_ERROR, message)
            })?;
        settings.push((name.replace('-', "_"), value.to_owned()));
    }
    Ok(settings)
}
