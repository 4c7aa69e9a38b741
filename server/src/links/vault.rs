//! Encrypts secrets and options, with a key that is kept apart from the log and the checkpoints.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use freshet_connectors::Options;
use freshet_sql::Catalog;
use freshet_sql::catalog::{LinkOption, Relation, RelationKind};
use freshet_types::{Error, Result, SqlState};
use parking_lot::Mutex;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;

pub(crate) const KEY_FILE: &str = "secret.key";
/// Shorter values would match by chance, and show where they did.
const MIN_REDACTED_BYTES: usize = 4;

type Key = [u8; 32];

pub(crate) struct Vault {
    folder: PathBuf,
    key: Mutex<Option<Key>>,
}

/// A link's options in the clear.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Opened {
    pub options: Options,
    secrets: Vec<String>,
}

impl Vault {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), key: Mutex::default() }
    }

    /// The file is made when something is first sealed.
    fn key(&self, may_create: bool) -> Result<Key> {
        let (mut known, path) = (self.key.lock(), self.folder.join(KEY_FILE));
        if let Some(key) = *known {
            return Ok(key);
        }
        let key = match fs::read(&path) {
            Err(cause) if may_create && cause.kind() == ErrorKind::NotFound => {
                let key = rand::random::<Key>();
                self.import(&key).map(|()| key)?
            }
            read => read.ok().and_then(|bytes| bytes.try_into().ok()).ok_or_else(unopenable)?,
        };
        Ok(*known.insert(key))
    }

    pub fn has_key(&self) -> bool {
        self.folder.join(KEY_FILE).exists()
    }

    pub fn export(&self) -> Result<Key> {
        self.key(true)
    }

    /// Writes the file, which only its owner may read.
    pub fn import(&self, key: &[u8]) -> Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(key).and_then(|()| draft.as_file().sync_all())?;
        draft.persist(self.folder.join(KEY_FILE)).map_err(|failure| failure.error)?;
        Ok(fs::File::open(&self.folder)?.sync_all()?)
    }

    fn cipher(&self, may_create: bool) -> Result<LessSafeKey> {
        UnboundKey::new(&CHACHA20_POLY1305, &self.key(may_create)?)
            .map(LessSafeKey::new)
            .map_err(Error::internal)
    }

    pub fn seal(&self, text: &str) -> Result<String> {
        let (nonce, mut bytes) = (rand::random::<[u8; NONCE_LEN]>(), text.as_bytes().to_vec());
        self.cipher(true)?
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes)
            .map_err(Error::internal)?;
        Ok(BASE64_STANDARD.encode([&nonce[..], &bytes].concat()))
    }

    pub fn open(&self, sealed: &str) -> Result<String> {
        let (cipher, mut bytes) =
            (self.cipher(false)?, BASE64_STANDARD.decode(sealed).map_err(|_| unopenable())?);
        let (nonce, body) = bytes.split_first_chunk_mut().ok_or_else(unopenable)?;
        let text = cipher.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), body);
        text.ok().and_then(|text| String::from_utf8(text.to_vec()).ok()).ok_or_else(unopenable)
    }

    /// A name for something upstream that differs from the one any other database would give it.
    pub fn name_for(&self, upstream: &str) -> Result<String> {
        let tag =
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.key(true)?), upstream.as_bytes());
        Ok(format!(
            "freshet_{:016x}",
            tag.as_ref().iter().take(8).fold(0, |name, byte| name << 8 | u64::from(*byte))
        ))
    }

    pub fn options(&self, relation: &Relation, catalog: &Catalog) -> Result<Opened> {
        let (link, mut opened) = (
            relation.link.as_ref().expect("a link"),
            Opened { options: Options::default(), secrets: Vec::new() },
        );
        opened.options.0.extend(
            (!link.connector.is_empty()).then(|| ("connector".to_owned(), link.connector.clone())),
        );
        for (name, option) in &link.options {
            let value = match option {
                LinkOption::Sealed(sealed) => self.open(sealed)?,
                LinkOption::Secret(oid) => match &catalog.relation(*oid).kind {
                    RelationKind::Secret(sealed) => {
                        opened.secrets.push_mut(self.open(sealed)?).clone()
                    }
                    _ => return Err(Error::internal("an option names what is not a secret")),
                },
            };
            opened.options.0.insert(name.clone(), value);
        }
        Ok(opened)
    }
}

fn unopenable() -> Error {
    let message = format!(
        "secrets cannot be read, since the data folder's {KEY_FILE} is missing or is another's"
    );
    Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
}

impl Opened {
    /// Connectors quote no credential, but a secret can stand for any option, and upstream can echo.
    pub fn redact(&self, error: Error) -> Error {
        let secrets = || self.secrets.iter().filter(|secret| secret.len() >= MIN_REDACTED_BYTES);
        let clean = |text: &str| {
            secrets().fold(text.to_owned(), |text, secret| text.replace(secret, "<secret>"))
        };
        let redacted = Error::new(error.code(), clean(error.message()));
        let redacted = error.detail().map(clean).into_iter().fold(redacted, Error::with_detail);
        let redacted = error.hint().map(clean).into_iter().fold(redacted, Error::with_hint);
        error.context().map(clean).into_iter().fold(redacted, Error::with_context)
    }
}
