//! The extended query protocol: Parse, Bind, Describe, Execute and Close.
//!
//! Prepared statements are the session's, so that SQL can deallocate them. Portals are kept here,
//! and last until their transaction ends, or rolls back to a savepoint that came before them.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use freshet_session::{Epoch, Shape, aborted, cannot_be_run, duplicate_cursor};
use freshet_types::{Error, Result, SqlState, Type, Value, binary, text};
use pgwire::messages::data::ParameterDescription;
use pgwire::messages::extendedquery::{
    CloseComplete, MESSAGE_TYPE_BYTE_BIND_COMPLETE, MESSAGE_TYPE_BYTE_PARSE_COMPLETE,
    PortalSuspended,
};
use pgwire::messages::response::EmptyQueryResponse;

use super::connection::Connection;
use super::messages::{Bind, Execute, Parse, Target};
use super::progress;
use super::rows::{self, Formats, Results};
use super::socket::{WireResult, violation};
use crate::copy::utf8;
use crate::{Outcome, Prepared, TransactionStatus};

/// Types made with `CREATE TYPE` have OIDs from here up.
const FIRST_USER_OID: u32 = 16384;

#[derive(Default)]
pub struct Portals {
    /// Most drivers use no other.
    unnamed: Option<Portal>,
    named: HashMap<String, Portal>,
}

struct Portal {
    /// `None` for an empty statement.
    prepared: Option<Arc<Prepared>>,
    formats: Formats,
    stage: PortalState,
    opened: Epoch,
}

enum PortalState {
    Bound(Vec<Value>),
    Sending(Box<Results>),
    Finished,
}

impl Connection<'_, '_> {
    pub fn parse(&mut self, Parse { name, query, type_oids }: Parse) -> WireResult {
        if name.is_empty() {
            self.session.close_statement("");
        }
        let declared = type_oids.iter().map(|oid| declared_type(u32::from_be_bytes(*oid)));
        let prepared = self.session.prepare_text(query, &declared.collect::<Result<Vec<_>>>()?)?;
        self.session.name_statement(name, prepared.map(Arc::new))?;
        self.socket.signal(MESSAGE_TYPE_BYTE_PARSE_COMPLETE)
    }

    pub fn bind(&mut self, message: Bind) -> WireResult {
        let statement = message.statement;
        let prepared = self.session.named_statement(statement)?;
        if let Some(prepared) = &prepared {
            self.session.check_not_failed(prepared.parsed())?;
        }
        let types = prepared.as_deref().map_or(&[][..], Prepared::parameters);
        if message.parameters.len() != types.len() {
            let (given, wanted) = (message.parameters.len(), types.len());
            return Err(violation(format!(
                "bind message supplies {given} parameters, but prepared statement \
                 \"{statement}\" requires {wanted}"
            ))
            .into());
        }
        let formats = message.parameter_formats;
        formats.check(types.len(), "parameter")?;
        let mut values = prepared.as_deref().map(Prepared::new_values).unwrap_or_default();
        let (style, zone) = (self.session.style(), self.session.zone());
        for (at, (bytes, ty)) in message.parameters.zip(types).enumerate() {
            let value = match bytes {
                None => Ok(Value::Null),
                Some(bytes) if formats.is_binary(at) => {
                    rows::check_binary(ty).and_then(|()| binary::parse(bytes, ty))
                }
                Some(bytes) => utf8(bytes).and_then(|it| text::parse(it, ty, style.in_zone(&zone))),
            };
            values.push(value.map_err(|it| it.with_context(format!("parameter ${}", at + 1)))?);
        }
        let formats = match self.shape(prepared.as_deref())? {
            Some(shape) => Formats::new(message.result_formats, &shape.fields)?,
            None => Formats::TEXT,
        };
        let name = message.portal;
        if !name.is_empty() && self.portals.named.contains_key(name) {
            return Err(duplicate_cursor(name).into());
        }
        // Other statements may run before a named portal does, and a query must not see them.
        let stage = match &prepared {
            Some(query) if !name.is_empty() && query.only_reads() => {
                match self.session.execute(query, values)? {
                    Outcome::Rows(stream) => {
                        PortalState::Sending(Box::new(Results::new(stream, formats.clone())))
                    }
                    _ => unreachable!("a query gives rows"),
                }
            }
            _ => PortalState::Bound(values),
        };
        let portal = Portal { prepared, formats, stage, opened: self.session.epoch() };
        match name {
            "" => self.portals.unnamed = Some(portal),
            _ => drop(self.portals.named.insert(name.to_owned(), portal)),
        }
        self.socket.signal(MESSAGE_TYPE_BYTE_BIND_COMPLETE)
    }

    pub fn describe(&mut self, Target { kind, name }: Target) -> WireResult {
        match kind {
            b'S' => {
                let prepared = self.session.named_statement(name)?;
                let types = prepared.iter().flat_map(|prepared| prepared.parameters());
                self.socket.send(ParameterDescription::new(types.map(Type::oid).collect()))?;
                let shape = self.shape(prepared.as_deref())?;
                rows::describe(self.socket, shape.as_ref(), &Formats::TEXT)
            }
            b'P' if let Some(shape) = self.session.cursor_shape(name) => {
                rows::describe(self.socket, Some(&shape), &Formats::TEXT)
            }
            b'P' => {
                let portal = self.portals.find(name)?;
                let shape =
                    portal.prepared.as_ref().map_or(Ok(None), |it| self.session.shape(it))?;
                rows::describe(self.socket, shape.as_ref(), &portal.formats)
            }
            other => Err(violation(format!("invalid DESCRIBE message subtype {other}")).into()),
        }
    }

    pub fn execute(&mut self, message: Execute) -> WireResult {
        let name = message.portal;
        let portal = self.portals.find(name)?;
        let Some(prepared) = &portal.prepared else {
            return self.socket.send(EmptyQueryResponse::new());
        };
        let mut results = match mem::replace(&mut portal.stage, PortalState::Finished) {
            PortalState::Bound(values) => {
                match progress::execute(self.socket, &mut self.session, prepared, values)? {
                    Outcome::Rows(stream) => Box::new(Results::new(stream, portal.formats.clone())),
                    Outcome::Done(tag) => return self.complete(tag),
                    Outcome::CopyIn(copy) => {
                        return self.copy_in(*copy).and_then(|tag| self.complete(tag));
                    }
                    Outcome::CopyOut(stream, options) => {
                        return self.copy_out(stream, &options).and_then(|tag| self.complete(tag));
                    }
                }
            }
            _ if self.session.status() == TransactionStatus::Failed => {
                return Err(aborted().into());
            }
            PortalState::Sending(results) => {
                self.session.resume(prepared, &results.stream);
                results
            }
            PortalState::Finished => return Err(cannot_be_run(name).into()),
        };
        let limit = if message.max_rows > 0 { message.max_rows as u64 } else { u64::MAX };
        let sent =
            results.send(self.socket, self.session.style().in_zone(&self.session.zone()), limit)?;
        let tag = results.tag(sent);
        portal.stage = PortalState::Sending(results);
        if sent == limit { self.socket.send(PortalSuspended::new()) } else { self.complete(tag) }
    }

    pub fn close(&mut self, Target { kind, name }: Target) -> WireResult {
        match kind {
            b'S' => self.session.close_statement(name),
            b'P' if self.session.close_cursor(name).is_ok() => {}
            b'P' if name.is_empty() => self.portals.unnamed = None,
            b'P' => drop(self.portals.named.remove(name)),
            other => return Err(violation(format!("invalid CLOSE message subtype {other}")).into()),
        }
        self.socket.send(CloseComplete::new())
    }

    /// A simple query takes the place of the unnamed statement and portal.
    pub fn forget_unnamed(&mut self) {
        self.session.close_statement("");
        self.portals.unnamed = None;
    }

    /// Follows a commit or a rollback, of the whole transaction or to a savepoint.
    pub fn close_ended_portals(&mut self) {
        let ended = self.session.last_savepoint();
        self.portals.unnamed.take_if(|portal| portal.opened >= ended);
        self.portals.named.retain(|_, portal| portal.opened < ended);
    }

    fn shape(&self, prepared: Option<&Prepared>) -> Result<Option<Shape>> {
        prepared.map_or(Ok(None), |prepared| self.session.shape(prepared))
    }
}

impl Portals {
    fn find(&mut self, name: &str) -> Result<&mut Portal> {
        let found = if name.is_empty() { self.unnamed.as_mut() } else { self.named.get_mut(name) };
        found.ok_or_else(|| {
            Error::new(SqlState::INVALID_CURSOR_NAME, format!("portal \"{name}\" does not exist"))
        })
    }
}

/// `Unknown` leaves the type to be inferred, which is also how a parameter finds its enum.
fn declared_type(oid: u32) -> Result<Type> {
    match Type::from_oid(oid) {
        None if (1..FIRST_USER_OID).contains(&oid) => {
            Err(Error::unsupported(format!("a parameter of the type with OID {oid}")))
        }
        ty => Ok(ty.unwrap_or(Type::Unknown)),
    }
}
