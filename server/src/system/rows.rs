//! Rows of system relations, which name only the columns that they have something to say in.

use freshet_engine::Index;
use freshet_sql::catalog::Relation;
use freshet_storage::RunBuilder;
use freshet_types::{Interval, SystemType, Type, Value};

pub type Row = Vec<(&'static str, Value)>;

macro_rules! row {
    ($($column:ident: $value:expr),* $(,)?) => {
        vec![$((stringify!($column), $crate::system::rows::Datum::datum($value))),*]
    };
}
pub(super) use row;

pub trait Datum {
    fn datum(self) -> Value;
}

macro_rules! data {
    ($variant:ident: $($ty:ty),*) => {
        $(impl Datum for $ty {
            fn datum(self) -> Value {
                Value::$variant(self.into())
            }
        })*
    };
}
data!(Int: i16, i32, i64, u32);
data!(Text: &str, String, char);
data!(Bool: bool);
data!(Float: f64);
data!(Interval: Interval);

impl<T: Datum> Datum for Option<T> {
    fn datum(self) -> Value {
        self.map_or(Value::Null, Datum::datum)
    }
}

impl<T: Datum> Datum for Vec<T> {
    fn datum(self) -> Value {
        Value::List(self.into_iter().map(Datum::datum).collect())
    }
}

/// A column that a row does not name is false, zero, no letter, or else NULL.
pub fn encode(relation: &Relation, rows: Vec<Row>) -> Index {
    let blank = |ty: &Type| match ty {
        Type::Bool => Value::Bool(false),
        Type::Int2 | Type::Int4 | Type::Int8 | Type::Oid => Value::Int(0),
        Type::System(SystemType::Letter) => "".datum(),
        Type::System(SystemType::RegProc) => "-".datum(),
        _ => Value::Null,
    };
    let blanks: Vec<Value> =
        relation.attributes.iter().map(|attribute| blank(&attribute.ty)).collect();
    let mut run = RunBuilder::new(0);
    for (number, row) in (0_u32..).zip(rows) {
        debug_assert!(row.iter().all(|(name, _)| relation.position(name).is_some()));
        let mut cells = Vec::new();
        for (attribute, blank) in relation.attributes.iter().zip(&blanks) {
            let value = row
                .iter()
                .find(|(name, _)| *name == attribute.name)
                .map_or(blank, |(_, value)| value);
            freshet_types::row::write_value(value, &attribute.ty, &mut cells);
        }
        run.push(&number.to_be_bytes(), &cells, 1);
    }
    run.finish().into()
}
