//! Windows and joins of time, and what changes or expires as the clock moves.

use crate::churn::{EPOCH, EVENTS, change_events, churn, time};
use crate::support::{Fixture, eventually};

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
    let wrong = format!("(TABLE recent EXCEPT {plain}) UNION ALL ({plain} EXCEPT TABLE recent)");
    let mut has_had_rows = false;
    eventually("the view has been read while it had rows", || {
        while client.run("SELECT max(ts) + interval '0.3 s' > now() FROM a") == "t" {
            assert_eq!(client.run(&wrong), "");
            has_had_rows |= !client.run("TABLE recent").is_empty();
        }
        // On a slow machine they may all have passed during the restart.
        if !has_had_rows {
            client.run("UPDATE a SET ts = now() + id * interval '20 ms'");
        }
        has_had_rows
    });
    assert_eq!(client.run("TABLE recent"), "");
    eventually("the brief row has expired", || client.run("TABLE kept") == "2");
}

#[test]
fn history_is_freed_after_its_retention() {
    let fixture = Fixture::new("CREATE TABLE t (a int) WITH (retain_history = '1 hour')");
    let mut client = fixture.client();
    let first = client.run("SELECT freshet.current_commit()");
    client.run("INSERT INTO t SELECT generate_series(1, 2000)");
    client.run("ALTER TABLE t SET (retain_history = '1 microsecond')");
    let error = client.fails(&format!("TABLE t FOR SYSTEM_VERSION AS OF {first}"), "72000");
    assert!(error.message().contains("oldest available is commit 2"), "{error}");
    eventually("the history is freed", || {
        let saved = fixture.database.snapshot().save();
        let runs = saved.indexes.iter().flat_map(|(_, runs)| runs);
        runs.map(|run| run.len()).sum::<usize>() <= 2001
    });
    client.run("ALTER TABLE t SET (retain_history = '1 hour')");
    client.fails(&format!("TABLE t FOR SYSTEM_VERSION AS OF {first}"), "72000");
}
