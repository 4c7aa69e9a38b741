//! `pg_depend` and `pg_shdepend`, in the shapes that PostgreSQL gives them. pg_dump orders a dump by
//! the first, so it also has what a definition needs beyond the objects that it names.

use std::collections::BTreeSet;

use freshet_sql::Catalog;
use freshet_sql::catalog::{
    FIRST_ROLE, FIRST_USER_OID, Named, Object, Oid, PRIMARY_KEY_USE, Procedure, Relation,
    RelationKind, RowExpr, Rule, Timing,
};

use super::extended_statistics::STATISTICS;
use super::objects::DATABASE;
use super::omissions::has_memory;
use super::relations::{default, default_oid, numbered};
use super::{FRESHET_OID, Introspection, Row, row};

// The oids of the catalogs that hold each class of object.
pub const CLASS: Oid = 1259;
pub const TYPE: Oid = 1247;
pub const NAMESPACE: Oid = 2615;
pub const CONSTRAINT: Oid = 2606;
const PROCEDURE: Oid = 1255;
const ROLE: Oid = 1260;
const DEFAULT: Oid = 2604;
const RULE: Oid = 2618;
const EXTENSION: Oid = 3079;

/// The class and the oid of an object.
type Address = (Oid, Oid);

pub fn class_of(object: &Object) -> Oid {
    match object {
        Object::Schema(_) => NAMESPACE,
        Object::Enum { .. } => TYPE,
        Object::Role(_) => ROLE,
        Object::Relation(relation) if relation.function().is_some() => PROCEDURE,
        Object::Relation(_) => CLASS,
    }
}

struct Dependencies<'a> {
    catalog: &'a Catalog,
    /// The dependent, the letter of the kind, what it depends on, and the column of that or zero.
    all: BTreeSet<(Address, char, Address, i16)>,
}

pub fn all(view: &Introspection) -> Vec<Row> {
    let mut found = Dependencies { catalog: view.catalog(), all: BTreeSet::new() };
    // As members of a built-in extension, the objects of the schema `freshet` stay out of dumps.
    for procedure in Procedure::built_in().iter().filter(|it| it.schema == FRESHET_OID) {
        found.add((PROCEDURE, procedure.oid), 'e', (EXTENSION, FRESHET_OID), 0);
    }
    for object in view.described() {
        let own = (class_of(object), object.oid());
        if object.oid() == FRESHET_OID || object.schema() == Some(FRESHET_OID) {
            found.add(own, 'e', (EXTENSION, FRESHET_OID), 0);
        }
        let Some(schema) = object.schema().filter(|_| object.oid() >= FIRST_USER_OID) else {
            continue;
        };
        found.add(own, 'n', (NAMESPACE, schema), 0);
        match object {
            Object::Relation(function) if own.0 == PROCEDURE => found.query(own, function),
            Object::Relation(relation) => found.relation(relation),
            _ => {}
        }
    }
    let describe = |((class, oid), kind, (of_class, of), column): (Address, char, Address, i16)| {
        row![
            classid: class, objid: oid, deptype: kind, refclassid: of_class, refobjid: of,
            refobjsubid: column,
        ]
    };
    found.all.into_iter().map(describe).collect()
}

/// The roles that own each object, or have privileges on it. The first superuser is never listed.
pub fn on_roles(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for object in view.described() {
        let meta = object.meta();
        let grantees = meta.grants.keys().filter(|it| **it != meta.owner).map(|it| (*it, 'a'));
        for (role, kind) in grantees.chain([(meta.owner, 'o')]).filter(|(it, _)| *it > FIRST_ROLE) {
            rows.push(row![
                dbid: DATABASE, classid: class_of(object), objid: object.oid(), refclassid: ROLE,
                refobjid: role, deptype: kind,
            ]);
        }
    }
    rows
}

impl Dependencies<'_> {
    fn add(&mut self, dependent: Address, kind: char, of: Address, column: i16) {
        self.all.insert((dependent, kind, of, column));
    }

    /// Models and secrets are in none of PostgreSQL's catalogs, so they are skipped.
    fn add_named(&mut self, dependent: Address, oid: Oid) {
        if let Some(object) = self.catalog.object(oid).filter(|it| super::is_described(it)) {
            self.add(dependent, 'n', (class_of(object), oid), 0);
        }
    }

    fn add_primary_key(&mut self, dependent: Address, table: &Relation) {
        if let Some(key) = table.primary_key() {
            self.add(dependent, 'n', (CONSTRAINT, key.oid), 0);
        }
    }

    /// An index that a constraint made comes with that constraint.
    fn add_index(&mut self, dependent: Address, oid: Oid) {
        let catalog = self.catalog;
        if let Some(index) = catalog.relations().flat_map(|it| &it.indexes).find(|it| it.oid == oid)
        {
            self.add(dependent, 'n', (if index.constraint { CONSTRAINT } else { CLASS }, oid), 0);
        }
    }

    fn expr(&mut self, dependent: Address, expr: &RowExpr) {
        expr.sql.objects().for_each(|oid| self.add_named(dependent, oid));
    }

    /// What a view's rule or a function names: each relation by the columns in use, if any is.
    fn query(&mut self, dependent: Address, user: &Relation) {
        for named in user.stored_query.iter().flat_map(|source| source.sql.names.values()) {
            if let Named::QuotedIndex(oid) = *named {
                self.add_index(dependent, oid);
            }
        }
        for oid in &user.dependencies {
            let mut has_columns = false;
            if let Some(read) = self.catalog.get_relation(*oid) {
                for (position, _) in
                    read.visible().filter(|(_, it)| user.uses.contains(&(*oid, it.id)))
                {
                    self.add(dependent, 'n', (CLASS, *oid), read.number(position));
                    has_columns = true;
                }
                if user.uses.contains(&(*oid, PRIMARY_KEY_USE)) {
                    self.add_primary_key(dependent, read);
                }
            }
            if !has_columns {
                self.add_named(dependent, *oid);
            }
        }
    }

    /// A materialized view whose state cannot be computed again is planned for the keys and the
    /// watermarks of its tables. So it comes after those, and after the real queries of plain views.
    fn lasting_state(&mut self, rule: Address, view: &Relation) {
        let catalog = self.catalog;
        let below = catalog.foundations(view.dependencies.iter().copied());
        let below: Vec<_> = below.iter().filter_map(|oid| catalog.get_relation(*oid)).collect();
        if !has_memory(view)
            && view.retain_history.is_none()
            && below.iter().all(|table| table.timing == Timing::default())
        {
            return;
        }
        for relation in below {
            self.add_primary_key(rule, relation);
            if relation.timing.watermark.is_some() || matches!(relation.kind, RelationKind::View(_))
            {
                self.add(rule, 'n', (RULE, relation.oid), 0);
            }
        }
    }

    fn relation(&mut self, relation: &Relation) {
        let (catalog, own, rule) = (self.catalog, (CLASS, relation.oid), (RULE, relation.oid));
        if relation.stored_query.is_some() {
            self.add(rule, 'i', own, 0);
            self.query(rule, relation);
        }
        if matches!(relation.kind, RelationKind::MaterializedView(_)) {
            self.lasting_state(rule, relation);
        }
        if let Some(watermark) = relation.timing.watermark {
            self.add(rule, 'a', own, relation.number(watermark.column));
            self.add_primary_key(rule, relation);
        }
        if let Some((table, position)) = relation.sequence().and_then(|sequence| sequence.owned_by)
            && let Some(table) = catalog.get_relation(table)
        {
            let identity = table.attributes[position].identity;
            let kind =
                if identity.is_some_and(|it| it.sequence == relation.oid) { 'i' } else { 'a' };
            self.add(own, kind, (CLASS, table.oid), table.number(position));
        }
        for (number, attribute) in numbered(relation).filter(|(_, attribute)| !attribute.dropped) {
            let ty = attribute.ty.element().unwrap_or(&attribute.ty).oid();
            if ty >= FIRST_USER_OID {
                self.add_named(own, ty);
            }
            if let Some(default) = default(attribute) {
                let own_default = (DEFAULT, default_oid(relation, number));
                self.add(own_default, 'a', own, number);
                self.expr(own_default, default);
            }
        }
        for index in relation.indexes.iter().filter(|index| index.name.is_some()) {
            self.add((if index.constraint { CONSTRAINT } else { CLASS }, index.oid), 'a', own, 0);
            if index.constraint {
                self.add((CLASS, index.oid), 'i', (CONSTRAINT, index.oid), 0);
            }
            if let Some(computed) = &index.computed {
                for expr in computed.key.iter().map(|(key, _)| key).chain(&computed.predicate) {
                    self.expr((CLASS, index.oid), expr);
                }
            }
        }
        for statistics in &relation.tuning.statistics {
            self.add((STATISTICS, statistics.oid), 'a', own, 0);
        }
        for constraint in &relation.constraints {
            let dependent = (CONSTRAINT, constraint.oid);
            self.add(dependent, 'a', own, 0);
            match &constraint.rule {
                Rule::Check(check) => self.expr(dependent, check),
                Rule::Foreign(key) => {
                    self.add(dependent, 'n', (CLASS, key.parent), 0);
                    if let Some(index) = catalog.relation(key.parent).key_on(&key.referenced) {
                        self.add(dependent, 'n', (CLASS, index.oid), 0);
                    }
                }
            }
        }
    }
}
