//! The keys under a prefix of an S3 bucket. A swap is a conditional `PUT`.

use std::io::Read;

use freshet_storage::remote::Place;
use freshet_types::Result;
use rusty_s3::S3Action;

use crate::http::Response;
use crate::options::invalid;
use crate::s3::{Connection, SIGNATURE_LIFE, refusal};
use crate::{Options, outage};

const VARIABLES: [(&str, &str); 5] = [
    ("AWS_ACCESS_KEY_ID", "access_key"),
    ("AWS_SECRET_ACCESS_KEY", "secret_key"),
    ("AWS_SESSION_TOKEN", "session_token"),
    ("AWS_REGION", "region"),
    ("AWS_ENDPOINT_URL", "endpoint"),
];

pub struct Prefix {
    s3: Connection,
    prefix: String,
    /// What the last swap wrote and its tag, which saves reading it before the next.
    swapped: Option<(Vec<u8>, String)>,
}

impl Prefix {
    /// From `bucket/prefix`, and Amazon's usual variables.
    pub fn new(address: &str) -> Result<Self> {
        if address.contains(['?', '@']) {
            let names = VARIABLES.map(|(variable, _)| variable).join(", ");
            return Err(invalid("an S3 URL takes only a bucket and a prefix")
                .with_hint(format!("Set {names}.")));
        }
        let (bucket, prefix) = address.split_once('/').unwrap_or((address, ""));
        let given = |(variable, option): (_, &str)| {
            Some((option.to_owned(), std::env::var(variable).ok()?))
        };
        let options = Options(VARIABLES.into_iter().filter_map(given).collect());
        let prefix =
            prefix.split('/').filter(|part| !part.is_empty()).map(|part| format!("{part}/"));
        Ok(Self { s3: Connection::new(bucket, &options)?, prefix: prefix.collect(), swapped: None })
    }

    fn key(&self, name: &str) -> String {
        [&self.prefix, name].concat()
    }

    fn read(&self, name: &str) -> Result<Option<(Vec<u8>, String)>> {
        let response = match self.s3.get(&self.key(name))? {
            missing if missing.status == 404 => return Ok(None),
            response => accepted(response)?,
        };
        let (mut bytes, tag) = (Vec::new(), response.tag.clone().unwrap_or_default());
        response
            .reader()
            .read_to_end(&mut bytes)
            .map_err(|cause| outage("cannot read from S3", cause))?;
        Ok(Some((bytes, tag)))
    }

    fn write(&self, name: &str, condition: Option<(&str, &str)>, bytes: &[u8]) -> Result<Response> {
        let key = self.key(name);
        let mut action = self.s3.bucket.put_object(self.s3.credentials.as_ref(), &key);
        condition
            .into_iter()
            .for_each(|(header, value)| action.headers_mut().insert(header, value));
        self.s3.client.put(action.sign(SIGNATURE_LIFE).as_str(), condition, bytes)
    }
}

impl Place for Prefix {
    fn get(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.read(name)?.map(|(bytes, _)| bytes))
    }

    fn put(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        accepted(self.write(name, None, bytes)?).map(drop)
    }

    fn swap(&mut self, name: &str, old: Option<&[u8]>, new: &[u8]) -> Result<bool> {
        let known = self.swapped.take().filter(|(bytes, _)| Some(&bytes[..]) == old);
        let (found, tag) = known.map_or_else(|| self.read(name), |known| Ok(Some(known)))?.unzip();
        if found.as_deref() != old {
            return Ok(false);
        }
        let condition = tag.as_deref().map_or(("if-none-match", "*"), |tag| ("if-match", tag));
        let response = self.write(name, Some(condition), new)?;
        // Amazon says 409 when two such writes overlap.
        if matches!(response.status, 409 | 412) {
            return Ok(false);
        }
        self.swapped = accepted(response)?.tag.map(|tag| (new.to_vec(), tag));
        Ok(true)
    }

    fn remove(&mut self, name: &str) -> Result<()> {
        let key = self.key(name);
        let url =
            self.s3.bucket.delete_object(self.s3.credentials.as_ref(), &key).sign(SIGNATURE_LIFE);
        let response = self.s3.client.delete(url.as_str())?;
        if response.status == 404 { Ok(()) } else { accepted(response).map(drop) }
    }

    fn list(&mut self) -> Result<Vec<String>> {
        let objects = self.s3.list(&self.prefix)?.into_iter();
        Ok(objects
            .filter_map(|object| object.key.strip_prefix(&self.prefix).map(str::to_owned))
            .collect())
    }
}

fn accepted(response: Response) -> Result<Response> {
    if response.is_success() { Ok(response) } else { Err(outage("S3 refuses", refusal(response))) }
}
