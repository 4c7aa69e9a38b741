//! `DROP`.

use freshet_types::{Error, Result, SqlState};

use super::Definer;
use crate::binder::fail;
use crate::catalog::{Attribute, CatalogChange, Object, Oid, Relation, RelationKind};
use crate::parser::ast::{Name, ObjectKind};
use crate::statement::{Definition, Notice};

impl Definer<'_> {
    pub(super) fn drop(
        &mut self,
        kind: ObjectKind,
        names: &[Name],
        if_exists: bool,
        cascade: bool,
    ) -> Result<Definition> {
        let mut targets = Vec::new();
        for name in names {
            match self.binder.find(kind, name)? {
                Some(oid) => targets.push((oid, name)),
                None => self.missing(kind, name, if_exists)?,
            }
        }
        targets
            .iter()
            .filter_map(|(oid, _)| self.catalog.object(*oid))
            .try_for_each(|object| self.binder.check_changeable(object))?;
        if kind == ObjectKind::Index {
            let mut changes = Vec::new();
            for (relation, name) in targets {
                let change = self.drop_index(relation, name.last(), &changes)?;
                changes.extend((!changes.contains(&change)).then_some(change));
            }
            return Ok(Definition::Changes(changes));
        }
        let targets: Vec<Oid> = targets.into_iter().map(|(oid, _)| oid).collect();
        self.drop_objects(targets, cascade).map(Definition::Changes)
    }

    /// Tables that only refer to a dropped object stay, without the foreign key or the default.
    pub(super) fn drop_objects(
        &mut self,
        mut targets: Vec<Oid>,
        cascade: bool,
    ) -> Result<Vec<CatalogChange>> {
        let (mut catalog, mut changes) = (self.catalog.clone(), Vec::new());
        for table in targets.clone() {
            targets.extend(self.catalog.owned_sequences(table).map(|(sequence, _)| sequence.oid));
        }
        let is_doomed =
            |table: &Relation| targets.contains(&table.oid) || targets.contains(&table.schema);
        let is_schema = |oid: &Oid| matches!(self.catalog.object(*oid), Some(Object::Schema(_)));
        let mut sequences: Vec<_> = match targets.iter().any(is_schema) {
            true => self.catalog.relations().collect(),
            false => targets.iter().filter_map(|oid| self.catalog.get_relation(*oid)).collect(),
        };
        sequences
            .retain(|relation| cascade && relation.sequence().is_some() && is_doomed(relation));
        for sequence in sequences {
            for user in self.catalog.dependents(sequence.oid) {
                let mut table = Relation::clone(catalog.relation(user));
                let draws = |a: &&mut Attribute| {
                    a.default
                        .iter()
                        .any(|default| default.sql.objects().any(|oid| oid == sequence.oid))
                };
                if table.kind == RelationKind::Table && !is_doomed(&table) {
                    table
                        .attributes
                        .iter_mut()
                        .filter(draws)
                        .for_each(|a| (a.default, a.identity) = (None, None));
                    table.dependencies.remove(&sequence.oid);
                    catalog.apply(changes.push_mut(CatalogChange::Put(table.into())))?;
                }
            }
        }
        let order = catalog.drop_order(&targets, cascade)?;
        let others: Vec<Oid> =
            order.iter().rev().copied().filter(|oid| !targets.contains(oid)).collect();
        if let Some(table) = others
            .iter()
            .filter_map(|oid| catalog.get_relation(*oid))
            .find(|t| t.kind == RelationKind::Table && !t.is_source() && !is_doomed(t))
        {
            return Err(Error::unsupported(format!(
                "dropping a type, a function or a relation that table {} uses",
                table.name
            )));
        }
        for parent in &order {
            let children = self
                .catalog
                .references_to(*parent)
                .map(|(child, ..)| child.oid)
                .filter(|child| !order.contains(child));
            for child in children {
                let (child, what) = (catalog.relation(child).clone(), catalog.describe(*parent));
                if let Some(child) =
                    self.without_foreign_keys(&child, |key| key.parent == *parent, &what, cascade)?
                {
                    catalog.apply(changes.push_mut(CatalogChange::Put(child.into())))?;
                }
            }
        }
        self.announce(&others);
        Ok(changes.into_iter().chain(order.into_iter().map(CatalogChange::Remove)).collect())
    }

    /// Drops the objects that use `what`, which is a part of some object.
    pub(super) fn cascade(
        &mut self,
        what: &str,
        users: &[Oid],
        cascade: bool,
    ) -> Result<Vec<CatalogChange>> {
        if !cascade && !users.is_empty() {
            return Err(still_used(what, users.iter().map(|user| self.catalog.describe(*user))));
        }
        let order = self.catalog.drop_order(users, true)?;
        self.announce(&order);
        Ok(order.into_iter().map(CatalogChange::Remove).collect())
    }

    fn announce(&mut self, cascaded: &[Oid]) {
        let lines: Vec<String> = cascaded
            .iter()
            .map(|oid| format!("drop cascades to {}", self.catalog.describe(*oid)))
            .collect();
        let code = SqlState::SUCCESSFUL_COMPLETION;
        match &lines[..] {
            [] => {}
            [line] => self.notice(code, line.clone()),
            _ => {
                let message = format!("drop cascades to {} other objects", lines.len());
                self.notices.push(Notice { code, message, detail: Some(lines.join("\n")) });
            }
        }
    }

    fn drop_index(
        &self,
        relation: Oid,
        name: &str,
        earlier: &[CatalogChange],
    ) -> Result<CatalogChange> {
        let owner = self.catalog.relation(relation);
        let (_, index) = self.catalog.find_index(owner.schema, name).expect("it was found by name");
        if index.constraint {
            let message = format!(
                "cannot drop index {name} because constraint {name} on table {} requires it",
                owner.name
            );
            return fail(SqlState::DEPENDENT_OBJECTS_STILL_EXIST, message);
        }
        let mut without = Relation::clone(owner);
        let goes = |index| earlier.contains(&CatalogChange::RemoveIndex { relation, index });
        without.indexes.retain(|kept| kept.oid != index.oid && !goes(kept.oid));
        if let Some((child, needs, _)) = self
            .catalog
            .references_to(relation)
            .find(|(.., key)| without.key_on(&key.referenced).is_none())
        {
            return Err(still_used(
                &format!("index {name}"),
                [format!("constraint {} on table {}", needs.name, child.name)],
            ));
        }
        Ok(CatalogChange::RemoveIndex { relation, index: index.oid })
    }
}

pub fn still_used(what: &str, users: impl IntoIterator<Item = String>) -> Error {
    let lines: Vec<String> =
        users.into_iter().map(|user| format!("{user} depends on {what}")).collect();
    Error::new(
        SqlState::DEPENDENT_OBJECTS_STILL_EXIST,
        format!("cannot drop {what} because other objects depend on it"),
    )
    .with_detail(lines.join("\n"))
    .with_hint("Use DROP ... CASCADE to drop the dependent objects too.")
}
