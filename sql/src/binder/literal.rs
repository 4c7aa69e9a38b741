//! Reading quoted literals, whose meaning may depend on the session's style.
//!
//! A definition is kept as text and bound again in the default style. So its literals are read in
//! that style, and one that means something else to the session that writes it is refused.

use freshet_types::datetime::IntervalFields;
use freshet_types::{Error, Interval, Result, Style, Type, Value, cast, text};

use super::Binder;

impl Binder<'_> {
    pub(crate) fn literal(&self, text: &str, ty: &Type) -> Result<Value> {
        if !cast::uses_style(&Type::Unknown, ty) {
            return text::parse(text, ty, self.context.zone);
        }
        self.styled(text, |style| text::parse(text, ty, style.in_zone(self.context.zone)))
    }

    /// `INTERVAL '…' fields`, with the digits that its seconds keep.
    pub(super) fn interval_literal(
        &self,
        text: &str,
        fields: IntervalFields,
        digits: u8,
    ) -> Result<Value> {
        self.styled(text, |style| {
            Interval::parse_fields(text, fields, style.interval)?.round(digits).map(Value::Interval)
        })
    }

    fn styled(&self, text: &str, read: impl Fn(Style) -> Result<Value>) -> Result<Value> {
        self.uses_notation.set(true);
        if self.frozen.is_some() {
            return read(Style::default());
        }
        if self.author_style == Style::default() {
            return read(self.context.style);
        }
        let meant = read(self.author_style)?;
        if read(Style::default()).is_ok_and(|kept| kept == meant) {
            return Ok(meant);
        }
        let what =
            format!("the literal '{text}', whose meaning depends on a style, in a definition");
        Err(Error::unsupported(what)
            .with_detail("A definition is read under the default DateStyle and IntervalStyle.")
            .with_hint("Write a date as 2024-01-31, and give each field of an interval its sign."))
    }
}
