//! Keeps a table equal to the records of some files.
//!
//! A changed file has its rows taken out and read again in one commit, so only the difference
//! reaches views. A file that still begins with all that it had is hashed, and only its end parsed.
//! A file keeps its rows while it is being written again, and if it turns out to be unreadable.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, Read};

use bytes::Bytes;
use freshet_types::{Error, Result, SqlState, Type};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64, xxh3_128};

use super::PATH_FIELD;
use crate::formats::partition::{self, Partition};
use crate::formats::{Bookmark, Document, Format, MAX_BYTES};
use crate::record::survey::Survey;
use crate::record::{Cell, Mapper, Record};
use crate::retry::{Sleep, may_pass, sleep};
use crate::schema::{Field, Table, essence};
use crate::{Description, Host, WITHHELD, outage};

/// Files that change together are committed together, up to this much.
const COMMIT_BYTES: u64 = 64 << 20;
/// Columns are inferred from this many files. Any that the others add come as they are read.
const SAMPLED_FILES: usize = 20;
const PREFIX: &str = "file/";

#[derive(Clone)]
pub struct Listed {
    /// Tells it from the others for as long as it exists.
    pub name: String,
    pub path: String,
    /// Differs whenever the contents or the path do.
    pub version: String,
}

pub trait Store {
    /// `None` if it has gone. An outage fails the source, and any other error only the file, which
    /// is asked for again if it is [withheld](crate::withheld).
    fn open(&self, file: &Listed, wait: Sleep) -> Result<Option<Box<dyn Read>>>;

    /// Whether it differs from when it was listed, so that what was read may be half written.
    fn has_changed(&self, _file: &Listed) -> bool {
        false
    }
}

/// Of a file that is not whole yet. Its last record is left for later, unless that has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// Only what has been added to it is read.
    Writing,
    /// It has been waited for long enough to be read again from the start.
    Overdue,
}

/// A position: what has been read of a file.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Known {
    path: String,
    version: String,
    length: u64,
    hash: String,
    bookmark: Option<Bookmark>,
    /// The record after the bookmark is a row of the table.
    has_open_row: bool,
    /// Another row had the key of one of its own, and may give that up.
    is_contested: bool,
    /// How many fields its rows took from the names of its folders.
    folder_fields: Option<usize>,
}

impl Known {
    /// Whether the records that have ended in these bytes include all that were read.
    fn is_kept_in(&self, bytes: &[u8]) -> bool {
        let Some((old, added)) = bytes.split_at_checked(self.length as usize) else { return false };
        (old.is_empty() || format!("{:x}", xxh3_128(old)) == self.hash)
            && (!self.has_open_row || added.contains(&b'\n'))
    }
}

pub struct Tracker<'a> {
    format: &'a Format,
    store: &'a dyn Store,
    known: BTreeMap<String, Known>,
    uncommitted_bytes: u64,
    /// The first file that the store has withheld in this sync.
    withheld: Option<Error>,
    pub unfinished: BTreeMap<String, Progress>,
    /// The unfinished files of which nothing could be read yet.
    awaited: BTreeSet<String>,
}

pub fn describe(
    format: &Format,
    store: &dyn Store,
    files: &[Listed],
    declared: &Table,
) -> Result<Description> {
    let (mut survey, mut schema, mut failure) = (Survey::default(), format.fixed_fields(), None);
    for file in files.iter().take(SAMPLED_FILES) {
        if schema.is_some() {
            break;
        }
        let mut look = || {
            let Some(reader) = store.open(file, &mut sleep)? else { return Ok(None) };
            let bytes = read_rest(reader, &mut Xxh3Default::new())?;
            look_over(&format.open(&file.path, &bytes, declared)?, &mut survey)
        };
        match look() {
            Ok(found) => schema = found,
            Err(error) => {
                _ = failure.get_or_insert(error.with_context(format!("file {}", file.path)))
            }
        }
    }
    let fields = schema.or(Some(survey.fields(declared)).filter(|fields| !fields.is_empty()));
    match (fields, failure) {
        (None, Some(error)) => Err(error),
        (fields, _) => {
            let folders = partition::fields(files.iter().map(|it| format.partition(&it.path)));
            let fields = fields.map(|fields| with_path(fields, folders, declared));
            let notices = if declared.columns.is_empty() { survey.surprises() } else { Vec::new() };
            Ok(Description { fields, notices, clears_origins: true, ..Description::default() })
        }
    }
}

/// The document's schema, if it has one. Otherwise its records are added to the survey.
fn look_over(document: &Document, survey: &mut Survey) -> Result<Option<Vec<Field>>> {
    let schema = document.schema()?;
    if schema.is_none() {
        survey.see_header(document.header());
        document.read(&mut |_, record| record.into_iter().for_each(|record| survey.see(record)))?;
    }
    Ok(schema)
}

fn has_path(table: &Table) -> bool {
    table.columns.iter().any(|column| column.name == PATH_FIELD)
}

/// Adds the fields that come from a file's path. Its own fields go before those of its `folders`.
fn with_path(mut fields: Vec<Field>, mut folders: Vec<Field>, table: &Table) -> Vec<Field> {
    folders.retain(|folder| fields.iter().all(|own| essence(&own.name) != essence(&folder.name)));
    fields.extend(folders);
    fields.extend(has_path(table).then(|| Field::typed(PATH_FIELD, Type::Text)));
    fields
}

fn interrupted(cause: io::Error) -> Error {
    outage("cannot read a file", cause)
}

fn read_rest(reader: impl Read, hasher: &mut Xxh3Default) -> Result<Bytes> {
    let mut bytes = Vec::new();
    reader.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(interrupted)?;
    if bytes.len() as u64 > MAX_BYTES {
        let message = format!("the file is larger than {} GiB", MAX_BYTES >> 30);
        return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
    }
    hasher.update(&bytes);
    Ok(bytes.into())
}

fn digest(hasher: &Xxh3Default) -> String {
    format!("{:x}", hasher.digest128())
}

/// Of a file's rows and errors, and of the error of a record that may be unfinished.
fn origins(name: &str) -> [Vec<u8>; 2] {
    let own = xxh3_64(name.as_bytes()).to_be_bytes();
    [own.to_vec(), [&own[..], &[1]].concat()]
}

impl<'a> Tracker<'a> {
    pub fn new(format: &'a Format, store: &'a dyn Store, host: &mut dyn Host) -> Result<Self> {
        let mut known: BTreeMap<String, Known> = host.load(0, PREFIX)?.into_iter().collect();
        for (name, file) in &mut known {
            let folder_fields = format.partition(&file.path).cells().len();
            if host.tables()[0].is_altered || file.folder_fields.unwrap_or(0) != folder_fields {
                *file = Known { length: file.length, hash: file.hash.clone(), ..Known::default() };
                host.save(0, &format!("{PREFIX}{name}"), file);
            }
        }
        let (unfinished, awaited) = Default::default();
        Ok(Self { format, store, known, uncommitted_bytes: 0, withheld: None, unfinished, awaited })
    }

    /// Makes the next [`Tracker::sync`] that lists the file look at it, whatever its version.
    pub fn suspect(&mut self, name: &str) {
        self.known.get_mut(name).into_iter().for_each(|known| known.version.clear());
    }

    /// The known files whose names begin with `prefix`.
    pub fn names(&self, prefix: &str) -> Vec<String> {
        let names = self.known.range(prefix.to_owned()..).map(|(name, _)| name);
        names.take_while(|name| name.starts_with(prefix)).cloned().collect()
    }

    /// Reads what has changed of the `listed` files. Those of `covered` that are not listed have gone.
    pub fn sync(
        &mut self,
        host: &mut dyn Host,
        listed: &[Listed],
        covered: &[String],
    ) -> Result<()> {
        let present: BTreeMap<&String, &Listed> =
            listed.iter().map(|file| (&file.name, file)).collect();
        let gone: Vec<_> = covered
            .iter()
            .filter(|name| !present.contains_key(name) && self.known.contains_key(*name))
            .collect();
        let is_changed = |file: &&&Listed| {
            self.known.get(&file.name).is_none_or(|known| known.version != file.version)
        };
        let changed: Vec<_> = present.values().filter(is_changed).collect();
        let may_free_keys =
            !gone.is_empty() || changed.iter().any(|file| self.known.contains_key(&file.name));
        let has_removals = !gone.is_empty();
        gone.into_iter().for_each(|name| self.forget(host, name));
        for (done, file) in changed.iter().enumerate() {
            host.report((changed.len() - done) as u64);
            if let Err(error) = self.read(host, file) {
                // An outage keeps the progress, unless a file that has gone may be back under a
                // name that is still to be read.
                if may_pass(&error) && !has_removals {
                    host.commit()?;
                }
                return Err(error);
            }
            if self.uncommitted_bytes > COMMIT_BYTES {
                self.uncommitted_bytes = 0;
                host.commit()?;
            }
        }
        let contested = self.known.iter().filter(|(_, known)| may_free_keys && known.is_contested);
        let contested = contested.map(|(name, known)| Listed {
            name: name.clone(),
            path: known.path.clone(),
            version: known.version.clone(),
        });
        contested.collect::<Vec<_>>().iter().try_for_each(|file| self.read(host, file))?;
        self.uncommitted_bytes = 0;
        host.commit()?;
        // The source is started again, and so asks for a withheld file again.
        self.withheld
            .take()
            .map_or(Ok(()), Err)
            .inspect(|()| host.report(self.awaited.len() as u64))
    }

    fn forget(&mut self, host: &mut dyn Host, name: &str) {
        self.known.remove(name);
        self.awaited.remove(name);
        origins(name).iter().for_each(|origin| host.clear(0, Some(origin)));
        host.set_position(0, &format!("{PREFIX}{name}"), None);
    }

    fn read(&mut self, host: &mut dyn Host, file: &Listed) -> Result<()> {
        host.check()?;
        self.awaited.remove(&file.name);
        let outcome = match self.read_appended(host, file) {
            Ok(None) => self.read_whole(host, file),
            appended => appended,
        };
        let known = match outcome {
            Ok(Some(known)) => known,
            Ok(None) => {
                self.forget(host, &file.name);
                return Ok(());
            }
            Err(error) if error.code() == WITHHELD => {
                self.withheld.get_or_insert(error);
                return Ok(());
            }
            Err(error) if crate::stops_source(&error) => {
                return Err(error);
            }
            Err(_) if self.may_be_partial(file) => self.wait_for(file),
            Err(error) => {
                let [_, unfinished] = origins(&file.name);
                host.clear(0, Some(&unfinished));
                host.reject(0, &unfinished, file.path.clone(), &error);
                Known { bookmark: None, ..self.known.get(&file.name).cloned().unwrap_or_default() }
            }
        };
        // An unfinished file is read again once it is whole, even if it is then the same.
        let is_whole = !self.unfinished.contains_key(&file.name);
        let known = Known {
            path: file.path.clone(),
            version: if is_whole { file.version.clone() } else { String::new() },
            folder_fields: Some(self.format.partition(&file.path).cells().len()),
            ..known
        };
        host.save(0, &format!("{PREFIX}{}", file.name), &known);
        self.known.insert(file.name.clone(), known);
        Ok(())
    }

    fn may_be_partial(&self, file: &Listed) -> bool {
        self.unfinished.get(&file.name) == Some(&Progress::Writing) || self.store.has_changed(file)
    }

    /// Leaves a file's rows as they are.
    fn wait_for(&mut self, file: &Listed) -> Known {
        self.awaited.insert(file.name.clone());
        self.known.get(&file.name).cloned().unwrap_or_default()
    }

    fn read_whole(&mut self, host: &mut dyn Host, file: &Listed) -> Result<Option<Known>> {
        if !self.format.has_lines() && self.may_be_partial(file) {
            return Ok(Some(self.wait_for(file)));
        }
        let Some(reader) = self.store.open(file, &mut |delay| host.wait(delay))? else {
            return Ok(None);
        };
        let mut hasher = Xxh3Default::new();
        let bytes = read_rest(reader, &mut hasher)?;
        let is_partial = self.may_be_partial(file);
        if is_partial && self.known.get(&file.name).is_some_and(|known| !known.is_kept_in(&bytes)) {
            return Ok(Some(self.wait_for(file)));
        }
        let mut document = self.format.open(&file.path, &bytes, &host.tables()[0])?;
        if is_partial && !document.is_lines() {
            return Ok(Some(self.wait_for(file)));
        }
        document.is_growing = is_partial || self.unfinished.contains_key(&file.name);
        document.verify()?;
        let mapper = self.prepare(host, file, &document)?;
        self.forget(host, &file.name);
        self.uncommitted_bytes += document.size();
        let known = self.load(host, file, &document, mapper)?;
        Ok(Some(Known { length: bytes.len() as u64, hash: digest(&hasher), ..known }))
    }

    /// `None` if the file has not just grown.
    fn read_appended(&mut self, host: &mut dyn Host, file: &Listed) -> Result<Option<Known>> {
        let known = self
            .known
            .get(&file.name)
            .filter(|known| !known.is_contested && known.path == file.path);
        let Some(known @ Known { bookmark: Some(bookmark), .. }) = &known.cloned() else {
            return Ok(None);
        };
        let Some(styles) = &bookmark.styles else { return Ok(None) };
        let Some(mut reader) = self.store.open(file, &mut |delay| host.wait(delay))? else {
            return Ok(None);
        };
        let mut hasher = Xxh3Default::new();
        let mut closed =
            io::BufReader::with_capacity(1 << 18, reader.by_ref().take(bookmark.bytes));
        while let chunk @ [_, ..] = closed.fill_buf().map_err(interrupted)? {
            hasher.update(chunk);
            closed.consume(closed.buffer().len());
        }
        let open = read_rest(reader.by_ref().take(known.length - bookmark.bytes), &mut hasher)?;
        if digest(&hasher) != known.hash {
            return Ok(None);
        }
        let rest = Bytes::from([open.clone(), read_rest(reader, &mut hasher)?].concat());
        let [Some(before), Some(mut after)] =
            [&open, &rest].map(|it| self.format.resume(&file.path, it, bookmark))
        else {
            return Ok(None);
        };
        after.is_growing = self.unfinished.contains_key(&file.name) || self.store.has_changed(file);
        if after.is_growing && known.has_open_row && !rest[open.len()..].contains(&b'\n') {
            return Ok(Some(self.wait_for(file)));
        }
        let mut mapper = self.prepare(host, file, &after)?;
        if !styles.are_settled_under(&mapper.spelling.styles) {
            return Ok(None);
        }
        let [origin, unfinished] = origins(&file.name);
        host.clear(0, Some(&unfinished));
        if known.has_open_row {
            let (mut old, partition) = (None, self.format.partition(&file.path));
            let added = path_cells(&mut mapper, file, &partition);
            before.read(&mut |_, record| {
                old = record.and_then(|it| row(&mut mapper, &origin, &added, it)).ok()
            })?;
            let Some(old) = old else { return Ok(None) };
            host.replace(0, Some(&old), None)?;
        }
        self.uncommitted_bytes += rest.len() as u64;
        let known = self.load(host, file, &after, mapper)?;
        Ok(Some(Known {
            length: bookmark.bytes + rest.len() as u64,
            hash: digest(&hasher),
            ..known
        }))
    }

    /// Makes the table fit the document.
    fn prepare(&self, host: &mut dyn Host, file: &Listed, document: &Document) -> Result<Mapper> {
        let mut survey = Survey::default();
        let table = &host.tables()[0];
        let fields = look_over(document, &mut survey)?.unwrap_or_else(|| survey.fields(table));
        if !fields.is_empty() {
            // A stray file must not add its columns.
            if fields.iter().all(|field| table.column_for(&field.name).is_none()) {
                return Err(crate::malformed(
                    "none of the file's fields is a column of the source",
                ));
            }
            let folders = partition::fields([self.format.partition(&file.path)].into_iter());
            let fields = with_path(fields, folders, table);
            if document.header().next().is_some() {
                table.check_complete(&fields)?;
            }
            host.reconcile(0, &fields)?;
        }
        let (table, mut spelling) = (&host.tables()[0], document.spelling());
        survey.add_styles(table, &mut spelling.styles);
        Ok(Mapper::new(table, spelling))
    }

    fn load(
        &self,
        host: &mut dyn Host,
        file: &Listed,
        document: &Document,
        mut mapper: Mapper,
    ) -> Result<Known> {
        let (origins, mut known) = (origins(&file.name), Known::default());
        let partition = self.format.partition(&file.path);
        let added = path_cells(&mut mapper, file, &partition);
        let bookmark = document.read(&mut |place, record| {
            let new = record.and_then(|record| row(&mut mapper, &origins[0], &added, record));
            match new.and_then(|new| host.replace(0, None, Some(new))) {
                Ok(()) => known.has_open_row = place.is_open,
                Err(error) => {
                    known.is_contested |= error.code() == SqlState::UNIQUE_VIOLATION;
                    let at = format!("{}, {} {}", file.path, self.format.unit(), place.number);
                    host.reject(0, &origins[usize::from(place.is_open)], at, &error);
                }
            }
        })?;
        known.bookmark = bookmark.map(|mut bookmark| {
            bookmark.styles = Some(mapper.spelling.styles);
            bookmark
        });
        Ok(known)
    }
}

/// The cells that every record of a file gets from its path.
fn path_cells<'a>(
    mapper: &mut Mapper,
    file: &'a Listed,
    partition: &'a Partition,
) -> Vec<(&'a str, Cell<'a>)> {
    let mut cells = partition.cells();
    if mapper.column(PATH_FIELD).is_some_and(|column| column.name == PATH_FIELD) {
        cells.push((PATH_FIELD, Cell::Exact(file.path.as_str().into())));
    }
    cells
}

fn row(mapper: &mut Mapper, origin: &[u8], added: &Record, record: &Record) -> Result<crate::Row> {
    if added.is_empty() {
        return mapper.row(origin.to_vec(), record);
    }
    let is_new = |name: &str| {
        name == PATH_FIELD || record.iter().all(|(own, _)| !own.eq_ignore_ascii_case(name))
    };
    let cells = record.iter().chain(added.iter().filter(|(name, _)| is_new(name)));
    mapper.row(origin.to_vec(), &cells.cloned().collect::<Vec<_>>())
}
