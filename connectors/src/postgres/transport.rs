//! From a DSN to a stream of bytes, in the clear or through TLS.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use freshet_types::Result;
use rustls::pki_types::ServerName;
use rustls::{ClientConnection, StreamOwned};

use super::dsn::Dsn;
use super::security::{self, Security};
use crate::options::invalid;
use crate::{Options, outage};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
const WRITE_PATIENCE: Duration = Duration::from_secs(60);
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];

#[derive(Clone)]
pub struct Address {
    pub dsn: Dsn,
    pub security: Security,
    /// They are tried in turn.
    pub endpoints: Vec<Endpoint>,
    /// A server that takes no writes is passed over.
    pub wants_primary: bool,
    patience: Duration,
}

#[derive(Clone)]
pub struct Endpoint {
    /// What its certificate names.
    name: String,
    /// A name, an IP address, or the folder of a socket.
    host: String,
    port: u16,
}

impl Address {
    pub fn new(options: &Options) -> Result<Self> {
        let dsn = Dsn::parse(options.require("dsn")?)?;
        let (mut names, mut hosts, ports) =
            (dsn.list("host"), dsn.list("hostaddr"), dsn.list("port"));
        if hosts.is_empty() {
            hosts.clone_from(&names);
        } else if names.is_empty() {
            names.clone_from(&hosts);
        }
        if hosts.is_empty() || hosts.contains(&"") || dsn.get("user").is_none() {
            return Err(invalid("\"dsn\" must name a user and a host"));
        }
        if names.len() != hosts.len() || ports.len() > 1 && ports.len() != hosts.len() {
            return Err(invalid("the lists of hosts and ports in \"dsn\" differ in length"));
        }
        let mut endpoints = Vec::new();
        for (at, (name, host)) in names.iter().zip(hosts).enumerate() {
            let port = ports.get(at).or(ports.first()).filter(|port| !port.is_empty());
            let port = port.map_or(Ok(5432), |port| port.parse());
            let port = port.map_err(|_| invalid("invalid value for port in \"dsn\""))?;
            endpoints.push(Endpoint { name: (*name).to_owned(), host: host.to_owned(), port });
        }
        let patience = match dsn.get("connect_timeout").map(str::parse::<i32>) {
            Some(Ok(seconds @ 1..)) => Duration::from_secs(seconds as u64),
            Some(Err(_)) => return Err(invalid("invalid value for connect_timeout in \"dsn\"")),
            _ => CONNECT_PATIENCE,
        };
        let target = dsn.choice("target_session_attrs", &["any", "primary", "read-write"])?;
        Ok(Self {
            security: Security::new(&dsn, options, &names)?,
            wants_primary: target.is_some_and(|target| target != "any"),
            dsn,
            endpoints,
            patience,
        })
    }

    pub fn connect(&self, endpoint: &Endpoint) -> Result<Stream> {
        let failed = |cause| outage("cannot connect to PostgreSQL", cause);
        if endpoint.host.starts_with('/') {
            let path = format!("{}/.s.PGSQL.{}", endpoint.host, endpoint.port);
            return UnixStream::connect(path).map(Stream::Unix).map_err(failed);
        }
        let socket = self.dial(endpoint).map_err(failed)?;
        match self.encrypt(socket, &endpoint.name) {
            Err(cause) if self.security.is_strict_by_default => Err(failed(cause).with_hint(
                "By default, a server on another machine must prove its name. Name its authority \
                 with sslrootcert in the DSN, or choose another sslmode there.",
            )),
            stream => stream.map_err(failed),
        }
    }

    fn dial(&self, endpoint: &Endpoint) -> io::Result<TcpStream> {
        let mut attempt = Err(io::Error::other("the host has no address"));
        for address in (endpoint.host.as_str(), endpoint.port).to_socket_addrs()? {
            attempt = attempt.or_else(|_| TcpStream::connect_timeout(&address, self.patience));
        }
        let socket = attempt?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(self.patience))?;
        socket.set_write_timeout(Some(WRITE_PATIENCE))?;
        Ok(socket)
    }

    fn encrypt(&self, mut socket: TcpStream, name: &str) -> io::Result<Stream> {
        let Some(config) = &self.security.tls else { return Ok(Stream::Plain(socket)) };
        let mut answer = [0];
        socket.write_all(&SSL_REQUEST).and_then(|()| socket.read_exact(&mut answer))?;
        match answer {
            [b'S'] => {
                let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
                let mut session =
                    ClientConnection::new(config.clone(), name).map_err(io::Error::other)?;
                session.complete_io(&mut socket)?;
                Ok(Stream::Tls(Box::new(StreamOwned::new(session, socket))))
            }
            [b'N'] if !self.security.requires_tls => Ok(Stream::Plain(socket)),
            _ => Err(io::Error::other("the server does not offer TLS")),
        }
    }
}

pub enum Stream {
    Plain(TcpStream),
    Tls(Box<StreamOwned<ClientConnection, TcpStream>>),
    Unix(UnixStream),
}

impl Stream {
    /// What binds a login to this very TLS session.
    pub fn end_point(&self) -> Option<Vec<u8>> {
        let Self::Tls(stream) = self else { return None };
        security::end_point(stream.conn.peer_certificates()?.first()?)
    }

    /// Gives up after `patience`, or with none does not wait at all.
    pub fn read(&mut self, buffer: &mut [u8], patience: Duration) -> io::Result<usize> {
        macro_rules! read {
            ($socket:expr, $reader:expr) => {{
                if patience.is_zero() {
                    $socket.set_nonblocking(true)?
                } else {
                    $socket.set_read_timeout(Some(patience))?
                }
                let read = $reader.read(buffer);
                if patience.is_zero() { $socket.set_nonblocking(false).and(read) } else { read }
            }};
        }
        match self {
            Self::Plain(socket) => read!(socket, socket),
            Self::Tls(stream) => read!(stream.sock, stream),
            Self::Unix(socket) => read!(socket, socket),
        }
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Plain(socket) => socket.write_all(bytes),
            Self::Tls(stream) => stream.write_all(bytes).and_then(|()| stream.flush()),
            Self::Unix(socket) => socket.write_all(bytes),
        }
    }
}
