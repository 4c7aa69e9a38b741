//! The operators and functions of regular expressions.

use std::ops::Range;
use std::rc::Rc;

use freshet_types::{Result, Value};

use super::regex::{Flags, Match, Regex};
use super::{Cache, cached, match_all, similar};
use crate::Expr;
use crate::functions::invalid_parameter;
use crate::functions::string::append;
use crate::table::{Row, Set, Table};

pub(super) fn register(table: &mut Table) {
    for (symbol, letters) in [("~", ""), ("!~", ""), ("~*", "i"), ("!~*", "i")] {
        for t in ["text", "bpchar"] {
            let entry = table.batch(&format!("{symbol}({t}, text) -> bool"), move |call| {
                let flags = Flags::default().with(letters)?;
                let compile = |pattern: &str| compiled(pattern, flags);
                match_all(call, symbol.starts_with('!'), compile, Regex::is_match)
            });
            entry.fails_if(may_be_invalid).for_row(move |row| {
                let regex = compiled(row.text(1), Flags::default().with(letters)?)?;
                Ok(Value::Bool(regex.is_match(row.text(0))? != symbol.starts_with('!')))
            });
        }
    }
    table.text("similar_to_escape(text) -> text", |row, out| similar::translate(row, 0, out));
    table.text("similar_to_escape(text, text) -> text", |row, out| similar::translate(row, 0, out));
    table.rows("substring(text, text) -> text", |row| extracted(row.text(0), row.text(1)));
    table.rows("substring(text, text, text) -> text", |row| {
        let mut pattern = String::new();
        similar::translate(row, 1, &mut pattern)?;
        extracted(row.text(0), &pattern)
    });
    for call in ["(text, text)", "(text, text, text)"] {
        table.rows(&format!("regexp_like{call} -> bool"), |row| {
            Ok(Value::Bool(!search(row, 2, 1, 1)?.is_empty()))
        });
        table.rows(&format!("regexp_match{call} -> text[]"), |row| {
            Ok(search(row, 2, 1, 1)?
                .first()
                .map_or(Value::Null, |found| groups(row.text(0), found)))
        });
        table.set(&format!("regexp_matches{call} -> text[]"), |row| {
            let flags = flags(row, 2)?;
            let found = matches(row, flags, 1, if flags.global { usize::MAX } else { 1 })?;
            Ok(listed(found.iter().map(|found| groups(row.text(0), found)).collect()))
        });
        table.rows(&format!("regexp_split_to_array{call} -> text[]"), |row| {
            split(row).map(Value::List)
        });
        table.set(&format!("regexp_split_to_table{call} -> text"), |row| split(row).map(listed));
    }
    let with_optional = |name: &str, optional: &'static [&str], result: &str| {
        let calls = (0..=optional.len())
            .map(|given| [&["text", "text"], &optional[..given]].concat().join(", "));
        calls.map(|parameters| format!("{name}({parameters}) -> {result}")).collect::<Vec<_>>()
    };
    for declaration in with_optional("regexp_count", &["int4", "text"], "int4") {
        table.rows(&declaration, |row| {
            Ok(Value::Int(search(row, 3, number(row, 2, "start", 1)?, usize::MAX)?.len() as i64))
        });
    }
    for declaration in with_optional("regexp_substr", &["int4", "int4", "text", "int4"], "text") {
        table.rows(&declaration, |row| Ok(slice(row.text(0), &nth_part(row, 4)?)));
    }
    for declaration in
        with_optional("regexp_instr", &["int4", "int4", "int4", "text", "int4"], "int4")
    {
        table.rows(&declaration, |row| {
            let at_end = match number(row, 4, "endoption", 0)? {
                option @ (0 | 1) => option == 1,
                other => {
                    return Err(invalid_parameter(format!(
                        "invalid value for parameter \"endoption\": {other}"
                    )));
                }
            };
            let offset = nth_part(row, 5)?.map(|part| if at_end { part.end } else { part.start });
            Ok(Value::Int(
                offset.map_or(0, |offset| row.text(0)[..offset].chars().count() as i64 + 1),
            ))
        });
    }
    for more in ["", ", text", ", int4", ", int4, int4", ", int4, int4, text"] {
        table.text(&format!("regexp_replace(text, text, text{more}) -> text"), replace);
    }
}

fn may_be_invalid(arguments: &[Expr]) -> bool {
    let pattern = arguments[1].as_literal().and_then(Value::as_text);
    let regex = pattern.and_then(|pattern| compiled(pattern, Flags::default()).ok());
    regex.is_none_or(|regex| regex.can_fail())
}

fn compiled(pattern: &str, flags: Flags) -> Result<Rc<Regex>> {
    thread_local!(static CACHE: Cache<Flags, Regex> = Cache::default());
    cached(&CACHE, pattern, flags, || Regex::new(pattern, flags))
}

fn whole(found: &Match) -> Range<usize> {
    found[0].clone().expect("a match has a place")
}

fn flags(row: Row, argument: usize) -> Result<Flags> {
    Flags::default().with(row.optional(argument, Row::text).unwrap_or(""))
}

/// An optional argument, whose default is also its least value.
fn number(row: Row, argument: usize, name: &str, least: i64) -> Result<usize> {
    match row.optional(argument, Row::int).unwrap_or(least) {
        value if value >= least => Ok(value as usize),
        value => Err(invalid_parameter(format!("invalid value for parameter \"{name}\": {value}"))),
    }
}

/// Up to `most` matches of the second argument in the first, from the character `start`.
fn matches(row: Row, flags: Flags, start: usize, most: usize) -> Result<Vec<Match>> {
    let (text, regex) = (row.text(0), compiled(row.text(1), flags)?);
    let mut search = regex.search(text)?;
    let mut from = text.char_indices().map(|(at, _)| at).chain([text.len()]).nth(start - 1);
    let mut all = Vec::new();
    while let Some(at) = from.filter(|_| all.len() < most)
        && let Some(found) = search.find(at)?
    {
        freshet_types::interrupt::check();
        let Range { start, end } = whole(&found);
        from = if start < end {
            Some(end)
        } else {
            text[end..].chars().next().map(|next| end + next.len_utf8())
        };
        all.push(found);
    }
    Ok(all)
}

/// As [`matches`], for the functions that decide themselves how many they want.
fn search(row: Row, flags_at: usize, start: usize, most: usize) -> Result<Vec<Match>> {
    match flags(row, flags_at)? {
        flags if flags.global => {
            Err(invalid_parameter("this function does not support the \"global\" option"))
        }
        flags => matches(row, flags, start, most),
    }
}

/// The group after the flags, of the match that the third and fourth arguments pick.
fn nth_part(row: Row, flags_at: usize) -> Result<Option<Range<usize>>> {
    let (start, nth, group) = (
        number(row, 2, "start", 1)?,
        number(row, 3, "n", 1)?,
        number(row, flags_at + 1, "subexpr", 0)?,
    );
    let found = search(row, flags_at, start, nth)?.into_iter().nth(nth - 1);
    Ok(found.and_then(|found| {
        found.get(if found.len() == 1 && group == 1 { 0 } else { group })?.clone()
    }))
}

fn slice(text: &str, part: &Option<Range<usize>>) -> Value {
    part.clone().map_or(Value::Null, |part| Value::Text(text[part].into()))
}

/// The groups, or the whole match if there are none.
fn groups(text: &str, found: &Match) -> Value {
    Value::List(
        found[usize::from(found.len() > 1)..].iter().map(|part| slice(text, part)).collect(),
    )
}

fn extracted(text: &str, pattern: &str) -> Result<Value> {
    let found = compiled(pattern, Flags::default())?.search(text)?.find(0)?;
    Ok(found.map_or(Value::Null, |found| slice(text, &found[usize::from(found.len() > 1)])))
}

fn listed(values: Vec<Value>) -> Set {
    Box::new(values.into_iter().map(Ok))
}

/// An empty match at either end, or right after another, does not split.
fn split(row: Row) -> Result<Vec<Value>> {
    let (text, mut from, mut pieces) = (row.text(0), 0, Vec::new());
    for Range { start, end } in search(row, 2, 1, usize::MAX)?.iter().map(whole) {
        if start < text.len() && end > from {
            pieces.push(Value::Text(text[from..start].into()));
            from = end;
        }
    }
    pieces.push(Value::Text(text[from..].into()));
    Ok(pieces)
}

fn replace(row: Row, out: &mut String) -> Result<()> {
    let is_numbered = row.len() > 3 && row.ty(3).is_integer();
    let flags = flags(row, if is_numbered { 5 } else { 3 })?;
    let start = if is_numbered { number(row, 3, "start", 1)? } else { 1 };
    // 0 stands for all.
    let nth = if row.len() > 4 { number(row, 4, "n", 0)? } else { usize::from(!flags.global) };
    let (text, mut from) = (row.text(0), 0);
    for found in matches(row, flags, start, if nth == 0 { usize::MAX } else { nth })?
        .iter()
        .skip(nth.saturating_sub(1))
    {
        append(out, &text[from..whole(found).start])?;
        from = whole(found).end;
        let mut template = row.text(2).chars().peekable();
        while let Some(character) = template.next() {
            match template
                .next_if(|next| character == '\\' && matches!(next, '1'..='9' | '&' | '\\'))
            {
                None | Some('\\') => out.push(character),
                Some(group) => {
                    let part =
                        found.get(group.to_digit(10).unwrap_or(0) as usize).cloned().flatten();
                    append(out, &text[part.unwrap_or_default()])?;
                }
            }
        }
    }
    append(out, &text[from..])
}
