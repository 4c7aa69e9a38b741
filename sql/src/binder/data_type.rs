//! The names of types, and their modifiers.

use freshet_types::vector::MAX_DIMENSIONS;
use freshet_types::{Error, NumericModifier, Result, SqlState, Type};

use super::{Binder, Locate, fail};
use crate::catalog::{Named, Object};
use crate::parser::ast::TypeName;

const MAX_LENGTH: i64 = 10_485_760;

/// PostgreSQL has these, so they are refused and not called unknown.
const UNSUPPORTED: &str = "bit box cid cidr circle datemultirange daterange halfvec inet int4multirange \
    int4range int8multirange int8range jsonpath line lseg macaddr macaddr8 money nummultirange \
    numrange path pg_lsn point polygon record refcursor regconfig regoper regoperator sparsevec tid timetz \
    tsmultirange tsquery tsrange tstzmultirange tstzrange tsvector varbit xid xid8 xml";

impl Binder<'_> {
    pub(crate) fn data_type(&mut self, name: &TypeName) -> Result<Type> {
        let ty = self.named_type(name).and_then(|ty| modified(ty, name)).at(name.name.at)?;
        Ok(if name.array && ty.element().is_none() { Type::array(ty) } else { ty })
    }

    fn named_type(&mut self, TypeName { name, .. }: &TypeName) -> Result<Type> {
        let may_be_built_in = matches!(self.qualifier(name)?, None | Some("pg_catalog"))
            // Where pgvector puts it.
            || name.parts == ["public", "vector"];
        let built_in = Type::from_name(name.last())
            .or_else(|| Type::from_name(name.last().strip_prefix('_')?).map(Type::array))
            .filter(|ty| may_be_built_in && !ty.contains(&|ty| *ty == Type::Unknown));
        if let Some(ty) = built_in {
            return Ok(ty);
        }
        let catalog = self.catalog;
        let found = match self.frozen_name(name).and_then(|oid| catalog.object(oid)) {
            Some(Object::Enum { ty, .. }) => Some(ty),
            _ => self.search(name, |schema, name| catalog.find_enum(schema, name))?,
        };
        if let Some(ty) = found {
            self.recording.named.insert(name.at, Named::Object(ty.oid));
            return Ok(Type::Enum(ty.clone()));
        }
        if may_be_built_in && UNSUPPORTED.split(' ').any(|known| known == name.last()) {
            return Err(Error::unsupported(format!("the type {}", name.last())));
        }
        if self.search(name, |schema, name| catalog.find_relation(schema, name))?.is_some() {
            return Err(Error::unsupported(format!("the row type of {name}")));
        }
        fail(SqlState::UNDEFINED_OBJECT, format!("type \"{name}\" does not exist"))
    }
}

fn modified(ty: Type, name: &TypeName) -> Result<Type> {
    let invalid = |message: String| fail(SqlState::INVALID_PARAMETER_VALUE, message);
    if ty == Type::Interval && (name.interval_fields.is_some() || !name.modifiers.is_empty()) {
        return Err(Error::unsupported("a type interval with fields or a precision"));
    }
    Ok(match (&ty, &name.modifiers[..]) {
        (_, []) => ty,
        (Type::Numeric(_), [precision, scale @ ..]) if scale.len() <= 1 => {
            let scale = scale.first().copied().unwrap_or(0);
            if !(1..=1000).contains(precision) {
                return invalid(format!(
                    "NUMERIC precision {precision} must be between 1 and 1000"
                ));
            }
            if !(-1000..=1000).contains(&scale) {
                return invalid(format!("NUMERIC scale {scale} must be between -1000 and 1000"));
            }
            Type::Numeric(Some(NumericModifier {
                precision: *precision as u16,
                scale: scale as i16,
            }))
        }
        (Type::Varchar(_), [length @ 1..=MAX_LENGTH]) => Type::Varchar(Some(*length as u32)),
        (Type::Char(_), [length @ 1..=MAX_LENGTH]) => Type::Char(Some(*length as u32)),
        (Type::Varchar(_) | Type::Char(_), [_]) => {
            return invalid(format!("length for type {ty} must be between 1 and {MAX_LENGTH}"));
        }
        (Type::Vector(_), [dimensions]) => match usize::try_from(*dimensions) {
            Ok(dimensions @ 1..=MAX_DIMENSIONS) => Type::Vector(Some(dimensions as u32)),
            _ => {
                return invalid(format!(
                    "dimensions for type vector must be between 1 and {MAX_DIMENSIONS}"
                ));
            }
        },
        (Type::Time(_), [digits @ (0..)]) => Type::Time(Some(*digits.min(&6) as u8)),
        (Type::Timestamp(_), [digits @ (0..)]) => Type::Timestamp(Some(*digits.min(&6) as u8)),
        (Type::TimestampTz(_), [digits @ (0..)]) => Type::TimestampTz(Some(*digits.min(&6) as u8)),
        (
            Type::Numeric(_)
            | Type::Varchar(_)
            | Type::Char(_)
            | Type::Time(_)
            | Type::Timestamp(_)
            | Type::TimestampTz(_),
            _,
        ) => return invalid(format!("invalid type modifier for type {ty}")),
        _ => {
            let message = format!("type modifier is not allowed for type \"{}\"", ty.name());
            return fail(SqlState::SYNTAX_ERROR, message);
        }
    })
}
