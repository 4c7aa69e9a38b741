//! What exists: roles, schemas, enum types, and relations with their indexes. Functions, sinks,
//! models and secrets are kinds of relation.
//!
//! A catalog is a persistent value, so every snapshot and transaction holds its own at no cost. DDL
//! is a list of [`CatalogChange`]s, which a transaction applies to its private catalog at once and
//! to the latest one when it commits.

mod access;
mod change;
mod constraint;
mod defaults;
mod dependency;
mod directory;
mod function;
mod link;
mod lookups;
mod narrow;
mod object;
mod operator_class;
mod procedure;
mod relation;
mod sequence;
mod spelled_query;
mod stored_sql;
mod timing;
mod tuning;
mod updatable;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use freshet_types::{EnumType, Result};
use imbl::ordmap::DiffItem;
use imbl::{HashMap, OrdMap, OrdSet};

pub use access::{EVERYBODY, FIRST_ROLE, Meta, Privilege, Role, denied};
pub use change::CatalogChange;
pub use constraint::{Behaviour, Constraint, ForeignKey, Reaction, Rule};
pub use defaults::{Assignments, Scope, assign};
use directory::Directory;
pub use function::{Aggregate, Callee, Function, Language, Promises};
pub use link::{Link, LinkOption, Pause};
pub use lookups::Lookups;
use lookups::{Lookup, Recorder};
pub use object::{Object, Schema};
pub use operator_class::OperatorClass;
pub use procedure::{PSEUDO_TYPES, Procedure, ProcedureKind, pseudo_type};
pub use relation::{
    Attribute, Collation, Computed, Oid, OnCommit, PRIMARY_KEY_USE, Relation, RelationIndex,
    RelationKind,
};
pub use sequence::{Identity, Sequence};
pub use stored_sql::{
    BoundQuery, IN_TIME_ZONE, Named, RowExpr, Speller, Sql, StarColumn, StoredQuery,
};
pub use timing::{Accepted, CLOCK, Closing, Horizon, LATE_ROWS, Timing, Upkeep, WATERMARK_RULE};
pub use tuning::{
    ColumnTuning, IndexTuning, Method, PartTuning, ReplicaIdentity, Statistics, Tuning,
};
pub use updatable::Route;

pub const SYSTEM_SCHEMA: Oid = 11;
pub const INFORMATION_SCHEMA: Oid = 13000;
pub const FRESHET_SCHEMA_OID: Oid = 15000;

/// Starts the name of each session's schema for temporary objects.
pub const TEMPORARY_PREFIX: &str = "pg_temp_";

/// The oid of the schema `public` in a new database.
pub const PUBLIC_SCHEMA: Oid = 2200;

/// Lower oids belong to what is built in.
pub const FIRST_USER_OID: Oid = 16384;

/// From here up, oids belong to relations that last for one statement.
pub const FIRST_STAND_IN: Oid = 0xFF00_0000;

/// Starts the key of every document of the catalog.
pub const DOCUMENT_PREFIX: &str = "catalog/";

#[derive(Clone, Debug)]
pub struct Catalog {
    version: u64,
    objects: OrdMap<Oid, Entry>,
    /// The name of an index leads to its relation.
    names: HashMap<(Namespace, String), Oid>,
    /// (object, an object that depends on it).
    dependents: OrdSet<(Oid, Oid)>,
    /// (table, a table with a foreign key to it).
    referrers: OrdSet<(Oid, Oid)>,
    /// Each with its name, which its overloads share.
    functions: OrdSet<(String, Oid)>,
    directory: Directory,
    /// Found by oid and by name, but neither listed nor stored.
    built_in: Option<Arc<Catalog>>,
    /// Whatever reads the fields above for a plan must note its lookup here.
    recorder: Option<Recorder>,
}

#[derive(Clone, Debug)]
struct Entry {
    /// The version of the catalog that wrote it, so that a diff need not compare objects.
    version: u64,
    object: Object,
}

impl PartialEq for Entry {
    fn eq(&self, other: &Entry) -> bool {
        self.version == other.version
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Namespace {
    Schemas,
    Roles,
    /// The relations and indexes of a schema.
    Relations(Oid),
    /// The types of a schema. A relation's name is taken here too, by its row type.
    Types(Oid),
    /// The signatures of a schema's functions.
    Functions(Oid),
}

impl Default for Catalog {
    fn default() -> Catalog {
        Catalog::new()
    }
}

impl Catalog {
    /// The catalog of a new database, which has the schema `public` and a superuser.
    pub fn new() -> Catalog {
        let mut catalog = Catalog::empty();
        let mut public = Schema::new(PUBLIC_SCHEMA, "public");
        public.meta.grants.insert(EVERYBODY, [Privilege::Usage].into());
        let first = Role {
            oid: FIRST_ROLE,
            name: "freshet".into(),
            is_superuser: true,
            can_log_in: true,
            ..Role::default()
        };
        catalog.link(Object::Role(Arc::new(first)));
        catalog.link(Object::Schema(Arc::new(public)));
        catalog
    }

    /// No object at all. `catalog.diff(&Catalog::empty())` gives every document.
    pub fn empty() -> Catalog {
        Catalog {
            version: next_version(),
            objects: OrdMap::new(),
            names: HashMap::new(),
            dependents: OrdSet::new(),
            referrers: OrdSet::new(),
            functions: OrdSet::new(),
            directory: Directory::default(),
            built_in: None,
            recorder: None,
        }
    }

    #[must_use]
    pub fn with_built_in(self, built_in: Arc<Catalog>) -> Catalog {
        Catalog { built_in: Some(built_in), ..self }
    }

    /// Adds a relation for the length of one statement. It has no name.
    pub fn add_stand_in(&mut self, relation: Arc<Relation>) {
        self.objects.insert(
            relation.oid,
            Entry { version: self.version, object: Object::Relation(relation) },
        );
    }

    fn named(&self, namespace: Namespace, name: &str) -> Option<Oid> {
        self.note(|| Lookup::Name(namespace, name.to_owned()));
        let own = self.names.get(&(namespace, name.to_owned())).copied();
        own.or_else(|| self.built_in.as_ref()?.named(namespace, name))
    }

    /// Applies the documents that [`Catalog::diff`] gave, and skips those that are not the catalog's.
    /// Gives the objects that came or changed, whose SQL is not [bound](crate::bind_stored) yet.
    pub fn read<'a>(
        &mut self,
        documents: impl IntoIterator<Item = (&'a str, Option<&'a [u8]>)>,
    ) -> Result<Vec<Oid>> {
        let mut objects = std::collections::BTreeMap::new();
        for (name, document) in documents {
            if let Some(oid) = name.strip_prefix(DOCUMENT_PREFIX).and_then(|oid| oid.parse().ok()) {
                objects.insert(oid, document.map(Object::from_document).transpose()?);
            }
        }
        // A name may pass from one object to another.
        objects.keys().for_each(|oid| self.unlink(*oid));
        self.version = next_version();
        let read = objects.values().flatten().map(Object::oid).collect();
        objects.into_values().flatten().for_each(|object| self.link(object));
        Ok(read)
    }

    /// Replaces a stored relation by what this release makes of it. Nothing is checked.
    pub fn restate(&mut self, relation: Relation) {
        self.version = next_version();
        self.unlink(relation.oid);
        self.link(relation.into());
    }

    /// The documents to write, or with `None` to delete, to get from `earlier` to this catalog.
    pub fn diff(&self, earlier: &Catalog) -> Vec<(String, Option<Arc<[u8]>>)> {
        if self.version == earlier.version {
            return Vec::new();
        }
        let documents = earlier.objects.diff(&self.objects).map(|item| match item {
            DiffItem::Add(oid, entry) | DiffItem::Update { new: (oid, entry), .. } => {
                (oid, Some(entry.object.to_document()))
            }
            DiffItem::Remove(oid, _) => (oid, None),
        });
        documents.map(|(oid, document)| (format!("{DOCUMENT_PREFIX}{oid}"), document)).collect()
    }

    /// Within a process, catalogs with one version are the same, whichever transaction holds them.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// An oid above all that are in use, for the allocator to start from.
    pub fn next_oid(&self) -> Oid {
        let highest = self.objects().map(|object| match object {
            Object::Schema(_) | Object::Role(_) => object.oid(),
            Object::Relation(relation) => {
                let parts = relation.indexes.iter().map(|index| index.oid);
                let parts =
                    parts.chain(relation.constraints.iter().map(|constraint| constraint.oid));
                parts
                    .chain(relation.tuning.statistics.iter().map(|statistics| statistics.oid))
                    .chain(relation.sequence().map(|sequence| sequence.counter.0))
                    .chain(relation.timing.reset)
                    .fold(relation.oid.max(relation.upkeep.build), Oid::max)
            }
            Object::Enum { ty, .. } => ty.oid.max(ty.array_oid),
        });
        highest.map(|oid| oid + 1).fold(FIRST_USER_OID, Oid::max)
    }

    /// In the order of their oids.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.note(|| Lookup::Everything);
        self.objects.values().map(|entry| &entry.object)
    }

    pub fn relations(&self) -> impl Iterator<Item = &Arc<Relation>> {
        self.objects().filter_map(|object| match object {
            Object::Relation(relation) => Some(relation),
            _ => None,
        })
    }

    pub fn object(&self, oid: Oid) -> Option<&Object> {
        self.note(|| Lookup::Object(oid));
        self.objects
            .get(&oid)
            .map(|entry| &entry.object)
            .or_else(|| self.built_in.as_ref()?.object(oid))
    }

    /// A relation that is known to exist, such as one in a plan bound against this catalog.
    pub fn relation(&self, oid: Oid) -> &Arc<Relation> {
        self.get_relation(oid).expect("the relation is in the catalog")
    }

    pub fn get_relation(&self, oid: Oid) -> Option<&Arc<Relation>> {
        match self.object(oid)? {
            Object::Relation(relation) => Some(relation),
            _ => None,
        }
    }

    pub fn find_schema(&self, name: &str) -> Option<Oid> {
        self.named(Namespace::Schemas, name)
    }

    pub fn find_role(&self, name: &str) -> Option<&Role> {
        self.role(self.named(Namespace::Roles, name)?)
    }

    /// The schemas in which a bare name is looked for. `pg_catalog` comes first unless it is listed.
    pub fn searched(&self, search_path: &[String]) -> impl Iterator<Item = Oid> {
        let implicit = search_path.iter().all(|name| name != "pg_catalog").then_some(SYSTEM_SCHEMA);
        implicit.into_iter().chain(search_path.iter().filter_map(|name| self.find_schema(name)))
    }

    /// As [`Catalog::searched`], for a session with this schema of temporary objects. That comes
    /// first of all, unless `pg_temp` is listed.
    pub fn searched_with(&self, temporary: &str, search_path: &[String]) -> Vec<Oid> {
        let is_listed = |name: &str| search_path.iter().any(|listed| listed == name);
        let implicit = ["pg_temp", "pg_catalog"].into_iter().filter(|name| !is_listed(name));
        let names = implicit.chain(search_path.iter().map(String::as_str));
        names
            .filter_map(|name| self.find_schema(if name == "pg_temp" { temporary } else { name }))
            .collect()
    }

    pub fn is_temporary(&self, schema: Oid) -> bool {
        self.object(schema).is_some_and(|schema| schema.name().starts_with(TEMPORARY_PREFIX))
    }

    /// The foreign keys that lead to a table, each with its own table.
    pub fn references_to(
        &self,
        table: Oid,
    ) -> impl Iterator<Item = (&Arc<Relation>, &Constraint, &ForeignKey)> {
        self.note(|| Lookup::Referrers(table));
        let children = self
            .referrers
            .range((table, Oid::MIN)..=(table, Oid::MAX))
            .map(|(_, child)| self.relation(*child));
        children.flat_map(move |child| {
            let keys =
                child.constraints.iter().filter_map(move |c| Some((child, c, c.foreign_key()?)));
            keys.filter(move |(.., key)| key.parent == table)
        })
    }

    /// What is built in, and then all else.
    pub fn all_objects(&self) -> impl Iterator<Item = &Object> {
        let stored = self.objects().filter(|object| object.oid() < FIRST_STAND_IN);
        self.built_in.iter().flat_map(|catalog| catalog.objects()).chain(stored)
    }

    pub fn find_relation(&self, schema: Oid, name: &str) -> Option<&Arc<Relation>> {
        self.find_owner(schema, name).filter(|relation| relation.name == name)
    }

    pub fn find_index(&self, schema: Oid, name: &str) -> Option<(&Arc<Relation>, &RelationIndex)> {
        let relation = self.find_owner(schema, name)?;
        let index = relation.indexes.iter().find(|index| index.name.as_deref() == Some(name))?;
        Some((relation, index))
    }

    /// The relation with this name, or the one that has an index with it.
    pub fn find_owner(&self, schema: Oid, name: &str) -> Option<&Arc<Relation>> {
        self.get_relation(self.named(Namespace::Relations(schema), name)?)
    }

    pub fn has_function(&self, name: &str) -> bool {
        self.note(|| Lookup::Functions(name.to_owned()));
        !self.functions.is_empty() && self.named_functions(name).next().is_some()
    }

    /// The overloads of a name.
    pub fn functions(
        &self,
        schema: Oid,
        name: &str,
    ) -> impl Iterator<Item = (&Arc<Relation>, &Function)> {
        let within = self.named_functions(name).filter(move |function| function.schema == schema);
        within.filter_map(|relation| Some((relation, relation.function()?)))
    }

    fn named_functions(&self, name: &str) -> impl Iterator<Item = &Arc<Relation>> + use<'_> {
        self.note(|| Lookup::Functions(name.to_owned()));
        let named = self.functions.range((name.to_owned(), Oid::MIN)..=(name.to_owned(), Oid::MAX));
        named.map(|(_, oid)| self.relation(*oid))
    }

    pub fn find_enum(&self, schema: Oid, name: &str) -> Option<&Arc<EnumType>> {
        match self.object(self.named(Namespace::Types(schema), name)?)? {
            Object::Enum { ty, .. } => Some(ty),
            _ => None,
        }
    }
}

fn next_version() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
