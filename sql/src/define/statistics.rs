//! `CREATE`, `ALTER` and `DROP STATISTICS`. Nothing is gathered: the object is only recorded.

use std::collections::BTreeMap;

use freshet_expr::Expr;
use freshet_types::{Error, Result, SqlState};

use super::index::derived_name;
use super::{Definer, nothing};
use crate::binder::{Binder, fail};
use crate::catalog::{CatalogChange, Object, Oid, Relation, Statistics, denied};
use crate::parser::ast::{CreateStatistics, Ident, Name, StatisticsChange, StatisticsCommand};
use crate::statement::Definition;

const MAX_PARTS: usize = 8;

impl<'a> Definer<'a> {
    pub(super) fn statistics(
        &mut self,
        command: &'a StatisticsCommand,
    ) -> Result<(&'static str, Definition)> {
        Ok(match command {
            StatisticsCommand::Create(create) => {
                ("CREATE STATISTICS", self.create_statistics(create)?)
            }
            StatisticsCommand::Alter { name, if_exists, change } => {
                let is_comment = matches!(change, StatisticsChange::Comment(_));
                let tag = if is_comment { "COMMENT" } else { "ALTER STATISTICS" };
                (tag, self.alter_statistics(name, *if_exists, change)?)
            }
            StatisticsCommand::Drop { names, if_exists } => {
                ("DROP STATISTICS", self.drop_statistics(names, *if_exists)?)
            }
        })
    }

    fn create_statistics(&mut self, create: &'a CreateStatistics) -> Result<Definition> {
        let old = self.binder.relation(&create.relation)?;
        self.binder.check_changeable(&Object::Relation(old.clone()))?;
        if !old.kind.is_stored() {
            let message = format!("cannot define statistics for relation \"{}\"", old.name);
            return fail(SqlState::WRONG_OBJECT_TYPE, message);
        }
        let mut statistics = Statistics {
            oid: self.oid(),
            schema: old.schema,
            name: String::new(),
            owner: self.binder.context.role,
            kinds: String::new(),
            columns: Vec::new(),
            exprs: Vec::new(),
            target: None,
            comment: None,
        };
        if let Some(name) = &create.name {
            (statistics.schema, statistics.name) =
                (self.creation_schema(name, false)?, name.last().into());
            match self.check_statistics_name(&statistics) {
                Err(error) if create.if_not_exists => {
                    self.notice(error.code(), format!("{}, skipping", error.message()));
                    return Ok(nothing());
                }
                checked => checked?,
            }
        }
        self.add_statistics_parts(&mut statistics, create, old)?;
        statistics.kinds = kinds(&create.kinds, &statistics)?;
        let mut table = Relation::clone(old);
        if create.name.is_none() {
            statistics.name = self.statistics_name(&table, &statistics);
        }
        statistics.columns.sort_unstable();
        table.tuning.statistics.push(statistics);
        self.put(table.into())
    }

    fn add_statistics_parts(
        &mut self,
        statistics: &mut Statistics,
        create: &'a CreateStatistics,
        table: &Relation,
    ) -> Result<()> {
        if create.parts.len() > MAX_PARTS {
            let message = format!("cannot have more than {MAX_PARTS} columns in statistics");
            return fail(SqlState::TOO_MANY_COLUMNS, message);
        }
        let mut seen = Vec::new();
        for part in &create.parts {
            let part = self.row_expr(table, "statistics expressions", part, Binder::settle)?;
            let (ty, is_column) = (part.expr.ty(), matches!(part.expr, Expr::Column(..)));
            if !ty.is_comparable() && (is_column || create.parts.len() > 1) {
                return Err(Error::unsupported(format!("statistics on the type {ty}")));
            }
            if part.sql.objects().next().is_some() {
                return Err(Error::unsupported(
                    "statistics on an expression that names a user's function or type",
                ));
            }
            if seen.contains(&part.expr) {
                return fail(
                    SqlState::DUPLICATE_COLUMN,
                    "duplicate column in statistics definition",
                );
            }
            match part.expr {
                Expr::Column(position, _) => statistics.columns.push(position),
                _ => statistics.exprs.push(part.sql),
            }
            seen.push(part.expr);
        }
        Ok(())
    }

    /// The name that PostgreSQL gives statistics without one.
    pub(super) fn statistics_name(&self, table: &Relation, statistics: &Statistics) -> String {
        let columns = statistics.columns.iter().map(|at| table.attributes[*at].name.as_str());
        let labels: Vec<&str> = columns.chain(statistics.exprs.iter().map(|_| "expr")).collect();
        derived_name(&table.name, &labels.join("_"), "stat", |name| {
            self.catalog.find_statistics(statistics.schema, name).is_none()
                && table.tuning.statistics.iter().all(|other| other.name != name)
        })
    }

    fn check_statistics_name(&self, Statistics { schema, name, .. }: &Statistics) -> Result<()> {
        if self.catalog.find_statistics(*schema, name).is_some() {
            let message = format!("statistics object \"{name}\" already exists");
            return fail(SqlState::DUPLICATE_OBJECT, message);
        }
        Ok(())
    }

    /// `None` if `IF EXISTS` skips it.
    fn owned_statistics(
        &mut self,
        name: &Name,
        if_exists: bool,
    ) -> Result<Option<(&'a Relation, &'a Statistics)>> {
        let catalog = self.catalog;
        let missing = format!("statistics object \"{name}\" does not exist");
        match self.binder.search(name, |schema, name| catalog.find_statistics(schema, name))? {
            Some((_, it)) if !catalog.acts_as(self.binder.context.role, it.owner) => {
                Err(denied(format!("must be owner of statistics object {}", it.name)))
            }
            None if if_exists => {
                self.notice(SqlState::SUCCESSFUL_COMPLETION, format!("{missing}, skipping"));
                Ok(None)
            }
            None => fail(SqlState::UNDEFINED_OBJECT, missing),
            found => Ok(found),
        }
    }

    fn alter_statistics(
        &mut self,
        name: &Name,
        if_exists: bool,
        change: &StatisticsChange,
    ) -> Result<Definition> {
        let Some((table, old)) = self.owned_statistics(name, if_exists)? else {
            return Ok(nothing());
        };
        let mut new = old.clone();
        match change {
            StatisticsChange::Rename(to) => {
                new.name.clone_from(&to.text);
                self.check_statistics_name(&new)?;
            }
            StatisticsChange::Schema(to) => {
                new.schema = self.open_schema(&to.text)?;
                if new.schema != old.schema {
                    self.check_statistics_name(&new)?;
                }
            }
            StatisticsChange::Owner(to) => {
                new.owner = self.binder.role(&to.text)?;
                if !self.catalog.acts_as(self.binder.context.role, new.owner) {
                    return Err(denied(format!("must be able to SET ROLE \"{}\"", to.text)));
                }
            }
            StatisticsChange::Target(target) => new.target = self.statistics_target(*target)?,
            StatisticsChange::Comment(text) => new.comment.clone_from(text),
        }
        let mut table = table.clone();
        for statistics in table.tuning.statistics.iter_mut().filter(|it| it.oid == old.oid) {
            statistics.clone_from(&new);
        }
        self.put(table.into())
    }

    fn drop_statistics(&mut self, names: &[Name], if_exists: bool) -> Result<Definition> {
        let mut tables: BTreeMap<Oid, Relation> = BTreeMap::new();
        for name in names {
            if let Some((table, dropped)) = self.owned_statistics(name, if_exists)? {
                let table = tables.entry(table.oid).or_insert_with(|| table.clone());
                table.tuning.statistics.retain(|statistics| statistics.oid != dropped.oid);
            }
        }
        let changes = tables.into_values().map(|table| CatalogChange::Put(table.into()));
        Ok(Definition::Changes(changes.collect()))
    }
}

/// Without a list, all kinds. One expression alone has none.
fn kinds(listed: &[Ident], statistics: &Statistics) -> Result<String> {
    let is_known = |kind: &&Ident| Statistics::KINDS.iter().any(|(name, _)| *name == kind.text);
    if let Some(unknown) = listed.iter().find(|kind| !is_known(kind)) {
        let message = format!("unrecognized statistics kind \"{}\"", unknown.text);
        return fail(SqlState::SYNTAX_ERROR, message);
    }
    match (statistics.columns.len(), statistics.exprs.len()) {
        (1, 0) => fail(
            SqlState::INVALID_OBJECT_DEFINITION,
            "extended statistics require at least 2 columns",
        ),
        (0, 1) if listed.is_empty() => Ok(String::new()),
        (0, 1) => Err(Error::unsupported("a list of kinds for statistics on one expression")),
        _ => {
            let is_asked =
                |name: &str| listed.is_empty() || listed.iter().any(|it| it.text == name);
            Ok(Statistics::KINDS.iter().filter(|(name, _)| is_asked(name)).map(|it| it.1).collect())
        }
    }
}
