//! What a job was started with. It fails as soon as the catalog says something else.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_database::database::Shared;
use freshet_database::secrets::Opened;
use freshet_database::version::Version;
use freshet_sql::catalog::Relation;
use freshet_types::Result;

use super::{Job, Jobs};

pub(super) struct Definition<'a> {
    pub jobs: &'a Jobs,
    pub shared: &'a Arc<Shared>,
    pub job: &'a Job,
    pub relations: Vec<Arc<Relation>>,
    pub options: Vec<Opened>,
    /// The catalog that was last found to agree.
    catalog: u64,
}

impl<'a> Definition<'a> {
    pub fn read(jobs: &'a Jobs, job: &'a Job, version: &Version) -> Result<Self> {
        let (shared, relations) = (&jobs.shared, job.relations(version));
        let linked = relations.iter().filter(|it| it.link.is_some());
        let options = linked.map(|it| shared.connectors.vault.options(it, &version.catalog));
        let options = options.collect::<Result<_>>()?;
        Ok(Self { jobs, shared, job, relations, options, catalog: version.catalog.version() })
    }

    /// The latest version, if it still has this definition.
    pub fn check(&mut self) -> Result<Arc<Version>> {
        self.shared.connectors.wait(&self.shared.connectors.redefined, Duration::ZERO, || true)?;
        let version = self.shared.latest();
        if version.catalog.version() != self.catalog {
            let now = Self::read(self.jobs, self.job, &version)?;
            let stamp = |relation: &Arc<Relation>| (relation.oid, relation.schema_version);
            if !now.relations.iter().map(stamp).eq(self.relations.iter().map(stamp))
                || now.options != self.options
            {
                return Err(freshet_connectors::restart());
            }
            *self = now;
        }
        Ok(version)
    }

    pub fn wait(&mut self, duration: Duration) -> Result<()> {
        let (shared, deadline) = (self.shared, Instant::now() + duration);
        loop {
            self.check()?;
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Ok(());
            }
            shared.connectors.wait(&shared.connectors.redefined, left, || {
                shared.latest().catalog.version() != self.catalog
            })?;
        }
    }
}
