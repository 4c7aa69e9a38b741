//! `COMMENT`.

use std::sync::Arc;

use freshet_types::Result;

use super::Definer;
use super::alter::constraint;
use crate::binder::names::attribute;
use crate::catalog::Object;
use crate::parser::ast::{Name, ObjectKind, Part};
use crate::statement::Definition;

impl Definer<'_> {
    pub(super) fn comment(
        &mut self,
        kind: ObjectKind,
        name: &Name,
        part: Option<&Part>,
        text: Option<String>,
    ) -> Result<Definition> {
        let found = if part.is_some() {
            Some(self.binder.relation(name)?.oid)
        } else {
            self.binder.find(kind, name)?
        };
        let Some(mut object) = found.and_then(|oid| self.catalog.object(oid)).cloned() else {
            return self.missing(kind, name, false).map(|()| super::nothing());
        };
        self.binder.check_changeable(&object)?;
        match (&mut object, part) {
            (Object::Relation(relation), Some(Part::Column(column))) => {
                let position = attribute(relation, column)?;
                Arc::make_mut(relation).attributes[position].comment = text;
            }
            (Object::Relation(relation), part) if part.is_some() || kind == ObjectKind::Index => {
                let oid = match part {
                    Some(Part::Constraint(name)) => Some(constraint(relation, name)?),
                    _ => self
                        .catalog
                        .find_index(relation.schema, name.last())
                        .map(|(_, index)| index.oid),
                };
                let relation = Arc::make_mut(relation);
                let indexes = relation.indexes.iter_mut().map(|index| {
                    (
                        index.oid,
                        if kind == ObjectKind::Index {
                            &mut index.comment
                        } else {
                            &mut index.constraint_comment
                        },
                    )
                });
                let comments =
                    indexes.chain(relation.constraints.iter_mut().map(|c| (c.oid, &mut c.comment)));
                comments
                    .filter(|(own, _)| Some(*own) == oid)
                    .for_each(|(_, comment)| comment.clone_from(&text));
            }
            (object, _) => object.meta_mut().comment = text,
        }
        self.put(object)
    }
}
