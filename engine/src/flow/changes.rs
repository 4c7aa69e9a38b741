//! Reads an index's changes, leaving out updates to cells that the reader ignores.

use freshet_storage::Entry;
use freshet_types::row::Cell;
use freshet_types::{Result, row};

use super::Sink;
use crate::runtime::Share;
use crate::{Delta, Index};

pub fn read(changed: &Index, cells: &[Cell], share: Share, sink: Sink) -> Result<()> {
    let mut entries = changed.part(share.worker, share.workers).peekable();
    let has_updates = changed.retractions() > 0;
    // An update is a retraction and an insert under one key, so the two are neighbours.
    let mut visible = std::iter::from_fn(|| {
        loop {
            let entry = entries.next()?;
            if !has_updates || entries.next_if(|next| cancel(&entry, next, cells)).is_none() {
                return Some(entry);
            }
        }
    });
    while let Some(delta) = Delta::read(&mut visible, cells) {
        sink(delta)?;
    }
    Ok(())
}

fn cancel(left: &Entry, right: &Entry, cells: &[Cell]) -> bool {
    if left.weight != right.weight.wrapping_neg() || left.key != right.key {
        return false;
    }
    let padded = |row| row::cells(row).map(Some).chain(std::iter::repeat(None));
    let mut pairs = padded(left.row).zip(padded(right.row)).enumerate();
    cells.iter().all(|cell| {
        !cell.is_whole_row()
            && pairs.find(|(at, _)| *at == cell.position).is_some_and(|(_, (old, new))| old == new)
    })
}
