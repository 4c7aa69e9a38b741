//! Files that are compressed with gzip or zstd. Their first bytes tell, whatever their names.

use std::io::{self, Read};

use flate2::bufread::MultiGzDecoder;
use freshet_types::{Error, Result, SqlState};

use super::MAX_BYTES;
use crate::malformed;

fn reader(bytes: &[u8]) -> io::Result<Option<Box<dyn Read + '_>>> {
    Ok(match bytes {
        [0x1f, 0x8b, ..] => Some(Box::new(MultiGzDecoder::new(bytes))),
        // A zstd file may begin with a frame that is to be skipped.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Some(Box::new(zstd::Decoder::with_buffer(bytes)?))
        }
        _ => None,
    })
}

/// `None` if the file is not compressed.
pub fn expand(bytes: &[u8]) -> Result<Option<Vec<u8>>> {
    let damaged =
        |cause| malformed(format!("the compressed file is cut short or damaged: {cause}"));
    // The size is measured first, so that a file which expands too far takes no memory.
    let Some(measured) = reader(bytes).map_err(damaged)? else { return Ok(None) };
    let size = io::copy(&mut measured.take(MAX_BYTES + 1), &mut io::sink()).map_err(damaged)?;
    if size > MAX_BYTES {
        let message = format!("the file expands to more than {} GiB", MAX_BYTES >> 30);
        return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
    }
    let mut expanded = Vec::with_capacity(size as usize);
    if let Some(mut reader) = reader(bytes).map_err(damaged)? {
        reader.read_to_end(&mut expanded).map_err(damaged)?;
    }
    Ok(Some(expanded))
}
