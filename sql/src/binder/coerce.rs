//! Making casts explicit, and settling the types of quoted literals and parameters.

use freshet_expr::{Expr, resolve};
use freshet_types::{CastContext, Error, Result, SqlState, Type, Value, cast};

use super::{Binder, fail};
use crate::catalog::Attribute;

impl Binder<'_> {
    /// Converts to `ty`, which the caller knows to be allowed.
    pub(super) fn convert(&mut self, expr: Expr, ty: &Type, context: CastContext) -> Result<Expr> {
        if let Some(converted) = self.convert_system(&expr, ty, context)? {
            return Ok(converted);
        }
        let bare = ty.unmodified();
        let expr = match expr {
            Expr::Literal(Value::Text(literal), Type::Unknown) => {
                let value = self.literal(&literal, &bare)?;
                if self.awaits_zone(&literal, &bare) {
                    let text = Expr::Literal(Value::Text(literal), Type::Text);
                    return Ok(text.cast(ty.clone(), CastContext::Explicit));
                }
                self.recording.readings.note(&literal, &value, &bare, self.context.zone);
                Expr::Literal(value, bare)
            }
            Expr::Parameter(index, Type::Unknown) => {
                let known = &mut self.parameters[index];
                if *known != Type::Unknown && *known != bare {
                    let message =
                        format!("inconsistent types deduced for parameter ${}", index + 1);
                    return Err(Error::new(SqlState::AMBIGUOUS_PARAMETER, message)
                        .with_detail(format!("{known} versus {bare}")));
                }
                *known = bare.clone();
                Expr::Parameter(index, bare)
            }
            expr => expr,
        };
        Ok(expr.cast(ty.clone(), context))
    }

    pub(super) fn implicit(&mut self, expr: Expr, ty: &Type) -> Result<Expr> {
        self.convert(expr, ty, CastContext::Implicit)
    }

    /// As a function or an operator takes it: a modifier is no reason to cast.
    pub(super) fn argument(&mut self, expr: Expr, ty: &Type) -> Result<Expr> {
        if expr.ty().unmodified() == *ty { Ok(expr) } else { self.implicit(expr, ty) }
    }

    pub(super) fn arguments(&mut self, exprs: Vec<Expr>, types: &[Type]) -> Result<Vec<Expr>> {
        self.recording.readings.expect_in_order(&exprs);
        exprs.into_iter().zip(types).map(|(expr, ty)| self.argument(expr, ty)).collect()
    }

    /// What nothing has given a type is text.
    pub(crate) fn settle(&mut self, expr: Expr) -> Result<Expr> {
        if expr.ty() == Type::Unknown { self.implicit(expr, &Type::Text) } else { Ok(expr) }
    }

    /// The argument of a `construct` such as `WHERE` or `LIMIT`.
    pub(crate) fn require(&mut self, expr: Expr, ty: &Type, construct: &str) -> Result<Expr> {
        let found = expr.ty();
        if !is_assignable(&found, ty) {
            let message = format!("argument of {construct} must be type {ty}, not type {found}");
            return fail(SqlState::DATATYPE_MISMATCH, message);
        }
        self.convert(expr, ty, CastContext::Assignment)
    }

    pub(crate) fn assign(
        &mut self,
        expr: Expr,
        Attribute { name, ty, .. }: &Attribute,
    ) -> Result<Expr> {
        let found = expr.ty();
        if !is_assignable(&found, ty) {
            let message =
                format!("column \"{name}\" is of type {ty} but expression is of type {found}");
            return Err(Error::new(SqlState::DATATYPE_MISMATCH, message)
                .with_hint("You will need to rewrite or cast the expression."));
        }
        self.convert(expr, ty, CastContext::Assignment)
    }

    pub(super) fn explicit(&mut self, expr: Expr, ty: &Type) -> Result<Expr> {
        let found = expr.ty();
        if cast::context(&found, ty).is_none() {
            return fail(SqlState::CANNOT_COERCE, format!("cannot cast type {found} to {ty}"));
        }
        self.convert(expr, ty, CastContext::Explicit)
    }

    /// Brings the branches of a `construct` such as `CASE` to one type.
    pub(super) fn unify(&mut self, construct: &str, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        let ty = resolve::common_type(construct, &types_of(&exprs))?;
        exprs.into_iter().map(|expr| self.implicit(expr, &ty)).collect()
    }
}

pub fn types_of(exprs: &[Expr]) -> Vec<Type> {
    exprs.iter().map(Expr::ty).collect()
}

pub fn is_assignable(from: &Type, to: &Type) -> bool {
    cast::context(from, to).is_some_and(|context| context <= CastContext::Assignment)
}

/// `purpose` is "equality" or "ordering".
pub fn check_comparable(ty: &Type, purpose: &str) -> Result<()> {
    match ty.is_comparable() {
        true => Ok(()),
        false => fail(
            SqlState::UNDEFINED_FUNCTION,
            format!("could not identify an {purpose} operator for type {ty}"),
        ),
    }
}
