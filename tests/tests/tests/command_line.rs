//! Flags, variables, signals and the demo.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::support::{Freshet, Process, Sql, assert_refused, command, serving};

#[test]
fn a_start_that_cannot_succeed_says_why_in_one_line() {
    let (freshet, _client) = Freshet::start("");
    assert_refused(&mut serving(freshet.folder.path()), "locked");
    let other = freshet.folder.path().join("other");
    let listening = |address: &str| {
        let mut command = command();
        command.arg("--data").arg(&other).args(["--listen", address]);
        command
    };
    assert_refused(&mut listening(freshet.process.address()), "in use");
    assert_refused(&mut listening("0.0.0.0:0"), "loopback");
    assert_refused(serving(&other).args(["--http", freshet.process.address()]), "with --http");
    assert_refused(serving(&other).args(["--http", "0.0.0.0:0"]), "loopback");
    assert_refused(listening("0.0.0.0:0").arg("--plain-text"), "loopback");
    assert_refused(serving(&other).env("FRESHET_PASSWORD", OsStr::from_bytes(b"\xff")), "UTF-8");
    assert!(!other.exists());
}

#[test]
fn sql_is_served_although_the_default_port_of_the_console_is_taken() {
    // If this fails, another program has taken it for us.
    let taken = std::net::TcpListener::bind("127.0.0.1:6544");
    let folder = tempfile::tempdir().unwrap();
    let mut process = Process::spawn(serving(folder.path()).env_remove("FRESHET_HTTP"));
    let line = process.console_line();
    assert!(
        taken.is_err() || line.contains("127.0.0.1:6544: the port is already in use"),
        "{line}"
    );
    assert_eq!(process.connect().run("SELECT 1"), "1");
}

#[test]
fn completions_know_the_commands_and_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = command().args(["completions", shell]).output().unwrap().stdout;
        let script = String::from_utf8(script).unwrap();
        assert!(script.contains("restore") && script.contains("memory-limit"), "{script}");
    }
}

#[test]
fn variables_stand_in_for_flags() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("new");
    let mut command = command();
    command
        .env("FRESHET_DATA", &data)
        .env("FRESHET_LISTEN", "127.0.0.1:0")
        .env("FRESHET_WORKERS", "3");
    let process = Process::spawn(&mut command);
    assert_eq!(process.connect().run("SELECT current_database()"), "freshet");
    assert!(data.is_dir());
    let error = command.env("FRESHET_WORKERS", "many").output().unwrap().stderr;
    assert!(String::from_utf8(error).unwrap().contains("'many' for '--workers"));
}

#[test]
fn signals_end_the_server_cleanly() {
    for signal in [libc::SIGTERM, libc::SIGINT] {
        let (mut freshet, mut client) =
            Freshet::start("CREATE TABLE t (a int); INSERT INTO t VALUES (1)");
        client.run("BEGIN; INSERT INTO t VALUES (2)");
        assert!(freshet.process.stop(signal).success());
        assert_eq!(Freshet::open(freshet.folder).process.connect().run("TABLE t"), "1");
    }
}

#[test]
fn the_demo_keeps_taking_orders() {
    let mut demo = Process::spawn(command().args(["demo", "--listen", "127.0.0.1:0"]));
    let mut client = demo.connect();
    let first = client.run("SELECT max(id) FROM orders");
    client.reaches(&format!("SELECT max(id) > {first} FROM orders"), "t");
    for view in ["revenue_by_country", "best_sellers", "orders_by_status"] {
        assert_ne!(client.run(&format!("TABLE {view}")), "");
        client.verify(view);
    }
    client.reaches("SELECT count(*) FROM goals", "6");
    client.reaches("SELECT count(*) > 0 FROM goals_met", "t");
    client.reaches("SELECT state FROM freshet.sinks", "running");
    assert!(demo.stop(libc::SIGTERM).success());
}
