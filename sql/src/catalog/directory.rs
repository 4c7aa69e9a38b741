//! Lists that spare DDL and the catalogs a walk over every relation.

use std::sync::Arc;

use freshet_engine::IndexId;
use imbl::{OrdMap, OrdSet};

use super::lookups::Lookup;
use super::{Catalog, Object, Oid, Relation, RelationKind, Sequence, Timing};

#[derive(Clone, Debug, Default)]
pub(super) struct Directory {
    schemas: OrdSet<Oid>,
    active: OrdSet<Oid>,
    /// (table, a sequence that one of its columns owns).
    owned: OrdSet<(Oid, Oid)>,
    /// The relation of each index, by the index's oid.
    indexed: OrdMap<Oid, Oid>,
    /// Each of a relation's [roots](Relation::roots), with the relation.
    roots: OrdSet<(IndexId, Oid)>,
}

impl Directory {
    /// Adds an object, or takes it out.
    pub fn list(&mut self, object: &Object, is_present: bool) {
        fn set<T: Ord + Clone>(list: &mut OrdSet<T>, item: T, is_present: bool) {
            drop(if is_present { list.insert(item) } else { list.remove(&item) });
        }
        let relation = match object {
            Object::Relation(relation) => relation,
            Object::Schema(schema) => return set(&mut self.schemas, schema.oid, is_present),
            _ => return,
        };
        if relation.is_active() {
            set(&mut self.active, relation.oid, is_present);
        }
        if let Some((table, _)) = relation.sequence().and_then(|sequence| sequence.owned_by) {
            set(&mut self.owned, (table, relation.oid), is_present);
        }
        for root in relation.roots() {
            set(&mut self.roots, (root, relation.oid), is_present);
        }
        for index in &relation.indexes {
            if is_present {
                self.indexed.insert(index.oid, relation.oid);
            } else {
                self.indexed.remove(&index.oid);
            }
        }
    }
}

impl Relation {
    /// Whether it has a connector, a timing or a history, or calls a model.
    fn is_active(&self) -> bool {
        self.link.is_some()
            || matches!(self.kind, RelationKind::Sink { .. })
            || self.timing != Timing::default()
            || self.retain_history.is_some()
            || self.upkeep.trails
    }

    /// The index whose history it needs, and for how many microseconds. A sink asks for no time, but
    /// what it has not delivered is held, up to its limit.
    pub fn retained(&self) -> Option<(IndexId, i64)> {
        match self.kind {
            RelationKind::Sink { index, .. } => Some((index, 0)),
            _ => Some((self.indexes.first()?.id, self.retain_history?)),
        }
    }

    /// Every index that it names: the engine keeps these, and what they are derived from.
    pub fn roots(&self) -> impl Iterator<Item = IndexId> {
        let indexes = self.indexes.iter().map(|index| index.id);
        let accepted = self.upkeep.accepted.iter().map(|accepted| accepted.index);
        let marks = [self.mark(), self.times_ahead(), self.late_rows(), self.upkeep.gate()];
        let history = self.retained().map(|(id, _)| id.history());
        let rejections = self.rejection_indexes().into_iter().flatten();
        indexes.chain(accepted).chain(marks.into_iter().flatten()).chain(history).chain(rejections)
    }
}

impl Catalog {
    fn directory(&self) -> &Directory {
        self.note(|| Lookup::Everything);
        &self.directory
    }

    /// The relations that have a connector, a timing or a history, or that call a model.
    pub fn active_relations(&self) -> impl Iterator<Item = &Arc<Relation>> {
        self.directory().active.iter().map(|oid| self.relation(*oid))
    }

    /// Whether a relation has this among its [roots](Relation::roots).
    pub fn has_root(&self, id: IndexId) -> bool {
        self.directory().roots.range((id, Oid::MIN)..=(id, Oid::MAX)).next().is_some()
    }

    /// The relation that has the index with this oid.
    pub fn indexed_by(&self, index: Oid) -> Option<&Arc<Relation>> {
        self.directory().indexed.get(&index).map(|oid| self.relation(*oid))
    }

    /// In every schema, the relation that has this name, or an index with it.
    pub fn owners_of_name(&self, name: &str) -> impl Iterator<Item = &Arc<Relation>> {
        let built_in = self.built_in.iter().flat_map(|catalog| &catalog.directory.schemas);
        let schemas = built_in.chain(&self.directory().schemas);
        schemas.filter_map(move |schema| self.find_owner(*schema, name))
    }

    /// The sequences that are dropped with the columns of a table.
    pub fn owned_sequences(&self, table: Oid) -> impl Iterator<Item = (&Relation, &Sequence)> {
        let owned = self.directory().owned.range((table, Oid::MIN)..=(table, Oid::MAX));
        let relations = owned.map(|(_, sequence)| &**self.relation(*sequence));
        relations.filter_map(|relation| Some((relation, relation.sequence()?)))
    }
}
