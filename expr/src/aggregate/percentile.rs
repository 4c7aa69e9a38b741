//! `percentile_cont` and `percentile_disc`: which ranks they read, and what they make of them.

use freshet_types::{Error, Result, SqlState, Value};

use super::AggregateFunction;
use super::arguments::{decode_columns, decode_value};
use crate::AggregateCall;

/// The percentiles that a call asks of one group.
pub struct Percentiles<'a> {
    call: &'a AggregateCall,
    /// A float, a list of them, or NULL.
    fractions: Value,
    count: i64,
}

impl<'a> Percentiles<'a> {
    /// For a group of `count` values, at least one, and the cell of its direct argument.
    pub fn new(call: &'a AggregateCall, fraction: &[u8], count: i64) -> Result<Self> {
        let fractions = decode_value(fraction, call.arguments[0].ty());
        let percentiles = Self { call, fractions, count };
        if let Some(bad) = percentiles.wanted().find(|wanted| !(0.0..=1.0).contains(wanted)) {
            let message = format!("percentile value {} is not between 0 and 1", short_float(bad));
            return Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, message));
        }
        Ok(percentiles)
    }

    fn wanted(&self) -> impl Iterator<Item = f64> {
        let list = self.fractions.as_list().unwrap_or(std::slice::from_ref(&self.fractions));
        list.iter().filter_map(Value::as_float)
    }

    /// The ranks, counted from 0, of the values on either side of a fraction, and how far it
    /// lies from the first to the second.
    fn locate(&self, fraction: f64) -> ([i64; 2], f64) {
        let last = self.count - 1;
        if self.call.function == AggregateFunction::PercentileDisc {
            let rank = ((fraction * self.count as f64).ceil() as i64 - 1).clamp(0, last);
            return ([rank; 2], 0.0);
        }
        let position = fraction * last as f64;
        ([position.floor(), position.ceil()].map(|rank| last.min(rank as i64)), position.fract())
    }

    /// The ranks to read, ascending.
    pub fn ranks(&self) -> Vec<i64> {
        let mut ranks: Vec<_> = self.wanted().flat_map(|wanted| self.locate(wanted).0).collect();
        ranks.sort_unstable();
        ranks.dedup();
        ranks
    }

    /// The result, given the cell at each of [`Percentiles::ranks`].
    pub fn result(&self, cells: &[&[u8]]) -> Result<Value> {
        let (ranks, column) = (self.ranks(), &decode_columns(self.call, cells)[0]);
        let at = |rank| Value::get(column, ranks.partition_point(|other| *other < rank));
        let one = |fraction: &Value| {
            let Some(fraction) = fraction.as_float() else { return Ok(Value::Null) };
            let ([low, high], share) = self.locate(fraction);
            Ok(match (at(low), (low != high).then(|| at(high))) {
                (Value::Float(low), Some(Value::Float(high))) => {
                    Value::Float(low + share * (high - low))
                }
                (Value::Interval(low), Some(Value::Interval(high))) => {
                    Value::Interval(high.checked_sub(low)?.checked_mul(share)?.checked_add(low)?)
                }
                (value, _) => value,
            })
        };
        match self.fractions.as_list() {
            Some(fractions) => fractions.iter().map(one).collect::<Result<_>>().map(Value::List),
            None => one(&self.fractions),
        }
    }
}

/// Six significant digits, as C's `%g` prints them.
fn short_float(value: f64) -> String {
    let scientific = format!("{value:.5e}");
    let Some((mantissa, exponent)) = scientific.split_once('e') else {
        return scientific.replace("inf", "Infinity");
    };
    let shortest = |text: &str| text.parse().unwrap_or(value).to_string();
    match exponent.parse().unwrap_or(0) {
        -4..6 => shortest(&scientific),
        exponent => format!("{}e{exponent:+03}", shortest(mantissa)),
    }
}
