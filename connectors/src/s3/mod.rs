//! One bucket of S3, or of a service like it.

mod credentials;
mod settings;

use std::cell::RefCell;
use std::time::Duration;

use credentials::Provider;
use freshet_types::{Error, Result};
use rusty_s3::actions::{ListObjectsV2, list_objects_v2::ListObjectsContent};
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use settings::Settings;

use crate::http::{self, Client, Response};
use crate::options::invalid;
use crate::retry::{Failure, Sleep, retry};
use crate::{Options, outage, unfit};

const SIGNATURE_LIFE: Duration = Duration::from_secs(900);
const DEFAULT_REGION: &str = "us-east-1";
/// The codes that Amazon gives with the status 400, though they pass.
const PASSING: [&str; 5] =
    ["RequestTimeout", "BadDigest", "IncompleteBody", "Throttling", "IDPCommunicationError"];
const EXPIRED: [&str; 2] = ["ExpiredToken", "TokenRefreshRequired"];

/// Its methods make one try, for the caller to [`retry`] together with reading the answer.
pub struct Connection {
    /// `None` for Amazon's own, which goes by the region.
    endpoint: Option<String>,
    /// Replaced when S3 names another region.
    bucket: RefCell<Bucket>,
    provider: RefCell<Provider>,
    client: Client,
}

impl Connection {
    /// Unless the options have keys or say `anonymous`, what they lack comes from the environment.
    pub fn new(name: &str, options: &Options) -> Result<Self> {
        let token = options.get("session_token");
        let keys = match options.get("access_key").or(options.get("secret_key")).or(token) {
            Some(_) => Some((options.require("access_key")?, options.require("secret_key")?)),
            None => None,
        };
        let is_fixed = options.flag("anonymous", false)? || keys.is_some();
        let settings = if is_fixed { Settings::default() } else { Settings::read()? };
        let endpoint = options.get("endpoint").or(settings.endpoint("S3"));
        let region = options.get("region").or(settings.region()).unwrap_or(DEFAULT_REGION);
        let bucket = locate(name, endpoint, region)?;
        let provider = if is_fixed {
            Provider::Fixed(keys.map(|(key, secret)| match token {
                Some(token) => Credentials::new_with_token(key, secret, token),
                None => Credentials::new(key, secret),
            }))
        } else {
            let host = bucket.base_url().host_str().unwrap_or_default();
            let is_for_amazon = host.trim_end_matches(".cn").ends_with(".amazonaws.com");
            Provider::Environment { is_for_amazon, held: None }
        };
        Ok(Self {
            endpoint: endpoint.map(str::to_owned),
            bucket: bucket.into(),
            provider: provider.into(),
            client: Client::new("S3", options)?,
        })
    }

    /// Gives a success or a 404.
    pub fn get(&self, key: &str) -> Result<Response, Failure> {
        self.send("GET", &[], &[], &[404], |bucket, credentials| {
            bucket.get_object(credentials, key).sign(SIGNATURE_LIFE).into()
        })
    }

    /// Gives a success, or an answer with one of the `expected` statuses.
    pub fn put(
        &self,
        key: &str,
        headers: &[(&str, &str)],
        bytes: &[u8],
        expected: &[u16],
    ) -> Result<Response, Failure> {
        self.send("PUT", headers, bytes, expected, |bucket, credentials| {
            let mut action = bucket.put_object(credentials, key);
            for (name, value) in headers {
                action.headers_mut().insert(*name, *value);
            }
            action.sign(SIGNATURE_LIFE).into()
        })
    }

    pub fn delete(&self, key: &str) -> Result<(), Failure> {
        let response = self.send("DELETE", &[], &[], &[404], |bucket, credentials| {
            bucket.delete_object(credentials, key).sign(SIGNATURE_LIFE).into()
        });
        response.map(drop)
    }

    /// Each page is retried by itself.
    pub fn list(&self, prefix: &str, wait: Sleep) -> Result<Vec<ListObjectsContent>> {
        let (mut objects, mut next) = (Vec::new(), None::<String>);
        loop {
            let page = retry(&mut *wait, || {
                let response = self.send("GET", &[], &[], &[], |bucket, credentials| {
                    let mut action = bucket.list_objects_v2(credentials);
                    action.with_prefix(prefix);
                    if let Some(token) = &next {
                        action.with_continuation_token(token.as_str());
                    }
                    action.sign(SIGNATURE_LIFE).into()
                })?;
                ListObjectsV2::parse_response(&response.text()?)
                    .map_err(|cause| outage("cannot list the bucket", cause).into())
            })?;
            objects.extend(page.contents);
            next = page.next_continuation_token.filter(|token| !token.is_empty());
            if next.is_none() {
                return Ok(objects);
            }
        }
    }

    /// A refusal that another region or newer credentials would mend is a failure that passes.
    fn send(
        &self,
        method: &str,
        headers: &[(&str, &str)],
        body: &[u8],
        expected: &[u16],
        sign: impl FnOnce(&Bucket, Option<&Credentials>) -> String,
    ) -> Result<Response, Failure> {
        let credentials = self.provider.borrow_mut().credentials()?;
        let bucket = self.bucket.borrow().clone();
        let url = sign(&bucket, credentials.as_ref());
        let mut response = self.client.send(method, &url, headers, body)?;
        let named = response.header("x-amz-bucket-region").map(str::to_owned);
        if let Some(location) = response.header("location")
            && method == "GET"
            && (300..400).contains(&response.status)
            && named.is_none()
        {
            response = self.client.get(location, None)?;
        }
        let (status, retry_after) = (response.status, response.retry_after);
        if response.is_success() || expected.contains(&status) {
            return Ok(response);
        }
        let xml = response.text().unwrap_or_default();
        let region = named.as_deref().or(element(&xml, "Region")).filter(|it| is_region(it));
        let mut error = classify("S3 refuses the request", status, &xml);
        if let Some(region) = region.filter(|_| status < 500) {
            let elsewhere = format!("the bucket is in the region {region}");
            if region != bucket.region() {
                self.bucket.replace(locate(bucket.name(), self.endpoint.as_deref(), region)?);
                error = outage("S3 redirects the request", elsewhere);
            } else if status < 400 {
                error = unfit(format!("{elsewhere}, which the endpoint does not serve"));
            }
        }
        if matches!(status, 400 | 403)
            && self.provider.borrow_mut().renew()
            && element(&xml, "Code").is_some_and(|code| EXPIRED.contains(&code))
        {
            error = outage("S3 refuses the request", "the credentials have expired");
        }
        Err(Failure { error, retry_after })
    }
}

fn amazon_endpoint(service: &str, region: &str) -> String {
    let country = if region.starts_with("cn-") { ".cn" } else { "" };
    format!("https://{service}.{region}.amazonaws.com{country}")
}

/// A region's name becomes a part of a host's, so it must not be able to name another host.
fn is_region(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '-')
}

fn locate(name: &str, endpoint: Option<&str>, region: &str) -> Result<Bucket> {
    let (endpoint, style) = match endpoint {
        Some(endpoint) => (endpoint.to_owned(), UrlStyle::Path),
        // Amazon's certificate does not cover a bucket with a dot as a host.
        None if name.contains('.') => (amazon_endpoint("s3", region), UrlStyle::Path),
        None => (amazon_endpoint("s3", region), UrlStyle::VirtualHost),
    };
    let unusable = || invalid("\"endpoint\" must be an http or https URL");
    let endpoint = endpoint.parse().map_err(|_| unusable())?;
    Bucket::new(endpoint, style, name.to_owned(), region.to_owned()).map_err(|_| unusable())
}

/// The text of the first element with this name.
fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = xml.split_once(&format!("<{name}>"))?;
    Some(rest.split_once('<')?.0.trim())
}

/// Quotes only the code, since the rest of the answer can repeat the credentials.
fn classify(what: &str, status: u16, xml: &str) -> Error {
    let code = element(xml, "Code").unwrap_or_default();
    let cause = format!("HTTP {status} {code}");
    if PASSING.contains(&code) {
        return outage(what, cause);
    }
    http::refusal(status, what, cause.trim_end())
}

fn refusal(what: &str, response: Response) -> Failure {
    let (status, retry_after) = (response.status, response.retry_after);
    Failure { error: classify(what, status, &response.text().unwrap_or_default()), retry_after }
}
