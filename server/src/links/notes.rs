//! The documents that sources and sinks commit. This is a stored format.
//!
//! | Name | Contents |
//! |---|---|
//! | `link/OID/at/NAME` | One of a source's positions |
//! | `link/OID/version` | The schema version that those were saved under |
//! | `link/OID/sent` | The last commit that a sink has delivered |
//! | `link/OID/rewound` | The commit that the database went back to, until the sink has reached its destination |
//! | `link/rewind` | A [`Rewind`](super::Rewind), until the next start has paused the sources and sinks |
//! | `link/group/NAME` | The sealed options with which to clean up after a group of sources |

use freshet_sql::catalog::Oid;

const PREFIX: &str = "link/";

pub(crate) fn is_note(name: &str) -> bool {
    name.starts_with(PREFIX)
}

/// The names of one relation's documents.
#[derive(Clone, Copy)]
pub(crate) struct Note(pub Oid);

impl Note {
    pub const GROUPS: &str = "link/group/";
    pub const REWIND: &str = "link/rewind";

    pub fn all(self) -> String {
        format!("{PREFIX}{}/", self.0)
    }

    pub(super) fn position(self, name: &str) -> String {
        format!("{}at/{name}", self.all())
    }

    pub(super) fn version(self) -> String {
        self.all() + "version"
    }

    pub(super) fn sent(self) -> String {
        self.all() + "sent"
    }

    pub(super) fn rewound(self) -> String {
        self.all() + "rewound"
    }
}
