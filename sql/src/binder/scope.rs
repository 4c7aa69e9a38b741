//! What the names in an expression can mean, and what its clause allows.

use std::collections::BTreeMap;

use freshet_expr::{AggregateCall, Expr};
use freshet_types::{Error, Field, Result, SqlState, Type};

use super::expr::Windowed;
use super::objects::oid_literal;
use super::pending::Pending;
use super::{Binder, fail};
use crate::catalog::{Collation, Named, Oid, StarColumn};
use crate::parser::ast::{self, Ident, Offset};
use crate::plan::{Column, ColumnId};

/// One `SELECT`, or what stands for one. Calls that need an operator of their own are collected
/// here, and an expression reads each as a column.
#[derive(Default)]
pub struct Level<'a> {
    pub items: Vec<Item>,
    pub clause: Clause,
    /// By the first of their columns.
    pub pending: BTreeMap<ColumnId, Pending>,
    pub aggregates: Vec<(ColumnId, AggregateCall)>,
    /// Calls of `GROUPING`.
    pub groupings: Vec<(ColumnId, Vec<Expr>)>,
    pub windows: Vec<Windowed>,
    /// The collation of each value of its select list.
    pub target_collations: Vec<Option<Collation>>,
    /// What each column that `USING` computes stands for.
    pub merged: BTreeMap<ColumnId, Expr>,
    /// Its one item is a table's row, whose columns are positions.
    pub is_row: bool,
    pub named_windows: &'a [(Ident, ast::Window)],
    /// What `merge_action()` reads, once the clauses of a `MERGE` are bound.
    pub merge_action: Option<Column>,
}

/// Where an expression stands.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Clause {
    pub name: &'static str,
    pub aggregates: bool,
    pub windows: bool,
    pub sets: bool,
    pub subqueries: bool,
}

impl Clause {
    /// One that allows no more than subqueries.
    pub const fn plain(name: &'static str) -> Clause {
        Clause { name, aggregates: false, windows: false, sets: false, subqueries: true }
    }

    /// One that allows everything.
    pub const fn output(name: &'static str) -> Clause {
        Clause { name, aggregates: true, windows: true, sets: true, subqueries: true }
    }
}

/// A relation, subquery, function or join of `FROM`.
#[derive(Clone, Default)]
pub struct Item {
    pub name: Option<String>,
    /// The schema that may qualify the name.
    pub schema: Option<Oid>,
    /// The schema that a relation's name was written with.
    pub written_schema: Option<String>,
    pub columns: Vec<(String, Column)>,
    /// What a relation calls those of its columns that have aliases. Its whole row keeps these.
    pub own_names: Vec<String>,
    /// Its columns need its name, since a join lists them.
    pub is_joined: bool,
    /// A function with one column, for which its name stands.
    pub is_scalar: bool,
    /// Of a table, with the table.
    pub primary_key: Option<(Oid, Vec<ColumnId>)>,
    pub rows: Lockable,
    /// What `tableoid` is, in a system catalog.
    pub table_oid: Option<Oid>,
    /// A boolean that is NULL where an outer join found no row of it.
    pub presence: Option<Column>,
    /// Of a relation that a definition reads.
    pub whole_row: Option<WholeRow>,
}

/// A view's names and `*` mean the columns that a relation had when the view was written, but the
/// relation's whole row has those that it has now.
#[derive(Clone)]
pub struct WholeRow {
    pub relation: Oid,
    /// The item's columns, for as long as it is that relation and nothing else.
    pub shown: Vec<ColumnId>,
    pub fields: Vec<(String, Column)>,
}

/// What `FOR UPDATE` makes of an item.
#[derive(Clone, Default)]
pub enum Lockable {
    /// With the key of its own index.
    Table(Oid, Vec<Column>),
    /// It reads tables whose rows cannot be told.
    Derived,
    #[default]
    Other,
}

/// Where a column was first named.
pub struct Mention {
    pub level: usize,
    pub name: String,
    pub at: Offset,
    /// Otherwise it is only part of a relation's whole row, which can do without it.
    pub is_named: bool,
}

impl Item {
    pub fn new(name: Option<&str>, columns: Vec<(String, Column)>) -> Item {
        Item { name: name.map(str::to_owned), columns, ..Item::default() }
    }

    /// The relation that a definition reads here, if that goes by its own name and not by an alias.
    fn unaliased_relation(&self) -> Option<Oid> {
        self.schema.and(self.whole_row.as_ref()).map(|row| row.relation)
    }

    fn relation_row(&self) -> Option<&WholeRow> {
        let shown = || self.columns.iter().map(|(_, column)| &column.id);
        self.whole_row.as_ref().filter(|row| row.shown.iter().eq(shown()))
    }

    pub fn row_fields(&self) -> &[(String, Column)] {
        self.relation_row().map_or(&self.columns, |row| &row.fields)
    }

    fn whole_row(&self) -> Expr {
        if self.is_scalar {
            return self.columns[0].1.expr();
        }
        let columns = self.row_fields();
        let own_names = if self.relation_row().is_some() { &[][..] } else { &self.own_names };
        let fields = columns.iter().enumerate().map(|(at, (name, column))| {
            Field::new(own_names.get(at).unwrap_or(name), column.ty.clone())
        });
        let ty = Type::Record(fields.collect());
        let row = Expr::Record(columns.iter().map(|(_, c)| c.expr()).collect(), ty.clone());
        match &self.presence {
            Some(presence) => Expr::Case {
                branches: vec![(presence.expr(), row)],
                otherwise: Box::new(Expr::null(ty)),
            },
            None => row,
        }
    }
}

impl<'a> Binder<'a> {
    pub(super) fn level(&mut self) -> &mut Level<'a> {
        self.levels.last_mut().expect("an expression is bound within a level")
    }

    /// Runs `bind` in a new level.
    pub(super) fn within<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.levels.push(Level::default());
        let collations = std::mem::take(&mut self.collations);
        let bound = bind(self)?;
        self.collations = collations;
        self.levels.pop();
        Ok(bound)
    }

    /// Runs `bind` while this level shows only `items`.
    pub(super) fn seeing<T>(
        &mut self,
        items: &mut Vec<Item>,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        std::mem::swap(items, &mut self.level().items);
        let bound = bind(self)?;
        std::mem::swap(items, &mut self.level().items);
        Ok(bound)
    }

    pub(super) fn expr_in(&mut self, clause: Clause, expr: &'a ast::Expr) -> Result<Expr> {
        let outer = std::mem::replace(&mut self.level().clause, clause);
        let bound = self.expr(expr)?;
        self.level().clause = outer;
        Ok(bound)
    }

    pub(super) fn column(&mut self, parts: &[String], at: Offset) -> Result<Expr> {
        let (name, qualifiers) = parts.split_last().expect("a name has a part");
        if let Some((named, columns)) = self.stored_columns(at) {
            return match (named, &columns[..]) {
                (Named::Column(_), [(name, column)]) => {
                    Ok(self.mention(column.expr(), 0, name, at))
                }
                (Named::Column(_), _) => Err(Error::internal("an expression has lost its column")),
                _ => self.whole_row(parts, at),
            };
        }
        self.note_qualifier(qualifiers, at);
        if name == "tableoid" {
            let item = if qualifiers.is_empty() {
                self.levels.last().and_then(|level| level.items.first())
            } else {
                Some(self.item(qualifiers)?.1)
            };
            if let Some(oid) = item.and_then(|item| item.table_oid) {
                return Ok(oid_literal(oid));
            }
        }
        let argument = self.function.and_then(|relation| {
            let mut parameters = relation.function()?.parameters.iter().enumerate();
            let (at, (_, ty)) = parameters.find(|(_, (own, _))| own == name)?;
            qualifiers
                .iter()
                .all(|own| *own == relation.name)
                .then(|| Expr::Parameter(at, ty.clone()))
        });
        if !qualifiers.is_empty() {
            let (level, item) = match (self.item(qualifiers), argument) {
                (Err(_), Some(argument)) => return Ok(argument),
                (item, _) => item?,
            };
            let Some((item, column)) = find_column([item], name)? else {
                let message = format!("column {}.{name} does not exist", qualifiers.join("."));
                return fail(SqlState::UNDEFINED_COLUMN, message);
            };
            let (name, column) = (qualified(item, name), column.expr());
            return Ok(self.mention(column, level, &name, at));
        }
        for (level, Level { items, .. }) in self.levels.iter().enumerate().rev() {
            if let Some((item, column)) = find_column(items.iter().filter(|i| !i.is_joined), name)?
            {
                let (name, column) = (qualified(item, name), column.expr());
                return Ok(self.mention(column, level, &name, at));
            }
        }
        argument.map_or_else(|| self.whole_row(parts, at), Ok).or_else(|_| {
            fail(SqlState::UNDEFINED_COLUMN, format!("column \"{name}\" does not exist"))
        })
    }

    pub(super) fn whole_row(&mut self, qualifiers: &[String], at: Offset) -> Result<Expr> {
        self.note_qualifier(qualifiers, at);
        let (level, item) = self.item(qualifiers)?;
        let (name, row) = (qualified(item, "*"), item.whole_row());
        let relation = item.relation_row().map(|row| row.relation);
        if self.levels[level].is_row {
            self.recording.named.insert(at, Named::Row);
        }
        let Some(relation) = relation else { return Ok(self.mention(row, level, &name, at)) };
        self.recording.whole_rows.insert(relation);
        row.visit_columns(&mut |id| {
            let mention = || Mention { level, name: name.clone(), at, is_named: false };
            self.mentions.entry(id).or_insert_with(mention);
        });
        Ok(row)
    }

    /// The labels and columns that `*` stands for.
    pub(super) fn star(
        &mut self,
        qualifiers: &[String],
        at: Offset,
    ) -> Result<Vec<(String, Expr)>> {
        self.note_qualifier(qualifiers, at);
        let (level, items) = if qualifiers.is_empty() {
            let level = self.levels.len() - 1;
            (level, self.levels[level].items.iter().filter(|item| !item.is_joined).collect())
        } else {
            self.item(qualifiers).map(|(level, item)| (level, vec![item]))?
        };
        if items.is_empty() {
            return fail(SqlState::SYNTAX_ERROR, "SELECT * with no tables specified is not valid");
        }
        let stored = self.stored_columns(at).map(|(_, columns)| columns);
        let mut columns = Vec::new();
        for item in items {
            for (name, column) in stored.as_ref().unwrap_or(&item.columns) {
                columns.push((name.clone(), qualified(item, name), column.clone()));
            }
        }
        let expanded = columns.iter().map(|(label, name, column)| {
            (label.clone(), self.mention(column.expr(), level, name, at))
        });
        let expanded = expanded.collect();
        if !self.levels[level].is_row {
            let has_relation = self.levels[level].items.iter().any(|it| it.whole_row.is_some());
            if has_relation && self.text.as_bytes().get(at) == Some(&b'*') {
                let list = columns.iter().map(|(label, _, it)| self.star_column(label, it, level));
                self.recording.stars.insert(at, list.collect());
            }
        } else if let Some(((.., first), (.., last))) = columns.first().zip(columns.last()) {
            self.recording.named.insert(at, Named::Columns(first.id, last.id));
        }
        Ok(expanded)
    }

    fn star_column(&self, label: &str, column: &Column, level: usize) -> StarColumn {
        let mut holders = self.levels[level].items.iter().filter(|item| {
            item.columns.iter().any(|(name, own)| name == label && own.id == column.id)
        });
        let holder = holders.find(|item| item.name.is_some());
        let holder = holder.filter(|_| self.levels[level].items.len() > 1);
        StarColumn {
            qualifier: holder.and_then(|item| item.name.clone()),
            relation: holder.and_then(Item::unaliased_relation),
            label: label.to_owned(),
        }
    }

    /// Notes which relation the name before a column means, so that a definition can be shown with another.
    fn note_qualifier(&mut self, parts: &[String], at: Offset) {
        if !self.is_defining || parts.is_empty() {
            return;
        }
        let Ok((_, item)) = self.item(parts) else { return };
        let Some(relation) = item.unaliased_relation() else { return };
        let nearest = self.item(&parts[parts.len() - 1..]);
        let needs_schema = !nearest.is_ok_and(|(_, nearest)| std::ptr::eq(nearest, item));
        self.recording
            .named
            .insert(at, Named::Qualifier { relation, parts: parts.len() as u8, needs_schema });
    }

    /// Whether a name in a table's expression means the table's row.
    pub(super) fn is_own_row(&mut self, name: &[String], at: Offset) -> bool {
        match self.stored_columns(at) {
            Some((named, _)) => matches!(named, Named::Columns(..)),
            None => {
                let is_column = name.last().is_some_and(|last| self.is_local_column(last));
                self.level().is_row && !is_column && self.item(name).is_ok()
            }
        }
    }

    /// What a name of a table's stored expression meant, with its columns as they are called now.
    fn stored_columns(&self, at: Offset) -> Option<(Named, Vec<(String, Column)>)> {
        let named = *self.frozen?.sql.names.get(&at)?;
        let columns = self.levels.last().filter(|level| level.is_row)?.items[0].columns.iter();
        let meant = columns.filter(|(_, column)| named.positions().contains(&column.id));
        Some((named, meant.cloned().collect()))
    }

    /// Whether a column of this level has this name.
    pub(super) fn is_local_column(&mut self, name: &str) -> bool {
        let items = self.level().items.iter().filter(|item| !item.is_joined);
        items.flat_map(|item| &item.columns).any(|(column, _)| column == name)
    }

    pub(super) fn mention(&mut self, expr: Expr, level: usize, name: &str, at: Offset) -> Expr {
        if let (true, Expr::Column(position, _)) = (self.levels[level].is_row, &expr) {
            self.recording.named.insert(at, Named::Column(*position));
        }
        let is_column = matches!(expr, Expr::Column(..));
        expr.visit_columns(&mut |id| {
            self.collations.add(self.collated.get(&id).copied().filter(|_| is_column));
            let mention = || Mention { level, name: name.into(), at, is_named: true };
            self.mentions.entry(id).or_insert_with(mention).is_named = true;
        });
        expr
    }

    /// The item with this name, and its level.
    fn item(&self, parts: &[String]) -> Result<(usize, &Item)> {
        let name = ast::Name { parts: parts.to_vec(), at: 0 };
        if let [Level { is_row: true, items, .. }] = &self.levels[..]
            && self.frozen.is_some()
        {
            return Ok((0, &items[0]));
        }
        let schema = self.qualifier(&name)?;
        let is_named = |item: &&Item| {
            item.name.as_deref() == Some(name.last())
                && schema.is_none_or(|_| self.is_in_schema(item, &parts[parts.len() - 2]))
        };
        for (level, Level { items, .. }) in self.levels.iter().enumerate().rev() {
            match items.iter().filter(is_named).collect::<Vec<_>>()[..] {
                [] => {}
                [item] => return Ok((level, item)),
                _ => {
                    let message = format!("table reference \"{name}\" is ambiguous");
                    return fail(SqlState::AMBIGUOUS_ALIAS, message);
                }
            }
        }
        let message = format!("missing FROM-clause entry for table \"{}\"", name.last());
        fail(SqlState::UNDEFINED_TABLE, message)
    }

    /// Whether `schema.name` means an item that has the name. Schemas and relations may have been
    /// renamed or moved since stored SQL was written, so there only the text can tell.
    fn is_in_schema(&self, item: &Item, schema: &str) -> bool {
        if item.schema.is_none() {
            return false;
        }
        if self.frozen.is_none() {
            let schema = if schema == "pg_temp" { self.context.temporary_schema } else { schema };
            return item.schema == self.catalog.find_schema(schema);
        }
        let relation = |item: &Item| item.whole_row.as_ref().map(|row| row.relation);
        let mut items = self.levels.iter().flat_map(|level| &level.items);
        match items.find(|it| it.name == item.name && it.written_schema.as_deref() == Some(schema))
        {
            Some(written) => relation(written) == relation(item),
            None => item.written_schema.is_none(),
        }
    }
}

fn qualified(item: &Item, column: &str) -> String {
    item.name.as_ref().map_or_else(|| column.to_owned(), |item| format!("{item}.{column}"))
}

pub fn find_column<'i>(
    items: impl IntoIterator<Item = &'i Item>,
    name: &str,
) -> Result<Option<(&'i Item, &'i Column)>> {
    let mut found = items.into_iter().flat_map(|item| {
        item.columns.iter().filter(|(column, _)| column == name).map(move |(_, c)| (item, c))
    });
    match (found.next(), found.next()) {
        (first, None) => Ok(first),
        _ => Err(Error::new(
            SqlState::AMBIGUOUS_COLUMN,
            format!("column reference \"{name}\" is ambiguous"),
        )),
    }
}
