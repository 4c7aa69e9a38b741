//! `connector = 's3'`. S3 tells nobody of changes, so the bucket is listed again and again.

use std::io::Read;
use std::time::Duration;

use freshet_types::{Error, Result, SqlState};
use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Credentials, S3Action, UrlStyle};

use super::pattern::Pattern;
use super::tracker::{self, Listed, Store, Tracker};
use crate::formats::Format;
use crate::http::{Client, Response};
use crate::options::invalid;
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
const SIGNATURE_LIFE: Duration = Duration::from_secs(900);

pub struct Bucket {
    format: Format,
    pattern: Pattern,
    bucket: rusty_s3::Bucket,
    credentials: Option<Credentials>,
    client: Client,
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
        let region = options.get("region").unwrap_or("us-east-1");
        let (endpoint, style) = match options.get("endpoint") {
            Some(endpoint) => (endpoint.to_owned(), UrlStyle::Path),
            // Amazon's certificate does not cover a bucket with a dot as a host.
            None if name.contains('.') => {
                (format!("https://s3.{region}.amazonaws.com"), UrlStyle::Path)
            }
            None => (format!("https://s3.{region}.amazonaws.com"), UrlStyle::VirtualHost),
        };
        let unusable = || invalid("\"endpoint\" must be an http or https URL");
        let bucket = rusty_s3::Bucket::new(
            endpoint.parse().map_err(|_| unusable())?,
            style,
            name.to_owned(),
            region.to_owned(),
        );
        let credentials = match (
            options.get("access_key").or(options.get("secret_key")),
            options.get("session_token"),
        ) {
            (None, None) => None,
            (_, None) => Some(Credentials::new(
                options.require("access_key")?,
                options.require("secret_key")?,
            )),
            (_, Some(token)) => Some(Credentials::new_with_token(
                options.require("access_key")?,
                options.require("secret_key")?,
                token,
            )),
        };
        Ok(Self {
            format,
            pattern: Pattern::new(path)?,
            bucket: bucket.map_err(|_| unusable())?,
            credentials,
            client: Client::new("S3", options)?,
            interval: options.duration("refresh_interval", Duration::from_secs(10))?,
        })
    }

    fn list(&self) -> Result<Vec<Listed>> {
        let (root, mut files, mut next) = (self.pattern.root.as_str(), Vec::new(), None::<String>);
        loop {
            let mut action = self.bucket.list_objects_v2(self.credentials.as_ref());
            action.with_prefix(root);
            next.into_iter().for_each(|token| action.with_continuation_token(token));
            let response = self.client.get(action.sign(SIGNATURE_LIFE).as_str(), None)?;
            if !response.is_success() {
                return Err(outage("cannot list the bucket", refusal(response)));
            }
            let page = ListObjectsV2::parse_response(&response.text()?)
                .map_err(|cause| outage("cannot list the bucket", cause))?;
            for object in page.contents.into_iter().filter(|object| !object.key.ends_with('/')) {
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
            next = page.next_continuation_token.filter(|token| !token.is_empty());
            if next.is_none() {
                return Ok(files);
            }
        }
    }
}

/// Only the code, since the rest of the answer can repeat the credentials.
fn refusal(response: Response) -> String {
    let (status, body) = (response.status, response.text().unwrap_or_default());
    let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
    format!("HTTP {status} {}", code.map_or("", |(code, _)| code))
}

impl Store for Bucket {
    fn open(&self, file: &Listed) -> Result<Option<Box<dyn Read>>> {
        let url =
            self.bucket.get_object(self.credentials.as_ref(), &file.name).sign(SIGNATURE_LIFE);
        match self.client.get(url.as_str(), None)? {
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
