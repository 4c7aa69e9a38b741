//! `CREATE SOURCE`, `CREATE SINK`, `CREATE MODEL` and `CREATE SECRET`.

use freshet_types::Result;

use super::ast::{CreateTable, Define, Setting};
use super::{Parser, syntax};

impl Parser<'_> {
    pub fn create_source(&mut self) -> Result<Define> {
        let (if_not_exists, name) = (self.eat("if not exists"), self.name()?);
        let (columns, likes, constraints) =
            self.after("(", Self::table_elements)?.unwrap_or_default();
        if !likes.is_empty() {
            return Err(self.unsupported("LIKE in a source"));
        }
        self.expect("with")?;
        let options = self.link_settings()?;
        Ok(Define::Source(CreateTable {
            name,
            if_not_exists,
            columns,
            constraints,
            options,
            likes,
            temporary: false,
            is_unlogged: false,
            on_commit: None,
            labels: Vec::new(),
            query: None,
        }))
    }

    pub fn create_sink(&mut self) -> Result<Define> {
        let (if_not_exists, name) = (self.eat("if not exists"), self.name()?);
        self.expect("from")?;
        let relation = self.name()?;
        self.expect("with")?;
        Ok(Define::Sink { name, if_not_exists, relation, options: self.link_settings()? })
    }

    pub fn create_model(&mut self) -> Result<Define> {
        let (if_not_exists, name) = (self.eat("if not exists"), self.name()?);
        self.expect("with")?;
        Ok(Define::Model { name, if_not_exists, options: self.link_settings()? })
    }

    pub fn create_secret(&mut self) -> Result<Define> {
        let (if_not_exists, name) = (self.eat("if not exists"), self.name()?);
        Ok(Define::Secret { name, if_not_exists, value: self.secret_value()? })
    }

    /// `AS '...'`. Its errors quote nothing.
    pub fn secret_value(&mut self) -> Result<String> {
        let value =
            self.expect("as").and_then(|()| self.string()).ok().filter(|_| self.is_at_end());
        value.ok_or_else(|| syntax("syntax error: a secret is AS and one quoted string", self.at()))
    }

    /// `(name = value, name = SECRET secret, ...)`.
    pub fn link_settings(&mut self) -> Result<Vec<Setting>> {
        self.enclosed_list(|parser| {
            let name = parser.label()?;
            parser.eat("=");
            let is_secret = !matches!(parser.peek(1), "," | ")") && parser.eat("secret");
            let secret = is_secret.then(|| parser.name()).transpose()?;
            let has_value = !is_secret && !matches!(parser.peek(0), "," | ")");
            let value = has_value.then(|| parser.setting_value()).transpose()?;
            Ok(Setting { name, value, columns: Vec::new(), secret })
        })
    }
}
