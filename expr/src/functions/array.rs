//! Arrays, which have one dimension and count from 1. Elements are compared by their keys.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array};
use arrow::compute::take;
use freshet_types::interrupt::interruptible;
use freshet_types::{Error, Result, Rows, SqlState, Type, Value, text};
use hashbrown::HashSet;

use super::general::{incomparable, require_comparable};
use super::string::within_limit;
use crate::evaluate::compare::{keys, value_keys};
use crate::table::{Call, Row, Table};

const MAX_ELEMENTS: usize = 1 << 23;

pub(super) fn register(table: &mut Table) {
    measure(table);
    build(table);
    search(table);
    table
        .batch("array_subscript(anyarray, int4) -> anyelement", subscript)
        .for_row(subscript_row)
        .infallible();
    table
        .rows("array_slice(anyarray, int4, int4) -> anyarray", |row| {
            Ok(slice(row, row.int(1), row.int(2)))
        })
        .infallible();
    table.rows("trim_array(anyarray, int4) -> anyarray", |row| match (length(row), row.int(1)) {
        (length, count) if (0..=length).contains(&count) => Ok(slice(row, 1, length - count)),
        (length, _) => {
            Err(bad_subscript(format!("number of elements to trim must be between 0 and {length}")))
        }
    });
    table.text("array_to_string(anyarray, text) -> text", join).zoned().prints();
    table
        .rows("array_to_string(anyarray, text, text) -> text", |row| {
            let mut joined = String::new();
            if row.is_null(0) || row.is_null(1) {
                return Ok(Value::Null);
            }
            join(row, &mut joined).map(|()| Value::Text(joined))
        })
        .takes_nulls()
        .zoned()
        .prints();
    table
        .set("unnest(anyarray) -> anyelement", |row| Ok(Box::new(row.list(0).into_iter().map(Ok))));
    table.set("freshet_distinct_elements(anyarray) -> anyelement", |row| {
        let elements = row.list(0);
        let (keys, mut seen) = (value_keys(&elements, element_type(row)), HashSet::new());
        let firsts = elements.into_iter().zip(keys.iter()).filter(|(_, key)| seen.insert(*key));
        Ok(Box::new(firsts.map(|(element, _)| Ok(element)).collect::<Vec<_>>().into_iter()))
    });
    for parameters in ["anyarray, int4", "anyarray, int4, bool"] {
        table.set(&format!("generate_subscripts({parameters}) -> int4"), |row| {
            let last = if row.int(1) == 1 { length(row) } else { 0 };
            let subscripts = (1..=last).map(|subscript| Ok(Value::Int(subscript)));
            Ok(match row.optional(2, Row::bool) {
                Some(true) => Box::new(subscripts.rev()),
                _ => Box::new(subscripts),
            })
        });
    }
}

fn measure(table: &mut Table) {
    table.rows("cardinality(anyarray) -> int4", |row| Ok(Value::Int(length(row)))).infallible();
    // An empty array has no dimensions.
    let mut of_dimension = |declaration: &str, measure: fn(i64) -> Value| {
        let kernel = move |row: Row| match (length(row), row.optional(1, Row::int)) {
            (length @ 1.., None | Some(1)) => Ok(measure(length)),
            _ => Ok(Value::Null),
        };
        table.rows(declaration, kernel).infallible();
    };
    of_dimension("array_length(anyarray, int4) -> int4", Value::Int);
    of_dimension("array_upper(anyarray, int4) -> int4", Value::Int);
    of_dimension("array_lower(anyarray, int4) -> int4", |_| Value::Int(1));
    of_dimension("array_ndims(anyarray) -> int4", |_| Value::Int(1));
    of_dimension("array_dims(anyarray) -> text", |length| Value::Text(format!("[1:{length}]")));
}

fn build(table: &mut Table) {
    let mut add = |name: &str, parameters: &str, function: fn(Row) -> Option<[Vec<Value>; 2]>| {
        for name in [name, "||"] {
            let kernel = move |row: Row| {
                let Some([mut elements, more]) = function(row) else { return Ok(Value::Null) };
                within_element_limit(elements.len() + more.len())?;
                elements.extend(more);
                Ok(Value::List(elements))
            };
            table
                .rows(&format!("{name}({parameters}) -> anycompatiblearray"), kernel)
                .takes_nulls();
        }
    };
    fn listed(row: Row, argument: usize) -> Vec<Value> {
        row.optional(argument, Row::list).unwrap_or_default()
    }
    add("array_append", "anycompatiblearray, anycompatible", |row| {
        Some([listed(row, 0), vec![row.value(1)]])
    });
    add("array_prepend", "anycompatible, anycompatiblearray", |row| {
        Some([vec![row.value(0)], listed(row, 1)])
    });
    add("array_cat", "anycompatiblearray, anycompatiblearray", |row| {
        (!row.is_null(0) || !row.is_null(1)).then(|| [listed(row, 0), listed(row, 1)])
    });
    table.rows("array_fill(anyelement, int4[]) -> anyarray", fill).takes_nulls();
}

fn search(table: &mut Table) {
    table
        .batch("@>(anyarray, anyarray) -> bool", |call| overlap(call, 0, true))
        .fails_if(incomparable);
    table
        .batch("<@(anyarray, anyarray) -> bool", |call| overlap(call, 1, true))
        .fails_if(incomparable);
    table
        .batch("&&(anyarray, anyarray) -> bool", |call| overlap(call, 1, false))
        .fails_if(incomparable);

    // Each of these is given, for each element, whether it is not distinct from the second argument.
    let mut add =
        |name: &str, rest: &str, function: fn(Row, Vec<(Value, bool)>) -> Result<Value>| {
            let kernel = move |row: Row| {
                let Some(elements) = row.optional(0, Row::list) else { return Ok(Value::Null) };
                require_comparable(row.ty(1))?;
                let (sought, keys) =
                    (value_keys(&[row.value(1)], row.ty(1)), value_keys(&elements, row.ty(1)));
                function(
                    row,
                    elements.into_iter().zip(keys.iter().map(|key| key == sought.get(0))).collect(),
                )
            };
            table
                .rows(&format!("{name}(anycompatiblearray, anycompatible{rest}"), kernel)
                .takes_nulls();
        };
    fn positions(elements: Vec<(Value, bool)>) -> impl Iterator<Item = i64> {
        (1..).zip(elements).filter_map(|(position, (_, matches))| matches.then_some(position))
    }
    add("array_position", ") -> int4", |_, elements| {
        Ok(positions(elements).next().map_or(Value::Null, Value::Int))
    });
    add("array_position", ", int4) -> int4", |row, elements| match row.optional(2, Row::int) {
        Some(start) => Ok(positions(elements)
            .find(|position| *position >= start)
            .map_or(Value::Null, Value::Int)),
        None => {
            Err(Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, "initial position must not be null"))
        }
    });
    add("array_positions", ") -> int4[]", |_, elements| {
        Ok(Value::List(positions(elements).map(Value::Int).collect()))
    });
    add("array_remove", ") -> anycompatiblearray", |_, elements| {
        Ok(Value::List(
            elements
                .into_iter()
                .filter_map(|(value, matches)| (!matches).then_some(value))
                .collect(),
        ))
    });
    add("array_replace", ", anycompatible) -> anycompatiblearray", |row, elements| {
        let replaced = |(value, matches)| if matches { row.value(2) } else { value };
        Ok(Value::List(elements.into_iter().map(replaced).collect()))
    });
}

/// The array that holds an argument's elements, and where they are in it.
fn elements<'a>(row: Row<'a>, argument: usize) -> (&'a ArrayRef, Range<usize>) {
    let (array, at) = row.cell(argument);
    let lists = array.as_list::<i64>();
    (lists.values(), lists.value_offsets()[at] as usize..lists.value_offsets()[at + 1] as usize)
}

fn element_type<'a>(row: Row<'a>) -> &'a Type {
    row.ty(0).element().expect("the first argument is an array")
}

fn length(row: Row) -> i64 {
    elements(row, 0).1.len() as i64
}

fn subscript(call: &Call) -> Result<ArrayRef> {
    let position = |row: Row| {
        let skipped = usize::try_from(row.int(1) - 1).ok()?;
        elements(row, 0).1.nth(skipped).map(|position| position as u64)
    };
    let positions: UInt64Array = call.live_rows().map(|row| row.and_then(position)).collect();
    Ok(take(elements(call.row(0), 0).0, &positions, None)?)
}

fn subscript_row(row: Row) -> Result<Value> {
    let skipped = usize::try_from(row.int(1) - 1).ok();
    let element = skipped.and_then(|skipped| row.datum(0).items(row.ty(0)).nth(skipped));
    Ok(element.map_or(Value::Null, |(element, ty)| element.to_value(ty)))
}

fn slice(row: Row, first: i64, last: i64) -> Value {
    let (values, range) = elements(row, 0);
    let range = range.take(last.max(0) as usize).skip(first.max(1) as usize - 1);
    Value::List(range.map(|position| Value::get(values, position)).collect())
}

/// Whether `all` elements of the other argument, or any, are in the argument `container`.
fn overlap(call: &Call, container: usize, all: bool) -> Result<ArrayRef> {
    let ty = element_type(call.row(0));
    require_comparable(ty)?;
    let keys_of = |row: Row, argument| {
        let (values, range) = elements(row, argument);
        let values = values.slice(range.start, range.len());
        (keys(&values, ty), values)
    };
    let fixed = call.scalar(container).map(|_| keys_of(call.row(0), container).0);
    let fixed: Option<HashSet<_>> = fixed.as_ref().map(|keys| interruptible(keys.iter()).collect());
    call.map(&mut |row| {
        let (sought, values) = keys_of(row, 1 - container);
        let test = |held: &HashSet<&[u8]>| {
            let is_held = |at| values.is_valid(at) && held.contains(sought.get(at));
            let mut positions = interruptible(0..values.len());
            if all { positions.all(is_held) } else { positions.any(is_held) }
        };
        let own = |held: Rows| test(&interruptible(held.iter()).collect());
        Ok(Value::Bool(fixed.as_ref().map_or_else(|| own(keys_of(row, container).0), test)))
    })
}

fn join(row: Row, out: &mut String) -> Result<()> {
    let (values, range) = elements(row, 0);
    let (mut joined, mut separator) = (Vec::new(), "");
    let null = row.optional(2, Row::text);
    for position in range.filter(|&position| values.is_valid(position) || null.is_some()) {
        joined.extend(std::mem::replace(&mut separator, row.text(1)).bytes());
        match null {
            Some(null) if values.is_null(position) => joined.extend(null.bytes()),
            _ => text::write(values, position, element_type(row), row.notation(), &mut joined),
        }
        within_limit(joined.len())?;
    }
    out.push_str(text::from_utf8(&joined)?);
    Ok(())
}

fn fill(row: Row) -> Result<Value> {
    let null =
        |what| Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, format!("{what} cannot be null"));
    let count = match row.optional(1, Row::list).as_deref() {
        None => return Err(null("dimension array or low bound array")),
        Some([]) => 0,
        Some([Value::Int(count)]) => usize::try_from(*count).unwrap_or(usize::MAX),
        Some([_]) => return Err(null("dimension values")),
        Some(_) => return Err(Error::unsupported("a multidimensional array")),
    };
    within_element_limit(count)?;
    let value = row.value(0);
    within_limit(
        count * value.as_text().map(str::len).or(value.as_bytes().map(<[u8]>::len)).unwrap_or(0),
    )?;
    Ok(Value::List(vec![value; count]))
}

fn within_element_limit(elements: usize) -> Result<()> {
    if elements <= MAX_ELEMENTS {
        return Ok(());
    }
    let message = format!("array size exceeds the maximum allowed ({MAX_ELEMENTS})");
    Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message))
}

fn bad_subscript(message: String) -> Error {
    Error::new(SqlState::ARRAY_SUBSCRIPT_ERROR, message)
}
