//! `SET` and `RESET` after `ALTER ROLE`, `ALTER DATABASE` and `ALTER SYSTEM`.

use freshet_types::Result;

use super::Parser;
use super::ast::Defaults;
use crate::catalog::Scope;
use crate::statement::{Control, DefaultsEdit};

impl Parser<'_> {
    /// Reads nothing if the statement is another.
    pub fn defaults(&mut self) -> Result<Option<Defaults>> {
        let start = self.next;
        let tag = match self.peek(1) {
            "system" => "ALTER SYSTEM",
            "database" => "ALTER DATABASE",
            _ => "ALTER ROLE",
        };
        let (scope, role, database) = if self.eat("alter system") {
            (Scope::System, None, None)
        } else if self.eat("alter database") {
            (Scope::Database, None, Some(self.ident()?))
        } else if self.eat("alter role") || self.eat("alter user") {
            let role = if self.eat("all") { None } else { Some(self.role_name()?) };
            let database = self.after("in database", Self::ident)?;
            let scope = match (&role, &database) {
                (None, None) => Scope::AllRoles,
                (None, Some(_)) => Scope::Database,
                (Some(_), None) => Scope::Role,
                (Some(_), Some(_)) => Scope::RoleInDatabase,
            };
            (scope, role, database)
        } else {
            return Ok(None);
        };
        if !matches!(self.peek(0), "set" | "reset") || self.sees("set tablespace") {
            if matches!(scope, Scope::Role | Scope::Database) {
                self.next = start;
                return Ok(None);
            }
            return Err(self.unexpected());
        }
        Ok(Some(Defaults { tag, scope, role, database, edit: self.defaults_edit()? }))
    }

    fn defaults_edit(&mut self) -> Result<DefaultsEdit> {
        let start = self.next;
        if self.eat("set")
            && let Ok(name) = self.name()
            && self.eat("from current")
        {
            return Ok(DefaultsEdit::FromCurrent(name.to_string().to_lowercase()));
        }
        self.next = start;
        match self.control()? {
            Some(Control::Set { name, value: Some(value), local: false }) => {
                Ok(DefaultsEdit::Set { name, value })
            }
            Some(Control::Set { name, value: None, local: false } | Control::Reset(Some(name))) => {
                Ok(DefaultsEdit::Reset(name))
            }
            Some(Control::Reset(None)) => Ok(DefaultsEdit::ResetAll),
            _ => {
                self.next = start + 1;
                Err(self.unexpected())
            }
        }
    }
}
