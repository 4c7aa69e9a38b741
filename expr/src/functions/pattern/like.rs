//! `LIKE` and `ILIKE`.
//!
//! A pattern is cut at each `%`. The first piece must match at the start and the last at the end;
//! each one between takes its leftmost place, which never has to be reconsidered.

use std::rc::Rc;

use arrow::array::ArrayRef;
use freshet_types::{Error, Result, SqlState, Value};
use memchr::memmem::Finder;

use super::{Cache, cached, escape_character, match_all};
use crate::Expr;
use crate::functions::string::lowercase;
use crate::table::{Call, Row, Table};

pub(super) fn register(table: &mut Table) {
    let operators =
        [("~~", false, false), ("!~~", true, false), ("~~*", false, true), ("!~~*", true, true)];
    for (symbol, negated, folded) in operators {
        for t in ["text", "bpchar"] {
            let kernel = move |call: &Call| like(call, negated, folded);
            table
                .batch(&format!("{symbol}({t}, text) -> bool"), kernel)
                .for_row(move |row| like_in_row(row, negated, folded))
                .fails_if(may_dangle);
        }
    }
    table.text("like_escape(text, text) -> text", with_backslashes);
}

fn like(call: &Call, negated: bool, folded: bool) -> Result<ArrayRef> {
    let mut buffer = String::new();
    match_all(
        call,
        negated,
        |pattern| Pattern::cached(pattern, folded),
        |pattern, text| test(pattern, text, folded, &mut buffer),
    )
}

fn like_in_row(row: Row, negated: bool, folded: bool) -> Result<Value> {
    let pattern = Pattern::cached(row.text(1), folded)?;
    Ok(Value::Bool(test(&pattern, row.text(0), folded, &mut String::new())? != negated))
}

#[inline]
fn test(pattern: &Pattern, text: &str, folded: bool, buffer: &mut String) -> Result<bool> {
    if !folded {
        return pattern.test(text);
    }
    buffer.clear();
    lowercase(text, buffer);
    pattern.test(buffer)
}

fn may_dangle(arguments: &[Expr]) -> bool {
    let pattern = arguments[1].as_literal().and_then(|pattern| pattern.as_text());
    pattern.is_none_or(|pattern| (pattern.len() - pattern.trim_end_matches('\\').len()) % 2 == 1)
}

/// Rewrites a pattern with another escape character, or none, to use the backslash.
fn with_backslashes(row: Row, out: &mut String) -> Result<()> {
    let (escape, mut escaped) = (escape_character(row.text(1))?, false);
    for character in freshet_types::interrupt::interruptible(row.text(0).chars()) {
        let escapes = !escaped && Some(character) == escape;
        if escapes || !escaped && character == '\\' {
            out.push('\\');
        }
        out.extend((!escapes).then_some(character));
        escaped = escapes;
    }
    Ok(())
}

struct Pattern {
    /// One more than there are `%`s.
    pieces: Vec<Piece>,
    /// It ends in a lone escape character, which is an error for a text that gets that far.
    dangles: bool,
}

struct Piece {
    /// Literal runs, with a `_` between each two.
    runs: Vec<String>,
    first_run: Finder<'static>,
}

impl Pattern {
    fn cached(pattern: &str, folded: bool) -> Result<Rc<Pattern>> {
        thread_local!(static CACHE: Cache<bool, Pattern> = Cache::default());
        cached(&CACHE, pattern, folded, || {
            let mut lowered = String::new();
            if folded {
                lowercase(pattern, &mut lowered);
            }
            Ok(Pattern::new(if folded { &lowered } else { pattern }))
        })
    }

    fn new(pattern: &str) -> Pattern {
        let (mut pieces, mut runs, mut run) = (Vec::new(), Vec::new(), String::new());
        let (mut characters, mut dangles) = (pattern.chars(), false);
        loop {
            freshet_types::interrupt::check();
            match characters.next() {
                Some('\\') if !characters.as_str().is_empty() => run.extend(characters.next()),
                Some('\\') => (characters, dangles) = ("_%".chars(), true),
                Some('_') => runs.push(std::mem::take(&mut run)),
                end @ (Some('%') | None) => {
                    runs.push(std::mem::take(&mut run));
                    let first_run = Finder::new(&runs[0]).into_owned();
                    pieces.push(Piece { runs: std::mem::take(&mut runs), first_run });
                    if end.is_none() {
                        return Pattern { pieces, dangles };
                    }
                }
                Some(literal) => run.push(literal),
            }
        }
    }

    fn test(&self, text: &str) -> Result<bool> {
        match self.matches(text) {
            true if self.dangles => Err(Error::new(
                SqlState::INVALID_ESCAPE_SEQUENCE,
                "LIKE pattern must not end with escape character",
            )),
            matches => Ok(matches),
        }
    }

    fn matches(&self, text: &str) -> bool {
        match &self.pieces[..] {
            [first, middle @ .., last] => first
                .strip_start(text)
                .and_then(|rest| last.strip_end(rest))
                .and_then(|rest| middle.iter().try_fold(rest, |rest, piece| piece.skip_past(rest)))
                .is_some(),
            only => only[0].strip_start(text) == Some(""),
        }
    }
}

impl Piece {
    fn strip_start<'t>(&self, text: &'t str) -> Option<&'t str> {
        let rest = text.strip_prefix(self.runs[0].as_str())?;
        self.runs[1..]
            .iter()
            .try_fold(rest, |rest, run| rest.strip_prefix(|_| true)?.strip_prefix(run.as_str()))
    }

    fn strip_end<'t>(&self, text: &'t str) -> Option<&'t str> {
        let mut later = self.runs[1..].iter().rev();
        let rest = later
            .try_fold(text, |rest, run| rest.strip_suffix(run.as_str())?.strip_suffix(|_| true))?;
        rest.strip_suffix(self.runs[0].as_str())
    }

    /// What follows the leftmost match.
    fn skip_past<'t>(&self, mut text: &'t str) -> Option<&'t str> {
        loop {
            freshet_types::interrupt::check();
            text = &text[self.first_run.find(text.as_bytes())?..];
            if let Some(rest) = self.strip_start(text) {
                return Some(rest);
            }
            text = text.strip_prefix(|_| true)?;
        }
    }
}
