//! `connector = 's3'`. S3 tells nobody of changes, so the bucket is listed again and again.

use std::io::Read;
use std::time::Duration;

use freshet_types::{Error, Result, SqlState};

use super::pattern::Pattern;
use super::tracker::{self, Listed, Store, Tracker};
use crate::formats::Format;
use crate::options::invalid;
use crate::s3::{Connection, refusal};
use crate::{Description, Host, Options, Source, Table, outage};

const OPTIONS: &[&str] = &[
    "access_key",
    "bucket",
    "ca_file",
    "endpoint",
    "path",
    "refresh_interval",
    "region",
    "secret_key",
    "session_token",
];

pub struct Bucket {
    format: Format,
    pattern: Pattern,
    s3: Connection,
    interval: Duration,
}

impl Bucket {
    pub fn new(options: &Options) -> Result<Self> {
        let format = Format::new(options, OPTIONS)?;
        let path = options.get("path").unwrap_or_default();
        let (name, path) = match path.strip_prefix("s3://") {
            Some(_) if options.get("bucket").is_some() => {
                return Err(invalid("both \"bucket\" and \"path\" name a bucket"));
            }
            Some(address) => address.split_once('/').unwrap_or((address, "")),
            None => (options.require("bucket")?, path),
        };
        Ok(Self {
            format,
            pattern: Pattern::new(path)?,
            s3: Connection::new(name, options)?,
            interval: options.duration("refresh_interval", Duration::from_secs(10))?,
        })
    }

    fn list(&self) -> Result<Vec<Listed>> {
        let (root, mut files) = (self.pattern.root.as_str(), Vec::new());
        for object in self.s3.list(root)?.into_iter().filter(|object| !object.key.ends_with('/')) {
            let path = match object.key.strip_prefix(root) {
                Some("") => object.key.rsplit('/').next(),
                Some(below) if root.is_empty() || root.ends_with('/') => Some(below),
                below => below.and_then(|below| below.strip_prefix('/')),
            };
            if let Some(path) = path.filter(|path| self.pattern.matches(path)) {
                let version =
                    format!("{:?} {:?} {:?}", object.etag, object.size, object.last_modified);
                files.push(Listed { name: object.key.clone(), path: path.to_owned(), version });
            }
        }
        Ok(files)
    }
}

impl Store for Bucket {
    fn open(&self, file: &Listed) -> Result<Option<Box<dyn Read>>> {
        match self.s3.get(&file.name)? {
            response if response.is_success() => Ok(Some(response.reader())),
            response if response.status == 404 => Ok(None),
            // It was listed with the same credentials, so the trouble is this object's alone.
            response if response.status == 403 => {
                Err(Error::new(SqlState::IO_ERROR, refusal(response)))
            }
            response => Err(outage(&format!("cannot fetch {}", file.path), refusal(response))),
        }
    }
}

impl Source for Bucket {
    fn describe(&self, declared: &Table) -> Result<Description> {
        tracker::describe(&self.format, self, &self.list()?, declared)
    }

    fn follow(&self, host: &mut dyn Host) -> Result<()> {
        let mut tracker = Tracker::new(&self.format, self, host)?;
        loop {
            tracker.sync(host, &self.list()?, &tracker.names(""))?;
            host.wait(self.interval)?;
        }
    }
}
