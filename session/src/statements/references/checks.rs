//! The check that no child has a key that its parent lacks, and when it is made.

use arrow::array::Array;
use foldhash::HashMap;
use freshet_database::keys;
use freshet_database::locks::KeyLock;
use freshet_database::transaction::{Deferred, KeyCheck, describe_key};
use freshet_expr::{Environment, Expr};
use freshet_sql::Catalog;
use freshet_sql::catalog::Oid;
use freshet_types::{Batch, Error, Result, SqlState};

use super::reference::{Reference, changed, converted};
use crate::statements::write::{Writer, kept};

fn defers(deferred: &Deferred, reference: &Reference) -> bool {
    let asked = deferred.named.get(&reference.constraint.oid).copied().or(deferred.all);
    reference.key.behaviour.deferrable
        && asked.unwrap_or(reference.key.behaviour.initially_deferred)
}

impl Reference {
    pub(super) fn check(&self, keys: Batch, is_lost: bool) -> KeyCheck {
        let (child, constraint) = (self.child.oid, self.constraint.oid);
        KeyCheck { child, constraint, keys, types: self.types(), is_lost }
    }
}

impl Writer<'_, '_> {
    /// Checks rows that were there before the constraint.
    pub(in crate::statements) fn validate_reference(
        &mut self,
        child: Oid,
        constraint: Oid,
        rows: &Batch,
        environment: &Environment,
    ) -> Result<()> {
        let Some(reference) = self.lock_reference(child, constraint)? else { return Ok(()) };
        let checks = gained(&reference, None, rows, environment)?;
        self.run_checks(Vec::from_iter(checks), true, environment)
    }

    /// Runs the deferred checks that are due: at a commit, all of them.
    pub(crate) fn check_deferred(&mut self, all: bool) -> Result<()> {
        let checks = std::mem::take(&mut self.context.transaction.deferred.checks);
        if checks.is_empty() {
            return Ok(());
        }
        let version = self.context.transaction.latest()?;
        self.run_checks(checks, all, &self.context.environment(&version, Vec::new())?)
    }

    /// `SET CONSTRAINTS`. No names mean all.
    pub(crate) fn defer(
        &mut self,
        names: &[(Option<String>, String)],
        deferred: bool,
    ) -> Result<()> {
        let catalog = &self.context.transaction.latest()?.catalog;
        if names.is_empty() {
            let settings = &mut self.context.transaction.deferred;
            (settings.all, settings.named) = (Some(deferred), HashMap::default());
        }
        for (schema, name) in names {
            let schemas = self.schemas(schema.as_deref(), catalog)?.into_iter();
            let mut found = schemas.map(|schema| constraints_named(catalog, schema, name));
            let Some(named) = found.find(|named| !named.is_empty()) else {
                let message = format!("constraint \"{name}\" does not exist");
                return Err(Error::new(SqlState::UNDEFINED_OBJECT, message));
            };
            if deferred && named.iter().any(|(_, is_deferrable)| !is_deferrable) {
                let message = format!("constraint \"{name}\" is not deferrable");
                return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message));
            }
            self.context
                .transaction
                .deferred
                .named
                .extend(named.iter().map(|(oid, _)| (*oid, deferred)));
        }
        self.check_deferred(false)
    }

    /// Where to look for a name, in order.
    fn schemas(&self, qualifier: Option<&str>, catalog: &Catalog) -> Result<Vec<Oid>> {
        let temporary = catalog.find_schema(&self.context.session.temporary_schema).into_iter();
        match qualifier {
            None => Ok(catalog.searched_with(
                &self.context.session.temporary_schema,
                &self.context.settings.search_path,
            )),
            Some("pg_temp") => Ok(temporary.collect()),
            Some(name) => catalog.find_schema(name).map(|schema| vec![schema]).ok_or_else(|| {
                let message = format!("schema \"{name}\" does not exist");
                Error::new(SqlState::INVALID_SCHEMA_NAME, message)
            }),
        }
    }

    pub(super) fn run_checks(
        &mut self,
        checks: Vec<KeyCheck>,
        is_final: bool,
        environment: &Environment,
    ) -> Result<()> {
        for check in checks {
            let Some(reference) = self.lock_reference(check.child, check.constraint)? else {
                continue;
            };
            if !is_final && defers(&self.context.transaction.deferred, &reference) {
                self.context.transaction.deferred.checks.push(check);
                continue;
            }
            let wanted = converted(&check.keys, &check.types, &reference.types(), environment)?;
            let (index, encoded) = (reference.index(), reference.encode(&wanted));
            if !self.context.transaction.locks.is_sole_writer(reference.parent.oid) {
                let lock = KeyLock::existence(index.oid).exclusive_if(false);
                self.context.transaction.locks.lock_keys(
                    lock,
                    &keys::run_of(encoded.iter()),
                    &self.context.interrupt,
                )?;
            }
            let (present, _) =
                self.context.transaction.current(&reference.parent, index, encoded.iter())?;
            let missing =
                kept(&wanted, encoded.iter().map(|key| present.get(key).next().is_none()));
            if missing.rows > 0 {
                self.refuse_children(&reference, &missing, check.is_lost, environment)?;
            }
        }
        Ok(())
    }

    pub(super) fn refuse_children(
        &mut self,
        reference: &Reference,
        keys: &Batch,
        is_lost: bool,
        environment: &Environment,
    ) -> Result<()> {
        let mut seen = foldhash::HashSet::default();
        let keys = kept(keys, reference.encode(keys).iter().map(|key| seen.insert(key.to_vec())));
        let (rows, _) = self.children(reference, &keys, environment)?;
        if rows.rows == 0 {
            return Ok(());
        }
        let (table, positions, words, other) = match is_lost {
            true => (
                &reference.parent,
                &reference.key.referenced,
                "is still referenced from",
                &reference.child,
            ),
            false => {
                (&reference.child, &reference.key.columns, "is not present in", &reference.parent)
            }
        };
        let mut shown =
            Batch::new(vec![rows.columns[0].clone(); table.attributes.len()], rows.rows);
        let mut parts = Vec::new();
        for (at, own) in positions.iter().zip(&reference.key.columns) {
            shown.columns[*at] = rows.columns[*own].clone();
            parts.push(Expr::Column(*at, reference.child.attributes[*own].ty.clone()));
        }
        let key = match self.context.may_read(table) {
            true => describe_key(table, &parts, &shown, 0, &environment.zone),
            false => "Key".into(),
        };
        Err(reference.violation(is_lost, format!("{key} {words} table \"{}\".", other.name)))
    }
}

/// The keys that a child's new rows need.
pub(super) fn gained(
    reference: &Reference,
    old: Option<&Batch>,
    new: &Batch,
    environment: &Environment,
) -> Result<Option<KeyCheck>> {
    let (keys, old) = (
        reference.keys(new, false, environment)?,
        old.map(|old| reference.keys(old, false, environment)).transpose()?,
    );
    let is_mixed =
        |row| keys.columns.iter().any(|column| column.is_null(row) != keys.columns[0].is_null(row));
    if reference.key.behaviour.match_full && (0..keys.rows).any(is_mixed) {
        return Err(reference.violation(
            false,
            "MATCH FULL does not allow mixing of null and nonnull key values.".into(),
        ));
    }
    let is_gained = changed(&keys, old.as_ref(), |keys| reference.encode(keys));
    let keys = kept(&keys, is_gained.into_iter());
    Ok((keys.rows > 0).then(|| reference.check(keys, false)))
}

/// The oid of each, and whether it is deferrable. Those of different tables may share a name.
fn constraints_named(catalog: &Catalog, schema: Oid, name: &str) -> Vec<(Oid, bool)> {
    let tables = catalog.relations().filter(|table| table.schema == schema);
    let rules = tables.flat_map(|table| &table.constraints).filter(|rule| rule.name == name);
    let rules = rules
        .map(|rule| (rule.oid, rule.foreign_key().is_some_and(|key| key.behaviour.deferrable)));
    let key = catalog.find_index(schema, name).filter(|(_, index)| index.constraint);
    rules.chain(key.map(|(_, index)| (index.oid, false))).collect()
}
