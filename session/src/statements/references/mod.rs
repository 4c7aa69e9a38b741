//! Foreign keys: their actions, and the one check that no child has a key that its parent lacks.
//!
//! A transaction that relies on a key shares a lock on its existence, and one that removes the key
//! holds that lock alone. Each then looks at the latest commit, so neither misses the other.

mod checks;
mod reference;

use std::collections::VecDeque;
use std::sync::Arc;

use checks::gained;
use freshet_database::keys;
use freshet_database::locks::{KeyLock, Mode};
use freshet_database::transaction::{KeyCheck, Targets};
use freshet_database::version::Version;
use freshet_expr::{Comparison, Environment, Expr};
use freshet_sql::catalog::{Oid, Reaction};
use freshet_sql::plan::{Column, JoinKind};
use freshet_sql::{Plan, Query};
use freshet_types::{Batch, CastContext, Result, Value, row};
use reference::{Reference, changed};

use super::QueryInput;
use super::write::{Writer, columns, kept};

/// Whole rows that a statement has removed, added, or replaced one for one.
pub(super) struct Change {
    pub table: Oid,
    pub old: Option<Batch>,
    pub new: Option<Batch>,
}

impl Writer<'_, '_> {
    /// Ends a statement's writes: runs the actions that they call for, and then the checks.
    pub(super) fn settle(&mut self, changes: Vec<Change>, environment: &Environment) -> Result<()> {
        let (mut changes, mut checks) = (VecDeque::from(changes), Vec::new());
        while let Some(Change { table, old, new }) = changes.pop_front() {
            let catalog = &self.context.transaction.latest()?.catalog;
            if let Some(old) = old.as_ref().filter(|old| old.rows > 0) {
                for (child, constraint, _) in catalog.references_to(table) {
                    let Some(reference) = self.lock_reference(child.oid, constraint.oid)? else {
                        continue;
                    };
                    changes.extend(self.react(
                        &reference,
                        old,
                        new.as_ref(),
                        environment,
                        &mut checks,
                    )?);
                }
            }
            let Some(new) = new.filter(|new| new.rows > 0) else { continue };
            for constraint in &catalog.relation(table).constraints {
                let Some(reference) = Reference::find(catalog, table, constraint.oid) else {
                    continue;
                };
                checks.extend(gained(&reference, old.as_ref(), &new, environment)?);
            }
        }
        self.run_checks(checks, false, environment)
    }

    /// `None` if it was dropped meanwhile.
    fn lock_reference(&mut self, child: Oid, constraint: Oid) -> Result<Option<Reference>> {
        loop {
            let Some(reference) =
                Reference::find(&self.context.transaction.latest()?.catalog, child, constraint)
            else {
                return Ok(None);
            };
            let is_new = self.context.transaction.lock_object(
                reference.parent.oid,
                Mode::Reference,
                &self.context.interrupt,
            )?;
            if !self.context.transaction.lock_object(
                child,
                Mode::Reference,
                &self.context.interrupt,
            )? && !is_new
            {
                return Ok(Some(reference));
            }
        }
    }

    /// Does what the foreign key asks for when its parent's rows go or change.
    fn react(
        &mut self,
        reference: &Reference,
        old: &Batch,
        new: Option<&Batch>,
        environment: &Environment,
        checks: &mut Vec<KeyCheck>,
    ) -> Result<Vec<Change>> {
        let (old, new) = (
            reference.keys(old, true, environment)?,
            new.map(|new| reference.keys(new, true, environment)).transpose()?,
        );
        // As in PostgreSQL, a new spelling of a key, such as `1.00` for `1.0`, is a change.
        let is_lost = changed(&old, new.as_ref(), |keys| row::encode(&keys.columns, keys.rows));
        let (lost, mut changes) = (kept(&old, is_lost.iter().copied()), Vec::new());
        if lost.rows == 0 {
            return Ok(changes);
        }
        self.context.transaction.locks.lock_keys(
            KeyLock::existence(reference.index().oid),
            &keys::run_of(reference.encode(&lost).iter()),
            &self.context.interrupt,
        )?;
        let reaction = if new.is_some() {
            reference.key.behaviour.on_update
        } else {
            reference.key.behaviour.on_delete
        };
        match reaction {
            Reaction::Restrict => {
                return self.refuse_children(reference, &lost, true, environment).and(Ok(changes));
            }
            Reaction::NoAction | Reaction::SetDefault => {
                checks.push(reference.check(lost.clone(), true))
            }
            Reaction::Cascade | Reaction::SetNull => {
                // A generated column keeps its value, whatever the action sets.
                let is_generated = |at: &usize| reference.child.attributes[*at].generated.is_some();
                if reference.key.columns.iter().any(is_generated) {
                    checks.push(reference.check(lost.clone(), true));
                }
            }
        }
        if reaction == Reaction::NoAction {
            return Ok(changes);
        }
        let (child, width, mut pairs) = (&reference.child, reference.child.attributes.len(), lost);
        pairs.columns.extend(new.iter().flat_map(|new| kept(new, is_lost.iter().copied()).columns));
        self.context.transaction.lock_object(child.oid, Mode::Write, &self.context.interrupt)?;
        let (old, rows) = loop {
            let (rows, version) = self.children(reference, &pairs, environment)?;
            let old = Targets::new(child, columns(&rows, 0, width))?;
            self.context.transaction.lock_rows(child, &old, &self.context.interrupt)?;
            if !self.context.transaction.is_stale(&version, child, old.keys())? {
                break (old, rows);
            }
        };
        if reaction == Reaction::Cascade && new.is_none() {
            return self.delete(child, &old, &mut changes).and(Ok(changes));
        }
        let (mut new, types) = (old.rows.clone(), reference.types());
        for (at, position) in reference.key.columns.iter().enumerate() {
            let attribute = &child.attributes[*position];
            let value = match reaction {
                Reaction::Cascade => Expr::Column(width + types.len() + at, types[at].clone())
                    .cast(attribute.ty.clone(), CastContext::Assignment),
                Reaction::SetDefault => attribute.default_value(),
                _ => Expr::null(attribute.ty.clone()),
            };
            new.columns[*position] = value.evaluate(&rows, &environment.context())?;
        }
        self.update(child, &old, new, &reference.key.columns, environment, &mut changes)
            .and(Ok(changes))
    }

    /// The child's rows that have one of these keys, each beside its row of `keys`, which may have
    /// a second key in further columns.
    fn children(
        &mut self,
        reference: &Reference,
        keys: &Batch,
        environment: &Environment,
    ) -> Result<(Batch, Arc<Version>)> {
        let (child, types) = (&reference.child, reference.types());
        let own = child.attributes.iter().map(|attribute| &attribute.ty);
        let all = own.chain(types.iter().cycle().take(keys.columns.len())).enumerate();
        let all: Vec<Column> = all.map(|(id, ty)| Column::new(id, ty.clone())).collect();
        let (own, given) = all.split_at(child.attributes.len());
        let scan = Plan::Scan {
            relation: child.oid,
            columns: child.attributes.iter().map(|a| a.id).zip(own.to_vec()).collect(),
        };
        let row = |row| {
            keys.columns
                .iter()
                .zip(given)
                .map(|(values, column)| Expr::Literal(Value::get(values, row), column.ty.clone()))
                .collect()
        };
        let values =
            Plan::Values { columns: given.to_vec(), rows: (0..keys.rows).map(row).collect() };
        let equal = reference.key.columns.iter().zip(given).map(|(at, key)| {
            let own = own[*at].expr();
            let own = if own.ty().unmodified() == key.ty {
                own
            } else {
                own.cast(key.ty.clone(), CastContext::Assignment)
            };
            Expr::compare(Comparison::Eq, own, key.expr())
        });
        let plan = scan.join(JoinKind::Inner, values, Expr::and(equal));
        let query = Query {
            plan,
            output: all.iter().map(|column| (String::new(), column.clone())).collect(),
            order: Vec::new(),
        };
        let version = self.context.transaction.newest(child.oid)?;
        let (query, snapshot) = (
            self.context.optimize(query, &version)?,
            self.context.transaction.snapshot(&version, [child.oid])?,
        );
        Ok((
            self.context.collect(
                &query,
                QueryInput { version: &version, snapshot: &snapshot, environment, planned: None },
            )?,
            version,
        ))
    }
}
