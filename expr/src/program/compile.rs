//! From expressions to instructions.

use freshet_types::cast::Conversion;
use freshet_types::key::{self, Order};
use freshet_types::{Arena, Datum, Error, SqlState, Style, TimeZone, Type, Value};
use recursive::recursive;

use super::Program;
use super::instruction::{Call, Cast, Instruction, Operation, Pins};
use crate::Expr;
use crate::functions::in_terms_of_now;
use crate::routine::Body;

/// The target of a jump until [`Program::land`] sets it.
const PENDING: usize = usize::MAX;

impl Program {
    /// Adds instructions that leave the value of `expr` in `register`, and change none before it.
    #[recursive]
    pub(super) fn compile(&mut self, expr: &Expr, register: usize) {
        freshet_types::interrupt::check();
        match expr {
            Expr::And(operands) => self.connective(operands, false, register),
            Expr::Or(operands) => self.connective(operands, true, register),
            Expr::InList(operand, list) => self.in_list(operand, list, register),
            Expr::Case { branches, otherwise } => self.case(branches, otherwise, register),
            Expr::Coalesce(operands) => self.coalesce(operands, register),
            Expr::Call { function, .. } if function.name() == "now" => {
                self.add(register, Operation::Now);
            }
            Expr::Call { function, arguments, ty, .. }
                if function.is_clock()
                    && let Ok(from_now) = in_terms_of_now(arguments, ty) =>
            {
                self.compile(&from_now, register)
            }
            _ => match operation(expr) {
                Some(operation) => {
                    for (position, operand) in expr.children().enumerate() {
                        self.compile(operand, register + position);
                    }
                    self.add(register, operation);
                }
                None => {
                    self.add(register, batched(expr));
                }
            },
        }
    }

    /// Stops at the first conjunct that is false or NULL.
    pub(super) fn compile_predicate(&mut self, predicate: &Expr) {
        let conjuncts = match predicate {
            Expr::And(conjuncts) if !conjuncts.is_empty() => conjuncts,
            _ => return self.compile(predicate, 0),
        };
        let mut exits = Vec::new();
        for conjunct in conjuncts {
            self.compile(conjunct, 0);
            exits.push(self.add(0, Operation::JumpUnlessTrue(PENDING)));
        }
        self.land(&exits);
    }

    fn connective(&mut self, operands: &[Expr], decides: bool, register: usize) {
        self.compile(&Expr::bool(!decides), register);
        let mut exits = Vec::new();
        for operand in operands {
            self.compile(operand, register + 1);
            exits.push(self.add(register, Operation::Connect { decides, end: PENDING }));
        }
        self.land(&exits);
    }

    /// Every item is evaluated, even after a match, as in a batch.
    fn in_list(&mut self, operand: &Expr, list: &[Expr], register: usize) {
        let ty = operand.ty();
        let (mut keys, mut has_null, arena) = (Vec::new(), false, Arena::default());
        for literal in list.iter().filter_map(Expr::as_literal) {
            match Datum::from_value(literal, &ty, &arena) {
                Datum::Null => has_null = true,
                datum => key::write(datum, &ty, Order::ASC, keys.push_mut(Vec::new())),
            }
        }
        keys.sort_unstable();
        self.compile(operand, register + 1);
        self.add(register, Operation::Member { keys, has_null, ty: ty.clone() });
        for item in list.iter().filter(|item| item.as_literal().is_none()) {
            self.compile(item, register + 2);
            self.add(register, Operation::OrEqual(ty.clone()));
        }
    }

    fn case(&mut self, branches: &[(Expr, Expr)], otherwise: &Expr, register: usize) {
        let mut exits = Vec::new();
        for (condition, value) in branches {
            self.compile(condition, register);
            let skip = self.add(register, Operation::JumpUnlessTrue(PENDING));
            self.compile(value, register);
            exits.push(self.add(register, Operation::Jump(PENDING)));
            self.land(&[skip]);
        }
        self.compile(otherwise, register);
        self.land(&exits);
    }

    fn coalesce(&mut self, operands: &[Expr], register: usize) {
        let mut exits = Vec::new();
        for operand in operands {
            self.compile(operand, register);
            exits.push(self.add(register, Operation::JumpUnlessNull(PENDING)));
        }
        self.land(&exits);
    }

    /// Returns the instruction's position.
    fn add(&mut self, register: usize, operation: Operation) -> usize {
        self.registers = self.registers.max(register + 1);
        self.instructions.push(Instruction { register, operation });
        self.instructions.len() - 1
    }

    /// Points these jumps at the next instruction to be added.
    fn land(&mut self, jumps: &[usize]) {
        let next = self.instructions.len();
        for &jump in jumps {
            match &mut self.instructions[jump].operation {
                Operation::Connect { end: target, .. }
                | Operation::Jump(target)
                | Operation::JumpUnlessTrue(target)
                | Operation::JumpUnlessNull(target) => *target = next,
                _ => unreachable!("only jumps have targets"),
            }
        }
    }
}

/// The operation that gives a node's value from those of all its operands, if there is one.
fn operation(expr: &Expr) -> Option<Operation> {
    let types = |exprs: &[Expr]| exprs.iter().map(Expr::ty).collect();
    Some(match expr {
        Expr::Column(position, _) => Operation::Column(*position),
        Expr::Literal(value, ty) => literal(value, ty),
        Expr::Parameter(index, ty) => Operation::Parameter(*index, ty.clone()),
        Expr::Compare(comparison, left, _) => Operation::Compare(*comparison, left.ty()),
        Expr::Not(_) => Operation::Not,
        Expr::IsNull(_) => Operation::IsNull,
        // A batch tests all elements at once, so which of several errors it meets is its own affair.
        Expr::Quantified { all, array, test, .. } if !test.can_fail() && !test.is_volatile() => {
            Operation::Quantified { all: *all, test: Program::new([&**test]), ty: array.ty() }
        }
        Expr::Cast { operand, ty, context, zone, style } => Operation::Cast(Box::new(Cast {
            conversion: Conversion::between(operand.ty_ref(), ty)?,
            from: operand.ty(),
            to: ty.clone(),
            context: *context,
            pins: pins(expr, zone, *style),
        })),
        Expr::Call { function, arguments, ty, .. } if function.is_hosted() => {
            Operation::Hosted(*function, types(arguments), ty.clone())
        }
        Expr::Call { function, arguments, ty, zone, style } => Operation::Call(Box::new(Call {
            kernel: function.0.row_kernel.as_ref()?,
            strict: function.is_strict(),
            arguments: types(arguments),
            ty: ty.clone(),
            pins: pins(expr, zone, *style),
        })),
        Expr::Apply { routine, arguments } if let Body::Sql(body) = &routine.body => {
            let (name, body) = (routine.name.clone(), Program::new([body]));
            Operation::Apply { name, body, arguments: arguments.len() }
        }
        Expr::Array(parts, _) | Expr::Record(parts, _) => Operation::List(types(parts)),
        Expr::Field(record, position) => Operation::Field(*position, record.ty()),
        Expr::Raise { code, message, .. } => {
            Operation::Raise(Error::new(SqlState::new(code), message.clone()))
        }
        _ => return None,
    })
}

fn literal(value: &Value, ty: &Type) -> Operation {
    Operation::Constant(match Datum::from_value(value, ty, &Arena::default()) {
        Datum::Null => Datum::Null,
        Datum::Bool(value) => Datum::Bool(value),
        Datum::Int(value) => Datum::Int(value),
        Datum::Float(value) => Datum::Float(value),
        Datum::Decimal(digits, scale) => Datum::Decimal(digits, scale),
        _ => return Operation::Literal(value.clone(), ty.clone()),
    })
}

/// A node that does not depend on the zone or the style has the default, whatever the session.
fn pins(expr: &Expr, zone: &Option<TimeZone>, style: Option<Style>) -> Pins {
    Pins {
        zone: (!expr.lacks_zone()).then(|| zone.clone().unwrap_or_default()),
        style: (!expr.lacks_style()).then(|| style.unwrap_or_default()),
    }
}

fn batched(expr: &Expr) -> Operation {
    let (mut expr, mut columns) = (Box::new(expr.clone()), Vec::<(usize, Type)>::new());
    expr.replace_columns(&mut |column, ty| {
        let position =
            columns.iter().position(|(known, _)| *known == column).unwrap_or_else(|| {
                columns.push((column, ty.clone()));
                columns.len() - 1
            });
        Some(Expr::Column(position, ty.clone()))
    });
    Operation::Batch { expr, columns }
}
