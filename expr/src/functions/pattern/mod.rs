//! Pattern matching: `LIKE`, `SIMILAR TO` and regular expressions.

mod like;
mod regex;
mod regexp;
mod similar;

use std::cell::RefCell;
use std::rc::Rc;
use std::thread::LocalKey;

use arrow::array::ArrayRef;
use freshet_types::{Error, Result, SqlState, Type, Value};
use hashbrown::HashMap;

use crate::evaluate::Operand;
use crate::table::{Call, Table};

/// How many compiled patterns of each kind a thread keeps.
const CACHED: usize = 64;

pub(super) fn register(table: &mut Table) {
    like::register(table);
    regexp::register(table);
}

/// Compiled patterns, by their text and then their options. Each thread has its own, so matching
/// takes no lock.
type Cache<O, T> = RefCell<HashMap<String, Vec<(O, Rc<T>)>>>;

fn cached<O: PartialEq, T>(
    cache: &'static LocalKey<Cache<O, T>>,
    pattern: &str,
    options: O,
    compile: impl FnOnce() -> Result<T>,
) -> Result<Rc<T>> {
    cache.with_borrow_mut(|cache| {
        if let Some((_, compiled)) =
            cache.get(pattern).into_iter().flatten().find(|(known, _)| *known == options)
        {
            return Ok(compiled.clone());
        }
        let compiled = Rc::new(compile()?);
        if cache.len() >= CACHED {
            cache.clear();
        }
        cache.entry_ref(pattern).or_default().push((options, compiled.clone()));
        Ok(compiled)
    })
}

/// Tests the first argument against the pattern in the second. A constant one is looked up once.
fn match_all<P>(
    call: &Call,
    negated: bool,
    compile: impl Fn(&str) -> Result<Rc<P>>,
    mut matches: impl FnMut(&P, &str) -> Result<bool>,
) -> Result<ArrayRef> {
    let Some(Ok(pattern)) = call.scalar(1).and_then(Value::as_text).map(&compile) else {
        return call.map(&mut |row| {
            Ok(Value::Bool(matches(&*compile(row.text(1))?, row.text(0))? != negated))
        });
    };
    let (texts, nulls, mut failure) = (call.operand(0).texts(), call.nulls(), None);
    let matched = Operand::tested(call.rows, nulls.clone(), |row| {
        freshet_types::interrupt::check();
        let is_live = failure.is_none() && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        is_live
            && matches(&pattern, texts.get(row)).map_err(|error| failure = Some(error))
                == Ok(!negated)
    });
    failure.map_or_else(|| Ok(matched.to_array(&Type::Bool, call.rows)), Err)
}

/// The character of an `ESCAPE` clause, if it has one.
fn escape_character(clause: &str) -> Result<Option<char>> {
    match clause.chars().nth(1) {
        None => Ok(clause.chars().next()),
        Some(_) => Err(Error::new(SqlState::INVALID_ESCAPE_SEQUENCE, "invalid escape string")
            .with_hint("Escape string must be empty or one character.")),
    }
}
