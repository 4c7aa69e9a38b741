//! PostgreSQL's types on Arrow: their layouts, their text, binary and stored forms, and casts.

mod arena;
mod batch;
pub mod binary;
pub mod cast;
mod codec;
pub mod datetime;
mod datum;
mod error;
pub mod interrupt;
pub mod json;
mod layout;
pub mod numeric;
mod sql_state;
pub mod style;
mod system_type;
pub mod text;
mod ty;
mod value;
pub mod vector;

pub use arena::Arena;
pub use batch::Batch;
pub use cast::CastContext;
pub use codec::{Rows, key, row};
pub use datetime::{Interval, TimeZone};
pub use datum::Datum;
pub use error::{Error, Result};
pub use json::Json;
pub use layout::{BytesArray, TextArray, list_array, record_array};
pub use numeric::{Numeric, NumericBuilder};
pub use sql_state::SqlState;
pub use style::{Notation, Style};
pub use system_type::SystemType;
pub use ty::{Category, EnumType, Field, NumericModifier, Type};
pub use value::Value;
