//! Joins one side, the **lead**, [a slice at a time](crate::operators::slices), for a reader that
//! wants only the first rows.
//!
//! ```sql
//! SELECT * FROM orders o JOIN users u ON u.id = o.user_id ORDER BY o.id DESC LIMIT 20
//! ```
//!
//! This reads 20 orders and looks up their users. With `WHERE u.email = $1`, most orders would be
//! read in vain. So until the first rows are found, each slice is weighed against seeking the lead for
//! the rows of the other side, and sorting what that gives.

use std::sync::Arc;

use datafusion_common::JoinType;
use freshet_types::Result;

use super::seek::ROWS_PER_SEEK;
use super::{Ahead, Join, LEFT};
use crate::node::Request;
use crate::operators::slices::Slices;
use crate::spill::Held;
use crate::stream::{self, Stream};

/// How many rows can be sought and sorted for the cost of joining one row of a slice.
const SOUGHT_PER_SLICED: usize = 4;

impl Join {
    /// The side that can lead where no order is to be kept.
    pub(super) fn unordered_lead(&self, request: &Request) -> Option<usize> {
        let lead = 1 - self.narrowed_side(self.sizes(request))?;
        (self.is_repeatable && (lead == LEFT || self.kind == JoinType::Inner)).then_some(lead)
    }

    pub(super) fn in_slices(
        self: Arc<Self>,
        lead: usize,
        is_ordered: bool,
        wanted: usize,
        request: Request,
    ) -> Result<Stream> {
        let (inner, size) = (1 - lead, self.sides[1 - lead].size(&request));
        let input = self.sides[lead].open(request.clone());
        let mut slices = Slices::new(input, self.sides[lead].types.clone(), Vec::new(), wanted);
        // A side that cannot be narrowed is read whole for each slice.
        slices.later_rows = if self.can_narrow(inner) { 0 } else { size };
        let (join, own) = (self.clone(), request.clone());
        let run = move |slice: Stream| {
            join.sorted_if(is_ordered, join.clone().with_outer(slice, inner, own.clone())?)
        };

        let (mut first, mut found, mut sought) = (Vec::new(), 0, None);
        let mut current = stream::empty();
        while is_ordered && self.seeks[lead].is_some() && found < wanted {
            if let Some(batch) = current.next() {
                found = batch.as_ref().map_or(wanted, |batch| found + batch.rows);
                first.push(batch);
                continue;
            }
            let rows = slices.rows;
            let Some(slice) = slices.next() else { break };
            if rows.saturating_mul(ROWS_PER_SEEK) >= size {
                let entries = *sought.get_or_insert_with(|| self.sought_entries(lead, &request));
                if entries.is_some_and(|entries| entries <= rows.saturating_mul(SOUGHT_PER_SLICED))
                {
                    let outer = self.sides[inner].open(request.all());
                    return self.sorted_if(true, self.clone().with_outer(outer, lead, request)?);
                }
            }
            current = run(slice)?;
        }
        Ok(Box::new(first.into_iter().chain(current).chain(stream::concat(slices.map(run)))))
    }

    fn sorted_if(&self, is_ordered: bool, rows: Stream) -> Result<Stream> {
        match &self.kept {
            Some((_, kept)) if is_ordered => kept.sorter.sorted(rows),
            _ => Ok(rows),
        }
    }

    /// How many entries a seek of the lead for all rows of the other side would read, if those are few.
    fn sought_entries(&self, lead: usize, request: &Request) -> Option<usize> {
        let seek = self.seeks[lead].as_ref()?;
        let mut other = Ahead::new(self.sides[1 - lead].open(request.all()));
        if !other.ends_within(seek.max_rows(request), &mut Held::default()) {
            return None;
        }
        Some(self.entries(lead, &self.matches(seek, lead, &other, request).ok()?, request))
    }
}
