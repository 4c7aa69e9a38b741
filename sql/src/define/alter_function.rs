//! Finding a function or an aggregate by its signature, to alter it, comment on it or drop it.

use std::sync::Arc;

use freshet_types::{Error, Result, SqlState, Type};

use super::Definer;
use crate::binder::fail;
use crate::catalog::{Object, Relation};
use crate::parser::ast::{FunctionChange, ObjectKind, Signature};
use crate::statement::Definition;

impl<'a> Definer<'a> {
    pub(super) fn alter_function(
        &mut self,
        kind: ObjectKind,
        signature: &Signature,
        change: &FunctionChange,
    ) -> Result<Definition> {
        let old = self.own_function(kind, signature)?;
        // As in PostgreSQL, an aggregate also counts as a function here.
        if kind == ObjectKind::Aggregate {
            check_kind(old, kind, signature)?;
        }
        let mut new = Relation::clone(old);
        match change {
            FunctionChange::Owner(owner) => {
                return self.give(&Object::Relation(old.clone()), owner);
            }
            FunctionChange::Comment(text) => new.meta.comment.clone_from(text),
            FunctionChange::Rename(to) => new.name.clone_from(&to.text),
            FunctionChange::SetSchema(to) => new.schema = self.open_schema(&to.text)?,
        }
        if self
            .catalog
            .functions(new.schema, &new.name)
            .any(|(other, _)| other.noun() != new.noun())
        {
            return Err(Error::unsupported("a function and an aggregate of one name"));
        }
        if let Some(stored) = new.stored_query.as_ref().filter(|_| new.name != old.name) {
            // The body may qualify a parameter with the function's name.
            self.binder.is_trusted = true;
            self.binder.function_body(&new, &stored.sql.text)?;
        }
        self.put(new.into())
    }

    pub(super) fn drop_functions(
        &mut self,
        kind: ObjectKind,
        signatures: &[Signature],
        if_exists: bool,
        cascade: bool,
    ) -> Result<Definition> {
        let mut targets = Vec::new();
        for signature in signatures {
            let is_missing = |error: &Error| {
                [SqlState::UNDEFINED_FUNCTION, SqlState::UNDEFINED_OBJECT].contains(&error.code())
            };
            match self.own_function(kind, signature) {
                Err(error) if if_exists && is_missing(&error) => self.notice(
                    SqlState::SUCCESSFUL_COMPLETION,
                    format!("{}, skipping", error.message()),
                ),
                found => {
                    let function = found?;
                    check_kind(function, kind, signature)?;
                    targets.push(function.oid);
                }
            }
        }
        self.drop_objects(targets, cascade).map(Definition::Changes)
    }

    /// The one function or aggregate that a signature names, which the role must own.
    fn own_function(
        &mut self,
        kind: ObjectKind,
        signature: &Signature,
    ) -> Result<&'a Arc<Relation>> {
        let types: Vec<Type> =
            self.parameter_list(signature)?.into_iter().map(|(_, ty)| ty).collect();
        let mut found = self.binder.overloads(&signature.name)?;
        found.retain(|(_, function)| signature.parameters.is_none() || function.types() == types);
        let (noun, name) = (kind.noun(), &signature.name);
        match found[..] {
            [] => fail(SqlState::UNDEFINED_FUNCTION, format!("{noun} {name} does not exist")),
            [(relation, _)] => {
                self.binder.check_changeable(&Object::Relation(relation.clone()))?;
                Ok(relation)
            }
            _ => {
                fail(SqlState::AMBIGUOUS_FUNCTION, format!("{noun} name \"{name}\" is not unique"))
            }
        }
    }
}

fn check_kind(function: &Relation, kind: ObjectKind, signature: &Signature) -> Result<()> {
    if function.noun() != kind.noun() {
        let article = if kind == ObjectKind::Aggregate { "an" } else { "a" };
        let message = format!("\"{}\" is not {article} {}", signature.name, kind.noun());
        return fail(SqlState::WRONG_OBJECT_TYPE, message);
    }
    Ok(())
}
