//! `pg_description`, and the functions that look in it.

use freshet_sql::catalog::{Object, Oid};

use super::dependencies::{CLASS, CONSTRAINT, class_of};
use super::extended_statistics::STATISTICS;
use super::relations::numbered;
use super::{Introspection, Row, row};

pub fn all(view: &Introspection) -> Vec<Row> {
    let describe = |(class, oid, column, text): (Oid, Oid, i16, &str)| {
        row![
            classoid: class, objoid: oid, objsubid: column, description: text,
        ]
    };
    view.described().flat_map(comments).map(describe).collect()
}

impl Introspection {
    /// `class` is the name of the catalog that lists the object.
    pub(super) fn comment(&self, oid: Oid, column: i64, class: Option<&str>) -> Option<&str> {
        let catalog = self.catalog();
        // An index or a constraint is part of some relation.
        let holders = match catalog.object(oid) {
            Some(object) => vec![object],
            None => catalog.objects().collect(),
        };
        let is_wanted = |own| class.is_none_or(|name| catalog.relation(own).name == name);
        let mut all = holders.into_iter().flat_map(comments);
        all.find(|(own, of, at, _)| (*of, i64::from(*at)) == (oid, column) && is_wanted(*own))
            .map(|(.., text)| text)
    }
}

/// The class, oid, column and text of each comment on an object and its parts.
fn comments(object: &Object) -> Vec<(Oid, Oid, i16, &str)> {
    let mut all = vec![(class_of(object), object.oid(), 0, &object.meta().comment)];
    if let Object::Relation(relation) = object {
        let columns = numbered(relation).filter(|(_, attribute)| !attribute.dropped);
        all.extend(
            columns.map(|(number, attribute)| (CLASS, relation.oid, number, &attribute.comment)),
        );
        all.extend(
            relation.tuning.statistics.iter().map(|it| (STATISTICS, it.oid, 0, &it.comment)),
        );
        for index in &relation.indexes {
            all.extend([
                (CLASS, index.oid, 0, &index.comment),
                (CONSTRAINT, index.oid, 0, &index.constraint_comment),
            ]);
        }
        all.extend(
            relation
                .constraints
                .iter()
                .map(|constraint| (CONSTRAINT, constraint.oid, 0, &constraint.comment)),
        );
    }
    all.into_iter()
        .filter_map(|(class, oid, column, text)| Some((class, oid, column, text.as_deref()?)))
        .collect()
}
