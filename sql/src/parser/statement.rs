//! Tells statements apart, and reads the short ones.

use freshet_types::Result;

use super::Parser;
use super::ast::Statement;
use super::tokens::Kind;

const UNSUPPORTED: &[&str] = &[
    "call",
    "checkpoint",
    "close",
    "cluster",
    "comment",
    "deallocate",
    "declare",
    "discard",
    "do",
    "execute",
    "fetch",
    "grant",
    "import",
    "listen",
    "load",
    "lock",
    "move",
    "notify",
    "prepare",
    "reassign",
    "reindex",
    "release",
    "revoke",
    "savepoint",
    "security label",
    "unlisten",
];

impl Parser<'_> {
    pub fn statements(&mut self) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        loop {
            while self.eat(";") {}
            if *self.kind(0) == Kind::End {
                return Ok(statements);
            }
            statements.push(self.nested(Self::statement)?);
            if !self.is_at_end() {
                return Err(self.unexpected());
            }
        }
    }

    fn statement(&mut self) -> Result<Statement> {
        Ok(if self.sees_query() || self.sees_write() || self.sees("(") {
            let with = self.with()?;
            match self.sees_write() {
                true => Statement::Write(self.write(with)?.into()),
                false => Statement::Query(self.query_after(with)?.into()),
            }
        } else if let Some(control) = self.control()? {
            Statement::Control(control)
        } else if self.eat("copy") {
            Statement::Copy(self.copy()?)
        } else if self.eat("create") {
            Statement::Define(self.create()?.into())
        } else if self.eat("alter") {
            self.alter()?
        } else if self.eat("drop") {
            Statement::Define(self.drop()?.into())
        } else if self.eat("truncate") {
            self.eat("table");
            let tables = self.list(Self::relation_name)?;
            // There are no sequences to restart, and no foreign keys to follow.
            let _ = self.eat("restart identity") || self.eat("continue identity");
            self.cascade();
            Statement::Truncate(tables)
        } else if self.eat("refresh materialized view") {
            self.eat("concurrently");
            let view = self.name()?;
            let _ = self.eat("with data") || self.eat("with no data");
            Statement::Refresh(view)
        } else if self.eat("verify materialized view") {
            Statement::Verify(self.name()?)
        } else if self.eat("explain") {
            self.explain()?
        } else if let Some(tag) =
            self.choose(&[("vacuum", "VACUUM"), ("analyze", "ANALYZE"), ("analyse", "ANALYZE")])
        {
            self.maintain(tag)?
        } else {
            self.refuse(UNSUPPORTED)?;
            return Err(self.unexpected());
        })
    }

    fn explain(&mut self) -> Result<Statement> {
        let mut analyze = self.eat("analyze") || self.eat("analyse");
        self.refuse(&["verbose"])?;
        if self.sees("(") && !matches!(self.peek(1), "select" | "with" | "values" | "table" | "(") {
            for option in self.settings()? {
                let value = option.value.as_deref().unwrap_or("on");
                match (option.name.text.as_str(), value) {
                    ("analyze" | "analyse", "on" | "true" | "1") => analyze = true,
                    ("format", "text") | (_, "off" | "false" | "0") => {}
                    (name, _) => return Err(self.unsupported(format!("EXPLAIN option {name}"))),
                }
            }
        }
        if self.eat("materialized view") {
            return Ok(Statement::ExplainView { view: self.name()?, analyze });
        }
        if self.sees_write() || self.sees("create") {
            return Err(self.unsupported(format!("EXPLAIN {}", self.peek(0).to_uppercase())));
        }
        Ok(Statement::Explain { query: self.query()?.into(), analyze })
    }

    /// Merges reclaim space and row counts are always current, so every option asks for what holds.
    fn maintain(&mut self, tag: &'static str) -> Result<Statement> {
        if self.sees("(") {
            self.settings()?;
        }
        while ["full", "freeze", "verbose", "analyze", "analyse"].iter().any(|word| self.eat(word))
        {
        }
        let relation =
            |parser: &mut Self| parser.name().and_then(|n| parser.column_list().and(Ok(n)));
        let relations = if self.is_at_end() { Vec::new() } else { self.list(relation)? };
        Ok(Statement::Maintain { tag, relations })
    }
}
