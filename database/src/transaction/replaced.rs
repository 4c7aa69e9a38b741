//! The rows that a transaction has updated or deleted since it opened each of its locking cursors.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use freshet_engine::Index;
use freshet_sql::catalog::Oid;
use freshet_storage::Run;

/// Rows are noted for as long as this is held.
pub struct Since(Arc<()>);

/// For each [`Since`], the keys of each table's own index.
#[derive(Clone, Default)]
pub struct Replaced(Vec<(Weak<()>, HashMap<Oid, Index>)>);

impl Replaced {
    pub fn watch(&mut self, tables: impl Iterator<Item = Oid>) -> Since {
        let since = Arc::new(());
        self.0.retain(|(since, _)| since.strong_count() > 0);
        self.0.push((Arc::downgrade(&since), tables.map(|oid| (oid, Index::default())).collect()));
        Since(since)
    }

    pub(super) fn is_watched(&self) -> bool {
        !self.0.is_empty()
    }

    pub(super) fn note(&mut self, table: Oid, keys: &Arc<Run>) {
        for (since, tables) in &mut self.0 {
            if let Some(noted) = tables.get_mut(&table).filter(|_| since.strong_count() > 0) {
                noted.push(keys.clone());
            }
        }
    }

    pub fn keys(&self, Since(wanted): &Since, table: Oid) -> Index {
        let watch = self.0.iter().find(|(since, _)| since.as_ptr() == Arc::as_ptr(wanted));
        watch.and_then(|(_, tables)| tables.get(&table)).cloned().unwrap_or_default()
    }
}
