//! A foreign key with its two tables, and its keys in the types that both sides share.

use std::sync::Arc;

use arrow::array::Array;
use freshet_database::transaction::naming;
use freshet_expr::Environment;
use freshet_sql::Catalog;
use freshet_sql::catalog::{Constraint, ForeignKey, Oid, Relation, RelationIndex};
use freshet_types::{Batch, CastContext, Error, Result, Rows, SqlState, Type, cast, key};

/// A foreign key between two locked tables.
pub struct Reference {
    pub child: Arc<Relation>,
    pub parent: Arc<Relation>,
    pub constraint: Constraint,
    pub key: ForeignKey,
}

impl Reference {
    pub fn find(catalog: &Catalog, child: Oid, constraint: Oid) -> Option<Reference> {
        let child = catalog.get_relation(child)?.clone();
        let constraint = child.constraints.iter().find(|other| other.oid == constraint)?.clone();
        let key = constraint.foreign_key()?.clone();
        Some(Reference {
            parent: catalog.get_relation(key.parent)?.clone(),
            child,
            constraint,
            key,
        })
    }

    pub fn index(&self) -> &RelationIndex {
        self.parent.key_on(&self.key.referenced).expect("a foreign key keeps its index")
    }

    /// The types in which the two sides are compared.
    pub fn types(&self) -> Vec<Type> {
        let pairs = self.key.columns.iter().zip(&self.key.referenced);
        let pairs = pairs.map(|(own, other)| {
            (
                self.child.attributes[*own].ty.unmodified(),
                self.parent.attributes[*other].ty.unmodified(),
            )
        });
        pairs.map(|(own, other)| if own == other { other } else { other.widest() }).collect()
    }

    pub fn keys(&self, rows: &Batch, of_parent: bool, environment: &Environment) -> Result<Batch> {
        let (table, positions) = if of_parent {
            (&self.parent, &self.key.referenced)
        } else {
            (&self.child, &self.key.columns)
        };
        let types: Vec<Type> =
            positions.iter().map(|at| table.attributes[*at].ty.clone()).collect();
        converted(&rows.project(positions), &types, &self.types(), environment)
    }

    /// As the parent's index has them.
    pub fn encode(&self, keys: &Batch) -> Rows {
        let types = self.types();
        let parts = self.index().key.iter().map(|(position, order)| {
            let at = self
                .key
                .referenced
                .iter()
                .position(|other| other == position)
                .expect("the same columns");
            (&keys.columns[at], &types[at], *order)
        });
        key::encode(&parts.collect::<Vec<_>>(), keys.rows)
    }

    pub fn violation(&self, is_lost: bool, detail: String) -> Error {
        let (child, parent, name) = (&self.child.name, &self.parent.name, &self.constraint.name);
        let message = match is_lost {
            true => format!(
                "update or delete on table \"{parent}\" violates foreign key constraint \"{name}\" on table \"{child}\""
            ),
            false => format!(
                "insert or update on table \"{child}\" violates foreign key constraint \"{name}\""
            ),
        };
        naming(
            Error::new(SqlState::FOREIGN_KEY_VIOLATION, message).with_detail(detail),
            &self.child,
            name,
        )
    }
}

/// Row by row, whether a key has no NULL and is encoded otherwise than its counterpart.
pub fn changed(
    keys: &Batch,
    counterparts: Option<&Batch>,
    encode: impl Fn(&Batch) -> Rows,
) -> Vec<bool> {
    let pair = counterparts.map(|others| (encode(keys), encode(others)));
    let differs = |row| pair.as_ref().is_none_or(|(own, others)| own.get(row) != others.get(row));
    let is_whole = |row| keys.columns.iter().all(|column| column.is_valid(row));
    (0..keys.rows).map(|row| is_whole(row) && differs(row)).collect()
}

pub fn converted(
    keys: &Batch,
    from: &[Type],
    to: &[Type],
    environment: &Environment,
) -> Result<Batch> {
    let columns = keys.columns.iter().zip(from.iter().zip(to));
    let columns = columns.map(|(column, (from, to))| {
        cast::cast(column, from, to, CastContext::Assignment, &environment.zone)
    });
    Ok(Batch::new(columns.collect::<Result<_>>()?, keys.rows))
}
