//! The one error type: a SQLSTATE and the fields that PostgreSQL sends with it.

use std::{fmt, io};

use arrow::error::ArrowError;
use serde::{Deserialize, Serialize};

use crate::SqlState;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Boxed, so that a `Result` is hardly larger than its value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Error(Box<Report>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Report {
    code: SqlState,
    message: String,
    detail: Option<String>,
    hint: Option<String>,
    context: Option<String>,
    position: Option<usize>,
    /// The protocol's letter for each further field, and its text.
    fields: Vec<(char, String)>,
}

impl Error {
    #[cold]
    pub fn new(code: SqlState, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Report {
            code,
            message,
            detail: None,
            hint: None,
            context: None,
            position: None,
            fields: Vec::new(),
        }))
    }

    pub fn unsupported(what: impl fmt::Display) -> Self {
        Self::new(SqlState::FEATURE_NOT_SUPPORTED, format!("{what} is not supported"))
    }

    /// A broken invariant, which no input should be able to cause.
    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(SqlState::INTERNAL_ERROR, message.to_string())
    }

    pub fn division_by_zero() -> Self {
        Self::new(SqlState::DIVISION_BY_ZERO, "division by zero")
    }

    /// A number that does not fit its type, as in "integer out of range".
    pub fn out_of_range(ty: impl fmt::Display) -> Self {
        Self::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, format!("{ty} out of range"))
    }

    /// A finite computation on floats that ends at infinity.
    pub fn float_overflow() -> Self {
        Self::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "value out of range: overflow")
    }

    /// A result that is too small for a float, and is not zero.
    pub fn float_underflow() -> Self {
        Self::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "value out of range: underflow")
    }

    pub fn with_detail(mut self, detail: impl Into<String>) -> Self {
        self.0.detail = Some(detail.into());
        self
    }

    pub fn without_detail(mut self) -> Self {
        self.0.detail = None;
        self
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    pub fn with_context(mut self, context: impl Into<String>) -> Self {
        self.0.context = Some(context.into());
        self
    }

    /// Adds a field by its letter in the protocol: `t` the table, `n` the constraint, and so on.
    pub fn with_field(mut self, letter: char, text: impl Into<String>) -> Self {
        self.0.fields.push((letter, text.into()));
        self
    }

    pub fn fields(&self) -> &[(char, String)] {
        &self.0.fields
    }

    /// Points at a character of the statement, counted from 1.
    pub fn with_position(mut self, position: usize) -> Self {
        self.0.position = Some(position);
        self
    }

    /// For a failure deep in code that has no way to report one. Whoever catches panics finds it.
    pub fn unwind(self) -> ! {
        std::panic::resume_unwind(Box::new(self))
    }

    pub fn code(&self) -> SqlState {
        self.0.code
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn detail(&self) -> Option<&str> {
        self.0.detail.as_deref()
    }

    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    pub fn context(&self) -> Option<&str> {
        self.0.context.as_deref()
    }

    pub fn position(&self) -> Option<usize> {
        self.0.position
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::DivideByZero => Self::division_by_zero(),
            ArrowError::ExternalError(inner) => match inner.downcast::<Self>() {
                Ok(ours) => *ours,
                Err(other) => Self::internal(other),
            },
            other => Self::internal(other),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let code = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => SqlState::DISK_FULL,
            _ => SqlState::IO_ERROR,
        };
        Self::new(code, error.to_string())
    }
}
