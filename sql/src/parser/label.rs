//! The name of a result column that has no `AS`.

use recursive::recursive;

use super::ast::{Body, Expr, ExprKind, Query};

pub fn label(expr: &Expr) -> &str {
    suggested(expr).map_or("?column?", |(name, _)| name)
}

/// With whether the name is firm: a cast or a `CASE` yields only to such a one.
#[recursive]
fn suggested(expr: &Expr) -> Option<(&str, bool)> {
    let firm = |inner| suggested(inner).filter(|(_, is_firm)| *is_firm);
    let name = match &expr.kind {
        ExprKind::Column(parts) | ExprKind::Star(parts) => parts.last()?,
        ExprKind::Field(_, name) => name.as_ref()?,
        ExprKind::Call(call) => call.name.last(),
        ExprKind::Array(_) | ExprKind::ArrayOf(_) => "array",
        ExprKind::Row(_) => "row",
        ExprKind::Exists(_) => "exists",
        ExprKind::Subquery(query) => first_label(query)?,
        ExprKind::Subscript(inner, _) | ExprKind::Slice(inner, _) | ExprKind::Collate(inner, _) => {
            return suggested(inner);
        }
        ExprKind::Cast(inner, ty) => return firm(inner).or(Some((ty.name.last(), false))),
        ExprKind::Case { otherwise, .. } => {
            return otherwise.as_deref().and_then(firm).or(Some(("case", false)));
        }
        _ => return None,
    };
    Some((name, true))
}

#[recursive]
fn first_label(query: &Query) -> Option<&str> {
    match &query.body {
        Body::Select(select) => {
            let target = select.targets.first()?;
            Some(target.label.as_deref().unwrap_or_else(|| label(&target.expr)))
        }
        Body::Write(_) => None,
        Body::Values(_) => Some("column1"),
        Body::Set { operands, .. } => first_label(&operands[0]),
    }
}
