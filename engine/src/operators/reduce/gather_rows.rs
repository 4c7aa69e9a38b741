//! The first half of `Reduce` for a few rows. It sends the entries that [`gather`](super::gather)
//! does, but groups by sorting, and so needs no table.

use freshet_expr::aggregate::state::{write_bytes, write_int};
use freshet_expr::aggregate::{Family, RowArguments};
use freshet_storage::Weight;
use freshet_types::Arena;
use smallvec::SmallVec;

use super::Reduce;
use super::update::is_idle;
use crate::operators::{Outbox, Row};

/// A row, after the cells of its key.
type Member<'a> = (&'a [u8], &'a Row<'a>);

/// `arguments` has those of each slot.
pub fn gather_rows(
    reduce: &Reduce,
    arguments: &[RowArguments],
    rows: &[Row],
    arena: &Arena,
    outbox: &mut Outbox,
) {
    let types = &reduce.types;
    let mut members = SmallVec::<[Member; 8]>::new();
    for row in rows {
        members.push((arena.written(|out| row.write_cells(types, out)), row));
    }
    // The halves of an update are mostly one group.
    if members.len() > 2 {
        members.sort_unstable_by_key(|(cells, _)| *cells);
    }
    for group in members.chunk_by(|left, right| left.0 == right.0) {
        let key = arena.written(|out| group[0].1.write_ascending_key(0..types.len(), types, out));
        let mut has_values = false;
        for (slot, arguments) in reduce.slots.iter().zip(arguments) {
            if slot.is_summed() {
                continue;
            }
            for row in counted(group, arguments) {
                has_values = true;
                arena.with_buffer(|entry| {
                    entry.extend_from_slice(key);
                    entry.extend_from_slice(&slot.tag);
                    arguments.write_key(row.columns, entry);
                    let split = entry.len();
                    if slot.keeps_cells() {
                        arguments.write_cells(row.columns, entry);
                    }
                    outbox.push(key, &entry[..split], &entry[split..], row.weight);
                });
            }
        }
        arena.with_buffer(|partial| {
            write_partial(reduce, arguments, group, partial);
            if has_values || !is_idle(partial) {
                outbox.push(key, key, partial, 1);
            }
        });
    }
}

fn write_partial(reduce: &Reduce, arguments: &[RowArguments], group: &[Member], out: &mut Vec<u8>) {
    write_bytes(out, group[0].0);
    write_int(out, group.iter().fold(0, |sum: Weight, (_, row)| sum.wrapping_add(row.weight)));
    for (slot, arguments) in reduce.slots.iter().zip(arguments) {
        if slot.is_summed() {
            let mut totals = slot.totals.of_one_group();
            for row in counted(group, arguments) {
                totals.add_values(arguments.values(row.columns), row.weight);
            }
            totals.save(0, out);
        } else if slot.call.function.family() == Family::Percentile {
            let mut fraction = Vec::new();
            if let Some(row) = counted(group, arguments).next() {
                arguments.write_fraction(row.columns, &mut fraction);
            }
            write_bytes(out, &fraction);
        }
    }
}

fn counted<'a>(
    group: &[Member<'a>],
    arguments: &RowArguments,
) -> impl Iterator<Item = &'a Row<'a>> {
    group.iter().map(|(_, row)| *row).filter(|row| arguments.counts(row.columns))
}
