//! Scalar expressions.

mod aggregate;
mod call;
mod call_zone;
mod composed;
mod evaluation;
mod model;
mod operator;
mod routine;
mod separate;
mod subquery;
mod table_row;
mod unchecked;
mod window;

pub use call_zone::CallZone;
use freshet_expr::{Comparison, Expr};
use freshet_types::{
    CastContext, Error, Field, Numeric, Result, SqlState, Type, Value, cast, text,
};
use recursive::recursive;
pub use separate::bind_body;
pub use table_row::DEFAULTS;
pub use window::Windowed;

use super::collation::check_collatable;
use super::{Binder, Locate, fail, undetermined_parameter};
use crate::parser::ast::{self, ExprKind, Test, TypeName};
use crate::parser::collation;
use crate::plan::{is_null, not};

/// The protocol counts parameters in 16 bits.
const MAX_PARAMETERS: usize = 65_535;

impl<'a> Binder<'a> {
    /// The result has the type `Unknown` only if it is a literal or a parameter.
    #[recursive]
    pub(super) fn expr(&mut self, expr: &'a ast::Expr) -> Result<Expr> {
        freshet_types::interrupt::check();
        let (mut bound, collation) =
            self.with_collation(|binder| binder.unlocated(expr)).at(expr.at)?;
        self.lift_operands(expr, &mut bound);
        self.collations.add(collation);
        Ok(bound)
    }

    fn unlocated(&mut self, ast::Expr { kind, at }: &'a ast::Expr) -> Result<Expr> {
        match kind {
            ExprKind::Null => Ok(Expr::null(Type::Unknown)),
            ExprKind::Bool(value) => Ok(Expr::bool(*value)),
            ExprKind::Number(digits) => self.number(digits),
            ExprKind::String(text) => {
                if self.is_defining {
                    self.recording.readings.add_literal(text, *at);
                }
                Ok(Expr::Literal(Value::Text(text.clone()), Type::Unknown))
            }
            ExprKind::Parameter(number) => self.parameter(*number),
            ExprKind::Default => {
                fail(SqlState::SYNTAX_ERROR, "DEFAULT is not allowed in this context")
            }
            ExprKind::Column(parts) => self.column(parts, *at),
            ExprKind::Star(qualifiers) => self.whole_row(qualifiers, *at),
            ExprKind::Field(record, Some(name)) => {
                let found = self.fields(record)?.into_iter().find(|(field, _)| field == name);
                found.map(|(_, field)| field).ok_or_else(|| {
                    let message =
                        format!("could not identify column \"{name}\" in record data type");
                    Error::new(SqlState::UNDEFINED_COLUMN, message)
                })
            }
            ExprKind::Field(_, None) => Err(Error::unsupported("row expansion by \"*\" here")),
            ExprKind::Subscript(container, index) => self.subscript(container, index),
            ExprKind::Slice(array, bounds) => self.slice(array, bounds),
            ExprKind::Cast(operand, ty) => self.cast(operand, ty),
            ExprKind::Collate(operand, name) => self.collate(operand, name),
            ExprKind::Prefix(symbol, operand) => {
                let operand = self.expr(operand)?;
                self.operator(symbol, vec![operand])
            }
            ExprKind::Infix(symbol, left, right) => self.infix(symbol, left, right),
            ExprKind::And(operands) => self.conditions(operands, "AND").map(Expr::and),
            ExprKind::Or(operands) => self.conditions(operands, "OR").map(Expr::or),
            ExprKind::Not(operand) => self.condition(operand, "NOT").map(not),
            ExprKind::Is(operand, test) => self.test(operand, *test),
            ExprKind::NotDistinct(left, right) => self.not_distinct(left, right),
            ExprKind::Between { operands, symmetric } => self.between(operands, *symmetric),
            ExprKind::InList(operand, items) => self.in_list(operand, items),
            ExprKind::Quantified { symbol, all, operand, set } => match &set.kind {
                ExprKind::Subquery(query) => self.quantified_subquery(symbol, *all, operand, query),
                _ => self.quantified_array(symbol, *all, operand, set),
            },
            ExprKind::Case { operand, branches, otherwise } => {
                self.case(operand.as_deref(), branches, otherwise.as_deref())
            }
            ExprKind::Call(call) => self.call(call),
            ExprKind::Array(elements) => self.array(elements, None),
            ExprKind::ArrayOf(query) => self.array_subquery(query),
            ExprKind::Row(fields) => {
                let fields = self.expanded(fields)?.into_iter().map(|field| self.settle(field));
                Ok(record(fields.collect::<Result<_>>()?))
            }
            ExprKind::Subquery(query) => self.scalar_subquery(query),
            ExprKind::Exists(query) => self.exists(query),
        }
    }

    pub(super) fn exprs(&mut self, exprs: &'a [ast::Expr]) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    /// The labels and values that an item of a list stands for, if it ends in `*`.
    pub(super) fn expansion(&mut self, expr: &'a ast::Expr) -> Result<Option<Vec<(String, Expr)>>> {
        match &expr.kind {
            ExprKind::Star(qualifiers) => self.star(qualifiers, expr.at).map(Some),
            ExprKind::Field(record, None) => match &record.kind {
                // As `t.*` does, `(t).*` keeps to the columns that its table has now.
                ExprKind::Column(name) | ExprKind::Star(name)
                    if self.is_own_row(name, record.at) =>
                {
                    self.star(name, record.at).map(Some)
                }
                _ => self.fields(record).map(Some),
            },
            _ => Ok(None),
        }
        .at(expr.at)
    }

    pub(super) fn expanded(&mut self, exprs: &'a [ast::Expr]) -> Result<Vec<Expr>> {
        let mut bound = Vec::with_capacity(exprs.len());
        for expr in exprs {
            match self.expansion(expr)? {
                Some(fields) => bound.extend(fields.into_iter().map(|(_, field)| field)),
                None => bound.push(self.expr(expr)?),
            }
        }
        Ok(bound)
    }

    pub(super) fn condition(&mut self, expr: &'a ast::Expr, construct: &str) -> Result<Expr> {
        let bound = self.expr(expr)?;
        self.require(bound, &Type::Bool, construct).at(expr.at)
    }

    fn conditions(&mut self, exprs: &'a [ast::Expr], construct: &str) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.condition(expr, construct)).collect()
    }

    /// An integer has the smallest of `integer`, `bigint` and `numeric` that holds it.
    fn number(&self, digits: &str) -> Result<Expr> {
        let radix = digits.contains(['x', 'X', 'o', 'O', 'b', 'B']);
        let integer = digits.parse::<i64>().ok().or_else(|| {
            let is_integer = radix || digits.contains('_');
            is_integer
                .then(|| text::parse(digits, &Type::Int8, self.context.zone).ok()?.as_int())?
        });
        Ok(match integer {
            Some(value) if i32::try_from(value).is_ok() => int4(value),
            Some(value) => Expr::int8(value),
            None => Expr::Literal(Value::Numeric(Numeric::parse(digits)?), Type::Numeric(None)),
        })
    }

    fn parameter(&mut self, number: usize) -> Result<Expr> {
        if self.context.parameters.is_none() || !(1..=MAX_PARAMETERS).contains(&number) {
            return fail(SqlState::UNDEFINED_PARAMETER, format!("there is no parameter ${number}"));
        }
        self.parameters.resize(number.max(self.parameters.len()), Type::Unknown);
        Ok(Expr::Parameter(number - 1, self.parameters[number - 1].clone()))
    }

    fn fields(&mut self, record: &'a ast::Expr) -> Result<Vec<(String, Expr)>> {
        let (ast::Expr { kind, at }, record) = (record, self.expr(record)?);
        // The fields of a relation's whole row go by the aliases of its columns.
        if let (ExprKind::Column(name) | ExprKind::Star(name), Expr::Record(..) | Expr::Case { .. }) =
            (kind, &record)
            && !self.level().is_row
        {
            return self.star(name, *at);
        }
        let Type::Record(fields) = record.ty() else {
            let message = format!("type {} is not composite", record.ty());
            return fail(SqlState::WRONG_OBJECT_TYPE, message);
        };
        Ok(fields.iter().map(|field| field.name.clone()).zip(fields_of(record)).collect())
    }

    fn subscript(&mut self, container: &'a ast::Expr, index: &'a ast::Expr) -> Result<Expr> {
        let (nested, container) = (&container.kind, self.expr(container)?);
        let index = self.expr(index)?;
        match container.ty() {
            Type::Array(element) => {
                let index = self.require(index, &Type::Int4, "an array subscript")?;
                let value = Expr::call("array_subscript", vec![container, index])?;
                self.implicit(value, &element)
            }
            vector if let Some(array) = vector.vector_as_array() => {
                let index = Expr::call(
                    "+",
                    vec![self.require(index, &Type::Int4, "an array subscript")?, int4(1)],
                )?;
                Expr::call("array_subscript", vec![self.implicit(container, &array)?, index])
            }
            Type::Name => {
                let first = Expr::call(
                    "+",
                    vec![self.require(index, &Type::Int4, "an array subscript")?, int4(1)],
                )?;
                Expr::call("substr", vec![self.implicit(container, &Type::Text)?, first, int4(1)])
            }
            Type::Jsonb => {
                let found = index.ty();
                let is_step = |ty| cast::context(&found, ty) == Some(CastContext::Implicit);
                if ![Type::Int4, Type::Text].iter().any(is_step) && self.frozen.is_none() {
                    let message = format!("a subscript of jsonb cannot be of type {found}");
                    return fail(SqlState::DATATYPE_MISMATCH, message);
                }
                let step = self.explicit(index, &Type::Text)?;
                let path = Expr::Array(vec![step], Type::array(Type::Text));
                Expr::call("#>", vec![container, path])
            }
            _ if matches!(nested, ExprKind::Subscript(..)) => {
                Err(Error::unsupported("a multidimensional array"))
            }
            ty => not_subscriptable(&ty),
        }
    }

    fn slice(
        &mut self,
        array: &'a ast::Expr,
        bounds: &'a [Option<Box<ast::Expr>>; 2],
    ) -> Result<Expr> {
        let mut arguments = vec![self.expr(array)?];
        if arguments[0].ty().element().is_none() {
            return not_subscriptable(&arguments[0].ty());
        }
        for (bound, open) in bounds.iter().zip([1, i32::MAX]) {
            let bound = bound.as_ref().map_or(Ok(int4(open.into())), |bound| self.expr(bound))?;
            arguments.push(self.require(bound, &Type::Int4, "an array subscript")?);
        }
        Expr::call("array_slice", arguments)
    }

    fn cast(&mut self, operand: &'a ast::Expr, name: &TypeName) -> Result<Expr> {
        if let (ExprKind::String(text), Some(fields), [] | [0..=i64::MAX], false) =
            (&operand.kind, name.interval_fields, &name.modifiers[..], name.array)
        {
            let digits = name.modifiers.first().map_or(6, |digits| *digits.min(&6) as u8);
            let interval = self.interval_literal(text, fields, digits).at(operand.at)?;
            return Ok(Expr::Literal(interval, Type::Interval));
        }
        let ty = self.data_type(name)?;
        match (&operand.kind, ty.element()) {
            (ExprKind::Array(elements), Some(element)) => self.array(elements, Some(element)),
            (ExprKind::String(_), _) => {
                self.expr(operand).and_then(|text| self.explicit(text, &ty)).at(operand.at)
            }
            _ => self.expr(operand).and_then(|operand| self.explicit(operand, &ty)),
        }
    }

    fn collate(&mut self, operand: &'a ast::Expr, name: &ast::Name) -> Result<Expr> {
        let (operand, _) = self.with_collation(|binder| binder.expr(operand))?;
        check_collatable(&operand.ty())?;
        self.collations.add(collation(name)?);
        Ok(operand)
    }

    fn test(&mut self, operand: &'a ast::Expr, test: Test) -> Result<Expr> {
        let parts = match test {
            Test::Bool(truth) => {
                let operand =
                    self.condition(operand, if truth { "IS TRUE" } else { "IS FALSE" })?;
                return Ok(Expr::compare(Comparison::NotDistinct, operand, Expr::bool(truth)));
            }
            Test::Unknown => return self.condition(operand, "IS UNKNOWN").map(is_null),
            Test::Null | Test::NotNull => match self.expr(operand)? {
                Expr::Parameter(index, Type::Unknown) => return Err(undetermined_parameter(index)),
                record if matches!(record.ty(), Type::Record(_)) => fields_of(record),
                value => vec![self.settle(value)?],
            },
        };
        let tests = parts.into_iter().map(is_null);
        Ok(if let Test::Null = test { Expr::and(tests) } else { Expr::and(tests.map(not)) })
    }

    fn case(
        &mut self,
        operand: Option<&'a ast::Expr>,
        branches: &'a [(ast::Expr, ast::Expr)],
        otherwise: Option<&'a ast::Expr>,
    ) -> Result<Expr> {
        let mut operand = operand.map(|e| self.expr(e).and_then(|e| self.settle(e))).transpose()?;
        // Each branch gets a copy of the operand, but a volatile one must be evaluated once.
        let mut volatile = None;
        if let Some(operand) = operand.as_mut().filter(|it| branches.len() > 1 && it.is_volatile())
        {
            let name = Expr::Column(evaluation::VALUE, operand.ty());
            volatile = Some(std::mem::replace(operand, name));
        }
        let (mut conditions, mut results) = (Vec::new(), Vec::new());
        for (when, then) in branches {
            conditions.push(match &operand {
                Some(operand) => {
                    let operands = vec![self.copy_of(operand)?, self.expr(when)?];
                    self.operator("=", operands).at(when.at)?
                }
                None => self.condition(when, "CASE/WHEN")?,
            });
            results.push(self.expr(then)?);
        }
        // PostgreSQL gives the ELSE branch the first say in the type.
        results.insert(0, otherwise.map_or(Ok(Expr::null(Type::Unknown)), |e| self.expr(e))?);
        self.check_single_valued(conditions.iter().chain(&results), "CASE")?;
        let mut results = self.unify("CASE", results)?;
        let otherwise = Box::new(results.remove(0));
        let case =
            Expr::Case { branches: conditions.into_iter().zip(results).collect(), otherwise };
        Ok(match volatile {
            Some(value) => evaluation::with_value(value, case),
            None => case,
        })
    }

    fn array(&mut self, elements: &'a [ast::Expr], declared: Option<&Type>) -> Result<Expr> {
        let elements = self.exprs(elements)?;
        if elements.iter().any(|element| element.ty().element().is_some()) {
            return Err(Error::unsupported("a multidimensional array"));
        }
        let elements = match declared {
            Some(ty) => {
                elements.into_iter().map(|e| self.explicit(e, ty)).collect::<Result<_>>()?
            }
            None => self.unify("ARRAY", elements)?,
        };
        match declared.cloned().or_else(|| elements.first().map(Expr::ty)) {
            Some(ty) => Ok(Expr::Array(elements, Type::array(ty))),
            None => Err(Error::new(
                SqlState::INDETERMINATE_DATATYPE,
                "cannot determine type of empty array",
            )
            .with_hint("Explicitly cast to the desired type, for example ARRAY[]::integer[].")),
        }
    }
}

pub fn int4(value: i64) -> Expr {
    Expr::Literal(Value::Int(value), Type::Int4)
}

/// A record whose fields are named by their positions.
fn record(fields: Vec<Expr>) -> Expr {
    let named = fields.iter().zip(1..).map(|(field, n)| Field::new(format!("f{n}"), field.ty()));
    let ty = Type::Record(named.collect());
    Expr::Record(fields, ty)
}

/// The fields of a value that is a record.
pub fn fields_of(record: Expr) -> Vec<Expr> {
    match (record.ty(), record) {
        (_, Expr::Record(fields, _)) => fields,
        (Type::Record(fields), record) => {
            (0..fields.len()).map(|at| Expr::Field(Box::new(record.clone()), at)).collect()
        }
        (_, other) => vec![other],
    }
}

fn not_subscriptable(ty: &Type) -> Result<Expr> {
    let message = format!("cannot subscript type {ty} because it does not support subscripting");
    fail(SqlState::DATATYPE_MISMATCH, message)
}
