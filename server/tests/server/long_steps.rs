//! Commits whose step takes long: they delay only those that share their views, and can be stopped.

use crate::commits::{gated, holding, sequence, start_sync};
use crate::support::{Client, Fixture, Running, eventually};

/// A row gives the view as many pairs as the square of its size.
const SETUP: &str = "
    CREATE TABLE items (id int PRIMARY KEY, k int, size int);
    INSERT INTO items SELECT i, i, 0 FROM generate_series(1, 20) i;
    CREATE MATERIALIZED VIEW pairs WITH (retain_history = '1 hour') AS
        SELECT count(*) FROM items, generate_series(1, size) a, generate_series(1, size) b WHERE a + b > k;
    CREATE TABLE other (id int PRIMARY KEY, at timestamptz DEFAULT now());
    CREATE MATERIALIZED VIEW others AS SELECT count(*) FROM other";

/// From one changed row, its step makes more than a billion.
const RUNAWAY: &str = "UPDATE items SET size = 40000 WHERE id = 1";

fn start(fixture: &Fixture, sql: &str) -> (u32, Running) {
    let client = fixture.client();
    (client.0.id(), client.waits_for("View", sql))
}

fn cancel(client: &mut Client, pid: u32) {
    client.run(&format!("SELECT pg_cancel_backend({pid})"));
}

#[test]
fn a_runaway_step_is_named_passed_and_cancelled() {
    // With the second, all commits share the clock.
    let recent = "CREATE MATERIALIZED VIEW recent AS SELECT id FROM other WHERE at > now() - interval '1 day'";
    for more in ["", recent] {
        let fixture = Fixture::new(&format!("{SETUP}; {more}"));
        let (mut client, (pid, runaway)) = (fixture.client(), start(&fixture, RUNAWAY));
        assert_eq!(client.run("INSERT INTO other VALUES (1); COMMIT; TABLE others"), "1");
        client.run("CREATE TABLE third (id int); INSERT INTO third VALUES (1)");
        // Those commits may have made the step start over.
        let progress = "SELECT pid, task, relation FROM freshet.progress";
        eventually("it runs", || client.run(progress) == format!("{pid} commit pairs"));
        let (_, sharing) = start(&fixture, "INSERT INTO items VALUES (21, 0, 2)");
        let (impatient, cancelled) = start(&fixture, "INSERT INTO items VALUES (22, 0, 2)");
        let waits =
            "SELECT DISTINCT wait_event FROM pg_stat_activity WHERE wait_event_type = 'View'";
        assert_eq!(client.run(waits), "pairs");
        cancel(&mut client, impatient);
        assert_eq!(cancelled.result(), "57014");
        cancel(&mut client, pid);
        assert_eq!([runaway, sharing].map(Running::result), ["57014", "INSERT 0 1"]);
        drop(client);
        assert_eq!(fixture.reopen(1).client().run("SELECT * FROM pairs, others, third"), "4 1 1");
    }
}

#[test]
fn a_runaway_step_ends_with_its_timeout_its_view_or_the_server() {
    let fixture = Fixture::new(SETUP);
    let mut client = fixture.client();
    client.run("SET statement_timeout = '300ms'");
    client.fails(RUNAWAY, "57014");
    assert_eq!(client.run("RESET statement_timeout; TABLE pairs"), "0");
    let (_, runaway) = start(&fixture, RUNAWAY);
    fixture.database.shutdown().unwrap();
    assert_eq!(runaway.result(), "57P01");
    drop(client);

    let fixture = fixture.reopen(1);
    let (_, runaway) = start(&fixture, RUNAWAY);
    fixture.client().run("DROP MATERIALIZED VIEW pairs");
    assert_eq!(runaway.result(), "UPDATE 1");
}

#[test]
fn a_long_step_is_adopted_after_the_commits_that_passed_it() {
    let definition = "CREATE MATERIALIZED VIEW sizes AS SELECT max(size) FROM items";
    for (more, sum) in [("", "0"), (definition, "(TABLE sizes) * 0")] {
        let fixture = Fixture::new(SETUP);
        let (mut client, mut size, mut passed) = (fixture.client(), 250, 0);
        // The step grows until it is long on this machine.
        loop {
            size *= 2;
            client.run("DROP MATERIALIZED VIEW IF EXISTS sizes; UPDATE items SET size = 0");
            let update = format!("{more}; UPDATE items SET size = {size} WHERE id = 1");
            let (running, mut has_passed) = (fixture.client().start(&update), false);
            let is_running = "SELECT count(*) FROM freshet.progress WHERE task = 'commit'";
            while client.run("SELECT max(size) FROM items") == "0" {
                let was_running = client.run(is_running) == "1";
                passed += 1;
                client.run(&format!("INSERT INTO other VALUES ({passed})"));
                has_passed |= was_running && client.run(is_running) == "1";
            }
            assert_eq!(running.result(), "UPDATE 1");
            if has_passed {
                break;
            }
        }
        let report = format!("SELECT p.count, o.count + {sum} FROM pairs p, others o");
        let expected = format!("{} {passed}", size * size);
        assert_eq!(client.run(&report), expected);
        let commit = fixture.database.commit_number();
        let count_at =
            |commit| format!("SELECT count FROM pairs FOR SYSTEM_VERSION AS OF {commit}");
        let first = (1..=commit).rev().take_while(|at| client.run(&count_at(*at)) != "0").last();
        // Its number is that of its adoption: the commit before it is one that passed.
        assert!(first.unwrap() + 2 >= commit);
        drop(client);
        assert_eq!(fixture.reopen(1).client().run(&report), expected);
    }
}

#[test]
fn a_runaway_commit_that_was_sequenced_takes_only_those_with_it_that_built_on_it() {
    let (fixture, gate) = gated();
    let mut client = fixture.client();
    client.run(SETUP);
    let held = gate.0.lock();
    let first = start_sync(&fixture);
    let runaway = sequence(&fixture, RUNAWAY);
    let same_row = sequence(&fixture, "UPDATE items SET k = 7 WHERE id = 1");
    let same_table = sequence(&fixture, "UPDATE items SET size = 3 WHERE id = 2");
    let unrelated = sequence(&fixture, "INSERT INTO other VALUES (1)");
    let ((mut open, _), (mut apart, _)) = (holding(&fixture), holding(&fixture));
    open.run("BEGIN; INSERT INTO other SELECT size FROM items WHERE id = 1");
    apart.run("BEGIN; INSERT INTO other VALUES (2)");
    drop(held);
    assert_eq!([first, unrelated].map(Running::result), ["INSERT 0 1"; 2]);
    let pid = format!("SELECT pid FROM pg_stat_activity WHERE query = '{RUNAWAY}'");
    let pid = client.run(&pid).parse().unwrap();
    let running = format!("SELECT count(*) FROM freshet.progress WHERE pid = {pid}");
    eventually("it is stepped alone", || client.run(&running) == "1");
    cancel(&mut client, pid);
    let results = [runaway, same_row, same_table].map(Running::result);
    assert_eq!(results, ["57014", "40001", "UPDATE 1"]);
    open.fails("COMMIT", "40001");
    apart.run("COMMIT");
    assert_eq!(client.run("SELECT * FROM pairs, others, items WHERE id = 1"), "8 2 1 1 0");
}
