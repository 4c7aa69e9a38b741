//! Reads one side of a join for just the keys that the other side has.

use std::sync::Arc;

use arrow::array::Array;
use freshet_expr::Expr;
use freshet_types::{Batch, Result, Type};

use super::{Ahead, Join};
use crate::access::{Access, Paths, Span};
use crate::keys::{self, KeyColumn};
use crate::node::{Asked, Request};
use crate::operators::shared::Keyed;

/// How many rows can be scanned for the cost of one seek.
pub(super) const ROWS_PER_SEEK: usize = 16;

/// An index of a scan within the side.
pub struct Seek {
    pub index: usize,
    pub name: Option<String>,
    /// The leading parts of the index's key, as positions in `Join::keys`.
    pub key: Vec<KeyColumn>,
    /// The scan that the seek would spare. Without one, the side is [`Keyed`], and seeking always pays.
    pub scan: Option<Arc<Paths>>,
}

impl Seek {
    /// Seeking pays for up to this many rows of the other side.
    pub(super) fn max_rows(&self, request: &Request) -> usize {
        self.scan.as_ref().map_or(usize::MAX, |scan| scan.entries(request) / ROWS_PER_SEEK)
    }
}

impl Join {
    /// Where the index of `side` holds the keys of `other`.
    pub(super) fn matches(
        &self,
        seek: &Seek,
        side: usize,
        other: &Ahead,
        request: &Request,
    ) -> Result<Asked> {
        let exprs = || self.keys.iter().map(|key| &key.sides[1 - side]);
        let (types, context): (Vec<Type>, _) =
            (exprs().map(Expr::ty).collect(), request.execution.context());
        let mut spans = Vec::with_capacity(other.rows);
        for batch in other.batches.iter().flatten() {
            let values = Batch::new(keys::evaluate(exprs(), batch, &context)?, batch.rows);
            let can_match = |row: &usize| {
                let mut keys = self.keys.iter().zip(&values.columns);
                keys.all(|(key, values)| key.null_matches || values.is_valid(*row))
            };
            let prefixes = keys::encode(&values, &types, &seek.key);
            spans.extend(
                (0..batch.rows).filter(can_match).map(|row| Span::prefix(prefixes.get(row))),
            );
        }
        spans.sort_unstable();
        spans.dedup();
        let scan = seek.scan.as_ref().map_or(Keyed::SCAN, |scan| scan.slot);
        Ok(Asked { scan, access: Access::new(seek.index, spans, seek.key.len()) })
    }

    /// How many entries a seek of this side would read.
    pub(super) fn entries(&self, side: usize, asked: &Asked, request: &Request) -> usize {
        let scan = self.seeks[side].as_ref().and_then(|seek| seek.scan.as_ref());
        scan.map_or(0, |scan| asked.access.entries(&scan.relation, &request.execution.snapshot))
    }
}
