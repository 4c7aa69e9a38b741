//! The file operations that the log, segments and anchor need, as a trait that tests can fail.

use std::fs;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

pub trait FileSystem: Send + Sync {
    /// Opens a file for writing. It is created if missing, and keeps its contents otherwise.
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>>;
    fn open_to_read(&self, path: &Path) -> io::Result<Box<dyn File>>;
    fn read(&self, path: &Path) -> io::Result<Vec<u8>>;
    /// The names in a folder, in any order.
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes creations, renames and removals in a folder survive a power cut.
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;
}

pub trait File: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    /// Fills all of `bytes`.
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Makes the contents and size survive a power cut.
    fn sync(&self) -> io::Result<()>;
}

/// The operating system's files.
pub struct Disk;

impl FileSystem for Disk {
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(fs::File::options().write(true).create(true).truncate(false).open(path)?))
    }

    fn open_to_read(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(fs::File::open(path)?))
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(folder)?.map(|entry| entry.map(name)).collect()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        fs::File::open(folder)?.sync_all()
    }
}

impl File for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(bytes, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}

/// Gives a file new contents, durably: a crash leaves the old ones or the new.
pub fn replace(files: &dyn FileSystem, folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    let draft = folder.join(format!("{name}.new"));
    let file = files.open(&draft)?;
    file.truncate(0)?;
    file.write_at(bytes, 0)?;
    file.sync()?;
    files.rename(&draft, &folder.join(name))?;
    files.sync_folder(folder)
}

/// `None` for a file that is not there.
pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Files are named by a number, in a way that sorts as the numbers do.
pub fn numbered_name(number: u64, extension: &str) -> String {
    format!("{number:016x}.{extension}")
}

/// The numbers of the files with an extension, ascending.
pub fn list_numbers(
    files: &dyn FileSystem,
    folder: &Path,
    extension: &str,
) -> io::Result<Vec<u64>> {
    let number = |name: &String| {
        let number = u64::from_str_radix(name.split_once('.')?.0, 16).ok()?;
        (*name == numbered_name(number, extension)).then_some(number)
    };
    let mut numbers: Vec<u64> = files.list(folder)?.iter().filter_map(number).collect();
    numbers.sort_unstable();
    Ok(numbers)
}
