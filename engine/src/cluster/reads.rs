//! Reading a divided index: the keys that are wanted are fetched first, into an index that is all here.
//!
//! Ranges travel as a run. A key is a lower end, and its row the upper one, or nothing for all the
//! keys that begin so.

use std::borrow::Cow;
use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use freshet_storage::{Probe, Run, RunBuilder};
use freshet_types::Result;

use super::Placed;
use super::protocol::{Request, Runs};
use crate::index::Seeker;
use crate::{CHUNK_ROWS, Index};

/// Fetching a key costs about as much as copying so many entries.
const KEY_COST: usize = 8;

/// A copy holds the blocks of so many keys at a time.
const PINNED_KEYS: usize = 512;

/// A copy of a whole index, made once the keys that were fetched from it have cost as much.
#[derive(Default)]
pub(super) struct Replica {
    fetched_keys: AtomicUsize,
    whole: OnceLock<Result<Index>>,
}

impl Index {
    /// An index that can be read, and that equals this one under these prefixes.
    #[inline]
    pub fn fetch<'k>(&self, prefixes: impl IntoIterator<Item = &'k [u8]>) -> Result<Cow<'_, Self>> {
        if self.is_divided() || !self.has_filed_runs() {
            return self.fetch_ranges(prefixes.into_iter().map(|prefix| (prefix, &[][..])));
        }
        let prefixes = Vec::from_iter(prefixes);
        let is_many = prefixes.len() > CHUNK_ROWS;
        Ok(Cow::Owned(if is_many { self.copy_of(prefixes) } else { self.reopened(None) }))
    }

    /// The entries under some prefixes, which take far less memory than the blocks that they are in.
    fn copy_of(&self, mut prefixes: Vec<&[u8]>) -> Self {
        prefixes.sort_unstable();
        prefixes.dedup_by(|later, earlier| later.starts_with(earlier));
        let mut copy = RunBuilder::new(0);
        for chunk in prefixes.chunks(PINNED_KEYS) {
            let index = self.reopened(None);
            let mut seeker = Seeker::new(&index);
            for prefix in chunk {
                seeker.seek(prefix);
                let Ok(()) = seeker.try_for_each(|entry| {
                    copy.push(entry.key, entry.row, entry.weight);
                    Ok::<_, Infallible>(())
                });
            }
        }
        copy.finish().into()
    }

    #[inline]
    pub(crate) fn fetch_ranges<'k>(
        &self,
        ranges: impl Iterator<Item = (&'k [u8], &'k [u8])>,
    ) -> Result<Cow<'_, Self>> {
        let Some(placed) = self.placed() else {
            let is_filed = self.has_filed_runs();
            return Ok(if is_filed {
                Cow::Owned(self.reopened(None))
            } else {
                Cow::Borrowed(self)
            });
        };
        if let Some(Replica { fetched_keys, whole }) = &placed.replica
            && KEY_COST * fetched_keys.load(Ordering::Relaxed) > self.stored_entries()
        {
            let copy = || Ok(Run::merge(self.whole()?.runs().iter().map(Arc::as_ref)).into());
            return whole.get_or_init(copy).as_ref().map(Cow::Borrowed).map_err(Clone::clone);
        }
        let (cluster, mut runs, mut requests) = (placed.cluster(), Vec::new(), Vec::new());
        for (node, numbers, wanted) in placed.route(ranges) {
            if node == cluster.own() {
                runs = cluster.held(&numbers)?;
            } else {
                placed
                    .replica
                    .iter()
                    .for_each(|it| _ = it.fetched_keys.fetch_add(wanted.len(), Ordering::Relaxed));
                requests.push((node, Request::Read(numbers), vec![Arc::new(wanted.finish())]));
            }
        }
        runs.extend(cluster.ask_each(requests)?.into_iter().flat_map(|reply| reply.runs));
        Ok(Cow::Owned(self.beside_top(runs)))
    }

    /// All of it, in this node's memory.
    pub fn whole(&self) -> Result<Self> {
        let mut runs = self.top().iter().map(Run::loaded).collect::<Result<Vec<_>>>()?;
        if let Some(placed) = self.placed() {
            let everything = placed.route(std::iter::once((&[][..], &[][..])));
            let requests =
                everything.map(|(node, numbers, _)| (node, Request::Take(numbers), Vec::new()));
            runs.extend(placed.cluster().ask_each(requests)?.into_iter().flat_map(|it| it.runs));
        }
        Ok(Self::from_runs(runs))
    }

    pub(super) fn beside_top(&self, runs: impl IntoIterator<Item = Arc<Run>>) -> Self {
        Self::from_runs(self.top().iter().cloned().chain(runs))
    }
}

impl Placed {
    /// Each node that may have keys in the ranges, with its pieces and the ranges that are for it.
    pub(super) fn route<'k>(
        &self,
        ranges: impl Iterator<Item = (&'k [u8], &'k [u8])>,
    ) -> impl Iterator<Item = (usize, Vec<u64>, RunBuilder)> {
        let layout = &self.layout;
        let (mut wanted, mut last): (Vec<_>, _) =
            ((0..layout.nodes).map(|_| RunBuilder::new(0)).collect(), None);
        for (lower, upper) in ranges.filter(|range| last.replace(*range) != Some(*range)) {
            match layout.division.only_node(lower, upper, layout.nodes) {
                Some(node) => wanted[node].push(lower, upper, 1),
                None => wanted.iter_mut().for_each(|wanted| wanted.push(lower, upper, 1)),
            }
        }
        let asked = wanted.into_iter().enumerate().filter(|(_, wanted)| !wanted.is_empty());
        asked
            .map(|(node, wanted)| (node, layout.numbers_on(node), wanted))
            .filter(|(_, numbers, _)| !numbers.is_empty())
    }
}

/// What each run has in the ranges, which may overlap.
pub(super) fn select(runs: &[Arc<Run>], ranges: &Run) -> Runs {
    let pick = |run: &Arc<Run>| {
        let mut reached = 0;
        run.pick(ranges.iter().map(|range| {
            let found = match range.row {
                [] => run.find_prefix(reached, &Probe::new(range.key)),
                upper => run.seek(range.key)..run.seek(upper),
            };
            let start = reached.max(found.start);
            reached = reached.max(found.end);
            start..found.end
        }))
    };
    runs.iter().map(pick).filter(|run| !run.is_empty()).map(Arc::new).collect()
}
