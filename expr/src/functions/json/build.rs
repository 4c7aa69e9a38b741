//! Making documents of SQL values, and printing them.

use freshet_types::json::{self, Kind, Raw, to_json, to_key, write_string};
use freshet_types::{Error, Json, Result, SqlState, Type, Value};

use super::{raw, readable};
use crate::functions::invalid_parameter;
use crate::functions::string::append;
use crate::table::{Row, Table};

type Writer = fn(Row, &mut String) -> Result<()>;

pub(super) fn register(table: &mut Table) {
    // Each writes `json`, of which `jsonb` is the normal form.
    let mut builder = |declaration: String, write: Writer, takes_nulls: bool| {
        let entry = table.text(&declaration, move |row, out| {
            write(row, out)?;
            match row.result_type() {
                Type::Jsonb => Json::parse(out).map(|document| *out = document.to_string()),
                _ => json::validate(out),
            }
        });
        if takes_nulls {
            entry.takes_nulls();
        }
        entry.zoned().prints();
    };
    let whole: Writer = |row, out| append(out, &to_json(&row.value(0), row.ty(0), row.notation()));
    builder("row_to_json(record) -> json".into(), whole, false);
    builder("array_to_json(anyarray) -> json".into(), whole, false);
    for t in ["json", "jsonb"] {
        builder(format!("to_{t}(anyelement) -> {t}"), whole, false);
        for parameters in ["", "any..."] {
            builder(format!("{t}_build_array({parameters}) -> {t}"), build_array, true);
            builder(format!("{t}_build_object({parameters}) -> {t}"), build_object, true);
        }
        builder(format!("{t}_object(text[]) -> {t}"), from_texts, false);
        builder(format!("{t}_object(text[], text[]) -> {t}"), from_texts, false);
        builder(
            format!("{t}_strip_nulls({t}) -> {t}"),
            |row, out| strip_nulls(readable(&row)?, out),
            false,
        );
    }
    table.text("jsonb_pretty(jsonb) -> text", |row, out| pretty(raw(&row, 0), 0, out));
}

fn build_array(row: Row, out: &mut String) -> Result<()> {
    out.push('[');
    for at in 0..row.len() {
        out.push_str(if at > 0 { ", " } else { "" });
        append(out, &to_json(&row.value(at), row.ty(at), row.notation()))?;
    }
    append(out, "]")
}

fn build_object(row: Row, out: &mut String) -> Result<()> {
    if row.len() % 2 == 1 {
        return Err(invalid_parameter("argument list must have even number of elements"));
    }
    if *row.result_type() == Type::Jsonb && (0..row.len()).step_by(2).any(|at| row.is_null(at)) {
        return Err(invalid_parameter("key must not be null"));
    }
    let typed = |at: usize| (row.value(at), row.ty(at));
    write_object((0..row.len()).step_by(2).map(|at| [typed(at), typed(at + 1)]), row, out)
}

/// Keys and values in turn, or one array of each.
fn from_texts(row: Row, out: &mut String) -> Result<()> {
    let (mut keys, mut values) = (row.list(0), Vec::new());
    match row.optional(1, Row::list) {
        Some(given) => values = given,
        None => {
            values.extend(keys.iter().skip(1).step_by(2).cloned());
            keys = keys.into_iter().step_by(2).collect();
        }
    }
    if keys.len() != values.len() {
        return Err(Error::new(
            SqlState::ARRAY_SUBSCRIPT_ERROR,
            "there must be as many keys as values",
        ));
    }
    let pairs =
        keys.into_iter().zip(values).map(|(key, value)| [(key, &Type::Text), (value, &Type::Text)]);
    write_object(pairs, row, out)
}

fn write_object<'t>(
    members: impl Iterator<Item = [(Value, &'t Type); 2]>,
    row: Row,
    out: &mut String,
) -> Result<()> {
    out.push('{');
    for (position, [(key, key_type), (value, ty)]) in members.enumerate() {
        if key.is_null() {
            return Err(Error::new(
                SqlState::NULL_VALUE_NOT_ALLOWED,
                "null value not allowed for object key",
            ));
        }
        out.push_str(if position > 0 { ", " } else { "" });
        write_string(&to_key(&key, key_type, row.notation())?, out);
        out.push_str(" : ");
        append(out, &to_json(&value, ty, row.notation()))?;
    }
    append(out, "}")
}

/// A container's brackets, and its values with their keys if it is an object.
type Entries<'a> = ([&'static str; 2], Vec<(Option<String>, Raw<'a>)>);

fn entries(document: Raw) -> Result<Option<Entries>> {
    let quoted = |key: &str| {
        let mut out = String::new();
        write_string(key, &mut out);
        Some(out)
    };
    Ok(match document.kind() {
        Kind::Array => Some((["[", "]"], document.elements().map(|item| (None, item)).collect())),
        Kind::Object => {
            let members =
                document.members().map(|member| member.map(|(key, value)| (quoted(&key), value)));
            Some((["{", "}"], members.collect::<Result<_>>()?))
        }
        _ => None,
    })
}

fn strip_nulls(document: Raw, out: &mut String) -> Result<()> {
    let Some(([open, close], mut entries)) = entries(document)? else {
        return append(out, document.as_str());
    };
    entries.retain(|(key, value)| key.is_none() || value.kind() != Kind::Null);
    out.push_str(open);
    for (position, (key, value)) in entries.into_iter().enumerate() {
        out.extend((position > 0).then_some(','));
        out.extend(key.map(|key| key + ":"));
        strip_nulls(value, out)?;
    }
    append(out, close)
}

fn pretty(document: Raw, depth: usize, out: &mut String) -> Result<()> {
    let Some(([open, close], entries)) = entries(document)? else {
        return append(out, document.as_str());
    };
    let line = |depth: usize| format!("\n{}", "    ".repeat(depth));
    out.push_str(open);
    for (position, (key, value)) in entries.into_iter().enumerate() {
        out.extend((position > 0).then_some(','));
        out.push_str(&line(depth + 1));
        out.extend(key.map(|key| key + ": "));
        pretty(value, depth + 1, out)?;
    }
    append(out, &(line(depth) + close))
}
