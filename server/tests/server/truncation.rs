//! `TRUNCATE` of a table that is too large for its rows to be deleted one by one.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::support::{Client, Fixture};

const ROWS: &str =
    "INSERT INTO t SELECT i, i % 10, repeat('x', 200) FROM generate_series(1, 1000) i";

/// What may follow the table, and a view among that.
const OBSERVERS: [(&str, Option<&str>); 3] = [
    ("", None),
    ("ALTER TABLE t SET (retain_history = '1 day')", None),
    ("CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM t JOIN u ON g = k", Some("v")),
];

fn fixture(more: &str) -> Fixture {
    let fixture = Fixture::new(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, g int, pad text); CREATE UNIQUE INDEX ON t (g, id);
         CREATE TABLE u (k int); INSERT INTO u VALUES (1); {ROWS}"
    ));
    fixture.client().run(more);
    fixture
}

/// The table's rows, by its own index and by the other.
fn ids(client: &mut Client) -> String {
    let ids = client.run("SELECT id FROM t ORDER BY id");
    assert_eq!(client.run("SELECT id FROM t WHERE g = 1 ORDER BY id"), ids);
    ids
}

/// The bytes of the runs in the log that a restart would replay.
fn logged_bytes(Fixture { database, folder }: Fixture) -> usize {
    drop(database);
    let (_, _, recovered) = freshet_storage::Store::open(folder.path()).unwrap();
    let runs = recovered.tail.iter().flat_map(|it| it.changes.iter().chain(&it.installed));
    runs.map(|(_, run)| run.size_bytes()).sum()
}

#[test]
fn no_row_is_logged_and_only_views_touch_any() {
    for (observer, view) in OBSERVERS {
        let fixture = fixture(observer);
        fixture.database.checkpoint().unwrap();
        let before = fixture.database.snapshot().rows_touched();
        fixture.client().run("TRUNCATE t");
        assert_eq!(fixture.database.snapshot().rows_touched() > before, view.is_some());
        let bytes = logged_bytes(fixture);
        assert!((1..1000).contains(&bytes), "{observer}: {bytes}");
    }
}

#[test]
fn a_transaction_builds_on_the_empty_table_and_can_take_it_back() {
    for (observer, view) in OBSERVERS {
        let mut fixture = fixture(observer);
        let mut client = fixture.client();
        let view_has = |client: &mut Client, count: &str| {
            view.inspect(|view| assert_eq!(client.run(&format!("TABLE {view}")), count));
        };
        client.run("BEGIN; INSERT INTO t VALUES (0, 1); SAVEPOINT s");
        view_has(&mut client, "101");
        client.run("TRUNCATE t; INSERT INTO t VALUES (11, 1); INSERT INTO t SELECT 21, 1");
        assert_eq!(ids(&mut client), "11; 21");
        view_has(&mut client, "2");
        assert_eq!(client.run("UPDATE t SET g = 2 WHERE id = 31"), "UPDATE 0");
        client.fails("INSERT INTO t VALUES (11, 2)", "23505");
        assert_eq!(fixture.client().run("SELECT count(*) FROM t"), "1000");
        assert_eq!(client.run("ROLLBACK TO s; SELECT count(*) FROM t"), "1001");
        view_has(&mut client, "101");
        client.run("TRUNCATE t; INSERT INTO t VALUES (1, 1); TRUNCATE t");
        client.run("INSERT INTO t VALUES (41, 1) ON CONFLICT DO NOTHING; COMMIT");
        client.run("INSERT INTO t VALUES (51, 1)");
        for _ in 0..2 {
            assert_eq!(ids(&mut client), "41; 51");
            view_has(&mut client, "2");
            drop(client);
            fixture = fixture.reopen(1);
            client = fixture.client();
        }
    }
}

#[test]
fn subscribers_and_history_see_every_row_go() {
    for (observer, _) in OBSERVERS {
        let fixture = fixture(observer);
        let [mut client, mut subscriber] = [fixture.client(), fixture.client()];
        subscriber.run("BEGIN; DECLARE c CURSOR FOR SUBSCRIBE t WITH (snapshot = false)");
        let before: u64 = client.run("SELECT freshet.current_commit()").parse().unwrap();
        client.run("TRUNCATE t; INSERT INTO t VALUES (1, 1, repeat('x', 200)), (0, 1, 'new')");
        let changes = subscriber.sorted("FETCH 2000 c");
        let count =
            |diff: &str| changes.iter().filter(|it| it.split(' ').nth(1) == Some(diff)).count();
        assert_eq!([count("-1"), count("1")], [999, 1]);
        client.run(&format!("DELETE FROM t; {ROWS}"));
        subscriber.run("MOVE 2000 c");
        client.run("TRUNCATE t");
        assert_eq!(subscriber.run("MOVE 2000 c"), "MOVE 1000");
        if observer.contains("history") {
            drop((client, subscriber));
            let fixture = fixture.reopen(1);
            let count_at = |commit| {
                fixture
                    .client()
                    .run(&format!("SELECT count(*) FROM t FOR SYSTEM_VERSION AS OF {commit}"))
            };
            assert_eq!(
                [0, 1, 2, 3].map(|later| count_at(before + later)),
                ["1000", "2", "1000", "0"]
            );
        }
    }
}

#[test]
fn other_transactions_notice_it() {
    for (observer, view) in OBSERVERS {
        let fixture = fixture(observer);
        let [mut writer, mut checked, mut builder, mut reader] = [(); 4].map(|()| fixture.client());
        writer.run("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE u");
        checked.run("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM t WHERE g = 1");
        builder.run("BEGIN; CREATE MATERIALIZED VIEW w AS SELECT sum(id) FROM t");
        reader.run("BEGIN; INSERT INTO u VALUES (1)");
        view.inspect(|view| assert_eq!(reader.run(&format!("TABLE {view}")), "200"));
        fixture.client().run("TRUNCATE t; INSERT INTO t VALUES (5, 5)");
        assert_eq!(writer.run("SELECT count(*) FROM t"), "1000");
        writer.fails("DELETE FROM t WHERE id = 7", "40001");
        checked.fails("INSERT INTO u VALUES (2); COMMIT", "40001");
        assert_eq!(builder.run("COMMIT; TABLE w"), "5");
        view.inspect(|view| assert_eq!(reader.run(&format!("TABLE {view}")), "0"));
    }
}

#[test]
fn the_table_can_be_redefined_in_the_same_transaction() {
    let changes = [
        "CREATE UNIQUE INDEX ON t (pad); CREATE MATERIALIZED VIEW w AS SELECT id FROM t",
        "ALTER TABLE t ALTER pad TYPE int USING pad::int",
        "ALTER TABLE t DROP CONSTRAINT t_pkey",
    ];
    for change in changes {
        let fixture = fixture(OBSERVERS[2].0);
        let script = format!("TRUNCATE t; INSERT INTO t VALUES (1, 1, '1'); {change}");
        fixture.client().run(&format!("{script}; INSERT INTO t VALUES (2, 1, '2')"));
        let fixture = fixture.reopen(1);
        assert_eq!(ids(&mut fixture.client()), "1; 2", "{change}");
        assert_eq!(fixture.client().run("TABLE v"), "2");
    }
    let fixture = fixture("ALTER TABLE t DROP CONSTRAINT t_pkey");
    let mut client = fixture.client();
    client.run("TRUNCATE t; INSERT INTO t VALUES (1, 1); ALTER TABLE t ADD PRIMARY KEY (g)");
    assert_eq!(ids(&mut client), "1");
    client.run("ALTER TABLE t DROP CONSTRAINT t_pkey; DELETE FROM t");
    client.run(ROWS);
    client.run("TRUNCATE t; DROP TABLE t");
    drop(client);
    fixture.reopen(1).client().fails("TABLE t", "42P01");
}

#[test]
fn commits_to_other_tables_may_pass_it() {
    // The view makes the step so long that it is set aside, and a later version adopts it.
    let mut fixture = fixture(
        "CREATE TABLE other (n int);
         CREATE MATERIALIZED VIEW v AS SELECT sum(a.id + b.id) FROM t a JOIN t b USING (g)",
    );
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut other = fixture.client();
            while !is_done.load(Relaxed) {
                other.run("INSERT INTO other VALUES (1)");
            }
        });
        let outcome = fixture.client().attempt("TRUNCATE t; INSERT INTO t VALUES (3, 1)");
        is_done.store(true, Relaxed);
        outcome.unwrap();
    });
    for _ in 0..2 {
        assert_eq!(ids(&mut fixture.client()), "3");
        assert_eq!(fixture.client().run("TABLE v"), "6");
        fixture = fixture.reopen(1);
    }
}
