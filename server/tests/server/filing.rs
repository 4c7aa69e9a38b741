//! Tables and views whose runs are in segments, behind a cache that is far too small for them.

use freshet_server::{Config, Database};
use freshet_storage::Options;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{Fixture, eventually};

const CACHE_BYTES: usize = 256 << 10;

const TABLES: &str = "
    CREATE TABLE t (id int PRIMARY KEY, k int, x int, code text UNIQUE);
    CREATE INDEX ON t (x);
    CREATE TABLE u (k int PRIMARY KEY, name text);
    INSERT INTO t SELECT i, i % 3000, i * 7919 % 5000, md5(i::text) FROM generate_series(1, 9000) i;
    INSERT INTO u SELECT i, md5(i::text) FROM generate_series(1, 3000) i";

const QUERIES: &[&str] = &[
    "SELECT id, name, x FROM t LEFT JOIN u USING (k)",
    "SELECT k, count(*), sum(x), max(code), count(DISTINCT x % 2) AS kinds FROM t GROUP BY k",
    "SELECT min(code), percentile_disc(0.5) WITHIN GROUP (ORDER BY x) FROM t",
    "SELECT DISTINCT ON (k) k, code FROM t ORDER BY k, x, id",
    "SELECT id, lag(code) OVER (PARTITION BY k ORDER BY id) FROM t",
    "SELECT DISTINCT left(code, 20) FROM t",
];

fn small(setup: &str) -> Fixture {
    let folder = tempfile::tempdir().unwrap();
    let options = Options { resident_bytes: 0, cache_bytes: CACHE_BYTES, ..Options::default() };
    let config = Config { data: folder.path().into(), workers: 2 };
    let fixture = Fixture { database: Database::open_with(config, options).unwrap(), folder };
    fixture.client().run(setup);
    fixture
}

fn await_filing(fixture: &Fixture) {
    eventually("the runs are filed", || {
        let snapshot = fixture.database.snapshot();
        !snapshot.has_pending_merges() && snapshot.runs_to_file(0).is_empty()
    });
}

fn write(rng: &mut StdRng, step: i32) -> String {
    let (id, share) = (rng.random_range(1..9000), rng.random_range(0..3));
    match step % 6 {
        0 => format!("UPDATE t SET x = x + 1, k = k + 1 WHERE id % 3 = {share}"),
        1 => format!("UPDATE t SET x = 0 WHERE id = {id}; DELETE FROM t WHERE code = md5('{}')", id + 1),
        2 => format!("DELETE FROM t WHERE x BETWEEN {} AND {0} + 200", id / 2),
        3 => format!("UPDATE u SET name = reverse(name) WHERE k % 3 = {share}"),
        4 => format!(
            "INSERT INTO t SELECT i, i % 3100, {step}, md5(i::text) FROM generate_series({id}, {id} + 2500) i
             ON CONFLICT DO NOTHING"
        ),
        _ => format!("INSERT INTO t VALUES ({id}, 1, 1, 'new{step}') ON CONFLICT (id) DO UPDATE SET k = 7"),
    }
}

#[test]
fn filed_tables_and_views_give_what_those_in_memory_give() {
    let (filed, held, mut rng) = (small(TABLES), Fixture::new(TABLES), StdRng::seed_from_u64(1));
    let mut clients = [filed.client(), held.client()];
    for step in 0..8 {
        await_filing(&filed);
        let sql = write(&mut rng, step);
        let [own, other] = clients.each_mut().map(|client| client.run(&sql));
        assert_eq!(own, other, "{sql}");
        // Half the views are filled from filed runs that have retractions beside them.
        for (number, query) in QUERIES.iter().enumerate().filter(|(at, _)| *at as i32 % 2 == step) {
            clients[0].run(&format!("CREATE MATERIALIZED VIEW v{number} AS {query}"));
        }
    }
    let [mut own, mut other] = clients;
    for (number, query) in QUERIES.iter().enumerate() {
        assert!(own.sorted(&format!("TABLE v{number}")) == other.sorted(query), "{query}");
    }
    for query in [
        "SELECT * FROM t ORDER BY id DESC OFFSET 5000 LIMIT 3",
        "SELECT * FROM t WHERE x = 4 ORDER BY id",
    ] {
        assert_eq!(own.run(query), other.run(query));
    }
    let figures =
        format!("SELECT filed_bytes > 2000000, cache_bytes <= {CACHE_BYTES} FROM freshet.memory");
    assert_eq!(own.run(&figures), "t t");

    own.run("CHECKPOINT; DELETE FROM t WHERE id % 100 = 0");
    drop(own);
    let filed = filed.reopen(1);
    (0..QUERIES.len()).for_each(|number| filed.client().verify(&format!("v{number}")));
}

#[test]
fn definitions_change_over_filed_runs() {
    let fixture = small(TABLES);
    let mut client = fixture.client();
    client.run("CREATE MATERIALIZED VIEW v AS SELECT k, max(code) FROM t GROUP BY k");
    client.run("UPDATE t SET x = 9000 + id; UPDATE t SET x = 17999 WHERE id = 9000");
    await_filing(&fixture);
    client.fails("CREATE UNIQUE INDEX ON t (x)", "23505");
    client.run("DELETE FROM t WHERE id = 9000; CREATE UNIQUE INDEX ON t (x)");
    client.fails("INSERT INTO t SELECT -i, 0, i, i FROM generate_series(8000, 9001) i", "23505");
    client.run("CREATE MATERIALIZED VIEW twin AS SELECT k, max(code) FROM t GROUP BY k");
    client.run(
        "CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT k, min(code) AS max FROM t GROUP BY k",
    );
    client.run("ALTER TABLE t ALTER x TYPE numeric");
    assert_eq!(client.run("SELECT count(*), max(x) FROM t"), "8999 17999");
    drop(client);
    let fixture = fixture.reopen(1);
    ["v", "twin"].into_iter().for_each(|view| fixture.client().verify(view));
}

#[test]
fn a_restart_reads_only_the_blocks_that_are_asked_for() {
    let fixture = Fixture::new(TABLES);
    fixture.client().run("CHECKPOINT");
    let fixture = fixture.reopen(1);
    let mut client = fixture.client();
    assert_eq!(client.run("SELECT x FROM t WHERE id = 5000"), "0");
    let figures =
        "SELECT filed_bytes > 1000000, cache_bytes BETWEEN 1 AND 50000 FROM freshet.memory";
    assert_eq!(client.run(figures), "t t");
}
