//! Columns of numerics, and arithmetic on whole columns.
//!
//! A column is a `BinaryViewArray`. A finite value is its scale (`u32`) and then its digits in
//! two's complement, both little-endian. Digits that fit an `i64` always take exactly 8 bytes, so
//! the value lies inside its view and kernels never touch a buffer. NaN and the infinities are a
//! single byte.

use std::cmp::Ordering;

use arrow::array::builder::make_view;
use arrow::array::{Array, BinaryViewArray, NullBufferBuilder};
use arrow::buffer::{Buffer, NullBuffer};
use num_bigint::BigInt;

use super::{MAX_SCALE, Numeric, POWERS_OF_TEN, Repr};
use crate::{Result, Type};

const SMALL_LENGTH: u32 = 12;

/// Views address a buffer with 32 bits.
const BUFFER_BYTES: usize = 1 << 30;

/// The digits and scale of a value whose digits fit an `i64`.
#[inline(always)]
pub fn small(view: u128) -> Option<(i64, u32)> {
    (view as u32 == SMALL_LENGTH).then_some(((view >> 64) as i64, (view >> 32) as u32))
}

/// The inverse of [`small`].
#[inline(always)]
pub fn small_view(digits: i64, scale: u32) -> u128 {
    (digits as u128) << 64 | u128::from(scale) << 32 | u128::from(SMALL_LENGTH)
}

/// The value of a row that is not NULL.
#[inline]
pub fn get(array: &BinaryViewArray, row: usize) -> Numeric {
    match small(array.views()[row]) {
        Some((digits, scale)) => Numeric::new(digits.into(), scale),
        None => from_bytes(array.value(row)),
    }
}

fn from_bytes(bytes: &[u8]) -> Numeric {
    match (bytes.split_first_chunk(), bytes) {
        (Some((scale, digits)), _) => {
            Numeric::from_big(BigInt::from_signed_bytes_le(digits), u32::from_le_bytes(*scale))
        }
        (None, b"+") => Numeric::INFINITY,
        (None, b"-") => Numeric::NEG_INFINITY,
        (None, _) => Numeric::NAN,
    }
}

pub(crate) fn repeat(value: &Numeric, rows: usize) -> BinaryViewArray {
    let mut builder = NumericBuilder::with_capacity(rows);
    builder.append(value);
    builder.views.resize(rows, builder.views[0]);
    builder.nulls = NullBufferBuilder::new_with_len(rows);
    builder.finish()
}

#[derive(Debug)]
pub struct NumericBuilder {
    views: Vec<u128>,
    buffers: Vec<Vec<u8>>,
    nulls: NullBufferBuilder,
}

impl Default for NumericBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl NumericBuilder {
    pub fn new() -> Self {
        Self::with_capacity(0)
    }

    pub fn with_capacity(rows: usize) -> Self {
        Self {
            views: Vec::with_capacity(rows),
            buffers: Vec::new(),
            nulls: NullBufferBuilder::new(rows),
        }
    }

    #[inline]
    pub fn append_small(&mut self, digits: i64, scale: u32) {
        self.views.push(small_view(digits, scale));
        self.nulls.append_non_null();
    }

    #[inline]
    pub fn append_null(&mut self) {
        self.views.push(small_view(0, 0));
        self.nulls.append_null();
    }

    pub fn append_option(&mut self, value: Option<&Numeric>) {
        match value {
            Some(value) => self.append(value),
            None => self.append_null(),
        }
    }

    pub fn append(&mut self, value: &Numeric) {
        let finite = |digits: &BigInt, scale: u32| {
            [&scale.to_le_bytes()[..], &digits.to_signed_bytes_le()].concat()
        };
        match &value.0 {
            Repr::Narrow(digits, scale) => match i64::try_from(*digits) {
                Ok(digits) => self.append_small(digits, *scale),
                Err(_) => self.append_bytes(&finite(&BigInt::from(*digits), *scale)),
            },
            Repr::Wide(digits, scale) => self.append_bytes(&finite(digits, *scale)),
            Repr::Infinity => self.append_bytes(b"+"),
            Repr::NegInfinity => self.append_bytes(b"-"),
            Repr::NaN => self.append_bytes(b"?"),
        }
    }

    fn append_bytes(&mut self, bytes: &[u8]) {
        if self.buffers.last().is_none_or(|buffer| buffer.len() > BUFFER_BYTES) {
            self.buffers.push(Vec::new());
        }
        let block = self.buffers.len() - 1;
        self.views.push(make_view(bytes, block as u32, self.buffers[block].len() as u32));
        self.buffers[block].extend_from_slice(bytes);
        self.nulls.append_non_null();
    }

    /// Returns the column and leaves the builder empty.
    pub fn finish(&mut self) -> BinaryViewArray {
        let buffers: Vec<Buffer> = self.buffers.drain(..).map(Buffer::from).collect();
        BinaryViewArray::new(std::mem::take(&mut self.views).into(), buffers, self.nulls.finish())
    }
}

/// A column of views made by [`small_view`].
pub fn from_small_views(views: Vec<u128>, nulls: Option<NullBuffer>) -> BinaryViewArray {
    BinaryViewArray::new(views.into(), Vec::<Buffer>::new(), nulls)
}

/// Compares two rows that are not NULL, as SQL does.
#[inline]
pub fn compare(left: &BinaryViewArray, i: usize, right: &BinaryViewArray, j: usize) -> Ordering {
    if let (Some(a), Some(b)) = (small(left.views()[i]), small(right.views()[j]))
        && let Some((a, b, _)) = align(a, b)
    {
        return a.cmp(&b);
    }
    get(left, i).compare(&get(right, j))
}

/// Digits and scale.
type Small = (i64, u32);

/// The digits of both at the larger scale, and that scale.
#[inline(always)]
fn align((a, a_scale): Small, (b, b_scale): Small) -> Option<(i64, i64, u32)> {
    let shift =
        |digits: i64, by: u32| digits.checked_mul(*POWERS_OF_TEN[..19].get(by as usize)? as i64);
    match a_scale.cmp(&b_scale) {
        Ordering::Equal => Some((a, b, a_scale)),
        Ordering::Less => Some((shift(a, b_scale - a_scale)?, b, b_scale)),
        Ordering::Greater => Some((a, shift(b, a_scale - b_scale)?, a_scale)),
    }
}

/// The value as type `ty` holds it, if that takes no rounding and it is still small.
#[inline(always)]
pub(crate) fn fit_small(value: Small, ty: &Type) -> Option<Small> {
    let Type::Numeric(Some(modifier)) = ty else { return Some(value) };
    let declared = u32::try_from(modifier.scale).ok().filter(|&declared| declared >= value.1)?;
    let (digits, ..) = align(value, (0, declared))?;
    let limit = POWERS_OF_TEN[usize::from(modifier.precision).min(19)];
    (digits.unsigned_abs() < limit as u64).then_some((digits, declared))
}

/// Row by row. A side with a single row stands for that value in every row.
pub fn add(left: &BinaryViewArray, right: &BinaryViewArray) -> Result<BinaryViewArray> {
    let fast = |a, b| align(a, b).and_then(|(a, b, scale)| Some((a.checked_add(b)?, scale)));
    combine(left, right, fast, Numeric::add)
}

/// Like [`add`].
pub fn sub(left: &BinaryViewArray, right: &BinaryViewArray) -> Result<BinaryViewArray> {
    let fast = |a, b| align(a, b).and_then(|(a, b, scale)| Some((a.checked_sub(b)?, scale)));
    combine(left, right, fast, Numeric::sub)
}

/// Like [`add`].
pub fn mul(left: &BinaryViewArray, right: &BinaryViewArray) -> Result<BinaryViewArray> {
    let fast = |a: Small, b: Small| {
        Some((a.0.checked_mul(b.0)?, a.1 + b.1)).filter(|product| product.1 <= MAX_SCALE)
    };
    combine(left, right, fast, Numeric::mul)
}

/// Runs `fast` over the views, and `exact` over the rows that it cannot do.
#[inline]
fn combine(
    left: &BinaryViewArray,
    right: &BinaryViewArray,
    fast: impl Fn(Small, Small) -> Option<Small>,
    exact: fn(&Numeric, &Numeric) -> Result<Numeric>,
) -> Result<BinaryViewArray> {
    let rows = if left.len() == 1 { right.len() } else { left.len() };
    let spread = |side: &BinaryViewArray| match side.nulls() {
        nulls if side.len() == rows => nulls.cloned(),
        _ => side.is_null(0).then(|| NullBuffer::new_null(rows)),
    };
    let nulls = NullBuffer::union(spread(left).as_ref(), spread(right).as_ref());
    // An empty view marks a row that is left over, and is also valid under a NULL.
    let mut left_over = false;
    let mut apply = |a: u128, b: u128| match small(a).zip(small(b)).and_then(|(a, b)| fast(a, b)) {
        Some((digits, scale)) => small_view(digits, scale),
        None => {
            left_over = true;
            0
        }
    };
    let views: Vec<u128> = match (&left.views()[..], &right.views()[..]) {
        (&[a], right) => right.iter().map(|&b| apply(a, b)).collect(),
        (left, &[b]) => left.iter().map(|&a| apply(a, b)).collect(),
        (left, right) => left.iter().zip(right).map(|(&a, &b)| apply(a, b)).collect(),
    };
    if !left_over {
        return Ok(from_small_views(views, nulls));
    }
    let mut builder = NumericBuilder::with_capacity(rows);
    let operand = |side: &BinaryViewArray, row: usize| get(side, row.min(side.len() - 1));
    for (row, &view) in views.iter().enumerate() {
        crate::interrupt::check();
        match small(view) {
            _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => builder.append_null(),
            Some((digits, scale)) => builder.append_small(digits, scale),
            None => builder.append(&exact(&operand(left, row), &operand(right, row))?),
        }
    }
    Ok(builder.finish())
}
