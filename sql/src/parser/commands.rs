//! The statements that background jobs run, made from the catalog's objects and not from text.

use freshet_expr::quote_literal;
use freshet_types::{Result, Type};

use super::ast::{
    Action, Alter, Alteration, ColumnChange, ColumnDefinition, Define, ExprKind, Generation, Ident,
    Name, ObjectKind, Spanned, Statement, TypeName, Write,
};
use super::{Parsed, Parser, parse_part};
use crate::Catalog;
use crate::catalog::Relation;

/// A change to a source's columns, which follows one upstream.
pub enum ColumnEdit<'a> {
    Add { name: &'a str, ty: Type, default: Option<&'a str> },
    Widen { name: &'a str, ty: Type },
    Drop { name: &'a str },
}

impl Parsed {
    /// `REFRESH MATERIALIZED VIEW`.
    pub fn refresh(view: &Relation, catalog: &Catalog) -> Self {
        let name = name_of(view, catalog);
        Self::command(format!("refilling {name}"), Statement::Refresh(name))
    }

    /// Deletes the rows whose `column` is at most the value that `cutoff` spells.
    pub fn expire(table: &Relation, column: &str, cutoff: String, catalog: &Catalog) -> Self {
        let (column, cutoff) = (ExprKind::Column(vec![column.into()]), ExprKind::String(cutoff));
        let filter = ExprKind::Infix("<=".into(), column.at(0).into(), cutoff.at(0).into());
        let action = Action::Delete { using: Vec::new(), filter: Some(filter.at(0)) };
        let table = name_of(table, catalog);
        let title = format!("expiring rows of {table}");
        let write = Write { with: None, table, alias: None, action, returning: Vec::new() };
        Self::command(title, Statement::Write(write.into()))
    }

    /// `ALTER SOURCE`, with one step for each edit.
    pub fn evolve(source: &Relation, edits: Vec<ColumnEdit>, catalog: &Catalog) -> Result<Self> {
        let name = name_of(source, catalog);
        let mut command =
            Self::command(format!("evolving {name}"), Statement::Sequence(Vec::new()));
        // The catalog stores a default as SQL, which the binder takes from the statement's text.
        let (mut text, mut steps) = (command.text.to_string(), Vec::new());
        for edit in edits {
            let action = match edit {
                ColumnEdit::Add { name, ty, default } => {
                    let generation = default.map(|value| {
                        let start = text.len();
                        text += &quote_literal(value);
                        let expr = ExprKind::String(value.into()).at(start);
                        Generation::Default(Spanned { expr, span: start..text.len() })
                    });
                    addition(name, &ty, generation)?
                }
                ColumnEdit::Widen { name, ty } => {
                    let ty = type_name(&ty)?;
                    let change = ColumnChange::Type { ty, using: None, cascade: true };
                    Alteration::Column { name: ident(name), change }
                }
                ColumnEdit::Drop { name } => {
                    let change = ColumnChange::Drop { if_exists: false, cascade: false };
                    Alteration::Column { name: ident(name), change }
                }
            };
            let kind = ObjectKind::Source;
            let alter = Alter { kind, name: name.clone(), if_exists: false, action };
            steps.push(Statement::Define(Define::Alter(alter).into()));
        }
        (command.text, command.statement) = (text.into(), Statement::Sequence(steps));
        Ok(command)
    }

    /// `title` is what `pg_stat_activity` shows.
    fn command(title: String, statement: Statement) -> Self {
        Self { statement, span: 0..title.len(), text: title.into(), discards_state: false }
    }
}

fn addition(name: &str, ty: &Type, generation: Option<Generation>) -> Result<Alteration> {
    let column = ColumnDefinition {
        name: ident(name),
        ty: type_name(ty)?,
        not_null: None,
        collation: None,
        generation,
        storage: Vec::new(),
    };
    Ok(Alteration::AddColumn { column, constraints: Vec::new(), if_not_exists: false })
}

fn name_of(relation: &Relation, catalog: &Catalog) -> Name {
    let schema = catalog.object(relation.schema).expect("a relation has a schema");
    Name { parts: vec![schema.name().into(), relation.name.clone()], at: 0 }
}

fn ident(name: &str) -> Ident {
    Ident { text: name.into(), at: 0 }
}

fn type_name(ty: &Type) -> Result<TypeName> {
    parse_part(&format!("{ty:#}"), Parser::type_name)
}
