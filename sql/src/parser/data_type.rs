//! The names of types.

use freshet_types::datetime::{IntervalFields, Unit};
use freshet_types::{Error, Interval, Result, SqlState};

use super::Parser;
use super::ast::{Name, TypeName};
use super::tokens::Kind;

const STANDARD_NAMES: &[(&str, &str)] = &[
    ("integer", "int4"),
    ("int", "int4"),
    ("smallint", "int2"),
    ("bigint", "int8"),
    ("real", "float4"),
    ("double precision", "float8"),
    ("float", "float"),
    ("numeric", "numeric"),
    ("decimal", "numeric"),
    ("dec", "numeric"),
    ("boolean", "bool"),
    ("varchar", "varchar"),
    ("character varying", "varchar"),
    ("char varying", "varchar"),
    ("character", "bpchar"),
    ("char", "bpchar"),
    ("nchar", "bpchar"),
    ("bit varying", "varbit"),
    ("timestamp", "timestamp"),
    ("time", "time"),
    ("interval", "interval"),
];

const INTERVAL_FIELDS: &[(&str, Unit)] = &[
    ("year", Unit::Year),
    ("month", Unit::Month),
    ("day", Unit::Day),
    ("hour", Unit::Hour),
    ("minute", Unit::Minute),
    ("second", Unit::Second),
];

impl Parser<'_> {
    pub fn type_name(&mut self) -> Result<TypeName> {
        let mut ty = match self.standard_type()? {
            Some(ty) => ty,
            None => {
                let (name, modifiers) = (self.name()?, self.modifiers()?);
                TypeName { name, modifiers, interval_fields: None, array: false }
            }
        };
        if ty.name.last() == "interval" {
            self.interval_fields(&mut ty)?;
        }
        // As in PostgreSQL, the bounds of an array are documentation.
        ty.array = self.eat("array");
        while self.eat("[") {
            ty.array = true;
            if *self.kind(0) == Kind::Number {
                self.integer()?;
            }
            self.expect("]")?;
        }
        Ok(ty)
    }

    /// A type that has a keyword of its own.
    pub fn standard_type(&mut self) -> Result<Option<TypeName>> {
        let at = self.at();
        let Some(mut name) = self.choose(STANDARD_NAMES) else { return Ok(None) };
        let mut modifiers = self.modifiers()?;
        match name {
            "bpchar" if modifiers.is_empty() => modifiers.push(1),
            "float" => {
                name = match std::mem::take(&mut modifiers)[..] {
                    [1..=24] => "float4",
                    [] | [25..=53] => "float8",
                    _ => {
                        let message = "precision for type float must be between 1 and 53 bits";
                        let error = Error::new(SqlState::INVALID_PARAMETER_VALUE, message);
                        return Err(error.with_position(at));
                    }
                }
            }
            "time" | "timestamp"
                if !self.eat("without time zone") && self.eat("with time zone") =>
            {
                name = if name == "time" { "timetz" } else { "timestamptz" };
            }
            _ => {}
        }
        let name = Name::built_in(name, at);
        Ok(Some(TypeName { name, modifiers, interval_fields: None, array: false }))
    }

    fn modifiers(&mut self) -> Result<Vec<i64>> {
        if self.sees("(") { self.enclosed_list(Self::integer) } else { Ok(Vec::new()) }
    }

    pub fn interval_fields(&mut self, ty: &mut TypeName) -> Result<()> {
        if !ty.modifiers.is_empty() {
            ty.interval_fields = Some(IntervalFields::ALL);
            return Ok(());
        }
        let Some(largest) = self.choose(INTERVAL_FIELDS) else { return Ok(()) };
        let mut smallest = largest;
        if self.eat("to") {
            // Months and days do not mix.
            let fits =
                |unit: &Unit| *unit < largest && (*unit > Unit::Day) == (largest > Unit::Day);
            smallest =
                self.choose(INTERVAL_FIELDS).filter(fits).ok_or_else(|| self.unexpected())?;
        }
        ty.interval_fields = Some(IntervalFields { largest, smallest });
        if smallest == Unit::Second {
            ty.modifiers = self.modifiers()?;
        }
        Ok(())
    }

    /// The value of `SET TIME ZONE INTERVAL '…' [HOUR [TO MINUTE]]`, as the setting takes it.
    pub fn zone_interval(&mut self) -> Result<String> {
        let mut ty = self.standard_type()?.ok_or_else(|| self.unexpected())?;
        let text = self.string()?;
        self.interval_fields(&mut ty)?;
        let fields = ty.interval_fields.unwrap_or(IntervalFields::ALL);
        if fields != IntervalFields::ALL
            && (fields.largest > Unit::Hour || fields.smallest < Unit::Minute)
        {
            let message = "time zone interval must be HOUR or HOUR TO MINUTE";
            return Err(Error::new(SqlState::SYNTAX_ERROR, message).with_position(ty.name.at));
        }
        Ok(format!("interval '{}'", Interval::parse_fields(&text, fields, Default::default())?))
    }
}
