//! SQLSTATE codes, under PostgreSQL's names for them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The five characters that classify an error.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct SqlState([u8; 5]);

impl SqlState {
    /// Anything but five ASCII characters stands for an internal error.
    pub const fn new(code: &str) -> Self {
        match *code.as_bytes() {
            [a, b, c, d, e] if code.is_ascii() => Self([a, b, c, d, e]),
            _ => Self(*b"XX000"),
        }
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("a SQLSTATE is ASCII")
    }
}

impl From<String> for SqlState {
    fn from(code: String) -> Self {
        Self::new(&code)
    }
}

impl From<SqlState> for String {
    fn from(code: SqlState) -> Self {
        code.as_str().to_owned()
    }
}

impl fmt::Display for SqlState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for SqlState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// PostgreSQL's condition names, in the order of their codes.
impl SqlState {
    pub const SUCCESSFUL_COMPLETION: Self = Self::new("00000");
    pub const WARNING: Self = Self::new("01000");
    pub const CONNECTION_FAILURE: Self = Self::new("08006");
    pub const TRANSACTION_RESOLUTION_UNKNOWN: Self = Self::new("08007");
    pub const PROTOCOL_VIOLATION: Self = Self::new("08P01");
    pub const FEATURE_NOT_SUPPORTED: Self = Self::new("0A000");
    pub const INVALID_GRANT_OPERATION: Self = Self::new("0LP01");
    pub const CARDINALITY_VIOLATION: Self = Self::new("21000");
    pub const DATA_EXCEPTION: Self = Self::new("22000");
    pub const STRING_DATA_RIGHT_TRUNCATION: Self = Self::new("22001");
    pub const NUMERIC_VALUE_OUT_OF_RANGE: Self = Self::new("22003");
    pub const NULL_VALUE_NOT_ALLOWED: Self = Self::new("22004");
    pub const INVALID_DATETIME_FORMAT: Self = Self::new("22007");
    pub const DATETIME_FIELD_OVERFLOW: Self = Self::new("22008");
    pub const INVALID_TIME_ZONE_DISPLACEMENT_VALUE: Self = Self::new("22009");
    pub const INVALID_USE_OF_ESCAPE_CHARACTER: Self = Self::new("2200C");
    pub const SEQUENCE_GENERATOR_LIMIT_EXCEEDED: Self = Self::new("2200H");
    pub const SUBSTRING_ERROR: Self = Self::new("22011");
    pub const DIVISION_BY_ZERO: Self = Self::new("22012");
    pub const INVALID_PRECEDING_OR_FOLLOWING_SIZE: Self = Self::new("22013");
    pub const INVALID_ARGUMENT_FOR_NTILE_FUNCTION: Self = Self::new("22014");
    pub const INTERVAL_FIELD_OVERFLOW: Self = Self::new("22015");
    pub const INVALID_ARGUMENT_FOR_NTH_VALUE_FUNCTION: Self = Self::new("22016");
    pub const INVALID_REGULAR_EXPRESSION: Self = Self::new("2201B");
    pub const INVALID_ARGUMENT_FOR_LOGARITHM: Self = Self::new("2201E");
    pub const INVALID_ARGUMENT_FOR_POWER_FUNCTION: Self = Self::new("2201F");
    pub const INVALID_ARGUMENT_FOR_WIDTH_BUCKET_FUNCTION: Self = Self::new("2201G");
    pub const INVALID_ROW_COUNT_IN_LIMIT_CLAUSE: Self = Self::new("2201W");
    pub const INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE: Self = Self::new("2201X");
    pub const CHARACTER_NOT_IN_REPERTOIRE: Self = Self::new("22021");
    pub const INVALID_PARAMETER_VALUE: Self = Self::new("22023");
    pub const INVALID_ESCAPE_SEQUENCE: Self = Self::new("22025");
    pub const ARRAY_SUBSCRIPT_ERROR: Self = Self::new("2202E");
    pub const INVALID_TEXT_REPRESENTATION: Self = Self::new("22P02");
    pub const INVALID_BINARY_REPRESENTATION: Self = Self::new("22P03");
    pub const BAD_COPY_FILE_FORMAT: Self = Self::new("22P04");
    pub const UNTRANSLATABLE_CHARACTER: Self = Self::new("22P05");
    pub const NOT_NULL_VIOLATION: Self = Self::new("23502");
    pub const FOREIGN_KEY_VIOLATION: Self = Self::new("23503");
    pub const UNIQUE_VIOLATION: Self = Self::new("23505");
    pub const CHECK_VIOLATION: Self = Self::new("23514");
    pub const ACTIVE_SQL_TRANSACTION: Self = Self::new("25001");
    pub const READ_ONLY_SQL_TRANSACTION: Self = Self::new("25006");
    pub const NO_ACTIVE_SQL_TRANSACTION: Self = Self::new("25P01");
    pub const IN_FAILED_SQL_TRANSACTION: Self = Self::new("25P02");
    pub const IDLE_IN_TRANSACTION_SESSION_TIMEOUT: Self = Self::new("25P03");
    pub const INVALID_SQL_STATEMENT_NAME: Self = Self::new("26000");
    pub const INVALID_AUTHORIZATION_SPECIFICATION: Self = Self::new("28000");
    pub const INVALID_PASSWORD: Self = Self::new("28P01");
    pub const DEPENDENT_OBJECTS_STILL_EXIST: Self = Self::new("2BP01");
    pub const INVALID_CURSOR_NAME: Self = Self::new("34000");
    pub const EXTERNAL_ROUTINE_EXCEPTION: Self = Self::new("38000");
    pub const INVALID_SAVEPOINT_SPECIFICATION: Self = Self::new("3B001");
    pub const INVALID_CATALOG_NAME: Self = Self::new("3D000");
    pub const INVALID_SCHEMA_NAME: Self = Self::new("3F000");
    pub const SERIALIZATION_FAILURE: Self = Self::new("40001");
    pub const DEADLOCK_DETECTED: Self = Self::new("40P01");
    pub const INSUFFICIENT_PRIVILEGE: Self = Self::new("42501");
    pub const SYNTAX_ERROR: Self = Self::new("42601");
    pub const INVALID_NAME: Self = Self::new("42602");
    pub const DUPLICATE_COLUMN: Self = Self::new("42701");
    pub const AMBIGUOUS_COLUMN: Self = Self::new("42702");
    pub const UNDEFINED_COLUMN: Self = Self::new("42703");
    pub const DUPLICATE_DATABASE: Self = Self::new("42P04");
    pub const UNDEFINED_OBJECT: Self = Self::new("42704");
    pub const DUPLICATE_OBJECT: Self = Self::new("42710");
    pub const DUPLICATE_ALIAS: Self = Self::new("42712");
    pub const DUPLICATE_FUNCTION: Self = Self::new("42723");
    pub const AMBIGUOUS_FUNCTION: Self = Self::new("42725");
    pub const GROUPING_ERROR: Self = Self::new("42803");
    pub const DATATYPE_MISMATCH: Self = Self::new("42804");
    pub const WRONG_OBJECT_TYPE: Self = Self::new("42809");
    pub const INVALID_FOREIGN_KEY: Self = Self::new("42830");
    pub const CANNOT_COERCE: Self = Self::new("42846");
    pub const UNDEFINED_FUNCTION: Self = Self::new("42883");
    pub const GENERATED_ALWAYS: Self = Self::new("428C9");
    pub const RESERVED_NAME: Self = Self::new("42939");
    pub const UNDEFINED_TABLE: Self = Self::new("42P01");
    pub const UNDEFINED_PARAMETER: Self = Self::new("42P02");
    pub const DUPLICATE_CURSOR: Self = Self::new("42P03");
    pub const DUPLICATE_PREPARED_STATEMENT: Self = Self::new("42P05");
    pub const DUPLICATE_SCHEMA: Self = Self::new("42P06");
    pub const DUPLICATE_TABLE: Self = Self::new("42P07");
    pub const AMBIGUOUS_PARAMETER: Self = Self::new("42P08");
    pub const AMBIGUOUS_ALIAS: Self = Self::new("42P09");
    pub const INVALID_COLUMN_REFERENCE: Self = Self::new("42P10");
    pub const INVALID_FUNCTION_DEFINITION: Self = Self::new("42P13");
    pub const INVALID_TABLE_DEFINITION: Self = Self::new("42P16");
    pub const INVALID_OBJECT_DEFINITION: Self = Self::new("42P17");
    pub const INDETERMINATE_DATATYPE: Self = Self::new("42P18");
    pub const INVALID_RECURSION: Self = Self::new("42P19");
    pub const WINDOWING_ERROR: Self = Self::new("42P20");
    pub const DISK_FULL: Self = Self::new("53100");
    pub const OUT_OF_MEMORY: Self = Self::new("53200");
    pub const TOO_MANY_CONNECTIONS: Self = Self::new("53300");
    pub const PROGRAM_LIMIT_EXCEEDED: Self = Self::new("54000");
    pub const STATEMENT_TOO_COMPLEX: Self = Self::new("54001");
    pub const TOO_MANY_COLUMNS: Self = Self::new("54011");
    pub const TOO_MANY_ARGUMENTS: Self = Self::new("54023");
    pub const OBJECT_NOT_IN_PREREQUISITE_STATE: Self = Self::new("55000");
    pub const OBJECT_IN_USE: Self = Self::new("55006");
    pub const CANT_CHANGE_RUNTIME_PARAM: Self = Self::new("55P02");
    pub const LOCK_NOT_AVAILABLE: Self = Self::new("55P03");
    pub const QUERY_CANCELED: Self = Self::new("57014");
    pub const ADMIN_SHUTDOWN: Self = Self::new("57P01");
    pub const CANNOT_CONNECT_NOW: Self = Self::new("57P03");
    pub const IDLE_SESSION_TIMEOUT: Self = Self::new("57P05");
    pub const IO_ERROR: Self = Self::new("58030");
    pub const SNAPSHOT_TOO_OLD: Self = Self::new("72000");
    pub const RAISE_EXCEPTION: Self = Self::new("P0001");
    pub const INTERNAL_ERROR: Self = Self::new("XX000");
    pub const DATA_CORRUPTED: Self = Self::new("XX001");
}
