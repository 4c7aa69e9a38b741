//! `ALTER`.

use freshet_types::{Error, Result};

use super::Parser;
use super::ast::{Alter, Alteration, ColumnChange, Constraint, Define, ObjectKind, Statement};

impl Parser<'_> {
    pub fn alter(&mut self) -> Result<Statement> {
        let kind = self.object_kind("ALTER")?;
        let (if_exists, name) = (self.eat("if exists"), self.relation_name()?);
        let mut steps = self.list(|parser| {
            let alter =
                Alter { kind, name: name.clone(), if_exists, action: parser.alteration(kind)? };
            Ok(Statement::Define(Define::Alter(alter).into()))
        })?;
        Ok(if steps.len() == 1 { steps.remove(0) } else { Statement::Sequence(steps) })
    }

    fn alteration(&mut self, kind: ObjectKind) -> Result<Alteration> {
        Ok(if self.eat("rename to") {
            Alteration::Rename(self.ident()?)
        } else if self.eat("set schema") {
            Alteration::SetSchema(self.ident()?)
        } else if self.eat("rename constraint") {
            let name = self.ident()?;
            self.expect("to")?;
            Alteration::RenameConstraint { name, to: self.ident()? }
        } else if kind != ObjectKind::Type && (self.eat("rename column") || self.eat("rename")) {
            let name = self.ident()?;
            self.expect("to")?;
            Alteration::Column { name, change: ColumnChange::Rename(self.ident()?) }
        } else if self.sees("set (") && self.eat("set") {
            Alteration::SetOptions(self.settings()?)
        } else if self.eat("reset") {
            Alteration::ResetOptions(self.settings()?)
        } else if kind == ObjectKind::Table && self.eat("add") {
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
            Alteration::Column { name: self.ident()?, change: self.column_change()? }
        } else {
            return Err(self.unknown_action(&format!("ALTER {}", kind.noun().to_uppercase())));
        })
    }

    fn addition(&mut self) -> Result<Alteration> {
        let name = self.after("constraint", Self::ident)?;
        if let Some(kind) = self.constraint(None)? {
            return Ok(Alteration::AddConstraint(Constraint { name, kind }));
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
            ColumnChange::Default(Some(self.expr()?))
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
        const ACTIONS: &str = "add attach cluster depends detach disable drop enable exclude force \
            inherit no of options owner rename replica reset restart set validate";
        match ACTIONS.split(' ').any(|word| self.sees(word)) {
            true => self.unsupported(
                format!("{command} ... {} {}", self.source(0), self.source(1)).to_uppercase(),
            ),
            false => self.unexpected(),
        }
    }
}
