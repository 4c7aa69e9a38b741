//! A text that is being matched, and the constraints that hold at each position in it.

use std::cell::Cell;

use freshet_types::Result;
use regex_syntax::hir::Look;

use super::too_complex;

/// A set of constraints. The low bits are those of [`Look`], and each lookaround has one above them.
pub type Constraints = u64;

const FIRST_AROUND: usize = 12;
pub const MAX_AROUNDS: usize = Constraints::BITS as usize - FIRST_AROUND;

pub fn look_bit(look: Look) -> Constraints {
    look.as_repr().into()
}

pub fn around_bit(position: usize) -> Constraints {
    1 << (FIRST_AROUND + position)
}

pub struct Subject<'t> {
    pub text: &'t str,
    /// The lookarounds that hold at each byte; empty if the pattern has none.
    pub arounds: Vec<Constraints>,
    /// How many more steps matching may take. They are counted, so a text that fails always does.
    pub budget: Cell<u64>,
}

impl Subject<'_> {
    pub fn spend(&self, steps: usize) -> Result<()> {
        self.budget.set(self.budget.get().checked_sub(steps as u64).ok_or_else(too_complex)?);
        Ok(())
    }

    pub fn constraints(&self, at: usize) -> Constraints {
        let bytes = self.text.as_bytes();
        let (before, after) = (bytes[..at].last(), bytes.get(at));
        let is_word = |byte: Option<&u8>| {
            byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
        };
        let (word_before, word_after) = (is_word(before), is_word(after));
        let bit = |look: Look, holds: bool| if holds { look_bit(look) } else { 0 };
        bit(Look::Start, before.is_none())
            | bit(Look::End, after.is_none())
            | bit(Look::StartLF, before.is_none_or(|byte| *byte == b'\n'))
            | bit(Look::EndLF, after.is_none_or(|byte| *byte == b'\n'))
            | bit(Look::WordAscii, word_before != word_after)
            | bit(Look::WordAsciiNegate, word_before == word_after)
            | bit(Look::WordStartAscii, !word_before && word_after)
            | bit(Look::WordEndAscii, word_before && !word_after)
            | self.arounds.get(at).copied().unwrap_or(0)
    }
}
