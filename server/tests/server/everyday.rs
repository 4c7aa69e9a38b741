//! The queries that applications send all day: they read few rows, and give what a scan would.

use freshet_engine::entries_touched;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::{Client, Fixture, eventually};

const INDEXES: &str = "
    ALTER TABLE users ADD PRIMARY KEY (id); ALTER TABLE orders ADD PRIMARY KEY (id); ALTER TABLE teams ADD PRIMARY KEY (id);
    CREATE UNIQUE INDEX ON users (email); CREATE INDEX ON users (lower(email)); CREATE INDEX ON users (team);
    CREATE INDEX ON orders (user_id, created); CREATE INDEX ON orders (status, id); CREATE INDEX ON orders (total DESC);
    CREATE INDEX ON orders ((doc->>'ref')); CREATE INDEX ON orders (created) WHERE note IS NOT NULL;
    CREATE INDEX ON orders (created) WHERE status = 'held'";

/// Five orders for each user, with NULLs, ties, and keys that match nothing.
fn shop(users: usize, indexes: &str) -> Fixture {
    Fixture::new(&format!(
        "CREATE TABLE teams (id int, name text);
         CREATE TABLE users (id int, email text, team int);
         CREATE TABLE orders (id int, user_id bigint, status text, created int, total numeric, note text, doc jsonb);
         INSERT INTO teams SELECT i, 't' || i % 7 FROM generate_series(1, {users} / 10) i;
         INSERT INTO users SELECT i, 'U' || i || '@x', nullif(i % ({users} / 10 + 2), 3) FROM generate_series(1, {users}) i;
         INSERT INTO orders SELECT i, nullif(i * 7 % ({users} + 11), 4) + 2,
             CASE WHEN i % 97 = 0 THEN 'held' WHEN i % 10 = 0 THEN 'new' ELSE 'done' END, i / 3,
             nullif(i * 31 % {users}, 5) * CASE WHEN i % 2 = 0 THEN 1.0 ELSE 1 END, CASE WHEN i % 50 = 0 THEN 'x' END,
             jsonb_build_object('ref', 'r' || i) FROM generate_series(1, 5 * {users}) i;
         {indexes}"
    ))
}

/// The entries that a statement reads, and its result.
fn read(client: &mut Client, query: &str) -> (u64, String) {
    let before = entries_touched();
    let result = client.run(query);
    (entries_touched() - before, result)
}

const FEW_ROWS: &[&str] = &[
    "SELECT * FROM orders o JOIN users u ON u.id = o.user_id ORDER BY o.id DESC LIMIT 20",
    "SELECT * FROM orders o LEFT JOIN users u ON u.id = o.user_id ORDER BY o.id DESC LIMIT 20",
    "SELECT o.id, t.name FROM orders o JOIN users u ON u.id = user_id JOIN teams t ON t.id = team ORDER BY o.id LIMIT 20",
    "SELECT o.id FROM orders o JOIN users u ON u.id = user_id WHERE email = 'U77@x' ORDER BY o.id DESC LIMIT 3",
    "SELECT count(*) FROM (SELECT FROM orders o JOIN users u ON u.id = user_id LIMIT 10) q",
    "SELECT u.id, l.id FROM users u, LATERAL (SELECT * FROM orders WHERE user_id = u.id ORDER BY created DESC LIMIT 1) l WHERE u.id < 20 ORDER BY 1",
    "SELECT (SELECT id FROM orders WHERE user_id = u.id ORDER BY created DESC LIMIT 1) FROM users u WHERE email = 'U77@x'",
    "SELECT (SELECT count(*) FROM orders WHERE user_id = u.id) FROM users u WHERE email = 'U77@x'",
    "SELECT id, (SELECT count(*) FROM orders WHERE user_id = u.id) FROM users u ORDER BY id LIMIT 20",
    "SELECT id, EXISTS (SELECT FROM orders WHERE user_id = u.id) FROM users u WHERE id < 20 ORDER BY id",
    "SELECT * FROM users u WHERE EXISTS (SELECT FROM orders WHERE user_id = u.id) ORDER BY id LIMIT 20",
    "SELECT s, (SELECT max(id) FROM orders WHERE status = s) FROM (VALUES ('new'), ('done'), ('none')) v (s) ORDER BY s",
    "SELECT s FROM (VALUES ('new'), ('done'), ('none')) v (s) WHERE NOT EXISTS (SELECT FROM orders WHERE status = s)",
    "SELECT EXISTS (SELECT FROM orders WHERE status = 'done')",
    "SELECT * FROM orders WHERE id = 5 OR user_id = 77 ORDER BY id",
    "SELECT min(id), max(id), max(total) FROM orders",
    "SELECT * FROM orders WHERE id = ANY (ARRAY(SELECT id FROM users WHERE id < 5)) ORDER BY id",
    "SELECT * FROM orders WHERE id > (SELECT id FROM orders ORDER BY id DESC LIMIT 1 OFFSET 10) ORDER BY id",
    "SELECT * FROM orders WHERE (status, id) > ('done', 4000) ORDER BY status, id LIMIT 20",
    "SELECT user_id, count(*) FROM orders GROUP BY user_id ORDER BY user_id LIMIT 20",
    "SELECT u.id, count(o.id) FROM users u LEFT JOIN orders o ON user_id = u.id GROUP BY u.id ORDER BY u.id LIMIT 20",
    "SELECT * FROM orders WHERE doc->>'ref' = 'r777'",
    "SELECT u.id FROM (VALUES ('u7@x')) v (email) JOIN users u ON lower(u.email) = v.email",
    "SELECT id FROM orders WHERE note IS NOT NULL ORDER BY created LIMIT 10",
    "SELECT id FROM orders WHERE status = 'held' ORDER BY created DESC LIMIT 10",
    "SELECT o.id FROM orders o JOIN users u ON u.id = user_id ORDER BY o.id LIMIT 2 FOR UPDATE OF o SKIP LOCKED",
];

#[test]
fn a_query_for_a_few_rows_reads_a_few() {
    let (indexed, plain) = (shop(2000, INDEXES), shop(2000, ""));
    let (mut client, mut scanner, mut dear) = (indexed.client(), plain.client(), Vec::new());
    for query in FEW_ROWS {
        let (entries, result) = read(&mut client, query);
        assert_eq!(result, scanner.run(query), "{query}");
        if entries > 700 {
            dear.push(format!("{entries}: {query}\n{}", client.run(&format!("EXPLAIN {query}"))));
        }
    }
    assert!(dear.is_empty(), "{}", dear.join("\n"));
}

#[test]
fn reading_fewer_rows_loses_no_group_and_no_call() {
    let fixture = Fixture::new(
        "CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1), (2); CREATE SEQUENCE s;
         CREATE TABLE t (id int PRIMARY KEY, k int, v int); CREATE INDEX ON t (k, v);
         INSERT INTO t SELECT i, i % 10, CASE WHEN i % 10 <> 2 THEN i END FROM generate_series(1, 5000) i",
    );
    let mut client = fixture.client();
    let joined = |call| {
        format!(
            "SELECT id, m IS NULL FROM u JOIN (SELECT k, {call} AS m FROM t GROUP BY k) g ON k = id ORDER BY id"
        )
    };
    assert_eq!(client.run(&joined("max(v)")), "1 f; 2 t");
    assert_eq!(
        client.run(&format!("{}; SELECT currval('s')", joined("max(nextval('s'))"))),
        "5000"
    );
    let endless = "WITH RECURSIVE r (z) AS (SELECT 1 UNION ALL SELECT z + 1 FROM r)
        SELECT 1 FROM r LEFT JOIN t ON t.id BETWEEN z AND z + 1 JOIN u ON u.id = t.k LIMIT 1";
    assert_eq!(client.run(endless), "1");
    // A scalar subquery raises its error where a run of the table needs its value.
    client.fails("SELECT * FROM t WHERE id = (SELECT id FROM u)", "21000");
}

#[test]
fn a_kept_plan_uses_a_partial_index_only_for_its_values() {
    let fixture = shop(500, INDEXES);
    let mut client = fixture.client();
    for (status, first) in [("held", "97"), ("new", "10"), ("held", "97"), ("done", "1")] {
        let query =
            format!("SELECT id FROM orders WHERE status = '{status}' ORDER BY created LIMIT 1");
        assert_eq!(client.run(&query), first);
    }
    client.run("BEGIN; UPDATE orders SET status = 'held', doc = '{\"ref\": \"own\"}' WHERE id = 4");
    assert_eq!(
        client.run("SELECT id FROM orders WHERE status = 'held' ORDER BY created LIMIT 1"),
        "4"
    );
    assert_eq!(
        client.run("SELECT id FROM orders WHERE doc->>'ref' = 'own' OR id = 1 ORDER BY id"),
        "1; 4"
    );
}

#[test]
fn serializable_notices_a_row_that_enters_what_was_read_through_such_an_index() {
    for filter in ["doc->>'ref' = 'r0'", "id = 0 OR user_id = 9999", "note = 'y' AND created = 0"] {
        let fixture = shop(500, INDEXES);
        let (mut reader, mut writer) = (fixture.client(), fixture.client());
        reader.run(&format!(
            "BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM orders WHERE {filter}"
        ));
        writer.run("INSERT INTO orders VALUES (-1, 9999, 'new', 0, 0, 'y', '{\"ref\": \"r0\"}')");
        reader.run("DELETE FROM teams WHERE id = 1");
        reader.fails("COMMIT", "40001");
    }
}

#[test]
fn taking_a_job_does_not_pass_those_that_were_taken() {
    let fixture = Fixture::new(
        "CREATE TABLE jobs (id int PRIMARY KEY); INSERT INTO jobs SELECT generate_series(1, 60000)",
    );
    let mut client = fixture.client();
    client.run("DELETE FROM jobs WHERE id <= 6000");
    for test in ["=", "IN"] {
        let take = format!(
            "DELETE FROM jobs WHERE id {test} (SELECT id FROM jobs ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)"
        );
        let mut tries = 0;
        eventually("the head is cleared", || {
            tries += 1;
            assert!(tries < 2000);
            read(&mut client, &take).0 < 4200
        });
    }
}

fn pick<'a>(rng: &mut StdRng, choices: &[&'a str]) -> &'a str {
    choices.choose(rng).unwrap()
}

/// A condition on the orders `o`.
fn order_filter(rng: &mut StdRng) -> String {
    let (n, status) = (rng.random_range(0..600), pick(rng, &["new", "done", "held"]));
    let how = pick(rng, &["<", "<=", ">", ">="]);
    match rng.random_range(0..14) {
        0 => format!("o.status = '{status}'"),
        1 => format!("(o.status, o.id) {how} ('{status}', {n})"),
        2 => format!("(o.user_id, o.created) {how} ({n}, {n})"),
        3 => format!("(o.id = {n} OR o.user_id IN ({n}, 7) OR o.doc->>'ref' = 'r{n}1')"),
        4 => format!("(o.total = {n} AND o.id % 2 = 0 OR o.user_id IS NULL)"),
        5 => format!("o.note = 'x' AND o.created {how} {n}"),
        6 => format!("o.total {how} {n}"),
        7 => format!("o.doc->>'ref' {how} 'r{n}'"),
        8 => format!("o.id % 101 = {}", n % 101),
        9 => format!("o.id {how} (SELECT max(id) FROM users WHERE team = {})", n % 70),
        _ => "true".to_owned(),
    }
}

fn user_filter(rng: &mut StdRng) -> String {
    let n = rng.random_range(0..600);
    match rng.random_range(0..8) {
        0 => format!("u.email = 'U{n}@x'"),
        1 => format!("lower(u.email) = 'u{n}@x'"),
        2 => format!("u.id BETWEEN {n} AND {}", n + rng.random_range(0..40)),
        3 => format!("u.team = {}", n % 64),
        4 => format!("u.id % 53 = {}", n % 53),
        _ => "true".to_owned(),
    }
}

/// Its order is total, so there is one right answer.
fn any_query(rng: &mut StdRng) -> String {
    let (orders, users) = (order_filter(rng), user_filter(rng));
    let (join, way) = (pick(rng, &["JOIN", "LEFT JOIN"]), pick(rng, &["", "DESC"]));
    let by = pick(
        rng,
        &["o.id", "o.user_id", "o.total", "o.created", "o.status", "o.user_id, o.created"],
    );
    let link = pick(
        rng,
        &[
            "o.user_id = u.id",
            "o.user_id = u.id",
            "o.user_id = u.id AND o.created > u.id",
            "o.user_id IS NOT DISTINCT FROM u.team",
            "o.total = u.id",
            "o.id BETWEEN u.id AND u.id + 1 AND u.id < 40",
            "o.doc->>'ref' = 'r' || u.id",
        ],
    );
    let (own, not) = (format!("FROM orders o WHERE {link} AND {orders}"), pick(rng, &["", "NOT"]));
    let query = match rng.random_range(0..11) {
        0 => format!("SELECT o.id, o.total FROM orders o WHERE {orders} ORDER BY {by} {way}, o.id"),
        1 => format!(
            "SELECT o.id, u.email FROM orders o {join} users u ON {link} AND {users} WHERE {orders} ORDER BY {by} {way}, o.id, u.id"
        ),
        2 => format!(
            "SELECT u.id, o.id FROM users u {join} orders o ON {link} AND {orders} WHERE {users} ORDER BY u.id {way}, o.id"
        ),
        3 => format!(
            "SELECT o.id, t.name FROM orders o {join} users u ON u.id = o.user_id {join} teams t ON t.id = u.team
             WHERE {orders} AND {users} ORDER BY {by} {way}, o.id"
        ),
        4 => format!("SELECT u.id FROM users u WHERE {users} AND {not} EXISTS (SELECT {own}) ORDER BY u.id {way}"),
        5 => format!(
            "SELECT u.id, (SELECT {} {own}), EXISTS (SELECT {own}) FROM users u WHERE {users} ORDER BY u.id {way}",
            pick(rng, &["count(*)", "max(o.created)", "min(o.id) + max(o.total)", "sum(o.total)"])
        ),
        6 => format!(
            "SELECT u.id, l.id FROM users u {join} LATERAL (SELECT o.id {own} ORDER BY o.created {way}, o.id LIMIT 2 OFFSET {}) l
             ON true WHERE {users} ORDER BY u.id, l.id",
            rng.random_range(0..2)
        ),
        7 => format!("SELECT {by}, count(*), max(o.id) FROM orders o WHERE {orders} GROUP BY {by} HAVING count(*) <> 4 ORDER BY {by} {way}"),
        8 => format!(
            "SELECT u.id, count(o.id) FROM users u {join} orders o ON {link} AND {orders} WHERE {users} GROUP BY u.id ORDER BY u.id {way}"
        ),
        9 => format!(
            "SELECT u.id, g.n FROM users u {join} (SELECT o.user_id, count(*) AS n FROM orders o JOIN teams t ON t.id = o.total
             WHERE {orders} GROUP BY 1) g ON g.user_id = u.id WHERE {users} ORDER BY u.id {way}"
        ),
        _ => format!("SELECT min(o.id), max(o.total), min(o.user_id) FROM orders o WHERE {orders}"),
    };
    format!("{query} {}", pick(rng, &["LIMIT 1", "LIMIT 7", "LIMIT 7", "LIMIT 30 OFFSET 90", ""]))
}

#[test]
fn indexes_change_no_answer() {
    let queries = std::env::var("FRESHET_QUERIES").map_or(120, |count| count.parse().unwrap());
    let (indexed, plain) = (shop(600, INDEXES), shop(600, ""));
    let (mut client, mut scanner) = (indexed.client(), plain.client());
    for seed in 0..queries {
        let query = any_query(&mut StdRng::seed_from_u64(seed));
        assert!(client.run(&query) == scanner.run(&query), "seed {seed}: {query}");
    }
}
