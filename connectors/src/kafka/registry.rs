//! Records in Confluent's framing, each decoded by the schema that it was written with.

use std::collections::HashMap;
use std::rc::Rc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use freshet_types::{Error, Result, SqlState, Type};
use serde::Deserialize;

use crate::formats::{avro, protobuf};
use crate::http::{self, Client, escaped};
use crate::record::Json;
use crate::retry::{Sleep, retry};
use crate::{Field, Options, malformed, withheld};

pub const OPTIONS: &[&str] = &["registry", "registry_password", "registry_username"];
/// How many schemas one may refer to, however indirectly.
const MAX_REFERENCES: usize = 200;

/// A schema is missing or cannot be read, which is no fault of one record.
pub fn unusable(message: impl Into<String>) -> Error {
    crate::unfit(message)
}

pub fn is_about_schema(error: &Error) -> bool {
    error.code() == SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    schema: String,
    /// Left out for Avro.
    schema_type: Option<String>,
    #[serde(default)]
    references: Vec<Reference>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

enum Decoder {
    Avro(avro::Decoder),
    Protobuf(protobuf::Decoder),
    Json,
}

pub struct Schema {
    decoder: Decoder,
    /// The text, unless it is Protobuf's.
    pub json: Json,
}

/// A schema, and for Protobuf one of its messages.
#[derive(Clone)]
pub struct Shape {
    pub schema: Rc<Schema>,
    message: Vec<usize>,
}

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.schema, &other.schema) && self.message == other.message
    }
}

pub struct Registry {
    client: Client,
    url: String,
    authorization: Option<String>,
    /// By their paths.
    schemas: HashMap<String, Rc<Schema>>,
}

impl Registry {
    pub fn new(options: &Options) -> Result<Self> {
        let login = |_| {
            Ok::<_, freshet_types::Error>(format!(
                "{}:{}",
                options.require("registry_username")?,
                options.require("registry_password")?
            ))
        };
        let login = options
            .get("registry_username")
            .or(options.get("registry_password"))
            .map(login)
            .transpose()?;
        Ok(Self {
            client: Client::new("the schema registry", options)?,
            url: http::url(options, "registry")?.trim_end_matches('/').to_owned(),
            authorization: login.map(|login| format!("Basic {}", BASE64_STANDARD.encode(login))),
            schemas: HashMap::new(),
        })
    }

    fn entry(&self, path: &str, wait: Sleep) -> Result<Option<Entry>> {
        const REFUSAL: &str = "the schema registry refuses the request";
        let url = format!("{}/{path}", self.url);
        let found = retry(wait, || {
            let response = self.client.get(&url, self.authorization.as_deref())?;
            if response.status != 404 {
                return Ok(Some(response.accepted(REFUSAL)?.json()?));
            }
            // Without the registry's own code, it is a proxy's answer or a wrong address.
            let body: Json = response.text()?.parse().unwrap_or_default();
            match body["error_code"].as_i64() {
                Some(40400..=40499) => Ok(None),
                _ => Err(http::refusal(404, REFUSAL, "HTTP 404").into()),
            }
        });
        found.map_err(|error| withheld("a schema", error))
    }

    /// Adds all that an entry refers to, each after what it refers to in turn.
    fn gather(
        &self,
        entry: &Entry,
        seen: &mut Vec<String>,
        texts: &mut Vec<(String, String)>,
        wait: Sleep,
    ) -> Result<()> {
        for Reference { name, subject, version } in &entry.references {
            if !seen.contains(name) {
                seen.push(name.clone());
                let path = format!("subjects/{}/versions/{version}?deleted=true", escaped(subject));
                let found = self.entry(&path, wait)?.filter(|_| seen.len() <= MAX_REFERENCES);
                let found = found.ok_or_else(|| {
                    unusable(format!("the registry lacks {subject}, version {version}"))
                })?;
                self.gather(&found, seen, texts, wait)?;
                texts.push((name.clone(), found.schema));
            }
        }
        Ok(())
    }

    fn schema(&mut self, path: String, wait: Sleep) -> Result<Option<Rc<Schema>>> {
        if let Some(schema) = self.schemas.get(&path) {
            return Ok(Some(schema.clone()));
        }
        let Some(entry) = self.entry(&path, wait)? else { return Ok(None) };
        let mut texts = Vec::new();
        self.gather(&entry, &mut Vec::new(), &mut texts, wait)?;
        let references: Vec<_> = texts.iter().map(|(_, text)| text.as_str()).collect();
        let decoder = match entry.schema_type.as_deref() {
            Some("PROTOBUF") => {
                protobuf::Decoder::new(&entry.schema, &texts).map(Decoder::Protobuf)
            }
            Some("JSON") => Ok(Decoder::Json),
            _ => avro::Decoder::new(&entry.schema, &references).map(Decoder::Avro),
        };
        let decoder = decoder.map_err(|error| unusable(format!("{path}: {}", error.message())))?;
        let schema = Rc::new(Schema { decoder, json: entry.schema.parse().unwrap_or_default() });
        Ok(Some(self.schemas.entry(path).or_insert(schema).clone()))
    }

    /// The latest version of a subject.
    pub fn latest(&mut self, subject: &str, wait: Sleep) -> Result<Option<Shape>> {
        let schema = self.schema(format!("subjects/{}/versions/latest", escaped(subject)), wait)?;
        Ok(schema.map(|schema| Shape { schema, message: Vec::new() }))
    }

    /// The schema's id comes before the payload, or else in a header. `None` if there is neither.
    pub fn decode(
        &mut self,
        header: Option<&[u8]>,
        bytes: &[u8],
        wait: Sleep,
    ) -> Result<Option<(Shape, Json)>> {
        let mut frame = header.unwrap_or(bytes);
        let path = match (frame.split_off_first(), header) {
            // Ids begin with 1.
            (Some(0), _) if let Some(id) = frame.split_off(..4).filter(|id| *id != [0; 4]) => {
                format!(
                    "schemas/ids/{}",
                    id.iter().fold(0_u32, |id, byte| id << 8 | u32::from(*byte))
                )
            }
            (Some(1), Some(_)) if let Some(guid) = frame.split_off(..16) => {
                let guid = freshet_types::Value::Bytes(guid.to_vec());
                format!(
                    "schemas/guids/{}",
                    freshet_types::text::format(
                        &guid,
                        &Type::Uuid,
                        &freshet_types::TimeZone::utc()
                    )
                )
            }
            _ => return Ok(None),
        };
        let schema = self
            .schema(path.clone(), wait)?
            .ok_or_else(|| unusable(format!("the registry has no {path}")))?;
        let message = match schema.decoder {
            Decoder::Protobuf(_) => message_path(&mut frame)
                .ok_or_else(|| malformed("the record's message indexes are malformed"))?,
            _ => Vec::new(),
        };
        let payload = if header.is_some() { bytes } else { frame };
        let json = match &schema.decoder {
            Decoder::Avro(decoder) => decoder.decode(payload)?,
            Decoder::Protobuf(decoder) => decoder.decode(&message, payload)?,
            Decoder::Json => plain_json(payload)?,
        };
        Ok(Some((Shape { schema, message }, json)))
    }
}

pub fn plain_json(bytes: &[u8]) -> Result<Json> {
    serde_json::from_slice(bytes)
        .map_err(|cause| malformed(format!("the record is not JSON: {cause}")))
}

/// A count and that many indexes, as zigzag varints.
fn message_path(frame: &mut &[u8]) -> Option<Vec<usize>> {
    let mut number = || {
        let length = frame.iter().take(4).position(|byte| *byte < 0x80)? + 1;
        let bytes = frame.split_off(..length)?.iter().rev();
        Some(bytes.fold(0, |number, byte| number << 7 | usize::from(byte & 0x7f)) >> 1)
    };
    (0..number()?).map(|_| number()).collect()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    Avro,
    Protobuf,
}

impl Format {
    pub const NAMES: &[(&str, Self)] =
        &[("json", Self::Json), ("avro", Self::Avro), ("protobuf", Self::Protobuf)];
}

impl std::fmt::Display for Format {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(Self::NAMES[*self as usize].0)
    }
}

impl Shape {
    pub fn format(&self) -> Format {
        match self.schema.decoder {
            Decoder::Avro(_) => Format::Avro,
            Decoder::Protobuf(_) => Format::Protobuf,
            Decoder::Json => Format::Json,
        }
    }

    /// The record's fields, or those of its field `within`. `None` if the schema leaves them open.
    pub fn fields(&self, within: Option<&str>) -> Result<Option<Vec<Field>>> {
        match &self.schema.decoder {
            Decoder::Avro(decoder) => decoder.fields(within).map(Some),
            Decoder::Protobuf(decoder) => decoder.fields(&self.message, within).map(Some),
            Decoder::Json => {
                let object = within.map_or(&self.schema.json, |name| {
                    non_null(&self.schema.json["properties"][name])
                });
                let field = |(name, schema): (&String, &Json)| {
                    Field::typed(name, json_type(non_null(schema)))
                };
                Ok(object["properties"]
                    .as_object()
                    .map(|members| members.iter().map(field).collect()))
            }
        }
    }
}

/// A JSON Schema without an alternative that only allows NULL.
fn non_null(schema: &Json) -> &Json {
    match schema["oneOf"].as_array().or(schema["anyOf"].as_array()).map(Vec::as_slice) {
        Some([null, other] | [other, null]) if null["type"] == "null" => other,
        _ => schema,
    }
}

fn json_type(schema: &Json) -> Type {
    let name = match schema["type"].as_array().map(Vec::as_slice) {
        Some([null, other] | [other, null]) if null == "null" => other,
        _ => &schema["type"],
    };
    match (name.as_str(), schema["format"].as_str()) {
        (Some("boolean"), _) => Type::Bool,
        (Some("integer"), _) => Type::Int8,
        (Some("number"), _) => Type::Numeric(None),
        (Some("string"), Some("date")) => Type::Date,
        (Some("string"), Some("date-time")) => Type::TimestampTz(None),
        (Some("string"), _) => Type::Text,
        _ => Type::Jsonb,
    }
}
