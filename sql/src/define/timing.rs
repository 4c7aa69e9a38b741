//! What a table says about time: `WATERMARK FOR`, `RESET WATERMARK`, and the options `ttl`, `ttl_column` and `append_only`.

use freshet_expr::Expr;
use freshet_types::key::Order;
use freshet_types::{Error, Result, SqlState, TimeZone, Type, text};

use super::{Definer, set_options};
use crate::binder::fixed_length;
use crate::binder::names::attribute;
use crate::binder::{Locate, fail};
use crate::catalog::{Horizon, Relation, RelationIndex};
use crate::parser::ast::{self, Ident, Setting};
use crate::statement::{Definition, TableChange, WatermarkReset};

impl<'a> Definer<'a> {
    pub(super) fn add_watermark(
        &mut self,
        table: &mut Relation,
        column: &Ident,
        value: &'a ast::Expr,
    ) -> Result<()> {
        if table.timing.watermark.is_some() {
            return fail(SqlState::INVALID_TABLE_DEFINITION, "a table can have only one watermark")
                .at(column.at);
        }
        let column = time_column(table, column)?;
        let is_own = |expr: &Expr| match expr {
            Expr::Cast { operand, .. } => matches!(**operand, Expr::Column(at, _) if at == column),
            _ => matches!(expr, Expr::Column(at, _) if *at == column),
        };
        let micros = match self.binder.over_row(table, "WATERMARK", value)? {
            own if is_own(&own) => 0,
            Expr::Call { function, arguments, .. }
                if function.name() == "-"
                    && is_own(&arguments[0])
                    && arguments[1].ty() == Type::Interval =>
            {
                fixed_length(&arguments[1], &self.binder.context).at(value.at)?
            }
            _ => {
                return Err(Error::unsupported(
                    "a watermark other than its column less an interval",
                )
                .with_position(value.at));
            }
        };
        table.timing.watermark = Some(Horizon { column, micros });
        let own_keys = table.constraints.iter().filter_map(|constraint| constraint.foreign_key());
        match own_keys.clone().any(|key| key.parent == table.oid)
            || self.catalog.references_to(table.oid).next().is_some()
        {
            true => Err(referenced_watermark()),
            false => Ok(()),
        }
    }

    pub(super) fn reset_watermark(
        &mut self,
        mut table: Relation,
        to: Option<&str>,
    ) -> Result<Definition> {
        let Some(Horizon { column, .. }) = table.timing.watermark else {
            let message = format!("\"{}\" has no watermark", table.name);
            return fail(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message);
        };
        let to =
            to.map(|to| text::parse(to, &table.attributes[column].ty, self.binder.context.zone));
        let to = to.transpose()?.and_then(|to| to.as_int());
        table.timing.reset = Some(self.oid());
        let mut change = TableChange::new(table);
        (change.reset, change.replans) = (Some(WatermarkReset { to }), true);
        self.finish_table(change)
    }

    /// Any option of a table, whose columns and own index must be there already.
    pub(super) fn set_table_options(
        &mut self,
        change: &mut TableChange,
        options: &[Setting],
        is_reset: bool,
    ) -> Result<()> {
        let table = &mut change.table;
        let before = table.timing;
        let (mut column, mut micros) = before.ttl.map(|ttl| (ttl.column, ttl.micros)).unzip();
        for option @ Setting { name, value, .. } in options {
            let (given, zone) = (value.as_deref().filter(|_| !is_reset), &TimeZone::utc());
            match name.text.as_str() {
                "append_only" => {
                    let flag =
                        text::parse(given.unwrap_or("true"), &Type::Bool, zone).at(name.at)?;
                    table.timing.append_only = !is_reset && flag.as_bool() == Some(true);
                }
                "ttl" | "ttl_column" if is_reset => (column, micros) = (None, None),
                "ttl" => {
                    let length =
                        text::parse(given.unwrap_or_default(), &Type::Interval, zone).at(name.at)?;
                    micros = Some(
                        fixed_length(&Expr::Literal(length, Type::Interval), &self.binder.context)
                            .at(name.at)?,
                    );
                }
                "ttl_column" => {
                    column = Some(time_column(
                        table,
                        &Ident { text: given.unwrap_or_default().into(), at: name.at },
                    )?)
                }
                _ => set_options(table, std::slice::from_ref(option), is_reset)?,
            }
        }
        if column.is_some() != micros.is_some() {
            return fail(
                SqlState::INVALID_PARAMETER_VALUE,
                "ttl and ttl_column must be given together",
            );
        }
        table.timing.ttl = column.zip(micros).map(|(column, micros)| Horizon { column, micros });
        if column != before.ttl.map(|ttl| ttl.column) {
            // Expiry finds its rows through an index of its own, which has no name.
            let own = table.indexes[0].oid;
            table.indexes.retain(|index| index.name.is_some() || index.oid == own);
            table.indexes.extend(
                column.map(|column| RelationIndex::new(self.oid(), vec![(column, Order::ASC)])),
            );
        }
        change.replans |= table.timing != before;
        Ok(())
    }
}

/// A late row is set aside when its transaction commits, which is after keys have been checked.
pub fn referenced_watermark() -> Error {
    Error::unsupported("a foreign key to a table with a watermark")
}

fn time_column(table: &Relation, name: &Ident) -> Result<usize> {
    let position = attribute(table, name)?;
    match &table.attributes[position].ty {
        Type::Timestamp(_) | Type::TimestampTz(_) => Ok(position),
        ty => fail(
            SqlState::DATATYPE_MISMATCH,
            format!("column \"{}\" must be a timestamp, not {ty}", name.text),
        )
        .at(name.at),
    }
}
