//! Sorted runs as sets of keys.

use std::ops::Range;
use std::sync::Arc;

use freshet_storage::{Run, RunBuilder};

/// The first position with this key.
pub fn find(run: &Run, key: &[u8]) -> Option<usize> {
    Some(run.seek(key)).filter(|position| *position < run.len() && run.key(*position) == key)
}

/// Each key is weighted by how often it is given.
pub fn run_of<'a>(keys: impl IntoIterator<Item = &'a [u8]>) -> Arc<Run> {
    let mut builder = RunBuilder::new(0);
    keys.into_iter().for_each(|key| builder.push(key, &[], 1));
    Arc::new(builder.finish())
}

/// A stretch of a run of keys.
pub fn slice(keys: &Run, range: Range<usize>) -> Run {
    let mut builder = RunBuilder::new(0);
    range.for_each(|position| builder.push(keys.key(position), &[], 1));
    builder.finish()
}

/// Each entry of `run` whose key is among `keys`, from the key at `from` on, as its position in
/// `keys` and in `run`. The keys are distinct. Both sides are skipped through in doubling steps, so
/// runs that hardly interleave cost little however long they are.
pub fn matches<'a>(
    keys: &'a Run,
    from: usize,
    run: &'a Run,
) -> impl Iterator<Item = (usize, usize)> + 'a {
    let (mut wanted, mut position) = (from, 0);
    std::iter::from_fn(move || {
        while wanted < keys.len() && position < run.len() {
            let (key, found) = (keys.key(wanted), run.key(position));
            if key == found {
                position += 1;
                return Some((wanted, position - 1));
            } else if key < found {
                wanted = keys.seek_from(wanted + 1, found);
            } else if key > run.key(run.len() - 1) {
                break;
            } else if !run.may_contain(key) {
                wanted += 1;
            } else if position == 0 {
                position = run.seek(key);
            } else {
                position = run.seek_from(position + 1, key);
            }
        }
        None
    })
}
