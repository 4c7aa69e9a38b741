//! `connector = 'fs'`. The operating system's events are hints of where to look again.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use freshet_types::{Error, Result, SqlState};
use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::listing::{Listing, Tree, is_gone, name_of, version};
use super::pattern::Pattern;
use super::tracker::{self, Listed, Store, Tracker};
use super::writers::{SETTLING, Writers};
use crate::formats::Format;
use crate::retry::Sleep;
use crate::{Description, Host, Options, Source, Table, outage, restart};

/// Files are read once events have paused for this long, or have gone on for the second.
const QUIET: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_millis(100);
/// How often the source looks up from waiting for events, to see whether it must stop.
const TICK: Duration = Duration::from_millis(250);
/// How often it lists what no event tells of: links, and folders that cannot be watched.
const UNWATCHED_INTERVAL: Duration = Duration::from_secs(2);

pub struct Folder {
    format: Format,
    tree: Tree,
    polling: Option<Duration>,
}

struct Watch {
    _watcher: RecommendedWatcher,
    events: Receiver<notify::Result<Event>>,
    /// It covers every folder that may have files.
    is_complete: bool,
}

impl Folder {
    pub fn new(options: &Options) -> Result<Self> {
        let format = Format::new(options, &["path", "refresh_interval"])?;
        let exists = |path: &str| Path::new(path).exists();
        let pattern = Pattern::with_literals(options.require("path")?, exists)?;
        let root = if pattern.root.is_empty() && pattern.is_glob() { "." } else { &pattern.root };
        let root = std::path::absolute(root).map_err(|cause| unreadable(root.as_ref(), cause))?;
        let is_file =
            !pattern.is_glob() && !root.is_dir() && (root.exists() || root.extension().is_some());
        let (root, only) = match root.parent().zip(root.file_name()).filter(|_| is_file) {
            Some((parent, name)) => (parent.to_owned(), Some(name_of(name))),
            None => (root, None),
        };
        let polling =
            options.get("refresh_interval").map(|_| options.duration("refresh_interval", TICK));
        Ok(Self { format, tree: Tree { root, pattern, only }, polling: polling.transpose()? })
    }

    fn list<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Result<Listing> {
        let mut listing = Listing::default();
        for name in names {
            self.tree
                .list(name, &mut listing)
                .map_err(|cause| unreadable(&self.tree.root, cause))?;
        }
        Ok(listing)
    }

    fn watch(&self) -> Result<Watch> {
        let start = |mode| -> notify::Result<Watch> {
            let (sender, events) = mpsc::channel();
            // Without opening and reading, which the source itself does.
            let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
            let config = Config::default().with_event_kinds(kinds).with_follow_symlinks(false);
            let mut watcher = RecommendedWatcher::new(sender, config)?;
            watcher.watch(&self.tree.root, mode)?;
            let is_complete = mode == RecursiveMode::Recursive || self.tree.is_flat();
            Ok(Watch { _watcher: watcher, events, is_complete })
        };
        // One folder that cannot be read, such as lost+found, fails a recursive watch.
        if !self.tree.is_flat()
            && let Ok(watch) = start(RecursiveMode::Recursive)
        {
            return Ok(watch);
        }
        start(RecursiveMode::NonRecursive).map_err(|cause| unreadable(&self.tree.root, cause))
    }

    /// Waits for a burst of events, and gives the names to look at.
    fn touched(&self, watch: &Watch, writers: &mut Writers) -> Result<BTreeSet<String>> {
        let (mut names, mut first) = (BTreeSet::new(), None::<Instant>);
        while first.is_none_or(|first| first.elapsed() < PATIENCE)
            && let Ok(event) = watch.events.recv_timeout(if first.is_some() { QUIET } else { TICK })
        {
            first.get_or_insert_with(Instant::now);
            let event = event.ok().filter(|event| !event.need_rescan()).ok_or_else(restart)?;
            for path in &event.paths {
                let below = path.strip_prefix(&self.tree.root).map(|it| name_of(it.as_os_str()));
                // A root that was removed and made anew may have its old number.
                let name = below.ok().filter(|name| !name.is_empty()).ok_or_else(restart)?;
                writers.hear(event.kind, &name, path);
                names.insert(name);
            }
        }
        Ok(names)
    }

    fn identity(&self) -> Result<(u64, u64)> {
        let root = &self.tree.root;
        let metadata = fs::metadata(root).map_err(|cause| unreadable(root, cause))?;
        Ok((metadata.dev(), metadata.ino()))
    }

    /// At the start nothing is known of writers, so only a file that has rows to lose, and that has
    /// just changed, is waited for.
    fn first_writers(&self, tracker: &Tracker) -> Result<Writers> {
        let (mut writers, known) = (Writers::default(), tracker.names(""));
        for file in self.list([&String::new()])?.files {
            let modified = fs::metadata(self.tree.path(&file.name)).and_then(|it| it.modified());
            let is_fresh =
                modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < SETTLING));
            if !is_fresh || known.binary_search(&file.name).is_err() {
                writers.trust(&file);
            }
        }
        Ok(writers)
    }
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    let message = outage(&format!("cannot read {}", path.display()), cause);
    Error::new(SqlState::IO_ERROR, message.message())
}

fn is_below(name: &str, folder: &str) -> bool {
    name.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
}

impl Store for Folder {
    fn open(&self, file: &Listed, _: Sleep) -> Result<Option<Box<dyn Read>>> {
        let path = self.tree.path(&file.name);
        match File::open(&path) {
            Ok(_) if path.is_dir() => Err(unreadable(file.path.as_ref(), "it cannot be listed")),
            Ok(file) => Ok(Some(Box::new(file))),
            Err(cause) if is_gone(&cause) => Ok(None),
            Err(cause)
                if cause.kind() == std::io::ErrorKind::PermissionDenied || !path.exists() =>
            {
                Err(unreadable(file.path.as_ref(), cause))
            }
            Err(cause) => Err(outage(&format!("cannot open {}", file.path), cause)),
        }
    }

    fn has_changed(&self, file: &Listed) -> bool {
        fs::metadata(self.tree.path(&file.name)).is_ok_and(|now| version(&now) != file.version)
    }
}

impl Source for Folder {
    fn describe(&self, declared: &Table) -> Result<Description> {
        let mut files = self.list([&String::new()])?.files;
        files.sort_by(|left, right| left.name.cmp(&right.name));
        tracker::describe(&self.format, self, &files, declared)
    }

    fn follow(&self, host: &mut dyn Host) -> Result<()> {
        let identity = self.identity()?;
        // Watching comes before listing, so that nothing falls between them.
        let watch = if self.polling.is_none() { Some(self.watch()?) } else { None };
        let interval = self.polling.unwrap_or(UNWATCHED_INTERVAL);
        let mut tracker = Tracker::new(&self.format, self, host)?;
        let mut writers = self.first_writers(&tracker)?;
        // The empty name is the root's.
        let mut touched = BTreeSet::from([String::new()]);
        let (mut links, mut polled) = (BTreeSet::new(), Instant::now());
        loop {
            host.check()?;
            // A watch stays with a folder that has been moved away.
            if self.identity()? != identity {
                return Err(restart());
            }
            let (listing, mut covered) = (self.list(&touched)?, Vec::new());
            for name in touched {
                let prefix = if name.is_empty() { String::new() } else { format!("{name}/") };
                covered.extend(tracker.names(&prefix));
                covered.push(name);
            }
            covered.retain(|name| !listing.closed.iter().any(|folder| is_below(name, folder)));
            links.extend(listing.links);
            tracker.unfinished = writers.see(&listing.files, &covered);
            tracker.sync(host, &listing.files, &covered)?;

            touched = match &watch {
                Some(watch) => self.touched(watch, &mut writers)?,
                None => host.wait(interval.min(TICK)).map(|()| BTreeSet::new())?,
            };
            for name in &touched {
                tracker.suspect(name);
            }
            touched.extend(writers.due().cloned());
            if polled.elapsed() >= interval {
                polled = Instant::now();
                touched.append(&mut links);
                if !watch.as_ref().is_some_and(|watch| watch.is_complete) {
                    touched = BTreeSet::from([String::new()]);
                }
            }
        }
    }
}
