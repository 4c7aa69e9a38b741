//! The functions that the [`Host`](crate::Host) computes.

use HostFunction::*;

use crate::routine::SEPARATE_CALL;
use crate::table::Table;

/// What a session's host can be asked. Overloads share a variant, and differ in their arguments. An
/// argument that names an object reaches the host as its oid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostFunction {
    /// Microseconds since 2000-01-01 UTC, like `StatementTime`.
    TransactionTime,
    StatementTime,
    /// The commit that the statement reads.
    CurrentCommit,
    CurrentUser,
    SessionUser,
    CurrentDatabase,
    CurrentSchema,
    CurrentSchemas,
    NameOf,
    NamesOf,
    OidOf,
    OidsOf,
    ColumnComment,
    ObjectComment,
    SharedObjectComment,
    CurrentSetting,
    HasTablePrivilege,
    HasSequencePrivilege,
    HasSchemaPrivilege,
    HasFunctionPrivilege,
    HasDatabasePrivilege,
    HasColumnPrivilege,
    HasRole,
    DefaultAcl,
    BackendPid,
    TemporarySchema,
    IsOtherTemporarySchema,
    IsVisible,
    FunctionIsVisible,
    StatisticsAreVisible,
    RoleName,
    ConstraintDefinition,
    IndexDefinition,
    ViewDefinition,
    RuleDefinition,
    SerialSequence,
    StatisticsDefinition,
    StatisticsColumns,
    FunctionDefinition,
    FunctionResult,
    FunctionArguments,
    TypeList,
    TableSize,
    IndexesSize,
    TotalSize,
    DatabaseSize,
    RelationIsUpdatable,
    ColumnIsUpdatable,
    StartTime,
    NextValue,
    NextIdentity,
    CurrentValue,
    LastDrawn,
    SetValue,
    LastValue,
    TerminateBackend,
    BlockingPids,
    ReloadSettings,
    CancelBackend,
    Sleep,
    UnlockAll,
    ExportSnapshot,
    FormatType,
    SetConfig,
    AdvisoryLock {
        action: Advisory,
        is_shared: bool,
        is_transient: bool,
    },
    /// Runs the body of a user's function as a statement of its own. It takes the function's oid, and
    /// then its arguments.
    SeparateCall,
}

/// What to do with an advisory lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advisory {
    Lock,
    TryLock,
    Unlock,
}

const STABLE: &[(HostFunction, &str)] = &[
    (NameOf, "freshet_name_of(oid, oid) -> text"),
    (NamesOf, "freshet_names_of(oid[], oid) -> text[]"),
    (OidOf, "freshet_oid_of(text, oid, bool) -> oid"),
    (OidsOf, "freshet_oids_of(text[], oid, bool) -> oid[]"),
    (ColumnComment, "col_description(regclass, int4) -> text"),
    (ObjectComment, "obj_description(regclass) -> text"),
    (ObjectComment, "obj_description(oid, name) -> text"),
    (SharedObjectComment, "shobj_description(oid, name) -> text"),
    (CurrentSetting, "current_setting(text) -> text"),
    (CurrentSetting, "current_setting(text, bool) -> text"),
    (HasTablePrivilege, "has_table_privilege(regclass, text) -> bool"),
    (HasTablePrivilege, "has_table_privilege(regrole, regclass, text) -> bool"),
    (HasSequencePrivilege, "has_sequence_privilege(regclass, text) -> bool"),
    (HasSequencePrivilege, "has_sequence_privilege(regrole, regclass, text) -> bool"),
    (HasSchemaPrivilege, "has_schema_privilege(regnamespace, text) -> bool"),
    (HasSchemaPrivilege, "has_schema_privilege(regrole, regnamespace, text) -> bool"),
    (HasFunctionPrivilege, "has_function_privilege(regprocedure, text) -> bool"),
    (HasFunctionPrivilege, "has_function_privilege(regrole, regprocedure, text) -> bool"),
    (HasDatabasePrivilege, "has_database_privilege(text, text) -> bool"),
    (HasDatabasePrivilege, "has_database_privilege(oid, text) -> bool"),
    (HasDatabasePrivilege, "has_database_privilege(regrole, text, text) -> bool"),
    (HasDatabasePrivilege, "has_database_privilege(regrole, oid, text) -> bool"),
    (HasTablePrivilege, "has_any_column_privilege(regclass, text) -> bool"),
    (HasTablePrivilege, "has_any_column_privilege(regrole, regclass, text) -> bool"),
    (HasColumnPrivilege, "has_column_privilege(regclass, text, text) -> bool"),
    (HasColumnPrivilege, "has_column_privilege(regclass, int2, text) -> bool"),
    (HasColumnPrivilege, "has_column_privilege(regrole, regclass, text, text) -> bool"),
    (HasColumnPrivilege, "has_column_privilege(regrole, regclass, int2, text) -> bool"),
    (HasRole, "pg_has_role(regrole, text) -> bool"),
    (HasRole, "pg_has_role(regrole, regrole, text) -> bool"),
    (DefaultAcl, "acldefault(char, oid) -> aclitem[]"),
    (BackendPid, "pg_backend_pid() -> int4"),
    (TemporarySchema, "pg_my_temp_schema() -> oid"),
    (IsOtherTemporarySchema, "pg_is_other_temp_schema(oid) -> bool"),
    (IsVisible, "pg_table_is_visible(regclass) -> bool"),
    (IsVisible, "pg_type_is_visible(regtype) -> bool"),
    (FunctionIsVisible, "pg_function_is_visible(oid) -> bool"),
    (StatisticsAreVisible, "pg_statistics_obj_is_visible(oid) -> bool"),
    (RoleName, "pg_get_userbyid(oid) -> name"),
    (ConstraintDefinition, "pg_get_constraintdef(oid) -> text"),
    (ConstraintDefinition, "pg_get_constraintdef(oid, bool) -> text"),
    (IndexDefinition, "pg_get_indexdef(regclass) -> text"),
    (IndexDefinition, "pg_get_indexdef(regclass, int4, bool) -> text"),
    (ViewDefinition, "pg_get_viewdef(regclass) -> text"),
    (ViewDefinition, "pg_get_viewdef(regclass, bool) -> text"),
    (ViewDefinition, "pg_get_viewdef(regclass, int4) -> text"),
    (RuleDefinition, "pg_get_ruledef(oid) -> text"),
    (RuleDefinition, "pg_get_ruledef(oid, bool) -> text"),
    (SerialSequence, "pg_get_serial_sequence(regclass, text) -> text"),
    (StatisticsDefinition, "pg_get_statisticsobjdef(oid) -> text"),
    (StatisticsColumns, "pg_get_statisticsobjdef_columns(oid) -> text"),
    (FunctionDefinition, "pg_get_functiondef(oid) -> text"),
    (FunctionResult, "pg_get_function_result(oid) -> text"),
    (FunctionArguments, "pg_get_function_arguments(oid) -> text"),
    (FunctionArguments, "pg_get_function_identity_arguments(oid) -> text"),
    (TypeList, "oidvectortypes(oidvector) -> text"),
    (TableSize, "pg_relation_size(regclass) -> int8"),
    (TableSize, "pg_table_size(regclass) -> int8"),
    (IndexesSize, "pg_indexes_size(regclass) -> int8"),
    (TotalSize, "pg_total_relation_size(regclass) -> int8"),
    (DatabaseSize, "pg_database_size(name) -> int8"),
    (DatabaseSize, "pg_database_size(oid) -> int8"),
    (RelationIsUpdatable, "pg_relation_is_updatable(regclass, bool) -> int4"),
    (ColumnIsUpdatable, "pg_column_is_updatable(regclass, int2, bool) -> bool"),
    (StartTime, "pg_postmaster_start_time() -> timestamptz"),
];

const VOLATILE: &[(HostFunction, &str)] = &[
    (NextValue, "nextval(regclass) -> int8"),
    (NextIdentity, "freshet_identity(regclass) -> int8"),
    (CurrentValue, "currval(regclass) -> int8"),
    (LastDrawn, "lastval() -> int8"),
    (SetValue, "setval(regclass, int8) -> int8"),
    (SetValue, "setval(regclass, int8, bool) -> int8"),
    (LastValue, "pg_sequence_last_value(regclass) -> int8"),
    (TerminateBackend, "pg_terminate_backend(int4) -> bool"),
    (TerminateBackend, "pg_terminate_backend(int4, int8) -> bool"),
    (BlockingPids, "pg_blocking_pids(int4) -> int4[]"),
    (ReloadSettings, "pg_reload_conf() -> bool"),
    (CancelBackend, "pg_cancel_backend(int4) -> bool"),
    (Sleep, "pg_sleep(float8) -> void"),
    (UnlockAll, "pg_advisory_unlock_all() -> void"),
    (ExportSnapshot, "pg_export_snapshot() -> text"),
];

/// Each name, without `_shared`, and whether its lock ends with the transaction.
const ADVISORY: [(&str, Advisory, bool); 5] = [
    ("pg_advisory_lock", Advisory::Lock, false),
    ("pg_advisory_xact_lock", Advisory::Lock, true),
    ("pg_try_advisory_lock", Advisory::TryLock, false),
    ("pg_try_advisory_xact_lock", Advisory::TryLock, true),
    ("pg_advisory_unlock", Advisory::Unlock, false),
];

pub(super) fn register(table: &mut Table) {
    for (function, declaration) in STABLE {
        table.host(declaration, *function);
    }
    for (function, declaration) in VOLATILE {
        table.host(declaration, *function).volatile();
    }
    table.host("format_type(regtype, int4) -> text", FormatType).takes_nulls();
    table.host("set_config(text, text, bool) -> text", SetConfig).volatile().takes_nulls();
    table.host(&format!("{SEPARATE_CALL}(any...) -> text"), SeparateCall).volatile().takes_nulls();
    for (name, action, is_transient) in ADVISORY {
        let result = if action == Advisory::Lock { "void" } else { "bool" };
        for key in ["int8", "int4, int4"] {
            for (suffix, is_shared) in [("", false), ("_shared", true)] {
                let function = AdvisoryLock { action, is_shared, is_transient };
                table.host(&format!("{name}{suffix}({key}) -> {result}"), function).volatile();
            }
        }
    }
}
