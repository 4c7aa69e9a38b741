//! What a plan has looked up in the catalog, and so depends on.
//!
//! Every way of reading a catalog notes what it was asked, if the catalog is
//! [recording](Catalog::recording). A plan holds for any catalog that gives the same answers. That
//! includes the names that were not found, since a new object may come to hide another.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use super::{Catalog, FIRST_STAND_IN, Namespace, Oid};

pub(super) type Recorder = Arc<Mutex<HashSet<Lookup>>>;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Lookup {
    Object(Oid),
    Name(Namespace, String),
    Functions(String),
    Dependents(Oid),
    Referrers(Oid),
    Everything,
}

#[derive(Debug, PartialEq, Eq)]
enum Answer {
    Version(Option<u64>),
    Oids(Vec<Oid>),
}

#[derive(Debug)]
pub struct Lookups {
    answers: Vec<(Lookup, Answer)>,
    /// The session's schema for temporary objects, if it was looked for. Each session has another
    /// name for it, so sessions that have no such schema can share a plan.
    temporary_schema: Option<Option<Oid>>,
    /// The version of the last catalog that gave these answers.
    confirmed: AtomicU64,
}

impl Lookups {
    /// Whether `catalog` gives the same answers, to a session with this schema of temporary objects.
    pub fn hold_in(&self, catalog: &Catalog, temporary_schema: Option<Oid>) -> bool {
        if self.temporary_schema.is_some_and(|then| then != temporary_schema) {
            return false;
        }
        if self.confirmed.load(Relaxed) == catalog.version {
            return true;
        }
        let holds = self.answers.iter().all(|(lookup, answer)| catalog.answer(lookup) == *answer);
        if holds {
            self.confirmed.store(catalog.version, Relaxed);
        }
        holds
    }
}

impl Catalog {
    /// The same catalog, which notes what is looked up in it and in its clones.
    #[must_use]
    pub fn recording(&self) -> Catalog {
        Catalog { recorder: Some(Recorder::default()), ..self.clone() }
    }

    /// What has been noted so far, for a session whose temporary schema has this name.
    pub fn take_lookups(&self, temporary_schema: &str) -> Lookups {
        let recorder = self.recorder.as_ref().expect("the catalog is recording");
        let mut noted =
            std::mem::take(&mut *recorder.lock().unwrap_or_else(PoisonError::into_inner));
        let is_searched = noted.remove(&Lookup::Name(Namespace::Schemas, temporary_schema.into()));
        noted.retain(|lookup| !matches!(lookup, Lookup::Object(FIRST_STAND_IN..)));
        let answered = |lookup| {
            let answer = self.answer(&lookup);
            (lookup, answer)
        };
        Lookups {
            answers: noted.into_iter().map(answered).collect(),
            temporary_schema: is_searched.then(|| self.find_schema(temporary_schema)),
            confirmed: AtomicU64::new(self.version),
        }
    }

    #[inline]
    pub(super) fn note(&self, lookup: impl FnOnce() -> Lookup) {
        if let Some(recorder) = &self.recorder {
            record(recorder, lookup());
        }
    }

    /// What is built in never changes, and is left out.
    fn answer(&self, lookup: &Lookup) -> Answer {
        let paired = |pairs: &imbl::OrdSet<(Oid, Oid)>, oid: Oid| {
            Answer::Oids(pairs.range((oid, Oid::MIN)..=(oid, Oid::MAX)).map(|it| it.1).collect())
        };
        match lookup {
            Lookup::Object(oid) => Answer::Version(self.objects.get(oid).map(|it| it.version)),
            Lookup::Name(namespace, name) => {
                Answer::Oids(Vec::from_iter(self.names.get(&(*namespace, name.clone())).copied()))
            }
            Lookup::Functions(name) => {
                let named = (name.clone(), Oid::MIN)..=(name.clone(), Oid::MAX);
                Answer::Oids(self.functions.range(named).map(|(_, oid)| *oid).collect())
            }
            Lookup::Dependents(oid) => paired(&self.dependents, *oid),
            Lookup::Referrers(oid) => paired(&self.referrers, *oid),
            Lookup::Everything => Answer::Version(Some(self.version)),
        }
    }
}

#[cold]
fn record(recorder: &Recorder, lookup: Lookup) {
    recorder.lock().unwrap_or_else(PoisonError::into_inner).insert(lookup);
}
