//! One-off queries over a snapshot, on DataFusion.
