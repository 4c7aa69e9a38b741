//! Splits CSV into rows, and checks their quotes, which the library does not.

use csv::{ReaderBuilder, StringRecord};

/// How fields are set apart.
#[derive(Clone, Copy)]
pub struct Syntax {
    pub delimiter: u8,
    /// Otherwise a quote is a character like any other.
    pub has_quotes: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum QuoteFault {
    Unclosed,
    TextAfter,
}

impl Syntax {
    /// Visits each row that is not blank with its start and its end, until `visit` says to stop.
    pub fn rows(self, text: &str, mut visit: impl FnMut(&StringRecord, usize, usize) -> bool) {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(self.delimiter).quoting(self.has_quotes);
        builder.has_headers(false).flexible(true);
        let (mut reader, mut row) = (builder.from_reader(text.as_bytes()), StringRecord::new());
        let mut start = 0;
        while reader.read_record(&mut row).unwrap_or(false) {
            let mut end = reader.position().byte() as usize;
            end += usize::from(text[..end].ends_with('\r') && text[end..].starts_with('\n'));
            start = end - text[start.min(end)..end].trim_start_matches(['\r', '\n']).len();
            if filled(&row) > 0 && !visit(&row, start, end) {
                return;
            }
            start = end;
        }
    }

    /// `row` is the text of one row.
    pub fn quote_fault(self, row: &str) -> Option<QuoteFault> {
        let mut rest = row.as_bytes();
        if !self.has_quotes || memchr::memchr(b'"', rest).is_none() {
            return None;
        }
        loop {
            let is_quoted = rest.starts_with(b"\"");
            // A doubled quote closes and at once opens again.
            while let Some(inside) = rest.strip_prefix(b"\"") {
                let Some(close) = memchr::memchr(b'"', inside) else {
                    return Some(QuoteFault::Unclosed);
                };
                rest = &inside[close + 1..];
            }
            let end = memchr::memchr(self.delimiter, rest).unwrap_or(rest.len());
            if is_quoted && !rest[..end].trim_ascii().is_empty() {
                return Some(QuoteFault::TextAfter);
            }
            rest = rest.get(end + 1..)?;
        }
    }

    /// Whether the quotes in tab-separated text are plain characters, as many programs write them.
    /// That is so if each line is a whole row as it stands, and quoting would spoil one.
    pub fn has_bare_quotes(self, text: &str, width: usize) -> bool {
        if self.delimiter != b'\t' || !self.has_quotes || !text.contains('"') {
            return false;
        }
        // The last line may be unfinished.
        let text = &text[..text.rfind(['\r', '\n']).map_or(0, |ending| ending + 1)];
        let mut lines = text.split(['\r', '\n']).filter(|line| !line.trim().is_empty());
        if !lines.all(|line| line.split('\t').count() == width) {
            return false;
        }
        let mut is_spoiled = false;
        self.rows(text, |row, start, end| {
            let joins_lines = row.as_slice().contains(['\r', '\n']);
            is_spoiled = joins_lines || self.quote_fault(&text[start..end]).is_some();
            !is_spoiled
        });
        is_spoiled
    }
}

/// How many fields have a value. Old programs end a file with a control-Z, which is none.
pub fn filled(row: &StringRecord) -> usize {
    row.iter().filter(|field| !matches!(field.trim(), "" | "\x1a")).count()
}
