//! Files that were changed, cut short or lost while the folder was closed.

use std::fs;
use std::path::Path;

use freshet_storage::{Options, Store};
use freshet_types::SqlState;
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

#[test]
fn a_last_record_that_is_cut_short_is_dropped() {
    for kept in [1, 47, 48, 200] {
        let folder = prepared(Options::default());
        let log = &files_in(folder.path().join("wal"))[0];
        edit(log, |bytes| bytes.truncate(record_start(bytes, 8) + kept));
        assert_tail(&reopen(folder.path()).tail, 4..=8);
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
    for (position, words) in [(0, "is missing"), (1, "is unreadable")] {
        let folder = prepared(small_files());
        let mut files = files_in(folder.path().join("wal"));
        files.retain(|path| path.extension().unwrap() == "log");
        fs::remove_file(&files[position]).unwrap();
        assert_damaged(&folder, words);
    }
}

#[test]
fn a_changed_or_shortened_segment_is_refused() {
    let folder = prepared(Options::default());
    let segment = &files_in(folder.path().join("segments"))[0];
    edit(segment, |bytes| bytes[140_000] ^= 1);
    assert_damaged(&folder, "block 2 fails its checksum");
    edit(segment, |bytes| bytes.truncate(140_000));
    assert_damaged(&folder, "trailer");
}

#[test]
fn a_sled_that_rolled_back_is_refused_and_can_be_rebuilt() {
    let (folder, empty) = (prepared(Options::default()), tempdir().unwrap());
    drop(reopen(empty.path()));
    let sled = folder.path().join("sled");
    fs::remove_dir_all(&sled).unwrap();
    fs::rename(empty.path().join("sled"), &sled).unwrap();
    assert_damaged(&folder, "has lost the last checkpoint");
    assert!(refusal(folder.path()).hint().unwrap().contains("Move it away"));
    fs::remove_dir_all(&sled).unwrap();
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
        if Store::open(&folder).is_err() {
            fs::remove_dir_all(&sled).unwrap();
        }
        assert_intact(&folder);
    }
}

#[test]
fn a_damaged_anchor_is_refused_and_can_be_rebuilt() {
    let folder = prepared(Options::default());
    let anchor = folder.path().join("anchor");
    edit(&anchor, |bytes| bytes[100] ^= 1);
    assert_damaged(&folder, "anchor");
    fs::remove_file(&anchor).unwrap();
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
