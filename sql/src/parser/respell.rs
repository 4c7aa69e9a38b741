//! Prints stored SQL with other names in it, for the functions that show definitions.

use std::collections::BTreeMap;

use freshet_expr::quote_identifier;

use super::Parser;
use super::ast::Offset;
use super::tokens::{Kind, tokenize};
use crate::catalog::Sql;

pub enum Spelling {
    Plain(String),
    /// An item of `FROM`. Unless its own name is the one written, that one becomes its alias.
    Source {
        sql: String,
        own_name: Option<String>,
    },
    /// An item of `FROM` whose `columns` get these names. `alias.*` stands for those that are `shown`.
    Aliased {
        sql: String,
        columns: Vec<String>,
        shown: Vec<String>,
    },
}

/// Replaces the string or the dotted name that starts at each offset for which there is a spelling.
pub fn respell(text: &str, spelling: impl Fn(Offset) -> Option<Spelling>) -> String {
    let Ok(mut parser) = Parser::new(text) else { return text.into() };
    let (mut out, mut copied) = (String::new(), 0);
    let mut stars = Vec::new();
    while *parser.kind(0) != Kind::End {
        let (at, start) = (parser.at(), parser.next);
        let Some(spelling) = spelling(at) else {
            parser.next += 1;
            continue;
        };
        let written = parser.any_name().ok();
        parser.next = parser.next.max(start + 1);
        out.push_str(&text[copied..at]);
        copied = parser.end_of_last();
        match spelling {
            Spelling::Plain(sql) => out.push_str(&sql),
            Spelling::Source { sql, own_name } => {
                out.push_str(&sql);
                let written = written.filter(|name| Some(name.last()) != own_name.as_deref());
                if let Some(name) = written.filter(|_| !parser.sees("as") && !parser.sees_ident()) {
                    out.push_str(&format!(" AS {}", quote_identifier(name.last())));
                }
            }
            Spelling::Aliased { sql, columns, shown } => {
                parser.eat("as");
                let alias = parser.ident().ok().map(|alias| alias.text);
                let alias =
                    alias.or(written.map(|name| name.last().to_owned())).unwrap_or_default();
                let given = parser.column_list().unwrap_or_default();
                copied = parser.end_of_last();
                let renamed = |names: &[String]| -> Vec<String> {
                    let given = given.iter().map(|name| &name.text);
                    let names = given.clone().chain(names.iter().skip(given.len()));
                    names.map(|name| quote_identifier(name).into_owned()).collect()
                };
                let columns = renamed(&columns).join(", ");
                out.push_str(&format!("{sql} AS {} ({columns})", quote_identifier(&alias)));
                stars.push((alias, renamed(&shown)));
            }
        }
    }
    out += &text[copied..];
    stars.iter().fold(out, |text, (alias, columns)| expand_stars(&text, alias, columns))
}

/// Whether a select list has a `*` without a qualifier.
pub fn has_bare_star(text: &str) -> bool {
    let Ok(mut parser) = Parser::new(text) else { return false };
    while *parser.kind(0) != Kind::End {
        if parser.peek(0) != "." && parser.peek(1) == "*" && matches!(parser.peek(2), "," | "from")
        {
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
