//! A primary key that is added to a table later, and dropped again.

use crate::support::{Client, Fixture, eventually};

const TABLE: &str = "CREATE TABLE t (a int, b text, n int) WITH (retain_history = '1 day');
    INSERT INTO t VALUES (3, 'c', 30), (1, 'a', 10), (2, 'b', 20)";

const WAYS: [&str; 3] = [
    "ALTER TABLE t ADD PRIMARY KEY (a)",
    "ALTER TABLE t ADD CONSTRAINT t_pkey PRIMARY KEY (b, a)",
    "CREATE UNIQUE INDEX t_pkey ON t (b); ALTER TABLE t ADD PRIMARY KEY USING INDEX t_pkey",
];

const DROP: &str = "ALTER TABLE t DROP CONSTRAINT t_pkey";

fn commit(client: &mut Client) -> String {
    client.run("SELECT freshet.current_commit()")
}

/// The changes that a cursor has ready, without their commits.
fn fetch(client: &mut Client, cursor: &str) -> Vec<String> {
    let rows = client.sorted(&format!("FETCH 100 {cursor}"));
    rows.iter().map(|row| row.split_once(' ').unwrap().1.to_owned()).collect()
}

#[test]
fn the_rows_are_stored_once_before_and_after_a_crash() {
    let copies = |fixture: &Fixture| {
        let snapshot = fixture.database.snapshot();
        let ids = snapshot.save().indexes.into_iter().map(|(id, _)| id);
        ids.filter(|id| snapshot.estimated_rows(*id) >= 1000).count()
    };
    let serial = "ALTER TABLE t ADD id serial CONSTRAINT t_pkey PRIMARY KEY";
    for add in WAYS.into_iter().chain([serial]) {
        let mut fixture = Fixture::new(
            "CREATE TABLE t (a int, b text); INSERT INTO t SELECT -i, i FROM generate_series(1, 1000) i",
        );
        for (change, rows) in [(add, "1001"), (DROP, "1002")] {
            fixture.client().run(&format!("{change}; INSERT INTO t VALUES ({rows}, {rows})"));
            assert_eq!(copies(&fixture), 1, "{add}: {change}");
            fixture = fixture.reopen(1);
            assert_eq!(copies(&fixture), 1, "{add}: {change}");
            assert_eq!(fixture.client().run("SELECT count(DISTINCT a) FROM t"), rows);
        }
        fixture.client().run("INSERT INTO t TABLE t");
        assert_eq!(fixture.client().run("DELETE FROM t WHERE a = -5"), "DELETE 2");
    }
}

#[test]
fn subscribers_see_only_what_was_written() {
    for add in WAYS {
        let fixture = Fixture::new(&format!(
            "{TABLE}; CREATE INDEX ON t (n);
             CREATE MATERIALIZED VIEW v AS SELECT DISTINCT a, b FROM t ORDER BY b DESC;
             CREATE MATERIALIZED VIEW w AS SELECT sum(x.n) FROM t x LEFT JOIN t y USING (a, b)"
        ));
        let [mut client, mut subscriber] = [fixture.client(), fixture.client()];
        subscriber.run("BEGIN");
        for name in ["t", "v", "w"] {
            subscriber.run(&format!(
                "DECLARE {name} CURSOR FOR SUBSCRIBE {name} WITH (snapshot = false)"
            ));
        }
        client.run(add);
        client.fails("INSERT INTO t VALUES (1, 'a', 0)", "23505");
        client.run("INSERT INTO t VALUES (4, 'd', 40)");
        assert_eq!(fetch(&mut subscriber, "t"), ["1 4 d 40"]);
        assert_eq!(fetch(&mut subscriber, "v"), ["1 4 d"]);
        assert_eq!(fetch(&mut subscriber, "w"), ["-1 60", "1 100"]);

        client.run(&format!(
            "BEGIN; UPDATE t SET a = 5, b = 'e', n = 50 WHERE a = 4; {DROP};
             INSERT INTO t VALUES (1, 'a', 1); COMMIT"
        ));
        assert_eq!(fetch(&mut subscriber, "t"), ["-1 4 d 40", "1 1 a 1", "1 5 e 50"]);
        assert_eq!(fetch(&mut subscriber, "v"), ["-1 4 d", "1 5 e"]);
        assert_eq!(fetch(&mut subscriber, "w"), ["-1 100", "1 122"]);

        client.fails(add, "23505");
        client.run(&format!("BEGIN; DELETE FROM t WHERE n = 1; {add}; COMMIT"));
        assert_eq!(fetch(&mut subscriber, "t"), ["-1 1 a 1"]);
        assert_eq!(fetch(&mut subscriber, "w"), ["-1 122", "1 110"]);
        assert_eq!(client.run("SELECT a FROM t WHERE n = 50"), "5");
        client.verify("v");
        client.verify("w");

        client.run("ALTER TABLE t ALTER n TYPE int USING -n CASCADE DISCARD STATE");
        subscriber.fails("FETCH 1 t", "55000");
    }
}

#[test]
fn history_reaches_back_before_the_key() {
    for add in WAYS {
        let mut fixture = Fixture::new(TABLE);
        let (mut client, mut states) = (fixture.client(), Vec::new());
        let changes = [
            "INSERT INTO t VALUES (1, 'a', 11), (NULL, NULL, 0)",
            &format!("BEGIN; DELETE FROM t WHERE n IN (0, 10); {add}; UPDATE t SET n = 2; COMMIT"),
            "UPDATE t SET a = a + 1, b = b || '!'",
            DROP,
            "DELETE FROM t WHERE a = 2",
        ];
        for change in changes {
            client.run(change);
            states.push((commit(&mut client), client.sorted("TABLE t")));
            drop(client);
            fixture = fixture.reopen(1);
            client = fixture.client();
            for (commit, rows) in &states {
                let past = format!("SELECT * FROM t FOR SYSTEM_VERSION AS OF {commit}");
                assert_eq!(client.sorted(&past), *rows, "{add}: {change}");
            }
        }
    }
}

#[test]
fn a_deduplicate_keeps_the_rows_that_it_has_accepted() {
    let fixture = Fixture::new(&format!(
        "{TABLE}; CREATE FUNCTION jumps(new int, old int) RETURNS boolean RETURN new > old + 5;
         CREATE MATERIALIZED VIEW v AS
         SELECT a, n FROM deduplicate(t, instance => a, value => n, acceptor => jumps, on_delete => 'keep')"
    ));
    let mut client = fixture.client();
    client.run("UPDATE t SET n = n + 1");
    client.run(&format!("BEGIN; UPDATE t SET n = 99 WHERE a = 3; {}; COMMIT", WAYS[0]));
    assert_eq!(client.sorted("TABLE v"), ["1 10", "2 20", "3 99"]);
    client.run(DROP);
    assert_eq!(client.sorted("TABLE v"), ["1 10", "2 20", "3 99"]);
}

#[test]
fn windows_that_have_outlived_their_rows_stay() {
    let fixture = Fixture::new(
        "CREATE TABLE t (id int, at timestamp, WATERMARK FOR at AS at)
         WITH (ttl = '1 day', ttl_column = 'at');
         CREATE MATERIALIZED VIEW v AS SELECT window_start, count(*)
         FROM tumble(t, at, interval '1 day') GROUP BY window_start EMIT ON WINDOW CLOSE",
    );
    let mut client = fixture.client();
    client.run(
        "INSERT INTO t VALUES (1, '2020-01-01'), (2, '2020-01-01'), (3, now() - interval '1 hour')",
    );
    eventually("the old rows expire", || client.run("SELECT id FROM t") == "3");
    for change in ["ALTER TABLE t ADD PRIMARY KEY (id)", DROP] {
        client.run(change);
        assert_eq!(client.run("TABLE v"), "2020-01-01 00:00:00 2");
    }
}

#[test]
fn foreign_keys_and_savepoints_go_with_the_key() {
    let fixture = Fixture::new(&format!(
        "{TABLE}; CREATE UNIQUE INDEX t_pkey ON t (a);
         CREATE TABLE child (a int REFERENCES t (a) ON UPDATE CASCADE); INSERT INTO child VALUES (1)"
    ));
    let mut client = fixture.client();
    let (add, index) =
        ("ALTER TABLE t ADD PRIMARY KEY USING INDEX t_pkey", "SELECT 't_pkey'::regclass::oid");
    let oid = client.run(index);
    client.run(&format!("BEGIN; UPDATE t SET n = 0 WHERE a = 2; SAVEPOINT s; {add}"));
    client.run("DELETE FROM t WHERE a = 2; ROLLBACK TO s; COMMIT");
    assert_eq!(client.sorted("SELECT n FROM t"), ["0", "10", "30"]);
    client.run(add);
    assert_eq!(client.run(index), oid);
    client.fails("INSERT INTO child VALUES (9)", "23503");
    client.fails("DELETE FROM t", "23503");
    assert_eq!(client.run("UPDATE t SET a = a + 10; TABLE child"), "11");
    client.fails(DROP, "2BP01");
    client.run("ALTER TABLE t DROP a CASCADE; INSERT INTO t TABLE t");
    assert_eq!(client.sorted("SELECT b FROM t"), ["a", "a", "b", "b", "c", "c"]);
}

#[test]
fn a_writer_that_waited_finds_its_row_under_the_new_key() {
    let fixture = Fixture::new(TABLE);
    let [mut a, mut old] = [fixture.client(), fixture.client()];
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE t");
    a.run(&format!("BEGIN; {}; UPDATE t SET n = 1 WHERE a = 1", WAYS[1]));
    let waiting = fixture.client().blocks("UPDATE t SET n = n + 1 WHERE a = 1 RETURNING n");
    a.run("COMMIT");
    assert_eq!(waiting.result(), "2");
    assert_eq!(old.run("SELECT n FROM t WHERE a = 1"), "10");
    old.fails("DELETE FROM t WHERE a = 2", "40001");
}
