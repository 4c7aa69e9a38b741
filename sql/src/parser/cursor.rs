//! The parser's place in the tokens, and the steps that every rule is made of.
//!
//! A pattern is keywords in lower case and symbols, separated by spaces: `"not in ("`.

use std::sync::Arc;

use freshet_types::{Error, Result, SqlState};

use super::Parsed;
use super::ast::{Ident, Name, Offset, Setting, Statement};
use super::implied::Implied;
use super::keywords::{is_function_only, is_reserved};
use super::tokens::{Kind, Token, syntax, tokenize};

/// How deep expressions, queries and joins may nest. Each operator of a chain is one level.
const MAX_DEPTH: usize = 1000;

pub struct Parser<'a> {
    text: &'a str,
    /// The same, for the statements to keep.
    shared: Arc<str>,
    tokens: Vec<Token>,
    pub next: usize,
    /// Of the outermost statement that is being read.
    pub start: Offset,
    depth: usize,
    /// The unqualified names of the relations read so far.
    pub mentions: Vec<String>,
    /// Collected only to show stored SQL.
    pub(super) implied: Option<Vec<Implied>>,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        Ok(Parser {
            text,
            shared: text.into(),
            tokens: tokenize(text)?,
            next: 0,
            start: 0,
            depth: 0,
            mentions: Vec::new(),
            implied: None,
        })
    }

    pub fn wrap(&self, statement: Statement) -> Box<Parsed> {
        Box::new(Parsed {
            statement,
            text: self.shared.clone(),
            span: self.start..self.end_of_last(),
            discards_state: false,
        })
    }

    fn token(&self, ahead: usize) -> &Token {
        &self.tokens[(self.next + ahead).min(self.tokens.len() - 1)]
    }

    pub fn kind(&self, ahead: usize) -> &Kind {
        &self.token(ahead).kind
    }

    /// A token as it was written.
    pub fn source(&self, ahead: usize) -> &'a str {
        &self.text[self.token(ahead).at..self.token(ahead).end]
    }

    pub fn text_of(&self, span: std::ops::Range<Offset>) -> &'a str {
        &self.text[span]
    }

    /// A keyword or a symbol; empty for any other token.
    pub fn peek(&self, ahead: usize) -> &str {
        match self.kind(ahead) {
            Kind::Word(word) => word,
            Kind::Symbol => self.source(ahead),
            _ => "",
        }
    }

    pub fn at(&self) -> Offset {
        self.token(0).at
    }

    pub fn end_of_last(&self) -> Offset {
        self.tokens[self.next - 1].end
    }

    /// Steps over a token, and gives `value`.
    pub fn skip<T>(&mut self, value: T) -> T {
        self.next += 1;
        value
    }

    pub fn sees(&self, pattern: &str) -> bool {
        self.matched(pattern).is_some()
    }

    fn matched(&self, pattern: &str) -> Option<usize> {
        // Most tries fail at the first letter.
        if self.peek(0).as_bytes().first() != pattern.as_bytes().first() {
            return None;
        }
        pattern.split(' ').try_fold(0, |n, part| (self.peek(n) == part).then_some(n + 1))
    }

    pub fn eat(&mut self, pattern: &str) -> bool {
        self.matched(pattern).map(|length| self.next += length).is_some()
    }

    /// The value of the first pattern that comes next.
    pub fn choose<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(pattern, _)| self.eat(pattern)).map(|(_, value)| *value)
    }

    pub fn expect(&mut self, pattern: &str) -> Result<()> {
        match pattern.split(' ').all(|part| self.eat(part)) {
            true => Ok(()),
            false => Err(self.unexpected()),
        }
    }

    pub fn unexpected(&self) -> Error {
        match self.kind(0) {
            Kind::End => syntax("syntax error at end of input", self.at()),
            _ => syntax(format!("syntax error at or near \"{}\"", self.source(0)), self.at()),
        }
    }

    pub fn unsupported(&self, what: impl std::fmt::Display) -> Error {
        Error::unsupported(what).with_position(self.at())
    }

    /// Fails, naming the construct, if one of these patterns comes next.
    pub fn refuse(&self, patterns: &[&str]) -> Result<()> {
        match patterns.iter().find(|pattern| self.sees(pattern)) {
            Some(pattern) => Err(self.unsupported(pattern.trim_end_matches(" (").to_uppercase())),
            None => Ok(()),
        }
    }

    pub fn is_at_end(&self) -> bool {
        *self.kind(0) == Kind::End || self.sees(";")
    }

    /// Runs a rule one level down. It may go deeper still with [`Parser::deepen`].
    #[recursive::recursive]
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let depth = self.depth;
        let result = self.deepen().and_then(|()| rule(self));
        self.depth = depth;
        result
    }

    pub fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            let message = format!("the statement nests more than {MAX_DEPTH} levels deep");
            return Err(Error::new(SqlState::STATEMENT_TOO_COMPLEX, message));
        }
        Ok(())
    }

    /// What `rule` reads after `pattern`, if that comes next.
    pub fn after<T>(
        &mut self,
        pattern: &str,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.eat(pattern).then(|| rule(self)).transpose()
    }

    /// One or more, with commas between.
    pub fn list<T>(&mut self, mut rule: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![rule(self)?];
        while self.eat(",") {
            items.push(rule(self)?);
        }
        Ok(items)
    }

    /// Any number, with commas between, and then `end`.
    pub fn list_until<T>(
        &mut self,
        end: &str,
        rule: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let items = if self.sees(end) { Vec::new() } else { self.list(rule)? };
        self.expect(end).map(|()| items)
    }

    /// The list after `pattern`, or an empty one.
    pub fn list_after<T>(
        &mut self,
        pattern: &str,
        rule: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.after(pattern, |parser| parser.list(rule))?.unwrap_or_default())
    }

    pub fn enclosed<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let inside = rule(self)?;
        self.expect(")").map(|()| inside)
    }

    pub fn enclosed_list<T>(&mut self, rule: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.enclosed(|parser| parser.list(rule))
    }

    /// A name that may be any keyword.
    pub fn label(&mut self) -> Result<Ident> {
        match self.kind(0) {
            Kind::Word(text) | Kind::Quoted(text) => {
                let label = Ident { text: text.clone(), at: self.at() };
                Ok(self.skip(label))
            }
            _ => Err(self.unexpected()),
        }
    }

    pub fn sees_ident(&self) -> bool {
        match self.kind(0) {
            Kind::Word(word) => !is_reserved(word) && !is_function_only(word),
            kind => matches!(kind, Kind::Quoted(_)),
        }
    }

    pub fn ident(&mut self) -> Result<Ident> {
        if self.sees_ident() { self.label() } else { Err(self.unexpected()) }
    }

    /// Names in parentheses, if there are any.
    pub fn column_list(&mut self) -> Result<Vec<Ident>> {
        if self.sees("(") { self.enclosed_list(Self::ident) } else { Ok(Vec::new()) }
    }

    pub fn name(&mut self) -> Result<Name> {
        let first = self.ident()?;
        self.name_from(first)
    }

    /// A name whose first part too may be any keyword.
    pub fn any_name(&mut self) -> Result<Name> {
        let first = self.label()?;
        self.name_from(first)
    }

    pub fn name_from(&mut self, Ident { text, at }: Ident) -> Result<Name> {
        let mut parts = vec![text];
        while self.peek(1) != "*" && self.eat(".") {
            parts.push(self.label()?.text);
        }
        Ok(Name { parts, at })
    }

    pub fn string(&mut self) -> Result<String> {
        match self.kind(0).clone() {
            Kind::String(_) if self.peek(1) == "uescape" => Err(self.unsupported("UESCAPE")),
            Kind::String(text) => Ok(self.skip(text)),
            _ => Err(self.unexpected()),
        }
    }

    pub fn integer(&mut self) -> Result<i64> {
        let sign = if self.eat("-") { "-" } else { "" };
        let value = format!("{sign}{}", self.source(0)).parse().map_err(|_| self.unexpected())?;
        Ok(self.skip(value))
    }

    /// A word, a string or a signed number, as its text.
    pub fn setting_value(&mut self) -> Result<String> {
        let sign = self.choose(&[("-", "-"), ("+", "")]);
        match self.kind(0) {
            Kind::Number => Ok(self.skip(format!("{}{}", sign.unwrap_or(""), self.source(0)))),
            _ if sign.is_some() => Err(self.unexpected()),
            Kind::String(_) => self.string(),
            _ => Ok(self.label()?.text),
        }
    }

    /// `(name [=] value, ...)`.
    pub fn settings(&mut self) -> Result<Vec<Setting>> {
        self.enclosed_list(|parser| {
            let name = parser.label()?;
            parser.eat("=");
            let columns = parser.column_list()?;
            let value = match parser.peek(0) {
                "," | ")" => None,
                "*" => parser.skip(Some("*".into())),
                _ => Some(parser.setting_value()?),
            };
            Ok(Setting { name, value, columns, secret: None })
        })
    }
}
