//! `CREATE TABLE`: columns and constraints.

use freshet_types::Result;

use super::ast::{
    ColumnDefinition, Constraint, ConstraintKind, CreateTable, ExprKind, Generation, Ident, Like,
    LikeOption, SequenceOptions, Spanned,
};
use super::{Parser, syntax};
use crate::catalog::{Behaviour, OnCommit, Reaction};

const LIKE_OPTIONS: [(&str, LikeOption); 9] = [
    ("comments", LikeOption::Comments),
    ("compression", LikeOption::Compression),
    ("constraints", LikeOption::Constraints),
    ("defaults", LikeOption::Defaults),
    ("generated", LikeOption::Generated),
    ("identity", LikeOption::Identity),
    ("indexes", LikeOption::Indexes),
    ("statistics", LikeOption::Statistics),
    ("storage", LikeOption::Storage),
];

impl Parser<'_> {
    pub fn create_table(&mut self, temporary: bool, is_unlogged: bool) -> Result<CreateTable> {
        let (if_not_exists, name) = (self.eat("if not exists"), self.name()?);
        let mut labels = Vec::new();
        self.refuse(&["partition of", "of"])?;
        if self.sees("(") && matches!(self.peek(2), "," | ")") {
            labels = self.column_list()?;
        }
        let is_listed = labels.is_empty() && self.eat("(");
        let (columns, likes, constraints) =
            is_listed.then(|| self.table_elements()).transpose()?.unwrap_or_default();
        self.refuse(&["inherits", "partition by"])?;
        let options = self.table_storage()?;
        let on_commit = self.choose(&[
            ("on commit preserve rows", OnCommit::Preserve),
            ("on commit delete rows", OnCommit::DeleteRows),
            ("on commit drop", OnCommit::Drop),
        ]);
        self.after("tablespace", Self::tablespace)?;
        self.refuse(&["as execute"])?;
        let query =
            (!is_listed).then(|| self.expect("as").and_then(|()| self.query())).transpose()?;
        let query = query.map(|query| (query, self.eat("with data") || !self.eat("with no data")));
        Ok(CreateTable {
            name,
            temporary,
            is_unlogged,
            if_not_exists,
            columns,
            likes,
            constraints,
            options,
            on_commit,
            labels,
            query,
        })
    }

    /// Up to the closing parenthesis.
    pub fn table_elements(
        &mut self,
    ) -> Result<(Vec<ColumnDefinition>, Vec<Like>, Vec<Constraint>)> {
        let (mut columns, mut likes, mut constraints) = (Vec::new(), Vec::new(), Vec::new());
        self.list_until(")", |parser| {
            if parser.eat("like") {
                likes.push(parser.like(columns.len())?);
                return Ok(());
            }
            let name = parser.after("constraint", Self::ident)?;
            match parser.constraint(name.clone(), None)? {
                Some(constraint) => constraints.push(constraint),
                None if name.is_some() => return Err(parser.unexpected()),
                None => columns.push(parser.column_definition(&mut constraints)?),
            }
            Ok(())
        })?;
        Ok((columns, likes, constraints))
    }

    fn like(&mut self, position: usize) -> Result<Like> {
        let (relation, mut included) = (self.name()?, Vec::new());
        while let Some(includes) = self.choose(&[("including", true), ("excluding", false)]) {
            let options = match self.choose(&LIKE_OPTIONS) {
                Some(option) => vec![option],
                None => self.expect("all").and(Ok(LIKE_OPTIONS.map(|(_, it)| it).to_vec()))?,
            };
            included.retain(|option| !options.contains(option));
            if includes {
                included.extend(options);
            }
        }
        Ok(Like { relation, position, included })
    }

    pub fn spanned(&mut self) -> Result<Spanned> {
        let (start, expr) = (self.at(), self.expr()?);
        Ok(Spanned { expr, span: start..self.end_of_last() })
    }

    pub fn column_definition(
        &mut self,
        constraints: &mut Vec<Constraint>,
    ) -> Result<ColumnDefinition> {
        let (name, ty) = (self.ident()?, self.type_name()?);
        let (mut not_null, mut generation, mut collation) = (None, None, None);
        let storage = self.column_storage()?;
        loop {
            let (at, constraint_name) = (self.at(), self.after("constraint", Self::ident)?);
            let clash =
                |what: &str| Err(syntax(format!("{what} for column \"{}\"", name.text), at));
            if let Some(declared) = self.choose(&[("not null", true), ("null", false)]) {
                if *not_null.get_or_insert(declared) != declared {
                    return clash("conflicting NULL/NOT NULL declarations");
                }
            } else if let Some(given) = self.generation()? {
                if generation.replace(given).is_some() {
                    return clash("multiple default values specified");
                }
            } else if let Some(name) = self.after("collate", Self::name)? {
                collation = Some(name);
            } else if let Some(constraint) =
                self.constraint(constraint_name.clone(), Some(&name))?
            {
                constraints.push(constraint);
            } else if constraint_name.is_some() {
                return Err(self.unexpected());
            } else {
                return Ok(ColumnDefinition { name, ty, not_null, collation, generation, storage });
            }
        }
    }

    pub fn generation(&mut self) -> Result<Option<Generation>> {
        if self.eat("default") {
            let (is_enclosed, value) = (self.sees("("), self.spanned()?);
            // These words would be ambiguous among a column's constraints.
            if let ExprKind::InList(..) | ExprKind::Between { .. } = value.expr.kind
                && !is_enclosed
            {
                return Err(syntax(
                    "a default with IN or BETWEEN needs parentheses",
                    value.expr.at,
                ));
            }
            return Ok(Some(Generation::Default(value)));
        }
        let Some(always) =
            self.choose(&[("generated always as", true), ("generated by default as", false)])
        else {
            return Ok(None);
        };
        if always && self.sees("(") {
            let value = self.enclosed(Self::spanned)?;
            return self.expect("stored").map(|()| Some(Generation::Stored(value)));
        }
        self.expect("identity")?;
        let options = if self.sees("(") {
            self.enclosed(Self::sequence_options)?
        } else {
            SequenceOptions::default()
        };
        Ok(Some(Generation::Identity { always, options }))
    }

    /// A constraint of the table, or one written on `column`.
    pub fn constraint(
        &mut self,
        name: Option<Ident>,
        column: Option<&Ident>,
    ) -> Result<Option<Constraint>> {
        let columns = |parser: &mut Self| match column {
            Some(column) => Ok(vec![column.clone()]),
            None => parser.enclosed_list(Self::ident),
        };
        self.refuse(&["exclude using", "exclude ("])?;
        let mut kind = if let Some(primary) =
            self.choose(&[("primary key", true), ("unique", false)])
        {
            self.refuse(&["nulls not distinct"])?;
            if column.is_none() {
                self.refuse(&["using index"])?;
            }
            self.eat("nulls distinct");
            let columns = columns(self)?;
            let storage = self.index_storage()?;
            self.after("using index tablespace", Self::tablespace)?;
            self.refuse(&["deferrable", "initially deferred"])?;
            ConstraintKind::Key { primary, columns, storage }
        } else if column.is_none() && name.is_none() && self.eat("watermark for") {
            let column = self.ident()?;
            self.expect("as")?;
            ConstraintKind::Watermark { column, value: self.expr()? }
        } else if self.eat("check") {
            let test = self.enclosed(Self::spanned)?;
            self.refuse(&["no inherit"])?;
            ConstraintKind::Check(test)
        } else if if column.is_some() { self.sees("references") } else { self.eat("foreign key") } {
            let columns = columns(self)?;
            self.expect("references")?;
            let (parent, referenced) = (self.name()?, self.column_list()?);
            ConstraintKind::Foreign { columns, parent, referenced, behaviour: Behaviour::default() }
        } else {
            return Ok(None);
        };
        if let ConstraintKind::Foreign { behaviour, .. } = &mut kind {
            *behaviour = self.behaviour()?;
        }
        while self.eat("not deferrable") || self.eat("initially immediate") {}
        self.refuse(&["no inherit", "not valid no inherit"])?;
        Ok(Some(Constraint { name, kind, is_validated: !self.eat("not valid") }))
    }

    fn behaviour(&mut self) -> Result<Behaviour> {
        self.refuse(&["match partial"])?;
        let mut behaviour = Behaviour {
            match_full: !self.eat("match simple") && self.eat("match full"),
            ..Behaviour::default()
        };
        while let Some(is_delete) = self.choose(&[("on delete", true), ("on update", false)]) {
            let reaction =
                self.choose(&Reaction::ALL.map(|(reaction, words, _)| (words, reaction)));
            let reaction = reaction.ok_or_else(|| self.unexpected())?;
            *if is_delete { &mut behaviour.on_delete } else { &mut behaviour.on_update } = reaction;
            if self.sees("(") {
                return Err(self.unsupported("a list of columns to set in a foreign key's action"));
            }
        }
        (behaviour.deferrable, behaviour.initially_deferred) = self.deferral()?;
        Ok(behaviour)
    }

    /// Whether a foreign key is deferrable, and whether it is initially deferred.
    pub fn deferral(&mut self) -> Result<(bool, bool)> {
        let (at, mut deferrable, mut is_deferred) = (self.at(), None, false);
        loop {
            if let Some(given) = self.choose(&[("deferrable", true), ("not deferrable", false)]) {
                deferrable = Some(given);
            } else if self.eat("initially deferred") {
                is_deferred = true;
            } else if !self.eat("initially immediate") {
                break;
            }
        }
        if is_deferred && deferrable == Some(false) {
            return Err(syntax("constraint declared INITIALLY DEFERRED must be DEFERRABLE", at));
        }
        Ok((deferrable.unwrap_or(is_deferred), is_deferred))
    }
}
