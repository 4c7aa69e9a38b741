//! What a plan depends on: the answers that the catalog gave, the role, and the settings that it used.

use freshet_sql::catalog::{Lookups, Oid};
use freshet_sql::{Bound, Catalog};
use freshet_types::{Result, Style, TimeZone};

use super::Context;

pub(super) struct Dependencies {
    lookups: Lookups,
    role: Oid,
    search_path: Vec<String>,
    checks_bodies: bool,
    /// `None` if no literal was read in them.
    pub notation: Option<(TimeZone, Style)>,
}

impl Dependencies {
    /// `recorded` is the recording catalog that the plan was made with.
    pub fn new(bound: &Bound, recorded: &Catalog, context: &Context) -> Result<Self> {
        let Context { session, settings, .. } = context;
        Ok(Self {
            lookups: recorded.take_lookups(&session.temporary_schema),
            role: session.role(settings, recorded)?,
            search_path: settings.search_path.clone(),
            checks_bodies: settings.checks_bodies,
            notation: bound.uses_notation.then(|| (settings.zone.clone(), settings.style)),
        })
    }

    /// Whether binding the statement again would give the same plan.
    pub fn hold(&self, catalog: &Catalog, context: &Context) -> bool {
        let Context { session, settings, .. } = context;
        let Ok(identity) = session.identity(settings, catalog) else { return false };
        let is_same =
            |(zone, style): &(TimeZone, Style)| *zone == settings.zone && *style == settings.style;
        self.role == identity.role
            && self.search_path == settings.search_path
            && self.checks_bodies == settings.checks_bodies
            && self.notation.as_ref().is_none_or(is_same)
            && self.lookups.hold_in(catalog, identity.temporary_schema)
    }
}
