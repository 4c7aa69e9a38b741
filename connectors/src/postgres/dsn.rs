//! Reads a connection string in either of libpq's forms: a URL, or `keyword=value` pairs.
//!
//! No error quotes a value, since a slip in the string can make a password of any of them.

use std::collections::BTreeMap;

use freshet_types::{Error, Result};
use percent_encoding::percent_decode_str;

use crate::options::invalid;

const OBEYED: &str = "application_name channel_binding connect_timeout dbname gssencmode host \
    hostaddr options password port require_auth sslcert sslkey sslmode sslrootcert \
    target_session_attrs user";
/// These only tune a connection, or are meant for other drivers.
const IGNORED: &str = "client_encoding connection_limit fallback_application_name gsslib \
    keepalives keepalives_count keepalives_idle keepalives_interval krbsrvname load_balance_hosts \
    pgbouncer pool_timeout sslcompression sslnegotiation sslsni supa tcp_user_timeout";
const UNSUPPORTED: &str = "gssdelegation passfile replication requirepeer requiressl service \
    ssl_max_protocol_version ssl_min_protocol_version sslcertmode sslcrl sslcrldir sslpassword";

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Default)]
pub struct Dsn(BTreeMap<String, String>);

fn malformed() -> Error {
    invalid("\"dsn\" is malformed")
        .with_hint("It looks like postgresql://user:password@host:5432/database.")
}

fn lists(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

impl Dsn {
    pub fn parse(text: &str) -> Result<Self> {
        let url = text.strip_prefix("postgresql://").or(text.strip_prefix("postgres://"));
        let pairs = match url {
            Some(url) => url_pairs(url),
            None => keyword_pairs(text),
        };
        let mut dsn = Self::default();
        for (name, value) in pairs.ok_or_else(malformed)? {
            if lists(OBEYED, &name) {
                dsn.0.insert(name, value);
            } else if (name.as_str(), value.as_str()) == ("ssl", "true") {
                dsn.0.insert("sslmode".to_owned(), "require".to_owned());
            } else if lists(UNSUPPORTED, &name) {
                return Err(Error::unsupported(format!("the parameter {name} in a DSN")));
            } else if !lists(IGNORED, &name) {
                // Among keywords, it may be the rest of a password that lacks its quotes.
                let shown = if url.is_some() { format!(", \"{name}\"") } else { String::new() };
                return Err(invalid(format!("\"dsn\" has an unknown parameter{shown}")));
            }
        }
        Ok(dsn)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The parameter's value, which must be one of `choices`.
    pub fn choice(&self, name: &str, choices: &[&'static str]) -> Result<Option<&'static str>> {
        let Some(given) = self.get(name) else { return Ok(None) };
        match choices.iter().find(|choice| **choice == given) {
            Some(choice) => Ok(Some(choice)),
            None => Err(invalid(format!("invalid value for {name} in \"dsn\""))
                .with_hint(format!("The choices are: {}.", choices.join(", ")))),
        }
    }

    /// The items of a parameter that has one for each host.
    pub fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).map_or(Vec::new(), |list| list.split(',').collect())
    }
}

/// `[user[:password]@][host[:port],...][/database][?name=value&...]`
fn url_pairs(url: &str) -> Option<Vec<(String, String)>> {
    let decode = |text: &str| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
    let mut pairs = Vec::new();
    let mut rest = url;
    if let Some(at) = url.find(['@', '/']).filter(|at| url[*at..].starts_with('@')) {
        let (user, password) = url[..at].split_once(':').unwrap_or((&url[..at], ""));
        pairs.push(("user".to_owned(), decode(user)?));
        pairs.push(("password".to_owned(), decode(password)?));
        rest = &url[at + 1..];
    }
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (mut hosts, mut ports) = (Vec::new(), Vec::new());
    for server in servers.split(',') {
        let (host, port) = match server.strip_prefix('[') {
            Some(bracketed) => {
                let (host, port) = bracketed.split_once(']')?;
                (host, if port.is_empty() { port } else { port.strip_prefix(':')? })
            }
            None => server.split_once(':').unwrap_or((server, "")),
        };
        if host.contains('@') || !port.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        hosts.push(decode(host)?);
        ports.push(port);
    }
    pairs.push(("host".to_owned(), hosts.join(",")));
    pairs.push(("port".to_owned(), ports.join(",")));
    pairs.push(("dbname".to_owned(), decode(database)?));
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let (name, value) = parameter.split_once('=')?;
        pairs.push((decode(name)?, decode(value)?));
    }
    Some(pairs)
}

/// A value may be in single quotes, and a backslash escapes the next character.
fn keyword_pairs(text: &str) -> Option<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let (name, after) = rest.split_once('=')?;
        let after = after.trim_start();
        let is_quoted = after.starts_with('\'');
        let mut characters = after[usize::from(is_quoted)..].chars();
        let mut value = String::new();
        loop {
            match characters.next() {
                Some('\\') => value.push(characters.next()?),
                Some('\'') if is_quoted => break,
                None if is_quoted => return None,
                Some(character) if is_quoted || !character.is_whitespace() => value.push(character),
                _ => break,
            }
        }
        pairs.push((name.trim_end().to_owned(), value));
        rest = characters.as_str().trim_start();
    }
    Some(pairs)
}
