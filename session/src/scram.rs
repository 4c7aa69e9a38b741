//! SCRAM-SHA-256 (RFC 5802 and 7677), with verifiers as PostgreSQL stores them.

use std::num::NonZeroU32;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use freshet_types::{Error, Result, SqlState};
use ring::{digest, hmac, pbkdf2};
use subtle::ConstantTimeEq;

pub const MECHANISM: &str = "SCRAM-SHA-256";
const ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();
/// A role may store a verifier of its own, and over HTTP the server does the iterations.
const MAX_ITERATIONS: u32 = 100_000;
const SALT_BYTES: usize = 16;

struct Verifier {
    iterations: u32,
    salt: Vec<u8>,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
}

/// A text that is a verifier already, as psql's `\password` sends, is kept.
pub fn make_verifier(password: &str) -> Result<String> {
    if Verifier::parse(password).is_some() {
        return Ok(password.to_owned());
    }
    if password.is_empty() {
        return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, "a password must not be empty"));
    }
    let salt = rand::random::<[u8; SALT_BYTES]>();
    let salted = salted(password, &salt, ITERATIONS);
    let [salt, stored_key, server_key] =
        [salt.to_vec(), hash(&sign(&salted, "Client Key")), sign(&salted, "Server Key")]
            .map(|part| BASE64.encode(part));
    Ok(format!("{MECHANISM}${ITERATIONS}:{salt}${stored_key}:{server_key}"))
}

/// For a password that came whole, as over HTTP.
pub fn fits(user: &str, verifier: Option<&str>, password: &str) -> bool {
    let Verifier { iterations, salt, stored_key, .. } = Verifier::of(user, verifier);
    NonZeroU32::new(iterations).filter(|it| it.get() <= MAX_ITERATIONS).is_some_and(|iterations| {
        hash(&sign(&salted(password, &salt, iterations), "Client Key")).ct_eq(&stored_key).into()
    })
}

fn salted(password: &str, salt: &[u8], iterations: NonZeroU32) -> [u8; digest::SHA256_OUTPUT_LEN] {
    let prepared = stringprep::saslprep(password).unwrap_or(password.into());
    let mut salted = [0; digest::SHA256_OUTPUT_LEN];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, iterations, salt, prepared.as_bytes(), &mut salted);
    salted
}

impl Verifier {
    fn of(user: &str, stored: Option<&str>) -> Self {
        stored.and_then(Self::parse).unwrap_or_else(|| Self::decoy(user))
    }

    fn parse(text: &str) -> Option<Self> {
        let parts: Vec<&str> = text.split(['$', ':']).collect();
        let [MECHANISM, iterations, salt, stored_key, server_key] = parts[..] else { return None };
        let [salt, stored_key, server_key] =
            [salt, stored_key, server_key].map(|part| BASE64.decode(part).ok());
        Some(Self {
            iterations: iterations.parse().ok()?,
            salt: salt?,
            stored_key: stored_key?,
            server_key: server_key?,
        })
    }

    /// One that no password fits, so that a client cannot tell which roles exist.
    fn decoy(user: &str) -> Self {
        static SECRET: LazyLock<[u8; 32]> = LazyLock::new(rand::random);
        let salt = sign(&*SECRET, user)[..SALT_BYTES].to_vec();
        Self { iterations: ITERATIONS.get(), salt, stored_key: Vec::new(), server_key: Vec::new() }
    }
}

/// The server's side, after the client's first message.
pub struct Exchange {
    verifier: Verifier,
    /// What the client's last message must start with.
    expected: String,
    transcript: String,
}

impl Exchange {
    /// Gives the challenge too. `None` for a malformed message.
    pub fn start(user: &str, verifier: Option<&str>, message: &str) -> Option<(Self, String)> {
        let verifier = Verifier::of(user, verifier);
        let (header, bare) =
            message.split_at_checked(3).filter(|(header, _)| matches!(*header, "n,," | "y,,"))?;
        let own = BASE64.encode(rand::random::<[u8; 18]>());
        let nonce = bare.split(',').nth(1).filter(|nonce| nonce.starts_with("r="))?;
        let challenge =
            format!("{nonce}{own},s={},i={}", BASE64.encode(&verifier.salt), verifier.iterations);
        let expected = format!("c={},{nonce}{own}", BASE64.encode(header));
        Some((Self { verifier, expected, transcript: format!("{bare},{challenge}") }, challenge))
    }

    /// The server's own proof, if the client's is right.
    pub fn finish(self, message: &str) -> Option<String> {
        let (head, proof) =
            message.rsplit_once(",p=").filter(|(head, _)| *head == self.expected)?;
        let (transcript, Verifier { stored_key, server_key, .. }) =
            (format!("{},{head}", self.transcript), &self.verifier);
        let client_key: Vec<u8> = BASE64
            .decode(proof)
            .ok()?
            .iter()
            .zip(sign(stored_key, &transcript))
            .map(|(a, b)| a ^ b)
            .collect();
        bool::from(hash(&client_key).ct_eq(stored_key))
            .then(|| format!("v={}", BASE64.encode(sign(server_key, &transcript))))
    }
}

fn sign(key: &[u8], text: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes()).as_ref().to_vec()
}

fn hash(bytes: &[u8]) -> Vec<u8> {
    digest::digest(&digest::SHA256, bytes).as_ref().to_vec()
}
