//! `--persist`, with a folder as the place. `tests/connectors` has the other places.

use crate::support::{Files, Process, Sql, serving};

fn persisting(files: &Files, name: &str, flags: &[&str]) -> Process {
    Process::spawn(serving(&files.path(name)).arg("--persist").arg(files.path("copy")).args(flags))
}

#[test]
fn by_default_an_acknowledged_commit_survives_the_loss_of_the_machine() {
    let files = Files::new();
    let mut lost = persisting(&files, "lost", &[]);
    let mut client = lost.connect();
    client.run("CREATE TABLE t (n int)");
    (1..=20).for_each(|n| drop(client.run(&format!("INSERT INTO t VALUES ({n})"))));
    lost.stop(libc::SIGKILL);
    assert_eq!(persisting(&files, "next", &[]).connect().run("SELECT count(*) FROM t"), "20");
}

#[test]
fn the_flag_or_its_variable_lets_the_copy_lag() {
    let (files, query) = (Files::new(), "SELECT synchronous FROM freshet.persistence");
    for (flag, expected) in [("--persist-sync", "t"), ("--persist-sync=false", "f")] {
        assert_eq!(persisting(&files, "data", &[flag]).connect().run(query), expected);
    }
    let mut command = serving(&files.path("data"));
    command.env("FRESHET_PERSIST", files.path("copy")).env("FRESHET_PERSIST_SYNC", "false");
    assert_eq!(Process::spawn(&mut command).connect().run(query), "f");
}

#[test]
fn an_idle_server_exits_when_its_copy_is_taken_over() {
    for flag in ["--persist-sync", "--persist-sync=false"] {
        let files = Files::new();
        let mut old = persisting(&files, "old", &[flag]);
        let mut client = old.connect();
        client.run("CREATE TABLE t AS SELECT 1");
        client.reaches("SELECT backlog FROM freshet.persistence", "0");
        let new = persisting(&files, "new", &[flag]);
        assert_eq!(old.exit_code(), Some(1));
        assert!(client.simple_query("TABLE t").is_err());
        assert_eq!(new.connect().run("TABLE t"), "1");
    }
}

#[test]
fn a_timeout_ends_the_wait_for_a_copy_that_is_down() {
    let files = Files::new();
    let server = persisting(&files, "data", &[]);
    let mut client = server.connect();
    client.run("CREATE TABLE t (n int); SET statement_timeout = '1 s'");
    std::fs::rename(files.path("copy"), files.path("moved")).unwrap();
    files.save("copy", "no folder");
    let error = client.fails("INSERT INTO t VALUES (1)", "08007");
    assert_eq!(error.detail(), Some("canceling statement due to statement timeout"));
}
