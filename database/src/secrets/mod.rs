//! Seals and opens secrets and options, with a key that is kept apart from the log and the checkpoints.

mod checks;
mod keys;

use std::path::Path;

use freshet_connectors::Options;
use freshet_sql::Catalog;
use freshet_sql::catalog::{LinkOption, Relation, RelationKind};
use freshet_types::{Error, Result, SqlState};
pub use keys::KEY_FILE;
use keys::{KEY_VARIABLE, Keys};
use ring::hmac;

/// Shorter values would match by chance, and show where they did.
const MIN_REDACTED_BYTES: usize = 4;

pub struct Vault {
    pub(crate) keys: Keys,
}

/// A link's options in the clear.
#[derive(Clone, PartialEq, Eq)]
pub struct Opened {
    pub options: Options,
    secrets: Vec<String>,
}

impl Vault {
    pub fn new(folder: &Path) -> Result<Self> {
        Ok(Self { keys: Keys::new(folder)? })
    }

    pub fn seal(&self, text: &str) -> Result<String> {
        self.keys.sealing()?.seal(text)
    }

    /// `None` if its key is not at hand.
    pub fn open(&self, sealed: &str) -> Result<Option<String>> {
        Ok(self.keys.all()?.into_iter().find_map(|key| key.open(sealed)))
    }

    /// Seals under the supplied key what only the file's key opens, so that one key opens all.
    pub(crate) fn reseal(&self, sealed: &str) -> Result<Option<String>> {
        match self.keys.supplied {
            Some(key) if key.open(sealed).is_none() => {
                self.open(sealed)?.map(|text| key.seal(&text)).transpose()
            }
            _ => Ok(None),
        }
    }

    pub fn options(&self, relation: &Relation, catalog: &Catalog) -> Result<Opened> {
        let link = relation.link.as_ref().expect("a link");
        let mut opened = Opened { options: Options::default(), secrets: Vec::new() };
        if !link.connector.is_empty() {
            opened.options.0.insert("connector".to_owned(), link.connector.clone());
        }
        let mut awaited = Vec::new();
        for (name, option) in &link.options {
            let value = match option {
                LinkOption::Plain(value) => Some(value.clone()),
                LinkOption::Sealed(sealed) => self.open(sealed)?,
                LinkOption::Secret(oid) => match &catalog.relation(*oid).kind {
                    RelationKind::Secret(sealed) => {
                        self.open(sealed)?.inspect(|secret| opened.secrets.push(secret.clone()))
                    }
                    _ => return Err(Error::internal("an option names what is not a secret")),
                },
            };
            match (value, option) {
                (Some(value), _) => _ = opened.options.0.insert(name.clone(), value),
                (None, LinkOption::Secret(oid)) => awaited.push(catalog.describe(*oid)),
                (None, _) => awaited.push(format!("option {name}")),
            }
        }
        if awaited.is_empty() {
            return Ok(opened);
        }
        let message = format!(
            "{} is waiting for the key that opens {}",
            catalog.describe(relation.oid),
            awaited.join(" and ")
        );
        Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message).with_hint(format!(
            "Start Freshet with the key in {KEY_VARIABLE}, or give the values again with ALTER."
        )))
    }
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

/// The name that a key gives to the group of sources that follow an upstream database.
pub(crate) fn group_name(tag: hmac::Tag) -> String {
    let number = u64::from_be_bytes(*tag.as_ref().first_chunk().expect("it has 32 bytes"));
    format!("freshet_{number:016x}")
}
