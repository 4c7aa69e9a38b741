//! HTTP for all connectors. No error quotes a URL or a header, since either can be a credential.

use std::fmt::Write;
use std::io::Read;
use std::time::{Duration, SystemTime};

use freshet_types::{Error, Result};
use serde::de::DeserializeOwned;
use ureq::config::ConfigBuilder;
use ureq::http::{HeaderMap, Request};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Agent, Body, RequestBuilder};

use crate::options::invalid;
use crate::retry::{Failure, too_large};
use crate::{Options, outage, tls, unfit};

const PATIENCE: Duration = Duration::from_secs(30);
const BODY_PATIENCE: Duration = Duration::from_secs(600);
/// Of an answer that is not a file.
const MAX_BYTES: u64 = 64 << 20;
/// So much of a file is fetched within one try.
const PREFETCHED_BYTES: u64 = 64 << 20;
const NEARBY_PATIENCE: Duration = Duration::from_secs(2);

pub struct Client {
    agent: Agent,
    service: &'static str,
}

pub struct Response {
    pub status: u16,
    pub retry_after: Option<Duration>,
    headers: HeaderMap,
    service: &'static str,
    body: Body,
}

impl Client {
    pub fn new(service: &'static str, options: &Options) -> Result<Self> {
        Self::with_patience(service, options, PATIENCE)
    }

    /// `patience` is for the start of an answer.
    pub fn with_patience(
        service: &'static str,
        options: &Options,
        patience: Duration,
    ) -> Result<Self> {
        Ok(Self { agent: Self::config(options, patience)?.build().into(), service })
    }

    /// For a service of the machine itself, which answers at once or not at all, and which no
    /// proxy can reach.
    pub fn nearby(service: &'static str) -> Result<Self> {
        let config = Self::config(&Options::default(), NEARBY_PATIENCE)?;
        let config = config.timeout_global(Some(NEARBY_PATIENCE)).proxy(None);
        Ok(Self { agent: config.build().into(), service })
    }

    fn config(options: &Options, patience: Duration) -> Result<ConfigBuilder<AgentScope>> {
        let roots: Vec<_> = tls::roots(options)?
            .iter()
            .map(|root| Certificate::from_der(root).to_owned())
            .collect();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&roots))
            .unversioned_rustls_crypto_provider(freshet_tls::provider());
        Ok(Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .user_agent(concat!("freshet/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(PATIENCE))
            .timeout_send_body(Some(BODY_PATIENCE))
            .timeout_recv_response(Some(patience))
            .timeout_recv_body(Some(BODY_PATIENCE)))
    }

    pub fn get(&self, url: &str, authorization: Option<&str>) -> Result<Response> {
        self.answer(authorized(self.agent.get(url), authorization).call())
    }

    /// A redirect is not followed: that would make it a GET, whose success says nothing.
    pub fn post(
        &self,
        url: &str,
        authorization: Option<&str>,
        kind: &str,
        body: &str,
    ) -> Result<Response> {
        let request = self.agent.post(url).config().max_redirects(0).build().content_type(kind);
        self.answer(authorized(request, authorization).send(body))
    }

    /// Follows no redirect. Only a `PUT` has a body.
    pub fn send(
        &self,
        method: &str,
        url: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Response> {
        let mut request = Request::builder().method(method).uri(url);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        self.answer(if method == "PUT" { self.run(request, body) } else { self.run(request, ()) })
    }

    fn run(
        &self,
        request: ureq::http::request::Builder,
        body: impl ureq::AsSendBody,
    ) -> Result<ureq::http::Response<Body>, ureq::Error> {
        self.agent.run(self.agent.configure_request(request.body(body)?).max_redirects(0).build())
    }

    fn answer(&self, outcome: Result<ureq::http::Response<Body>, ureq::Error>) -> Result<Response> {
        let (head, body) = outcome.map_err(|cause| failure(self.service, &cause))?.into_parts();
        let retry_after = head.headers.get("retry-after").and_then(|value| value.to_str().ok());
        Ok(Response {
            status: head.status.as_u16(),
            retry_after: retry_after.and_then(delay),
            headers: head.headers,
            service: self.service,
            body,
        })
    }
}

fn authorized<B>(request: RequestBuilder<B>, authorization: Option<&str>) -> RequestBuilder<B> {
    authorization.into_iter().fold(request, |request, value| request.header("authorization", value))
}

/// `Retry-After` is a number of seconds, or a date.
fn delay(retry_after: &str) -> Option<Duration> {
    if let Ok(seconds) = retry_after.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(retry_after).ok()?;
    SystemTime::from(date).duration_since(SystemTime::now()).ok()
}

fn failure(service: &str, cause: &ureq::Error) -> Error {
    match cause {
        ureq::Error::BadUri(_) | ureq::Error::Http(_) => {
            invalid(format!("the address or the credentials for {service} are malformed"))
        }
        _ => outage(&format!("cannot reach {service}"), cause),
    }
}

/// Says by its status whether a refusal may pass, is for the request's size, or will last.
pub fn refusal(status: u16, what: &str, cause: &str) -> Error {
    match status {
        408 | 409 | 423 | 425 | 429 | 500 | 502..=504 | 506.. => outage(what, cause),
        413 => too_large(format!("{what}: {cause}")),
        _ => unfit(format!("{what}: {cause}")),
    }
}

impl Response {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The response if it is a success, or else a failure of the kind that its status stands for.
    pub fn accepted(self, what: &str) -> Result<Self, Failure> {
        if self.is_success() { Ok(self) } else { Err(self.refusal(what, |_| String::new())) }
    }

    /// The failure that the status stands for. `explain` picks what may be shown of the body.
    pub fn refusal(self, what: &str, explain: impl FnOnce(&str) -> String) -> Failure {
        let (status, retry_after) = (self.status, self.retry_after);
        let cause = format!("HTTP {status} {}", explain(&self.text().unwrap_or_default()));
        Failure { error: refusal(status, what, cause.trim_end()), retry_after }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// A file. All but the largest are read here, so that a cut connection fails only this try.
    pub fn download(self) -> Result<Box<dyn Read>> {
        let what = format!("cannot read from {}", self.service);
        let (mut reader, mut start) = (self.reader(), Vec::new());
        let read = reader.by_ref().take(PREFETCHED_BYTES).read_to_end(&mut start);
        read.map_err(|cause| outage(&what, cause))?;
        Ok(Box::new(std::io::Cursor::new(start).chain(reader)))
    }

    pub fn reader(self) -> Box<dyn Read> {
        Box::new(self.body.into_reader())
    }

    pub fn text(self) -> Result<String> {
        self.body
            .into_with_config()
            .limit(MAX_BYTES)
            .read_to_string()
            .map_err(|cause| failure(self.service, &cause))
    }

    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        let what = format!("cannot understand {}", self.service);
        serde_json::from_str(&self.text()?)
            .map_err(|_| outage(&what, "its answer is not the JSON that was expected"))
    }
}

/// An option that holds an http or https URL.
pub fn url(options: &Options, name: &str) -> Result<String> {
    let url = options.require(name)?;
    match url.parse::<ureq::http::Uri>() {
        Ok(uri) if matches!(uri.scheme_str(), Some("http" | "https")) => Ok(url.to_owned()),
        _ => Err(invalid(format!("\"{name}\" must be an http or https URL"))),
    }
}

/// As a part of a path or of a query.
pub fn escaped(text: &str) -> String {
    text.bytes().fold(String::new(), |mut escaped, byte| {
        match byte {
            _ if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => {
                escaped.push(byte.into())
            }
            _ => _ = write!(escaped, "%{byte:02X}"),
        }
        escaped
    })
}

pub fn with_query(url: &str, query: &[(&str, &str)]) -> String {
    let pairs: Vec<_> =
        query.iter().map(|(name, value)| format!("{name}={}", escaped(value))).collect();
    format!("{url}?{}", pairs.join("&"))
}
