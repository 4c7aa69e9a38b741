//! Memory for the values of one statement or step, which is freed all at once.

use std::cell::Cell;

use bumpalo::Bump;

use crate::Result;

/// A thread keeps its arena between uses, unless it has grown beyond this.
const KEPT_BYTES: usize = 32 << 10;

/// Holds what [`Datum`](crate::Datum)s borrow. It runs no destructors, so it takes `Copy` types.
#[derive(Default)]
pub struct Arena {
    bump: Bump,
    /// Where values are built before their length is known.
    bytes: Cell<Vec<u8>>,
    text: Cell<String>,
}

impl Arena {
    /// Lends this thread's arena to `work`, and empties it afterwards. Calls may nest.
    #[inline]
    pub fn with<T>(work: impl FnOnce(&Arena) -> T) -> T {
        thread_local!(static SPARE: Cell<Option<Box<Arena>>> = const { Cell::new(None) });
        let mut arena = SPARE.take().unwrap_or_default();
        let result = work(&arena);
        let buffers = arena.bytes.get_mut().capacity() + arena.text.get_mut().capacity();
        if arena.bump.allocated_bytes() + buffers <= KEPT_BYTES {
            arena.reset();
            SPARE.set(Some(arena));
        }
        result
    }

    /// Frees all values, and keeps the memory.
    #[inline]
    pub fn reset(&mut self) {
        self.bump.reset();
    }

    #[inline]
    pub fn copy<T: Copy>(&self, items: &[T]) -> &[T] {
        self.bump.alloc_slice_copy(items)
    }

    #[inline]
    pub fn copy_text(&self, text: &str) -> &str {
        self.bump.alloc_str(text)
    }

    #[inline]
    pub fn repeat<T: Copy>(&self, item: T, count: usize) -> &mut [T] {
        self.bump.alloc_slice_fill_copy(count, item)
    }

    #[inline]
    pub fn collect<T: Copy>(&self, items: impl ExactSizeIterator<Item = T>) -> &[T] {
        self.bump.alloc_slice_fill_iter(items)
    }

    /// Lends `work` an empty buffer.
    #[inline]
    pub fn with_buffer<T>(&self, work: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let mut buffer = self.bytes.take();
        buffer.clear();
        let result = work(&mut buffer);
        self.bytes.set(buffer);
        result
    }

    /// The bytes that `write` appends to an empty buffer.
    #[inline]
    pub fn written(&self, write: impl FnOnce(&mut Vec<u8>)) -> &[u8] {
        self.with_buffer(|buffer| {
            write(buffer);
            self.copy(buffer)
        })
    }

    /// The text that `write` appends to an empty buffer.
    #[inline]
    pub fn written_text(&self, write: impl FnOnce(&mut String) -> Result<()>) -> Result<&str> {
        let mut buffer = self.text.take();
        buffer.clear();
        let text = write(&mut buffer).map(|()| self.copy_text(&buffer));
        self.text.set(buffer);
        text
    }
}
