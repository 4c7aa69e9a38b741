//! The runs of an index, as a list that its clones share.

use std::cmp::Reverse;
use std::ops::Deref;
use std::sync::Arc;

use freshet_storage::Run;
use smallvec::SmallVec;

use super::merging::length;

/// Longest first, and none is empty. Cloning it is one reference count, and a list of one run, as
/// most changes are, takes no allocation.
#[derive(Clone, Debug, Default)]
pub(super) enum RunList {
    #[default]
    Empty,
    One(Arc<Run>),
    Many(Arc<[Arc<Run>]>),
}

impl RunList {
    /// Runs that are in order already, and one more, which may be empty.
    #[inline]
    pub fn with(runs: &[Arc<Run>], new: Arc<Run>) -> Self {
        if new.is_empty() {
            return match runs {
                [] => Self::Empty,
                [only] => Self::One(only.clone()),
                _ => Self::Many(runs.into()),
            };
        }
        if runs.is_empty() {
            return Self::One(new);
        }
        let place = runs.iter().rposition(|run| length(run) >= length(&new)).map_or(0, |at| at + 1);
        let run = |at: usize| runs.get(at).unwrap_or(&new).clone();
        let mut all: Arc<[_]> = (0..runs.len() + 1).map(run).collect();
        if place < runs.len() {
            Arc::make_mut(&mut all)[place..].rotate_right(1);
        }
        Self::Many(all)
    }
}

impl FromIterator<Arc<Run>> for RunList {
    fn from_iter<I: IntoIterator<Item = Arc<Run>>>(runs: I) -> Self {
        let mut runs: SmallVec<[_; 16]> = runs.into_iter().filter(|run| !run.is_empty()).collect();
        runs.sort_by_key(|run| Reverse(length(run)));
        runs.pop().map_or(Self::Empty, |shortest| Self::with(&runs, shortest))
    }
}

impl Deref for RunList {
    type Target = [Arc<Run>];

    #[inline]
    fn deref(&self) -> &[Arc<Run>] {
        match self {
            Self::Empty => &[],
            Self::One(run) => std::slice::from_ref(run),
            Self::Many(runs) => runs,
        }
    }
}
