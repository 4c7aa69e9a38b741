//! Keeps other users of the machine out of a data folder.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use freshet_types::{Error, Result, SqlState};

use crate::failure::Doing;

const GROUP: u32 = 0o070;
const OTHERS: u32 = 0o007;
const STICKY: u32 = 0o1000;

/// Gives the folder mode 0700. If it cannot have that, as a volume that belongs to root cannot, it
/// is refused unless it is open to its group alone.
pub fn make_private(folder: &Path) -> Result<()> {
    let metadata = fs::metadata(folder).doing("open", folder)?;
    if metadata.mode() & (GROUP | OTHERS) == 0 {
        return Ok(());
    }
    let changed = if is_shared(folder, &metadata).doing("list", folder)? {
        Err(io::Error::other("other programs share it"))
    } else {
        fs::set_permissions(folder, Permissions::from_mode(0o700))
    };
    let Err(cause) = changed else { return Ok(()) };
    let message = format!("cannot give data folder \"{}\" mode 0700: {cause}", folder.display());
    if metadata.mode() & OTHERS == 0 {
        tracing::warn!("{message}. The members of its group can read the database");
        return Ok(());
    }
    Err(Error::new(SqlState::INSUFFICIENT_PRIVILEGE, message)
        .with_hint("Anybody could read the database there. Use a folder inside it."))
}

/// Whether it is a folder like `/tmp`, which root could close, but must not.
fn is_shared(folder: &Path, metadata: &fs::Metadata) -> io::Result<bool> {
    if metadata.mode() & STICKY == 0 {
        return Ok(false);
    }
    let is_anothers =
        |entry: fs::DirEntry| entry.metadata().is_ok_and(|it| it.uid() != metadata.uid());
    Ok(fs::canonicalize(std::env::temp_dir()).ok() == Some(fs::canonicalize(folder)?)
        || fs::read_dir(folder)?.flatten().any(is_anothers))
}
