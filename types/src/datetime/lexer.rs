//! Splits the text of a date, time or interval into fields.

use super::{MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND, MONTH_NAMES, WEEKDAY_NAMES};
use crate::text::is_space;
use crate::{Error, SqlState};

/// No valid input has more.
const MAX_TOKENS: usize = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// `1999`, `1.5` or `.5`.
    Number(&'a str),
    /// `04:05:06.789`.
    Time(&'a str),
    /// Parts joined by punctuation: `1999-01-08`, `8/jan/99`, `europe/paris` or `utc+3`.
    Joined(&'a str),
    Word(&'a str),
    /// What follows a sign, and whether that was a minus: `-08:00`, `+1.5` or `-infinity`.
    Signed(bool, &'a str),
}

/// Why a text is refused.
pub enum Fault {
    Syntax,
    FieldOverflow,
    OffsetOverflow,
    Other(Error),
}

impl Fault {
    pub fn into_error(self, ty: &str, text: &str) -> Error {
        let (code, problem) = match self {
            Self::Syntax => {
                (SqlState::INVALID_DATETIME_FORMAT, format!("invalid input syntax for type {ty}"))
            }
            Self::FieldOverflow if ty == "interval" => {
                (SqlState::INTERVAL_FIELD_OVERFLOW, "interval field value out of range".into())
            }
            Self::FieldOverflow => {
                (SqlState::DATETIME_FIELD_OVERFLOW, "date/time field value out of range".into())
            }
            Self::OffsetOverflow => (
                SqlState::INVALID_TIME_ZONE_DISPLACEMENT_VALUE,
                "time zone displacement out of range".into(),
            ),
            Self::Other(error) => return error,
        };
        Error::new(code, format!("{problem}: \"{text}\""))
    }
}

/// The position of a name, given in full or by its first three letters.
pub fn find_name(names: &[&str], word: &str) -> Option<usize> {
    let word =
        if matches!(word, "sept" | "tues" | "weds" | "thur" | "thurs") { &word[..3] } else { word };
    names
        .iter()
        .position(|name| name.eq_ignore_ascii_case(word) || name[..3].eq_ignore_ascii_case(word))
}

/// Whether digits may follow the word directly. After any other, they are part of a zone's name.
fn is_keyword(word: &str) -> bool {
    const WORDS: &str = "ad allballs am at bc d dst epoch h infinity j jd julian m mm now on pm s t \
        today tomorrow y yesterday";
    WORDS.split(' ').any(|known| known == word)
        || find_name(&MONTH_NAMES, word).or(find_name(&WEEKDAY_NAMES, word)).is_some()
}

/// Splits text in lower case.
pub fn tokens(text: &str) -> Result<Vec<Token<'_>>, Fault> {
    let bytes = text.as_bytes();
    let at = |i: usize| bytes.get(i).copied().unwrap_or(0);
    let skip = |from: usize, test: &dyn Fn(u8) -> bool| {
        from + bytes[from..].iter().take_while(|&&byte| test(byte)).count()
    };
    let digits =
        |from, also: &[u8]| skip(from, &|byte| byte.is_ascii_digit() || also.contains(&byte));
    let letters = |from| skip(from, &|byte| byte.is_ascii_alphabetic());
    let alphanumerics = |from, also: &[u8]| {
        skip(from, &|byte| byte.is_ascii_alphanumeric() || also.contains(&byte))
    };

    let (mut tokens, mut start) = (Vec::new(), 0);
    while start < bytes.len() {
        let (token, end): (fn(_) -> _, _) = match bytes[start] {
            b'0'..=b'9' => {
                let end = digits(start, b"");
                match at(end) {
                    b':' => (Token::Time, digits(end, b":.")),
                    mark @ (b'-' | b'/' | b'.') if at(end + 1).is_ascii_digit() => {
                        match digits(end + 1, b"") {
                            end if at(end) == mark => (Token::Joined, digits(end, &[mark])),
                            end if mark == b'.' => (Token::Number, end),
                            end => (Token::Joined, end),
                        }
                    }
                    b'.' if !at(end + 1).is_ascii_alphabetic() => (Token::Number, end + 1),
                    mark @ (b'-' | b'/' | b'.') => (Token::Joined, alphanumerics(end, &[mark])),
                    _ => (Token::Number, end),
                }
            }
            b'.' => (Token::Number, digits(start + 1, b"")),
            b'a'..=b'z' => {
                let end = letters(start);
                match at(end) {
                    b'+' | b'0'..=b'9' if is_keyword(&text[start..end]) => (Token::Word, end),
                    b'-' | b'/' | b'.' | b'+' | b'0'..=b'9' => {
                        (Token::Joined, alphanumerics(end, b"+-/_.:"))
                    }
                    _ => (Token::Word, end),
                }
            }
            sign @ (b'+' | b'-') => {
                let from = skip(start + 1, &|byte| is_space(byte.into()));
                start =
                    if at(from).is_ascii_digit() { digits(from, b":.-") } else { letters(from) };
                if start == from || tokens.len() == MAX_TOKENS {
                    return Err(Fault::Syntax);
                }
                tokens.push(Token::Signed(sign == b'-', &text[from..start]));
                continue;
            }
            byte if is_space(byte.into()) || byte.is_ascii_punctuation() => {
                start += 1;
                continue;
            }
            _ => return Err(Fault::Syntax),
        };
        if tokens.len() == MAX_TOKENS {
            return Err(Fault::Syntax);
        }
        tokens.push(token(&text[start..end]));
        start = end;
    }
    Ok(tokens)
}

/// Reads a run of digits.
pub fn integer(digits: &str) -> Result<i64, Fault> {
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Fault::Syntax);
    }
    digits.parse().map_err(|_| Fault::FieldOverflow)
}

/// Splits `12.5` into `12` and 0.5.
pub fn split_fraction(number: &str) -> Result<(&str, f64), Fault> {
    match number.find('.').map(|point| number.split_at(point)) {
        None => Ok((number, 0.0)),
        Some((whole, ".")) => Ok((whole, 0.0)),
        Some((whole, fraction)) => Ok((whole, fraction.parse().map_err(|_| Fault::Syntax)?)),
    }
}

/// The microseconds in a reading of a clock, whose hours have no limit.
pub fn clock(hours: i64, minutes: i64, seconds: i64, fraction: f64) -> Result<i64, Fault> {
    if minutes > 59 || seconds > 60 {
        return Err(Fault::FieldOverflow);
    }
    let rest = minutes * MICROS_PER_MINUTE
        + seconds * MICROS_PER_SECOND
        + (fraction * 1e6).round_ties_even() as i64;
    hours
        .checked_mul(MICROS_PER_HOUR)
        .and_then(|micros| micros.checked_add(rest))
        .ok_or(Fault::FieldOverflow)
}

/// Reads `h:m`, `h:m:s`, `h:m:s.f` or `m:s.f`. With `pair_is_minutes`, two numbers are `m:s`.
pub fn time(text: &str, pair_is_minutes: bool) -> Result<i64, Fault> {
    let (whole, fraction) = split_fraction(text)?;
    let mut fields =
        whole.split(':').map(|field| if field.is_empty() { Ok(0) } else { integer(field) });
    match [fields.next(), fields.next(), fields.next(), fields.next()] {
        [Some(minutes), Some(seconds), None, _] if pair_is_minutes || whole.len() < text.len() => {
            clock(0, minutes?, seconds?, fraction)
        }
        [Some(hours), Some(minutes), seconds, None] => {
            clock(hours?, minutes?, seconds.unwrap_or(Ok(0))?, fraction)
        }
        _ => Err(Fault::Syntax),
    }
}

/// Reads `8`, `0800`, `08:00` or `08:00:00` as seconds.
pub fn offset(negative: bool, text: &str) -> Result<i32, Fault> {
    let mut fields = text.split(':').map(|field| match integer(field) {
        _ if field.is_empty() => Ok(0),
        Err(Fault::FieldOverflow) => Err(Fault::OffsetOverflow),
        read => read,
    });
    let (hours, minutes, seconds) =
        match [fields.next(), fields.next(), fields.next(), fields.next()] {
            _ if !text.starts_with(|c: char| c.is_ascii_digit()) => return Err(Fault::Syntax),
            [Some(Ok(packed)), None, ..] if text.len() > 2 => (packed / 100, packed % 100, 0),
            [Some(hours), minutes, seconds, None] => {
                (hours?, minutes.unwrap_or(Ok(0))?, seconds.unwrap_or(Ok(0))?)
            }
            _ => return Err(Fault::Syntax),
        };
    if hours > 15 || minutes > 59 || seconds > 59 {
        return Err(Fault::OffsetOverflow);
    }
    let seconds = (3600 * hours + 60 * minutes + seconds) as i32;
    Ok(if negative { -seconds } else { seconds })
}
