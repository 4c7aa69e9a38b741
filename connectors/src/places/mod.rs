//! The places that can hold a copy of a database. No error quotes a URL, which may have a password.

mod bucket;
mod folder;
mod postgres;
mod redis;

use freshet_storage::remote::Place;
use freshet_types::Result;

use crate::options::invalid;

/// Checks the URL, and reaches out to nothing yet. A place connects again after any failure.
pub fn place(url: &str) -> Result<Box<dyn Place>> {
    Ok(match url.split_once("://") {
        Some(("file", path)) if path.starts_with('/') => Box::new(folder::Folder::new(path)),
        Some(("s3", rest)) => Box::new(bucket::Prefix::new(rest)?),
        Some(("postgres" | "postgresql", _)) => Box::new(postgres::Table::new(url)?),
        Some(("redis" | "rediss", _)) => Box::new(redis::Hash::new(url)?),
        None if !url.is_empty() && !url.contains(['=', ':']) => Box::new(folder::Folder::new(url)),
        _ => {
            let hint = "Give a folder, file:///folder, s3://bucket/prefix, postgresql://... or redis://...";
            return Err(invalid("the place for a copy is of no known kind").with_hint(hint));
        }
    })
}
