//! One HTTP/1.1 request and its response, within limits of size and time.

use std::io::{self, ErrorKind, Read};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use freshet_types::Error;

use crate::Tls;
use crate::wire::Transport;

const MAX_HEAD_BYTES: usize = 32 << 10;
const MAX_HEADERS: usize = 100;
const MAX_BODY_BYTES: usize = 1 << 20;
/// For the whole request, however slowly it keeps coming, and for each write.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a refused client may go on sending before it reads why.
const LINGER: Duration = Duration::from_secs(1);
const TLS_HANDSHAKE: u8 = 0x16;

/// Only the console's own files may run or load, and no script may turn text into markup.
const HEADERS: &str = "Connection: close\r\nCache-Control: no-store\r\n\
    X-Content-Type-Options: nosniff\r\nCross-Origin-Resource-Policy: same-origin\r\n\
    Content-Security-Policy: default-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'\r\n";

pub enum Refusal {
    Status(u16, String),
    /// With those that are allowed.
    Method(&'static str),
    Gone(io::Error),
}

impl Refusal {
    pub fn new(status: u16, why: impl Into<String>) -> Self {
        Self::Status(status, why.into())
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Gone(error)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::new(500, error.message())
    }
}

pub struct Request {
    pub peer: SocketAddr,
    pub method: String,
    /// Without its query.
    pub path: String,
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    /// Refuses a header that comes twice, since a proxy may have believed the other one.
    pub fn header(&self, name: &str) -> Result<Option<&str>, Refusal> {
        let mut found = self.headers.iter().filter(|(own, _)| own.eq_ignore_ascii_case(name));
        match (found.next(), found.next()) {
            (first, None) => Ok(first.map(|(_, value)| value.as_str())),
            _ => Err(Refusal::new(400, format!("the header {name} is repeated"))),
        }
    }
}

pub struct Exchange<'a> {
    pub stream: &'a TcpStream,
    transport: Transport<'a>,
    deadline: Instant,
    wants_body: bool,
}

impl<'a> Exchange<'a> {
    /// The client's first byte tells whether it speaks TLS.
    pub fn open(stream: &'a TcpStream, tls: Option<&Tls>) -> io::Result<Self> {
        let (mut transport, mut first) = (Transport::new(stream), [0]);
        let deadline = Instant::now() + PATIENCE;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        stream.peek(&mut first)?;
        tls.filter(|_| first == [TLS_HANDSHAKE]).map_or(Ok(()), |tls| transport.encrypt(tls))?;
        Ok(Self { stream, transport, deadline, wants_body: true })
    }

    pub fn is_encrypted(&self) -> bool {
        self.transport.is_encrypted()
    }

    pub fn request(&mut self) -> Result<Request, Refusal> {
        // A timeout alone would not do: TLS reads the socket many times for one read of ours.
        let (stream, left) = (self.stream, self.deadline.saturating_duration_since(Instant::now()));
        let (reading, ended) = mpsc::channel::<()>();
        thread::scope(|scope| {
            let _reading = reading;
            thread::Builder::new().spawn_scoped(scope, move || {
                if ended.recv_timeout(left) == Err(RecvTimeoutError::Timeout) {
                    stream.shutdown(Shutdown::Both).ok();
                }
            })?;
            self.read_request()
        })
    }

    fn read_request(&mut self) -> Result<Request, Refusal> {
        let mut bytes = Vec::new();
        let mut request = loop {
            self.read_more(&mut bytes)?;
            if let Some(request) = parse_head(&bytes, self.stream.peer_addr()?)? {
                break request;
            }
        };
        self.wants_body = request.method != "HEAD";
        if request.header("Transfer-Encoding")?.is_some() {
            return Err(Refusal::new(411, "send a Content-Length"));
        }
        let length = request.header("Content-Length")?.map_or(Ok(0), str::parse::<usize>);
        let length = length.map_err(|_| Refusal::new(400, "the Content-Length is no number"))?;
        if length > MAX_BODY_BYTES {
            let why = format!("a request may have {} MiB", MAX_BODY_BYTES >> 20);
            return Err(Refusal::new(413, why));
        }
        while request.body.len() < length {
            self.read_more(&mut request.body)?;
        }
        request.body.truncate(length);
        Ok(request)
    }

    fn read_more(&mut self, bytes: &mut Vec<u8>) -> io::Result<()> {
        let mut buffer = [0; 8 << 10];
        let read = self.transport.read(&mut buffer)?;
        bytes.extend_from_slice(&buffer[..read]);
        if read == 0 { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }

    pub fn respond(&mut self, status: u16, kind: &str, body: &str) -> io::Result<()> {
        self.send(status, kind, "", body)
    }

    pub fn refuse_method(&mut self, allowed: &str) -> io::Result<()> {
        self.send(405, super::TEXT, &format!("Allow: {allowed}\r\n"), &format!("use {allowed}\n"))
    }

    fn send(&mut self, status: u16, kind: &str, headers: &str, body: &str) -> io::Result<()> {
        let head = head(status, kind, &format!("{headers}Content-Length: {}", body.len()));
        self.transport.send((head + if self.wants_body { body } else { "" }).as_bytes())
    }

    /// Each of the further `headers` ends its line. The body follows in calls of
    /// [`Exchange::send_chunk`].
    pub fn start_chunks(&mut self, kind: &str, headers: &str) -> io::Result<()> {
        let framing = format!("{headers}Transfer-Encoding: chunked");
        self.transport.send(head(200, kind, &framing).as_bytes())
    }

    /// An empty one is the last.
    pub fn send_chunk(&mut self, text: &str) -> io::Result<()> {
        self.transport.send(format!("{:x}\r\n{text}\r\n", text.len()).as_bytes())
    }

    /// Closing with input unread would reset the connection, and could lose the response.
    pub fn close(mut self) -> io::Result<()> {
        self.stream.shutdown(Shutdown::Write)?;
        self.stream.set_read_timeout(Some(LINGER))?;
        let start = Instant::now();
        while start.elapsed() < LINGER && self.stream.read(&mut [0; 8 << 10])? > 0 {}
        Ok(())
    }
}

/// `None` if there is more to come. The body is what has come of it.
fn parse_head(bytes: &[u8], peer: SocketAddr) -> Result<Option<Request>, Refusal> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Request::new(&mut headers);
    let length = match head.parse(&bytes[..bytes.len().min(MAX_HEAD_BYTES)]) {
        Ok(httparse::Status::Complete(length)) => length,
        Ok(httparse::Status::Partial) if bytes.len() < MAX_HEAD_BYTES => return Ok(None),
        Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
            return Err(Refusal::new(431, "the headers are too long"));
        }
        Err(error) => return Err(Refusal::new(400, format!("this is not HTTP: {error}"))),
    };
    let text = |header: &httparse::Header| {
        (header.name.to_owned(), String::from_utf8_lossy(header.value).into_owned())
    };
    Ok(Some(Request {
        peer,
        method: head.method.unwrap_or_default().to_owned(),
        path: head.path.and_then(|path| path.split('?').next()).unwrap_or_default().to_owned(),
        headers: head.headers.iter().map(text).collect(),
        body: bytes[length..].to_vec(),
    }))
}

fn head(status: u16, kind: &str, framing: &str) -> String {
    let (reason, more) = match status {
        200 => ("OK", ""),
        401 => ("Unauthorized", "WWW-Authenticate: Basic realm=\"Freshet\", charset=\"UTF-8\"\r\n"),
        ..500 => ("Refused", ""),
        _ => ("Failed", ""),
    };
    format!(
        "HTTP/1.1 {status} {reason}\r\nContent-Type: {kind}\r\n{framing}\r\n{more}{HEADERS}\r\n"
    )
}
