//! The types that only PostgreSQL's catalogs use. Each is held as the text that it prints as.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SystemType {
    /// `"char"`.
    Letter,
    NodeTree,
    AclItem,
    Void,
    /// Numbers with spaces between them, subscripted from 0.
    Int2Vector,
    OidVector,
    /// This and the rest name an object. Only the catalog can turn one into an `oid`, or back.
    RegClass,
    RegType,
    RegNamespace,
    RegRole,
    RegProc,
    RegProcedure,
}

impl SystemType {
    pub fn names_object(self) -> bool {
        matches!(
            self,
            Self::RegClass
                | Self::RegType
                | Self::RegNamespace
                | Self::RegRole
                | Self::RegProc
                | Self::RegProcedure
        )
    }

    pub fn is_vector(self) -> bool {
        matches!(self, Self::Int2Vector | Self::OidVector)
    }
}
