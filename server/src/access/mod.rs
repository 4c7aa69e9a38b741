//! Who may connect, over SQL or HTTP.
//!
//! A client beyond loopback needs TLS and its role's password. One on loopback needs the password
//! too, unless the first superuser has none. Then the operating-system user who runs the server,
//! and root, are let in as any role, and others only as a role that has a password of its own.

mod certificate;
mod peer_user;

use std::net::{SocketAddr, TcpStream};

pub use certificate::Tls;
use freshet_session::scram;
use freshet_types::{Error, Result, SqlState};
use rand::distr::{Alphanumeric, SampleString};

use crate::Session;

const PASSWORD_CHARACTERS: usize = 24;
/// A client chooses the name, and with it the length of the reason.
const MAX_LOGGED_BYTES: usize = 200;

/// How a server treats the clients of its ports.
#[derive(Clone)]
pub struct Access {
    pub(crate) tls: Option<Tls>,
    allows_plain_text: bool,
    temporary: Option<TemporaryPassword>,
}

/// Stands in for the question of who owns a socket, on a system that cannot answer it.
#[derive(Clone)]
struct TemporaryPassword {
    text: String,
    verifier: String,
}

/// What a client must show to be let in.
pub(crate) enum Proof {
    Nothing,
    /// The password of this verifier. Without one no password fits, which the client is not told.
    Password(Option<String>),
}

impl Access {
    /// Without `tls`, clients beyond loopback are refused unless plain text is allowed.
    pub fn new(tls: Option<Tls>, allows_plain_text: bool) -> Result<Self> {
        let mut temporary = None;
        if !peer_user::is_available() {
            let text = Alphanumeric.sample_string(&mut rand::rng(), PASSWORD_CHARACTERS);
            temporary = Some(TemporaryPassword { verifier: scram::make_verifier(&text)?, text });
        }
        Ok(Self { tls, allows_plain_text, temporary })
    }

    /// The password that this process accepts on loopback while the first superuser has none. There
    /// is one only if the system cannot say which user a connection comes from.
    pub fn temporary_password(&self) -> Option<&str> {
        self.temporary.as_ref().map(|password| password.text.as_str())
    }

    /// Refuses a client that came in plain text and may not.
    pub(crate) fn check_transport(&self, client: SocketAddr, is_encrypted: bool) -> Result<()> {
        if is_encrypted || self.allows_plain_text || is_loopback(client) {
            return Ok(());
        }
        Err(refusal("a connection from beyond loopback needs TLS").with_hint(
            "Connect with sslmode=require, or with https://. Behind a proxy that has done the TLS, \
             start Freshet with --plain-text.",
        ))
    }

    /// What the client of `stream` must show to get this session, or why nothing would do.
    pub(crate) fn proof(&self, stream: &TcpStream, session: &Session) -> Result<Proof> {
        let verifier = session.named_role().and_then(|role| role.verifier);
        if session.database().has_password() || !is_loopback(stream.peer_addr()?) {
            return Ok(Proof::Password(verifier));
        }
        if let Some(temporary) = &self.temporary {
            return Ok(Proof::Password(verifier.or_else(|| Some(temporary.verifier.clone()))));
        }
        if peer_user::is_trusted(stream) {
            return Ok(Proof::Nothing);
        }
        if verifier.is_some() {
            return Ok(Proof::Password(verifier));
        }
        Err(refusal(
            "no password is set, so only the operating-system user who runs Freshet, and root, \
             may connect",
        )
        .with_hint(
            "To let others in, start Freshet with FRESHET_PASSWORD set, or have that user run \
             ALTER ROLE freshet PASSWORD '...'.",
        ))
    }
}

/// A socket for IPv6 gives an IPv4 client a mapped address.
pub(crate) fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

/// What the client chose goes into fields, which the log quotes and escapes.
pub(crate) fn log_failure(protocol: &str, client: SocketAddr, user: Option<&str>, reason: &str) {
    fn cut(text: &str) -> &str {
        &text[..text.floor_char_boundary(MAX_LOGGED_BYTES)]
    }
    tracing::warn!(
        protocol,
        client = client.ip().to_canonical().to_string(),
        user = user.map(cut),
        reason = cut(reason),
        "login failed"
    );
}

fn refusal(message: &str) -> Error {
    Error::new(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, message)
}
