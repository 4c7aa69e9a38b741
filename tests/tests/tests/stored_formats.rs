//! Each archive in `formats/` was written by a release, and must open whole in all later ones.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use postgres::Client;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::cluster::nodes::Nodes;
use crate::support::{Files, Freshet, Process, Sql, command, eventually, serving, written};

fn format_1() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("formats/1")
}

/// The data folder is `0`. The source reads `in`, and the sink fills `out`.
fn unpack_in(place: &Path, kind: &str) {
    let archive = format_1().join(format!("{kind}.tar.gz"));
    let mut tar = Command::new("tar");
    tar.arg("-xzf").arg(archive).arg("--no-same-owner").current_dir(place);
    assert!(tar.status().unwrap().success());
}

fn unpack(kind: &str) -> Files {
    let place = Files::new();
    unpack_in(place.0.path(), kind);
    place
}

fn server(place: &Files) -> Command {
    let mut command = serving(&place.path("0"));
    command.current_dir(place.0.path());
    command
}

fn assert_whole(client: &mut Client, place: &Path) {
    assert_computed(client);
    assert_remembered(client, place);
    assert_eq!(fs::read_to_string(place.join("0/format")).unwrap(), "2\n");
}

/// Against a database that this release makes from the same statements.
fn assert_computed(old: &mut Client) {
    let (_fresh, mut new) = Freshet::start("");
    let script = fs::read_to_string(format_1().join("computed.sql")).unwrap();
    // That release started `latest` over without being asked.
    let script = script.replace("numeric CASCADE", "numeric CASCADE DISCARD STATE");
    script.split_terminator(";\n").for_each(|statement| drop(new.run(statement)));

    let names = "SELECT relname FROM pg_class WHERE relnamespace = 2200 AND relkind IN ('r', 'v', 'm') ORDER BY 1";
    let relations = new.run(names);
    assert_eq!(old.run(names), relations);
    for write in [
        "SELECT id FROM orders WHERE amount = 7",
        "INSERT INTO orders (customer, amount) VALUES (2, 99.5) RETURNING id;
         INSERT INTO zoned (at) VALUES (DEFAULT), ('2020-07-01 10:00Z');
         UPDATE customers SET country = 'FR', parent = NULL WHERE id = 2;
         DELETE FROM batches WHERE name = 'lot4711'",
        "DELETE FROM customers WHERE id = 1;
         INSERT INTO events VALUES (1, '2020-01-01 00:00:47', '[0,0]'), (0, '2020-01-01 00:01', '[3,3]');
         SELECT k, at FROM events ORDER BY v <-> '[2.9,1]' LIMIT 3",
    ] {
        assert_eq!(old.run(write), new.run(write));
        for relation in relations.split("; ") {
            let rows = format!("SELECT r::text FROM {relation} r ORDER BY 1");
            assert_eq!(old.run(&rows), new.run(&rows), "{relation} after {write}");
        }
    }
    old.fails("INSERT INTO zoned (at) VALUES ('2020-07-01 10:01Z')", "23514");
    old.fails("INSERT INTO zoned (at) VALUES ('2020-01-01 10:59Z')", "23514");
}

fn assert_remembered(client: &mut Client, place: &Path) {
    client.run("SET search_path = kept");
    let hourly = "SELECT extract(hour FROM window_start), count FROM hourly ORDER BY 1";
    assert_eq!(client.run(hourly), "10 2; 12 1");
    client.run("INSERT INTO clicks VALUES ('d', '2020-01-01 14:10Z'), ('d', '2020-01-01 15:10Z')");
    assert_eq!(client.run(hourly), "10 2; 12 1; 14 1");

    let alerts = "SELECT * FROM alerts ORDER BY 1";
    assert_eq!(client.run(alerts), "a 100 10; b 210 NULL; gone 300 NULL");
    client.run("UPDATE prices SET price = price + 3");
    assert_eq!(client.run(alerts), "a 106 10; b 210 NULL; gone 300 NULL");
    let then = client.run("TABLE moments");
    let past = |name| format!("SELECT * FROM {name} FOR SYSTEM_VERSION AS OF {then} ORDER BY 1");
    assert_eq!(client.run(&past("prices")), "a 100; b 200; gone 300");
    assert_eq!(client.run(&past("alerts")), "a 100 10; b 200 NULL; gone 300 NULL");
    let sent = "1,a,100, 1,b,200, 1,gone,300, -1,a,100, 1,a,100,10 -1,b,200, 1,b,210, -1,a,100,10 1,a,106,10";
    eventually(|| written(place.join("out")), sent);

    assert_eq!(client.run("SELECT count(*) FROM freshet.source_errors"), "1");
    fs::write(place.join("in/.draft"), "currency,rate\nJPY,10\n").unwrap();
    fs::rename(place.join("in/.draft"), place.join("in/more.csv")).unwrap();
    client.reaches("SELECT * FROM inverses ORDER BY 1", "EUR 25; JPY 10; USD 20");
    client.run("ALTER SOURCE rates PAUSE; ALTER SOURCE rates RESET (on_error)");
    client.fails("TABLE inverses", "22P02");
    client.run("ALTER SOURCE rates SET (on_error = 'skip'); ALTER SOURCE rates RESUME");

    client.fails("TABLE quotients", "22012");
    client.run("DELETE FROM divisors WHERE n = 0");
    assert_eq!(client.run("TABLE quotients"), "3");

    // The model is gone, so these answers are the stored ones.
    client.run("INSERT INTO notes VALUES (3, 'one'); DELETE FROM notes WHERE id = 1");
    client.run("REFRESH MATERIALIZED VIEW shouted");
    assert_eq!(client.run("SELECT * FROM shouted ORDER BY 1"), "2 TWO; 3 ONE");
}

#[test]
fn format_1_opens_after_a_clean_stop_or_a_kill() {
    for kind in ["stopped", "killed", "unsaved"] {
        let place = unpack(kind);
        assert!(
            command().arg("check").arg("--data").arg(place.path("0")).status().unwrap().success()
        );
        assert_eq!(fs::read_to_string(place.path("0/format")).unwrap(), "1\n");
        let process = Process::spawn(&mut server(&place));
        assert_whole(&mut process.connect(), place.0.path());
    }
}

#[test]
fn format_1_opens_after_kills_during_its_migration() {
    let (trial, started) = (unpack("killed"), Instant::now());
    drop(Process::spawn(&mut server(&trial)));
    let (migration, mut random) = (started.elapsed(), StdRng::seed_from_u64(1));
    let rounds = std::env::var("FRESHET_TEST_KILLS").map_or(2, |kills| kills.parse().unwrap());
    for _ in 0..rounds {
        let place = unpack("killed");
        // Each start gets further than the last, until one has served.
        let mut share = 0.0;
        while share < 1.2 {
            share += random.random_range(0.0..0.3);
            let mut child = server(&place).stdout(Stdio::null()).spawn().unwrap();
            std::thread::sleep(migration.mul_f64(share));
            child.kill().and_then(|()| child.wait()).unwrap();
        }
        let process = Process::spawn(&mut server(&place));
        assert_whole(&mut process.connect(), place.0.path());
    }
}

#[test]
fn a_backup_of_format_1_restores() {
    let place = unpack("backup");
    let mut restore = command();
    restore.arg("restore").arg("--data").arg(place.path("0")).arg(place.path("copy"));
    assert!(restore.status().unwrap().success());
    let process = Process::spawn(&mut server(&place));
    let mut client = process.connect();
    client.run("ALTER SOURCE kept.rates RESUME; ALTER SINK kept.alerted RESUME");
    assert_whole(&mut client, place.0.path());
}

#[test]
fn a_remote_copy_of_format_1_is_taken_over_and_goes_on() {
    let place = unpack("copy");
    let persisted = || Process::spawn(server(&place).arg("--persist").arg(place.path("copy")));
    let mut process = persisted();
    assert_whole(&mut process.connect(), place.0.path());
    process.stop(libc::SIGTERM);
    fs::remove_dir_all(place.path("0")).unwrap();
    let alerts = persisted().connect().run("SELECT price FROM kept.alerts ORDER BY 1");
    assert_eq!(alerts, "106; 210; 300");
}

#[test]
fn a_sharded_database_of_format_1_opens() {
    let mut nodes = Nodes::new(2, 2);
    let place = nodes.data(0).parent().unwrap().to_owned();
    unpack_in(&place, "cluster");
    nodes.start_all();
    nodes.kill(0);
    assert_whole(&mut nodes.start_all(), &place);
}

#[test]
fn expressions_of_format_1_keep_their_meaning_also_as_they_are_shown() {
    let place = unpack("expressions");
    let process = Process::spawn(&mut server(&place));
    let mut client = process.connect();
    let times = "2020-01-01 03:00:00+00 2020-01-01 03:00:00+00 2020-01-01 03:00:00+00 00:00:00";
    let inserted = "INSERT INTO timed (id) VALUES (2) RETURNING called, written, queried, since";
    assert_eq!(client.run(inserted), times);
    client.fails("INSERT INTO timed VALUES (3, '2020-01-01 03:01Z')", "23514");
    let shown = client.run("SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = 'timed'::regclass ORDER BY adnum");
    let [called, written, queried, since] = shown.split("; ").collect::<Vec<_>>()[..] else {
        panic!("{shown}")
    };
    client.run(&format!(
        "DROP TABLE timed; CREATE TABLE timed (id int, called timestamptz DEFAULT {called},
         written timestamptz DEFAULT {written}, queried timestamptz DEFAULT {queried},
         since interval GENERATED ALWAYS AS ({since}) STORED)"
    ));
    assert_eq!(client.run(inserted), times);

    client.run("ALTER TABLE starred ADD d int; INSERT INTO starred VALUES (1, 2)");
    client.fails("INSERT INTO starred VALUES (1, NULL, 3, 4)", "23514");

    client.run("ALTER SEQUENCE q RENAME TO renamed");
    assert_eq!(client.run("TABLE counted"), "1");
    assert_eq!(
        client.run("SELECT pg_get_viewdef('counted')"),
        " SELECT setval('renamed', length('q'));"
    );
}

#[test]
fn a_table_of_format_1_opens_although_its_literals_are_now_refused() {
    let place = unpack("expressions");
    let process = Process::spawn(&mut server(&place));
    let mut client = process.connect();
    assert_eq!(
        client.run("SELECT * FROM refused ORDER BY id"),
        "1 infinity f; 2 2020-01-01 00:00:00 f"
    );
    client.fails("INSERT INTO refused (id) VALUES (3)", "22007");
    for mending in [
        "DROP INDEX early",
        "ALTER TABLE refused DROP CONSTRAINT bounded",
        "ALTER TABLE refused DROP is_late",
        "ALTER TABLE refused ALTER at SET DEFAULT 'infinity'",
    ] {
        client.run(mending);
    }
    assert_eq!(client.run("INSERT INTO refused (id) VALUES (3) RETURNING at"), "infinity");
}
