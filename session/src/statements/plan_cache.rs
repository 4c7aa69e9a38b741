//! The plans that a database's sessions share, found by the text of their statements.
//!
//! A key is a statement's text with only the kinds of its literals. If its plan has fixed some of the
//! literals, the entry under that key says which, and the plan is under a longer key that has them.
//! A key also has a digest of the session's settings, but only so that sessions with other settings
//! do not displace each other's plans: every use of a plan checks what it depends on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use freshet_expr::Expr;
use freshet_sql::statement::Control;
use freshet_sql::{Outline, Plan};
use freshet_types::{Type, Value};
use parking_lot::RwLock;

use super::Planned;
use crate::state::SessionState;

/// What all entries together, and any one of them, are estimated to take at most.
const MAX_BYTES: usize = 16 << 20;
const MAX_ENTRY_BYTES: usize = MAX_BYTES / 32;

/// Estimates of an entry apart from its key and its queries, of a node with its compiled form, and
/// of what is not worth measuring.
const ENTRY_BYTES: usize = 1024;
const NODE_BYTES: usize = 384;
const OPAQUE_BYTES: usize = 16 << 10;

/// Bounded in size. The entries that have not been used since it was last full make way first.
#[derive(Default)]
pub struct PlanCache(RwLock<Entries>);

#[derive(Default)]
struct Entries {
    by_key: HashMap<Box<[u8]>, Entry>,
    bytes: usize,
}

struct Entry {
    content: Content,
    bytes: usize,
    is_used: AtomicBool,
}

enum Content {
    Statement(Cached),
    /// For each literal, whether it is a part of the longer key.
    Fixed(Box<[bool]>),
}

#[derive(Clone)]
pub(crate) enum Cached {
    Control(Control),
    Plan(Arc<Planned>),
}

/// Keeps its buffer from one statement to the next.
#[derive(Default)]
pub(crate) struct Key(Vec<u8>);

impl Key {
    /// `declared` is `None` for a simple query.
    pub fn set(&mut self, outline: &Outline, declared: Option<&[Type]>, session: &SessionState) {
        let key = &mut self.0;
        key.clear();
        key.extend_from_slice(&session.binding_digest().to_ne_bytes());
        key.extend_from_slice(&declared.map_or(usize::MAX, <[Type]>::len).to_ne_bytes());
        for ty in declared.unwrap_or_default() {
            key.extend_from_slice(&ty.oid().to_ne_bytes());
            key.extend_from_slice(&ty.modifier().to_ne_bytes());
        }
        outline.write_key(key);
    }
}

impl PlanCache {
    /// An estimate of the memory that it takes.
    pub fn bytes(&self) -> usize {
        self.0.read().bytes
    }

    /// Uses up the key.
    pub(crate) fn get(&self, Key(key): &mut Key, outline: &Outline) -> Option<Cached> {
        let entries = self.0.read();
        let mut content = entries.get(key)?;
        if let Content::Fixed(is_fixed) = content {
            outline.write_literals(is_fixed, key);
            content = entries.get(key)?;
        }
        match content {
            Content::Statement(Cached::Plan(planned)) if planned.is_outdated() => None,
            Content::Statement(cached) => Some(cached.clone()),
            Content::Fixed(_) => None,
        }
    }

    pub(crate) fn insert(&self, Key(mut key): Key, outline: &Outline, cached: Cached) {
        let (mut is_fixed, mut bytes) = (vec![true; outline.literals.len()], outline.span.len());
        if let Cached::Plan(planned) = &cached {
            planned.bound.lifted.iter().for_each(|lifted| is_fixed[lifted.literal] = false);
            bytes += estimated_bytes(planned);
        }
        if bytes > MAX_ENTRY_BYTES {
            return;
        }
        // What is displaced is freed once the lock is released.
        let mut displaced = Vec::new();
        let mut entries = self.0.write();
        entries.make_room(&mut displaced);
        if is_fixed.contains(&true) {
            let fixed = Content::Fixed(is_fixed.as_slice().into());
            displaced.extend(entries.insert(&key, fixed, 0));
            outline.write_literals(&is_fixed, &mut key);
        }
        displaced.extend(entries.insert(&key, Content::Statement(cached), bytes));
    }
}

impl Entries {
    fn get(&self, key: &[u8]) -> Option<&Content> {
        let entry = self.by_key.get(key)?;
        if !entry.is_used.load(Relaxed) {
            entry.is_used.store(true, Relaxed);
        }
        Some(&entry.content)
    }

    fn insert(&mut self, key: &[u8], content: Content, bytes: usize) -> Option<Entry> {
        let bytes = ENTRY_BYTES + key.len() + bytes;
        // Statements that are new but for a fixed literal keep the shorter key in use.
        let is_used = AtomicBool::new(self.by_key.contains_key(key));
        let old = self.by_key.insert(key.into(), Entry { content, bytes, is_used });
        self.bytes = self.bytes + bytes - old.as_ref().map_or(0, |old| old.bytes);
        old
    }

    /// If it is nearly full, frees a quarter of it.
    fn make_room(&mut self, displaced: &mut Vec<Entry>) {
        if self.bytes + 2 * MAX_ENTRY_BYTES <= MAX_BYTES {
            return;
        }
        while self.bytes > MAX_BYTES / 4 * 3 {
            let evicted = self.by_key.extract_if(|_, entry| {
                let was_used = std::mem::take(entry.is_used.get_mut());
                let goes = !was_used && self.bytes > MAX_BYTES / 4 * 3;
                if goes {
                    self.bytes -= entry.bytes;
                }
                goes
            });
            displaced.extend(evicted.map(|(_, entry)| entry));
        }
    }
}

/// A short text can have a large plan, through a view or a constant such as `repeat('x', 1000000)`.
fn estimated_bytes(planned: &Planned) -> usize {
    let mut bytes = 0;
    for query in planned.queries() {
        for plan in query.plan.all_operators() {
            let columns = if let Plan::Scan { columns, .. } = plan { columns.len() } else { 0 };
            bytes += (1 + columns) * NODE_BYTES;
        }
        for expr in query.exprs() {
            expr.visit(&mut |node| {
                bytes += match node {
                    Expr::Literal(value, _) => NODE_BYTES + value_bytes(value),
                    Expr::Apply { .. } => OPAQUE_BYTES,
                    _ => NODE_BYTES,
                };
            });
        }
    }
    bytes
}

fn value_bytes(value: &Value) -> usize {
    match value {
        Value::Text(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(items) => items.iter().map(|it| size_of::<Value>() + value_bytes(it)).sum(),
        Value::Numeric(number) if number.narrow().is_none() => OPAQUE_BYTES,
        _ => 0,
    }
}
