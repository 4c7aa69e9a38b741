//! The named items that describe a checkpoint in sled.
//!
//! | Name | Contents |
//! |---|---|
//! | `position` | [`Position`], as JSON |
//! | `document/NAME` | The document |
//! | `index/ID` | The index's list of [`SavedRun`], as JSON |
//! | `run/NUMBER` | The bytes of a small run |

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::segments::Summary;

pub const POSITION: &str = "position";
pub const DOCUMENT: &str = "document/";
pub const INDEX: &str = "index/";

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Position {
    pub format_version: u32,
    pub commit: u64,
    /// The first log file that recovery needs.
    pub log_start: u64,
    pub next_run_number: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SavedRun {
    pub number: u64,
    pub schema_version: u32,
    /// Of the run's segment. With neither this nor the next, sled holds the run itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocks: Option<Summary>,
    /// The checksum of the trailer of a segment of format 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub segment: Option<u32>,
}

impl SavedRun {
    pub fn is_in_sled(&self) -> bool {
        self.blocks.is_none() && self.segment.is_none()
    }

    pub fn item_name(&self) -> String {
        format!("run/{:016x}", self.number)
    }
}

pub fn to_json(value: &impl Serialize) -> Arc<[u8]> {
    serde_json::to_vec(value).expect("manifests hold only numbers").into()
}
