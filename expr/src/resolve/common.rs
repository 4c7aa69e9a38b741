//! The one type in which several values meet.

use freshet_types::{CastContext, Error, Field, Result, SqlState, Type, cast};
use recursive::recursive;

use super::undefined_operator;

/// Whether a value of type `from` is accepted where `to` is wanted, without a cast being written.
pub(super) fn coerces(from: &Type, to: &Type) -> bool {
    *from == Type::Unknown || from == to || cast::context(from, to) == Some(CastContext::Implicit)
}

/// The type of a `UNION`, `CASE`, `VALUES` or other `construct` over these types. It keeps a
/// modifier only if all have the same.
#[recursive]
pub fn common_type(construct: &str, types: &[Type]) -> Result<Type> {
    let known = || types.iter().filter(|ty| **ty != Type::Unknown);
    let Some(first) = known().next() else { return Ok(Type::Text) };
    if types.iter().all(|ty| ty == first) {
        return Ok(first.clone());
    }
    let mut common = first.unmodified();
    for ty in known().map(Type::unmodified) {
        if ty == common {
            continue;
        }
        let mismatch = |common: &Type| {
            let message = format!("{construct} types {common} and {ty} cannot be matched");
            Error::new(SqlState::DATATYPE_MISMATCH, message)
        };
        if let (Type::Record(left), Type::Record(right)) = (&common, &ty) {
            let meet = |left: &Type, right: &Type| {
                common_type(construct, &[left.clone(), right.clone()]).ok()
            };
            common = common_record(left, right, meet).ok_or_else(|| mismatch(&common))?;
        } else if ty.category() != common.category() {
            return Err(mismatch(&common));
        } else if !common.is_preferred() && coerces(&common, &ty) && !coerces(&ty, &common) {
            common = ty;
        }
    }
    match known().find(|ty| !matches!(ty, Type::Record(_)) && !coerces(ty, &common)) {
        None => Ok(common),
        Some(ty) => Err(Error::new(
            SqlState::CANNOT_COERCE,
            format!("{construct} could not convert type {} to {common}", ty.unmodified()),
        )),
    }
}

/// The type to cast both sides of `left symbol right` to.
pub fn comparison(symbol: &str, left: &Type, right: &Type) -> Result<Type> {
    compared_in(left, right)
        .filter(Type::is_comparable)
        .ok_or_else(|| undefined_operator(symbol, &[left.clone(), right.clone()]))
}

#[recursive]
fn compared_in(left: &Type, right: &Type) -> Option<Type> {
    use Type::*;
    match (left.unmodified(), right.unmodified()) {
        (Unknown, Unknown) => Some(Text),
        (Unknown, ty) | (ty, Unknown) => Some(ty),
        (left, right) if left == right => Some(left),
        (Record(left), Record(right)) => common_record(&left, &right, compared_in),
        (Array(_), Array(_)) => None,
        (left, right) if left.names_object() || right.names_object() => {
            (coerces(&left, &Oid) && coerces(&right, &Oid)).then_some(Oid)
        }
        (Char(_), Varchar(_)) | (Varchar(_), Char(_)) => Some(Char(None)),
        (left, right) if left.is_text() && right.is_text() => Some(Text),
        (Float4, other) | (other, Float4) => coerces(&other, &Float8).then_some(Float8),
        (left, right) if coerces(&left, &right) => Some(right),
        (left, right) => coerces(&right, &left).then_some(left),
    }
}

fn common_record(
    left: &[Field],
    right: &[Field],
    meet: impl Fn(&Type, &Type) -> Option<Type>,
) -> Option<Type> {
    let field = |(left, right): (&Field, &Field)| {
        Some(Field { name: left.name.clone(), ty: meet(&left.ty, &right.ty)? })
    };
    let fields = (left.len() == right.len()).then(|| left.iter().zip(right).map(field))?;
    fields.collect::<Option<_>>().map(Type::Record)
}
