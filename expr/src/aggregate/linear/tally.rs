//! An exact sum that can be taken apart again.

use std::collections::BTreeMap;

use freshet_types::Numeric;
use num_bigint::BigInt;

use crate::aggregate::state;

/// A `numeric`'s scale, a float's binary exponent, a bit's position, or one of the constants here.
pub type Class = i32;

pub const NAN: Class = 1 << 20;
pub const INFINITY: Class = NAN + 1;
pub const NEG_INFINITY: Class = NAN + 2;
pub const NEG_ZERO: Class = NAN + 3;

/// For each class of values, how many there are and the integer sum of their digits.
///
/// Nothing is rounded, so order does not matter, and a class leaves no trace once its values are
/// retracted. Most columns have one class whose sum fits an `i128`, and that needs no allocation.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    first: Term,
    spill: Option<Box<Spill>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Term {
    class: Class,
    count: i64,
    total: i128,
}

#[derive(Clone, Debug, Default)]
struct Spill {
    /// The other classes, ascending.
    terms: Vec<Term>,
    /// The part of each class's sum that its term had no room for.
    wide: BTreeMap<Class, BigInt>,
}

const END: u8 = 0;
const NARROW: u8 = 1;
const WIDE: u8 = 2;

impl Tally {
    /// Adds `count` values whose digits sum to `total`.
    #[inline(always)]
    pub fn add(&mut self, class: Class, count: i64, total: i128) {
        match self.first.total.checked_add(total) {
            Some(sum) if self.first.class == class => {
                self.first.total = sum;
                self.first.count = self.first.count.wrapping_add(count);
            }
            _ => self.add_elsewhere(class, count, total),
        }
    }

    /// Adds `weight` copies of one value.
    #[inline(always)]
    pub fn add_copies(&mut self, class: Class, weight: i64, digits: i128) {
        let total = if weight == 1 { Some(digits) } else { digits.checked_mul(weight.into()) };
        match total {
            Some(total) => self.add(class, weight, total),
            None => self.add_wide(class, weight, BigInt::from(digits) * weight),
        }
    }

    #[inline(never)]
    fn add_elsewhere(&mut self, class: Class, count: i64, total: i128) {
        if self.spill.is_none() && self.first.count == 0 && self.first.total == 0 {
            self.first = Term { class, count, total };
            return;
        }
        let Spill { terms, wide } = &mut **self.spill.get_or_insert_default();
        let term = if self.first.class == class {
            &mut self.first
        } else {
            let at = terms.binary_search_by_key(&class, |term| term.class).unwrap_or_else(|at| {
                terms.insert(at, Term { class, ..Term::default() });
                at
            });
            &mut terms[at]
        };
        term.count = term.count.wrapping_add(count);
        term.total = term.total.checked_add(total).unwrap_or_else(|| {
            *wide.entry(class).or_default() += term.total;
            total
        });
    }

    #[cold]
    pub fn add_wide(&mut self, class: Class, count: i64, total: BigInt) {
        self.add(class, count, 0);
        *self.spill.get_or_insert_default().wide.entry(class).or_default() += total;
    }

    /// Each class that is not empty, ascending, with its count and its sum as an integer.
    pub fn classes(&self) -> impl Iterator<Item = (Class, i64, Numeric)> {
        let others = self.spill.as_ref().map_or(&[][..], |spill| &spill.terms);
        let (before, after) =
            others.split_at(others.partition_point(|term| term.class < self.first.class));
        before.iter().chain([&self.first]).chain(after).filter_map(|term| {
            let total = match self.spill.as_ref().and_then(|spill| spill.wide.get(&term.class)) {
                Some(wide) => Numeric::from_big(wide + term.total, 0),
                None => Numeric::new(term.total, 0),
            };
            (term.count != 0 || !total.is_zero()).then_some((term.class, term.count, total))
        })
    }

    /// The class and the sum of finite values, if they are all that it holds and are of one class.
    #[inline]
    pub fn single_class(&self) -> Option<(Class, i128)> {
        let Term { class, count, total } = self.first;
        (self.spill.is_none() && class < NAN && count != 0).then_some((class, total))
    }

    /// The number of values.
    #[inline]
    pub fn count(&self) -> i64 {
        self.terms().fold(0, |count, term| count.wrapping_add(term.count))
    }

    pub fn count_of(&self, class: Class) -> i64 {
        self.terms().find(|term| term.class == class).map_or(0, |term| term.count)
    }

    fn terms(&self) -> impl Iterator<Item = &Term> {
        [&self.first].into_iter().chain(self.spill.iter().flat_map(|spill| &spill.terms))
    }

    /// The sum, if it is not finite.
    pub fn unbounded(&self) -> Option<f64> {
        match [NAN, INFINITY, NEG_INFINITY].map(|class| self.count_of(class) != 0) {
            [false, false, false] => None,
            [false, true, false] => Some(f64::INFINITY),
            [false, false, true] => Some(f64::NEG_INFINITY),
            _ => Some(f64::NAN),
        }
    }

    pub fn save(&self, out: &mut Vec<u8>) {
        if self.spill.is_none() {
            let Term { class, count, total } = self.first;
            if count != 0 || total != 0 {
                out.push(NARROW);
                state::write_int(out, class.into());
                state::write_int(out, count);
                state::write_wide(out, total);
            }
            return out.push(END);
        }
        for (class, count, total) in self.classes() {
            out.push(if total.narrow().is_some() { NARROW } else { WIDE });
            state::write_int(out, class.into());
            state::write_int(out, count);
            match total.narrow() {
                Some((total, _)) => state::write_wide(out, total),
                None => state::write_bytes(out, &digits(&total).to_signed_bytes_le()),
            }
        }
        out.push(END);
    }

    /// Adds the saved tally at the front of `bytes`.
    pub fn add_saved(&mut self, bytes: &mut &[u8]) {
        while let Some(&tag @ (NARROW | WIDE)) = bytes.split_off_first() {
            let (class, count) = (state::read_int(bytes) as Class, state::read_int(bytes));
            if tag == NARROW {
                self.add(class, count, state::read_wide(bytes));
            } else {
                self.add_wide(class, count, BigInt::from_signed_bytes_le(state::read_bytes(bytes)));
            }
        }
    }
}

/// The digits of a finite number.
pub fn digits(number: &Numeric) -> BigInt {
    number.digits().expect("a finite number")
}
