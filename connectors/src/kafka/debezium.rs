//! Debezium's envelope, and the numbers in which it sends dates, times and decimals.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use freshet_types::{Category, Error, Result, Type, Value, text};

use crate::formats::avro::decimal;
use crate::record::units::{self, Unit};
use crate::record::{Json, Mapper, hex};
use crate::{Field, malformed};

/// Stands for a large value that an update left as it was.
const UNAVAILABLE: &str = "__debezium_unavailable_value";
/// The only item of a `uuid[]` that stands for the same.
const UNAVAILABLE_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";
/// The header in which a create has the key that its row had before.
pub const OLD_KEY: &str = "__debezium.oldkey";

/// The milliseconds from 1970 to the year 10000. As microseconds, they end in 1978.
const MAX_MILLIS: u64 = 253_402_300_800_000;
const DAY_MILLIS: u64 = 86_400_000;

/// What a string is that comes for a decimal without a schema: Debezium's `decimal.handling.mode`.
#[derive(Clone, Copy, PartialEq)]
pub enum Decimals {
    Unknown,
    /// Its digits in base 64, at the scale that the column declares.
    Precise,
    String,
}

impl Decimals {
    pub const NAMES: &[(&str, Self)] =
        &[("unknown", Self::Unknown), ("precise", Self::Precise), ("string", Self::String)];
}

/// A change event. If the table has a key, the rest of `before` may be invented.
pub enum Event {
    Put {
        after: Json,
        before: Json,
        is_update: bool,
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
        Some(op @ ("c" | "r" | "u")) => {
            Event::Put { after: take("after"), before: take("before"), is_update: op == "u" }
        }
        Some("d") => Event::Delete { before: take("before") },
        Some("t") => Event::Truncate,
        Some("m") => Event::Other,
        _ => return Err(malformed("the record is not a Debezium event: it has no known \"op\"")),
    })
}

/// Where in the upstream log a delete or a create was: PostgreSQL's LSN.
pub fn upstream_change(payload: &Json) -> Option<String> {
    let lsn = payload["source"].get("lsn").filter(|lsn| !lsn.is_null())?;
    matches!(payload["op"].as_str(), Some("c" | "d")).then(|| lsn.to_string())
}

/// Whether a value stands for one that was left out. Each type has its own form of the marker.
pub fn is_unavailable(json: &Json) -> bool {
    let marker = UNAVAILABLE.as_bytes();
    match json {
        Json::String(text) if text.len() >= marker.len() && text.len() < 3 * marker.len() => {
            text == UNAVAILABLE
                || *text == hex(marker)
                || *text == BASE64_STANDARD.encode(marker)
                || text.starts_with('{') && text.parse().is_ok_and(|map| is_unavailable(&map))
        }
        Json::Object(map) => map.len() == 1 && map.get(UNAVAILABLE).is_some_and(is_unavailable),
        Json::Array(items) => match &items[..] {
            [only] => only == UNAVAILABLE_UUID || is_unavailable(only),
            _ => items.iter().map(Json::as_u64).eq(marker.iter().map(|byte| Some((*byte).into()))),
        },
        _ => false,
    }
}

/// PostgreSQL's infinities come as the JDBC driver's counts, which overflow for a date.
fn infinity(count: i64, ty: &Type) -> Option<&'static str> {
    match (ty, count) {
        (Type::Timestamp(_), 9_223_372_036_825_200_000 | 9_223_372_036_825_200)
        | (Type::Date, -2_147_472_692 | -622_191_234) => Some("infinity"),
        (Type::Timestamp(_), -9_223_372_036_832_400_000 | -9_223_372_036_832_400)
        | (Type::Date, -2_147_472_691 | -625_821_272) => Some("-infinity"),
        _ => None,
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
    Array(Box<Encoding>),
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
            "array" => Self::Array(Self::of(&schema["items"]).into()),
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

    /// From a field of an Avro schema or a JSON Schema, if a converter has added Debezium's name.
    fn of_registry(schema: &Json) -> Option<Self> {
        // Avro spells out a record, such as that of decimals, only where it is first used.
        let name = schema["connect.name"].as_str().or(schema["title"].as_str()).or(schema.as_str());
        if let Some(named) = name.filter(|it| it.starts_with("io.debezium.")).and_then(Self::named)
        {
            return Some(named);
        }
        match schema.get("items") {
            Some(items) => Some(Self::Array(Self::of_registry(items)?.into())),
            None => choices(schema).find_map(Self::of_registry),
        }
    }

    /// What Debezium does by default with a column of this type. It sends neither the unit nor the
    /// scale, which follow upstream's type, so a value that could be read in two ways is refused.
    fn assumed(value: &Json, ty: &Type, decimals: Decimals) -> Result<Option<Self>> {
        let unclear = |what: &str, cure: &str| {
            let hint = format!("{cure}, or have Kafka Connect send schemas as JSON or Avro.");
            Err(malformed(format!("{value} could be {what}")).with_hint(hint))
        };
        Ok(Some(match (value, ty) {
            (Json::Number(_), Type::Date) => Self::Moment(Unit::Days, Type::Date),
            (Json::Number(_), Type::Interval) => Self::Moment(Unit::Micros, Type::Interval),
            (Json::Number(count), Type::Time(digits) | Type::Timestamp(digits)) => {
                let count = count.as_i64().filter(|count| infinity(*count, ty).is_none());
                let size = count.unwrap_or(0).unsigned_abs();
                let most = if matches!(ty, Type::Time(_)) { DAY_MILLIS } else { MAX_MILLIS };
                let unit = match digits {
                    Some(0..=3) if size <= most => Unit::Millis,
                    Some(4..) if size <= 1000 * most => Unit::Micros,
                    None if size == 0 || most < size && size <= 1000 * most => Unit::Micros,
                    _ => {
                        let cure =
                            "Declare the column with upstream's precision, as in timestamp(3)";
                        return unclear("in several units", cure);
                    }
                };
                Self::Moment(unit, ty.unmodified())
            }
            (Json::Object(_), _) if ty.category() == Category::Numeric => Self::VariableDecimal,
            (Json::String(text), Type::Numeric(size))
                if decimals != Decimals::String && BASE64_STANDARD.decode(text).is_ok() =>
            {
                match size.and_then(|size| usize::try_from(size.scale).ok()) {
                    Some(scale)
                        if decimals == Decimals::Precise && text.parse::<f64>().is_err() =>
                    {
                        Self::Decimal(scale)
                    }
                    _ => {
                        let cure = "Set the option decimal_handling, and declare upstream's scale";
                        return unclear("several decimals", cure);
                    }
                }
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
            Self::Array(items) => match items.ty() {
                Type::Array(_) | Type::Jsonb => Type::Jsonb,
                element => Type::array(element),
            },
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
            (Self::Array(encoding), _) => {
                let mut items = value.as_array_mut().into_iter().flatten();
                return items.try_for_each(|item| encoding.convert(item));
            }
            (Self::Moment(unit, ty), count) if let Some(count) = count.as_i64() => {
                match infinity(count, ty) {
                    Some(infinity) => infinity.into(),
                    None => units::moment(count, *unit, ty)?,
                }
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
        fn members(record: &Json) -> Vec<(&str, &Json)> {
            let fields = record["fields"].as_array().into_iter().flatten();
            let fields = fields.filter_map(|field| Some((field["name"].as_str()?, &field["type"])));
            let properties = record["properties"].as_object().into_iter().flatten();
            let own = fields.chain(properties.map(|(name, schema)| (name.as_str(), schema)));
            own.chain(choices(record).flat_map(members)).collect()
        }
        // Avro spells out the row in `before`, and only names it in `after`.
        let mut fields = members(schema);
        if fields.iter().any(|(name, _)| *name == "op") {
            let sides = fields.into_iter().filter(|(name, _)| matches!(*name, "before" | "after"));
            fields = sides.flat_map(|(_, row)| members(row)).collect();
        }
        let encoding =
            |(name, schema): (&str, &Json)| Some((name.to_owned(), Encoding::of_registry(schema)?));
        Self(fields.into_iter().filter_map(encoding).collect())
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

/// The branches of a union.
fn choices(schema: &Json) -> impl Iterator<Item = &Json> {
    schema.as_array().or(schema["oneOf"].as_array()).into_iter().flatten()
}

/// For a row whose encodings no schema gives, by the types of the columns.
pub fn convert_by_columns(row: &mut Json, mapper: &mut Mapper, decimals: Decimals) -> Result<()> {
    fn convert(value: &mut Json, ty: &Type, decimals: Decimals) -> Result<()> {
        if is_unavailable(value) {
            return Ok(());
        }
        if let (Json::Array(items), Type::Array(element)) = (&mut *value, ty) {
            return items.iter_mut().try_for_each(|item| convert(item, element, decimals));
        }
        Encoding::assumed(value, ty, decimals)?.map_or(Ok(()), |encoding| encoding.convert(value))
    }
    for (name, value) in row.as_object_mut().into_iter().flatten() {
        if let Some(column) = mapper.column(name) {
            convert(value, &column.ty, decimals).map_err(|error| {
                let named = Error::new(
                    error.code(),
                    format!("column \"{}\": {}", column.name, error.message()),
                );
                error.hint().into_iter().fold(named, Error::with_hint)
            })?;
        }
    }
    Ok(())
}
