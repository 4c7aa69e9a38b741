//! Creating and altering a table.

use freshet_database::locks::Mode;
use freshet_database::monitor::Work;
use freshet_database::transaction::{check_rule, naming};
use freshet_database::version::Version;
use freshet_engine::Delta;
use freshet_expr::Environment;
use freshet_sql::catalog::{Oid, Relation};
use freshet_sql::statement::TableChange;
use freshet_types::{Error, Result, SqlState};

use super::Definer;
use super::lasting::{Cause, Occasion};
use crate::statements::values;

impl Definer<'_, '_> {
    pub(super) fn change_table(
        &mut self,
        change: &TableChange,
        version: &Version,
        environment: &Environment,
        may_discard: bool,
    ) -> Result<()> {
        let mut table = change.table.clone();
        // A rewrite takes in the transaction's own rows, which then never arrive as changes.
        let takes_own_rows = version
            .catalog
            .get_relation(table.oid)
            .is_some_and(|old| self.context.transaction.has_written(old));
        let converted = table.attributes.iter().enumerate().filter(|(at, _)| {
            change.conversions.as_ref().is_some_and(|it| takes_own_rows || it.contains_key(at))
        });
        let converted: Vec<_> = converted.map(|(_, attribute)| (table.oid, attribute.id)).collect();
        let cause = match change.reset {
            Some(_) => Cause::Watermark,
            None => Cause::Table { converted: &converted },
        };
        let occasion = Occasion { cause, may_discard };
        let grew =
            version.catalog.get_relation(table.oid).is_some_and(|old| old.timing.only_grows());
        if table.timing.only_grows() && !grew && self.context.transaction.has_written(&table) {
            return Err(Error::unsupported(
                "making a table append-only in a transaction that has written to it",
            ));
        }
        if let Some(old) = version.catalog.get_relation(table.oid) {
            self.context.transaction.deferred.check_kept(old, &table)?;
        }
        if table.is_source() {
            self.link_source(&mut table, &version.catalog)?;
        }
        self.context.transaction.lock_object(
            table.oid,
            Mode::Exclusive,
            &self.context.interrupt,
        )?;
        self.context.transaction.change_catalog(&change.before)?;
        // A new column may draw from a sequence that has only just been made.
        let latest = self.context.transaction.latest()?;
        let environment = &Environment {
            host: self.context.environment(&latest, Vec::new())?.host,
            ..environment.clone()
        };
        if let Some((position, value)) = &change.filled {
            table.attributes[*position].missing = values::constant(value, environment)?;
        }
        let old = version.catalog.get_relation(table.oid);
        let rewritten = change.conversions.as_ref().zip(old);
        let rewritten = rewritten.map(|(conversions, old)| {
            self.rewrite(old, &table, conversions, environment, occasion)
        });
        let indexes = rewritten.transpose()?;
        let rekeyed = match old {
            Some(old) if indexes.is_none() && old.indexes[0].id != table.indexes[0].id => {
                let task = self.context.start_task(Work::Rewrite, &table.name);
                Some(self.context.transaction.rekey(old, &table, &task.progress)?)
            }
            _ => None,
        };
        self.put(table.clone(), |definer| {
            match (indexes, rekeyed) {
                (Some(indexes), _) => definer.context.transaction.install_rows(indexes),
                (None, Some(rekeyed)) => {
                    definer.context.transaction.install_rekeyed(&table, rekeyed)
                }
                (None, None) => return Ok(()),
            }
            match &table.indexes[0] {
                own if own.unique => {
                    definer.context.transaction.check_new_index(&table, own, &environment.zone)
                }
                _ => Ok(()),
            }
        })?;
        if let Some((reset, old)) = change.reset.zip(old) {
            self.reset_watermark(old, &table, reset, may_discard)?;
        }
        for position in &change.not_null {
            self.check_not_null(
                &table,
                *position,
                old.is_none_or(|old| *position >= old.attributes.len())
                    && change.conversions.is_none(),
            )?;
        }
        self.context.transaction.change_catalog(&change.after)?;
        for (table, constraint) in &change.validates {
            self.validate(*table, *constraint, environment)?;
        }
        if change.replans || version.catalog.is_read_whole(table.oid) {
            self.replan_dependents(table.oid, occasion)?;
        }
        Ok(())
    }

    fn validate(&mut self, table: Oid, constraint: Oid, environment: &Environment) -> Result<()> {
        let version = self.context.transaction.latest()?;
        let (table, snapshot) = (
            version.catalog.relation(table),
            self.context.transaction.snapshot(&version, [table])?,
        );
        let Some(constraint) = table.constraints.iter().find(|other| other.oid == constraint)
        else {
            return Ok(());
        };
        snapshot.index(table.indexes[0].id).read_while(&table.cells(), |Delta { batch, .. }| {
            self.context.interrupt.check()?;
            if check_rule(constraint, &batch, &environment.context())?.is_some() {
                let message = format!(
                    "check constraint \"{}\" of relation \"{}\" is violated by some row",
                    constraint.name, table.name
                );
                return Err(naming(
                    Error::new(SqlState::CHECK_VIOLATION, message),
                    table,
                    &constraint.name,
                ));
            }
            self.context
                .writer()
                .validate_reference(table.oid, constraint.oid, &batch, environment)
                .and(Ok(true))
        })
    }

    /// In a column that was just added, all rows have one value, so the first rows tell.
    fn check_not_null(
        &mut self,
        table: &Relation,
        position: usize,
        is_uniform: bool,
    ) -> Result<()> {
        let version = self.context.transaction.latest()?;
        let snapshot = self.context.transaction.snapshot(&version, [table.oid])?;
        snapshot.index(table.indexes[0].id).read_while(&[table.cell(position)], |rows| {
            self.context.interrupt.check()?;
            if rows.batch.columns[0].null_count() > 0 {
                let error = contains_nulls(table, position);
                let hint = "Give the column a default, or allow NULL.";
                return Err(if is_uniform { error.with_hint(hint) } else { error });
            }
            Ok(!is_uniform)
        })
    }
}

pub fn contains_nulls(table: &Relation, position: usize) -> Error {
    let column = &table.attributes[position].name;
    let message =
        format!("column \"{column}\" of relation \"{}\" contains null values", table.name);
    Error::new(SqlState::NOT_NULL_VIOLATION, message)
}
