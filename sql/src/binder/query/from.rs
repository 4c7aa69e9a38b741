//! The items of `FROM`: relations and subqueries, with their aliases.

use freshet_expr::SortKey;
use freshet_types::{Result, SqlState, Type};
use recursive::recursive;

use crate::binder::scope::{Clause, Item, Lockable, WholeRow};
use crate::binder::{Binder, Locate, fail};
use crate::catalog::{BoundQuery, Privilege, Relation, RelationIndex, RelationKind};
use crate::parser::ast::{self, FromItemKind, Ident};
use crate::plan::{Column, Plan, Query};

const MAX_JOINED: usize = 256;

/// Rows, and the order that their only source declares.
pub struct Input {
    pub plan: Plan,
    pub order: Vec<SortKey>,
}

impl From<Plan> for Input {
    fn from(plan: Plan) -> Input {
        Input { plan, order: Vec::new() }
    }
}

impl<'a> Binder<'a> {
    /// Adds the items to this level.
    pub(in crate::binder) fn from(&mut self, sources: &'a [ast::FromItem]) -> Result<Input> {
        self.level().clause = Clause::plain("FROM");
        let mut input: Option<Input> = None;
        for source in sources {
            let (next, items) = self.source(source)?;
            check_names(&self.level().items, &items).at(source.at)?;
            self.level().items.extend(items);
            if self.level().items.len() > MAX_JOINED {
                let message = format!("a FROM clause can join at most {MAX_JOINED} relations");
                return fail(SqlState::STATEMENT_TOO_COMPLEX, message).at(source.at);
            }
            input = Some(match input {
                Some(input) => input.plan.cross_join(next.plan).into(),
                None => next,
            });
        }
        Ok(input.unwrap_or_else(|| Plan::unit().into()))
    }

    /// The level's items are those that a lateral source may read. The last item that this gives
    /// has all of the source's columns.
    #[recursive]
    pub(super) fn source(&mut self, source: &'a ast::FromItem) -> Result<(Input, Vec<Item>)> {
        let (input, mut items) = match &source.kind {
            FromItemKind::Relation(name, as_of) => self.named_source(name, as_of.as_deref()),
            FromItemKind::Query { query, lateral: true } => {
                self.query(query).map(|query| derived(None, query))
            }
            FromItemKind::Query { query, lateral: false } => self
                .seeing(&mut Vec::new(), |binder| binder.query(query))
                .map(|query| derived(None, query)),
            FromItemKind::Functions { calls, ordinality: false }
                if let [call] = &calls[..]
                    && call.takes_relation()
                    && self.overloads(&call.name)?.is_empty() =>
            {
                self.over_relation(call).map(|(plan, item)| (plan.into(), vec![item]))
            }
            FromItemKind::Functions { calls, ordinality } => self
                .functions(calls, *ordinality, source.alias.as_ref())
                .map(|(plan, item)| (plan.into(), vec![item])),
            FromItemKind::Join(join) => self.join(join).map(|(plan, items)| (plan.into(), items)),
        }
        .at(source.at)?;
        if let Some(alias) = &source.alias {
            if !alias.types.is_empty() && !matches!(source.kind, FromItemKind::Functions { .. }) {
                return fail(
                    SqlState::SYNTAX_ERROR,
                    "only a function takes a column definition list",
                )
                .at(alias.name.at);
            }
            let mut item = items.pop().expect("a source has an item");
            if item.schema.is_some() {
                let aliased = item.columns.iter().take(alias.columns.len());
                item.own_names = aliased.map(|(name, _)| name.clone()).collect();
            }
            if matches!(source.kind, FromItemKind::Join(_)) {
                item.rows = Lockable::Derived;
            }
            rename_columns(&mut item.columns, &alias.columns, &alias.name)?;
            items = vec![Item { name: Some(alias.name.text.clone()), schema: None, ..item }];
        }
        Ok((input, items))
    }

    pub(super) fn named_source(
        &mut self,
        name: &ast::Name,
        as_of: Option<&'a ast::AsOf>,
    ) -> Result<(Input, Vec<Item>)> {
        if let ([name], None) = (&name.parts[..], as_of)
            && let Some(query) = self.common_table(name)?
        {
            return Ok(derived(Some(name), query));
        }
        let relation = self.relation(name)?;
        let (mut input, item) = self.read(relation)?;
        as_of.map_or(Ok(()), |as_of| self.travel(&mut input.plan, as_of))?;
        let written_schema = name.parts.iter().rev().nth(1).cloned();
        Ok((input, vec![Item { name: Some(name.last().into()), written_schema, ..item }]))
    }

    pub(in crate::binder) fn read(&mut self, relation: &Relation) -> Result<(Input, Item)> {
        self.require_privilege(relation.oid, Privilege::Select)?;
        if let RelationKind::View(query) = &relation.kind {
            query.get()?;
        }
        Ok(self.scan(relation))
    }

    /// The plan of a table has all of its attributes, hidden ones too.
    pub(in crate::binder) fn scan(&mut self, relation: &Relation) -> (Input, Item) {
        let (mut input, columns): (Input, Vec<Column>) = match &relation.kind {
            RelationKind::View(BoundQuery(Ok(query))) => {
                let mut query = Query::clone(query);
                query.renumber(&mut self.ids);
                let columns = query.output.into_iter().map(|(_, column)| column).collect();
                (Input { plan: query.plan, order: query.order }, columns)
            }
            _ => {
                let columns: Vec<_> =
                    relation.attributes.iter().map(|a| self.ids.column(a.ty.clone())).collect();
                let scanned =
                    relation.attributes.iter().map(|a| a.id).zip(columns.clone()).collect();
                (Plan::Scan { relation: relation.oid, columns: scanned }.into(), columns)
            }
        };
        if relation.is_ordered() {
            let key = relation.indexes[0].key.iter();
            input.order = key
                .map(|(at, order)| SortKey { expr: columns[*at].expr(), order: *order })
                .collect();
        }
        let origins = relation.attributes.iter().map(|attribute| (relation.oid, attribute.id));
        self.origins.extend(columns.iter().map(|column| column.id).zip(origins));
        for (column, attribute) in columns.iter().zip(&relation.attributes) {
            self.set_collation(column.id, attribute.collation);
        }
        let frozen = self.frozen.and_then(|source| source.columns.get(&relation.oid));
        let present = || -> Vec<_> {
            relation.visible().map(|(at, a)| (a.name.clone(), columns[at].clone())).collect()
        };
        let visible = match frozen {
            None => present(),
            // One that has gone was not in use, and only holds its place.
            Some(named) => Vec::from_iter(named.iter().map(|(id, name)| {
                let position = relation.find_again(*id, name);
                (
                    name.clone(),
                    position.map_or_else(|| self.ids.column(Type::Bool), |at| columns[at].clone()),
                )
            })),
        };
        let key = |index: &RelationIndex| index.key.iter().map(|(at, _)| columns[*at].id).collect();
        let whole_row = self.is_defining.then(|| WholeRow {
            relation: relation.oid,
            shown: visible.iter().map(|(_, column)| column.id).collect(),
            fields: present(),
        });
        let item = Item {
            whole_row,
            schema: Some(relation.schema),
            table_oid: (relation.kind == RelationKind::System).then_some(relation.oid),
            rows: match relation.kind {
                RelationKind::Table => Lockable::Table(
                    relation.oid,
                    relation.indexes[0].key.iter().map(|(at, _)| columns[*at].clone()).collect(),
                ),
                _ => Lockable::Derived,
            },
            primary_key: relation.primary_key().map(|index| (relation.oid, key(index))),
            ..Item::new(Some(&relation.name), visible)
        };
        (input, item)
    }
}

fn derived(name: Option<&str>, Query { plan, output, order }: Query) -> (Input, Vec<Item>) {
    // As in PostgreSQL, a locking clause does not reach into a common table.
    let rows = if name.is_some() { Lockable::Other } else { Lockable::Derived };
    (Input { plan, order }, vec![Item { rows, ..Item::new(name, output) }])
}

pub fn rename_columns(
    columns: &mut [(String, Column)],
    names: &[Ident],
    table: &Ident,
) -> Result<()> {
    if names.len() > columns.len() {
        let message = format!(
            "table \"{}\" has {} columns available but {} columns specified",
            table.text,
            columns.len(),
            names.len()
        );
        return fail(SqlState::INVALID_COLUMN_REFERENCE, message).at(table.at);
    }
    columns.iter_mut().zip(names).for_each(|((label, _), name)| label.clone_from(&name.text));
    Ok(())
}

/// Two items may share a name only as relations of different schemas.
pub fn check_names(known: &[Item], added: &[Item]) -> Result<()> {
    for item in added {
        let Some(name) = &item.name else { continue };
        let clashes = |other: &Item| {
            other.name == item.name
                && item.schema.zip(other.schema).is_none_or(|(a, b)| a == b)
                // Stored SQL may name two relations that have since come into one schema.
                && item.whole_row.as_ref().zip(other.whole_row.as_ref()).is_none_or(|(a, b)| {
                    a.relation == b.relation || item.schema.zip(other.schema).is_none()
                })
        };
        if known.iter().any(clashes) {
            return fail(
                SqlState::DUPLICATE_ALIAS,
                format!("table name \"{name}\" specified more than once"),
            );
        }
    }
    Ok(())
}
