//! Prints stored SQL with other names in it, for the functions that show definitions.

use std::collections::BTreeMap;

use freshet_expr::quote_identifier;

use super::Parser;
use super::ast::{Name, Offset};
use super::tokens::{Kind, tokenize};
use crate::catalog::Sql;

pub enum Spelling {
    Plain(String),
    /// A function, whose arguments are cast to these types.
    Call {
        name: String,
        types: Vec<String>,
    },
    /// The so many names before a column, which become `alias`, or else the last of them. That holds
    /// wherever their relation is now.
    Qualifier {
        parts: usize,
        alias: Option<String>,
    },
    /// An item of `FROM`. If it has no alias, it gets `alias`, or else the name that was written,
    /// unless that is its own.
    Relation {
        sql: String,
        own_name: Option<String>,
        alias: Option<String>,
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
        alias: Option<String>,
    },
}

/// Replaces the string or the dotted name that starts at each offset for which there is a spelling.
/// Each of `suffixes` follows the token that ends at its offset.
pub fn respell(
    text: &str,
    mut suffixes: BTreeMap<Offset, String>,
    spelling: impl Fn(Offset) -> Option<Spelling>,
) -> String {
    let Ok(mut parser) = Parser::new(text) else { return text.into() };
    let (mut out, mut copied, mut stars) = (String::new(), 0, Vec::new());
    let mut insertions = BTreeMap::<Offset, String>::new();
    // The token before this one, and where it starts.
    let mut previous = (String::new(), 0);
    loop {
        if parser.next > 0
            && let Some(suffix) = suffixes.remove(&parser.end_of_last())
        {
            out += &text[copied..parser.end_of_last()];
            out += &suffix;
            copied = parser.end_of_last();
            if text[copied..].starts_with(char::is_alphabetic) {
                out.push(' ');
            }
        }
        if *parser.kind(0) == Kind::End {
            break;
        }
        let (at, start) = (parser.at(), parser.next);
        let (after, after_at) = std::mem::replace(&mut previous, (parser.peek(0).to_owned(), at));
        if let Some(insertion) = insertions.remove(&at) {
            out += &text[copied..at];
            out += &insertion;
            copied = at;
        }
        let spelling = match spelling(at) {
            // It is the argument of a function, the start of a join, or follows `TABLE`.
            Some(Spelling::Aliased { subquery, alias, .. }) if after == "(" || after == "table" => {
                Spelling::Relation { sql: subquery, own_name: None, alias }
            }
            Some(Spelling::Qualifier { parts, alias }) => {
                parser.next += 2 * (parts - 1);
                out += &text[copied..at];
                out += &alias.as_deref().map_or(parser.source(0).into(), quote_identifier);
                parser.next += 1;
                copied = parser.end_of_last();
                continue;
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
        let needs_alias = matches!(&spelling, Spelling::Relation { own_name, alias, .. } if *own_name != written || alias.is_some());
        if needs_alias && after == "table" {
            out += &text[copied..after_at];
            out += "SELECT * FROM ";
        } else if after == "(" && matches!(spelling, Spelling::Plain(_)) && parser.eat(") . *") {
            // All of `(table).*` becomes the list of columns.
            out += &text[copied..after_at];
        } else {
            out += &text[copied..at];
        }
        match spelling {
            Spelling::Plain(sql) => out += &sql,
            Spelling::Qualifier { .. } => unreachable!("it has been written"),
            Spelling::Call { name, types } => {
                out += &name;
                for ((start, end), ty) in arguments(&mut parser).into_iter().zip(types) {
                    insertions.extend([(start, "CAST(".into()), (end, format!(" AS {ty})"))]);
                }
            }
            Spelling::Relation { sql, alias, .. } => {
                out += &sql;
                if needs_alias && !parser.sees("as") && !parser.sees_ident() {
                    out += &format!(
                        " AS {}",
                        quote_identifier(&alias.or(written).unwrap_or_default())
                    );
                }
            }
            Spelling::Aliased { sql, columns, has_aliases, shown, alias, .. } => {
                parser.eat("as");
                let alias =
                    parser.ident().ok().map(|it| it.text).or(alias).or(written).unwrap_or_default();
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

/// The names that start at the wanted offsets.
pub fn names_at(text: &str, is_wanted: impl Fn(Offset) -> bool) -> Vec<Name> {
    let Ok(mut parser) = Parser::new(text) else { return Vec::new() };
    let mut names = Vec::new();
    while *parser.kind(0) != Kind::End {
        let start = parser.next;
        if is_wanted(parser.at()) {
            names.extend(parser.any_name().ok());
        }
        parser.next = start + 1;
    }
    names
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
