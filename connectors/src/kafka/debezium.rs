//! Debezium's envelope, and the numbers in which it sends dates, times and decimals.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use freshet_types::{Category, Result, Type, Value, text};

use crate::formats::avro::decimal;
use crate::record::units::{self, Unit};
use crate::record::{Json, Mapper, hex};
use crate::{Field, malformed};

/// Stands for a large value that an update left as it was.
const UNAVAILABLE: &str = "__debezium_unavailable_value";

/// A change event. `before` serves only for a key, since the rest of it may be invented.
pub enum Event {
    Put {
        after: Json,
        before: Json,
    },
    Delete {
        before: Json,
    },
    Truncate,
    /// A message that is no change to the table.
    Other,
}

/// The payload of a JSON converter's record, and its schema if that came along.
pub fn unwrap(mut json: Json) -> (Json, Option<Json>) {
    match json
        .as_object()
        .is_some_and(|it| it.len() == 2 && it.contains_key("schema") && it.contains_key("payload"))
    {
        true => (json["payload"].take(), Some(json["schema"].take()).filter(Json::is_object)),
        false => (json, None),
    }
}

pub fn event(mut payload: Json) -> Result<Event> {
    let mut take = |name: &str| payload.get_mut(name).map(Json::take).unwrap_or_default();
    Ok(match take("op").as_str() {
        Some("c" | "r" | "u") => Event::Put { after: take("after"), before: take("before") },
        Some("d") => Event::Delete { before: take("before") },
        Some("t") => Event::Truncate,
        Some("m") => Event::Other,
        _ => return Err(malformed("the record is not a Debezium event: it has no known \"op\"")),
    })
}

/// Whether a value, which has been converted, stands for one that was left out.
pub fn is_unavailable(json: &Json) -> bool {
    let marker = UNAVAILABLE.as_bytes();
    match json {
        Json::String(text) if text.len() >= marker.len() && text.len() < 3 * marker.len() => {
            text == UNAVAILABLE || *text == hex(marker) || *text == BASE64_STANDARD.encode(marker)
        }
        Json::Array(items) => matches!(&items[..], [only] if is_unavailable(only)),
        _ => false,
    }
}

#[derive(Clone)]
enum Encoding {
    Moment(Unit, Type),
    /// In base 64, with this scale.
    Decimal(usize),
    /// An object of a scale and digits.
    VariableDecimal,
    Base64,
    /// A string or a number that is already right for this type.
    Plain(Type),
}

/// How each field is encoded, as far as a schema says.
#[derive(Default)]
pub struct Encodings(Vec<(String, Encoding)>);

impl Encoding {
    fn named(name: &str) -> Option<Self> {
        let (time, timestamp) = (Type::Time(None), Type::Timestamp(None));
        Some(match name.rsplit('.').next()? {
            "Date" => Self::Moment(Unit::Days, Type::Date),
            "Time" => Self::Moment(Unit::Millis, time),
            "MicroTime" => Self::Moment(Unit::Micros, time),
            "NanoTime" => Self::Moment(Unit::Nanos, time),
            "Timestamp" => Self::Moment(Unit::Millis, timestamp),
            "MicroTimestamp" => Self::Moment(Unit::Micros, timestamp),
            "NanoTimestamp" => Self::Moment(Unit::Nanos, timestamp),
            "MicroDuration" => Self::Moment(Unit::Micros, Type::Interval),
            "ZonedTimestamp" => Self::Plain(Type::TimestampTz(None)),
            "VariableScaleDecimal" => Self::VariableDecimal,
            "Uuid" => Self::Plain(Type::Uuid),
            "Json" => Self::Plain(Type::Jsonb),
            _ => return None,
        })
    }

    /// From Kafka Connect's own schema of a field.
    fn of(schema: &Json) -> Self {
        let scale = schema["parameters"]["scale"].as_str().and_then(|scale| scale.parse().ok());
        let named = schema["name"].as_str().and_then(Self::named).or(scale.map(Self::Decimal));
        named.unwrap_or(match schema["type"].as_str().unwrap_or_default() {
            "bytes" => Self::Base64,
            "boolean" => Self::Plain(Type::Bool),
            "int8" | "int16" => Self::Plain(Type::Int2),
            "int32" => Self::Plain(Type::Int4),
            "int64" => Self::Plain(Type::Int8),
            "float" | "float32" => Self::Plain(Type::Float4),
            "double" | "float64" => Self::Plain(Type::Float8),
            "string" => Self::Plain(Type::Text),
            _ => Self::Plain(Type::Jsonb),
        })
    }

    /// What Debezium does by default with a column of this type.
    fn assumed(value: &Json, ty: &Type) -> Result<Option<Self>> {
        let unclear = |what: &str| {
            malformed(format!("{value} could be {what}"))
                .with_hint("Set value.converter.schemas.enable=true in Kafka Connect.")
        };
        Ok(Some(match (value, ty) {
            (Json::Number(_), Type::Date) => Self::Moment(Unit::Days, Type::Date),
            (Json::Number(_), Type::Time(Some(0..=3)) | Type::Timestamp(Some(0..=3))) => {
                Self::Moment(Unit::Millis, ty.unmodified())
            }
            // As microseconds, this would be early in 1970.
            (Json::Number(count), Type::Timestamp(_))
                if count.as_i64().is_some_and(|it| (1..10_i64.pow(13)).contains(&it)) =>
            {
                return Err(unclear("milliseconds or microseconds"));
            }
            (Json::Number(_), Type::Time(_) | Type::Timestamp(_) | Type::Interval) => {
                Self::Moment(Unit::Micros, ty.unmodified())
            }
            (Json::Object(_), _) if ty.category() == Category::Numeric => Self::VariableDecimal,
            (Json::String(text), Type::Numeric(size)) if BASE64_STANDARD.decode(text).is_ok() => {
                let scale = size
                    .and_then(|size| usize::try_from(size.scale).ok())
                    .filter(|_| text.parse::<f64>().is_err());
                Self::Decimal(scale.ok_or_else(|| unclear("several decimals"))?)
            }
            (Json::String(_), Type::Bytea) => Self::Base64,
            (Json::String(_), Type::Json | Type::Jsonb) => Self::Plain(Type::Jsonb),
            _ => return Ok(None),
        }))
    }

    fn ty(&self) -> Type {
        match self {
            Self::Moment(_, ty) | Self::Plain(ty) => ty.clone(),
            Self::Decimal(_) | Self::VariableDecimal => Type::Numeric(None),
            Self::Base64 => Type::Bytea,
        }
    }

    fn convert(&self, value: &mut Json) -> Result<()> {
        let bytes = |json: &Json| {
            match json.as_str() {
                Some(hex) if hex.starts_with(r"\x") => {
                    text::parse(hex, &Type::Bytea, &freshet_types::TimeZone::utc())
                }
                text => {
                    BASE64_STANDARD.decode(text.unwrap_or("?")).map(Value::Bytes).map_err(malformed)
                }
            }
            .map(|value| value.as_bytes().unwrap_or_default().to_vec())
        };
        *value = match (self, &*value) {
            (_, unavailable) if is_unavailable(unavailable) => return Ok(()),
            (Self::Moment(unit, ty), count) if let Some(count) = count.as_i64() => {
                units::moment(count, *unit, ty)?
            }
            (Self::Decimal(scale), Json::String(_)) => decimal(&bytes(value)?, *scale)?,
            (Self::VariableDecimal, Json::Object(_)) => decimal(
                &bytes(&value["value"])?,
                value["scale"].as_u64().unwrap_or(u64::MAX) as usize,
            )?,
            (Self::Base64, Json::String(_)) => hex(&bytes(value)?).into(),
            (Self::Plain(Type::Jsonb), Json::String(text)) => text.parse().map_err(malformed)?,
            _ => return Ok(()),
        };
        Ok(())
    }
}

impl Encodings {
    /// From the schema that Kafka Connect's JSON converter sends along, of an event or of a key.
    pub fn of_connect(schema: &Json) -> Self {
        let fields = |schema: &'_ Json| schema["fields"].as_array().cloned().unwrap_or_default();
        let row = fields(schema)
            .into_iter()
            .find(|field| field["field"] == "after" && field["type"] == "struct");
        let encoding =
            |field: &Json| Some((field["field"].as_str()?.to_owned(), Encoding::of(field)));
        Self(fields(row.as_ref().unwrap_or(schema)).iter().filter_map(encoding).collect())
    }

    /// From an Avro schema or a JSON Schema, to whose fields the converters add Connect's names.
    pub fn of_registry(schema: &Json) -> Self {
        fn find(json: &Json, field: Option<&str>, found: &mut HashMap<String, Encoding>) {
            let name = json["connect.name"].as_str().or(json["title"].as_str());
            if let Some((field, encoding)) = field
                .zip(name.filter(|it| it.starts_with("io.debezium.")).and_then(Encoding::named))
            {
                found.insert(field.to_owned(), encoding);
                return;
            }
            let fields = json["fields"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|it| (it["name"].as_str(), &it["type"]));
            let members = json["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, it)| (Some(name.as_str()), it));
            let choices = json
                .as_array()
                .or(json["oneOf"].as_array())
                .into_iter()
                .flatten()
                .map(|it| (field, it));
            fields
                .chain(members)
                .chain(choices)
                .for_each(|(field, schema)| find(schema, field, found));
        }
        let mut found = HashMap::new();
        find(schema, None, &mut found);
        Self(found.into_iter().collect())
    }

    pub fn fields(&self) -> Vec<Field> {
        self.0.iter().map(|(name, encoding)| Field::typed(name, encoding.ty())).collect()
    }

    fn get(&self, name: &str) -> Option<&Encoding> {
        self.0.iter().find(|(other, _)| other == name).map(|(_, encoding)| encoding)
    }

    pub fn retype(&self, fields: &mut [Field]) {
        for field in fields {
            if let Some(encoding) = self.get(&field.name) {
                (field.ty, field.default) = (Some(encoding.ty()), None);
            }
        }
    }

    pub fn convert(&self, row: &mut Json) -> Result<()> {
        let mut members = row.as_object_mut().into_iter().flatten();
        members.try_for_each(|(name, value)| {
            self.get(name).map_or(Ok(()), |encoding| encoding.convert(value))
        })
    }
}

/// For a row that came with no schema, by the types of the columns.
pub fn convert_by_columns(row: &mut Json, mapper: &mut Mapper) -> Result<()> {
    for (name, value) in row.as_object_mut().into_iter().flatten() {
        let encoding =
            mapper.column(name).map(|column| Encoding::assumed(value, &column.ty)).transpose()?;
        encoding.flatten().map_or(Ok(()), |encoding| encoding.convert(value))?;
    }
    Ok(())
}
