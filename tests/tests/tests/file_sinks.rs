//! Sinks that write files, and what all sinks have in common.

use std::fs;

use crate::support::{Files, Freshet, Sql, eventually, written};

#[test]
fn each_change_is_written_once_through_crashes() {
    let files = Files::new();
    let (mut freshet, mut client) =
        Freshet::start("CREATE TABLE t (n int); INSERT INTO t VALUES (0)");
    client.run("CREATE MATERIALIZED VIEW v AS SELECT max(n) FROM t");
    client.run(&format!("CREATE SINK s FROM v {}", files.options("format = 'csv'")));
    let mut expected = "1,0".to_owned();
    for n in 1..=20 {
        client.run(&format!("INSERT INTO t VALUES ({n})"));
        expected += &format!(" -1,{} 1,{n}", n - 1);
        if n % 4 == 0 {
            client = freshet.crash(1);
        }
    }
    eventually(|| written(&files), &expected);
    client.fails("DROP MATERIALIZED VIEW v", "2BP01");
}

#[test]
fn a_sink_waits_for_its_folder_and_for_its_view() {
    let files = Files::new();
    let (mut freshet, mut client) =
        Freshet::start("CREATE TABLE t (n int); INSERT INTO t VALUES (1)");
    client.run("CREATE MATERIALIZED VIEW v AS SELECT 6 / n FROM t");
    client.run(&format!(
        "CREATE SINK s FROM v {}",
        files.options("format = 'csv', snapshot = false")
    ));
    client.reaches("SELECT state FROM freshet.sinks", "running");
    fs::remove_dir(files.0.path()).and_then(|()| fs::write(files.0.path(), "")).unwrap();
    client.run("INSERT INTO t VALUES (2)");
    client.reaches("SELECT state FROM freshet.sinks", "retrying");
    client.run("INSERT INTO t VALUES (0), (3)");
    client.run("CHECKPOINT");
    fs::remove_file(files.0.path()).unwrap();
    client = freshet.crash(1);
    client.reaches("SELECT last_error LIKE 'division by zero%' FROM freshet.sinks", "t");
    assert_eq!(written(&files), "1,3");
    client.run("DELETE FROM t WHERE n = 0");
    eventually(|| written(&files), "1,3 1,2");
}

#[test]
fn a_sink_that_falls_too_far_behind_is_given_up() {
    let (stuck, sound) = (Files::new(), Files::new());
    let (mut freshet, mut client) = Freshet::start("CREATE TABLE t (n int)");
    let create = |name, files: &Files, limit| {
        format!(
            "CREATE SINK {name} FROM t {}",
            files.options(&format!("format = 'csv', max_backlog = {limit}"))
        )
    };
    client.fails(&create("stuck", &stuck, 0), "22023");
    client.run(&create("stuck", &stuck, 100));
    client.run(&create("sound", &sound, 100_000));
    client.reaches("SELECT DISTINCT state FROM freshet.sinks", "running");
    fs::remove_dir_all(stuck.0.path()).and_then(|()| fs::write(stuck.0.path(), "")).unwrap();
    client.run("INSERT INTO t SELECT generate_series(1, 500)");
    let states = "SELECT name, state, last_error LIKE '%max_backlog%' FROM freshet.sinks WHERE name = 'stuck'";
    client.reaches(states, "stuck paused t");

    // It must not go on as if nothing were missing.
    client.run("CHECKPOINT");
    fs::remove_file(stuck.0.path()).unwrap();
    client = freshet.crash(1);
    client.run("INSERT INTO t VALUES (501)");
    eventually(|| written(&sound).split(' ').count().to_string(), "501");
    client.reaches(states, "stuck paused t");
    assert_eq!(written(&stuck), "");
}

#[test]
fn text_stays_text() {
    let (csv, json) = (Files::new(), Files::new());
    let (_freshet, mut client) = Freshet::start("CREATE TABLE t (n int, note text)");
    client.run(&format!("CREATE SINK c FROM t {}", csv.options("format = 'csv'")));
    client.run(&format!("CREATE SINK j FROM t {}", json.options("format = 'jsonl'")));
    client.run(r#"INSERT INTO t VALUES (-1, '=1+"a"')"#);
    eventually(|| written(&csv), r#"1,-1,"'=1+""a""""#);
    client.run(&format!(
        "CREATE SOURCE back (diff int, row jsonb) {}",
        json.options("format = 'jsonl'")
    ));
    client.reaches("SELECT diff, row->>'note' FROM back", r#"1 =1+"a""#);
}

#[test]
fn a_sink_goes_on_when_its_table_gets_a_key_and_loses_it() {
    let files = Files::new();
    let (mut freshet, mut client) =
        Freshet::start("CREATE TABLE t (n int); INSERT INTO t VALUES (2)");
    client.run(&format!("CREATE SINK s FROM t {}", files.options("format = 'csv'")));
    eventually(|| written(&files), "1,2");
    client.run("ALTER SINK s PAUSE");
    client.run("INSERT INTO t VALUES (1)");
    client.run("UPDATE t SET n = 3 WHERE n = 2; ALTER TABLE t ADD PRIMARY KEY (n)");
    client = freshet.crash(1);
    client.run("ALTER SINK s RESUME");
    eventually(|| written(&files), "1,2 1,1 -1,2 1,3");
    client.run("ALTER TABLE t DROP CONSTRAINT t_pkey");
    client.run("INSERT INTO t VALUES (3)");
    eventually(|| written(&files), "1,2 1,1 -1,2 1,3 1,3");
}

#[test]
fn a_sink_is_sent_every_row_that_a_truncation_takes() {
    let files = Files::new();
    let (_freshet, mut client) = Freshet::start(
        "CREATE TABLE t (s text); INSERT INTO t SELECT repeat('x', 200) FROM generate_series(1, 1000)",
    );
    client.run(&format!("CREATE SINK s FROM t {}", files.options("format = 'csv'")));
    eventually(|| written(&files).matches("1,x").count().to_string(), "1000");
    client.run("TRUNCATE t");
    eventually(|| written(&files).matches("-1,x").count().to_string(), "1000");
}
