//! `freshet.memory` and `freshet.persistence`.

use freshet_storage::remote::is_fenced;
use freshet_types::{Interval, datetime};

use super::{Row, View, row};
use crate::memory;

pub fn memory() -> Vec<Row> {
    let ((limit, spilled), resident) = (memory::figures(), memory::resident());
    vec![row![
        limit_bytes: limit.map(|bytes| bytes as i64), spilled_bytes: spilled as i64,
        resident_bytes: resident.as_ref().map(|it| it.all as i64), heap_bytes: resident.map(|it| it.heap as i64),
    ]]
}

pub fn persistence(view: &View) -> Vec<Row> {
    let Some(copies) = &view.database.copies else { return Vec::new() };
    let (progress, latest) = (copies.progress(), view.database.commit_number());
    let state = match &progress.error {
        Some(error) if is_fenced(error) => "fenced",
        Some(_) => "retrying",
        None if progress.commit.is_none() => "starting",
        None => "running",
    };
    let micros = progress.behind_since.map_or(0, |since| (datetime::now() - since).max(0));
    vec![row![
        state: state, synchronous: copies.is_synchronous, commit: progress.commit.map(|commit| commit as i64),
        backlog: progress.commit.map(|commit| latest.saturating_sub(commit) as i64),
        lag: Interval { months: 0, days: 0, micros }, last_error: progress.error.as_ref().map(|error| error.message()),
    ]]
}
