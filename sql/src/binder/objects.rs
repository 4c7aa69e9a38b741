//! `regclass` and its kin: casts between the names of objects and their oids.

use freshet_expr::{Expr, Function, HostFunction};
use freshet_types::{CastContext, Error, Result, SqlState, SystemType, Type, Value, text};

use super::{BindContext, Binder, fail};
use crate::catalog::{Catalog, FIRST_USER_OID, Named, Object, Oid, Speller, pseudo_type};
use crate::parser::ast::TypeName;
use crate::parser::{Parser, parse_part};

/// How the names of types' own routines end. Clients name some that are not in `pg_proc`.
const TYPE_ROUTINES: [&str; 5] = ["_in", "_out", "_recv", "_send", "_handler"];

/// The oid of the object that a text names, as a value of type `ty` would.
pub fn find_object(text: &str, ty: &Type, catalog: &Catalog, context: &BindContext) -> Result<Oid> {
    Binder::new(catalog, *context, text).find_object(text, ty)
}

impl Binder<'_> {
    fn find_object(&mut self, text: &str, ty: &Type) -> Result<Oid> {
        if let Some(oid) = text.parse().ok().or((text == "-").then_some(0)) {
            return Ok(oid);
        }
        let name = || parse_part(text, Parser::any_name);
        let found = match ty {
            Type::System(SystemType::RegType) => {
                parse_part(text, Parser::type_name).and_then(|name| self.type_oid(&name))
            }
            Type::System(SystemType::RegNamespace) => self.schema(name()?.last()),
            Type::System(SystemType::RegRole) => self.role(&name()?.parts[0]),
            Type::System(SystemType::RegProc | SystemType::RegProcedure) => self.function_oid(text),
            _ => name().and_then(|name| {
                let catalog = self.catalog;
                let index = self
                    .search(&name, |schema, name| Some(catalog.find_index(schema, name)?.1.oid))?;
                index.map_or_else(|| self.lookup(&name).map(|relation| relation.oid), Ok)
            }),
        };
        found.map_err(|error| Error::new(error.code(), error.message()))
    }

    fn type_oid(&mut self, name: &TypeName) -> Result<Oid> {
        let is_built_in = matches!(self.qualifier(&name.name)?, None | Some("pg_catalog"));
        match pseudo_type(name.name.last()) {
            Some(oid) if is_built_in && !name.array => Ok(oid),
            _ => self.data_type(name).map(|ty| ty.oid()),
        }
    }

    /// The text is a name, with the types of the parameters if it has overloads.
    fn function_oid(&mut self, text: &str) -> Result<Oid> {
        let signature = parse_part(text, Parser::signature)?;
        let mut types = Vec::new();
        for (_, ty) in signature.parameters.iter().flatten() {
            types.push(self.type_oid(ty)?);
        }
        let catalog = self.catalog;
        let found = self.search(&signature.name, |schema, name| {
            let mut found = catalog.procedures_named(schema, name);
            found.retain(|it| {
                signature.parameters.is_none() || it.types().eq(types.iter().copied())
            });
            Some(found).filter(|found| !found.is_empty())
        })?;
        match &found.unwrap_or_default()[..] {
            [] => fail(SqlState::UNDEFINED_FUNCTION, format!("function \"{text}\" does not exist")),
            [function] => Ok(function.oid),
            _ => fail(
                SqlState::AMBIGUOUS_FUNCTION,
                format!("more than one function named \"{text}\""),
            ),
        }
    }

    /// A cast to or from a type that names an object, an array of one, or a vector. `None` for any other.
    pub(super) fn convert_system(
        &mut self,
        expr: &Expr,
        ty: &Type,
        context: CastContext,
    ) -> Result<Option<Expr>> {
        let from = expr.ty();
        let (from_item, item) = (from.element().unwrap_or(&from), ty.element().unwrap_or(ty));
        if from == *ty || expr.as_literal() == Some(&Value::Null) || ty.is_text() {
            return Ok(None);
        }
        if from.vector_as_array().is_some() {
            let elements = Expr::call("freshet_elements", vec![expr.clone()])?;
            return self.convert(elements, ty, context).map(Some);
        }
        if let Some(array) = ty.vector_as_array().filter(|_| from.element().is_some()) {
            let elements = self.convert(expr.clone(), &array, context)?;
            return Expr::call("freshet_vector", vec![elements]).map(Some);
        }
        if item.is_text() || !from_item.names_object() && !item.names_object() {
            return Ok(None);
        }
        let like_target = |item| if ty.element().is_some() { Type::array(item) } else { item };
        let oid = match expr {
            Expr::Literal(Value::Text(list), Type::Unknown) if ty.element().is_some() => {
                let mut names = text::parse(list, &Type::array(Type::Text), self.context.zone)?;
                if let Value::List(names) = &mut names {
                    for name in names {
                        if let Value::Text(text) = name {
                            *name = Value::Int(self.listed_object(text, item)?.into());
                        }
                    }
                }
                Expr::Literal(names, Type::array(Type::Oid))
            }
            Expr::Literal(Value::Text(name), Type::Unknown) => match self.quoted_object(name, ty) {
                Err(_)
                    if *ty == Type::System(SystemType::RegProc)
                        && TYPE_ROUTINES.iter().any(|end| name.ends_with(end)) =>
                {
                    let bare = name.trim_start_matches("pg_catalog.");
                    return Ok(Some(Expr::Literal(Value::Text(bare.into()), ty.clone())));
                }
                oid => oid_literal(oid?),
            },
            Expr::Call { function, arguments, .. }
                if matches!(
                    function.hosted(),
                    Some(HostFunction::NameOf | HostFunction::NamesOf)
                ) =>
            {
                arguments[0].clone()
            }
            _ if from_item.names_object() => oid_of(
                expr.clone().cast(like_target(Type::Text), CastContext::Explicit),
                from_item,
                true,
            ),
            _ if from_item.is_text() || from == Type::Unknown => {
                let given = if from.is_text() { Type::Text } else { like_target(Type::Text) };
                let names = self.argument(expr.clone(), &given)?;
                oid_of(names.cast(like_target(Type::Text), CastContext::Explicit), item, false)
            }
            _ => expr.clone().cast(like_target(Type::Oid), context),
        };
        Ok(Some(if item.names_object() { name_of(oid, ty) } else { oid.cast(ty.clone(), context) }))
    }

    /// A definition follows the object in a literal as it follows one that it names.
    fn quoted_object(&mut self, name: &str, ty: &Type) -> Result<Oid> {
        let place = self.recording.readings.note_name(name);
        let places = place.into_iter().chain(self.recording.readings.places(name));
        // Stored SQL may have its note at another literal with the same text.
        let frozen = self.frozen.and_then(|stored| {
            places.into_iter().find_map(|at| stored.sql.names.get(&at).filter(|it| it.is_quoted()))
        });
        let oid = match frozen {
            Some(Named::Quoted(oid) | Named::QuotedIndex(oid)) => *oid,
            Some(Named::QuotedArray(oid))
                if let Some(Object::Enum { ty, .. }) = self.catalog.object(*oid) =>
            {
                ty.array_oid
            }
            _ => self.find_object(name, ty)?,
        };
        if let Some(at) = place
            && let Some(named) = frozen.copied().or_else(|| self.quoted(oid, name, ty))
        {
            self.recording.named.insert(at, named);
        }
        Ok(oid)
    }

    /// How a definition remembers what a literal has named. A built-in's name lasts by itself.
    fn quoted(&self, oid: Oid, name: &str, ty: &Type) -> Option<Named> {
        match (self.catalog.object(oid), ty) {
            (Some(_), Type::System(SystemType::RegClass)) => Some(Named::Quoted(oid)),
            _ if oid < FIRST_USER_OID || name.parse::<Oid>().is_ok() => None,
            (Some(_), _) => Some(Named::Quoted(oid)),
            (None, Type::System(SystemType::RegClass)) => Some(Named::QuotedIndex(oid)),
            (None, _) => self.catalog.objects().find_map(|object| match object {
                Object::Enum { ty, .. } if ty.array_oid == oid => Some(Named::QuotedArray(ty.oid)),
                _ => None,
            }),
        }
    }

    /// An object in an array's text has no place of its own by which stored SQL could follow it.
    fn listed_object(&mut self, name: &str, ty: &Type) -> Result<Oid> {
        let oid = self.find_object(name, ty)?;
        if self.is_defining && oid >= FIRST_USER_OID && name.parse::<Oid>().is_err() {
            let error = Error::unsupported(format!("a literal of type {ty}[] in a definition"));
            return Err(error.with_hint(format!("Write ARRAY['a'::{ty}, 'b'::{ty}].")));
        }
        Ok(oid)
    }

    /// `to_regclass` and its kin.
    pub(super) fn lookup_call(&mut self, name: Expr, ty: &Type) -> Result<Expr> {
        Ok(name_of(oid_of(self.implicit(name, &Type::Text)?, ty, true), ty))
    }

    pub(super) fn type_of(&mut self, value: &Expr) -> Result<Expr> {
        let ty = value.ty();
        if let Type::Enum(printed) = ty.element().unwrap_or(&ty) {
            self.recording.printed_types.insert(printed.oid);
        }
        // A stored definition must give the same name when no session binds it.
        let public = ["public".to_owned()];
        let search_path = if self.is_stored() { &public } else { self.context.search_path };
        let speller = Speller { catalog: self.catalog, search_path };
        let name = Value::Text(speller.bare_type_name(&ty));
        Ok(Expr::Literal(name, Type::System(SystemType::RegType)))
    }

    /// Whether what is being bound becomes part of a view or a table.
    pub(super) fn is_stored(&self) -> bool {
        self.is_called_from_stored || self.is_defining && self.function.is_none()
    }
}

pub fn oid_literal(oid: Oid) -> Expr {
    Expr::Literal(Value::Int(oid.into()), Type::Oid)
}

pub fn host_call(key: &str, arguments: Vec<Expr>, ty: Type) -> Expr {
    Expr::apply(Function::find(key).expect("the table has it"), arguments, ty)
}

/// `ty` names an object, or is an array of a type that does.
fn name_of(oid: Expr, ty: &Type) -> Expr {
    let (key, item) = match ty.element() {
        Some(item) => ("freshet_names_of(oid[],oid)", item),
        None => ("freshet_name_of(oid,oid)", ty),
    };
    host_call(key, vec![oid, oid_literal(item.oid())], ty.clone())
}

/// `name` is a text or an array of texts, each of which is read as a value of `ty`.
pub fn oid_of(name: Expr, ty: &Type, may_be_missing: bool) -> Expr {
    let (key, result) = match name.ty().element() {
        Some(_) => ("freshet_oids_of(text[],oid,bool)", Type::array(Type::Oid)),
        None => ("freshet_oid_of(text,oid,bool)", Type::Oid),
    };
    host_call(key, vec![name, oid_literal(ty.oid()), Expr::bool(may_be_missing)], result)
}
