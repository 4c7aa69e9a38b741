//! Makes a database fail while it works, and checks what it has afterwards.
//!
//! Each function panics if an acknowledged commit is lost, a refused one is there, any is half
//! applied, one that a client has seen is taken back, or a view differs from its query.

mod hot_rows;
mod kills;
mod simulated;
mod workload;

pub use kills::kill_repeatedly;
pub use simulated::simulate;
