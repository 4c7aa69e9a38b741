//! `INSERT`, `UPDATE`, `DELETE`, `MERGE` and `COPY`.

use freshet_types::{Error, Result, SqlState};

use super::ast::{
    Action, Assignment, Conflict, Copy, CopySubject, Expr, Ident, Insertion, MergeAction,
    MergeClause, Setting, With, Write,
};
use super::tokens::Kind;
use super::{Parser, syntax};

impl Parser<'_> {
    pub fn sees_write(&self) -> bool {
        matches!(self.peek(0), "insert" | "update" | "delete" | "merge")
    }

    pub fn write(&mut self, with: Option<With>) -> Result<Write> {
        let (table, alias, action);
        if self.eat("insert") {
            self.expect("into")?;
            (table, alias) = (self.name()?, self.after("as", Self::ident)?);
            action = Action::Insert {
                insertion: self.insertion()?,
                conflict: self.after("on conflict", Self::conflict)?,
            };
        } else if self.eat("merge") {
            if with.as_ref().is_some_and(|with| with.recursive) {
                return Err(syntax(
                    "WITH RECURSIVE is not supported for MERGE statement",
                    self.at(),
                ));
            }
            self.expect("into")?;
            (table, alias) = (self.relation_name()?, self.target_alias()?);
            action = self.merge()?;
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
        Ok(Write {
            with,
            table,
            alias,
            action,
            returning: self.list_after("returning", Self::target)?,
        })
    }

    fn conflict(&mut self) -> Result<Conflict> {
        let key = self.after("(", |parser| parser.list_until(")", Self::expr))?.unwrap_or_default();
        let (predicate, constraint) =
            (self.after("where", Self::expr)?, self.after("on constraint", Self::ident)?);
        if self.eat("do nothing") {
            return Ok(Conflict { key, predicate, constraint, update: None });
        }
        if key.is_empty() && constraint.is_none() {
            return Err(syntax(
                "ON CONFLICT DO UPDATE requires inference specification or constraint name",
                self.at(),
            ));
        }
        self.expect("do update set")?;
        let update = Some((self.list(Self::assignment)?, self.after("where", Self::expr)?));
        Ok(Conflict { key, predicate, constraint, update })
    }

    fn merge(&mut self) -> Result<Action> {
        self.expect("using")?;
        let source = self.joined()?.into();
        self.expect("on")?;
        let (condition, mut clauses) = (self.expr()?, Vec::new());
        let cases = [
            ("when matched", [true, true]),
            ("when not matched by source", [true, false]),
            ("when not matched by target", [false, true]),
            ("when not matched", [false, true]),
        ];
        while let Some(has) = self.choose(&cases) {
            let condition = self.after("and", Self::expr)?;
            self.expect("then")?;
            let action = match has[0] {
                true if self.eat("update set") => MergeAction::Update(self.list(Self::assignment)?),
                true if self.eat("delete") => MergeAction::Delete,
                false if self.eat("insert") => MergeAction::Insert(self.insertion()?),
                _ => self.expect("do nothing").map(|()| MergeAction::Nothing)?,
            };
            clauses.push(MergeClause { has, condition, action });
        }
        if clauses.is_empty() {
            Err(self.unexpected())
        } else {
            Ok(Action::Merge { source, condition, clauses })
        }
    }

    fn insertion(&mut self) -> Result<Insertion> {
        let is_query =
            matches!(self.peek(1), "select" | "with" | "table" | "(") || self.sees("( values (");
        let is_listed = self.sees("(") && !is_query;
        let columns = if is_listed { self.enclosed_list(Self::assigned)? } else { Vec::new() };
        self.refuse(&["overriding user value"])?;
        let overrides = self.eat("overriding system value");
        let source = match columns.is_empty() && self.eat("default values") {
            true => None,
            false => Some(self.query()?.into()),
        };
        Ok(Insertion { columns, overrides, source })
    }

    fn target_alias(&mut self) -> Result<Option<Ident>> {
        (self.eat("as") || self.sees_ident() && !self.sees("set")).then(|| self.ident()).transpose()
    }

    fn row_filter(&mut self) -> Result<Option<Expr>> {
        self.refuse(&["where current of"])?;
        self.after("where", Self::expr)
    }

    /// A column that a write names.
    fn assigned(&mut self) -> Result<Ident> {
        let column = self.ident()?;
        match self.peek(0) {
            "[" => Err(self.unsupported("assignment to an element")),
            // No column has fields, so this is the name of the table.
            "." => Err(Error::new(
                SqlState::UNDEFINED_COLUMN,
                format!("column \"{}\" does not exist, or has no fields", column.text),
            )
            .with_hint("A column that is assigned cannot be qualified with its table.")
            .with_position(column.at)),
            _ => Ok(column),
        }
    }

    fn assignment(&mut self) -> Result<Assignment> {
        let several = if self.sees("(") { self.enclosed_list(Self::assigned)? } else { Vec::new() };
        let one = several.is_empty().then(|| self.assigned()).transpose()?;
        self.expect("=")?;
        let value = self.expr()?;
        Ok(match one {
            Some(column) => Assignment::One(column, value),
            None => Assignment::Several(several, value),
        })
    }

    pub fn copy(&mut self) -> Result<Copy> {
        let subject = match self.sees("(") {
            true if self.peek(1) == "subscribe" => {
                CopySubject::Subscribe(self.enclosed(Self::subscribe)?.into())
            }
            true if matches!(self.peek(1), "insert" | "update" | "delete" | "merge") => {
                return Err(self.unsupported("COPY of a statement that writes"));
            }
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
            options.push(Setting {
                name: Ident { text: name.into(), at },
                value,
                columns,
                secret: None,
            });
        }
    }
}
