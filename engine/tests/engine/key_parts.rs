//! Nodes are chosen by the leading parts of keys, so the ends of those must be found exactly.

use freshet_types::key::{self, Order, Part};
use freshet_types::{TimeZone, Type, Value, text};

#[test]
fn a_part_ends_where_it_was_written_to() {
    let numbers = "0 1 -1 0.5 -12.25 100 1e80 -1e80 1e-80 -1e-80 NaN Infinity -Infinity";
    let samples = [
        (Type::Bool, "t f"),
        (Type::Int8, "0 -1 1 255 256 -257 9223372036854775807 -9223372036854775808"),
        (Type::Interval, "0 -1day 100years"),
        (Type::Timestamp(None), "1999-12-31 2026-01-01 infinity"),
        (Type::Float8, numbers),
        (Type::Numeric(None), numbers),
        (Type::Text, " a \u{1} zürich"),
        (Type::Bytea, r"\x \x00 \x0000ff \xff00 \xffff"),
        (Type::Uuid, "00000000-0000-0000-0000-000000000000"),
    ];
    for (ty, texts) in samples {
        let values = texts.split(' ').map(|it| text::parse(it, &ty, &TimeZone::utc()).unwrap());
        for value in values.chain([Value::Null]) {
            for order in [Order::ASC, Order::DESC] {
                let keys = key::encode(&[(&value.repeat(&ty, 1), &ty, order)], 1);
                let (key, part) = (keys.get(0), Part::new(&ty, order).unwrap());
                for next in [0, 2, 0x80, 0xff] {
                    assert_eq!(
                        part.length(&[key, &[next; 3]].concat()),
                        Some(key.len()),
                        "{ty} {value:?}"
                    );
                }
                assert!(
                    (0..key.len()).all(|cut| part.length(&key[..cut]).is_none()),
                    "{ty} {value:?}"
                );
            }
        }
    }
}
