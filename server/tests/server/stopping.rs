//! Whatever a statement is doing, it can be stopped. Left alone, each of these would spend far longer
//! in one batch or in one call than a test waits.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{Fixture, eventually};

const SETUP: &str = "
    CREATE TABLE t AS SELECT i AS x, 0 AS g FROM generate_series(1, 100000) i;
    CREATE TABLE empty (x int);
    CREATE FUNCTION costly(n int) RETURNS int IMMUTABLE LANGUAGE sql
        AS 'SELECT length(factorial(30000 + n % 100)::text)';
    CREATE FUNCTION pairs(n int) RETURNS bigint IMMUTABLE LANGUAGE sql
        AS 'SELECT count(*) FROM generate_series(1, n) a, generate_series(1, n) b WHERE a + b < 0'";

#[test]
fn a_timeout_stops_any_work() {
    let fixture = Fixture::new(SETUP);
    let statements = [
        "SELECT count(*) FROM t a JOIN t b ON a.x + b.x = -1",
        "SELECT count(*) FROM t a JOIN t b ON a.g = b.g AND a.x + b.x = -1",
        "SELECT count(*) FROM t a WHERE NOT EXISTS (SELECT FROM t b WHERE a.x + b.x < 0)",
        "SELECT count(*) FROM t a WHERE NOT EXISTS (SELECT FROM t b WHERE a.g = b.g)",
        "SELECT max(costly(x)) FROM t",
        "SELECT pairs(x + 1000000) FROM t",
        "SELECT x FROM t ORDER BY costly(x)",
        "SELECT max(length(s)) FROM (SELECT string_agg('', '') OVER (ORDER BY x ROWS BETWEEN 50000 PRECEDING AND CURRENT ROW EXCLUDE CURRENT ROW) s FROM t) w",
        "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 + 0 * costly(n) FROM r) SELECT count(*) FROM r",
        "SELECT count(*) FROM generate_series(1, 1000000000000)",
        "SELECT repeat('a', 10000000) LIKE '%' || repeat('a_', 100000) || 'b%'",
        "SELECT btrim(repeat('a', 10000000), repeat('b', 10000000) || 'a')",
        "SELECT string_agg(md5(x::text), '') ~ '[0-7](.{250}){100}z' FROM t",
        "SELECT ln(round(2.0 + x, 16000)) ^ 1.5 FROM t",
        "UPDATE t SET g = costly(x)",
        "DELETE FROM t WHERE costly(x) = 0",
        "COPY (SELECT costly(x) FROM t) TO STDOUT",
        "ALTER TABLE t ADD CHECK (costly(x) > 0)",
        "ALTER TABLE t ALTER g TYPE bigint USING costly(x)",
        "CREATE TABLE u AS SELECT costly(x) FROM t",
        "CREATE INDEX ON t (costly(x))",
        "CREATE MATERIALIZED VIEW v AS SELECT costly(x) FROM t",
        "CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM t a JOIN t b ON a.x + b.x = -1",
        "SELECT pg_sleep(100000)",
    ];
    for statement in statements {
        let mut client = fixture.client();
        client.run("SET statement_timeout = 200");
        assert_eq!(client.start(statement).result(), "57014", "{statement}");
    }
    assert_eq!(fixture.client().run("SELECT count(*), sum(g) FROM t"), "100000 0");
}

#[test]
fn a_cancel_reaches_the_workers_that_fill_a_view() {
    let fixture = Fixture::new(SETUP).reopen(2);
    let (client, mut watcher) = (fixture.client(), fixture.client());
    let pid = client.0.id();
    let filling = client.start("CREATE MATERIALIZED VIEW v AS SELECT costly(x) FROM t");
    eventually("it fills", || watcher.run("SELECT task FROM freshet.progress") == "backfill");
    assert_eq!(watcher.run(&format!("SELECT pg_cancel_backend({pid})")), "t");
    assert_eq!(filling.result(), "57014");
}

#[test]
fn stopping_a_read_of_a_view_does_not_harm_the_view() {
    let view = "CREATE MATERIALIZED VIEW v AS SELECT costly(x) FROM empty";
    let fixture = Fixture::new(&format!("{SETUP}; {view}"));
    let mut client = fixture.client();
    client.run("BEGIN; SAVEPOINT s; INSERT INTO empty SELECT generate_series(1, 8000)");
    client.run("SET LOCAL statement_timeout = 200");
    let (mut client, result) = client.start("SELECT count(*) FROM v").finish();
    assert!(result.unwrap_err().message().contains("statement timeout"));
    client.run("ROLLBACK TO s; INSERT INTO empty VALUES (NULL); COMMIT");
    assert_eq!(client.run("TABLE v"), "NULL");
}

#[test]
fn a_sort_of_many_batches_gives_every_row_in_order() {
    let (fixture, mut rng) = (Fixture::new(""), StdRng::seed_from_u64(1));
    for rows in [0, 1, 100, 20_000] {
        let (factor, modulus) = (rng.random_range(2..10_000_i64), rng.random_range(2..5_000_i64));
        // The keys agree in more bytes than the sort keeps beside each row.
        let query = format!(
            "SELECT i, ARRAY[i] FROM generate_series(1, {rows}) i
            ORDER BY repeat('k', i % 3 * 10) || i * {factor} % {modulus} DESC, i"
        );
        let key =
            |i: &i64| format!("{}{}", "k".repeat((i % 3 * 10) as usize), i * factor % modulus);
        let mut expected: Vec<i64> = (1..=rows).collect();
        expected.sort_by_cached_key(|i| std::cmp::Reverse(key(i)));
        let expected: Vec<_> = expected.iter().map(|i| format!("{i} {{{i}}}")).collect();
        assert_eq!(fixture.client().run(&query), expected.join("; "));
    }
}

/// A long text is matched without the regex library, which cannot be interrupted.
#[test]
fn a_pattern_matches_a_long_text_as_it_does_a_short_one() {
    let fixture = Fixture::new("");
    for (pattern, expected) in [("^ab", "t ab"), ("b-+c", "f NULL"), ("c(d|e){1,250}$", "t e")] {
        // What cannot match makes the pattern large.
        let pattern = format!("{pattern}|z{{250}}z{{250}}");
        for length in [1, 200_000] {
            let query = format!(
                "SELECT t ~ '{pattern}', substring(t, '{pattern}')
                FROM (SELECT 'ab ' || repeat('-', {length}) || 'cde' AS t) long"
            );
            assert_eq!(fixture.client().run(&query), expected, "{query}");
        }
    }
}
