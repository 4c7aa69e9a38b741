//! What only tunes PostgreSQL. None of it changes how rows are stored or found here; it is kept so
//! that the catalogs and dumps show what was declared.

use serde::{Deserialize, Serialize};

use super::{Assignments, Catalog, Oid, Relation, RelationIndex, Sql};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    /// The names of those for the TOAST table begin with `toast.`.
    pub options: Assignments,
    pub is_unlogged: bool,
    pub replica_identity: ReplicaIdentity,
    pub statistics: Vec<Statistics>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReplicaIdentity {
    #[default]
    Default,
    Nothing,
    Full,
    /// The index says so itself, unless it has been dropped.
    Index,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnTuning {
    pub statistics_target: Option<i16>,
    /// These two are the letters that `pg_attribute` shows.
    pub storage: Option<char>,
    pub compression: Option<char>,
    pub options: Assignments,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexTuning {
    pub method: Method,
    /// For the leading parts of the key. The others have the default.
    pub parts: Vec<PartTuning>,
    /// The ids of the attributes in `INCLUDE`. Every index holds whole rows anyway.
    pub included: Vec<u32>,
    pub options: Assignments,
    pub is_clustered: bool,
    pub is_replica_identity: bool,
}

/// The access method that an index was declared with. Each is built as an ordered index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    #[default]
    Btree,
    Hash,
    Brin,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartTuning {
    pub collation: Option<String>,
    /// An operator class other than the default of the part's type.
    pub class: Option<String>,
    pub class_options: Assignments,
    pub statistics_target: Option<i16>,
}

/// What `CREATE STATISTICS` makes. It is a part of its table, though it has a schema and an owner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    /// Letters of [`Statistics::KINDS`], in that order.
    pub kinds: String,
    /// Positions among the attributes, in order.
    pub columns: Vec<usize>,
    pub exprs: Vec<Sql>,
    pub target: Option<i16>,
    pub comment: Option<String>,
}

impl Method {
    pub const ALL: [Method; 3] = [Method::Btree, Method::Hash, Method::Brin];

    pub fn name(self) -> &'static str {
        match self {
            Method::Btree => "btree",
            Method::Hash => "hash",
            Method::Brin => "brin",
        }
    }

    /// In `pg_am`.
    pub fn oid(self) -> Oid {
        match self {
            Method::Btree => 403,
            Method::Hash => 405,
            Method::Brin => 3580,
        }
    }
}

impl IndexTuning {
    pub fn part(&self, at: usize) -> PartTuning {
        self.parts.get(at).cloned().unwrap_or_default()
    }
}

impl RelationIndex {
    /// The positions of the attributes in `INCLUDE` that the relation still has.
    pub fn included(&self, relation: &Relation) -> Vec<usize> {
        let position = |id: &u32| relation.visible().find(|(_, attribute)| attribute.id == *id);
        self.tuning.included.iter().filter_map(|id| Some(position(id)?.0)).collect()
    }
}

impl Statistics {
    /// Each with its letter in `pg_statistic_ext`.
    pub const KINDS: [(&str, char); 3] = [("ndistinct", 'd'), ("dependencies", 'f'), ("mcv", 'm')];

    /// The positions of all the attributes that it names, in expressions too.
    pub fn positions(&self) -> Vec<usize> {
        let mut positions = self.columns.clone();
        positions.extend(self.exprs.iter().flat_map(Sql::positions));
        positions
    }
}

impl Catalog {
    /// Each with its relation. Those whose schema was dropped went with it.
    pub fn statistics(&self) -> impl Iterator<Item = (&Relation, &Statistics)> {
        let all = self.relations().flat_map(|relation| {
            relation.tuning.statistics.iter().map(|statistics| (&**relation, statistics))
        });
        all.filter(|(_, statistics)| self.object(statistics.schema).is_some())
    }

    pub fn find_statistics(&self, schema: Oid, name: &str) -> Option<(&Relation, &Statistics)> {
        self.statistics().find(|(_, it)| it.schema == schema && it.name == name)
    }
}
