//! Lists the files below a folder. An entry that cannot be read spoils nothing but itself.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::pattern::Pattern;
use super::tracker::Listed;

/// In a name, a byte that is not UTF-8 becomes the private character that is this much above it.
const ESCAPE: u32 = 0x10_fe00;

/// The files that a source wants.
pub struct Tree {
    pub root: PathBuf,
    pub pattern: Pattern,
    /// If `path` names a file, that file in `root`.
    pub only: Option<String>,
}

#[derive(Default)]
pub struct Listing {
    /// With the entries that cannot be read, which then fail to open.
    pub files: Vec<Listed>,
    /// No event tells when what these lead to changes.
    pub links: Vec<String>,
    /// The folders that cannot be read. Their files are not known to have gone.
    pub closed: Vec<String>,
}

pub fn name_of(path: &OsStr) -> String {
    let mut name = String::new();
    for chunk in path.as_bytes().utf8_chunks() {
        name.push_str(chunk.valid());
        name.extend(
            chunk.invalid().iter().filter_map(|it| char::from_u32(ESCAPE + u32::from(*it))),
        );
    }
    name
}

fn unescaped(name: &str) -> OsString {
    let mut bytes = Vec::new();
    for character in name.chars() {
        match u32::from(character).checked_sub(ESCAPE).map(u8::try_from) {
            Some(Ok(byte @ 0x80..)) => bytes.push(byte),
            _ => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    OsString::from_vec(bytes)
}

pub fn is_gone(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

pub fn version(file: &Metadata) -> String {
    format!("{} {} {}.{}", file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}

impl Listing {
    fn add(&mut self, name: &str, version: String) {
        let path = unescaped(name).to_string_lossy().into_owned();
        self.files.push(Listed { name: name.to_owned(), path, version });
    }
}

impl Tree {
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(unescaped(name))
    }

    pub fn is_flat(&self) -> bool {
        self.only.is_some() || self.pattern.depth() == 1
    }

    /// Adds what is at or below a name. It fails only for the root, whose name is empty.
    pub fn list(&self, name: &str, listing: &mut Listing) -> io::Result<()> {
        if name.is_empty() {
            return self.list_folder(name, listing);
        }
        let is_wanted =
            self.only.as_ref().map_or_else(|| self.pattern.matches(name), |it| it == name);
        let may_enter = self.only.is_none() && self.pattern.may_contain(name);
        if !is_wanted && !may_enter {
            return Ok(());
        }
        let path = self.path(name);
        let is_link = path.is_symlink();
        if is_link {
            listing.links.push(name.to_owned());
        }
        match fs::metadata(&path) {
            Ok(file) if file.is_file() && is_wanted => listing.add(name, version(&file)),
            Ok(file) if file.is_dir() && may_enter && (!is_link || self.leads_elsewhere(&path)) => {
                if let Err(cause) = self.list_folder(name, listing)
                    && !is_gone(&cause)
                {
                    listing.add(name, version(&file));
                    listing.closed.push(name.to_owned());
                }
            }
            Err(cause) if is_wanted && !is_gone(&cause) => listing.add(name, cause.to_string()),
            _ => {}
        }
        Ok(())
    }

    fn list_folder(&self, name: &str, listing: &mut Listing) -> io::Result<()> {
        for entry in fs::read_dir(self.path(name))? {
            let child = name_of(&entry?.file_name());
            self.list(&if name.is_empty() { child } else { format!("{name}/{child}") }, listing)?;
        }
        Ok(())
    }

    /// Whether a link to a folder leads neither in a circle, nor to files that are listed anyway.
    fn leads_elsewhere(&self, link: &Path) -> bool {
        let (Ok(target), Ok(root)) = (link.canonicalize(), self.root.canonicalize()) else {
            return false;
        };
        let is_listed = target
            .strip_prefix(root)
            .is_ok_and(|below| self.pattern.may_contain(&name_of(below.as_os_str())));
        let mut above = link.ancestors().skip(1).filter_map(|folder| folder.canonicalize().ok());
        !is_listed && !above.any(|folder| folder.starts_with(&target))
    }
}
