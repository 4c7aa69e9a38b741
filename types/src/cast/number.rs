//! Casts among numbers, and between integers and `boolean` or `oid`.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, Float64Array, Int64Array,
    PrimitiveArray,
};
use arrow::datatypes::{
    ArrowPrimitiveType, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
};

use crate::{
    Arena, Datum, Error, Numeric, NumericBuilder, Result, SqlState, TimeZone, Type, numeric, text,
};

/// A number is cast implicitly to the types of higher rank.
pub fn rank(ty: &Type) -> Option<u8> {
    Some(match ty {
        Type::Int2 => 0,
        Type::Int4 => 1,
        Type::Int8 => 2,
        Type::Numeric(_) => 3,
        Type::Float4 => 4,
        Type::Float8 => 5,
        _ => return None,
    })
}

pub fn cast(array: &ArrayRef, from: &Type, to: &Type) -> Result<ArrayRef> {
    match from {
        Type::Bool => from_integers(&Int64Array::from_unary(array.as_boolean(), i64::from), to),
        Type::Int2 => from_integers(array.as_primitive::<Int16Type>(), to),
        Type::Int4 => from_integers(array.as_primitive::<Int32Type>(), to),
        Type::Int8 => from_integers(array.as_primitive::<Int64Type>(), to),
        Type::Float4 => {
            from_floats(&array.as_primitive::<Float32Type>().unary(f64::from), to, |x| {
                Numeric::from_f32(x as f32)
            })
        }
        Type::Float8 => from_floats(array.as_primitive(), to, Numeric::from_f64),
        _ => from_numerics(array.as_binary_view(), to),
    }
}

/// An `integer` and an `oid` are the same 32 bits, so only a `bigint` can be out of range.
pub fn to_oids(array: &ArrayRef, from: &Type) -> Result<ArrayRef> {
    let oid = |n: i64| match from {
        Type::Int8 => u32::try_from(n)
            .map(i64::from)
            .map_err(|_| Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "OID out of range")),
        _ => Ok(i64::from(n as u32)),
    };
    let integers = cast(array, from, &Type::Int8)?;
    Ok(Arc::new(integers.as_primitive::<Int64Type>().try_unary::<_, Int64Type, _>(oid)?))
}

pub fn oids_as_integers(array: &ArrayRef) -> ArrayRef {
    Arc::new(array.as_primitive::<Int64Type>().unary::<_, Int32Type>(|oid| oid as i32))
}

fn from_integers<T: ArrowPrimitiveType<Native: Into<i64>>>(
    values: &PrimitiveArray<T>,
    to: &Type,
) -> Result<ArrayRef> {
    Ok(match to {
        Type::Bool => Arc::new(BooleanArray::from_unary(values, |n| n.into() != 0)),
        Type::Int2 => Arc::new(values.try_unary::<_, Int16Type, _>(|n| {
            i16::try_from(n.into()).map_err(|_| Error::out_of_range(to))
        })?),
        Type::Int4 => Arc::new(values.try_unary::<_, Int32Type, _>(|n| {
            i32::try_from(n.into()).map_err(|_| Error::out_of_range(to))
        })?),
        Type::Int8 => Arc::new(values.unary::<_, Int64Type>(Into::into)),
        Type::Float4 => Arc::new(values.unary::<_, Float32Type>(|n| n.into() as f32)),
        Type::Float8 => Arc::new(values.unary::<_, Float64Type>(|n| n.into() as f64)),
        _ => {
            let views = values.values().iter().map(|&n| numeric::small_view(n.into(), 0)).collect();
            return from_numerics(&numeric::from_small_views(views, values.nulls().cloned()), to);
        }
    })
}

fn from_floats(
    values: &Float64Array,
    to: &Type,
    to_numeric: impl Fn(f64) -> Numeric,
) -> Result<ArrayRef> {
    match to {
        Type::Float8 => Ok(Arc::new(values.clone())),
        Type::Float4 => Ok(Arc::new(values.try_unary::<_, Float32Type, _>(narrow_float)?)),
        Type::Numeric(_) => {
            let mut builder = NumericBuilder::with_capacity(values.len());
            values.iter().for_each(|value| builder.append_option(value.map(&to_numeric).as_ref()));
            from_numerics(&builder.finish(), to)
        }
        _ => from_integers(&values.try_unary::<_, Int64Type, _>(|x| round_float(x, to))?, to),
    }
}

#[inline]
fn round_float(value: f64, to: &Type) -> Result<i64> {
    let rounded = value.round_ties_even();
    let fits = (i64::MIN as f64..-(i64::MIN as f64)).contains(&rounded);
    if fits { Ok(rounded as i64) } else { Err(Error::out_of_range(to)) }
}

fn narrow_float(value: f64) -> Result<f32> {
    match value as f32 {
        narrow if narrow.is_infinite() && value.is_finite() => Err(Error::float_overflow()),
        0.0 if value != 0.0 => Err(Error::float_underflow()),
        narrow => Ok(narrow),
    }
}

fn from_numerics(values: &BinaryViewArray, to: &Type) -> Result<ArrayRef> {
    match to {
        Type::Numeric(None) => Ok(Arc::new(values.clone())),
        Type::Numeric(Some(modifier)) => {
            let mut builder = NumericBuilder::with_capacity(values.len());
            for (row, &view) in values.views().iter().enumerate() {
                match numeric::small(view).and_then(|small| numeric::fit_small(small, to)) {
                    _ if values.is_null(row) => builder.append_null(),
                    Some((digits, scale)) => builder.append_small(digits, scale),
                    None => builder.append(&numeric::get(values, row).with_modifier(*modifier)?),
                }
            }
            Ok(Arc::new(builder.finish()))
        }
        Type::Float4 => Ok(Arc::new(map_numerics::<Float32Type>(values, |value| {
            numeric_to_float(value, to).map(|x| x as f32)
        })?)),
        Type::Float8 => {
            Ok(Arc::new(map_numerics::<Float64Type>(values, |value| numeric_to_float(value, to))?))
        }
        _ => from_integers(&map_numerics::<Int64Type>(values, |x| round_numeric(x, to))?, to),
    }
}

#[inline]
fn numeric_to_float(value: &Numeric, to: &Type) -> Result<f64> {
    if let Type::Float8 = to
        && let float = value.to_f64()
        && (float.is_normal() || value.is_zero())
    {
        return Ok(float);
    }
    // Reading the text rounds once, and reports a value beyond the float's range.
    Ok(text::parse(&value.to_string(), to, &TimeZone::utc())?.as_float().unwrap_or_default())
}

#[inline]
fn round_numeric(value: &Numeric, to: &Type) -> Result<i64> {
    if !value.is_finite() {
        let what = if value.is_nan() { "NaN" } else { "infinity" };
        return Err(Error::new(
            SqlState::FEATURE_NOT_SUPPORTED,
            format!("cannot convert {what} to {to}"),
        ));
    }
    value.to_i64().ok_or_else(|| Error::out_of_range(to))
}

fn map_numerics<T: ArrowPrimitiveType>(
    values: &BinaryViewArray,
    convert: impl Fn(&Numeric) -> Result<T::Native>,
) -> Result<PrimitiveArray<T>> {
    let mut converted = vec![T::Native::default(); values.len()];
    for row in (0..values.len()).filter(|&row| values.is_valid(row)) {
        converted[row] = convert(&numeric::get(values, row))?;
    }
    Ok(PrimitiveArray::new(converted.into(), values.nulls().cloned()))
}

/// [`cast`] for one value that is not NULL.
pub fn cast_datum<'a>(datum: Datum, from: &Type, to: &Type, arena: &'a Arena) -> Result<Datum<'a>> {
    let of_numeric = |value: Numeric| match to {
        Type::Numeric(Some(modifier)) => {
            Ok(Datum::from_numeric(&value.with_modifier(*modifier)?, arena))
        }
        _ => Ok(Datum::from_numeric(&value, arena)),
    };
    let integer = match (datum, to) {
        (Datum::Bool(value), _) => value.into(),
        (Datum::Int(value), _) => value,
        (Datum::Float(value), Type::Float8) => return Ok(Datum::Float(value)),
        (Datum::Float(value), Type::Float4) => {
            return Ok(Datum::Float(narrow_float(value)?.into()));
        }
        (Datum::Float(value), Type::Numeric(_)) => {
            return of_numeric(match from {
                Type::Float4 => Numeric::from_f32(value as f32),
                _ => Numeric::from_f64(value),
            });
        }
        (Datum::Float(value), _) => round_float(value, to)?,
        (_, Type::Numeric(_)) => return of_numeric(datum.to_numeric()),
        (_, Type::Float4 | Type::Float8) => {
            return numeric_to_float(&datum.to_numeric(), to).map(Datum::Float);
        }
        _ => round_numeric(&datum.to_numeric(), to)?,
    };
    match to {
        Type::Bool => Ok(Datum::Bool(integer != 0)),
        Type::Int2 if i16::try_from(integer).is_err() => Err(Error::out_of_range(to)),
        Type::Int4 if i32::try_from(integer).is_err() => Err(Error::out_of_range(to)),
        Type::Int2 | Type::Int4 | Type::Int8 => Ok(Datum::Int(integer)),
        Type::Float4 => Ok(Datum::Float((integer as f32).into())),
        Type::Float8 => Ok(Datum::Float(integer as f64)),
        _ => of_numeric(integer.into()),
    }
}
