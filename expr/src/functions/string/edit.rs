//! Functions that make a changed copy of their text. Case follows Unicode's one-to-one mappings, as
//! in PostgreSQL's `C.UTF-8` locale.

use freshet_types::interrupt::interruptible;
use freshet_types::{Error, Result, SqlState, Type};
use hashbrown::HashMap;

use super::part::negative_length;
use super::{append, byte_offset, characters, within_limit};
use crate::functions::invalid_parameter;
use crate::table::{Row, Table};

pub(super) fn register(table: &mut Table) {
    let mut total = |name: &str, function: fn(&str, &mut String)| {
        let kernel = move |row: Row, out: &mut String| {
            function(row.text(0), out);
            Ok(())
        };
        table.text(&format!("{name}(text) -> text"), kernel).infallible();
    };
    total("lower", lowercase);
    total("upper", uppercase);
    total("initcap", capitalize);
    total("reverse", |text, out| out.extend(interruptible(text.chars().rev())));

    table.text("replace(text, text, text) -> text", replace);
    table.text("translate(text, text, text) -> text", translate).infallible();
    table.text("repeat(text, int4) -> text", |row, out| {
        let copies = row.int(1).max(0) as usize;
        within_limit(row.text(0).len().saturating_mul(copies))?;
        *out = row.text(0).repeat(copies);
        Ok(())
    });
    for parameters in ["text, int4", "text, int4, text"] {
        table.text(&format!("lpad({parameters}) -> text"), |row, out| pad(row, true, out));
        table.text(&format!("rpad({parameters}) -> text"), |row, out| pad(row, false, out));
    }
    table.text("overlay(text, text, int4) -> text", overlay);
    table.text("overlay(text, text, int4, int4) -> text", overlay);
    table.text("chr(int4) -> text", |row, out| {
        character(row.int(0)).map(|character| out.push(character))
    });
}

pub(crate) fn lowercase(text: &str, out: &mut String) {
    if text.is_ascii() {
        out.push_str(text);
        out.make_ascii_lowercase();
    } else {
        out.extend(interruptible(text.chars()).map(lower));
    }
}

fn uppercase(text: &str, out: &mut String) {
    if text.is_ascii() {
        out.push_str(text);
        out.make_ascii_uppercase();
    } else {
        out.extend(interruptible(text.chars()).map(upper));
    }
}

fn lower(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

fn upper(character: char) -> char {
    let mut mapped = character.to_uppercase();
    mapped.next().filter(|_| mapped.len() == 0).unwrap_or(character)
}

fn capitalize(text: &str, out: &mut String) {
    let mut in_word = false;
    for character in interruptible(text.chars()) {
        out.push(if in_word { lower(character) } else { upper(character) });
        in_word = character.is_alphabetic() || character.is_ascii_digit();
    }
}

fn replace(row: Row, out: &mut String) -> Result<()> {
    let (text, from) = (row.text(0), row.text(1));
    if from.is_empty() {
        return append(out, text);
    }
    for (position, kept) in text.split(from).enumerate() {
        append(out, if position > 0 { row.text(2) } else { "" })?;
        append(out, kept)?;
    }
    Ok(())
}

fn translate(row: Row, out: &mut String) -> Result<()> {
    let (mut to, mut mapping) = (row.text(2).chars(), HashMap::new());
    for from in interruptible(row.text(1).chars()) {
        mapping.entry(from).or_insert(to.next());
    }
    out.extend(
        interruptible(row.text(0).chars())
            .filter_map(|from| mapping.get(&from).copied().unwrap_or(Some(from))),
    );
    Ok(())
}

fn pad(row: Row, on_left: bool, out: &mut String) -> Result<()> {
    let (width, fill) = (row.int(1).max(0) as usize, row.optional(2, Row::text).unwrap_or(" "));
    let text = &row.text(0)[..byte_offset(row.text(0), width)];
    within_limit(if fill.is_empty() { 0 } else { width })?;
    out.push_str(if on_left { "" } else { text });
    out.extend(interruptible(fill.chars().cycle()).take(width - characters(text)));
    append(out, if on_left { text } else { "" })
}

/// How many units an overlay keeps at the start, and after how many it resumes.
pub(super) fn overlaid(start: i64, length: i64) -> Result<(usize, usize)> {
    match start + length {
        _ if start <= 0 => Err(negative_length()),
        end if end > i32::MAX.into() => Err(Error::out_of_range(Type::Int4)),
        end => Ok((start as usize - 1, end.max(1) as usize - 1)),
    }
}

fn overlay(row: Row, out: &mut String) -> Result<()> {
    let (text, new) = (row.text(0), row.text(1));
    let (kept, resumed) =
        overlaid(row.int(2), row.optional(3, Row::int).unwrap_or(characters(new) as i64))?;
    let parts = [&text[..byte_offset(text, kept)], new, &text[byte_offset(text, resumed)..]];
    parts.into_iter().try_for_each(|part| append(out, part))
}

fn character(code: i64) -> Result<char> {
    let message = match (code, char::from_u32(code as u32)) {
        (..0, _) => return Err(invalid_parameter("character number must be positive")),
        (0, _) => "null character not permitted".to_owned(),
        (_, Some(character)) => return Ok(character),
        (..=0x10FFFF, None) => format!("requested character not valid for encoding: {code}"),
        (_, None) => format!("requested character too large for encoding: {code}"),
    };
    Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message))
}
