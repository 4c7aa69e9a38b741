//! `connector = 'fs'`. The operating system's events are hints of where to look again.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use freshet_types::{Error, Result, SqlState};
use notify::{
    Config, Event, EventKindMask, PollWatcher, RecommendedWatcher, RecursiveMode, Watcher,
};

use super::pattern::{Pattern, is_scratch};
use super::tracker::{self, Listed, Store, Tracker};
use crate::formats::Format;
use crate::retry::Sleep;
use crate::{Description, Host, Options, Source, Table, outage, restart};

/// Files are read once events have paused for this long, or have gone on for the second.
const QUIET: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_millis(100);
/// How often the source looks up from waiting for events, to see whether it must stop.
const TICK: Duration = Duration::from_millis(250);

type Events = Receiver<notify::Result<Event>>;

pub struct Folder {
    format: Format,
    pattern: Pattern,
    root: PathBuf,
    /// If `path` names a file, that file in `root`.
    only: Option<String>,
    polling: Option<Duration>,
}

impl Folder {
    pub fn new(options: &Options) -> Result<Self> {
        let format = Format::new(options, &["path", "refresh_interval"])?;
        let pattern = Pattern::new(options.require("path")?)?;
        let root = if pattern.root.is_empty() && pattern.is_glob() { "." } else { &pattern.root };
        let root = std::path::absolute(root).map_err(|cause| unreadable(root.as_ref(), cause))?;
        let is_file =
            !pattern.is_glob() && !root.is_dir() && (root.exists() || root.extension().is_some());
        let (root, only) = match root.parent().zip(root.file_name()).filter(|_| is_file) {
            Some((parent, name)) => (parent.to_owned(), Some(name.to_string_lossy().into_owned())),
            None => (root, None),
        };
        let polling =
            options.get("refresh_interval").map(|_| options.duration("refresh_interval", TICK));
        Ok(Self { format, pattern, root, only, polling: polling.transpose()? })
    }

    fn depth(&self) -> usize {
        if self.only.is_some() { 1 } else { self.pattern.depth() }
    }

    /// Adds the files at or below a path under the root. Links to folders are not followed.
    fn list(&self, name: &str, files: &mut Vec<Listed>) -> Result<()> {
        let path = self.root.join(name);
        let metadata = match fs::metadata(&path) {
            Err(cause) if !name.is_empty() && is_gone(&cause) => return Ok(()),
            found => found.map_err(|cause| unreadable(&path, cause))?,
        };
        let is_wanted =
            self.only.as_ref().map_or_else(|| self.pattern.matches(name), |only| only == name);
        if metadata.is_file() && is_wanted {
            files.push(Listed {
                name: name.to_owned(),
                path: name.to_owned(),
                version: version(&metadata),
            });
        }
        let is_entered = name.split('/').count() < self.depth()
            && !name.split('/').any(is_scratch)
            && !path.is_symlink();
        if metadata.is_dir() && (name.is_empty() || is_entered) {
            for entry in fs::read_dir(&path).map_err(|cause| unreadable(&path, cause))? {
                let child = Path::new(name)
                    .join(entry.map_err(|cause| unreadable(&path, cause))?.file_name());
                let child =
                    child.to_str().ok_or_else(|| unreadable(&path, "a name in it is not UTF-8"))?;
                self.list(child, files)?;
            }
        }
        Ok(())
    }

    fn watch(&self) -> notify::Result<(Box<dyn Watcher>, Events)> {
        let (sender, events) = mpsc::channel();
        // Without opening and reading, which the source itself does.
        let config =
            Config::default().with_event_kinds(EventKindMask::CORE).with_follow_symlinks(false);
        let mut watcher: Box<dyn Watcher> = match self.polling {
            Some(interval) => {
                Box::new(PollWatcher::new(sender, config.with_poll_interval(interval))?)
            }
            None => Box::new(RecommendedWatcher::new(sender, config)?),
        };
        let mode =
            if self.depth() > 1 { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
        watcher.watch(&self.root, mode).map(|()| (watcher, events))
    }

    /// Waits for a burst of events, and gives the paths to look at. The empty one is the root.
    fn touched(&self, events: &Events) -> Result<BTreeSet<String>> {
        let (mut names, mut first) = (BTreeSet::new(), None::<Instant>);
        while first.is_none_or(|first| first.elapsed() < PATIENCE)
            && let Ok(event) = events.recv_timeout(if first.is_some() { QUIET } else { TICK })
        {
            first.get_or_insert_with(Instant::now);
            let event = event.map_err(|cause| unreadable(&self.root, cause))?;
            names.extend(event.need_rescan().then(String::new));
            let below = event.paths.iter().map(|path| path.strip_prefix(&self.root).ok()?.to_str());
            names.extend(below.map(|name| name.unwrap_or_default().to_owned()));
        }
        Ok(names)
    }

    fn identity(&self) -> Result<(u64, u64)> {
        let metadata = fs::metadata(&self.root).map_err(|cause| unreadable(&self.root, cause))?;
        Ok((metadata.dev(), metadata.ino()))
    }
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    let message = outage(&format!("cannot read {}", path.display()), cause);
    Error::new(SqlState::IO_ERROR, message.message())
}

fn is_gone(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn version(file: &Metadata) -> String {
    format!("{} {} {}.{}", file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}

impl Store for Folder {
    fn open(&self, file: &Listed, _: Sleep) -> Result<Option<Box<dyn Read>>> {
        match File::open(self.root.join(&file.name)) {
            Ok(file) => Ok(Some(Box::new(file))),
            Err(cause) if is_gone(&cause) => Ok(None),
            Err(cause) if cause.kind() == ErrorKind::PermissionDenied => {
                Err(unreadable(file.path.as_ref(), cause))
            }
            Err(cause) => Err(outage(&format!("cannot open {}", file.path), cause)),
        }
    }
}

impl Source for Folder {
    fn describe(&self, declared: &Table) -> Result<Description> {
        let mut files = Vec::new();
        self.list("", &mut files)?;
        files.sort_by(|left, right| left.name.cmp(&right.name));
        tracker::describe(&self.format, self, &files, declared)
    }

    fn follow(&self, host: &mut dyn Host) -> Result<()> {
        let identity = self.identity()?;
        // Watching comes before listing, so that nothing falls between them.
        let (_watcher, events) = self.watch().map_err(|cause| unreadable(&self.root, cause))?;
        let mut tracker = Tracker::new(&self.format, self, host)?;
        let mut touched = BTreeSet::from([String::new()]);
        loop {
            host.check()?;
            // A watch stays with a folder that has been moved away.
            if self.identity()? != identity {
                return Err(restart());
            }
            let (mut files, mut covered) = (Vec::new(), Vec::new());
            for name in &touched {
                tracker.suspect(name);
                self.list(name, &mut files)?;
                covered.extend(tracker.names(&if name.is_empty() {
                    String::new()
                } else {
                    format!("{name}/")
                }));
                covered.push(name.clone());
            }
            tracker.sync(host, &files, &covered)?;
            touched = self.touched(&events)?;
            // A folder that was removed and made anew may have its old number.
            if touched.contains("") {
                return Err(restart());
            }
        }
    }
}
