//! Walking an expression, and what can be known about it without evaluating it.

use freshet_types::{Type, Value, cast};
use recursive::recursive;

use crate::routine::Body;
use crate::{Expr, Function};

/// Defines the walk over operands once for `&` and once for `&mut`, without allocating.
macro_rules! children {
    ($name:ident, $iter:ident $(, $mutable:tt)?) => {
        /// The operands, left to right. [`Expr::inner`] is not one.
        pub fn $name(&$($mutable)? self) -> impl DoubleEndedIterator<Item = &$($mutable)? Expr> {
            let (mut first, mut last) = (None, None);
            let mut list: &$($mutable)? [Expr] = Default::default();
            let mut pairs: &$($mutable)? [(Expr, Expr)] = Default::default();
            match self {
                Expr::Column(..) | Expr::Literal(..) | Expr::Parameter(..) | Expr::Raise { .. } => {}
                Expr::Not(operand)
                | Expr::IsNull(operand)
                | Expr::Field(operand, _)
                | Expr::Cast { operand, .. } => first = Some(operand),
                Expr::Compare(_, left, right) | Expr::Quantified { operand: left, array: right, .. } => {
                    (first, last) = (Some(left), Some(right));
                }
                Expr::And(operands)
                | Expr::Or(operands)
                | Expr::Coalesce(operands)
                | Expr::Array(operands, _)
                | Expr::Record(operands, _)
                | Expr::Apply { arguments: operands, .. }
                | Expr::Call { arguments: operands, .. } => list = operands,
                Expr::InList(operand, values) => (first, list) = (Some(operand), values),
                Expr::Case { branches, otherwise } => (pairs, last) = (branches, Some(otherwise)),
            }
            let [first, last] = [first, last].map(|end| end.map(|boxed| &$($mutable)? **boxed));
            let pairs = pairs.$iter().flat_map(|(condition, result)| [condition, result]);
            first.into_iter().chain(list).chain(pairs).chain(last)
        }
    };
}

impl Expr {
    pub fn ty(&self) -> Type {
        self.ty_ref().clone()
    }

    #[recursive]
    pub(crate) fn ty_ref(&self) -> &Type {
        match self {
            Expr::Column(_, ty)
            | Expr::Literal(_, ty)
            | Expr::Parameter(_, ty)
            | Expr::Array(_, ty)
            | Expr::Record(_, ty)
            | Expr::Cast { ty, .. }
            | Expr::Call { ty, .. }
            | Expr::Raise { ty, .. } => ty,
            Expr::Compare(..)
            | Expr::And(_)
            | Expr::Or(_)
            | Expr::Not(_)
            | Expr::IsNull(_)
            | Expr::InList(..)
            | Expr::Quantified { .. } => &Type::Bool,
            Expr::Apply { routine, .. } => &routine.ty,
            Expr::Case { otherwise, .. } => otherwise.ty_ref(),
            Expr::Coalesce(operands) => operands[0].ty_ref(),
            Expr::Field(record, position) => match record.ty_ref() {
                Type::Record(fields) => &fields[*position].ty,
                other => unreachable!("a field of {other}"),
            },
        }
    }

    pub fn as_literal(&self) -> Option<&Value> {
        match self {
            Expr::Literal(value, _) => Some(value),
            _ => None,
        }
    }

    children!(children, iter);
    children!(children_mut, iter_mut, mut);

    /// Calls `visit` for each mention of a column.
    #[recursive]
    pub fn visit_columns(&self, visit: &mut impl FnMut(usize)) {
        match self {
            Expr::Column(column, _) => visit(*column),
            _ => self.children().for_each(|child| child.visit_columns(visit)),
        }
    }

    /// Replaces each column for which `replace` has an expression, and does not enter that.
    #[recursive]
    pub fn replace_columns(&mut self, replace: &mut impl FnMut(usize, &Type) -> Option<Expr>) {
        match self {
            Expr::Column(column, ty) => {
                if let Some(replacement) = replace(*column, ty) {
                    *self = replacement;
                }
            }
            _ => self.children_mut().for_each(|child| child.replace_columns(replace)),
        }
    }

    /// Whether some row could make it fail. A `false` is a promise.
    pub fn can_fail(&self) -> bool {
        let fails = |node: &Expr| match node {
            Expr::Raise { .. } => true,
            Expr::Apply { routine, .. } => !matches!(routine.body, Body::Sql(_)),
            Expr::Cast { operand, ty, .. } => cast::can_fail(operand.ty_ref(), ty),
            Expr::Call { function, arguments, .. } => function.can_fail(arguments),
            _ => false,
        };
        self.find(&fails).is_some()
    }

    /// Whether two evaluations over the same row can differ.
    pub fn is_volatile(&self) -> bool {
        let volatile =
            |node: &Expr| matches!(node, Expr::Call { function, .. } if function.is_volatile());
        self.find(&volatile).is_some()
    }

    /// Whether it has one value for all rows of a statement, which needs no call with effects.
    pub fn is_fixed(&self) -> bool {
        let varies = |function: &Function| {
            function.is_volatile() || function.is_hosted() || function.task().is_some()
        };
        let mut reads_column = false;
        self.visit_columns(&mut |_| reads_column = true);
        !reads_column && self.first_function(varies).is_none()
    }

    /// Whether it can be told how often and when it was evaluated, as with `nextval` or a lock.
    pub fn has_effects(&self) -> bool {
        self.first_function(Function::has_effects).is_some()
    }

    /// The first function that is volatile, or reads the clock, the session or a model.
    pub fn first_unstable_function(&self) -> Option<&str> {
        self.first_function(|function| {
            function.is_volatile() || function.reads_session() || function.task().is_some()
        })
    }

    pub fn first_function(&self, wanted: impl Fn(&Function) -> bool) -> Option<&'static str> {
        let name = |node: &Expr| match node {
            Expr::Call { function, .. } if wanted(function) => Some(function.name()),
            _ => None,
        };
        self.find(&|node| name(node).is_some()).and_then(name)
    }

    pub fn reads_clock(&self) -> bool {
        self.first_function(Function::is_clock).is_some()
    }

    /// The expression inside this node that has columns of its own.
    pub fn inner(&self) -> Option<&Expr> {
        match self {
            Expr::Quantified { test, .. } => Some(test),
            Expr::Apply { routine, .. } if let Body::Sql(body) = &routine.body => Some(body),
            _ => None,
        }
    }

    /// The first node that is `wanted`, inner expressions included.
    #[recursive]
    pub fn find(&self, wanted: &dyn Fn(&Expr) -> bool) -> Option<&Expr> {
        if wanted(self) {
            return Some(self);
        }
        self.children().chain(self.inner()).find_map(|child| child.find(wanted))
    }

    /// Calls `visit` for each node, inner expressions included.
    #[recursive]
    pub fn visit<'e>(&'e self, visit: &mut impl FnMut(&'e Expr)) {
        visit(self);
        self.children().chain(self.inner()).for_each(|child| child.visit(visit));
    }

    /// The terms that must all be true, in order: none for `true` itself.
    pub fn conjuncts(&self) -> Vec<&Expr> {
        let (mut pending, mut conjuncts) = (vec![self], Vec::new());
        while let Some(expr) = pending.pop() {
            match expr {
                Expr::And(operands) => pending.extend(operands.iter().rev()),
                _ if *expr == Expr::bool(true) => {}
                _ => conjuncts.push(expr),
            }
        }
        conjuncts
    }

    pub fn into_conjuncts(self) -> Vec<Expr> {
        let (mut pending, mut conjuncts) = (vec![self], Vec::new());
        while let Some(expr) = pending.pop() {
            match expr {
                Expr::And(operands) => pending.extend(operands.into_iter().rev()),
                _ if expr == Expr::bool(true) => {}
                _ => conjuncts.push(expr),
            }
        }
        conjuncts
    }
}
