//! The random choices behind a query. Zero is always the simplest choice, so a query shrinks by
//! zeroing and cutting its tape, and stays well typed.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const LENGTH: usize = 600;

#[derive(Clone)]
pub struct Tape {
    choices: Vec<u16>,
    next: usize,
}

impl Tape {
    pub fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        Self { choices: (0..LENGTH).map(|_| random.random()).collect(), next: 0 }
    }

    /// Zero once the tape has run out.
    pub fn below(&mut self, limit: usize) -> usize {
        self.next += 1;
        self.choices.get(self.next - 1).map_or(0, |choice| usize::from(*choice) % limit)
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == times - 1
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    /// Rewound, and without the choices that were not read.
    pub fn used(&self) -> Tape {
        Tape { choices: self.choices[..self.next.min(self.choices.len())].to_vec(), next: 0 }
    }

    pub fn len(&self) -> usize {
        self.choices.len()
    }

    /// With these choices removed, and with them zeroed.
    pub fn without(&self, at: usize, length: usize) -> [Tape; 2] {
        let range = at.min(self.len())..(at + length).min(self.len());
        let (mut cut, mut zeroed) = (self.clone(), self.clone());
        cut.choices.drain(range.clone());
        zeroed.choices[range].fill(0);
        [cut, zeroed]
    }
}
