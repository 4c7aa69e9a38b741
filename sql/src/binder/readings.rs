//! Where the quoted literals of a definition stand, and what each was read as.
//!
//! Stored SQL follows the object that a literal names. It also spells each `timestamptz` with its
//! offset, so that `'2024-01-02'` keeps what it meant in the zone of the session that wrote it.

use std::collections::{BTreeMap, HashMap};

use freshet_expr::{Expr, quote_literal};
use freshet_types::{TimeZone, Type, Value, text};

use crate::catalog::Sql;
use crate::parser::ast::Offset;
use crate::parser::replace_tokens;

/// What the quoted literals of a definition were read as, by their text. A bound expression does not
/// know its place in the statement, so a reading goes to the latest unread literal with that text.
#[derive(Default)]
pub struct Readings(HashMap<String, Places>);

#[derive(Default)]
struct Places {
    unread: Vec<Offset>,
    /// Each with its full text, if it is a time.
    read: Vec<(Offset, Option<String>)>,
    /// Several were unread at once, so their readings may have been mixed up.
    is_ambiguous: bool,
}

impl Readings {
    pub fn add_literal(&mut self, written: &str, at: Offset) {
        self.0.entry(written.to_owned()).or_default().unread.push(at);
    }

    /// Says that the literals among `exprs` are about to be read from left to right.
    pub fn expect_in_order(&mut self, exprs: &[Expr]) {
        if self.0.is_empty() {
            return;
        }
        let mut counts = HashMap::<&str, usize>::new();
        for expr in exprs {
            if let Expr::Literal(Value::Text(written), Type::Unknown) = expr {
                *counts.entry(written).or_default() += 1;
            }
        }
        for (written, count) in counts {
            if let Some(Places { unread, .. }) = self.0.get_mut(written) {
                let first = unread.len().saturating_sub(count);
                unread[first..].reverse();
            }
        }
    }

    /// The place of a literal that is being read as the name of an object. `BETWEEN` and `CASE` read
    /// their operand several times.
    pub fn note_name(&mut self, written: &str) -> Option<Offset> {
        let places = self.0.get_mut(written)?;
        if let Some(at) = places.unread.pop() {
            places.read.push((at, None));
        }
        places.read.last().map(|(at, _)| *at)
    }

    /// Where the literals with this text stand.
    pub fn places(&self, written: &str) -> Vec<Offset> {
        let Some(Places { read, unread, .. }) = self.0.get(written) else { return Vec::new() };
        read.iter().map(|(at, _)| *at).chain(unread.iter().copied()).collect()
    }

    pub fn note(&mut self, written: &str, value: &Value, ty: &Type, zone: &TimeZone) {
        let Some(places) = self.0.get_mut(written) else { return };
        let Some(at) = places.unread.pop() else { return };
        places.is_ambiguous |= !places.unread.is_empty();
        let is_instant = matches!(ty.element().unwrap_or(ty), Type::TimestampTz(_));
        places.read.push((at, is_instant.then(|| text::format(value, ty, zone))));
    }

    /// The SQL that starts at `start` in the statement's text, with its times spelled in full.
    pub fn apply(&self, sql: Sql, start: Offset) -> Sql {
        let (span, mut replacements) = (start..start + sql.text.len(), BTreeMap::new());
        for Places { read, is_ambiguous, .. } in self.0.values() {
            if *is_ambiguous && read.iter().any(|(_, spelled)| *spelled != read[0].1) {
                continue;
            }
            for (at, spelled) in read.iter().filter(|(at, _)| span.contains(at)) {
                replacements.extend(spelled.as_ref().map(|it| (at - start, quote_literal(it))));
            }
        }
        if replacements.is_empty() { sql } else { replace_tokens(&sql, &replacements) }
    }
}
