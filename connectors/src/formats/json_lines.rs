//! JSON lines. A file that is one array, or whose objects are indented, is read too.

use freshet_types::Result;

use super::{Place, Visit};
use crate::malformed;
use crate::record::{Json, NON_FINITE, members};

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
        let parsed = serde_json::from_str(line)
            .or_else(|cause| serde_json::from_str(&with_quoted_numbers(line)).or(Err(cause)));
        match parsed {
            Ok(json) => object(place, &json, visit),
            Err(cause) => visit(place, Err(malformed(format!("the line is not JSON: {cause}")))),
        }
    }
}

/// Puts quotes around `NaN` and `Infinity`, which Python writes bare.
fn with_quoted_numbers(line: &str) -> String {
    let (mut quoted, mut rest) = (String::new(), line);
    let (mut is_in_string, mut is_escaped) = (false, false);
    while let Some(next) = rest.chars().next() {
        if !is_in_string && let Some(word) = NON_FINITE.iter().find(|it| rest.starts_with(**it)) {
            quoted.extend(["\"", word, "\""]);
            rest = &rest[word.len()..];
            continue;
        }
        is_in_string ^= next == '"' && !is_escaped;
        is_escaped = next == '\\' && !is_escaped;
        quoted.push(next);
        rest = &rest[next.len_utf8()..];
    }
    quoted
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
