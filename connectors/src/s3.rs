//! One bucket of S3, or of a service like it.

use std::time::Duration;

use freshet_types::Result;
use rusty_s3::actions::{ListObjectsV2, list_objects_v2::ListObjectsContent};
use rusty_s3::{Credentials, S3Action, UrlStyle};

use crate::http::{Client, Response};
use crate::options::invalid;
use crate::{Options, outage};

pub const SIGNATURE_LIFE: Duration = Duration::from_secs(900);

pub struct Connection {
    pub bucket: rusty_s3::Bucket,
    pub credentials: Option<Credentials>,
    pub client: Client,
}

impl Connection {
    pub fn new(name: &str, options: &Options) -> Result<Self> {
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
            bucket: bucket.map_err(|_| unusable())?,
            credentials,
            client: Client::new("S3", options)?,
        })
    }

    pub fn get(&self, key: &str) -> Result<Response> {
        self.client.get(
            self.bucket.get_object(self.credentials.as_ref(), key).sign(SIGNATURE_LIFE).as_str(),
            None,
        )
    }

    pub fn list(&self, prefix: &str) -> Result<Vec<ListObjectsContent>> {
        let (mut objects, mut next) = (Vec::new(), None::<String>);
        loop {
            let mut action = self.bucket.list_objects_v2(self.credentials.as_ref());
            action.with_prefix(prefix);
            next.into_iter().for_each(|token| action.with_continuation_token(token));
            let response = self.client.get(action.sign(SIGNATURE_LIFE).as_str(), None)?;
            if !response.is_success() {
                return Err(outage("cannot list the bucket", refusal(response)));
            }
            let page = ListObjectsV2::parse_response(&response.text()?)
                .map_err(|cause| outage("cannot list the bucket", cause))?;
            objects.extend(page.contents);
            next = page.next_continuation_token.filter(|token| !token.is_empty());
            if next.is_none() {
                return Ok(objects);
            }
        }
    }
}

/// Only the code, since the rest of the answer can repeat the credentials.
pub fn refusal(response: Response) -> String {
    let (status, body) = (response.status, response.text().unwrap_or_default());
    let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
    format!("HTTP {status} {}", code.map_or("", |(code, _)| code))
}
