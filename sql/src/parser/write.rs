//! `INSERT`, `UPDATE`, `DELETE` and `COPY`.

use freshet_types::Result;

use super::Parser;
use super::ast::{Action, Assignment, Copy, CopySubject, Expr, Ident, Setting, With, Write};
use super::tokens::Kind;

impl Parser<'_> {
    pub fn sees_write(&self) -> bool {
        matches!(self.peek(0), "insert" | "update" | "delete" | "merge")
    }

    pub fn write(&mut self, with: Option<With>) -> Result<Write> {
        self.refuse(&["merge"])?;
        let (table, alias, action);
        if self.eat("insert") {
            self.expect("into")?;
            (table, alias) = (self.name()?, self.after("as", Self::ident)?);
            action = self.insert()?;
        } else if self.eat("update") {
            (table, alias) = (self.relation_name()?, self.target_alias()?);
            self.expect("set")?;
            let (assignments, from) = (self.list(Self::assignment)?, self.sources("from")?);
            action = Action::Update { assignments, from, filter: self.row_filter()? };
        } else {
            self.expect("delete from")?;
            (table, alias) = (self.relation_name()?, self.target_alias()?);
            action = Action::Delete { using: self.sources("using")?, filter: self.row_filter()? };
        }
        self.refuse(&["on conflict", "returning"])?;
        Ok(Write { with, table, alias, action })
    }

    fn insert(&mut self) -> Result<Action> {
        let is_query =
            matches!(self.peek(1), "select" | "with" | "table" | "(") || self.sees("( values (");
        let columns = if is_query { Vec::new() } else { self.column_list()? };
        self.refuse(&["overriding"])?;
        let source = match columns.is_empty() && self.eat("default values") {
            true => None,
            false => Some(self.query()?.into()),
        };
        Ok(Action::Insert { columns, source })
    }

    fn target_alias(&mut self) -> Result<Option<Ident>> {
        (self.eat("as") || self.sees_ident() && !self.sees("set")).then(|| self.ident()).transpose()
    }

    fn row_filter(&mut self) -> Result<Option<Expr>> {
        self.refuse(&["where current of"])?;
        self.after("where", Self::expr)
    }

    fn assignment(&mut self) -> Result<Assignment> {
        let several = self.column_list()?;
        let one = several.is_empty().then(|| self.ident()).transpose()?;
        if self.sees("[") {
            return Err(self.unsupported("assignment to an element"));
        }
        self.expect("=")?;
        let value = self.expr()?;
        Ok(match one {
            Some(column) => Assignment::One(column, value),
            None => Assignment::Several(several, value),
        })
    }

    pub fn copy(&mut self) -> Result<Copy> {
        let subject = match self.sees("(") {
            true => CopySubject::Query(self.enclosed(Self::query)?.into()),
            false => CopySubject::Relation { name: self.name()?, columns: self.column_list()? },
        };
        let inward = matches!(subject, CopySubject::Relation { .. }) && self.eat("from");
        if !inward {
            self.expect("to")?;
        }
        if self.sees("program") || matches!(self.kind(0), Kind::String(_)) {
            return Err(self
                .unsupported("COPY with a file or a program on the server")
                .with_hint("Use STDIN or STDOUT, as psql's \\copy does."));
        }
        if !self.eat("stdin") {
            self.expect("stdout")?;
        }
        self.eat("with");
        let options = if self.sees("(") { self.settings()? } else { self.bare_copy_options()? };
        if self.sees("where") {
            return Err(self.unsupported("COPY ... WHERE"));
        }
        Ok(Copy { subject, inward, options })
    }

    /// The older spelling, without parentheses.
    fn bare_copy_options(&mut self) -> Result<Vec<Setting>> {
        let lists = [
            ("force quote", "force_quote"),
            ("force not null", "force_not_null"),
            ("force null", "force_null"),
        ];
        let mut options = Vec::new();
        loop {
            let (at, word, mut columns) = (self.at(), self.peek(0).to_owned(), Vec::new());
            let (name, value) = match word.as_str() {
                "csv" | "binary" => self.skip(("format", Some(word.clone()))),
                name @ ("header" | "freeze") => self.skip((name, None)),
                name @ ("delimiter" | "null" | "quote" | "escape" | "encoding") => {
                    self.next += 1;
                    self.eat("as");
                    (name, Some(self.string()?))
                }
                _ => match self.choose(&lists) {
                    Some(name) if self.eat("*") => (name, Some("*".into())),
                    Some(name) => {
                        columns = self.list(Self::ident)?;
                        (name, None)
                    }
                    None => return Ok(options),
                },
            };
            options.push(Setting { name: Ident { text: name.into(), at }, value, columns });
        }
    }
}
