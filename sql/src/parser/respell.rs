//! Prints stored SQL with other names in it, for the functions that show definitions.

use std::collections::BTreeMap;

use freshet_expr::quote_identifier;

use super::Parser;
use super::ast::Offset;
use super::tokens::{Kind, tokenize};
use crate::catalog::Sql;

pub enum Spelling {
    Plain(String),
    /// A function, whose arguments are cast to these types.
    Call {
        name: String,
        types: Vec<String>,
    },
    /// An item of `FROM`. Unless its own name is the one written, that one becomes its alias.
    Source {
        sql: String,
        own_name: Option<String>,
    },
    /// An item of `FROM` whose `columns` get these names, and for which `alias.*` stands for
    /// those that are `shown`. Where no such names can be given, the `subquery` takes its place.
    Aliased {
        sql: String,
        columns: Vec<String>,
        /// Some of `columns` are not their own names.
        has_aliases: bool,
        shown: Vec<String>,
        subquery: String,
    },
}

/// Replaces the string or the dotted name that starts at each offset for which there is a spelling.
pub fn respell(text: &str, spelling: impl Fn(Offset) -> Option<Spelling>) -> String {
    let Ok(mut parser) = Parser::new(text) else { return text.into() };
    let (mut out, mut copied, mut stars) = (String::new(), 0, Vec::new());
    let (mut sources, mut insertions) = (Vec::new(), BTreeMap::<Offset, String>::new());
    // The token before this one, and where it starts.
    let mut previous = (String::new(), 0);
    while *parser.kind(0) != Kind::End {
        let (at, start) = (parser.at(), parser.next);
        let (after, after_at) = std::mem::replace(&mut previous, (parser.peek(0).to_owned(), at));
        if let Some(insertion) = insertions.remove(&at) {
            out += &text[copied..at];
            out += &insertion;
            copied = at;
        }
        let spelling = match spelling(at) {
            // It is the argument of a function, the start of a join, or follows `TABLE`.
            Some(Spelling::Aliased { subquery, .. }) if after == "(" || after == "table" => {
                Spelling::Source { sql: subquery, own_name: None }
            }
            Some(spelling) => spelling,
            None => {
                parser.next += 1;
                continue;
            }
        };
        let written = parser.any_name().ok().map(|name| name.last().to_owned());
        parser.next = parser.next.max(start + 1);
        if written.is_some() && (parser.peek(0), parser.peek(1)) == (".", "*") {
            parser.next += 2;
        }
        if let Spelling::Source { sql, .. } | Spelling::Aliased { sql, .. } = &spelling {
            sources.extend(written.clone().map(|name| (name, sql.clone())));
        }
        let needs_alias =
            matches!(&spelling, Spelling::Source { own_name, .. } if *own_name != written);
        if needs_alias && after == "table" {
            out += &text[copied..after_at];
            out += "SELECT * FROM ";
        } else {
            out += &text[copied..at];
        }
        match spelling {
            Spelling::Plain(sql) => out += &sql,
            Spelling::Call { name, types } => {
                out += &name;
                for ((start, end), ty) in arguments(&mut parser).into_iter().zip(types) {
                    insertions.extend([(start, "CAST(".into()), (end, format!(" AS {ty})"))]);
                }
            }
            Spelling::Source { sql, .. } => {
                out += &sql;
                if needs_alias && !parser.sees("as") && !parser.sees_ident() {
                    out += &format!(" AS {}", quote_identifier(&written.unwrap_or_default()));
                }
            }
            Spelling::Aliased { sql, columns, has_aliases, shown, .. } => {
                parser.eat("as");
                let alias = parser.ident().ok().map(|it| it.text).or(written).unwrap_or_default();
                let given = parser.column_list().unwrap_or_default();
                // The aliases that are written go by the places that the columns had then.
                let renamed = |names: &[String]| -> Vec<String> {
                    let names = names.iter().map(|name| {
                        let given = shown.iter().zip(&given).find(|(old, _)| *old == name);
                        given.map_or(name, |(_, alias)| &alias.text)
                    });
                    names.map(|name| quote_identifier(name).into_owned()).collect()
                };
                out += &format!("{sql} AS {}", quote_identifier(&alias));
                if has_aliases || !given.is_empty() {
                    out += &format!(" ({})", renamed(&columns).join(", "));
                }
                stars.push((alias, renamed(&shown)));
            }
        }
        copied = parser.end_of_last();
    }
    out += &text[copied..];
    let out = without_schemas(&out, &sources);
    stars.iter().fold(out, |text, (alias, columns)| expand_stars(&text, alias, columns))
}

/// Where each argument starts and ends, if a call's list comes next. The parser stays where it is.
fn arguments(parser: &mut Parser) -> Vec<(Offset, Offset)> {
    let (resumed, mut found) = (parser.next, Vec::new());
    let mut depth = usize::from(parser.eat("("));
    let mut start = parser.at();
    while depth > 0 && *parser.kind(0) != Kind::End {
        let (at, is_comma) = (parser.at(), parser.sees(","));
        match parser.peek(0) {
            "(" | "[" => depth += 1,
            ")" | "]" => depth -= 1,
            _ => {}
        }
        parser.next += 1;
        if depth == 0 || depth == 1 && is_comma {
            found.push((start, at));
            start = parser.at();
        }
    }
    parser.next = resumed;
    found
}

/// Turns `schema.table.column` into `table.column`, which holds wherever the table is now, and for
/// an alias too. `sources` has the name that each item of `FROM` was written with, and its spelling.
fn without_schemas(text: &str, sources: &[(String, String)]) -> String {
    let Ok(mut parser) = Parser::new(text) else { return text.into() };
    let is_unambiguous = |table: &str| {
        let mut alike = sources.iter().filter(|(name, _)| name == table);
        alike.next().is_some_and(|first| alike.all(|other| other == first))
    };
    let (mut out, mut copied) = (String::new(), 0);
    while *parser.kind(0) != Kind::End {
        let (at, start) = (parser.at(), parser.next);
        let Ok(name) = parser.any_name() else {
            parser.next = start + 1;
            continue;
        };
        let (end, is_star) = (parser.next, parser.peek(0) == ".");
        if let [_, .., table] = &name.parts[..name.parts.len() - usize::from(!is_star)]
            && parser.peek(0) != "("
            && is_unambiguous(table)
        {
            parser.next = end - if is_star { 1 } else { 3 };
            out += &text[copied..at];
            (copied, parser.next) = (parser.at(), end);
        }
    }
    out + &text[copied..]
}

/// Whether a select list has a `*` without a qualifier.
pub fn has_bare_star(text: &str) -> bool {
    has_tokens(text, |[before, star, after]| {
        before != "." && star == "*" && matches!(after, "," | "from")
    })
}

/// Whether there is a `*` within an expression, as in `ROW(t.*)` or `(t).*`.
pub fn has_inner_star(text: &str) -> bool {
    has_tokens(text, |tokens| matches!(tokens, [".", "*", ")"] | [")", ".", "*"]))
}

fn has_tokens(text: &str, is_wanted: impl Fn([&str; 3]) -> bool) -> bool {
    let Ok(mut parser) = Parser::new(text) else { return false };
    while *parser.kind(0) != Kind::End {
        if is_wanted([parser.peek(0), parser.peek(1), parser.peek(2)]) {
            return true;
        }
        parser.next += 1;
    }
    false
}

/// Replaces each `alias.*` of a select list with these columns, which are quoted already.
fn expand_stars(text: &str, alias: &str, columns: &[String]) -> String {
    let Ok(mut parser) = Parser::new(text) else { return text.into() };
    let (mut out, mut copied, mut previous) = (String::new(), 0, String::new());
    while *parser.kind(0) != Kind::End {
        let is_alias =
            matches!(parser.kind(0), Kind::Word(name) | Kind::Quoted(name) if name == alias);
        let is_star = (parser.peek(1), parser.peek(2)) == (".", "*");
        let is_item = previous != "(" && previous != "." && matches!(parser.peek(3), "," | "from");
        if is_alias && is_star && is_item {
            let qualified = columns.iter().map(|it| format!("{}.{it}", quote_identifier(alias)));
            out += &text[copied..parser.at()];
            out += &qualified.collect::<Vec<_>>().join(", ");
            parser.next += 3;
            copied = parser.end_of_last();
        }
        previous = parser.peek(0).to_owned();
        parser.next += 1;
    }
    out + &text[copied..]
}

/// Replaces the tokens that start at these offsets. The names move with the text.
pub fn replace_tokens(sql: &Sql, replacements: &BTreeMap<Offset, String>) -> Sql {
    let (mut new, mut copied) = (Sql::default(), 0);
    for token in tokenize(&sql.text).unwrap_or_default() {
        new.text += &sql.text[copied..token.at];
        new.names.extend(sql.names.get(&token.at).map(|named| (new.text.len(), *named)));
        let written = &sql.text[token.at..token.end];
        new.text += replacements.get(&token.at).map_or(written, String::as_str);
        copied = token.end;
    }
    new
}
