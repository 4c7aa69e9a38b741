//! The scripts in `examples/`. Lines that start with `-->` are the rows of the query above them.

use crate::support::{Freshet, Sql};

/// Runs a script. Each query is run again after the server has been killed.
fn play(script: &str) {
    let (mut freshet, mut client) = Freshet::start("");
    let (mut sql, mut checked) = (String::new(), 0);
    let mut lines = script.lines().peekable();
    while let Some(line) = lines.next() {
        sql += &format!("{line}\n");
        if line.ends_with(';') {
            let rows = std::iter::from_fn(|| lines.next_if(|next| next.starts_with("--> ")));
            let expected = rows.map(|row| &row[4..]).collect::<Vec<_>>().join("; ");
            assert_eq!(client.run(&sql), expected, "{sql}");
            if !expected.is_empty() {
                checked += 1;
                client = freshet.crash(checked);
                assert_eq!(client.run(&sql), expected, "after a crash: {sql}");
            }
            sql.clear();
        }
    }
    assert!(checked > 0);
}

#[test]
fn scores() {
    play(include_str!("../../../examples/scores.sql"));
}

#[test]
fn add_column() {
    play(include_str!("../../../examples/add_column.sql"));
}

#[test]
fn readme() {
    let readme = include_str!("../../../README.md");
    let script = readme.split("```sql").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(Freshet::start("").1.run(script), "CA 1 92; US 1 85");
}
