//! A sink that adds a file to a folder for each delivery.
//!
//! A file appears whole, and is named by a number and its stream. The number is that of its first
//! commit, unless an earlier file has one as high, so the names sort in the order of writing. In that
//! order, the events up to the end of any commit add up to the relation at that commit.
//!
//! The files that the database has not noted were written just before a crash, or after the copy
//! that it was restored from. The sink keeps their events as far as it has their commits, and takes
//! the others back with one more file.

use std::fs::{self, File};
use std::io::{BufWriter, ErrorKind};
use std::path::PathBuf;

use freshet_types::{Batch, Error, Result};

use super::undo::{self, Written};
use crate::formats::output::{self, STAMPS};
use crate::options::invalid;
use crate::sink::{self, Delivery, Noted, Outlet, Sink, Standing};
use crate::{Options, outage};

const FORMATS: &[&str] = &["csv", "jsonl", "parquet"];

pub struct FolderSink {
    outlet: Outlet,
    folder: PathBuf,
    format: &'static str,
    escapes_formulas: bool,
    /// The number of the last file.
    number: u64,
}

impl FolderSink {
    pub fn new(options: &Options, outlet: Outlet) -> Result<Self> {
        let format = options.optional_choice("format", FORMATS);
        let own: &[&str] = if format == Ok(Some("csv")) { &["escape_formulas"] } else { &[] };
        options.allow(&[sink::OPTIONS, &["format", "path"], own])?;
        let format = options.choice("format", FORMATS)?;
        let folder = PathBuf::from(options.require("path")?);
        if folder.exists() && !folder.is_dir() {
            return Err(invalid(format!("{} is not a folder", folder.display())));
        }
        if let Some(field) = outlet
            .fields
            .iter()
            .find(|field| format != "jsonl" && STAMPS.contains(&field.name.as_str()))
        {
            return Err(invalid(format!("the sink writes a column \"{}\" of its own", field.name)));
        }
        Ok(Self {
            outlet,
            folder,
            format,
            escapes_formulas: options.flag("escape_formulas", true)?,
            number: 0,
        })
    }

    /// Adds the next file, which begins with this commit, and gives its number.
    fn add(
        &self,
        commit: u64,
        format: &str,
        write: impl FnOnce(&mut BufWriter<File>) -> Result<()>,
    ) -> Result<u64> {
        let number = commit.max(self.number + 1);
        let name = format!("{number:012}-{}.{format}", self.outlet.stream(commit));
        let draft = self.folder.join(format!(".{name}.tmp"));
        fs::create_dir_all(&self.folder)?;
        let mut file = BufWriter::new(File::create(&draft)?);
        write(&mut file)?;
        file.into_inner().map_err(|failure| failure.into_error())?.sync_all()?;
        fs::rename(draft, self.folder.join(name))?;
        File::open(&self.folder)?.sync_all()?;
        Ok(number)
    }

    /// The sink's files after the last that it knows of, the latest first.
    fn later_files(&self) -> Result<Vec<Written>> {
        let entries = match fs::read_dir(&self.folder) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let describe = |path: PathBuf| {
            let format = *FORMATS.iter().find(|it| path.extension() == Some(it.as_ref()))?;
            let (number, stream) = path.file_stem()?.to_str()?.split_once('-')?;
            Some(Written { number: number.parse().ok()?, stream: stream.to_owned(), format, path })
        };
        let mut files = Vec::new();
        for entry in entries {
            files.extend(describe(entry?.path()));
        }
        files.retain(|file| file.number > self.number && self.outlet.owns(&file.stream));
        files.sort_by_key(|file| std::cmp::Reverse(file.number));
        Ok(files)
    }

    /// Leaves the folder at the last commit that it shares with the database, and gives that.
    fn reconcile(&mut self, noted: u64) -> Result<u64> {
        let files = self.later_files()?;
        self.number = files.first().map_or(self.number, |last| last.number);
        let (mut shared, mut lost) = (noted, Vec::new());
        for file in &files {
            let commits = file.commits()?;
            let is_shared =
                |commit: &u64| *commit >= noted && self.outlet.has_made(&file.stream, *commit);
            let kept = commits.iter().rposition(is_shared).map_or(0, |last| last + 1);
            if kept < commits.len() {
                lost.push((file, kept));
            }
            if kept > 0 {
                shared = commits[kept - 1];
                break;
            }
        }
        if let Some((last, _)) = lost.first() {
            // No start has this epoch, so no other event has one of these ids.
            let stream = format!("{}-{}", self.outlet.identity, sink::new_epoch());
            self.number =
                self.add(shared, last.format, |file| undo::write(&lost, &stream, shared, file))?;
        }
        Ok(shared)
    }

    /// Trouble with the folder may pass, while trouble with what is in a file lasts.
    fn explain(&self, error: Error) -> Error {
        if error.code().as_str().starts_with("22") {
            return error;
        }
        outage(&format!("cannot write to {}", self.folder.display()), error.message())
    }
}

impl Sink for FolderSink {
    fn resume(&mut self, Noted { commit, bookmark }: Noted) -> Result<Standing> {
        self.number = bookmark.or(commit).unwrap_or(0);
        let shared = self.reconcile(commit.unwrap_or(0)).map_err(|error| self.explain(error))?;
        Ok(Standing::At(Some(shared).filter(|commit| *commit > 0)))
    }

    fn refusals(&self, rows: &Batch) -> Vec<(usize, Error)> {
        if self.format == "parquet" {
            output::parquet_refusals(&self.outlet, rows)
        } else {
            Vec::new()
        }
    }

    fn bookmark(&self) -> Option<u64> {
        Some(self.number)
    }

    fn send(&mut self, delivery: Delivery) -> Result<()> {
        let mut events = delivery.events.peekable();
        if events.peek().is_none() {
            return Ok(());
        }
        let added = self.add(delivery.commits[0], self.format, |file| match self.format {
            "csv" => output::csv(&self.outlet, &mut events, self.escapes_formulas, file),
            "jsonl" => output::json_lines(&self.outlet, &mut events, file),
            _ => output::parquet(&self.outlet, &mut events, file),
        });
        self.number = added.map_err(|error| self.explain(error))?;
        Ok(())
    }
}
