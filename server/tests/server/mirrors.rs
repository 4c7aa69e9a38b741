//! A view that shows an aggregate as it is shares its runs.

use freshet_engine::Run;

use crate::support::{Fixture, eventually};

/// The bytes in all indexes, with a run that several of them hold counted once.
fn distinct_bytes(fixture: &Fixture) -> usize {
    let snapshot = fixture.database.snapshot();
    let ids = snapshot.index_ids();
    let mut runs: Vec<&Run> =
        ids.iter().flat_map(|id| snapshot.index(*id).runs()).map(|run| &**run).collect();
    runs.sort_by_key(|run| run.serial());
    runs.dedup_by_key(|run| run.serial());
    runs.iter().map(|run| run.size_bytes()).sum()
}

#[test]
fn it_takes_no_room_through_commits_merges_and_restarts() {
    let sizes = ["g, count(*)", "count(*), g"].map(|shown| {
        let fixture = Fixture::new(&format!(
            "CREATE TABLE t (g text PRIMARY KEY);
             CREATE MATERIALIZED VIEW v AS SELECT {shown} FROM t GROUP BY g"
        ));
        let grow = |fixture: &Fixture, rounds: std::ops::Range<u32>| {
            for round in rounds {
                let rows = format!(
                    "SELECT repeat(md5(i || '.{round}'), 3) FROM generate_series(1, 300) i"
                );
                fixture.client().run(&format!("INSERT INTO t {rows}"));
            }
            eventually("merged", || !fixture.database.snapshot().has_pending_merges());
        };
        grow(&fixture, 0..5);
        fixture.client().run("CHECKPOINT");
        let fixture = fixture.reopen(1);
        grow(&fixture, 5..10);
        fixture.client().verify("v");
        distinct_bytes(&fixture)
    });
    // The other view has each of its 3,000 groups once more, as a key and in a row.
    assert!(sizes[1] - sizes[0] > 3000 * 2 * 96, "{sizes:?}");
}

#[test]
fn it_stays_right_when_it_is_redefined_in_a_transaction_that_writes() {
    let fixture = Fixture::new(
        "CREATE TABLE t (g int, n int); INSERT INTO t VALUES (1, 1), (2, 2);
         CREATE MATERIALIZED VIEW v AS SELECT g, sum(n) FROM t GROUP BY g;
         CREATE MATERIALIZED VIEW above AS SELECT sum(sum) FROM v",
    );
    let mut client = fixture.client();
    client.run(
        "BEGIN; INSERT INTO t VALUES (1, 10);
         CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT g, sum(2 * n) FROM t GROUP BY g;
         INSERT INTO t VALUES (3, 3); COMMIT",
    );
    client.run("DELETE FROM t WHERE g = 2");
    assert_eq!(client.run("SELECT *, (TABLE above) FROM v"), "1 22 28; 3 6 28");
}
