//! Foreign keys: their actions, and the one check that no child has a key that its parent lacks.
//!
//! A transaction that relies on a key shares a lock on its existence, and one that removes the key
//! holds that lock alone. Each then looks at the latest commit, so neither misses the other.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::Array;
use foldhash::HashMap;
use freshet_expr::{Comparison, Environment, Expr};
use freshet_sql::catalog::{Constraint, ForeignKey, Oid, Reaction, Relation, RelationIndex};
use freshet_sql::plan::{Column, JoinKind};
use freshet_sql::{Catalog, Plan, Query};
use freshet_types::{Batch, CastContext, Error, Result, Rows, SqlState, Type, Value, cast, key};

use super::write::{columns, kept};
use super::{Context, Source};
use crate::database::Version;
use crate::keys;
use crate::transaction::{KeyLock, Mode, Targets, describe_key, naming};

/// Whole rows that a statement has removed, added, or replaced one for one.
pub(super) struct Change {
    pub table: Oid,
    pub old: Option<Batch>,
    pub new: Option<Batch>,
}

/// The checks that wait for the commit, and what `SET CONSTRAINTS` has said.
#[derive(Clone, Default)]
pub(crate) struct Deferred {
    checks: Vec<Check>,
    all: Option<bool>,
    named: HashMap<Oid, bool>,
}

/// Keys that a child has gained, or that the parent has lost.
#[derive(Clone)]
struct Check {
    child: Oid,
    constraint: Oid,
    keys: Batch,
    types: Vec<Type>,
    is_lost: bool,
}

/// A foreign key between two locked tables.
struct Link {
    child: Arc<Relation>,
    parent: Arc<Relation>,
    constraint: Constraint,
    key: ForeignKey,
}

impl Deferred {
    fn defers(&self, link: &Link) -> bool {
        let asked = self.named.get(&link.constraint.oid).copied().or(self.all);
        link.key.behaviour.deferrable && asked.unwrap_or(link.key.behaviour.initially_deferred)
    }
}

impl Link {
    fn find(catalog: &Catalog, child: Oid, constraint: Oid) -> Option<Link> {
        let child = catalog.get_relation(child)?.clone();
        let constraint = child.constraints.iter().find(|other| other.oid == constraint)?.clone();
        let key = constraint.foreign_key()?.clone();
        Some(Link { parent: catalog.get_relation(key.parent)?.clone(), child, constraint, key })
    }

    fn index(&self) -> &RelationIndex {
        self.parent.key_on(&self.key.referenced).expect("a foreign key keeps its index")
    }

    /// The types in which the two sides are compared.
    fn types(&self) -> Vec<Type> {
        let pairs = self.key.columns.iter().zip(&self.key.referenced);
        let pairs = pairs.map(|(own, other)| {
            (
                self.child.attributes[*own].ty.unmodified(),
                self.parent.attributes[*other].ty.unmodified(),
            )
        });
        pairs.map(|(own, other)| if own == other { other } else { other.widest() }).collect()
    }

    fn keys(&self, rows: &Batch, of_parent: bool, environment: &Environment) -> Result<Batch> {
        let (table, positions) = if of_parent {
            (&self.parent, &self.key.referenced)
        } else {
            (&self.child, &self.key.columns)
        };
        let types: Vec<Type> =
            positions.iter().map(|at| table.attributes[*at].ty.clone()).collect();
        converted(&rows.project(positions), &types, &self.types(), environment)
    }

    /// As the parent's index has them.
    fn encode(&self, keys: &Batch) -> Rows {
        let types = self.types();
        let parts = self.index().key.iter().map(|(position, order)| {
            let at = self
                .key
                .referenced
                .iter()
                .position(|other| other == position)
                .expect("the same columns");
            (&keys.columns[at], &types[at], *order)
        });
        key::encode(&parts.collect::<Vec<_>>(), keys.rows)
    }

    /// Row by row, whether a key has no NULL and differs from its counterpart.
    fn matters(&self, keys: &Batch, counterparts: Option<&Batch>) -> Vec<bool> {
        let (own, others) = (self.encode(keys), counterparts.map(|keys| self.encode(keys)));
        let differs = |row| others.as_ref().is_none_or(|others| others.get(row) != own.get(row));
        (0..keys.rows)
            .map(|row| keys.columns.iter().all(|column| column.is_valid(row)) && differs(row))
            .collect()
    }

    fn check(&self, keys: Batch, is_lost: bool) -> Check {
        Check {
            child: self.child.oid,
            constraint: self.constraint.oid,
            keys,
            types: self.types(),
            is_lost,
        }
    }

    fn violation(&self, is_lost: bool, detail: String) -> Error {
        let (child, parent, name) = (&self.child.name, &self.parent.name, &self.constraint.name);
        let message = match is_lost {
            true => format!(
                "update or delete on table \"{parent}\" violates foreign key constraint \"{name}\" on table \"{child}\""
            ),
            false => format!(
                "insert or update on table \"{child}\" violates foreign key constraint \"{name}\""
            ),
        };
        naming(
            Error::new(SqlState::FOREIGN_KEY_VIOLATION, message).with_detail(detail),
            &self.child,
            name,
        )
    }
}

impl Context<'_> {
    /// Ends a statement's writes: runs the actions that they call for, and then the checks.
    pub(super) fn settle(&mut self, changes: Vec<Change>, environment: &Environment) -> Result<()> {
        let (mut changes, mut checks) = (VecDeque::from(changes), Vec::new());
        while let Some(Change { table, old, new }) = changes.pop_front() {
            let catalog = &self.transaction.latest()?.catalog;
            if let Some(old) = old.as_ref().filter(|old| old.rows > 0) {
                for (child, constraint, _) in catalog.references_to(table) {
                    let Some(link) = self.link(child.oid, constraint.oid)? else { continue };
                    changes.extend(self.react(
                        &link,
                        old,
                        new.as_ref(),
                        environment,
                        &mut checks,
                    )?);
                }
            }
            let Some(new) = new.filter(|new| new.rows > 0) else { continue };
            for constraint in &catalog.relation(table).constraints {
                let Some(link) = Link::find(catalog, table, constraint.oid) else { continue };
                checks.extend(gained(&link, old.as_ref(), &new, environment)?);
            }
        }
        self.run_checks(checks, false, environment)
    }

    /// Checks rows that were there before the constraint.
    pub(super) fn validate_reference(
        &mut self,
        child: Oid,
        constraint: Oid,
        rows: &Batch,
        environment: &Environment,
    ) -> Result<()> {
        let Some(link) = self.link(child, constraint)? else { return Ok(()) };
        let checks = gained(&link, None, rows, environment)?;
        self.run_checks(Vec::from_iter(checks), true, environment)
    }

    /// Runs the deferred checks that are due: at a commit, all of them.
    pub(crate) fn check_deferred(&mut self, all: bool) -> Result<()> {
        let checks = std::mem::take(&mut self.transaction.deferred.checks);
        if checks.is_empty() {
            return Ok(());
        }
        let version = self.transaction.latest()?;
        self.run_checks(checks, all, &self.environment(&version, Vec::new())?)
    }

    /// `SET CONSTRAINTS`. No names mean all.
    pub(crate) fn defer(&mut self, names: &[String], deferred: bool) -> Result<()> {
        let catalog = &self.transaction.latest()?.catalog;
        let settings = &mut self.transaction.deferred;
        if names.is_empty() {
            (settings.all, settings.named) = (Some(deferred), HashMap::default());
        }
        for name in names {
            let constraints = catalog.relations().flat_map(|table| &table.constraints);
            let named: Vec<_> = constraints.filter(|constraint| constraint.name == *name).collect();
            if named.is_empty() {
                return Err(Error::new(
                    SqlState::UNDEFINED_OBJECT,
                    format!("constraint \"{name}\" does not exist"),
                ));
            }
            if deferred
                && named.iter().any(|constraint| {
                    constraint.foreign_key().is_none_or(|key| !key.behaviour.deferrable)
                })
            {
                return Err(Error::new(
                    SqlState::WRONG_OBJECT_TYPE,
                    format!("constraint \"{name}\" is not deferrable"),
                ));
            }
            settings.named.extend(named.iter().map(|constraint| (constraint.oid, deferred)));
        }
        self.check_deferred(false)
    }

    /// `None` if it was dropped meanwhile.
    fn link(&mut self, child: Oid, constraint: Oid) -> Result<Option<Link>> {
        loop {
            let Some(link) = Link::find(&self.transaction.latest()?.catalog, child, constraint)
            else {
                return Ok(None);
            };
            let is_new =
                self.transaction.lock_object(link.parent.oid, Mode::Reference, &self.interrupt)?;
            if !self.transaction.lock_object(child, Mode::Reference, &self.interrupt)? && !is_new {
                return Ok(Some(link));
            }
        }
    }

    /// Does what the foreign key asks for when its parent's rows go or change.
    fn react(
        &mut self,
        link: &Link,
        old: &Batch,
        new: Option<&Batch>,
        environment: &Environment,
        checks: &mut Vec<Check>,
    ) -> Result<Vec<Change>> {
        let (old, new) = (
            link.keys(old, true, environment)?,
            new.map(|new| link.keys(new, true, environment)).transpose()?,
        );
        let matters = link.matters(&old, new.as_ref());
        let (lost, mut changes) = (kept(&old, matters.iter().copied()), Vec::new());
        if lost.rows == 0 {
            return Ok(changes);
        }
        self.transaction.locks.lock_keys(
            KeyLock::existence(link.index().oid),
            &keys::run_of(link.encode(&lost).iter()),
            &self.interrupt,
        )?;
        let reaction =
            if new.is_some() { link.key.behaviour.on_update } else { link.key.behaviour.on_delete };
        match reaction {
            Reaction::Restrict => {
                return self.refuse_children(link, &lost, true, environment).and(Ok(changes));
            }
            Reaction::NoAction | Reaction::SetDefault => {
                checks.push(link.check(lost.clone(), true))
            }
            Reaction::Cascade | Reaction::SetNull => {}
        }
        if reaction == Reaction::NoAction {
            return Ok(changes);
        }
        let (child, width, mut pairs) = (&link.child, link.child.attributes.len(), lost);
        pairs.columns.extend(new.iter().flat_map(|new| kept(new, matters.iter().copied()).columns));
        self.transaction.lock_object(child.oid, Mode::Write, &self.interrupt)?;
        let (old, rows) = loop {
            let (rows, version) = self.children(link, &pairs, environment)?;
            let old = Targets::new(child, columns(&rows, 0, width))?;
            self.transaction.lock_rows(child, &old, &self.interrupt)?;
            if !self.transaction.is_stale(&version, child, old.keys())? {
                break (old, rows);
            }
        };
        if reaction == Reaction::Cascade && new.is_none() {
            return self.delete(child, &old, &mut changes).and(Ok(changes));
        }
        let (mut new, types) = (old.rows.clone(), link.types());
        for (at, position) in link.key.columns.iter().enumerate() {
            let attribute = &child.attributes[*position];
            let mut value = match reaction {
                Reaction::Cascade => Expr::Column(width + types.len() + at, types[at].clone())
                    .cast(attribute.ty.clone(), CastContext::Assignment),
                Reaction::SetDefault => attribute.default_value(),
                _ => Expr::null(attribute.ty.clone()),
            };
            value.resolve(environment)?;
            new.columns[*position] = value.evaluate(&rows)?;
        }
        self.update(child, &old, new, &link.key.columns, environment, &mut changes).and(Ok(changes))
    }

    fn run_checks(
        &mut self,
        checks: Vec<Check>,
        is_final: bool,
        environment: &Environment,
    ) -> Result<()> {
        for check in checks {
            let Some(link) = self.link(check.child, check.constraint)? else { continue };
            if !is_final && self.transaction.deferred.defers(&link) {
                self.transaction.deferred.checks.push(check);
                continue;
            }
            let wanted = converted(&check.keys, &check.types, &link.types(), environment)?;
            let (index, encoded) = (link.index(), link.encode(&wanted));
            if !self.transaction.locks.is_sole_writer(link.parent.oid) {
                let lock = KeyLock::existence(index.oid).exclusive_if(false);
                self.transaction.locks.lock_keys(
                    lock,
                    &keys::run_of(encoded.iter()),
                    &self.interrupt,
                )?;
            }
            let (present, _) = self.transaction.current(&link.parent, index, encoded.iter())?;
            let missing =
                kept(&wanted, encoded.iter().map(|key| present.get(key).next().is_none()));
            if missing.rows > 0 {
                self.refuse_children(&link, &missing, check.is_lost, environment)?;
            }
        }
        Ok(())
    }

    fn refuse_children(
        &mut self,
        link: &Link,
        keys: &Batch,
        is_lost: bool,
        environment: &Environment,
    ) -> Result<()> {
        let mut seen = foldhash::HashSet::default();
        let keys = kept(keys, link.encode(keys).iter().map(|key| seen.insert(key.to_vec())));
        let (rows, _) = self.children(link, &keys, environment)?;
        if rows.rows == 0 {
            return Ok(());
        }
        let (table, positions, words, other) = match is_lost {
            true => (&link.parent, &link.key.referenced, "is still referenced from", &link.child),
            false => (&link.child, &link.key.columns, "is not present in", &link.parent),
        };
        let mut shown =
            Batch::new(vec![rows.columns[0].clone(); table.attributes.len()], rows.rows);
        let mut parts = Vec::new();
        for (at, own) in positions.iter().zip(&link.key.columns) {
            shown.columns[*at] = rows.columns[*own].clone();
            parts.push(Expr::Column(*at, link.child.attributes[*own].ty.clone()));
        }
        let key = describe_key(table, &parts, &shown, 0, &environment.zone);
        Err(link.violation(is_lost, format!("{key} {words} table \"{}\".", other.name)))
    }

    /// The child's rows that have one of these keys, each beside its row of `keys`, which may have
    /// a second key in further columns.
    fn children(
        &mut self,
        link: &Link,
        keys: &Batch,
        environment: &Environment,
    ) -> Result<(Batch, Arc<Version>)> {
        let (child, types) = (&link.child, link.types());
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
        let equal = link.key.columns.iter().zip(given).map(|(at, key)| {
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
        let version = self.transaction.newest(child.oid)?;
        let (query, snapshot) =
            (self.optimize(query, &version)?, self.transaction.snapshot(&version, [child.oid])?);
        Ok((
            self.collect(&query, Source { version: &version, snapshot: &snapshot, environment })?,
            version,
        ))
    }
}

/// The keys that a child's new rows need.
fn gained(
    link: &Link,
    old: Option<&Batch>,
    new: &Batch,
    environment: &Environment,
) -> Result<Option<Check>> {
    let (keys, old) = (
        link.keys(new, false, environment)?,
        old.map(|old| link.keys(old, false, environment)).transpose()?,
    );
    let is_mixed =
        |row| keys.columns.iter().any(|column| column.is_null(row) != keys.columns[0].is_null(row));
    if link.key.behaviour.match_full && (0..keys.rows).any(is_mixed) {
        return Err(link.violation(
            false,
            "MATCH FULL does not allow mixing of null and nonnull key values.".into(),
        ));
    }
    let keys = kept(&keys, link.matters(&keys, old.as_ref()).into_iter());
    Ok((keys.rows > 0).then(|| link.check(keys, false)))
}

fn converted(keys: &Batch, from: &[Type], to: &[Type], environment: &Environment) -> Result<Batch> {
    let columns = keys.columns.iter().zip(from.iter().zip(to));
    let columns = columns.map(|(column, (from, to))| {
        cast::cast(column, from, to, CastContext::Assignment, &environment.zone)
    });
    Ok(Batch::new(columns.collect::<Result<_>>()?, keys.rows))
}
