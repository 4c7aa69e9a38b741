//! The documents that sources and sinks commit. This is a stored format.
//!
//! | Name | Contents |
//! |---|---|
//! | `link/OID/at/NAME` | One of a source's positions |
//! | `link/OID/version` | The schema version that those were saved under |
//! | `link/OID/sent` | The last commit that a sink has delivered |
//! | `link/OID/bookmark` | The sink's own number for that delivery |
//! | `link/OID/partial` | The last event that has arrived of a delivery that is not complete |
//! | `link/OID/catch_up` | A commit. The sink must send all the rows that its relation has then, or later |
//! | `link/OID/epoch/COMMIT` | The epoch of the sink's events from this commit on |
//! | `link/rewind` | A [`Rewind`](super::Rewind), until the next start has paused the sources and sinks |
//! | `link/group/NAME` | The sealed options with which to clean up after a group of sources |

use freshet_sql::catalog::Oid;

const PREFIX: &str = "link/";

/// The names of one relation's documents.
#[derive(Clone, Copy)]
pub struct Note(pub Oid);

impl Note {
    pub const GROUPS: &str = "link/group/";
    pub const REWIND: &str = "link/rewind";

    pub fn all(self) -> String {
        format!("{PREFIX}{}/", self.0)
    }

    pub fn position(self, name: &str) -> String {
        format!("{}at/{name}", self.all())
    }

    pub fn version(self) -> String {
        self.all() + "version"
    }

    pub fn sent(self) -> String {
        self.all() + "sent"
    }

    pub fn bookmark(self) -> String {
        self.all() + "bookmark"
    }

    pub fn partial(self) -> String {
        self.all() + "partial"
    }

    pub fn catch_up(self) -> String {
        self.all() + "catch_up"
    }

    /// What the names of a sink's epochs begin with.
    pub fn epochs(self) -> String {
        self.all() + "epoch/"
    }
}
