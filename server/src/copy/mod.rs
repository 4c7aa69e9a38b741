//! The formats of `COPY`: text, CSV and binary. Nothing here knows of sockets or transactions.

mod binary;
mod delimited;
mod fields;
mod header;
mod hints;
mod lines;
mod transcode;
mod writer;

use freshet_engine::Workers;
use freshet_sql::statement::{CopyFormat, CopyOptions};
use freshet_types::{Batch, Error, Field, Result, SqlState, Style, TimeZone};

use binary::BinaryReader;
pub use binary::write_tuple;
use delimited::DelimitedReader;
use transcode::Transcoder;
pub use writer::Writer;

/// Input is gathered to this size before it is parsed, as some clients send a message per row.
const CHUNK_BYTES: usize = 2 << 20;
const MAX_ROW_BYTES: usize = 1 << 30;
/// A batch ends at whichever of these it reaches first.
const BATCH_ROWS: usize = 16 << 10;
const BATCH_BYTES: usize = 16 << 20;

/// Takes a batch, and the line on which each of its rows starts.
pub type Sink<'a> = dyn FnMut(Batch, &[u64]) -> Result<()> + 'a;

/// What a `COPY ... FROM` reads into, and how.
pub struct Target {
    pub table: String,
    pub fields: Vec<Field>,
    pub options: CopyOptions,
    pub zone: TimeZone,
    pub style: Style,
    pub workers: Workers,
}

impl Target {
    /// The start of an error's context.
    fn place(&self, line: u64) -> String {
        format!("COPY {}, line {line}", self.table)
    }
}

/// Turns bytes, cut anywhere, into batches.
pub struct Reader {
    format: Format,
    transcoder: Transcoder,
    pending: Vec<u8>,
    /// How large `pending` must be before it is parsed. It doubles while a row is incomplete, so
    /// that scanning a long row again and again takes linear time in all.
    threshold: usize,
}

enum Format {
    Delimited(Box<DelimitedReader>),
    Binary(Box<BinaryReader>),
}

impl Reader {
    pub fn new(target: Target) -> Self {
        let transcoder = match target.options.format {
            CopyFormat::Binary => Transcoder::Unchanged,
            _ => Transcoder::Undecided(target.options.encoding, Vec::new()),
        };
        let format = match target.options.format {
            CopyFormat::Binary => Format::Binary(Box::new(BinaryReader::new(target))),
            _ => Format::Delimited(Box::new(DelimitedReader::new(target))),
        };
        Self { format, transcoder, pending: Vec::new(), threshold: CHUNK_BYTES }
    }

    pub fn push(&mut self, data: &[u8], sink: &mut Sink) -> Result<()> {
        self.pending.extend_from_slice(&self.transcoder.push(data, false)?);
        if self.pending.len() < self.threshold {
            return Ok(());
        }
        let used = match &mut self.format {
            Format::Delimited(reader) => reader.read(&self.pending, false, sink)?,
            Format::Binary(reader) => reader.read(&self.pending, false, sink)?,
        };
        self.pending.drain(..used);
        if self.pending.len() > MAX_ROW_BYTES {
            let message = format!("a row of COPY data is longer than {MAX_ROW_BYTES} bytes");
            return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
        }
        self.threshold = (2 * self.pending.len()).clamp(CHUNK_BYTES, MAX_ROW_BYTES + 1);
        Ok(())
    }

    /// Reads the rest. Returns warnings about input that may not mean what its sender thinks.
    pub fn finish(mut self, sink: &mut Sink) -> Result<Vec<Error>> {
        self.pending.extend_from_slice(&self.transcoder.push(&[], true)?);
        match self.format {
            Format::Delimited(mut reader) => {
                reader.read(&self.pending, true, sink)?;
                Ok(reader.into_warnings())
            }
            Format::Binary(mut reader) => {
                reader.read(&self.pending, true, sink).map(|_| Vec::new())
            }
        }
    }
}

/// Checks text from a client: it must be UTF-8, without zero bytes.
pub fn utf8(bytes: &[u8]) -> Result<&str> {
    let bad = match (str::from_utf8(bytes), memchr::memchr(0, bytes)) {
        (Ok(text), None) => return Ok(text),
        (Err(error), _) => bytes[error.valid_up_to()],
        (Ok(_), Some(_)) => 0,
    };
    let message = format!("invalid byte sequence for encoding \"UTF8\": {bad:#04x}");
    Err(Error::new(SqlState::CHARACTER_NOT_IN_REPERTOIRE, message))
}

fn bad_format(message: impl Into<String>) -> Error {
    Error::new(SqlState::BAD_COPY_FILE_FORMAT, message)
}
