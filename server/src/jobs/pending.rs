//! The rows that a source has written and not committed.
//!
//! A source is its table's only writer, so it needs no locks until it commits, and a long snapshot
//! keeps nobody from altering or dropping it.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashSet;
use freshet_connectors::Row;
use freshet_engine::{CHUNK_ROWS, Index, IndexId, Snapshot};
use freshet_sql::catalog::{Relation, RelationIndex};
use freshet_storage::{Run, RunBuilder, Weight};
use freshet_types::key::{self, Order};
use freshet_types::{Error, Result, SqlState, TimeZone, Type, Value, row, text};

const OPEN_ENTRIES: usize = 1 << 16;

/// Changes to one index.
#[derive(Default)]
struct Layer {
    closed: Index,
    open: RunBuilder,
    /// The hashes of the keys in `open`, which is sorted only when one of them is looked for.
    open_keys: HashSet<u64>,
}

impl Layer {
    fn hash(&self, key: &[u8]) -> u64 {
        self.open_keys.hasher().hash_one(key)
    }

    fn push(&mut self, key: &[u8], row: &[u8], weight: Weight, schema_version: u32) {
        if self.open.is_empty() {
            self.open = RunBuilder::new(schema_version);
        }
        self.open.push(key, row, weight);
        self.open_keys.insert(self.hash(key));
        if self.open.len() >= OPEN_ENTRIES {
            self.close();
        }
    }

    fn close(&mut self) {
        self.closed.push(Arc::new(std::mem::take(&mut self.open).finish().with_filter()));
        self.open_keys = HashSet::default();
    }

    /// An index in which the key has its present rows. If a node is down this unwinds, as it does on
    /// damage, since a connector would take an error for a fault of its row.
    fn over(&mut self, committed: &Index, key: &[u8]) -> Index {
        if self.open_keys.contains(&self.hash(key)) {
            self.close();
        }
        committed.fetch([key]).unwrap_or_else(|error| error.unwind()).stacked(&self.closed)
    }
}

pub(super) struct Pending {
    relation: Arc<Relation>,
    /// The position of each of the connector's columns, and of the origin if that is stored.
    columns: Vec<usize>,
    origin: Option<usize>,
    missing: Vec<Vec<u8>>,
    own: Layer,
    /// Where the table has a primary key, and its rows must be found by origin too.
    by_origin: Option<(RelationIndex, Layer)>,
    /// The last origin, and its key.
    last_origin: (Vec<u8>, Vec<u8>),
}

impl Pending {
    pub fn new(relation: Arc<Relation>) -> Self {
        let origin = relation.attributes.iter().position(|it| it.hidden && !it.dropped);
        let is_by_origin =
            |index: &&RelationIndex| origin.is_some_and(|at| index.key == [(at, Order::ASC)]);
        Self {
            columns: relation.visible().map(|(position, _)| position).collect(),
            origin,
            missing: relation.cells().iter().map(row::Cell::missing_bytes).collect(),
            own: Layer::default(),
            by_origin: relation.indexes[1..]
                .iter()
                .find(is_by_origin)
                .map(|index| (index.clone(), Layer::default())),
            last_origin: (Vec::new(), key_of(&[(&Value::Bytes(Vec::new()), &Type::Bytea)])),
            relation,
        }
    }

    /// Goes on under a new definition, unless that has rewritten the rows that were written over.
    pub fn redefine(&mut self, relation: Arc<Relation>) -> bool {
        let old = std::mem::replace(self, Self::new(relation));
        let is_kept = old.id() == self.id();
        let is_whole = is_kept || old.is_empty();
        if is_kept {
            (self.own, self.by_origin) = (old.own, old.by_origin);
        }
        is_whole
    }

    pub fn id(&self) -> IndexId {
        self.relation.indexes[0].id
    }

    pub fn is_empty(&self) -> bool {
        self.own.open.is_empty() && self.own.closed.is_empty()
    }

    fn is_keyed(&self) -> bool {
        self.relation.indexes[0].primary
    }

    fn origin_key(&mut self, origin: &[u8]) -> Vec<u8> {
        if self.last_origin.0 != origin {
            self.last_origin =
                (origin.to_vec(), key_of(&[(&Value::Bytes(origin.to_vec()), &Type::Bytea)]));
        }
        self.last_origin.1.clone()
    }

    fn key_values<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = (usize, &'a Value)> {
        self.relation.indexes[0].key.iter().map(|(position, _)| {
            (
                *position,
                row.values[self.columns.partition_point(|at| at < position)]
                    .as_ref()
                    .unwrap_or(&Value::Null),
            )
        })
    }

    fn key(&mut self, row: &Row) -> Vec<u8> {
        if !self.is_keyed() {
            return self.origin_key(&row.origin);
        }
        let parts = self
            .key_values(row)
            .map(|(position, value)| (value, &self.relation.attributes[position].ty));
        key_of(&parts.collect::<Vec<_>>())
    }

    /// A value that the row leaves out is taken from `old`.
    fn encode(&self, new: &Row, old: Option<&[u8]>) -> Result<Vec<u8>> {
        let (mut bytes, mut values) = (Vec::with_capacity(128), new.values.iter());
        for (position, attribute) in self.relation.attributes.iter().enumerate() {
            let start = bytes.len();
            match (!attribute.hidden).then(|| values.next()).flatten() {
                _ if Some(position) == self.origin => {
                    row::write_value(&Value::Bytes(new.origin.clone()), &Type::Bytea, &mut bytes)
                }
                None => bytes.push(row::NULL),
                Some(Some(value)) => row::write_value(value, &attribute.ty, &mut bytes),
                Some(None) => {
                    let message = format!(
                        "column \"{}\" is said to be unchanged, but the source has no earlier row",
                        attribute.name
                    );
                    let old = old.ok_or_else(|| Error::new(SqlState::DATA_EXCEPTION, message))?;
                    bytes.extend_from_slice(
                        row::cells(old).nth(position).unwrap_or(&self.missing[position]),
                    );
                }
            }
            if attribute.not_null && bytes[start..] == [row::NULL] {
                let message =
                    format!("column \"{}\" has no value, and is NOT NULL", attribute.name);
                return Err(Error::new(SqlState::NOT_NULL_VIOLATION, message));
            }
        }
        bytes.truncate(row::trimmed(&bytes, &self.missing).len());
        Ok(bytes)
    }

    fn push(&mut self, key: &[u8], row: &[u8], weight: Weight) {
        let version = self.relation.schema_version;
        self.own.push(key, row, weight, version);
        if let Some(position) = self.origin.filter(|_| self.by_origin.is_some()) {
            let origin = Value::get(&row::decode(&[row], &[self.relation.cell(position)])[0], 0);
            let key = self.origin_key(origin.as_bytes().unwrap_or_default());
            if let Some((index, layer)) = &mut self.by_origin {
                let narrow = index.entries_of(&self.relation, &[row]);
                layer.push(&key, narrow.as_ref().map_or(row, |it| it.get(0)), weight, version);
            }
        }
    }

    pub fn replace(
        &mut self,
        committed: &Snapshot,
        old: Option<&Row>,
        new: Option<Row>,
    ) -> Result<()> {
        let (committed, mut removed) = (committed.index(self.id()), None);
        if let Some(old) = old {
            let key = self.key(old);
            // Many rows can share an origin, so one that is given whole is found whole.
            let whole = (!self.is_keyed() && old.values.iter().all(Option::is_some))
                .then(|| self.encode(old, None).ok());
            let present = self.own.over(committed, &key);
            let found = present.get(&key).find(|entry| {
                whole.as_ref().is_none_or(|whole| whole.as_deref() == Some(entry.row))
            });
            removed = found.map(|entry| entry.row.to_vec());
            removed.iter().for_each(|row| self.push(&key, row, -1));
        }
        let Some(new) = new else { return Ok(()) };
        let (row, key) = (self.encode(&new, removed.as_deref())?, self.key(&new));
        if self.is_keyed() && self.own.over(committed, &key).get(&key).next().is_some() {
            let show = |(position, value): (usize, &Value)| {
                let attribute = &self.relation.attributes[position];
                format!(
                    "{} = {}",
                    attribute.name,
                    text::format(value, &attribute.ty, &TimeZone::utc())
                )
            };
            let key: Vec<_> = self.key_values(&new).map(show).collect();
            return Err(Error::new(
                SqlState::UNIQUE_VIOLATION,
                format!("another row has the key {}", key.join(", ")),
            ));
        }
        self.push(&key, &row, 1);
        Ok(())
    }

    pub fn find(&mut self, committed: &Snapshot, like: &Row) -> Option<Row> {
        let key = self.key(like);
        let present = self.own.over(committed.index(self.id()), &key);
        let cells: Vec<_> = self.columns.iter().map(|at| self.relation.cell(*at)).collect();
        let columns = row::decode(&[present.get(&key).next()?.row], &cells);
        let values = columns.iter().map(|column| Some(Value::get(column, 0))).collect();
        Some(Row { origin: like.origin.clone(), values })
    }

    pub fn clear(&mut self, committed: &Snapshot, origin: Option<&[u8]>) -> Result<()> {
        let Some(key) = origin.map(|origin| self.origin_key(origin)) else {
            let others = self.by_origin.iter_mut().map(|(index, layer)| (index.id, layer));
            for (id, layer) in others.chain([(self.relation.indexes[0].id, &mut self.own)]) {
                *layer =
                    Layer { closed: committed.index(id).whole()?.negated(), ..Layer::default() };
            }
            return Ok(());
        };
        let Some((index, layer)) = &mut self.by_origin else {
            let present = self.own.over(committed.index(self.id()), &key);
            present.get(&key).for_each(|entry| self.push(&key, entry.row, -entry.weight));
            return Ok(());
        };
        let present = layer.over(committed.index(index.id), &key);
        for entries in
            present.get(&key).map(|entry| entry.row).collect::<Vec<_>>().chunks(CHUNK_ROWS)
        {
            let keys = self.relation.own_keys(entries);
            let rows = committed.index(self.id()).fetch(keys.iter())?;
            for key in keys.iter() {
                let present = self.own.over(&rows, key);
                self.push(key, present.row(key)?, -1);
            }
        }
        Ok(())
    }

    /// What does not cancel.
    pub fn take(&mut self) -> Option<Arc<Run>> {
        self.by_origin.iter_mut().for_each(|(_, layer)| *layer = Layer::default());
        self.own.close();
        let run = match std::mem::take(&mut self.own).closed.runs() {
            [only] => only.clone(),
            runs => Arc::new(Run::merge(runs.iter().map(Arc::as_ref)).with_filter()),
        };
        (!run.is_empty()).then_some(run)
    }
}

fn key_of(parts: &[(&Value, &Type)]) -> Vec<u8> {
    let columns: Vec<_> =
        parts.iter().map(|(value, ty)| Value::collect(ty, [Value::clone(value)])).collect();
    let parts: Vec<_> =
        columns.iter().zip(parts).map(|(column, (_, ty))| (column, *ty, Order::ASC)).collect();
    key::encode(&parts, 1).get(0).to_vec()
}
