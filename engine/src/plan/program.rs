//! Programs: the stages that one view or index needs.

use hashbrown::HashSet;
use serde::de::DeserializeOwned;

use super::{Arrange, Operator, Stage};
use crate::IndexId;

/// Reads what holds plans, which nest as deeply as the sessions that made them allowed.
pub(crate) fn from_json<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    let mut reader = serde_json::Deserializer::from_slice(json);
    reader.disable_recursion_limit();
    T::deserialize(&mut reader)
}

impl Stage {
    /// The stored form, and what the stage's name is taken from.
    pub(crate) fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("plans have no maps or fallible fields")
    }

    /// Whether it is a unique index of a view, whose duplicates are errors of that view.
    pub(crate) fn is_check(&self) -> bool {
        matches!(self.operator, Operator::Arrange(Arrange { unique: Some(_), .. }))
    }

    pub fn fingerprint(&self) -> IndexId {
        IndexId::fingerprint(&self.to_json())
    }
}

/// Stages, each after those that it reads. They may also read tables and installed stages.
#[derive(Clone, Debug, Default)]
pub struct Program {
    stages: Vec<(IndexId, Stage)>,
    known: HashSet<IndexId>,
    root: Option<IndexId>,
    avoided: HashSet<IndexId>,
}

impl Program {
    /// One that shares none of these stages. Where it needs the same plan, it takes another name.
    pub fn avoiding(stages: impl IntoIterator<Item = IndexId>) -> Self {
        Self { avoided: stages.into_iter().collect(), ..Self::default() }
    }

    pub fn avoids(&self, id: IndexId) -> bool {
        self.avoided.contains(&id)
    }

    /// Adds a stage, unless it is there already, and makes it the root.
    pub fn add(&mut self, stage: Stage) -> IndexId {
        let mut id = stage.fingerprint();
        while self.avoids(id) {
            id = IndexId::fingerprint(&id.0.to_le_bytes());
        }
        self.add_as(id, stage)
    }

    pub fn add_as(&mut self, id: IndexId, stage: Stage) -> IndexId {
        if self.known.insert(id) {
            self.stages.push((id, stage));
        }
        *self.root.insert(id)
    }

    /// The index that holds the result.
    pub fn root(&self) -> IndexId {
        self.root.expect("a program has a stage")
    }

    /// Whether a stage frees state, and so cannot fill another later.
    pub fn has_expiry(&self) -> bool {
        self.stages.iter().any(|(_, stage)| stage.expiry.is_some())
    }

    pub fn stages(&self) -> &[(IndexId, Stage)] {
        &self.stages
    }

    /// Takes out the stages that read `index`, however indirectly.
    pub fn extract_readers(&mut self, index: IndexId) -> Vec<(IndexId, Stage)> {
        let mut tainted: HashSet<IndexId> = [index].into();
        let reads = |(id, stage): &mut (IndexId, Stage)| {
            stage.inputs().iter().any(|input| tainted.contains(input)) && tainted.insert(*id)
        };
        let readers: Vec<_> = self.stages.extract_if(.., reads).collect();
        for (id, _) in &readers {
            self.known.remove(id);
        }
        readers
    }
}

impl From<Stage> for Program {
    fn from(stage: Stage) -> Self {
        let mut program = Self::default();
        program.add(stage);
        program
    }
}
