//! DDL: the state that it builds, and its changes to the catalog.

mod database;
mod defaults;
pub(super) mod lasting;
mod link;
mod locks;
mod model;
mod rewrite;
mod table;
mod view;
mod watermark;

use std::sync::Arc;

use freshet_database::monitor::Work;
use freshet_engine::{Program, Watcher};
use freshet_sql::catalog::{CatalogChange, Object, Relation, RelationIndex};
use freshet_sql::lower;
use freshet_sql::statement::Definition;
use freshet_storage::Weight;
use freshet_types::Result;
use lasting::{Cause, Occasion};

use super::{Context, QueryInput};
use crate::statements::Tag;

/// Runs the statements that create, alter, drop or refresh objects.
pub(crate) struct Definer<'c, 'a> {
    pub(super) context: &'c mut Context<'a>,
}

impl<'a> Context<'a> {
    pub fn definer(&mut self) -> Definer<'_, 'a> {
        Definer { context: self }
    }
}

impl Definer<'_, '_> {
    pub(super) fn define(
        &mut self,
        tag: &'static str,
        definition: &Definition,
        source: QueryInput,
        may_discard: bool,
    ) -> Result<Tag> {
        let version = source.version;
        let occasion = |cause| Occasion { cause, may_discard };
        match definition {
            Definition::Changes(changes) => {
                let removes = |change: &CatalogChange| matches!(change, CatalogChange::Remove(_));
                if tag == "DROP DATABASE" && changes.iter().any(removes) {
                    self.require_unused_database()?;
                }
                self.context.transaction.change_catalog(changes)?;
                for change in changes {
                    if let CatalogChange::Put(object) = change {
                        self.redefine(
                            &version.catalog.views_printing(object),
                            occasion(Cause::Definition),
                        )?;
                    }
                    if let CatalogChange::Put(Object::Relation(relation)) = change
                        && version.catalog.is_read_whole(relation.oid)
                    {
                        self.replan_dependents(
                            relation.oid,
                            occasion(Cause::Table { converted: &[] }),
                        )?;
                    }
                }
            }
            Definition::Defaults { holder, scope, edit } => {
                self.change_defaults(*holder, *scope, edit, &version.catalog)?;
            }
            Definition::Table(change) => {
                self.change_table(change, version, source.environment, may_discard)?;
                if let Some(query) = &change.rows {
                    let table = self
                        .context
                        .transaction
                        .latest()?
                        .catalog
                        .relation(change.table.oid)
                        .clone();
                    let task = self.context.start_task(Work::Fill, &table.name);
                    for batch in self.context.run(query, source)? {
                        task.progress.advance(
                            self.context
                                .writer()
                                .insert(&table, batch?, source.environment, &mut Vec::new())?
                                .rows,
                        );
                    }
                    return Ok(Tag::counted(tag, task.progress.rows().0 as usize));
                }
            }
            Definition::View { view, before } => {
                self.context.transaction.change_catalog(before)?;
                self.define_with_readers(Relation::clone(view), occasion(Cause::Written))?;
                if tag == "SELECT" {
                    let version = self.context.transaction.latest()?;
                    let snapshot = self.context.transaction.snapshot(&version, [view.oid])?;
                    let pages =
                        snapshot.index(version.catalog.relation(view.oid).indexes[0].id).pages();
                    let rows =
                        pages.map(|page| Ok(page?.entries().map(|it| it.weight).sum::<Weight>()));
                    return Ok(Tag::counted(tag, rows.sum::<Result<Weight>>()? as usize));
                }
            }
            Definition::Link(link) => {
                self.define_link(Relation::clone(link), &version.catalog)?;
                if model::may_answer_otherwise(link, &version.catalog) {
                    self.forget_failures(link, may_discard)?;
                }
            }
            Definition::Dismiss { source, place } => {
                self.context
                    .transaction
                    .dismiss(version.catalog.relation(*source), place.as_deref())?;
            }
            Definition::Function(function) => {
                self.context
                    .transaction
                    .change_catalog(&[CatalogChange::Put(Relation::clone(function).into())])?;
                self.replan_dependents(function.oid, occasion(Cause::Definition))?;
            }
            Definition::Index { relation, index } => {
                let (relation, mut index) = (version.catalog.relation(*relation), index.clone());
                let program = lower::index(relation, &mut index);
                let change =
                    CatalogChange::AddIndex { relation: relation.oid, index: index.clone() };
                self.context.transaction.change_catalog(&[change])?;
                self.build_index(relation, &index, &program)?;
            }
        }
        Ok(Tag::plain(tag))
    }

    /// Puts a relation in the catalog, and builds those of its further indexes that are new.
    fn put(
        &mut self,
        mut relation: Relation,
        build_own: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let version = self.context.transaction.latest()?;
        let old = version.catalog.get_relation(relation.oid).map_or(&[][..], |old| &old.indexes);
        let mut new = Vec::new();
        for position in 1..relation.indexes.len() {
            let mut index = relation.indexes[position].clone();
            let program = lower::index(&relation, &mut index);
            new.extend(
                old.iter()
                    .all(|old| (old.oid, old.id) != (index.oid, index.id))
                    .then_some((position, program)),
            );
            relation.indexes[position] = index;
        }
        let relation = Arc::new(relation);
        self.context
            .transaction
            .change_catalog(&[CatalogChange::Put(Object::Relation(relation.clone()))])?;
        build_own(self)?;
        new.iter().try_for_each(|(at, program)| {
            self.build_index(&relation, &relation.indexes[*at], program)
        })
    }

    fn backfill(&mut self, name: &str, program: &Program) -> Result<()> {
        let task = self.context.start_task(Work::Backfill, name);
        let (interrupt, progress) = (self.context.interrupt.shared(), task.progress.clone());
        self.context.transaction.build(program, Watcher { interrupt, progress })
    }

    fn build_index(
        &mut self,
        relation: &Relation,
        index: &RelationIndex,
        program: &Program,
    ) -> Result<()> {
        self.backfill(index.name.as_ref().unwrap_or(&relation.name), program)?;
        if index.computed.is_some() {
            let version = self.context.transaction.latest()?;
            version.snapshot.error(index.id).map_or(Ok(()), Err)?;
            self.context.transaction.snapshot(&version, [relation.oid])?;
        }
        if index.unique {
            self.context.transaction.check_new_index(
                relation,
                index,
                &self.context.settings.zone,
            )?;
        }
        self.context.interrupt.check()
    }
}
