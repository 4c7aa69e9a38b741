//! `INSERT`, `UPDATE` and `DELETE`.

use std::collections::BTreeMap;

use freshet_expr::Expr;
use freshet_types::{Error, Result, SqlState};

use super::names::{attribute, attributes};
use super::query::check_names;
use super::scope::Clause;
use super::{Binder, Locate, fail};
use crate::catalog::{Attribute, Relation, RelationKind};
use crate::parser::ast::{self, Action, Assignment, Body, ExprKind, Ident, Name};
use crate::plan::{Column, Plan, Query};
use crate::statement::Statement;

impl<'a> Binder<'a> {
    pub(super) fn write(&mut self, write: &'a ast::Write) -> Result<Statement> {
        let table = self.writable(&write.table)?;
        let alias = write.alias.as_ref();
        self.with(write.with.as_ref(), |binder| {
            binder.within(|binder| match &write.action {
                Action::Insert { columns, source } => {
                    binder.insert(table, columns, source.as_deref())
                }
                Action::Update { assignments, from, filter } => {
                    let (plan, old) = binder.affected(table, alias, from, filter.as_ref())?;
                    binder.update(table, plan, old, assignments)
                }
                Action::Delete { using, filter } => {
                    let (plan, old) = binder.affected(table, alias, using, filter.as_ref())?;
                    let plan = once_each(plan, table, &old, using.is_empty());
                    let rows = binder.row_query(plan, old.iter().map(Column::expr).collect());
                    Ok(Statement::Delete { table: table.oid, rows })
                }
            })
        })
    }

    pub(super) fn writable(&mut self, name: &Name) -> Result<&'a Relation> {
        let relation = self.relation(name)?;
        match relation.kind {
            RelationKind::Table => Ok(relation),
            RelationKind::System => fail(
                SqlState::INSUFFICIENT_PRIVILEGE,
                format!("permission denied for table {name}"),
            ),
            RelationKind::View(_) => Err(Error::unsupported(format!("writing to the view {name}"))),
            RelationKind::MaterializedView(_) => fail(
                SqlState::WRONG_OBJECT_TYPE,
                format!("cannot change materialized view \"{}\"", relation.name),
            ),
        }
    }

    fn insert(
        &mut self,
        table: &Relation,
        names: &[Ident],
        source: Option<&'a ast::Query>,
    ) -> Result<Statement> {
        let positions = attributes(table, names)?;
        let check_width = |given: usize| match given {
            _ if given > positions.len() => {
                fail(SqlState::SYNTAX_ERROR, "INSERT has more expressions than target columns")
            }
            _ if given < names.len() => {
                fail(SqlState::SYNTAX_ERROR, "INSERT has more target columns than expressions")
            }
            _ => Ok(()),
        };
        // For each visible attribute, which of the given values it takes.
        let sources: Vec<_> = table
            .visible()
            .map(|(at, attribute)| (positions.iter().position(|p| *p == at), attribute))
            .collect();
        let types = sources.iter().map(|(_, attribute)| attribute.ty.clone()).collect();
        let (plan, columns) = match source {
            None => self.listed(types, vec![sources.iter().map(|(_, a)| default(a)).collect()]),
            Some(query @ ast::Query { body: Body::Values(rows), .. }) if query.is_bare() => {
                self.level().clause = Clause { sets: rows.len() == 1, ..Clause::plain("VALUES") };
                let mut bound = Vec::with_capacity(rows.len());
                for row in rows {
                    if row.len() != rows[0].len() {
                        return fail(
                            SqlState::SYNTAX_ERROR,
                            "VALUES lists must all be the same length",
                        )
                        .at(row[0].at);
                    }
                    check_width(row.len()).at(row[0].at)?;
                    let cells = sources.iter().map(|(source, attribute)| {
                        match source.and_then(|at| row.get(at)) {
                            Some(value) => self.stored(value, attribute),
                            None => Ok(default(attribute)),
                        }
                    });
                    bound.push(cells.collect::<Result<_>>()?);
                }
                self.listed(types, bound)
            }
            Some(query) => {
                let rows = self.rows(query)?;
                check_width(rows.output.len()).at(query.at)?;
                let cells = sources.iter().map(|(source, attribute)| {
                    match source.and_then(|at| rows.output.get(at)) {
                        Some((_, value)) => self.assign(value.clone(), attribute).at(query.at),
                        None => Ok(default(attribute)),
                    }
                });
                let cells: Vec<Expr> = cells.collect::<Result<_>>()?;
                // Rows get their ids in the order asked for.
                let keys = rows.order.iter().map(|key| key.expr.clone());
                let (plan, mut columns) =
                    self.projected(rows.plan, cells.into_iter().chain(keys).collect());
                let mut order = rows.order;
                order
                    .iter_mut()
                    .zip(columns.split_off(sources.len()))
                    .for_each(|(key, column)| key.expr = column.expr());
                return Ok(Statement::Insert {
                    table: table.oid,
                    source: Query { order, ..unlabelled(plan, columns) },
                });
            }
        };
        Ok(Statement::Insert { table: table.oid, source: unlabelled(plan, columns) })
    }

    /// A value for an attribute, which may be `DEFAULT`.
    fn stored(&mut self, value: &'a ast::Expr, attribute: &Attribute) -> Result<Expr> {
        match value.kind {
            ExprKind::Default => Ok(default(attribute)),
            _ => self.expr(value).and_then(|bound| self.assign(bound, attribute)).at(value.at),
        }
    }

    /// The table's rows that pass the filter, beside those of `others` that they pass it with.
    fn affected(
        &mut self,
        table: &Relation,
        alias: Option<&Ident>,
        others: &'a [ast::Source],
        filter: Option<&'a ast::Expr>,
    ) -> Result<(Plan, Vec<Column>)> {
        let (input, mut item) = self.read(table);
        if let Some(alias) = alias {
            (item.name, item.schema) = (Some(alias.text.clone()), None);
        }
        let (old, joined) = (input.plan.columns(), self.from(others)?.plan);
        check_names(&self.level().items, std::slice::from_ref(&item))?;
        self.level().items.insert(0, item);
        let plan = if others.is_empty() { input.plan } else { input.plan.cross_join(joined) };
        let filter = self.predicate(Clause::plain("WHERE"), filter)?;
        Ok((self.filtered(plan, filter), old))
    }

    fn update(
        &mut self,
        table: &Relation,
        plan: Plan,
        old: Vec<Column>,
        assignments: &'a [Assignment],
    ) -> Result<Statement> {
        let is_alone = self.level().items.len() == 1;
        let mut values = self.assignments(table, assignments)?;
        let assigned = values.keys().copied().collect();
        let new = old.iter().enumerate().map(|(at, column)| {
            values.remove(&at).unwrap_or_else(|| match table.attributes[at].dropped {
                true => Expr::null(column.ty.clone()),
                false => column.expr(),
            })
        });
        let row = old.iter().map(Column::expr).chain(new).collect();
        let rows = self.row_query(once_each(plan, table, &old, is_alone), row);
        Ok(Statement::Update { table: table.oid, rows, assigned })
    }

    /// The new values, by the positions of their attributes.
    fn assignments(
        &mut self,
        table: &Relation,
        assignments: &'a [Assignment],
    ) -> Result<BTreeMap<usize, Expr>> {
        self.level().clause = Clause::plain("UPDATE");
        let mut values = BTreeMap::new();
        for assignment in assignments {
            let (names, sources, mut queried) = match assignment {
                Assignment::One(name, value) => {
                    (std::slice::from_ref(name), std::slice::from_ref(value), Vec::new())
                }
                Assignment::Several(names, value) => match &value.kind {
                    ExprKind::Row(fields) => (&names[..], &fields[..], Vec::new()),
                    ExprKind::Subquery(query) => (&names[..], &[][..], self.row_subquery(query)?),
                    _ => {
                        return Err(Error::unsupported(
                            "assigning several columns from other than a row or a subquery",
                        ));
                    }
                },
            };
            if names.len() != sources.len() + queried.len() {
                return fail(
                    SqlState::SYNTAX_ERROR,
                    "number of columns does not match number of values",
                )
                .at(names[0].at);
            }
            for (index, name) in names.iter().enumerate() {
                let position = attribute(table, name)?;
                let value = match sources.get(index) {
                    Some(source) => self.stored(source, &table.attributes[position])?,
                    None => self.assign(queried.remove(0), &table.attributes[position])?,
                };
                if values.insert(position, value).is_some() {
                    return fail(
                        SqlState::SYNTAX_ERROR,
                        format!("multiple assignments to same column \"{}\"", name.text),
                    );
                }
            }
        }
        Ok(values)
    }

    fn row_query(&mut self, plan: Plan, row: Vec<Expr>) -> Query {
        let (plan, columns) = self.projected(plan, row);
        unlabelled(plan, columns)
    }
}

/// A row that joins with several others changes once, by the first of them.
fn once_each(plan: Plan, table: &Relation, old: &[Column], is_alone: bool) -> Plan {
    let key = table.indexes[0].key.iter().map(|(at, _)| old[*at].expr());
    if is_alone { plan } else { plan.top_k(key.collect(), Vec::new(), Expr::int8(1)) }
}

fn unlabelled(plan: Plan, columns: Vec<Column>) -> Query {
    let output = columns.into_iter().map(|column| (String::new(), column)).collect();
    Query { plan, output, order: Vec::new() }
}

fn default(attribute: &Attribute) -> Expr {
    attribute.default.clone().unwrap_or_else(|| Expr::null(attribute.ty.clone()))
}
