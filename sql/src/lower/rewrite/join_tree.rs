//! The joins and filters under an aggregate, and the inputs whose rows pass through them.

use freshet_expr::{Comparison, Expr};

use crate::catalog::Catalog;
use crate::plan::{ColumnSet, JoinKind, Plan, columns_of, passes_through};

pub struct JoinTree<'a> {
    pub leaves: Vec<Leaf<'a>>,
    conjuncts: Vec<&'a Expr>,
}

pub struct Leaf<'a> {
    pub plan: &'a Plan,
    /// Whether an outer join may put NULLs in place of its rows.
    pub is_padded: bool,
}

impl<'a> JoinTree<'a> {
    pub fn of(root: &'a Plan) -> Option<Self> {
        let mut tree = Self { leaves: Vec::new(), conjuncts: Vec::new() };
        let mut open = vec![(root, false)];
        while let Some((plan, is_padded)) = open.pop() {
            if !is_branch(plan) {
                tree.leaves.push(Leaf { plan, is_padded });
                continue;
            }
            if !matches!(plan, Plan::Project { .. }) {
                tree.conjuncts.extend(plan.exprs().into_iter().flat_map(Expr::conjuncts));
            }
            open.push((plan.inputs()[0], is_padded));
            if let Plan::Join { kind, right, .. } = plan
                && kind.gives_right_columns()
            {
                open.push((right, is_padded || *kind == JoinKind::Left));
            }
        }
        (tree.leaves.len() > 1).then_some(tree)
    }

    /// The columns of a leaf that conditions read, if they only match a unique key of another.
    pub fn foreign_key(&self, own: &ColumnSet, catalog: &Catalog) -> Option<ColumnSet> {
        let (mut referring, mut referred) = (ColumnSet::new(), ColumnSet::new());
        for conjunct in self.conjuncts.iter().filter(|it| !columns_of([**it]).is_disjoint(own)) {
            let Expr::Compare(Comparison::Eq, ..) = conjunct else { return None };
            let read = columns_of([*conjunct]);
            referring.extend(read.intersection(own));
            referred.extend(read.difference(own));
        }
        let mut keys = self.leaves.iter().flat_map(|leaf| leaf.plan.unique_keys(catalog));
        let is_key = keys.any(|key| key.len() == referring.len() && key.is_subset(&referred));
        (is_key && !referring.is_empty()).then_some(referring)
    }

    /// The leaf with these columns. The projections above it go, so that it may give other columns.
    pub fn open<'p>(mut plan: &'p mut Plan, columns: &ColumnSet) -> &'p mut Plan {
        while is_branch(plan) {
            if let Plan::Project { input, .. } = plan {
                *plan = std::mem::take(&mut **input);
                continue;
            }
            let mut inputs = plan.inputs_mut().into_iter();
            plan = inputs
                .find(|input| !input.column_set().is_disjoint(columns))
                .expect("a path to the leaf");
        }
        plan
    }
}

fn is_branch(mut plan: &Plan) -> bool {
    loop {
        plan = match plan {
            Plan::Join { kind, .. } => return *kind != JoinKind::Full,
            Plan::Filter { input, .. } => input,
            Plan::Project { input, columns } if columns.iter().all(passes_through) => input,
            _ => return false,
        };
    }
}
