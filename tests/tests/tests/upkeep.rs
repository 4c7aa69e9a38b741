//! Damage, `check` and `repair`; `backup` and `restore`; and the size of the folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::support::{
    Files, Freshet, Process, SetOnDrop, Sql, assert_refused, command, eventually, serving,
};

pub fn command_on(data: &Path, arguments: &[&str]) -> Command {
    let mut command = command();
    command.args(arguments).arg("--data").arg(data);
    command
}

/// Whether it succeeded, and all that it said.
pub fn run(data: &Path, arguments: &[&str]) -> (bool, String) {
    let output = command_on(data, arguments).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

pub fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

pub fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o7777
}

/// Flips a bit in each segment that has this text.
fn damage(data: &Path, text: &str) {
    for path in files(&data.join("segments")) {
        let mut bytes = fs::read(&path).unwrap();
        if let Some(at) = bytes.windows(text.len()).position(|window| window == text.as_bytes()) {
            bytes[at] ^= 1;
            fs::write(path, bytes).unwrap();
        }
    }
}

const SETUP: &str = "CREATE TABLE t (id int PRIMARY KEY, word text); CREATE TABLE other (id int);
    INSERT INTO t SELECT i, 'table' || i || repeat('.', 100) FROM generate_series(1, 2000) i;
    CREATE MATERIALIZED VIEW v AS SELECT id % 1000 AS id, max(upper(word)) AS word FROM t GROUP BY 1;
    CREATE MATERIALIZED VIEW n AS SELECT count(*) FROM t";

#[test]
fn a_damaged_view_is_named_never_served_and_rebuilt() {
    let (mut freshet, mut client) = Freshet::start(SETUP);
    let data = freshet.folder.path().to_owned();
    client.run("CHECKPOINT");
    assert!(run(&data, &["check"]).0);
    assert_refused(&mut command_on(&data, &["repair"]), "locked");
    damage(&data, "TABLE7");

    let mut client = freshet.crash(1);
    assert!(client.fails("TABLE v", "XX001").message().contains(".run\" is damaged"));
    client.fails("UPDATE t SET word = 'refused'", "XX001");
    assert_eq!(client.run("SELECT left(word, 8) FROM v WHERE id = 999"), "TABLE999");
    let sizes = "SELECT reltuples, result_bytes > 0 FROM pg_class JOIN freshet.views ON name = relname AND name = 'v'";
    assert_eq!(client.run(sizes), "1000 t");
    assert_eq!(client.run("INSERT INTO other VALUES (1); TABLE n"), "2000");
    freshet.process.stop(libc::SIGKILL);
    let (is_sound, said) = run(&data, &["check"]);
    assert!(!is_sound && said.contains("(needed by materialized view v)"), "{said}");

    assert!(run(&data, &["repair"]).0 && run(&data, &["check"]).0);
    let mut client = freshet.crash(1);
    client.run("DELETE FROM t WHERE id > 1500");
    assert_eq!(
        client.run("VERIFY MATERIALIZED VIEW v; SELECT count(*) FROM v; TABLE other"),
        "1000; 1"
    );
}

#[test]
fn repair_replays_the_log_and_mends_sled_but_cannot_rebuild_a_table() {
    let (mut freshet, mut client) = Freshet::start(SETUP);
    let data = freshet.folder.path().to_owned();
    client.run("CHECKPOINT");
    client.run("DELETE FROM t WHERE id > 10");
    freshet.process.stop(libc::SIGKILL);
    damage(&data, "TABLE7");
    let refusal = String::from_utf8(serving(&data).output().unwrap().stderr).unwrap();
    assert!(refusal.contains("is damaged") && refusal.contains("freshet repair"), "{refusal}");
    fs::write(data.join("sled/db"), "").unwrap();
    files(&data.join("sled"))
        .iter()
        .filter(|path| path.to_string_lossy().contains("snap."))
        .for_each(|path| fs::remove_file(path).unwrap());
    let (is_sound, said) = run(&data, &["check"]);
    assert!(!is_sound && said.contains("sled\" is damaged"), "{said}");
    assert!(run(&data, &["repair"]).0);
    assert_eq!(freshet.crash(1).run("VERIFY MATERIALIZED VIEW v; SELECT count(*) FROM v"), "10");

    freshet.process.connect().run(
        "INSERT INTO t SELECT i, 'table' || repeat('.', 100) FROM generate_series(11, 2000) i",
    );
    freshet.process.stop(libc::SIGTERM);
    damage(&data, "table.");
    let (is_sound, said) = run(&data, &["repair"]);
    assert!(!is_sound && said.contains("table t") && said.contains("Restore a backup"), "{said}");
    let mut client = freshet.crash(1);
    client.fails("TABLE t", "XX001");
    client.run("DROP TABLE t CASCADE");
    freshet.process.stop(libc::SIGTERM);
    assert!(run(&data, &["check"]).0);
}

#[test]
fn a_backup_under_writes_and_checkpoints_restores_one_commit() {
    let (freshet, mut client) = Freshet::start(SETUP);
    let (data, places) = (freshet.folder.path(), tempfile::tempdir().unwrap());
    let (backup, is_done) = (places.path().join("backup"), AtomicBool::new(false));
    let backup = backup.to_str().unwrap();
    assert_refused(
        &mut command_on(&places.path().join("early"), &["restore", backup]),
        "holds no copy",
    );
    std::thread::scope(|scope| {
        let _done = SetOnDrop(&is_done);
        scope.spawn(|| {
            for id in (2001..).take_while(|_| !is_done.load(Relaxed)) {
                client.run(&format!(
                    "INSERT INTO t VALUES ({id}, 'later'); INSERT INTO other VALUES ({id})"
                ));
                client.run(if id % 20 == 0 { "CHECKPOINT" } else { "" });
            }
        });
        freshet.process.connect().reaches("SELECT count(*) > 0 FROM other", "t");
        for _ in 0..3 {
            let (is_ok, said) = run(data, &["backup", backup]);
            assert!(is_ok, "{said}");
        }
    });
    assert_refused(&mut command_on(data, &["restore", backup]), "locked");

    let restored = places.path().join("restored");
    assert!(run(&restored, &["restore", backup]).0);
    assert_refused(&mut command_on(&restored, &["restore", backup]), "holds a database already");
    assert_refused(&mut command_on(&restored, &["backup", backup]), "another data folder");
    let process = Process::spawn(&mut serving(&restored));
    let balance =
        "VERIFY MATERIALIZED VIEW v; SELECT (TABLE n) - count(*), count(*) > 0 FROM other";
    assert_eq!(process.connect().run(balance), "2000 t");
}

#[test]
fn updates_do_not_grow_the_folder_and_a_drop_empties_it() {
    let (freshet, mut client) = Freshet::start(SETUP);
    let size = |name: &str| -> u64 {
        files(&freshet.folder.path().join(name))
            .iter()
            .filter_map(|path| Some(path.metadata().ok()?.len()))
            .sum()
    };
    client.run("CHECKPOINT");
    let first = size("segments");
    for _ in 0..30 {
        client.run("UPDATE t SET word = reverse(word)");
        client.run("CHECKPOINT");
    }
    assert!(size("segments") < 8 * first, "{first} bytes, then {}", size("segments"));
    client.run("DROP TABLE t CASCADE");
    client.run("CHECKPOINT");
    assert_eq!(size("segments"), 0);
}

#[test]
fn a_lost_end_of_the_log_is_refused_until_the_loss_is_accepted() {
    let (files, (mut freshet, mut client)) = (Files::new(), Freshet::start(SETUP));
    let data = freshet.folder.path().to_owned();
    client.run(&format!("CREATE SINK s FROM n {}", files.options("format = 'csv'")));
    client.run("CHECKPOINT");
    client.run("INSERT INTO t VALUES (-1, 'kept')");
    client.run("INSERT INTO t VALUES (-2, 'missed')");
    client.run("INSERT INTO t VALUES (-3, 'later')");
    freshet.process.stop(libc::SIGKILL);
    let log = self::files(&data.join("wal")).remove(0);
    let bytes = fs::read(&log).unwrap();
    fs::write(&log, &bytes[..bytes.windows(6).position(|it| it == b"missed").unwrap()]).unwrap();

    let advice = "freshet repair --accept-data-loss";
    let (is_sound, said) = run(&data, &["check"]);
    assert!(!is_sound && said.contains("are lost") && said.contains(advice), "{said}");
    assert_refused(&mut serving(&data), advice);
    assert_refused(&mut command_on(&data, &["repair"]), advice);
    assert_refused(command_on(&data, &["backup"]).arg(files.path("backup")), advice);

    let (is_sound, said) = run(&data, &["repair", "--accept-data-loss"]);
    assert!(is_sound && said.contains("sinks are paused"), "{said}");
    assert!(run(&data, &["check"]).0 && !self::files(&data.join("wal.damaged")).is_empty());
    let mut client = freshet.crash(1);
    assert_eq!(client.run("SELECT word FROM t WHERE id < 0; TABLE n"), "kept; 2001");
    assert_eq!(client.run("SELECT state, paused_by FROM freshet.sinks"), "paused repair");
    client.run("DELETE FROM t WHERE id = 1");
    assert_eq!(freshet.crash(1).run("VERIFY MATERIALIZED VIEW v; TABLE n"), "2000");
}

#[test]
fn a_start_says_where_the_log_ended_and_drops_a_torn_record_quietly() {
    let (mut freshet, mut client) = Freshet::start("CREATE TABLE t (word text)");
    let (data, scratch) = (freshet.folder.path().to_owned(), Files::new());
    let extent = fs::read(data.join("wal.end")).unwrap();
    client.run("INSERT INTO t VALUES ('torn')");
    freshet.process.stop(libc::SIGKILL);
    // As if the crash had come in the middle of that commit.
    fs::write(data.join("wal.end"), extent).unwrap();
    let log = files(&data.join("wal")).remove(0);
    let bytes = fs::read(&log).unwrap();
    fs::write(&log, &bytes[..bytes.windows(4).position(|it| it == b"torn").unwrap()]).unwrap();

    assert!(run(&data, &["check"]).0);
    let process =
        Process::spawn(serving(&data).stderr(fs::File::create(scratch.path("log")).unwrap()));
    assert_eq!(process.connect().run("SELECT count(*) FROM t"), "0");
    let said = fs::read_to_string(scratch.path("log")).unwrap();
    let line = said.lines().find(|line| line.contains("end of the log")).unwrap();
    assert!(line.contains(" commit=1 ") && line.contains("dropped_records=1"), "{said}");
    assert!(!said.contains("WARN") && !said.contains("ERROR"), "{said}");
}

#[test]
fn a_failed_checkpoint_is_tried_again_while_commits_go_on() {
    let (mut freshet, mut client) = Freshet::start(SETUP);
    let data = freshet.folder.path().to_owned();
    let anchor = || fs::read(data.join("anchor")).unwrap();
    let before = anchor();
    fs::create_dir(data.join("anchor.new")).unwrap();
    client.fails("CHECKPOINT", "58030");
    client.run("INSERT INTO t VALUES (0, 'meanwhile')");
    fs::remove_dir(data.join("anchor.new")).unwrap();
    eventually(|| (anchor() != before).to_string(), "true");
    assert_eq!(freshet.crash(1).run("VERIFY MATERIALIZED VIEW v; TABLE n"), "2001");
}

#[test]
fn data_folders_and_backups_are_closed_to_other_users() {
    let (scratch, (mut freshet, _client)) = (Files::new(), Freshet::start(SETUP));
    let data = freshet.folder.path().to_owned();
    fs::set_permissions(&data, fs::Permissions::from_mode(0o755)).unwrap();
    freshet.crash(1);
    let [backup, restored, new] = ["backup", "restored", "new"].map(|name| scratch.path(name));
    assert!(run(&data, &["backup", backup.to_str().unwrap()]).0);
    assert!(run(&restored, &["restore", backup.to_str().unwrap()]).0);
    drop(Process::spawn(&mut serving(&new)));
    assert_eq!([&data, &backup, &restored, &new].map(|folder| mode(folder)), [0o700; 4]);
    for file in files(&backup).iter().filter(|file| file.metadata().unwrap().len() > 0) {
        assert_eq!(mode(file), 0o600, "{file:?}");
    }

    let shared = scratch.path("shared");
    fs::create_dir(&shared).unwrap();
    fs::set_permissions(&shared, fs::Permissions::from_mode(0o1777)).unwrap();
    assert_refused(serving(&shared).env("TMPDIR", &shared), "Use a folder inside it");
    assert_eq!(mode(&shared), 0o1777);
}
