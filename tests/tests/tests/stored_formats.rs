//! Each folder in `formats/` was written by a release, and must open whole in all later ones.

use std::fs;
use std::path::Path;

use crate::support::{Freshet, Sql};

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.file_type().unwrap().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

#[test]
fn format_1_opens_and_its_views_go_on() {
    let formats = Path::new(env!("CARGO_MANIFEST_DIR")).join("formats");
    let folder = tempfile::tempdir().unwrap();
    copy_folder(&formats.join("1"), folder.path());
    let stored = Freshet::open(folder);
    let mut old = stored.process.connect();
    let (_fresh, mut new) = Freshet::start("");
    let script = fs::read_to_string(formats.join("1.sql")).unwrap();
    script.split_terminator(";\n").for_each(|statement| drop(new.run(statement)));

    let names = "SELECT relname FROM pg_class WHERE relnamespace = 2200 AND relkind IN ('r', 'v', 'm') ORDER BY 1";
    let relations = new.run(names);
    assert_eq!(old.run(names), relations);
    for write in [
        "SELECT count(*) FROM orders FOR SYSTEM_VERSION AS OF 14",
        "INSERT INTO orders (customer, amount) VALUES (2, 99.5) RETURNING id",
        "UPDATE customers SET country = 'FR', parent = NULL WHERE id = 2",
        "DELETE FROM customers WHERE id = 1",
        "INSERT INTO events VALUES (1, '2026-01-01 00:00:47', '[0,0]'), (0, '2026-01-01 00:01', '[3,3]')",
        "SELECT k, at FROM events ORDER BY v <-> '[2.9,1]' LIMIT 3",
    ] {
        assert_eq!(old.run(write), new.run(write));
        for relation in relations.split("; ") {
            let rows = format!("SELECT r::text FROM {relation} r ORDER BY 1");
            assert_eq!(old.run(&rows), new.run(&rows), "{relation} after {write}");
        }
    }
}
