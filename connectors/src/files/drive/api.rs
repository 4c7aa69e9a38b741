//! The calls of Drive's API, version 3, made as a service account.

use std::cell::RefCell;
use std::io::Read;
use std::time::{Duration, Instant, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64_URL;
use freshet_types::{Error, Result};
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::http::{Client, Response, escaped, with_query};
use crate::options::invalid;
use crate::record::Json;
use crate::retry::{Failure, Sleep, retry};
use crate::{Options, outage};

const SCOPE: &str = "https://www.googleapis.com/auth/drive.readonly";
const FIELDS: &str =
    "id,name,mimeType,parents,trashed,md5Checksum,modifiedTime,driveId,shortcutDetails";
const NATIVE: &str = "application/vnd.google-apps.";
/// The reasons for a 403 that passes by itself.
const QUOTAS: [&str; 4] =
    ["userRateLimitExceeded", "rateLimitExceeded", "dailyLimitExceeded", "quotaExceeded"];

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct File {
    pub id: String,
    pub name: String,
    mime_type: String,
    pub parents: Vec<String>,
    pub trashed: bool,
    pub md5_checksum: Option<String>,
    pub modified_time: Option<String>,
    pub drive_id: Option<String>,
    pub shortcut_details: Option<Shortcut>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shortcut {
    pub target_id: String,
}

impl File {
    pub fn renamed(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    pub fn is_folder(&self) -> bool {
        self.mime_type.strip_prefix(NATIVE) == Some("folder")
    }

    /// Empty for a file that has bytes of its own, and `None` for one that has no contents.
    pub fn export_type(&self) -> Option<&'static str> {
        match self.mime_type.strip_prefix(NATIVE) {
            None => Some(""),
            Some("spreadsheet") => Some("text/csv"),
            Some("document" | "presentation") => Some("text/plain"),
            Some(_) => None,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Page {
    files: Vec<File>,
    changes: Vec<Change>,
    incomplete_search: bool,
    next_page_token: Option<String>,
    #[serde(alias = "newStartPageToken")]
    start_page_token: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Change {
    file_id: Option<String>,
    removed: bool,
    file: Option<File>,
}

/// A file's id, and what it is now unless it has gone.
pub type Changed = (String, Option<File>);

#[derive(Deserialize)]
struct Account {
    client_email: String,
    private_key: String,
    token_uri: String,
}

#[derive(Deserialize)]
struct Grant {
    access_token: String,
    expires_in: u64,
}

pub struct Api {
    client: Client,
    endpoint: String,
    account: Account,
    key: RsaKeyPair,
    /// An authorization, and when to ask for the next.
    bearer: RefCell<Option<(String, Instant)>>,
}

impl Api {
    pub fn new(options: &Options) -> Result<Self> {
        let given = options.require("credentials")?;
        // No parser's message is passed on, since it could quote the key.
        let unusable =
            || invalid("\"credentials\" must be a service account's JSON key, or the path of one");
        let text = match given.trim_start().starts_with('{') {
            true => given.to_owned(),
            false => std::fs::read_to_string(given).map_err(|_| unusable())?,
        };
        let account: Account = serde_json::from_str(&text).map_err(|_| unusable())?;
        let key = PrivatePkcs8KeyDer::from_pem_slice(account.private_key.as_bytes())
            .map_err(|_| unusable())?;
        let endpoint = options.get("endpoint").unwrap_or("https://www.googleapis.com");
        Ok(Self {
            client: Client::new("Drive", options)?,
            endpoint: format!("{}/drive/v3", endpoint.trim_end_matches('/')),
            key: RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).map_err(|_| unusable())?,
            account,
            bearer: RefCell::default(),
        })
    }

    fn authorization(&self) -> Result<String, Failure> {
        if let Some((bearer, _)) =
            self.bearer.borrow().as_ref().filter(|(_, due)| Instant::now() < *due)
        {
            return Ok(bearer.clone());
        }
        let Account { client_email, token_uri, .. } = &self.account;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let claims = json!({"iss": client_email, "scope": SCOPE, "aud": token_uri, "iat": now, "exp": now + 3600});
        let signed = [json!({"alg": "RS256", "typ": "JWT"}), claims]
            .map(|part| BASE64_URL.encode(part.to_string()))
            .join(".");
        let mut signature = vec![0; self.key.public().modulus_len()];
        self.key
            .sign(
                &RSA_PKCS1_SHA256,
                &ring::rand::SystemRandom::new(),
                signed.as_bytes(),
                &mut signature,
            )
            .map_err(Error::internal)?;
        let grant_type = escaped("urn:ietf:params:oauth:grant-type:jwt-bearer");
        let form =
            format!("grant_type={grant_type}&assertion={signed}.{}", BASE64_URL.encode(signature));
        let response =
            self.client.post(token_uri, None, "application/x-www-form-urlencoded", &form)?;
        if !response.is_success() {
            return Err(refusal("Google refuses the service account", response));
        }
        let Grant { access_token, expires_in } = response.json()?;
        let due = Instant::now() + Duration::from_secs(expires_in.min(3600)) / 2;
        Ok(self.bearer.borrow_mut().insert((format!("Bearer {access_token}"), due)).0.clone())
    }

    /// `None` for what does not exist. `read` takes the answer, as a part of the try.
    fn get<T>(
        &self,
        path: &str,
        query: &[(&str, &str)],
        wait: Sleep,
        read: impl Fn(Response) -> Result<T>,
    ) -> Result<Option<T>> {
        let url = with_query(&format!("{}/{path}", self.endpoint), query);
        retry(wait, || match self.client.get(&url, Some(&self.authorization()?))? {
            response if response.is_success() => Ok(Some(read(response)?)),
            response if response.status == 404 => Ok(None),
            response if response.status == 401 => {
                self.bearer.take();
                Err(outage("Drive refuses the access token", "HTTP 401").into())
            }
            response => Err(refusal("Drive refuses the request", response)),
        })
    }

    fn fetch<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
        drive: Option<&str>,
        wait: Sleep,
    ) -> Result<Option<T>> {
        let mut query = [query, &[("supportsAllDrives", "true")]].concat();
        query.extend(drive.map(|drive| ("driveId", drive)));
        self.get(path, &query, wait, Response::json)
    }

    fn page(
        &self,
        path: &str,
        query: &[(&str, &str)],
        drive: Option<&str>,
        wait: Sleep,
    ) -> Result<Page> {
        let query =
            [query, &[("pageSize", "1000"), ("includeItemsFromAllDrives", "true")]].concat();
        let page: Option<Page> = self.fetch(path, &query, drive, wait)?;
        // What such a page leaves out has not been deleted.
        page.filter(|page| !page.incomplete_search)
            .ok_or_else(|| outage("cannot list Drive", "the answer is incomplete"))
    }

    pub fn file(&self, id: &str, wait: Sleep) -> Result<Option<File>> {
        self.fetch(&format!("files/{}", escaped(id)), &[("fields", FIELDS)], None, wait)
    }

    pub fn children(&self, folder: &str, drive: Option<&str>, wait: Sleep) -> Result<Vec<File>> {
        let search = format!(
            "'{}' in parents and trashed = false",
            folder.replace('\\', r"\\").replace('\'', r"\'")
        );
        let fields = format!("nextPageToken,incompleteSearch,files({FIELDS})");
        let (mut files, mut next) = (Vec::new(), None::<String>);
        loop {
            let mut query = vec![("q", search.as_str()), ("fields", &fields)];
            query.extend(drive.map(|_| ("corpora", "drive")));
            query.extend(next.as_deref().map(|token| ("pageToken", token)));
            let page = self.page("files", &query, drive, wait)?;
            files.extend(page.files);
            next = page.next_page_token;
            if next.is_none() {
                return Ok(files);
            }
        }
    }

    /// Whether the account may search a shared drive and follow its changes. It may not if only a
    /// folder of the drive has been shared with it.
    pub fn is_member(&self, drive: &str, wait: Sleep) -> Result<bool> {
        match self.fetch::<Page>("changes/startPageToken", &[], Some(drive), wait) {
            Err(error) if error.message().ends_with("teamDriveMembershipRequired") => Ok(false),
            outcome => Ok(outcome?.is_some()),
        }
    }

    pub fn start_token(&self, drive: Option<&str>, wait: Sleep) -> Result<String> {
        let page: Option<Page> = self.fetch("changes/startPageToken", &[], drive, wait)?;
        page.and_then(|page| page.start_page_token).ok_or_else(no_token)
    }

    /// The changes since a token, in order, and the token for those after them.
    pub fn changes(
        &self,
        token: &str,
        drive: Option<&str>,
        wait: Sleep,
    ) -> Result<(Vec<Changed>, String)> {
        let fields =
            format!("nextPageToken,newStartPageToken,changes(fileId,removed,file({FIELDS}))");
        let (mut changes, mut token) = (Vec::new(), token.to_owned());
        loop {
            let page =
                self.page("changes", &[("pageToken", &token), ("fields", &fields)], drive, wait)?;
            let changed =
                |Change { file_id, removed, file }| Some((file_id?, file.filter(|_| !removed)));
            changes.extend(page.changes.into_iter().filter_map(changed));
            match page.next_page_token {
                Some(next) => token = next,
                None => return Ok((changes, page.start_page_token.ok_or_else(no_token)?)),
            }
        }
    }

    pub fn download(&self, id: &str, export: &str, wait: Sleep) -> Result<Option<Box<dyn Read>>> {
        let path = format!("files/{}", escaped(id));
        if export.is_empty() {
            let query = [("alt", "media"), ("supportsAllDrives", "true")];
            return self.get(&path, &query, wait, Response::download);
        }
        self.get(&format!("{path}/export"), &[("mimeType", export)], wait, Response::download)
    }
}

fn no_token() -> Error {
    outage("cannot follow Drive", "the answer has no page token")
}

fn refusal(what: &str, response: Response) -> Failure {
    let mut failure = response.refusal(what, |body| {
        let body: Json = serde_json::from_str(body).unwrap_or_default();
        let reason = body["error"].as_str().or(body["error"]["errors"][0]["reason"].as_str());
        reason.unwrap_or_default().to_owned()
    });
    if let Some(quota) = QUOTAS.iter().find(|quota| failure.error.message().ends_with(**quota)) {
        failure.error = outage(what, quota);
    }
    failure
}
