//! The evaluator: one pass over the tree per batch, with a kernel at each node.
//!
//! Literals and parameters stay scalars, and so does whatever is computed from scalars alone. An
//! operand that only some rows reach is evaluated in a narrower [`Scope`], which gathers columns as
//! they are read, so that the other rows cannot make it fail.

mod candidates;
pub(crate) mod compare;
mod conditional;
mod membership;
mod operand;

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array, new_empty_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{interleave, nullif, take};
use freshet_types::{
    Batch, CastContext, Error, Notation, Result, SqlState, Type, Value, cast, list_array,
    record_array, text,
};
use membership::KeptSets;
pub(crate) use operand::{Lane, Operand, Primitive};
use recursive::recursive;

use crate::table::{Argument, Call, Kernel, Row};
use crate::{Context, Expr, Function, model};

impl Expr {
    /// The value for each row. Fails if any row does, with an error that depends on that row alone.
    pub fn evaluate(&self, batch: &Batch, context: &Context) -> Result<ArrayRef> {
        Scope::of(batch, context).column_of(self)
    }

    /// The rows that pass, without NULLs. A row that one conjunct makes NULL never reaches the
    /// next, so a conjunction behaves as a chain of filters does.
    pub fn evaluate_predicate(&self, batch: &Batch, context: &Context) -> Result<BooleanArray> {
        let conjuncts = match self {
            Expr::And(conjuncts) => conjuncts,
            _ => std::slice::from_ref(self),
        };
        Ok(BooleanArray::new(Scope::of(batch, context).passing(conjuncts)?, None))
    }

    /// The value of an expression that reads no column.
    pub fn evaluate_constant(&self, context: &Context) -> Result<Value> {
        Ok(match Scope::of(&Batch::unit(), context).evaluate(self)? {
            Operand::Scalar(value) => value.into_owned(),
            array => array.value(0),
        })
    }

    /// The value of an expression that needs no context either.
    pub fn constant(&self) -> Result<Value> {
        self.evaluate_constant(&Context::default())
    }
}

/// Expressions that one execution evaluates for batch after batch, always in the same context. It
/// hashes the constant candidates of each `IN` and `= ANY` once.
pub struct Repeated {
    exprs: Arc<[Expr]>,
    sets: KeptSets,
}

impl Repeated {
    pub fn new(exprs: Arc<[Expr]>) -> Self {
        Self { exprs, sets: KeptSets::default() }
    }

    /// [`Expr::evaluate`] for each.
    pub fn evaluate(&self, batch: &Batch, context: &Context) -> Result<Vec<ArrayRef>> {
        let scope = Scope { sets: Some(&self.sets), ..Scope::of(batch, context) };
        self.exprs.iter().map(|expr| scope.column_of(expr)).collect()
    }

    /// [`Expr::evaluate_predicate`] for their conjunction.
    pub fn evaluate_predicate(&self, batch: &Batch, context: &Context) -> Result<BooleanArray> {
        let scope = Scope { sets: Some(&self.sets), ..Scope::of(batch, context) };
        Ok(BooleanArray::new(scope.passing(&self.exprs)?, None))
    }
}

/// The rows that an expression is evaluated for: never none.
struct Scope<'a> {
    batch: &'a Batch,
    /// Positions in the batch, unless it is all of them.
    selection: Option<UInt32Array>,
    rows: usize,
    context: &'a Context<'a>,
    sets: Option<&'a KeptSets>,
}

impl<'e> Scope<'e> {
    fn of(batch: &'e Batch, context: &'e Context<'e>) -> Self {
        Scope { batch, selection: None, rows: batch.rows, context, sets: None }
    }

    fn column_of(&self, expr: &'e Expr) -> Result<ArrayRef> {
        if self.rows == 0 {
            return Ok(new_empty_array(&expr.ty_ref().arrow()));
        }
        Ok(self.evaluate(expr)?.to_array(expr.ty_ref(), self.rows))
    }

    fn evaluate(&self, expr: &'e Expr) -> Result<Operand<'e>> {
        match expr {
            Expr::Column(position, _) => self.column(*position),
            Expr::Literal(value, _) => Ok(Operand::Scalar(Cow::Borrowed(value))),
            Expr::Parameter(index, _) => {
                Ok(Operand::Scalar(Cow::Borrowed(self.context.parameter(*index)?)))
            }
            _ => self.compute(expr),
        }
    }

    fn column(&self, position: usize) -> Result<Operand<'static>> {
        let Some(column) = self.batch.columns.get(position) else {
            return Err(Error::internal(format!("column #{position} is not in the batch")));
        };
        Ok(Operand::Array(match &self.selection {
            None => column.clone(),
            Some(selection) => take(column, selection, None)?,
        }))
    }

    #[recursive]
    fn compute(&self, expr: &'e Expr) -> Result<Operand<'e>> {
        freshet_types::interrupt::check();
        match expr {
            Expr::Column(..) | Expr::Literal(..) | Expr::Parameter(..) => self.evaluate(expr),
            Expr::Compare(comparison, left, right) => {
                let (ty, left, right) =
                    (left.ty_ref(), self.evaluate(left)?, self.evaluate(right)?);
                Ok(compare::compare(*comparison, &left, &right, ty))
            }
            Expr::And(operands) => self.connective(operands, false),
            Expr::Or(operands) => self.connective(operands, true),
            Expr::Not(operand) => Ok(not(&self.evaluate(operand)?)),
            Expr::IsNull(operand) => {
                let operand = self.evaluate(operand)?;
                Ok(match operand.nulls() {
                    Some(nulls) => Operand::booleans(!nulls.inner(), None),
                    None => Operand::scalar(Value::Bool(operand.is_null())),
                })
            }
            Expr::InList(operand, values) => self.in_list(operand, values),
            Expr::Quantified { all, operand, array, test } => {
                self.quantified(*all, operand, array, test)
            }
            Expr::Case { branches, otherwise } => self.case(branches, otherwise),
            Expr::Coalesce(operands) => self.coalesce(operands),
            Expr::Cast { operand, ty, context, zone, style } => {
                let notation = self.context.notation(zone, *style);
                cast(self.evaluate(operand)?, operand.ty_ref(), ty, *context, notation)
            }
            Expr::Call { function, arguments, ty, zone, style } => {
                self.call(*function, arguments, ty, function.notation(zone, *style, self.context))
            }
            Expr::Apply { routine, arguments } => {
                let arguments = self.arguments(arguments)?;
                let once = arguments.iter().all(|argument| argument.operand.as_scalar().is_some())
                    && !expr.inner().is_some_and(Expr::is_volatile);
                let rows = if once { 1 } else { self.rows };
                let column = |argument: &Argument| argument.operand.to_array(&argument.ty, rows);
                let arguments = Batch::new(arguments.iter().map(column).collect(), rows);
                Ok(Operand::of(routine.evaluate(&arguments, self.context)?, once))
            }
            Expr::Array(parts, ty) | Expr::Record(parts, ty) => self.container(parts, ty),
            Expr::Field(record, position) => field(self.evaluate(record)?, *position),
            Expr::Raise { code, message, .. } => {
                Err(Error::new(SqlState::new(code), message.clone()))
            }
        }
    }

    fn call(
        &self,
        function: Function,
        arguments: &'e [Expr],
        ty: &Type,
        notation: Notation,
    ) -> Result<Operand<'e>> {
        let arguments = self.arguments(arguments)?;
        let operands = || arguments.iter().map(|argument| &argument.operand);
        let strict = function.is_strict();
        if strict && operands().any(Operand::is_null) {
            return Ok(Operand::NULL);
        }
        let once = !function.is_volatile() && operands().all(|it| it.as_scalar().is_some());
        let rows = if once { 1 } else { self.rows };
        let (call, host) =
            (Call { arguments: &arguments, rows, ty, notation, strict }, self.context.host);
        if function.reads_session() {
            self.context.session(function.name())?;
        }
        let result = match &function.0.kernel {
            Kernel::Batch(kernel) => kernel(&call),
            Kernel::Model(task) => model::evaluate(*task, &call, host),
            Kernel::Session(kernel) if once => {
                return kernel(call.row(0), self.context).map(Operand::scalar);
            }
            Kernel::Session(kernel) => call.map(&mut |row| kernel(row, self.context)),
            Kernel::Host(function) => call.map(&mut |row: Row| {
                host.call(*function, &(0..row.len()).map(|at| row.value(at)).collect::<Vec<_>>())
            }),
        };
        Ok(Operand::of(result?, once))
    }

    fn arguments(&self, exprs: &'e [Expr]) -> Result<Vec<Argument<'e>>> {
        let mut arguments = Vec::with_capacity(exprs.len());
        for expr in exprs {
            arguments.push(Argument::new(self.evaluate(expr)?, expr.ty_ref()));
        }
        Ok(arguments)
    }

    /// An array or a record of `parts`.
    fn container(&self, parts: &'e [Expr], ty: &Type) -> Result<Operand<'static>> {
        let parts = self.arguments(parts)?;
        if let Some(values) = parts.iter().map(|part| part.operand.as_scalar().cloned()).collect() {
            return Ok(Operand::scalar(Value::List(values)));
        }
        let (rows, width) = (self.rows, parts.len());
        let columns: Vec<_> =
            parts.iter().map(|part| part.operand.to_array(&part.ty, rows)).collect();
        if matches!(ty, Type::Record(_)) {
            return Ok(Operand::Array(record_array(columns, rows, None)));
        }
        let cells: Vec<_> = (0..rows * width).map(|cell| (cell % width, cell / width)).collect();
        let offsets = OffsetBuffer::from_lengths(std::iter::repeat_n(width, rows));
        Ok(Operand::Array(list_array(offsets, gather(&columns, &cells)?, None)))
    }
}

/// Evaluates the arguments of a set function, which outlive the plan's borrow.
pub(crate) fn owned_arguments(
    exprs: &[Expr],
    batch: &Batch,
    context: &Context,
) -> Result<Vec<Argument<'static>>> {
    Ok(Scope::of(batch, context).arguments(exprs)?.into_iter().map(Argument::into_owned).collect())
}

/// The array of these (source, row) cells.
pub(crate) fn gather(sources: &[ArrayRef], cells: &[(usize, usize)]) -> Result<ArrayRef> {
    let sources: Vec<&dyn Array> = sources.iter().map(AsRef::as_ref).collect();
    Ok(interleave(&sources, cells)?)
}

fn not(operand: &Operand) -> Operand<'static> {
    match operand {
        Operand::Array(array) => {
            Operand::booleans(!array.as_boolean().values(), array.nulls().cloned())
        }
        Operand::Scalar(value) => match **value {
            Value::Bool(value) => Operand::scalar(Value::Bool(!value)),
            _ => Operand::NULL,
        },
    }
}

fn cast<'e>(
    operand: Operand<'e>,
    from: &Type,
    to: &Type,
    context: CastContext,
    notation: Notation,
) -> Result<Operand<'e>> {
    Ok(match (operand.as_scalar(), from) {
        (Some(Value::Null), _) => operand,
        // Every literal of a statement comes this way.
        (Some(Value::Text(text)), Type::Unknown) if *to == to.unmodified() => {
            Operand::scalar(text::parse(text, to, notation)?)
        }
        (scalar, _) => {
            let result = cast::cast(&operand.to_array(from, 1), from, to, context, notation)?;
            scalar.map_or_else(
                || Operand::Array(result.clone()),
                |_| Operand::scalar(Value::get(&result, 0)),
            )
        }
    })
}

fn field(record: Operand, position: usize) -> Result<Operand<'static>> {
    Ok(match &record {
        Operand::Scalar(value) => match &**value {
            Value::List(fields) => Operand::scalar(fields[position].clone()),
            _ => Operand::NULL,
        },
        Operand::Array(array) => {
            let column = array.as_struct().column(position);
            Operand::Array(match record.nulls().map(NullBuffer::inner) {
                Some(valid) => nullif(column, &BooleanArray::new(!valid, None))?,
                None => column.clone(),
            })
        }
    })
}
