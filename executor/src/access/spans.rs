//! The values of one column that can satisfy a predicate, as spans of its key bytes.
//!
//! What the predicate says of the column is found once, as a template. Each execution evaluates
//! the template's values, which may be parameters or calls that are the same for all rows.

use freshet_expr::{Comparison, Context, Expr};
use freshet_sql::plan::Column;
use freshet_types::datetime::MICROS_PER_DAY;
use freshet_types::key::{self, NULL_FIRST, NULL_LAST, Order};
use freshet_types::{Arena, CastContext, Datum, Type, Value};

use super::Span;
use crate::keys::same_key_column;

/// Every integer below this is a `float8`.
const EXACT_FLOATS: u64 = 1 << f64::MANTISSA_DIGITS;

/// What a predicate says of a column, in the direction that an index keeps it.
pub struct Constraint {
    ty: Type,
    order: Order,
    template: Template,
}

enum Template {
    All(Vec<Template>),
    Any(Vec<Template>),
    Compared(Comparison, Operand, Expr),
    /// `operand comparison ANY (array)`.
    AnyElement(Comparison, Operand, Expr),
    /// Text that starts with a pattern, up to the first of these characters.
    Starting(Operand, Expr, &'static [char]),
    Null,
    NotNull,
}

/// The column, or a cast of it.
#[derive(Clone)]
struct Operand {
    ty: Type,
    /// It has the column's key bytes.
    exact: bool,
}

impl Operand {
    fn new(expr: &Expr, column: &Column) -> Option<Self> {
        let is_column = |expr: &Expr| same_key_column(expr) == Some(column.id);
        let exact = is_column(expr);
        let is_cast = matches!(expr, Expr::Cast { operand, .. } if is_column(operand));
        (exact || is_cast).then(|| Self { ty: expr.ty(), exact })
    }
}

impl Template {
    #[recursive::recursive]
    fn new(predicate: &Expr, column: &Column) -> Option<Self> {
        let under = |expr: &Expr| Operand::new(expr, column);
        let exactly = |expr: &Expr| under(expr).filter(|operand| operand.exact);
        let is =
            |expr, value| Some(Self::Compared(Comparison::Eq, exactly(expr)?, Expr::bool(value)));
        Some(match predicate {
            Expr::And(operands) => {
                let all: Vec<_> = operands.iter().filter_map(|it| Self::new(it, column)).collect();
                (!all.is_empty()).then_some(Self::All(all))?
            }
            Expr::Or(operands) => {
                Self::Any(operands.iter().map(|it| Self::new(it, column)).collect::<Option<_>>()?)
            }
            Expr::Compare(Comparison::NotEq, ..) => return None,
            Expr::Compare(comparison, left, right) => match under(left) {
                Some(operand) => Self::Compared(*comparison, operand, constant(right)?),
                None => Self::Compared(comparison.flipped(), under(right)?, constant(left)?),
            },
            Expr::InList(operand, list) => {
                let operand = under(operand)?;
                let equal =
                    |item| Some(Self::Compared(Comparison::Eq, operand.clone(), constant(item)?));
                Self::Any(list.iter().map(equal).collect::<Option<_>>()?)
            }
            Expr::Quantified { all: false, operand, array, test } => {
                Self::any_element(&exactly(operand)?.ty, array, test, column)?
            }
            Expr::IsNull(operand) => exactly(operand).and(Some(Self::Null))?,
            Expr::Not(operand) => match &**operand {
                Expr::IsNull(operand) => exactly(operand).and(Some(Self::NotNull))?,
                operand => is(operand, false)?,
            },
            Expr::Column(..) => is(predicate, true)?,
            Expr::Call { function, arguments, .. } => {
                let special: &[char] = match function.name() {
                    "~~" => &['%', '_', '\\'],
                    "^@" | "starts_with" => &[],
                    _ => return None,
                };
                let [text, pattern] = &arguments[..] else { return None };
                let is_text =
                    |it: &Operand| matches!(it.ty, Type::Text | Type::Varchar(_) | Type::Name);
                Self::Starting(exactly(text).filter(is_text)?, constant(pattern)?, special)
            }
            _ => return None,
        })
    }

    #[recursive::recursive]
    fn reads(&self, is_wanted: &dyn Fn(&Expr) -> bool) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().any(|part| part.reads(is_wanted)),
            Self::Compared(_, _, value)
            | Self::AnyElement(_, _, value)
            | Self::Starting(_, value, _) => value.find(is_wanted).is_some(),
            Self::Null | Self::NotNull => false,
        }
    }

    /// `column op ANY (array)`, where the column has the type `ty`.
    fn any_element(ty: &Type, array: &Expr, test: &Expr, column: &Column) -> Option<Self> {
        let Expr::Compare(comparison, left, right) = test else { return None };
        if same_key_column(right) != Some(1)
            || matches!(array.ty(), Type::Array(element) if matches!(*element, Type::Char(_)))
        {
            return None;
        }
        let mut operand = (**left).clone();
        operand.replace_columns(&mut |position, _| {
            Some(match position {
                0 => Expr::Column(column.id, ty.clone()),
                _ => Expr::null(ty.clone()),
            })
        });
        Some(Self::AnyElement(*comparison, Operand::new(&operand, column)?, constant(array)?))
    }
}

impl Constraint {
    /// `None` if the predicate says nothing of the column.
    pub fn new(predicate: &Expr, column: &Column, order: Order) -> Option<Self> {
        Some(Self { template: Template::new(predicate, column)?, ty: column.ty.clone(), order })
    }

    /// Whether it depends on a parameter from `first` on.
    pub fn reads_parameter(&self, first: usize) -> bool {
        self.template.reads(&|expr| matches!(expr, Expr::Parameter(at, _) if *at >= first))
    }

    /// Ascending, disjoint spans that cover every row for which the predicate is true. `None` if it
    /// says nothing with these values. One that fails is left to the filter.
    pub fn spans(&self, context: &Context) -> Option<Vec<Span>> {
        self.fill(&self.template, context)
    }

    #[recursive::recursive]
    fn fill(&self, template: &Template, context: &Context) -> Option<Vec<Span>> {
        let value = |expr: &Expr| expr.evaluate_constant(context).ok();
        match template {
            Template::All(parts) => {
                let parts = parts.iter().filter_map(|part| self.fill(part, context));
                parts.reduce(|left, right| intersect(&left, &right))
            }
            Template::Any(parts) => unite(parts.iter().map(|part| self.fill(part, context))),
            Template::Compared(comparison, operand, other) => {
                self.compared(*comparison, operand, value(other)?)
            }
            Template::AnyElement(comparison, operand, array) => {
                let Value::List(elements) = value(array)? else { return None };
                unite(elements.into_iter().map(|it| self.compared(*comparison, operand, it)))
            }
            Template::Starting(text, pattern, special) => {
                self.starting(text, value(pattern)?.as_text()?.split(*special).next()?)
            }
            Template::Null => Some(vec![self.null()]),
            Template::NotNull => Some(vec![not_null()]),
        }
    }

    /// `operand comparison value`.
    fn compared(
        &self,
        comparison: Comparison,
        operand: &Operand,
        value: Value,
    ) -> Option<Vec<Span>> {
        use Comparison::*;
        let exact = operand.exact;
        let (low, high) = match (&value, comparison) {
            (_, NotEq) => return None,
            (Value::Null, NotDistinct) => return exact.then(|| vec![self.null()]),
            (Value::Null, _) => return Some(Vec::new()),
            (_, Eq | NotDistinct) if exact => return Some(vec![self.point(&value, &operand.ty)]),
            _ if exact => {
                let point = self.point(&value, &operand.ty);
                (point.clone(), point)
            }
            _ => {
                let (low, high, ty) = narrow(value, &operand.ty, &self.ty)?;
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

    fn starting(&self, text: &Operand, prefix: &str) -> Option<Vec<Span>> {
        let mut past = prefix.to_owned();
        let last = past.pop()?;
        past.push((last..=char::MAX).nth(1)?);
        let from = self.compared(Comparison::GtEq, text, Value::Text(prefix.into()))?;
        Some(intersect(&from, &self.compared(Comparison::Lt, text, Value::Text(past))?))
    }

    fn point(&self, value: &Value, ty: &Type) -> Span {
        Arena::with(|arena| {
            let datum = Datum::from_value(value, ty, arena);
            Span::prefix(arena.written(|out| key::write(datum, ty, self.order, out)))
        })
    }

    fn null(&self) -> Span {
        Span::prefix(&[if self.order.nulls_first { NULL_FIRST } else { NULL_LAST }])
    }
}

fn not_null() -> Span {
    Span { lower: vec![NULL_FIRST + 1], upper: vec![NULL_LAST] }
}

/// The expression, if it is the same for all rows.
fn constant(expr: &Expr) -> Option<Expr> {
    let mut varies = expr.is_volatile();
    expr.visit_columns(&mut |_| varies = true);
    (!varies).then(|| expr.clone())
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

pub(super) fn intersect(mut left: &[Span], mut right: &[Span]) -> Vec<Span> {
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
pub(super) fn unite(alternatives: impl Iterator<Item = Option<Vec<Span>>>) -> Option<Vec<Span>> {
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
