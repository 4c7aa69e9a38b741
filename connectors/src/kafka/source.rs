//! `connector = 'kafka'`: each partition's next offset is committed with the rows.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use freshet_types::{Error, Result, SqlState};

use super::broker::{self, Address, Message, Reader};
use super::debezium::{self, Encodings, Event};
use super::registry::{self, Registry, Shape, plain_json};
use crate::options::invalid;
use crate::record::spelling::{self, Spelling};
use crate::record::survey::Survey;
use crate::record::{Cell, Json, Mapper, members};
use crate::source::origin_of;
use crate::{Description, Field, Host, Options, Row, Source, Table, malformed, unfit};

const POSITION: &str = "offsets";
const TICK: Duration = Duration::from_millis(250);
/// How often to look for new partitions. It also shows whether the brokers still answer.
const DISCOVERY: Duration = Duration::from_secs(5);
/// How long to wait for records to infer columns from.
const SAMPLING: Duration = Duration::from_secs(10);

pub struct Topic {
    address: Address,
    options: Options,
    format: &'static str,
    envelope: &'static str,
    starts_at_end: bool,
    spelling: Spelling,
}

/// What a schema says of the rows that were written with it.
#[derive(Default)]
struct Layout {
    fields: Option<Vec<Field>>,
    encodings: Encodings,
}

/// A key or a value, decoded.
struct Datum {
    json: Json,
    /// `None` if it came with no schema.
    layout: Option<Rc<Layout>>,
}

enum Change {
    /// `before` is where else the key may be found.
    Put {
        row: Datum,
        before: Json,
    },
    Delete {
        before: Option<Datum>,
    },
    Truncate,
    Nothing,
}

struct Decoder<'a> {
    topic: &'a Topic,
    registry: Option<Registry>,
    shapes: Vec<(Shape, Rc<Layout>)>,
    /// The schema that the last JSON record brought along, for values and for keys.
    inline: [Option<(Json, Rc<Layout>)>; 2],
}

impl Topic {
    pub fn new(options: &Options) -> Result<Self> {
        options.allow(&[
            broker::OPTIONS,
            registry::OPTIONS,
            spelling::OPTIONS,
            &["envelope", "format", "start"],
        ])?;
        let format =
            options.optional_choice("format", &["json", "avro", "protobuf"])?.unwrap_or("json");
        if format != "json" && options.get("registry").is_none() {
            return Err(invalid(format!("the format {format} needs the option \"registry\"")));
        }
        Ok(Self {
            address: Address::new(options)?,
            options: options.clone(),
            format,
            envelope: options
                .optional_choice("envelope", &["append", "upsert", "debezium"])?
                .unwrap_or("append"),
            starts_at_end: options.optional_choice("start", &["earliest", "latest"])?
                == Some("latest"),
            spelling: Spelling::new(options)?,
        })
    }

    /// Adds new partitions to the offsets, and fails if records that were not read have gone.
    fn discover(&self, reader: &Reader, offsets: &mut BTreeMap<i32, i64>) -> Result<bool> {
        let (known, skips) = (offsets.len(), self.starts_at_end && offsets.is_empty());
        for (partition, (first, end)) in reader.extents()? {
            let next = *offsets.entry(partition).or_insert(if skips { end } else { first });
            if !(first..=end).contains(&next) {
                let message = format!(
                    "partition {partition} has offsets {first} to {end}, and the source is at {next}"
                );
                return Err(unfit(message).with_hint(
                    "Records have expired, or the topic is a new one. Create the source anew.",
                ));
            }
        }
        Ok(offsets.len() > known)
    }
}

impl<'a> Decoder<'a> {
    fn new(topic: &'a Topic) -> Result<Self> {
        let registry =
            topic.options.get("registry").map(|_| Registry::new(&topic.options)).transpose()?;
        Ok(Self { topic, registry, shapes: Vec::new(), inline: [None, None] })
    }

    fn is_debezium(&self) -> bool {
        self.topic.envelope == "debezium"
    }

    fn layout(&mut self, shape: Shape, is_key: bool) -> Result<Rc<Layout>> {
        if !is_key && shape.format() != self.topic.format {
            return Err(malformed(format!(
                "the schema is {}, and the option format says {}",
                shape.format(),
                self.topic.format
            )));
        }
        if let Some((_, layout)) = self.shapes.iter().find(|(other, _)| !is_key && *other == shape)
        {
            return Ok(layout.clone());
        }
        let encodings = if self.is_debezium() {
            Encodings::of_registry(&shape.schema.json)
        } else {
            Encodings::default()
        };
        let mut fields =
            if is_key { None } else { shape.fields(self.is_debezium().then_some("after"))? };
        fields.iter_mut().for_each(|fields| encodings.retype(fields));
        let layout = Rc::new(Layout { fields, encodings });
        self.shapes.extend((!is_key).then(|| (shape, layout.clone())));
        Ok(layout)
    }

    fn datum(&mut self, message: &Message, bytes: &[u8], is_key: bool) -> Result<Datum> {
        let name = if is_key { "__key_schema_id" } else { "__value_schema_id" };
        let header = message
            .headers
            .iter()
            .rfind(|(other, _)| other == name)
            .and_then(|(_, value)| value.as_deref());
        let framed =
            self.registry.as_mut().map(|registry| registry.decode(header, bytes)).transpose();
        match framed.map(Option::flatten) {
            Ok(Some((shape, json))) => {
                return Ok(Datum { json, layout: Some(self.layout(shape, is_key)?) });
            }
            // A key need not be framed, and may begin with a zero all the same.
            Err(error) if !is_key || error.code() == SqlState::CONNECTION_FAILURE => {
                return Err(error);
            }
            _ => {}
        }
        let json = match plain_json(bytes) {
            Err(_) if is_key => str::from_utf8(bytes)
                .map_or_else(|_| crate::record::hex(bytes), str::to_owned)
                .into(),
            _ if !is_key && self.topic.format != "json" => {
                return Err(malformed("the record has no schema id"));
            }
            Err(error) if bytes.first() == Some(&0) => {
                return Err(
                    error.with_hint("It seems to have a schema id: set the option registry.")
                );
            }
            json => json?,
        };
        let (json, schema) = if self.is_debezium() { debezium::unwrap(json) } else { (json, None) };
        let last = &mut self.inline[usize::from(is_key)];
        let layout = schema.map(|schema| {
            last.take_if(|(known, _)| *known != schema);
            let (_, layout) = last.get_or_insert_with(|| {
                let encodings = Encodings::of_connect(&schema);
                (schema, Rc::new(Layout { fields: Some(encodings.fields()), encodings }))
            });
            layout.clone()
        });
        Ok(Datum { json, layout })
    }

    fn change(&mut self, message: &Message) -> Result<Change> {
        let value =
            message.value.as_deref().map(|bytes| self.datum(message, bytes, false)).transpose()?;
        Ok(match (value, self.topic.envelope) {
            (None, "append") => {
                return Err(malformed("the record is a tombstone")
                    .with_hint("Set the option envelope = 'upsert'."));
            }
            (None, _) | (Some(Datum { json: Json::Null, .. }), "debezium") => {
                Change::Delete { before: None }
            }
            (Some(Datum { json, layout }), "debezium") => match debezium::event(json)? {
                Event::Put { after, before } => {
                    Change::Put { row: Datum { json: after, layout }, before }
                }
                Event::Delete { before } => {
                    Change::Delete { before: Some(Datum { json: before, layout }) }
                }
                Event::Truncate => Change::Truncate,
                Event::Other => Change::Nothing,
            },
            (Some(row), _) => Change::Put { row, before: Json::Null },
        })
    }

    fn cells<'d>(
        &self,
        datum: &'d mut Datum,
        mapper: &mut Mapper,
    ) -> Result<Vec<(&'d str, Cell<'d>)>> {
        match &datum.layout {
            Some(layout) => layout.encodings.convert(&mut datum.json)?,
            None if self.is_debezium() => debezium::convert_by_columns(&mut datum.json, mapper)?,
            None => {}
        }
        let mut cells = members(&datum.json)?;
        for (_, cell) in cells.iter_mut().filter(|_| self.is_debezium()) {
            if matches!(cell, Cell::Json(json) if debezium::is_unavailable(json)) {
                *cell = Cell::Unchanged;
            }
        }
        Ok(cells)
    }

    /// The row that a message replaces or deletes, as far as its key says.
    fn addressed(&mut self, message: &Message, table: &Table, mapper: &mut Mapper) -> Result<Row> {
        let bytes = message.key.as_deref().ok_or_else(|| malformed("the record has no key"))?;
        let mut key = self.datum(message, bytes, true)?;
        let origin = origin_of([Some(key.json.to_string().as_bytes())]);
        match table.key[..] {
            [] => return mapper.key(origin, &[]),
            [only] if !key.json.is_object() => {
                key.json = [(table.columns[only].name.clone(), key.json)].into_iter().collect()
            }
            _ => {}
        }
        let cells = self.cells(&mut key, mapper)?;
        mapper.key(origin, &cells)
    }

    /// Fails for a bad record, and for an outage of the registry.
    fn apply(
        &mut self,
        message: &Message,
        change: Change,
        table: &Table,
        mapper: &mut Mapper,
        host: &mut dyn Host,
    ) -> Result<()> {
        let by_value = |decoder: &Self, mapper: &mut Mapper, datum: Option<&mut Datum>| {
            let cells = decoder.cells(datum.filter(|_| !table.key.is_empty())?, mapper).ok()?;
            mapper.key(Vec::new(), &cells).ok()
        };
        match change {
            Change::Nothing => Ok(()),
            Change::Truncate => {
                host.clear(0, None);
                Ok(())
            }
            Change::Put { mut row, .. } if self.topic.envelope == "append" => {
                let origin =
                    [&message.offset.to_be_bytes()[..], &message.partition.to_be_bytes()].concat();
                let cells = self.cells(&mut row, mapper)?;
                host.replace(0, None, Some(mapper.row(origin, &cells)?))
            }
            Change::Put { mut row, before } => {
                let moved = by_value(
                    self,
                    mapper,
                    Some(&mut Datum { json: before, layout: row.layout.clone() }),
                );
                let cells = self.cells(&mut row, mapper)?;
                let old = match mapper.key(Vec::new(), &cells) {
                    Ok(old) if !table.key.is_empty() => old,
                    _ => self.addressed(message, table, mapper)?,
                };
                let new = mapper.row(old.origin.clone(), &cells).map(|mut new| {
                    table.key.iter().for_each(|at| new.values[*at].clone_from(&old.values[*at]));
                    new
                });
                // Only a table without a key upstream has a `before` that the message's key lacks.
                let old = moved.filter(|_| message.key.is_none()).unwrap_or(old);
                match new {
                    Ok(new) => host.replace(0, Some(&old), Some(new)),
                    Err(error) => host.replace(0, Some(&old), None).and(Err(error)),
                }
            }
            Change::Delete { mut before } => {
                let old = match self.addressed(message, table, mapper) {
                    Err(error) if error.code() != SqlState::CONNECTION_FAILURE => {
                        by_value(self, mapper, before.as_mut()).ok_or(error)
                    }
                    old => old,
                };
                host.replace(0, Some(&old?), None)
            }
        }
    }
}

/// The fields of the rows among some changes that have no schema.
fn survey<'a>(changes: impl Iterator<Item = &'a Result<Change>>) -> Survey {
    let mut survey = Survey::default();
    for change in changes {
        if let Ok(Change::Put { row, .. }) = change
            && row.layout.as_ref().is_none_or(|layout| layout.fields.is_none())
        {
            members(&row.json).iter().for_each(|cells| survey.see(cells));
        }
    }
    survey
}

fn declared_fields(change: &Result<Change>) -> Option<&Rc<Layout>> {
    let Ok(Change::Put { row, .. }) = change else { return None };
    row.layout.as_ref().filter(|layout| layout.fields.is_some())
}

impl Source for Topic {
    fn describe(&self, declared: &Table) -> Result<Description> {
        let (reader, mut decoder) = (Reader::new(&self.address)?, Decoder::new(self)?);
        let extents = reader.extents()?;
        let subject = format!("{}-value", self.address.topic);
        let latest = decoder
            .registry
            .as_mut()
            .map(|registry| registry.latest(&subject))
            .transpose()?
            .flatten();
        let mut changes = Vec::new();
        // Only a record says which of a Protobuf file's messages it is.
        if latest.as_ref().is_none_or(|shape| shape.format() == "protobuf")
            && extents.values().any(|(first, end)| first < end)
        {
            reader.assign(
                &extents.iter().map(|(partition, (first, _))| (*partition, *first)).collect(),
            )?;
            let started = Instant::now();
            while changes.is_empty() && started.elapsed() < SAMPLING && reader.backlog() != Some(0)
            {
                changes.extend(reader.poll(TICK)?.iter().map(|message| decoder.change(message)));
            }
        }
        let layout = match changes.iter().rev().find_map(declared_fields) {
            Some(layout) => Some(layout.clone()),
            None => latest.map(|shape| decoder.layout(shape, false)).transpose()?,
        };
        let guessed =
            Some(survey(changes.iter()).fields(declared)).filter(|fields| !fields.is_empty());
        let fields = layout.and_then(|layout| layout.fields.clone()).or(guessed);
        match changes.into_iter().find_map(Result::err) {
            Some(error) if fields.is_none() && error.code() == SqlState::CONNECTION_FAILURE => {
                Err(error)
            }
            _ => Ok(Description { fields, ..Description::default() }),
        }
    }

    fn follow(&self, host: &mut dyn Host) -> Result<()> {
        let (reader, mut decoder) = (Reader::new(&self.address)?, Decoder::new(self)?);
        let mut saved: BTreeMap<i32, i64> =
            host.load(0, POSITION)?.pop().map(|(_, offsets)| offsets).unwrap_or_default();
        let (mut offsets, mut discovered, mut reconciled) =
            (saved.clone(), None::<Instant>, Vec::<Rc<Layout>>::new());
        loop {
            host.check()?;
            if discovered.is_none_or(|then| then.elapsed() > DISCOVERY) {
                if self.discover(&reader, &mut offsets)? || discovered.is_none() {
                    reader.assign(&offsets)?;
                }
                discovered = Some(Instant::now());
            }
            let messages = reader
                .poll(TICK)
                .map_err(|error| self.discover(&reader, &mut offsets).err().unwrap_or(error))?;
            let changes: Vec<_> = messages.iter().map(|message| decoder.change(message)).collect();
            let surveyed = survey(changes.iter());
            // A record that lacks a field is a bad record. Only a schema that does is a change upstream.
            let mut guessed = surveyed.fields(&host.tables()[0]);
            let lacking: Vec<_> = host.tables()[0]
                .missing(&guessed)
                .map(|column| Field::guessed(&column.name, None))
                .collect();
            guessed.extend(lacking);
            host.reconcile(0, &guessed)?;
            let mut prepared: Option<(Table, Mapper)> = None;
            for (message, change) in messages.iter().zip(changes) {
                if let Some(layout) = declared_fields(&change)
                    .filter(|new| !reconciled.iter().any(|it| Rc::ptr_eq(it, new)))
                {
                    // What came before a schema that does not fit is kept.
                    host.save(0, POSITION, &offsets);
                    host.commit()?;
                    host.reconcile(0, layout.fields.as_deref().unwrap_or_default())?;
                    reconciled.retain(|layout| Rc::strong_count(layout) > 1);
                    reconciled.push(layout.clone());
                    prepared = None;
                }
                let (table, mapper) = prepared.get_or_insert_with(|| {
                    let table = host.tables()[0].clone();
                    let mapper = Mapper::new(&table, self.spelling.clone());
                    (table, mapper)
                });
                let applied: Result<(), Error> =
                    change.and_then(|change| decoder.apply(message, change, table, mapper, host));
                match applied {
                    Err(error) if error.code() == SqlState::CONNECTION_FAILURE => {
                        return Err(error);
                    }
                    Err(error) => host.reject(
                        0,
                        &[],
                        format!("partition {}, offset {}", message.partition, message.offset),
                        &error,
                    ),
                    Ok(()) => {}
                }
                offsets.insert(message.partition, message.offset + 1);
            }
            offsets
                .iter_mut()
                .for_each(|(partition, next)| *next = reader.position(*partition).unwrap_or(*next));
            if offsets != saved {
                host.save(0, POSITION, &offsets);
                host.commit()?;
                saved.clone_from(&offsets);
            }
            host.report(reader.backlog().unwrap_or(1));
        }
    }
}
