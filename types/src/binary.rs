//! The binary form of every type in the wire protocol. Numbers are big-endian.

use arrow::array::{Array, AsArray};

use crate::datetime::{self, MICROS_PER_DAY, round_micros};
use crate::layout::elements;
use crate::{
    Datum, Error, Field, Interval, Numeric, Result, SqlState, TimeZone, Type, Value, numeric, text,
    vector,
};

const JSONB_VERSION: u8 = 1;

// The values of a numeric's sign field.
const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;
const NAN: u16 = 0xC000;
const INFINITY: u16 = 0xD000;
const NEG_INFINITY: u16 = 0xF000;

fn invalid(message: &str) -> Error {
    Error::new(SqlState::INVALID_BINARY_REPRESENTATION, message)
}

/// Reads a value, and applies the type's modifier as storing it would.
pub fn parse(bytes: &[u8], ty: &Type) -> Result<Value> {
    let mut reader = Reader(bytes);
    let value = reader.value(ty)?;
    if reader.0.is_empty() { Ok(value) } else { Err(invalid("incorrect binary data format")) }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn bytes(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(|| {
            Error::new(SqlState::PROTOCOL_VIOLATION, "insufficient data left in message")
        })
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.bytes(N)?.try_into().expect("N bytes"))
    }

    fn u16(&mut self) -> Result<u16> {
        self.fixed().map(u16::from_be_bytes)
    }

    fn i32(&mut self) -> Result<i32> {
        self.fixed().map(i32::from_be_bytes)
    }

    fn i64(&mut self) -> Result<i64> {
        self.fixed().map(i64::from_be_bytes)
    }

    fn value(&mut self, ty: &Type) -> Result<Value> {
        Ok(match ty {
            Type::Bool => Value::Bool(self.fixed()? != [0]),
            Type::Int2 => Value::Int((self.u16()? as i16).into()),
            Type::Int4 => Value::Int(self.i32()?.into()),
            Type::Int8 => Value::Int(self.i64()?),
            Type::Oid => Value::Int(self.i32()?.cast_unsigned().into()),
            Type::Float4 => Value::Float(f32::from_be_bytes(self.fixed()?).into()),
            Type::Float8 => Value::Float(f64::from_be_bytes(self.fixed()?)),
            Type::Numeric(None) => Value::Numeric(self.numeric()?),
            Type::Numeric(Some(modifier)) => {
                Value::Numeric(self.numeric()?.with_modifier(*modifier)?)
            }
            Type::Jsonb if self.fixed()? != [JSONB_VERSION] => {
                return Err(invalid("unsupported jsonb version number"));
            }
            Type::Text
            | Type::Varchar(_)
            | Type::Char(_)
            | Type::Name
            | Type::System(_)
            | Type::Unknown
            | Type::Json
            | Type::Jsonb
            | Type::Enum(_) => {
                text::parse(text::from_utf8(std::mem::take(&mut self.0))?, ty, &TimeZone::utc())?
            }
            Type::Bytea => Value::Bytes(std::mem::take(&mut self.0).to_vec()),
            Type::Uuid => Value::Bytes(self.bytes(16)?.to_vec()),
            Type::Date => match self.i32()? {
                date if datetime::is_finite_date(date) => {
                    Value::Int(datetime::checked_date(date.into())?.into())
                }
                infinity => Value::Int(infinity.into()),
            },
            Type::Time(digits) => match self.i64()? {
                time @ 0..=MICROS_PER_DAY => Value::Int(round_micros(time, *digits)),
                _ => return Err(datetime::out_of_range("time")),
            },
            Type::Timestamp(digits) | Type::TimestampTz(digits) => match self.i64()? {
                micros if datetime::is_finite(micros) => {
                    Value::Int(round_micros(datetime::checked_timestamp(micros.into())?, *digits))
                }
                infinity => Value::Int(infinity),
            },
            Type::Interval => Value::Interval(Interval {
                micros: self.i64()?,
                days: self.i32()?,
                months: self.i32()?,
            }),
            Type::Vector(declared) => {
                let (dimensions, 0) = (self.u16()?, self.u16()?) else {
                    return Err(invalid("the unused field of a vector must be 0"));
                };
                let elements = self.bytes(4 * usize::from(dimensions))?.as_chunks().0.iter();
                let elements = elements.map(|bytes| f32::from_be_bytes(*bytes));
                Value::Bytes(vector::from_elements(elements, *declared)?)
            }
            Type::Array(element) => Value::List(self.array(element)?),
            Type::Record(_) => return Err(text::anonymous_record()),
        })
    }

    /// Digits come in groups of four; the weight is the first group's power of 10,000.
    fn numeric(&mut self) -> Result<Numeric> {
        let bad = |field: &str| invalid(&format!("invalid {field} in external \"numeric\" value"));
        let (groups, weight, sign, scale) =
            (self.u16()?, self.u16()? as i16, self.u16()?, self.u16()?);
        let mut digits = "0".to_owned();
        for _ in 0..groups {
            let group =
                Some(self.u16()?).filter(|&group| group < 10_000).ok_or_else(|| bad("digit"))?;
            digits.push_str(&itoa::Buffer::new().format(10_000 + group)[1..]);
        }
        match sign {
            NAN => Ok(Numeric::NAN),
            INFINITY => Ok(Numeric::INFINITY),
            NEG_INFINITY => Ok(Numeric::NEG_INFINITY),
            POSITIVE | NEGATIVE if u32::from(scale) > numeric::MAX_SCALE => Err(bad("scale")),
            POSITIVE | NEGATIVE => {
                // Keep exactly the digits down to the declared scale.
                let length = (1 + 4 * (i64::from(weight) + 1) + i64::from(scale)).max(1) as usize;
                digits.truncate(length);
                digits.extend(std::iter::repeat_n('0', length - digits.len()));
                let size = Numeric::from_big(digits.parse().expect("only digits"), scale.into());
                Ok(if sign == NEGATIVE { size.neg() } else { size })
            }
            _ => Err(bad("sign")),
        }
    }

    fn array(&mut self, element: &Type) -> Result<Vec<Value>> {
        let (dimensions, _has_nulls, oid) = (self.i32()?, self.i32()?, self.i32()? as u32);
        if oid != element.oid() {
            let message = format!(
                "binary data has array element type {oid} instead of expected {} ({element})",
                element.oid()
            );
            return Err(Error::new(SqlState::DATATYPE_MISMATCH, message));
        }
        let length = match dimensions {
            ..0 => return Err(invalid(&format!("invalid number of dimensions: {dimensions}"))),
            0 => 0,
            _ => match (self.i32()?, self.i32()?) {
                (..0, _) => return Err(invalid("invalid array length")),
                (length, lower) if dimensions == 1 && (lower == 1 || length == 0) => length,
                _ => return Err(text::other_array_shape()),
            },
        };
        let item = |_| match self.i32()? {
            -1 => Ok(Value::Null),
            size => parse(self.bytes(size as usize)?, element),
        };
        (0..length).map(item).collect()
    }
}

/// Appends the binary form of a row that is not NULL, without its length.
pub fn write(array: &dyn Array, row: usize, ty: &Type, out: &mut Vec<u8>) {
    if let Some(datum) = Datum::in_array(array, row, ty) {
        return write_scalar(datum, ty, out);
    }
    let write_item = |(array, row): (&dyn Array, usize), ty: &Type, out: &mut Vec<u8>| {
        write(array, row, ty, out)
    };
    match ty {
        Type::Array(element) => {
            let lists = array.as_list::<i64>();
            let values = lists.values().as_ref();
            let item = |at| values.is_valid(at).then_some((values, at));
            write_array(elements(lists.value_offsets(), row).map(item), element, write_item, out)
        }
        Type::Record(fields) => {
            let columns = array.as_struct().columns().iter();
            let items = columns.map(|it| it.is_valid(row).then_some((it.as_ref(), row)));
            write_record(items, fields, write_item, out)
        }
        _ => write_numeric(&numeric::get(array.as_binary_view(), row), out),
    }
}

/// Appends the binary form of a value that is not NULL, without its length.
pub fn write_datum(datum: Datum, ty: &Type, out: &mut Vec<u8>) {
    let items = || datum.items(ty).map(|(item, _)| Some(item).filter(|item| !item.is_null()));
    match ty {
        Type::Array(element) => write_array(items(), element, write_datum, out),
        Type::Record(fields) => write_record(items(), fields, write_datum, out),
        _ => write_scalar(datum, ty, out),
    }
}

#[inline(always)]
fn write_scalar(datum: Datum, ty: &Type, out: &mut Vec<u8>) {
    match (datum, ty) {
        (Datum::Bool(value), _) => out.push(value.into()),
        (Datum::Int(value), Type::Int2) => out.extend((value as i16).to_be_bytes()),
        (Datum::Int(value), Type::Int4 | Type::Date | Type::Oid) => {
            out.extend((value as i32).to_be_bytes())
        }
        (Datum::Int(label), Type::Enum(ty)) => {
            out.extend_from_slice(ty.labels[label as usize].as_bytes())
        }
        (Datum::Int(value), _) => out.extend(value.to_be_bytes()),
        (Datum::Float(value), Type::Float4) => out.extend((value as f32).to_be_bytes()),
        (Datum::Float(value), _) => out.extend(value.to_be_bytes()),
        (Datum::Decimal(..) | Datum::WideNumeric(_), _) => write_numeric(&datum.to_numeric(), out),
        (Datum::Text(text), _) => {
            out.extend(matches!(ty, Type::Jsonb).then_some(JSONB_VERSION));
            out.extend_from_slice(text.as_bytes());
        }
        (Datum::Bytes(bytes), Type::Vector(_)) => {
            let elements = vector::elements(bytes);
            out.extend([elements.len() as u16, 0].into_iter().flat_map(u16::to_be_bytes));
            out.extend(elements.flat_map(f32::to_be_bytes));
        }
        (Datum::Bytes(bytes), _) => out.extend_from_slice(bytes),
        (Datum::Interval(interval), _) => {
            out.extend(interval.micros.to_be_bytes());
            out.extend(interval.days.to_be_bytes());
            out.extend(interval.months.to_be_bytes());
        }
        (Datum::Null | Datum::List(_), _) => unreachable!("{datum:?} is not a scalar"),
    }
}

/// `None` stands for NULL, and `write` appends the binary form of any other element.
fn write_array<T>(
    items: impl Iterator<Item = Option<T>> + Clone,
    element: &Type,
    write: impl Fn(T, &Type, &mut Vec<u8>),
    out: &mut Vec<u8>,
) {
    let (length, has_nulls) = (items.clone().count(), items.clone().any(|item| item.is_none()));
    let header = [u32::from(length > 0), has_nulls.into(), element.oid(), length as u32, 1];
    let header = &header[..if length == 0 { 3 } else { 5 }];
    out.extend(header.iter().flat_map(|word| word.to_be_bytes()));
    items.for_each(|item| write_sized(item, out, |item, out| write(item, element, out)));
}

/// Like [`write_array`].
fn write_record<T>(
    items: impl Iterator<Item = Option<T>>,
    fields: &[Field],
    write: impl Fn(T, &Type, &mut Vec<u8>),
    out: &mut Vec<u8>,
) {
    out.extend((fields.len() as u32).to_be_bytes());
    for (item, field) in items.zip(fields) {
        out.extend(field.ty.oid().to_be_bytes());
        write_sized(item, out, |item, out| write(item, &field.ty, out));
    }
}

/// Appends an item's length, -1 for NULL, and then what `write` makes of it.
#[inline]
pub fn write_sized<T>(item: Option<T>, out: &mut Vec<u8>, write: impl FnOnce(T, &mut Vec<u8>)) {
    out.extend((-1_i32).to_be_bytes());
    if let Some(item) = item {
        let start = out.len();
        write(item, out);
        let length = (out.len() - start) as u32;
        out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }
}

fn write_numeric(value: &Numeric, out: &mut Vec<u8>) {
    let sign = match (value.is_finite(), value.is_negative()) {
        _ if value.is_nan() => NAN,
        (true, false) => POSITIVE,
        (true, true) => NEGATIVE,
        (false, false) => INFINITY,
        (false, true) => NEG_INFINITY,
    };
    let (mut weight, mut digits) = (0, Vec::new());
    if let Some(magnitude) = value.magnitude() {
        weight = magnitude.div_euclid(4);
        digits.resize(3 - magnitude.rem_euclid(4) as usize, 0);
        digits.extend(
            value
                .to_string()
                .trim_matches(['-', '0', '.'])
                .bytes()
                .filter(u8::is_ascii_digit)
                .map(|digit| digit - b'0'),
        );
        digits.resize(digits.len().next_multiple_of(4), 0);
    }
    let groups = digits
        .chunks(4)
        .map(|group| group.iter().fold(0, |sum, &digit| 10 * sum + u16::from(digit)));
    let header = [groups.len() as u16, weight as u16, sign, value.scale() as u16];
    out.extend(header.into_iter().chain(groups).flat_map(u16::to_be_bytes));
}
