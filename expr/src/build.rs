//! Constructors that keep expressions typed and flat.

use freshet_types::{CastContext, Result, Type, Value, cast};

use crate::display::is_operator;
use crate::{Comparison, Expr, Function, Resolved, resolve};

impl Expr {
    pub fn bool(value: bool) -> Expr {
        Expr::Literal(Value::Bool(value), Type::Bool)
    }

    pub fn int8(value: i64) -> Expr {
        Expr::Literal(Value::Int(value), Type::Int8)
    }

    pub fn null(ty: Type) -> Expr {
        Expr::Literal(Value::Null, ty)
    }

    /// The conjunction, flattened: true for no operands, and the operand itself for one.
    pub fn and(operands: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::connect(operands, true)
    }

    /// The disjunction, flattened: false for no operands, and the operand itself for one.
    pub fn or(operands: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::connect(operands, false)
    }

    fn connect(operands: impl IntoIterator<Item = Expr>, is_and: bool) -> Expr {
        let mut flat = Vec::new();
        for operand in operands {
            match (operand, is_and) {
                // Taking over the first list keeps a chain that grows to the right linear.
                (Expr::And(inner), true) | (Expr::Or(inner), false) if flat.is_empty() => {
                    flat = inner
                }
                (Expr::And(inner), true) | (Expr::Or(inner), false) => flat.extend(inner),
                (Expr::Literal(Value::Bool(value), _), _) if value == is_and => {}
                (operand, _) => flat.push(operand),
            }
        }
        match flat.len() {
            0 | 1 => flat.pop().unwrap_or(Expr::bool(is_and)),
            _ if is_and => Expr::And(flat),
            _ => Expr::Or(flat),
        }
    }

    /// Compares two values of one type. Casts that only drop a modifier are left out, so that a
    /// planner sees the column under them.
    pub fn compare(comparison: Comparison, left: Expr, right: Expr) -> Expr {
        let bare = |side| match side {
            Expr::Cast { operand, ty, .. } if operand.ty().unmodified() == ty => operand,
            mut side => {
                if let Expr::Cast { ty: Type::Timestamp(_) | Type::TimestampTz(_), context, .. } =
                    &mut side
                    && *context == CastContext::Implicit
                {
                    *context = CastContext::Comparison;
                }
                Box::new(side)
            }
        };
        Expr::Compare(comparison, bare(left), bare(right))
    }

    /// Casts to `ty`, which the caller knows to be allowed. An unknown literal is read at once,
    /// unless that fails or needs the session: then the cast stays, and does so when evaluated.
    pub fn cast(self, ty: Type, context: CastContext) -> Expr {
        let from = self.ty();
        if from == ty {
            return self;
        }
        if matches!(self, Expr::Literal(Value::Null, _)) {
            return Expr::null(ty);
        }
        let readable = matches!(self, Expr::Literal(_, Type::Unknown))
            && !cast::uses_zone(&from, &ty)
            && !cast::uses_style(&from, &ty);
        let cast = Expr::Cast {
            operand: Box::new(self),
            ty: ty.clone(),
            context,
            zone: None,
            style: None,
        };
        match readable.then(|| cast.constant()) {
            Some(Ok(value)) => Expr::Literal(value, ty),
            _ => cast,
        }
    }

    /// Calls the function or operator `name`, with the arguments cast as it needs them.
    pub fn call(name: &str, arguments: Vec<Expr>) -> Result<Expr> {
        let types: Vec<Type> = arguments.iter().map(Expr::ty).collect();
        let resolve = if is_operator(name) { resolve::operator } else { resolve::function };
        let Resolved { function, arguments: types, ty } = resolve(name, &types)?;
        let cast = |(argument, ty): (Expr, Type)| match argument.ty().unmodified() == ty {
            true => argument,
            false => argument.cast(ty, CastContext::Implicit),
        };
        let arguments = arguments.into_iter().zip(types).map(cast).collect();
        Ok(Expr::apply(function, arguments, ty))
    }

    /// A call whose arguments have the types that the function takes.
    pub fn apply(function: Function, arguments: Vec<Expr>, ty: Type) -> Expr {
        Expr::Call { function, arguments, ty, zone: None, style: None }
    }

    /// The row cell of `value`, as a `bytea`: equal only for identical spellings, and never NULL.
    pub fn exact(value: Expr) -> Expr {
        let function = Function::find("freshet_exact(any)").expect("the table has it");
        Expr::apply(function, vec![value], Type::Bytea)
    }
}
