//! Tells which files of a folder are still being written.
//!
//! A file that was renamed into place is whole. Any other is whole once its writer has closed it and
//! it has stayed the same for a moment. Only Linux reports closing, and only when it watches.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use notify::EventKind;
use notify::event::{AccessKind, ModifyKind};

use super::tracker::{Listed, Progress};

/// How long a closed file must stay the same.
pub const SETTLING: Duration = Duration::from_secs(1);
/// How long a file is waited for that changes again and again, and one that is held open.
const MAX_CHANGING: Duration = Duration::from_secs(10);
const MAX_OPEN: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Writers {
    /// Of each file, as it was last listed.
    versions: BTreeMap<String, String>,
    open: BTreeSet<String>,
    /// Since the last listing.
    renamed: BTreeSet<String>,
    changing: BTreeMap<String, Changes>,
}

struct Changes {
    first: Instant,
    last: Instant,
    /// What the tracker was last told.
    told: Option<Progress>,
}

impl Changes {
    /// `None` if the file is whole.
    fn progress(&self, is_open: bool) -> Option<Progress> {
        let (quiet, patience) =
            if is_open { (MAX_OPEN, MAX_OPEN) } else { (SETTLING, MAX_CHANGING) };
        if self.last.elapsed() >= quiet {
            None
        } else if self.first.elapsed() >= patience {
            Some(Progress::Overdue)
        } else {
            Some(Progress::Writing)
        }
    }
}

impl Writers {
    pub fn hear(&mut self, kind: EventKind, name: &str, path: &Path) {
        let is_written = match kind {
            EventKind::Modify(ModifyKind::Data(_)) => true,
            // A link is created too, and is never closed.
            EventKind::Create(_) => {
                path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() == 0)
            }
            EventKind::Modify(ModifyKind::Name(_)) => {
                self.renamed.insert(name.to_owned());
                false
            }
            EventKind::Access(AccessKind::Close(_)) | EventKind::Remove(_) => false,
            _ => return,
        };
        if is_written || matches!(kind, EventKind::Create(_)) {
            self.renamed.remove(name);
        }
        if is_written && cfg!(target_os = "linux") {
            self.open.insert(name.to_owned());
        } else {
            self.open.remove(name);
        }
    }

    /// Takes a file for whole as it is now.
    pub fn trust(&mut self, file: &Listed) {
        self.versions.insert(file.name.clone(), file.version.clone());
    }

    /// The files that have to be looked at again because time has passed.
    pub fn due(&self) -> impl Iterator<Item = &String> {
        let is_due = |(name, changes): &(&String, &Changes)| {
            changes.progress(self.open.contains(*name)) != changes.told
        };
        self.changing.iter().filter(is_due).map(|(name, _)| name)
    }

    /// Takes in a listing of the `covered` names, and gives all the files that are not whole.
    pub fn see(&mut self, listed: &[Listed], covered: &[String]) -> BTreeMap<String, Progress> {
        let now = Instant::now();
        let present: BTreeMap<_, _> = listed.iter().map(|it| (&it.name, &it.version)).collect();
        for name in covered.iter().filter(|name| !present.contains_key(name)) {
            self.versions.remove(name);
            self.changing.remove(name);
        }
        for (name, version) in present {
            let is_changed =
                self.versions.insert(name.clone(), version.clone()).as_ref() != Some(version);
            if self.renamed.contains(name) {
                self.changing.remove(name);
            } else if is_changed {
                let new = Changes { first: now, last: now, told: None };
                self.changing.entry(name.clone()).or_insert(new).last = now;
            }
            let Some(changes) = self.changing.get_mut(name) else { continue };
            let is_open = self.open.contains(name);
            changes.told = changes.progress(is_open);
            match changes.told {
                None => _ = self.changing.remove(name),
                // It is read now, and then waited for again.
                Some(Progress::Overdue) if !is_open => changes.first = now,
                Some(_) => {}
            }
        }
        self.renamed.clear();
        self.changing.iter().filter_map(|(name, it)| Some((name.clone(), it.told?))).collect()
    }
}
