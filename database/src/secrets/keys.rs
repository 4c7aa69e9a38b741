//! The keys that seal secrets: one in the data folder's `secret.key`, and one in a variable.
//!
//! Neither is ever in a backup or a remote copy. A server never writes the variable's key to disk.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use freshet_types::{Error, Result, SqlState};
use parking_lot::Mutex;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::{digest, hmac};

pub const KEY_FILE: &str = "secret.key";
pub(crate) const KEY_VARIABLE: &str = "FRESHET_SECRET_KEY";
/// An empty file, which says that `secret.key` is not expected to open every secret.
const EXTERNAL_FILE: &str = "secret.external";
const KEY_BYTES: usize = 32;
const MIN_VARIABLE_BYTES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key([u8; KEY_BYTES]);

impl Key {
    /// Takes 64 hexadecimal digits as they are, and hashes any other text.
    fn parse(text: &str) -> Self {
        let is_hex = text.len() == 2 * KEY_BYTES && text.bytes().all(|it| it.is_ascii_hexdigit());
        let hash = digest::digest(&digest::SHA256, text.as_bytes());
        Self(std::array::from_fn(|at| {
            if is_hex {
                u8::from_str_radix(&text[2 * at..][..2], 16).expect("two digits")
            } else {
                hash.as_ref()[at]
            }
        }))
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self)
    }

    pub fn to_hex(self) -> String {
        self.0.map(|byte| format!("{byte:02x}")).concat()
    }

    fn cipher(self) -> LessSafeKey {
        LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, &self.0).expect("its length fits"))
    }

    pub fn seal(self, text: &str) -> Result<String> {
        let (nonce, mut bytes) = (rand::random::<[u8; NONCE_LEN]>(), text.as_bytes().to_vec());
        self.cipher()
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes)
            .map_err(Error::internal)?;
        Ok(BASE64_STANDARD.encode([&nonce[..], &bytes].concat()))
    }

    /// `None` if another key sealed it.
    pub fn open(self, sealed: &str) -> Option<String> {
        let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, body) = bytes.split_first_chunk_mut()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let text = self.cipher().open_in_place(nonce, Aad::empty(), body).ok()?;
        String::from_utf8(text.to_vec()).ok()
    }

    pub fn sign(self, text: &str) -> hmac::Tag {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), text.as_bytes())
    }
}

/// What `secret.key` holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyFile {
    Missing,
    Malformed,
    Holds(Key),
}

impl KeyFile {
    pub fn key(self) -> Option<Key> {
        if let Self::Holds(key) = self { Some(key) } else { None }
    }
}

pub struct Keys {
    pub folder: PathBuf,
    /// The variable's.
    pub supplied: Option<Key>,
    /// The file's, once it has been found.
    stored: Mutex<Option<Key>>,
}

impl Keys {
    pub fn new(folder: &Path) -> Result<Self> {
        let text = std::env::var_os(KEY_VARIABLE).unwrap_or_default();
        let supplied = match text.to_str().map(str::trim) {
            Some("") => None,
            Some(text) if text.len() >= MIN_VARIABLE_BYTES => Some(Key::parse(text)),
            _ => {
                let message =
                    format!("{KEY_VARIABLE} must have at least {MIN_VARIABLE_BYTES} characters");
                return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message).with_hint(
                    "Give it what freshet secret-key prints, or for a new database what \
                     openssl rand -hex 32 does.",
                ));
            }
        };
        Ok(Self { folder: folder.to_owned(), supplied, stored: Mutex::default() })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(KEY_FILE)
    }

    pub fn file(&self) -> Result<KeyFile> {
        self.read_file(&mut self.stored.lock())
    }

    fn read_file(&self, stored: &mut Option<Key>) -> Result<KeyFile> {
        if stored.is_none() {
            *stored = match fs::read(self.path()) {
                Ok(bytes) => Key::from_bytes(&bytes),
                Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(KeyFile::Missing),
                Err(cause) => {
                    let message = format!("could not read \"{}\": {cause}", self.path().display());
                    return Err(Error::new(SqlState::IO_ERROR, message));
                }
            };
        }
        Ok(stored.map_or(KeyFile::Malformed, KeyFile::Holds))
    }

    /// Those that may open a secret.
    pub fn all(&self) -> Result<Vec<Key>> {
        Ok(self.supplied.into_iter().chain(self.file()?.key()).collect())
    }

    /// The one that seals. If there is none yet, the file is made.
    pub fn sealing(&self) -> Result<Key> {
        let mut stored = self.stored.lock();
        if let Some(key) = self.supplied.or(self.read_file(&mut stored)?.key()) {
            return Ok(key);
        }
        let key = Key(rand::random());
        self.write_file(key)?;
        tracing::warn!(
            "made \"{}\", which no backup or remote copy holds. Keep what freshet secret-key prints",
            self.path().display()
        );
        Ok(*stored.insert(key))
    }

    pub fn store(&self, key: Key) -> Result<()> {
        let mut stored = self.stored.lock();
        self.write_file(key).map(|()| *stored = Some(key))
    }

    /// Only its owner may read the file.
    fn write_file(&self, key: Key) -> Result<()> {
        if fs::read(self.path()).is_ok_and(|bytes| bytes == key.0) {
            return Ok(());
        }
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(&key.0).and_then(|()| draft.as_file().sync_all())?;
        self.set_file_aside()?;
        draft.persist(self.path()).map_err(|failure| failure.error)?;
        Ok(fs::File::open(&self.folder)?.sync_all()?)
    }

    /// The file is not removed, as it may be the only key of another database.
    pub fn set_file_aside(&self) -> Result<()> {
        if self.path().exists() {
            fs::rename(self.path(), self.path().with_extension("damaged"))?;
        }
        Ok(())
    }

    /// Whether the folder is known not to hold the key of some secrets, so that this is no damage.
    pub fn is_external(&self) -> bool {
        self.folder.join(EXTERNAL_FILE).exists()
    }

    pub fn set_external(&self, is_external: bool) -> Result<()> {
        let path = self.folder.join(EXTERNAL_FILE);
        match (self.is_external(), is_external) {
            (false, true) => fs::write(path, "")?,
            (true, false) => fs::remove_file(path)?,
            _ => return Ok(()),
        }
        Ok(fs::File::open(&self.folder)?.sync_all()?)
    }
}
