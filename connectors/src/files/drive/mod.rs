//! `connector = 'gdrive'`: a tree of folders, followed through the changes API.
//!
//! Changes span the whole account, so the folders of the tree are kept, to tell which belong. When
//! one of those changes, the tree is listed again, and only files that differ are fetched.
//!
//! No log of changes is sure to cover the targets of shortcuts, or a shared drive that the account is
//! no member of. A tree that has either is listed at each poll.

mod api;

use std::collections::BTreeMap;
use std::io::Read;
use std::time::Duration;

use api::{Api, File};
use freshet_types::Result;
use serde::{Deserialize, Serialize};

use super::pattern::is_scratch;
use super::tracker::{self, Listed, Store, Tracker};
use crate::formats::Format;
use crate::retry::{Sleep, sleep};
use crate::{Description, Host, Options, Source, Table, unfit, withheld};

const POSITION: &str = "changes";
const SHARING_HINT: &str = "Share it with the service account's address.";

pub struct Drive {
    format: Format,
    api: Api,
    root: String,
    interval: Duration,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Position {
    token: String,
    /// The shared drive whose changes the token counts, or `user` for the account's own.
    log: Option<String>,
    /// Each folder's path, which ends with a slash unless it is the root's.
    folders: BTreeMap<String, String>,
}

struct Root {
    file: File,
    /// The shared drive that it is in, if the account is a member.
    drive: Option<String>,
}

impl Root {
    fn log(&self) -> Option<String> {
        Some(self.drive.as_deref().unwrap_or("user").to_owned())
    }
}

#[derive(Default)]
struct Tree {
    files: Vec<Listed>,
    folders: BTreeMap<String, String>,
    /// The log may miss some of its changes.
    is_unlogged: bool,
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

    fn root(&self, wait: Sleep) -> Result<Root> {
        let mut file = self.api.file(&self.root, wait)?.filter(|root| !root.trashed);
        if let Some(shortcut) = file.take_if(|file| file.shortcut_details.is_some()) {
            file = self.target(&shortcut, wait)?;
        }
        let file = file.ok_or_else(|| {
            unfit(format!("Drive has no file or folder {} for this account", self.root))
                .with_hint(SHARING_HINT)
        })?;
        let drive = match &file.drive_id {
            Some(drive) if self.api.is_member(drive, wait)? => Some(drive.clone()),
            _ => None,
        };
        Ok(Root { file, drive })
    }

    /// What a shortcut leads to, unless that has gone or is not shared with the account.
    fn target(&self, shortcut: &File, wait: Sleep) -> Result<Option<File>> {
        let Some(details) = &shortcut.shortcut_details else { return Ok(None) };
        let target = self.api.file(&details.target_id, wait)?;
        Ok(target.filter(|target| target.id == details.target_id && !target.trashed))
    }

    fn list(&self, root: &Root, wait: Sleep) -> Result<Tree> {
        let mut tree = Tree { is_unlogged: root.drive != root.file.drive_id, ..Tree::default() };
        if !root.file.is_folder() {
            tree.files.extend(listed(&root.file, ""));
            return Ok(tree);
        }
        let mut open = vec![(root.file.clone(), String::new())];
        while let Some((folder, path)) = open.pop() {
            if tree.folders.contains_key(&folder.id) {
                continue;
            }
            tree.folders.insert(folder.id.clone(), path.clone());
            let drive = root.drive.as_deref().filter(|_| folder.drive_id == root.drive);
            for mut child in self.api.children(&folder.id, drive, wait)? {
                if is_scratch(&child.name) {
                    continue;
                }
                let mut shortcut = None;
                if child.shortcut_details.is_some() {
                    tree.is_unlogged = true;
                    let Some(target) = self.target(&child, wait)? else {
                        let (name, path) = (format!("  {}", child.id), path.clone() + &child.name);
                        tree.files.push(Listed { name, version: path.clone(), path });
                        continue;
                    };
                    shortcut = Some(child.id.clone());
                    child = target.renamed(&child.name);
                }
                if child.is_folder() {
                    let path = format!("{path}{}/", child.name);
                    open.push((child, path));
                } else if let Some(mut file) = listed(&child, &path) {
                    file.name.extend(shortcut.map(|id| format!(" {id}")));
                    tree.files.push(file);
                }
            }
        }
        Ok(tree)
    }

    /// Applies the changes since a position. `None` if the tree must be listed again.
    fn advance(
        &self,
        root: &Root,
        from: &Position,
        tracker: &mut Tracker,
        host: &mut dyn Host,
    ) -> Result<Option<Position>> {
        let (changes, token) =
            self.api.changes(&from.token, root.drive.as_deref(), &mut |delay| host.wait(delay))?;
        let (mut files, mut covered) = (BTreeMap::new(), Vec::new());
        for (id, file) in changes {
            let folder =
                file.iter().flat_map(|file| &file.parents).find_map(|id| from.folders.get(id));
            let is_branch = |file: &File| file.is_folder() || file.shortcut_details.is_some();
            let is_new_branch = folder.is_some() && file.as_ref().is_some_and(is_branch);
            if id == root.file.id || from.folders.contains_key(&id) || is_new_branch {
                return Ok(None);
            }
            covered.extend(tracker.names(&format!("{id} ")));
            let file = file.filter(|file| !is_scratch(&file.name));
            files.insert(id, file.zip(folder).and_then(|(file, folder)| listed(&file, folder)));
        }
        tracker.sync(host, &files.into_values().flatten().collect::<Vec<_>>(), &covered)?;
        Ok(Some(Position { token, ..from.clone() }))
    }
}

/// Names repeat in Drive, so a file goes by its id, then by what it is exported as, and last by
/// the id of the shortcut that led to it. A shortcut that leads nowhere has only the last.
fn listed(file: &File, folder: &str) -> Option<Listed> {
    let (export, path) = (file.export_type()?, format!("{folder}{}", file.name));
    let contents = file.md5_checksum.as_ref().or(file.modified_time.as_ref());
    let version = format!("{} {path}", contents.map_or("", String::as_str));
    (!file.trashed).then(|| Listed { name: format!("{} {export}", file.id), path, version })
}

impl Store for Drive {
    fn open(&self, file: &Listed, wait: Sleep) -> Result<Option<Box<dyn Read>>> {
        let mut parts = file.name.split(' ');
        let (id, export) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        if id.is_empty() {
            let message = "the shortcut's target has gone, or is not shared with this account";
            return Err(unfit(message).with_hint(SHARING_HINT));
        }
        self.api.download(id, export, wait).map_err(|error| withheld(&file.path, error))
    }
}

impl Source for Drive {
    fn describe(&self, declared: &Table) -> Result<Description> {
        let tree = self.list(&self.root(&mut sleep)?, &mut sleep)?;
        tracker::describe(&self.format, self, &tree.files, declared)
    }

    fn follow(&self, host: &mut dyn Host) -> Result<()> {
        let mut root = self.root(&mut |delay| host.wait(delay))?;
        let mut tracker = Tracker::new(&self.format, self, host)?;
        let saved = host.load::<Position>(0, POSITION)?.pop().map(|(_, position)| position);
        let mut position = saved.filter(|it| !host.tables()[0].is_altered && it.log == root.log());
        if position.is_none() {
            host.set_position(0, POSITION, None);
        }
        loop {
            let mut next = match &position {
                Some(from) => self.advance(&root, from, &mut tracker, host)?,
                None => None,
            };
            if next.is_none() {
                let wait = &mut |delay| host.wait(delay);
                // Taken first, so that what changes during the listing is seen afterwards.
                let token = self.api.start_token(root.drive.as_deref(), wait)?;
                let log = root.log();
                root = self.root(wait)?;
                let Tree { files, folders, is_unlogged } = self.list(&root, wait)?;
                tracker.sync(host, &files, &tracker.names(""))?;
                if !is_unlogged && log == root.log() {
                    next = Some(Position { token, log, folders });
                }
            }
            // After a crash before this, changes come again, and each file's version says to skip it.
            if position != next {
                match &next {
                    Some(next) => host.save(0, POSITION, next),
                    None => host.set_position(0, POSITION, None),
                }
                host.commit()?;
                position = next;
            }
            host.wait(self.interval)?;
        }
    }
}
