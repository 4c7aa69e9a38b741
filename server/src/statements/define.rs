//! DDL: the locks that it takes, the indexes that it builds and its changes to the catalog.

use std::sync::Arc;

use freshet_sql::catalog::{
    Attribute, CatalogChange, Object, Oid, Relation, RelationIndex, RelationKind,
};
use freshet_sql::statement::{Definition, NewIndex};
use freshet_sql::{Catalog, lower};
use freshet_storage::Weight;
use freshet_types::Result;

use super::Context;
use crate::database::Version;
use crate::session::Tag;
use crate::transaction::Mode;

/// The locks that one statement needs.
#[derive(Default)]
struct Needs<'a> {
    objects: Vec<(Oid, Mode)>,
    names: Vec<(Option<Oid>, &'a str)>,
}

impl<'a> Needs<'a> {
    fn new(definition: &'a Definition, catalog: &Catalog) -> Self {
        let mut needs = Self::default();
        match definition {
            Definition::Changes(changes) => changes.iter().for_each(|c| needs.change(c, catalog)),
            Definition::Table { table, indexes } => {
                needs.relation(table);
                needs.names.extend(indexes.iter().map(|index| (Some(table.schema), &*index.name)));
            }
            Definition::MaterializedView { view, .. } => needs.relation(view),
            Definition::Index { relation, index } => {
                needs.index(catalog.relation(*relation), Some(&index.name), index.unique);
            }
        }
        needs
    }

    fn change(&mut self, change: &'a CatalogChange, catalog: &Catalog) {
        match change {
            CatalogChange::Put(object) => {
                self.objects
                    .extend(catalog.object(object.oid()).map(|o| (o.oid(), Mode::Exclusive)));
                self.objects.extend(object.dependencies().map(|oid| (oid, Mode::Reference)));
                self.names.push((object.schema(), object.name()));
            }
            CatalogChange::Remove(oid) => self.objects.push((*oid, Mode::Exclusive)),
            CatalogChange::AddIndex { relation, index } => {
                self.index(catalog.relation(*relation), index.name.as_deref(), index.unique);
            }
            CatalogChange::RemoveIndex { relation, index } => {
                self.objects.extend([(*relation, Mode::Reference), (*index, Mode::Exclusive)]);
            }
        }
    }

    fn relation(&mut self, relation: &'a Relation) {
        let used = relation.dependencies.iter().chain([&relation.schema]);
        self.objects.extend(used.map(|oid| (*oid, Mode::Reference)));
        let indexes = relation.indexes.iter().filter_map(|index| index.name.as_deref());
        self.names.extend(indexes.chain([&*relation.name]).map(|n| (Some(relation.schema), n)));
    }

    /// Writers enforce a table's unique indexes, so none may be at work while one is added.
    fn index(&mut self, relation: &Relation, name: Option<&'a str>, unique: bool) {
        let is_enforced = unique && relation.kind == RelationKind::Table;
        let mode = if is_enforced { Mode::SoleWriter } else { Mode::Reference };
        self.objects.push((relation.oid, mode));
        self.names.extend(name.map(|name| (Some(relation.schema), name)));
    }
}

impl Context<'_> {
    /// Tells whether any lock is new.
    pub(super) fn lock_definition(
        &mut self,
        definition: &Definition,
        catalog: &Catalog,
    ) -> Result<bool> {
        let Needs { mut objects, names } = Needs::new(definition, catalog);
        // One order for everybody, so that single statements do not deadlock.
        objects.sort_unstable_by_key(|(oid, mode)| (*oid, std::cmp::Reverse(*mode)));
        let (locks, mut any) = (&mut self.transaction.locks, false);
        for (oid, mode) in objects {
            any |= locks.lock_object(oid, mode, &self.interrupt)?;
        }
        for (schema, name) in names {
            any |= locks.lock_name(schema, name, &self.interrupt)?;
        }
        Ok(any)
    }

    pub(super) fn define(
        &mut self,
        tag: &'static str,
        definition: &Definition,
        version: &Version,
    ) -> Result<Tag> {
        match definition {
            Definition::Changes(changes) => self.transaction.change_catalog(changes)?,
            Definition::Table { table, indexes } => {
                self.transaction.locks.lock_object(table.oid, Mode::Exclusive, &self.interrupt)?;
                self.put(table.clone())?;
                for index in indexes {
                    self.create_index(table, index)?;
                }
            }
            Definition::MaterializedView { view, index } => {
                let rows = self.create_view(view.clone(), *index, version)?;
                if tag == "SELECT" {
                    return Ok(Tag::counted(tag, rows));
                }
            }
            Definition::Index { relation, index } => {
                self.create_index(version.catalog.relation(*relation), index)?;
            }
        }
        Ok(Tag::plain(tag))
    }

    /// Gives the number of rows that the view starts with.
    fn create_view(&mut self, mut view: Relation, index: Oid, version: &Version) -> Result<usize> {
        let RelationKind::MaterializedView(query) = &view.kind else {
            unreachable!("the definition of a materialized view")
        };
        let query = self.optimize(query.as_ref().clone(), version)?;
        let rows = |oid| self.transaction.estimated_rows(version, oid);
        let lowered = lower::view(&query, &version.catalog, &rows)?;
        let first_id = view.attributes.iter().map(|attribute| attribute.id + 1).max().unwrap_or(1);
        view.attributes.extend((first_id..).zip(lowered.hidden).map(|(id, ty)| Attribute {
            hidden: true,
            ..Attribute::new(id, format!("sort_key_{id}"), ty)
        }));
        let (id, key, oid) = (lowered.program.root(), lowered.key, view.oid);
        view.indexes = vec![RelationIndex {
            oid: index,
            name: None,
            id,
            key,
            unique: false,
            constraint: false,
        }];
        self.put(view)?;
        self.transaction.build(&lowered.program)?;
        self.interrupt.check()?;

        let version = self.transaction.latest()?;
        let snapshot = self.transaction.snapshot(&version, [oid]);
        match snapshot.error(id) {
            Some(error) => Err(error),
            None => {
                Ok(snapshot.index(id).scan().map(|entry| entry.weight).sum::<Weight>() as usize)
            }
        }
    }

    fn create_index(&mut self, relation: &Relation, index: &NewIndex) -> Result<()> {
        // A view cannot refuse a write, so there a duplicate is an error beside the view.
        let on_view = relation.kind != RelationKind::Table;
        let unique = (index.unique && on_view).then(|| index.name.clone());
        let program = lower::index(relation, &index.key, unique);
        let index = index.clone().with_id(program.root());
        let change = CatalogChange::AddIndex { relation: relation.oid, index: index.clone() };
        self.transaction.change_catalog(&[change])?;
        self.transaction.build(&program)?;
        if index.unique {
            self.transaction.check_new_index(relation, &index, &self.settings.zone)?;
        }
        self.interrupt.check()
    }

    fn put(&mut self, relation: Relation) -> Result<()> {
        self.transaction.change_catalog(&[CatalogChange::Put(Object::Relation(Arc::new(relation)))])
    }
}
