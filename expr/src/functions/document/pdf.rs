//! The text of a PDF, in paragraphs. The lines of one are joined, even across pages, so that text
//! which only moves stays the same.

use std::io::{self, Read};
use std::panic::catch_unwind;

use flate2::read::ZlibDecoder;
use pdf_extract::content::Content;
use pdf_extract::{Dictionary, Document, MediaBox, Object, OutputDev, OutputError, Transform};

use super::{MAX_BYTES, Parsed, too_large};

/// The library follows parents and forms by recursion, whether or not they lead in a circle.
const MAX_DEPTH: usize = 32;
const MAX_UNPACKED_BYTES: usize = 8 * MAX_BYTES;

pub fn text(bytes: &[u8]) -> Parsed {
    check_unpacked_size(bytes)?;
    // The library panics on much that is malformed.
    catch_unwind(|| extract(bytes)).unwrap_or_else(|_| Err("the PDF is damaged".into()))
}

fn extract(bytes: &[u8]) -> Parsed {
    let damaged = |cause: &dyn std::fmt::Display| format!("the PDF is damaged: {cause}");
    let mut document = Document::load_mem(bytes).map_err(|cause| damaged(&cause))?;
    if document.is_encrypted() {
        document.decrypt("").map_err(|_| "the PDF needs a password")?;
    }
    check_pages(&document)?;
    super::pdf_mending::mend(&mut document);
    let mut prose = Prose::default();
    pdf_extract::output_doc(&document, &mut prose).map_err(|cause| damaged(&cause))?;
    match prose.text.trim().is_empty() {
        true => Err("the PDF has no text: it is a scan, is empty or is damaged".into()),
        false => Ok(prose.text),
    }
}

/// Some streams are unpacked as the file is loaded, so this looks for them in its bytes.
fn check_unpacked_size(bytes: &[u8]) -> Result<(), String> {
    let mut left = MAX_UNPACKED_BYTES as u64;
    for at in memchr::memmem::find_iter(bytes, b"stream") {
        let packed = bytes[at + b"stream".len()..].trim_ascii_start();
        let mut unpacked = ZlibDecoder::new(packed).take(left);
        // Most are not packed this way, which is no fault.
        let _ = io::copy(&mut unpacked, &mut io::sink());
        left = Some(unpacked.limit()).filter(|left| *left > 0).ok_or_else(too_large)?;
    }
    Ok(())
}

fn check_pages(document: &Document) -> Result<(), String> {
    let mut left = MAX_UNPACKED_BYTES;
    for page in document.page_iter() {
        let line = std::iter::successors(document.get_dictionary(page).ok(), |node| {
            entry(document, node, b"Parent")?.as_dict().ok()
        });
        let line: Vec<_> = line.take(MAX_DEPTH).collect();
        let resources =
            line.iter().find_map(|node| entry(document, node, b"Resources")?.as_dict().ok());
        let content = document.get_page_content(page).unwrap_or_default();
        let is_bounded = line.len() < MAX_DEPTH
            && resources.is_none_or(|own| is_bounded(document, &content, own, 0, &mut left));
        if !is_bounded {
            return Err("the PDF is damaged: its pages or forms nest without end".into());
        }
    }
    Ok(())
}

/// Whether the forms that `content` draws, and those that they draw, fit in `left` bytes.
fn is_bounded(
    document: &Document,
    content: &[u8],
    resources: &Dictionary,
    depth: usize,
    left: &mut usize,
) -> bool {
    let Some(forms) = entry(document, resources, b"XObject").and_then(|it| it.as_dict().ok())
    else {
        return true;
    };
    let operations = Content::decode(content).map(|content| content.operations).unwrap_or_default();
    let mut drawn = operations.iter().filter(|it| it.operator == "Do").filter_map(|operation| {
        entry(document, forms, operation.operands.first()?.as_name().ok()?)?.as_stream().ok()
    });
    drawn.all(|form| {
        let content = form.decompressed_content().unwrap_or_else(|_| form.content.clone());
        let own = entry(document, &form.dict, b"Resources").and_then(|it| it.as_dict().ok());
        *left = left.saturating_sub(content.len().max(1024));
        depth < MAX_DEPTH
            && *left > 0
            && is_bounded(document, &content, own.unwrap_or(resources), depth + 1, left)
    })
}

pub fn entry<'a>(document: &'a Document, of: &'a Dictionary, name: &[u8]) -> Option<&'a Object> {
    Some(document.dereference(of.get(name).ok()?).ok()?.1)
}

#[derive(Default)]
struct Prose {
    text: String,
    /// Where the last character ended, unless that was on another page.
    last: Option<(f64, f64)>,
}

impl Prose {
    /// `drop` is how far the line is below the last, in font sizes.
    fn start_line(&mut self, drop: Option<f64>, first: &str) {
        self.text.truncate(self.text.trim_end().len());
        if self.text.is_empty() {
            return;
        }
        let goes_on =
            first.starts_with(char::is_lowercase) && !self.text.ends_with(['.', '!', '?', ':']);
        let is_close = drop.is_some_and(|drop| (0.0..1.6).contains(&drop));
        self.text.push_str(if goes_on || is_close { " " } else { "\n\n" });
    }
}

impl OutputDev for Prose {
    fn begin_page(
        &mut self,
        _: u32,
        _: &MediaBox,
        _: Option<(f64, f64, f64, f64)>,
    ) -> Result<(), OutputError> {
        self.last = None;
        Ok(())
    }

    fn output_character(
        &mut self,
        at: &Transform,
        width: f64,
        _: f64,
        size: f64,
        character: &str,
    ) -> Result<(), OutputError> {
        let (x, y, size) = (at.m31, at.m32, size * at.determinant().abs().sqrt());
        match self.last {
            Some((end, line)) if (line - y).abs() <= size / 2.0 => {
                if x > end + size / 10.0 && !self.text.ends_with(' ') && character != " " {
                    self.text.push(' ');
                }
            }
            last => self.start_line(last.map(|(_, line)| (line - y) / size), character),
        }
        // LaTeX sets these letters as one glyph each, which no search for the word would find.
        self.text.push_str(match character {
            "\u{fb00}" => "ff",
            "\u{fb01}" => "fi",
            "\u{fb02}" => "fl",
            "\u{fb03}" => "ffi",
            "\u{fb04}" => "ffl",
            other => other,
        });
        self.last = Some((x + width * size, y));
        if self.text.len() > MAX_BYTES { Err(io::Error::other(too_large()).into()) } else { Ok(()) }
    }

    fn end_page(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn begin_word(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_word(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_line(&mut self) -> Result<(), OutputError> {
        Ok(())
    }
}
