//! Which objects go with which when one is dropped.

use std::collections::HashSet;

use freshet_types::{Error, Result, SqlState};

use super::{Catalog, Lookup, Object, Oid, PUBLIC_SCHEMA};

impl Catalog {
    /// The objects that depend on this one directly.
    pub fn dependents(&self, oid: Oid) -> impl DoubleEndedIterator<Item = Oid> {
        self.note(|| Lookup::Dependents(oid));
        self.dependents.range((oid, Oid::MIN)..=(oid, Oid::MAX)).map(|(_, dependent)| *dependent)
    }

    /// The views that name this attribute of a relation.
    pub fn column_users(&self, relation: Oid, attribute: u32) -> Vec<Oid> {
        let uses = |oid: &Oid| {
            self.get_relation(*oid).is_some_and(|view| view.uses.contains(&(relation, attribute)))
        };
        self.dependents(relation).filter(uses).collect()
    }

    /// All that depends on an object, each after the objects that it depends on.
    pub fn derived_from(&self, oid: Oid) -> Vec<Oid> {
        self.drop_order(&[oid], true).into_iter().flatten().rev().skip(1).collect()
    }

    /// Whether a view reads whole rows of this relation, and so must follow any change to its columns.
    pub fn is_read_whole(&self, relation: Oid) -> bool {
        let mut views =
            self.derived_from(relation).into_iter().filter_map(|oid| self.get_relation(oid));
        views.any(|view| view.whole_rows.contains(&relation))
    }

    /// The views whose results have a name that changes when `new` replaces a schema or an enum.
    pub fn views_printing(&self, new: &Object) -> Vec<Oid> {
        let is_renamed = |old: &Object| (old.schema(), old.name()) != (new.schema(), new.name());
        if !matches!(new, Object::Schema(_) | Object::Enum { .. })
            || !self.object(new.oid()).is_some_and(is_renamed)
        {
            return Vec::new();
        }
        let is_concerned = |ty: &Oid| {
            *ty == new.oid() || self.object(*ty).and_then(Object::schema) == Some(new.oid())
        };
        let views = self.relations().filter(|view| view.printed_types.iter().any(is_concerned));
        self.in_dependency_order(&views.map(|view| view.oid).collect::<Vec<_>>())
    }

    /// These objects, each after those among them that it depends on, however indirectly.
    pub fn in_dependency_order(&self, objects: &[Oid]) -> Vec<Oid> {
        let wanted: HashSet<Oid> = objects.iter().copied().collect();
        let (mut order, mut seen) = (Vec::new(), HashSet::new());
        // (object, whether its dependencies are done)
        let mut stack: Vec<_> = objects.iter().rev().map(|oid| (*oid, false)).collect();
        while let Some((oid, is_done)) = stack.pop() {
            if is_done {
                order.push(oid);
            } else if seen.insert(oid) {
                stack.push((oid, true));
                let below = self.object(oid).into_iter().flat_map(Object::dependencies);
                stack.extend(below.map(|dependency| (dependency, false)));
            }
        }
        order.retain(|oid| wanted.contains(oid));
        order
    }

    /// These objects, and all that they depend on.
    pub fn foundations(&self, objects: impl IntoIterator<Item = Oid>) -> HashSet<Oid> {
        let (mut found, mut open) = (HashSet::new(), Vec::from_iter(objects));
        while let Some(oid) = open.pop() {
            if found.insert(oid) {
                open.extend(self.object(oid).into_iter().flat_map(Object::dependencies));
            }
        }
        found
    }

    /// The targets and all that depends on them, each before the objects that it depends on.
    /// Without `cascade`, it is error 2BP01 if that is more than the targets.
    pub fn drop_order(&self, targets: &[Oid], cascade: bool) -> Result<Vec<Oid>> {
        let (mut order, mut seen, mut blockers) = (Vec::new(), HashSet::new(), Vec::new());
        let named: HashSet<Oid> = targets.iter().copied().collect();
        // (object, what it was reached from, whether its dependents are done)
        let mut stack: Vec<_> = targets.iter().map(|oid| (*oid, *oid, false)).collect();
        while let Some((oid, cause, done)) = stack.pop() {
            if done {
                order.push(oid);
            } else if seen.insert(oid) {
                if !cascade && !named.contains(&oid) {
                    let (object, cause) = (self.describe(oid), self.describe(cause));
                    blockers.push(format!("{object} depends on {cause}"));
                }
                stack.push((oid, cause, true));
                stack.extend(self.dependents(oid).rev().map(|dependent| (dependent, oid, false)));
            }
        }
        if blockers.is_empty() {
            return Ok(order);
        }
        let message = match targets {
            [oid] => {
                format!("cannot drop {} because other objects depend on it", self.describe(*oid))
            }
            _ => "cannot drop desired object(s) because other objects depend on them".into(),
        };
        Err(Error::new(SqlState::DEPENDENT_OBJECTS_STILL_EXIST, message)
            .with_detail(blockers.join("\n"))
            .with_hint("Use DROP ... CASCADE to drop the dependent objects too."))
    }

    /// As in "materialized view sales.totals".
    pub fn describe(&self, oid: Oid) -> String {
        let Some(object) = self.object(oid) else { return format!("object {oid}") };
        let schema = object.schema().filter(|schema| *schema != PUBLIC_SCHEMA);
        match schema.and_then(|schema| self.object(schema)).map(Object::name) {
            Some(schema) => format!("{} {schema}.{}", object.noun(), object.name()),
            None => format!("{} {}", object.noun(), object.name()),
        }
    }
}
