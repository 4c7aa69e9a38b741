//! What a statement writes to: a table, or an updatable view of one.
//!
//! Through a view, the statement is bound as one on the table. The view's own plan is grafted onto
//! the table's rows, where it hides those that the view does not show and adds its computed columns.

use std::collections::{HashMap, HashSet};

use freshet_expr::Expr;
use freshet_types::{Error, Result, SqlState};

use crate::binder::Binder;
use crate::binder::names::{attribute, attributes};
use crate::binder::scope::Item;
use crate::catalog::{BoundQuery, LATE_ROWS, Named, Oid, Privilege, Relation, RelationKind, Route};
use crate::parser::ast::{self, Ident, Offset};
use crate::plan::{Column, Plan, Query, passes_through};

/// The table being written, as the statement names it.
#[derive(Clone)]
pub struct Target<'a> {
    pub table: &'a Relation,
    /// The way to it, if the statement names a view.
    route: Option<Route<'a>>,
    pub item: Item,
    /// For every attribute of the table.
    pub old: Vec<Column>,
}

impl Target<'_> {
    /// The table or the view that the statement names.
    fn named(&self) -> &Relation {
        self.route.as_ref().map_or(self.table, |route| route.views[0].0)
    }

    /// The position in the table of the attribute at a position in what is named.
    fn in_table(&self, position: usize) -> Result<usize> {
        let Some(route) = &self.route else { return Ok(position) };
        route.positions[position].ok_or_else(|| {
            let (view, column) = (self.named(), &self.named().attributes[position].name);
            let message = format!("cannot write to column \"{column}\" of view \"{}\"", view.name);
            Error::new(SqlState::FEATURE_NOT_SUPPORTED, message)
                .with_detail("It is not a column of the view's table.")
        })
    }

    /// The position in the table of a column that the statement assigns.
    pub fn position(&self, name: &Ident) -> Result<usize> {
        self.in_table(attribute(self.named(), name)?)
    }

    /// For each of the columns that `INSERT` lists, or of all, its position in the table or else the
    /// error of giving it a value.
    pub fn positions(&self, names: &[Ident]) -> Result<Vec<Result<usize>>> {
        let mut seen = HashSet::new();
        let place = |position| match self.in_table(position)? {
            at if seen.insert(at) => Ok(at),
            at => Err(assigned_twice(&self.table.attributes[at].name)),
        };
        Ok(attributes(self.named(), names)?.into_iter().map(place).collect())
    }
}

pub fn assigned_twice(column: &str) -> Error {
    Error::new(SqlState::SYNTAX_ERROR, format!("multiple assignments to same column \"{column}\""))
}

impl<'a> Binder<'a> {
    /// The target, and the plan of its present rows.
    pub(super) fn target(&mut self, write: &'a ast::Write) -> Result<(Target<'a>, Plan)> {
        let named = self.relation(&write.table)?;
        let route = match named.kind {
            RelationKind::View(_) => Some(self.route(named, &write.action)?),
            _ => None,
        };
        let table = match (&route, &write.action) {
            (Some(route), _) => route.table,
            (None, ast::Action::Delete { .. }) if named.oid == LATE_ROWS => &**named,
            (None, _) => self.writable(&write.table)?,
        };
        let (scan, mut item) = self.scan(table);
        if route.is_some() {
            item = Item { schema: Some(named.schema), ..Item::new(Some(&named.name), Vec::new()) };
        }
        if let Some(alias) = &write.alias {
            (item.name, item.schema) = (Some(alias.text.clone()), None);
        }
        let mut target = Target { table, route, item, old: scan.plan.columns() };
        if target.route.is_none() {
            return Ok((target, scan.plan));
        }
        if !matches!(write.action, ast::Action::Insert { .. }) {
            self.require_reads_of_views(&target)?;
        }
        let (plan, columns) = self.through_view(&target, scan.plan, &target.old, true);
        target.item.columns = columns;
        Ok((target, plan))
    }

    fn route(&self, view: &'a Relation, action: &ast::Action) -> Result<Route<'a>> {
        let verb = match action {
            ast::Action::Insert { .. } => "insert into",
            ast::Action::Update { .. } => "update",
            ast::Action::Delete { .. } => "delete from",
            ast::Action::Merge { .. } => "merge into",
        };
        let assigns = matches!(action, ast::Action::Insert { .. } | ast::Action::Update { .. });
        let obstacle = match self.catalog.route(view) {
            Ok(route) if assigns && route.positions.iter().all(Option::is_none) => {
                "only computed columns"
            }
            Ok(route) => return Ok(route),
            Err(obstacle) => obstacle,
        };
        let message = format!("cannot {verb} view \"{}\"", view.name);
        Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
            .with_detail(format!("A view with {obstacle} is not updatable.")))
    }

    /// The role needs the privilege on what it names, and each view's owner on what that view names.
    pub(super) fn require_on(&self, target: &Target, privilege: Privilege) -> Result<()> {
        self.require_privilege(target.named().oid, privilege)?;
        let views = target.route.as_ref().map_or(&[][..], |route| &route.views);
        for (at, (view, _)) in views.iter().enumerate() {
            let below = views.get(at + 1).map_or(target.table, |(below, _)| below);
            self.catalog.require(view.meta.owner, below.oid, privilege)?;
        }
        Ok(())
    }

    /// Whether the statement has read a column of the target.
    pub(super) fn reads(&self, target: &Target) -> bool {
        let shown = target.item.columns.iter().map(|(_, column)| column);
        target.old.iter().chain(shown).any(|column| self.mentions.contains_key(&column.id))
    }

    /// The subqueries and the functions of views read other relations than the one that is written.
    fn require_reads_of_views(&self, target: &Target) -> Result<()> {
        let views = target.route.iter().flat_map(|route| &route.views);
        let mut open: Vec<(&Relation, Oid, Option<Offset>)> =
            views.map(|(view, at)| (*view, view.meta.owner, Some(*at))).collect();
        let mut seen = HashSet::new();
        while let Some((user, reader, written)) = open.pop() {
            let names = user.stored_query.iter().flat_map(|source| &source.sql.names);
            for (_, named) in names.filter(|(at, _)| Some(**at) != written) {
                match (*named, named.object().and_then(|oid| self.catalog.get_relation(oid))) {
                    (Named::Object(oid), Some(_)) => {
                        self.catalog.require(reader, oid, Privilege::Select)?
                    }
                    (Named::Function(oid), Some(function)) if seen.insert(oid) => {
                        open.push((function, self.context.role, None))
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// The target over other rows of its table, such as those written, which `plan` has in `columns`.
    pub(super) fn over_rows(
        &mut self,
        target: &Target<'a>,
        plan: Plan,
        columns: &[Column],
    ) -> (Target<'a>, Plan) {
        let (item, plan) = match target.route {
            None => (self.moved(&target.item, &target.old, columns), plan),
            Some(_) => {
                let (plan, columns) = self.through_view(target, plan, columns, false);
                (Item { columns, ..target.item.clone() }, plan)
            }
        };
        (Target { item, old: columns.to_vec(), ..target.clone() }, plan)
    }

    /// `rows` has the table's attributes in `columns`. Gives it with the view's columns, and those.
    fn through_view(
        &mut self,
        target: &Target,
        rows: Plan,
        columns: &[Column],
        filters: bool,
    ) -> (Plan, Vec<(String, Column)>) {
        let (view, Some(route)) = (target.named(), &target.route) else {
            unreachable!("it is a view")
        };
        let RelationKind::View(BoundQuery(Ok(query))) = &view.kind else {
            unreachable!("it has a route")
        };
        let mut query = Query::clone(query);
        query.renumber(&mut self.ids);
        let by_id = target.table.attributes.iter().map(|it| it.id).zip(columns).collect();
        let plan = graft(query.plan, rows, &by_id, filters);
        let shown = view.attributes.iter().zip(&route.positions).zip(query.output);
        let shown = shown.map(|((attribute, position), (_, computed))| {
            (attribute.name.clone(), position.map_or(computed, |at| columns[at].clone()))
        });
        (plan, shown.collect())
    }
}

/// A view's plan with `rows` in the place of its table. It keeps every column of `rows`.
#[recursive::recursive]
fn graft(view: Plan, rows: Plan, attributes: &HashMap<u32, &Column>, filters: bool) -> Plan {
    match view {
        Plan::Scan { columns, .. } => {
            let cell = |(id, Column { id: own, ty }): (u32, Column)| match attributes.get(&id) {
                Some(column) if column.ty == ty => (own, column.expr()),
                // The view does not use an attribute that has gone or changed since it was bound.
                _ => (own, Expr::null(ty)),
            };
            rows.extend(columns.into_iter().map(cell).collect())
        }
        Plan::Project { input, mut columns } => {
            columns.retain(|column| !passes_through(column));
            graft(*input, rows, attributes, filters).extend(columns)
        }
        Plan::Filter { input, predicate } if filters => {
            graft(*input, rows, attributes, filters).filter(predicate)
        }
        Plan::Join { kind, left, right, condition } => {
            graft(*left, rows, attributes, filters).join(kind, *right, condition)
        }
        Plan::Filter { input, .. } | Plan::TopK { input, .. } => {
            graft(*input, rows, attributes, filters)
        }
        _ => unreachable!("an updatable view has no other operator"),
    }
}
