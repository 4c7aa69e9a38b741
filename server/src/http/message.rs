//! A request that has arrived whole, and the responses to it.

use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use bytes::Bytes;
use freshet_types::Error;
use http_body_util::channel::{Channel, Sender};
use http_body_util::{Either, Full};
use hyper::StatusCode;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts;

pub const TEXT: &str = "text/plain; charset=utf-8";

/// Only the console's own files may run or load, and no script may turn text into markup.
const HEADERS: [(&str, &str); 4] = [
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    (
        "content-security-policy",
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
    ),
];

pub struct Request {
    pub peer: SocketAddr,
    /// It is neither read nor written here.
    pub socket: Arc<TcpStream>,
    pub is_encrypted: bool,
    pub head: Parts,
    pub body: Bytes,
}

impl Request {
    /// Refuses a header that comes twice, since a proxy may have believed the other one.
    pub fn header(&self, name: &str) -> Result<Option<&str>, Refusal> {
        let bad = |what| Refusal::new(StatusCode::BAD_REQUEST, format!("the header {name} {what}"));
        let mut values = self.head.headers.get_all(name).into_iter();
        match (values.next(), values.next()) {
            (None, _) => Ok(None),
            (Some(value), None) => {
                str::from_utf8(value.as_bytes()).map(Some).map_err(|_| bad("is not UTF-8"))
            }
            _ => Err(bad("is repeated")),
        }
    }
}

type Body = Either<Full<Bytes>, Channel<Bytes>>;
pub type Response = hyper::Response<Body>;

pub fn whole(kind: &'static str, contents: impl Into<Bytes>) -> Response {
    response(kind, Either::Left(Full::new(contents.into())))
}

/// A response whose body is what the sender is given, and ends when the sender is dropped.
pub fn streamed(kind: &'static str) -> (Response, Sender<Bytes>) {
    let (sender, body) = Channel::new(1);
    (response(kind, Either::Right(body)), sender)
}

fn response(kind: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    for (name, value) in [("content-type", kind)].into_iter().chain(HEADERS) {
        response
            .headers_mut()
            .insert(HeaderName::from_static(name), HeaderValue::from_static(value));
    }
    response
}

pub enum Refusal {
    Status(StatusCode, String),
    /// With those that are allowed.
    Method(&'static str),
}

impl Refusal {
    pub fn new(status: StatusCode, why: impl Into<String>) -> Self {
        Self::Status(status, why.into())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.message())
    }
}

impl From<Refusal> for Response {
    fn from(refusal: Refusal) -> Self {
        let (status, why, advice) = match refusal {
            Refusal::Method(allowed) => (
                StatusCode::METHOD_NOT_ALLOWED,
                format!("use {allowed}"),
                Some((header::ALLOW, allowed)),
            ),
            Refusal::Status(status @ StatusCode::UNAUTHORIZED, why) => {
                let challenge = r#"Basic realm="Freshet", charset="UTF-8""#;
                (status, why, Some((header::WWW_AUTHENTICATE, challenge)))
            }
            Refusal::Status(status, why) => (status, why, None),
        };
        let mut response = whole(TEXT, why + "\n");
        *response.status_mut() = status;
        if let Some((name, value)) = advice {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }
}
