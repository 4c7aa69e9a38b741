//! The segments of format 1, which are [plain] files. The first checkpoint writes them anew.

use freshet_types::Result;

use super::manifest::SavedRun;
use crate::failure::{Doing, damaged};
use crate::files::{FileSystem, if_found};
use crate::plain;
use crate::run::Run;
use crate::segments::{Segments, Summary};

/// Stands for the file as one of today's, which fails its checksum whenever it is read.
pub fn unreadable() -> Summary {
    let mut summary =
        Summary { entries: 1, bytes: usize::from(u16::MAX) + 2, ..Summary::default() };
    (summary.ends[1], summary.top.checksum) = (u64::MAX, 1);
    summary
}

/// `None` if the file is damaged, which must fail only those who need it.
pub fn read(files: &dyn FileSystem, segments: &Segments, saved: &SavedRun) -> Result<Option<Run>> {
    let path = segments.path(saved.number);
    let bytes = if_found(files.read(&path)).doing("read", &path)?;
    let bytes = bytes.ok_or_else(|| damaged(&path, "it is missing"));
    let damage = match bytes.and_then(|bytes| plain::parse(bytes, &path)) {
        Ok((run, checksum)) if Some(checksum) == saved.segment => return Ok(Some(run)),
        Ok(_) => damaged(&path, "its trailer is not the one that the checkpoint names"),
        Err(damage) => damage,
    };
    tracing::error!("{}", damage.message());
    Ok(None)
}
