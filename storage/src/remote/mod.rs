//! A copy of a database in some other place, from which an empty folder can resume.
//!
//! The place holds immutable objects, and one that changes: the head, which names a checkpoint and
//! the log after it. A writer puts objects first, and then swaps the head if it is still the one that
//! it last wrote. So the copy is always whole, and whoever swaps it first fences the other off.

mod copier;
mod fetch;
mod objects;

pub use copier::{Claim, Copier, is_fenced};
pub use fetch::fetch;
use freshet_types::Result;

/// Named objects. Names have only letters, digits and dots. A call returns once its effect is as
/// durable as the place can make it.
pub trait Place: Send {
    fn get(&mut self, name: &str) -> Result<Option<Vec<u8>>>;

    fn put(&mut self, name: &str, bytes: &[u8]) -> Result<()>;

    /// Atomically puts `new` if the object is `old`, and tells whether it was.
    fn swap(&mut self, name: &str, old: Option<&[u8]>, new: &[u8]) -> Result<bool>;

    /// A missing object is no error.
    fn remove(&mut self, name: &str) -> Result<()>;

    fn list(&mut self) -> Result<Vec<String>>;

    /// How the place is set up such that it may lose what it has confirmed.
    fn warnings(&mut self) -> Vec<String> {
        Vec::new()
    }
}
