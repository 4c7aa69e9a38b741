//! The linear functions, whose state is a few totals: rows add to them and retractions subtract.

mod float;
mod results;
mod tally;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type, IntervalMonthDayNanoType,
};
use freshet_types::{Datum, Interval, Numeric, Result, Type, Value, numeric, row};
use smallvec::SmallVec;
use tally::{Class, Tally};

use super::{AggregateFunction, Arguments, state};
use crate::{AggregateCall, Expr};

/// What is totalled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Count,
    /// `Σx` for booleans, integers and `numeric`; with `squares`, `Σx²` as well.
    Decimal {
        squares: bool,
    },
    Float {
        squares: bool,
    },
    /// Months, days and microseconds.
    Interval,
    /// How many values have each bit set.
    Bits,
    /// `Σy`, `Σx`, `Σy²`, `Σx²` and `Σxy`.
    Pairs,
}

/// The class, after those of the 64 bits, that counts all values.
const ALL_BITS: Class = 64;

impl Kind {
    fn of(call: &AggregateCall) -> Self {
        use AggregateFunction::*;
        let squares = matches!(call.function, VarPop | VarSamp | StddevPop | StddevSamp);
        match (call.function, call.arguments.first().map(Expr::ty)) {
            (Count | RegrCount, _) => Self::Count,
            (BitAnd | BitOr | BitXor, _) => Self::Bits,
            _ if call.arguments.len() == 2 => Self::Pairs,
            (_, Some(Type::Float4 | Type::Float8)) => Self::Float { squares },
            (_, Some(Type::Interval)) => Self::Interval,
            _ => Self::Decimal { squares },
        }
    }

    /// Tallies per group.
    #[inline]
    fn width(self) -> usize {
        match self {
            Self::Count => 0,
            Self::Decimal { squares } | Self::Float { squares } => 1 + usize::from(squares),
            Self::Bits => 1,
            Self::Interval => 3,
            Self::Pairs => 5,
        }
    }
}

/// The state of one linear call, for any number of groups. It takes no notice of `DISTINCT`.
#[derive(Clone, Debug)]
pub struct Totals {
    kind: Kind,
    counts: SmallVec<[i64; 1]>,
    tallies: SmallVec<[Tally; 1]>,
}

impl Totals {
    /// Starts with no groups.
    pub fn new(call: &AggregateCall) -> Self {
        Self { kind: Kind::of(call), counts: SmallVec::new(), tallies: SmallVec::new() }
    }

    /// Totals of the same call, with one empty group. For the common calls it allocates nothing.
    #[inline]
    pub fn of_one_group(&self) -> Self {
        let tallies = match self.kind.width() {
            0 => SmallVec::new(),
            1 => SmallVec::from_buf([Tally::default()]),
            width => SmallVec::from_elem(Tally::default(), width),
        };
        Self { kind: self.kind, counts: SmallVec::from_buf([0]), tallies }
    }

    /// Empties every group.
    #[inline]
    pub fn clear(&mut self) {
        self.counts.iter_mut().for_each(|count| *count = 0);
        self.tallies.iter_mut().for_each(|tally| *tally = Tally::default());
    }

    /// Whether two linear calls, such as `sum(x)` and `avg(x)`, can be read from the same totals.
    pub fn are_shared(left: &AggregateCall, right: &AggregateCall) -> bool {
        let input = |call: &AggregateCall| (Kind::of(call), call.distinct);
        left.arguments == right.arguments
            && left.filter == right.filter
            && input(left) == input(right)
    }

    /// Adds empty groups, or drops the last ones.
    pub fn resize(&mut self, groups: usize) {
        match self.kind {
            Kind::Count => self.counts.resize(groups, 0),
            kind => self.tallies.resize_with(groups * kind.width(), Tally::default),
        }
    }

    /// Adds each row to the group, and with the weight, that `place` gives for it.
    #[inline]
    pub fn add(&mut self, arguments: &Arguments, place: impl Fn(usize) -> (usize, i64)) {
        self.add_rows(&arguments.values, &All(arguments), place);
    }

    pub(super) fn add_row(&mut self, arguments: &Arguments, row: usize, weight: i64) {
        self.add_rows(&arguments.values, &row, |_| (0, weight));
    }

    /// Adds the values of a row that counts to the first group.
    #[inline]
    pub fn add_values<'a>(&mut self, mut values: impl Iterator<Item = Datum<'a>>, weight: i64) {
        let tallies = self.tallies.as_mut_slice();
        match (self.kind, values.next().unwrap_or(Datum::Null)) {
            (Kind::Count, _) => self.counts[0] = self.counts[0].wrapping_add(weight),
            (Kind::Decimal { squares }, value) => match value {
                Datum::Bool(value) => add_small(tallies, squares, (value.into(), 0), weight),
                Datum::Int(value) => add_small(tallies, squares, (value, 0), weight),
                Datum::Decimal(digits, scale) => {
                    add_small(tallies, squares, (digits, scale), weight)
                }
                _ => add_numeric(tallies, &value.to_numeric(), weight),
            },
            (Kind::Float { squares }, Datum::Float(value)) => {
                add_float(tallies, squares, value, weight)
            }
            (Kind::Interval, Datum::Interval(value)) => add_interval(tallies, value, weight),
            (Kind::Bits, Datum::Int(bits)) => add_bits(&mut tallies[0], bits, weight),
            (Kind::Pairs, Datum::Float(y)) if let Some(Datum::Float(x)) = values.next() => {
                add_pair(tallies, y, x, weight)
            }
            (kind, value) => unreachable!("{value:?} cannot be totalled as {kind:?}"),
        }
    }

    /// As [`Totals::add_values`], from the cells of the values of `call`.
    pub fn add_cells(&mut self, call: &AggregateCall, cells: &[u8], weight: i64) {
        let typed = row::cells(cells).zip(&call.arguments);
        self.add_values(typed.map(|(cell, expr)| row::read_cell(cell, expr.ty_ref())), weight);
    }

    fn add_rows(
        &mut self,
        columns: &[ArrayRef],
        rows: &impl Selection,
        place: impl Fn(usize) -> (usize, i64),
    ) {
        let (counts, tallies) = (self.counts.as_mut_slice(), self.tallies.as_mut_slice());
        match self.kind {
            Kind::Count => rows.each(|row| {
                let (group, weight) = place(row);
                counts[group] = counts[group].wrapping_add(weight);
            }),
            Kind::Decimal { squares } => {
                let width = self.kind.width();
                let add = |tallies: &mut [Tally], row, small| {
                    let (group, weight) = place(row);
                    add_small(&mut tallies[group * width..], squares, small, weight);
                };
                let Some(numbers) = columns[0].as_binary_view_opt() else {
                    return integers(&columns[0], rows, |row, n| add(tallies, row, (n, 0)));
                };
                let views: &[u128] = numbers.views();
                rows.each(|row| match numeric::small(views[row]) {
                    Some(small) => add(tallies, row, small),
                    None => {
                        let (group, weight) = place(row);
                        let tallies = &mut tallies[group * width..][..width];
                        add_numeric(tallies, &numeric::get(numbers, row), weight);
                    }
                });
            }
            Kind::Float { squares } => {
                let width = self.kind.width();
                let mut add = |row, value: f64| {
                    let (group, weight) = place(row);
                    add_float(&mut tallies[group * width..], squares, value, weight);
                };
                if let Some(values) = columns[0].as_primitive_opt::<Float32Type>() {
                    rows.each(|row| add(row, values.value(row).into()));
                } else {
                    let values = columns[0].as_primitive::<Float64Type>();
                    rows.each(|row| add(row, values.value(row)));
                }
            }
            Kind::Interval => {
                let values = columns[0].as_primitive::<IntervalMonthDayNanoType>();
                rows.each(|row| {
                    let (group, weight) = place(row);
                    add_interval(&mut tallies[group * 3..], values.value(row).into(), weight);
                });
            }
            Kind::Bits => integers(&columns[0], rows, |row, bits| {
                let (group, weight) = place(row);
                add_bits(&mut tallies[group], bits, weight);
            }),
            Kind::Pairs => {
                let [ys, xs] = [0, 1].map(|at| columns[at].as_primitive::<Float64Type>());
                rows.each(|row| {
                    let (group, weight) = place(row);
                    add_pair(&mut tallies[group * 5..], ys.value(row), xs.value(row), weight);
                });
            }
        }
    }

    /// Appends a group's state, which depends only on the rows that the group holds.
    #[inline]
    pub fn save(&self, group: usize, out: &mut Vec<u8>) {
        match self.kind {
            Kind::Count => state::write_int(out, self.counts[group]),
            _ => self.group(group).iter().for_each(|tally| tally.save(out)),
        }
    }

    /// Adds the saved state at the front of `bytes` to a group, and moves past it.
    #[inline]
    pub fn add_saved(&mut self, group: usize, bytes: &mut &[u8]) {
        if self.kind == Kind::Count {
            self.counts[group] = self.counts[group].wrapping_add(state::read_int(bytes));
            return;
        }
        let width = self.kind.width();
        self.tallies[group * width..][..width].iter_mut().for_each(|tally| tally.add_saved(bytes));
    }

    /// A group's result for `call`, which is this one or shares its totals.
    #[inline]
    pub fn result(&self, group: usize, call: &AggregateCall) -> Result<Value> {
        let tallies = self.group(group);
        match self.kind {
            Kind::Count => Ok(Value::Int(self.counts[group])),
            Kind::Bits => Ok(results::bits(call.function, &tallies[0])),
            _ if tallies[0].count() <= 0 => Ok(Value::Null),
            Kind::Decimal { .. } => results::decimal(call, tallies),
            Kind::Float { .. } => results::float(call, tallies),
            Kind::Interval => results::interval(call.function, tallies),
            Kind::Pairs => results::pairs(call.function, tallies),
        }
    }

    #[inline]
    fn group(&self, group: usize) -> &[Tally] {
        &self.tallies[group * self.kind.width()..][..self.kind.width()]
    }
}

/// The rows to add: a batch's for a grouping, and one for a window frame.
trait Selection {
    fn each(&self, visit: impl FnMut(usize));
}

struct All<'a>(&'a Arguments);

impl Selection for All<'_> {
    #[inline(always)]
    fn each(&self, visit: impl FnMut(usize)) {
        self.0.for_each(visit);
    }
}

impl Selection for usize {
    #[inline(always)]
    fn each(&self, mut visit: impl FnMut(usize)) {
        visit(*self);
    }
}

/// Visits booleans or integers of any width.
#[inline(always)]
fn integers(column: &ArrayRef, rows: &impl Selection, mut visit: impl FnMut(usize, i64)) {
    macro_rules! each {
        ($values:expr) => {{
            let values = $values;
            rows.each(|row| visit(row, values.value(row).into()))
        }};
    }
    match column.data_type() {
        DataType::Boolean => each!(column.as_boolean()),
        DataType::Int16 => each!(column.as_primitive::<Int16Type>()),
        DataType::Int32 => each!(column.as_primitive::<Int32Type>()),
        _ => each!(column.as_primitive::<Int64Type>()),
    }
}

/// Adds a number with these digits and this scale to `Σx`, and with `squares` to `Σx²`.
#[inline(always)]
fn add_small(tallies: &mut [Tally], squares: bool, (digits, scale): (i64, u32), weight: i64) {
    let (digits, class) = (i128::from(digits), scale as Class);
    tallies[0].add(class, weight, digits * i128::from(weight));
    if squares {
        tallies[1].add_copies(2 * class, weight, digits * digits);
    }
}

#[inline(always)]
fn add_float(tallies: &mut [Tally], squares: bool, value: f64, weight: i64) {
    float::add(&mut tallies[0], value, weight);
    if squares {
        float::add_product(&mut tallies[1], value, value, weight);
    }
}

fn add_bits(tally: &mut Tally, mut bits: i64, weight: i64) {
    tally.add(ALL_BITS, weight, 0);
    while bits != 0 {
        tally.add(bits.trailing_zeros() as Class, weight, 0);
        bits &= bits.wrapping_sub(1);
    }
}

fn add_pair(tallies: &mut [Tally], y: f64, x: f64, weight: i64) {
    float::add(&mut tallies[0], y, weight);
    float::add(&mut tallies[1], x, weight);
    float::add_product(&mut tallies[2], y, y, weight);
    float::add_product(&mut tallies[3], x, x, weight);
    float::add_product(&mut tallies[4], x, y, weight);
}

/// Adds to `Σx`, and to `Σx²` if there is a tally for it.
fn add_numeric(tallies: &mut [Tally], value: &Numeric, weight: i64) {
    let class = match value {
        _ if value.is_finite() => value.scale() as Class,
        _ if value.is_nan() => return tallies[0].add(tally::NAN, weight, 0),
        _ if value.is_negative() => return tallies[0].add(tally::NEG_INFINITY, weight, 0),
        _ => return tallies[0].add(tally::INFINITY, weight, 0),
    };
    match value.narrow() {
        Some((digits, _)) => tallies[0].add_copies(class, weight, digits),
        None => tallies[0].add_wide(class, weight, tally::digits(value) * weight),
    }
    if let Some(squares) = tallies.get_mut(1) {
        squares.add_wide(2 * class, weight, tally::digits(value).pow(2) * weight);
    }
}

fn add_interval(tallies: &mut [Tally], value: Interval, weight: i64) {
    match value {
        Interval::INFINITY => tallies[0].add(tally::INFINITY, weight, 0),
        Interval::NEG_INFINITY => tallies[0].add(tally::NEG_INFINITY, weight, 0),
        Interval { months, days, micros } => {
            for (tally, field) in tallies.iter_mut().zip([months.into(), days.into(), micros]) {
                tally.add_copies(0, weight, field.into());
            }
        }
    }
}
