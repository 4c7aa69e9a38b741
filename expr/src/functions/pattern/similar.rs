//! `SIMILAR TO` patterns, as regular expressions.

use freshet_types::{Error, Result, SqlState};

use super::escape_character;
use crate::table::Row;

/// The regular expression for the pattern in an argument, whose escape may follow it. What lies
/// between two escaped quotes is its only group, and what comes before matches as little as it can.
pub fn translate(row: Row, pattern: usize, out: &mut String) -> Result<()> {
    let escape = escape_character(row.optional(pattern + 1, Row::text).unwrap_or("\\"))?;
    let mut rest = row.text(pattern).chars();
    let mut separators = ["){1,1}?(", "){1,1}(?:"].into_iter();
    // How many brackets are open, and where in `out` the outermost one's members start.
    let (mut depth, mut members) = (0, 0);
    out.push_str("^(?:");
    while let Some(character) = rest.next() {
        freshet_types::interrupt::check();
        match character {
            _ if Some(character) == escape => match rest.next() {
                Some('"') if depth == 0 => out.push_str(separators.next().ok_or_else(|| {
                    let message = "SQL regular expression may not contain more than two \
                                   escape-double-quote separators";
                    Error::new(SqlState::INVALID_USE_OF_ESCAPE_CHARACTER, message)
                })?),
                Some(escaped) => out.extend(['\\', escaped]),
                None => {}
            },
            '\\' => out.push_str("\\\\"),
            '[' => {
                out.push('[');
                if depth == 0 {
                    members = out.len();
                }
                depth += 1;
            }
            _ if depth > 0 => {
                // A closing bracket that comes first is a member.
                if character == ']' && !matches!(&out[members..], "" | "^") {
                    depth -= 1;
                }
                out.push(character);
            }
            '%' => out.push_str(".*"),
            '_' => out.push('.'),
            '(' => out.push_str("(?:"),
            '.' | '^' | '$' => out.extend(['\\', character]),
            _ => out.push(character),
        }
    }
    out.push_str(")$");
    Ok(())
}
