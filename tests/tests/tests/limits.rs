//! The limits on memory and on statements, and views that run away.

use std::time::Duration;

use crate::bad_input::{SHOP, assert_untouched};
use crate::support::{Freshet, Process, Sql, serving};

#[test]
#[cfg(target_os = "linux")]
fn data_spills_and_a_greedy_query_fails_alone() {
    let folder = tempfile::tempdir().unwrap();
    let start = || Process::spawn(serving(folder.path()).args(["--memory-limit", "128MiB"]));
    let mut process = start();
    let mut client = process.connect();
    client.run("CREATE TABLE t (id int PRIMARY KEY, body text); BEGIN");
    for part in 0..20 {
        client.run(&format!("INSERT INTO t SELECT 20 * i + {part}, repeat(md5(i::text), 300) FROM generate_series(1, 1000) i"));
    }
    client.run(
        "COMMIT; CREATE MATERIALIZED VIEW v AS SELECT id, body FROM t WHERE id % 2 = 0; CHECKPOINT",
    );
    process.stop(libc::SIGKILL);

    let process = start();
    let mut client = process.connect();
    assert_eq!(
        client.run(
            "SELECT count(*), sum(octet_length(body)) FROM v JOIN t USING (id, body) WHERE id < 100"
        ),
        "40 384000"
    );
    client.reaches("SELECT filed_bytes > 2 * limit_bytes, resident_bytes < 1.5 * limit_bytes FROM freshet.memory", "t t");
    client.fails(
        "WITH c AS (SELECT i, repeat(i::text, 2) AS r FROM generate_series(1, 1000000000) i)
         SELECT max(r), max(i) FROM (TABLE c UNION ALL TABLE c) twice",
        "53200",
    );
    assert_eq!(client.run("DELETE FROM t WHERE id < 100; SELECT count(*) FROM v"), "9960");
    client.run("DROP TABLE t CASCADE");
    client.reaches(
        "SELECT spilled_bytes + filed_bytes + cache_bytes < 10000000 FROM freshet.memory",
        "t",
    );
}

/// Keys have NULLs, duplicates and several spellings, and rows are wide enough for a few to fill the memory.
/// A union keeps the planner from computing them only after a join.
#[test]
#[cfg(target_os = "linux")]
fn queries_that_spill_give_what_they_give_in_memory() {
    const TABLES: &str = "
        CREATE VIEW l AS SELECT i, nullif(i * 7919 % 21000, 5) * CASE WHEN i % 2 = 0 THEN 1.0 ELSE 1 END AS k,
            repeat(md5(i::text), 40) AS body FROM generate_series(1, 40000) i UNION ALL SELECT 0, NULL, '';
        CREATE VIEW r AS SELECT i, nullif(i % 19000 + 9000, 9005)::numeric AS k, repeat(md5((-i)::text), 40) AS body
            FROM generate_series(1, 30000) i UNION ALL SELECT 0, NULL, ''";
    const SORT: &str = "SELECT i, k FROM l ORDER BY k DESC, body";
    const QUERIES: &[&str] = &[
        SORT,
        "SELECT k, count(*), max(body), min(i) FROM l GROUP BY k",
        "SELECT body, i % 3, array_agg(k ORDER BY i) FROM (TABLE l UNION ALL TABLE r) q GROUP BY 1, 2",
        "SELECT l.i, r.i, l.body < r.body FROM l FULL JOIN r ON l.k = r.k AND l.i <> r.i",
        "SELECT l.i, l.body FROM l WHERE NOT EXISTS (SELECT FROM r WHERE r.k = l.k AND r.body < l.body)",
    ];
    let [limited, ample] = ["128MiB", "16GiB"].map(|limit| {
        let folder = tempfile::tempdir().unwrap();
        let process = Process::spawn(serving(folder.path()).args(["--memory-limit", limit]));
        let (mut client, mut watcher) = (process.connect(), process.connect());
        client.run(TABLES);
        let answer = |query: &&str| {
            let shown = format!("SELECT md5(q::text) FROM ({query}) q");
            let shown = if *query == SORT { SORT } else { &shown };
            client.run(&format!("BEGIN; DECLARE c CURSOR FOR {shown}"));
            let first = client.run("FETCH 1 FROM c");
            let has_spilled = watcher.run("SELECT spilled_bytes > 10000000 FROM freshet.memory");
            assert_eq!(has_spilled, if limit == "128MiB" { "t" } else { "f" }, "{query}");
            let mut rows = vec![first];
            rows.extend(client.run("FETCH ALL FROM c").split("; ").map(str::to_owned));
            client.run("COMMIT");
            if *query != SORT {
                rows.sort();
            }
            rows
        };
        let answers: Vec<_> = QUERIES.iter().map(answer).collect();
        watcher.reaches("SELECT spilled_bytes < 10000000 FROM freshet.memory", "t");
        answers
    });
    for ((limited, ample), query) in limited.iter().zip(&ample).zip(QUERIES) {
        assert!(limited.len() > 20_000 && limited == ample, "{query}");
    }
}

#[test]
fn a_backfill_that_runs_away_can_be_cancelled() {
    let (_freshet, mut client) = Freshet::start(SHOP);
    client.run("CREATE TABLE big AS SELECT generate_series(1, 40000) AS i");
    let view = "CREATE MATERIALIZED VIEW wrong AS SELECT a.i + b.i FROM big a, big b";
    client.fails(&format!("SET LOCAL statement_timeout = 200; {view}"), "57014");
    let token = client.cancel_token();
    std::thread::scope(|scope| {
        let building = scope.spawn(|| client.fails(view, "57014"));
        while !building.is_finished() {
            token.cancel_query(postgres::NoTls).unwrap();
            std::thread::sleep(Duration::from_millis(200));
        }
    });
    assert_untouched(&mut client);
}

#[test]
fn what_is_too_large_is_refused() {
    let (_freshet, mut client) = Freshet::start(SHOP);
    let list = |count: usize, item: &dyn Fn(usize) -> String| {
        (1..=count).map(item).collect::<Vec<_>>().join(", ")
    };
    let tables = |count| format!("SELECT count(*) FROM {}", list(count, &|at| format!("v v{at}")));
    assert_eq!(client.run(&tables(100)), "1");
    client.fails(&tables(20_000), "54001");
    client.fails(&format!("SELECT '{}'", "x".repeat(64 << 20)), "54000");
    client.fails(&format!("SELECT {}", list(2000, &|at| at.to_string())), "54011");
    client
        .fails(&format!("CREATE TABLE wide ({})", list(2000, &|at| format!("c{at} int"))), "54011");
    client.fails("SELECT $4000000000", "42P02");
    assert_untouched(&mut client);
}

#[test]
#[cfg(target_os = "linux")]
fn groups_spill_by_what_they_keep_and_not_by_their_input() {
    let folder = tempfile::tempdir().unwrap();
    let process = Process::spawn(serving(folder.path()).args(["--memory-limit", "128MiB"]));
    let query = "SELECT count(*), sum(length(m))
        FROM (SELECT i, max(repeat(lpad(i::text, 6), 200)) AS m FROM generate_series(1, 100000) i GROUP BY i) q";
    assert_eq!(process.connect().run(query), "100000 120000000");
}

#[test]
#[cfg(target_os = "linux")]
fn scattered_keys_do_not_keep_their_blocks() {
    let folder = tempfile::tempdir().unwrap();
    let process = Process::spawn(serving(folder.path()).args(["--memory-limit", "128MiB"]));
    let mut client = process.connect();
    client.run("CREATE TABLE t (id int PRIMARY KEY, body text)");
    for part in 0..8 {
        client.run(&format!("INSERT INTO t SELECT {part} * 5000 + i, repeat('x', 4000) FROM generate_series(1, 5000) i"));
    }
    client.reaches("SELECT filed_bytes > limit_bytes FROM freshet.memory", "t");
    client.run("BEGIN ISOLATION LEVEL REPEATABLE READ");
    for first in (1..40_000).step_by(2000) {
        let read = |id| format!("SELECT id FROM t WHERE id = {id};");
        client.run(&String::from_iter((first..first + 2000).step_by(2).map(read)));
    }
    assert_eq!(client.run("SELECT heap_bytes < limit_bytes FROM freshet.memory"), "t");
    client.run("COMMIT");
}
