//! Creating and replacing functions and aggregates.

use std::sync::Arc;

use freshet_expr::routine::Script;
use freshet_types::{Error, Result, SqlState, Type, Value, cast};

use super::Definer;
use crate::binder::names::check_distinct;
use crate::binder::{Locate, fail};
use crate::catalog::{Aggregate, Callee, Function, Language, Object, Oid, Relation, RelationKind};
use crate::parser::ast::{self, Name, Signature, Transition};
use crate::statement::Definition;

const MAX_PARAMETERS: usize = 100;

impl<'a> Definer<'a> {
    pub(super) fn create_function(&mut self, create: &ast::CreateFunction) -> Result<Definition> {
        if create.promises.is_leakproof {
            self.require_superuser("define a leakproof function")?;
        }
        let parameters = self.parameter_list(&create.signature)?;
        let ty = self.binder.data_type(&create.ty)?.unmodified();
        let language =
            if create.is_rhai { Language::Rhai(create.body.clone()) } else { Language::Sql };
        let function =
            Function { parameters, ty, strict: create.strict, language, promises: create.promises };
        let mut relation =
            self.new_function(&create.signature.name, function.clone(), create.or_replace)?;
        if create.is_rhai {
            if function.parameters.iter().any(|(name, _)| name.is_empty()) {
                return fail(
                    SqlState::INVALID_FUNCTION_DEFINITION,
                    "the parameters of a rhai function need names",
                );
            }
            Script::new(
                &create.body,
                function.parameters.iter().map(|(name, _)| name.clone()).collect(),
            )?;
        } else if let Err(error) =
            self.binder.attach_body(&mut relation, &create.body, create.is_expression)
        {
            // What calls the function is bound again with it, and needs its body for that.
            if self.binder.context.checks_bodies
                || self.catalog.dependents(relation.oid).next().is_some()
            {
                return Err(error);
            }
            let (body, search_path) =
                (create.body.clone(), self.binder.context.search_path.to_vec());
            let language = Language::Unchecked { body, search_path };
            relation.kind = RelationKind::Function(Arc::new(Function { language, ..function }));
        }
        self.finish_function(relation)
    }

    pub(super) fn create_aggregate(&mut self, create: &ast::CreateAggregate) -> Result<Definition> {
        let parameters = self.parameter_list(&create.signature)?;
        let types: Vec<Type> = parameters.iter().map(|(_, ty)| ty.clone()).collect();
        let (mut aggregate, ty) = self.transition(&create.plain, None, &types, "")?;
        let Transition { step, state, initial, finish } = &create.moving;
        if step.is_some()
            || state.is_some()
            || initial.is_some()
            || finish.is_some()
            || create.inverse.is_some()
        {
            let inverse = create.inverse.as_ref().ok_or_else(|| unspecified("minvfunc"))?;
            let (moving, moving_ty) =
                self.transition(&create.moving, Some(inverse), &types, "m")?;
            if moving_ty != ty {
                let message = format!(
                    "moving-aggregate implementation returns type {moving_ty}, but plain implementation returns type {ty}"
                );
                return fail(SqlState::INVALID_FUNCTION_DEFINITION, message);
            }
            aggregate = moving;
        }
        let (language, promises) = (Language::Aggregate(aggregate), create.promises);
        let function = Function { parameters, ty, strict: false, language, promises };
        let relation = self.new_function(&create.signature.name, function, create.or_replace)?;
        self.finish_function(relation)
    }

    /// With the type of the result. `prefix` is that of the options' names.
    fn transition(
        &mut self,
        given: &Transition,
        inverse: Option<&Name>,
        types: &[Type],
        prefix: &str,
    ) -> Result<(Aggregate, Type)> {
        let state = given.state.as_ref().ok_or_else(|| unspecified(&format!("{prefix}stype")))?;
        let state = self.binder.data_type(state)?.unmodified();
        let initial = given.initial.as_ref().map(|initial| self.binder.literal(initial, &state));
        let initial = initial.transpose()?.unwrap_or(Value::Null);
        let arguments = [std::slice::from_ref(&state), types].concat();
        let mut stepping = |name: &Name| {
            let callee = self.binder.callee(name, &arguments)?;
            let routine = self.binder.callee_routine(&callee, &arguments).at(name.at)?;
            if let Callee::Stored(oid) = callee
                && let Some(function) = self.catalog.relation(oid).function()
                && !arguments
                    .iter()
                    .zip(function.types())
                    .all(|(from, to)| cast::is_identity(from, &to))
            {
                let message = format!("function {name} requires run-time type coercion");
                return fail(SqlState::DATATYPE_MISMATCH, message);
            }
            if routine.ty != state {
                let message = format!("return type of transition function {name} is not {state}");
                return fail(SqlState::DATATYPE_MISMATCH, message);
            }
            Ok((callee, routine.strict))
        };
        let (step, is_strict) =
            stepping(given.step.as_ref().ok_or_else(|| unspecified(&format!("{prefix}sfunc")))?)?;
        let inverse = inverse.map(stepping).transpose()?;
        if inverse.as_ref().is_some_and(|(_, strict)| *strict != is_strict) {
            let message =
                "strictness of aggregate's forward and inverse transition functions must match";
            return fail(SqlState::INVALID_FUNCTION_DEFINITION, message);
        }
        if is_strict && initial.is_null() && types.first() != Some(&state) {
            let message = "must not omit initial value when transition function is strict and transition type is not compatible with input type";
            return fail(SqlState::INVALID_FUNCTION_DEFINITION, message);
        }
        let finish = given
            .finish
            .as_ref()
            .map(|name| self.binder.callee(name, &arguments[..1]))
            .transpose()?;
        let ty = match &finish {
            Some(finish) => self.binder.callee_routine(finish, &arguments[..1])?.ty,
            None => state.clone(),
        };
        Ok((
            Aggregate { state, initial, step, inverse: inverse.map(|(callee, _)| callee), finish },
            ty,
        ))
    }

    pub(super) fn parameter_list(&mut self, signature: &Signature) -> Result<Vec<(String, Type)>> {
        let mut parameters = Vec::new();
        for (name, ty) in signature.parameters.iter().flatten() {
            if ty.name.last().starts_with("any") && self.binder.data_type(ty).is_err() {
                return Err(Error::unsupported("a polymorphic parameter").with_position(ty.name.at));
            }
            let name = name.as_ref().map_or_else(String::new, |name| name.text.clone());
            parameters.push((name, self.binder.data_type(ty)?.unmodified()));
        }
        if parameters.len() > MAX_PARAMETERS {
            let message = format!("functions cannot have more than {MAX_PARAMETERS} arguments");
            return fail(SqlState::TOO_MANY_ARGUMENTS, message);
        }
        check_distinct(
            parameters.iter().map(|(name, _)| name.as_str()).filter(|name| !name.is_empty()),
        )
        .map_err(|error| {
            Error::new(
                SqlState::INVALID_FUNCTION_DEFINITION,
                error.message().replace("column", "parameter"),
            )
        })?;
        Ok(parameters)
    }

    fn new_function(
        &mut self,
        name: &Name,
        function: Function,
        or_replace: bool,
    ) -> Result<Relation> {
        let schema = self.creation_schema(name, false)?;
        if self.is_temporary(schema) {
            return Err(Error::unsupported("a temporary function"));
        }
        let overloads: Vec<_> = self.catalog.functions(schema, name.last()).collect();
        let old = overloads.iter().find(|(_, old)| old.types() == function.types());
        if overloads.iter().any(|(_, other)| other.is_aggregate() != function.is_aggregate()) {
            return Err(Error::unsupported("a function and an aggregate of one name"));
        }
        let mut relation = self.new_relation(
            schema,
            name.last(),
            RelationKind::Function(Arc::new(function.clone())),
        );
        if let Some((old, was)) = old {
            if !or_replace {
                let message =
                    format!("function \"{}\" already exists with same argument types", old.name);
                return fail(SqlState::DUPLICATE_FUNCTION, message);
            }
            self.binder.check_changeable(&Object::Relation(Arc::clone(old)))?;
            if was.ty != function.ty {
                return fail(
                    SqlState::INVALID_FUNCTION_DEFINITION,
                    "cannot change return type of existing function",
                );
            }
            (relation.oid, relation.meta) = (old.oid, old.meta.clone());
        }
        relation.dependencies =
            self.binder.recording.named.values().filter_map(|named| named.object()).collect();
        Ok(relation)
    }

    fn finish_function(&mut self, function: Relation) -> Result<Definition> {
        let below = self.catalog.foundations(function.dependencies.iter().copied());
        if below.contains(&function.oid) {
            return Err(Error::unsupported("a function that calls itself"));
        }
        let is_temporary = |oid: &Oid| self.catalog.is_temporary(*oid);
        if below.iter().any(is_temporary) {
            return Err(Error::unsupported("a function that reads a temporary relation"));
        }
        let is_table = |oid: &Oid| {
            self.catalog.get_relation(*oid).is_some_and(|it| it.kind == RelationKind::Table)
        };
        if let Some(table) = self.catalog.derived_from(function.oid).into_iter().find(is_table) {
            let what = format!("replacing a function that {} uses", self.catalog.describe(table));
            return Err(Error::unsupported(what));
        }
        Ok(Definition::Function(Box::new(function)))
    }
}

fn unspecified(option: &str) -> Error {
    Error::new(
        SqlState::INVALID_FUNCTION_DEFINITION,
        format!("aggregate {option} must be specified"),
    )
}
