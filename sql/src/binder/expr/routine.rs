//! Calls of users' functions and aggregates.
//!
//! A body in SQL is bound anew for each call. One that reads tables becomes a subquery of the call's
//! query, so a view follows those tables too, unless it must be [run separately](super::separate).
//! Any other is carried whole in the expression.

use std::collections::BTreeSet;
use std::sync::Arc;

use freshet_expr::aggregate::{Reducer, Retraction};
use freshet_expr::model::Task;
use freshet_expr::resolve::{self, Parameter, Signature};
use freshet_expr::routine::{Body, QueryBody, Routine, Script};
use freshet_expr::{AggregateCall, AggregateFunction, Expr};
use freshet_types::{CastContext, Error, Result, SqlState, SystemType, Type, Value};

use super::evaluation::after;
use crate::binder::coerce::is_assignable;
use crate::binder::query::Rows;
use crate::binder::readings::Readings;
use crate::binder::{BindContext, Binder, fail};
use crate::catalog::{Callee, Function, Language, Named, Oid, Relation, StoredQuery};
use crate::parser::ast::{self, Name};
use crate::plan::{Plan, Query, is_null};

/// How deep functions may call each other, and how much of their text one statement may bind.
const MAX_DEPTH: usize = 32;
const MAX_BODY_BYTES: usize = 4 << 20;

const VOID: Type = Type::System(SystemType::Void);

/// The functions behind PostgreSQL's operators, by how their names end. Aggregates are made of them.
const OPERATORS: [(&str, &str); 8] = [
    ("pl", "+"),
    ("_add", "+"),
    ("mi", "-"),
    ("_sub", "-"),
    ("mul", "*"),
    ("cat", "||"),
    ("larger", "greatest"),
    ("smaller", "least"),
];

pub struct FunctionBody {
    /// Of one column and at most one row. It reads the arguments as parameters.
    pub query: Query,
    pub stored_query: StoredQuery,
    pub uses: BTreeSet<(Oid, u32)>,
    pub readings: Readings,
}

impl<'a> Binder<'a> {
    /// The users' functions that a name may mean.
    pub(crate) fn overloads(&self, name: &Name) -> Result<Vec<(&'a Arc<Relation>, &'a Function)>> {
        let catalog = self.catalog;
        if let Some(source) = self.frozen {
            let Some(Named::Function(oid)) = source.sql.names.get(&name.at) else {
                return Ok(Vec::new());
            };
            return Ok(Vec::from_iter(
                catalog.get_relation(*oid).and_then(|it| Some((it, it.function()?))),
            ));
        }
        if !catalog.has_function(name.last()) {
            return Ok(Vec::new());
        }
        let within = |schema, name: &str| {
            Some(Vec::from_iter(catalog.functions(schema, name))).filter(|found| !found.is_empty())
        };
        Ok(self.search(name, within)?.unwrap_or_default())
    }

    /// The one that takes these types, unless none does or a built-in function takes just these.
    pub(crate) fn overload(
        &mut self,
        name: &Name,
        types: &[Type],
    ) -> Result<Option<&'a Arc<Relation>>> {
        let overloads = self.overloads(name)?;
        let is_built_in = || {
            let found = resolve::function(name.last(), types);
            found.is_ok_and(|found| types.iter().map(Type::unmodified).eq(found.arguments))
        };
        if overloads.is_empty() || name.parts.len() == 1 && self.frozen.is_none() && is_built_in() {
            return Ok(None);
        }
        let signature = |(_, function): &(_, &Function)| Signature {
            name: name.last().to_owned(),
            parameters: function.types().into_iter().map(Parameter::Exact).collect(),
            variadic: false,
            result: Parameter::Exact(function.ty.clone()),
        };
        let signatures: Vec<_> = overloads.iter().map(signature).collect();
        match resolve::choose(
            name.last(),
            overloads.iter().map(|(it, _)| *it).zip(&signatures),
            types,
        ) {
            Ok(found) => {
                self.recording.named.insert(name.at, Named::Function(found.function.oid));
                Ok(Some(found.function))
            }
            Err(error) if error.code() == SqlState::UNDEFINED_FUNCTION && name.parts.len() == 1 => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    pub(super) fn stored_call(
        &mut self,
        relation: &'a Relation,
        arguments: Vec<Expr>,
    ) -> Result<Expr> {
        let function = relation.function().expect("it was found as one");
        let arguments = self.arguments(arguments, &function.types())?;
        match self.compile(relation)? {
            Ok(routine) => Ok(Expr::Apply { routine: Box::new(routine), arguments }),
            Err(query) if self.runs_separately(function, &query) => {
                Ok(self.separate_call(relation, arguments))
            }
            Err(query) => self.inlined(query, arguments, &relation.name),
        }
    }

    /// A routine, or else the query that must become part of the caller's.
    fn compile(&mut self, relation: &Relation) -> Result<Result<Routine, Query>> {
        let checked = self.checked(relation)?;
        let relation = checked.as_ref().unwrap_or(relation);
        let function = relation.function().expect("it was found as one");
        let body = match (&function.language, &relation.stored_query) {
            (Language::Rhai(source), _) => Body::Rhai(Script::new(
                source,
                function.parameters.iter().map(|(name, _)| name.clone()).collect(),
            )?),
            (Language::Sql, Some(source)) => {
                let query = self.function_body(relation, &source.sql.text)?.query;
                match query.plan {
                    Plan::Project { input, mut columns } if input.is_unit() => {
                        let (_, mut value) = columns.remove(0);
                        replace_parameters(&mut value, &|at, ty| Expr::Column(at, ty.clone()));
                        Body::Sql(value)
                    }
                    _ if is_self_contained(&query) => {
                        let zone = self.zone_of_body(&query, function.parameters.len())?;
                        let plan = query.to_body(self.context.style.in_zone(&zone));
                        self.spend_on_bodies(plan.len() / 16)?;
                        Body::Query(QueryBody::new(plan))
                    }
                    _ => return Ok(Err(query)),
                }
            }
            _ => {
                return fail(
                    SqlState::WRONG_OBJECT_TYPE,
                    format!("{} is an aggregate", relation.name),
                );
            }
        };
        let Function { ty, strict, .. } = function.clone();
        Ok(Ok(Routine {
            name: relation.name.clone(),
            parameters: function.types(),
            ty,
            strict,
            body,
        }))
    }

    fn inlined(&mut self, mut query: Query, arguments: Vec<Expr>, name: &str) -> Result<Expr> {
        let level = self.level();
        let is_plain = |argument: &Expr| {
            !argument.is_volatile()
                && level.reach([argument]).iter().all(|id| !level.pending.contains_key(id))
        };
        if !level.clause.subqueries {
            return Err(Error::unsupported(format!(
                "{name}(), whose body reads tables or the session, in {}",
                level.clause.name
            )));
        }
        if !arguments.iter().all(is_plain) {
            return Err(Error::unsupported(format!(
                "a subquery, a set or a volatile call in the arguments of {name}(), whose body reads tables,"
            )));
        }
        query.renumber(&mut self.ids);
        query.plan.for_all_mut(|plan| {
            plan.exprs_mut()
                .into_iter()
                .for_each(|expr| replace_parameters(expr, &|at, _| arguments[at].clone()));
        });
        let is_correlated = |plan: &Plan| matches!(plan, Plan::Shared { plan, .. } if !plan.outer_columns().is_empty());
        if query.plan.all_operators().any(is_correlated) {
            return Err(Error::unsupported(format!(
                "a WITH query that reads a parameter of {name}()"
            )));
        }
        Ok(self.single(query.plan, query.output[0].1.expr()))
    }

    fn spend_on_bodies(&mut self, bytes: usize) -> Result<()> {
        self.body_bytes += bytes;
        if self.body_bytes > MAX_BODY_BYTES || self.depth >= MAX_DEPTH {
            return fail(
                SqlState::STATEMENT_TOO_COMPLEX,
                "the statement's functions call too many others",
            );
        }
        Ok(())
    }

    /// Names mean what they did when the function was written, unless it is being written now.
    pub(crate) fn function_body(
        &mut self,
        relation: &Relation,
        text: &str,
    ) -> Result<FunctionBody> {
        self.spend_on_bodies(text.len() + 256)?;
        let function = relation.function().expect("it was found as one");
        let in_body = |error: Error| {
            let moved = Error::new(error.code(), error.message())
                .with_context(format!("SQL function \"{}\"", relation.name));
            error.hint().into_iter().fold(moved, Error::with_hint)
        };
        let parsed = crate::parse(text).map_err(in_body)?;
        let [crate::Parsed { statement: ast::Statement::Query(syntax), .. }] = &parsed[..] else {
            return Err(Error::unsupported("a function's body other than one SELECT"));
        };
        let types = function.types();
        let call_zone = self.recording.call_zone.clone();
        let zone = call_zone.fixed.as_ref().unwrap_or(self.context.zone);
        let context = BindContext { parameters: Some(&types), zone, ..self.context };
        let mut binder = Binder::new(self.catalog, context, text);
        binder.recording.call_zone = call_zone.clone();
        binder.is_called_from_stored = self.is_stored();
        (binder.function, binder.frozen) = (Some(relation), relation.stored_query.as_deref());
        (binder.is_defining, binder.is_trusted) = (true, self.is_trusted);
        binder.author_style = self.author_style;
        (binder.depth, binder.body_bytes) = (self.depth + 1, self.body_bytes);
        binder.written = self.written;
        binder.is_called_from_row = self.is_over_row();
        let query = binder
            .rows(syntax)
            .and_then(|rows| binder.returned(rows, function))
            .map_err(in_body)?;
        self.body_bytes = binder.body_bytes;
        self.recording.checked_functions.append(&mut binder.recording.checked_functions);
        self.recording.whole_rows.append(&mut binder.recording.whole_rows);
        self.recording.printed_types.append(&mut binder.recording.printed_types);
        self.recording.call_zone.has_mattered = binder.recording.call_zone.has_mattered;
        if binder.parameters.len() > types.len() {
            return fail(
                SqlState::UNDEFINED_PARAMETER,
                format!("there is no parameter ${}", binder.parameters.len()),
            );
        }
        if !binder.writes.is_empty() || !binder.pasts.is_empty() {
            return Err(Error::unsupported("writing, locking or reading the past in a function"));
        }
        Ok(FunctionBody {
            stored_query: binder.stored_query(&(0..text.len()), &query),
            uses: binder.used_columns(),
            readings: binder.recording.readings,
            query,
        })
    }

    /// The first row's value, in the function's type, and NULL if a strict one is given that.
    fn returned(
        &mut self,
        Rows { mut plan, mut output, mut order }: Rows,
        function: &Function,
    ) -> Result<Query> {
        if function.ty == VOID {
            let nothing;
            (plan, nothing) =
                self.discarded(plan, output.into_iter().map(|(_, it)| it).collect())?;
            (output, order) = (vec![(String::new(), nothing)], Vec::new());
        }
        let Some([(_, mut value)]) = <[_; 1]>::try_from(output)
            .ok()
            .filter(|[(_, value)]| is_assignable(&value.ty(), &function.ty))
        else {
            let message =
                format!("return type mismatch in function declared to return {}", function.ty);
            return fail(SqlState::INVALID_FUNCTION_DEFINITION, message);
        };
        plan = match plan {
            Plan::Project { input, columns } if input.is_unit() => {
                value.replace_columns(&mut |id, _| {
                    columns.iter().find(|(own, _)| *own == id).map(|(_, expr)| expr.clone())
                });
                *input
            }
            plan => plan.top_k(Vec::new(), order, Expr::int8(1)),
        };
        value = self.convert(value, &function.ty, CastContext::Assignment)?;
        if function.strict {
            value = strictly(
                value,
                function.types().into_iter().enumerate().map(|(at, ty)| Expr::Parameter(at, ty)),
            );
        }
        let column = self.ids.column(function.ty.clone());
        Ok(Query {
            plan: plan.project(vec![(column.id, value)]),
            output: vec![(String::new(), column)],
            order: Vec::new(),
        })
    }

    /// The body of a function that returns `void` runs to its end, and its values are dropped.
    fn discarded(&mut self, plan: Plan, values: Vec<Expr>) -> Result<(Plan, Expr)> {
        let values = values.into_iter().map(|value| self.settle(value));
        let mut values = values.collect::<Result<Vec<_>>>()?;
        if matches!(&plan, Plan::Project { input, .. } if input.is_unit()) {
            let value = match &values[..] {
                [only] if only.ty() == VOID => values.remove(0),
                _ => after(values, Expr::null(VOID)),
            };
            return Ok((plan, value));
        }
        let (count, row) = (self.ids.column(Type::Int8), after(values, Expr::bool(true)));
        let call = AggregateCall::new(AggregateFunction::Count, vec![row], Type::Int8);
        let plan = plan.aggregate(Vec::new(), vec![(count.id, call)]);
        Ok((plan, after(vec![count.expr()], Expr::null(VOID))))
    }

    /// What takes exactly these types, for where no subquery can stand.
    pub(crate) fn callee_routine(&mut self, callee: &Callee, types: &[Type]) -> Result<Routine> {
        let columns: Vec<_> =
            types.iter().cloned().enumerate().map(|(at, ty)| Expr::Column(at, ty)).collect();
        let (name, strict, body) = match callee {
            Callee::Stored(oid) => {
                let relation = self.catalog.relation(*oid);
                let routine = self.compile(relation)?.map_err(|_| {
                    Error::unsupported(format!("{}(), whose body reads tables or the session, as a part of an aggregate or as an acceptor", relation.name))
                })?;
                if routine.parameters == types {
                    return Ok(routine);
                }
                let arguments = self.arguments(columns.clone(), &routine.parameters)?;
                (
                    &relation.name,
                    routine.strict,
                    Expr::Apply { routine: Box::new(routine), arguments },
                )
            }
            Callee::BuiltIn(name) => {
                let stands_for = |(end, operator): &(&str, &'static str)| {
                    let ty = Type::from_name(name.strip_suffix(end)?.trim_end_matches('_'))?;
                    types.iter().all(|given| *given == ty).then_some(*operator)
                };
                match OPERATORS.iter().find_map(stands_for) {
                    Some(operator) => (name, true, Expr::call(operator, columns.clone())?),
                    None => {
                        let resolved = resolve::function(name, types).and_then(|found| {
                            match name.starts_with("freshet_") || Task::named(name).is_some() {
                                true => Err(resolve::undefined_function(name, types)),
                                false => Ok(found),
                            }
                        })?;
                        (
                            name,
                            resolved.function.is_strict(),
                            self.applied(resolved, columns.clone())?,
                        )
                    }
                }
            }
        };
        let (ty, body) =
            (body.ty(), if strict { strictly(body, columns.into_iter()) } else { body });
        Ok(Routine {
            name: name.clone(),
            parameters: types.to_vec(),
            ty,
            strict,
            body: Body::Sql(body),
        })
    }

    pub(super) fn reducer(&mut self, relation: &Relation) -> Result<Reducer> {
        let function = relation.function().expect("it was found as one");
        let Language::Aggregate(aggregate) = &function.language else {
            return fail(
                SqlState::WRONG_OBJECT_TYPE,
                format!("{} is not an aggregate", relation.name),
            );
        };
        let types = [vec![aggregate.state.clone()], function.types()].concat();
        let inverse =
            aggregate.inverse.as_ref().map(|inverse| self.callee_routine(inverse, &types));
        Ok(Reducer {
            retraction: inverse.transpose()?.map_or(Retraction::Refold, Retraction::Inverse),
            name: relation.name.clone(),
            initial: aggregate.initial.clone(),
            step: self.callee_routine(&aggregate.step, &types)?,
            finish: aggregate
                .finish
                .as_ref()
                .map(|finish| self.callee_routine(finish, &types[..1]))
                .transpose()?,
        })
    }

    /// Binds a body in SQL, and notes in the function what it names. With `fixes_times`, its literals
    /// keep the instants that they mean now, and are not read anew at each call.
    pub(crate) fn attach_body(
        &mut self,
        function: &mut Relation,
        text: &str,
        fixes_times: bool,
    ) -> Result<()> {
        let mut body = self.function_body(function, text)?;
        if fixes_times {
            body.stored_query.sql = body.readings.apply(body.stored_query.sql, 0);
        }
        function.dependencies.extend(body.stored_query.sql.objects());
        (function.stored_query, function.uses) = (Some(Arc::new(body.stored_query)), body.uses);
        Ok(())
    }

    /// A function that is named without being called.
    pub(crate) fn callee(&mut self, name: &Name, types: &[Type]) -> Result<Callee> {
        Ok(match self.overload(name, types)? {
            Some(function) => Callee::Stored(function.oid),
            None => Callee::BuiltIn(name.last().to_owned()),
        })
    }
}

fn strictly(value: Expr, arguments: impl Iterator<Item = Expr>) -> Expr {
    let has_null = Expr::or(arguments.map(is_null));
    Expr::Case {
        branches: vec![(has_null, Expr::Literal(Value::Null, value.ty()))],
        otherwise: Box::new(value),
    }
}

fn is_self_contained(query: &Query) -> bool {
    query.relations().is_empty()
        && query.exprs().all(|expr| expr.first_unstable_function().is_none())
}

#[recursive::recursive]
fn replace_parameters(expr: &mut Expr, with: &dyn Fn(usize, &Type) -> Expr) {
    match expr {
        Expr::Parameter(at, ty) => *expr = with(*at, ty),
        _ => expr.children_mut().for_each(|child| replace_parameters(child, with)),
    }
}
