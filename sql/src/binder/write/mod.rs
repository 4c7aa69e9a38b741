//! Statements that change rows, and `RETURNING`.

mod conflict;
mod insert;
mod merge;
mod target;

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_expr::Expr;
use freshet_types::{Error, Result, SqlState, Type};

use self::target::{Target, assigned_twice};
use super::query::check_names;
use super::scope::{Clause, Item};
use super::{Binder, Locate, fail};
use crate::catalog::{
    Attribute, FIRST_STAND_IN, Oid, Privilege, Relation, RelationIndex, RelationKind,
    SYSTEM_SCHEMA, denied,
};
use crate::parser::ast::{self, Assignment, ExprKind, Ident, Name};
use crate::plan::{Column, Plan, Query};
use crate::statement::{Action, Write};

impl<'a> Binder<'a> {
    /// Adds the write to the statement's, and gives the query of its `RETURNING`.
    pub(super) fn write(&mut self, write: &'a ast::Write) -> Result<Option<Query>> {
        let (target, rows) = self.target(write)?;
        let outer = self.written.replace(target.table.oid);
        let returning = self.with(write.with.as_ref(), |binder| {
            let returning = binder.within(|binder| {
                let (action, mut rows, others) = binder.action(write, &target, rows)?;
                let (output, returning) = match &write.returning[..] {
                    [] => (None, None),
                    targets => binder
                        .returning(targets, &target, others, &mut rows)
                        .map(|(oid, query)| (Some(oid), Some(query)))?,
                };
                binder.writes.push(Write { action, rows, output });
                Ok(returning)
            })?;
            if returning.is_some() || binder.reads(&target) {
                binder.require_on(&target, Privilege::Select)?;
            }
            Ok(returning)
        });
        self.written = outer;
        returning
    }

    /// With the other items that `RETURNING` may read. The plan of the rows ends in a projection.
    fn action(
        &mut self,
        write: &'a ast::Write,
        target: &Target<'a>,
        scan: Plan,
    ) -> Result<(Action, Query, Vec<Item>)> {
        let (table, old) = (target.table, || target.old.iter().map(Column::expr));
        let (action, plan, row) = match &write.action {
            ast::Action::Insert { insertion, conflict } => {
                self.require_on(target, Privilege::Insert)?;
                let rows = self.insertion(target, insertion)?;
                let conflict = conflict
                    .as_ref()
                    .map(|conflict| self.conflict(target, conflict))
                    .transpose()?;
                return Ok((Action::Insert { table: table.oid, conflict }, rows, Vec::new()));
            }
            ast::Action::Update { assignments, from, filter } => {
                let plan = self.affected(target, scan, from, filter.as_ref())?;
                let (assigned, new) = self.updated(target, assignments)?;
                (Action::Update { table: table.oid, assigned }, plan, old().chain(new).collect())
            }
            ast::Action::Delete { using, filter } => {
                self.require_on(target, Privilege::Delete)?;
                (
                    Action::Delete { table: table.oid },
                    self.affected(target, scan, using, filter.as_ref())?,
                    old().collect(),
                )
            }
            ast::Action::Merge { source, condition, clauses } => {
                self.merge(target, scan, source, condition, clauses)?
            }
        };
        let others = self.level().items.split_off(1);
        Ok((action, self.row_query(plan, row), others))
    }

    pub(super) fn writable(&mut self, name: &Name) -> Result<&'a Relation> {
        let relation = self.relation(name)?;
        match relation.kind {
            RelationKind::Table if !relation.is_source() => Ok(relation),
            RelationKind::System
                if relation.schema == SYSTEM_SCHEMA
                    && self.catalog.is_superuser(self.context.role) =>
            {
                Err(Error::unsupported(format!("changing the catalog {name}")))
            }
            RelationKind::System => Err(denied(format!("permission denied for table {name}"))),
            _ => fail(
                SqlState::WRONG_OBJECT_TYPE,
                format!("cannot change {} \"{}\"", relation.noun(), relation.name),
            ),
        }
    }

    /// A relation with these columns, for rows that arise while the statement runs, and its scan.
    pub(super) fn stand_in(
        &mut self,
        types: impl IntoIterator<Item = Type>,
    ) -> (Oid, Plan, Vec<Column>) {
        let oid = FIRST_STAND_IN + self.stand_ins.len() as Oid;
        let mut relation = Relation::new(oid, SYSTEM_SCHEMA, "rows", RelationKind::System);
        let columns: Vec<Column> = types.into_iter().map(|ty| self.ids.column(ty)).collect();
        relation.attributes.extend(
            columns.iter().zip(0..).map(|(column, id)| Attribute::new(id, "", column.ty.clone())),
        );
        relation.indexes.push(RelationIndex::new(oid, Vec::new()));
        self.stand_ins.push(Arc::new(relation));
        (oid, Plan::Scan { relation: oid, columns: (0..).zip(columns.clone()).collect() }, columns)
    }

    /// The item with other columns in the place of `from`.
    fn moved(&mut self, item: &Item, from: &[Column], to: &[Column]) -> Item {
        let mut item = Item { primary_key: None, presence: None, ..item.clone() };
        for (_, column) in &mut item.columns {
            let new =
                &to[from.iter().position(|old| old.id == column.id).expect("a column of the item")];
            self.origins
                .extend(self.origins.get(&column.id).copied().map(|origin| (new.id, origin)));
            self.set_collation(new.id, self.collated.get(&column.id).copied());
            *column = new.clone();
        }
        item
    }

    fn returning(
        &mut self,
        targets: &'a [ast::Target],
        target: &Target<'a>,
        others: Vec<Item>,
        rows: &mut Query,
    ) -> Result<(Oid, Query)> {
        let (mut given, merge_action) = (target.old.clone(), self.level().merge_action.take());
        let further = others.iter().flat_map(|item| &item.columns).map(|(_, column)| column);
        for column in further.chain(&merge_action) {
            let Plan::Project { columns, .. } = &mut rows.plan else {
                unreachable!("only an insert ends otherwise")
            };
            let copy = self.ids.column(column.ty.clone());
            columns.push((copy.id, column.expr()));
            rows.output.push((String::new(), copy));
            given.push(column.clone());
        }
        let (oid, plan, columns) = self.stand_in(given.iter().map(|column| column.ty.clone()));
        let (written, plan) = self.over_rows(target, plan, &columns[..target.old.len()]);
        let others = others.iter().map(|item| self.moved(item, &given, &columns));
        self.level().items = [written.item].into_iter().chain(others).collect();
        if merge_action.is_some() {
            self.level().merge_action = columns.last().cloned();
            // Here `*` begins with the source.
            self.level().items.rotate_left(1);
        }
        self.level().clause = Clause::plain("RETURNING");
        let (labels, values): (Vec<_>, Vec<_>) = self.targets(targets)?.into_iter().unzip();
        let values = values.into_iter().map(|value| self.settle(value)).collect::<Result<_>>()?;
        let (plan, columns) = self.projected(plan, values);
        Ok((
            oid,
            Query { plan, output: labels.into_iter().zip(columns).collect(), order: Vec::new() },
        ))
    }

    /// The table's rows that pass the filter, each beside the first row of `others` that it passes
    /// it with.
    fn affected(
        &mut self,
        target: &Target,
        scan: Plan,
        others: &'a [ast::FromItem],
        filter: Option<&'a ast::Expr>,
    ) -> Result<Plan> {
        let joined = self.from(others)?.plan;
        self.show_target(target)?;
        let filter = self.predicate(Clause::plain("WHERE"), filter)?;
        if others.is_empty() {
            return Ok(self.filtered(scan, filter));
        }
        let key: Vec<&Column> = match &target.table.indexes[0].key[..] {
            // A system relation has no key, but no two of its rows are alike.
            [] => target.old.iter().filter(|column| column.ty.is_comparable()).collect(),
            key => key.iter().map(|(at, _)| &target.old[*at]).collect(),
        };
        Ok(self.filtered(scan.cross_join(joined), filter).top_k(
            key.into_iter().map(Column::expr).collect(),
            Vec::new(),
            Expr::int8(1),
        ))
    }

    fn show_target(&mut self, target: &Target) -> Result<()> {
        check_names(&self.level().items, std::slice::from_ref(&target.item))?;
        self.level().items.insert(0, target.item.clone());
        Ok(())
    }

    /// The positions that are assigned, and the whole new row.
    fn updated(
        &mut self,
        target @ Target { old, .. }: &Target,
        assignments: &'a [Assignment],
    ) -> Result<(Vec<usize>, Vec<Expr>)> {
        self.require_on(target, Privilege::Update)?;
        self.level().clause = Clause::plain("UPDATE");
        let mut values = BTreeMap::new();
        for assignment in assignments {
            for (name, value) in self.assignment(target, assignment)? {
                if values.insert(target.position(name)?, value).is_some() {
                    return Err(assigned_twice(&name.text));
                }
            }
        }
        let assigned = values.keys().copied().collect();
        Ok((
            assigned,
            old.iter()
                .enumerate()
                .map(|(at, column)| values.remove(&at).unwrap_or_else(|| column.expr()))
                .collect(),
        ))
    }

    fn assignment(
        &mut self,
        target: &Target,
        assignment: &'a Assignment,
    ) -> Result<Vec<(&'a Ident, Expr)>> {
        let (names, sources, queried) = match assignment {
            Assignment::One(name, value) => {
                (std::slice::from_ref(name), std::slice::from_ref(value), Vec::new())
            }
            Assignment::Several(names, value) => match &value.kind {
                ExprKind::Row(fields) if fields.iter().any(ast::Expr::expands) => {
                    (&names[..], &[][..], self.expanded(fields)?)
                }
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
        let value = |(index, name): (usize, &'a Ident)| {
            let attribute = &target.table.attributes[target.position(name)?];
            let value = match sources.get(index) {
                Some(source) => self.stored(source, attribute, false),
                None => self.given(queried[index].clone(), attribute, false),
            };
            Ok((name, value?))
        };
        names.iter().enumerate().map(value).collect()
    }

    /// A value for an attribute, which may be `DEFAULT`.
    fn stored(
        &mut self,
        value: &'a ast::Expr,
        attribute: &Attribute,
        overrides: bool,
    ) -> Result<Expr> {
        match value.kind {
            ExprKind::Default => Ok(attribute.default_value()),
            _ => self
                .expr(value)
                .and_then(|bound| self.given(bound, attribute, overrides))
                .map(|bound| self.lift_assigned(value, bound))
                .at(value.at),
        }
    }

    fn given(&mut self, value: Expr, attribute: &Attribute, overrides: bool) -> Result<Expr> {
        if attribute.generated.is_some()
            || attribute.identity.is_some_and(|identity| identity.always && !overrides)
        {
            let message = format!(
                "column \"{}\" is generated, and can only be set to DEFAULT",
                attribute.name
            );
            return fail(SqlState::GENERATED_ALWAYS, message);
        }
        self.assign(value, attribute)
    }

    pub(super) fn row_query(&mut self, plan: Plan, row: Vec<Expr>) -> Query {
        let (plan, columns) = self.projected(plan, row);
        unlabelled(plan, columns)
    }
}

fn unlabelled(plan: Plan, columns: Vec<Column>) -> Query {
    let output = columns.into_iter().map(|column| (String::new(), column)).collect();
    Query { plan, output, order: Vec::new() }
}
