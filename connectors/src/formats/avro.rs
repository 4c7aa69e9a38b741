//! Avro records, as JSON in which dates, times and bytes are PostgreSQL's text for them.

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::{NamesRef, ResolvedSchema};
use apache_avro::types::Value as Avro;
use freshet_types::{Numeric, NumericModifier, Result, Type};
use num_bigint::BigInt;

use crate::record::units::{self, Unit};
use crate::record::{Json, hex};
use crate::{Field, malformed};

/// The most that one value may claim to need.
const MAX_VALUE_BYTES: usize = 64 << 20;

pub struct Decoder {
    /// Those that the last one refers to, and then that one.
    schemas: Vec<Schema>,
}

impl Decoder {
    pub fn new(text: &str, references: &[&str]) -> Result<Self> {
        apache_avro::util::max_allocation_bytes(MAX_VALUE_BYTES);
        let (root, mut schemas) =
            Schema::parse_str_with_list(text, references).map_err(malformed)?;
        schemas.push(root);
        Ok(Self { schemas })
    }

    fn resolved(&self) -> Result<(&Schema, ResolvedSchema<'_>)> {
        let resolved =
            ResolvedSchema::new_with_schemata(self.schemas.iter().collect()).map_err(malformed)?;
        Ok((&self.schemas[self.schemas.len() - 1], resolved))
    }

    /// Those of the record, or of the one in its field `within`.
    pub fn fields(&self, within: Option<&str>) -> Result<Vec<Field>> {
        let (root, resolved) = self.resolved()?;
        let fields_of = |schema| match bare(schema, resolved.get_names()) {
            Schema::Record(record) => Ok(&record.fields[..]),
            _ => Err(malformed("the Avro schema is not that of a record")),
        };
        let mut fields = fields_of(root)?;
        if let Some(name) = within {
            let inner = fields.iter().find(|field| field.name == name);
            fields = fields_of(
                &inner
                    .ok_or_else(|| malformed(format!("the schema has no field \"{name}\"")))?
                    .schema,
            )?;
        }
        let field = |field: &apache_avro::schema::RecordField| {
            let ty = type_of(&field.schema, resolved.get_names());
            // The defaults of other types are written in Avro's own units.
            let default = field.default.as_ref().and_then(|default| match (default, &ty) {
                (Json::String(text), Type::Text) => Some(text.clone()),
                (
                    Json::Number(_) | Json::Bool(_),
                    Type::Int4 | Type::Int8 | Type::Float4 | Type::Float8 | Type::Bool,
                ) => Some(default.to_string()),
                _ => None,
            });
            Field { default, ..Field::typed(&field.name, ty) }
        };
        Ok(fields.iter().map(field).collect())
    }

    pub fn decode(&self, mut payload: &[u8]) -> Result<Json> {
        let (root, resolved) = self.resolved()?;
        let reader =
            GenericDatumReader::builder(root).resolved_writer_schemata(resolved.clone()).build();
        let value = reader.and_then(|reader| reader.read_value(&mut payload));
        let value = value
            .map_err(|cause| malformed(format!("the record is not Avro of its schema: {cause}")))?;
        if !payload.is_empty() {
            return Err(malformed("the record is longer than its Avro schema says"));
        }
        json(value, root, resolved.get_names())
    }
}

fn named<'a>(schema: &'a Schema, names: &NamesRef<'a>) -> &'a Schema {
    match schema {
        Schema::Ref { name } => names.get(name).copied().unwrap_or(schema),
        _ => schema,
    }
}

/// Without a union that only allows NULL as well.
fn bare<'a>(schema: &'a Schema, names: &NamesRef<'a>) -> &'a Schema {
    let Schema::Union(union) = schema else { return named(schema, names) };
    match union.variants() {
        [only] | [Schema::Null, only] | [only, Schema::Null] => named(only, names),
        _ => schema,
    }
}

fn type_of<'a>(schema: &'a Schema, names: &NamesRef<'a>) -> Type {
    match bare(schema, names) {
        Schema::Boolean => Type::Bool,
        Schema::Int => Type::Int4,
        Schema::Long => Type::Int8,
        Schema::Float => Type::Float4,
        Schema::Double => Type::Float8,
        Schema::Bytes | Schema::Fixed(_) => Type::Bytea,
        Schema::Null | Schema::String | Schema::Enum(_) => Type::Text,
        Schema::Decimal(size) if size.precision.get() <= 1000 => {
            Type::Numeric(Some(NumericModifier {
                precision: size.precision.get() as u16,
                scale: size.scale as i16,
            }))
        }
        Schema::Decimal(_) | Schema::BigDecimal => Type::Numeric(None),
        Schema::Uuid(_) => Type::Uuid,
        Schema::Date => Type::Date,
        Schema::TimeMillis | Schema::TimeMicros => Type::Time(None),
        Schema::TimestampMillis | Schema::TimestampMicros | Schema::TimestampNanos => {
            Type::TimestampTz(None)
        }
        Schema::LocalTimestampMillis
        | Schema::LocalTimestampMicros
        | Schema::LocalTimestampNanos => Type::Timestamp(None),
        Schema::Duration(_) => Type::Interval,
        Schema::Array(array) => match type_of(&array.items, names) {
            Type::Array(_) | Type::Jsonb => Type::Jsonb,
            element => Type::array(element),
        },
        Schema::Map(_) | Schema::Union(_) | Schema::Record(_) | Schema::Ref { .. } => Type::Jsonb,
    }
}

/// A number from its digits in two's complement, most significant first.
pub fn decimal(bytes: &[u8], scale: usize) -> Result<Json> {
    let scale = u32::try_from(scale).ok().filter(|scale| *scale <= 1000 && bytes.len() <= 1000);
    let number = Numeric::from_big(
        BigInt::from_signed_bytes_be(bytes),
        scale.ok_or_else(|| malformed("a decimal is too long"))?,
    );
    number.to_string().parse().map_err(malformed)
}

fn json<'a>(value: Avro, schema: &'a Schema, names: &NamesRef<'a>) -> Result<Json> {
    let (zoned, local, time) = (Type::TimestampTz(None), Type::Timestamp(None), Type::Time(None));
    Ok(match (value, named(schema, names)) {
        (Avro::Union(at, value), Schema::Union(union)) => {
            json(*value, &union.variants()[at as usize], names)?
        }
        (Avro::Array(items), Schema::Array(array)) => {
            items.into_iter().map(|item| json(item, &array.items, names)).collect::<Result<_>>()?
        }
        (Avro::Map(members), Schema::Map(map)) => members
            .into_iter()
            .map(|(key, value)| Ok((key, json(value, &map.types, names)?)))
            .collect::<Result<_>>()?,
        (Avro::Record(values), Schema::Record(record)) => {
            let members = values.into_iter().zip(&record.fields);
            members
                .map(|((name, value), field)| Ok((name, json(value, &field.schema, names)?)))
                .collect::<Result<_>>()?
        }
        (Avro::Decimal(digits), Schema::Decimal(size)) => {
            decimal(&Vec::try_from(&digits).map_err(malformed)?, size.scale)?
        }
        (Avro::BigDecimal(number), _) => number.to_string().parse().map_err(malformed)?,
        (Avro::Null, _) => Json::Null,
        (Avro::Boolean(value), _) => value.into(),
        (Avro::Int(value), _) => value.into(),
        (Avro::Long(value), _) => value.into(),
        (Avro::Float(value), _) => units::float(value),
        (Avro::Double(value), _) => units::float(value),
        (Avro::Bytes(bytes) | Avro::Fixed(_, bytes), _) => hex(&bytes).into(),
        (Avro::String(text) | Avro::Enum(_, text), _) => text.into(),
        (Avro::Uuid(uuid), _) => uuid.to_string().into(),
        (Avro::Date(days), _) => units::moment(days.into(), Unit::Days, &Type::Date)?,
        (Avro::TimeMillis(count), _) => units::moment(count.into(), Unit::Millis, &time)?,
        (Avro::TimeMicros(count), _) => units::moment(count, Unit::Micros, &time)?,
        (Avro::TimestampMillis(count), _) => units::moment(count, Unit::Millis, &zoned)?,
        (Avro::TimestampMicros(count), _) => units::moment(count, Unit::Micros, &zoned)?,
        (Avro::TimestampNanos(count), _) => units::moment(count, Unit::Nanos, &zoned)?,
        (Avro::LocalTimestampMillis(count), _) => units::moment(count, Unit::Millis, &local)?,
        (Avro::LocalTimestampMicros(count), _) => units::moment(count, Unit::Micros, &local)?,
        (Avro::LocalTimestampNanos(count), _) => units::moment(count, Unit::Nanos, &local)?,
        (Avro::Duration(span), _) => {
            let [months, days, millis]: [u32; 3] =
                [span.months().into(), span.days().into(), span.millis().into()];
            format!("{months} months {days} days {millis} milliseconds").into()
        }
        _ => return Err(malformed("an Avro value does not match its schema")),
    })
}
