//! PostgreSQL's storage options: which kind of object takes which, and with what values.

use freshet_types::{Error, Result, SqlState};

use crate::binder::fail;
use crate::catalog::{Assignments, Method};
use crate::parameter::{self, MAX_INTEGER, Quantity};
use crate::parser::ast::Setting;

/// What takes options.
#[derive(Clone, Copy)]
pub enum Holder<'a> {
    /// A materialized view too.
    Table,
    View,
    Column,
    Index(Method),
    /// By its name.
    OperatorClass(&'a str),
}

#[derive(Clone, Copy)]
enum Values {
    Bool,
    /// A boolean that would change results if it were true.
    False,
    Number(Quantity),
    Words(&'static [&'static str]),
}

type Known = &'static [(&'static str, Values)];

const fn integer(min: f64, max: f64) -> Values {
    Values::Number(Quantity::integer(min, max))
}

const fn real(min: f64, max: f64) -> Values {
    Values::Number(Quantity::real(min, max))
}

const FILLFACTOR: (&str, Values) = ("fillfactor", integer(10.0, 100.0));

/// A table takes these for itself, and after `toast.` for its TOAST table.
const VACUUM: Known = &[
    ("autovacuum_enabled", Values::Bool),
    ("autovacuum_freeze_max_age", integer(1e5, 2e9)),
    ("autovacuum_freeze_min_age", integer(0.0, 1e9)),
    ("autovacuum_freeze_table_age", integer(0.0, 2e9)),
    ("autovacuum_multixact_freeze_max_age", integer(1e4, 2e9)),
    ("autovacuum_multixact_freeze_min_age", integer(0.0, 1e9)),
    ("autovacuum_multixact_freeze_table_age", integer(0.0, 2e9)),
    ("autovacuum_vacuum_cost_delay", real(0.0, 100.0)),
    ("autovacuum_vacuum_cost_limit", integer(1.0, 1e4)),
    ("autovacuum_vacuum_insert_scale_factor", real(0.0, 100.0)),
    ("autovacuum_vacuum_insert_threshold", integer(-1.0, MAX_INTEGER)),
    ("autovacuum_vacuum_scale_factor", real(0.0, 100.0)),
    ("autovacuum_vacuum_threshold", integer(0.0, MAX_INTEGER)),
    ("log_autovacuum_min_duration", integer(-1.0, MAX_INTEGER)),
    ("vacuum_index_cleanup", Values::Words(&["on", "off", "auto"])),
    ("vacuum_truncate", Values::Bool),
];
const TABLE: Known = &[
    ("autovacuum_analyze_scale_factor", real(0.0, 100.0)),
    ("autovacuum_analyze_threshold", integer(0.0, MAX_INTEGER)),
    FILLFACTOR,
    ("oids", Values::False),
    ("parallel_workers", integer(0.0, 1024.0)),
    ("toast_tuple_target", integer(128.0, 8160.0)),
    ("user_catalog_table", Values::Bool),
];
const VIEW: Known = &[("security_barrier", Values::False), ("security_invoker", Values::False)];
const COLUMN: Known =
    &[("n_distinct", real(-1.0, f64::MAX)), ("n_distinct_inherited", real(-1.0, f64::MAX))];
const BTREE: Known = &[
    ("deduplicate_items", Values::Bool),
    FILLFACTOR,
    ("vacuum_cleanup_index_scale_factor", real(0.0, 1e10)),
];
const BRIN: Known =
    &[("autosummarize", Values::Bool), ("pages_per_range", integer(1.0, 131_072.0))];
const BLOOM: Known = &[
    ("false_positive_rate", real(0.0001, 0.25)),
    ("n_distinct_per_range", real(-1.0, MAX_INTEGER)),
];
const MINMAX_MULTI: Known = &[("values_per_range", integer(8.0, 256.0))];

impl Holder<'_> {
    fn find(self, name: &str) -> Option<Values> {
        let among = |known: Known, name: &str| {
            known.iter().find(|(known, _)| *known == name).map(|(_, values)| *values)
        };
        match self {
            Holder::Table => among(TABLE, name)
                .or_else(|| among(VACUUM, name.strip_prefix("toast.").unwrap_or(name))),
            Holder::View => among(VIEW, name),
            Holder::Column => among(COLUMN, name),
            Holder::Index(Method::Btree) => among(BTREE, name),
            Holder::Index(Method::Hash) => among(&[FILLFACTOR], name),
            Holder::Index(Method::Brin) => among(BRIN, name),
            Holder::OperatorClass(class) if class.ends_with("_bloom_ops") => among(BLOOM, name),
            Holder::OperatorClass(class) if class.ends_with("_multi_ops") => {
                among(MINMAX_MULTI, name)
            }
            Holder::OperatorClass(_) => None,
        }
    }

    /// Sets or resets options. One that is set again moves to the end, as in PostgreSQL.
    pub fn apply(self, kept: &mut Assignments, options: &[Setting], is_reset: bool) -> Result<()> {
        for Setting { name, value, .. } in options {
            kept.retain(|(known, _)| *known != name.text);
            if is_reset {
                continue;
            }
            let value = value.as_deref().unwrap_or("true");
            self.check(&name.text, value).map_err(|error| error.with_position(name.at))?;
            // `oids = false` is all that is left of a feature, and is not recorded.
            if name.text != "oids" {
                kept.push((name.text.clone(), value.to_owned()));
            }
        }
        Ok(())
    }

    fn check(self, name: &str, value: &str) -> Result<()> {
        let invalid = |kind: &str| {
            let message = format!("invalid value for {kind} option \"{name}\": {value}");
            Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
        };
        let Some(values) = self.find(name) else {
            let message = format!("unrecognized parameter \"{name}\"");
            return fail(SqlState::INVALID_PARAMETER_VALUE, message);
        };
        match values {
            Values::Bool | Values::False => {
                let is_on = parameter::boolean(value).ok_or_else(|| invalid("boolean"))?;
                if is_on && matches!(values, Values::False) {
                    return Err(Error::unsupported(format!("the option {name}")));
                }
            }
            Values::Words(words) => {
                parameter::word(words, value).ok_or_else(|| invalid("enum"))?;
            }
            Values::Number(quantity) => {
                let kind = if quantity.is_integer { "integer" } else { "floating point" };
                if !quantity.contains(quantity.parse(value).ok_or_else(|| invalid(kind))?) {
                    let message = format!("value {value} out of bounds for option \"{name}\"");
                    let [min, max] = [quantity.min, quantity.max].map(|it| quantity.print_bare(it));
                    return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
                        .with_detail(format!(
                            "Valid values are between \"{min}\" and \"{max}\"."
                        )));
                }
            }
        }
        Ok(())
    }
}
