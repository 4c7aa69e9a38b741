//! Reads the files that a sink wrote, and writes the events that take theirs back.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch, RecordBatchReader, StringArray, UInt64Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::Int64Type;
use freshet_types::{Error, Result};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use crate::formats::output;
use crate::malformed;
use crate::sink::{event_id, event_json};

/// The positions of `_commit` and `_diff` among a file's columns.
const COMMIT: usize = 1;
const DIFF: usize = 2;
const BATCH_ROWS: usize = 8192;

pub struct Written {
    pub number: u64,
    pub stream: String,
    pub format: &'static str,
    pub path: PathBuf,
}

/// An event of a CSV or JSON file. Its row stays as it was written.
struct Line {
    commit: u64,
    diff: i64,
    row: String,
}

impl Written {
    /// The commit of each event.
    pub fn commits(&self) -> Result<Vec<u64>> {
        if self.format == "parquet" {
            let batch = self.batch()?;
            return Ok(self.integers(&batch, COMMIT)?.iter().map(|it| *it as u64).collect());
        }
        Ok(self.lines()?.1.iter().map(|line| line.commit).collect())
    }

    fn unreadable(&self, cause: impl Display) -> Error {
        malformed(format!("cannot check what the sink wrote to {}: {cause}", self.path.display()))
            .with_hint("Empty the folder, and create the sink anew.")
    }

    /// The header, if the format has one, and the events.
    fn lines(&self) -> Result<(String, Vec<Line>)> {
        let text = fs::read_to_string(&self.path)?;
        let (is_csv, mut is_quoted) = (self.format == "csv", false);
        let mut records = text.split_terminator(|c| {
            is_quoted ^= is_csv && c == '"';
            c == '\n' && !is_quoted
        });
        let mut header = String::new();
        if is_csv {
            header = format!("{}\n", records.next().unwrap_or_default());
        }
        let lines = records.map(if is_csv { csv_line } else { json_line });
        let lines = lines.collect::<Option<_>>();
        Ok((header, lines.ok_or_else(|| self.unreadable("a line is not an event"))?))
    }

    fn batch(&self) -> Result<RecordBatch> {
        let reader = ParquetRecordBatchReader::try_new(File::open(&self.path)?, BATCH_ROWS);
        let reader = reader.map_err(|cause| self.unreadable(cause))?;
        let schema = reader.schema();
        let batches = reader.collect::<Result<Vec<_>, _>>();
        batches
            .and_then(|all| concat_batches(&schema, &all))
            .map_err(|cause| self.unreadable(cause))
    }

    fn integers<'a>(&self, batch: &'a RecordBatch, column: usize) -> Result<&'a [i64]> {
        let column = batch.columns().get(column).and_then(|it| it.as_primitive_opt::<Int64Type>());
        Ok(column.ok_or_else(|| self.unreadable("its rows are not events"))?.values())
    }
}

fn csv_line(record: &str) -> Option<Line> {
    let mut fields = record.splitn(4, ',').skip(1);
    let (commit, diff) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    Some(Line { commit, diff, row: fields.next().map(|row| format!(",{row}")).unwrap_or_default() })
}

fn json_line(record: &str) -> Option<Line> {
    let (commit, rest) = record.split_once(r#","commit":"#)?.1.split_once(r#","diff":"#)?;
    let (diff, row) = rest.strip_suffix('}')?.split_once(r#","row":"#)?;
    Some(Line { commit: commit.parse().ok()?, diff: diff.parse().ok()?, row: row.to_owned() })
}

/// Writes the opposite of each event that is `lost`, the last first, as events of one commit. Each
/// file comes with the number of its first events that are not lost, and the latest file is first.
pub fn write(
    lost: &[(&Written, usize)],
    stream: &str,
    commit: u64,
    out: &mut (dyn Write + Send),
) -> Result<()> {
    let format = lost[0].0.format;
    if let Some((other, _)) = lost.iter().find(|(file, _)| file.format != format) {
        return Err(other.unreadable("it must be taken back with files of another format"));
    }
    let mut ids = (0..).map(|number| event_id(stream, (commit, number)));
    if format == "parquet" {
        let batches = lost.iter().map(|(file, kept)| {
            let batch = file.batch()?;
            let order =
                UInt64Array::from_iter_values((*kept as u64..batch.num_rows() as u64).rev());
            let batch = take_record_batch(&batch, &order)?;
            let diffs = file.integers(&batch, DIFF)?.iter().map(|diff| -diff);
            let (mut columns, rows) = (batch.columns().to_vec(), batch.num_rows());
            columns[0] = Arc::new(StringArray::from(ids.by_ref().take(rows).collect::<Vec<_>>()));
            columns[COMMIT] = Arc::new(Int64Array::from_value(commit as i64, rows));
            columns[DIFF] = Arc::new(Int64Array::from_iter_values(diffs));
            Ok(RecordBatch::try_new(batch.schema(), columns)?)
        });
        return output::parquet_batches(batches, out);
    }
    for (at, (file, kept)) in lost.iter().enumerate() {
        let (header, lines) = file.lines()?;
        if at == 0 {
            write!(out, "{header}")?;
        }
        for (Line { diff, row, .. }, id) in lines.iter().skip(*kept).rev().zip(&mut ids) {
            if format == "csv" {
                writeln!(out, "{id},{commit},{}{row}", -diff)?;
            } else {
                writeln!(out, "{}", event_json(&id, commit, -diff, row))?;
            }
        }
    }
    Ok(())
}
