//! A table's indexes hold only keys and included columns, and reads through them still see whole rows.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::{Client, Fixture};

const WIDE: &str = "
    CREATE TABLE t (id int PRIMARY KEY, g int, n int, shown int, body text);
    INSERT INTO t SELECT i, i % 50, 0, i, repeat(md5(i::text), 30) FROM generate_series(1, 2000) i;
    CREATE INDEX by_g ON t (g) INCLUDE (shown)";

fn size(client: &mut Client, relation: &str) -> u64 {
    client.run(&format!("SELECT pg_relation_size('{relation}')")).parse().unwrap()
}

#[test]
fn an_index_holds_no_other_column() {
    let fixture = Fixture::new(WIDE);
    let mut client = fixture.client();
    client.run("CREATE UNIQUE INDEX by_digest ON t (left(body, 8))");
    for index in ["by_g", "by_digest"] {
        assert!(size(&mut client, index) < 20 * 2000, "{index}");
    }
}

#[test]
fn an_update_changes_only_the_indexes_that_hold_its_columns() {
    let fixture = Fixture::new(WIDE);
    let mut client = fixture.client();
    let before = size(&mut client, "by_g");
    client.run("UPDATE t SET n = 1 WHERE id = 1");
    client.run("UPDATE t SET n = 2, body = 'x' WHERE id <= 100");
    assert_eq!(size(&mut client, "by_g"), before);
    client.run("UPDATE t SET shown = 0 WHERE id = 1");
    assert!(size(&mut client, "by_g") > before);
}

#[test]
fn rows_are_looked_up_only_where_that_is_needed_and_pays() {
    let fixture = Fixture::new(WIDE);
    let mut client = fixture.client();
    for (query, read) in [
        ("SELECT id, shown FROM t WHERE g > 1", "Seek t using by_g on (g), 1 range ["),
        ("SELECT n FROM t WHERE g = 1", "Seek t using by_g on (g), 1 key, then by key ["),
        ("SELECT n FROM t WHERE g > 1", "Scan t ["),
        ("SELECT n FROM t WHERE g > 1 LIMIT 1", "Seek t using by_g on (g), 1 range, then by key ["),
    ] {
        let plan = client.run(&format!("EXPLAIN {query}"));
        assert!(plan.contains(read), "{query}: {plan}");
    }
}

#[test]
fn serializable_notices_a_change_to_a_column_that_the_index_lacks() {
    for (read, outcome) in [
        ("SELECT sum(n) FROM t WHERE g = 1", "40001"),
        ("SELECT n FROM t WHERE body = repeat(md5('1'), 30)", "40001"),
        ("SELECT sum(shown) FROM t WHERE g = 1", "COMMIT"),
        ("SELECT sum(n) FROM t WHERE g = 2", "COMMIT"),
    ] {
        let fixture = Fixture::new(&format!("{WIDE}; CREATE UNIQUE INDEX ON t (body)"));
        let mut reader = fixture.client();
        reader.run(&format!(
            "BEGIN ISOLATION LEVEL SERIALIZABLE; {read}; UPDATE t SET n = 1 WHERE id = 3"
        ));
        fixture.client().run("UPDATE t SET n = 1 WHERE id = 1");
        assert_eq!(reader.result("COMMIT"), outcome, "{read}");
    }
}

/// The same statements run on a table with indexes, and on its twin without. `$x` is a key and `$y` a small number.
#[test]
fn reads_through_indexes_equal_those_without() {
    const WRITES: &[&str] = &[
        "INSERT INTO $t (id, a, b, c, d) SELECT i, i % 5, i % 3, 'c' || i % 4, $y
         FROM generate_series($x, $x + $y * 9) i WHERE i NOT IN (SELECT id FROM $t)",
        "UPDATE $t SET d = d + 1 WHERE a = $y",
        "UPDATE $t SET d = $y WHERE a = $y AND c = 'c1'",
        "UPDATE $t SET a = nullif($y, 4), b = b * 1.0 WHERE id = $x",
        "UPDATE $t SET c = 'c$y' WHERE b = $y",
        "UPDATE $t SET id = -id WHERE id = $x AND -$x NOT IN (SELECT id FROM $t)",
        "DELETE FROM $t WHERE c = 'c$y' AND d > 2",
        "DELETE FROM $t WHERE id = $x",
    ];
    const CHANGES: &[&str] = &[
        "ALTER TABLE $t ADD COLUMN e int DEFAULT 7",
        "ALTER TABLE $t ADD PRIMARY KEY (id)",
        "ALTER TABLE $t ALTER id TYPE bigint, ALTER a TYPE bigint CASCADE",
        "TRUNCATE $t",
    ];
    const READS: &[&str] = &[
        "SELECT * FROM $t WHERE a = $y",
        "SELECT a, c FROM $t WHERE a = $y AND c = 'c1'",
        "SELECT b, d FROM $t WHERE b >= $y",
        "SELECT * FROM $t WHERE c = 'c$y' ORDER BY id DESC LIMIT 3",
        "SELECT l.id, r.* FROM $t l JOIN $t r ON r.a = l.d WHERE l.id = $x",
        "TABLE $t_covered",
        "TABLE $t_uncovered",
    ];
    for seed in 0..3 {
        let mut rng = StdRng::seed_from_u64(seed);
        let fixture = Fixture::new(
            "CREATE TABLE t (a int, id int, b numeric, c text, d int); CREATE TABLE twin (LIKE t);
             CREATE INDEX ON t (a, c); CREATE INDEX ON t (b DESC) INCLUDE (d); CREATE INDEX ON t (c)",
        );
        let (mut client, mut control) = (fixture.client(), "COMMIT");
        let both = |client: &mut Client, sql: &str, rng: &mut StdRng| {
            let [x, y] = [1..60, 0..5].map(|range| rng.random_range(range).to_string());
            let sql = sql.replace("$x", &x).replace("$y", &y);
            let [indexed, plain] =
                ["t", "twin"].map(|table| client.sorted(&sql.replace("$t", table)));
            assert_eq!(indexed, plain, "seed {seed}: {sql}");
        };
        for (name, sum) in [("covered", "count(*)"), ("uncovered", "sum(r.d)")] {
            let query = format!("SELECT l.c, {sum} FROM $t l JOIN $t r ON r.a = l.a GROUP BY 1");
            both(&mut client, &format!("CREATE MATERIALIZED VIEW $t_{name} AS {query}"), &mut rng);
        }
        for round in 0..75 {
            if round % 3 == 0 {
                client.run(&format!("{control}; BEGIN"));
                control = if rng.random_bool(0.2) { "ROLLBACK" } else { "COMMIT" };
            }
            let write = WRITES[rng.random_range(0..WRITES.len() + 2) % WRITES.len()];
            both(&mut client, write, &mut rng);
            if round % 15 == 13
                && let Some(change) = CHANGES.get(round / 15)
            {
                both(&mut client, change, &mut rng);
                control = "COMMIT";
            }
            for read in READS.sample(&mut rng, 3) {
                both(&mut client, read, &mut rng);
            }
        }
    }
}
