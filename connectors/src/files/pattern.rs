//! The option `path`: a folder, a file or a glob.

use freshet_types::Result;
use globset::{GlobBuilder, GlobMatcher};

use crate::options::invalid;

pub struct Pattern {
    /// The part before the first name that has a wildcard.
    pub root: String,
    glob: Option<GlobMatcher>,
    /// For the names of the folders on the way to a match, as far as those are fixed.
    folders: Vec<GlobMatcher>,
}

fn compile(glob: &str) -> Result<GlobMatcher> {
    // Windows saves `.CSV` as readily as `.csv`.
    let glob = GlobBuilder::new(glob).literal_separator(true).case_insensitive(true).build();
    let glob = glob.map_err(|cause| invalid(format!("invalid value for \"path\": {cause}")))?;
    Ok(glob.compile_matcher())
}

impl Pattern {
    pub fn new(path: &str) -> Result<Self> {
        Self::with_literals(path, |_| false)
    }

    /// Brackets and braces are no wildcards in a path that `exists`, such as `sales [2024].csv`.
    pub fn with_literals(path: &str, exists: impl Fn(&str) -> bool) -> Result<Self> {
        let is_wildcard = |(at, found): &(usize, &str)| {
            let end = path[*at..].find('/').map_or(path.len(), |slash| at + slash);
            matches!(*found, "*" | "?") || !exists(&path[..end])
        };
        let Some((wildcard, _)) = path.match_indices(['*', '?', '[', '{']).find(is_wildcard) else {
            return Ok(Self { root: path.to_owned(), glob: None, folders: Vec::new() });
        };
        let (root, rest) = path.split_at(path[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        let names = rest.split('/').take_while(|name| !name.contains("**"));
        let folders = names.map_while(|name| compile(name).ok()).collect();
        Ok(Self { root: root.to_owned(), glob: Some(compile(rest)?), folders })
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
            && self
                .glob
                .as_ref()
                .is_none_or(|glob| glob.is_match(path) || glob.glob().glob() == path)
    }

    /// Whether a match may be in this folder below the root.
    pub fn may_contain(&self, folder: &str) -> bool {
        let fits =
            |(name, glob): (&str, &GlobMatcher)| glob.is_match(name) || glob.glob().glob() == name;
        folder.split('/').count() < self.depth()
            && !folder.split('/').any(is_scratch)
            && folder.split('/').zip(&self.folders).all(fits)
    }
}

/// What editors, browsers, batch jobs and file systems leave beside the files that people want.
pub fn is_scratch(name: &str) -> bool {
    name.starts_with('.')
        || ["~$", "_started_", "_committed_"].iter().any(|start| name.starts_with(start))
        || matches!(name, "_metadata" | "_common_metadata" | "lost+found" | "__MACOSX")
        || matches!(name, "_SUCCESS" | "_temporary" | "Thumbs.db" | "desktop.ini")
        || ["~", ".tmp", ".swp", ".part", ".crdownload"].iter().any(|end| name.ends_with(end))
}
