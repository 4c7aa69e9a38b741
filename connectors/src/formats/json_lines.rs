//! JSON lines. A file that is one array, or whose objects are indented, is read too.

use freshet_types::Result;

use super::{Place, Visit};
use crate::malformed;
use crate::record::{Json, members};

pub fn is_lines(text: &str) -> bool {
    let first = text.trim_start().lines().next().unwrap_or_default().trim_end();
    let opens_array = first
        .strip_prefix('[')
        .is_some_and(|rest| matches!(rest.trim_start().chars().next(), None | Some('{' | ']')));
    first != "{" && !opens_array
}

pub fn read(place: Place, line: &str, visit: Visit) {
    // A mark may be left at any line where files were joined.
    let line = line.trim_start_matches('\u{feff}').trim().trim_end_matches(',');
    if !line.is_empty() {
        match serde_json::from_str(line) {
            Ok(json) => object(place, &json, visit),
            Err(cause) => visit(place, Err(malformed(format!("the line is not JSON: {cause}")))),
        }
    }
}

/// Its records have no lines of their own, so each is placed at the start of its value.
pub fn read_document(text: &str, visit: Visit) -> Result<()> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Json>();
    let (mut number, mut counted) = (1, 0);
    loop {
        let start = text.len() - text[values.byte_offset()..].trim_start().len();
        number += super::count_lines(&text[counted..start]);
        counted = start;
        let place = Place { number, is_open: false };
        match values
            .next()
            .transpose()
            .map_err(|cause| malformed(format!("the file is not JSON: {cause}")))?
        {
            Some(Json::Array(items)) => items.iter().for_each(|item| object(place, item, visit)),
            Some(json) => object(place, &json, visit),
            None => return Ok(()),
        }
    }
}

fn object(place: Place, json: &Json, visit: Visit) {
    match members(json) {
        Ok(cells) => visit(place, Ok(&cells)),
        Err(error) => visit(place, Err(error)),
    }
}
