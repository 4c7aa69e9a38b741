//! Expanding rows by functions that return sets.

use arrow::array::ArrayRef;
use freshet_types::{Batch, Result};

use crate::SetCall;

pub fn expand(
    _calls: &[SetCall],
    _ordinality: bool,
    _batch: &Batch,
) -> Result<impl Iterator<Item = Result<(Vec<u32>, Vec<ArrayRef>)>> + Send + use<>> {
    Ok(std::iter::empty())
}
