//! From a topic's records to changes, by their format and their envelope.

use std::rc::Rc;

use freshet_types::Result;

use super::broker::Message;
use super::debezium::{self, Encodings, Event};
use super::registry::{Format, Registry, Shape, is_about_schema, plain_json, unusable};
use crate::record::survey::Survey;
use crate::record::{Json, members};
use crate::retry::Sleep;
use crate::{Field, Options, malformed, stops_source};

/// What a schema says of the rows that were written with it.
pub struct Layout {
    pub fields: Option<Vec<Field>>,
    /// `None` if it does not say which of Debezium's numbers are dates and times.
    pub encodings: Option<Encodings>,
}

/// A key or a value, decoded.
pub struct Datum {
    pub json: Json,
    /// `None` if it came with no schema.
    pub layout: Option<Rc<Layout>>,
}

/// `upstream_change` is the same for the delete and the create that stand for one change of key.
pub enum Change {
    /// `before` is where else the key may be found.
    Put {
        row: Datum,
        before: Json,
        is_update: bool,
        upstream_change: Option<String>,
    },
    Delete {
        before: Option<Datum>,
        upstream_change: Option<String>,
    },
    Truncate,
    Nothing,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Envelope {
    Append,
    Upsert,
    Debezium,
}

impl Envelope {
    pub const NAMES: &[(&str, Self)] =
        &[("append", Self::Append), ("upsert", Self::Upsert), ("debezium", Self::Debezium)];
}

pub struct Decoder {
    format: Format,
    pub envelope: Envelope,
    pub registry: Option<Registry>,
    shapes: Vec<(Shape, Rc<Layout>)>,
    /// The schema that the last JSON record brought along, for values and for keys.
    inline: [Option<(Json, Rc<Layout>)>; 2],
}

impl Decoder {
    pub fn new(options: &Options, format: Format, envelope: Envelope) -> Result<Self> {
        let registry = options.get("registry").map(|_| Registry::new(options)).transpose()?;
        Ok(Self { format, envelope, registry, shapes: Vec::new(), inline: [None, None] })
    }

    fn is_debezium(&self) -> bool {
        self.envelope == Envelope::Debezium
    }

    pub fn layout(&mut self, shape: Shape, is_key: bool) -> Result<Rc<Layout>> {
        if !is_key && shape.format() != self.format {
            return Err(unusable(format!(
                "the schema is {}, and the option format says {}",
                shape.format(),
                self.format
            )));
        }
        if let Some((_, layout)) = self.shapes.iter().find(|(other, _)| !is_key && *other == shape)
        {
            return Ok(layout.clone());
        }
        let encodings = match shape.format() {
            _ if !self.is_debezium() => Some(Encodings::default()),
            Format::Protobuf => None,
            _ => Some(Encodings::of_registry(&shape.schema.json)),
        };
        let mut fields = None;
        if !is_key {
            let within = self.is_debezium().then_some("after");
            fields = shape.fields(within).map_err(|error| unusable(error.message()))?;
        }
        if let (Some(fields), Some(encodings)) = (&mut fields, &encodings) {
            encodings.retype(fields);
        }
        let layout = Rc::new(Layout { fields, encodings });
        self.shapes.extend((!is_key).then(|| (shape, layout.clone())));
        Ok(layout)
    }

    pub fn datum(
        &mut self,
        message: &Message,
        bytes: &[u8],
        is_key: bool,
        wait: Sleep,
    ) -> Result<Datum> {
        let name = if is_key { "__key_schema_id" } else { "__value_schema_id" };
        let header = message
            .headers
            .iter()
            .rfind(|(other, _)| other == name)
            .and_then(|(_, value)| value.as_deref());
        let framed =
            self.registry.as_mut().map(|registry| registry.decode(header, bytes, wait)).transpose();
        match framed.map(Option::flatten) {
            Ok(Some((shape, json))) => {
                return Ok(Datum { json, layout: Some(self.layout(shape, is_key)?) });
            }
            Err(error) if !is_key || stops_source(&error) => return Err(error),
            // A key need not be framed. One of eight bytes may be an integer that begins with a zero.
            Err(error) if is_about_schema(&error) && bytes.len() != 8 => return Err(error),
            _ => {}
        }
        let json = match plain_json(bytes) {
            Err(_) if is_key => str::from_utf8(bytes)
                .map_or_else(|_| crate::record::hex(bytes), str::to_owned)
                .into(),
            _ if !is_key && self.format != Format::Json => {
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
                (
                    schema,
                    Rc::new(Layout {
                        fields: Some(encodings.fields()),
                        encodings: Some(encodings),
                    }),
                )
            });
            layout.clone()
        });
        Ok(Datum { json, layout })
    }

    pub fn change(&mut self, message: &Message, wait: Sleep) -> Result<Change> {
        let value = message
            .value
            .as_deref()
            .map(|bytes| self.datum(message, bytes, false, wait))
            .transpose()?;
        Ok(match (value, self.envelope) {
            (None, Envelope::Append) => {
                return Err(malformed("the record is a tombstone")
                    .with_hint("Set the option envelope = 'upsert'."));
            }
            (None | Some(Datum { json: Json::Null, .. }), Envelope::Debezium)
                if message.key.is_none() =>
            {
                // It follows a delete that has said all.
                Change::Nothing
            }
            (None, _) | (Some(Datum { json: Json::Null, .. }), Envelope::Debezium) => {
                Change::Delete { before: None, upstream_change: None }
            }
            (Some(Datum { json, layout }), Envelope::Debezium) => {
                let upstream_change = debezium::upstream_change(&json);
                match debezium::event(json)? {
                    Event::Put { after, before, is_update } => Change::Put {
                        row: Datum { json: after, layout },
                        before,
                        is_update,
                        upstream_change,
                    },
                    Event::Delete { before } => Change::Delete {
                        before: Some(Datum { json: before, layout }),
                        upstream_change,
                    },
                    Event::Truncate => Change::Truncate,
                    Event::Other => Change::Nothing,
                }
            }
            (Some(row), _) => {
                Change::Put { row, before: Json::Null, is_update: false, upstream_change: None }
            }
        })
    }
}

/// The fields of the rows among some changes that have no schema.
pub fn survey<'a>(changes: impl Iterator<Item = &'a Result<Change>>) -> Survey {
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

pub fn declared_fields(change: &Result<Change>) -> Option<&Rc<Layout>> {
    let Ok(Change::Put { row, .. }) = change else { return None };
    row.layout.as_ref().filter(|layout| layout.fields.is_some())
}
