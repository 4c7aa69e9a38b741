//! Whether a relation's rows are fit for a sink: no key is repeated, and the sink refuses no row.
//!
//! State: a count for each of the relation's keys, unless its primary key makes them unique.
//! Cost: one lookup per change.

use foldhash::HashMap;
use freshet_connectors::{Outlet, Sink};
use freshet_engine::Delta;
use freshet_types::key::Order;
use freshet_types::{Error, Field, SqlState, TimeZone, Type, Value, text};

pub(super) struct Fitness {
    fields: Vec<Field>,
    /// The sink's key, if it has to be checked.
    key: Vec<usize>,
    counts: HashMap<Box<[u8]>, i64>,
    /// The keys that several rows have, each with its values as text.
    repeated: HashMap<Box<[u8]>, String>,
    /// The weight that each refused row has gained since the last commit that was fit.
    refused: HashMap<Box<[u8]>, (i64, Error)>,
}

impl Fitness {
    pub fn new(outlet: &Outlet, sink: &dyn Sink) -> Self {
        let is_unique =
            !outlet.key.is_empty() && outlet.key.iter().all(|at| sink.key().contains(at));
        Self {
            fields: outlet.fields.clone(),
            key: if is_unique { Vec::new() } else { sink.key().to_vec() },
            counts: HashMap::default(),
            repeated: HashMap::default(),
            refused: HashMap::default(),
        }
    }

    pub fn counts_keys(&self) -> bool {
        !self.key.is_empty()
    }

    pub fn count_keys(&mut self, delta: &Delta) {
        if !self.counts_keys() {
            return;
        }
        let types: Vec<Type> = self.fields.iter().map(|field| field.ty.clone()).collect();
        let keys = delta.keys(self.key.iter().map(|at| (*at, Order::ASC)), &types);
        for (row, weight) in delta.weights.iter().enumerate() {
            let key = keys.get(row);
            let count = self.counts.entry(key.into()).or_default();
            *count += weight;
            match *count {
                2.. => _ = self.repeated.insert(key.into(), self.describe(delta, row)),
                count => {
                    self.repeated.remove(key);
                    if count == 0 {
                        self.counts.remove(key);
                    }
                }
            }
        }
    }

    /// Takes in changes that are to be sent.
    pub fn add(&mut self, delta: &Delta, sink: &dyn Sink) {
        self.count_keys(delta);
        for (row, error) in sink.refusals(&delta.batch) {
            let contents: Box<[u8]> = delta.slice(row, 1).rows().get(0).into();
            let (weight, _) = self.refused.entry(contents.clone()).or_insert((0, error));
            *weight += delta.weights[row];
            if *weight == 0 {
                self.refused.remove(&contents);
            }
        }
    }

    /// Says why the changes so far cannot be sent, or else lets them go.
    pub fn end_commit(&mut self) -> Option<Error> {
        if let Some(key) = self.repeated.values().next() {
            let message = format!("the sink's key is not unique: several rows have {key}");
            return Some(
                Error::new(SqlState::UNIQUE_VIOLATION, message)
                    .with_hint("The sink goes on once each key has one row."),
            );
        }
        if let Some((_, error)) = self.refused.values().find(|(weight, _)| *weight > 0) {
            return Some(error.clone());
        }
        self.refused.clear();
        None
    }

    fn describe(&self, delta: &Delta, row: usize) -> String {
        let (mut names, mut values) = (Vec::new(), Vec::new());
        for at in &self.key {
            let Field { name, ty } = &self.fields[*at];
            names.push(name.as_str());
            values.push(match Value::get(&delta.batch.columns[*at], row) {
                Value::Null => "null".to_owned(),
                value => text::format(&value, ty, &TimeZone::utc()),
            });
        }
        format!("({})=({})", names.join(", "), values.join(", "))
    }
}
