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
pub use sink::FolderSink;

/// A declared column of this name gets each row's file.
pub const PATH_FIELD: &str = "_path";
