//! Small expressions that binding, optimising, lowering and executing have in common.

use freshet_expr::{
    Context, Expr, Frame, FrameBound, FrameExclusion, FrameUnits, WindowCall, WindowFunction,
};
use freshet_types::{Error, Result, SqlState, Type, Value};

use super::{ColumnId, Plan};

/// The rows up to the current one and its peers.
pub const DEFAULT_FRAME: Frame = Frame {
    units: FrameUnits::Range,
    start: FrameBound::Unbounded,
    end: FrameBound::CurrentRow,
    exclusion: FrameExclusion::NoOthers,
};

pub fn not(operand: Expr) -> Expr {
    Expr::Not(Box::new(operand))
}

pub fn is_null(operand: Expr) -> Expr {
    Expr::IsNull(Box::new(operand))
}

pub fn is_not_null(operand: Expr) -> Expr {
    not(is_null(operand))
}

/// A call over the default frame.
pub fn window_call(function: WindowFunction, ty: Type) -> WindowCall {
    WindowCall { function, frame: DEFAULT_FRAME, ty, zone: None }
}

/// Whether a listed column is its input's, under the same id.
pub fn passes_through((id, expr): &(ColumnId, Expr)) -> bool {
    matches!(expr, Expr::Column(source, _) if source == id)
}

/// The offset and the limit of an optimised [`TopK`](super::Plan::TopK).
pub fn row_counts(offset: &Expr, limit: &Expr, context: &Context) -> Result<(u64, Option<u64>)> {
    let count = |expr: &Expr, clause: &str, code: SqlState| {
        let Value::Int(count) = expr.evaluate_constant(context)? else { return Ok(None) };
        let negative = |_| Error::new(code, format!("{clause} must not be negative"));
        u64::try_from(count).map(Some).map_err(negative)
    };
    let offset = count(offset, "OFFSET", SqlState::INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE)?;
    let limit = count(limit, "LIMIT", SqlState::INVALID_ROW_COUNT_IN_LIMIT_CLAUSE)?;
    Ok((offset.unwrap_or(0), limit))
}

impl Plan {
    /// The offset plus the limit, if this is a `TopK` in which both are written as numbers.
    pub(crate) fn rows_reached(&self) -> Option<i64> {
        let Plan::TopK { offset, limit, .. } = self else { return None };
        let count = |expr: &Expr| expr.as_literal()?.as_int().filter(|count| *count >= 0);
        let skipped = if offset.as_literal()?.is_null() { 0 } else { count(offset)? };
        skipped.checked_add(count(limit)?).filter(|rows| *rows < i64::MAX)
    }
}
