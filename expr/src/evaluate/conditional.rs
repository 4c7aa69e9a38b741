//! `AND`, `OR`, `CASE` and `COALESCE`: the nodes whose operands only some rows reach.

use arrow::array::{ArrayRef, AsArray, BooleanBufferBuilder, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use freshet_types::{Result, Type, Value};

use super::operand::filled;
use super::{Operand, Scope, gather};
use crate::Expr;

/// Below one row in this many, gathering the rows that reach an operand costs less than
/// evaluating it for all.
const SPARSE: usize = 4;

/// An operand's value for the rows that reach it.
struct Partial<'e> {
    operand: Operand<'e>,
    /// Whether it holds those rows alone, or every row of the scope.
    narrowed: bool,
}

impl Partial<'_> {
    /// The rows of `reached` that `pick` finds in the operand, given its length.
    fn select(
        &self,
        reached: &BooleanBuffer,
        pick: impl FnOnce(&Operand, usize) -> BooleanBuffer,
    ) -> BooleanBuffer {
        if !self.narrowed {
            return &pick(&self.operand, reached.len()) & reached;
        }
        let picked = pick(&self.operand, reached.count_set_bits());
        let mut spread = BooleanBufferBuilder::new(reached.len());
        spread.append_n(reached.len(), false);
        for (row, picked) in reached.set_indices().zip(&picked) {
            spread.set_bit(row, picked);
        }
        spread.finish()
    }
}

impl<'e> Scope<'e> {
    /// Evaluates `expr` so that only the rows in `reached`, at least one, can make it fail.
    fn evaluate_for(&self, expr: &'e Expr, reached: &BooleanBuffer) -> Result<Partial<'e>> {
        let rows = reached.count_set_bits();
        let is_leaf = matches!(expr, Expr::Column(..) | Expr::Literal(..) | Expr::Parameter(..));
        if rows == self.rows || is_leaf || rows * SPARSE > self.rows && !expr.can_fail() {
            return Ok(Partial { operand: self.evaluate(expr)?, narrowed: false });
        }
        let mut selection = Vec::with_capacity(rows);
        match &self.selection {
            None => selection.extend(reached.set_indices_u32()),
            Some(outer) => selection.extend(reached.set_indices().map(|row| outer.value(row))),
        }
        let scope = Scope { selection: Some(UInt32Array::from(selection)), rows, ..*self };
        Ok(Partial { operand: scope.evaluate(expr)?, narrowed: true })
    }

    /// The rows for which all `conjuncts` are true.
    pub(super) fn passing(&self, conjuncts: &'e [Expr]) -> Result<BooleanBuffer> {
        if self.rows == 0 {
            return Ok(filled(false, 0));
        }
        // `None` while every row passes.
        let mut passing: Option<BooleanBuffer> = None;
        for conjunct in conjuncts {
            let passed = match &passing {
                None => match self.evaluate(conjunct)? {
                    operand if operand.as_scalar() == Some(&Value::Bool(true)) => continue,
                    operand => operand.rows_where(true, self.rows),
                },
                Some(reached) => self
                    .evaluate_for(conjunct, reached)?
                    .select(reached, |operand, rows| operand.rows_where(true, rows)),
            };
            if is_empty(passing.insert(passed)) {
                break;
            }
        }
        Ok(passing.unwrap_or_else(|| filled(true, self.rows)))
    }

    /// `OR` if the value that `decides` it is true, and `AND` if that is false.
    pub(super) fn connective(
        &self,
        operands: &'e [Expr],
        decides: bool,
    ) -> Result<Operand<'static>> {
        let mut state = Connective::new(decides, self.rows);
        for operand in operands {
            let partial = match &state.undecided {
                None => Partial { operand: self.evaluate(operand)?, narrowed: false },
                Some(undecided) => self.evaluate_for(operand, undecided)?,
            };
            if state.absorb(&partial) {
                break;
            }
        }
        Ok(state.finish())
    }

    pub(super) fn case(
        &self,
        branches: &'e [(Expr, Expr)],
        otherwise: &'e Expr,
    ) -> Result<Operand<'e>> {
        let mut result = Assembly::new(otherwise.ty_ref(), self.rows);
        for (condition, value) in branches {
            let condition = self.evaluate_for(condition, &result.open)?;
            let taken = match condition.operand.as_scalar() {
                Some(Value::Bool(true)) => result.open.clone(),
                Some(_) => continue,
                None => {
                    condition.select(&result.open, |operand, rows| operand.rows_where(true, rows))
                }
            };
            if !is_empty(&taken)
                && let Some(whole) =
                    result.place(self.evaluate_for(value, &taken)?, &taken, &taken)?
            {
                return Ok(whole);
            }
        }
        self.fill(result, otherwise)
    }

    pub(super) fn coalesce(&self, operands: &'e [Expr]) -> Result<Operand<'e>> {
        let (last, others) = operands.split_last().expect("COALESCE has an operand");
        let mut result = Assembly::new(last.ty_ref(), self.rows);
        for operand in others {
            let reached = result.open.clone();
            let partial = self.evaluate_for(operand, &reached)?;
            let taken = partial.select(&reached, |operand, rows| operand.valid_rows(rows));
            if !is_empty(&taken)
                && let Some(whole) = result.place(partial, &reached, &taken)?
            {
                return Ok(whole);
            }
        }
        self.fill(result, last)
    }

    /// Completes `result` with `expr` for the rows that are still open.
    fn fill(&self, mut result: Assembly, expr: &'e Expr) -> Result<Operand<'e>> {
        let rest = result.open.clone();
        let whole = result.place(self.evaluate_for(expr, &rest)?, &rest, &rest)?;
        Ok(whole.expect("no row is left open"))
    }
}

fn is_empty(rows: &BooleanBuffer) -> bool {
    rows.set_indices().next().is_none()
}

/// `AND` or `OR` under way.
pub(super) struct Connective {
    decides: bool,
    rows: usize,
    /// The rows that have not met the deciding value; `None` is all of them.
    undecided: Option<BooleanBuffer>,
    /// The rows that have met a NULL.
    unknown: Option<BooleanBuffer>,
    decided: bool,
}

impl Connective {
    pub fn new(decides: bool, rows: usize) -> Self {
        Connective { decides, rows, undecided: None, unknown: None, decided: false }
    }

    /// Takes in an operand that was evaluated for every row.
    pub fn push(&mut self, operand: Operand) {
        self.absorb(&Partial { operand, narrowed: false });
    }

    /// Returns whether every row is decided.
    fn absorb(&mut self, partial: &Partial) -> bool {
        if let Some(Value::Bool(value)) = partial.operand.as_scalar() {
            self.decided |= *value == self.decides;
            return self.decided;
        }
        let reached = self.undecided.take().unwrap_or_else(|| filled(true, self.rows));
        if partial.operand.is_null() || partial.operand.nulls().is_some() {
            let nulls = partial.select(&reached, |operand, rows| !&operand.valid_rows(rows));
            self.unknown =
                Some(self.unknown.as_ref().map_or(nulls.clone(), |known| known | &nulls));
        }
        let undecided = partial.select(&reached, |operand, rows| match operand {
            Operand::Array(array) if !self.decides && operand.nulls().is_none() => {
                array.as_boolean().values().clone()
            }
            _ => !&operand.rows_where(self.decides, rows),
        });
        self.decided |= is_empty(self.undecided.insert(undecided));
        self.decided
    }

    pub fn finish(self) -> Operand<'static> {
        match self.undecided {
            Some(undecided) if !self.decided => {
                let nulls = self.unknown.map(|unknown| NullBuffer::new(!&(&unknown & &undecided)));
                Operand::booleans(if self.decides { !&undecided } else { undecided }, nulls)
            }
            _ => Operand::scalar(Value::Bool(self.decided == self.decides)),
        }
    }
}

/// A result whose rows come from different operands.
struct Assembly<'a> {
    ty: &'a Type,
    /// The rows that have no value yet.
    open: BooleanBuffer,
    sources: Vec<ArrayRef>,
    /// For each row, its source and its position there.
    cells: Vec<(usize, usize)>,
}

impl<'a> Assembly<'a> {
    fn new(ty: &'a Type, rows: usize) -> Self {
        Assembly { ty, open: filled(true, rows), sources: Vec::new(), cells: Vec::new() }
    }

    /// Gives the rows in `taken` their values from an operand evaluated for the rows in `reached`.
    /// Returns the result once it is whole.
    fn place<'e>(
        &mut self,
        partial: Partial<'e>,
        reached: &BooleanBuffer,
        taken: &BooleanBuffer,
    ) -> Result<Option<Operand<'e>>> {
        if taken.count_set_bits() == taken.len() {
            return Ok(Some(partial.operand));
        }
        self.cells.resize(taken.len(), (0, 0));
        let source = self.sources.len();
        if partial.operand.as_scalar().is_some() {
            taken.set_indices().for_each(|row| self.cells[row] = (source, 0));
        } else if partial.narrowed {
            for (position, row) in reached.set_indices().enumerate() {
                self.cells[row] = (source, position);
            }
        } else {
            taken.set_indices().for_each(|row| self.cells[row] = (source, row));
        }
        self.sources.push(partial.operand.to_array(self.ty, 1));
        self.open = &self.open ^ taken;
        is_empty(&self.open)
            .then(|| gather(&self.sources, &self.cells).map(Operand::Array))
            .transpose()
    }
}
