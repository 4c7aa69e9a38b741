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
    client.reaches("SELECT spilled_bytes > 2 * limit_bytes, resident_bytes < 1.5 * limit_bytes FROM freshet.memory", "t t");
    client.fails(
        "SELECT i, repeat(i::text, 3) FROM generate_series(1, 1000000000) i ORDER BY 2",
        "53200",
    );
    assert_eq!(client.run("DELETE FROM t WHERE id < 100; SELECT count(*) FROM v"), "9960");
    client.run("DROP TABLE t CASCADE");
    client.reaches("SELECT spilled_bytes < 10000000 FROM freshet.memory", "t");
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
