//! Nodes that die, and come back or are replaced.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::time::Duration;

use postgres::{Client, NoTls};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::nodes::Nodes;
use super::{SHOP, verify};
use crate::support::{Files, SetOnDrop, Sql, eventually};

#[test]
fn only_what_needs_a_dead_node_fails() {
    let mut nodes = Nodes::new(3, 50);
    let mut client = nodes.start_all();
    client.run(&format!("{SHOP}; CREATE TABLE small (n int); COMMIT"));
    client.run(
        "CREATE MATERIALIZED VIEW recent AS SELECT id FROM orders WHERE to_timestamp(id) > now()",
    );
    nodes.kill(2);
    client.reaches("SELECT node FROM freshet.nodes WHERE state = 'down'", "2");
    for statement in [
        "SELECT count(*) FROM orders",
        "SELECT * FROM spent",
        "UPDATE orders SET total = 0",
        "INSERT INTO customers SELECT i, i, 0 FROM generate_series(1000, 1100) i",
        "CREATE MATERIALIZED VIEW more AS SELECT DISTINCT total FROM orders",
    ] {
        assert!(
            client.fails(statement, "40001").message().contains("node 2 is unavailable"),
            "{statement}"
        );
    }
    let found = (1..=30)
        .filter(|id| client.simple_query(&format!("SELECT FROM orders WHERE id = {id}")).is_ok());
    assert!((10..30).contains(&found.count()));
    assert_eq!(client.run("INSERT INTO small VALUES (1); SELECT count FROM everything"), "3000");

    nodes.start(2);
    nodes.await_all();
    verify(&mut client);
    assert_eq!(client.run("SELECT count(*) FROM customers"), "200");
}

#[test]
fn a_source_waits_for_a_dead_node() {
    let (mut nodes, files) = (Nodes::new(3, 50), Files::new());
    let lines = |ids: std::ops::Range<i32>| {
        format!("id\n{}", ids.map(|id| format!("{id}\n")).collect::<String>())
    };
    files.save("many.csv", lines(0..300));
    let mut client = nodes.start_all();
    client
        .run(&format!("CREATE SOURCE s (id int PRIMARY KEY) {}", files.options("format = 'csv'")));
    client.reaches("SELECT count(*) FROM s", "300");
    nodes.kill(2);
    files.save("few.csv", lines(300..320));
    client.reaches("SELECT last_error LIKE 'node 2 is unavailable%' FROM freshet.sources", "t");
    nodes.start(2);
    nodes.await_all().reaches("SELECT count(*), max(errors) FROM s, freshet.sources", "320 0");
}

/// What became of each transaction, by the first id that it inserted.
#[derive(Default)]
struct Outcomes {
    acknowledged: BTreeSet<i32>,
    refused: BTreeSet<i32>,
}

/// `FRESHET_TEST_KILLS` asks for more.
#[test]
fn killing_any_node_loses_no_acknowledged_commit() {
    let kills = std::env::var("FRESHET_TEST_KILLS").map_or(6, |count| count.parse().unwrap());
    let (mut nodes, mut rng) = (Nodes::new(3, 50), StdRng::seed_from_u64(1));
    nodes.start_all().run(SHOP);
    let (outcomes, next) = (Mutex::new(Outcomes::default()), AtomicI32::new(100));
    for round in 0..kills {
        let (url, is_over) = (nodes.first().url.clone(), AtomicBool::new(false));
        let repeat = |work: &dyn Fn(&mut Client) -> Result<(), postgres::Error>| {
            let Ok(mut client) = Client::connect(&url, NoTls) else { return };
            while !is_over.load(Relaxed) {
                match work(&mut client).as_ref().map_err(|error| error.as_db_error()) {
                    Ok(()) => {}
                    Err(Some(error)) => assert_eq!(error.code().code(), "40001", "{error}"),
                    Err(None) => return,
                }
            }
        };
        let insert = |rows: i32, client: &mut Client| {
            let id = 100 * next.fetch_add(1, Relaxed);
            let outcome = client.batch_execute(&format!("INSERT INTO orders SELECT {id} + i, 1 + ({id} / 100 + i) % 200, {rows} FROM generate_series(0, {rows} - 1) i"));
            let Outcomes { acknowledged, refused } = &mut *outcomes.lock().unwrap();
            acknowledged.extend(outcome.is_ok().then_some(id));
            refused
                .extend(outcome.as_ref().is_err_and(|error| error.code().is_some()).then_some(id));
            outcome
        };
        let acknowledged = || outcomes.lock().unwrap().acknowledged.len();
        std::thread::scope(|scope| {
            let _over = SetOnDrop(&is_over);
            scope.spawn(|| repeat(&|client| insert(2, client)));
            scope.spawn(|| repeat(&|client| insert(60, client)));
            scope.spawn(|| repeat(&|client| client.batch_execute("CHECKPOINT")));
            let view = "DROP MATERIALIZED VIEW IF EXISTS more; CREATE MATERIALIZED VIEW more AS SELECT total, max(id) FROM orders GROUP BY 1";
            scope.spawn(|| repeat(&|client| client.batch_execute(view)));
            let before = acknowledged();
            eventually(|| (acknowledged() > before + 2).to_string(), "true");
            std::thread::sleep(Duration::from_millis(rng.random_range(0..200)));
            nodes.kill(round % 3);
            std::thread::sleep(Duration::from_millis(rng.random_range(0..100)));
        });
        nodes.start(round % 3);
        nodes.await_all();
    }
    let (mut client, outcomes) = (nodes.await_all(), outcomes.into_inner().unwrap());
    let batches = "SELECT id / 100 * 100 FROM orders WHERE id >= 10000 GROUP BY 1";
    let present: BTreeSet<i32> =
        client.run(batches).split("; ").map(|id| id.parse().unwrap()).collect();
    assert!(outcomes.acknowledged.is_subset(&present) && outcomes.refused.is_disjoint(&present));
    assert_eq!(client.run(&format!("{batches} HAVING count(*) <> min(total)")), "");
    verify(&mut client);
    println!(
        "{} commits were acknowledged, and {} refused",
        outcomes.acknowledged.len(),
        outcomes.refused.len()
    );
}

#[test]
fn with_a_copy_an_empty_machine_replaces_any_node() {
    let mut nodes = Nodes::new(3, 50);
    // Pieces from before there was a copy must get there too.
    nodes.start_all().run(&format!("{SHOP}; COMMIT; CHECKPOINT"));
    (0..3).for_each(|node| nodes.kill(node));
    nodes.flags.push(format!("--persist={}", nodes.data(9).display()));
    nodes.start_all();
    for node in [1, 0, 2] {
        nodes.await_all().run(&format!(
            "INSERT INTO orders SELECT 10000 + 100 * {node} + i, i, i FROM generate_series(1, 70) i"
        ));
        nodes.kill(node);
        std::fs::remove_dir_all(nodes.data(node)).unwrap();
        nodes.start(node);
        verify(&mut nodes.await_all());
        assert_eq!(crate::upkeep::mode(&nodes.data(node)), 0o700);
    }
    // Nor need a node that leaves come back to hand over.
    nodes.stop_first();
    (0..3).for_each(|node| nodes.kill(node));
    nodes.count = 2;
    let mut client = nodes.start_all();
    verify(&mut client);
    assert_eq!(client.run("SELECT count(*) FROM orders"), "3210");
}

#[test]
fn without_one_its_loss_is_named() {
    let mut nodes = Nodes::new(2, 50);
    nodes.start_all().run(SHOP);
    nodes.kill(1);
    std::fs::remove_dir_all(nodes.data(1)).unwrap();
    nodes.start(1);
    let mut client = nodes.await_all();
    assert!(client.fails("SELECT count(*) FROM orders", "XX001").message().starts_with("node 1: "));
    client
        .fails("INSERT INTO customers SELECT i, i, 0 FROM generate_series(1000, 1100) i", "XX001");
}

#[test]
fn the_loss_of_the_first_nodes_log_can_be_accepted() {
    let mut nodes = Nodes::new(2, 50);
    let mut client = nodes.start_all();
    client.run(&format!("{SHOP}; COMMIT; CHECKPOINT"));
    let before = client.run("SELECT count(*) FROM orders");
    client.run("INSERT INTO orders SELECT 10000 + i, i, i FROM generate_series(1, 70) i");
    nodes.kill(0);
    std::fs::remove_dir_all(nodes.data(0).join("wal")).unwrap();
    let (is_sound, said) = crate::upkeep::run(&nodes.data(0), &["check"]);
    assert!(!is_sound && said.contains("are lost"), "{said}");
    assert!(crate::upkeep::run(&nodes.data(0), &["repair", "--accept-data-loss"]).0);
    nodes.start(0);
    let mut client = nodes.await_all();
    assert_eq!(client.run("SELECT count(*) FROM orders"), before);
    client.run("INSERT INTO orders SELECT 20000 + i, i, i FROM generate_series(1, 70) i");
    verify(&mut client);
}
