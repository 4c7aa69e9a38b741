//! Who may ask.
//!
//! A browser lets any site send requests to this machine. `Origin` gives away one that does so
//! openly, and `Host` one that has pointed its own name here.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;

use super::message::{Refusal, Request};
use crate::{DATABASE_NAME, Database, Session, scram};

pub fn check_site(request: &Request, known: &[String]) -> Result<(), Refusal> {
    let host = request.header("Host")?.ok_or_else(|| Refusal::new(400, "send a Host"))?;
    let name = host_name(host);
    let mut known = known.iter().map(|known| host_name(known)).chain(["localhost"]);
    if name.parse::<IpAddr>().is_err() && !known.any(|known| known.eq_ignore_ascii_case(name)) {
        return Err(Refusal::new(403, "this Host is unknown; allow it with --http-host"));
    }
    let is_own = |origin: &str| {
        let site = origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://"));
        site.is_some_and(|site| site.eq_ignore_ascii_case(host))
    };
    if !request.header("Origin")?.is_none_or(is_own) {
        return Err(Refusal::new(403, "requests from other sites are refused"));
    }
    Ok(())
}

/// Without the port, and the brackets of an IPv6 address.
fn host_name(host: &str) -> &str {
    let ported = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = ported.map_or(host, |(name, _)| name);
    name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name)
}

/// By the rules of a SQL connection, with the password in a `Basic` authorization.
pub fn log_in(request: &Request, database: &Database) -> Result<Session, Refusal> {
    let refusal = || Refusal::new(401, "the user or the password is wrong");
    let given = request.header("Authorization")?.map(|it| credentials(it).ok_or_else(refusal));
    let (user, password) = given.transpose()?.unzip();
    let user = user.as_deref().unwrap_or(DATABASE_NAME);
    let session = database.session(user);
    let role = session.named_role();
    if database.needs_password(request.peer) {
        let verifier = role.as_ref().and_then(|role| role.verifier.as_deref());
        if !password.is_some_and(|password| scram::fits(user, verifier, &password)) {
            return Err(refusal());
        }
    }
    session.admit(request.peer).map_err(|error| Refusal::new(403, error.message()))?;
    Ok(session)
}

fn credentials(header: &str) -> Option<(String, String)> {
    let (_, encoded) = header.split_once(' ').filter(|(it, _)| it.eq_ignore_ascii_case("Basic"))?;
    let text = String::from_utf8(BASE64.decode(encoded.trim()).ok()?).ok()?;
    let (user, password) = text.split_once(':').filter(|_| !text.contains('\0'))?;
    (!user.is_empty()).then(|| (user.to_owned(), password.to_owned()))
}
