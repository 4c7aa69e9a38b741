//! What was committed after a version: a list that grows at its end, and is freed from its start.
//!
//! Whoever holds a version holds its place in the list, and so all that follows. A statement may wait
//! for days, so the list is cut where it falls too far behind. Those who hold a place before the cut
//! must then do without it.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// How much the list may keep in memory, besides its last item.
const MAX_BYTES: usize = 32 << 20;
/// What an item costs besides its rows.
const ITEM_BYTES: usize = 1 << 10;

/// A place in the list.
pub(crate) struct LaterCommits<T>(Mutex<Link<T>>);

enum Link<T> {
    End,
    Next(Arc<T>, Arc<LaterCommits<T>>),
    Cut,
}

impl<T> Default for LaterCommits<T> {
    fn default() -> Self {
        Self(Mutex::new(Link::End))
    }
}

impl<T> LaterCommits<T> {
    /// The items from here to a later place, or `None` if the list has been cut in between.
    pub fn until(self: &Arc<Self>, end: &Arc<Self>) -> Option<Vec<Arc<T>>> {
        let (mut items, mut place) = (Vec::new(), self.clone());
        while !Arc::ptr_eq(&place, end) {
            let next = match &*place.0.lock() {
                Link::End => break,
                Link::Next(item, next) => {
                    items.push(item.clone());
                    next.clone()
                }
                Link::Cut => return None,
            };
            place = next;
        }
        Some(items)
    }
}

impl<T> Drop for LaterCommits<T> {
    /// A loop, since the list may be longer than the stack is deep.
    fn drop(&mut self) {
        let mut link = std::mem::replace(self.0.get_mut(), Link::End);
        while let Link::Next(_, next) = link
            && let Some(mut next) = Arc::into_inner(next)
        {
            link = std::mem::replace(next.0.get_mut(), Link::End);
        }
    }
}

/// The side of a list that extends it and cuts it.
pub(crate) struct Tail<T> {
    /// Each place that may still be held, oldest first, with the size of its item.
    places: VecDeque<(Weak<LaterCommits<T>>, usize)>,
    bytes: usize,
}

impl<T> Default for Tail<T> {
    fn default() -> Self {
        Self { places: VecDeque::new(), bytes: 0 }
    }
}

impl<T> Tail<T> {
    /// Adds an item of so many bytes at the list's `end`, and gives the new end.
    pub fn extend(
        &mut self,
        end: &Arc<LaterCommits<T>>,
        item: Arc<T>,
        bytes: usize,
    ) -> Arc<LaterCommits<T>> {
        while let Some((place, size)) = self
            .places
            .pop_front_if(|(place, _)| self.bytes > MAX_BYTES || place.strong_count() == 0)
        {
            self.bytes -= size;
            if let Some(place) = place.upgrade() {
                let _freed = std::mem::replace(&mut *place.0.lock(), Link::Cut);
            }
        }
        let next = Arc::new(LaterCommits::default());
        let last = std::mem::replace(&mut *end.0.lock(), Link::Next(item, next.clone()));
        assert!(matches!(last, Link::End), "a version has one successor");
        self.places.push_back((Arc::downgrade(end), bytes + ITEM_BYTES));
        self.bytes += bytes + ITEM_BYTES;
        next
    }

    /// Makes an earlier place the list's end again.
    pub fn rewind(&mut self, end: &Arc<LaterCommits<T>>) {
        let last = std::mem::replace(&mut *end.0.lock(), Link::End);
        if matches!(last, Link::End) {
            return;
        }
        while let Some((place, size)) = self.places.pop_back() {
            self.bytes -= size;
            if place.as_ptr() == Arc::as_ptr(end) {
                break;
            }
        }
    }
}
