//! `freshet.memory`, `freshet.nodes` and `freshet.persistence`.

use freshet_database::memory;
use freshet_engine::cluster::NodeStatus;
use freshet_storage::remote::is_fenced;

use super::{Introspection, Row, lag, row};

pub fn memory(view: &Introspection) -> Vec<Row> {
    let ((limit, spilled), resident) = (memory::figures(), memory::resident());
    vec![row![
        limit_bytes: limit.map(|bytes| bytes as i64), spilled_bytes: spilled as i64,
        resident_bytes: resident.as_ref().map(|it| it.all as i64),
        heap_bytes: resident.map(|it| it.heap as i64),
        filed_bytes: view.version.snapshot.filed_bytes() as i64,
        cache_bytes: view.database.segments.cache().bytes() as i64,
    ]]
}

pub fn nodes(view: &Introspection) -> Vec<Row> {
    let Some(cluster) = view.database.nodes.as_ref().map(|nodes| &nodes.cluster) else {
        return Vec::new();
    };
    let bytes = view.version.snapshot.bytes_by_node(cluster.nodes());
    let mean = bytes.iter().sum::<usize>() as f64 / bytes.len() as f64;
    let describe = |(node, bytes): (usize, usize)| {
        let NodeStatus { address, failure, requests } = cluster.status(node);
        row![
            node: node as i64, address: &*address,
            state: if failure.is_some() { "down" } else { "up" }, state_bytes: bytes as i64,
            skew: (mean > 0.0).then(|| bytes as f64 / mean), requests: requests as i64,
            last_error: failure.as_ref().map(|error| error.message()),
        ]
    };
    bytes.into_iter().enumerate().map(describe).collect()
}

pub fn persistence(view: &Introspection) -> Vec<Row> {
    let Some(copies) = &view.database.copies else { return Vec::new() };
    let (progress, latest) = (copies.progress(), view.database.commit_number());
    let state = match &progress.error {
        Some(error) if is_fenced(error) => "fenced",
        Some(_) => "retrying",
        None if progress.commit.is_none() => "starting",
        None => "running",
    };
    vec![row![
        state: state, synchronous: copies.is_synchronous,
        commit: progress.commit.map(|commit| commit as i64),
        backlog: progress.commit.map(|commit| latest.saturating_sub(commit) as i64),
        lag: lag(progress.behind_since),
        last_error: progress.error.as_ref().map(|error| error.message()),
    ]]
}
