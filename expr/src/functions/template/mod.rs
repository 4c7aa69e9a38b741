//! `to_char`, `to_date`, `to_timestamp` and `to_number`: values as a template spells them.

mod number_tokens;
mod read_number;
mod read_time;
mod time_fields;
mod time_tokens;
mod write_number;
mod write_time;

use crate::table::Table;

pub(super) fn register(table: &mut Table) {
    read_number::register(table);
    read_time::register(table);
    write_number::register(table);
    write_time::register(table);
}

/// Takes the text that the start of a template stands for, when it is no pattern: one character,
/// or those in double quotes.
fn take_literal(template: &mut &str) -> String {
    let mut rest = template.chars();
    let mut text = String::new();
    match rest.next() {
        Some('"') => {
            while let Some(character) = rest.next().filter(|next| *next != '"') {
                text.push(if character == '\\' { rest.next().unwrap_or('\\') } else { character });
            }
        }
        Some('\\') if rest.as_str().starts_with('"') => text.extend(rest.next()),
        character => text.extend(character),
    }
    *template = rest.as_str();
    text
}

/// Takes a pattern, which may be written in upper or in lower case.
fn take_pattern(template: &mut &str, upper: &str) -> bool {
    let is_next = template.get(..upper.len()).is_some_and(|start| {
        start == upper || start.bytes().eq(upper.bytes().map(|byte| byte.to_ascii_lowercase()))
    });
    if is_next {
        *template = &template[upper.len()..];
    }
    is_next
}

fn ordinal_suffix(digits: &str, upper: bool) -> String {
    let suffix = match digits.as_bytes() {
        [.., b'1', _] => "th",
        [.., b'1'] => "st",
        [.., b'2'] => "nd",
        [.., b'3'] => "rd",
        _ => "th",
    };
    if upper { suffix.to_uppercase() } else { suffix.into() }
}

fn roman(mut number: i64) -> String {
    let values = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    let mut out = String::new();
    for (value, letters) in values.into_iter().zip("M CM D CD C XC L XL X IX V IV I".split(' ')) {
        out.push_str(&letters.repeat((number / value) as usize));
        number %= value;
    }
    out
}
