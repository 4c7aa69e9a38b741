//! Functions of the session and the clock. All but `clock_timestamp` are fixed for a statement.

use freshet_types::{CastContext, Result, Type, Value, cast, datetime};

use super::HostFunction;
use crate::table::{Row, Table};
use crate::{Context, Expr};

const VERSION: &str = concat!("PostgreSQL 17.0 (Freshet ", env!("CARGO_PKG_VERSION"), ")");
const INSTANT: Type = Type::TimestampTz(None);

const CLOCKS: &str = "\
    now() -> timestamptz; transaction_timestamp() -> timestamptz; current_date() -> date; \
    current_timestamp() -> timestamptz; current_timestamp(int4) -> timestamptz; \
    localtimestamp() -> timestamp; localtimestamp(int4) -> timestamp; \
    localtime() -> time; localtime(int4) -> time";

const FACTS: &[(HostFunction, &str)] = &[
    (HostFunction::StatementTime, "statement_timestamp() -> timestamptz"),
    (HostFunction::CurrentUser, "current_user() -> name; current_role() -> name; user() -> name"),
    (HostFunction::SessionUser, "session_user() -> name"),
    (HostFunction::CurrentDatabase, "current_database() -> name; current_catalog() -> name"),
    (HostFunction::CurrentSchema, "current_schema() -> name"),
    (HostFunction::CurrentSchemas, "current_schemas(bool) -> name[]"),
    (HostFunction::CurrentCommit, "freshet.current_commit() -> int8"),
];

pub(super) fn register(table: &mut Table) {
    for declaration in CLOCKS.split("; ") {
        let entry = table.session(declaration, |row, context| {
            now_as(&with_precision(row.result_type(), row.optional(0, Row::int)), context)
        });
        entry.clock();
    }
    table
        .rows("clock_timestamp() -> timestamptz", |_| Ok(Value::Int(datetime::now())))
        .volatile()
        .infallible();
    for (fact, declarations) in FACTS {
        for declaration in declarations.split("; ") {
            table.session(declaration, |row, context| {
                context.host.call(*fact, row.optional(0, Row::value).as_slice())
            });
        }
    }
    table.session("version() -> text", |_, _| Ok(Value::Text(VERSION.into())));
}

/// The time of the transaction, as a date, a time or a timestamp.
pub(super) fn now_as(ty: &Type, context: &Context) -> Result<Value> {
    converted(context.host.call(HostFunction::TransactionTime, &[])?, &INSTANT, ty, context)
}

pub(super) fn converted(value: Value, from: &Type, to: &Type, context: &Context) -> Result<Value> {
    if from == to {
        return Ok(value);
    }
    let column = cast::cast(&value.repeat(from, 1), from, to, CastContext::Explicit, context.zone)?;
    Ok(Value::get(&column, 0))
}

/// What stands for a call of one of the clock's functions, whose result has the type `ty`.
pub(crate) fn in_terms_of_now(arguments: &[Expr], ty: &Type) -> Result<Expr> {
    let digits = arguments.first().map(Expr::constant).transpose()?;
    if digits == Some(Value::Null) {
        return Ok(Expr::null(ty.clone()));
    }
    let rounded = with_precision(ty, digits.and_then(|digits| digits.as_int()));
    let now = Expr::call("now", Vec::new())?;
    Ok(now.cast(rounded, CastContext::Explicit).cast(ty.clone(), CastContext::Implicit))
}

fn with_precision(ty: &Type, digits: Option<i64>) -> Type {
    let precision = digits.map(|digits| digits.clamp(0, 6) as u8);
    match ty {
        Type::TimestampTz(_) => Type::TimestampTz(precision),
        Type::Timestamp(_) => Type::Timestamp(precision),
        Type::Time(_) => Type::Time(precision),
        other => other.clone(),
    }
}
