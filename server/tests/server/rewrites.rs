//! The rules that only views are planned with, against the same queries run once.

use rand::rngs::StdRng;

use crate::churn::{any_write, churn, nullable, number};
use crate::support::{Fixture, eventually};

const TABLES: &str = "
    CREATE TABLE a (id int PRIMARY KEY, k int, x int, y int, list numeric[], ts timestamptz);
    CREATE TABLE b (id int PRIMARY KEY, k int, x int, y int, list numeric[], ts timestamptz)";

fn write(rng: &mut StdRng, step: i32) -> String {
    any_write(rng, step, "k, x, y, list, ts", |rng| {
        let list = nullable(rng, |rng| {
            format!(
                "ARRAY[{}, {} * 1.0, {}]::numeric[]",
                number(rng, 4),
                number(rng, 4),
                number(rng, 8)
            )
        });
        // No row comes within hours of a threshold.
        let ts = format!("now() - ({} * 24 + 12) * interval '1 hour'", number(rng, 10));
        format!("{}, {}, {}, {list}, {ts}", number(rng, 3), number(rng, 8), number(rng, 8))
    })
}

fn check(queries: &[&str]) {
    churn(TABLES, &queries.iter().map(|query| (*query, *query)).collect::<Vec<_>>(), write);
}

#[test]
fn joins_by_cases() {
    check(&[
        "SELECT a.id, b.id AS other FROM a JOIN b ON a.x = b.x OR a.x = b.y",
        "SELECT a.k, b.y FROM a FULL JOIN b ON a.k = b.k AND (a.x = b.y AND a.y > 2 OR a.y = b.x)",
        "SELECT a.id, b.id AS other FROM a LEFT JOIN b ON a.x IN (b.x, b.y, b.k)",
        "SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE a.k = b.k AND (a.x = b.x OR a.y = b.y))",
        "SELECT count(*) FROM a, b, a c WHERE (a.x = b.x OR a.y = b.k) AND (c.x = b.y OR c.y = a.k)",
        "SELECT a.id, b.id AS other FROM a LEFT JOIN b ON a.x::numeric = ANY (b.list)",
        "SELECT a.id, b.id AS other FROM a JOIN b ON a.x = ANY (b.list) OR b.y = ANY (a.list)",
        "SELECT id FROM b WHERE EXISTS (SELECT FROM a WHERE a.x = ANY (b.list) AND a.y = ANY (b.list))",
        "SELECT a.id, b.id AS other FROM a JOIN b ON a.x <= b.y AND b.x <= a.y",
        "SELECT a.id, b.id AS other FROM a FULL JOIN b ON a.k = b.k AND a.x < b.y AND a.y > b.x",
        "WITH RECURSIVE r AS (SELECT 1 AS n UNION SELECT k + x FROM r JOIN a ON n = x OR n = y) TABLE r",
    ]);
}

#[test]
fn nearest_rows() {
    check(&[
        "SELECT a.id, n.y FROM a LEFT JOIN LATERAL (SELECT y FROM b WHERE k = a.k AND x <= a.x ORDER BY x DESC LIMIT 1) n ON true",
        "SELECT id, (SELECT id FROM b WHERE x > a.x ORDER BY x, y DESC LIMIT 1) AS next FROM a",
        "SELECT a.id, n.id AS other FROM a, LATERAL (SELECT id FROM b WHERE x < a.y ORDER BY x DESC OFFSET 1 LIMIT 2) n",
        "SELECT a.id, n.id AS other FROM a, LATERAL (SELECT id FROM b WHERE x >= a.x ORDER BY x FETCH FIRST 1 ROW WITH TIES) n",
        "SELECT DISTINCT ON (a.id) a.id, b.y FROM a LEFT JOIN b ON b.k = a.k AND b.x <= a.x ORDER BY a.id, b.x DESC",
        "SELECT DISTINCT ON (a.k) a.id, b.y FROM a JOIN b ON b.x <= a.x ORDER BY a.k, b.x DESC",
        // These are not the nearest rows of each left row.
        "SELECT id, (SELECT id FROM b WHERE x <= a.x ORDER BY x LIMIT 1) AS first FROM a",
        "SELECT id, (SELECT id FROM b WHERE x <= a.x AND y <> a.y ORDER BY x DESC LIMIT 1) AS last FROM a",
        "SELECT DISTINCT ON (a.id, b.k) a.id, b.x FROM a JOIN b ON b.x <= a.x ORDER BY a.id, b.k, b.x DESC",
    ]);
}

#[test]
fn partial_sums() {
    const ON: &str = "b.id = -a.x";
    let queries = [
        "SELECT b.k, count(*), count(a.y) AS ys, sum(a.y), avg(a.y), min(a.ts), bool_or(a.y > 3) FROM a JOIN b ON @ GROUP BY 1",
        "SELECT count(*), sum(a.y * 1.50 + a.k) FILTER (WHERE a.k > 0), max(a.list) FROM a JOIN b ON @ AND b.y > 1",
        "SELECT b.id, count(*), count(a.id) AS own, avg(a.y * 0.1) FROM b LEFT JOIN a ON @ GROUP BY b.id",
        "SELECT b.k, a.k AS own, a.y > 3 AS high, count(*), sum(a.y) FROM b LEFT JOIN a ON @ GROUP BY 1, 2, 3",
        "SELECT b.y, count(a.y) FILTER (WHERE a.k = 1), sum(a.id) FROM a LEFT JOIN b ON @ GROUP BY 1",
        "SELECT c.k, sum(a.y) FROM a JOIN b ON @ LEFT JOIN a c ON c.y = b.y WHERE EXISTS (SELECT FROM a WHERE k = b.k) GROUP BY 1",
        "SELECT DISTINCT b.k, a.k AS own FROM a JOIN b ON @",
        "SELECT b.id, count(*) FROM a JOIN b ON @ GROUP BY 1 HAVING sum(a.y) > 3 ORDER BY 2 DESC LIMIT 2",
        // A padded row counts in these, and a row without a match would fail the last.
        "SELECT b.k, sum(coalesce(a.y, 1)), count(*) FILTER (WHERE a.y IS NULL) FROM b LEFT JOIN a ON @ GROUP BY 1",
        "SELECT a.y IS NULL, count(*) FROM b LEFT JOIN a ON @ GROUP BY 1",
        "SELECT sum(10 / a.x) FROM a JOIN b ON @ AND b.id < 0",
    ];
    let queries = queries.map(|query| query.replace('@', ON));
    let setup =
        format!("{TABLES}; INSERT INTO b SELECT -i, i % 3, i, i FROM generate_series(1, 7) i");
    churn(&setup, &queries.each_ref().map(|query| (&**query, &**query)), write);
}

#[test]
fn dense_ranks() {
    check(&[
        "SELECT * FROM (SELECT id, dense_rank() OVER (PARTITION BY k ORDER BY x DESC) AS r FROM a) s WHERE r <= 3",
        "SELECT * FROM (SELECT id, dense_rank() OVER w AS r, row_number() OVER w FROM a WINDOW w AS (ORDER BY x / 2, k)) s WHERE r = 2",
        "SELECT * FROM (SELECT x, dense_rank() OVER (ORDER BY count(*)) AS r FROM a GROUP BY x) s WHERE r < 3",
    ]);
}

#[test]
fn the_clock_in_any_expression() {
    check(&[
        "SELECT id, ts > now() - interval '3 days' AS new, now() - ts >= interval '5 days' AS old, ts <> now() AS other FROM a",
        "SELECT k, count(*) FILTER (WHERE ts BETWEEN now() - interval '7 days' AND now() - interval '2 days'),
            max(ts) < now() - interval '1 day' AS dormant FROM a GROUP BY k",
        "SELECT id, CASE WHEN x <> 0 THEN ts + interval '240 days' / x > now() + interval '900 days' END AS far FROM a",
        "SELECT id, ts > nullif(now(), now()) AS unknown FROM a",
        "SELECT id FROM a WHERE ts < now() - interval '8 days' OR ts > now() - interval '2 days'",
        "SELECT a.id, b.id AS other FROM a FULL JOIN b ON a.k = b.k AND a.ts > now() - interval '4 days'",
        "WITH p AS (SELECT now() - interval '4 days' AS since) SELECT id FROM a, p WHERE ts > since",
        "WITH p AS (SELECT now() - interval '4 days' AS since) SELECT id FROM a WHERE ts > (TABLE p)",
        "SELECT id, k IN (SELECT k FROM b WHERE ts > now() - interval '3 days') AS active FROM a",
        "SELECT id, (SELECT count(*) FILTER (WHERE a.ts > now() - interval '3 days' AND b.x > 1) FROM b WHERE k = a.k) FROM a",
        "SELECT id FROM a WHERE k = 2 OR ts > nullif(now(), now())",
        "SELECT count(ts + interval '240 days' / x > now() + interval '900 days' OR NULL) FILTER (WHERE x <> 0) FROM a",
        "SELECT id, count(*) OVER (PARTITION BY ts > now() - interval '3 days') FROM a",
        "SELECT id, current_date - (current_date - x) AS days FROM a",
    ]);
}

#[test]
fn a_moving_clock_costs_only_the_rows_that_it_passes() {
    let fixture = Fixture::new(
        "CREATE TABLE t (ts timestamptz);
         INSERT INTO t SELECT now() + i * interval '1 day' FROM generate_series(-5000, 5000) i WHERE i <> 0;
         CREATE MATERIALIZED VIEW v AS SELECT count(*) FILTER (WHERE ts < now()) FROM t",
    );
    let (mut client, before) = (fixture.client(), fixture.database.snapshot().rows_touched());
    client.run("INSERT INTO t VALUES (now() + interval '0.2 s')");
    eventually("the row has passed", || client.run("TABLE v") == "5001");
    client.run("INSERT INTO t VALUES (NULL)");
    let touched = fixture.database.snapshot().rows_touched() - before;
    assert!(touched < 2500, "{touched}");
}

#[test]
fn a_join_follows_keys_before_columns_that_are_merely_equal() {
    let fixture = Fixture::new(
        "CREATE TABLE accounts (id int PRIMARY KEY, region int, tier int);
         CREATE TABLE transfers (id int PRIMARY KEY, payer int, payee int);
         INSERT INTO accounts SELECT i, i % 5, i % 3 FROM generate_series(1, 4000) i;
         INSERT INTO transfers SELECT i, i * 7 % 4000, i * 13 % 4000 FROM generate_series(1, 1000) i;
         CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM transfers JOIN accounts a ON a.id = payer JOIN accounts b ON b.id = payee
         WHERE a.region = b.region AND a.tier = b.tier AND a.tier IN (0, 1)",
    );
    let before = fixture.database.snapshot().rows_touched();
    fixture.client().run("UPDATE accounts SET region = region + 1 WHERE id <= 100");
    let touched = fixture.database.snapshot().rows_touched() - before;
    assert!(touched < 5000, "{touched}");
    fixture.client().verify("v");
}

#[test]
fn a_changed_dimension_costs_its_groups_and_not_its_facts() {
    let fixture = Fixture::new(
        "CREATE TABLE shops (id int PRIMARY KEY, region int); INSERT INTO shops VALUES (0, 0), (1, 1);
         CREATE TABLE sales (shop int, price numeric(8, 2), units int);
         INSERT INTO sales SELECT i % 2, i, i % 7 FROM generate_series(1, 5000) i;
         CREATE MATERIALIZED VIEW v AS
         SELECT region, count(*), sum(price * units) FROM shops LEFT JOIN sales ON shop = id GROUP BY region",
    );
    let before = fixture.database.snapshot().rows_touched();
    fixture.client().run("UPDATE shops SET region = 2 WHERE id = 0");
    let touched = fixture.database.snapshot().rows_touched() - before;
    assert!(touched < 100, "{touched}");
    fixture.client().verify("v");
}

#[test]
fn a_subtree_moves_up_and_back_at_no_cost_to_its_rows() {
    let fixture = Fixture::new(
        "CREATE TABLE t (id int PRIMARY KEY, parent int); INSERT INTO t SELECT i, i - 1 FROM generate_series(1, 500) i;
         CREATE MATERIALIZED VIEW v AS
         WITH RECURSIVE r AS (SELECT 1 AS id UNION SELECT t.id FROM t JOIN r ON parent = r.id) SELECT count(*) FROM r",
    );
    let (mut client, before) = (fixture.client(), fixture.database.snapshot().rows_touched());
    for parent in [5, 8, 9, 2] {
        client.run(&format!("UPDATE t SET parent = {parent} WHERE id = 10"));
    }
    assert!(fixture.database.snapshot().rows_touched() - before < 200);
    // Its old depth must not hold it up, once it hangs from its own child.
    assert_eq!(client.run("TABLE v"), "500");
    assert_eq!(client.run("UPDATE t SET parent = 11 WHERE id = 10; TABLE v"), "9");
}
