//! Downloads a model from Hugging Face, once.

use std::fs;
use std::path::{Path, PathBuf};

use freshet_types::Result;

use crate::http::{Client, Response};
use crate::options::invalid;
use crate::retry::{retry, sleep};
use crate::{Options, outage, unfit};

const HUB: &str = "https://huggingface.co";
const FAILURE: &str = "cannot download the model";

/// The folder that has the `needed` files, and those of the `optional` ones that the model has.
pub fn fetch(
    options: &Options,
    folder: &Path,
    needed: &[&str],
    optional: &[&str],
) -> Result<PathBuf> {
    let name = options.require("model")?;
    let is_plain = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
    };
    let Some((owner, own)) =
        name.split_once('/').filter(|(owner, own)| is_plain(owner) && is_plain(own))
    else {
        return Err(invalid("\"model\" must be a name on Hugging Face, as in owner/model")
            .with_hint("Give a folder as \"path\"."));
    };
    let place = folder.join(owner).join(own);
    if place.is_dir() {
        return Ok(place);
    }
    // The folder appears whole, so a download that is cut off starts again.
    fs::create_dir_all(folder.join(owner))?;
    let draft = tempfile::Builder::new().prefix(".download").tempdir_in(folder)?;
    let (client, hub) =
        (Client::new("Hugging Face", options)?, std::env::var("HF_ENDPOINT").unwrap_or(HUB.into()));
    let authorization = options.get("key").map(|key| format!("Bearer {key}"));
    for file in needed.iter().chain(optional) {
        let url = format!("{hub}/{name}/resolve/main/{file}");
        retry(sleep, || {
            let response = client.get(&url, authorization.as_deref())?;
            match response.status {
                404 if optional.contains(file) => Ok(()),
                401 | 403 | 404 => {
                    let message =
                        format!("Hugging Face has no {file} for \"{name}\", or wants a key for it");
                    Err(unfit(message).into())
                }
                _ => Ok(save(response.accepted(FAILURE)?, &draft.path().join(file))?),
            }
        })?;
    }
    match fs::rename(draft.path(), &place) {
        Err(cause) if !place.is_dir() => Err(cause.into()),
        _ => Ok(place),
    }
}

fn save(response: Response, path: &Path) -> Result<()> {
    fs::create_dir_all(path.parent().expect("a file is in a folder"))?;
    let mut saved = fs::File::create(path)?;
    std::io::copy(&mut response.reader(), &mut saved).map_err(|cause| outage(FAILURE, cause))?;
    Ok(saved.sync_all()?)
}
