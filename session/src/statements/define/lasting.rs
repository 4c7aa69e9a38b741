//! What a redefinition does about state that cannot be computed again: it keeps that state, or is
//! refused until the statement ends with `DISCARD STATE`.

use freshet_database::version::History;
use freshet_database::version::inheritance::{Inheritance, successors};
use freshet_engine::plan::Flow;
use freshet_engine::{IndexId, Snapshot};
use freshet_sql::Catalog;
use freshet_sql::catalog::{Accepted, Oid, Relation};
use freshet_sql::lower::LoweredView;
use freshet_types::{Error, Result, SqlState};

/// Why a view is defined, and what its statement allows.
#[derive(Clone, Copy)]
pub(in crate::statements) struct Occasion<'a> {
    pub cause: Cause<'a>,
    pub may_discard: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::statements) enum Cause<'a> {
    /// The statement gives its query.
    Written,
    Refreshed,
    /// A table that it reads was altered, and these attributes got new values.
    Table {
        converted: &'a [(Oid, u32)],
    },
    /// The watermark of a table that it reads was reset, so windows may close again.
    Watermark,
    /// A view or a function that it reads was replaced.
    Definition,
}

impl Occasion<'_> {
    /// A statement that names the view discards its state even where that could be kept.
    pub fn starts_over(self) -> bool {
        self.may_discard && matches!(self.cause, Cause::Written | Cause::Refreshed)
    }

    /// The occasion for the views that read one which was defined on this.
    pub fn for_readers(self) -> Self {
        match self.cause {
            Cause::Table { .. } | Cause::Watermark => self,
            _ => Self { cause: Cause::Definition, ..self },
        }
    }

    pub fn permit_losing(self, what: &str, relation: &Relation) -> Result<()> {
        if self.may_discard {
            return Ok(());
        }
        let message = format!("this would lose {what} of {} {}", relation.noun(), relation.name);
        Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
            .with_detail("That cannot be computed again, and cannot follow this change.")
            .with_hint("Copy what you need to a table, and end the statement with DISCARD STATE."))
    }

    /// For a relation that gets a new index without its history.
    pub fn permit_losing_history(self, relation: &Relation, snapshot: &Snapshot) -> Result<()> {
        let history = History(snapshot.index(relation.indexes[0].id.history()));
        if relation.retain_history.is_some() && history.has_past() {
            self.permit_losing("the retained history", relation)?;
        }
        Ok(())
    }
}

/// A view as it is before its redefinition.
#[derive(Clone, Copy)]
pub(super) struct Predecessor<'a> {
    pub view: &'a Relation,
    /// Its last stage.
    pub root: IndexId,
    pub snapshot: &'a Snapshot,
    pub catalog: &'a Catalog,
}

impl Predecessor<'_> {
    /// What `new` takes over, and whether that includes closed windows. With `has_same_rows`, the
    /// two store rows of the same columns under the same key.
    pub fn inheritance(
        &self,
        new: &LoweredView,
        has_same_rows: bool,
        occasion: Occasion,
    ) -> Result<(Inheritance, bool)> {
        let (Self { view, root, snapshot, .. }, mut inheritance) = (*self, Inheritance::default());
        if occasion.starts_over() {
            return Ok((inheritance, false));
        }
        let is_converted =
            matches!(occasion.cause, Cause::Table { converted } if self.uses_any(converted));
        let mut has_windows = view.upkeep.keeps_windows;
        if has_windows {
            let closes_alike = occasion.cause != Cause::Watermark
                && view.upkeep.closing.is_none_or(|old| Some(old) == new.closing);
            match new.closing.filter(|_| has_same_rows && closes_alike) {
                Some(closing) => {
                    let has_gap = snapshot.is_interrupted(root);
                    inheritance.keep_windows(root, closing.column, has_gap);
                }
                None => {
                    if snapshot.estimated_rows(root) > 0 {
                        occasion.permit_losing("the closed windows", view)?;
                    }
                    has_windows = false;
                }
            }
        }
        for (old, heir) in successors(&view.upkeep.accepted, &new.accepted) {
            if heir.is_some_and(|heir| heir.index == old.index) {
                continue;
            }
            let is_suspended = !snapshot.has_stage(old.index) || snapshot.is_interrupted(old.index);
            let has_other_input = heir.is_some_and(|heir| self.has_other_input(old, heir, new));
            let is_about_other_rows =
                is_converted || has_other_input && occasion.cause == Cause::Written;
            match heir {
                Some(heir) if !is_about_other_rows => {
                    // Another view may have this stage already, with a past of its own.
                    if !snapshot.has_stage(heir.index) {
                        let has_gap =
                            is_suspended || has_other_input && occasion.cause == Cause::Definition;
                        inheritance.keep_accepted(old.index, heir.index, has_gap);
                    }
                }
                _ if snapshot.estimated_rows(old.index) == 0 => {}
                _ => occasion.permit_losing("the rows accepted by the deduplicate", view)?,
            }
        }
        Ok((inheritance, has_windows))
    }

    fn uses_any(&self, attributes: &[(Oid, u32)]) -> bool {
        let below = self.catalog.foundations([self.view.oid]);
        let mut readers = below.iter().filter_map(|oid| self.catalog.get_relation(*oid));
        readers.any(|reader| attributes.iter().any(|attribute| reader.uses.contains(attribute)))
    }

    /// Whether two `deduplicate`s are known to differ in their rows, instances, values or order.
    fn has_other_input(&self, old: &Accepted, heir: &Accepted, new: &LoweredView) -> bool {
        let planned = new.program.stages().iter().find(|(id, _)| *id == heir.index);
        let input: Option<&Flow> = planned.map(|(_, stage)| &stage.input);
        old.reads != heir.reads
            || self.snapshot.plan(old.index).is_some_and(|old| Some(&old.input) != input)
    }
}
