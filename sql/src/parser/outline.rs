//! Finds the statements of a text and their literals in one pass over its bytes, without tokens.
//!
//! Statements that differ only in the values of their literals have the same key, which is how a
//! plan is found again. The scan gives up on whatever is rare and hard to delimit, such as `E'…'`,
//! `$$…$$` or `0x1F`, and such a text is simply parsed each time.

use std::ops::Range;

/// What decides the type of a literal. Each is a byte that UTF-8 never has, and stands for the
/// literal in a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum LiteralKind {
    Int4 = 0xF8,
    Int8,
    Numeric,
    String,
}

/// Ends a part of a key. UTF-8 never has this byte either.
const SEPARATOR: u8 = 0xFF;

/// A number without its sign, or a string with its quotes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Literal {
    pub kind: LiteralKind,
    pub span: Range<usize>,
}

/// One statement of a text. Its spans are offsets in the whole text.
#[derive(Clone, Debug)]
pub struct Outline<'a> {
    pub text: &'a str,
    /// From its first token to its last.
    pub span: Range<usize>,
    pub literals: &'a [Literal],
    /// The highest `n` of any `$n`.
    pub parameters: usize,
}

impl Outline<'_> {
    /// Appends the statement, with only the kind of each literal.
    pub fn write_key(&self, key: &mut Vec<u8>) {
        let (bytes, mut start) = (self.text.as_bytes(), self.span.start);
        for literal in self.literals {
            key.extend_from_slice(&bytes[start..literal.span.start]);
            key.push(literal.kind as u8);
            start = literal.span.end;
        }
        key.extend_from_slice(&bytes[start..self.span.end]);
    }

    /// Appends the literals for which `is_fixed` holds, and a gap for each other one.
    pub fn write_literals(&self, is_fixed: &[bool], key: &mut Vec<u8>) {
        for (literal, is_fixed) in self.literals.iter().zip(is_fixed) {
            key.push(SEPARATOR);
            if *is_fixed {
                key.extend_from_slice(&self.text.as_bytes()[literal.span.clone()]);
            }
        }
    }
}

/// Keeps its buffers from one text to the next.
#[derive(Debug, Default)]
pub struct Scanner {
    statements: Vec<Found>,
    literals: Vec<Literal>,
}

#[derive(Debug)]
struct Found {
    span: Range<usize>,
    literals: Range<usize>,
    parameters: usize,
}

/// The bytes that a name may go on with.
static IN_WORD: [bool; 256] = {
    let (mut table, mut byte) = ([true; 256], 0u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$';
        byte += 1;
    }
    table
};

impl Scanner {
    /// The number of statements from `start` on, without the empty ones. `None` if the scan gives up.
    pub fn scan(&mut self, text: &str, start: usize) -> Option<usize> {
        self.statements.clear();
        self.literals.clear();
        let bytes = text.as_bytes();
        let (mut at, mut span, mut parameters) = (start, 0..0, 0);
        while let Some(&byte) = bytes.get(at) {
            let start = at;
            at += 1;
            match byte {
                b' ' | b'\t' | b'\n' | b'\r' => continue,
                b'a'..=b'z' | b'A'..=b'Z' | b'_' | 128.. => {
                    at = skip(bytes, at, |byte| IN_WORD[usize::from(byte)]);
                }
                b'0'..=b'9' => at = self.number(text, start)?,
                b'\'' => {
                    // A prefix, as in `E'…'` and `U&'…'`, changes how the string is read.
                    if start > 0 && (is_in_word(bytes, start - 1) || bytes[start - 1] == b'&') {
                        return None;
                    }
                    at = end_of_quoted(bytes, start)?;
                    self.literals.push(Literal { kind: LiteralKind::String, span: start..at });
                }
                b'"' => at = end_of_quoted(bytes, start)?,
                b'$' => {
                    at = skip(bytes, at, |byte| byte.is_ascii_digit());
                    if is_in_word(bytes, at) {
                        return None;
                    }
                    parameters = parameters.max(text[start + 1..at].parse().ok()?);
                }
                b'-' | b'/' if matches!(bytes[start..], [b'-', b'-', ..] | [b'/', b'*', ..]) => {
                    at = end_of_comment(bytes, start)?;
                    continue;
                }
                b';' => {
                    self.end_statement(std::mem::take(&mut span), std::mem::take(&mut parameters));
                    continue;
                }
                ..b' ' => return None,
                _ => {}
            }
            span = if span.is_empty() { start..at } else { span.start..at };
        }
        self.end_statement(span, parameters);
        Some(self.statements.len())
    }

    /// A statement of the text that was last scanned.
    pub fn outline<'a>(&'a self, text: &'a str, statement: usize) -> Outline<'a> {
        let Found { span, literals, parameters } = &self.statements[statement];
        let literals = &self.literals[literals.clone()];
        Outline { text, span: span.clone(), literals, parameters: *parameters }
    }

    fn end_statement(&mut self, span: Range<usize>, parameters: usize) {
        if !span.is_empty() {
            let first = self.statements.last().map_or(0, |last| last.literals.end);
            self.statements.push(Found { span, literals: first..self.literals.len(), parameters });
        }
    }

    /// Notes the number that begins at `start`, and gives its end.
    fn number(&mut self, text: &str, start: usize) -> Option<usize> {
        let bytes = text.as_bytes();
        let digits = |at| skip(bytes, at, |byte| byte.is_ascii_digit());
        let whole = digits(start);
        let mut end = whole;
        if let [b'.', b'0'..=b'9', ..] = bytes[end..] {
            end = digits(end + 1);
        }
        if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] =
            bytes[end..]
        {
            end = digits(end + 2);
        }
        let is_attached = start > 0 && matches!(bytes[start - 1], b'.' | b'?');
        if is_attached || is_in_word(bytes, end) || bytes.get(end) == Some(&b'.') {
            return None;
        }
        let kind = if end > whole {
            LiteralKind::Numeric
        } else if end - start < 10 {
            LiteralKind::Int4
        } else {
            match text[start..end].parse::<u64>() {
                // The type of these two depends on their sign, so they stay in the key.
                Ok(0x8000_0000 | 0x8000_0000_0000_0000) => return Some(end),
                Ok(..0x8000_0000) => LiteralKind::Int4,
                Ok(..0x8000_0000_0000_0000) => LiteralKind::Int8,
                _ => LiteralKind::Numeric,
            }
        };
        self.literals.push(Literal { kind, span: start..end });
        Some(end)
    }
}

fn skip(bytes: &[u8], mut at: usize, is_skipped: impl Fn(u8) -> bool) -> usize {
    while at < bytes.len() && is_skipped(bytes[at]) {
        at += 1;
    }
    at
}

fn is_in_word(bytes: &[u8], at: usize) -> bool {
    bytes.get(at).is_some_and(|byte| IN_WORD[usize::from(*byte)])
}

/// The end of a string or a quoted name, inside which the quote is doubled.
fn end_of_quoted(bytes: &[u8], start: usize) -> Option<usize> {
    let (quote, mut at) = (bytes[start], start);
    while bytes.get(at) == Some(&quote) {
        at = skip(bytes, at + 1, |byte| byte != quote) + 1;
    }
    (at <= bytes.len()).then_some(at)
}

fn end_of_comment(bytes: &[u8], start: usize) -> Option<usize> {
    // The tokenizer takes such a comment for a part of some operators.
    if start > 0 && super::tokens::OPERATOR_CHARACTERS.contains(&bytes[start - 1]) {
        return None;
    }
    if bytes[start] == b'-' {
        return Some(skip(bytes, start, |byte| byte != b'\n' && byte != b'\r'));
    }
    let (mut at, mut depth) = (start + 2, 1);
    while depth > 0 {
        match bytes.get(at..at + 2)? {
            b"/*" => (at, depth) = (at + 2, depth + 1),
            b"*/" => (at, depth) = (at + 2, depth - 1),
            _ => at += 1,
        }
    }
    Some(at)
}
