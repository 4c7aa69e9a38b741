//! A map from the names of indexes, which its clones share.
//!
//! It is a tree in which three bits of a name's hash choose among eight children, and a name sits
//! as high as it can without meeting another. Cloning it is one reference count. A change copies
//! the nodes above its name that a clone still holds: two among 20 names, and five among 10,000.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::IndexId;

const BITS: u32 = 3;
const CHILDREN: usize = 1 << BITS;

#[derive(Clone)]
pub(crate) struct IdMap<V>(Node<V>);

#[derive(Clone)]
enum Node<V> {
    Empty,
    Leaf(Arc<(IndexId, V)>),
    /// It has at least two names below it.
    Branch(Arc<[Node<V>; CHILDREN]>),
}

/// The way from the root to a name.
struct Path(u128);

impl Path {
    /// Multiplying by an odd number loses no bit, so the paths of two names always part.
    #[inline]
    fn to(id: IndexId) -> Self {
        Self(id.0.wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835))
    }

    fn below(self, depth: u32) -> Self {
        Self(self.0.rotate_left(BITS * depth))
    }

    #[inline]
    fn next_child(&mut self) -> usize {
        self.0 = self.0.rotate_left(BITS);
        self.0 as usize % CHILDREN
    }
}

impl<V> Default for IdMap<V> {
    fn default() -> Self {
        Self(Node::Empty)
    }
}

impl<V: Clone> IdMap<V> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        matches!(self.0, Node::Empty)
    }

    #[inline]
    pub fn get(&self, id: IndexId) -> Option<&V> {
        let (mut node, mut path) = (&self.0, Path::to(id));
        while let Node::Branch(children) = node {
            node = &children[path.next_child()];
        }
        match node {
            Node::Leaf(leaf) if leaf.0 == id => Some(&leaf.1),
            _ => None,
        }
    }

    #[inline]
    pub fn contains(&self, id: IndexId) -> bool {
        self.get(id).is_some()
    }

    pub fn insert(&mut self, id: IndexId, value: V) {
        *self.place(id) = Node::Leaf(Arc::new((id, value)));
    }

    /// The value under a name, which is `absent` if there was none.
    #[inline]
    pub fn get_or_insert(&mut self, id: IndexId, absent: impl FnOnce() -> V) -> &mut V {
        let node = self.place(id);
        if let Node::Empty = node {
            *node = Node::Leaf(Arc::new((id, absent())));
        }
        match node {
            Node::Leaf(leaf) => &mut Arc::make_mut(leaf).1,
            _ => unreachable!("a name's place is a leaf"),
        }
    }

    pub fn remove(&mut self, id: IndexId) {
        if self.contains(id) {
            self.0.remove(Path::to(id));
        }
    }

    /// In an order that depends on the names alone.
    pub fn iter(&self) -> impl Iterator<Item = (IndexId, &V)> {
        let mut open: SmallVec<[_; 8]> = smallvec![std::slice::from_ref(&self.0).iter()];
        std::iter::from_fn(move || {
            loop {
                match open.last_mut()?.next() {
                    None => _ = open.pop(),
                    Some(Node::Empty) => {}
                    Some(Node::Leaf(leaf)) => return Some((leaf.0, &leaf.1)),
                    Some(Node::Branch(children)) => open.push(children.iter()),
                }
            }
        })
    }

    pub fn ids(&self) -> impl Iterator<Item = IndexId> {
        self.iter().map(|(id, _)| id)
    }

    /// The name's leaf, or else the empty node that the caller must make its leaf.
    #[inline]
    fn place(&mut self, id: IndexId) -> &mut Node<V> {
        let (mut node, mut path, mut depth) = (&mut self.0, Path::to(id), 0);
        loop {
            if let Node::Leaf(leaf) = &*node
                && leaf.0 != id
            {
                let child = Path::to(leaf.0).below(depth).next_child();
                node.push_down(child);
            }
            match node {
                Node::Branch(children) => node = &mut Arc::make_mut(children)[path.next_child()],
                place => return place,
            }
            depth += 1;
        }
    }
}

impl<V: Clone> Node<V> {
    /// Puts a branch here, with this leaf as one of its children.
    #[cold]
    fn push_down(&mut self, child: usize) {
        let mut children = [const { Node::Empty }; CHILDREN];
        std::mem::swap(&mut children[child], self);
        *self = Node::Branch(Arc::new(children));
    }

    /// Removes the leaf at the end of a path. A leaf that is left alone in a branch moves up.
    fn remove(&mut self, mut path: Path) {
        let Node::Branch(children) = self else {
            *self = Node::Empty;
            return;
        };
        let children = Arc::make_mut(children);
        children[path.next_child()].remove(path);
        let mut left = children.iter().filter(|child| !matches!(child, Node::Empty));
        if let (Some(only @ Node::Leaf(_)), None) = (left.next(), left.next()) {
            *self = only.clone();
        }
    }
}
