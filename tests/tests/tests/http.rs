//! The HTTP server: who is let in, its limits, `/sql` and `/metrics`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use postgres::Client;
use serde_json::{Value, json};

use crate::support::{Freshet, Process, Sql, eventually, serving};

const LOCAL: &str = "Host: localhost\r\n";

struct Site(String);

impl Site {
    fn start(setup: &str) -> (Freshet, Client, Site) {
        let (mut freshet, client) = Freshet::start(setup);
        let site = Site::of(&mut freshet.process);
        (freshet, client, site)
    }

    fn of(process: &mut Process) -> Site {
        Site(process.console_line().split_once("http://").unwrap().1.to_owned())
    }

    fn send(&self, request: impl AsRef<[u8]>) -> TcpStream {
        let mut stream = TcpStream::connect(&self.0).unwrap();
        stream.write_all(request.as_ref()).unwrap();
        stream
    }

    fn get(&self, path: &str, headers: &str) -> (u16, String) {
        response(self.send(format!("GET {path} HTTP/1.1\r\n{headers}\r\n")))
    }

    fn post(&self, sql: &str, headers: &str) -> TcpStream {
        let body = json!({ "sql": sql }).to_string();
        let own = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
        self.send(format!("POST /sql HTTP/1.1\r\n{headers}{own}\r\n\r\n{body}"))
    }

    /// The values of the messages of this kind.
    fn run(&self, sql: &str, headers: &str, kind: &str) -> Vec<Value> {
        messages(self.post(sql, headers)).filter_map(|it| it.get(kind).cloned()).collect()
    }
}

fn response(mut stream: TcpStream) -> (u16, String) {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    (text[9..12].parse().unwrap(), text.split_once("\r\n\r\n").unwrap().1.to_owned())
}

/// A chunk holds whole lines, so the others are headers and lengths.
fn messages(stream: TcpStream) -> impl Iterator<Item = Value> {
    let lines = BufReader::new(stream).lines().map(Result::unwrap);
    lines.filter(|line| line.starts_with('{')).map(|line| serde_json::from_str(&line).unwrap())
}

fn signed(credentials: &str) -> String {
    format!("{LOCAL}Authorization: Basic {}\r\n", BASE64_STANDARD.encode(credentials))
}

#[test]
fn a_session_starts_with_the_defaults_of_its_role() {
    let (_freshet, _client, site) = Site::start("ALTER ROLE freshet SET statement_timeout = 50");
    assert_eq!(site.run("SELECT pg_sleep(60)", LOCAL, "error")[0]["code"], "57014");
}

#[test]
fn other_sites_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let mut process =
        Process::spawn(serving(folder.path()).args(["--http-host", "db.test,b.test"]));
    let site = Site::of(&mut process);
    for (headers, status) in [
        ("Host: localhost:1\r\nOrigin: http://localhost:1\r\n", 200),
        ("Host: [::1]:80\r\n", 200),
        ("Host: [::1]\r\n", 200),
        ("Host: DB.test\r\nOrigin: https://db.test\r\n", 200),
        ("Host: other.test\r\n", 403),
        ("Host: localhost.other.test\r\n", 403),
        ("Host: localhost:1\r\nOrigin: http://localhost:2\r\n", 403),
        ("Host: localhost\r\nOrigin: http://other.test\r\n", 403),
        ("Host: localhost\r\nOrigin: null\r\n", 403),
        ("Host: localhost\r\nHost: other.test\r\n", 400),
        ("", 400),
    ] {
        assert_eq!(site.get("/", headers).0, status, "{headers}");
        assert_eq!(site.get("/metrics", headers).0, status, "{headers}");
        assert_eq!(response(site.post("SELECT 1", headers)).0, status, "{headers}");
    }
    assert_eq!(site.get("/healthz", "Host: other.test\r\n"), (200, "ok\n".into()));
    assert_eq!(site.get("/readyz?probe", ""), (200, "ready\n".into()));
}

#[test]
fn roles_and_passwords_are_those_of_sql() {
    let (_freshet, mut client, site) = Site::start(
        "CREATE TABLE open AS SELECT 1 AS a; CREATE TABLE closed (a int);
         CREATE USER ann PASSWORD 'pä:ss'; GRANT SELECT ON open TO ann;
         CREATE ROLE team PASSWORD 'team'; CREATE USER bare; ALTER ROLE freshet PASSWORD 'root'",
    );
    for wrong in ["ann:root", "ann:", "nobody:root", "bare:", ":root", "ann"] {
        assert_eq!(response(site.post("SELECT 1", &signed(wrong))).0, 401, "{wrong}");
    }
    assert_eq!(response(site.post("SELECT 1", LOCAL)).0, 401);
    assert_eq!(response(site.post("SELECT 1", &signed("team:team"))).0, 403);
    let ann = &signed("ann:pä:ss");
    assert_eq!(site.run("SELECT current_user, a FROM open", ann, "row"), [json!(["ann", "1"])]);
    assert_eq!(site.run("TABLE closed", ann, "error")[0]["code"], "42501");
    assert_eq!([LOCAL, ann].map(|headers| site.get("/metrics", headers).0), [401, 200]);
    assert_eq!(site.get("/readyz", LOCAL).0, 200);
    client.run("CREATE USER \"ann:pä\" PASSWORD 'o:wn'");
    for (credentials, role) in [("ann:pä:o:wn", "ann:pä"), ("ann:pä:ss", "ann")] {
        assert_eq!(site.run("SELECT current_user", &signed(credentials), "row"), [json!([role])]);
    }
    client.run("ALTER ROLE ann PASSWORD 'new'");
    assert_eq!(site.get("/metrics", ann).0, 401);
}

#[test]
fn bad_requests_are_refused() {
    let (_freshet, _client, site) = Site::start("");
    let post = |rest: &str| format!("POST /sql HTTP/1.1\r\n{LOCAL}{rest}");
    for (request, status) in [
        ("\x16\x03\x01 hello\r\n\r\n".to_owned(), 400),
        (format!("GET /../Cargo.toml HTTP/1.1\r\n{LOCAL}\r\n"), 404),
        (format!("GET /sql HTTP/1.1\r\n{LOCAL}\r\n"), 405),
        (format!("GET /{} HTTP/1.1\r\n\r\n", "a".repeat(40_000)), 431),
        (post(&"A: b\r\n".repeat(200)), 431),
        (post("Content-Length: 99999999999\r\n\r\n"), 413),
        (post("Content-Length: -1\r\n\r\n"), 400),
        (
            post(&format!("Transfer-Encoding: chunked\r\n\r\n100001\r\n{}", " ".repeat(0x10_0001))),
            413,
        ),
        (post("Content-Type: text/plain\r\nContent-Length: 10\r\n\r\n{\"sql\":\"\"}"), 415),
        (post("Content-Type: application/json\r\nContent-Length: 1\r\n\r\n{"), 400),
    ] {
        assert_eq!(response(site.send(&request)).0, status, "{request:.80}");
    }
    let mut refusal = String::new();
    site.send(format!("PUT / HTTP/1.1\r\n{LOCAL}\r\n")).read_to_string(&mut refusal).unwrap();
    assert!(refusal.contains("\r\nAllow: GET, HEAD\r\n"), "{refusal}");
    assert_eq!(response(site.send(format!("HEAD / HTTP/1.1\r\n{LOCAL}\r\n"))), (200, "".into()));
}

#[test]
fn a_body_may_come_in_chunks_and_a_client_may_stop_sending() {
    let (_freshet, _client, site) = Site::start("");
    let head = "Content-Type: application/json\r\nTransfer-Encoding: chunked";
    let chunks = "7\r\n{\"sql\":\r\nb\r\n\"SELECT 7\"}\r\n0\r\n\r\n";
    let stream = site.send(format!("POST /sql HTTP/1.1\r\n{LOCAL}{head}\r\n\r\n{chunks}"));
    assert_eq!(messages(stream).find_map(|it| it.get("row").cloned()), Some(json!(["7"])));
    let stream = site.send("GET /healthz HTTP/1.1\r\n\r\n");
    stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(response(stream), (200, "ok\n".into()));
}

#[test]
fn a_client_that_stalls_is_dropped_but_a_slow_statement_is_not() {
    let (_freshet, mut client, site) = Site::start("");
    let in_head = site.send("GET / HTTP/1.1\r\n");
    let in_body = site.send(format!("POST /sql HTTP/1.1\r\n{LOCAL}Content-Length: 9\r\n\r\n{{"));
    let slow = site.post("SELECT pg_sleep(11)", LOCAL);
    let _unread = site.post("SELECT repeat('x', 16000) FROM generate_series(1, 4000)", LOCAL);
    let running = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'console'";
    client.reaches(running, "2");
    for mut stream in [in_head, in_body] {
        assert_eq!(stream.read(&mut [0]).unwrap_or(0), 0);
    }
    assert_eq!(messages(slow).last().unwrap()["tag"], "SELECT 1");
    client.reaches(running, "0");
}

#[test]
fn a_run_is_one_simple_query() {
    let (_freshet, mut client, site) = Site::start("CREATE TABLE t (a int)");
    let run = |sql, kind| site.run(sql, LOCAL, kind);
    assert_eq!(run("INSERT INTO t VALUES (1); TABLE t", "tag"), ["INSERT 0 1", "SELECT 1"]);
    assert_eq!(run("SELECT NULL, '\n\"', ARRAY[1]", "row"), [json!([null, "\n\"", "{1}"])]);
    for (sql, code) in [
        ("INSERT INTO t VALUES (2); SELECT 1 / (a - a) FROM t", "22012"),
        (
            "INSERT INTO t VALUES (2); SELECT 1 / (n - 90000) FROM generate_series(1, 100000) n",
            "22012",
        ),
        ("BEGIN; INSERT INTO t VALUES (3)", "25001"),
        ("COPY t FROM STDIN", "0A000"),
        ("SELECT '\0'", "22021"),
    ] {
        assert_eq!(run(sql, "error")[0]["code"], code);
    }
    assert_eq!(client.run("TABLE t"), "1");

    let many = "INSERT INTO t SELECT generate_series(1, 10001) RETURNING a";
    assert_eq!((run(many, "row").len(), run("TABLE t", "truncated").len()), (10_000, 1));
    assert_eq!(client.run("SELECT count(*) FROM t"), "10002");
    assert_eq!(run("UPDATE t SET a = a RETURNING a", "tag")[0], "UPDATE 10002");
    assert_eq!(run("TABLE t", "tag"), ["SELECT 10002"]);
    let long = run("SELECT repeat('é', 9000)", "row");
    assert_eq!(long[0][0], "é".repeat(8192) + "…");
}

#[test]
fn a_subscription_counts_what_it_leaves_out() {
    let (_freshet, mut client, site) = Site::start("CREATE TABLE t (a int)");
    let mut messages = messages(site.post("SUBSCRIBE t", LOCAL));
    assert_eq!(messages.next().unwrap()["endless"], true);
    client.run("INSERT INTO t SELECT generate_series(1, 500)");
    assert_eq!(messages.by_ref().take(200).filter(|it| it["row"].is_array()).count(), 200);
    assert_eq!(messages.next().unwrap()["skipped"], 300);
}

#[test]
fn requests_are_limited_and_end_with_their_clients() {
    let (_freshet, mut client, site) = Site::start("CREATE TABLE t (a int)");
    let running = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'console'";
    let sleep = "INSERT INTO t VALUES (1); SELECT pg_sleep(1000)";
    let requests: Vec<_> = (0..63).map(|_| site.post(sleep, LOCAL)).collect();
    let subscription = site.post("SUBSCRIBE t", LOCAL);
    client.reaches(running, "64");
    assert_eq!(response(site.post("SELECT 1", LOCAL)).0, 503);
    assert_eq!(site.get("/readyz", LOCAL).0, 200);
    drop((requests, subscription));
    client.reaches(running, "0");
    assert_eq!(client.run("TABLE t"), "");
    eventually(|| response(site.post("SELECT 1", LOCAL)).0.to_string(), "200");
}

#[test]
fn connections_are_limited_until_some_end() {
    let (_freshet, _client, site) = Site::start("");
    let is_answered = || {
        let mut stream = TcpStream::connect(&site.0).unwrap();
        let asked = stream.write_all(b"GET /healthz HTTP/1.1\r\n\r\n");
        asked.and_then(|()| stream.read_exact(&mut [0])).is_ok().to_string()
    };
    let silent: Vec<_> = (0..128).map(|_| site.send("")).collect();
    assert_eq!(is_answered(), "false");
    drop(silent);
    eventually(is_answered, "true");
}

#[test]
fn metrics_follow_the_database() {
    let (_freshet, mut client, site) = Site::start(
        "CREATE TABLE t (a int);
         CREATE MATERIALIZED VIEW \"v\"\"\\\n\" AS SELECT sum(10 / a) FROM t",
    );
    let value = |series: &str| {
        let page = site.get("/metrics", LOCAL).1;
        let found = page.lines().find_map(|line| line.strip_prefix(&format!("freshet_{series} ")));
        found.unwrap_or_else(|| panic!("{series} is not in {page}")).to_owned()
    };
    let (table, up) = (
        r#"{schema="public",name="t",kind="table"}"#,
        r#"view_up{schema="public",name="v\"\\\n"}"#,
    );
    client.run("INSERT INTO t VALUES (1), (2), (5)");
    assert_eq!(value(up), "1");
    client.run("UPDATE t SET a = 0 WHERE a = 5");
    assert_eq!(value(up), "0");
    assert_eq!(value(&format!("relation_rows{table}")), "3");
    assert_eq!(value(&format!("relation_changes_total{table}")), "5");
    assert_eq!(value("commits_total"), client.run("SELECT freshet.current_commit()"));
    client.run("BEGIN; SAVEPOINT s; ROLLBACK TO s");
    assert_eq!(value(r#"sessions{state="idle in transaction"}"#), "1");
    client.fails("SELECT 1 / a FROM t", "22012");
    assert_eq!(value("statement_errors_total"), "1");
}
