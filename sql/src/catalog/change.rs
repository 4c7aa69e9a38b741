//! Changes to a catalog: what each checks, and the lookups by name and dependency that it keeps up.

use std::sync::Arc;

use freshet_types::{Error, Result, SqlState};

use super::{Catalog, Entry, Namespace, Object, Oid, RelationIndex, RelationKind, next_version};

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "a statement has few of them")]
pub enum CatalogChange {
    /// Creates the object, or replaces the one with its oid.
    Put(Object),
    /// Nothing may depend on the object any more.
    Remove(Oid),
    /// Unlike a `Put` of the relation, this commutes with changes to its other indexes.
    AddIndex {
        relation: Oid,
        index: RelationIndex,
    },
    RemoveIndex {
        relation: Oid,
        index: Oid,
    },
}

impl Catalog {
    /// Checks names and dependencies anew, since the change may have been made for another catalog.
    /// A change that fails leaves the catalog as it was.
    pub fn apply(&mut self, change: &CatalogChange) -> Result<()> {
        match change {
            CatalogChange::Put(object) => self.put(object.clone()),
            CatalogChange::Remove(oid) => {
                self.object(*oid).ok_or_else(concurrently_dropped)?;
                self.drop_order(&[*oid], false)?;
                self.version = next_version();
                self.unlink(*oid);
                Ok(())
            }
            CatalogChange::AddIndex { relation, index } => {
                self.edit_indexes(*relation, |indexes| indexes.push(index.clone()))
            }
            CatalogChange::RemoveIndex { relation, index } => {
                self.edit_indexes(*relation, |indexes| indexes.retain(|kept| kept.oid != *index))
            }
        }
    }

    fn edit_indexes(&mut self, oid: Oid, edit: impl FnOnce(&mut Vec<RelationIndex>)) -> Result<()> {
        let mut relation = self.get_relation(oid).ok_or_else(concurrently_dropped)?.clone();
        edit(&mut Arc::make_mut(&mut relation).indexes);
        self.put(Object::Relation(relation))
    }

    fn put(&mut self, object: Object) -> Result<()> {
        self.check_names(&object)?;
        if object.dependencies().any(|oid| self.object(oid).is_none()) {
            return Err(concurrently_dropped());
        }
        self.check_sinks(&object)?;
        self.version = next_version();
        self.unlink(object.oid());
        self.link(object);
        Ok(())
    }

    /// A sink reads the history of one index, which a relation's new one would not go on from.
    fn check_sinks(&self, object: &Object) -> Result<()> {
        let Object::Relation(relation) = object else { return Ok(()) };
        let is_cut_off = |oid: &Oid| {
            matches!(self.get_relation(*oid).map(|it| &it.kind), Some(RelationKind::Sink { of, index })
                if *of == relation.oid && relation.indexes.first().is_some_and(|own| own.id != *index))
        };
        let Some(sink) = self.dependents(relation.oid).find(is_cut_off) else { return Ok(()) };
        let message = format!(
            "cannot rewrite {} while {} reads it",
            self.describe(relation.oid),
            self.describe(sink)
        );
        Err(Error::new(SqlState::DEPENDENT_OBJECTS_STILL_EXIST, message)
            .with_hint("Drop the sink, and create it again afterwards."))
    }

    /// Fails if a name that the object needs is taken.
    pub(crate) fn check_names(&self, object: &Object) -> Result<()> {
        let names = names(object);
        for (position, key) in names.iter().enumerate() {
            let taken = self.named(key.0, &key.1).is_some_and(|owner| owner != object.oid());
            if taken || names[..position].contains(key) {
                let (code, noun) = match key.0 {
                    Namespace::Schemas => (SqlState::DUPLICATE_SCHEMA, "schema"),
                    Namespace::Relations(_) => (SqlState::DUPLICATE_TABLE, "relation"),
                    Namespace::Types(_) => (SqlState::DUPLICATE_OBJECT, "type"),
                    Namespace::Functions(_) => (SqlState::DUPLICATE_FUNCTION, "function"),
                    Namespace::Roles => (SqlState::DUPLICATE_OBJECT, "role"),
                };
                return Err(Error::new(code, format!("{noun} \"{}\" already exists", key.1)));
            }
        }
        Ok(())
    }

    pub(super) fn link(&mut self, object: Object) {
        let oid = object.oid();
        self.names.extend(names(&object).into_iter().map(|name| (name, oid)));
        self.dependents.extend(object.dependencies().map(|dependency| (dependency, oid)));
        self.referrers.extend(parents(&object).map(|parent| (parent, oid)));
        if matches!(&object, Object::Relation(it) if it.function().is_some()) {
            self.functions.insert((object.name().to_owned(), oid));
        }
        self.directory.list(&object, true);
        self.objects.insert(oid, Entry { version: self.version, object });
    }

    pub(super) fn unlink(&mut self, oid: Oid) {
        let Some(Entry { object, .. }) = self.objects.remove(&oid) else { return };
        self.directory.list(&object, false);
        for name in names(&object) {
            self.names.remove(&name);
        }
        self.functions.remove(&(object.name().to_owned(), oid));
        for parent in parents(&object) {
            self.referrers.remove(&(parent, oid));
        }
        for dependency in object.dependencies() {
            self.dependents.remove(&(dependency, oid));
        }
    }
}

fn names(object: &Object) -> Vec<(Namespace, String)> {
    let name = object.name().to_owned();
    match object {
        Object::Schema(_) => vec![(Namespace::Schemas, name)],
        Object::Role(_) => vec![(Namespace::Roles, name)],
        Object::Enum { schema, .. } => vec![(Namespace::Types(*schema), name)],
        Object::Relation(relation) if let Some(function) = relation.function() => {
            vec![(Namespace::Functions(relation.schema), function.signature(&name))]
        }
        Object::Relation(relation) => {
            let space = Namespace::Relations(relation.schema);
            let indexes = relation.indexes.iter().filter_map(|index| index.name.clone());
            let own = [(space, name.clone()), (Namespace::Types(relation.schema), name)];
            own.into_iter().chain(indexes.map(|name| (space, name))).collect()
        }
    }
}

fn parents(object: &Object) -> impl Iterator<Item = Oid> {
    let constraints =
        if let Object::Relation(table) = object { &table.constraints[..] } else { &[] };
    constraints.iter().filter_map(|constraint| Some(constraint.foreign_key()?.parent))
}

fn concurrently_dropped() -> Error {
    let message = "an object that this transaction uses was concurrently dropped";
    Error::new(SqlState::UNDEFINED_OBJECT, message)
}
