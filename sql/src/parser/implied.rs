//! The columns and the items of `FROM` that take their names from a function or a relation.
//!
//! When stored SQL is shown with another name for that, these must be given their old ones.

use std::collections::BTreeMap;
use std::ops::Range;

use freshet_expr::resolve::Parameter;
use freshet_expr::{SetFunction, quote_identifier};
use freshet_types::Type;

use super::ast::{Alias, Call, Expr, ExprKind, Name, Offset};
use super::{Parser, label};

pub struct Implied {
    span: Range<Offset>,
    /// The names that it takes.
    names: Vec<String>,
    /// What states them, after the end of `span`.
    suffix: String,
}

/// What to add to a query, by the offset that it follows, if the `renamed` are spelled otherwise.
pub fn kept_labels(text: &str, renamed: &[&Name]) -> BTreeMap<Offset, String> {
    if renamed.is_empty() {
        return BTreeMap::new();
    }
    let Ok(mut parser) = Parser::new(text) else { return BTreeMap::new() };
    parser.implied = Some(Vec::new());
    if parser.query().is_err() {
        return BTreeMap::new();
    }
    let is_concerned = |Implied { span, names, .. }: &Implied| {
        renamed.iter().any(|old| span.contains(&old.at) && names.iter().any(|it| it == old.last()))
    };
    let concerned = parser.implied.into_iter().flatten().filter(is_concerned);
    concerned.map(|implied| (implied.span.end, implied.suffix)).collect()
}

impl Parser<'_> {
    /// Notes the item of a select list that has just been read, and has no `AS`.
    pub(super) fn note_unlabelled(&mut self, start: Offset, expr: &Expr) {
        let span = start..self.end_of_last();
        if let Some(implied) = &mut self.implied
            && !matches!(expr.kind, ExprKind::Star(_))
        {
            let suffix = format!(" AS {}", quote_identifier(label(expr)));
            implied.push(Implied { span, names: vec![label(expr).to_owned()], suffix });
        }
    }

    /// Notes the functions of `FROM` that have just been read, with their alias.
    pub(super) fn note_functions(&mut self, start: Offset, calls: &[Call], alias: Option<&Alias>) {
        if self.implied.is_none() {
            return;
        }
        let (mut end, mut suffix) = (self.end_of_last(), String::new());
        if alias.is_none() {
            suffix = format!(" AS {}", quote_identifier(calls[0].name.last()));
        }
        // A lone function's column goes by the alias.
        if calls.len() > 1 {
            let given = alias.map_or(0, |alias| alias.columns.len());
            let columns = calls.iter().flat_map(columns_of).skip(given).map(quote_identifier);
            let list = columns.collect::<Vec<_>>().join(", ");
            if given == 0 {
                suffix += &format!(" ({list})");
            } else if !list.is_empty() {
                self.next -= 1;
                (end, suffix) = (self.end_of_last(), format!(", {list}"));
                self.next += 1;
            }
        }
        let names = calls.iter().map(|call| call.name.last().to_owned()).collect();
        self.implied.get_or_insert_default().push(Implied { span: start..end, names, suffix });
    }
}

/// The names of a call's columns among others in `ROWS FROM`.
fn columns_of(call: &Call) -> Vec<&str> {
    let name = call.name.last();
    match SetFunction::named(name).next().map(|function| &function.signature().result) {
        Some(Parameter::Exact(Type::Record(fields))) => {
            fields.iter().map(|field| field.name.as_str()).collect()
        }
        _ if name == "unnest" => vec![name; call.arguments.len()],
        _ => vec![name],
    }
}
