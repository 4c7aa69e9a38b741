//! The stages that a step has yet to run.

use std::cmp::Reverse;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::runtime::PreparedStage;

pub(super) type Stages<'a> = SmallVec<[&'a Arc<PreparedStage>; 16]>;

/// A stage is added once for each of its inputs that changes, and taken once.
#[derive(Default)]
pub(super) struct Agenda<'a>(Stages<'a>);

impl<'a> Agenda<'a> {
    #[inline]
    pub fn add(&mut self, stages: impl Iterator<Item = &'a Arc<PreparedStage>>) {
        for stage in stages {
            self.0.push(stage);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Moves the lowest stages to `wave`. They have one height, and so read nothing of each other.
    pub fn take_wave(&mut self, wave: &mut Stages<'a>) {
        wave.clear();
        // What was left by the last wave is in order still, which this sort makes use of.
        self.0.sort_by_key(|stage| Reverse((stage.height, stage.id)));
        while let Some(&stage) = self.0.last()
            && wave.first().is_none_or(|first| first.height == stage.height)
        {
            self.0.pop();
            if wave.last().is_none_or(|last| last.id != stage.id) {
                wave.push(stage);
            }
        }
    }
}
