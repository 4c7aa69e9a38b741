//! A flow, turned round to run: from each source to the end. A step then passes over the paths of
//! unchanged sources without walking them.

use freshet_expr::program::Program;
use freshet_expr::{Expr, SetCall};
use freshet_types::Type;

use crate::IndexId;
use crate::plan::{Cells, Flow, Lookup, Time};

#[derive(Default)]
pub(crate) struct Pipeline {
    pub(super) paths: Vec<Path>,
    /// Each with the position of the next, unless it is the last.
    pub(super) pipes: Vec<(Pipe, Option<usize>)>,
    /// The types of the columns that the flow gives.
    types: Vec<Type>,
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

/// A `program` is a pipe's expressions, compiled for rows. The pipes that rows may have to enter as
/// a batch have the `types` of their input.
pub(super) enum Pipe {
    /// With the columns to go on with, so that those which only the predicate reads are not copied.
    Filter {
        predicate: Expr,
        program: Program,
        picks: Option<Vec<usize>>,
    },
    Pick(Vec<usize>),
    Project {
        columns: Vec<Expr>,
        program: Program,
    },
    Repeat {
        count: Expr,
        program: Program,
    },
    Negate,
    Expand {
        calls: Vec<SetCall>,
        ordinality: bool,
        types: Vec<Type>,
    },
    Lookup {
        lookup: Lookup,
        types: Vec<Type>,
    },
}

impl Pipe {
    fn filter(predicate: &Expr, picks: Option<Vec<usize>>) -> Self {
        Self::Filter { predicate: predicate.clone(), program: Program::predicate(predicate), picks }
    }
}

impl Pipeline {
    pub fn new(flow: &Flow) -> Self {
        let mut pipeline = Self { types: flow.types(), ..Self::default() };
        pipeline.add(flow, None, false);
        pipeline
    }

    /// The types of the rows that have stopped at a pipe, or have come to the end.
    pub(super) fn types_at(&self, pipe: Option<usize>) -> &[Type] {
        match pipe.map(|at| &self.pipes[at].0) {
            None => &self.types,
            Some(Pipe::Expand { types, .. } | Pipe::Lookup { types, .. }) => types,
            Some(_) => unreachable!("rows stop at no other pipe"),
        }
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
            Flow::Filter { input, predicate } => (Pipe::filter(predicate, None), input),
            Flow::Project { input, columns } => {
                let pick =
                    |column: &Expr| if let Expr::Column(at, _) = column { Some(*at) } else { None };
                match (columns.iter().map(pick).collect(), &**input) {
                    (picks @ Some(_), Flow::Filter { input, predicate }) => {
                        (Pipe::filter(predicate, picks), input)
                    }
                    (Some(picks), _) => (Pipe::Pick(picks), input),
                    (None, _) => (
                        Pipe::Project { columns: columns.clone(), program: Program::new(columns) },
                        input,
                    ),
                }
            }
            Flow::Repeat { input, count } => {
                (Pipe::Repeat { count: count.clone(), program: Program::new([count]) }, input)
            }
            Flow::Negate(input) => (Pipe::Negate, input),
            Flow::Expand { input, calls, ordinality } => (
                Pipe::Expand {
                    calls: calls.clone(),
                    ordinality: *ordinality,
                    types: input.types(),
                },
                input,
            ),
            Flow::Lookup { input, lookup } => {
                reads_before |= lookup.time == Time::Before;
                (Pipe::Lookup { lookup: lookup.clone(), types: input.types() }, input)
            }
        };
        self.pipes.push((pipe, next));
        self.add(input, Some(self.pipes.len() - 1), reads_before);
    }
}
