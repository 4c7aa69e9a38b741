//! A flow, turned round to run: from each source to the end. A step then passes over the paths of
//! unchanged sources without walking them.

use freshet_expr::{Expr, SetCall};
use freshet_types::Type;

use crate::IndexId;
use crate::plan::{Cells, Flow, Lookup, Time};

#[derive(Default)]
pub(crate) struct Pipeline {
    pub(super) paths: Vec<Path>,
    /// Each with the position of the next, unless it is the last.
    pub(super) pipes: Vec<(Pipe, Option<usize>)>,
}

pub(super) struct Path {
    pub source: Source,
    pub first: Option<usize>,
    /// One of its lookups reads an index as it was before the step.
    pub reads_before: bool,
}

pub(super) enum Source {
    Changes { index: IndexId, cells: Cells },
    Constant { types: Vec<Type>, rows: Vec<Vec<Expr>> },
}

pub(super) enum Pipe {
    /// With the columns to go on with, so that those which only the predicate reads are not copied.
    Filter {
        predicate: Expr,
        picks: Option<Vec<usize>>,
    },
    Pick(Vec<usize>),
    Project(Vec<Expr>),
    Repeat(Expr),
    Negate,
    Expand {
        calls: Vec<SetCall>,
        ordinality: bool,
    },
    Lookup(Lookup),
}

impl Pipeline {
    pub fn new(flow: &Flow) -> Self {
        let mut pipeline = Self::default();
        pipeline.add(flow, None, false);
        pipeline
    }

    #[recursive::recursive]
    fn add(&mut self, flow: &Flow, next: Option<usize>, mut reads_before: bool) {
        let mut start = |source| self.paths.push(Path { source, first: next, reads_before });
        let (pipe, input) = match flow {
            Flow::Changes { index, cells } => {
                return start(Source::Changes { index: *index, cells: cells.clone() });
            }
            Flow::Constant { types, rows } => {
                return start(Source::Constant { types: types.clone(), rows: rows.clone() });
            }
            Flow::Union(inputs) => {
                return inputs.iter().for_each(|input| self.add(input, next, reads_before));
            }
            Flow::Filter { input, predicate } => {
                (Pipe::Filter { predicate: predicate.clone(), picks: None }, input)
            }
            Flow::Project { input, columns } => {
                let pick =
                    |column: &Expr| if let Expr::Column(at, _) = column { Some(*at) } else { None };
                match (columns.iter().map(pick).collect(), &**input) {
                    (picks @ Some(_), Flow::Filter { input, predicate }) => {
                        (Pipe::Filter { predicate: predicate.clone(), picks }, input)
                    }
                    (Some(picks), _) => (Pipe::Pick(picks), input),
                    (None, _) => (Pipe::Project(columns.clone()), input),
                }
            }
            Flow::Repeat { input, count } => (Pipe::Repeat(count.clone()), input),
            Flow::Negate(input) => (Pipe::Negate, input),
            Flow::Expand { input, calls, ordinality } => {
                (Pipe::Expand { calls: calls.clone(), ordinality: *ordinality }, input)
            }
            Flow::Lookup { input, lookup } => {
                reads_before |= lookup.time == Time::Before;
                (Pipe::Lookup(lookup.clone()), input)
            }
        };
        self.pipes.push((pipe, next));
        self.add(input, Some(self.pipes.len() - 1), reads_before);
    }
}
