//! Quoting names and values so that SQL reads them back unchanged.

use std::borrow::Cow;
use std::sync::LazyLock;

use arrow::array::ArrayRef;
use freshet_types::Result;
use freshet_types::interrupt::interruptible;
use hashbrown::HashSet;

use super::append;
use super::format::cast_to_text;
use crate::table::{Call, Table};

/// The keywords that are not allowed everywhere as plain names.
const KEYWORDS: &str = "\
    all analyse analyze and any array as asc asymmetric authorization between bigint binary bit \
    boolean both case cast char character check coalesce collate collation column concurrently \
    constraint create cross current_catalog current_date current_role current_schema current_time \
    current_timestamp current_user dec decimal default deferrable desc distinct do else end \
    except exists extract false fetch float for foreign freeze from full grant greatest group \
    grouping having ilike in initially inner inout int integer intersect interval into is isnull \
    join json json_array json_arrayagg json_exists json_object json_objectagg json_query \
    json_scalar json_serialize json_table json_value lateral leading least left like limit \
    localtime localtimestamp merge_action national natural nchar none normalize not notnull null \
    nullif numeric offset on only or order out outer overlaps overlay placing position precision \
    primary real references returning right row select session_user setof similar smallint some \
    substring symmetric system_user table tablesample then time timestamp to trailing treat trim \
    true union unique user using values varchar variadic verbose when where window with \
    xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse xmlpi xmlroot \
    xmlserialize xmltable";

pub(super) fn register(table: &mut Table) {
    table.text("quote_ident(text) -> text", |row, out| append(out, &quote_identifier(row.text(0))));
    for t in ["text", "anyelement"] {
        table.batch(&format!("quote_literal({t}) -> text"), literals).zoned().prints();
        table
            .batch(&format!("quote_nullable({t}) -> text"), literals)
            .zoned()
            .prints()
            .takes_nulls();
    }
}

/// The name as SQL must spell it: in double quotes, unless it is plain.
pub fn quote_identifier(name: &str) -> Cow<'_, str> {
    static RESERVED: LazyLock<HashSet<&str>> = LazyLock::new(|| KEYWORDS.split(' ').collect());
    let is_plain = name.starts_with(|first| matches!(first, 'a'..='z' | '_'))
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !RESERVED.contains(name);
    if is_plain { name.into() } else { enclosed("", name, '"', &['"']).into() }
}

/// `text` as an SQL string constant.
pub fn quote_literal(text: &str) -> String {
    let prefix = if text.contains('\\') { "E" } else { "" };
    enclosed(prefix, text, '\'', &['\'', '\\'])
}

/// `text` between two of `quote`, with each of the `doubled` characters twice.
fn enclosed(prefix: &str, text: &str, quote: char, doubled: &[char]) -> String {
    let mut out = format!("{prefix}{quote}");
    for character in interruptible(text.chars()) {
        if doubled.contains(&character) {
            out.push(character);
        }
        out.push(character);
    }
    out.push(quote);
    out
}

fn literals(call: &Call) -> Result<ArrayRef> {
    let texts = cast_to_text(call, 0)?;
    call.map_text(&mut |row, out| match row.is_null(0) {
        true => append(out, "NULL"),
        false => append(out, &quote_literal(texts.texts().get(row.position()))),
    })
}
