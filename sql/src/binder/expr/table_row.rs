//! Expressions over one row of a table, such as defaults and checks.

use freshet_expr::Expr;
use freshet_types::Result;

use super::CallZone;
use crate::binder::Binder;
use crate::binder::scope::{Clause, Item};
use crate::catalog::Relation;
use crate::parser::ast;
use crate::plan::Column;

/// The clause of a column's default.
pub const DEFAULTS: &str = "DEFAULT expressions";

impl<'a> Binder<'a> {
    /// Binds an expression whose columns are the positions of a table's attributes.
    pub(crate) fn over_row(
        &mut self,
        table: &Relation,
        clause: &'static str,
        expr: &'a ast::Expr,
    ) -> Result<Expr> {
        let columns =
            table.visible().map(|(at, a)| (a.name.clone(), Column::new(at, a.ty.clone())));
        self.mentions.clear();
        self.recording.printed_types.clear();
        let fixed = (clause != DEFAULTS).then(|| self.context.zone.clone());
        self.recording.call_zone = CallZone { fixed, has_mattered: false };
        self.collated = table.visible().filter_map(|(at, a)| Some((at, a.collation?))).collect();
        self.within(|binder| {
            let item = Item::new(Some(&table.name), columns.collect());
            binder.level().items.push(Item { schema: Some(table.schema), ..item });
            binder.level().is_row = true;
            binder.expr_in(Clause { subqueries: false, ..Clause::plain(clause) }, expr)
        })
    }

    pub(in crate::binder) fn is_over_row(&self) -> bool {
        self.is_called_from_row || self.levels.iter().any(|level| level.is_row)
    }
}
