//! The time zone in which a table's expression reads the bodies of the functions that it calls.
//!
//! A body that is a string has no zone of its own, so `'2024-01-02'` in it means what it does to the
//! caller. As in PostgreSQL, a default leaves that to the session that writes the row. Any other
//! expression must give the same for all sessions. It keeps the zone that it was written in, and its
//! SQL says so with `freshet.in_time_zone('zone', expression)`, which a dump then holds.

use freshet_expr::{Context, Expr};
use freshet_types::{Error, Result, SqlState, TimeZone, Type, Value, text};

use crate::binder::{Binder, fail};
use crate::parser::ast::{self, ExprKind};
use crate::plan::Query;

/// No place has this offset, so a time without one means something else here than in UTC.
const UNUSUAL_OFFSET_SECONDS: i32 = 47_820;

#[derive(Clone, Default)]
pub struct CallZone {
    /// `None` leaves the zone to whoever evaluates the expression.
    pub fixed: Option<TimeZone>,
    /// Some body would mean something else in another zone.
    pub has_mattered: bool,
}

impl<'a> Binder<'a> {
    pub(super) fn in_time_zone(&mut self, call: &'a ast::Call) -> Result<Expr> {
        let [ast::Expr { kind: ExprKind::String(zone), .. }, value] = &call.arguments[..] else {
            let message = format!("{} takes a time zone in quotes, and an expression", call.name);
            return fail(SqlState::UNDEFINED_FUNCTION, message);
        };
        let inner = CallZone { fixed: Some(TimeZone::parse(zone)?), has_mattered: false };
        let outer = std::mem::replace(&mut self.recording.call_zone, inner);
        let value = self.expr(value)?;
        self.recording.call_zone = outer;
        Ok(value)
    }

    /// Whether a literal can be read only when its expression is evaluated.
    pub(in crate::binder) fn awaits_zone(&mut self, literal: &str, ty: &Type) -> bool {
        if !self.is_called_from_row || !ty.contains(&|ty| matches!(ty, Type::TimestampTz(_))) {
            return false;
        }
        let unusual = TimeZone::fixed(UNUSUAL_OFFSET_SECONDS).expect("it is less than a day");
        if text::parse(literal, ty, &unusual).ok()
            == text::parse(literal, ty, &TimeZone::utc()).ok()
        {
            return false;
        }
        self.recording.call_zone.has_mattered = true;
        self.recording.call_zone.fixed.is_none()
    }

    /// The zone for a body that is a query of its own, which cannot take one later.
    pub(super) fn zone_of_body(&mut self, body: &Query, parameters: usize) -> Result<TimeZone> {
        let uses_zone = || {
            let (mut body, parameters) = (body.clone(), vec![Value::Null; parameters]);
            body.resolve(&Context { parameters: &parameters, ..Context::default() }).is_ok()
                && body.uses_zone()
        };
        if self.is_over_row() && uses_zone() {
            if self.recording.call_zone.fixed.is_none() {
                let what =
                    "a default that calls a function whose subquery depends on the time zone";
                return Err(Error::unsupported(what)
                    .with_hint("Name a zone, as in freshet.in_time_zone('UTC', expression)."));
            }
            self.recording.call_zone.has_mattered = true;
        }
        Ok(self.recording.call_zone.fixed.as_ref().unwrap_or(self.context.zone).clone())
    }
}
