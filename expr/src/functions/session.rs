//! Functions of the session and the clock. All but `clock_timestamp` are fixed for a statement.

use freshet_types::{CastContext, Type, Value, datetime};

use crate::table::Table;
use crate::{Environment, Expr};

const VERSION: &str = concat!("PostgreSQL 17.0 (Freshet ", env!("CARGO_PKG_VERSION"), ")");

pub(super) fn register(table: &mut Table) {
    let instant = |micros| Expr::Literal(Value::Int(micros), Type::TimestampTz(None));
    let mut clock = |name: &str, ty: fn(Option<u8>) -> Type, takes_precision: bool| {
        let signatures = [Some("()"), takes_precision.then_some("(int4)")];
        for parameters in signatures.into_iter().flatten() {
            let declaration = format!("{name}{parameters} -> {}", ty(None).name());
            let entry = table.session(&declaration, move |_, arguments| {
                let precision = arguments.first().map(Expr::constant).transpose()?;
                let precision = precision
                    .and_then(|digits| digits.as_int())
                    .map(|digits| digits.clamp(0, 6) as u8);
                let now = Expr::call("now", Vec::new())?.cast(ty(precision), CastContext::Explicit);
                Ok(now.cast(ty(None), CastContext::Implicit))
            });
            entry.clock();
        }
    };
    clock("transaction_timestamp", Type::TimestampTz, false);
    clock("current_timestamp", Type::TimestampTz, true);
    clock("localtimestamp", Type::Timestamp, true);
    clock("localtime", Type::Time, true);
    clock("current_date", |_| Type::Date, false);
    table
        .session("now() -> timestamptz", move |environment, _| {
            Ok(instant(environment.transaction_time))
        })
        .clock();
    table.session("statement_timestamp() -> timestamptz", move |environment, _| {
        Ok(instant(environment.statement_time))
    });
    table
        .rows("clock_timestamp() -> timestamptz", |_| Ok(Value::Int(datetime::now())))
        .volatile()
        .infallible();

    let mut name = |names: &[&str], read: fn(&Environment) -> Option<&String>| {
        for name in names {
            table.session(&format!("{name}() -> name"), move |environment, _| {
                Ok(Expr::Literal(
                    read(environment).cloned().map_or(Value::Null, Value::Text),
                    Type::Name,
                ))
            });
        }
    };
    name(&["current_user", "current_role", "user"], |session| Some(&session.user));
    name(&["session_user"], |session| Some(&session.session_user));
    name(&["current_database", "current_catalog"], |session| Some(&session.database));
    name(&["current_schema"], |session| session.schemas.first());
    table.session("current_schemas(bool) -> name[]", |environment, mut arguments| {
        let implicit = (!environment.schemas.iter().any(|schema| schema == "pg_catalog"))
            .then_some("pg_catalog");
        let schemas = |first: Option<&str>| {
            let names = first.into_iter().chain(environment.schemas.iter().map(String::as_str));
            Expr::Literal(
                Value::List(names.map(|name| Value::Text(name.into())).collect()),
                Type::array(Type::Name),
            )
        };
        let wanted = arguments.remove(0);
        Ok(Expr::Case {
            branches: vec![
                (wanted.clone(), schemas(implicit)),
                (Expr::Not(Box::new(wanted)), schemas(None)),
            ],
            otherwise: Box::new(Expr::null(Type::array(Type::Name))),
        })
    });
    table.session("freshet.current_commit() -> int8", |environment, _| {
        Ok(Expr::int8(environment.commit as i64))
    });
    table.session("version() -> text", |_, _| {
        Ok(Expr::Literal(Value::Text(VERSION.into()), Type::Text))
    });
}
