//! The keys under a prefix of an S3 bucket. A swap is a conditional `PUT`.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use freshet_storage::remote::Place;
use freshet_types::Result;
use md5::{Digest, Md5};

use crate::http::Response;
use crate::options::invalid;
use crate::retry::{retry, sleep};
use crate::s3::Connection;
use crate::{Options, outage, unfit};

/// What a conditional `PUT` is answered if the object differs or has gone, or if the store knows
/// no conditions.
const UNMET: [u16; 3] = [412, 404, 501];

pub struct Prefix {
    s3: Connection,
    prefix: String,
    /// What the last swap wrote and its tag, which saves reading it before the next.
    swapped: Option<(Vec<u8>, String)>,
    honours_conditions: bool,
}

impl Prefix {
    /// From `bucket/prefix`, and the settings of Amazon's SDKs.
    pub fn new(address: &str) -> Result<Self> {
        if address.contains(['?', '@']) {
            return Err(invalid("an S3 URL takes only a bucket and a prefix").with_hint(
                "Set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL.",
            ));
        }
        let (bucket, prefix) = address.split_once('/').unwrap_or((address, ""));
        let prefix =
            prefix.split('/').filter(|part| !part.is_empty()).map(|part| format!("{part}/"));
        Ok(Self {
            s3: Connection::new(bucket, &Options::default())?,
            prefix: prefix.collect(),
            swapped: None,
            honours_conditions: false,
        })
    }

    fn key(&self, name: &str) -> String {
        [&self.prefix, name].concat()
    }

    fn read(&self, name: &str) -> Result<Option<(Vec<u8>, String)>> {
        retry(sleep, || {
            let response = self.s3.get(&self.key(name))?;
            if !response.is_success() {
                return Ok(None);
            }
            let (mut bytes, tag) = (Vec::new(), tag(&response).unwrap_or_default());
            let read = response.reader().read_to_end(&mut bytes);
            read.map_err(|cause| outage("cannot read from S3", cause))?;
            Ok(Some((bytes, tag)))
        })
    }

    /// It succeeds too where the condition is not met.
    fn write(&self, name: &str, condition: Option<(&str, &str)>, bytes: &[u8]) -> Result<Response> {
        // The store checks the upload against it, and Object Lock requires it.
        let digest = BASE64_STANDARD.encode(Md5::digest(bytes));
        let mut headers = vec![("content-md5", digest.as_str())];
        headers.extend(condition);
        let expected: &[u16] = if condition.is_some() { &UNMET } else { &[] };
        retry(sleep, || self.s3.put(&self.key(name), &headers, bytes, expected))
    }

    /// A store that ignored conditions would let two servers both have their commits acknowledged.
    /// They are tried on an object of its own, so that such a store's copy is left as it is.
    fn require_conditions(&mut self) -> Result<()> {
        let name = format!("probe.{:016x}", rand::random::<u64>());
        let own = tag(&self.write(&name, None, b"probe")?).unwrap_or_default();
        let other = format!("\"{}\"", "0".repeat(32));
        let passes = |header, value| -> Result<bool> {
            Ok(self.write(&name, Some((header, value)), b"probe")?.is_success())
        };
        self.honours_conditions = passes("if-match", &own)?
            && !passes("if-match", &other)?
            && !passes("if-none-match", "*")?;
        // A bucket may forbid deletions, and the object does no harm.
        let _ = self.remove(&name);
        if !self.honours_conditions {
            return Err(unfit("the store does not honour conditional writes").with_hint(
                "A copy needs If-Match and If-None-Match on PUT, to keep out a second writer.",
            ));
        }
        Ok(())
    }
}

impl Place for Prefix {
    fn get(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.read(name)?.map(|(bytes, _)| bytes))
    }

    fn put(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.write(name, None, bytes).map(drop)
    }

    fn swap(&mut self, name: &str, old: Option<&[u8]>, new: &[u8]) -> Result<bool> {
        if !self.honours_conditions {
            self.require_conditions()?;
        }
        let known = self.swapped.take().filter(|(bytes, _)| Some(&bytes[..]) == old);
        let (found, old_tag) =
            known.map_or_else(|| self.read(name), |known| Ok(Some(known)))?.unzip();
        if found.as_deref() != old {
            return Ok(false);
        }
        let condition = old_tag.as_deref().map_or(("if-none-match", "*"), |tag| ("if-match", tag));
        let response = self.write(name, Some(condition), new)?;
        if !response.is_success() {
            // An earlier try, whose answer was lost, may be what has changed the object.
            return Ok(self.get(name)?.as_deref() == Some(new));
        }
        self.swapped = tag(&response).map(|tag| (new.to_vec(), tag));
        Ok(true)
    }

    fn remove(&mut self, name: &str) -> Result<()> {
        retry(sleep, || self.s3.delete(&self.key(name)))
    }

    fn list(&mut self) -> Result<Vec<String>> {
        let objects = self.s3.list(&self.prefix, &mut sleep)?.into_iter();
        Ok(objects
            .filter_map(|object| object.key.strip_prefix(&self.prefix).map(str::to_owned))
            .collect())
    }
}

fn tag(response: &Response) -> Option<String> {
    response.header("etag").map(str::to_owned)
}
