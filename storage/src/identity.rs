//! The random number by which a copy knows the data folder that it belongs to.

use std::fs;
use std::path::Path;

use freshet_types::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::failure::{Doing, damaged};
use crate::files::{self, Disk, if_found};

const IDENTITY: &str = "identity";

/// Tells a data folder from all others, even from one that was restored from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity(u64);

impl Identity {
    /// It is made when it is first asked for.
    pub fn of(folder: &Path) -> Result<Self> {
        static MAKING: Mutex<()> = Mutex::new(());
        let (_alone, path) = (MAKING.lock(), folder.join(IDENTITY));
        if let Some(text) = if_found(fs::read_to_string(&path)).doing("read", &path)? {
            return text
                .trim()
                .parse()
                .map(Self)
                .map_err(|_| damaged(&path, "it does not hold a number"));
        }
        let number = rand::random();
        files::replace(&Disk, folder, IDENTITY, format!("{number}\n").as_bytes())
            .doing("write", &path)?;
        Ok(Self(number))
    }

    pub fn to_bytes(self) -> [u8; 8] {
        self.0.to_le_bytes()
    }

    /// A backup must not be taken for the copy that a running server keeps.
    #[must_use]
    pub fn for_backups(self) -> Self {
        Self(!self.0)
    }
}
