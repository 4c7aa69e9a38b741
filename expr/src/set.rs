//! Expanding rows by functions that return sets.
//!
//! Several calls run in step: an input row gives as many rows as its longest set, and the shorter
//! ones are padded with NULLs. Sets are read lazily, so one may be far larger than memory.

use arrow::array::ArrayRef;
use freshet_types::{Batch, Result, TimeZone, Type, Value};

use crate::evaluate::owned_arguments;
use crate::table::{Argument, Call, Set};
use crate::{Context, SetCall, SetFunction};

const CHUNK_ROWS: usize = 8192;

/// Chunks of output: for each row, the input row that it comes from, and then the columns of all
/// `calls`, followed by a `bigint` that counts from 1 within each input row if `ordinality` is set.
pub fn expand(
    calls: &[SetCall],
    ordinality: bool,
    batch: &Batch,
    context: &Context,
) -> Result<impl Iterator<Item = Result<(Vec<u32>, Vec<ArrayRef>)>> + Send + use<>> {
    let source = |call: &SetCall| {
        Ok(Source {
            function: call.function,
            arguments: if batch.rows > 0 {
                owned_arguments(&call.arguments, batch, context)?
            } else {
                Vec::new()
            },
            zone: match call.function.uses_zone() {
                true => context.notation(&call.zone, None).zone.clone(),
                false => TimeZone::utc(),
            },
            width: call.columns.len(),
            set: None,
        })
    };
    let mut types: Vec<Type> = calls.iter().flat_map(|call| call.columns.clone()).collect();
    types.extend(ordinality.then_some(Type::Int8));
    let sources = calls.iter().map(source).collect::<Result<_>>()?;
    let mut expansion = Expansion { sources, types, rows: batch.rows, row: 0, ordinal: 0 };
    Ok(std::iter::from_fn(move || {
        expansion.chunk().inspect_err(|_| expansion.row = expansion.rows).transpose()
    }))
}

struct Source {
    function: SetFunction,
    arguments: Vec<Argument<'static>>,
    zone: TimeZone,
    width: usize,
    /// What is left of the current row's set.
    set: Option<Set>,
}

impl Source {
    fn open(&mut self, row: usize, rows: usize, ty: &Type) -> Result<()> {
        let strict = self.function.is_strict();
        if !(strict && self.arguments.iter().any(|argument| argument.operand.is_null_at(row))) {
            let notation = (&self.zone).into();
            let call = Call { arguments: &self.arguments, rows, ty, notation, strict };
            self.set = Some((self.function.0.kernel)(call.row(row))?);
        }
        Ok(())
    }

    /// Appends the next row to `columns`, or NULLs if there is none. Returns whether there was one.
    fn pull(&mut self, columns: &mut [Vec<Value>]) -> Result<bool> {
        let next = self.set.as_mut().and_then(Iterator::next).transpose()?;
        if next.is_none() {
            self.set = None;
        }
        match (next, columns) {
            (Some(value), [column]) => column.push(value),
            (Some(Value::List(fields)), columns) => {
                columns.iter_mut().zip(fields).for_each(|(column, field)| column.push(field));
            }
            (_, columns) => columns.iter_mut().for_each(|column| column.push(Value::Null)),
        }
        Ok(self.set.is_some())
    }
}

struct Expansion {
    sources: Vec<Source>,
    types: Vec<Type>,
    rows: usize,
    /// The input row being expanded, and how many rows it has given.
    row: usize,
    ordinal: i64,
}

impl Expansion {
    fn chunk(&mut self) -> Result<Option<(Vec<u32>, Vec<ArrayRef>)>> {
        let mut origins = Vec::new();
        let mut columns = vec![Vec::new(); self.types.len()];
        while self.row < self.rows && origins.len() < CHUNK_ROWS {
            freshet_types::interrupt::check();
            let (mut first, mut any) = (0, false);
            for source in &mut self.sources {
                if self.ordinal == 0 {
                    source.open(self.row, self.rows, &self.types[first])?;
                }
                any |= source.pull(&mut columns[first..first + source.width])?;
                first += source.width;
            }
            if any {
                self.ordinal += 1;
                origins.push(self.row as u32);
                if let Some(ordinals) = columns.get_mut(first) {
                    ordinals.push(Value::Int(self.ordinal));
                }
            } else {
                columns.iter_mut().for_each(|column| column.truncate(origins.len()));
                (self.row, self.ordinal) = (self.row + 1, 0);
            }
        }
        let columns = self.types.iter().zip(columns).map(|(ty, values)| Value::collect(ty, values));
        Ok((!origins.is_empty()).then(|| (origins, columns.collect())))
    }
}
