//! The graph while it is searched or changed. Nodes are read from the index as they are met.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeSet, BinaryHeap};

use freshet_storage::{Entry, Weight};
use hashbrown::HashMap;

use super::node::{Id, Links, Point, read_links, write_links};
use crate::index::note_touched;
use crate::operators::Spool;
use crate::{Index, plan};

/// What an entry mostly has beside its vector, and a cache line more.
const ROW_MARGIN: usize = 96;

pub struct Graph<'a> {
    index: &'a Index,
    plan: plan::Hnsw,
    /// `None` for one that has gone.
    nodes: HashMap<Id, Option<Node<'a>>>,
    links: HashMap<Id, Links>,
    changed: BTreeSet<Id>,
    entry: Option<Id>,
    searches: u32,
}

struct Node<'a> {
    point: Point<'a>,
    copies: Weight,
    /// The last search that met it.
    seen: u32,
}

impl<'a> Node<'a> {
    /// A key has one row, so its entries differ only in their weights.
    #[inline]
    fn read(mut entries: impl Iterator<Item = Entry<'a>>) -> Option<Self> {
        let Entry { row, weight, .. } = entries.next()?;
        let copies = entries.fold(weight, |copies, entry| copies + entry.weight);
        note_touched(1);
        (copies != 0).then(|| Self { point: Point::read(row), copies, seen: 0 })
    }
}

#[derive(Clone, Copy)]
struct Near<'a> {
    distance: f32,
    id: Id,
    point: Point<'a>,
}

impl Ord for Near<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.distance.total_cmp(&other.distance).then(self.id.cmp(&other.id))
    }
}

impl PartialOrd for Near<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Near<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Near<'_> {}

impl<'a> Graph<'a> {
    pub fn new(index: &'a Index, plan: plan::Hnsw) -> Self {
        let entry =
            index.range(&[], Some(&Id::PAST_ROWS)).next().map(|entry| Id::in_key(entry.key));
        let (nodes, links) = (HashMap::with_capacity(2048), HashMap::new());
        Self { index, plan, nodes, links, changed: BTreeSet::new(), entry, searches: 0 }
    }

    pub fn nearest(mut self, query: Point<'a>, breadth: usize) -> Vec<(&'a [u8], Weight)> {
        let start = self.descend(query, 0);
        let found = self.search(query, start, 0, breadth).into_iter();
        found.filter_map(|near| Some((near.point.row, self.node(near.id)?.copies))).collect()
    }

    pub fn insert(&mut self, id: Id, point: Point<'a>) {
        self.nodes.insert(id, Some(Node { point, copies: 1, seen: 0 }));
        self.links.insert(id, vec![Vec::new(); id.level() + 1]);
        self.changed.insert(id);
        self.attach(id, point);
        self.entry = Some(self.entry.map_or(id, |entry| entry.min(id)));
    }

    pub fn remove(&mut self, ids: &[Id]) {
        let mut bereft = BTreeSet::new();
        for id in ids {
            self.nodes.insert(*id, None);
            self.changed.insert(*id);
            for (level, links) in self.links(*id).iter().enumerate() {
                bereft.extend(links.iter().map(|neighbour| (*neighbour, level, *id)));
            }
        }
        let mut rows =
            self.index.range(&[], Some(&Id::PAST_ROWS)).map(|entry| Id::in_key(entry.key));
        self.entry = rows.find(|id| self.node(*id).is_some());
        for alike in Vec::from_iter(bereft).chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let (id, level, _) = alike[0];
            let Some(point) = self.node(id).map(|node| node.point) else { continue };
            let mut candidates = self.links(id)[level].clone();
            alike.iter().for_each(|(.., gone)| candidates.extend(&self.links(*gone)[level]));
            let candidates = self.measured(point, candidates);
            if self.link(id, level, candidates) == 0 && level == 0 {
                self.attach(id, point);
            }
        }
    }

    pub fn write_links(self, output: &mut Spool) {
        for id in &self.changed {
            let (key, is_there) = (id.links_key(), self.nodes[id].is_some());
            let old = self.index.get(&key).next().map(|entry| entry.row);
            output.replace(&key, old, is_there.then(|| write_links(&self.links[id])).as_deref());
        }
    }

    #[inline]
    fn node(&mut self, id: Id) -> Option<&mut Node<'a>> {
        let found = self.index.runs().iter().filter_map(|run| Some(run.locate(id.0)?.entry()));
        let load = || Node::read(found);
        self.nodes.entry(id).or_insert_with(load).as_mut()
    }

    fn links(&mut self, id: Id) -> &mut Links {
        let load = || self.index.prefix(&id.links_key()).next().map(|entry| read_links(entry.row));
        self.links
            .entry(id)
            .or_insert_with(|| load().unwrap_or_else(|| vec![Vec::new(); id.level() + 1]))
    }

    /// Those that are there, each once, the nearest first.
    fn measured(&mut self, from: Point<'a>, mut ids: Vec<Id>) -> Vec<Near<'a>> {
        ids.sort_unstable();
        ids.dedup();
        let metric = self.plan.metric;
        let near = |id| {
            let point = self.node(id)?.point;
            Some(Near { distance: from.distance(&point, metric), id, point })
        };
        let mut measured: Vec<_> = ids.into_iter().filter_map(near).collect();
        measured.sort_unstable();
        measured
    }

    /// Where to start at `level`.
    fn descend(&mut self, query: Point<'a>, level: usize) -> Vec<Near<'a>> {
        let fits = |graph: &mut Self, id| {
            graph.node(id).is_some_and(|node| node.point.vector.len() == query.vector.len())
        };
        let Some(entry) = self.entry.filter(|entry| fits(self, *entry)) else { return Vec::new() };
        let start = self.measured(query, vec![entry]);
        (level + 1..=entry.level())
            .rev()
            .fold(start, |start, level| self.search(query, start, level, 1))
    }

    /// The `breadth` nearest nodes that a walk from `start` finds at one level, the nearest first.
    fn search(
        &mut self,
        query: Point<'a>,
        start: Vec<Near<'a>>,
        level: usize,
        breadth: usize,
    ) -> Vec<Near<'a>> {
        self.searches += 1;
        let (search, metric) = (self.searches, self.plan.metric);
        start
            .iter()
            .for_each(|near| self.node(near.id).into_iter().for_each(|node| node.seen = search));
        let mut open: BinaryHeap<_> = start.iter().copied().map(Reverse).collect();
        let (mut best, mut links, mut met) = (BinaryHeap::from(start), Vec::new(), Vec::new());
        let (runs, mut unread, mut found) = (self.index.runs(), Vec::new(), Vec::new());
        while let Some(Reverse(next)) = open.pop() {
            if best.len() >= breadth && best.peek().is_some_and(|worst| next > *worst) {
                break;
            }
            links.clone_from(&self.links(next.id)[level]);
            // Each pass does little for all of them, so that their cache misses overlap.
            for id in &links {
                match self.nodes.get_mut(id) {
                    Some(Some(node)) if node.seen != search => {
                        node.seen = search;
                        met.push((*id, node.point));
                    }
                    Some(_) => {}
                    None => unread.push(*id),
                }
            }
            runs.iter().for_each(|run| unread.iter().for_each(|id| run.prefetch_key(id.0)));
            found.clear();
            for id in unread.drain(..) {
                found.extend(runs.iter().filter_map(|run| Some((id, run.locate(id.0)?))));
            }
            found.iter().for_each(|(_, entry)| entry.prefetch(query.vector.len() + ROW_MARGIN));
            for entries in found.chunk_by(|(one, _), (other, _)| one == other) {
                let (id, node) =
                    (entries[0].0, Node::read(entries.iter().map(|(_, it)| it.entry())));
                let node = node.map(|node| Node { seen: search, ..node });
                met.extend(node.as_ref().map(|node| (id, node.point)));
                self.nodes.insert(id, node);
            }
            for (id, point) in met.drain(..) {
                let near = Near { distance: query.distance(&point, metric), id, point };
                if best.len() < breadth || best.peek().is_some_and(|worst| near < *worst) {
                    open.push(Reverse(near));
                    best.push(near);
                    if best.len() > breadth {
                        best.pop();
                    }
                }
            }
        }
        best.into_sorted_vec()
    }

    fn attach(&mut self, id: Id, point: Point<'a>) {
        let Some(entry) = self.entry else { return };
        let mut start = self.descend(point, id.level());
        for level in (0..=id.level().min(entry.level())).rev() {
            start = self.search(point, start, level, self.plan.breadth);
            self.link(id, level, start.clone());
        }
    }

    /// Links a node both ways with the best of `candidates`, and says with how many.
    fn link(&mut self, id: Id, level: usize, mut candidates: Vec<Near<'a>>) -> usize {
        let capacity = self.plan.links * if level == 0 { 2 } else { 1 };
        candidates.retain(|near| near.id != id);
        let mut chosen = self.spread(&candidates, capacity);
        // Few directions would leave too few ways to the node.
        let spare = candidates.iter().map(|near| near.id).filter(|id| !chosen.contains(id));
        let spare: Vec<_> = spare.take(self.plan.links.saturating_sub(chosen.len())).collect();
        chosen.extend(spare);
        for neighbour in &chosen {
            let links = &mut self.links(*neighbour)[level];
            if !links.contains(&id) {
                links.push(id);
                if links.len() > capacity {
                    let links = std::mem::take(links);
                    let point = self.node(*neighbour).expect("a candidate is there").point;
                    let measured = self.measured(point, links);
                    self.links(*neighbour)[level] = self.spread(&measured, capacity);
                }
                self.changed.insert(*neighbour);
            }
        }
        self.changed.insert(id);
        self.links(id)[level].clone_from(&chosen);
        chosen.len()
    }

    /// The nearest that are not nearer still to one already chosen, so that links go every way.
    fn spread(&self, candidates: &[Near], most: usize) -> Vec<Id> {
        let mut chosen: Vec<&Near> = Vec::new();
        for near in candidates {
            let is_shadowed = |other: &&Near| {
                near.point.distance(&other.point, self.plan.metric) < near.distance
                    || near.point.vector == other.point.vector
            };
            if chosen.len() < most && !chosen.iter().any(is_shadowed) {
                chosen.push(near);
            }
        }
        chosen.into_iter().map(|near| near.id).collect()
    }
}
