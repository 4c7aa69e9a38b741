//! Collections of files: a folder, a bucket, a Drive. Each lists and opens; [`tracker`] does the rest.

mod bucket;
mod drive;
mod folder;
mod listing;
mod pattern;
mod sink;
mod tracker;
mod undo;
mod writers;

pub use bucket::Bucket;
pub use drive::Drive;
pub use folder::Folder;
use freshet_types::{Error, SqlState};
pub use sink::FolderSink;

/// A declared column of this name gets each row's file.
pub const PATH_FIELD: &str = "_path";

/// The code of a file that is listed, and that its store refuses to give.
const WITHHELD: SqlState = SqlState::new("55A03");

/// Marks a refusal as saying nothing of the file's contents, since it can end while they stay.
fn withheld(path: &str, error: Error) -> Error {
    if crate::stops_source(&error) {
        return error;
    }
    Error::new(WITHHELD, format!("cannot fetch {path}: {}", error.message()))
}
