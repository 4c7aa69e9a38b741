//! The changes that a watermark has turned away: one more index of their table. This is a stored format.
//!
//! A key is the number of a commit and the change's ordinal within it, each in eight bytes with the
//! highest first. A row has five cells: the commit's time, the row's own time, the watermark, the
//! change's weight, and the row as the text of a JSON object. So it depends on no version of the table.

use freshet_sql::catalog::Relation;
use freshet_storage::{Entry, Run, RunBuilder};
use freshet_types::{Field, TimeZone, Type, Value, json, row};

use super::Moment;

const TIME: Type = Type::TimestampTz(None);

/// The commit in which changes come too late.
pub struct Arrival<'a> {
    pub moment: Moment,
    /// How many it has kept so far, for all tables.
    pub entries: &'a mut u64,
}

impl Arrival<'_> {
    /// What adds these changes of a table to its late rows.
    pub fn keep(&mut self, table: &Relation, watermark: i64, changes: &[Entry]) -> Run {
        let rows: Vec<&[u8]> = changes.iter().map(|change| change.row).collect();
        let columns = row::decode(&rows, &table.cells());
        let fields = table.visible().map(|(_, it)| Field::new(&it.name, it.ty.clone()));
        let record = Type::Record(fields.collect());
        let times = &columns[table.timing.watermark.expect("it has turned rows away").column];
        let (mut run, mut cells) = (RunBuilder::new(0), Vec::new());
        for (at, change) in changes.iter().enumerate() {
            let values = table.visible().map(|(position, _)| Value::get(&columns[position], at));
            let data = json::to_json(&Value::List(values.collect()), &record, &TimeZone::utc());
            cells.clear();
            row::write_value(&Value::Int(self.moment.time), &TIME, &mut cells);
            row::write_value(&Value::get(times, at), &TIME, &mut cells);
            row::write_value(&Value::Int(watermark), &TIME, &mut cells);
            row::write_value(&Value::Int(change.weight), &Type::Int8, &mut cells);
            row::write_value(&Value::Text(data), &Type::Json, &mut cells);
            *self.entries += 1;
            run.push(&key([self.moment.commit, *self.entries]), &cells, 1);
        }
        run.finish()
    }
}

/// The same changes, as those of another commit.
pub(crate) fn renumbered(run: &Run, commit: u64) -> Run {
    let mut renumbered = RunBuilder::new(0);
    for entry in run.iter() {
        // A transaction may also delete earlier late rows.
        let [old, ordinal] = split_key(entry.key);
        let commit = if entry.weight > 0 { commit } else { old };
        renumbered.push(&key([commit, ordinal]), entry.row, entry.weight);
    }
    renumbered.finish()
}

/// The key of a commit and an ordinal.
pub fn key(parts: [u64; 2]) -> Vec<u8> {
    parts.map(u64::to_be_bytes).concat()
}

pub fn split_key(key: &[u8]) -> [u64; 2] {
    let (parts, _) = key.as_chunks();
    [parts[0], parts[1]].map(u64::from_be_bytes)
}
