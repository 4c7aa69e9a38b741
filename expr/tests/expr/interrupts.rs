//! One call with huge arguments asks its interrupt again and again while it runs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use freshet_expr::{Context, Expr};
use freshet_types::{CastContext, Error, SqlState, Type, Value, interrupt};

/// More than the evaluator asks before and after a call.
const ASKS: usize = 6;
const BYTES: usize = 64 << 20;

fn text(text: &str) -> Expr {
    Expr::Literal(Value::Text(text.into()), Type::Text)
}

fn long(unit: &str) -> Expr {
    text(&unit.repeat(BYTES / unit.len()))
}

fn bytes(unit: &str) -> Expr {
    Expr::Literal(Value::Bytes(unit.repeat(BYTES / unit.len()).into()), Type::Bytea)
}

#[track_caller]
fn assert_stops(expr: Expr) {
    let asks = AtomicUsize::new(0);
    let _scope = interrupt::enter(Some(Arc::new(move || match asks.fetch_add(1, Relaxed) {
        ..ASKS => Ok(()),
        _ => Err(Error::new(SqlState::QUERY_CANCELED, "stopped")),
    })));
    let outcome =
        catch_unwind(AssertUnwindSafe(|| expr.evaluate_constant(&Context::default()).is_ok()));
    let stopped = outcome.expect_err("it ran to its end");
    assert_eq!(stopped.downcast_ref::<Error>().map(Error::message), Some("stopped"));
}

#[track_caller]
fn assert_call_stops(name: &str, arguments: Vec<Expr>) {
    assert_stops(Expr::call(name, arguments).unwrap());
}

#[test]
fn hashing_encoding_and_quoting_can_be_stopped() {
    assert_call_stops("md5", vec![long("a")]);
    assert_call_stops("sha512", vec![bytes("a")]);
    assert_call_stops("encode", vec![bytes("é"), text("escape")]);
    assert_call_stops("encode", vec![bytes("é"), text("hex")]);
    assert_call_stops("decode", vec![long("ab"), text("hex")]);
    assert_call_stops("quote_ident", vec![long("\"")]);
    assert_call_stops("format", vec![long("%%")]);
    assert_call_stops(
        "split_part",
        vec![long("a"), text("a"), Expr::Literal(Value::Int(-1), Type::Int4)],
    );
    assert_call_stops("to_json", vec![long("\u{1}")]);
    assert_stops(bytes("a").cast(Type::Text, CastContext::Explicit));
}

#[test]
fn compiling_a_pattern_or_a_template_can_be_stopped() {
    assert_call_stops("~~", vec![text("a"), long("%")]);
    assert_call_stops("~", vec![text("a"), long("a")]);
    assert_call_stops("~*", vec![text("a"), text(&r"[\u0001-\U0010ffff]".repeat(1000))]);
    assert_call_stops("to_char", vec![Expr::int8(1), long("9")]);
    assert_call_stops("to_number", vec![long("1"), long("9")]);
    assert_call_stops("to_date", vec![long("1 "), long("D ")]);
}

#[test]
fn parsing_a_document_can_be_stopped() {
    assert_call_stops("parse_document", vec![bytes("<p>a"), text("html")]);
    assert_call_stops("parse_document", vec![bytes("*a*\n\n"), text("md")]);
}
