//! The database's own transactions, beginning with those that opening it needs.

use std::sync::Arc;

use freshet_sql::Catalog;
use freshet_sql::catalog::{CatalogChange, FIRST_ROLE, Object, Role, TEMPORARY_PREFIX};
use freshet_storage::Options;
use freshet_types::Result;

use crate::database::{Config, Database, Membership, Persistence};
use crate::interrupt::Canceller;
use crate::transaction::Transaction;

impl Database {
    /// Recovers the database, drops what its last sessions left, and readies its connectors.
    pub fn open(
        config: Config,
        options: Options,
        persistence: Option<Persistence>,
        membership: Option<Membership>,
    ) -> Result<Self> {
        let (database, logged) = Self::recover(config, options, persistence, membership)?;
        database.drop_schemas(|name| name.starts_with(TEMPORARY_PREFIX))?;
        let shared = &database.shared;
        let (changes, documents) = shared.connectors.changes_at_start(&shared.latest(), logged)?;
        database.administer(|transaction, _| {
            transaction.documents = documents;
            transaction.change_catalog(&changes)
        })?;
        shared.connectors.note_definitions(&shared.latest());
        Ok(database)
    }

    /// Gives the first superuser the verifier of a password.
    pub fn set_verifier(&self, verifier: String) -> Result<()> {
        self.administer(|transaction, catalog| {
            let role = catalog.role(FIRST_ROLE).expect("it cannot be dropped").clone();
            let role = Role { verifier: Some(verifier), ..role };
            transaction.change_catalog(&[CatalogChange::Put(Object::Role(Arc::new(role)))])
        })
    }

    pub fn drop_schemas(&self, is_doomed: impl Fn(&str) -> bool) -> Result<()> {
        self.administer(|transaction, catalog| {
            let schemas = catalog.objects().filter(
                |object| matches!(object, Object::Schema(schema) if is_doomed(&schema.name)),
            );
            transaction.drop_objects(
                &schemas.map(Object::oid).collect::<Vec<_>>(),
                &Canceller::default().arm(None, None),
            )
        })
    }

    /// Runs a transaction of the server's own.
    fn administer(
        &self,
        work: impl FnOnce(&mut Transaction, &Catalog) -> Result<()>,
    ) -> Result<()> {
        let mut transaction = Transaction::new(
            self.shared.clone(),
            self.shared.counters.allocate_session(),
            Arc::default(),
        );
        transaction.is_housekeeping = true;
        work(&mut transaction, &self.shared.latest().catalog)?;
        transaction.commit(Vec::new()).map(drop)
    }
}
