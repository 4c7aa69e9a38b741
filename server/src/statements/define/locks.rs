//! The locks that DDL takes.

use freshet_sql::Catalog;
use freshet_sql::catalog::{
    CatalogChange, FIRST_USER_OID, Object, Oid, PUBLIC_SCHEMA, Relation, RelationIndex,
    RelationKind,
};
use freshet_sql::statement::Definition;
use freshet_types::Result;

use crate::statements::Context;
use crate::transaction::Mode;

struct Needs<'a> {
    catalog: &'a Catalog,
    objects: Vec<(Oid, Mode)>,
    names: Vec<(Option<Oid>, &'a str)>,
}

impl<'a> Needs<'a> {
    fn definition(&mut self, definition: &'a Definition) {
        match definition {
            Definition::Changes(changes) => changes.iter().for_each(|change| self.change(change)),
            Definition::Table(change) => {
                self.relation(&change.table, change.replans);
                change.removals.iter().for_each(|change| self.change(change));
            }
            Definition::View(view) => self.relation(view, true),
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
        let changeable = below.filter(|oid| *oid >= FIRST_USER_OID || *oid == PUBLIC_SCHEMA);
        self.objects.extend(changeable.map(|oid| (oid, Mode::Reference)));
    }

    fn relation(&mut self, relation: &'a Relation, with_dependents: bool) {
        self.existing(relation.oid);
        for dependent in
            self.catalog.derived_from(relation.oid).into_iter().filter(|_| with_dependents)
        {
            self.existing(dependent);
            self.foundations([dependent]);
        }
        self.foundations(relation.dependencies.iter().copied().chain([relation.schema]));
        let indexes = relation.indexes.iter().filter_map(|index| index.name.as_deref());
        self.names.extend(indexes.chain([&*relation.name]).map(|n| (Some(relation.schema), n)));
    }

    /// Writers enforce a table's unique indexes, so none may be at work while one is added.
    fn index(&mut self, relation: Oid, index: &'a RelationIndex) {
        let relation = self.catalog.relation(relation);
        if index.unique && relation.kind == RelationKind::Table {
            self.objects.push((relation.oid, Mode::SoleWriter));
        }
        self.foundations([relation.oid]);
        self.names.extend(index.name.as_deref().map(|name| (Some(relation.schema), name)));
    }
}

impl Context<'_> {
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
        let (locks, mut any) = (&mut self.transaction.locks, false);
        for (oid, mode) in needs.objects {
            any |= locks.lock_object(oid, mode, &self.interrupt)?;
        }
        for (schema, name) in needs.names {
            any |= locks.lock_name(schema, name, &self.interrupt)?;
        }
        Ok(any)
    }
}
