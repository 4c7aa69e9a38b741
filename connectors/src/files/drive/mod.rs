//! `connector = 'gdrive'`: a tree of folders, followed through the changes API.
//!
//! Changes span the whole account, so the folders of the tree are kept, to tell which belong. When
//! one of those changes, the tree is listed again, and only files that differ are fetched.

mod api;

use std::collections::BTreeMap;
use std::io::Read;
use std::time::Duration;

use api::{Api, File};
use freshet_types::Result;
use serde::{Deserialize, Serialize};

use super::tracker::{self, Listed, Store, Tracker};
use crate::formats::Format;
use crate::{Description, Host, Options, Source, Table, unfit};

const POSITION: &str = "changes";

pub struct Drive {
    format: Format,
    api: Api,
    root: String,
    interval: Duration,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Position {
    token: String,
    /// Each folder's path, which ends with a slash unless it is the root's.
    folders: BTreeMap<String, String>,
}

impl Drive {
    pub fn new(options: &Options) -> Result<Self> {
        let own = ["ca_file", "credentials", "endpoint", "object_id", "refresh_interval"];
        Ok(Self {
            format: Format::new(options, &own)?,
            root: options.require("object_id")?.to_owned(),
            api: Api::new(options)?,
            interval: options.duration("refresh_interval", Duration::from_secs(30))?,
        })
    }

    fn root(&self) -> Result<File> {
        let root = self.api.file(&self.root)?.filter(|root| !root.trashed);
        root.ok_or_else(|| {
            unfit(format!("Drive has no file or folder {} for this account", self.root))
                .with_hint("Share it with the service account's address.")
        })
    }

    fn list(&self, root: &File) -> Result<(Vec<Listed>, BTreeMap<String, String>)> {
        if !root.is_folder() {
            return Ok((listed(root, "").into_iter().collect(), BTreeMap::new()));
        }
        let (mut files, mut folders) = (Vec::new(), BTreeMap::new());
        let mut open = vec![(root.id.clone(), String::new())];
        while let Some((id, path)) = open.pop() {
            if folders.insert(id.clone(), path.clone()).is_some() {
                continue;
            }
            for child in self.api.children(&id, root.drive_id.as_deref())? {
                files.extend(listed(&child, &path));
                open.extend(
                    child.is_folder().then(|| (child.id, format!("{path}{}/", child.name))),
                );
            }
        }
        Ok((files, folders))
    }

    /// Applies the changes since a position. `None` if the tree must be listed again.
    fn advance(
        &self,
        root: &File,
        from: &Position,
        tracker: &mut Tracker,
        host: &mut dyn Host,
    ) -> Result<Option<Position>> {
        let (changes, token) = self.api.changes(&from.token, root.drive_id.as_deref())?;
        let (mut files, mut covered) = (BTreeMap::new(), Vec::new());
        for (id, file) in changes {
            let folder =
                file.iter().flat_map(|file| &file.parents).find_map(|id| from.folders.get(id));
            let is_new_folder = folder.is_some() && file.as_ref().is_some_and(File::is_folder);
            if id == root.id || from.folders.contains_key(&id) || is_new_folder {
                return Ok(None);
            }
            covered.extend(tracker.names(&format!("{id} ")));
            files.insert(id, file.zip(folder).and_then(|(file, folder)| listed(&file, folder)));
        }
        tracker.sync(host, &files.into_values().flatten().collect::<Vec<_>>(), &covered)?;
        Ok(Some(Position { token, folders: from.folders.clone() }))
    }
}

/// Names repeat in Drive, so a file goes by its id, and then by what it is exported as.
fn listed(file: &File, folder: &str) -> Option<Listed> {
    let (export, path) = (file.export_type()?, format!("{folder}{}", file.name));
    let contents = file.md5_checksum.as_ref().or(file.modified_time.as_ref());
    let version = format!("{} {path}", contents.map_or("", String::as_str));
    (!file.trashed).then(|| Listed { name: format!("{} {export}", file.id), path, version })
}

impl Store for Drive {
    fn open(&self, file: &Listed) -> Result<Option<Box<dyn Read>>> {
        let (id, export) = file.name.split_once(' ').unwrap_or((&file.name, ""));
        self.api.download(id, export)
    }
}

impl Source for Drive {
    fn describe(&self, declared: &Table) -> Result<Description> {
        tracker::describe(&self.format, self, &self.list(&self.root()?)?.0, declared)
    }

    fn follow(&self, host: &mut dyn Host) -> Result<()> {
        let (root, mut tracker) = (self.root()?, Tracker::new(&self.format, self, host)?);
        let saved = host.load::<Position>(0, POSITION)?.pop().map(|(_, position)| position);
        let mut position = saved.filter(|_| !host.tables()[0].is_altered);
        if position.is_none() {
            host.set_position(0, POSITION, None);
        }
        loop {
            let advanced =
                position.as_ref().map(|from| self.advance(&root, from, &mut tracker, host));
            let next = match advanced.transpose()?.flatten() {
                Some(next) => next,
                None => {
                    // Taken first, so that what changes during the listing is seen afterwards.
                    let token = self.api.start_token(root.drive_id.as_deref())?;
                    let (files, folders) = self.list(&self.root()?)?;
                    tracker.sync(host, &files, &tracker.names(""))?;
                    Position { token, folders }
                }
            };
            // After a crash before this, changes come again, and each file's version says to skip it.
            if position.as_ref() != Some(&next) {
                host.save(0, POSITION, position.insert(next));
                host.commit()?;
            }
            host.wait(self.interval)?;
        }
    }
}
