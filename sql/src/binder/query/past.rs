//! `FOR SYSTEM_TIME AS OF` and `FOR SYSTEM_VERSION AS OF`.

use std::sync::Arc;

use freshet_types::{Result, Type};

use crate::binder::Binder;
use crate::catalog::{FIRST_STAND_IN, Oid, Relation, RelationIndex, RelationKind};
use crate::parser::ast;
use crate::plan::Plan;
use crate::statement::Past;

impl<'a> Binder<'a> {
    /// Makes every scan in the plan read a relation that stands for the past of its own.
    pub(super) fn travel(&mut self, plan: &mut Plan, as_of: &'a ast::AsOf) -> Result<()> {
        let ty = if as_of.is_time { Type::TimestampTz(None) } else { Type::Int8 };
        let moment = self.constant(&as_of.moment, &ty, "AS OF")?;
        plan.for_all_mut(|plan| {
            if let Plan::Scan { relation, .. } = plan
                && let Some(present) =
                    self.catalog.get_relation(*relation).filter(|read| read.kind.is_stored())
            {
                *relation = FIRST_STAND_IN + self.stand_ins.len() as Oid;
                self.stand_ins.push(Arc::new(stand_in(present, *relation)));
                self.pasts.push(Past {
                    stand_in: *relation,
                    of: present.oid,
                    moment: moment.clone(),
                });
            }
        });
        Ok(())
    }
}

/// It has today's columns, but none of the constraints, which need not have held then.
fn stand_in(present: &Relation, oid: Oid) -> Relation {
    let mut past = Relation::new(oid, present.schema, &present.name, RelationKind::System);
    past.attributes.clone_from(&present.attributes);
    past.attributes.iter_mut().for_each(|attribute| attribute.not_null = false);
    past.indexes.push(RelationIndex::new(oid, present.indexes[0].key.clone()));
    past
}
