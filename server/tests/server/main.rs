//! The tests of `freshet-server`, linked once.

mod churn;
mod commits;
mod concurrency;
mod defaults;
mod definitions;
mod disclosure;
mod evolution;
mod incremental;
mod isolation;
mod kept_plans;
mod late_keys;
mod late_rows;
mod locks;
mod recovery;
mod reducers;
mod restarts;
mod schema_changes;
mod semantics;
mod sessions;
mod stopping;
mod support;
mod time;
mod upgrades;
mod vectors;
mod waiting;
mod watermarks;
