//! Files that were changed, cut short or lost while the folder was closed.

use std::fs;
use std::path::{Path, PathBuf};

use freshet_storage::{
    Options, Run, Store, inspect_folder, is_log_damage, mend_ledger, read_folder,
};
use freshet_types::SqlState;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::{TempDir, tempdir};

use crate::fixtures::*;

/// A folder with a checkpoint at commit 3 and a log up to commit 9.
fn prepared(options: Options) -> TempDir {
    let folder = tempdir().unwrap();
    let (store, mut log, _) = Store::open_with(&folder, options).unwrap();
    commit_all(&mut log, 1..=9);
    store.checkpoint(&checkpoint(3)).unwrap();
    folder
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Where the record with this number, counted from 0, starts in a log file.
fn record_start(bytes: &[u8], number: usize) -> usize {
    (0..bytes.len()).filter(|at| bytes[*at..].starts_with(b"FreshLog")).nth(number).unwrap()
}

#[track_caller]
fn assert_damaged(folder: &TempDir, words: &str) {
    let error = refusal(folder.path());
    assert_eq!(error.code(), SqlState::DATA_CORRUPTED);
    assert!(error.message().contains(words), "{error}");
}

#[track_caller]
fn assert_intact(folder: &TempDir) {
    let recovered = reopen(folder.path());
    assert_checkpoint(&recovered.checkpoint, &checkpoint(3));
    assert_tail(&recovered.tail, 4..=9);
}

fn log_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = files_in(folder.join("wal"));
    files.retain(|path| path.extension().unwrap() == "log");
    files
}

#[test]
fn a_torn_record_that_was_never_acknowledged_is_dropped() {
    for kept in [0, 1, 47, 48, 200] {
        let folder = prepared(Options::default());
        let (store, mut log, _) = Store::open(&folder).unwrap();
        let extent = folder.path().join("wal.end");
        let acknowledged = std::fs::read(&extent).unwrap();
        log.append(&record(11)).and_then(|()| log.sync()).unwrap();
        drop((store, log));
        std::fs::write(extent, acknowledged).unwrap();
        edit(&log_files(folder.path())[0], |bytes| bytes.truncate(record_start(bytes, 9) + kept));
        assert_intact(&folder);
    }
}

#[test]
fn an_acknowledged_end_that_is_cut_zeroed_or_changed_is_refused() {
    let harms: [fn(&mut Vec<u8>, usize); 5] = [
        |bytes, at| bytes.truncate(at),
        |bytes, at| bytes.truncate(at + 20),
        |bytes, at| bytes.truncate(at + 200),
        |bytes, at| bytes[at..].fill(0),
        |bytes, at| bytes[at + 100] ^= 1,
    ];
    for harm in harms {
        for number in [3, 8] {
            let folder = prepared(Options::default());
            let log = &log_files(folder.path())[0];
            let original = fs::read(log).unwrap();
            edit(log, |bytes| harm(bytes, record_start(&original, number)));
            assert_damaged(
                &folder,
                &format!("commit {number}, and the later ones up to 9 are lost"),
            );
            assert!(is_log_damage(&read_folder(folder.path()).unwrap_err()));
            fs::write(log, original).unwrap();
            assert_intact(&folder);
        }
    }
}

#[test]
fn losing_the_whole_log_does_not_look_like_a_new_database() {
    let folder = tempdir().unwrap();
    commit_all(&mut Store::open(&folder).unwrap().1, 1..=2);
    fs::remove_dir_all(folder.path().join("wal")).unwrap();
    assert!(is_log_damage(&read_folder(folder.path()).unwrap_err()));
    assert_damaged(&folder, "commit 0, and the later ones up to 2 are lost");
}

#[test]
fn the_log_opens_without_its_extent_and_is_guarded_from_then_on() {
    let harms: [fn(&Path); 2] =
        [|path| fs::remove_file(path).unwrap(), |path| edit(path, |bytes| bytes[3] ^= 1)];
    for harm in harms {
        let folder = prepared(Options::default());
        harm(&folder.path().join("wal.end"));
        assert_intact(&folder);
        edit(&log_files(folder.path())[0], |bytes| bytes.truncate(record_start(bytes, 8)));
        assert_damaged(&folder, "commit 8, and the later ones up to 9 are lost");
    }
}

#[test]
fn salvaging_keeps_what_comes_before_the_damage_and_is_atomic() {
    for position in 0..log_files(prepared(small_files()).path()).len() {
        let folder = prepared(small_files());
        fs::remove_file(&log_files(folder.path())[position]).unwrap();
        let last = inspect_folder(folder.path()).unwrap().0.commit();
        assert!(last < 9);
        // As if a first attempt had ended just before its checkpoint.
        let logged = log_files(folder.path());
        let anchor = fs::read(folder.path().join("anchor")).unwrap();
        Store::salvage(folder.path(), |_| Ok(())).unwrap();
        assert!(log_files(folder.path()).starts_with(&logged));
        fs::write(folder.path().join("anchor"), anchor).unwrap();
        fs::remove_dir_all(folder.path().join("sled")).unwrap();
        assert!(is_log_damage(&refusal(folder.path())));

        Store::salvage(folder.path(), |_| Ok(())).unwrap();
        // The old files are recycled here, and must bring back none of their records.
        for commit in last + 1..last + 9 {
            let (_store, mut log, recovered) = Store::open_with(&folder, small_files()).unwrap();
            assert_tail(&recovered.tail, 4..commit);
            commit_all(&mut log, [commit]);
        }
    }
}

#[test]
fn a_flipped_bit_before_the_tail_is_refused_and_nothing_is_cut_off() {
    for offset in [0, 10, 33, 100] {
        let folder = prepared(Options::default());
        let log = &files_in(folder.path().join("wal"))[0];
        let original = fs::read(log).unwrap();
        edit(log, |bytes| bytes[record_start(&original, 6) + offset] ^= 1);
        assert_damaged(&folder, "committed record 6");
        edit(log, |bytes| bytes[record_start(&original, 6) + offset] ^= 1);
        assert_intact(&folder);
    }
}

#[test]
fn a_missing_log_file_is_refused() {
    for position in 0..log_files(prepared(small_files()).path()).len() {
        let folder = prepared(small_files());
        fs::remove_file(&log_files(folder.path())[position]).unwrap();
        assert_damaged(&folder, "is missing");
    }
}

#[test]
fn a_changed_or_shortened_segment_is_refused() {
    let folder = prepared(Options::default());
    let segment = &files_in(folder.path().join("segments"))[0];
    edit(segment, |bytes| bytes[14_000] ^= 1);
    let damage = || reopen(folder.path()).checkpoint.indexes[0].1[0].check().unwrap_err();
    assert!(damage().message().contains("fails its checksum"));
    edit(segment, |bytes| bytes.truncate(14_000));
    assert!(damage().message().contains("cut short"));
    fs::remove_file(segment).unwrap();
    assert_eq!(damage().code(), SqlState::DATA_CORRUPTED);
}

#[test]
fn a_sled_that_rolled_back_is_refused_and_can_be_rebuilt() {
    let (folder, empty) = (prepared(Options::default()), tempdir().unwrap());
    drop(reopen(empty.path()));
    let sled = folder.path().join("sled");
    fs::remove_dir_all(&sled).unwrap();
    fs::rename(empty.path().join("sled"), &sled).unwrap();
    assert_damaged(&folder, "has lost the last checkpoint");
    assert!(refusal(folder.path()).hint().unwrap().contains("freshet repair"));
    assert!(mend_ledger(folder.path()).unwrap().is_some());
    assert_intact(&folder);
}

#[test]
fn damage_to_sled_is_never_read_as_other_data() {
    for eighths in 0..8 {
        let folder = prepared(Options::default());
        let sled = folder.path().join("sled");
        edit(&sled.join("db"), |bytes| {
            let at = bytes.iter().rposition(|byte| *byte == 3).unwrap() * eighths / 8;
            if eighths % 2 == 0 { bytes.truncate(at) } else { bytes[at] ^= 0x10 }
        });
        mend_ledger(folder.path()).unwrap();
        assert_intact(&folder);
    }
}

#[test]
fn a_damaged_anchor_is_refused_and_can_be_rebuilt() {
    let folder = prepared(Options::default());
    let anchor = folder.path().join("anchor");
    edit(&anchor, |bytes| bytes[100] ^= 1);
    assert_damaged(&folder, "anchor");
    assert!(mend_ledger(folder.path()).unwrap().is_some());
    assert_intact(&folder);
    assert!(anchor.exists());
}

#[test]
fn losing_both_sled_and_the_anchor_does_not_look_like_a_new_database() {
    let folder = prepared(Options::default());
    fs::remove_file(folder.path().join("anchor")).unwrap();
    fs::remove_dir_all(folder.path().join("sled")).unwrap();
    assert_damaged(&folder, "are missing");
}

#[test]
fn what_a_kill_leaves_behind_is_cleared() {
    let folder = prepared(Options::default());
    let leftovers = ["sled/snap.00000000000000FF.generating", "segments/00000000000000ff.run"];
    let leftovers = leftovers.map(|name| folder.path().join(name));
    leftovers.iter().for_each(|path| fs::write(path, "unfinished").unwrap());
    assert_intact(&folder);
    assert!(leftovers.iter().all(|path| !path.exists()));
}

#[test]
fn no_change_to_the_log_or_a_segment_is_read_as_other_data() {
    let (folder, mut rng) = (prepared(Options::default()), StdRng::seed_from_u64(1));
    let paths = ["wal", "segments"].map(|name| files_in(folder.path().join(name)).remove(0));
    for round in 0..200 {
        let path = &paths[round % 2];
        let original = fs::read(path).unwrap();
        edit(path, |bytes| {
            let near = if round % 2 == 0 {
                record_start(bytes, rng.random_range(0..9))
            } else {
                bytes.len() - 200
            };
            let at = if rng.random() {
                near + rng.random_range(0..100)
            } else {
                rng.random_range(0..near + 100)
            };
            match rng.random_range(0..4) {
                0 => bytes.truncate(at),
                1 => bytes[at..at + 8].fill(0xff),
                2 => drop(bytes.drain(at..at + 8)),
                _ => bytes[at] ^= 1 << rng.random_range(0..8),
            }
        });
        match read_folder(folder.path())
            .and_then(|found| found.checkpoint.indexes[0].1[0].check().map(|()| found))
        {
            Ok(found) => {
                assert_checkpoint(&found.checkpoint, &checkpoint(3));
                assert_tail(&found.tail, 4..=9);
            }
            Err(error) => assert_eq!(error.code(), SqlState::DATA_CORRUPTED),
        }
        fs::write(path, original).unwrap();
    }
}

#[test]
fn any_bytes_are_a_run_or_are_refused() {
    let (whole, mut rng) = (run(1, 500).bytes().to_vec(), StdRng::seed_from_u64(1));
    let mut is_run = || {
        let mut bytes = whole.clone();
        (0..3).for_each(|_| bytes[rng.random_range(0..whole.len())] = rng.random());
        let run = Run::from_bytes(0, bytes);
        run.inspect(|run| assert_eq!(run.iter().count(), run.len())).is_some()
    };
    assert!((1..2000).contains(&(0..2000).filter(|_| is_run()).count()));
}
