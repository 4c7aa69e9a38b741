//! How two nodes make sure of each other, before anything else is sent.
//!
//! 1. Each sends a line: `Freshet-node NODE MEETING NONCE PROFILE`. The profiles must be equal.
//! 2. If either line ends in `, with TLS`, TLS begins. A node asks for it beyond loopback.
//! 3. The caller sends an HMAC of both lines under the secret, and then the called node does.
//!
//! The HMAC also covers a key from the TLS session, so nobody can sit between the two. That is why
//! certificates need no authority, nor a name that matches the address.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use ring::hmac;
use rustls::pki_types::ServerName;
use rustls::{ClientConnection, Connection, ServerConnection};

use crate::{Config, Link, PATIENCE};

const GREETING: &str = "Freshet-node";
const WITH_TLS: &str = ", with TLS";
const MAX_LINE_BYTES: usize = 256;

#[derive(Clone, Copy)]
pub enum Purpose {
    Calls,
    Meeting(u64),
}

struct Hello {
    line: String,
    node: usize,
    purpose: Purpose,
    profile: String,
    wants_tls: bool,
}

impl Hello {
    fn send(socket: &mut TcpStream, config: &Config, purpose: Purpose) -> io::Result<Self> {
        let meeting = if let Purpose::Meeting(meeting) = purpose { meeting } else { 0 };
        let is_loopback = socket.peer_addr()?.ip().to_canonical().is_loopback();
        let wants_tls = config.encrypts_loopback || !is_loopback;
        let (node, profile, nonce) = (config.node, config.profile.clone(), rand::random::<u128>());
        let wish = if wants_tls { WITH_TLS } else { "" };
        let line = format!("{GREETING} {node} {meeting} {nonce:x} {profile}{wish}\n");
        socket.write_all(line.as_bytes())?;
        Ok(Self { line, node, purpose, profile, wants_tls })
    }

    fn receive(socket: &mut TcpStream) -> io::Result<Self> {
        let (mut line, mut next) = (Vec::new(), [0; MAX_LINE_BYTES]);
        while line.last() != Some(&b'\n') {
            // What follows the line belongs to TLS or to the link.
            let seen = socket.peek(&mut next[line.len()..])?;
            let seen = &mut next[line.len()..][..seen];
            let wanted =
                seen.iter().position(|byte| *byte == b'\n').map_or(seen.len(), |end| end + 1);
            socket.read_exact(&mut seen[..wanted])?;
            line.extend_from_slice(&seen[..wanted]);
            if wanted == 0 || !GREETING.bytes().zip(&line).all(|(ours, theirs)| ours == *theirs) {
                break;
            }
        }
        let parse = |line: String| {
            let [GREETING, node, meeting, _, profile] =
                line.strip_suffix('\n')?.splitn(5, ' ').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let purpose = meeting
                .parse()
                .ok()
                .map(|it| if it == 0 { Purpose::Calls } else { Purpose::Meeting(it) })?;
            let wants_tls = profile.ends_with(WITH_TLS);
            let profile = profile.trim_end_matches(WITH_TLS).to_owned();
            Some(Self { node: node.parse().ok()?, purpose, profile, wants_tls, line })
        };
        String::from_utf8(line)
            .ok()
            .and_then(parse)
            .ok_or_else(|| io::Error::other("it did not answer as a Freshet node"))
    }

    fn require_profile(&self, config: &Config) -> io::Result<()> {
        let (ours, theirs) = (&config.profile, &self.profile);
        if ours == theirs {
            return Ok(());
        }
        Err(io::Error::other(format!("it runs {theirs:?}, and node {} runs {ours:?}", config.node)))
    }
}

pub fn call(
    mut socket: TcpStream,
    config: &Config,
    node: usize,
    purpose: Purpose,
) -> io::Result<Link> {
    prepare(&socket)?;
    let (ours, theirs) = (Hello::send(&mut socket, config, purpose)?, Hello::receive(&mut socket)?);
    theirs.require_profile(config)?;
    if theirs.node != node {
        return Err(io::Error::other(format!("node {} listens at its address", theirs.node)));
    }
    let mut tls = None;
    if ours.wants_tls || theirs.wants_tls {
        tls = Some(client().map_err(io::Error::other)?.into());
    }
    let (link, proofs) = Proofs::new(socket, tls, config, [&ours.line, &theirs.line])?;
    proofs.give(&link, CALLER)?;
    proofs.take(&link, CALLED)?;
    link.set_patience(None).map(|()| link)
}

/// Also gives the caller's number, and what it wants.
pub fn answer(mut socket: TcpStream, config: &Config) -> io::Result<(Link, usize, Purpose)> {
    prepare(&socket)?;
    let theirs = Hello::receive(&mut socket)?;
    let ours = Hello::send(&mut socket, config, Purpose::Calls)?;
    theirs.require_profile(config)?;
    let mut tls = None;
    if ours.wants_tls || theirs.wants_tls {
        tls = Some(ServerConnection::new(config.tls.clone()).map_err(io::Error::other)?.into());
    }
    let (link, proofs) = Proofs::new(socket, tls, config, [&theirs.line, &ours.line])?;
    // The caller goes first, so that a stranger who calls gets nothing to guess the secret from.
    proofs.take(&link, CALLER)?;
    proofs.give(&link, CALLED)?;
    link.set_patience(None).map(|()| (link, theirs.node, theirs.purpose))
}

fn prepare(socket: &TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.set_write_timeout(Some(PATIENCE))
}

const CALLER: u8 = 0;
const CALLED: u8 = 1;

struct Proofs {
    key: hmac::Key,
    transcript: Vec<u8>,
}

impl Proofs {
    fn new(
        mut socket: TcpStream,
        mut tls: Option<Connection>,
        config: &Config,
        lines: [&str; 2],
    ) -> io::Result<(Link, Self)> {
        let mut transcript = lines.concat().into_bytes();
        if let Some(tls) = &mut tls {
            while tls.is_handshaking() || tls.wants_write() {
                tls.complete_io(&mut socket)?;
            }
            let binding = tls.export_keying_material([0; 32], b"EXPORTER-Channel-Binding", None);
            transcript.extend(binding.map_err(io::Error::other)?);
        }
        let key = hmac::Key::new(hmac::HMAC_SHA256, config.secret.as_bytes());
        Ok((Link::new(socket, tls), Self { key, transcript }))
    }

    fn give(&self, link: &Link, side: u8) -> io::Result<()> {
        (&*link.0)
            .write_all(hmac::sign(&self.key, &[&self.transcript[..], &[side]].concat()).as_ref())
    }

    fn take(&self, link: &Link, side: u8) -> io::Result<()> {
        let (mut proof, refusal) =
            ([0; 32], || io::Error::other("it has another FRESHET_CLUSTER_SECRET"));
        match (&*link.0).read_exact(&mut proof) {
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Err(refusal()),
            read => read.and_then(|()| {
                hmac::verify(&self.key, &[&self.transcript[..], &[side]].concat(), &proof)
                    .map_err(|_| refusal())
            }),
        }
    }
}

fn client() -> Result<ClientConnection, rustls::Error> {
    let config = freshet_tls::unauthenticated_client(&[&rustls::version::TLS13])?;
    let nameless = ServerName::IpAddress(std::net::Ipv4Addr::UNSPECIFIED.into());
    ClientConnection::new(Arc::new(config), nameless)
}
