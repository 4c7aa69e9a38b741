//! A value that is written in a style reads back as itself in that style.

use freshet_types::style::{DateFormat, DateOrder, DateStyle, IntervalStyle};
use freshet_types::{Interval, Style, TimeZone, Type, Value, text};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const FORMATS: [DateFormat; 4] =
    [DateFormat::Iso, DateFormat::Sql, DateFormat::Postgres, DateFormat::German];
const INTERVAL_STYLES: [IntervalStyle; 4] = [
    IntervalStyle::Postgres,
    IntervalStyle::Verbose,
    IntervalStyle::SqlStandard,
    IntervalStyle::Iso8601,
];

/// Zero, small or large, with either sign.
fn field(random: &mut StdRng, large: i64) -> i64 {
    let limit = *[0, 2, 100, large].choose(random).unwrap();
    random.random_range(-limit..=limit)
}

#[test]
fn values_read_back_in_every_style() {
    let random = &mut StdRng::seed_from_u64(1);
    let zones = ["UTC", "America/New_York", "5.5"].map(|name| TimeZone::parse(name).unwrap());
    for _ in 0..1000 {
        let format = *FORMATS.choose(random).unwrap();
        // German dates always have the day first.
        let is_day_first = format == DateFormat::German || random.random();
        let order = if is_day_first { DateOrder::DayFirst } else { DateOrder::MonthFirst };
        let style = Style {
            date: DateStyle { format, order },
            interval: *INTERVAL_STYLES.choose(random).unwrap(),
            extra_float_digits: None,
            escapes_bytes: random.random(),
        };
        let interval = Interval {
            months: field(random, 1 << 30) as i32,
            days: field(random, 1 << 30) as i32,
            micros: field(random, 1 << 60),
        };
        let notation = style.in_zone(zones.choose(random).unwrap());
        for (ty, value) in [
            (Type::Date, Value::Int(field(random, 2_000_000))),
            (Type::Timestamp(None), Value::Int(field(random, 1 << 57))),
            (Type::TimestampTz(None), Value::Int(field(random, 1 << 50))),
            (Type::array(Type::Interval), Value::List(vec![Value::Interval(interval)])),
            (Type::Bytea, Value::Bytes(random.random::<[u8; 8]>().into())),
        ] {
            let written = text::format(&value, &ty, notation);
            assert_eq!(text::parse(&written, &ty, notation), Ok(value), "{written} in {style:?}");
        }
    }
}
