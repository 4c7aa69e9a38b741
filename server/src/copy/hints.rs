//! Names the likely cause when a file, saved in one of the usual other ways, cannot be read.

use freshet_sql::statement::{CopyFormat, CopyHeader};
use freshet_types::{Error, SqlState};

use super::Target;
use super::fields::Row;
use super::header::names_columns;
use super::lines::Line;

const SEPARATORS: [(u8, &str, &str); 4] = [
    (b',', "commas", "','"),
    (b';', "semicolons", "';'"),
    (b'\t', "tabs", r"E'\t'"),
    (b'|', "vertical bars", "'|'"),
];

pub fn for_encoding(error: Error) -> Error {
    if error.code() != SqlState::CHARACTER_NOT_IN_REPERTOIRE {
        return error;
    }
    error.with_hint("The file seems to be in another encoding. Name that with the option ENCODING, or save it as UTF-8.")
}

pub fn for_field_count(error: Error, line: &Line, row: Row, target: &Target) -> Error {
    let (options, columns) = (&target.options, target.fields.len());
    let count = |separator| memchr::memchr_iter(separator, line.bytes).count();
    let other = SEPARATORS
        .iter()
        .filter(|(separator, ..)| {
            *separator != options.delimiter && count(*separator) + 1 >= columns
        })
        .max_by_key(|(separator, ..)| count(*separator));
    let hint = match other {
        Some((b',', ..)) if row.len() < columns && options.format == CopyFormat::Text => {
            "The fields seem to be separated by commas. Add FORMAT csv.".to_owned()
        }
        Some((_, name, literal)) if row.len() < columns => {
            format!("The fields seem to be separated by {name}. Add DELIMITER {literal}.")
        }
        _ if row.len() == 1 => {
            "If this line is a title or a note, remove it. A title is skipped only with HEADER, \
             above a line that names the columns."
                .to_owned()
        }
        _ if row.len() > columns && row.texts().skip(columns).all(str::is_empty) => {
            "The line ends with a delimiter, which adds an empty field.".to_owned()
        }
        _ => format!("The line has {} fields, and {columns} columns are being copied.", row.len()),
    };
    error.with_hint(hint)
}

pub fn for_value(error: Error, value: &str, row: Row, target: &Target) -> Error {
    let is_number =
        |text: &str| text.replace([',', '.', ' ', '\u{a0}', '\''], "").parse::<i128>().is_ok();
    let hint = if names_columns(row, &target.fields) {
        misplaced_header(target).to_owned()
    } else if value.is_empty()
        || ["null", "na", "n/a", "#n/a", r"\n"].contains(&&*value.to_lowercase())
    {
        format!("If this marks a missing value, add NULL '{value}'.")
    } else if error.code() == SqlState::INVALID_TEXT_REPRESENTATION
        && value.contains([',', ' ', '\u{a0}', '\''])
        && is_number(value)
    {
        "Write numbers with a decimal point and without separators between thousands.".to_owned()
    } else if error.code() == SqlState::DATETIME_FIELD_OVERFLOW
        && value.matches(['/', '.']).count() == 2
    {
        "If the day comes before the month, run SET DateStyle = 'ISO, DMY' first.".to_owned()
    } else {
        return error;
    };
    error.with_hint(hint)
}

/// The hint for a row of data that names the columns.
pub fn misplaced_header(target: &Target) -> &'static str {
    match target.options.header {
        CopyHeader::Absent => "This line names the columns. Add HEADER to skip it.",
        _ => {
            "This line names the columns, but is not at the top. Remove it, or the lines above it."
        }
    }
}
