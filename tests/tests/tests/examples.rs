//! The scripts in `examples/`. Lines that start with `-->` are the rows of the query above them.

use crate::support::{Files, Freshet, Process, Sql, serving};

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

#[test]
fn orders() {
    let (files, data) = (Files::new(), tempfile::tempdir().unwrap());
    let january = include_str!("../../../examples/orders/orders_v1/january.csv");
    files.save("orders_v1/january.csv", january);
    let process = Process::spawn(serving(data.path()).current_dir(files.path("")));
    let mut client = process.connect();
    client.run(include_str!("../../../examples/orders/orders.sql"));
    client.reaches("SELECT * FROM spent ORDER BY 1", "acme 10.50; globex 20.00");
    files.save(
        "orders_v1/february.csv",
        include_str!("../../../examples/orders/later/february.csv"),
    );
    client.reaches("SELECT * FROM spent ORDER BY 1", "acme 15.75; globex 20.00");
    assert_eq!(client.run("SELECT currency FROM orders ORDER BY id"), "NULL; NULL; EUR");
}

#[path = "../../../examples/embedded.rs"]
mod embedded;

/// It checks its own rows.
#[test]
fn embedding() {
    embedded::main().unwrap();
}
