//! The name that an oid prints as.

use freshet_expr::quote_identifier;
use freshet_sql::catalog::{Object, Oid, PSEUDO_TYPES, Privilege};
use freshet_types::{Result, SqlState, SystemType, Type, Value};

use super::Introspection;
use super::rows::Datum;

impl Introspection {
    /// As a value of the type `ty`, such as `regclass`.
    pub(super) fn name_of(&self, oid: Oid, ty: Oid) -> Option<String> {
        let speller = self.speller();
        match Type::from_oid(ty)? {
            Type::System(SystemType::RegType) => match self.find_type(oid) {
                Some(ty) => Some(speller.bare_type_name(&ty)),
                None => pseudo_type_name(oid),
            },
            Type::System(SystemType::RegClass) => {
                let (schema, name) = self.place(oid)?;
                let name = quote_identifier(name);
                Some(match self.is_visible(oid)? {
                    true => name.into_owned(),
                    false => format!("{}.{name}", quote_identifier(self.object_name(schema)?)),
                })
            }
            Type::System(SystemType::RegProc) => {
                Some(self.procedure_name(&*self.catalog().procedure(oid)?))
            }
            Type::System(SystemType::RegProcedure) => {
                Some(self.procedure_signature(&*self.catalog().procedure(oid)?))
            }
            _ => {
                let object = self.catalog().object(oid)?;
                object.schema().is_none().then(|| speller.name(object))
            }
        }
    }

    /// As [`View::name_of`], but an oid that names nothing is shown as it is.
    pub(super) fn shown_oid(&self, oid: &Value, ty: Oid) -> Value {
        let show = |oid: i64| match self.name_of(oid as Oid, ty) {
            Some(name) => name,
            None if oid == 0 => "-".into(),
            None => oid.to_string(),
        };
        oid.as_int().map(show).datum()
    }

    /// The oid of what a text names as a value of the type `ty`.
    pub(super) fn oid_of(&self, name: &Value, ty: Oid, may_be_missing: bool) -> Result<Value> {
        let (Some(name), Some(ty)) = (name.as_text(), Type::from_oid(ty)) else {
            return Ok(Value::Null);
        };
        let found = self
            .binding(None, |binding| freshet_sql::find_object(name, &ty, self.catalog(), binding));
        match found {
            Err(error) if may_be_missing && error.code() != SqlState::AMBIGUOUS_FUNCTION => {
                Ok(Value::Null)
            }
            found => found.map(Datum::datum),
        }
    }

    pub(super) fn format_type(&self, oid: Oid, modifier: Option<i64>) -> String {
        match (self.find_type(oid), modifier) {
            (Some(ty), Some(modifier)) => {
                self.speller().type_name(&ty.with_modifier(modifier as i32))
            }
            (Some(ty), None) => self.speller().bare_type_name(&ty),
            (None, _) if oid == 0 => "-".into(),
            (None, _) => pseudo_type_name(oid).unwrap_or_else(|| "???".into()),
        }
    }

    /// Whether a relation or a type can be named without its schema.
    pub(super) fn is_visible(&self, oid: Oid) -> Option<bool> {
        let Some((schema, name)) = self.place(oid) else {
            return (self.find_type(oid).is_some() || pseudo_type_name(oid).is_some())
                .then_some(true);
        };
        let catalog = self.catalog();
        let has = |schema: &Oid| {
            catalog.find_owner(*schema, name).is_some()
                || catalog.find_enum(*schema, name).is_some()
        };
        let searched =
            catalog.searched_with(&self.session.temporary_schema, &self.settings.search_path);
        Some(searched.into_iter().find(has) == Some(schema))
    }

    /// The schemas of the search path that exist, and that the role may use.
    pub fn current_schemas(&self) -> Vec<String> {
        let (catalog, path) = (self.catalog(), &self.settings.search_path);
        let names =
            path.iter().map(|it| if it == "pg_temp" { &self.session.temporary_schema } else { it });
        let is_usable = |name: &&String| {
            match catalog.find_schema(name) {
                Some(schema) => catalog.allows(self.role, schema, Privilege::Usage),
                // It is made when it is first needed.
                None => **name == self.session.temporary_schema && path[0] == "pg_temp",
            }
        };
        names.filter(is_usable).cloned().collect()
    }

    pub(super) fn object_name(&self, oid: Oid) -> Option<&str> {
        self.catalog().object(oid).map(Object::name)
    }

    pub(super) fn temporary_schema(&self) -> Option<Oid> {
        self.catalog().find_schema(&self.session.temporary_schema)
    }

    /// The schema and the name of a relation, an index or an enum.
    fn place(&self, oid: Oid) -> Option<(Oid, &str)> {
        match self.catalog().object(oid) {
            Some(object) => Some((object.schema()?, object.name())),
            None => self.find_index(oid).map(|(table, _, name)| (table.schema, name)),
        }
    }

    pub(super) fn find_type(&self, oid: Oid) -> Option<Type> {
        Type::from_oid(oid).or_else(|| {
            self.catalog().objects().find_map(|object| match object {
                Object::Enum { ty, .. } if ty.oid == oid => Some(Type::Enum(ty.clone())),
                Object::Enum { ty, .. } if ty.array_oid == oid => {
                    Some(Type::array(Type::Enum(ty.clone())))
                }
                _ => None,
            })
        })
    }
}

fn pseudo_type_name(oid: Oid) -> Option<String> {
    let (_, name) = PSEUDO_TYPES.iter().find(|(known, _)| *known == oid)?;
    Some(quote_identifier(name).into_owned())
}
