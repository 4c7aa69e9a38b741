//! The key to the secrets: its damage, its absence from copies, and `FRESHET_SECRET_KEY`.

use std::fs;
use std::path::Path;

use crate::support::{Files, Process, Sql, assert_refused, eventually, serving};
use crate::upkeep::{command_on, files, run};

const VARIABLE: &str = "FRESHET_SECRET_KEY";
const OTHER_KEY: &str = "sixteen letters or more";

/// Fills `data` with the sources `a` and `b`, whose paths are secrets, and gives the key.
fn prepare(scratch: &Files) -> String {
    scratch.save("in/1.csv", "n\n1\n");
    let process = Process::spawn(&mut serving(&scratch.path("data")));
    let mut client = process.connect();
    for name in ["a", "b"] {
        client.run(&format!(
            "CREATE SECRET {name}_path AS '{}';
            CREATE SOURCE {name} (n int) WITH (connector = 'fs', format = 'csv', path = SECRET {name}_path)",
            scratch.path("in").display()
        ));
    }
    client.reaches("SELECT * FROM a, b", "1 1");
    key_of(&scratch.path("data"))
}

fn key_of(data: &Path) -> String {
    let output = command_on(data, &["secret-key"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Waits for the sources to be `running`, or to be `waiting` for the key.
#[track_caller]
fn await_sources(process: &Process, expected: &str) {
    process.connect().reaches(
        "SELECT CASE WHEN state = 'paused' AND last_error LIKE '%waiting for the key%FRESHET_SECRET_KEY%'
            THEN 'waiting' ELSE state END FROM freshet.sources ORDER BY name",
        expected,
    );
}

fn holds(folder: &Path, bytes: &[u8]) -> bool {
    let mut contents = files(folder).into_iter().filter_map(|path| fs::read(path).ok());
    contents.any(|contents| contents.windows(bytes.len()).any(|window| window == bytes))
}

#[test]
fn a_damaged_key_is_reported_and_repaired_from_the_variable() {
    let scratch = Files::new();
    let (key, data) = (prepare(&scratch), scratch.path("data"));
    let (path, log) = (data.join("secret.key"), scratch.path("log"));
    let sound = fs::read(&path).unwrap();
    let flipped = [&[sound[0] ^ 1], &sound[1..]].concat();
    for contents in [None, Some(&sound[..16]), Some(&flipped[..]), Some(&[7; 32][..])] {
        contents.map_or_else(|| fs::remove_file(&path), |it| fs::write(&path, it)).unwrap();
        let (is_sound, said) = run(&data, &["check"]);
        assert!(!is_sound && said.contains("secret.key\" is damaged"), "{said}");
        assert!(said.contains("needed by secret a_path, secret b_path"), "{said}");
        assert_refused(&mut command_on(&data, &["secret-key"]), "has the key");

        let process = Process::spawn(serving(&data).stderr(fs::File::create(&log).unwrap()));
        await_sources(&process, "waiting; waiting");
        assert_eq!(process.connect().run("TABLE a"), "1");
        let said = fs::read_to_string(&log).unwrap();
        assert!(said.contains("ERROR") && said.contains("secret.key\" is damaged"), "{said}");
        drop(process);

        assert!(!run(&data, &["repair"]).0);
        assert!(
            command_on(&data, &["repair"]).env(VARIABLE, &key).output().unwrap().status.success()
        );
        assert!(run(&data, &["check"]).0 && fs::read(&path).unwrap() == sound);
    }

    fs::write(&path, "").unwrap();
    assert!(run(&data, &["repair", "--accept-data-loss"]).0 && run(&data, &["check"]).0);
    let process = Process::spawn(&mut serving(&data));
    process.connect().run(&format!("ALTER SECRET a_path AS '{}'", scratch.path("in").display()));
    await_sources(&process, "running; waiting");
}

#[test]
fn a_backup_lacks_the_key_and_its_sources_wait_for_it_or_for_their_secrets() {
    let scratch = Files::new();
    let (key, data, restored) = (prepare(&scratch), scratch.path("data"), scratch.path("restored"));
    let backup = scratch.path("backup").display().to_string();
    let (is_ok, said) = run(&data, &["backup", &backup]);
    assert!(is_ok && said.contains("does not hold the key") && !said.contains(&key), "{said}");
    assert!(!holds(backup.as_ref(), &fs::read(data.join("secret.key")).unwrap()));
    let (is_ok, said) = run(&restored, &["restore", &backup]);
    assert!(is_ok && said.contains("no key opens") && run(&restored, &["check"]).0, "{said}");

    let resume = "ALTER SOURCE a RESUME; ALTER SOURCE b RESUME";
    let process = Process::spawn(&mut serving(&restored));
    assert_eq!(process.connect().run(&format!("{resume}; SELECT * FROM a, b")), "1 1");
    await_sources(&process, "waiting; waiting");
    process.connect().run(&format!("ALTER SECRET a_path AS '{}'", scratch.path("in").display()));
    await_sources(&process, "running; waiting");
    drop(process);
    await_sources(&Process::spawn(serving(&restored).env(VARIABLE, &key)), "running; running");

    // That start sealed all under the supplied key, so it alone opens the next backup.
    let (second, last) = (scratch.path("second").display().to_string(), scratch.path("last"));
    assert!(run(&restored, &["backup", &second]).0);
    assert!(
        command_on(&last, &["restore", &second])
            .env(VARIABLE, &key)
            .output()
            .unwrap()
            .status
            .success()
    );
    let process = Process::spawn(&mut serving(&last));
    process.connect().run(resume);
    await_sources(&process, "running; running");
}

#[test]
fn a_supplied_key_stays_off_the_disk_and_must_not_contradict_the_folder() {
    let scratch = Files::new();
    let (key, data) = (prepare(&scratch), scratch.path("data"));
    assert_refused(serving(&data).env(VARIABLE, "short"), "at least 16");
    assert_refused(serving(&data).env(VARIABLE, OTHER_KEY), "is not the key");
    fs::remove_file(data.join("secret.key")).unwrap();
    let process = Process::spawn(serving(&data).env(VARIABLE, &key));
    process.connect().run("CREATE SECRET another AS 'value'");
    await_sources(&process, "running; running");
    assert!(!data.join("secret.key").exists() && run(&data, &["check"]).0);
    drop(process);
    await_sources(&Process::spawn(serving(&data).env(VARIABLE, OTHER_KEY)), "waiting; waiting");
}

/// `formats/1-copy` is a backup of `formats/1-copy.sql` that holds its key.
#[test]
fn a_copy_of_format_1_restores_with_its_key_and_loses_it_when_it_is_written() {
    let (scratch, stored) =
        (Files::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("formats/1-copy"));
    for path in files(&stored) {
        let name = path.file_name().unwrap().to_str().unwrap();
        scratch.save(&format!("copy/{name}"), fs::read(&path).unwrap());
    }
    scratch.save("in/1.csv", "n\n2\n");
    let (copy, restored) = (scratch.path("copy"), scratch.path("restored"));
    assert!(run(&restored, &["restore", copy.to_str().unwrap()]).0);
    let process = Process::spawn(serving(&restored).current_dir(scratch.path("")));
    assert_eq!(
        process.connect().run("TABLE a; SELECT paused_by FROM freshet.sources"),
        "1; restore"
    );
    process.connect().run("ALTER SOURCE a RESUME");
    process.connect().reaches("TABLE a", "2");

    let key = fs::read(restored.join("secret.key")).unwrap();
    assert!(holds(&copy, &key));
    let resume = |name: &str| {
        let mut command = serving(&scratch.path(name));
        Process::spawn(command.current_dir(scratch.path("")).arg("--persist").arg(&copy))
    };
    let process = resume("resumed");
    process.connect().reaches("TABLE a", "2");
    eventually(|| holds(&copy, &key).to_string(), "false");
    process.connect().reaches("SELECT backlog FROM freshet.persistence", "0");
    drop(process);

    // Only the secret is missing now, though the old copy had all the options sealed.
    let process = resume("keyless");
    await_sources(&process, "waiting");
    process.connect().run("ALTER SECRET a_path AS 'in'");
    await_sources(&process, "running");
}
