//! `numeric` in a script, with the operators and methods that rhai's floats have.
//!
//! Sums, products and whole powers are exact, or fail. A quotient and the functions that have no exact
//! result round as SQL's do. An integer or a float that meets a `numeric` becomes one.

use std::cell::Cell;
use std::cmp::Ordering;

use freshet_types::numeric::MAX_SCALE;
use freshet_types::{Error, Numeric, Result, SqlState};
use rhai::{Array, Dynamic, Engine, EvalAltResult, FLOAT, INT, Position};

use super::rewrite::CASE;

/// How many digits one call may compute. rhai's own limits do not see the size of a `numeric`.
const MAX_DIGITS: u64 = 200_000_000;

thread_local! {
    static DIGITS_LEFT: Cell<u64> = const { Cell::new(0) };
}

pub type Outcome<T> = Result<T, Box<EvalAltResult>>;
type Operation = fn(&Numeric, &Numeric) -> Result<Numeric>;

pub fn start_call() {
    DIGITS_LEFT.set(MAX_DIGITS);
}

/// An error of SQL's, which keeps its code on its way through the script.
pub fn raised(error: Error) -> Box<EvalAltResult> {
    EvalAltResult::ErrorRuntime(Dynamic::from(error), Position::NONE).into()
}

/// What can stand beside a `numeric`.
trait Number: Clone + Send + Sync + 'static {
    fn exact(self) -> Numeric;
}

impl Number for Numeric {
    fn exact(self) -> Numeric {
        self
    }
}

impl Number for INT {
    fn exact(self) -> Numeric {
        self.into()
    }
}

impl Number for FLOAT {
    /// The shortest decimal that identifies the float, so 0.1 is 0.1.
    fn exact(self) -> Numeric {
        Numeric::parse(&format!("{self:e}")).expect("a float prints as a valid numeric")
    }
}

/// Any of a script's numbers.
pub fn of(value: &Dynamic) -> Option<Numeric> {
    let own = value.as_int().map(INT::exact).or(value.as_float().map(FLOAT::exact));
    own.ok().or_else(|| value.read_lock::<Numeric>().map(|number| number.clone()))
}

pub fn register(engine: &mut Engine) {
    engine.register_type_with_name::<Numeric>("numeric");
    register_pair::<Numeric, Numeric>(engine);
    register_pair::<Numeric, INT>(engine);
    register_pair::<INT, Numeric>(engine);
    register_pair::<Numeric, FLOAT>(engine);
    register_pair::<FLOAT, Numeric>(engine);
    register_methods(engine);
    register_conversions(engine);
    for (name, is_descending) in [("sort", false), ("sort_desc", true)] {
        engine.register_fn(name, move |items: &mut Array| sort(items, is_descending));
        engine.register_fn(name.replace("sort", "order"), move |mut items: Array| {
            sort(&mut items, is_descending).map(|()| items)
        });
    }
}

fn register_pair<L: Number, R: Number>(engine: &mut Engine) {
    let operations: [(&str, Operation); 9] = [
        ("+", Numeric::add),
        ("-", Numeric::sub),
        ("*", multiply),
        ("/", Numeric::div),
        ("%", Numeric::rem),
        ("**", power),
        ("log", Numeric::log),
        ("min", |one, other| Ok(if one.compare(other).is_le() { one } else { other }.clone())),
        ("max", |one, other| Ok(if one.compare(other).is_ge() { one } else { other }.clone())),
    ];
    for (name, operation) in operations {
        engine.register_fn(name, move |left: L, right: R| {
            counted(operation(&left.exact(), &right.exact()))
        });
    }
    for (name, holds) in [
        ("==", Ordering::is_eq as fn(Ordering) -> bool),
        ("!=", Ordering::is_ne),
        ("<", Ordering::is_lt),
        ("<=", Ordering::is_le),
        (">", Ordering::is_gt),
        (">=", Ordering::is_ge),
    ] {
        engine.register_fn(name, move |left: L, right: R| {
            holds(left.exact().compare(&right.exact()))
        });
    }
    for (name, function) in [("atan", FLOAT::atan2 as fn(_, _) -> FLOAT), ("hypot", FLOAT::hypot)] {
        engine.register_fn(name, move |left: L, right: R| {
            function(left.exact().to_f64(), right.exact().to_f64())
        });
    }
}

fn register_methods(engine: &mut Engine) {
    for (name, function) in [
        ("-", (|number| Ok(number.neg())) as fn(&Numeric) -> Result<Numeric>),
        ("+", |number| Ok(number.clone())),
        ("abs", |number| Ok(number.abs())),
        ("floor", |number| Ok(number.floor())),
        ("ceiling", |number| Ok(number.ceil())),
        ("round", |number| number.round(0)),
        ("int", |number| Ok(number.trunc(0))),
        ("fraction", |number| number.sub(&number.trunc(0))),
        ("sqrt", Numeric::sqrt),
        ("exp", Numeric::exp),
        ("ln", Numeric::ln),
        ("log", |number| number.log(&Numeric::new(10, 0))),
    ] {
        engine.register_fn(name, move |number: Numeric| counted(function(&number)));
        engine.register_get(name, move |number: &mut Numeric| counted(function(number)));
    }
    engine.register_fn("round", |number: Numeric, digits: INT| {
        counted(number.round(digits.clamp(i32::MIN.into(), i32::MAX.into()) as i32))
    });
    engine.register_fn("sign", |number: Numeric| to_int(number.sign()));
    for (name, test) in [
        ("is_zero", Numeric::is_zero as fn(&Numeric) -> bool),
        ("is_nan", Numeric::is_nan),
        ("is_finite", Numeric::is_finite),
        ("is_infinite", Numeric::is_infinite),
    ] {
        engine.register_fn(name, move |number: Numeric| test(&number));
        engine.register_get(name, move |number: &mut Numeric| test(number));
    }
    // As in SQL, these take and give floats.
    for (name, function) in [
        ("to_float", (|float| float) as fn(FLOAT) -> FLOAT),
        ("to_degrees", FLOAT::to_degrees),
        ("to_radians", FLOAT::to_radians),
        ("sin", FLOAT::sin),
        ("cos", FLOAT::cos),
        ("tan", FLOAT::tan),
        ("asin", FLOAT::asin),
        ("acos", FLOAT::acos),
        ("atan", FLOAT::atan),
        ("sinh", FLOAT::sinh),
        ("cosh", FLOAT::cosh),
        ("tanh", FLOAT::tanh),
        ("asinh", FLOAT::asinh),
        ("acosh", FLOAT::acosh),
        ("atanh", FLOAT::atanh),
    ] {
        engine.register_fn(name, move |number: Numeric| function(number.to_f64()));
    }
}

/// Makes the subject of a `switch` one that rhai can compare.
#[derive(Clone)]
struct Case;

fn register_conversions(engine: &mut Engine) {
    engine
        .register_fn("parse_decimal", |text: &str| counted(Numeric::parse(text)))
        .register_fn("to_decimal", <Numeric as Number>::exact)
        .register_fn("to_decimal", <INT as Number>::exact)
        .register_fn("to_decimal", <FLOAT as Number>::exact)
        .register_fn("to_int", to_int)
        .register_fn("to_string", |number: Numeric| number.to_string())
        .register_fn("to_debug", |number: Numeric| number.to_string())
        .register_fn("to_string", |error: Error| error.message().to_owned())
        .register_fn(CASE, || Case)
        .register_fn("|", |_: Case, subject: Dynamic| -> Outcome<Dynamic> {
            let Some(number) = subject.clone().try_cast::<Numeric>() else { return Ok(subject) };
            if number.to_f64().exact().compare(&number).is_ne() {
                let what = "switch on a numeric that has more digits than a float";
                return Err(raised(Error::unsupported(what).with_hint("Use if.")));
            }
            Ok(number.to_f64().into())
        });
}

fn counted(result: Result<Numeric>) -> Outcome<Numeric> {
    let number = result.map_err(raised)?;
    let digits = number.magnitude().unwrap_or(0).max(0) as u64 + u64::from(number.scale());
    let Some(left) = DIGITS_LEFT.get().checked_sub(digits) else {
        return Err(
            EvalAltResult::ErrorDataTooLarge("Digits computed".into(), Position::NONE).into()
        );
    };
    DIGITS_LEFT.set(left);
    Ok(number)
}

/// Drops the fraction, as rhai does for a float.
fn to_int(number: Numeric) -> Outcome<INT> {
    let error = || Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "bigint out of range");
    number.trunc(0).to_i64().ok_or_else(|| raised(error()))
}

/// SQL's product is rounded once it has too many decimals.
fn multiply(left: &Numeric, right: &Numeric) -> Result<Numeric> {
    if left.scale() + right.scale() > MAX_SCALE && left.min_scale() + right.min_scale() > MAX_SCALE
    {
        let message = format!("a product has more than {MAX_SCALE} decimals");
        return Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, message)
            .with_hint("Round it on the way, as in x.round(20)."));
    }
    left.mul(right)
}

fn power(base: &Numeric, exponent: &Numeric) -> Result<Numeric> {
    let whole = exponent.to_i64().filter(|whole| *whole >= 0 && exponent.min_scale() == 0);
    let Some(whole) = whole else { return base.power(exponent) };
    let mut result = Numeric::ONE;
    for bit in (0..i64::BITS - whole.leading_zeros()).rev() {
        result = multiply(&result, &result)?;
        if whole >> bit & 1 == 1 {
            result = multiply(&result, base)?;
        }
    }
    Ok(result)
}

/// Replaces rhai's sort, which knows only its own types. Numbers of any type sort together.
fn sort(items: &mut Array, is_descending: bool) -> Outcome<()> {
    fn compare(one: &Dynamic, other: &Dynamic) -> Option<Ordering> {
        if let (Some(one), Some(other)) = (of(one), of(other)) {
            return Some(one.compare(&other));
        }
        let has_order = one.is_string() || one.is_char() || one.is_bool() || one.is_unit();
        (has_order && one.type_id() == other.type_id())
            .then(|| one.to_string().cmp(&other.to_string()))
    }
    if items.iter().skip(1).any(|item| compare(&items[0], item).is_none()) {
        let what = "sort for these elements".to_owned();
        return Err(EvalAltResult::ErrorFunctionNotFound(what, Position::NONE).into());
    }
    items.sort_by(|one, other| {
        let order = compare(one, other).unwrap_or(Ordering::Equal);
        if is_descending { order.reverse() } else { order }
    });
    Ok(())
}
