//! `ALTER`.

use super::{
    ColumnDefinition, Constraint, Expr, Generation, Ident, Name, ObjectKind, SequenceOptions,
    Setting, Spanned, TypeName,
};

/// One action. A statement with several is a sequence of these.
#[derive(Clone, Debug)]
pub struct Alter {
    pub kind: ObjectKind,
    pub name: Name,
    pub if_exists: bool,
    pub action: Alteration,
}

#[derive(Clone, Debug)]
pub enum Alteration {
    Rename(Ident),
    SetSchema(Ident),
    Owner(Ident),
    Sequence(SequenceOptions),
    Secret(String),
    Pause,
    Resume,
    // Without a place, all of a source's errors.
    Dismiss { place: Option<String> },
    Reload,
    ValidateConstraint(Ident),
    SetOptions(Vec<Setting>),
    ResetOptions(Vec<Setting>),
    ResetWatermark { to: Option<String> },
    AddColumn { column: ColumnDefinition, constraints: Vec<Constraint>, if_not_exists: bool },
    Column { name: Ident, change: ColumnChange },
    AddConstraint(Constraint),
    AddKeyFromIndex { name: Option<Ident>, primary: bool, index: Ident },
    DropConstraint { name: Ident, if_exists: bool, cascade: bool },
    AlterConstraint { name: Ident, deferrable: bool, initially_deferred: bool },
    RenameConstraint { name: Ident, to: Ident },
    Tune(super::Tune),
}

#[derive(Clone, Debug)]
pub enum ColumnChange {
    Drop {
        if_exists: bool,
        cascade: bool,
    },
    Rename(Ident),
    Default(Option<Spanned>),
    AddIdentity(Generation),
    SetGenerated {
        always: bool,
    },
    DropIdentity {
        if_exists: bool,
    },
    /// Of an identity column's sequence.
    Sequence(SequenceOptions),
    NotNull(bool),
    Type {
        ty: TypeName,
        using: Option<Expr>,
        cascade: bool,
    },
}
