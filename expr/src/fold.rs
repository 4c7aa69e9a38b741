//! Constant folding: what does not depend on the row is computed once, while planning.

use std::mem::{replace, take};

use freshet_types::{CastContext, Result, Type, Value};
use recursive::recursive;

use crate::routine::Body;
use crate::{Comparison, Expr};

impl Expr {
    /// Replaces constant parts with literals, and drops the operands that those make unreachable.
    /// A part that fails is left, so that only a row that reaches it raises its error.
    #[recursive]
    pub fn fold_constants(&mut self) {
        freshet_types::interrupt::check();
        self.children_mut().for_each(Expr::fold_constants);
        if let Expr::Quantified { test, .. } = self {
            test.fold_constants();
        }
        if self.is_computable()
            && let Ok(value) = self.constant()
        {
            *self = Expr::Literal(value, self.ty());
        } else if let Some(simpler) = self.simplified() {
            *self = simpler;
        }
    }

    /// The error of a constant part that folding has left.
    pub fn check_constants(&self) -> Result<()> {
        self.find(&|node| node.is_computable()).map_or(Ok(()), |node| node.constant().map(drop))
    }

    /// Whether the operands are literals, and nothing more is needed from a row or a context.
    fn is_computable(&self) -> bool {
        let needs_more = |node: &Expr| match node {
            Expr::Parameter(..) => true,
            Expr::Apply { routine, .. } => matches!(routine.body, Body::Query(_)),
            _ if node.lacks_zone() || node.lacks_style() => true,
            Expr::Call { function, .. } => {
                function.is_volatile() || function.reads_session() || function.task().is_some()
            }
            _ => false,
        };
        !matches!(self, Expr::Column(..) | Expr::Literal(..) | Expr::Raise { .. })
            && self.children().all(|child| matches!(child, Expr::Literal(..)))
            && self.find(&needs_more).is_none()
    }

    /// What some literal operands reduce this node to, built from its parts.
    fn simplified(&mut self) -> Option<Expr> {
        let ty = self.ty();
        let has_null = self.children().any(is_null);
        match self {
            Expr::And(operands) if operands.contains(&Expr::bool(false)) => Some(Expr::bool(false)),
            Expr::Or(operands) if operands.contains(&Expr::bool(true)) => Some(Expr::bool(true)),
            Expr::And(operands) => Some(Expr::and(take(operands))),
            Expr::Or(operands) => Some(Expr::or(take(operands))),
            Expr::Compare(comparison, ..) if has_null && *comparison != Comparison::NotDistinct => {
                Some(Expr::null(ty))
            }
            Expr::Call { function, .. } if has_null && function.is_strict() => Some(Expr::null(ty)),
            Expr::Case { branches, otherwise } => {
                branches.retain(|(condition, _)| {
                    !is_null(condition) && *condition != Expr::bool(false)
                });
                if let Some(sure) =
                    branches.iter().position(|(condition, _)| *condition == Expr::bool(true))
                {
                    let (_, result) = branches.drain(sure..).next()?;
                    **otherwise = result.relabelled(ty);
                }
                branches.is_empty().then(|| replace(&mut **otherwise, Expr::bool(false)))
            }
            Expr::Coalesce(operands) => {
                operands.retain(|operand| !is_null(operand));
                if let Some(sure) =
                    operands.iter().position(|operand| matches!(operand, Expr::Literal(..)))
                {
                    operands.truncate(sure + 1);
                }
                let Some(first) = operands.first_mut() else { return Some(Expr::null(ty)) };
                *first = replace(first, Expr::bool(false)).relabelled(ty);
                (operands.len() == 1).then(|| operands.remove(0))
            }
            _ => None,
        }
    }

    /// With `ty` for its type, which can differ from its own only in the modifier.
    fn relabelled(self, ty: Type) -> Expr {
        match self {
            Expr::Literal(value, _) => Expr::Literal(value, ty),
            _ => self.cast(ty, CastContext::Implicit),
        }
    }
}

fn is_null(expr: &Expr) -> bool {
    matches!(expr, Expr::Literal(Value::Null, _))
}
