//! `Nearest`: for each query, the items whose vectors are nearest to its own. It is exact.
//!
//! Delta rule: a new item displaces a query's worst neighbour if it is nearer. A query that is new,
//! or has lost a neighbour, is measured against all items.
//! State: the items, the queries, and each query's neighbours. No other pair is kept.
//! Cost: a distance for each query and changed item, and one for each item and query that is rerun.

use std::collections::BTreeMap;

use arrow::array::AsArray;
use freshet_expr::aggregate::state::{read_bytes, read_int, write_bytes, write_int};
use freshet_storage::{Entry, Run, Weight};
use freshet_types::key::Order;
use freshet_types::{Error, Result, Type, Value, row};
use hashbrown::HashSet;

use super::{Input, Operate, Outbox, State, Writes};
use crate::{Cursor, plan};

/// Items and queries, under their keys, their side and their own columns. A row is the vector, which
/// is empty for NULL, and those columns.
const ROWS: usize = 0;
/// Under each query's key in [`ROWS`], its [`Neighbours`].
const NEIGHBOURS: usize = 1;
const ITEM: u8 = 0;
const QUERY: u8 = 1;

pub struct Nearest {
    pub plan: plan::Nearest,
    pub types: Vec<Type>,
}

/// Sorts as `ORDER BY` does: numbers, NaN, then NULL.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Distance(i64);

impl Distance {
    const NULL: Self = Self(i64::MAX);

    fn new(distance: f64) -> Self {
        let distance = if distance.is_nan() { f64::NAN.abs() } else { distance + 0.0 };
        Self(Self::flipped(distance.to_bits() as i64))
    }

    fn flipped(bits: i64) -> i64 {
        bits ^ ((bits >> 63) & i64::MAX)
    }
}

/// An item's distance, key, columns and vector.
type Place<'a> = (Distance, &'a [u8], &'a [u8], &'a [u8]);

#[derive(Clone, Default, PartialEq)]
struct Neighbours<'a> {
    nearest: BTreeMap<Place<'a>, Weight>,
    /// Of an item that cannot be measured, the vector.
    misfit: Option<&'a [u8]>,
}

impl<'a> Neighbours<'a> {
    fn read(mut bytes: &'a [u8]) -> Self {
        let misfit = Some(read_bytes(&mut bytes)).filter(|vector| !vector.is_empty());
        let mut nearest = BTreeMap::new();
        while !bytes.is_empty() {
            let distance = Distance(read_int(&mut bytes));
            let [key, cells, vector] = [(); 3].map(|()| read_bytes(&mut bytes));
            nearest.insert((distance, key, cells, vector), read_int(&mut bytes));
        }
        Self { nearest, misfit }
    }

    fn bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        write_bytes(&mut bytes, self.misfit.unwrap_or_default());
        for ((distance, key, cells, vector), copies) in &self.nearest {
            write_int(&mut bytes, distance.0);
            [key, cells, vector].iter().for_each(|part| write_bytes(&mut bytes, part));
            write_int(&mut bytes, *copies);
        }
        bytes
    }

    fn offer(&mut self, query: &[u8], items: &[Entry<'a>], plan: &plan::Nearest) {
        let mut held: Weight = self.nearest.values().sum();
        for item in items {
            let (vector, cells) = split(item.row);
            let distance = match plan.metric.distance(query, vector) {
                _ if query.is_empty() || vector.is_empty() => Distance::NULL,
                Ok(distance) => Distance::new(distance),
                Err(_) => {
                    self.misfit = Some(self.misfit.map_or(vector, |other| other.min(vector)));
                    continue;
                }
            };
            let place = (distance, item.key, cells, vector);
            if held < plan.limit
                || self.nearest.last_key_value().is_some_and(|(worst, _)| place < *worst)
            {
                *self.nearest.entry(place).or_default() += item.weight;
                held += item.weight;
            }
            while held > plan.limit
                && let Some(mut worst) = self.nearest.last_entry()
            {
                let surplus = (held - plan.limit).min(*worst.get());
                held -= surplus;
                *worst.get_mut() -= surplus;
                if *worst.get() == 0 {
                    worst.remove();
                }
            }
        }
    }
}

fn split(mut row: &[u8]) -> (&[u8], &[u8]) {
    (read_bytes(&mut row), row)
}

impl Operate for Nearest {
    fn private_indexes(&self) -> usize {
        2
    }

    fn gather(&self, input: Input, outbox: &mut Outbox) -> Result<()> {
        let plan::Nearest { keys, query_columns, .. } = self.plan;
        let first = 2 + keys;
        let sides = [first + query_columns..self.types.len(), first..first + query_columns];
        input.for_each(outbox, |delta, outbox| {
            let encode = |columns: std::ops::Range<usize>| {
                delta.keys(columns.map(|at| (at, Order::ASC)), &self.types)
            };
            let (groups, own) = (encode(2..first), sides.clone().map(encode));
            let cells =
                sides.clone().map(|side| row::encode(&delta.batch.columns[side], delta.len()));
            let columns = &delta.batch.columns;
            for (at, vector) in columns[1].as_binary::<i64>().iter().enumerate() {
                let (side, group) = (columns[0].as_boolean().value(at), groups.get(at));
                let (mut key, mut row) = (Vec::new(), Vec::new());
                write_bytes(&mut key, group);
                key.push(if side { QUERY } else { ITEM });
                key.extend_from_slice(own[usize::from(side)].get(at));
                write_bytes(&mut row, vector.unwrap_or_default());
                row.extend_from_slice(cells[usize::from(side)].get(at));
                outbox.push(group, &key, &row, delta.weights[at]);
            }
            Ok(())
        })
    }

    fn apply(&self, gathered: Run, state: &State, writes: &mut Writes) -> Result<()> {
        let mut start = 0;
        while start < gathered.len() {
            let key = gathered.key(start);
            let group = &key[..key.len() - split(key).1.len()];
            self.apply_group(group, &gathered, state, writes);
            start = gathered.skip_while(start, |key| key.starts_with(group));
        }
        writes.private[ROWS].push_run(gathered);
        Ok(())
    }
}

impl Nearest {
    fn apply_group<'a>(
        &self,
        group: &[u8],
        gathered: &'a Run,
        state: &State<'a>,
        writes: &mut Writes,
    ) {
        let changed = |prefix: &[u8]| {
            let start = gathered.seek(prefix);
            (gathered, start..gathered.skip_while(start, |key| key.starts_with(prefix)))
        };
        let present = |prefix: &[u8]| -> Vec<Entry<'a>> {
            let held = state.private(ROWS).prefix(prefix);
            let both = Cursor::new(held.parts().iter().cloned().chain([changed(prefix)]));
            both.filter(|entry| entry.weight > 0).collect()
        };
        let [items, queries] = [ITEM, QUERY].map(|side| [group, &[side]].concat());
        let (added, removed): (Vec<_>, Vec<_>) =
            Cursor::new([changed(&items)]).partition(|item| item.weight > 0);
        let removed: HashSet<_> = removed.iter().map(|item| (item.key, split(item.row))).collect();

        let mut asked: BTreeMap<_, _> = Cursor::new([changed(&queries)])
            .map(|query| ((query.key, query.row), query.weight))
            .collect();
        if !added.is_empty() || !removed.is_empty() {
            state
                .private(ROWS)
                .prefix(&queries)
                .for_each(|query| _ = asked.entry((query.key, query.row)).or_default());
        }
        let all_items = std::cell::OnceCell::new();
        for ((key, row), change) in asked {
            let (vector, cells) = split(row);
            // Equal keys may be spelled in several ways, and each is a query of its own.
            let name = [key, &xxhash_rust::xxh3::xxh3_128(row).to_be_bytes()].concat();
            let stored = state.private(NEIGHBOURS).get(&name).next().map(|entry| entry.row);
            let old = stored.map(Neighbours::read);
            let is_whole = |old: &&Neighbours| {
                removed.is_empty()
                    || old.misfit.is_none()
                        && old.nearest.keys().all(|(_, key, cells, vector)| {
                            !removed.contains(&(*key, (*vector, *cells)))
                        })
            };
            let new = (change > 0 || change == 0 && old.is_some()).then(|| {
                let kept = old.as_ref().filter(is_whole);
                let mut new = kept.cloned().unwrap_or_default();
                let offered =
                    if kept.is_some() { &added } else { all_items.get_or_init(|| present(&items)) };
                new.offer(vector, offered, &self.plan);
                new
            });
            if old != new {
                for (neighbours, sign) in [(&old, -1), (&new, 1)] {
                    neighbours
                        .iter()
                        .for_each(|it| self.emit(key, (vector, cells), it, sign, writes));
                }
                writes.private[NEIGHBOURS].replace(
                    &name,
                    stored,
                    new.map(|new| new.bytes()).as_deref(),
                );
            }
        }
    }

    fn emit(
        &self,
        key: &[u8],
        query: (&[u8], &[u8]),
        neighbours: &Neighbours,
        sign: Weight,
        writes: &mut Writes,
    ) {
        let measure = |vector| self.plan.metric.distance(query.0, vector);
        let misfit: Option<Error> = neighbours.misfit.and_then(|vector| measure(vector).err());
        misfit.iter().for_each(|error| writes.errors.add(error, sign));
        for ((distance, _, cells, vector), copies) in &neighbours.nearest {
            let distance = measure(vector).ok().filter(|_| *distance != Distance::NULL);
            let mut row = [query.1, cells].concat();
            row::write_value(&distance.map_or(Value::Null, Value::Float), &Type::Float8, &mut row);
            writes.output.push(key, &row, sign * copies);
        }
    }
}
