//! `WITH`, and recursion.

use freshet_expr::SortKey;
use freshet_types::{Error, Field, Result, SqlState};
use recursive::recursive;

use super::Rows;
use super::from::rename_columns;
use super::reusable::Reusable;
use super::set::common_types;
use crate::binder::{Binder, Locate, fail};
use crate::parser::ast::{self, Body, SetOperator};
use crate::plan::{Column, JoinKind, Plan, Query, rename_in};

pub struct CommonTable {
    name: String,
    state: State,
}

enum State {
    Bound {
        plan: Reusable,
        output: Vec<(String, Column)>,
        order: Vec<SortKey>,
    },
    /// Its recursive term is being bound.
    Working {
        id: usize,
        fields: Vec<Field>,
    },
    /// A write without `RETURNING`.
    Silent,
    /// It is being bound, and reading it here is this mistake.
    Unreadable(&'static str),
}

impl<'a> Binder<'a> {
    /// Runs `bind` with these tables in scope.
    pub(in crate::binder) fn with<T>(
        &mut self,
        with: Option<&'a ast::With>,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let Some(ast::With { recursive, tables }) = with else { return bind(self) };
        let outer = self.common_tables.len();
        let mut waiting: Vec<&ast::CommonTable> = tables.iter().collect();
        while !waiting.is_empty() {
            // In a recursive list, a table may read one that comes later.
            let is_ready = |table: &&ast::CommonTable| {
                let needs = |other: &&ast::CommonTable| {
                    other.name.text != table.name.text && table.mentions.contains(&other.name.text)
                };
                !recursive || !waiting.iter().any(needs)
            };
            let Some(next) = waiting.iter().position(is_ready) else {
                return Err(Error::unsupported("mutual recursion between WITH items"));
            };
            let table = waiting.remove(next);
            let name = table.name.text.clone();
            if self.common_tables[outer..].iter().any(|known| known.name == name) {
                let message = format!("WITH query name \"{name}\" specified more than once");
                return fail(SqlState::DUPLICATE_ALIAS, message).at(table.name.at);
            }
            let Query { plan, mut output, order } = match &table.query.body {
                Body::Write(write) if self.levels.is_empty() && outer == 0 => {
                    match self.write(write)? {
                        Some(returning) => returning,
                        None => {
                            self.common_tables.push(CommonTable { name, state: State::Silent });
                            continue;
                        }
                    }
                }
                _ if *recursive && table.mentions.contains(&name) => {
                    self.recursion(table).at(table.name.at)?
                }
                _ => self.query(&table.query)?,
            };
            rename_columns(&mut output, &table.columns, &table.name)?;
            let state = State::Bound { plan: Reusable::new(plan, &mut self.ids), output, order };
            self.common_tables.push(CommonTable { name, state });
        }
        let bound = bind(self)?;
        self.common_tables.truncate(outer);
        Ok(bound)
    }

    /// A reading of the common table with this name.
    pub(super) fn common_table(&mut self, name: &str) -> Result<Option<Query>> {
        let Some(table) = self.common_tables.iter().rev().find(|table| table.name == name) else {
            return Ok(None);
        };
        Ok(Some(match &table.state {
            State::Bound { plan, output, order } => {
                let ((plan, renamed), mut output, mut order) =
                    (plan.instance(&mut self.ids)?, output.clone(), order.clone());
                output.iter_mut().for_each(|(_, column)| column.id = renamed[&column.id]);
                order.iter_mut().for_each(|key| rename_in(&mut key.expr, &renamed));
                for (old, new) in &renamed {
                    self.collated.extend(self.collated.get(old).copied().map(|it| (*new, it)));
                }
                Query { plan, output, order }
            }
            State::Working { id, fields } => {
                let column =
                    |field: &Field| (field.name.clone(), self.ids.column(field.ty.clone()));
                let output: Vec<_> = fields.iter().map(column).collect();
                let columns = output.iter().map(|(_, column)| column.clone()).collect();
                Query { plan: Plan::WorkingTable { id: *id, columns }, output, order: Vec::new() }
            }
            State::Silent => {
                let message = format!("WITH query \"{name}\" does not have a RETURNING clause");
                return fail(SqlState::FEATURE_NOT_SUPPORTED, message);
            }
            State::Unreadable(place) => return Err(misplaced(name, place)),
        }))
    }

    fn recursion(&mut self, table: &'a ast::CommonTable) -> Result<Query> {
        let (name, slot) = (table.name.text.clone(), self.common_tables.len());
        let state = State::Unreadable("outside the last term of a UNION");
        self.common_tables.push(CommonTable { name, state });
        let query = match &table.query.body {
            Body::Set { operator: SetOperator::Union, all, operands } => self
                .with(table.query.with.as_ref(), |binder| {
                    binder.terms(table, slot, *all, operands)
                })?,
            _ => self.query(&table.query)?,
        };
        self.common_tables.truncate(slot);
        Ok(query)
    }

    fn terms(
        &mut self,
        table: &'a ast::CommonTable,
        slot: usize,
        all: bool,
        terms: &'a [ast::Query],
    ) -> Result<Query> {
        let (last, first) = terms.split_last().expect("a union has operands");
        let mut first = first.iter().map(|term| self.rows(term)).collect::<Result<Vec<_>>>()?;
        let seed = match first.len() {
            1 => first.remove(0),
            _ => self.set_operation(SetOperator::Union, all, first)?,
        };
        let Query { plan, mut output, .. } = self.settled(seed)?;
        rename_columns(&mut output, &table.columns, &table.name)?;
        let fields: Vec<Field> =
            output.iter().map(|(name, c)| Field::new(name, c.ty.clone())).collect();
        let id = self.ids.fresh();
        self.common_tables[slot].state = State::Working { id, fields: fields.clone() };
        let terms = [Rows::new(plan, &output), self.rows(last)?];

        match readings(&terms[1].plan, id).map_err(|place| misplaced(&table.name.text, place))? {
            // The name was that of an inner table.
            0 => {
                self.common_tables[slot].state =
                    State::Unreadable("outside the last term of a UNION");
                return self.query(&table.query);
            }
            1 if !table.query.is_arranged() => {}
            1 => return Err(Error::unsupported("ORDER BY, OFFSET or LIMIT in a recursive query")),
            _ => return Err(misplaced(&table.name.text, "more than once")),
        }
        let types = common_types(SetOperator::Union, all, &terms)?;
        self.common_collations(&terms)?;
        if let Some(at) = (0..types.len()).find(|at| types[*at] != fields[*at].ty) {
            let message = format!(
                "recursive query \"{}\" column {} has type {:#} in non-recursive term but type {:#} overall",
                table.name.text,
                at + 1,
                fields[at].ty,
                types[at]
            );
            return Err(Error::new(SqlState::DATATYPE_MISMATCH, message)
                .with_hint("Cast the output of the non-recursive term to the correct type."));
        }
        let [seed, step] = terms
            .map(|term| self.operand(term, &types, None).map(|(plan, ids)| (Box::new(plan), ids)));
        let columns: Vec<Column> = types.into_iter().map(|ty| self.ids.column(ty)).collect();
        let output = fields.into_iter().map(|field| field.name).zip(columns.clone()).collect();
        let plan = Plan::Recursive { id, columns, seed: seed?, step: step?, distinct: !all };
        Ok(Query { plan, output, order: Vec::new() })
    }
}

/// How often the plan reads this working table, or a place where it must not.
#[recursive]
fn readings(plan: &Plan, table: usize) -> Result<usize, &'static str> {
    let counts = plan.inputs().into_iter().map(|input| readings(input, table));
    let counts = counts.collect::<Result<Vec<_>, _>>()?;
    match (plan, &counts[..]) {
        (Plan::WorkingTable { id, .. }, _) => Ok(usize::from(*id == table)),
        (Plan::Join { kind: JoinKind::Single | JoinKind::Mark(_), .. }, [_, (1..)]) => {
            Err("within a subquery")
        }
        (Plan::Join { kind: JoinKind::Left, .. }, [_, (1..)])
        | (Plan::Join { kind: JoinKind::Full, .. }, [(1..), _] | [_, (1..)]) => {
            Err("within an outer join")
        }
        (Plan::Aggregate { calls, .. }, [(1..)]) if !calls.is_empty() => {
            Err("under an aggregate, INTERSECT or EXCEPT")
        }
        _ => Ok(counts.iter().sum()),
    }
}

fn misplaced(name: &str, place: &str) -> Error {
    let message = format!("recursive reference to query \"{name}\" must not appear {place}");
    Error::new(SqlState::INVALID_RECURSION, message)
}
