//! Reads a copy back.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_types::Result;

use super::Place;
use super::objects::{Contents, Head, LargeRun};
use crate::{Checkpoint, Recovered, Run};

/// `None` if the place holds no database. Its writer may still be at work.
pub fn fetch(place: &mut dyn Place) -> Result<Option<Recovered>> {
    let current = |place: &mut dyn Place| Head::read(place).map(|found| found?.0.contents);
    let (mut runs, mut next) = (BTreeMap::new(), current(place)?);
    while let Some(contents) = next {
        let error = match read(place, &contents, &mut runs) {
            Ok(recovered) => return Ok(Some(recovered)),
            Err(error) => error,
        };
        // A newer checkpoint frees the objects of this one.
        next = current(place)?;
        if next.as_ref().is_none_or(|next| next.checkpoint == contents.checkpoint) {
            return Err(error);
        }
    }
    Ok(None)
}

/// `runs` has those that were read already, by their hashes.
fn read(
    place: &mut dyn Place,
    contents: &Contents,
    runs: &mut BTreeMap<String, Arc<Run>>,
) -> Result<Recovered> {
    let (small, large) = contents.checkpoint.read_description(place)?;
    let mut tail = contents.log.read_records(place)?;
    tail.retain(|record| record.commit > small.commit);
    if !tail.iter().map(|record| record.commit).eq(small.commit + 1..=contents.commit) {
        return Err(contents.log.damaged());
    }
    let mut indexes = BTreeMap::<u128, Vec<Arc<Run>>>::new();
    for (index, run) in small.installed {
        indexes.entry(index).or_default().push(run);
    }
    for LargeRun { index, schema_version, hash, objects } in large {
        if !runs.contains_key(&hash) {
            let run = Run::from_bytes(schema_version, objects.read(place)?);
            runs.insert(hash.clone(), Arc::new(run.ok_or_else(|| objects.damaged())?));
        }
        let index = u128::from_str_radix(&index, 16).map_err(|_| contents.checkpoint.damaged())?;
        indexes.entry(index).or_default().push(runs[&hash].clone());
    }
    let documents =
        small.documents.into_iter().filter_map(|(name, contents)| Some((name, contents?)));
    let checkpoint = Checkpoint {
        commit: small.commit,
        documents: documents.collect(),
        indexes: indexes.into_iter().collect(),
    };
    Ok(Recovered { checkpoint, tail })
}
