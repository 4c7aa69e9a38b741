//! `parse_document`, `document_error` and `chunk_text`.
//!
//! A view retracts a document by parsing it again, so what these give for an input is as good as a
//! stored format.

mod chunks;
mod docx;
mod markup;
mod pdf;
mod pdf_mending;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use encoding_rs::{Encoding, UTF_8};
use freshet_types::{Value, interrupt};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use super::invalid_parameter;
use crate::table::{Row, Table};

/// Of a file, and of what it unpacks to.
const MAX_BYTES: usize = 64 << 20;
/// The libraries cannot be interrupted, so a larger file is parsed on a thread that can be abandoned.
const MAX_ATTACHED_BYTES: usize = 16 << 10;
/// A view that calls a model reads each document several times over before it commits it.
const REMEMBERED_BYTES: usize = 32 << 20;
const REMEMBERED_DOCUMENTS: usize = 1024;

/// The text, or why there is none.
type Parsed = Result<String, String>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Pdf,
    Docx,
    Html,
    Markdown,
    Text,
}

pub(super) fn register(table: &mut Table) {
    for parameters in ["bytea", "bytea, text", "bytea, text, text"] {
        let text = table.rows(&format!("parse_document({parameters}) -> text"), |row| {
            Ok(remembered(row).as_ref().clone().map_or(Value::Null, Value::Text))
        });
        text.infallible();
        let error = table.rows(&format!("document_error({parameters}) -> text"), |row| {
            Ok(remembered(row).as_ref().clone().map_or_else(Value::Text, |_| Value::Null))
        });
        error.infallible();
    }
    for parameters in ["text", "text, int4", "text, int4, int4"] {
        table.set(&format!("chunk_text({parameters}) -> (chunk text)"), |row| {
            let size = row.optional(1, Row::int).unwrap_or(chunks::DEFAULT_WORDS);
            let overlap = row.optional(2, Row::int).unwrap_or(0);
            if !(0..size).contains(&overlap) {
                let message = "a chunk's size must be positive, and greater than its overlap";
                return Err(invalid_parameter(message));
            }
            let text = row.text(0).to_owned();
            let spans = chunks::split(&text, size as usize, overlap as usize).into_iter();
            Ok(Box::new(spans.map(move |span| Ok(Value::Text(text[span].to_owned())))))
        });
    }
}

fn remembered(row: Row) -> Arc<Parsed> {
    static RECENT: Mutex<VecDeque<(u128, Arc<Parsed>)>> = Mutex::new(VecDeque::new());
    let recent = || RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    let (bytes, name) = (row.bytes(0), row.optional(1, Row::text));
    let label = row.optional(2, Row::text).unwrap_or(UTF_8.name());
    let Some(encoding) = Encoding::for_label_no_replacement(label.as_bytes()) else {
        return Arc::new(Err(format!("no encoding is called \"{label}\"")));
    };
    let format = detect(bytes, name.unwrap_or_default(), encoding);
    let seed = xxh3_64_with_seed(encoding.name().as_bytes(), format as u64);
    let hash = xxh3_128_with_seed(bytes, seed);
    if let Some((_, parsed)) = recent().iter().find(|(known, _)| *known == hash) {
        return parsed.clone();
    }
    let parsed = Arc::new(parse(bytes, format, encoding));
    if let Err(cause) = &*parsed {
        let name = name.map(|name| format!(" {name:?}")).unwrap_or_default();
        tracing::warn!("cannot read the document{name} of {} bytes: {cause}", bytes.len());
    }
    let (mut recent, mut held) = (recent(), 0);
    recent.push_front((hash, parsed.clone()));
    recent.truncate(REMEMBERED_DOCUMENTS);
    recent.retain(|(_, parsed)| {
        held += parsed.as_ref().as_ref().map_or(0, String::len);
        held <= REMEMBERED_BYTES
    });
    parsed
}

/// The contents go before `name`, which is a file's name or a format's.
fn detect(bytes: &[u8], name: &str, encoding: &'static Encoding) -> Format {
    let start =
        encoding.decode(&bytes[..bytes.len().min(1024)]).0.trim_start().to_ascii_lowercase();
    match name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase().as_str() {
        _ if start.starts_with("%pdf-") => Format::Pdf,
        _ if bytes.starts_with(b"PK\x03\x04") => Format::Docx,
        "pdf" => Format::Pdf,
        "docx" => Format::Docx,
        "html" | "htm" | "xhtml" => Format::Html,
        "md" | "markdown" => Format::Markdown,
        "txt" | "text" => Format::Text,
        _ if markup::is_html(&start) => Format::Html,
        _ if bytes.len() <= MAX_BYTES && markup::is_markdown(&encoding.decode(bytes).0) => {
            Format::Markdown
        }
        _ => Format::Text,
    }
}

fn parse(bytes: &[u8], format: Format, encoding: &'static Encoding) -> Parsed {
    if bytes.len() > MAX_BYTES {
        return Err(too_large());
    }
    // A small PDF or DOCX may unpack to much.
    if bytes.len() <= MAX_ATTACHED_BYTES && !matches!(format, Format::Pdf | Format::Docx) {
        return extract(bytes, format, encoding);
    }
    let bytes = bytes.to_vec();
    let parsed = interrupt::detach(move |abandoned| {
        let _scope = interrupt::enter(Some(abandoned.clone()));
        Ok(extract(&bytes, format, encoding))
    });
    // A lack of threads is no error of the document, which a view would store.
    parsed.unwrap_or_else(|error| error.unwind())
}

fn extract(bytes: &[u8], format: Format, encoding: &'static Encoding) -> Parsed {
    let text = match format {
        Format::Pdf => pdf::text(bytes)?,
        Format::Docx => docx::text(bytes)?,
        Format::Html => markup::html_text(&decode(bytes, encoding)?),
        Format::Markdown => markup::markdown_text(&decode(bytes, encoding)?),
        Format::Text => decode(bytes, encoding)?,
    };
    Ok(tidied(&text))
}

fn too_large() -> String {
    format!("it is larger than {} MB", MAX_BYTES >> 20)
}

/// A byte order mark goes before the encoding that was given.
fn decode(bytes: &[u8], encoding: &'static Encoding) -> Parsed {
    match encoding.decode(bytes) {
        (text, ..) if text.contains('\0') => {
            Err("it is not PDF, DOCX, HTML, Markdown or text".into())
        }
        (text, _, false) => Ok(text.into_owned()),
        (_, used, true) => {
            Err(format!("it is not valid {}: give its encoding as the third argument", used.name()))
        }
    }
}

/// With one empty line between paragraphs, and no space at the end of a line.
fn tidied(text: &str) -> String {
    let (mut tidy, mut gap) = (String::with_capacity(text.len()), "");
    let text = text.replace("\r\n", "\n").replace('\0', "");
    for line in text.split(['\n', '\r']).map(str::trim_end) {
        if !line.is_empty() {
            tidy.extend([gap, line]);
            gap = "\n";
        } else if !tidy.is_empty() {
            gap = "\n\n";
        }
    }
    tidy
}
