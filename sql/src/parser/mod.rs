//! SQL text to syntax trees, by recursive descent over PostgreSQL's grammar.

mod access;
mod alter;
pub(crate) mod ast;
mod call;
mod commands;
mod control;
mod cursor;
mod data_type;
mod defaults;
mod define;
mod expr;
mod from;
mod function;
mod implied;
mod keywords;
mod label;
mod link;
mod outline;
mod primary;
mod query;
mod respell;
mod restore;
mod sequence;
mod shown;
mod statement;
mod table;
pub mod tokens;
mod tuning;
mod write;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

pub use commands::ColumnEdit;
pub(crate) use cursor::Parser;
use freshet_types::{Error, Result};
pub(crate) use implied::kept_labels;
pub(crate) use label::label;
pub use outline::{Literal, LiteralKind, Outline, Scanner};
pub(crate) use respell::{
    Spelling, has_bare_star, has_inner_star, names_at, replace_tokens, respell,
};
pub use shown::without_strings;
pub(crate) use tokens::syntax;

use crate::catalog::{Collation, Scope};
use crate::statement::Control;

/// One statement, whose names mean nothing yet.
#[derive(Clone, Debug)]
pub struct Parsed {
    pub(crate) statement: ast::Statement,
    /// All of the text that it came in.
    pub(crate) text: Arc<str>,
    /// Where in that it is, or the statement that it is part of.
    span: Range<usize>,
    /// It ends with `DISCARD STATE`.
    discards_state: bool,
}

impl Parsed {
    /// A statement of `text` that is known without parsing it: `control`, or else a query or a write.
    /// That is parsed only if it is bound after all.
    pub fn known(text: Arc<str>, span: Range<usize>, control: Option<Control>) -> Self {
        let statement = control.map_or(ast::Statement::Unparsed, ast::Statement::Control);
        Self { statement, text, span, discards_state: false }
    }

    /// The same statement, with its syntax tree.
    pub(crate) fn with_tree(&self) -> Result<Cow<'_, Parsed>> {
        if !matches!(self.statement, ast::Statement::Unparsed) {
            return Ok(Cow::Borrowed(self));
        }
        let found = parse(&self.text)?.into_iter().find(|parsed| parsed.span == self.span);
        found.map(Cow::Owned).ok_or_else(|| Error::internal("a statement is not in its text"))
    }

    /// All of the text that it came in, and where in that it is.
    pub fn source(&self) -> (&Arc<str>, Range<usize>) {
        (&self.text, self.span.clone())
    }

    pub fn is_query_or_write(&self) -> bool {
        use ast::Statement::{Query, Unparsed, Write};
        matches!(self.statement, Query(_) | Write(_) | Unparsed)
    }

    /// What it binds to, if it is about the session or its transaction.
    pub fn control(&self) -> Option<&Control> {
        match &self.statement {
            ast::Statement::Control(control) => Some(control),
            _ => None,
        }
    }

    pub fn defines(&self) -> bool {
        matches!(&self.statement, ast::Statement::Define(_) | ast::Statement::Sequence(_))
    }

    /// The name of the command, if it cannot run inside a transaction block.
    pub fn standalone_command(&self) -> Option<&'static str> {
        let define = match &self.statement {
            ast::Statement::Maintain { tag: "VACUUM", .. } => return Some("VACUUM"),
            ast::Statement::Define(define) => define,
            _ => return None,
        };
        match &**define {
            ast::Define::Defaults(it) if it.scope == Scope::System => Some(it.tag),
            ast::Define::Reindex { target, is_concurrent } => match target {
                _ if *is_concurrent => Some("REINDEX CONCURRENTLY"),
                ast::Reindexed::Named(ast::ObjectKind::Schema, _) => Some("REINDEX SCHEMA"),
                ast::Reindexed::Named(..) => None,
                ast::Reindexed::Database(_) => Some("REINDEX DATABASE"),
            },
            ast::Define::Restore(ast::Restore::DropDatabase { .. }) => Some("DROP DATABASE"),
            ast::Define::Cluster { table: None, .. } => Some("CLUSTER"),
            _ => None,
        }
    }

    /// Whether it may lose what cannot be computed again, such as closed windows or history.
    pub fn discards_state(&self) -> bool {
        self.discards_state
    }

    pub fn is_lock(&self) -> bool {
        matches!(&self.statement, ast::Statement::Lock { .. })
    }

    /// The statements to run in its place, in order, if it is made of several.
    pub fn steps(&self) -> Option<impl Iterator<Item = Parsed>> {
        let ast::Statement::Sequence(steps) = &self.statement else { return None };
        let (text, span) = (&self.text, &self.span);
        Some(steps.iter().map(|step| Parsed {
            statement: step.clone(),
            text: text.clone(),
            span: span.clone(),
            discards_state: self.discards_state,
        }))
    }
}

/// The statements of a text, without the empty ones.
pub fn parse(text: &str) -> Result<Vec<Parsed>> {
    Parser::new(text)
        .and_then(|mut parser| parser.statements())
        .map_err(|error| locate(error, text))
}

/// A text that is one part of a statement.
pub(crate) fn parse_part<'a, T>(
    text: &'a str,
    rule: impl FnOnce(&mut Parser<'a>) -> Result<T>,
) -> Result<T> {
    let mut parser = Parser::new(text)?;
    let part = rule(&mut parser)?;
    if parser.is_at_end() { Ok(part) } else { Err(parser.unexpected()) }
}

/// Text always sorts by its bytes, so only the collations that say so exist.
pub(crate) fn collation(name: &ast::Name) -> Result<Option<Collation>> {
    match name.last() {
        "default" => Ok(None),
        "C" | "ucs_basic" => Ok(Some(Collation::C)),
        "POSIX" => Ok(Some(Collation::Posix)),
        other => {
            Err(Error::unsupported(format!("the collation \"{other}\"")).with_position(name.at))
        }
    }
}

/// Turns an error's byte offset into what clients expect: a character, counted from 1.
pub(crate) fn locate(error: Error, text: &str) -> Error {
    match error.position() {
        Some(offset) => {
            error.with_position(text.char_indices().take_while(|(at, _)| *at < offset).count() + 1)
        }
        None => error,
    }
}
