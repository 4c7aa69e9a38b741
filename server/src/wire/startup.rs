//! The start of a connection: encryption, cancel requests, passwords, and opening the session.

use std::collections::BTreeMap;

use freshet_session::scram::{Exchange, MECHANISM};
use freshet_types::{Error, Result, SqlState};
use pgwire::messages::cancel::CancelRequest;
use pgwire::messages::startup::{
    Authentication, BackendKeyData, GssEncRequest, NegotiateProtocolVersion, SecretKey, SslRequest,
    Startup,
};

use super::clients::{CancelKey, Client};
use super::socket::{Socket, Stop, WireResult, decode, violation};
use crate::access::{self, Proof};
use crate::{DATABASE_NAME, Database, Session};

const CANCEL_CODE: i32 = 80_877_102;

pub fn open_session(
    socket: &mut Socket,
    client: &Client,
    database: &Database,
) -> WireResult<Session> {
    let peer = client.stream.peer_addr()?;
    let Startup { protocol_number_minor, mut parameters, .. } = receive_startup(socket, client)?;

    let extensions = parameters.extract_if(.., |name, _| name.starts_with("_pq_."));
    let extensions: Vec<String> = extensions.map(|(name, _)| name).collect();
    if protocol_number_minor > 0 || !extensions.is_empty() {
        socket.send(NegotiateProtocolVersion::new(Startup::PROTOCOL_VERSION_3_0, extensions))?;
    }
    let user = parameters.remove("user").filter(|user| !user.is_empty()).ok_or_else(|| {
        let message = "no PostgreSQL user name specified in startup packet";
        Error::new(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, message)
    })?;
    let session = database.session(&user);
    authenticate(socket, client, &session, &user).inspect_err(|stop| {
        // A client that leaves when it is asked for a password, as psql does to prompt, has not tried one.
        if let Stop::Error(error) | Stop::Fatal(error) = stop {
            access::log_failure("sql", peer, Some(&user), error.message());
        }
    })?;
    let session = configured(session, &user, parameters)?;
    let key = client.admit(&session)?;
    socket.send(Authentication::Ok)?;
    socket.send(BackendKeyData::new(key.session, SecretKey::I32(key.secret)))?;
    Ok(session)
}

fn receive_startup(socket: &mut Socket, client: &Client) -> WireResult<Startup> {
    loop {
        let body = socket.receive_untyped()?;
        let code = body.first_chunk().ok_or_else(|| violation("invalid startup packet"))?;
        match i32::from_be_bytes(*code) {
            SslRequest::BODY_MAGIC_NUMBER => socket.negotiate(client.all.access.tls.as_ref())?,
            GssEncRequest::BODY_MAGIC_NUMBER => socket.negotiate(None)?,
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

fn authenticate(socket: &mut Socket, client: &Client, session: &Session, user: &str) -> WireResult {
    let (access, peer) = (&client.all.access, client.stream.peer_addr()?);
    access.check_transport(peer, socket.is_encrypted())?;
    if let Proof::Password(verifier) = access.proof(&client.stream, session)? {
        socket.send(Authentication::SASL(vec![MECHANISM.into()]))?;
        socket.flush()?;
        let first = socket.receive_credentials()?;
        // The mechanism's name, a zero and a length come first.
        let first = first
            .strip_prefix(MECHANISM.as_bytes())
            .and_then(|rest| str::from_utf8(rest.get(5..)?).ok());
        let (exchange, challenge) = first
            .and_then(|first| Exchange::start(user, verifier.as_deref(), first))
            .ok_or_else(|| violation("malformed SCRAM message"))?;
        socket.send(Authentication::SASLContinue(challenge.into()))?;
        socket.flush()?;
        let proof = exchange
            .finish(&String::from_utf8_lossy(&socket.receive_credentials()?))
            .ok_or_else(|| {
                Error::new(
                    SqlState::INVALID_PASSWORD,
                    format!("password authentication failed for user \"{user}\""),
                )
            })?;
        socket.send(Authentication::SASLFinal(proof.into()))?;
    }
    Ok(session.admit(peer)?)
}

fn configured(
    mut session: Session,
    user: &str,
    mut parameters: BTreeMap<String, String>,
) -> Result<Session> {
    // The names that clients use by default all mean the one database. Any other is refused, so
    // that nobody takes "shop" and "shop_test" for separate places.
    let name = parameters.remove("database").unwrap_or_default();
    if !["", DATABASE_NAME, "postgres", user].contains(&name.as_str()) {
        let message = format!("database \"{name}\" does not exist");
        return Err(Error::new(SqlState::INVALID_CATALOG_NAME, message)
            .with_hint(format!("Freshet has one database, \"{DATABASE_NAME}\".")));
    }
    session.note_database(&name);
    let replication = parameters.remove("replication");
    if replication.is_some_and(|mode| !["false", "off", "no", "0"].contains(&mode.as_str())) {
        return Err(Error::unsupported("a replication connection"));
    }
    let options = parse_options(&parameters.remove("options").unwrap_or_default())?;
    for (name, value) in options.into_iter().chain(parameters) {
        session.configure(&name, &value)?;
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
