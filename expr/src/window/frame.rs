//! Which rows are in each row's frame.

use std::ops::Range;

use freshet_types::{Error, Result, Rows, SqlState, Value};

use super::{Distance, Ordered, Stretch};
use crate::{Context, FrameBound, FrameExclusion, FrameUnits, SortKey, WindowCall, WindowFunction};

/// One end of a frame. Counts are negative towards the partition's start.
#[derive(Clone)]
pub(super) enum Edge {
    Unbounded,
    Rows(i64),
    Groups(i64),
    Distance { distance: Distance, preceding: bool },
}

pub(super) struct Frame {
    pub start: Edge,
    pub end: Edge,
    pub exclusion: FrameExclusion,
}

impl Frame {
    pub fn new(call: &WindowCall, order: &[SortKey], context: &Context) -> Result<Self> {
        let mut frame = Self {
            start: Edge::new(&call.frame.start, "starting", call, order, context)?,
            end: Edge::new(&call.frame.end, "ending", call, order, context)?,
            exclusion: call.frame.exclusion,
        };
        // A value at a fixed place in the partition needs only the frame that reaches that place.
        if frame.is_whole() {
            match &call.function {
                WindowFunction::LastValue(_) => frame.start = Edge::Rows(0),
                function => {
                    frame.end = function.fixed_place().map_or(frame.end, |nth| Edge::Rows(nth - 1))
                }
            }
        }
        Ok(frame)
    }

    pub fn is_whole(&self) -> bool {
        use Edge::Unbounded;
        matches!(
            self,
            Self { start: Unbounded, end: Unbounded, exclusion: FrameExclusion::NoOthers }
        )
    }

    pub fn has_distance(&self) -> bool {
        [&self.start, &self.end].iter().any(|edge| matches!(edge, Edge::Distance { .. }))
    }

    pub fn excludes_peers(&self) -> bool {
        matches!(self.exclusion, FrameExclusion::Group | FrameExclusion::Ties)
    }
}

impl Edge {
    fn new(
        bound: &FrameBound,
        which: &str,
        call: &WindowCall,
        order: &[SortKey],
        context: &Context,
    ) -> Result<Self> {
        let units = call.frame.units;
        let Some(offset) = bound.offset() else {
            return Ok(match (bound, units) {
                (FrameBound::Unbounded, _) => Self::Unbounded,
                (_, FrameUnits::Rows) => Self::Rows(0),
                // Without an order, all rows are peers.
                _ if order.is_empty() => Self::Unbounded,
                _ => Self::Groups(0),
            });
        };
        let preceding = matches!(bound, FrameBound::Preceding(_));
        let invalid =
            |code, what| Error::new(code, format!("frame {which} offset must not be {what}"));
        match (offset.evaluate_constant(context)?, units, order) {
            (Value::Null, ..) => Err(invalid(SqlState::NULL_VALUE_NOT_ALLOWED, "null")),
            (offset, FrameUnits::Range, [key]) => Ok(Self::Distance {
                distance: Distance::new(offset, key, context.notation(&call.zone, None).zone)?,
                preceding,
            }),
            (Value::Int(count @ 0..), FrameUnits::Rows | FrameUnits::Groups, _) => {
                let count = if preceding { -count } else { count };
                Ok(if units == FrameUnits::Rows { Self::Rows(count) } else { Self::Groups(count) })
            }
            (Value::Int(..0), ..) => {
                Err(invalid(SqlState::INVALID_PRECEDING_OR_FOLLOWING_SIZE, "negative"))
            }
            _ => Err(Error::internal("a frame offset that does not suit its window")),
        }
    }
}

/// Where each run of equal keys starts, and then where the last one ends.
pub(super) fn run_starts(keys: &Rows, rows: Range<usize>) -> Vec<usize> {
    let is_start = |row: &usize| *row == rows.start || keys.get(*row) != keys.get(row - 1);
    rows.clone().filter(is_start).chain([rows.end]).collect()
}

/// A frame, in order: the rows before what is excluded, the current row if it alone is spared, and
/// the rows after. From row to row, each piece hardly ever moves backward.
pub(super) type Pieces = [Range<usize>; 3];

/// Whether a frame only loses its first rows and gains last ones.
pub(super) fn slides([old, old_rest @ ..]: &Pieces, [new, new_rest @ ..]: &Pieces) -> bool {
    old.start <= new.start
        && old.end <= new.end
        && old_rest.iter().chain(new_rest).all(Range::is_empty)
}

/// Each target of a stretch, with its frame.
pub(super) struct Frames<'a> {
    frame: &'a Frame,
    ordered: &'a Ordered<'a>,
    rows: Range<usize>,
    targets: Range<usize>,
    /// From [`run_starts`] over the peers, or one group of all rows if peers do not matter.
    groups: Vec<usize>,
    group: usize,
    /// The rows whose sort key is not NULL.
    measured: Range<usize>,
}

impl<'a> Frames<'a> {
    pub fn new(frame: &'a Frame, ordered: &'a Ordered<'a>, stretch: &Stretch) -> Self {
        let Stretch { rows, targets } = stretch.clone();
        let by_rows = |edge: &Edge| matches!(edge, Edge::Unbounded | Edge::Rows(_));
        let groups = match by_rows(&frame.start) && by_rows(&frame.end) && !frame.excludes_peers() {
            true => vec![rows.start, rows.end],
            false => run_starts(&ordered.keys, rows.clone()),
        };
        let points = ordered.points.get(rows.clone()).unwrap_or_default();
        let start = rows.start + points.iter().take_while(|point| point.is_none()).count();
        let measured = start..start + points.iter().flatten().count();
        Self { frame, ordered, rows, targets, groups, group: 0, measured }
    }

    /// The first row at an edge, or with `past`, the first row after it.
    fn locate(&self, edge: &Edge, row: usize, past: bool) -> usize {
        let moved =
            |from: usize, by: i64| (from + usize::from(past)).saturating_add_signed(by as isize);
        let group = |by: i64| self.groups[moved(self.group, by).min(self.groups.len() - 1)];
        match edge {
            Edge::Unbounded if past => self.rows.end,
            Edge::Unbounded => self.rows.start,
            Edge::Rows(by) => moved(row, *by).clamp(self.rows.start, self.rows.end),
            Edge::Groups(by) => group(*by),
            Edge::Distance { distance, preceding } => match &self.ordered.points[row] {
                None => group(0),
                Some(origin) => {
                    let points = &self.ordered.points[self.measured.clone()];
                    self.measured.start + distance.search(points, origin, *preceding, past)
                }
            },
        }
    }
}

impl Iterator for Frames<'_> {
    type Item = (usize, Pieces);

    fn next(&mut self) -> Option<Self::Item> {
        freshet_types::interrupt::check();
        let row = self.targets.next()?;
        while self.groups[self.group + 1] <= row {
            self.group += 1;
        }
        let start = self.locate(&self.frame.start, row, false);
        let end = self.locate(&self.frame.end, row, true).max(start);
        let within = |rows: Range<usize>| rows.start.clamp(start, end)..rows.end.clamp(start, end);
        let (current, peers) = (row..row + 1, self.groups[self.group]..self.groups[self.group + 1]);
        let (excluded, spared) = match self.frame.exclusion {
            FrameExclusion::NoOthers => return Some((row, [start..end, 0..0, 0..0])),
            FrameExclusion::CurrentRow => (within(current), 0..0),
            FrameExclusion::Group => (within(peers), 0..0),
            FrameExclusion::Ties => (within(peers), within(current)),
        };
        Some((row, [start..excluded.start, spared, excluded.end..end]))
    }
}
