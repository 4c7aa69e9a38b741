//! Expressions as `EXPLAIN` shows them: close to SQL, with `#n` for a column.

use std::fmt::{self, Display, Formatter};

use freshet_types::{Category, TimeZone, Type, Value, text};
use recursive::recursive;

use crate::{Comparison, Expr};

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Comparison::Eq => "=",
            Comparison::NotEq => "<>",
            Comparison::Lt => "<",
            Comparison::LtEq => "<=",
            Comparison::Gt => ">",
            Comparison::GtEq => ">=",
            Comparison::NotDistinct => "IS NOT DISTINCT FROM",
        })
    }
}

impl Display for Expr {
    #[recursive]
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Expr::Column(column, _) => write!(f, "#{column}"),
            Expr::Literal(value, ty) => literal(f, value, ty),
            Expr::Parameter(index, _) => write!(f, "${}", index + 1),
            Expr::Compare(comparison, left, right) => {
                write!(f, "{} {comparison} {}", Nested(left), Nested(right))
            }
            Expr::And(operands) => joined(f, operands.iter().map(Term), " AND "),
            Expr::Or(operands) => joined(f, operands.iter().map(Term), " OR "),
            Expr::Not(operand) => write!(f, "NOT {}", Nested(operand)),
            Expr::IsNull(operand) => write!(f, "{} IS NULL", Nested(operand)),
            Expr::InList(operand, values) => write!(f, "{} IN ({})", Nested(operand), List(values)),
            Expr::Quantified { all, operand, array, test } => {
                let symbol: &dyn Display = match &**test {
                    Expr::Compare(comparison, ..) => comparison,
                    Expr::Call { function, .. } => &function.name(),
                    other => &Nested(other),
                };
                write!(
                    f,
                    "{} {symbol} {} ({array})",
                    Nested(operand),
                    if *all { "ALL" } else { "ANY" }
                )
            }
            Expr::Case { branches, otherwise } => {
                f.write_str("CASE")?;
                for (condition, result) in branches {
                    write!(f, " WHEN {condition} THEN {result}")?;
                }
                write!(f, " ELSE {otherwise} END")
            }
            Expr::Coalesce(operands) => write!(f, "coalesce({})", List(operands)),
            Expr::Cast { operand, ty, .. } => write!(f, "{}::{ty}", Nested(operand)),
            Expr::Call { function, arguments, .. } => match (function.name(), &arguments[..]) {
                (name, [operand]) if is_operator(name) => write!(f, "{name}{}", Nested(operand)),
                (name, [left, right]) if is_operator(name) => {
                    write!(f, "{} {name} {}", Nested(left), Nested(right))
                }
                (name, _) => write!(f, "{name}({})", List(arguments)),
            },
            Expr::Apply { routine, arguments } => {
                write!(f, "{}({})", routine.name, List(arguments))
            }
            Expr::Array(elements, _) => write!(f, "ARRAY[{}]", List(elements)),
            Expr::Record(fields, _) => write!(f, "ROW({})", List(fields)),
            Expr::Field(record, position) => match record.ty_ref() {
                Type::Record(fields) => write!(f, "({record}).{}", fields[*position].name),
                other => unreachable!("a field of {other}"),
            },
            Expr::Raise { code, .. } => write!(f, "raise({code})"),
        }
    }
}

pub(crate) fn is_operator(name: &str) -> bool {
    !name.starts_with(|first: char| first.is_alphabetic() || first == '_')
}

fn literal(f: &mut Formatter<'_>, value: &Value, ty: &Type) -> fmt::Result {
    match value {
        Value::Null => f.write_str("NULL"),
        Value::Bool(value) => write!(f, "{value}"),
        _ => {
            let printed = text::format(value, ty, &TimeZone::utc());
            match ty.category() == Category::Numeric {
                true => f.write_str(&printed),
                false => write!(f, "'{}'", printed.replace('\'', "''")),
            }
        }
    }
}

fn joined(
    f: &mut Formatter<'_>,
    items: impl Iterator<Item = impl Display>,
    separator: &str,
) -> fmt::Result {
    items
        .enumerate()
        .try_for_each(|(at, item)| write!(f, "{}{item}", if at > 0 { separator } else { "" }))
}

struct List<'a>(&'a [Expr]);

impl Display for List<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        joined(f, self.0.iter(), ", ")
    }
}

/// An operand of `AND` or `OR`: in parentheses if it is one of those itself.
struct Term<'a>(&'a Expr);

impl Display for Term<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            Expr::And(_) | Expr::Or(_) => write!(f, "({})", self.0),
            operand => operand.fmt(f),
        }
    }
}

/// An operand of any other operator: in parentheses if it has an operator of its own.
struct Nested<'a>(&'a Expr);

impl Display for Nested<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            Expr::Compare(..)
            | Expr::Not(_)
            | Expr::IsNull(_)
            | Expr::InList(..)
            | Expr::Quantified { .. } => {
                write!(f, "({})", self.0)
            }
            Expr::Call { function, .. } if is_operator(function.name()) => {
                write!(f, "({})", self.0)
            }
            operand => Term(operand).fmt(f),
        }
    }
}
