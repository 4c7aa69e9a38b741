//! The statements that only a dump needs: those about the one database, and `DROP RULE`.

use freshet_types::Result;

use super::Parser;
use super::ast::{Restore, Setting};

impl Parser<'_> {
    /// Reads nothing if the statement is another.
    pub fn restore(&mut self) -> Result<Option<Restore>> {
        if self.eat("create database") {
            let (name, mut options) = (self.ident()?, Vec::new());
            self.eat("with");
            while !self.is_at_end() {
                self.refuse(&["connection limit"])?;
                let name = self.label()?;
                self.eat("=");
                let value = Some(self.setting_value()?);
                options.push(Setting { name, value, columns: Vec::new(), secret: None });
            }
            return Ok(Some(Restore::CreateDatabase { name, options }));
        }
        if self.eat("drop database") {
            let (if_exists, name) = (self.eat("if exists"), self.ident()?);
            if !self.is_at_end() {
                return Err(self.unsupported("DROP DATABASE with options"));
            }
            return Ok(Some(Restore::DropDatabase { name, if_exists }));
        }
        if self.peek(3) == "owner" && self.eat("alter database") {
            let name = self.ident()?;
            self.expect("owner to")?;
            return Ok(Some(Restore::DatabaseOwner { name, owner: self.role_name()? }));
        }
        if self.eat("drop rule") {
            let (if_exists, name) = (self.eat("if exists"), self.ident()?);
            self.expect("on")?;
            let (table, cascade) = (self.name()?, self.cascade());
            return Ok(Some(Restore::DropRule { name, table, if_exists, cascade }));
        }
        Ok(None)
    }
}
