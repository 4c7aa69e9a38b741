//! The option `path`: a folder, a file or a glob.

use freshet_types::Result;
use globset::{GlobBuilder, GlobMatcher};

use crate::options::invalid;

pub struct Pattern {
    /// The part before the first name that has a wildcard.
    pub root: String,
    glob: Option<GlobMatcher>,
}

impl Pattern {
    pub fn new(path: &str) -> Result<Self> {
        let Some(wildcard) = path.find(['*', '?', '[', '{']) else {
            return Ok(Self { root: path.to_owned(), glob: None });
        };
        let (root, rest) = path.split_at(path[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        // Windows saves `.CSV` as readily as `.csv`.
        let glob = GlobBuilder::new(rest).literal_separator(true).case_insensitive(true).build();
        let glob = glob.map_err(|cause| invalid(format!("invalid value for \"path\": {cause}")))?;
        Ok(Self { root: root.to_owned(), glob: Some(glob.compile_matcher()) })
    }

    /// How many levels below the root a match may be.
    pub fn depth(&self) -> usize {
        let glob = self.glob.as_ref().map(|glob| glob.glob().glob());
        glob.filter(|glob| !glob.contains("**")).map_or(usize::MAX, |glob| glob.split('/').count())
    }

    pub fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    /// `path` is below the root.
    pub fn matches(&self, path: &str) -> bool {
        !path.split('/').any(is_scratch)
            && self.glob.as_ref().is_none_or(|glob| glob.is_match(path))
    }
}

/// What editors, browsers and batch jobs leave beside the files that they write.
pub fn is_scratch(name: &str) -> bool {
    name.starts_with('.')
        || name.starts_with("~$")
        || matches!(name, "_SUCCESS" | "_temporary" | "Thumbs.db" | "desktop.ini")
        || ["~", ".tmp", ".swp", ".part", ".crdownload"].iter().any(|end| name.ends_with(end))
}
