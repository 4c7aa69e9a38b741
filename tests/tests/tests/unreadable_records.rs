//! A record that a source cannot read fails reads of the source and of its views.

use std::fs;

use crate::support::{Files, Freshet, Sql};

const ERRORS: &str = "SELECT errors FROM freshet.sources";
const VIEW: &str = "SELECT state, lag > '0' FROM freshet.views";

/// A source `t` and its total `v`, which is 30.
fn sales() -> (Files, Freshet, postgres::Client) {
    let files = Files::new();
    files.save("a.csv", "id,amount\n1,10\n2,20\n");
    let (freshet, mut client) = Freshet::start(&format!(
        "CREATE SOURCE t (id int, amount int) {};
        CREATE MATERIALIZED VIEW v WITH (retain_history = '1 hour') AS SELECT sum(amount) FROM t",
        files.options("format = 'csv'")
    ));
    client.reaches("TABLE v", "30");
    (files, freshet, client)
}

#[test]
fn every_read_fails_until_the_record_is_mended() {
    let (files, mut freshet, mut client) = sales();
    let out = Files::new();
    client.run(&format!("CREATE SINK s FROM v {}", out.options("format = 'csv'")));
    client.run("CREATE ROLE clerk; GRANT SELECT ON v TO clerk");
    client.run("BEGIN; DECLARE c CURSOR FOR SUBSCRIBE v WITH (snapshot = false)");
    files.save("a.csv", "id,amount\n1,11\n2,20\n3,4O\n");
    client.fails("FETCH 1 c", "22P02");
    client.run("ROLLBACK");
    let broken = client.run("SELECT freshet.current_commit()");
    let past = format!("SELECT * FROM v FOR SYSTEM_VERSION AS OF {broken}");

    client = freshet.crash(1);
    for read in ["SELECT count(*) FROM t", "TABLE v", "SUBSCRIBE t", &past] {
        let error = client.fails(read, "22P02");
        assert!(error.message().contains("a.csv, line 4"), "{error:?}");
    }
    assert_eq!(client.run("SELECT state FROM freshet.views"), "error");
    client.reaches("SELECT state FROM freshet.sinks", "paused");
    client.run("SET ROLE clerk");
    assert!(!client.fails("TABLE v", "22P02").message().contains("4O"));
    client.run("RESET ROLE");

    files.save("a.csv", "id,amount\n1,11\n2,20\n3,40\n");
    client.reaches("TABLE v", "71");
    client.fails(&past, "22P02");
    client.reaches("SELECT state FROM freshet.sinks", "running");
    let sent = fs::read_dir(out.path("")).unwrap().map(|it| fs::read_to_string(it.unwrap().path()));
    assert!(sent.flatten().all(|text| !text.contains(",31")));
}

#[test]
fn no_error_is_forgotten_and_each_can_be_dismissed() {
    let (files, mut freshet, mut client) = sales();
    files.save("b.csv", format!("id,amount\n3,5\n{}", "4,x\n".repeat(1500)));
    client.reaches(ERRORS, "1500");
    assert_eq!(client.run("SELECT count(DISTINCT place) FROM freshet.source_errors"), "1500");
    let first = "ALTER SOURCE t DISMISS ERROR 'b.csv, line 3'";
    client.fails(&format!("{first}; {first}"), "42704");
    client.run(first);
    assert!(client.fails("TABLE v", "22P02").message().contains("b.csv, line 4"));

    client.run("ALTER SOURCE t PAUSE; ALTER SOURCE t SET (on_error = 'skip')");
    assert_eq!(client.run("TABLE v"), "35");
    client.fails("ALTER SOURCE t SET (on_error = 'ignore')", "22023");
    client.run("ALTER SOURCE t RESET (on_error)");
    client.run("BEGIN; ALTER SOURCE t ALTER COLUMN id TYPE numeric CASCADE");
    client.fails("TABLE t", "22P02");
    client.run("ROLLBACK; ALTER SOURCE t ALTER COLUMN id TYPE numeric CASCADE");
    client = freshet.crash(1);
    client.fails("TABLE v", "22P02");
    assert_eq!(client.run(ERRORS), "1499");

    client.run("ALTER SOURCE t DISMISS ALL ERRORS");
    client = freshet.crash(1);
    assert_eq!(client.run("TABLE v"), "35");
    assert_eq!(client.run(ERRORS), "0");
}

#[test]
fn a_column_without_a_field_needs_a_default() {
    let (files, _freshet, mut client) = sales();
    let misspelt =
        format!("CREATE SOURCE u (id int, amout int) {}", files.options("format = 'csv'"));
    assert!(client.fails(&misspelt, "42703").hint().unwrap().contains("\"amount\""));
    files.save("b.csv", "id,amount_usd\n3,5\n");
    client.reaches(ERRORS, "1");
    assert!(client.fails("TABLE v", "42703").message().contains("b.csv"));
    client.run("ALTER SOURCE t ALTER COLUMN amount SET DEFAULT NULL");
    client.reaches("SELECT count(*), sum(amount) FROM t", "3 30");

    let lines = Files::new();
    client
        .run(&format!("CREATE SOURCE j (id int, amout int) {}", lines.options("format = 'jsonl'")));
    lines.save("a.jsonl", "{\"id\": 1}\n");
    client.reaches("TABLE j", "1 NULL");
    lines.save("b.jsonl", "{\"id\": 2, \"amount\": 5}\n");
    client.reaches("SELECT place, code FROM freshet.source_errors", "b.jsonl 42703");
}

#[test]
fn a_views_status_includes_its_sources() {
    let (files, _freshet, mut client) = sales();
    client.reaches(VIEW, "live f");
    client.run("ALTER SOURCE t PAUSE");
    client.reaches(VIEW, "paused t");
    client.run("ALTER SOURCE t RESUME");
    client.reaches(VIEW, "live f");
    let away = Files::new();
    fs::rename(files.path(""), away.path("moved")).unwrap();
    client.reaches(VIEW, "retrying t");
    assert_eq!(client.run("SELECT last_error LIKE 'source \"t\": %' FROM freshet.views"), "t");
}
