//! Views of time, reducers and vectors against plain queries, under seeded writes and restarts.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{Client, Fixture};

const EPOCH: &str = "timestamp '2026-01-01'";

/// Creates a view of the first query of each pair, and expects the rows of the second after each write.
fn churn(setup: &str, pairs: &[(&str, &str)], write: impl Fn(&mut StdRng, i32) -> String) {
    for seed in 0..2 {
        let (mut fixture, mut rng) = (Fixture::new(setup), StdRng::seed_from_u64(seed));
        let (mut client, mut has_rows) = (fixture.client(), vec![false; pairs.len()]);
        for step in 0..45 {
            // One seed fills its views from rows that are there already.
            if step == 10 * seed as i32 {
                for (at, (view, _)) in pairs.iter().enumerate() {
                    client.run(&format!("CREATE MATERIALIZED VIEW v{at} AS {view}"));
                }
            }
            let sql = write(&mut rng, step);
            client.run(&sql);
            if step % 15 == 14 {
                client.run(if step == 29 { "SELECT" } else { "CHECKPOINT" });
                drop(client);
                fixture = fixture.reopen(1 + seed as usize);
                client = fixture.client();
            }
            for (at, (view, plain)) in pairs.iter().enumerate().filter(|_| step >= 10 * seed as i32)
            {
                let rows = sorted(&mut client, &format!("TABLE v{at}"));
                assert_eq!(rows, sorted(&mut client, plain), "seed {seed}, after {sql}: {view}");
                has_rows[at] |= rows != [""];
            }
        }
        assert!(has_rows.iter().all(|it| *it), "{has_rows:?}");
    }
}

fn sorted(client: &mut Client, query: &str) -> Vec<String> {
    let mut rows: Vec<_> = client.run(query).split("; ").map(str::to_owned).collect();
    rows.sort();
    rows
}

/// An insert, an update or a delete in one of two tables, each with an `id` and then `columns`.
fn any_write(
    rng: &mut StdRng,
    step: i32,
    columns: &str,
    values: impl Fn(&mut StdRng) -> String,
) -> String {
    let (table, share) = (["a", "a", "b"][rng.random_range(0..3)], rng.random_range(0..7));
    match rng.random_range(0..5) {
        0 => format!("DELETE FROM {table} WHERE id % 7 = {share}"),
        1 => format!("UPDATE {table} SET ({columns}) = ({}) WHERE id % 7 = {share}", values(rng)),
        _ => {
            let rows = (0..rng.random_range(1..6))
                .map(|at| format!("({}, {})", 10 * step + at, values(rng)));
            format!("INSERT INTO {table} VALUES {}", rows.collect::<Vec<_>>().join(", "))
        }
    }
}

fn nullable(rng: &mut StdRng, value: impl Fn(&mut StdRng) -> String) -> String {
    if rng.random_bool(0.08) { "NULL".to_owned() } else { value(rng) }
}

fn number(rng: &mut StdRng, end: i32) -> String {
    nullable(rng, |rng| rng.random_range(0..end).to_string())
}

fn time(seconds: i32) -> String {
    format!("{EPOCH} + interval '{seconds} s'")
}

const EVENTS: &str = "CREATE TABLE a (id int PRIMARY KEY, k int, v int, ts timestamp);
    CREATE TABLE b (id int PRIMARY KEY, k int, v int, ts timestamp);";

fn change_events(rng: &mut StdRng, step: i32) -> String {
    any_write(rng, step, "k, v, ts", |rng| {
        let ts = nullable(rng, |rng| time(rng.random_range(-20..60)));
        format!("{}, {}, {ts}", number(rng, 3), number(rng, 20))
    })
}

const SESSIONS: &str = "SELECT k, min(ts), max(ts) + interval '5 s' AS ends, count(*) FROM (
        SELECT *, count(*) FILTER (WHERE opens) OVER (PARTITION BY k ORDER BY ts) AS session FROM (
            SELECT *, coalesce(ts >= lag(ts) OVER (PARTITION BY k ORDER BY ts) + interval '5 s', true) AS opens
            FROM a WHERE ts IS NOT NULL) marked) numbered
    GROUP BY k, session";

#[test]
fn windows_and_joins_of_time() {
    let tumbling = format!("SELECT date_bin('10 s', ts, {EPOCH}), sum(v) FROM a GROUP BY 1");
    let hopping = format!(
        "SELECT s, s + interval '12 s', max(v) FROM a, generate_series({}, {}, '4 s') s
        WHERE ts >= s AND ts < s + interval '12 s' GROUP BY s",
        time(-40),
        time(80)
    );
    let pairs = [
        ("SELECT window_start, sum(v) FROM TUMBLE(a, ts, '10 s') GROUP BY 1", &*tumbling),
        (
            "SELECT window_start, window_end, max(v) FROM HOP(a, ts, '4 s', '12 s') GROUP BY 1, 2",
            &hopping,
        ),
        (
            "SELECT k, window_start, window_end, count(*) FROM SESSION(a, ts, '5 s', k) GROUP BY 1, 2, 3",
            SESSIONS,
        ),
        (
            "SELECT a.id, b.ts FROM a ASOF LEFT JOIN b ON a.k = b.k AND a.ts >= b.ts",
            "SELECT id, (SELECT max(ts) FROM b WHERE a.k = b.k AND a.ts >= b.ts) FROM a",
        ),
        (
            "SELECT a.id, b.ts FROM a ASOF JOIN b ON b.ts > a.ts",
            "SELECT a.id, min(b.ts) FROM a JOIN b ON b.ts > a.ts GROUP BY a.id",
        ),
    ];
    churn(EVENTS, &pairs, change_events);
}

#[test]
fn reducers() {
    let setup = format!(
        "{EVENTS}
        CREATE FUNCTION keep5(best int[], v int) RETURNS int[] STRICT
            RETURN ARRAY(SELECT x FROM unnest(best || v) x ORDER BY x DESC LIMIT 5);
        CREATE AGGREGATE top5(int) (SFUNC = keep5, STYPE = int[], INITCOND = '{{}}');
        CREATE FUNCTION push5(best int[], v int) RETURNS int[] STRICT LANGUAGE rhai
            AS 'best.push(v); best.sort(); best.reverse(); best.truncate(5); best';
        CREATE AGGREGATE scripted5(int) (SFUNC = push5, STYPE = int[], INITCOND = '{{}}');
        CREATE FUNCTION unless_7(total int, v int) RETURNS int STRICT RETURN total - nullif(v, 7);
        CREATE AGGREGATE total(int) (SFUNC = int4pl, STYPE = int, MSFUNC = int4pl, MINVFUNC = unless_7, MSTYPE = int)"
    );
    let best = "(array_agg(v ORDER BY v DESC) FILTER (WHERE v IS NOT NULL))[:5]";
    let top = format!("SELECT k, coalesce({best}, '{{}}') FROM a GROUP BY k");
    let pairs = [
        ("SELECT k, top5(v) FROM a GROUP BY k", &*top),
        ("SELECT k, scripted5(v) FROM a GROUP BY k", &top),
        ("SELECT k, coalesce(top_k(v, 5), '{}') FROM a GROUP BY k", &top),
        (
            "SELECT k, total(v) AS each, total(DISTINCT v) AS once FROM a GROUP BY k",
            "SELECT k, sum(v), sum(DISTINCT v) FROM a GROUP BY k",
        ),
        (
            "SELECT k, arg_min(v, id), arg_max(v, id) FROM a GROUP BY k",
            "SELECT k, (array_agg(v ORDER BY id))[1], (array_agg(v ORDER BY id DESC))[1] FROM a GROUP BY k",
        ),
        ("SELECT approx_count_distinct(v) FROM a", "SELECT approx_count_distinct(v) FROM a"),
    ];
    churn(&setup, &pairs, change_events);
}

#[test]
fn nearest_neighbours() {
    let setup = "CREATE TABLE a (id int PRIMARY KEY, k int, v vector(2)); CREATE TABLE b (id int PRIMARY KEY, k int, v vector(2))";
    // Ties may go either way, so only the distances are compared.
    let pair = |operator: &str, condition: &str| {
        let view = format!(
            "SELECT b.id, d FROM b, LATERAL (SELECT a.v {operator} b.v AS d FROM a WHERE {condition} ORDER BY 1 LIMIT 3) n"
        );
        let plain = format!(
            "SELECT id, unnest(ds[:3]) FROM (SELECT b.id, array_agg(a.v {operator} b.v ORDER BY a.v {operator} b.v) AS ds
            FROM a JOIN b ON {condition} GROUP BY b.id) each"
        );
        (view, plain)
    };
    let pairs = [
        pair("<->", "true"),
        pair("<=>", "true"),
        pair("<#>", "a.k = b.k"),
        pair("<+>", "a.k <> b.k"),
    ];
    let pairs: Vec<_> = pairs.iter().map(|(view, plain)| (&**view, &**plain)).collect();
    churn(setup, &pairs, |rng, step| {
        any_write(rng, step, "k, v", |rng| {
            let vector = |rng: &mut StdRng| {
                format!("'[{},{}]'", rng.random_range(-2..3), rng.random_range(-2..3))
            };
            format!("{}, {}", number(rng, 2), nullable(rng, vector))
        })
    });
}

/// Events whose times rise with the step, some of them too late.
fn append_events(rng: &mut StdRng, step: i32) -> String {
    let mut insert = |table: &str| {
        let row = |at| {
            let ts = time(3 * step - rng.random_range(0..12));
            format!("({}, {}, {}, {ts})", 10 * step + at, number(rng, 3), number(rng, 20))
        };
        format!("INSERT INTO {table} VALUES {}", (0..3).map(row).collect::<Vec<_>>().join(", "))
    };
    [insert("a"), insert("b")].join("; ")
}

#[test]
fn append_only_tables_keep_their_winners() {
    let queries = [
        "SELECT k, min(v), max(ts), top_k(v, 2), arg_max(v, id) FROM a GROUP BY k",
        "SELECT v, id FROM a ORDER BY v DESC, id LIMIT 3 OFFSET 1",
        "SELECT v FROM a ORDER BY v FETCH FIRST 2 ROWS WITH TIES",
        "SELECT DISTINCT ON (a.k) a.k, a.id FROM a JOIN b USING (v) ORDER BY a.k, a.id DESC",
    ];
    churn(
        &EVENTS.replace(");", ") WITH (append_only = true);"),
        &queries.map(|it| (it, it)),
        append_events,
    );
}

#[test]
fn windows_close_behind_a_watermark() {
    let setup = EVENTS.replace(");", ", WATERMARK FOR ts AS ts - interval '6 s');");
    let queries = [
        "SELECT window_end AS ends, k, sum(v), max(v), count(DISTINCT v) FROM TUMBLE(a, ts, '10 s') GROUP BY 1, 2",
        "SELECT window_end AS ends, min(v) FROM HOP(a, ts, '4 s', '12 s') GROUP BY window_start, 1",
        "SELECT DISTINCT ON (window_end) window_end AS ends, id FROM TUMBLE(a, ts, '10 s') ORDER BY window_end, v, id",
        "SELECT k, window_start, window_end AS ends, count(*) FROM SESSION(a, ts, '5 s', k) GROUP BY 1, 2, 3",
        "SELECT * FROM (SELECT window_end AS ends, count(*) FROM TUMBLE(a, ts, '10 s') GROUP BY 1) x
        JOIN (SELECT window_end AS ends, max(v) FROM TUMBLE(b, ts, '10 s') GROUP BY 1) y USING (ends)",
"SELECT k, window_end AS ends, id, rank() OVER (w ORDER BY v), sum(v) OVER w FROM TUMBLE(a, ts, '10 s') WINDOW w AS (PARTITION BY k, window_end)",
"SELECT window_end AS ends, k, count(*), max(v) FROM TUMBLE(a, ts, '10 s') x WHERE NOT EXISTS (SELECT FROM TUMBLE(b, ts, '10 s') y WHERE (x.v, x.window_end) = (y.v, y.window_end)) GROUP BY 1, 2",
    ];
    let closed = queries.map(|query| {
        let tables = if query.contains("(b,") { "'a', 'b'" } else { "'a'" };
        let watermark = format!(
            "SELECT min(watermark)::timestamp FROM freshet.watermarks WHERE relation IN ({tables})"
        );
        (
            format!("{query} EMIT ON WINDOW CLOSE"),
            format!("SELECT * FROM ({query}) each WHERE ends <= ({watermark})"),
        )
    });
    let closed = closed.iter().map(|(view, plain)| (&**view, &**plain));
    churn(&setup, &closed.chain(queries.map(|it| (it, it))).collect::<Vec<_>>(), append_events);
}

/// Each keeps rows that a watermark makes needless, under keys that do not begin with their times.
const AGING: [&str; 11] = [
    "SELECT k, window_start, window_end, count(*) FROM SESSION(a, ts, '2 s', k) GROUP BY 1, 2, 3",
    "SELECT id, window_start, window_end FROM SESSION(a, ts, '4 s', id / 20)",
    "SELECT id, sum(v) OVER w, row_number() OVER w, rank() OVER w, first_value(v) OVER w FROM a WINDOW w AS (PARTITION BY k ORDER BY ts, id)",
    "SELECT id, lag(v, 2) OVER w, lead(v) OVER w, max(v) OVER (w ROWS BETWEEN 3 PRECEDING AND 2 FOLLOWING) FROM a WINDOW w AS (PARTITION BY k ORDER BY ts, id)",
    "SELECT id, sum(v) OVER (PARTITION BY id / 40 ORDER BY ts RANGE BETWEEN '4 s' PRECEDING AND '3 s' FOLLOWING) FROM a",
    "SELECT a.id, b.v FROM a JOIN b ON a.k = b.k AND b.ts BETWEEN a.ts - interval '2 s' AND a.ts + interval '5 s'",
    "SELECT a.id, b.v FROM a FULL JOIN b ON a.k = b.k AND b.ts > a.ts AND b.ts < a.ts + interval '3 s'",
    "SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + interval '2 s')",
    "SELECT x.id, y.v FROM TUMBLE(a, ts, '5 s') x LEFT JOIN TUMBLE(b, ts, '5 s') y USING (window_start, v)",
    "SELECT a.id, b.ts FROM a ASOF JOIN b ON a.k = b.k AND a.ts >= b.ts",
    "SELECT a.id, b.ts FROM a ASOF LEFT JOIN b ON a.k = b.k AND a.ts > b.ts",
];

#[test]
fn rows_that_have_aged_are_not_missed() {
    let setup = EVENTS.replace(");", ", WATERMARK FOR ts AS ts - interval '6 s');");
    churn(&setup, &AGING.map(|it| (it, it)), |rng, step| {
        let table = ["a", "b"][rng.random_range(0..2)];
        let open = format!("ts >= {} AND id % 2 = {}", time(3 * step - 6), step % 2);
        let change = match rng.random_range(0..4) {
            0 => format!("DELETE FROM {table} WHERE {open} OR ts IS NULL"),
            1 => format!("UPDATE {table} SET k = {}, v = v + 1 WHERE {open}", number(rng, 3)),
            2 => format!("INSERT INTO {table} VALUES ({}, 1, 1, NULL)", 10 * step + 9),
            _ => "SELECT".to_owned(),
        };
        format!("{change}; {}", append_events(rng, step))
    });
}

#[test]
fn sessions_window_functions_and_joins_free_their_state() {
    let fixture =
        Fixture::new(&EVENTS.replace(");", ", WATERMARK FOR ts AS ts - interval '1 min');"));
    let mut client = fixture.client();
    for (at, query) in AGING.iter().enumerate() {
        client.run(&format!("CREATE MATERIALIZED VIEW v{at} AS {query}"));
    }
    let mut feed = |batches: std::ops::Range<i32>| {
        let mut most = [0.0; AGING.len()];
        for batch in batches {
            for table in ["a", "b"] {
                client.run(&format!(
"INSERT INTO {table} SELECT 10000 + i, i % 5, i % 7, {} + i * interval '1 s' FROM generate_series({batch} * 20, {batch} * 20 + 19) i", time(86_400)
));
            }
            for (at, most) in most.iter_mut().enumerate() {
                *most = state_bytes(&mut client, &format!("v{at}")).max(*most);
            }
        }
        most
    };
    let (early, late) = (feed(0..10), feed(10..100));
    for (at, query) in AGING.iter().enumerate() {
        assert!(
            early[at] > 0.0 && late[at] <= 1.2 * early[at],
            "{query}: {early:?}, then {late:?}"
        );
        assert_eq!(client.run(&format!("VERIFY MATERIALIZED VIEW v{at}")), "");
    }
    // A transaction's late changes are turned away only when it commits.
    let sums = client.run("SELECT sum(sum) FROM v2");
    assert_eq!(client.run("BEGIN; DELETE FROM a WHERE id = 10001; SELECT sum(sum) FROM v2"), sums);
    client.fails("COMMIT", "55000");
}

fn state_bytes(client: &mut Client, view: &str) -> f64 {
    client
        .run(&format!("SELECT state_bytes FROM freshet.views WHERE name = '{view}'"))
        .parse()
        .unwrap()
}

#[test]
fn state_behind_a_watermark_is_freed() {
    let query = "SELECT window_start, k, max(v), count(DISTINCT v) FROM HOP(a, ts, '10 s', '20 s') GROUP BY 1, 2";
    let fixture = Fixture::new(&format!(
        "CREATE TABLE a (k int, v int, ts timestamp, WATERMARK FOR ts AS ts - interval '1 min');
        CREATE MATERIALIZED VIEW open AS {query};
        CREATE MATERIALIZED VIEW closed AS {query} EMIT ON WINDOW CLOSE"
    ));
    let mut client = fixture.client();
    // Runs are cut and merged from time to time, so the size is the greatest over a stretch.
    let mut feed = |batches: std::ops::Range<i32>| {
        let sizes = batches.map(|batch| {
            client.run(&format!(
                "INSERT INTO a SELECT i % 5, i % 97, {EPOCH} + i * interval '0.1 s' FROM generate_series({batch} * 100, {batch} * 100 + 99) i"
            ));
            ["open", "closed"].map(|view| state_bytes(&mut client, view))
        });
        sizes.fold([0.0; 2], |most, sizes| [sizes[0].max(most[0]), sizes[1].max(most[1])])
    };
    let (early, late) = (feed(0..30), feed(30..300));
    println!("{early:?} bytes, then {late:?}");
    assert!(
        (0..2).all(|at| early[at] > 0.0 && late[at] <= 1.2 * early[at]),
        "{early:?}, then {late:?}"
    );
    client.run("VERIFY MATERIALIZED VIEW open; VERIFY MATERIALIZED VIEW closed");
}

#[test]
fn an_append_only_table_needs_no_state_for_losers() {
    let fixture = Fixture::new(
        "CREATE TABLE a (k int, v int) WITH (append_only);
        CREATE MATERIALIZED VIEW extremes AS SELECT k, min(v), max(v) FROM a GROUP BY k;
        CREATE MATERIALIZED VIEW best AS SELECT v FROM a ORDER BY v DESC LIMIT 3;
        INSERT INTO a SELECT i % 2, i FROM generate_series(1, 20000) i",
    );
    for view in ["extremes", "best"] {
        assert!(state_bytes(&mut fixture.client(), view) < 2000.0, "{view}");
    }
}

#[test]
fn what_was_accepted_survives_restarts() {
    let mut fixture = Fixture::new(
        "CREATE TABLE prices (id int PRIMARY KEY, price int);
        CREATE FUNCTION jumps(new int, old int) RETURNS boolean RETURN abs(new - old) >= 10;
        CREATE MATERIALIZED VIEW alerts AS SELECT * FROM deduplicate(prices, instance => id, value => price, acceptor => jumps);
        INSERT INTO prices VALUES (1, 100)",
    );
    for (price, accepted) in [(104, 100), (109, 100), (110, 110), (101, 110), (100, 100)] {
        let checkpoint = if price % 2 == 0 { "; CHECKPOINT" } else { "" };
        fixture.client().run(&format!("UPDATE prices SET price = {price}"));
        fixture.client().run(&format!("SELECT{checkpoint}"));
        fixture = fixture.reopen(1);
        assert_eq!(fixture.client().run("TABLE alerts"), format!("1 {accepted}"));
    }
}

#[test]
fn rows_enter_and_leave_as_the_clock_moves() {
    let mut fixture = Fixture::new(
        "CREATE TABLE a (id int, ts timestamptz);
        CREATE TABLE brief (ts timestamptz) WITH (ttl = '0.3 s', ttl_column = ts);
        CREATE MATERIALIZED VIEW kept AS SELECT count(*) FROM brief;
        CREATE MATERIALIZED VIEW recent AS SELECT id FROM a WHERE ts BETWEEN now() - interval '0.2 s' AND now();
        INSERT INTO a SELECT i, now() + i * interval '20 ms' FROM generate_series(-20, 40) i;
        INSERT INTO brief VALUES (now()), (now() + interval '1 hour'), (NULL)",
    );
    fixture = fixture.reopen(1);
    let mut client = fixture.client();
    let plain = "SELECT id FROM a WHERE ts BETWEEN now() - interval '0.2 s' AND now()";
    while client.run("SELECT max(ts) + interval '0.3 s' > now() FROM a") == "t" {
        assert_eq!(
            client.run(&format!(
                "(TABLE recent EXCEPT {plain}) UNION ALL ({plain} EXCEPT TABLE recent)"
            )),
            ""
        );
    }
    assert_eq!(client.run("TABLE recent"), "");
    let is_expired = |_| client.run("SELECT pg_sleep(0.05); TABLE kept") == "2";
    assert!((0..1200).any(is_expired));
}

#[test]
fn an_hnsw_index_follows_inserts_and_deletes() {
    let mut rng = StdRng::seed_from_u64(1);
    let mut vector = || format!("'{:?}'", [(); 8].map(|()| rng.random_range(-1.0..1.0f32)));
    let mut insert = |ids: std::ops::Range<i32>| {
        format!(
            "INSERT INTO a VALUES {}",
            ids.map(|id| format!("({id}, {})", vector())).collect::<Vec<_>>().join(", ")
        )
    };
    let writes = [
        insert(0..400),
        insert(400..600),
        "DELETE FROM a WHERE id % 3 = 0".into(),
        insert(600..610),
        "DELETE FROM a WHERE id < 500".into(),
    ];
    let mut fixture = Fixture::new("CREATE TABLE a (id int PRIMARY KEY, v vector(8))");
    for (at, write) in writes.iter().enumerate() {
        fixture.client().run(write);
        if at == 0 {
            fixture.client().run(
                "CREATE INDEX ON a USING hnsw (v vector_l2_ops) WITH (m = 6, ef_construction = 24)",
            );
        }
        fixture = fixture.reopen(1);
        let (mut client, mut found) = (fixture.client(), 0);
        for _ in 0..10 {
            let query = format!("SELECT id FROM a ORDER BY v <-> {} LIMIT 10", vector());
            assert!(client.run(&format!("EXPLAIN {query}")).contains("Search a using"));
            let exact = sorted(&mut client, &query.replace(" LIMIT", ", id LIMIT"));
            found += sorted(&mut client, &query).iter().filter(|id| exact.contains(id)).count();
        }
        assert!(found >= 95, "{found} of 100 after write {at}");
    }
}
