//! Finds credentials where Amazon's SDKs do, and renews them before they expire.
//!
//! The order is: keys in variables, a web identity, keys in the profile, the container's role and
//! the instance's role. No error quotes an answer, since it could hold a key.

use std::time::{Duration, SystemTime};

use freshet_types::{Error, Result};
use rusty_s3::Credentials;
use serde::Deserialize;

use super::settings::Settings;
use super::{amazon_endpoint, element};
use crate::http::{Client, escaped};
use crate::retry::Failure;
use crate::{Options, outage, unfit};

const CONTAINER_ENDPOINT: &str = "http://169.254.170.2";
const INSTANCE_ENDPOINT: &str = "http://169.254.169.254";
/// Credentials are looked for again after half their life, and after this at the latest.
const MAX_AGE: Duration = Duration::from_secs(300);

pub enum Provider {
    /// `None` makes requests anonymous.
    Fixed(Option<Credentials>),
    Environment {
        /// An instance's role is of no use at another company's store.
        is_for_amazon: bool,
        /// What was found last, and when to look again.
        held: Option<(Found, SystemTime)>,
    },
}

#[derive(Default)]
pub struct Found {
    credentials: Option<Credentials>,
    expiry: Option<SystemTime>,
}

/// A role's credentials, as the services that give them spell it.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Grant {
    access_key_id: String,
    secret_access_key: String,
    token: String,
    expiration: String,
}

impl Provider {
    pub fn credentials(&mut self) -> Result<Option<Credentials>, Failure> {
        let (is_for_amazon, held) = match self {
            Self::Fixed(credentials) => return Ok(credentials.clone()),
            Self::Environment { is_for_amazon, held } => (*is_for_amazon, held),
        };
        let now = SystemTime::now();
        if let Some((found, due)) = held
            && now < *due
        {
            return Ok(found.credentials.clone());
        }
        let unexpired = held.take().map(|(old, _)| old).filter(|old| old.expiry > Some(now));
        // While the role's service is away, the old credentials serve for as long as they last.
        let found = match (find(is_for_amazon), unexpired) {
            (Ok(found), _) if found.credentials.is_some() => found,
            (_, Some(old)) => old,
            (outcome, None) => outcome?,
        };
        let life = found.expiry.map(|expiry| expiry.duration_since(now).unwrap_or_default());
        let due = now + life.map_or(MAX_AGE, |life| MAX_AGE.min(life / 2));
        Ok(held.insert((found, due)).0.credentials.clone())
    }

    /// Makes the next request look for credentials again, and tells whether it may find others.
    pub fn renew(&mut self) -> bool {
        let Self::Environment { held: Some((_, due)), .. } = self else { return false };
        *due = SystemTime::UNIX_EPOCH;
        true
    }
}

fn find(is_for_amazon: bool) -> Result<Found, Failure> {
    let settings = Settings::read()?;
    if let Some(found) = keys(|name| settings.variable(&name.to_uppercase()))? {
        return Ok(found);
    }
    if let Some(file) = settings.get("web_identity_token_file") {
        return web_identity(&settings, file);
    }
    for name in ["role_arn", "credential_process", "sso_session", "sso_start_url"] {
        if settings.in_profile(name).is_some() {
            return Err(Error::unsupported(format!("an AWS profile with {name}")).into());
        }
    }
    if let Some(found) = keys(|name| settings.in_profile(name))? {
        return Ok(found);
    }
    if let Some(path) = settings.variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") {
        return container_role(&settings, &format!("{CONTAINER_ENDPOINT}{path}"));
    }
    if let Some(url) = settings.variable("AWS_CONTAINER_CREDENTIALS_FULL_URI") {
        return container_role(&settings, url);
    }
    let disabled = settings.variable("AWS_EC2_METADATA_DISABLED");
    if disabled.is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Ok(Found::default());
    }
    match settings.get("ec2_metadata_service_endpoint") {
        Some(endpoint) => instance_role(endpoint.trim_end_matches('/')),
        None if is_for_amazon => instance_role(INSTANCE_ENDPOINT),
        None => Ok(Found::default()),
    }
}

fn keys<'a>(get: impl Fn(&str) -> Option<&'a str>) -> Result<Option<Found>> {
    let credentials = match ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"]
        .map(get)
    {
        [None, None, _] => return Ok(None),
        [Some(key), Some(secret), None] => Credentials::new(key, secret),
        [Some(key), Some(secret), Some(token)] => Credentials::new_with_token(key, secret, token),
        _ => return Err(unfit("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY go together")),
    };
    Ok(Some(Found { credentials: Some(credentials), expiry: None }))
}

fn read_token(file: &str) -> Result<String> {
    match std::fs::read_to_string(file) {
        Ok(token) => Ok(token.trim().to_owned()),
        Err(cause) => Err(unfit(format!("cannot read the token in \"{file}\": {cause}"))),
    }
}

fn web_identity(settings: &Settings, file: &str) -> Result<Found, Failure> {
    let role = settings.get("role_arn").ok_or_else(|| unfit("AWS_ROLE_ARN is not set"))?;
    let form = format!(
        "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn={}&RoleSessionName={}&WebIdentityToken={}",
        escaped(role),
        escaped(settings.get("role_session_name").unwrap_or("freshet")),
        escaped(&read_token(file)?),
    );
    let usual = amazon_endpoint("sts", settings.region().unwrap_or(super::DEFAULT_REGION));
    let url = settings.endpoint("STS").unwrap_or(&usual);
    let client = Client::new("STS", &Options::default())?;
    let response = client.post(url, None, "application/x-www-form-urlencoded", &form)?;
    if !response.is_success() {
        return Err(super::refusal("STS refuses the web identity", response));
    }
    let xml = response.text()?;
    let part = |name| element(&xml, name).map(str::to_owned).ok_or_else(unexpected);
    granted(Grant {
        access_key_id: part("AccessKeyId")?,
        secret_access_key: part("SecretAccessKey")?,
        token: part("SessionToken")?,
        expiration: part("Expiration")?,
    })
}

fn container_role(settings: &Settings, url: &str) -> Result<Found, Failure> {
    let token = match settings.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") {
        Some(file) => Some(read_token(file)?),
        None => settings.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN").map(str::to_owned),
    };
    let response = Client::nearby("the container's role")?.get(url, token.as_deref())?;
    granted(response.accepted("cannot get the container's role")?.json()?)
}

/// Finds nothing on a machine that is no instance, or that has no role.
fn instance_role(endpoint: &str) -> Result<Found, Failure> {
    const FAILURE: &str = "cannot get the instance's role";
    let client = Client::nearby("the instance's metadata")?;
    let life = [("x-aws-ec2-metadata-token-ttl-seconds", "60")];
    let token = match client.send("PUT", &format!("{endpoint}/latest/api/token"), &life, &[]) {
        Ok(response) if !matches!(response.status, 400..=405) => {
            response.accepted(FAILURE)?.text()?
        }
        _ => return Ok(Found::default()),
    };
    let get = |role: &str| {
        let url = format!("{endpoint}/latest/meta-data/iam/security-credentials/{role}");
        client.send("GET", &url, &[("x-aws-ec2-metadata-token", token.trim())], &[])
    };
    let roles = get("")?;
    if roles.status == 404 {
        return Ok(Found::default());
    }
    let role = roles.accepted(FAILURE)?.text()?;
    granted(get(role.trim())?.accepted(FAILURE)?.json()?)
}

fn granted(grant: Grant) -> Result<Found, Failure> {
    let expiry: jiff::Timestamp = grant.expiration.parse().map_err(|_| unexpected())?;
    let credentials =
        Credentials::new_with_token(grant.access_key_id, grant.secret_access_key, grant.token);
    Ok(Found { credentials: Some(credentials), expiry: Some(expiry.into()) })
}

fn unexpected() -> Error {
    outage("cannot get the role's credentials", "the answer is not as expected")
}
