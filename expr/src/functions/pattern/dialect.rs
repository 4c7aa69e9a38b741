//! PostgreSQL's regular expressions and `SIMILAR TO` patterns, in the syntax of the regex crates.

use std::iter::Peekable;
use std::str::Chars;

use freshet_types::{Error, Result, SqlState};

use super::escape_character;
use crate::functions::invalid_parameter;
use crate::table::Row;

/// The classes are those of the C locale.
const WORD: &str = "[:word:]";

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Flags {
    pub global: bool,
    ignores_case: bool,
    /// `.` and negated classes stop at a newline.
    stops_at_newline: bool,
    anchors_lines: bool,
    expanded: bool,
    literal: bool,
}

impl Flags {
    pub fn with(mut self, letters: &str) -> Result<Flags> {
        for letter in letters.chars() {
            match letter {
                'g' => self.global = true,
                'i' | 'c' => self.ignores_case = letter == 'i',
                'x' | 't' => self.expanded = letter == 'x',
                'q' => self.literal = true,
                'n' | 'm' | 'p' | 'w' | 's' => {
                    self.stops_at_newline = matches!(letter, 'n' | 'm' | 'p');
                    self.anchors_lines = matches!(letter, 'n' | 'm' | 'w');
                }
                'b' | 'e' => {
                    return Err(Error::unsupported(format!(
                        "the regular expression option \"{letter}\""
                    )));
                }
                _ => {
                    return Err(invalid_parameter(format!(
                        "invalid regular expression option: \"{letter}\""
                    )));
                }
            }
        }
        Ok(self)
    }
}

pub struct Translation {
    pub pattern: String,
    /// PostgreSQL's match is the longest, and here that may not be the first one found.
    pub needs_longest: bool,
}

pub fn invalid(reason: impl std::fmt::Display) -> Error {
    Error::new(
        SqlState::INVALID_REGULAR_EXPRESSION,
        format!("invalid regular expression: {reason}"),
    )
}

pub fn translate(mut source: &str, mut flags: Flags) -> Result<Translation> {
    if let Some(rest) = source.strip_prefix("***=").filter(|_| !flags.literal) {
        (source, flags.literal) = (rest, true);
    } else if !flags.literal
        && let Some((letters, rest)) =
            source.strip_prefix("(?").and_then(|rest| rest.split_once(')'))
        && letters.starts_with(|first: char| first.is_ascii_alphabetic())
    {
        (source, flags) =
            (rest, flags.with(letters).map_err(|_| invalid("invalid embedded option"))?);
    }
    let options = [
        (flags.ignores_case, "(?i)"),
        (!flags.stops_at_newline, "(?s)"),
        (flags.anchors_lines, "(?m)"),
    ];
    let mut out: String =
        options.iter().filter(|(is_on, _)| *is_on).map(|(_, option)| *option).collect();
    let (mut rest, mut branches, mut is_lazy) = (source.chars().peekable(), false, false);
    let mut can_repeat = false;
    while let Some(character) = rest.next() {
        let is_quantifier = "*+?".contains(character)
            || character == '{' && rest.peek().is_some_and(char::is_ascii_digit);
        let follows_atom =
            std::mem::replace(&mut can_repeat, !is_quantifier && !"(|^".contains(character));
        match character {
            _ if flags.literal => literal(character, &mut out),
            _ if flags.expanded && character.is_whitespace() => can_repeat = follows_atom,
            '#' if flags.expanded => drop(rest.find(|next| *next == '\n')),
            _ if is_quantifier && !follows_atom => {
                return Err(invalid("quantifier operand invalid"));
            }
            _ if is_quantifier => {
                out.push(character);
                if character == '{' {
                    out.extend(std::iter::from_fn(|| {
                        rest.next_if(|next| next.is_ascii_digit() || *next == ',')
                    }));
                    out.push(
                        rest.next_if_eq(&'}').ok_or_else(|| invalid("braces {} not balanced"))?,
                    );
                }
                branches |= character == '?' || out[..out.len() - 1].ends_with(')');
                out.extend(rest.next_if_eq(&'?').inspect(|_| is_lazy = true));
            }
            '\\' => escape(&mut rest, false, &mut out)?,
            '[' => class(&mut rest, flags, &mut out)?,
            '(' => out.extend(['('].into_iter().chain(rest.next_if_eq(&'?'))),
            '{' | '}' | ']' => literal(character, &mut out),
            _ => {
                branches |= character == '|';
                out.push(character);
            }
        }
    }
    Ok(Translation { pattern: out, needs_longest: branches && !is_lazy })
}

fn literal(character: char, out: &mut String) {
    out.push_str(&regex::escape(character.encode_utf8(&mut [0; 4])));
}

/// What follows a backslash.
fn escape(rest: &mut Peekable<Chars>, in_class: bool, out: &mut String) -> Result<()> {
    let bad = || invalid("invalid escape \\ sequence");
    let letter = rest.next().ok_or_else(bad)?;
    let mut coded = |radix: u32, most: usize| {
        let digits: String =
            std::iter::from_fn(|| rest.next_if(|next| next.is_digit(radix))).take(most).collect();
        u32::from_str_radix(&digits, radix).ok().and_then(char::from_u32).ok_or_else(bad)
    };
    let (before, after) = (format!("(?<=[{WORD}])"), format!("(?=[{WORD}])"));
    let (not_before, not_after) = (format!("(?<![{WORD}])"), format!("(?![{WORD}])"));
    let syntax = match letter {
        'd' => "[0-9]".into(),
        'D' => "[^0-9]".into(),
        's' => "[[:space:]]".into(),
        'S' => "[^[:space:]]".into(),
        'w' => format!("[{WORD}]"),
        'W' => format!("[^{WORD}]"),
        'A' | 'Z' | 'm' | 'M' | 'y' | 'Y' | '1'..='9' if in_class => return Err(bad()),
        'A' | '1'..='9' => format!("\\{letter}"),
        'Z' => "\\z".into(),
        'm' => not_before + after.as_str(),
        'M' => before + not_after.as_str(),
        'y' => format!("(?:{not_before}{after}|{before}{not_after})"),
        'Y' => format!("(?:{before}{after}|{not_before}{not_after})"),
        _ => {
            let character = match letter {
                'a' => '\x07',
                'b' => '\x08',
                'B' => '\\',
                'e' => '\x1b',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'v' => '\x0b',
                'u' => coded(16, 4)?,
                'U' | 'x' => coded(16, 8)?,
                '0' => coded(8, 2).unwrap_or('\0'),
                _ if letter.is_ascii_alphanumeric() => return Err(bad()),
                _ => letter,
            };
            literal(character, out);
            return Ok(());
        }
    };
    out.push_str(&syntax);
    Ok(())
}

/// What follows an opening bracket.
fn class(rest: &mut Peekable<Chars>, flags: Flags, out: &mut String) -> Result<()> {
    const NAMES: &str =
        "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
    out.push('[');
    let is_negated = rest.next_if_eq(&'^').inspect(|caret| out.push(*caret)).is_some();
    let start = out.len();
    loop {
        match rest.next().ok_or_else(|| invalid("brackets [] not balanced"))? {
            ']' if out.len() > start => break,
            '\\' => escape(rest, true, out)?,
            '[' if rest.next_if_eq(&':').is_some() => {
                let name: String = rest.by_ref().take_while(|next| *next != ':').collect();
                if rest.next() != Some(']') || !NAMES.split(' ').any(|known| known == name) {
                    return Err(invalid("invalid character class"));
                }
                out.push_str(&format!("[:{name}:]"));
            }
            '[' if matches!(rest.peek(), Some('.' | '=')) => {
                return Err(Error::unsupported("a collating element or equivalence class"));
            }
            '-' if out.len() > start && rest.peek() != Some(&']') => out.push('-'),
            character => literal(character, out),
        }
    }
    out.push_str(if is_negated && flags.stops_at_newline { "\\n]" } else { "]" });
    Ok(())
}

/// The regular expression for a `SIMILAR TO` pattern. What lies between two escaped quotes is its
/// only group.
pub fn similar(row: Row, pattern: usize, out: &mut String) -> Result<()> {
    let escape = escape_character(row.optional(pattern + 1, Row::text).unwrap_or("\\"))?;
    let (mut rest, mut in_class) = (row.text(pattern).chars(), false);
    let mut separators = ["){1,1}?(", "){1,1}(?:"].into_iter();
    out.push_str("^(?:");
    while let Some(character) = rest.next() {
        match character {
            _ if Some(character) == escape => match rest.next() {
                Some('"') if !in_class => out.push_str(separators.next().ok_or_else(|| {
                    let message = "SQL regular expression may not contain more than two \
                                   escape-double-quote separators";
                    Error::new(SqlState::INVALID_USE_OF_ESCAPE_CHARACTER, message)
                })?),
                escaped => out.extend(escaped.into_iter().flat_map(|escaped| ['\\', escaped])),
            },
            '\\' => out.push_str("\\\\"),
            _ if in_class || character == '[' => {
                in_class = character != ']';
                out.push(character);
            }
            '%' if separators.len() == 2 => out.push_str(".*?"),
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
