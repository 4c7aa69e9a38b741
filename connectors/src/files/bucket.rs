//! `connector = 's3'`. S3 tells nobody of changes, so the bucket is listed again and again.

use std::io::Read;
use std::time::Duration;

use freshet_types::Result;

use super::pattern::Pattern;
use super::tracker::{self, Listed, Store, Tracker};
use crate::formats::Format;
use crate::options::invalid;
use crate::retry::{Sleep, retry, sleep};
use crate::s3::Connection;
use crate::{Description, Host, Options, Source, Table, unfit, withheld};

const OPTIONS: &[&str] = &[
    "access_key",
    "anonymous",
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

    fn list(&self, wait: Sleep) -> Result<Vec<Listed>> {
        let (root, mut files) = (self.pattern.root.as_str(), Vec::new());
        for object in
            self.s3.list(root, wait)?.into_iter().filter(|object| !object.key.ends_with('/'))
        {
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
    fn open(&self, file: &Listed, wait: Sleep) -> Result<Option<Box<dyn Read>>> {
        let fetched = retry(wait, || match self.s3.get(&file.name)? {
            response if response.is_success() => Ok(Some(response.download()?)),
            // A proxy that has lost its route says 404 too.
            response => match response.text()?.contains("NoSuchKey") {
                true => Ok(None),
                false => Err(unfit("S3 refuses the request: HTTP 404").into()),
            },
        });
        fetched.map_err(|error| withheld(&file.path, error))
    }
}

impl Source for Bucket {
    fn describe(&self, declared: &Table) -> Result<Description> {
        tracker::describe(&self.format, self, &self.list(&mut sleep)?, declared)
    }

    fn follow(&self, host: &mut dyn Host) -> Result<()> {
        let mut tracker = Tracker::new(&self.format, self, host)?;
        loop {
            let files = self.list(&mut |delay| host.wait(delay))?;
            tracker.sync(host, &files, &tracker.names(""))?;
            host.wait(self.interval)?;
        }
    }
}
