//! The log: one line for each event, as text or as JSON, whatever its fields hold.

use std::fmt::{self, Debug};
use std::io;

use serde_json::Value as Json;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn start(format: Format) {
    // What goes wrong in a library is logged by its caller, without secrets.
    let own = Targets::new().with_target("freshet", Level::INFO);
    tracing_subscriber::fmt()
        .event_format(format)
        .with_writer(io::stderr)
        .finish()
        .with(own)
        .init();
}

impl<S, N> FormatEvent<S, N> for Format
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, _: &FmtContext<S, N>, mut line: Writer, event: &Event) -> fmt::Result {
        let (mut time, mut fields) = (String::new(), Fields::default());
        SystemTime.format_time(&mut Writer::new(&mut time))?;
        event.record(&mut fields);
        let (level, Fields { message, others }) = (event.metadata().level(), fields);
        match self {
            Self::Text => {
                write!(line, "{time} {level:>5} ")?;
                message.chars().try_for_each(|it| match it.is_control() {
                    true => write!(line, "{}", it.escape_default()),
                    false => line.write_char(it),
                })?;
                others.iter().try_for_each(|(name, value)| match value {
                    Json::String(text) => write!(line, " {name}={text:?}"),
                    _ => write!(line, " {name}={value}"),
                })?;
                writeln!(line)
            }
            Self::Json => {
                let message = Json::from(message);
                write!(line, r#"{{"time":"{time}","level":"{level}","message":{message}"#)?;
                others.iter().try_for_each(|(name, value)| write!(line, r#","{name}":{value}"#))?;
                writeln!(line, "}}")
            }
        }
    }
}

#[derive(Default)]
struct Fields {
    message: String,
    others: Vec<(&'static str, Json)>,
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        match field.name() {
            "message" => self.message = format!("{value:?}"),
            name => self.others.push((name, format!("{value:?}").into())),
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.others.push((field.name(), value.into()));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.others.push((field.name(), value.into()));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.others.push((field.name(), value.into()));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.others.push((field.name(), value.into()));
    }
}
