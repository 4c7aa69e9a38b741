//! Expressions compiled for one row at a time, with no Arrow array.
//!
//! A [`Program`] is compiled once, and then run over the [`Datum`]s of a row. Its results, its
//! laziness and its errors are those of [`Expr::evaluate`] on a batch of that one row. A part that
//! has no form for one row is evaluated as such a batch, so every expression compiles.
//!
//! ```text
//! let assigned = Program::new(&exprs);                    // once; `Send + Sync`
//! let filter = Program::predicate(&predicate);
//! Arena::with(|arena| {                                   // this thread's, emptied afterwards
//!     let columns = row::read(bytes, &cells, arena);      // `Expr::Column(n)` is `cells[n]`
//!     if filter.passes(columns, &context, arena)? {
//!         let results = assigned.run(columns, &context, arena)?;
//!         row::splice(bytes, &missing, [(position, results[0], &ty)], &mut new_row);
//!     }
//! })
//! ```
//!
//! The rest of the path for rows is in `freshet_types`:
//!
//! | To | Call |
//! |---|---|
//! | decode some cells of a row, of any schema version | `row::read(row, &[Cell], arena)` |
//! | split a row of any schema version into its cells' bytes | `row::padded_cells(row, missing)` |
//! | decode one of those | `row::read_cell(cell, ty)` |
//! | append a cell, or a part of a key | `row::write(datum, ty, out)`, `key::write(datum, ty, order, out)` |
//! | replace some cells of a table's row | `row::splice(row, missing, assigned, out)` |
//! | convert | `datum.to_value(ty)`, `Datum::from_value(&value, ty, arena)` |
//! | send what is not NULL | `text::write_datum(datum, ty, notation, out)`, `binary::write_datum(datum, ty, out)` |

mod compile;
mod evaluator;
mod instruction;
mod run;

pub use evaluator::Evaluator;
use freshet_types::{Arena, Datum, Result};
use instruction::Instruction;

use crate::{Context, Expr};

/// Expressions as instructions over registers. The result of each is left in the register of its
/// position, and the registers after that one hold its operands meanwhile.
#[derive(Default)]
pub struct Program {
    instructions: Vec<Instruction>,
    registers: usize,
    results: usize,
}

impl Program {
    /// The expressions need not be resolved: parameters, the clock, the session, and any zone or
    /// style that is not pinned are taken from the context of each run.
    pub fn new<'e>(exprs: impl IntoIterator<Item = &'e Expr>) -> Self {
        let mut program = Self::default();
        for expr in exprs {
            program.compile(expr, program.results);
            program.results += 1;
        }
        program
    }

    /// A filter, for [`Program::passes`]. It is as lazy as [`Expr::evaluate_predicate`].
    pub fn predicate(predicate: &Expr) -> Self {
        let mut program = Self { results: 1, ..Self::default() };
        program.compile_predicate(predicate);
        program
    }

    /// The value of each expression, or the error of the first that fails.
    pub fn run<'a>(
        &'a self,
        columns: &[Datum<'a>],
        context: &Context<'a>,
        arena: &'a Arena,
    ) -> Result<&'a [Datum<'a>]> {
        let registers = arena.repeat(Datum::Null, self.registers);
        run::Frame { columns, context, arena }.execute(&self.instructions, registers)?;
        Ok(&registers[..self.results])
    }

    /// Whether the predicate is true, and so neither false nor NULL.
    #[inline]
    pub fn passes<'a>(
        &'a self,
        columns: &[Datum<'a>],
        context: &Context<'a>,
        arena: &'a Arena,
    ) -> Result<bool> {
        Ok(matches!(self.run(columns, context, arena)?, [Datum::Bool(true)]))
    }

    /// How many of its parts are evaluated as a batch of one row.
    pub fn batched_parts(&self) -> usize {
        self.instructions.iter().map(Instruction::batched_parts).sum()
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a program of {} instructions", self.instructions.len())
    }
}
