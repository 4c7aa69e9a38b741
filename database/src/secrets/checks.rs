//! Whether the keys open a database's secrets, and what a start, a repair or a restore does if not.
//!
//! A key has no checksum: the right one is the one that opens what the catalog has sealed.

use std::collections::BTreeSet;

use freshet_sql::Catalog;
use freshet_sql::catalog::{LinkOption, Relation, RelationKind};
use freshet_types::{Error, Result, SqlState};

use super::Vault;
use super::keys::{KEY_FILE, KEY_VARIABLE, Key, KeyFile};

/// Each sealed value of a catalog, with the object that has it.
fn sealed_values(catalog: &Catalog) -> Vec<(&Relation, &str)> {
    let mut values = Vec::new();
    for relation in catalog.relations() {
        if let RelationKind::Secret(sealed) = &relation.kind {
            values.push((&**relation, sealed.as_str()));
        }
        for option in relation.link.iter().flat_map(|link| link.options.values()) {
            if let LinkOption::Sealed(sealed) = option {
                values.push((&**relation, sealed.as_str()));
            }
        }
    }
    values
}

fn opens_any(key: Option<Key>, catalog: &Catalog) -> bool {
    key.is_some_and(|key| sealed_values(catalog).iter().any(|(_, it)| key.open(it).is_some()))
}

/// The objects that have a value which none of these keys opens, as a list for a message.
fn unreadable(keys: &[Key], catalog: &Catalog) -> Option<String> {
    let mut names = BTreeSet::new();
    for (relation, sealed) in sealed_values(catalog) {
        if keys.iter().all(|key| key.open(sealed).is_none()) {
            names.insert(catalog.describe(relation.oid));
        }
    }
    (!names.is_empty()).then(|| Vec::from_iter(names).join(", "))
}

impl Vault {
    /// What is wrong with the key file, whether or not the variable makes up for it.
    pub fn damage(&self, catalog: &Catalog) -> Result<Option<Error>> {
        let file = self.keys.file()?;
        let needy = unreadable(file.key().as_slice(), catalog);
        let how = match file {
            KeyFile::Malformed => "it does not hold a key",
            _ if needy.is_none() || self.keys.is_external() => return Ok(None),
            KeyFile::Missing => "it is missing",
            KeyFile::Holds(_) => "it has changed, or is another folder's",
        };
        let needy = needy.map(|names| format!(" (needed by {names})")).unwrap_or_default();
        let message = format!("\"{}\" is damaged: {how}{needy}", self.keys.path().display());
        Ok(Some(Error::new(SqlState::DATA_CORRUPTED, message).with_hint(format!(
            "Run freshet repair with the key in {KEY_VARIABLE}. If the key is lost, run freshet \
             repair --accept-data-loss, and set the secrets again."
        ))))
    }

    /// Logs the objects that wait for a key.
    pub fn warn_of_unreadable(&self, catalog: &Catalog) -> Result<()> {
        if let Some(names) = unreadable(&self.keys.all()?, catalog) {
            tracing::warn!(
                "no key opens the secrets of {names}, so what uses them waits. Start with the key \
                 in {KEY_VARIABLE}, or set them again"
            );
        }
        Ok(())
    }

    /// For whoever makes a backup or a remote copy, unless they have supplied the key themselves.
    pub fn warn_that_copies_lack_key(&self, catalog: &Catalog) {
        if self.keys.supplied.is_none() && !sealed_values(catalog).is_empty() {
            tracing::warn!(
                "the copy does not hold the key to the secrets. Keep what freshet secret-key \
                 prints, and restore with it in {KEY_VARIABLE}"
            );
        }
    }

    /// Reports on the keys when a server starts. Only a variable that contradicts a sound key file
    /// stops it, since the operator would take backups to be restorable with that variable.
    pub fn check_at_start(&self, catalog: &Catalog) -> Result<()> {
        let (file, supplied) = (self.keys.file()?, self.keys.supplied);
        if supplied.is_some() && opens_any(file.key(), catalog) && !opens_any(supplied, catalog) {
            let message = format!("{KEY_VARIABLE} is not the key of this database's secrets");
            return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
                .with_hint("Unset it, or give it what freshet secret-key prints."));
        }
        let damage = self.damage(catalog)?;
        if supplied.is_some() && supplied != file.key() {
            if damage.is_none() || file == KeyFile::Missing {
                self.keys.set_external(true)?;
            }
        } else if file.key().is_some_and(|key| unreadable(&[key], catalog).is_none()) {
            self.keys.set_external(false)?;
        }
        if let Some(damage) = self.damage(catalog)? {
            tracing::error!("{}. {}", damage.message(), damage.hint().unwrap_or_default());
        }
        self.warn_of_unreadable(catalog)
    }

    /// Writes a damaged key file anew from the variable, or else gives up what it sealed.
    pub fn repair(&mut self, catalog: &Catalog, accepts_loss: bool) -> Result<()> {
        let Some(damage) = self.damage(catalog)? else { return Ok(()) };
        if opens_any(self.keys.supplied, catalog) {
            tracing::info!("rebuilding from {KEY_VARIABLE}: {}", damage.message());
            return self.keep_supplied_key(catalog);
        }
        if accepts_loss || sealed_values(catalog).is_empty() {
            tracing::warn!("giving up the key: {}", damage.message());
            self.keys.set_external(true)?;
            if !opens_any(self.keys.file()?.key(), catalog) {
                self.keys.set_file_aside()?;
                *self = Self::new(&self.keys.folder)?;
            }
        }
        Ok(())
    }

    /// Writes the variable's key to the file, if it is this database's and the file's is not.
    pub fn keep_supplied_key(&self, catalog: &Catalog) -> Result<()> {
        if let Some(key) = self.keys.supplied
            && opens_any(Some(key), catalog)
            && !opens_any(self.keys.file()?.key(), catalog)
        {
            self.keys.store(key)?;
        }
        self.note_lacking_key(catalog)
    }

    /// Notes that a folder which was filled from a copy lacks the key, and has not lost it.
    pub fn note_lacking_key(&self, catalog: &Catalog) -> Result<()> {
        self.keys.set_external(unreadable(self.keys.file()?.key().as_slice(), catalog).is_some())
    }

    /// Takes the key that a copy of format 1 carries.
    pub fn import(&self, key: &[u8]) -> Result<()> {
        let damaged = || Error::new(SqlState::DATA_CORRUPTED, "the copy's key is damaged");
        self.keys.store(Key::from_bytes(key).ok_or_else(damaged)?)
    }

    /// The key to keep, as the variable takes it.
    pub fn export(&self, catalog: &Catalog) -> Result<String> {
        let (keys, has_secrets) = (self.keys.all()?, !sealed_values(catalog).is_empty());
        if let Some(key) = keys.iter().find(|key| !has_secrets || opens_any(Some(**key), catalog)) {
            if let Some(names) = unreadable(&[*key], catalog) {
                tracing::warn!("this key does not open the secrets of {names}");
            }
            return Ok(key.to_hex());
        }
        let message = if has_secrets {
            format!("neither {KEY_FILE} nor {KEY_VARIABLE} has the key of this database's secrets")
        } else {
            "the database has no secrets, and so no key yet".to_owned()
        };
        Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message))
    }
}
