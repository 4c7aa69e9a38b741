//! Sound input, changed at random. Any answer will do but an internal error or a lost connection.
//!
//! `FRESHET_FUZZ` multiplies the number of cases, for a longer run than the usual one.

use std::io::{Read, Write};

use postgres::Client;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::{Freshet, Sql};

#[path = "../../../connectors/src/postgres/pgoutput.rs"]
#[expect(dead_code)]
mod pgoutput;

fn cases(usual: u64) -> impl Iterator<Item = StdRng> {
    let times = std::env::var("FRESHET_FUZZ").map_or(1, |times| times.parse().unwrap());
    (0..usual * times).map(StdRng::seed_from_u64)
}

fn mutate<T: Clone>(rng: &mut StdRng, sound: &[T], others: &[T]) -> Vec<T> {
    let mut items = sound.to_vec();
    for _ in 0..rng.random_range(1..3) {
        let at = rng.random_range(0..=items.len());
        let end = items.len().min(at + rng.random_range(0..3));
        let source = if rng.random() { sound } else { others };
        let from = rng.random_range(0..source.len());
        items.splice(at..end, source[from..].iter().take(rng.random_range(0..3)).cloned());
    }
    items
}

const BYTES: &[u8] =
    b"\0\0\0\0\xff\xff\xff\xff\x7f\xff\xff\x80\0\x01\x02\x40\xc0\"\\\\.\r\n,\t{}[]-9e99:";

#[track_caller]
fn assert_handled<T>(outcome: Result<T, postgres::Error>, input: &dyn std::fmt::Debug) {
    let error =
        outcome.err().filter(|error| error.code().is_none_or(|code| code.code().starts_with("XX")));
    assert!(error.is_none(), "{input:?}: {error:?}");
}

#[test]
fn statements() {
    let suites = [
        include_str!("../../../sqllogictest/suites/views/grouping.slt"),
        include_str!("../../../sqllogictest/suites/views/joins.slt"),
        include_str!("../../../sqllogictest/suites/views/subqueries.slt"),
        include_str!("../../../sqllogictest/suites/views/windows.slt"),
        include_str!("../../../sqllogictest/suites/alter/columns.slt"),
        include_str!("../../../sqllogictest/suites/tables/upserts.slt"),
        include_str!("../../../sqllogictest/suites/functions/defined.slt"),
        include_str!("../../../sqllogictest/suites/freshet/time.slt"),
        include_str!("../../../sqllogictest/suites/freshet/vectors.slt"),
        include_str!("../../../sqllogictest/suites/freshet/reducers.slt"),
    ];
    let (_freshet, mut client) = Freshet::start("");
    for mut rng in cases(1) {
        for suite in suites {
            let words = |text: &'static str| Vec::from_iter(text.split_inclusive([' ', '(', ',']));
            let records = suite.split("\n\n").filter(|record| !record.starts_with('#'));
            let texts =
                records.filter_map(|record| record.split_once('\n')?.1.split("----").next());
            let statements: Vec<_> = texts.flat_map(|text| text.split(";\n")).collect();
            let others: Vec<_> = statements
                .iter()
                .flat_map(|sql| words(sql))
                .chain(["NULL ", "-1 ", "* ", ") ", "'' ", "9e99 "])
                .collect();
            client.run("DROP SCHEMA IF EXISTS s CASCADE; CREATE SCHEMA s; SET search_path = s; SET statement_timeout = '2s'");
            for sql in &statements {
                for _ in 0..6 {
                    let changed = mutate(&mut rng, &words(sql), &others).concat();
                    assert_handled(client.batch_execute(&format!("BEGIN; {changed}")), &changed);
                    client.run("ROLLBACK");
                }
                assert_handled(client.batch_execute(sql), sql);
                client.run("ROLLBACK");
            }
        }
    }
}

const VALUES: [(&str, &str); 16] = [
    ("bool", "true"),
    ("int8", "-12"),
    ("float4", "1.5e3"),
    ("numeric", "-12345.678900"),
    ("varchar(9)", "a\"é,"),
    ("bytea", "\\x00ff"),
    ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("date", "2026-02-28"),
    ("time", "23:59:59.5"),
    ("timestamptz", "2026-02-28 12:00:01.25+02"),
    ("interval", "1 year 2 days 03:04:05"),
    ("json", "[1, \"\\u00e9\"]"),
    ("jsonb", "{\"a\": [1.5e2, null]}"),
    ("text[]", "{a,NULL,\"b c\"}"),
    ("numeric[]", "{1.5,NaN}"),
    ("vector", "[1,2.5]"),
];

fn copy(client: &mut Client, format: &str, bytes: &[u8]) -> Result<u64, postgres::Error> {
    let mut writer = client.copy_in(&format!("COPY t FROM STDIN (FORMAT {format})"))?;
    writer.write_all(bytes).unwrap();
    writer.finish()
}

/// What is accepted must also be fit to read back.
#[test]
fn copy_and_the_values_of_each_type() {
    let (_freshet, mut client) = Freshet::start("");
    for (ty, value) in VALUES {
        client.run(&format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (v {ty}); INSERT INTO t VALUES ('{value}')"
        ));
        for format in ["binary", "text", "csv, HEADER"] {
            let mut sound = Vec::new();
            client
                .copy_out(&format!("COPY t TO STDOUT (FORMAT {format})"))
                .unwrap()
                .read_to_end(&mut sound)
                .unwrap();
            for mut rng in cases(25) {
                let mut bytes = mutate(&mut rng, &sound, BYTES);
                // Most changes to the binary format would break its frame, and never reach a value.
                if format == "binary" && rng.random_bool(0.8) {
                    let (head, value) = (&sound[..21], &sound[25..sound.len() - 2]);
                    let mut changed = mutate(&mut rng, value, BYTES);
                    if rng.random() {
                        changed.resize(value.len(), *BYTES.choose(&mut rng).unwrap());
                    }
                    bytes = [head, &(changed.len() as u32).to_be_bytes(), &changed, b"\xff\xff"]
                        .concat();
                }
                client.run("BEGIN");
                let outcome = copy(&mut client, format, &bytes);
                assert_handled(
                    outcome.and_then(|_| client.simple_query("SELECT v, to_jsonb(v) FROM t")),
                    &(ty, &bytes),
                );
                client.run("ROLLBACK");
            }
        }
    }
}

#[test]
fn replication_messages() {
    let bodies: [&[u8]; 5] = [
        b"B\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x02",
        b"C\0\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x02",
        b"R\0\0\0\x07public\0t\0d\0\x01\x01id\0\0\0\0\x17\xff\xff\xff\xff",
        b"U\0\0\0\x07K\0\x01t\0\0\0\x011N\0\x03t\0\0\0\x0222nu",
        b"T\0\0\0\x02\0\0\0\0\x07\0\0\0\x08",
    ];
    for body in bodies {
        let message = |body: &[u8]| [b"w", &[0; 24][..], body].concat();
        assert!(
            pgoutput::parse(&message(body))
                .is_some_and(|parsed| parsed != pgoutput::Message::Other)
        );
        let refused = cases(2000).filter_map(|mut rng| {
            pgoutput::parse(&message(&mutate(&mut rng, body, BYTES))).is_none().then_some(())
        });
        assert!(refused.count() > 0);
    }
}
