//! pgvector's operators and functions.

use std::sync::Arc;

use arrow::array::Float64Array;
use freshet_types::vector::{self, Metric};
use freshet_types::{Error, Result, Type, Value};

use crate::Expr;
use crate::table::{Row, Table};

pub(super) fn register(table: &mut Table) {
    let names = ["l2_distance", "cosine_distance", "vector_negative_inner_product", "l1_distance"];
    for ((metric, operator, _), name) in Metric::ALL.into_iter().zip(names) {
        for name in [operator, name] {
            let declaration = format!("{name}(vector, vector) -> float8");
            let entry = table.batch(&declaration, move |call| {
                let distance = |row: Row| metric.distance(row.bytes(0), row.bytes(1));
                let distances = call.live_rows().map(|row| row.map(distance).transpose());
                Ok(Arc::new(distances.collect::<Result<Float64Array>>()?))
            });
            entry
                .for_row(move |row| metric.distance(row.bytes(0), row.bytes(1)).map(Value::Float))
                .fails_if(may_differ);
        }
    }
    let product = |row: Row| Metric::InnerProduct.distance(row.bytes(0), row.bytes(1));
    table
        .rows("inner_product(vector, vector) -> float8", move |row| {
            Ok(Value::Float(-product(row)?))
        })
        .fails_if(may_differ);

    let operations: [fn(f32, f32) -> f32; 3] = [|a, b| a + b, |a, b| a - b, |a, b| a * b];
    for (symbol, operation) in ["+", "-", "*"].into_iter().zip(operations) {
        table.rows(&format!("{symbol}(vector, vector) -> vector"), move |row| {
            vector::check_alike(row.bytes(0), row.bytes(1))?;
            let pairs = vector::elements(row.bytes(0)).zip(vector::elements(row.bytes(1)));
            made_of(pairs.map(|(a, b)| operation(a, b))).map_err(|_| Error::float_overflow())
        });
    }
    table.rows("||(vector, vector) -> vector", |row| {
        made_of(vector::elements(row.bytes(0)).chain(vector::elements(row.bytes(1))))
    });
    table
        .rows("vector_dims(vector) -> int4", |row| {
            Ok(Value::Int(vector::dimensions(row.bytes(0)) as i64))
        })
        .infallible();
    table.rows("vector_norm(vector) -> float8", |row| Ok(Value::Float(norm(row)))).infallible();
    table.rows("l2_normalize(vector) -> vector", |row| {
        let norm = Some(norm(row)).filter(|norm| *norm > 0.0).unwrap_or(1.0);
        made_of(vector::elements(row.bytes(0)).map(|element| (f64::from(element) / norm) as f32))
    });
    table.rows("subvector(vector, int4, int4) -> vector", |row| {
        let (first, end) = (row.int(1).max(1), row.int(1) + row.int(2));
        let elements = vector::elements(row.bytes(0)).skip(first as usize - 1);
        made_of(elements.take((end - first).max(0) as usize))
    });
}

fn made_of(elements: impl Iterator<Item = f32>) -> Result<Value> {
    vector::from_elements(elements, None).map(Value::Bytes)
}

fn norm(row: Row) -> f64 {
    vector::elements(row.bytes(0)).map(|element| f64::from(element).powi(2)).sum::<f64>().sqrt()
}

fn may_differ(arguments: &[Expr]) -> bool {
    let ty = arguments[0].ty_ref();
    *ty == Type::Vector(None) || ty != arguments[1].ty_ref()
}

impl Expr {
    /// The metric and the operands, if this is the distance between two vectors.
    pub fn as_distance(&self) -> Option<(Metric, [&Expr; 2])> {
        let Expr::Call { function, arguments, .. } = self else { return None };
        let ([left, right], name) = (arguments.as_array()?, function.name());
        let metric = match name {
            "l2_distance" => Metric::Euclidean,
            "cosine_distance" => Metric::Cosine,
            "l1_distance" => Metric::Taxicab,
            _ => Metric::ALL.iter().find(|(_, operator, _)| *operator == name)?.0,
        };
        matches!(left.ty_ref(), Type::Vector(_)).then_some((metric, [left, right]))
    }
}
