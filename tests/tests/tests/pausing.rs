//! `PAUSE` and `RESUME`, and the sources and sinks of a restored backup.

use std::fs;

use crate::support::{Files, Freshet, Process, Sql, eventually, serving, written};
use crate::upkeep::run;

const STATES: &str = "SELECT state, paused_by FROM freshet.sources
    UNION ALL SELECT state, paused_by FROM freshet.sinks";

/// A source `t` with the row 1, which a sink `s` has delivered.
fn pipeline(input: &Files, output: &Files) -> (Freshet, postgres::Client) {
    input.save("a.csv", "n\n1\n");
    let (from, to) = (input.options("format = 'csv'"), output.options("format = 'csv'"));
    let (freshet, mut client) =
        Freshet::start(&format!("CREATE SOURCE t (n int) {from}; CREATE SINK s FROM t {to}"));
    eventually(|| written(output), "1,1");
    client.reaches("SELECT backlog FROM freshet.sinks", "0");
    (freshet, client)
}

#[test]
fn a_pause_outlasts_a_crash_and_a_resume_catches_up() {
    let (input, output) = (Files::new(), Files::new());
    let (mut freshet, mut client) = pipeline(&input, &output);
    client.run("ALTER SINK s PAUSE");
    input.save("b.csv", "n\n2\n");
    client.reaches("SELECT sum(n) FROM t", "3");
    client.run("ALTER SOURCE t PAUSE; ALTER SOURCE t PAUSE");
    input.save("c.csv", "n\n4\n");

    let mut client = freshet.crash(1);
    // A second source shows that there has been time to read the file.
    client.run(&format!("CREATE SOURCE twin (n int) {}", input.options("format = 'csv'")));
    client.reaches("SELECT sum(n) FROM twin", "7");
    client.run("DROP SOURCE twin");
    assert_eq!(client.run(STATES), "paused user; paused user");
    assert_eq!((client.run("SELECT sum(n) FROM t"), written(&output)), ("3".into(), "1,1".into()));
    client.run("ALTER SOURCE t RESUME; ALTER SINK s RESUME");
    eventually(|| written(&output), "1,1 1,2 1,4");
    client.reaches(STATES, "running NULL; running NULL");
}

#[test]
fn a_reload_reads_files_again_and_sinks_see_only_the_difference() {
    let (input, output) = (Files::new(), Files::new());
    let (_freshet, mut client) = pipeline(&input, &output);
    input.save("b.csv", "n\nmany\n");
    let errors = "SELECT count(*) FROM freshet.source_errors";
    client.reaches(errors, "1");
    client.run("ALTER SOURCE t DISMISS ALL ERRORS; ALTER SOURCE t RELOAD");
    client.reaches(errors, "1");
    input.save("b.csv", "n\n2\n");
    eventually(|| written(&output), "1,1 1,2");
    client.fails("ALTER SINK s RELOAD", "42601");
}

#[test]
fn pausing_is_transactional_and_for_the_owner() {
    let (input, output) = (Files::new(), Files::new());
    let (_freshet, mut client) = pipeline(&input, &output);
    client.reaches(STATES, "running NULL; running NULL");
    client.run("BEGIN; ALTER SOURCE t PAUSE; SAVEPOINT p; ALTER SINK s PAUSE; ROLLBACK TO p");
    assert_eq!(client.run(STATES), "paused user; running NULL");
    assert_eq!(client.run(&format!("ROLLBACK; {STATES}")), "running NULL; running NULL");

    client.run("CREATE ROLE clerk; GRANT SELECT ON t TO clerk; SET ROLE clerk");
    for statement in ["ALTER SOURCE t PAUSE", "ALTER SINK s PAUSE", "ALTER SINK s RESUME"] {
        client.fails(statement, "42501");
    }
    client.run("RESET ROLE; ALTER SINK s OWNER TO clerk; SET ROLE clerk; ALTER SINK s PAUSE");
    client.run("RESET ROLE; ALTER SINK s SET (max_backlog = 5)");
    assert_eq!(client.run("SELECT paused_by FROM freshet.sinks"), "user");
}

#[test]
fn what_a_paused_sink_misses_does_not_count_against_its_backlog() {
    let (paused, stuck) = (Files::new(), Files::new());
    let (_freshet, mut client) = Freshet::start("CREATE TABLE t (n int)");
    let limited = "format = 'csv', max_backlog = 100";
    client.run(&format!("CREATE SINK s FROM t {}; ALTER SINK s PAUSE", paused.options(limited)));
    // Each of these sinks is given up in a round of trimming, which the paused one must survive.
    let await_trimming = |client: &mut postgres::Client| {
        let path = stuck.path("file/out");
        client.run(&format!(
            "BEGIN; CREATE TABLE u (n int);
            CREATE SINK stuck FROM u WITH (connector = 'fs', path = '{}', {limited}); COMMIT;
            INSERT INTO u SELECT generate_series(1, 500)",
            path.display()
        ));
        let state =
            "SELECT last_error LIKE '%max_backlog%' FROM freshet.sinks WHERE name = 'stuck'";
        client.reaches(state, "t");
        client.run("DROP TABLE u CASCADE");
    };
    stuck.save("file", "");
    client.run("INSERT INTO t SELECT generate_series(1, 500)");
    await_trimming(&mut client);

    // The destination is down when the sink resumes.
    client.run(&format!("ALTER SINK s SET (path = '{}')", stuck.path("file/s").display()));
    client.run("ALTER SINK s RESUME");
    await_trimming(&mut client);
    client.run(&format!("ALTER SINK s SET (path = '{}')", paused.0.path().display()));
    eventually(|| written(&paused).split(' ').count().to_string(), "500");
}

#[test]
fn a_restored_backup_starts_paused_and_says_so() {
    let (input, output, scratch) = (Files::new(), Files::new(), Files::new());
    let (mut freshet, _client) = pipeline(&input, &output);
    let backup = scratch.path("backup").display().to_string();
    assert!(run(freshet.folder.path(), &["backup", &backup]).0);
    freshet.process.stop(libc::SIGKILL);
    input.save("b.csv", "n\n2\n");

    let (is_ok, said) = run(&scratch.path("restored"), &["restore", &backup]);
    assert!(is_ok && said.contains("sources and sinks are paused"), "{said}");
    let log = fs::File::create(scratch.path("log")).unwrap();
    let restored = Process::spawn(serving(&scratch.path("restored")).stderr(log));
    let resumed = Process::spawn(serving(&scratch.path("resumed")).args(["--persist", &backup]));
    for process in [&restored, &resumed] {
        assert_eq!(process.connect().run(STATES), "paused restore; paused restore");
        assert_eq!(process.connect().run("TABLE t"), "1");
    }
    let said = fs::read_to_string(scratch.path("log")).unwrap();
    assert!(said.contains("RESUME: source t, sink s"), "{said}");

    restored.connect().run("ALTER SOURCE t RESUME; ALTER SINK s RESUME");
    eventually(|| written(&output), "1,1 1,2");
    drop(restored);
    let restored = Process::spawn(&mut serving(&scratch.path("restored")));
    restored.connect().reaches(STATES, "running NULL; running NULL");
}
