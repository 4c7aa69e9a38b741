//! `pg_stat_activity`, cancelling, progress, costs and the log.

use std::fs::{self, File};
use std::thread;

use postgres::{Client, NoTls};
use serde_json::Value;

use crate::support::{Files, Freshet, Process, Sql, Wire, eventually, serving};

/// A view of it takes far longer to fill than any test runs.
const LARGE: &str = "CREATE TABLE t AS SELECT generate_series(1, 44000) AS a";
const PAIRS: &str = "SELECT count(*) FROM t x, t y WHERE x.a + y.a <> x.a * 2";

fn connect_as(freshet: &Freshet, user: &str) -> (Client, String) {
    let url = freshet.process.url.replace("//freshet@", &format!("//{user}@"));
    let mut client = Client::connect(&format!("{url}?application_name=app"), NoTls).unwrap();
    let pid = client.run("SELECT pg_backend_pid()");
    (client, pid)
}

#[test]
fn sessions_show_their_state_and_statement() {
    let (freshet, mut watcher) = Freshet::start("CREATE USER ann");
    let (mut ann, pid) = connect_as(&freshet, "ann");
    let select = |columns| format!("SELECT {columns} FROM pg_stat_activity WHERE pid = {pid}");
    let who = select("usename, application_name, client_addr, datname");
    assert_eq!(watcher.run(&who), "ann app 127.0.0.1 freshet");
    let what = &select("state, xact_start <= query_start, query");
    ann.run("SELECT 1; SELECT 'two' ;");
    assert_eq!(watcher.run(what), "idle NULL SELECT 'two'");
    ann.run("BEGIN");
    ann.query("SELECT $1::int", &[&1]).unwrap();
    assert_eq!(watcher.run(what), "idle in transaction t SELECT $1::int");
    ann.fails("SELECT 1 / 0", "22012");
    assert_eq!(watcher.run(what), "idle in transaction (aborted) t SELECT 1 / 0");
    ann.run("ROLLBACK");
    assert_eq!(ann.run(&select("state")), "active");
    let others = format!("SELECT usename, state, query FROM pg_stat_activity WHERE pid <> {pid}");
    assert_eq!(ann.run(&others), "freshet NULL <insufficient privilege>");
    ann.run(&format!("SELECT '{}'", "é".repeat(2000)));
    assert_eq!(watcher.run(&select("octet_length(query)")), "1024");
    drop(ann);
    watcher.reaches(what, "");
}

#[test]
fn a_statement_is_cancelled_by_its_role_or_a_superuser() {
    let (freshet, mut root) =
        Freshet::start("CREATE USER ann; CREATE USER bob; GRANT freshet TO bob");
    let [(mut ann, pid), (mut twin, _), (mut bob, _)] =
        ["ann", "ann", "bob"].map(|user| connect_as(&freshet, user));
    let cancel = &format!("SELECT pg_cancel_backend({pid})");
    bob.fails(cancel, "42501");
    bob.fails(
        &format!("SELECT pg_cancel_backend({})", root.run("SELECT pg_backend_pid()")),
        "42501",
    );
    assert_eq!(root.run("SELECT pg_cancel_backend(-1), pg_cancel_backend(NULL)"), "f NULL");
    for canceller in [&mut twin, &mut root] {
        thread::scope(|scope| {
            let sleeper = scope.spawn(|| ann.fails("SELECT pg_sleep(1000)", "57014"));
            while !sleeper.is_finished() {
                assert_eq!(canceller.run(cancel), "t");
            }
        });
    }
    assert_eq!(ann.run("SELECT 1"), "1");
}

#[test]
fn a_backfill_reports_its_progress() {
    let (freshet, mut client) = Freshet::start(LARGE);
    let mut wire = Wire::connect(&freshet.process);
    wire.send(b'Q', format!("CREATE MATERIALIZED VIEW v AS {PAIRS}\0").as_bytes());
    let notice = wire.read_until(b'N');
    assert!(
        notice.contains("backfill of \"v\", stage ") && notice.contains(" rows done"),
        "{notice}"
    );
    let progress = "SELECT task, relation, stage BETWEEN 1 AND stages, done < total, total FROM freshet.progress";
    client.reaches(progress, "backfill v t t 44000");
    assert_eq!(client.run("SELECT pg_cancel_backend(pid) FROM freshet.progress"), "t");
    assert!(wire.read_until(b'E').contains("57014"));
    assert_eq!(client.run(progress), "");
}

#[test]
fn a_backfill_is_cancelled_inside_a_user_aggregate() {
    let (_freshet, mut client) = Freshet::start(
        "CREATE TABLE t AS SELECT 1 AS a FROM generate_series(1, 100000);
         CREATE FUNCTION plus(a int8, b int) RETURNS int8 RETURN a + b;
         CREATE AGGREGATE total(int) (sfunc = plus, stype = int8, initcond = '0')",
    );
    // The join is one row with ten billion copies, so all of the work is the aggregate's.
    client.run("SET statement_timeout = '1s'");
    client.fails(
        "CREATE MATERIALIZED VIEW v AS SELECT total(a) FROM t x JOIN t y USING (a)",
        "57014",
    );
}

#[test]
fn a_session_that_waits_for_a_lock_says_for_which_kind() {
    let (freshet, mut holder) = Freshet::start("CREATE TABLE t AS SELECT 1 AS a");
    for (sql, kind) in [
        ("UPDATE t SET a = 2", "tuple"),
        ("LOCK t", "relation"),
        ("SELECT pg_advisory_xact_lock(1)", "advisory"),
    ] {
        let (mut watcher, mut waiter) =
            (freshet.process.connect(), Wire::connect(&freshet.process));
        holder.run(&format!("BEGIN; {sql}"));
        waiter.send(b'Q', format!("BEGIN; {sql}; COMMIT\0").as_bytes());
        let waits = "SELECT wait_event FROM pg_stat_activity WHERE wait_event_type = 'Lock'";
        watcher.reaches(waits, kind);
        holder.run("ROLLBACK");
        waiter.read_until(b'Z');
        assert_eq!(watcher.run(waits), "");
    }
}

#[test]
fn a_rewrite_reports_its_progress() {
    let (freshet, mut client) = Freshet::start(LARGE);
    let mut wire = Wire::connect(&freshet.process);
    let stalling = "a || pg_sleep(CASE a WHEN 44000 THEN 1000 ELSE 0 END)::text";
    wire.send(b'Q', format!("ALTER TABLE t ALTER a TYPE text USING {stalling}\0").as_bytes());
    assert!(wire.read_until(b'N').contains("rewrite of \"t\": "));
    let progress = "SELECT task, relation, done BETWEEN 1 AND 43999, total FROM freshet.progress";
    client.reaches(progress, "rewrite t t 44000");
}

#[test]
fn a_copy_reports_its_progress() {
    let (freshet, mut client) = Freshet::start("CREATE TABLE t (a text)");
    let mut wire = Wire::connect(&freshet.process);
    wire.send(b'Q', b"COPY t FROM STDIN\0");
    wire.send(b'd', ("x".repeat(999) + "\n").repeat(3000).as_bytes());
    let progress = "SELECT task, relation, done, total, stage FROM freshet.progress";
    client.reaches(progress, "copy t 3000 NULL NULL");
    client.reaches("SELECT now() - started_at > interval '2.5 s' FROM freshet.progress", "t");
    wire.send(b'd', b"last\n");
    wire.send(b'c', b"");
    assert!(wire.read_until(b'N').contains("copy of \"t\": 3,000 rows done"));
    assert_eq!(wire.read_until(b'C'), "COPY 3001\0");
    assert_eq!(client.run(progress), "");
}

#[test]
fn a_source_reports_its_progress_until_it_has_caught_up() {
    let files = Files::new();
    let options = files.options("format = 'csv'");
    let (mut freshet, mut client) = Freshet::start("");
    files.save("a.csv", "a\n1\n2\n");
    client.run(&format!("CREATE SOURCE s (a int) {options}"));
    client.reaches("SELECT state FROM freshet.sources", "running");
    assert_eq!(client.run("TABLE freshet.progress"), "");

    // A view that is slow to take the rows keeps the source from catching up.
    client.run(
        "CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM s x, s y WHERE x.a + y.a <> x.a * 2",
    );
    freshet.process.stop(libc::SIGTERM);
    files.save(
        "b.csv",
        format!("a\n{}", (1..=44_000).map(|a| format!("{a}\n")).collect::<String>()),
    );
    let progress = "SELECT pid, task, relation, done FROM freshet.progress";
    freshet.crash(1).reaches(progress, "NULL snapshot s 44000");
}

#[test]
fn relations_and_stages_say_what_feeds_what_and_at_what_cost() {
    let (_freshet, mut client) = Freshet::start(
        "CREATE TABLE t (k int, a int); CREATE TABLE u (a int);
         CREATE FUNCTION most() RETURNS int RETURN (SELECT max(a) FROM u);
         CREATE MATERIALIZED VIEW v AS SELECT k, sum(a) FROM t GROUP BY k;
         CREATE MATERIALIZED VIEW twin AS SELECT k, sum(a) + 1 FROM t GROUP BY k;
         CREATE VIEW w AS SELECT most(), k FROM v",
    );
    client.run("INSERT INTO t VALUES (1, 1), (1, 2), (2, 3)");
    client.run("DELETE FROM t WHERE a = 1");
    let inputs = "ARRAY(SELECT i::regclass::text FROM unnest(inputs) i ORDER BY 1)";
    assert_eq!(
        client.run(&format!(
            "SELECT name, kind, {inputs}, rows, changes, seconds > 0 FROM freshet.relations
             WHERE name IN ('t', 'v', 'w') ORDER BY name"
        )),
        "t table {} 2 4 NULL; v materialized view {t} 2 4 t; w view {u,v} NULL NULL NULL"
    );
    let stages =
        "SELECT stage, split_part(operator, ' ', 1), views FROM freshet.stages WHERE view = 'v'";
    assert_eq!(client.run(stages), "1 Reduce 2; 2 Arrange 1");
}

#[test]
fn filling_a_view_counts_as_its_work_but_not_as_changes() {
    let (_freshet, mut client) =
        Freshet::start("CREATE TABLE t AS SELECT generate_series(1, 100) a");
    for create in ["CREATE", "CREATE OR REPLACE"] {
        client.run(&format!(
            "{create} MATERIALIZED VIEW v AS SELECT a + {} AS a FROM t",
            create.len()
        ));
        let work = "SELECT seconds > 0, changes FROM freshet.relations WHERE name = 'v'";
        assert_eq!(client.run(work), "t 0");
    }
}

/// A server for which everything is slow, and a way to read its log.
fn logging(format: &str) -> (Freshet, Client, impl Fn() -> String) {
    let (folder, files) = (tempfile::tempdir().unwrap(), Files::new());
    let mut command = serving(folder.path());
    command.args(["--log-slow", "1ms", "--log-format", format]);
    let process = Process::spawn(command.stderr(File::create(files.path("log")).unwrap()));
    let client = process.connect();
    (Freshet { process, folder }, client, move || fs::read_to_string(files.path("log")).unwrap())
}

#[test]
fn slow_statements_and_views_are_logged() {
    let (_freshet, mut client, log) = logging("json");
    let events = |message: &str| {
        let log = log();
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let events = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
        events.filter(|event| event["message"] == message).collect::<Vec<_>>()
    };
    client.run("SELECT pg_sleep(0.01), -- note\n 'private' AS \"a\nb\"");
    let event = &events("slow statement")[0];
    assert_eq!(event["statement"], "SELECT pg_sleep(0.01), '...' AS \"a\nb\"");
    assert_eq!((&event["level"], &event["user"]), (&"WARN".into(), &"freshet".into()));
    assert!(event["duration_ms"].as_u64().unwrap() >= 10);

    client.run(&format!("CREATE TABLE t (a int); CREATE MATERIALIZED VIEW pairs AS {PAIRS}"));
    let slow_view = || {
        client.run("INSERT INTO t SELECT generate_series(1, 300)");
        client.run("TRUNCATE t");
        events("slow view").first().map(|event| event["view"].to_string()).unwrap_or_default()
    };
    eventually(slow_view, "\"pairs\"");
}

#[test]
fn secrets_reach_neither_the_log_nor_other_sessions() {
    let (freshet, mut watcher, log) = logging("text");
    let (mut client, pid) = connect_as(&freshet, "freshet");
    let long = "hush".repeat(400);
    for (sql, shown) in [
        ("CREATE USER ann PASSWORD 'hush'", "CREATE USER ann PASSWORD ..."),
        ("ALTER ROLE ann /* hush */ PASSWORD $x$hush$x$", "ALTER ROLE ann PASSWORD ..."),
        (&format!("CREATE SECRET public.s AS $${long}$$"), "CREATE SECRET public.s AS ..."),
        (&format!("ALTER SECRET s AS E'\\'{long}'"), "ALTER SECRET s AS E ..."),
        ("CREATE SOURCE x WITH (connector = 'no', password = 'hush')", "CREATE SOURCE x WITH ..."),
        ("CREATE SINK x FROM y WITH (token = hush)", "CREATE SINK x FROM y WITH ..."),
        ("CREATE MODEL x WITH (key = 'hush')", "CREATE MODEL x WITH ..."),
        ("ALTER SINK x SET (a = 'hush'), SET (b = 'hush')", "ALTER SINK x SET ..."),
        ("ALTER SECRET s AS 'hush'; SELECT pg_sleep(0.01)", "SELECT pg_sleep(0.01)"),
    ] {
        // Some fail, which must make no difference.
        client.simple_query(sql).ok();
        let query = watcher.run(&format!("SELECT query FROM pg_stat_activity WHERE pid = {pid}"));
        assert_eq!(query, shown);
    }
    client.run(&format!("SELECT pg_sleep(0.01) AS \"\n\u{1b}\", '{long}'"));
    let log = log();
    assert!(log.contains(r#"statement="SELECT pg_sleep(0.01) AS \"\n\u{1b}\",""#), "{log}");
    assert!(!log.contains("hush") && log.lines().all(|line| line.contains(" WARN ")), "{log}");
}
