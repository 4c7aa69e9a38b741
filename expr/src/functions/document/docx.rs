//! The text of a Word document's body.

use std::io::{Cursor, Read};

use quick_xml::events::Event;
use quick_xml::{Reader, escape};

use super::{MAX_BYTES, Parsed, decode, too_large};

pub fn text(bytes: &[u8]) -> Parsed {
    let damaged = |cause: &dyn std::fmt::Display| format!("it is not a whole DOCX file: {cause}");
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(|cause| damaged(&cause))?;
    let body = archive.by_name("word/document.xml").map_err(|cause| damaged(&cause))?;
    let mut xml = Vec::new();
    body.take(MAX_BYTES as u64 + 1).read_to_end(&mut xml).map_err(|cause| damaged(&cause))?;
    if xml.len() > MAX_BYTES {
        return Err(too_large());
    }
    paragraphs(&decode(&xml, encoding_rs::UTF_8)?).map_err(|cause| damaged(&cause))
}

fn paragraphs(xml: &str) -> Result<String, quick_xml::Error> {
    let (mut reader, mut text, mut in_run) = (Reader::from_str(xml), String::new(), false);
    loop {
        match reader.read_event()? {
            Event::Start(tag) => match tag.local_name().as_ref() {
                "t" => text.push_str(&escape::unescape(&reader.read_text(tag.name())?)?),
                "r" => in_run = true,
                // Text that was moved away, and a second copy of a text box for old readers.
                "moveFrom" | "Fallback" => _ = reader.read_to_end(tag.name())?,
                _ => {}
            },
            Event::Empty(tag) if in_run => match tag.local_name().as_ref() {
                "tab" => text.push('\t'),
                "br" | "cr" => text.push('\n'),
                "noBreakHyphen" => text.push('-'),
                _ => {}
            },
            Event::End(tag) => match tag.local_name().as_ref() {
                "p" => text.push_str("\n\n"),
                "r" => in_run = false,
                _ => {}
            },
            Event::Eof => return Ok(text),
            _ => {}
        }
    }
}
