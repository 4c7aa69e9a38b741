//! What the catalog needs a thread for.

use std::sync::Arc;

use freshet_database::recovery::refill;
use freshet_database::version::Version;
use freshet_database::version::notes::Note;
use freshet_sql::catalog::{CLOCK, Oid, Relation, RelationKind};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Job {
    Source(Oid),
    Group(String),
    Sink(Oid),
    Trailing(Oid),
    Expiry(Oid),
    Clock,
    Watermarks,
    Refills,
}

impl Job {
    fn of(relation: &Relation) -> Option<Self> {
        if relation.is_paused() {
            return None;
        }
        Some(match (&relation.kind, &relation.link) {
            (RelationKind::Sink { .. }, _) => Self::Sink(relation.oid),
            (RelationKind::Table, Some(link)) => {
                link.identity.clone().map_or(Self::Source(relation.oid), Self::Group)
            }
            _ if relation.upkeep.trails => Self::Trailing(relation.oid),
            _ => relation.timing.ttl.map(|_| Self::Expiry(relation.oid))?,
        })
    }

    /// A group without sources is one until it has cleaned up after itself. One whose sources are
    /// all paused is none, and keeps its slot.
    pub fn all(version: &Version) -> impl Iterator<Item = Self> {
        let has_sources = |group: &str| {
            let mut connectors =
                version.catalog.active_relations().filter_map(|it| it.link.as_ref());
            connectors.any(|link| link.identity.as_deref() == Some(group))
        };
        let groups = version.documents(Note::GROUPS).filter(move |(name, _)| !has_sources(name));
        let groups = groups.map(|(name, _)| Self::Group(name.to_owned()));
        let clock = version.snapshot.has_readers(CLOCK).then_some(Self::Clock);
        version
            .catalog
            .active_relations()
            .filter_map(|relation| Self::of(relation))
            .chain(groups)
            .chain(clock)
            .chain(version.has_watermarks().then_some(Self::Watermarks))
            .chain(refill::has_any(&version.snapshot).then_some(Self::Refills))
    }

    pub fn relations(&self, version: &Version) -> Vec<Arc<Relation>> {
        match self {
            Self::Clock | Self::Refills | Self::Watermarks => Vec::new(),
            Self::Source(oid) | Self::Sink(oid) | Self::Trailing(oid) | Self::Expiry(oid) => {
                Vec::from_iter(
                    version.catalog.get_relation(*oid).filter(|it| !it.is_paused()).cloned(),
                )
            }
            Self::Group(_) => version
                .catalog
                .active_relations()
                .filter(|it| Self::of(it).as_ref() == Some(self))
                .cloned()
                .collect(),
        }
    }
}
