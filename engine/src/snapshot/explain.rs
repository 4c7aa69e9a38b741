//! The stages behind an index, and the work that they have done.

use std::sync::atomic::Ordering::Relaxed;

use hashbrown::HashMap;

use super::Snapshot;
use crate::IndexId;
use crate::plan::Stage;
use crate::runtime::Node;

impl Snapshot {
    /// The delta plan, inputs first. `name` gives the names of tables, views and indexes; the plan
    /// of a named index other than `root` is not shown.
    pub fn explain(
        &self,
        root: IndexId,
        analyze: bool,
        name: &dyn Fn(IndexId) -> Option<String>,
    ) -> Vec<String> {
        let mut nodes = Vec::new();
        self.visit(root, &|id| id == root || name(id).is_none(), &mut nodes);
        let numbers: HashMap<IndexId, usize> = nodes.iter().map(|node| node.id).zip(1..).collect();
        let label = |id: IndexId| {
            let numbered = || numbers.get(&id).map(|number| format!("stage {number}"));
            name(id).or_else(numbered).unwrap_or_else(|| "working table".to_owned())
        };
        let mut lines = Vec::new();
        for node in nodes {
            let figures = if analyze { self.figures(node) } else { String::new() };
            let Stage { operator, expiry, only_grows, .. } = &node.stage;
            let growth = if *only_grows { ", append-only" } else { "" };
            let expiry =
                expiry.map(|id| format!(", freed behind {}", label(id))).unwrap_or_default();
            lines.push(format!(
                "{}: {}{growth}{expiry}{figures}",
                label(node.id),
                operator.describe()
            ));
            node.stage.input.describe(1, &label, &mut lines);
        }
        lines
    }

    /// The bytes that the stages behind an index hold, without its own rows and what `is_named`.
    pub fn state_bytes(&self, root: IndexId, is_named: &dyn Fn(IndexId) -> bool) -> usize {
        let mut nodes = Vec::new();
        self.visit(root, &|id| id == root || !is_named(id), &mut nodes);
        let owned = nodes.iter().flat_map(|node| node.owned_indexes()).filter(|id| *id != root);
        owned.map(|id| self.size_bytes(id)).sum()
    }

    /// How many entries all stages have read and written since they were installed or loaded.
    pub fn rows_touched(&self) -> u64 {
        let touched =
            |node: &Node| node.work.rows_read.load(Relaxed) + node.work.rows_written.load(Relaxed);
        self.graph.nodes().map(touched).sum()
    }

    #[recursive::recursive]
    pub(super) fn visit<'a>(
        &'a self,
        id: IndexId,
        shown: &dyn Fn(IndexId) -> bool,
        nodes: &mut Vec<&'a Node>,
    ) {
        let Some(node) = self.graph.node(id) else { return };
        if shown(id) && nodes.iter().all(|seen| seen.id != id) {
            node.inputs.iter().for_each(|input| self.visit(*input, shown, nodes));
            nodes.extend(node.body());
            nodes.push(node);
        }
    }

    fn figures(&self, node: &Node) -> String {
        let bytes: usize = node.owned_indexes().iter().map(|id| self.size_bytes(*id)).sum();
        format!(
            "  (rows={} state={bytes} B steps={} read={} written={} time={:.3} ms)",
            self.estimated_rows(node.id),
            node.work.steps.load(Relaxed),
            node.work.rows_read.load(Relaxed),
            node.work.rows_written.load(Relaxed),
            node.work.nanoseconds.load(Relaxed) as f64 / 1e6,
        )
    }
}
