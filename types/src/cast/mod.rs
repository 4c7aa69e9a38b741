//! Casts.
use crate::{Result, TimeZone, Type};
use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum CastContext {
    Implicit,
    Assignment,
    Explicit,
}
pub fn context(_from: &Type, _to: &Type) -> Option<CastContext> {
    todo!()
}
pub fn cast(
    _array: &ArrayRef,
    _from: &Type,
    _to: &Type,
    _context: CastContext,
    _zone: &TimeZone,
) -> Result<ArrayRef> {
    todo!()
}
pub fn can_fail(_from: &Type, _to: &Type) -> bool {
    todo!()
}
pub fn uses_zone(_from: &Type, _to: &Type) -> bool {
    todo!()
}
