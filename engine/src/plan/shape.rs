//! What a plan reads, and the types of what it gives.

use std::collections::BTreeSet;

use freshet_expr::{AggregateCall, Expr};
use freshet_types::Type;
use freshet_types::row::Cell;

use super::{Flow, Operator, Stage};
use crate::IndexId;

impl Flow {
    pub fn inputs(&self) -> &[Flow] {
        match self {
            Self::Changes { .. } | Self::Constant { .. } => &[],
            Self::Filter { input, .. }
            | Self::Project { input, .. }
            | Self::Repeat { input, .. }
            | Self::Negate(input)
            | Self::Expand { input, .. }
            | Self::Lookup { input, .. } => std::slice::from_ref(input),
            Self::Union(inputs) => inputs,
        }
    }

    /// The types of the columns. A union needs at least one input.
    #[recursive::recursive]
    pub fn types(&self) -> Vec<Type> {
        let of_cells = |cell: &Cell| cell.ty.clone();
        match self {
            Self::Changes { cells, .. } => cells.iter().map(of_cells).collect(),
            Self::Constant { types, .. } => types.clone(),
            Self::Project { columns, .. } => columns.iter().map(Expr::ty).collect(),
            Self::Filter { .. } | Self::Repeat { .. } | Self::Negate(_) | Self::Union(_) => {
                self.inputs()[0].types()
            }
            Self::Expand { input, calls, ordinality } => {
                let mut types = input.types();
                types.extend(calls.iter().flat_map(|call| call.columns.clone()));
                types.extend(ordinality.then_some(Type::Int8));
                types
            }
            Self::Lookup { input, lookup } => {
                let types = input.types();
                let kept = lookup.keep.iter().map(|column| types[*column].clone());
                kept.chain(lookup.cells.iter().map(of_cells)).collect()
            }
        }
    }

    /// This node and all below it.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Flow> {
        let mut open = vec![self];
        std::iter::from_fn(move || open.pop().inspect(|flow| open.extend(flow.inputs())))
    }

    pub(crate) fn looked_up(&self) -> BTreeSet<IndexId> {
        let index = |flow: &Flow| {
            if let Self::Lookup { lookup, .. } = flow { Some(lookup.index) } else { None }
        };
        self.nodes().filter_map(index).collect()
    }

    pub(crate) fn calls_model(&self) -> bool {
        self.nodes().any(|flow| match flow {
            Self::Filter { predicate: expr, .. } | Self::Repeat { count: expr, .. } => {
                expr.calls_model()
            }
            Self::Project { columns, .. } => columns.iter().any(Expr::calls_model),
            Self::Expand { calls, .. } => {
                calls.iter().flat_map(|call| call.exprs()).any(Expr::calls_model)
            }
            _ => false,
        })
    }
}

impl Stage {
    /// Whether its state depends on how its input was divided into steps.
    pub fn has_memory(&self) -> bool {
        self.expiry.is_some()
            || matches!(&self.operator, Operator::Reduce(it) if it.calls.iter().any(AggregateCall::has_memory))
    }

    /// The indexes outside this stage that it reads.
    pub fn inputs(&self) -> BTreeSet<IndexId> {
        let followed =
            |flow: &Flow| if let Flow::Changes { index, .. } = flow { Some(*index) } else { None };
        let mut inputs = self.input.looked_up();
        inputs.extend(self.input.nodes().filter_map(followed).chain(self.expiry));
        if let Operator::Recursion(recursion) = &self.operator {
            for (id, stage) in recursion.body.iter().rev() {
                inputs.remove(id);
                inputs.extend(stage.inputs());
            }
            inputs.remove(&recursion.working);
        }
        inputs
    }
}
