//! From totals to results, by PostgreSQL's formulas and rules for scale.

use freshet_types::{Error, Interval, Numeric, Result, Type, Value, datetime};

use super::tally::{self, Class, Tally};
use super::{ALL_BITS, float};
use crate::AggregateCall;
use crate::aggregate::AggregateFunction::{self, *};

/// The sum, at the greatest scale among the values.
fn decimal_sum(tally: &Tally) -> Result<Numeric> {
    if let Some((scale, digits)) = tally.single_class() {
        return Ok(Numeric::new(digits, scale as u32));
    }
    if let Some(sum) = tally.unbounded() {
        return Ok(Numeric::from_f64(sum));
    }
    let mut terms = tally.classes().filter(|(class, ..)| *class < tally::NAN);
    terms.try_fold(Numeric::ZERO, |sum, (scale, _, total)| {
        sum.add(&match total.narrow() {
            Some((digits, _)) => Numeric::new(digits, scale as u32),
            None => Numeric::from_big(tally::digits(&total), scale as u32),
        })
    })
}

/// The product of finite numbers, which keeps more decimals than a `numeric` may have.
fn exact_product(left: &Numeric, right: &Numeric) -> Numeric {
    Numeric::from_big(tally::digits(left) * tally::digits(right), left.scale() + right.scale())
}

/// The divisor of a variance or covariance, unless there are too few rows to have one.
fn degrees_of_freedom(function: AggregateFunction, count: i64) -> Option<i64> {
    let degrees = count - i64::from(matches!(function, VarSamp | StddevSamp | CovarSamp));
    (degrees > 0).then_some(degrees)
}

pub fn decimal(call: &AggregateCall, tallies: &[Tally]) -> Result<Value> {
    let (count, sum) = (tallies[0].count(), decimal_sum(&tallies[0])?);
    Ok(match call.function {
        BoolAnd => Value::Bool(sum == Numeric::from(count)),
        BoolOr => Value::Bool(!sum.is_zero()),
        Sum if call.ty == Type::Int8 => {
            Value::Int(sum.to_i64().ok_or_else(|| Error::out_of_range(Type::Int8))?)
        }
        Sum => Value::Numeric(sum),
        Avg => Value::Numeric(sum.div(&count.into())?),
        function => match degrees_of_freedom(function, count) {
            None => Value::Null,
            Some(_) if !sum.is_finite() => Value::Numeric(Numeric::NAN),
            Some(degrees) => {
                let count = Numeric::from(count);
                let squares = decimal_sum(&tallies[1])?;
                let spread = exact_product(&count, &squares).sub(&exact_product(&sum, &sum))?;
                if spread.is_zero() || spread.is_negative() {
                    return Ok(Value::Numeric(Numeric::ZERO));
                }
                let variance = spread.div(&count.mul(&degrees.into())?)?;
                Value::Numeric(match function {
                    StddevPop | StddevSamp => variance.sqrt_to_scale(variance.scale())?,
                    _ => variance,
                })
            }
        },
    })
}

pub fn float(call: &AggregateCall, tallies: &[Tally]) -> Result<Value> {
    let (values, count) = (&tallies[0], tallies[0].count());
    Ok(Value::Float(match call.function {
        Sum if values.count_of(tally::NEG_ZERO) == count => -0.0,
        Sum if call.ty == Type::Float4 => float::single_sum(values)?,
        Sum => float::sum(values)?,
        Avg => float::sum(values)? / count as f64,
        function => {
            let Some(degrees) = degrees_of_freedom(function, count) else { return Ok(Value::Null) };
            let variance = float::comoment(values, values, &tallies[1])? / degrees as f64;
            if matches!(function, StddevPop | StddevSamp) { variance.sqrt() } else { variance }
        }
    }))
}

pub fn pairs(function: AggregateFunction, tallies: &[Tally]) -> Result<Value> {
    let (y, x, count) = (&tallies[0], &tallies[1], tallies[0].count());
    let syy = || float::comoment(y, y, &tallies[2]);
    let sxx = || float::comoment(x, x, &tallies[3]);
    let sxy = || float::comoment(x, y, &tallies[4]);
    Ok(Value::Float(match function {
        RegrAvgX => float::sum(x)? / count as f64,
        RegrAvgY => float::sum(y)? / count as f64,
        RegrSxx => sxx()?,
        RegrSyy => syy()?,
        RegrSxy => sxy()?,
        CovarPop | CovarSamp => match degrees_of_freedom(function, count) {
            Some(degrees) => sxy()? / degrees as f64,
            None => return Ok(Value::Null),
        },
        _ => match (function, sxx()?, syy()?, sxy()?) {
            (_, 0.0, ..) | (Corr, _, 0.0, _) => return Ok(Value::Null),
            (Corr, sxx, syy, sxy) => sxy / (sxx * syy).sqrt(),
            (RegrR2, _, 0.0, _) => 1.0,
            (RegrR2, sxx, syy, sxy) => sxy * sxy / (sxx * syy),
            (RegrSlope, sxx, _, sxy) => sxy / sxx,
            (_, sxx, _, sxy) => (float::sum(y)? - float::sum(x)? * sxy / sxx) / count as f64,
        },
    }))
}

pub fn interval(function: AggregateFunction, tallies: &[Tally]) -> Result<Value> {
    let field = |at: usize| decimal_sum(&tallies[at]).ok()?.to_i64();
    let sum = || match tallies[0].unbounded() {
        Some(f64::INFINITY) => Some(Interval::INFINITY),
        Some(f64::NEG_INFINITY) => Some(Interval::NEG_INFINITY),
        Some(_) => None,
        None => {
            let (months, days) = (field(0)?.try_into().ok()?, field(1)?.try_into().ok()?);
            Some(Interval { months, days, micros: field(2)? }).filter(|sum| sum.is_finite())
        }
    };
    let sum = sum().ok_or_else(|| datetime::out_of_range("interval"))?;
    let count = tallies[0].count() as f64;
    Ok(Value::Interval(if function == Avg { sum.checked_div(count)? } else { sum }))
}

pub fn bits(function: AggregateFunction, tally: &Tally) -> Value {
    let values = tally.count_of(ALL_BITS);
    if values <= 0 {
        return Value::Null;
    }
    let is_set = |(bit, count, _): &(Class, i64, Numeric)| match function {
        _ if *bit == ALL_BITS => false,
        BitAnd => *count == values,
        BitOr => true,
        _ => count % 2 != 0,
    };
    Value::Int(tally.classes().filter(is_set).fold(0, |bits, (bit, ..)| bits | 1 << bit))
}
