//! A one-row change touches no more rows when there is ten times as much data.

use crate::support::Fixture;

const SMALL: usize = 400;

/// Groups have four rows and chains four links at any size, so no output grows with the data.
const TABLES: &str = "
    CREATE TABLE t (id int PRIMARY KEY, g int, v int, tags int[]);
    CREATE TABLE u (id int PRIMARY KEY, g int, v int);
    INSERT INTO t SELECT i, i / 4, 10 * i, ARRAY[i, 1] FROM generate_series(1, SIZE) i;
    INSERT INTO u SELECT i, i / 4, 10 * i FROM generate_series(1, SIZE) i";

/// Each changes a row at an end or in the middle of every order.
const WRITES: &[&str] = &[
    "UPDATE t SET v = v + 1 WHERE id = SIZE / 2",
    "DELETE FROM t WHERE id = SIZE",
    "INSERT INTO t VALUES (SIZE + 1, 3, 10 * SIZE + 5, '{1}')",
    "DELETE FROM t WHERE id = 1",
    "UPDATE u SET v = v + 25, g = g + 1 WHERE id = SIZE / 2",
    "DELETE FROM u WHERE id = SIZE",
    "INSERT INTO u VALUES (0, 0, 0)",
];

fn touched(query: &str, size: usize) -> u64 {
    let sized = |sql: &str| sql.replace("SIZE", &size.to_string());
    let fixture = Fixture::new(&sized(TABLES));
    let mut client = fixture.client();
    client.run(&format!("CREATE MATERIALIZED VIEW v AS {query}"));
    let before = fixture.database.snapshot().rows_touched();
    WRITES.iter().for_each(|write| drop(client.run(&sized(write))));
    let touched = fixture.database.snapshot().rows_touched() - before;
    client.verify("v");
    touched
}

macro_rules! flat {
    ($($name:ident: $query:expr,)*) => {$(
        #[test]
        fn $name() {
            let (small, large) = (touched($query, SMALL), touched($query, 10 * SMALL));
            // A background merge can change how many entries a seek passes.
            assert!(small > 0 && large <= small + small / 4 + 8, "{small} rows, then {large}");
        }
    )*};
}

flat! {
    filter: "SELECT id, v + 1 FROM t WHERE v % 3 = 0",
    inner_join: "SELECT t.id, u.v FROM t JOIN u USING (g)",
    self_join: "SELECT a.id, c.v FROM t a JOIN t b USING (g) JOIN t c ON c.id = b.id + 1",
    full_join: "SELECT t.id, u.v FROM t FULL JOIN u ON t.g = u.g AND t.v < u.v",
    band_join: "SELECT t.id, u.v FROM t JOIN u ON t.v BETWEEN u.v - 15 AND u.v + 15",
    or_join: "SELECT t.id, u.v FROM t LEFT JOIN u ON t.id = u.id OR t.g = u.g",
    in_list_join: "SELECT t.id, u.v FROM t JOIN u ON t.id IN (u.id, u.v)",
    any_join: "SELECT t.id, u.v FROM t JOIN u ON u.id = ANY (t.tags[1:1])",
    overlap_join: "SELECT t.id, u.v FROM t FULL JOIN u ON t.v <= u.v + 15 AND u.v <= t.v + 15",
    latest_before: "SELECT id, (SELECT id FROM u WHERE u.v <= t.v ORDER BY u.v DESC LIMIT 1) AS latest FROM t",
    first_element: "SELECT (array_agg(id ORDER BY v DESC))[1] FROM t",
    dense_rank: "SELECT * FROM (SELECT id, dense_rank() OVER (ORDER BY v) n FROM t) s WHERE n <= 3",
    limited_rank: "SELECT id, rank() OVER (ORDER BY v) FROM t ORDER BY v LIMIT 3",
    limited_by_rank: "SELECT id, dense_rank() OVER (ORDER BY v) FROM t ORDER BY 2 LIMIT 3",
    left_join_as_anti_join: "SELECT t.id FROM t LEFT JOIN u ON u.g % 2 = t.g % 2 WHERE u.id IS NULL",
    exists: "SELECT id FROM t WHERE EXISTS (SELECT FROM u WHERE u.g = t.g AND u.v > t.v)",
    uncorrelated_exists: "SELECT id FROM t WHERE EXISTS (SELECT FROM u)",
    not_in: "SELECT id FROM t WHERE v NOT IN (SELECT v FROM u)",
    all: "SELECT id FROM t WHERE v >= ALL (SELECT v FROM u)",
    scalar_subquery: "SELECT id, (SELECT count(*) FROM u WHERE u.g = t.g) FROM t",
    threshold: "SELECT id FROM t WHERE v > (SELECT avg(v) FROM u)",
    grouped_threshold: "SELECT g FROM t GROUP BY g HAVING sum(v) > (SELECT 4 * avg(v) FROM u)",
    sums: "SELECT count(*), sum(v), avg(v), stddev(v), corr(v, g), bit_or(v), bool_and(v > 0) FROM t",
    extremes: "SELECT min(v), max(v) FROM t",
    distinct_aggregate: "SELECT count(DISTINCT g) FROM t",
    percentiles: "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY v), mode() WITHIN GROUP (ORDER BY g) FROM t",
    collections: "SELECT g, array_agg(v ORDER BY id), string_agg(v::text, ',') FROM t GROUP BY g",
    grouping_sets: "SELECT g, id % 2 AS odd, max(v) FROM t GROUP BY CUBE (1, 2)",
    distinct: "SELECT DISTINCT g % 3 FROM t",
    set_operations: "SELECT v FROM t INTERSECT ALL SELECT v FROM u EXCEPT SELECT g FROM t UNION SELECT g FROM u",
    top_k: "SELECT id FROM t ORDER BY v DESC LIMIT 5 OFFSET 2",
    distinct_on: "SELECT DISTINCT ON (id % 2) id FROM t ORDER BY id % 2, v",
    ranked_top_k: "SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY id % 2 ORDER BY v) n FROM t) s WHERE n <= 3",
    lateral_top_k: "SELECT t.id, s.v FROM t, LATERAL (SELECT v FROM u WHERE u.g = t.g ORDER BY v LIMIT 2) s",
    lag_and_lead: "SELECT id, lag(v) OVER (ORDER BY v), lead(v, 2) OVER (ORDER BY v) FROM t",
    rows_frame: "SELECT id, sum(v) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING) FROM t",
    range_frame: "SELECT id, max(id) OVER (ORDER BY v RANGE 30 PRECEDING) FROM t",
    groups_frame: "SELECT id, count(*) OVER (ORDER BY g GROUPS 1 PRECEDING) FROM t",
    set_function: "SELECT tag, count(*) FROM t, unnest(tags) tag GROUP BY tag",
    recursion: "WITH RECURSIVE r AS (SELECT id, g FROM t UNION SELECT u.id, r.g FROM r JOIN u ON u.id = r.id + 1 AND u.g = r.g) TABLE r",
}
