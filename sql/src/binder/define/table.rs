//! `CREATE TABLE` and `CREATE INDEX`.

use freshet_engine::IndexId;
use freshet_expr::Expr;
use freshet_types::key::Order;
use freshet_types::{Result, SqlState, Type};

use super::{check_options, nothing};
use crate::binder::names::{attribute, attributes};
use crate::binder::scope::Clause;
use crate::binder::{Binder, Locate, fail};
use crate::catalog::{Attribute, Relation, RelationIndex, RelationKind};
use crate::parser::MAX_NAME_BYTES;
use crate::parser::ast::{self, ConstraintKind, Ident};
use crate::statement::{Definition, NewIndex};

impl<'a> Binder<'a> {
    pub(super) fn create_table(&mut self, create: &'a ast::CreateTable) -> Result<Definition> {
        let schema = self.creation_schema(&create.name)?;
        if !self.claim(schema, create.name.last(), create.if_not_exists)? {
            return Ok(nothing());
        }
        check_options(&create.options)?;
        let columns =
            create.columns.iter().zip(1..).map(|(column, id)| self.new_attribute(column, id));
        let columns = columns.collect::<Result<_>>()?;
        let mut table = self.new_relation(schema, &create.name, columns, RelationKind::Table)?;

        let mut constraints: Vec<&ast::Constraint> = create.constraints.iter().collect();
        constraints.sort_by_key(|constraint| {
            !matches!(constraint.kind, ConstraintKind::Key { primary: true, .. })
        });
        let mut indexes: Vec<NewIndex> = Vec::new();
        let mut has_primary_key = false;
        for ast::Constraint { name, kind: ConstraintKind::Key { primary, columns } } in constraints
        {
            if *primary && std::mem::replace(&mut has_primary_key, true) {
                let message =
                    format!("multiple primary keys for table \"{}\" are not allowed", table.name);
                return fail(SqlState::INVALID_TABLE_DEFINITION, message).at(columns[0].at);
            }
            let key: Vec<_> =
                attributes(&table, columns)?.into_iter().map(|at| (at, Order::ASC)).collect();
            if indexes.iter().all(|index| index.key != key) {
                let suffix = if *primary { "pkey" } else { "key" };
                let index = self.new_index(&table, name.as_ref(), key, suffix, &indexes)?;
                indexes.push(NewIndex { unique: true, constraint: true, ..index });
            }
        }

        let own = if has_primary_key {
            let index = indexes.remove(0);
            index.key.iter().for_each(|(at, _)| table.attributes[*at].not_null = true);
            index.with_id(IndexId::table(table.oid))
        } else {
            let row_id = Attribute::new(table.attributes.len() as u32 + 1, "row_id", Type::Int8);
            let key = vec![(table.attributes.len(), Order::ASC)];
            table.attributes.push(Attribute { hidden: true, not_null: true, ..row_id });
            let id = IndexId::table(table.oid);
            RelationIndex { oid: self.oid(), name: None, id, key, unique: true, constraint: false }
        };
        table.indexes.push(own);
        Ok(Definition::Table { table, indexes })
    }

    fn new_attribute(&mut self, column: &'a ast::ColumnDefinition, id: u32) -> Result<Attribute> {
        let attribute = Attribute::new(id, &column.name.text, self.data_type(&column.ty)?);
        let default = column.default.as_ref().map(|value| self.default_value(value, &attribute));
        Ok(Attribute { not_null: column.not_null, default: default.transpose()?, ..attribute })
    }

    fn default_value(&mut self, value: &'a ast::Expr, attribute: &Attribute) -> Result<Expr> {
        let clause = Clause { subqueries: false, ..Clause::plain("DEFAULT expressions") };
        let bound = self.within(|binder| binder.expr_in(clause, value))?;
        self.assign(bound, attribute).at(value.at)
    }

    pub(super) fn create_index(&mut self, create: &ast::CreateIndex) -> Result<Definition> {
        let relation = self.relation(&create.relation)?;
        if let RelationKind::View(_) = relation.kind {
            return fail(
                SqlState::WRONG_OBJECT_TYPE,
                format!("cannot create index on view \"{}\"", relation.name),
            );
        }
        let key = create.key.iter().map(|(name, order)| Ok((attribute(relation, name)?, *order)));
        let key = key.collect::<Result<_>>()?;
        if let Some(name) = &create.name
            && !self.claim(relation.schema, &name.text, create.if_not_exists)?
        {
            return Ok(nothing());
        }
        let index = self.new_index(relation, create.name.as_ref(), key, "idx", &[])?;
        Ok(Definition::Index {
            relation: relation.oid,
            index: NewIndex { unique: create.unique, ..index },
        })
    }

    /// Without a name, it gets PostgreSQL's, which differs from those of `others`.
    fn new_index(
        &self,
        relation: &Relation,
        name: Option<&Ident>,
        key: Vec<(usize, Order)>,
        suffix: &str,
        others: &[NewIndex],
    ) -> Result<NewIndex> {
        let columns: Vec<&Attribute> =
            key.iter().map(|(at, _)| &relation.attributes[*at]).collect();
        if let Some(column) = columns.iter().find(|column| !column.ty.is_comparable()) {
            let message = format!(
                "data type {} has no default operator class for access method \"btree\"",
                column.ty
            );
            return fail(SqlState::UNDEFINED_OBJECT, message);
        }
        let is_free = |name: &str| {
            self.catalog.find_owner(relation.schema, name).is_none()
                && others.iter().all(|other| other.name != name)
        };
        let listed = columns.iter().filter(|_| suffix != "pkey").map(|column| &*column.name);
        let name = match name {
            Some(name) => name.text.clone(),
            None => {
                derived_name(&relation.name, &listed.collect::<Vec<_>>().join("_"), suffix, is_free)
            }
        };
        Ok(NewIndex { oid: self.oid(), name, key, unique: false, constraint: false })
    }
}

/// `table_columns_suffix`, with the longer part cut to fit, and a number if the name is taken.
fn derived_name(
    table: &str,
    columns: &str,
    suffix: &str,
    is_free: impl Fn(&str) -> bool,
) -> String {
    let numbered =
        (0..).map(|number| if number == 0 { suffix.into() } else { format!("{suffix}{number}") });
    let mut names = numbered.map(|suffix: String| {
        let (mut table, mut columns) = (table.to_owned(), columns.to_owned());
        let room = MAX_NAME_BYTES - suffix.len() - if columns.is_empty() { 1 } else { 2 };
        while table.len() + columns.len() > room {
            if table.len() > columns.len() {
                table.pop()
            } else {
                columns.pop()
            };
        }
        let parts = [table, columns, suffix].into_iter().filter(|part| !part.is_empty());
        parts.collect::<Vec<_>>().join("_")
    });
    names.find(|name| is_free(name)).expect("the numbers do not run out")
}
