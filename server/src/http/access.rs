//! Who may ask.
//!
//! A browser lets any site send requests to this machine. `Origin` gives away one that does so
//! openly, and `Host` one that has pointed its own name here.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use freshet_session::scram;
use freshet_types::text::MAX_NAME_BYTES;
use freshet_types::{Error, SqlState};
use hyper::StatusCode;

use super::message::{Refusal, Request};
use crate::access::{Proof, log_failure};
use crate::{Access, DATABASE_NAME, Database, Session};

const WRONG: &str = "the user or the password is wrong";

pub fn check_transport(request: &Request, access: &Access) -> Result<(), Refusal> {
    let Err(error) = access.check_transport(request.peer, request.is_encrypted) else {
        return Ok(());
    };
    if request.header("Authorization")?.is_some() {
        log_failure("http", request.peer, None, error.message());
    }
    Err(explained(StatusCode::FORBIDDEN, &error))
}

pub fn check_site(request: &Request, known: &[String]) -> Result<(), Refusal> {
    let host = request
        .header("Host")?
        .ok_or_else(|| Refusal::new(StatusCode::BAD_REQUEST, "send a Host"))?;
    let name = host_name(host);
    let mut known = known.iter().map(|known| host_name(known)).chain(["localhost"]);
    if name.parse::<IpAddr>().is_err() && !known.any(|known| known.eq_ignore_ascii_case(name)) {
        return Err(Refusal::new(
            StatusCode::FORBIDDEN,
            "this Host is unknown; allow it with --http-host",
        ));
    }
    let is_own = |origin: &str| {
        let site = origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://"));
        site.is_some_and(|site| site.eq_ignore_ascii_case(host))
    };
    if !request.header("Origin")?.is_none_or(is_own) {
        return Err(Refusal::new(StatusCode::FORBIDDEN, "requests from other sites are refused"));
    }
    Ok(())
}

/// Without the port, and the brackets of an IPv6 address.
pub fn host_name(host: &str) -> &str {
    let ported = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = ported.map_or(host, |(name, _)| name);
    name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name)
}

/// By the rules of a SQL connection, with the password in a `Basic` authorization.
pub fn log_in(request: &Request, access: &Access, database: &Database) -> Result<Session, Refusal> {
    let fail = |user: Option<&str>, status: StatusCode, error: &Error| {
        log_failure("http", request.peer, user, error.message());
        explained(status, error)
    };
    let wrong = Error::new(SqlState::INVALID_PASSWORD, WRONG);
    let credentials = match request.header("Authorization")? {
        Some(header) => {
            Some(decode(header).ok_or_else(|| fail(None, StatusCode::UNAUTHORIZED, &wrong))?)
        }
        None => None,
    };
    let attempts = match &credentials {
        Some(credentials) => readings(credentials, database),
        None => vec![(DATABASE_NAME, None)],
    };
    for &(user, password) in &attempts {
        let session = database.session(user);
        let proof = access.proof(&request.socket, &session);
        let is_proved = match (
            proof.map_err(|error| fail(Some(user), StatusCode::UNAUTHORIZED, &error))?,
            password,
        ) {
            (Proof::Nothing, _) => true,
            (Proof::Password(verifier), Some(password)) => {
                scram::fits(user, verifier.as_deref(), password)
            }
            // This is how a client learns that it needs a password. It has not tried one.
            (Proof::Password(_), None) => {
                return Err(Refusal::new(StatusCode::UNAUTHORIZED, WRONG));
            }
        };
        if is_proved {
            session
                .admit(request.peer)
                .map_err(|error| fail(Some(user), StatusCode::FORBIDDEN, &error))?;
            return Ok(session);
        }
    }
    Err(fail(attempts.last().map(|(user, _)| *user), StatusCode::UNAUTHORIZED, &wrong))
}

/// The `user:password` of a `Basic` authorization.
fn decode(header: &str) -> Option<String> {
    let (_, encoded) = header.split_once(' ').filter(|(it, _)| it.eq_ignore_ascii_case("Basic"))?;
    let text = String::from_utf8(BASE64.decode(encoded.trim()).ok()?).ok()?;
    (!text.contains('\0')).then_some(text)
}

/// The users and passwords that `user:password` may stand for, since both may have colons: each
/// reading that names a role, the longest name first, or else the one at the first colon.
fn readings<'a>(credentials: &'a str, database: &Database) -> Vec<(&'a str, Option<&'a str>)> {
    let split = |at: usize| (&credentials[..at], Some(&credentials[at + 1..]));
    let colons = credentials.match_indices(':').map(|(at, _)| at).filter(|at| *at > 0);
    let version = database.shared.latest();
    let names = colons.clone().take_while(|at| *at <= MAX_NAME_BYTES).map(split);
    let mut found: Vec<_> =
        names.filter(|(user, _)| version.catalog.find_role(user).is_some()).collect();
    found.reverse();
    if found.is_empty() && !credentials.starts_with(':') {
        found.extend(colons.take(1).map(split));
    }
    found
}

fn explained(status: StatusCode, error: &Error) -> Refusal {
    let hint = error.hint().map(|hint| format!(". {hint}")).unwrap_or_default();
    Refusal::new(status, format!("{}{hint}", error.message()))
}
