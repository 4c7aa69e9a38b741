//! What a place holds. This is a stored format.
//!
//! | Name | Contents |
//! |---|---|
//! | `freshet.json` | The [`Head`] |
//! | `CHAIN.N.run` | A part of a large run or of a checkpoint's description, then its CRC-32 |
//! | `CHAIN.N.log` | A part of the log, then its CRC-32. A record is its commit, its length and its body |
//!
//! A checkpoint is described by two records. The first has its documents and small runs, and the
//! second one document, which lists its [`LargeRun`]s.

use std::ops::Range;

use freshet_types::{Error, Result, SqlState};
use serde::{Deserialize, Serialize};

use super::Place;
use crate::encoding::{take_bytes, take_u64};
use crate::folder::READABLE_FORMATS;
use crate::{Identity, Record};

pub const HEAD: &str = "freshet.json";
pub const OBJECT_BYTES: usize = 8 << 20;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub format: u32,
    /// The folder that may write here, and the process that does.
    pub identity: Identity,
    pub writer: u64,
    /// Differs at each claim, so that no swap from before it can succeed.
    pub claim: u64,
    pub contents: Option<Contents>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    pub commit: u64,
    pub checkpoint: Objects,
    /// It may begin with records that the checkpoint covers.
    pub log: Objects,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Run,
    Log,
}

/// Bytes in consecutive objects. Each claim names its objects by a chain of its own.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Objects {
    pub chain: u64,
    pub kind: Kind,
    pub numbers: Range<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LargeRun {
    pub index: String,
    pub schema_version: u32,
    pub hash: String,
    #[serde(rename = "pieces")]
    pub objects: Objects,
}

impl Head {
    /// With its bytes.
    pub fn read(place: &mut dyn Place) -> Result<Option<(Self, Vec<u8>)>> {
        let Some(bytes) = place.get(HEAD)? else { return Ok(None) };
        let json: serde_json::Value = serde_json::from_slice(&bytes).map_err(|_| damaged(HEAD))?;
        let is_readable = |format| READABLE_FORMATS.map(u64::from).any(|known| known == format);
        if json["format"].as_u64().is_some_and(|format| !is_readable(format)) {
            return Err(Error::unsupported(format!("a copy in storage format {}", json["format"])));
        }
        Ok(Some((serde_json::from_slice(&bytes).map_err(|_| damaged(HEAD))?, bytes)))
    }
}

impl Objects {
    pub fn name(&self, number: u64) -> String {
        let extension = if self.kind == Kind::Run { "run" } else { "log" };
        format!("{:016x}.{number}.{extension}", self.chain)
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        self.numbers.clone().map(|number| self.name(number))
    }

    /// A place may hold other things too, which must be left alone.
    pub fn is_name(name: &str) -> bool {
        matches!(name.split('.').collect::<Vec<_>>()[..], [chain, number, "run" | "log"]
            if chain.len() == 16 && u64::from_str_radix(chain, 16).is_ok() && number.parse::<u64>().is_ok())
    }

    pub fn push(&mut self, place: &mut dyn Place, object: &[u8]) -> Result<()> {
        let sealed = [object, &crc32fast::hash(object).to_le_bytes()].concat();
        place.put(&self.name(self.numbers.end), &sealed).map(|()| self.numbers.end += 1)
    }

    pub fn push_records(&mut self, place: &mut dyn Place, records: &[Record]) -> Result<()> {
        let (mut object, mut pushed) = (Vec::new(), Ok(()));
        let mut write = |mut bytes: &[u8]| {
            while !bytes.is_empty() && pushed.is_ok() {
                object.extend(
                    bytes
                        .split_off(..bytes.len().min(OBJECT_BYTES - object.len()))
                        .unwrap_or_default(),
                );
                if object.len() == OBJECT_BYTES {
                    pushed = self.push(place, &std::mem::take(&mut object));
                }
            }
        };
        for record in records {
            write(&[record.commit.to_le_bytes(), record.body_bytes().to_le_bytes()].concat());
            record.write_body(&mut write);
        }
        pushed.and_then(|()| if object.is_empty() { Ok(()) } else { self.push(place, &object) })
    }

    pub fn read(&self, place: &mut dyn Place) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for name in self.names() {
            let sealed = place.get(&name)?.unwrap_or_default();
            let is_sound = |(object, checksum): &(&[u8], &[u8; 4])| {
                crc32fast::hash(object).to_le_bytes() == **checksum
            };
            bytes.extend(
                sealed.split_last_chunk().filter(is_sound).ok_or_else(|| damaged(&name))?.0,
            );
        }
        Ok(bytes)
    }

    pub fn read_records(&self, place: &mut dyn Place) -> Result<Vec<Record>> {
        let bytes = self.read(place)?;
        let (input, mut records) = (&mut bytes.as_slice(), Vec::new());
        while !input.is_empty() {
            let record =
                take_u64(input).and_then(|commit| Record::read_body(commit, take_bytes(input)?));
            records.push(record.ok_or_else(|| self.damaged())?);
        }
        Ok(records)
    }

    /// As the objects of a checkpoint's description.
    pub fn read_description(&self, place: &mut dyn Place) -> Result<(Record, Vec<LargeRun>)> {
        let [small, list] =
            <[Record; 2]>::try_from(self.read_records(place)?).map_err(|_| self.damaged())?;
        let list = list
            .documents
            .first()
            .and_then(|(_, json)| serde_json::from_slice(json.as_ref()?).ok());
        Ok((small, list.ok_or_else(|| self.damaged())?))
    }

    pub fn damaged(&self) -> Error {
        damaged(&self.name(self.numbers.start))
    }
}

pub fn damaged(name: &str) -> Error {
    Error::new(SqlState::DATA_CORRUPTED, format!("\"{name}\" of the copy is missing or damaged"))
}
