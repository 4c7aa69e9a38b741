//! The stages that read an index, and which of them a change concerns.
//!
//! Where many begin with a filter such as `tenant = 7`, their constants are indexed. A change then
//! wakes only those whose constant one of its rows has.

use std::sync::{Arc, OnceLock};

use freshet_expr::{Comparison, Expr};
use freshet_types::key::{self, Order};
use freshet_types::row::{self, Cell};
use freshet_types::{Arena, Datum};
use hashbrown::{HashMap, HashSet};

use super::agenda::Agenda;
use crate::plan::{Flow, Operator, Stage};
use crate::runtime::PreparedStage;
use crate::{Index, IndexId};

/// With fewer stages than this on one cell, it is quicker to run them all.
const MIN_INDEXED: usize = 4;

#[derive(Clone, Default)]
pub(super) struct Readers {
    all: Vec<Arc<PreparedStage>>,
    /// The first change after the list has changed makes it.
    sorted: OnceLock<Arc<Sorted>>,
}

/// Readers by their place in the list.
#[derive(Default)]
struct Sorted {
    always: Vec<usize>,
    by_cell: Vec<(Cell, ByKey)>,
}

type ByKey = HashMap<Vec<u8>, Vec<usize>>;

/// A row matters only if its cell has one of these keys.
#[derive(PartialEq)]
struct Selection<'a> {
    cell: &'a Cell,
    keys: Vec<Vec<u8>>,
}

impl Readers {
    #[inline]
    pub fn all(&self) -> &[Arc<PreparedStage>] {
        &self.all
    }

    pub fn all_mut(&mut self) -> &mut Vec<Arc<PreparedStage>> {
        self.sorted.take();
        &mut self.all
    }

    #[inline]
    pub fn wake<'a, 'c>(
        &'a self,
        id: IndexId,
        change: impl FnOnce() -> Option<&'c Index>,
        due: &mut Agenda<'a>,
    ) {
        let change = (self.all.len() >= MIN_INDEXED).then(change).flatten();
        match change.filter(|change| !change.is_divided()) {
            Some(change) => self.wake_by_constants(id, change, due),
            None => due.add(self.all.iter()),
        }
    }

    fn wake_by_constants<'a>(&'a self, id: IndexId, change: &Index, due: &mut Agenda<'a>) {
        let sorted = self.sorted.get_or_init(|| Arc::new(Sorted::new(id, &self.all)));
        due.add(sorted.always.iter().map(|at| &self.all[*at]));
        for (cell, by_key) in &sorted.by_cell {
            let met = keys_met(change, cell, by_key);
            due.add(met.into_iter().flat_map(|key| &by_key[key]).map(|at| &self.all[*at]));
        }
    }
}

fn keys_met<'k>(change: &Index, cell: &Cell, by_key: &'k ByKey) -> HashSet<&'k Vec<u8>> {
    let (mut met, mut key) = (HashSet::new(), Vec::new());
    for entry in change.runs().iter().flat_map(|run| run.iter()) {
        key.clear();
        Arena::with(|arena| {
            let value = row::read(entry.row, std::slice::from_ref(cell), arena)[0];
            key::write(value, &cell.ty, Order::ASC, &mut key);
        });
        met.extend(by_key.get_key_value(&key).map(|(known, _)| known));
        if met.len() == by_key.len() {
            break;
        }
    }
    met
}

impl Sorted {
    fn new(id: IndexId, stages: &[Arc<PreparedStage>]) -> Self {
        let (mut sorted, mut groups) = (Self::default(), Vec::<Vec<(usize, Selection)>>::new());
        for (at, stage) in stages.iter().enumerate() {
            let Some(selection) = Selection::of(&stage.plan, id) else {
                sorted.always.push(at);
                continue;
            };
            match groups.iter_mut().find(|group| group[0].1.cell == selection.cell) {
                Some(group) => group.push((at, selection)),
                None => groups.push(vec![(at, selection)]),
            }
        }
        for group in groups {
            if group.len() < MIN_INDEXED {
                sorted.always.extend(group.iter().map(|(at, _)| at));
                continue;
            }
            let (cell, mut by_key) = (group[0].1.cell.clone(), ByKey::new());
            for (at, selection) in group {
                selection.keys.into_iter().for_each(|key| by_key.entry(key).or_default().push(at));
            }
            sorted.by_cell.push((cell, by_key));
        }
        sorted
    }
}

impl<'a> Selection<'a> {
    /// One that the stage applies wherever it follows the index.
    fn of(stage: &'a Stage, id: IndexId) -> Option<Self> {
        if stage.expiry == Some(id) || matches!(stage.operator, Operator::Recursion(_)) {
            return None;
        }
        let follows = |flow: &Flow| matches!(flow, Flow::Changes { index, .. } if *index == id);
        let mut selections: Vec<Self> = (stage.input.nodes())
            .filter_map(|flow| match flow {
                // A row that fails a filter must still be counted as an error.
                Flow::Filter { input, predicate } if follows(input) && !predicate.can_fail() => {
                    let Flow::Changes { cells, .. } = &**input else { return None };
                    predicate.conjuncts().into_iter().find_map(|it| Self::by(it, cells))
                }
                _ => None,
            })
            .collect();
        let is_everywhere =
            selections.len() == stage.input.nodes().filter(|it| follows(it)).count();
        let last = selections.pop().filter(|_| is_everywhere)?;
        selections.iter().all(|other| *other == last).then_some(last)
    }

    fn by(conjunct: &Expr, cells: &'a [Cell]) -> Option<Self> {
        let (operand, values) = match conjunct {
            Expr::Compare(Comparison::Eq, a, b) if a.as_literal().is_some() => (b, vec![&**a]),
            Expr::Compare(Comparison::Eq, a, b) => (a, vec![&**b]),
            Expr::InList(operand, values) => (operand, values.iter().collect()),
            _ => return None,
        };
        let column = match &**operand {
            Expr::Cast { operand, ty, .. }
                if *ty == ty.unmodified() && operand.ty().has_keys_of(ty) =>
            {
                operand
            }
            _ => operand,
        };
        let Expr::Column(at, _) = **column else { return None };
        let key = |value: &Expr| {
            let (literal, ty, mut key) = (value.as_literal()?, value.ty(), Vec::new());
            Arena::with(|arena| {
                key::write(Datum::from_value(literal, &ty, arena), &ty, Order::ASC, &mut key)
            });
            Some(key)
        };
        Some(Self { cell: &cells[at], keys: values.into_iter().map(key).collect::<Option<_>>()? })
    }
}
