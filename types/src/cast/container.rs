//! Casts of arrays and records, part by part.
//!
//! Arrow may keep parts that no row shows, outside a slice or under a NULL. They must not be cast,
//! as they could fail.

use arrow::array::{Array, ArrayRef, LargeListArray, StructArray, UInt64Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{is_null, nullif, take};

use super::{CastContext, cast};
use crate::layout::elements;
use crate::{Field, Notation, Result, Type, list_array, record_array};

pub fn cast_array(
    lists: &LargeListArray,
    from: &Type,
    to: &Type,
    context: CastContext,
    notation: Notation,
) -> Result<ArrayRef> {
    let ranges = (0..lists.len())
        .map(|row| if lists.is_null(row) { 0..0 } else { elements(lists.value_offsets(), row) });
    let shown = UInt64Array::from_iter_values(ranges.clone().flatten().map(|item| item as u64));
    let items = cast(&take(lists.values(), &shown, None)?, from, to, context, notation)?;
    Ok(list_array(
        OffsetBuffer::from_lengths(ranges.map(|range| range.len())),
        items,
        lists.nulls().cloned(),
    ))
}

pub fn cast_record(
    records: &StructArray,
    from: &[Field],
    to: &[Field],
    context: CastContext,
    notation: Notation,
) -> Result<ArrayRef> {
    let hidden = is_null(records)?;
    let columns = records.columns().iter().zip(from.iter().zip(to));
    let columns = columns.map(|(column, (from, to))| {
        cast(&nullif(column, &hidden)?, &from.ty, &to.ty, context, notation)
    });
    Ok(record_array(columns.collect::<Result<_>>()?, records.len(), records.nulls().cloned()))
}
