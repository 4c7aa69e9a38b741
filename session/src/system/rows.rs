//! Rows of system relations, which name only the columns that they have something to say in.

use foldhash::HashMap;
use freshet_engine::Index;
use freshet_sql::catalog::{INFORMATION_SCHEMA, Relation};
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

/// The columns of a row that have another name in the list, under that name.
pub fn renamed(row: Row, names: &[(&str, &'static str)]) -> Row {
    let rename = |(column, value)| Some((names.iter().find(|(old, _)| *old == column)?.1, value));
    row.into_iter().filter_map(rename).collect()
}

/// A column that a row does not name is false, no letter, or else NULL. In a catalog, as opposed to a
/// view, such a number is zero. Of two values for a column, the first counts.
pub fn encode(relation: &Relation, rows: Vec<Row>) -> Index {
    let is_standard = relation.schema == INFORMATION_SCHEMA;
    let has_zeros = !super::VIEWS.contains(&relation.oid) && !is_standard;
    let blank = |ty: &Type| match ty {
        Type::Bool => Value::Bool(false),
        Type::Int2 | Type::Int4 | Type::Int8 | Type::Oid if has_zeros => Value::Int(0),
        Type::System(SystemType::Letter) => "".datum(),
        Type::System(SystemType::RegProc) => "-".datum(),
        _ => Value::Null,
    };
    let blanks: Vec<Value> =
        relation.attributes.iter().map(|attribute| blank(&attribute.ty)).collect();
    let positions: HashMap<&str, usize> =
        relation.visible().map(|(position, attribute)| (&*attribute.name, position)).collect();
    let mut run = RunBuilder::new(0);
    for (number, row) in (0_u32..).zip(rows) {
        let mut values: Vec<&Value> = blanks.iter().collect();
        for (name, value) in row.iter().rev() {
            values[positions[name]] = value;
        }
        let mut cells = Vec::new();
        for (attribute, value) in relation.attributes.iter().zip(values) {
            freshet_types::row::write_value(value, &attribute.ty, &mut cells);
        }
        run.push(&number.to_be_bytes(), &cells, 1);
    }
    run.finish().into()
}
