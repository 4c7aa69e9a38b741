//! Circular and hyperbolic functions. Those in degrees are scaled so that the well-known angles
//! give exact results: `sind(30)` is 0.5.

use freshet_types::{Error, Result, SqlState, Value};

use super::float::partial;
use crate::table::Table;

pub(super) fn register(table: &mut Table) {
    partial(table, &["sin"], |x| Ok(finite(x)?.sin()));
    partial(table, &["cos"], |x| Ok(finite(x)?.cos()));
    partial(table, &["tan"], |x| Ok(finite(x)?.tan()));
    partial(table, &["cot"], |x| Ok(finite(x)?.tan().recip()));
    partial(table, &["asin"], |x| Ok(unit(x)?.asin()));
    partial(table, &["acos"], |x| Ok(unit(x)?.acos()));
    partial(table, &["atan"], |x| Ok(x.atan()));
    partial(table, &["sinh"], |x| Ok(x.sinh()));
    partial(table, &["cosh"], |x| Ok(x.cosh()));
    partial(table, &["tanh"], |x| Ok(x.tanh()));
    partial(table, &["asinh"], |x| Ok(x.asinh()));
    partial(table, &["acosh"], |x| Ok(unless(x < 1.0, x)?.acosh()));
    partial(table, &["atanh"], |x| Ok(unit(x)?.abs().atanh().copysign(x)));
    partial(table, &["sind"], |x| Ok(sine_and_cosine(finite(x)?).0));
    partial(table, &["cosd"], |x| Ok(sine_and_cosine(finite(x)?).1));
    // Adding zero turns -0 into 0.
    partial(table, &["tand"], |x| {
        finite(x).map(sine_and_cosine).map(|(sin, cos)| sin / cos / tangent_45() + 0.0)
    });
    partial(table, &["cotd"], |x| {
        finite(x).map(sine_and_cosine).map(|(sin, cos)| cos / sin / tangent_45().recip() + 0.0)
    });
    partial(table, &["asind"], |x| Ok(arc_degrees(unit(x)?.abs()).0.copysign(x)));
    partial(table, &["acosd"], |x| {
        let (arcsine, arccosine) = arc_degrees(unit(x)?.abs());
        Ok(if x < 0.0 { 90.0 + arcsine } else { arccosine })
    });
    partial(table, &["atand"], |x| Ok(degrees(x.atan())));
    table.rows("atan2(float8, float8) -> float8", |row| {
        Ok(Value::Float(row.float(0).atan2(row.float(1))))
    });
    table.rows("atan2d(float8, float8) -> float8", |row| {
        Ok(Value::Float(degrees(row.float(0).atan2(row.float(1)))))
    });
}

fn finite(x: f64) -> Result<f64> {
    unless(x.is_infinite(), x)
}

fn unit(x: f64) -> Result<f64> {
    unless(x.abs() > 1.0, x)
}

fn unless(outside: bool, x: f64) -> Result<f64> {
    match outside {
        true => Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "input is out of range")),
        false => Ok(x),
    }
}

fn degrees(radians: f64) -> f64 {
    radians / 1f64.atan() * 45.0
}

/// Of an angle in degrees, which is first reflected into the first quadrant.
fn sine_and_cosine(angle: f64) -> (f64, f64) {
    let turn = (angle % 360.0).abs();
    let half = if turn > 180.0 { 360.0 - turn } else { turn };
    let x = if half > 90.0 { 180.0 - half } else { half };
    let small_sine = |x: f64| x.to_radians().sin() / 30f64.to_radians().sin() / 2.0;
    let large_cosine =
        |x: f64| 1.0 - (1.0 - x.to_radians().cos()) / (1.0 - 60f64.to_radians().cos()) / 2.0;
    let sine = if x <= 30.0 { small_sine(x) } else { large_cosine(90.0 - x) };
    let cosine = if x <= 60.0 { large_cosine(x) } else { small_sine(90.0 - x) };
    (
        if (angle % 360.0 < 0.0) != (turn > 180.0) { -sine } else { sine },
        if half > 90.0 { -cosine } else { cosine },
    )
}

fn tangent_45() -> f64 {
    let (sine, cosine) = sine_and_cosine(45.0);
    sine / cosine
}

/// The arcsine and arccosine, in degrees, of a number from 0 to 1.
fn arc_degrees(x: f64) -> (f64, f64) {
    if x <= 0.5 {
        let arcsine = x.asin() / 0.5f64.asin() * 30.0;
        (arcsine, 90.0 - arcsine)
    } else {
        let arccosine = x.acos() / 0.5f64.acos() * 60.0;
        (90.0 - arccosine, arccosine)
    }
}
