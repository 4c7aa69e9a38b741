//! Statements about the session, its transaction, its cursors and its prepared statements.

use freshet_expr::quote_identifier;
use freshet_types::{Error, Result, SqlState};

use super::ast::{Body, ExprKind, Query, Statement};
use super::tokens::Kind;
use super::{Parsed, Parser};
use crate::statement::Control;

/// Settings that have a spelling of their own.
const SPELLED_OUT: &[(&str, &str)] = &[
    ("time zone", "timezone"),
    ("transaction isolation level", "transaction_isolation"),
    ("session authorization", "session_authorization"),
    ("xml option", "xmloption"),
];

const MODES: &[(&str, (&str, &str))] = &[
    ("isolation level read uncommitted", ("transaction_isolation", "read uncommitted")),
    ("isolation level read committed", ("transaction_isolation", "read committed")),
    ("isolation level repeatable read", ("transaction_isolation", "repeatable read")),
    ("isolation level serializable", ("transaction_isolation", "serializable")),
    ("read only", ("transaction_read_only", "on")),
    ("read write", ("transaction_read_only", "off")),
    ("deferrable", ("transaction_deferrable", "on")),
    ("not deferrable", ("transaction_deferrable", "off")),
];

impl Parser<'_> {
    pub fn control(&mut self) -> Result<Option<Control>> {
        self.refuse(&["commit prepared", "rollback prepared", "prepare transaction"])?;
        let starts = [("begin", "BEGIN"), ("start transaction", "START TRANSACTION")];
        let ends = [("commit", true), ("end", true), ("rollback", false), ("abort", false)];
        let discards = [
            ("discard all", "DISCARD ALL"),
            ("discard plans", "DISCARD PLANS"),
            ("discard sequences", "DISCARD SEQUENCES"),
            ("discard temp", "DISCARD TEMP"),
            ("discard temporary", "DISCARD TEMP"),
        ];
        Ok(Some(if let Some(tag) = self.choose(&starts) {
            let _ = self.eat("work") || self.eat("transaction");
            Control::Begin { tag, modes: self.transaction_modes() }
        } else if let Some(commits) = self.choose(&ends) {
            let _ = self.eat("work") || self.eat("transaction");
            match !commits && self.eat("to") {
                true => Control::RollbackTo(self.savepoint()?),
                false => Control::End {
                    commits,
                    chains: !self.eat("and no chain") && self.eat("and chain"),
                },
            }
        } else if self.eat("savepoint") {
            Control::Savepoint(self.ident()?.text)
        } else if self.eat("release") {
            Control::Release(self.savepoint()?)
        } else if self.eat("set") {
            self.set()?
        } else if self.eat("show") {
            Control::Show(self.all_or(Self::setting_name)?)
        } else if self.eat("reset") {
            Control::Reset(self.all_or(Self::setting_name)?)
        } else if let Some(tag) = self.choose(&discards) {
            Control::Discard(tag)
        } else if self.eat("unlisten") {
            let _ = self.eat("*") || self.ident().map(|_| true)?;
            Control::Unlisten
        } else if self.eat("checkpoint") {
            Control::Checkpoint
        } else {
            return self.named_statement();
        }))
    }

    fn savepoint(&mut self) -> Result<String> {
        self.eat("savepoint");
        Ok(self.ident()?.text)
    }

    fn transaction_modes(&mut self) -> Vec<(&'static str, &'static str)> {
        std::iter::from_fn(|| self.choose(MODES).inspect(|_| _ = self.eat(","))).collect()
    }

    fn all_or(&mut self, name: impl FnOnce(&mut Self) -> Result<String>) -> Result<Option<String>> {
        if self.eat("all") { Ok(None) } else { name(self).map(Some) }
    }

    fn setting_name(&mut self) -> Result<String> {
        match self.choose(SPELLED_OUT) {
            Some(name) => Ok(name.into()),
            None => Ok(self.name()?.to_string().to_lowercase()),
        }
    }

    fn set(&mut self) -> Result<Control> {
        if let Some(snapshot) = self.after("transaction snapshot", Self::string)? {
            return Ok(Control::Snapshot(snapshot));
        }
        let scopes = [
            ("transaction", false),
            ("local transaction", false),
            ("session characteristics as transaction", true),
        ];
        if let Some(as_defaults) = self.choose(&scopes) {
            return Ok(Control::Modes { modes: self.transaction_modes(), as_defaults });
        }
        if self.eat("constraints") {
            let names = if self.eat("all") {
                Vec::new()
            } else {
                self.list(|parser| {
                    let mut name = parser.name()?;
                    let own = name.parts.pop().expect("a name has a part");
                    Ok((name.parts.pop(), own))
                })?
            };
            let deferred = self
                .choose(&[("deferred", true), ("immediate", false)])
                .ok_or_else(|| self.unexpected())?;
            return Ok(Control::Constraints { names, deferred });
        }
        let local =
            !self.sees("session authorization") && !self.eat("session") && self.eat("local");
        let bare = [("schema", "search_path"), ("names", "client_encoding"), ("role", "role")];
        let name = match self.choose(&bare).or_else(|| self.choose(SPELLED_OUT)) {
            Some(name) => {
                let _ = self.eat("=") || self.eat("to");
                name.to_owned()
            }
            None => {
                let name = self.setting_name()?;
                if !self.eat("=") {
                    self.expect("to")?;
                }
                name
            }
        };
        if self.eat("default") || name == "timezone" && self.eat("local") {
            return Ok(Control::Set { name, value: None, local });
        }
        if name == "timezone" && self.sees("interval") {
            return Ok(Control::Set { name, value: Some(self.zone_interval()?), local });
        }
        let mut items = self.list(Self::setting_value)?;
        if name == "search_path" {
            items.iter_mut().for_each(|item| *item = quote_identifier(item).into_owned());
        }
        Ok(Control::Set { name, value: Some(items.join(", ")), local })
    }

    /// Prepared statements and cursors.
    fn named_statement(&mut self) -> Result<Option<Control>> {
        let (at, name) = (self.at(), |parser: &mut Self| Ok(parser.ident()?.text));
        Ok(Some(if self.eat("prepare") {
            let name = name(self)?;
            let typed = |parser: &mut Self| {
                Ok(ExprKind::Cast(ExprKind::Null.at(at).into(), parser.type_name()?.into()).at(at))
            };
            let types =
                self.after("(", |parser| parser.list_until(")", typed))?.unwrap_or_default();
            let types =
                self.wrap(Statement::Query(Query::new(Body::Values(vec![types]), at).into()));
            self.expect("as")?;
            Control::Prepare { name, types, statement: self.inner_statement()? }
        } else if self.eat("execute") {
            let name = name(self)?;
            let arguments =
                self.after("(", |parser| parser.list_until(")", Self::expr))?.unwrap_or_default();
            Control::Execute { name, arguments: self.wrap(Statement::Arguments(arguments)) }
        } else if self.eat("deallocate prepare") || self.eat("deallocate") {
            Control::Deallocate(self.all_or(name)?)
        } else if self.eat("declare") {
            let name = name(self)?;
            while self.eat("insensitive") || self.eat("asensitive") || self.eat("no scroll") {}
            self.refuse(&["binary", "scroll"])?;
            self.expect("cursor")?;
            let holds = !self.eat("without hold") && self.eat("with hold");
            self.expect("for")?;
            if self.sees_write() {
                return Err(self.unexpected());
            }
            let mut query = self.inner_statement()?;
            if let Statement::Query(query) = &mut query.statement
                && let Some(locking) = &mut query.locking
            {
                locking.of_cursor = true;
            }
            Control::Declare { name, holds, query }
        } else if let Some(gives_rows) = self.choose(&[("fetch", true), ("move", false)]) {
            let count = self.fetch_count()?;
            let _ = self.eat("from") || self.eat("in");
            Control::Fetch { name: name(self)?, count, gives_rows }
        } else if self.eat("close") {
            Control::Close(self.all_or(name)?)
        } else {
            return Ok(None);
        }))
    }

    fn inner_statement(&mut self) -> Result<Box<Parsed>> {
        if !self.sees_query() && !self.sees_write() && !self.sees("(") && !self.sees("subscribe") {
            return Err(self.unexpected());
        }
        self.statement().map(|statement| self.wrap(statement))
    }

    fn fetch_count(&mut self) -> Result<u64> {
        let _ = self.eat("next") || self.eat("forward");
        if matches!(self.peek(0), "prior" | "backward" | "-") {
            return Err(Error::new(
                SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE,
                "cursor can only scan forward",
            ));
        }
        if !matches!(self.kind(1), Kind::End) && self.peek(1) != ";" {
            self.refuse(&["first", "last", "absolute", "relative"])?;
        }
        match self.kind(0) {
            Kind::Number => Ok(self.integer()?.unsigned_abs()),
            _ => Ok(if self.eat("all") { u64::MAX } else { 1 }),
        }
    }
}
