//! Where a part of a [key](super::key) ends. This is a stored format.

use serde::{Deserialize, Serialize};

use super::key::{END, MIDDLE, NULL_FIRST, NULL_LAST, Order};
use crate::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    form: Form,
    descending: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Form {
    Integer,
    Fixed(usize),
    Decimal,
    Text,
    Bytes,
}

impl Part {
    /// `None` for the types that nest.
    pub fn new(ty: &Type, order: Order) -> Option<Self> {
        use Type::*;
        let form = match ty {
            Bool | Int2 | Int4 | Int8 | Date | Time(_) | Timestamp(_) | TimestampTz(_)
            | Interval | Enum(_) | Oid => Form::Integer,
            Float4 | Float8 => Form::Fixed(9),
            Uuid => Form::Fixed(17),
            Numeric(_) => Form::Decimal,
            Text | Varchar(_) | Char(_) | Name | Unknown | Json => Form::Text,
            Bytea => Form::Bytes,
            Jsonb | System(_) | Array(_) | Record(_) | Vector(_) => return None,
        };
        Some(Self { form, descending: order.descending })
    }

    /// The length of the part at the start of any bytes, if all of it is there. No later byte is read.
    #[inline]
    pub fn length(self, key: &[u8]) -> Option<usize> {
        let first = *key.first()?;
        let mask = if self.descending { u8::MAX } else { 0 };
        let integer =
            |first: u8| 1 + usize::from(if first < MIDDLE { !first } else { first } - MIDDLE);
        let past = |from: usize, is_last: &dyn Fn(u8) -> bool| {
            Some(from + 1 + key.get(from..)?.iter().position(|byte| is_last(*byte))?)
        };
        let length = match self.form {
            _ if matches!(first, NULL_FIRST | NULL_LAST) => 1,
            Form::Integer => integer(first ^ mask),
            Form::Fixed(length) => length,
            Form::Text => past(0, &|byte| byte ^ mask == END)?,
            Form::Bytes => 3 + key[1..].windows(2).position(|pair| pair == [mask; 2])?,
            Form::Decimal => {
                // A negative number is flipped once more.
                let mask = if first ^ mask < MIDDLE { !mask } else { mask };
                let is_last = |byte: u8| (byte ^ mask).is_multiple_of(2);
                match first ^ mask {
                    MIDDLE | 0xFC | 0xFD => 1,
                    0x81 | 0xFB => past(1 + integer(key.get(1)? ^ mask), &is_last)?,
                    _ => past(1, &is_last)?,
                }
            }
        };
        (length <= key.len()).then_some(length)
    }
}
