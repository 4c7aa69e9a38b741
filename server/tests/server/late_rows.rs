//! Rows that come too early or too late for a watermark.

use crate::support::{Client, Fixture, eventually};

const SETUP: &str = "CREATE TABLE e (id int PRIMARY KEY, ts timestamptz, WATERMARK FOR ts AS ts)";

fn watermark_is(client: &mut Client, id: i32) -> bool {
    let query = format!("SELECT watermark = ts FROM freshet.watermarks, e WHERE id = {id}");
    client.run(&query) == "t"
}

#[test]
fn a_row_counts_once_its_time_has_come_unless_it_has_gone() {
    let fixture = Fixture::new(&format!(
        "{SETUP}; CREATE MATERIALIZED VIEW closed AS SELECT window_start, count(*)
        FROM TUMBLE(e, ts, '1 min') GROUP BY 1 EMIT ON WINDOW CLOSE"
    ));
    let mut client = fixture.client();
    client.run("INSERT INTO e VALUES (1, '2020-01-01'), (2, now() + interval '70 years')");
    assert!(watermark_is(&mut client, 1));
    client.run("INSERT INTO e SELECT i, now() + i * interval '1 s' FROM generate_series(3, 5) i");
    client.run("DELETE FROM e WHERE id = 5; UPDATE e SET ts = ts + interval '1 year' WHERE id = 4");
    drop(client);

    let fixture = fixture.reopen(1);
    let mut client = fixture.client();
    eventually("its time has come", || watermark_is(&mut client, 3));
    assert_eq!(client.run("TABLE closed"), "2020-01-01 00:00:00+00 1");
    let is_past = "SELECT now() > ts + interval '2.5 s' FROM e WHERE id = 3";
    eventually("the others' times have come", || client.run(is_past) == "t");
    let commit = fixture.database.commit_number();
    drop(client);

    let fixture = fixture.reopen(1);
    assert!(watermark_is(&mut fixture.client(), 3));
    assert_eq!(fixture.database.commit_number(), commit);
}

#[test]
fn late_rows_and_a_reset_outlast_restarts() {
    let fixture = Fixture::new(&format!("{SETUP}; INSERT INTO e VALUES (1, '2020-01-05')"));
    let late = "SELECT data->>'id' FROM freshet.late_rows";
    fixture.client().run("INSERT INTO e VALUES (2, '2020-01-02'), (3, '2020-01-03')");
    fixture.database.checkpoint().unwrap();
    let mut client = fixture.client();
    client.run("INSERT INTO e VALUES (4, '2020-01-04'), (9, now() + interval '1 year')");
    client.run("DELETE FROM freshet.late_rows WHERE event_time = '2020-01-02'");
    client.run("CREATE MATERIALIZED VIEW v AS SELECT window_start, count(*) FROM TUMBLE(e, ts, '1 day') GROUP BY 1");
    client.run("ALTER TABLE e RESET WATERMARK TO '2020-01-01' DISCARD STATE");
    drop(client);

    let fixture = fixture.reopen(1);
    let mut client = fixture.client();
    assert_eq!(client.run(late), "3; 4");
    client.run("INSERT INTO e VALUES (5, '2020-01-02'), (6, '2019-01-01')");
    assert_eq!(client.run(late), "3; 4; 6");
    assert!(watermark_is(&mut client, 5));
    client.verify("v");
    client.run("BEGIN; DELETE FROM freshet.late_rows; DROP TABLE e CASCADE; COMMIT");
    assert_eq!(fixture.database.snapshot().index_ids(), []);
}

#[test]
fn only_one_transaction_deletes_a_late_row() {
    let fixture = Fixture::new(&format!("{SETUP}; INSERT INTO e VALUES (1, '2020-01-05')"));
    let mut a = fixture.client();
    a.run("INSERT INTO e VALUES (2, '2020-01-02'), (3, '2020-01-03')");
    a.run("BEGIN; DELETE FROM freshet.late_rows WHERE data->>'id' = '2'");
    let waiting = fixture.client().blocks("DELETE FROM freshet.late_rows RETURNING data->>'id'");
    a.run("COMMIT");
    assert_eq!(waiting.result(), "3");
    assert_eq!(a.run("SELECT count(*) FROM freshet.late_rows"), "0");
}

#[test]
fn rows_count_though_their_transaction_rewrites_the_table() {
    let fixture = Fixture::new(SETUP);
    let mut client = fixture.client();
    client
        .run("INSERT INTO e VALUES (1, '2021-01-01'); ALTER TABLE e ADD a float DEFAULT random()");
    assert!(watermark_is(&mut client, 1));
    let late = "INSERT INTO e VALUES (2, '2020-01-01'); ALTER TABLE e ADD b float DEFAULT random()";
    client.fails(late, "55000");
    client.run(
        "INSERT INTO e SELECT i, now() + i * interval '0.2 s' FROM generate_series(3, 4) i;
         ALTER TABLE e ADD b float DEFAULT random(); DELETE FROM e WHERE id = 4",
    );
    eventually("its time has come", || watermark_is(&mut client, 3));
}
