//! The runner itself: what it reports, and what it records.

use std::fs;

use freshet_sqllogictest::{Options, run_files};

/// Returns the report, and the file afterwards.
fn run(script: &str, record: bool) -> (String, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("own.slt");
    fs::write(&path, script).unwrap();
    let reports = run_files(std::slice::from_ref(&path), &Options { record, ..Options::default() });
    (reports.concat(), fs::read_to_string(path).unwrap())
}

#[test]
fn each_wrong_record_is_reported_with_its_line() {
    let script = "\
query T
SELECT 'a  b'
----
a b

statement error 22003
SELECT '22003x'::int

statement error 22012
SELECT 1 / 0

statement error division by zero
SELECT 1 / 1
";
    let (report, _) = run(script, false);
    for part in ["(3 failing)", "own.slt:1:", "own.slt:6:", "own.slt:12:"] {
        assert!(report.contains(part), "{report}");
    }
}

#[test]
fn recording_fills_in_rows_and_keeps_the_rest() {
    let script = "# Kept.\nquery TT\nSELECT NULL, ''\n\nquery I\nVALUES (1), (2)\n----\n7\n";
    let recorded = "# Kept.\nquery TT\nSELECT NULL, ''\n----\nNULL (empty)\n\nquery I\nVALUES (1), (2)\n----\n1\n2\n";
    assert_eq!(run(script, true), (String::new(), recorded.to_owned()));
    assert_eq!(run(recorded, false).0, "");
}

#[test]
fn a_file_with_an_unexpected_error_is_not_recorded() {
    let script = "statement ok\nSELECT 1 / 0\n\nquery I\nSELECT 1\n----\n";
    let (report, after) = run(script, true);
    assert!(report.contains("22012"), "{report}");
    assert_eq!(after, script);
}

#[test]
fn an_empty_file_does_not_pass() {
    assert!(run("# Nothing yet.\n", false).0.contains("no statements"));
}
