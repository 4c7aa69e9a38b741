//! Calls: which kind of function a name means, and the scalar and set-returning kinds.

use freshet_expr::model::Task;
use freshet_expr::{AggregateFunction, Expr, Function, Resolved, SetCall, SetFunction, resolve};
use freshet_types::{Category, Error, Field, Result, SqlState, Type, cast};

use super::evaluation::after;
use super::{composed, int4};
use crate::binder::coerce::{check_comparable, types_of};
use crate::binder::pending::Pending;
use crate::binder::{Binder, fail};
use crate::catalog::IN_TIME_ZONE;
use crate::parser::ast::{self, Ident};
use crate::plan::columns_of;

/// PostgreSQL's limit, for all but the constructs that only look like calls.
const MAX_ARGUMENTS: usize = 100;

const INTERVAL_PARTS: [&str; 7] = ["years", "months", "weeks", "days", "hours", "mins", "secs"];

impl<'a> Binder<'a> {
    pub(in crate::binder) fn function_name(&self, call: &'a ast::Call) -> Result<&'a str> {
        match self.qualifier(&call.name)? {
            _ if !self.overloads(&call.name)?.is_empty() => Ok(call.name.last()),
            // Only the binder calls the functions with this prefix.
            None | Some("pg_catalog") if !call.name.last().starts_with("freshet_") => {
                Ok(call.name.last())
            }
            None => {
                fail(SqlState::UNDEFINED_FUNCTION, format!("function {} does not exist", call.name))
            }
            Some(schema) => {
                self.schema(schema)?;
                let name = format!("{schema}.{}", call.name.last());
                let sets = SetFunction::named(&name).map(|function| function.name());
                if let Some(name) =
                    Function::named(&name).map(|function| function.name()).chain(sets).next()
                {
                    return Ok(name);
                }
                fail(SqlState::UNDEFINED_FUNCTION, format!("function {} does not exist", call.name))
            }
        }
    }

    pub(in crate::binder) fn call(&mut self, call: &'a ast::Call) -> Result<Expr> {
        if call.name.parts == IN_TIME_ZONE && self.is_over_row() {
            return self.in_time_zone(call);
        }
        let name = self.function_name(call)?;
        if composed::NAMES.contains(&name) && self.overloads(&call.name)?.is_empty() {
            return self.composed_aggregate(name, call);
        }
        if let Some(over) = &call.over {
            return self.window_call(name, call, over);
        }
        if self.is_aggregate(name, call)? {
            return self.aggregate(name, call);
        }
        if super::window::is_window_function(name) {
            if call.within_group {
                return Err(Error::unsupported(format!("the hypothetical-set aggregate {name}")));
            }
            let message = format!("window function {name} requires an OVER clause");
            return fail(SqlState::WRONG_OBJECT_TYPE, message);
        }
        let arguments = self.plain_arguments(name, call)?;
        // A stored definition may call a function by a name that it no longer has.
        if (self.frozen.is_some() || self.catalog.has_function(name))
            && let Some(function) = self.overload(&call.name, &types_of(&arguments))?
        {
            return self.stored_call(function, arguments);
        }
        match (name, &arguments[..]) {
            _ if name.starts_with("freshet_") => {
                Err(resolve::undefined_function(name, &types_of(&arguments)))
            }
            _ if let Some(task) = Task::named(name) => self.model_call(task, call, arguments),
            ("grouping", [_, ..]) => self.grouping_call(arguments),
            ("merge_action", []) => self.merge_action(call.name.at),
            ("coalesce", [_, ..]) => {
                self.check_single_valued(&arguments, "COALESCE")?;
                self.unify("COALESCE", arguments).map(Expr::Coalesce)
            }
            ("greatest" | "least", [_, ..]) => {
                let arguments = self.unify(&name.to_uppercase(), arguments)?;
                check_comparable(&arguments[0].ty(), "ordering")?;
                let oids: Option<Vec<Expr>> =
                    arguments.iter().map(|it| self.sorted_oid(it)).collect();
                match oids {
                    Some(oids) => self.named_again(Expr::call(name, oids)?, &arguments[0].ty()),
                    None => Expr::call(name, arguments),
                }
            }
            ("lower" | "upper", [text]) if self.folds_ascii_only() && is_string(text) => {
                self.ascii_case(text.clone(), name == "upper")
            }
            ("nullif", [_, _]) => self.null_if(arguments),
            ("pg_typeof", [value]) if value.can_fail() || !columns_of([value]).is_empty() => {
                let ty = self.type_of(value)?;
                Ok(after(arguments, ty))
            }
            ("pg_typeof", [value]) => self.type_of(value),
            (_, [text])
                if let Some(ty) = name
                    .strip_prefix("to_")
                    .and_then(Type::from_name)
                    .filter(Type::names_object) =>
            {
                self.lookup_call(text.clone(), &ty)
            }
            _ => self.function(name, arguments),
        }
    }

    pub(super) fn is_aggregate(&self, name: &str, call: &ast::Call) -> Result<bool> {
        let is_built_in = AggregateFunction::from_name(name).is_some();
        Ok(match self.overloads(&call.name)?.first() {
            Some((_, function)) => {
                function.is_aggregate() || is_built_in && call.name.parts.len() == 1
            }
            None => is_built_in,
        })
    }

    /// The arguments of a call that is no aggregate.
    pub(in crate::binder) fn plain_arguments(
        &mut self,
        name: &str,
        call: &'a ast::Call,
    ) -> Result<Vec<Expr>> {
        let modifiers = [
            (call.distinct, "DISTINCT"),
            (call.within_group, "WITHIN GROUP"),
            (!call.order.is_empty(), "ORDER BY"),
            (call.filter.is_some(), "FILTER"),
        ];
        if let Some((_, modifier)) = modifiers.iter().find(|(is_given, _)| *is_given) {
            let message = format!("{modifier} specified, but {name} is not an aggregate function");
            return fail(SqlState::WRONG_OBJECT_TYPE, message);
        }
        if call.star {
            let message = format!("{name}(*) specified, but {name} is not an aggregate function");
            return fail(SqlState::WRONG_OBJECT_TYPE, message);
        }
        let arguments = self.exprs(&call.arguments)?;
        match name {
            "make_interval" => by_position(arguments, &call.argument_names),
            "generate_subscripts" | "array_lower" | "array_upper" => Ok(arguments),
            _ if call.argument_names.is_empty()
                && (name.contains("array") || ["unnest", "cardinality"].contains(&name)) =>
            {
                arguments.into_iter().map(|argument| self.as_array(argument)).collect()
            }
            _ if call.argument_names.is_empty() => Ok(arguments),
            _ => Err(Error::unsupported(format!("a named argument of {name}"))),
        }
    }

    pub(in crate::binder) fn function(
        &mut self,
        name: &str,
        mut arguments: Vec<Expr>,
    ) -> Result<Expr> {
        if arguments.len() > MAX_ARGUMENTS {
            let message = format!("cannot pass more than {MAX_ARGUMENTS} arguments to a function");
            return fail(SqlState::TOO_MANY_ARGUMENTS, message);
        }
        let types = types_of(&arguments);
        if let Some(resolved) = resolve::set_function(name, &types) {
            return self.set_in_expression(resolved?, arguments);
        }
        match (resolve::function(name, &types), Type::from_name(name), &types[..]) {
            (Ok(resolved), ..) => self.applied(resolved, arguments),
            // A type's name is a function that casts to it.
            (Err(_), Some(ty), [from])
                if ty != Type::Unknown
                    && (!matches!(from, Type::Record(_)) || self.frozen.is_some())
                    && cast::context(from, &ty).is_some() =>
            {
                self.explicit(arguments.remove(0), &ty)
            }
            (Err(error), ..) => Err(error),
        }
    }

    pub(super) fn applied(
        &mut self,
        resolved: Resolved<Function>,
        arguments: Vec<Expr>,
    ) -> Result<Expr> {
        let mut arguments = self.arguments(arguments, &resolved.arguments)?;
        for argument in arguments
            .iter_mut()
            .filter(|given| resolved.function.is_hosted() && given.ty().names_object())
        {
            *argument = self.implicit(argument.clone(), &Type::Oid)?;
        }
        Ok(Expr::apply(resolved.function, arguments, resolved.ty))
    }

    /// The result has the type in which `=` takes its first operand.
    fn null_if(&mut self, arguments: Vec<Expr>) -> Result<Expr> {
        let types = types_of(&arguments);
        let ty = match resolve::comparison("=", &types[0], &types[1])? {
            Type::Varchar(_) => Type::Text,
            ty => ty,
        };
        let result = Expr::call("nullif", self.arguments(arguments, &[ty.clone(), ty.clone()])?)?;
        let keeps_its_own = types[0].unmodified() == ty
            || types.iter().all(Type::is_integer)
            || types[0] == Type::Float4
            || types[0].category() == Category::DateTime;
        if keeps_its_own { self.explicit(result, &types[0]) } else { Ok(result) }
    }

    pub(in crate::binder) fn set_call(
        &mut self,
        resolved: Resolved<SetFunction>,
        arguments: Vec<Expr>,
    ) -> Result<(SetCall, Vec<Field>)> {
        let (fields, arguments) =
            (resolved.columns(), self.arguments(arguments, &resolved.arguments)?);
        let columns = fields.iter().map(|field| field.ty.clone()).collect();
        Ok((SetCall { function: resolved.function, arguments, columns, zone: None }, fields))
    }

    fn set_in_expression(
        &mut self,
        resolved: Resolved<SetFunction>,
        arguments: Vec<Expr>,
    ) -> Result<Expr> {
        let clause = self.level().clause;
        if !clause.sets {
            return Err(misplaced_set(clause.name));
        }
        let (call, fields) = self.set_call(resolved, arguments)?;
        let known = self.level().pending.values().find_map(|pending| match pending {
            Pending::Set(known, ids) if *known == call => Some(ids.clone()),
            _ => None,
        });
        let ids = known.unwrap_or_else(|| fields.iter().map(|_| self.ids.fresh()).collect());
        let mut columns: Vec<Expr> = ids
            .iter()
            .zip(&fields)
            .map(|(id, field)| Expr::Column(*id, field.ty.clone()))
            .collect();
        self.level().pending.insert(ids[0], Pending::Set(call, ids));
        Ok(match columns.len() {
            1 => columns.remove(0),
            _ => Expr::Record(columns, Type::Record(fields.into())),
        })
    }

    pub(super) fn check_single_valued<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        construct: &str,
    ) -> Result<()> {
        if self.level().returns_set(exprs) { Err(misplaced_set(construct)) } else { Ok(()) }
    }
}

fn is_string(value: &Expr) -> bool {
    value.ty().is_text() || value.ty() == Type::Unknown
}

fn misplaced_set(place: &str) -> Error {
    let message = format!("set-returning functions are not allowed in {place}");
    Error::new(SqlState::FEATURE_NOT_SUPPORTED, message)
}

/// The arguments of `make_interval`, all of which are optional and may be named.
fn by_position(mut arguments: Vec<Expr>, names: &[Ident]) -> Result<Vec<Expr>> {
    let types = types_of(&arguments);
    let named = arguments.split_off(arguments.len() - names.len());
    let given = arguments.len();
    arguments.resize(given.max(INTERVAL_PARTS.len()), int4(0));
    for (name, value) in names.iter().zip(named) {
        match INTERVAL_PARTS.iter().position(|part| *part == name.text) {
            Some(position) if position >= given => arguments[position] = value,
            _ => return Err(resolve::undefined_function("make_interval", &types)),
        }
    }
    Ok(arguments)
}
