//! Roles, `GRANT` and `REVOKE`.

use freshet_types::Result;

use super::Parser;
use super::ast::{Access, Ident, ObjectKind, RoleOptions, Securables};
use crate::catalog::Privilege;

impl Parser<'_> {
    pub fn access(&mut self) -> Result<Option<Access>> {
        let creations = [("create role", false), ("create group", false), ("create user", true)];
        Ok(Some(if let Some(login) = self.choose(&creations) {
            let (name, mut options) = (self.ident()?, self.role_options()?);
            options.login.get_or_insert(login);
            Access::CreateRole { name, options }
        } else if self.eat("alter role") || self.eat("alter user") {
            Access::AlterRole { name: self.role_name()?, options: self.role_options()? }
        } else if (self.peek(3) == "connection"
            || [self.peek(3), self.peek(4)] == ["with", "connection"])
            && self.eat("alter database")
        {
            let name = self.ident()?;
            self.eat("with");
            self.expect("connection limit")?;
            self.eat("=");
            Access::DatabaseLimit { name, limit: self.integer()? }
        } else if self.eat("drop role") || self.eat("drop user") || self.eat("drop group") {
            Access::DropRoles { if_exists: self.eat("if exists"), names: self.list(Self::ident)? }
        } else if let Some(grants) = self.choose(&[("grant", true), ("revoke", false)]) {
            self.grant(grants)?
        } else {
            return Ok(None);
        }))
    }

    /// `CURRENT_USER` and its kin are given as the empty name.
    pub fn role_name(&mut self) -> Result<Ident> {
        match self.peek(0) {
            "current_user" | "current_role" | "session_user" => {
                Ok(self.skip(Ident { text: String::new(), at: self.at() }))
            }
            _ => self.ident(),
        }
    }

    fn role_options(&mut self) -> Result<RoleOptions> {
        let mut options =
            RoleOptions { rename: self.after("rename to", Self::ident)?, ..RoleOptions::default() };
        self.eat("with");
        while !self.is_at_end() {
            // Every role is like this.
            let given = ["inherit", "nocreatedb", "nocreaterole", "noreplication", "nobypassrls"];
            if let Some(is) = self.choose(&[("superuser", true), ("nosuperuser", false)]) {
                options.superuser = Some(is);
            } else if let Some(can) = self.choose(&[("login", true), ("nologin", false)]) {
                options.login = Some(can);
            } else if self.eat("password") || self.eat("encrypted password") {
                options.password = Some(if self.eat("null") { None } else { Some(self.string()?) });
            } else if self.eat("connection limit") {
                options.connection_limit = Some(self.integer()?);
            } else if self.eat("in role") {
                options.member_of = self.list(Self::role_name)?;
            } else if options.superuser == Some(true) && self.eat("createrole") {
                // Every superuser may, and pg_dumpall says so.
            } else if !given.iter().any(|option| self.eat(option)) {
                self.refuse(&[
                    "createdb",
                    "createrole",
                    "noinherit",
                    "replication",
                    "bypassrls",
                    "valid until",
                    "role",
                    "admin",
                ])?;
                // What stands here may be a password, so it is not repeated.
                return Err(super::syntax("syntax error in the options of a role", self.at()));
            }
        }
        Ok(options)
    }

    fn grant(&mut self, grants: bool) -> Result<Access> {
        self.refuse(&[
            "grant option for",
            "admin option for",
            "inherit option for",
            "set option for",
        ])?;
        let all = self.eat("all privileges") || self.eat("all");
        let words = if all { Vec::new() } else { self.list(Self::label)? };
        if self.sees("(") {
            return Err(self.unsupported("a privilege on columns"));
        }
        let on = self.after("on", Self::securables)?;
        self.expect(if grants { "to" } else { "from" })?;
        let grantees = self.list(|parser| {
            parser.eat("group");
            parser.role_name()
        })?;
        // Every member inherits, and pg_dumpall says so.
        let _ = on.is_none() && grants && self.eat("with inherit true");
        let grantor = if on.is_none() { self.after("granted by", Self::role_name)? } else { None };
        self.refuse(&[
            "with grant option",
            "with admin",
            "with inherit",
            "with set",
            "granted by",
        ])?;
        self.cascade();
        let Some(on) = on else {
            return Ok(Access::Membership { grants, roles: words, members: grantees, grantor });
        };
        let privilege = |word: &Ident| {
            Privilege::named(&word.text).ok_or_else(|| {
                super::syntax(format!("unrecognized privilege type \"{}\"", word.text), word.at)
            })
        };
        let privileges = match on {
            // Whoever may log in may connect, and make temporary tables.
            Securables::Database
                if grants
                    && !all
                    && words
                        .iter()
                        .all(|word| ["connect", "temp", "temporary"].contains(&&*word.text)) =>
            {
                Vec::new()
            }
            Securables::Database => {
                return Err(self.unsupported(
                    "a privilege on the database, other than granting CONNECT or TEMPORARY,",
                ));
            }
            _ => words.iter().map(privilege).collect::<Result<_>>()?,
        };
        Ok(Access::Privileges { grants, privileges, on, grantees })
    }

    fn securables(&mut self) -> Result<Securables> {
        let all = [
            ("all tables in schema", ObjectKind::Table),
            ("all sequences in schema", ObjectKind::Sequence),
        ];
        if let Some(kind) = self.choose(&all) {
            return Ok(Securables::Within(kind, self.list(Self::name)?));
        }
        if self.eat("database") {
            return self.name().map(|_| Securables::Database);
        }
        self.refuse(&[
            "all",
            "function",
            "procedure",
            "routine",
            "language",
            "type",
            "tablespace",
        ])?;
        if !matches!(self.peek(1), "to" | "from" | "," | ".") {
            self.refuse(&["domain", "foreign", "large object", "parameter"])?;
        }
        let kinds = [
            ("table", ObjectKind::Table),
            ("sequence", ObjectKind::Sequence),
            ("schema", ObjectKind::Schema),
        ];
        if !matches!(self.peek(1), "to" | "from" | "," | ".") && self.eat("model") {
            return Ok(Securables::Named(ObjectKind::Model, self.list(Self::name)?));
        }
        Ok(Securables::Named(
            self.choose(&kinds).unwrap_or(ObjectKind::Table),
            self.list(Self::name)?,
        ))
    }
}
