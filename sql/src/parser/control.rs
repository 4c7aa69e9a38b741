//! Statements about the session and its transaction.

use freshet_expr::quote_identifier;
use freshet_types::Result;

use super::Parser;
use crate::statement::Control;

/// Settings that have a spelling of their own.
const SPELLED_OUT: &[(&str, &str)] = &[
    ("time zone", "timezone"),
    ("transaction isolation level", "transaction_isolation"),
    ("session authorization", "session_authorization"),
];

impl Parser<'_> {
    pub fn control(&mut self) -> Result<Option<Control>> {
        self.refuse(&["commit prepared", "rollback prepared"])?;
        let starts = [("begin", "BEGIN"), ("start transaction", "START TRANSACTION")];
        let ends = [("commit", true), ("end", true), ("rollback", false), ("abort", false)];
        Ok(Some(if let Some(tag) = self.choose(&starts) {
            let _ = self.eat("work") || self.eat("transaction");
            Control::Begin { tag, read_only: self.transaction_modes()? }
        } else if let Some(commit) = self.choose(&ends) {
            let _ = self.eat("work") || self.eat("transaction");
            if self.sees("to") {
                return Err(self.unsupported("ROLLBACK TO SAVEPOINT"));
            }
            self.refuse(&["and chain"])?;
            self.eat("and no chain");
            if commit { Control::Commit } else { Control::Rollback }
        } else if self.eat("set") {
            self.set()?
        } else if self.eat("show") {
            Control::Show(self.setting_or_all()?)
        } else if self.eat("reset") {
            Control::Reset(self.setting_or_all()?)
        } else {
            return Ok(None);
        }))
    }

    /// Tells whether the transaction is read-only.
    fn transaction_modes(&mut self) -> Result<bool> {
        let mut read_only = false;
        while !self.is_at_end() {
            self.refuse(&["isolation level repeatable read", "isolation level serializable"])?;
            match self.choose(&[("read only", true), ("read write", false)]) {
                Some(mode) => read_only = mode,
                None if self.eat("isolation level read uncommitted") => {}
                None => self.expect("isolation level read committed")?,
            }
            self.eat(",");
        }
        Ok(read_only)
    }

    fn setting_or_all(&mut self) -> Result<Option<String>> {
        if self.eat("all") { Ok(None) } else { self.setting_name().map(Some) }
    }

    fn setting_name(&mut self) -> Result<String> {
        match self.choose(SPELLED_OUT) {
            Some(name) => Ok(name.into()),
            None => Ok(self.name()?.to_string().to_lowercase()),
        }
    }

    fn set(&mut self) -> Result<Control> {
        let others = [
            "transaction",
            "session characteristics",
            "session authorization",
            "role",
            "constraints",
        ];
        if let Some(other) = others.iter().find(|other| self.sees(other)) {
            return Err(self.unsupported(format!("SET {}", other.to_uppercase())));
        }
        let local = !self.eat("session") && self.eat("local");
        let bare =
            [("time zone", "timezone"), ("schema", "search_path"), ("names", "client_encoding")];
        let name = match self.choose(&bare) {
            Some(name) => name.to_owned(),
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
        let mut items = self.list(Self::setting_value)?;
        if name == "search_path" {
            items.iter_mut().for_each(|item| *item = quote_identifier(item).into_owned());
        }
        Ok(Control::Set { name, value: Some(items.join(", ")), local })
    }
}
