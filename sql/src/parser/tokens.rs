//! Text to tokens: sqlparser's, with names folded and operators cut by PostgreSQL's rules.

use freshet_types::text::MAX_NAME_BYTES;
use freshet_types::{Error, Result, SqlState, interrupt};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::{Location, Token as Raw, Tokenizer};

use super::ast::Offset;

/// Of a text, with all its statements.
const MAX_TEXT_BYTES: usize = 64 << 20;

/// The library cannot be interrupted, so it reads a longer text on a thread that can be abandoned.
const MAX_ATTACHED_BYTES: usize = 1 << 20;

pub(super) const OPERATOR_CHARACTERS: &[u8] = b"+-*/<>=~!@#%^&|`?";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A keyword or a name without quotes.
    Word(String),
    Quoted(String),
    Number,
    String(String),
    Parameter,
    /// An operator or punctuation.
    Symbol,
    End,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub kind: Kind,
    pub at: Offset,
    pub end: Offset,
}

/// The last token is `End`.
pub fn tokenize(text: &str) -> Result<Vec<Token>> {
    if text.len() > MAX_TEXT_BYTES {
        let message = format!("the statement is longer than {} MiB", MAX_TEXT_BYTES >> 20);
        return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message)
            .with_hint("Use parameters, or COPY."));
    }
    let mut cursor = Cursor { text, offset: 0, location: Location::new(1, 1) };
    let split = |text: &str| Tokenizer::new(&PostgreSqlDialect {}, text).tokenize_with_location();
    let raw = if text.len() <= MAX_ATTACHED_BYTES {
        split(text)
    } else {
        let text = text.to_owned();
        interrupt::detach(move |_| Ok(split(&text)))?
    };
    let raw =
        raw.map_err(|error| syntax(error.message.to_lowercase(), cursor.seek(error.location)))?;
    let mut tokens: Vec<Token> = Vec::with_capacity(raw.len());
    let mut operators: Option<Offset> = None;
    for token in raw {
        interrupt::check();
        let (at, end) = (cursor.offset, cursor.seek(token.span.end));
        let source = &text[at..end];
        let is_blank = matches!(token.token, Raw::Whitespace(_));
        if !is_blank && source.bytes().all(|byte| OPERATOR_CHARACTERS.contains(&byte)) {
            operators.get_or_insert(at);
            continue;
        }
        cut_operators(text, operators.take().unwrap_or(at), at, &mut tokens);
        if is_blank {
            continue;
        }
        let kind = classify(token.token, at)?;
        if matches!(kind, Kind::Quoted(_)) && follows_unicode_prefix(text, &tokens, at) {
            return Err(Error::unsupported("a name with Unicode escapes").with_position(at));
        }
        match (tokens.last_mut(), &kind) {
            (Some(Token { kind: Kind::String(first), end: last, .. }), Kind::String(rest))
                if text[*last..at].contains('\n') =>
            {
                first.push_str(rest);
                *last = end;
            }
            (Some(Token { kind: Kind::Number, at: start, end: last }), Kind::Word(_))
                if *last == at =>
            {
                return Err(junk(&text[*start..end], *start));
            }
            (_, Kind::Number) if source.ends_with('L') => return Err(junk(source, at)),
            _ => tokens.push(Token { kind, at, end }),
        }
    }
    cut_operators(text, operators.unwrap_or(text.len()), text.len(), &mut tokens);
    tokens.push(Token { kind: Kind::End, at: text.len(), end: text.len() });
    Ok(tokens)
}

fn follows_unicode_prefix(text: &str, tokens: &[Token], at: Offset) -> bool {
    matches!(tokens, [.., prefix, _] if text[prefix.at..at].eq_ignore_ascii_case("u&"))
}

fn classify(token: Raw, at: Offset) -> Result<Kind> {
    Ok(match token {
        Raw::Word(word) => {
            let mut name = word.value;
            name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
            match word.quote_style {
                Some(_) if name.is_empty() => {
                    return Err(syntax("zero-length delimited identifier", at));
                }
                Some(_) => Kind::Quoted(name),
                None => {
                    name.make_ascii_lowercase();
                    Kind::Word(name)
                }
            }
        }
        Raw::Number(..) => Kind::Number,
        Raw::SingleQuotedString(text)
        | Raw::EscapedStringLiteral(text)
        | Raw::UnicodeStringLiteral(text)
        | Raw::NationalStringLiteral(text) => Kind::String(text),
        Raw::DollarQuotedString(quoted) => Kind::String(quoted.value),
        Raw::HexStringLiteral(_) | Raw::SingleQuotedByteStringLiteral(_) => {
            return Err(Error::unsupported("a bit string").with_position(at));
        }
        Raw::Placeholder(_) => Kind::Parameter,
        _ => Kind::Symbol,
    })
}

/// An operator of several characters ends in `+` or `-` only if it has one that SQL's own lack.
fn cut_operators(text: &str, mut at: Offset, end: Offset, tokens: &mut Vec<Token>) {
    let run = &text[at..end];
    let is_special = run.contains(['~', '!', '@', '#', '%', '^', '&', '|', '`', '?']);
    let mut length = if is_special { run.len() } else { run.trim_end_matches(['+', '-']).len() };
    while at < end {
        let next = at + std::mem::take(&mut length).max(1);
        tokens.push(Token { kind: Kind::Symbol, at, end: next });
        at = next;
    }
}

/// An error in the text. Until it leaves the crate, its position is a byte offset.
pub(crate) fn syntax(message: impl Into<String>, at: Offset) -> Error {
    Error::new(SqlState::SYNTAX_ERROR, message).with_position(at)
}

fn junk(source: &str, at: Offset) -> Error {
    syntax(format!("trailing junk after numeric literal at or near \"{source}\""), at)
}

/// Turns the tokenizer's lines and columns, taken in order, into offsets.
struct Cursor<'a> {
    text: &'a str,
    offset: Offset,
    location: Location,
}

impl Cursor<'_> {
    fn seek(&mut self, target: Location) -> Offset {
        let mut characters = self.text[self.offset..].chars();
        while self.location < target
            && let Some(character) = characters.next()
        {
            self.offset += character.len_utf8();
            self.location = match character {
                '\n' => Location::new(self.location.line + 1, 1),
                _ => Location::new(self.location.line, self.location.column + 1),
            };
        }
        self.offset
    }
}
