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

    #[recursive::recursive]
    fn add_indexes(&self, indexes: &mut BTreeSet<IndexId>) {
        indexes.extend(match self {
            Self::Changes { index, .. } => Some(*index),
            Self::Lookup { lookup, .. } => Some(lookup.index),
            _ => None,
        });
        self.inputs().iter().for_each(|input| input.add_indexes(indexes));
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
        let mut inputs = BTreeSet::from_iter(self.expiry);
        self.input.add_indexes(&mut inputs);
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
