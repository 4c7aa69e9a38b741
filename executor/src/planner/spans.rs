//! The values of one column that can satisfy a predicate, as spans of its key bytes.

use freshet_expr::{Comparison, Expr};
use freshet_sql::plan::Column;
use freshet_types::datetime::MICROS_PER_DAY;
use freshet_types::key::{self, NULL_FIRST, NULL_LAST, Order};
use freshet_types::{CastContext, Type, Value};

use crate::keys::same_key_column;
use crate::operators::scan::Span;

/// Every integer below this is a `float8`.
const EXACT_FLOATS: u64 = 1 << f64::MANTISSA_DIGITS;

/// A column, in the direction that an index keeps it.
pub struct Constraint<'a> {
    pub column: &'a Column,
    pub order: Order,
}

impl Constraint<'_> {
    /// Ascending, disjoint spans that cover every row for which `predicate` is true. `None` if it
    /// says nothing of the column.
    #[recursive::recursive]
    pub fn spans(&self, predicate: &Expr) -> Option<Vec<Span>> {
        match predicate {
            Expr::And(operands) => {
                let constraints = operands.iter().filter_map(|operand| self.spans(operand));
                constraints.reduce(|left, right| intersect(&left, &right))
            }
            Expr::Or(operands) => unite(operands.iter().map(|operand| self.spans(operand))),
            Expr::Compare(comparison, left, right) => match self.is_under(left) {
                true => self.compared(*comparison, left, constant(right)?),
                false if self.is_under(right) => {
                    self.compared(comparison.flipped(), right, constant(left)?)
                }
                false => None,
            },
            Expr::InList(operand, list) if self.is_under(operand) => unite(
                list.iter().map(|item| self.compared(Comparison::Eq, operand, constant(item)?)),
            ),
            Expr::Quantified { all: false, operand, array, test } if self.is_column(operand) => {
                self.any(&operand.ty(), array, test)
            }
            Expr::IsNull(operand) if self.is_column(operand) => Some(vec![self.null()]),
            Expr::Not(operand) => match &**operand {
                Expr::IsNull(operand) if self.is_column(operand) => Some(vec![not_null()]),
                operand if self.is_column(operand) => {
                    Some(vec![self.point(&Value::Bool(false), &Type::Bool)])
                }
                _ => None,
            },
            Expr::Column(..) if self.is_column(predicate) => {
                Some(vec![self.point(&Value::Bool(true), &Type::Bool)])
            }
            Expr::Call { function, arguments, .. } => match (function.name(), &arguments[..]) {
                ("~~", [text, pattern]) => self.starting(text, pattern, &['%', '_', '\\']),
                ("^@" | "starts_with", [text, prefix]) => self.starting(text, prefix, &[]),
                _ => None,
            },
            _ => None,
        }
    }

    fn is_column(&self, expr: &Expr) -> bool {
        same_key_column(expr) == Some(self.column.id)
    }

    /// Whether `expr` is the column, or a cast of it.
    fn is_under(&self, expr: &Expr) -> bool {
        self.is_column(expr)
            || matches!(expr, Expr::Cast { operand, .. } if self.is_column(operand))
    }

    /// `operand comparison value`, where `operand` is the column or a cast of it.
    fn compared(&self, comparison: Comparison, operand: &Expr, value: Value) -> Option<Vec<Span>> {
        use Comparison::*;
        let exact = self.is_column(operand);
        let (low, high) = match (&value, comparison) {
            (_, NotEq) => return None,
            (Value::Null, NotDistinct) => return exact.then(|| vec![self.null()]),
            (Value::Null, _) => return Some(Vec::new()),
            _ if exact => {
                let point = self.point(&value, &operand.ty());
                (point.clone(), point)
            }
            _ => {
                let (low, high, ty) = narrow(value, &operand.ty(), &self.column.ty)?;
                (self.point(&low, &ty), self.point(&high, &ty))
            }
        };
        let (first, last) = if self.order.descending { (high, low) } else { (low, high) };
        let in_key_order = if self.order.descending { comparison.flipped() } else { comparison };
        let Span { lower: least, upper: most } = not_null();
        let (lower, upper) = match in_key_order {
            Lt if exact => (least, last.lower),
            Lt | LtEq => (least, last.upper),
            Gt if exact => (first.upper, most),
            Gt | GtEq => (first.lower, most),
            Eq | NotEq | NotDistinct => (first.lower, last.upper),
        };
        Some(vec![Span { lower, upper }])
    }

    /// `column op ANY (array)`.
    fn any(&self, ty: &Type, array: &Expr, test: &Expr) -> Option<Vec<Span>> {
        let Expr::Compare(comparison, left, right) = test else { return None };
        let Value::List(elements) = constant(array)? else { return None };
        let mut operand = (**left).clone();
        if same_key_column(right) != Some(1) {
            return None;
        }
        operand.replace_columns(&mut |column, _| {
            Some(if column == 0 {
                Expr::Column(self.column.id, ty.clone())
            } else {
                Expr::null(ty.clone())
            })
        });
        if !self.is_under(&operand)
            || matches!(array.ty(), Type::Array(element) if matches!(*element, Type::Char(_)))
        {
            return None;
        }
        unite(elements.into_iter().map(|element| self.compared(*comparison, &operand, element)))
    }

    /// Text that starts with `pattern`, up to its first special character.
    fn starting(&self, text: &Expr, pattern: &Expr, special: &[char]) -> Option<Vec<Span>> {
        if !self.is_column(text) || !matches!(text.ty(), Type::Text | Type::Varchar(_) | Type::Name)
        {
            return None;
        }
        let Value::Text(pattern) = constant(pattern)? else { return None };
        let prefix = pattern.split(special).next()?;
        let mut past = prefix.to_owned();
        let last = past.pop()?;
        past.push((last..=char::MAX).nth(1)?);
        let from = self.compared(Comparison::GtEq, text, Value::Text(prefix.into()))?;
        Some(intersect(&from, &self.compared(Comparison::Lt, text, Value::Text(past))?))
    }

    fn point(&self, value: &Value, ty: &Type) -> Span {
        Span::prefix(key::encode(&[(&value.repeat(ty, 1), ty, self.order)], 1).get(0))
    }

    fn null(&self) -> Span {
        Span::prefix(&[if self.order.nulls_first { NULL_FIRST } else { NULL_LAST }])
    }
}

fn not_null() -> Span {
    Span { lower: vec![NULL_FIRST + 1], upper: vec![NULL_LAST] }
}

/// The value of an expression that is the same for all rows. One that fails is left to the filter.
fn constant(expr: &Expr) -> Option<Value> {
    if let Expr::Literal(value, _) = expr {
        return Some(value.clone());
    }
    let mut varies = expr.is_volatile();
    expr.visit_columns(&mut |_| varies = true);
    if varies { None } else { expr.constant().ok() }
}

/// For a column that is cast to the `wide` type of `value`: a low and a high value in the column's
/// own encoding, such that all that is below the one is below `value`, and all that is above the
/// other is above it.
fn narrow(value: Value, wide: &Type, column: &Type) -> Option<(Value, Value, Type)> {
    let rounded = |ty: Type| {
        let literal = Expr::Literal(value.clone(), wide.clone());
        let nearest = literal.cast(ty.clone(), CastContext::Explicit).constant().ok()?;
        Some((nearest.clone(), nearest, ty))
    };
    // No zone is a whole day from UTC.
    let slack = i64::from(matches!(wide, Type::TimestampTz(_)));
    match (column, wide, &value) {
        (_, Type::Numeric(None), _) if column.is_integer() => rounded(Type::Int8),
        (_, Type::Float8, Value::Float(float))
            if column.is_integer() && float.abs() < EXACT_FLOATS as f64 =>
        {
            rounded(Type::Int8)
        }
        (Type::Float4, Type::Float8, _) => rounded(Type::Float4),
        (Type::Date, Type::Timestamp(None) | Type::TimestampTz(None), Value::Int(micros))
            if ![i64::MIN, i64::MAX].contains(micros) =>
        {
            let day = micros.div_euclid(MICROS_PER_DAY);
            Some((Value::Int(day - slack), Value::Int(day + slack), Type::Date))
        }
        (Type::Timestamp(_), Type::TimestampTz(None), Value::Int(micros)) => {
            let (low, high) =
                (micros.saturating_sub(MICROS_PER_DAY), micros.saturating_add(MICROS_PER_DAY));
            Some((Value::Int(low), Value::Int(high), column.clone()))
        }
        _ => None,
    }
}

fn intersect(mut left: &[Span], mut right: &[Span]) -> Vec<Span> {
    let mut both = Vec::new();
    while let ([a, left_rest @ ..], [b, right_rest @ ..]) = (left, right) {
        let (lower, upper) = ((&a.lower).max(&b.lower), (&a.upper).min(&b.upper));
        if lower < upper {
            both.push(Span { lower: lower.clone(), upper: upper.clone() });
        }
        if a.upper <= b.upper { left = left_rest } else { right = right_rest }
    }
    both
}

/// `None` if any alternative is.
fn unite(alternatives: impl Iterator<Item = Option<Vec<Span>>>) -> Option<Vec<Span>> {
    let mut spans = Vec::new();
    for alternative in alternatives {
        spans.extend(alternative?);
    }
    spans.sort_unstable();
    spans.dedup_by(|next, kept| {
        let overlaps = next.lower < kept.upper;
        if overlaps && next.upper > kept.upper {
            kept.upper = std::mem::take(&mut next.upper);
        }
        overlaps
    });
    Some(spans)
}
