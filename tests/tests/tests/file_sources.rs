//! Sources that follow a folder, and what all sources have in common.

use std::fs;

use crate::support::{Files, Freshet, Sql};

const ERRORS: &str = "SELECT place, code FROM freshet.source_errors ORDER BY 1";
const STATE: &str = "SELECT state FROM freshet.sources";

fn source(files: &Files, columns: &str, more: &str) -> String {
    format!("CREATE SOURCE t {columns} {}", files.options(more))
}

#[test]
fn follows_files_as_they_come_change_and_go() {
    let files = Files::new();
    files.save("a.csv", "id,n\n1,10\n2,20\n2,20\n");
    let (_freshet, mut client) = Freshet::start(&source(&files, "", "format = 'csv'"));
    client.run("CREATE MATERIALIZED VIEW v AS SELECT count(*), sum(n) FROM t");
    client.reaches("TABLE v", "3 50");
    files.save("deep/er/b.csv", "n,id\n5,3\n");
    client.reaches("TABLE v", "4 55");
    files.save("a.csv", "id,n\n1,11\n2,20\n");
    client.reaches("TABLE v", "3 36");
    fs::rename(files.path("deep"), files.path("moved")).unwrap();
    fs::remove_file(files.path("a.csv")).unwrap();
    client.reaches("TABLE v", "1 5");
    fs::remove_dir_all(files.path("moved")).unwrap();
    client.reaches("TABLE v", "0 NULL");
}

#[test]
fn a_changed_file_yields_only_its_changed_rows() {
    let files = Files::new();
    files.save("a.csv", "id\n1\n2\n3\n");
    let (_freshet, mut client) = Freshet::start(&source(&files, "", "format = 'csv'"));
    client.reaches("SELECT count(*) FROM t", "3");
    client.run("BEGIN; DECLARE c CURSOR FOR SUBSCRIBE t WITH (snapshot = false)");
    files.save("a.csv", "id\n3\n4\n1\n");
    let changes = client.run("FETCH 10 c");
    let mut changes: Vec<_> = changes.split("; ").map(|it| it.split_once(' ').unwrap().1).collect();
    changes.sort_unstable();
    assert_eq!(changes, ["-1 2", "1 4"]);
}

#[test]
fn an_unfinished_line_is_replaced_by_the_whole_one() {
    let files = Files::new();
    files.save("a.csv", "id,note\n1,a\n2,b");
    let (mut freshet, mut client) =
        Freshet::start(&source(&files, "", "format = 'csv', on_error = 'skip'"));
    let rows = "SELECT * FROM t ORDER BY id";
    client.reaches(rows, "1 a; 2 b");
    files.append("a.csv", "c\n3,\"d\n");
    client.reaches(rows, "1 a; 2 bc");
    client.reaches(ERRORS, "a.csv, line 4 22000");
    client = freshet.crash(1);
    files.append("a.csv", "e\"\nx,f\n");
    client.reaches(rows, "1 a; 2 bc; 3 d\ne");
    assert_eq!(client.run(ERRORS), "a.csv, line 6 22P02");
}

#[test]
fn crashes_and_a_missing_folder_lose_and_repeat_nothing() {
    let files = Files::new();
    files.save("log.jsonl", "");
    let (mut freshet, mut client) = Freshet::start(&source(&files, "(n int)", "format = 'jsonl'"));
    client.run("CREATE MATERIALIZED VIEW v AS SELECT count(*) AS every, count(DISTINCT n) FROM t");
    for step in 0..6 {
        let lines: String =
            (0..2000).map(|n| format!("{{\"n\": {}}}\n", step * 2000 + n)).collect();
        files.append("log.jsonl", &lines);
        std::thread::sleep(std::time::Duration::from_millis(step * 15));
        client = freshet.crash(1);
    }
    client.reaches("TABLE v", "12000 12000");
    let away = Files::new();
    fs::rename(files.path(""), away.path("moved")).unwrap();
    client.reaches(STATE, "retrying");
    assert_eq!(client.run("TABLE v"), "12000 12000");
    away.append("moved/log.jsonl", "{\"n\": -1}\n");
    fs::rename(away.path("moved"), files.0.path()).unwrap();
    client.reaches("TABLE v", "12001 12001");
}

#[test]
fn a_key_that_two_files_have_goes_to_the_one_that_stays() {
    let files = Files::new();
    files.save("a.csv", "id,n\n1,1\n");
    files.save("b.csv", "id,n\n1,2\n,3\n");
    let columns = "(id int PRIMARY KEY, n int, _path text)";
    let (_freshet, mut client) =
        Freshet::start(&source(&files, columns, "format = 'csv', on_error = 'skip'"));
    client.reaches("TABLE t", "1 1 a.csv");
    assert_eq!(client.run(ERRORS), "b.csv, line 2 23505; b.csv, line 3 23502");
    fs::remove_file(files.path("a.csv")).unwrap();
    client.reaches("TABLE t", "1 2 b.csv");
}

#[test]
fn declared_columns_are_checked_and_can_be_altered() {
    let files = Files::new();
    files.save("a.csv", "id,unit\n1,kg\n");
    let (mut freshet, mut client) = Freshet::start("");
    let lacking =
        client.fails(&source(&files, "(id int, n int NOT NULL)", "format = 'csv'"), "42703");
    assert!(lacking.message().contains("\"n\""));
    client.run(&source(
        &files,
        "(id int, n int DEFAULT 7, note text DEFAULT NULL)",
        "format = 'csv'",
    ));
    client.run("CREATE MATERIALIZED VIEW v AS SELECT sum(id + n) FROM t");
    client.reaches("TABLE t", "1 7 NULL");
    client.run("ALTER SOURCE t ADD COLUMN unit text; ALTER SOURCE t DROP COLUMN note");
    client = freshet.crash(1);
    client.reaches("TABLE t", "1 7 kg");
    assert_eq!(client.run("TABLE v"), "8");
}

#[test]
fn an_inferred_column_widens() {
    let files = Files::new();
    files.save("a.csv", "n,day\n1,2024-03-01\n");
    let (_freshet, mut client) =
        Freshet::start(&source(&files, "", "format = 'csv', on_error = 'skip'"));
    client.run("CREATE MATERIALIZED VIEW v AS SELECT sum(n), max(day) FROM t");
    client.reaches("TABLE v", "1 2024-03-01");
    files.save("b.csv", "n,day\n1.5,2024-03-02 10:00\nmany,\n");
    client.reaches(ERRORS, "b.csv, line 3 22P02");
    assert_eq!(client.run("TABLE v"), "2.5 2024-03-02 10:00:00");
}

#[test]
fn text_and_binary() {
    let files = Files::new();
    files.save("a.txt", "one\r\n\ntwo");
    let (_freshet, mut client) = Freshet::start(&source(&files, "", "format = 'text'"));
    client.run(&format!("CREATE SOURCE b {}", files.options("format = 'binary'")));
    client.reaches("SELECT * FROM t ORDER BY line", "a.txt ; a.txt one; a.txt two");
    client.reaches("SELECT path, length(data) FROM b", "a.txt 9");
}

#[test]
fn mistakes_are_named() {
    let files = Files::new();
    let (_freshet, mut client) = Freshet::start("CREATE ROLE clerk; CREATE SECRET s AS 'csv'");
    let unknown =
        client.fails(&source(&files, "(n int)", "format = 'csv', delimeter = ';'"), "22023");
    assert!(unknown.hint().unwrap().contains("delimiter"), "{unknown:?}");
    client.fails(&source(&files, "", "format = 'csv'"), "42P18");
    client.fails(&source(&files, "(n int CHECK (n > 0))", "format = 'csv'"), "0A000");
    client.run(&source(&files, "(n int)", "format = SECRET s"));
    for write in ["INSERT INTO t VALUES (1)", "UPDATE t SET n = 1", "TRUNCATE t", "DROP TABLE t"] {
        client.fails(write, "42809");
    }
    client.fails("DROP SECRET s", "2BP01");
    client.fails("TABLE s", "42809");
    client.run("SET ROLE clerk");
    client.fails(&format!("CREATE SOURCE u (n int) {}", files.options("format = 'csv'")), "42501");
    client.run("RESET ROLE; GRANT SELECT ON t TO clerk; SET ROLE clerk");
    client.fails(&format!("CREATE SINK u FROM t {}", files.options("format = 'csv'")), "42501");
    client.run("RESET ROLE; DROP SECRET s CASCADE");
    assert_eq!(client.run(STATE), "");
}

#[test]
fn a_sources_late_changes_are_kept() {
    let files = Files::new();
    files.save("a.csv", "id,ts\n1,2020-01-01\n2,2020-01-05\n");
    let (_freshet, mut client) = Freshet::start(&format!(
        "CREATE SOURCE s (id int, ts timestamp, WATERMARK FOR ts AS ts) {}",
        files.options("format = 'csv'")
    ));
    client.reaches("SELECT id FROM s ORDER BY id", "1; 2");
    files.save("a.csv", "id,ts\n2,2020-01-05\n3,2020-01-02\n");
    client.reaches("SELECT data->>'id', diff FROM freshet.late_rows ORDER BY 1", "1 -1; 3 1");
    assert_eq!(client.run("SELECT id FROM s ORDER BY id"), "1; 2");
    client.run("ALTER SOURCE s RESET WATERMARK TO '-infinity'");
    files.save("a.csv", "id,ts\n3,2020-01-02\n");
    client.reaches("SELECT id FROM s", "3");
}
