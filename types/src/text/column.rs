//! Reads a whole column of text, without a value per cell for the common types.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Builder, Int32Builder, Int64Builder};

use super::number::{parse_float, parse_integer};
use super::string::without_nul;
use super::{Overflow, fit, parse};
use crate::layout::TextBuilder;
use crate::{
    Notation, NumericBuilder, Result, Style, SystemType, TimeZone, Type, Value, datetime, numeric,
};

/// Does what [`parse`] does, for many values of one type.
pub struct ColumnParser {
    ty: Type,
    zone: TimeZone,
    style: Style,
    builder: Builder,
}

enum Builder {
    Int4(Int32Builder),
    Int8(Int64Builder),
    Float8(Float64Builder),
    Date(Int32Builder),
    Numeric(NumericBuilder),
    Text(TextBuilder),
    Other(Vec<Value>),
}

impl ColumnParser {
    pub fn new<'a>(ty: &Type, notation: impl Into<Notation<'a>>) -> Self {
        let Notation { zone, style } = notation.into();
        let builder = match ty {
            Type::Int4 => Builder::Int4(Int32Builder::with_capacity(0)),
            Type::Int8 => Builder::Int8(Int64Builder::with_capacity(0)),
            Type::Float8 => Builder::Float8(Float64Builder::with_capacity(0)),
            Type::Date => Builder::Date(Int32Builder::with_capacity(0)),
            Type::Numeric(_) => Builder::Numeric(NumericBuilder::new()),
            Type::System(SystemType::Letter) => Builder::Other(Vec::new()),
            _ if ty.is_text() => Builder::Text(TextBuilder::new()),
            _ => Builder::Other(Vec::new()),
        };
        Self { ty: ty.clone(), zone: zone.clone(), style, builder }
    }

    /// Adds a row, `None` for NULL. On an error nothing is added.
    #[inline]
    pub fn push(&mut self, text: Option<&str>) -> Result<()> {
        let Some(text) = text else {
            self.push_null();
            return Ok(());
        };
        crate::interrupt::check();
        let (ty, notation) = (&self.ty, self.style.in_zone(&self.zone));
        match &mut self.builder {
            Builder::Int4(values) => values.append_value(parse_integer(text, ty)?),
            Builder::Int8(values) => values.append_value(parse_integer(text, ty)?),
            Builder::Float8(values) => values.append_value(parse_float(text, ty)?),
            Builder::Date(values) => {
                values.append_value(datetime::parse_date(text, self.style.date.order)?)
            }
            Builder::Numeric(values) => match numeric::parse_small(text.as_bytes())
                .and_then(|small| numeric::fit_small(small, ty))
            {
                Some((digits, scale)) => values.append_small(digits, scale),
                None => values.append_option(parse(text, ty, notation)?.as_numeric()),
            },
            Builder::Text(values) => {
                values.append_padded(fit(without_nul(text)?, ty, Overflow::Refuse)?)
            }
            Builder::Other(values) => values.push(parse(text, ty, notation)?),
        }
        Ok(())
    }

    fn push_null(&mut self) {
        match &mut self.builder {
            Builder::Int4(values) | Builder::Date(values) => values.append_null(),
            Builder::Int8(values) => values.append_null(),
            Builder::Float8(values) => values.append_null(),
            Builder::Numeric(values) => values.append_null(),
            Builder::Text(values) => values.end_row(false),
            Builder::Other(values) => values.push(Value::Null),
        }
    }

    /// Returns the column and leaves the parser empty.
    pub fn finish(&mut self) -> ArrayRef {
        match &mut self.builder {
            Builder::Int4(values) | Builder::Date(values) => Arc::new(values.finish()),
            Builder::Int8(values) => Arc::new(values.finish()),
            Builder::Float8(values) => Arc::new(values.finish()),
            Builder::Numeric(values) => Arc::new(values.finish()),
            Builder::Text(values) => values.finish(),
            Builder::Other(values) => Value::collect(&self.ty, values.drain(..)),
        }
    }
}
