//! Collations. All sort by bytes, but under `"C"` and `"POSIX"` only ASCII letters have a case.
//!
//! A text has the collation of the columns and `COLLATE` clauses that it is computed from.
//! PostgreSQL has rules for which wins where two meet, and fails if none does. Here that is refused.

use freshet_expr::Expr;
use freshet_types::{Error, Result, SqlState, Type, Value};

use super::{Binder, fail};
use crate::catalog::{Attribute, Collation};
use crate::plan::{ColumnId, Query, columns_of};

const LOWER: &str = "abcdefghijklmnopqrstuvwxyz";

/// Those, other than the default, of the operands that have been bound so far.
#[derive(Clone, Copy, Default)]
pub struct Collations {
    first: Option<Collation>,
    is_mixed: bool,
}

impl Collations {
    pub fn add(&mut self, collation: Option<Collation>) {
        self.is_mixed |= self.first.zip(collation).is_some_and(|(first, other)| first != other);
        self.first = self.first.or(collation);
    }

    fn only(self) -> Result<Option<Collation>> {
        match self.is_mixed {
            true => Err(Error::unsupported("mixing the collations \"C\" and \"POSIX\"")),
            false => Ok(self.first),
        }
    }
}

impl Binder<'_> {
    /// Binds a value, and gives its collation.
    pub(super) fn with_collation(
        &mut self,
        bind: impl FnOnce(&mut Self) -> Result<Expr>,
    ) -> Result<(Expr, Option<Collation>)> {
        let outer = std::mem::take(&mut self.collations);
        let bound = bind(self)?;
        let mut own = std::mem::replace(&mut self.collations, outer);
        // A stored definition was accepted when it was written.
        own.is_mixed &= self.frozen.is_none();
        let collation = own.only()?.filter(|_| is_collatable(&bound.ty()));
        Ok((bound, collation))
    }

    /// The one collation of the columns that some values read.
    pub(super) fn common_collation<'e>(
        &self,
        values: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Option<Collation>> {
        let mut all = Collations::default();
        if !self.collated.is_empty() {
            columns_of(values).iter().for_each(|id| all.add(self.collated.get(id).copied()));
        }
        all.is_mixed &= self.frozen.is_none();
        all.only()
    }

    pub(super) fn set_collation(&mut self, column: ColumnId, collation: Option<Collation>) {
        self.collated.extend(collation.map(|collation| (column, collation)));
    }

    /// Gives the attributes of a new relation the collations of its query's columns.
    pub(crate) fn take_collations(&self, attributes: &mut [Attribute], query: &Query) {
        for (attribute, (_, column)) in attributes.iter_mut().zip(&query.output) {
            attribute.collation = self.collated.get(&column.id).copied();
        }
    }

    /// Whether the operands that have just been bound change the case of ASCII letters alone.
    pub(super) fn folds_ascii_only(&self) -> bool {
        self.collations.first.is_some()
    }

    /// `lower` or `upper` of a text, for its ASCII letters.
    pub(super) fn ascii_case(&mut self, text: Expr, is_upper: bool) -> Result<Expr> {
        let mut letters = [LOWER.to_uppercase(), LOWER.to_owned()];
        if is_upper {
            letters.reverse();
        }
        let [from, to] = letters.map(|it| Expr::Literal(Value::Text(it), Type::Text));
        Expr::call("translate", vec![self.argument(text, &Type::Text)?, from, to])
    }
}

fn is_collatable(ty: &Type) -> bool {
    ty.contains(&|ty| ty.is_text() || *ty == Type::Unknown)
}

pub fn check_collatable(ty: &Type) -> Result<()> {
    if !is_collatable(ty) {
        return fail(
            SqlState::DATATYPE_MISMATCH,
            format!("collations are not supported by type {ty}"),
        );
    }
    Ok(())
}
