//! The loop that carries out a program's instructions.

use std::cmp::Ordering;

use freshet_types::key::{self, Order};
use freshet_types::{Arena, Batch, Datum, Error, Result, Type, Value, interrupt, row};
use recursive::recursive;

use super::Program;
use super::instruction::{Call, Cast, Instruction, Operation};
use crate::routine::in_function;
use crate::table::{Registers, RowKernel};
use crate::{Comparison, Context, Expr, Function, HostFunction};

/// What one run of a program reads.
pub(super) struct Frame<'a, 'c> {
    pub columns: &'c [Datum<'a>],
    pub context: &'c Context<'a>,
    pub arena: &'a Arena,
}

impl<'a> Frame<'a, '_> {
    #[inline]
    pub fn execute(
        &self,
        instructions: &'a [Instruction],
        registers: &mut [Datum<'a>],
    ) -> Result<()> {
        let mut next = 0;
        while let Some(Instruction { register, operation }) = instructions.get(next) {
            let operands = &mut registers[*register..];
            next += 1;
            match operation {
                Operation::Column(position) => operands[0] = *self.column(*position)?,
                Operation::Constant(datum) => operands[0] = *datum,
                Operation::Compare(comparison, ty) => {
                    operands[0] = match operands[..2] {
                        [Datum::Int(left), Datum::Int(right)] => {
                            Datum::Bool(holds(*comparison, left.cmp(&right)))
                        }
                        _ => compare(*comparison, operands[0], operands[1], ty),
                    }
                }
                Operation::JumpUnlessTrue(_) if is(operands[0], true) => {}
                Operation::JumpUnlessNull(_) if operands[0].is_null() => {}
                Operation::Jump(target)
                | Operation::JumpUnlessTrue(target)
                | Operation::JumpUnlessNull(target) => next = *target,
                Operation::Connect { decides, end } => {
                    operands[0] = connect(*decides, operands[0], operands[1]);
                    if is(operands[0], *decides) {
                        next = *end;
                    }
                }
                _ => operands[0] = self.compute(operation, operands)?,
            }
        }
        Ok(())
    }

    /// The operations that are too large for the loop itself.
    #[inline(never)]
    fn compute(&self, operation: &'a Operation, operands: &[Datum<'a>]) -> Result<Datum<'a>> {
        let (arena, first) = (self.arena, operands[0]);
        Ok(match operation {
            Operation::Literal(value, ty) => Datum::from_value(value, ty, arena),
            Operation::Parameter(index, ty) => {
                Datum::from_value(self.context.parameter(*index)?, ty, arena)
            }
            Operation::Now => {
                let now = self.context.session("now")?.call(HostFunction::TransactionTime, &[])?;
                now.as_int().map_or(Datum::Null, Datum::Int)
            }
            Operation::Not => match first {
                Datum::Bool(value) => Datum::Bool(!value),
                _ => Datum::Null,
            },
            Operation::IsNull => Datum::Bool(first.is_null()),
            Operation::Member { keys, has_null, ty } => {
                self.member(operands[1], keys, *has_null, ty)
            }
            Operation::OrEqual(ty) => {
                connect(true, first, compare(Comparison::Eq, operands[1], operands[2], ty))
            }
            Operation::Quantified { all, test, ty } => {
                self.quantified(*all, first, operands[1], test, ty)?
            }
            Operation::Cast(cast) => {
                let Cast { conversion, from, to, context, pins } = &**cast;
                let notation = pins.notation(self.context);
                conversion.apply(first, [from, to], *context, notation, arena)?
            }
            Operation::Call(call) => self.call(call, &operands[..call.arguments.len()])?,
            Operation::Hosted(function, types, ty) => {
                self.hosted(*function, operands, types, ty)?
            }
            Operation::Apply { name, body, arguments } => self
                .nested(body, &operands[..*arguments])
                .map_err(|error| in_function(error, name))?,
            Operation::List(types) => Datum::List(arena.written(|out| {
                operands.iter().zip(types).for_each(|(part, ty)| row::write(*part, ty, out));
            })),
            Operation::Field(position, ty) => {
                first.items(ty).nth(*position).map_or(Datum::Null, |(field, _)| field)
            }
            Operation::Raise(error) => return Err(error.clone()),
            Operation::Batch { expr, columns } => self.batch_of_one(expr, columns)?,
            Operation::Column(_)
            | Operation::Constant(_)
            | Operation::Compare(..)
            | Operation::Connect { .. }
            | Operation::Jump(_)
            | Operation::JumpUnlessTrue(_)
            | Operation::JumpUnlessNull(_) => unreachable!("the loop carries it out"),
        })
    }

    #[inline]
    fn column(&self, position: usize) -> Result<&Datum<'a>> {
        let missing = || Error::internal(format!("column #{position} is not in the row"));
        self.columns.get(position).ok_or_else(missing)
    }

    fn call(&self, call: &'a Call, arguments: &[Datum<'a>]) -> Result<Datum<'a>> {
        if call.strict && arguments.iter().any(|argument| argument.is_null()) {
            return Ok(Datum::Null);
        }
        interrupt::check();
        let notation = call.pins.notation(self.context);
        let registers = Registers::new(arguments, &call.arguments, &call.ty, notation);
        match call.kernel {
            RowKernel::Value(kernel) => {
                Ok(Datum::copy_of(&kernel(registers.row())?, &call.ty, self.arena))
            }
            RowKernel::Text(kernel) => {
                self.arena.written_text(|out| kernel(registers.row(), out)).map(Datum::Text)
            }
        }
    }

    fn hosted(
        &self,
        function: Function,
        operands: &[Datum],
        types: &[Type],
        ty: &Type,
    ) -> Result<Datum<'a>> {
        let arguments: Vec<_> =
            operands.iter().zip(types).map(|(datum, ty)| datum.to_value(ty)).collect();
        if function.is_strict() && arguments.iter().any(Value::is_null) {
            return Ok(Datum::Null);
        }
        interrupt::check();
        let asked = function.hosted().expect("it was compiled as hosted");
        let result = self.context.session(function.name())?.call(asked, &arguments)?;
        Ok(Datum::copy_of(&result, ty, self.arena))
    }

    fn member(&self, operand: Datum, keys: &[Vec<u8>], has_null: bool, ty: &Type) -> Datum<'a> {
        if keys.is_empty() && !has_null {
            return Datum::Bool(false);
        }
        if operand.is_null() {
            return Datum::Null;
        }
        let key = self.arena.written(|out| key::write(operand, ty, Order::ASC, out));
        let is_found = keys.binary_search_by(|other| other.as_slice().cmp(key)).is_ok();
        if is_found || !has_null { Datum::Bool(is_found) } else { Datum::Null }
    }

    fn quantified(
        &self,
        all: bool,
        operand: Datum<'a>,
        array: Datum<'a>,
        test: &Program,
        ty: &Type,
    ) -> Result<Datum<'a>> {
        if array.is_null() {
            return Ok(Datum::Null);
        }
        // The tests have an arena of their own, since an array may be long.
        let (mut result, mut arena) = (Datum::Bool(all), Arena::default());
        for (element, _) in array.items(ty) {
            interrupt::check();
            let frame = Frame { columns: &[], context: self.context, arena: &arena };
            result = connect(!all, result, frame.nested(test, &[operand, element])?);
            if is(result, !all) {
                break;
            }
            arena.reset();
        }
        Ok(result)
    }

    /// The one result of a program that has columns of its own.
    #[recursive]
    fn nested(&self, program: &'a Program, columns: &[Datum<'a>]) -> Result<Datum<'a>> {
        Ok(program.run(columns, self.context, self.arena)?[0])
    }

    #[cold]
    fn batch_of_one(&self, expr: &Expr, columns: &[(usize, Type)]) -> Result<Datum<'a>> {
        let mut arrays = Vec::with_capacity(columns.len());
        for (position, ty) in columns {
            arrays.push(self.column(*position)?.to_value(ty).repeat(ty, 1));
        }
        let array = expr.evaluate(&Batch::new(arrays, 1), self.context)?;
        Ok(Datum::copy_of(&Value::get(&array, 0), expr.ty_ref(), self.arena))
    }
}

#[inline]
fn is(datum: Datum, wanted: bool) -> bool {
    matches!(datum, Datum::Bool(value) if value == wanted)
}

/// `left OR right` if the value that `decides` it is true, and `left AND right` if that is false.
#[inline]
fn connect(decides: bool, left: Datum, right: Datum) -> Datum<'static> {
    if is(left, decides) || is(right, decides) {
        Datum::Bool(decides)
    } else if left.is_null() || right.is_null() {
        Datum::Null
    } else {
        Datum::Bool(!decides)
    }
}

#[inline(never)]
fn compare(comparison: Comparison, left: Datum, right: Datum, ty: &Type) -> Datum<'static> {
    if left.is_null() || right.is_null() {
        return match comparison {
            Comparison::NotDistinct => Datum::Bool(left.is_null() && right.is_null()),
            _ => Datum::Null,
        };
    }
    Datum::Bool(holds(comparison, left.compare(right, ty)))
}

#[inline]
fn holds(comparison: Comparison, ordering: Ordering) -> bool {
    match comparison {
        Comparison::Eq | Comparison::NotDistinct => ordering.is_eq(),
        Comparison::NotEq => ordering.is_ne(),
        Comparison::Lt => ordering.is_lt(),
        Comparison::LtEq => ordering.is_le(),
        Comparison::Gt => ordering.is_gt(),
        Comparison::GtEq => ordering.is_ge(),
    }
}
