//! Runs, records and checkpoints that are a function of their commit number.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use freshet_storage::{Checkpoint, Log, Options, Record, Recovered, Run, RunBuilder, Store};
use freshet_types::Error;

/// A run of about `bytes` bytes.
pub fn run(seed: u64, bytes: usize) -> Arc<Run> {
    let mut builder = RunBuilder::new(seed as u32 % 5);
    for entry in 0..bytes.div_ceil(100) as u64 {
        let row =
            (seed * 7919 + entry).wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes().repeat(11);
        builder.push(
            &entry.to_be_bytes(),
            &row[..87 - seed as usize % 3],
            1 - 2 * (entry as i64 % 2),
        );
    }
    Arc::new(builder.finish())
}

/// Every seventh record is too large for the log's buffer.
pub fn record(commit: u64) -> Record {
    let bytes = if commit % 7 == 3 { 70_000 } else { 300 };
    Record {
        commit,
        time: -(commit as i64),
        documents: vec![("kept".into(), Some(commit.to_le_bytes().into())), ("gone".into(), None)],
        changes: vec![(1, run(commit, bytes))],
        installed: vec![(u128::MAX, run(commit + 1, 100))],
    }
}

/// Has a run for sled and one for a segment.
pub fn checkpoint(commit: u64) -> Checkpoint {
    Checkpoint {
        commit,
        documents: [(format!("table {commit}"), vec![commit as u8; 5000].into())].into(),
        indexes: vec![(1, vec![run(commit, 200_000), run(commit + 1, 5000)]), (2, Vec::new())],
    }
}

pub fn small_files() -> Options {
    Options { log_file_bytes: 1000, ..Options::default() }
}

/// Makes each commit a group of its own.
pub fn commit_all(log: &mut Log, commits: impl IntoIterator<Item = u64>) {
    for commit in commits {
        log.append(&record(commit)).unwrap();
        log.sync().unwrap();
    }
}

pub fn reopen(path: &Path) -> Recovered {
    Store::open(path).unwrap().2
}

pub fn refusal(path: &Path) -> Error {
    Store::open(path).err().expect("the folder is refused")
}

pub fn files_in(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    paths
}

fn contents(run: &Run) -> (u32, &[u8]) {
    (run.schema_version(), run.bytes())
}

#[track_caller]
pub fn assert_checkpoint(found: &Checkpoint, expected: &Checkpoint) {
    fn indexes(checkpoint: &Checkpoint) -> impl PartialEq {
        let runs = |runs: &'_ [Arc<Run>]| -> Vec<_> {
            let runs = runs.iter().map(|run| run.loaded().unwrap());
            runs.map(|run| (run.schema_version(), run.bytes().to_vec())).collect()
        };
        checkpoint.indexes.iter().map(|(id, it)| (*id, runs(it))).collect::<Vec<_>>()
    }
    assert_eq!(found.commit, expected.commit);
    assert!(found.documents == expected.documents, "the documents differ");
    assert!(indexes(found) == indexes(expected), "the indexes differ");
}

#[track_caller]
pub fn assert_tail(tail: &[Record], commits: impl IntoIterator<Item = u64>) {
    fn runs(runs: &[(u128, Arc<Run>)]) -> Vec<(u128, (u32, &[u8]))> {
        runs.iter().map(|(id, run)| (*id, contents(run))).collect()
    }
    let found: Vec<u64> = tail.iter().map(|record| record.commit).collect();
    assert_eq!(found, Vec::from_iter(commits));
    for found in tail {
        let expected = record(found.commit);
        assert_eq!((found.time, &found.documents), (expected.time, &expected.documents));
        assert!(runs(&found.changes) == runs(&expected.changes), "the changes differ");
        assert!(runs(&found.installed) == runs(&expected.installed), "the installed runs differ");
    }
}
