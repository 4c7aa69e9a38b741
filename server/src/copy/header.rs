//! What comes before the rows of a text or CSV file: a byte order mark, a title, the header.

use freshet_sql::statement::CopyHeader;
use freshet_types::{Error, Field, Result, SqlState, text};

use super::fields::{Row, Splitter};
use super::lines::{Line, Lines};
use super::{Target, bad_format, hints};

/// How far down a header is looked for.
const MAX_TITLE_LINES: usize = 20;

pub fn skip_byte_order_mark(input: &mut &[u8], target: &Target) -> Result<()> {
    *input = input.strip_prefix("\u{feff}".as_bytes()).unwrap_or(input);
    let cause = match input {
        [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..] => {
            "is in UTF-16 without a byte order mark"
        }
        [b'P', b'K', 3, 4, ..] => "is a ZIP archive or a spreadsheet",
        [0x1f, 0x8b, ..] => "is compressed with gzip",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "is compressed with zstd",
        _ => return Ok(()),
    };
    Err(Error::new(SqlState::CHARACTER_NOT_IN_REPERTOIRE, format!("COPY data {cause}"))
        .with_hint("Save it as plain text in UTF-8.")
        .with_context(target.place(1)))
}

/// Whether a row spells the names of the columns, in their order.
#[inline]
pub fn names_columns(row: Row, fields: &[Field]) -> bool {
    row.len() == fields.len() && row.texts().zip(fields).all(|(text, field)| is_name(text, field))
}

/// People write `Unit Price` for `unit_price`.
#[inline]
fn is_name(text: &str, field: &Field) -> bool {
    let plain = |byte: u8| if byte == b' ' { b'_' } else { byte.to_ascii_lowercase() };
    text.trim_ascii().bytes().map(plain).eq(field.name.bytes().map(plain))
}

/// Moves past the header. Tells whether it has all arrived.
///
/// The header is the first line, as in PostgreSQL, unless that is a title: a line with at most one
/// value, above one that names the columns.
pub fn skip_header(
    input: &mut &[u8],
    is_last: bool,
    lines: &mut Lines,
    target: &Target,
    warnings: &mut Vec<Error>,
) -> Result<bool> {
    let (mut splitter, mut ahead, mut rest) = (Splitter::default(), lines.clone(), *input);
    for _ in 0..MAX_TITLE_LINES {
        let before = (ahead.clone(), rest);
        let Ok(Some(line)) = ahead.next(&mut rest, is_last) else { break };
        let Ok(row) = splitter.split(&line, &target.options) else { break };
        if names_columns(row, &target.fields) {
            (*lines, *input) = before;
            break;
        }
        if !is_title(row, target) {
            break;
        }
    }
    let context = target.place(lines.next_number());
    let in_header = |error| hints::for_encoding(error).with_context(&context);
    let Some(line) = lines.next(input, is_last).map_err(in_header)? else { return Ok(false) };
    let row = splitter.split(&line, &target.options).map_err(in_header)?;
    warnings.extend(check(&line, row, target).map_err(in_header)?.map(in_header));
    Ok(true)
}

/// With a single column, a title cannot be told from a header or a row.
fn is_title(row: Row, target: &Target) -> bool {
    let values = row.texts().filter(|text| !text.trim_ascii().is_empty()).count();
    target.fields.len() > 1 && (values <= 1 || row.len() < target.fields.len())
}

/// Gives a warning if the line may not be a header.
fn check(line: &Line, row: Row, target: &Target) -> Result<Option<Error>> {
    let fields = &target.fields;
    if target.options.header == CopyHeader::Match {
        return check_match(line, row, target).map(|()| None);
    }
    if names_columns(row, fields) {
        return Ok(None);
    }
    let named = |text| fields.iter().find(|field| is_name(text, field));
    let order: Option<Vec<_>> = row.texts().map(|text| Some(named(text)?.name.as_str())).collect();
    if let Some(order) = order.filter(|order| {
        order.len() == fields.len() && fields.iter().all(|field| order.contains(&&*field.name))
    }) {
        let hint =
            format!("List them in the file's order: COPY {} ({}).", target.table, order.join(", "));
        return Err(bad_format("the header names the columns in another order").with_hint(hint));
    }
    let reads_as = |(text, field): (&str, &Field)| {
        text::parse(text, &field.ty, target.style.in_zone(&target.zone)).is_ok()
    };
    let doubt = if is_title(row, target) {
        "the line skipped as the header looks like a title, so the header may have become a row"
    } else if fields.iter().any(|field| !field.ty.is_text())
        && row.texts().zip(fields).all(reads_as)
    {
        "the line skipped as the header looks like a row of data"
    } else {
        return Ok(None);
    };
    Ok(Some(Error::new(SqlState::WARNING, doubt)))
}

fn check_match(line: &Line, row: Row, target: &Target) -> Result<()> {
    let (got, expected) = (row.len(), target.fields.len());
    if got != expected {
        let message =
            format!("wrong number of fields in header line: got {got}, expected {expected}");
        return Err(hints::for_field_count(bad_format(message), line, row, target));
    }
    let mut pairs = (1..).zip(row.texts().zip(&target.fields));
    match pairs.find(|(_, (text, field))| *text != field.name) {
        Some((number, (text, Field { name, .. }))) => Err(bad_format(format!(
            "column name mismatch in header line field {number}: got \"{text}\", expected \"{name}\""
        ))),
        None => Ok(()),
    }
}
