//! Protobuf messages, as JSON in which dates, times and bytes are PostgreSQL's text for them.

use std::collections::HashMap;

use freshet_types::{Result, Type};
use prost_reflect::{
    DynamicMessage, FieldDescriptor, FileDescriptor, Kind, MapKey, MessageDescriptor,
    ReflectMessage, Value,
};
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};

use super::avro::decimal;
use super::protobuf_imports;
use crate::record::units::{self, Unit};
use crate::record::{Json, hex};
use crate::{Field, malformed};

const ROOT: &str = "record.proto";

pub struct Decoder(FileDescriptor);

/// Texts by the names that import them. Nothing is looked for on disk.
struct Texts(HashMap<String, String>);

impl FileResolver for Texts {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let text = self.0.get(name).cloned().or_else(|| protobuf_imports::built_in(name));
        let file =
            File::from_source(name, &text.ok_or_else(|| protox::Error::file_not_found(name))?)?;
        let mut file = file.file_descriptor_proto().clone();
        protobuf_imports::drop_custom_options(&mut file);
        Ok(File::from_file_descriptor_proto(file))
    }
}

impl Decoder {
    pub fn new(text: &str, references: &[(String, String)]) -> Result<Self> {
        let mut resolver = ChainFileResolver::new();
        resolver.add(GoogleFileResolver::new());
        resolver.add(Texts(
            references.iter().cloned().chain([(ROOT.to_owned(), text.to_owned())]).collect(),
        ));
        let mut compiler = protox::Compiler::with_file_resolver(resolver);
        compiler
            .open_file(ROOT)
            .map_err(|cause| malformed(format!("the Protobuf schema cannot be read: {cause}")))?;
        Ok(Self(compiler.descriptor_pool().get_file_by_name(ROOT).expect("it was just opened")))
    }

    /// `path` counts among the file's messages, and then among those nested in each.
    fn message(&self, path: &[usize]) -> Result<MessageDescriptor> {
        let (first, nested) = path.split_first().unwrap_or((&0, &[]));
        let found = nested
            .iter()
            .fold(self.0.messages().nth(*first), |outer, at| outer?.child_messages().nth(*at));
        found.ok_or_else(|| malformed("the record names a message that its schema lacks"))
    }

    /// Those of a message, or of the one in its field `within`.
    pub fn fields(&self, path: &[usize], within: Option<&str>) -> Result<Vec<Field>> {
        let mut message = self.message(path)?;
        if let Some(name) = within {
            let inner = message
                .get_field_by_name(name)
                .and_then(|field| field.kind().as_message().cloned());
            message =
                inner.ok_or_else(|| malformed(format!("the schema has no field \"{name}\"")))?;
        }
        Ok(message.fields().map(|field| Field::typed(field.name(), type_of(&field))).collect())
    }

    pub fn decode(&self, path: &[usize], payload: &[u8]) -> Result<Json> {
        let message = DynamicMessage::decode(self.message(path)?, payload);
        members(&message.map_err(|cause| {
            malformed(format!("the record is not Protobuf of its schema: {cause}"))
        })?)
    }
}

/// The field of a message such as `google.protobuf.Int32Value`, which only makes a value optional.
fn wrapped(message: &MessageDescriptor) -> Option<FieldDescriptor> {
    message
        .get_field_by_name("value")
        .filter(|_| message.parent_file().name() == "google/protobuf/wrappers.proto")
}

/// Confluent's decimal or Debezium's, each of which has the fields `value` and `scale`.
fn is_scaled_digits(message: &MessageDescriptor) -> bool {
    (message.full_name() == "confluent.type.Decimal" || message.name() == "VariableScaleDecimal")
        && message.get_field_by_name("value").is_some_and(|it| it.kind() == Kind::Bytes)
        && message.get_field_by_name("scale").is_some()
}

fn type_of(field: &FieldDescriptor) -> Type {
    let one = match field.kind() {
        Kind::Double => Type::Float8,
        Kind::Float => Type::Float4,
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Type::Int4,
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint32 | Kind::Fixed32 => Type::Int8,
        Kind::Uint64 | Kind::Fixed64 => Type::Numeric(None),
        Kind::Bool => Type::Bool,
        Kind::String | Kind::Enum(_) => Type::Text,
        Kind::Bytes => Type::Bytea,
        Kind::Message(message) => match message.full_name() {
            "google.protobuf.Timestamp" => Type::TimestampTz(None),
            "google.protobuf.Duration" => Type::Interval,
            "google.type.Date" => Type::Date,
            "google.type.TimeOfDay" => Type::Time(None),
            "google.type.Decimal" => Type::Numeric(None),
            _ if is_scaled_digits(&message) => Type::Numeric(None),
            _ => wrapped(&message).map_or(Type::Jsonb, |inner| type_of(&inner)),
        },
    };
    if field.is_list() && one != Type::Jsonb { Type::array(one) } else { one }
}

fn members(message: &DynamicMessage) -> Result<Json> {
    let member = |field: FieldDescriptor| {
        let is_absent = field.supports_presence() && !message.has_field(&field);
        let value =
            if is_absent { Json::Null } else { json(&message.get_field(&field), &field.kind())? };
        Ok((field.name().to_owned(), value))
    };
    message.descriptor().fields().map(member).collect()
}

fn json(value: &Value, kind: &Kind) -> Result<Json> {
    Ok(match value {
        Value::Bool(value) => (*value).into(),
        Value::I32(value) => (*value).into(),
        Value::I64(value) => (*value).into(),
        Value::U32(value) => (*value).into(),
        Value::U64(value) => (*value).into(),
        Value::F32(value) => units::float(value),
        Value::F64(value) => units::float(value),
        Value::String(text) => text.as_str().into(),
        Value::Bytes(bytes) => hex(bytes).into(),
        Value::EnumNumber(number) => {
            let known = kind.as_enum().and_then(|labels| labels.get_value(*number));
            known.map_or(number.to_string(), |label| label.name().to_owned()).into()
        }
        Value::List(items) => items.iter().map(|item| json(item, kind)).collect::<Result<_>>()?,
        Value::Map(entries) => {
            let kind = kind
                .as_message()
                .map_or(kind.clone(), |entry| entry.map_entry_value_field().kind());
            let entry = |(key, value): (&MapKey, &Value)| {
                let key = json(&key.clone().into(), &kind)?;
                Ok((
                    key.as_str().map_or_else(|| key.to_string(), str::to_owned),
                    json(value, &kind)?,
                ))
            };
            entries.iter().map(entry).collect::<Result<_>>()?
        }
        Value::Message(message) => {
            let (mut object, descriptor) = (members(message)?, message.descriptor());
            let part = |name: &str| object[name].as_i64().unwrap_or(0);
            let micros =
                || part("seconds").saturating_mul(1_000_000).saturating_add(part("nanos") / 1000);
            match descriptor.full_name() {
                "google.protobuf.Timestamp" => {
                    units::moment(micros(), Unit::Micros, &Type::TimestampTz(None))?
                }
                "google.protobuf.Duration" => {
                    units::moment(micros(), Unit::Micros, &Type::Interval)?
                }
                "google.type.Date" => {
                    format!("{:04}-{:02}-{:02}", part("year"), part("month"), part("day")).into()
                }
                "google.type.TimeOfDay" => {
                    let minutes = part("hours") * 60 + part("minutes");
                    let micros = minutes.saturating_mul(60_000_000).saturating_add(micros());
                    units::moment(micros, Unit::Micros, &Type::Time(None))?
                }
                "google.type.Decimal" => {
                    object["value"].as_str().unwrap_or_default().parse().map_err(malformed)?
                }
                _ if is_scaled_digits(&descriptor) => {
                    let digits = message.get_field_by_name("value");
                    let digits = digits.as_deref().and_then(Value::as_bytes);
                    let scale = usize::try_from(part("scale")).unwrap_or(usize::MAX);
                    decimal(digits.map_or(&[], |digits| digits), scale)?
                }
                _ if wrapped(&descriptor).is_some() => object["value"].take(),
                _ => object,
            }
        }
    })
}
