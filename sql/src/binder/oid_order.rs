//! The order of `regclass` and its kin. Such a value is held as the name that it prints as, but
//! sorts by its oid.

use freshet_expr::{AggregateCall, AggregateFunction, Expr, HostFunction, SortKey};
use freshet_types::key::Order;
use freshet_types::{CastContext, Error, Field, Result, SqlState, SystemType, Type};

use super::Binder;
use super::expr::fields_of;
use super::objects::oid_of;
use crate::plan::is_null;

impl Binder<'_> {
    /// What a value sorts by, if it names an object, or is an array or a record of such values.
    pub(super) fn sorted_oid(&self, value: &Expr) -> Option<Expr> {
        if let Expr::Call { function, arguments, .. } = value
            && matches!(function.hosted(), Some(HostFunction::NameOf | HostFunction::NamesOf))
        {
            return Some(arguments[0].clone());
        }
        let ty = value.ty();
        if !ty.contains(&Type::names_object) {
            return None;
        }
        match ty.element().unwrap_or(&ty) {
            Type::Record(_) if ty.element().is_none() => self.record_of_oids(value),
            Type::Record(_) => {
                Some(refusal(value, "arrays of records that have a field of a reg type"))
            }
            // Not every function's name can be looked up, and a view cannot look up a type's.
            Type::System(SystemType::RegProc) => Some(refusal(value, "values of type regproc")),
            Type::System(SystemType::RegType) if self.is_defining => {
                Some(refusal(value, "values of type regtype in a definition"))
            }
            item => {
                let text =
                    if ty.element().is_some() { Type::array(Type::Text) } else { Type::Text };
                Some(oid_of(value.clone().cast(text, CastContext::Explicit), item, true))
            }
        }
    }

    fn record_of_oids(&self, record: &Expr) -> Option<Expr> {
        let (mut fields, mut has_oid) = (fields_of(record.clone()), false);
        for field in &mut fields {
            if let Some(oid) = self.sorted_oid(field) {
                (*field, has_oid) = (oid, true);
            }
        }
        let ty = Type::Record(fields.iter().map(|field| Field::new("", field.ty())).collect());
        let branches = vec![(is_null(record.clone()), Expr::null(ty.clone()))];
        has_oid.then(|| Expr::Case { branches, otherwise: Box::new(Expr::Record(fields, ty)) })
    }

    pub(super) fn sort_by_oids(&self, order: &mut [SortKey]) {
        for key in order {
            if let Some(oid) = self.sorted_oid(&key.expr) {
                key.expr = oid;
            }
        }
    }

    /// Makes an aggregate order its values by their oids. One that chooses among them then gives
    /// oids, and this returns the type that its result must be [named again](Self::named_again) in.
    pub(super) fn aggregate_by_oids(&self, call: &mut AggregateCall) -> Option<Type> {
        use AggregateFunction::{Max, Min, Mode, PercentileDisc, TopK};
        let chosen = match call.function {
            Min | Max | TopK => &mut call.arguments[0],
            Mode | PercentileDisc => &mut call.order[0].expr,
            function => {
                // `DISTINCT` sorts by the arguments, after any `ORDER BY`.
                if call.distinct
                    && function.is_order_sensitive()
                    && call.arguments.iter().any(|argument| self.sorted_oid(argument).is_some())
                {
                    let keys = call.arguments.iter().cloned();
                    call.order.extend(keys.map(|expr| SortKey { expr, order: Order::ASC }));
                }
                self.sort_by_oids(&mut call.order);
                return None;
            }
        };
        let oid = self.sorted_oid(chosen)?;
        let ty = if call.ty == chosen.ty() { oid.ty() } else { Type::array(oid.ty()) };
        *chosen = oid;
        Some(std::mem::replace(&mut call.ty, ty))
    }

    /// Turns what was chosen among the results of [`Self::sorted_oid`] back into a value of `ty`.
    pub(super) fn named_again(&mut self, oid: Expr, ty: &Type) -> Result<Expr> {
        if matches!(ty.element().unwrap_or(ty), Type::Record(_)) {
            return Err(Error::unsupported(
                "choosing among records that have a field of a reg type",
            ));
        }
        self.explicit(oid, ty)
    }
}

/// A sort key that fails for any value but NULL. Tools sort empty catalogs by such columns.
fn refusal(value: &Expr, what: &str) -> Expr {
    let ty = if value.ty().element().is_some() { Type::array(Type::Oid) } else { Type::Oid };
    let branches = vec![(is_null(value.clone()), Expr::null(ty.clone()))];
    let code = SqlState::FEATURE_NOT_SUPPORTED.as_str().into();
    let message = format!("ordering {what} is not supported");
    Expr::Case { branches, otherwise: Box::new(Expr::Raise { code, message, ty }) }
}
