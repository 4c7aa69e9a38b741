//! The patterns of a template for dates and times.

use super::{take_literal, take_pattern};

/// In upper case, and each before any that it starts with.
const PATTERNS: &str = "A.D. A.M. AD AM B.C. BC CC DAY DDD DD DY D FF1 FF2 FF3 FF4 FF5 FF6 FX \
    HH24 HH12 HH IDDD ID IW IYYY IYY IY I J MI MM MONTH MON MS OF P.M. PM Q RM SSSSS SSSS SS TZH \
    TZM TZ US WW W Y,YYY YYYY YYY YY Y";

const CAPITALISED: [(&str, &str); 4] =
    [("Day", "DAY"), ("Dy", "DY"), ("Month", "MONTH"), ("Mon", "MON")];

#[derive(Clone, Copy, PartialEq)]
pub enum Case {
    Upper,
    Capitalised,
    Lower,
}

#[derive(Clone, Copy)]
pub struct Pattern {
    pub name: &'static str,
    pub case: Case,
    /// `FM`: without padding.
    pub is_trimmed: bool,
    /// `TH`, and whether it is in upper case.
    pub ordinal: Option<bool>,
}

pub enum Token {
    Pattern(Pattern),
    /// A space or an ASCII punctuation mark, outside quotes.
    Separator(char),
    Text(String),
}

pub fn tokens(mut template: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    while !template.is_empty() {
        freshet_types::interrupt::check();
        let is_filled = take_pattern(&mut template, "FM");
        let is_translated = !is_filled && take_pattern(&mut template, "TM");
        let case = if template.starts_with(char::is_uppercase) { Case::Upper } else { Case::Lower };
        let capitalised = CAPITALISED.iter().find_map(|(written, name)| {
            template = template.strip_prefix(written)?;
            Some((*name, Case::Capitalised))
        });
        let pattern = capitalised.or_else(|| {
            Some((PATTERNS.split(' ').find(|name| take_pattern(&mut template, name))?, case))
        });
        if let Some((name, case)) = pattern {
            let upper = template.starts_with('T');
            let ordinal = take_pattern(&mut template, "TH").then_some(upper);
            if ordinal.is_none() {
                take_pattern(&mut template, "SP");
            }
            let is_trimmed = is_filled || is_translated && matches!(name, "MONTH" | "DAY");
            tokens.push(Token::Pattern(Pattern { name, case, is_trimmed, ordinal }));
            continue;
        }
        let is_quoted = template.starts_with('"');
        let text = take_literal(&mut template);
        match text.chars().next() {
            Some(only) if !is_quoted && is_separator(only) => tokens.push(Token::Separator(only)),
            Some(_) => tokens.push(Token::Text(text)),
            None => {}
        }
    }
    tokens
}

pub fn is_space(character: char) -> bool {
    matches!(character, ' ' | '\t'..='\r')
}

pub fn is_separator(character: char) -> bool {
    character.is_ascii_punctuation() || is_space(character)
}
