//! Which rows of its partition a call's result for one row depends on.

use super::frame::Edge;
use super::{Call, Distance};
use crate::aggregate::Family;
use crate::{Expr, WindowFunction};

/// The most values that a [`super::Carry`] holds for `nth_value`.
const MAX_CARRIED_VALUES: i64 = 32;

/// How far a result looks to one side of its row: as far as any of these goes.
#[derive(Clone, Default)]
pub struct Reach {
    pub rows: u64,
    /// Groups of peers beyond the row's own.
    pub groups: Option<u64>,
    pub distances: Vec<Distance>,
    /// From each row to the next, for as long as they are fewer microseconds apart.
    pub gap: Option<i64>,
}

/// The rows out of reach that a result depends on only through a [`super::Carry`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Summary {
    /// Those before it, added first to last.
    Before,
    /// Those after it, added last to first.
    After,
    /// All rows, which can be added and taken away. The carry's result is every row's.
    Total,
    /// All rows. The least [`super::Bound::candidate`] gives every row's result.
    Best,
}

#[derive(Default)]
pub struct Dependence {
    pub behind: Reach,
    pub ahead: Reach,
    pub summary: Option<Summary>,
}

impl Reach {
    const ALL: Self = Self { rows: u64::MAX, groups: None, distances: Vec::new(), gap: None };

    pub fn include(&mut self, other: Self) {
        self.rows = self.rows.max(other.rows);
        self.groups = self.groups.max(other.groups);
        self.distances.extend(other.distances);
        self.gap = self.gap.max(other.gap);
    }

    /// Whether it takes in a row beyond the peers, however far off that lies in the order.
    pub fn counts_rows(&self) -> bool {
        self.rows > 0 || self.groups > Some(0)
    }
}

impl Dependence {
    const ALL: Self = Self { behind: Reach::ALL, ahead: Reach::ALL, summary: None };

    /// Whether the rows far enough before every change are of no more use.
    pub fn is_local(&self) -> bool {
        matches!(self.summary, None | Some(Summary::Before))
            && self.behind.rows.max(self.ahead.rows) < u64::MAX
    }

    /// Whether no row depends on one that comes after its peers.
    pub fn only_looks_back(&self) -> bool {
        let Reach { distances, gap, .. } = &self.ahead;
        matches!(self.summary, None | Some(Summary::Before))
            && !self.ahead.counts_rows()
            && distances.is_empty()
            && gap.is_none()
    }

    fn reach(&mut self, edge: &Edge) {
        let none = Reach::default();
        let (preceding, reach) = match edge {
            Edge::Unbounded => return,
            Edge::Rows(by) => (*by < 0, Reach { rows: by.unsigned_abs(), ..none }),
            Edge::Groups(by) => (*by < 0, Reach { groups: Some(by.unsigned_abs()), ..none }),
            Edge::Distance { distance, preceding } => {
                (*preceding, Reach { distances: vec![distance.clone()], ..none })
            }
        };
        if preceding {
            self.behind.include(reach)
        } else {
            self.ahead.include(reach)
        }
        if !matches!(edge, Edge::Rows(_)) {
            self.reach_peers();
        }
    }

    fn reach_peers(&mut self) {
        self.behind.groups.get_or_insert(0);
        self.ahead.groups.get_or_insert(0);
    }
}

/// The value of an integer argument that is the same for all rows.
fn fixed(expr: &Expr) -> Option<i64> {
    let mut varies = expr.is_volatile();
    expr.visit_columns(&mut |_| varies = true);
    if varies { None } else { expr.constant().ok()?.as_int() }
}

impl WindowFunction {
    /// Which row of the frame it takes, counted from 1, if that is the same for all rows.
    pub(super) fn fixed_place(&self) -> Option<i64> {
        match self {
            Self::FirstValue(_) => Some(1),
            Self::NthValue { nth, .. } => fixed(nth).filter(|nth| *nth > 0),
            _ => None,
        }
    }
}

impl Call {
    pub fn dependence(&self) -> Dependence {
        use WindowFunction::*;
        let mut dependence = Dependence::default();
        match &self.function {
            RowNumber | Rank | DenseRank => dependence.summary = Some(Summary::Before),
            PercentRank | CumeDist | Ntile(_) => return Dependence::ALL,
            Session { gap_micros, .. } => {
                (dependence.behind.gap, dependence.ahead.gap) =
                    (Some(*gap_micros), Some(*gap_micros));
            }
            Lag { offset, .. } | Lead { offset, .. } => {
                let Some(offset) = fixed(offset) else { return Dependence::ALL };
                let by = if matches!(self.function, Lag { .. }) { -offset } else { offset };
                dependence.reach(&Edge::Rows(by));
            }
            FirstValue(_) | LastValue(_) | NthValue { .. } | Aggregate(_) => {
                dependence.reach(&self.frame.start);
                dependence.reach(&self.frame.end);
                dependence.summary = self.frame_summary();
                if dependence.summary.is_none() {
                    if matches!(self.frame.start, Edge::Unbounded) {
                        dependence.behind = Reach::ALL;
                    }
                    if matches!(self.frame.end, Edge::Unbounded) {
                        dependence.ahead = Reach::ALL;
                    }
                } else if self.frame.excludes_peers() {
                    dependence.reach_peers();
                }
            }
        }
        dependence
    }

    /// What can stand for the unbounded part of the frame.
    pub(super) fn frame_summary(&self) -> Option<Summary> {
        let side = match (&self.frame.start, &self.frame.end) {
            (Edge::Unbounded, Edge::Unbounded) => None,
            (Edge::Unbounded, _) => Some(Summary::Before),
            (_, Edge::Unbounded) => Some(Summary::After),
            _ => return None,
        };
        let or_whole = |summary| side.or(self.frame.is_whole().then_some(summary));
        match &self.function {
            WindowFunction::Aggregate(call) => match call.function.family() {
                Family::Linear => or_whole(Summary::Total),
                Family::Extreme => or_whole(Summary::Best),
                _ => None,
            },
            WindowFunction::LastValue(_) => side,
            function => {
                let nth = function.fixed_place()?;
                side.filter(|side| *side == Summary::Before || nth <= MAX_CARRIED_VALUES)
            }
        }
    }
}
