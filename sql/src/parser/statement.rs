//! Tells statements apart, and reads the short ones.

use freshet_types::Result;

use super::ast::{Define, Statement, Subscribe};
use super::tokens::Kind;
use super::{Parsed, Parser};
use crate::statement::LockMode;

const UNSUPPORTED: &[&str] =
    &["call", "import", "listen", "load", "notify", "reassign", "security label"];

const LOCK_MODES: &[(&str, LockMode)] = &[
    ("in access share mode", LockMode::AccessShare),
    ("in row share mode", LockMode::AccessShare),
    ("in row exclusive mode", LockMode::RowExclusive),
    ("in share update exclusive mode", LockMode::RowExclusive),
    ("in share mode", LockMode::Share),
    ("in share row exclusive mode", LockMode::ShareRowExclusive),
    ("in exclusive mode", LockMode::ShareRowExclusive),
    ("in access exclusive mode", LockMode::AccessExclusive),
];

impl Parser<'_> {
    pub fn statements(&mut self) -> Result<Vec<Parsed>> {
        let mut statements = Vec::new();
        loop {
            while self.eat(";") {}
            if *self.kind(0) == Kind::End {
                return Ok(statements);
            }
            self.start = self.at();
            let statement = self.nested(Self::statement)?;
            let rebuilds = matches!(
                statement,
                Statement::Define(_) | Statement::Sequence(_) | Statement::Refresh(_)
            );
            let discards_state = rebuilds && self.eat("discard state");
            statements.push(Parsed { discards_state, ..*self.wrap(statement) });
            if !self.is_at_end() {
                return Err(self.unexpected());
            }
        }
    }

    pub fn statement(&mut self) -> Result<Statement> {
        Ok(if self.sees_query() || self.sees_write() || self.sees("(") {
            let with = self.with()?;
            match self.sees_write() {
                true => Statement::Write(self.write(with)?.into()),
                false => Statement::Query(self.query_after(with)?.into()),
            }
        } else if let Some(control) = self.control()? {
            Statement::Control(control)
        } else if let Some(defaults) = self.defaults()? {
            Statement::Define(Define::Defaults(defaults).into())
        } else if let Some(define) = self.tuning_statement()? {
            Statement::Define(define.into())
        } else if let Some(access) = self.access()? {
            Statement::Define(Define::Access(access).into())
        } else if let Some(restore) = self.restore()? {
            Statement::Define(Define::Restore(restore).into())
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
            let restarts = !self.eat("continue identity") && self.eat("restart identity");
            Statement::Truncate { tables, restarts, cascade: self.cascade() }
        } else if self.eat("lock table") || self.eat("lock") {
            let (relations, mode) = (self.list(Self::relation_name)?, self.choose(LOCK_MODES));
            Statement::Lock {
                relations,
                mode: mode.unwrap_or(LockMode::AccessExclusive),
                nowait: self.eat("nowait"),
            }
        } else if self.sees("subscribe") {
            Statement::Subscribe(self.subscribe()?.into())
        } else if self.eat("comment on") {
            Statement::Define(self.comment()?.into())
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
        } else if self.sees("do") {
            return Err(self.unsupported("DO, like the language plpgsql,"));
        } else {
            self.refuse(UNSUPPORTED)?;
            return Err(self.unexpected());
        })
    }

    pub fn subscribe(&mut self) -> Result<Subscribe> {
        self.expect("subscribe")?;
        self.eat("to");
        let (relation, after) = (self.name()?, self.after("after", Self::expr)?);
        let options = self.after("with", Self::settings)?.unwrap_or_default();
        let after = if after.is_some() { after } else { self.after("after", Self::expr)? };
        Ok(Subscribe { relation, options, after })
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
