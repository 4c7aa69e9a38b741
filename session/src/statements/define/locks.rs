//! The locks that DDL takes.

use freshet_database::locks::Mode;
use freshet_sql::Catalog;
use freshet_sql::catalog::{
    CatalogChange, FIRST_USER_OID, Object, Oid, PUBLIC_SCHEMA, Relation, RelationIndex,
    RelationKind,
};
use freshet_sql::statement::Definition;
use freshet_types::Result;

use super::Definer;
use super::model::may_answer_otherwise;

struct Needs<'a> {
    catalog: &'a Catalog,
    objects: Vec<(Oid, Mode)>,
    names: Vec<(Option<Oid>, &'a str)>,
}

impl<'a> Needs<'a> {
    fn definition(&mut self, definition: &'a Definition) {
        match definition {
            Definition::Changes(changes) => changes.iter().for_each(|change| self.change(change)),
            Definition::Defaults { holder, .. } => self.existing(*holder),
            Definition::Table(change) => {
                self.relation(&change.table, change.replans);
                change.before.iter().chain(&change.after).for_each(|change| self.change(change));
                self.parents(&change.table);
                self.objects
                    .extend(change.validates.iter().map(|(table, _)| (*table, Mode::SoleWriter)));
            }
            Definition::View { view, before } => {
                self.relation(view, true);
                before.iter().for_each(|change| self.change(change));
            }
            Definition::Link(link) => self.relation(link, may_answer_otherwise(link, self.catalog)),
            Definition::Dismiss { source, .. } => self.existing(*source),
            Definition::Function(function) => self.relation(function, true),
            Definition::Index { relation, index } => self.index(*relation, index),
        }
    }

    fn change(&mut self, change: &'a CatalogChange) {
        match change {
            CatalogChange::Put(Object::Relation(relation)) => self.relation(relation, false),
            CatalogChange::Put(object) => {
                self.existing(object.oid());
                self.foundations(object.dependencies());
                self.names.push((object.schema(), object.name()));
                for view in self.catalog.views_printing(object) {
                    self.relation(self.catalog.relation(view), true);
                }
            }
            CatalogChange::Remove(oid) => self.existing(*oid),
            CatalogChange::AddIndex { relation, index } => self.index(*relation, index),
            CatalogChange::RemoveIndex { relation, index } => {
                self.objects.extend([(*relation, Mode::Reference), (*index, Mode::Exclusive)]);
            }
        }
    }

    /// A new object's oid differs each time that its statement is bound, and nobody else knows it.
    fn existing(&mut self, oid: Oid) {
        self.objects.extend(self.catalog.object(oid).map(|_| (oid, Mode::Exclusive)));
    }

    /// New state is derived from all that lies below, so none of that may be redefined meanwhile.
    fn foundations(&mut self, used: impl IntoIterator<Item = Oid>) {
        let below = self.catalog.foundations(used).into_iter();
        // Whatever a role or a sequence becomes, nothing is derived from it.
        let is_inert = |oid: &Oid| {
            self.catalog.role(*oid).is_some()
                || self
                    .catalog
                    .get_relation(*oid)
                    .is_some_and(|relation| relation.sequence().is_some())
        };
        let changeable =
            below.filter(|oid| (*oid >= FIRST_USER_OID || *oid == PUBLIC_SCHEMA) && !is_inert(oid));
        self.objects.extend(changeable.map(|oid| (oid, Mode::Reference)));
    }

    fn relation(&mut self, relation: &'a Relation, with_dependents: bool) {
        self.existing(relation.oid);
        let with_dependents = with_dependents || self.catalog.is_read_whole(relation.oid);
        for dependent in
            self.catalog.derived_from(relation.oid).into_iter().filter(|_| with_dependents)
        {
            self.existing(dependent);
            self.foundations([dependent]);
        }
        self.foundations(relation.dependencies.iter().copied().chain([relation.schema]));
        let indexes = relation.indexes.iter().filter_map(|index| index.name.as_deref());
        self.names.extend(indexes.chain([&*relation.name]).map(|n| (Some(relation.schema), n)));
        self.names.extend(relation.tuning.statistics.iter().map(|it| (Some(it.schema), &*it.name)));
    }

    /// Writers enforce the foreign keys that lead to a table, so none may be at work while one comes.
    fn parents(&mut self, table: &Relation) {
        let old = self.catalog.get_relation(table.oid).map_or(&[][..], |old| &old.constraints);
        let new = table.constraints.iter().filter(|new| old.iter().all(|old| old.oid != new.oid));
        self.objects.extend(
            new.filter_map(|constraint| Some((constraint.foreign_key()?.parent, Mode::SoleWriter))),
        );
    }

    /// Writers enforce a table's unique indexes, so none may be at work while one is added.
    fn index(&mut self, relation: Oid, index: &'a RelationIndex) {
        let relation = self.catalog.relation(relation);
        if (index.unique || index.computed.is_some()) && relation.kind == RelationKind::Table {
            self.objects.push((relation.oid, Mode::SoleWriter));
        }
        self.foundations([relation.oid]);
        self.names.extend(index.name.as_deref().map(|name| (Some(relation.schema), name)));
    }
}

impl Definer<'_, '_> {
    /// Tells whether any lock is new.
    pub(in crate::statements) fn lock_definition(
        &mut self,
        definition: &Definition,
        catalog: &Catalog,
    ) -> Result<bool> {
        let mut needs = Needs { catalog, objects: Vec::new(), names: Vec::new() };
        needs.definition(definition);
        // One order for everybody, so that single statements do not deadlock.
        needs.objects.sort_unstable_by_key(|(oid, mode)| (*oid, std::cmp::Reverse(*mode)));
        let exists = |oid: Oid| catalog.object(oid).is_some() || catalog.indexed_by(oid).is_some();
        let mut any = false;
        for (oid, mode) in needs.objects.into_iter().filter(|(oid, _)| exists(*oid)) {
            any |= self.context.transaction.lock_object(oid, mode, &self.context.interrupt)?;
        }
        for (schema, name) in
            needs.names.into_iter().filter(|(schema, _)| schema.is_none_or(exists))
        {
            any |=
                self.context.transaction.locks.lock_name(schema, name, &self.context.interrupt)?;
        }
        Ok(any)
    }
}
