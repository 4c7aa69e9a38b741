//! Clients and jobs that only wait are not woken: neither by the clock, nor by commits elsewhere.
#![cfg(target_os = "linux")]

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use crate::support::{Files, Freshet, Sql, Wire, eventually};

/// Of each kind. The server has fewer threads of its own.
const BYSTANDERS: usize = 20;

/// How often each of the server's threads has gone to sleep.
fn sleeps(freshet: &Freshet) -> BTreeMap<String, String> {
    let threads = fs::read_dir(format!("/proc/{}/task", freshet.process.id())).unwrap();
    let count = |thread: fs::DirEntry| {
        let status = fs::read_to_string(thread.path().join("status")).ok()?;
        let line = status.lines().find(|line| line.starts_with("voluntary_ctxt_switches"))?;
        Some((thread.file_name().into_string().ok()?, line.to_owned()))
    };
    threads.flatten().filter_map(count).collect()
}

#[test]
fn subscribers_sinks_and_waiters_sleep_through_other_commits() {
    let (freshet, mut client) = Freshet::start(
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0);
         CREATE TABLE other (n int) WITH (retain_history = '1 day')",
    );
    let folders: Vec<_> = (0..BYSTANDERS).map(|_| Files::new()).collect();
    for (number, files) in folders.iter().enumerate() {
        client.run(&format!("CREATE SINK s{number} FROM t {}", files.options("format = 'csv'")));
    }
    let mut holder = freshet.process.connect();
    holder.run("BEGIN; UPDATE t SET n = n + 1");
    let start = |sql: &str| {
        let mut wire = Wire::connect(&freshet.process);
        wire.send(b'Q', format!("{sql}\0").as_bytes());
        wire
    };
    let subscribe = "COPY (SUBSCRIBE t WITH (snapshot = false)) TO STDOUT";
    let subscribers = [subscribe; BYSTANDERS].map(start);
    let waiters = ["UPDATE t SET n = n + 1 WHERE id = 1"; BYSTANDERS].map(start);
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'tuple'";
    client.reaches(waiting, &BYSTANDERS.to_string());

    // All may still be settling down at first, so the test looks for one quiet spell.
    let few_wake = || {
        let before = sleeps(&freshet);
        for _ in 0..12 {
            client.run("INSERT INTO other VALUES (1)");
            std::thread::sleep(Duration::from_millis(100));
        }
        let woken = sleeps(&freshet).into_iter().filter(|(id, now)| before.get(id) != Some(now));
        (woken.count() < BYSTANDERS).to_string()
    };
    eventually(few_wake, "true");

    holder.run("COMMIT");
    for mut waiter in waiters {
        assert_eq!(waiter.read_until(b'C'), "UPDATE 1\0");
    }
    for mut subscriber in subscribers {
        assert!(subscriber.read_until(b'd').ends_with("\t-1\t1\t0\n"));
    }
    let last = format!("1,1,{}", BYSTANDERS + 1);
    for files in &folders {
        eventually(|| crate::support::written(files).ends_with(&last).to_string(), "true");
    }
}

#[test]
fn a_sleeping_subscriber_learns_of_progress_errors_and_timeouts() {
    let (freshet, mut client) = Freshet::start(
        "CREATE TABLE t (n int); CREATE TABLE other (n int);
         CREATE MATERIALIZED VIEW v AS SELECT n FROM t WHERE 6 / n > 100",
    );
    let mut subscriber = freshet.process.connect();
    subscriber.run("BEGIN; DECLARE c CURSOR FOR SUBSCRIBE v WITH (progress); FETCH 1 c");
    let mut fetch_after = |write: &str| {
        std::thread::scope(|scope| {
            let fetching = scope.spawn(|| subscriber.query_one("FETCH 1 c", &[]));
            std::thread::sleep(Duration::from_millis(400));
            client.run(write);
            let commit: i64 = client.run("SELECT freshet.current_commit()").parse().unwrap();
            fetching
                .join()
                .unwrap()
                .map(|row| assert_eq!((row.get(0), row.get(1)), (commit, 0_i64)))
        })
    };
    fetch_after("INSERT INTO other VALUES (1)").unwrap();
    fetch_after("INSERT INTO other VALUES (2)").unwrap();
    let error = fetch_after("INSERT INTO t VALUES (0)").unwrap_err();
    assert_eq!(error.code().unwrap().code(), "22012");
    client.run("SET statement_timeout = 500");
    client.run("BEGIN; DECLARE c CURSOR FOR SUBSCRIBE t WITH (snapshot = false)");
    client.fails("FETCH 1 c", "57014");
}
