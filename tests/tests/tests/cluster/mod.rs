//! One database on several processes. Indexes are divided from a few rows on, so that all paths run.

mod failures;
mod joining;
pub mod nodes;

use std::path::Path;

use freshet_sqllogictest::{Options, find_files, run_files};
use nodes::Nodes;
use postgres::Client;

use crate::support::{Freshet, Process, Sql, eventually, serving};

const SHOP: &str = "
    CREATE TABLE customers (id int PRIMARY KEY, name text UNIQUE, region numeric);
    CREATE TABLE orders (id int PRIMARY KEY, customer int REFERENCES customers, total int);
    CREATE INDEX ON orders (total);
    INSERT INTO customers SELECT i, 'c' || i, i % 7 * 1.5 - 3 FROM generate_series(1, 200) i;
    INSERT INTO orders SELECT i, 1 + i * 7 % 200, i % 89 FROM generate_series(1, 3000) i;
    CREATE MATERIALIZED VIEW spent AS
        SELECT name, sum(total), max(total), count(DISTINCT total) FROM customers c LEFT JOIN orders ON c.id = customer GROUP BY name;
    CREATE MATERIALIZED VIEW running AS SELECT id, sum(total) OVER (PARTITION BY customer ORDER BY id) FROM orders;
    CREATE MATERIALIZED VIEW best AS
        SELECT DISTINCT ON (region) region, o.id FROM customers c JOIN orders o ON c.id = customer ORDER BY region, total DESC, o.id;
    CREATE MATERIALIZED VIEW everything AS SELECT count(*), sum(total) FROM orders";

fn verify(client: &mut Client) {
    for view in ["spent", "running", "best", "everything"] {
        client.verify(view);
    }
}

/// With `FRESHET_TEST_ALL_SUITES` set, every file.
#[test]
fn sqllogictest_suites_pass_on_three_nodes() {
    let suites = Path::new(env!("CARGO_MANIFEST_DIR")).join("../sqllogictest/suites");
    let some = ["tables", "views", "freshet/evolution.slt", "freshet/time.slt"]
        .map(|part| suites.join(part));
    let paths = if std::env::var_os("FRESHET_TEST_ALL_SUITES").is_some() {
        vec![suites]
    } else {
        some.into()
    };
    let (mut reports, mut requests) = (Vec::new(), 0);
    for file in find_files(&paths).unwrap() {
        // At 1 every change is divided. At 3, small ones meet indexes that are.
        for shard_rows in [1, 3] {
            let mut nodes = Nodes::new(3, shard_rows);
            let mut client = nodes.start_all();
            let dsn = Some(nodes.first().url.clone());
            reports.extend(run_files(
                std::slice::from_ref(&file),
                &Options { dsn, in_place: true, ..Options::default() },
            ));
            requests += client
                .run("SELECT min(requests) FROM freshet.nodes WHERE node > 0")
                .parse::<u64>()
                .unwrap();
        }
    }
    assert!(reports.is_empty(), "{}", reports.join("\n"));
    assert!(requests > 500, "{requests}");
}

#[test]
fn a_cluster_answers_as_one_machine_does() {
    let mut nodes = Nodes::new(3, 50);
    let (mut divided, (_freshet, mut single)) = (nodes.start_all(), Freshet::start(SHOP));
    divided.run(SHOP);
    let writes = [
        "UPDATE orders SET total = total + 1 WHERE id % 3 = 0",
        "BEGIN; DELETE FROM orders WHERE id BETWEEN 100 AND 120",
        "INSERT INTO orders VALUES (5, 1, 1), (4000, 2, 2) ON CONFLICT (id) DO UPDATE SET total = 500",
        "SAVEPOINT s; DELETE FROM orders WHERE customer < 50",
        "ROLLBACK TO s; COMMIT",
        "ALTER TABLE orders ADD note text NOT NULL DEFAULT 'x', ALTER total TYPE bigint CASCADE, ADD CHECK (total >= 0)",
        "CREATE OR REPLACE MATERIALIZED VIEW running AS SELECT id, sum(total + 1) OVER (PARTITION BY customer ORDER BY id) FROM orders",
        "TRUNCATE orders",
    ];
    let reads = [
        "SELECT * FROM orders ORDER BY id",
        "SELECT id FROM orders WHERE id < 2500 AND total IN (3, 500) ORDER BY id DESC LIMIT 20",
        "SELECT id FROM orders WHERE total BETWEEN 7 AND 9 ORDER BY total, id",
        "SELECT name, total FROM customers c JOIN orders o ON c.id = customer WHERE o.id IN (5, 110, 2999) ORDER BY 1",
        "SELECT * FROM spent ORDER BY name",
        "SELECT * FROM running ORDER BY id DESC",
        "SELECT * FROM best, everything ORDER BY region",
    ];
    for write in writes {
        assert_eq!(divided.run(write), single.run(write));
        reads.iter().for_each(|read| {
            assert_eq!(divided.run(read), single.run(read), "{read}, after {write}")
        });
    }
    divided.fails("INSERT INTO customers VALUES (0, 'c77', 0)", "23505");
    divided.fails("INSERT INTO orders VALUES (0, 777, 0)", "23503");
    divided.fails("CREATE UNIQUE INDEX ON customers (region)", "23505");
    verify(&mut divided);
}

#[test]
fn a_subscriber_gets_changes_that_are_divided() {
    let mut nodes = Nodes::new(3, 10);
    let (mut writer, mut reader) = (nodes.start_all(), nodes.await_all());
    writer.run("CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 100)");
    writer.run("CREATE MATERIALIZED VIEW v AS SELECT n * 2 FROM t");
    reader.run("BEGIN; DECLARE s CURSOR FOR SUBSCRIBE v");
    let mut sum_of = |rows: usize| -> i64 {
        let fetched = reader.run(&format!("FETCH {rows} FROM s"));
        fetched
            .split("; ")
            .map(|row| row.split(' ').skip(1).map(|it| it.parse::<i64>().unwrap()).product::<i64>())
            .sum()
    };
    assert_eq!(sum_of(100), 10_100);
    writer.run("DELETE FROM t WHERE n <= 50");
    assert_eq!(sum_of(50), -2550);
}

#[test]
fn a_divided_table_can_get_a_key_and_be_truncated() {
    for view in ["", "CREATE MATERIALIZED VIEW v AS SELECT n % 7 AS k, count(*) FROM t GROUP BY 1"]
    {
        let mut nodes = Nodes::new(3, 50);
        let (mut writer, mut reader) = (nodes.start_all(), nodes.await_all());
        writer.run(&format!("CREATE TABLE t (n int, s text); CREATE INDEX ON t (s); {view}"));
        writer.run("INSERT INTO t SELECT i, repeat('x', 200) FROM generate_series(1, 1000) i");
        reader.run("BEGIN; DECLARE s CURSOR FOR SUBSCRIBE t WITH (snapshot = false)");
        writer.run("ALTER TABLE t ADD PRIMARY KEY (n)");
        writer.fails("INSERT INTO t VALUES (500)", "23505");
        writer.run("TRUNCATE t; INSERT INTO t SELECT i, 'y' FROM generate_series(1, 100) i");
        assert_eq!(reader.execute("MOVE 2000 s", &[]).unwrap(), 1100);
        nodes.kill(0);
        nodes.start(0);
        let mut client = nodes.await_all();
        assert_eq!(
            client.run("SELECT count(*), count(*) FILTER (WHERE s = 'y') FROM t"),
            "100 100"
        );
        assert_eq!(client.run("SELECT count(*) FROM t WHERE s > 'a'"), "100");
        if !view.is_empty() {
            assert_eq!(client.run("SELECT sum(count) FROM v"), "100");
        }
    }
}

#[test]
fn a_point_read_asks_one_node_and_state_is_even() {
    let mut nodes = Nodes::new(3, 50);
    let mut client = nodes.start_all();
    client.run(SHOP);
    client.reaches("SELECT max(skew) < 1.25 FROM freshet.nodes", "t");
    let mut requests_for = |query: &str| {
        // Merges in the background ask too.
        let attempts = (0..5).map(|_| {
            let counts = [0, 1]
                .map(|_| client.run(&format!("{query}; SELECT sum(requests) FROM freshet.nodes")));
            let [before, after] =
                counts.map(|it| it.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
            after - before
        });
        attempts.min().unwrap()
    };
    assert_eq!(requests_for("SELECT total FROM orders WHERE id = 77"), 1);
    assert_eq!(requests_for("SELECT sum FROM spent WHERE name = 'c9'"), 1);
    assert_eq!(requests_for("SELECT count(*) FROM orders WHERE customer = 9"), 3);
}

#[test]
fn a_backfill_on_all_nodes_can_be_cancelled() {
    let mut nodes = Nodes::new(3, 10);
    let mut client = nodes.start_all();
    client.run("CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 2000)");
    client.run("SET statement_timeout = '1s'");
    client.fails(
        "CREATE MATERIALIZED VIEW v AS SELECT sum(a.n % (b.n + c.n)) FROM t a, t b, t c",
        "57014",
    );
    client.run("RESET statement_timeout; CREATE MATERIALIZED VIEW v AS SELECT sum(n) FROM t");
    assert_eq!(client.run("TABLE v"), "2001000");
}

#[test]
fn one_node_grows_to_three_and_shrinks_again() {
    let mut nodes = Nodes::new(3, 50);
    Process::spawn(&mut serving(&nodes.data(0)))
        .connect()
        .run(&format!("{SHOP}; COMMIT; CHECKPOINT"));
    let mut next = 10_000;
    let mut write = |client: &mut Client| {
        next += 100;
        client.run(&format!(
            "INSERT INTO orders SELECT {next} + i, i, i FROM generate_series(1, 80) i"
        ));
        client.run(&format!("DELETE FROM orders WHERE id = {}", next / 100));
        assert_eq!(
            client.run("SELECT count FROM everything"),
            (3000 + 79 * (next / 100 - 100)).to_string()
        );
        verify(client);
    };
    for count in [3, 2, 3, 1] {
        // Those that leave keep running until node 0 has started.
        (0..count).for_each(|node| nodes.kill(node));
        nodes.count = count;
        let mut client = nodes.start_all();
        (count..3).for_each(|node| nodes.kill(node));
        client.reaches("SELECT max(skew) < 1.25 FROM freshet.nodes", "t");
        let plan = client.run("EXPLAIN ANALYZE MATERIALIZED VIEW spent");
        assert!(
            plan.split("steps=").skip(1).all(|it| it.starts_with("0 ")) && plan.contains("steps="),
            "{plan}"
        );
        write(&mut client);
        client.run("CHECKPOINT");
    }
    nodes.kill(0);
    write(&mut Process::spawn(&mut serving(&nodes.data(0))).connect());
}

#[test]
fn dropped_pieces_leave_every_disk() {
    let mut nodes = Nodes::new(3, 50);
    let mut client = nodes.start_all();
    client.run(SHOP);
    let files = || {
        (0..3).map(|node| std::fs::read_dir(nodes.data(node).join("pieces")).unwrap().count() - 1)
    };
    assert!(files().all(|count| count > 0));
    client.run("DROP TABLE customers, orders CASCADE");
    eventually(|| format!("{}{}", client.run("CHECKPOINT"), files().sum::<usize>()), "0");
}
