//! `ALTER`.

use freshet_types::{Error, Result};

use super::Parser;
use super::ast::{Alter, Alteration, ColumnChange, Define, ObjectKind, Statement};

impl Parser<'_> {
    pub fn alter(&mut self) -> Result<Statement> {
        if let Some(kind) = self.choose(super::define::ROUTINE_KINDS) {
            return Ok(Statement::Define(self.alter_function(kind)?.into()));
        }
        let kind = self.object_kind("ALTER")?;
        self.refuse(&["all in tablespace"])?;
        let (if_exists, name) = (self.eat("if exists"), self.relation_name()?);
        let mut steps = self.list(|parser| {
            let alter =
                Alter { kind, name: name.clone(), if_exists, action: parser.alteration(kind)? };
            Ok(Statement::Define(Define::Alter(alter).into()))
        })?;
        Ok(if steps.len() == 1 { steps.remove(0) } else { Statement::Sequence(steps) })
    }

    fn alteration(&mut self, kind: ObjectKind) -> Result<Alteration> {
        let is_link = matches!(kind, ObjectKind::Source | ObjectKind::Sink | ObjectKind::Model);
        Ok(if self.eat("rename to") {
            Alteration::Rename(self.ident()?)
        } else if self.eat("set schema") {
            Alteration::SetSchema(self.ident()?)
        } else if self.eat("owner to") {
            Alteration::Owner(self.role_name()?)
        } else if kind == ObjectKind::Type {
            return Err(self.unknown_action("ALTER TYPE"));
        } else if kind != ObjectKind::Secret
            && let Some(tune) = self.tune()?
        {
            Alteration::Tune(tune)
        } else if kind == ObjectKind::Sequence {
            Alteration::Sequence(self.sequence_options()?)
        } else if kind == ObjectKind::Secret {
            Alteration::Secret(self.secret_value()?)
        } else if matches!(kind, ObjectKind::Source | ObjectKind::Sink) && self.eat("pause") {
            Alteration::Pause
        } else if matches!(kind, ObjectKind::Source | ObjectKind::Sink) && self.eat("resume") {
            Alteration::Resume
        } else if kind == ObjectKind::Source && self.eat("dismiss all errors") {
            Alteration::Dismiss { place: None }
        } else if kind == ObjectKind::Source && self.eat("dismiss") {
            self.expect("error")?;
            Alteration::Dismiss { place: Some(self.string()?) }
        } else if kind == ObjectKind::Source && self.eat("reload") {
            Alteration::Reload
        } else if self.eat("validate constraint") {
            Alteration::ValidateConstraint(self.ident()?)
        } else if self.eat("alter constraint") {
            let (name, (deferrable, initially_deferred)) = (self.ident()?, self.deferral()?);
            self.refuse(&["no inherit", "not valid"])?;
            Alteration::AlterConstraint { name, deferrable, initially_deferred }
        } else if kind == ObjectKind::Type && self.peek(1) == "attribute" {
            return Err(self.unsupported("altering a composite type"));
        } else if self.eat("rename constraint") {
            let name = self.ident()?;
            self.expect("to")?;
            Alteration::RenameConstraint { name, to: self.ident()? }
        } else if self.eat("rename column") || self.eat("rename") {
            let name = self.ident()?;
            self.expect("to")?;
            Alteration::Column { name, change: ColumnChange::Rename(self.ident()?) }
        } else if self.sees("set (") && self.eat("set") {
            Alteration::SetOptions(if is_link {
                self.link_settings()?
            } else {
                self.storage_options()?
            })
        } else if self.eat("reset watermark") {
            let to = self.after("to", Self::string)?;
            Alteration::ResetWatermark { to }
        } else if self.eat("reset") {
            Alteration::ResetOptions(if is_link { self.settings()? } else { self.reset_options()? })
        } else if matches!(kind, ObjectKind::Table | ObjectKind::Source) && self.eat("add") {
            self.addition()?
        } else if self.eat("drop constraint") {
            let (if_exists, name) = (self.eat("if exists"), self.ident()?);
            Alteration::DropConstraint { name, if_exists, cascade: self.cascade() }
        } else if self.eat("drop column") || self.eat("drop") {
            let (if_exists, name) = (self.eat("if exists"), self.ident()?);
            Alteration::Column {
                name,
                change: ColumnChange::Drop { if_exists, cascade: self.cascade() },
            }
        } else if self.eat("alter column") || self.eat("alter") {
            let (name, change) = (self.ident()?, self.column_change()?);
            if self.sees("set") || self.sees("restart") {
                return Err(
                    self.unsupported("changing several options of an identity in one action")
                );
            }
            Alteration::Column { name, change }
        } else {
            return Err(self.unknown_action(&format!("ALTER {}", kind.noun().to_uppercase())));
        })
    }

    fn addition(&mut self) -> Result<Alteration> {
        let name = self.after("constraint", Self::ident)?;
        let keys = [("primary key using index", true), ("unique using index", false)];
        if let Some(primary) = self.choose(&keys) {
            let index = self.ident()?;
            self.refuse(&["deferrable", "initially deferred"])?;
            return Ok(Alteration::AddKeyFromIndex { name, primary, index });
        }
        if let Some(constraint) = self.constraint(name.clone(), None)? {
            return Ok(Alteration::AddConstraint(constraint));
        }
        if name.is_some() {
            return Err(self.unknown_action("ADD CONSTRAINT"));
        }
        self.eat("column");
        let (if_not_exists, mut constraints) = (self.eat("if not exists"), Vec::new());
        let column = self.column_definition(&mut constraints)?;
        Ok(Alteration::AddColumn { column, constraints, if_not_exists })
    }

    fn column_change(&mut self) -> Result<ColumnChange> {
        Ok(if self.eat("set default") {
            ColumnChange::Default(Some(self.spanned()?))
        } else if self.sees("add generated") && self.eat("add") {
            ColumnChange::AddIdentity(self.generation()?.ok_or_else(|| self.unexpected())?)
        } else if let Some(always) =
            self.choose(&[("set generated always", true), ("set generated by default", false)])
        {
            ColumnChange::SetGenerated { always }
        } else if self.eat("drop identity") {
            ColumnChange::DropIdentity { if_exists: self.eat("if exists") }
        } else if self.sees("restart")
            || matches!(
                self.peek(1),
                "increment" | "start" | "minvalue" | "maxvalue" | "cache" | "cycle" | "no"
            ) && self.eat("set")
        {
            ColumnChange::Sequence(self.sequence_options()?)
        } else if self.eat("drop default") {
            ColumnChange::Default(None)
        } else if let Some(not_null) =
            self.choose(&[("set not null", true), ("drop not null", false)])
        {
            ColumnChange::NotNull(not_null)
        } else if self.eat("type") || self.eat("set data type") {
            let ty = self.type_name()?;
            self.refuse(&["collate"])?;
            ColumnChange::Type {
                ty,
                using: self.after("using", Self::expr)?,
                cascade: self.cascade(),
            }
        } else {
            return Err(self.unknown_action("ALTER COLUMN"));
        })
    }

    fn unknown_action(&self, command: &str) -> Error {
        const ACTIONS: &str = "add alter attach cluster depends detach disable drop enable exclude force \
            inherit no not of options owner rename replica reset restart set validate";
        match ACTIONS.split(' ').any(|word| self.sees(word)) {
            true => self.unsupported(
                format!("{command} ... {} {}", self.source(0), self.source(1)).to_uppercase(),
            ),
            false => self.unexpected(),
        }
    }
}
