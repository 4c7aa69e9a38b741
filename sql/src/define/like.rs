//! `CREATE TABLE (LIKE …)`: copies of another relation's columns, and of what belongs to them.

use freshet_expr::Expr;
use freshet_types::{Result, SqlState};

use super::column::check_storable;
use super::constraint::check_name_is_new;
use super::{Definer, MAX_COLUMNS};
use crate::binder::fail;
use crate::catalog::{
    Attribute, Computed, Constraint, IndexTuning, Named, Privilege, Relation, RelationIndex,
    RowExpr, Rule, Sql, Statistics,
};
use crate::parser::ast::{Like, LikeOption, SequenceOptions};
use crate::statement::TableChange;

/// A relation whose columns have been copied into a new table.
pub struct Template<'a> {
    like: &'a Like,
    source: &'a Relation,
    /// Where the first of them is in the new table.
    start: usize,
}

impl Template<'_> {
    fn includes(&self, option: LikeOption) -> bool {
        self.like.included.contains(&option)
    }

    fn comment(&self, comment: &Option<String>) -> Option<String> {
        comment.clone().filter(|_| self.includes(LikeOption::Comments))
    }

    /// Where an attribute of the source is in the new table.
    fn position(&self, at: usize) -> usize {
        self.start + self.source.visible().take_while(|(own, _)| *own < at).count()
    }

    fn sql(&self, sql: &Sql) -> Sql {
        let mut sql = sql.clone();
        for named in sql.names.values_mut() {
            *named = match *named {
                Named::Column(at) => Named::Column(self.position(at)),
                Named::Columns(first, last) => {
                    Named::Columns(self.position(first), self.position(last))
                }
                other => other,
            };
        }
        sql
    }

    fn row_expr(&self, old: &RowExpr) -> RowExpr {
        let mut new = old.clone();
        new.sql = self.sql(&old.sql);
        new.expr.replace_columns(&mut |at, ty| Some(Expr::Column(self.position(at), ty.clone())));
        new
    }

    fn attribute(&self, at: usize, old: &Attribute) -> Attribute {
        let mut new = Attribute::new(self.position(at) as u32 + 1, &old.name, old.ty.clone());
        new.collation = old.collation;
        (new.not_null, new.comment) = (old.not_null, self.comment(&old.comment));
        if self.includes(LikeOption::Defaults) && old.identity.is_none() {
            new.default.clone_from(&old.default);
        }
        if self.includes(LikeOption::Generated) {
            new.generated = old.generated.as_ref().map(|value| self.row_expr(value));
        }
        if self.includes(LikeOption::Storage) {
            new.tuning.storage = old.tuning.storage;
        }
        if self.includes(LikeOption::Compression) {
            new.tuning.compression = old.tuning.compression;
        }
        new
    }
}

impl<'a> Definer<'a> {
    pub(super) fn copy_columns(
        &mut self,
        change: &mut TableChange,
        like: &'a Like,
    ) -> Result<Template<'a>> {
        let source = self.binder.relation(&like.relation)?;
        if source.sequence().is_some() {
            let message = format!("relation \"{}\" is invalid in LIKE clause", source.name);
            return fail(SqlState::WRONG_OBJECT_TYPE, message);
        }
        self.binder.require_privilege(source.oid, Privilege::Select)?;
        let template = Template { like, source, start: change.table.attributes.len() };
        if template.start + source.visible().count() > MAX_COLUMNS {
            let message = format!("tables can have at most {MAX_COLUMNS} columns");
            return fail(SqlState::TOO_MANY_COLUMNS, message);
        }
        for (at, old) in source.visible() {
            check_storable(&old.ty)?;
            change.table.attributes.push(template.attribute(at, old));
            if let Some(identity) = old.identity.filter(|_| template.includes(LikeOption::Identity))
            {
                let sequence = self.catalog.relation(identity.sequence).sequence();
                let sequence = sequence.expect("an identity's sequence");
                let options = SequenceOptions {
                    increment: Some(sequence.increment),
                    start: Some(sequence.start),
                    min: Some(Some(sequence.min)),
                    max: Some(Some(sequence.max)),
                    cache: Some(sequence.cache),
                    cycles: Some(sequence.cycles),
                    ..SequenceOptions::default()
                };
                self.add_sequence(change, template.position(at), Some(identity.always), &options)?;
            }
        }
        Ok(template)
    }

    /// It must come before the table's other indexes, since the first one holds the rows.
    pub(super) fn copy_primary_key(&self, table: &mut Relation, template: &Template) -> Result<()> {
        let key = template.source.primary_key().filter(|_| template.includes(LikeOption::Indexes));
        let Some(key) = key else { return Ok(()) };
        if table.primary_key().is_some() {
            let message =
                format!("multiple primary keys for table \"{}\" are not allowed", table.name);
            return fail(SqlState::INVALID_TABLE_DEFINITION, message);
        }
        self.copy_index(table, template, key)
    }

    /// The checks, the statistics, and the indexes other than the primary key.
    pub(super) fn copy_parts(&self, table: &mut Relation, template: &Template) -> Result<()> {
        let source = template.source;
        for old in source.constraints.iter().filter(|_| template.includes(LikeOption::Constraints))
        {
            let Rule::Check(test) = &old.rule else { continue };
            check_name_is_new(table, &old.name)?;
            table.constraints.push(Constraint {
                oid: self.oid(),
                rule: Rule::Check(template.row_expr(test)),
                is_validated: true,
                comment: template.comment(&old.comment),
                ..old.clone()
            });
        }
        for old in source.indexes.iter().filter(|index| index.name.is_some() && !index.primary) {
            if template.includes(LikeOption::Indexes) {
                self.copy_index(table, template, old)?;
            }
        }
        for old in
            source.tuning.statistics.iter().filter(|_| template.includes(LikeOption::Statistics))
        {
            let mut new = Statistics {
                oid: self.oid(),
                schema: table.schema,
                owner: self.binder.context.role,
                columns: old.columns.iter().map(|at| template.position(*at)).collect(),
                exprs: old.exprs.iter().map(|sql| template.sql(sql)).collect(),
                target: None,
                comment: template.comment(&old.comment),
                ..old.clone()
            };
            new.name = self.statistics_name(table, &new);
            table.tuning.statistics.push(new);
        }
        Ok(())
    }

    fn copy_index(
        &self,
        table: &mut Relation,
        template: &Template,
        old: &RelationIndex,
    ) -> Result<()> {
        let key = old.key.iter().map(|(at, order)| (template.position(*at), *order));
        let computed = old.computed.as_ref().map(|Computed { key, predicate }| Computed {
            key: key.iter().map(|(part, order)| (template.row_expr(part), *order)).collect(),
            predicate: predicate.as_ref().map(|test| template.row_expr(test)),
        });
        let included = old.included(template.source).into_iter();
        let mut tuning = IndexTuning {
            included: included.map(|at| table.attributes[template.position(at)].id).collect(),
            is_clustered: false,
            is_replica_identity: false,
            ..old.tuning.clone()
        };
        tuning.parts.iter_mut().for_each(|part| part.statistics_target = None);
        let new = RelationIndex {
            unique: old.unique,
            constraint: old.constraint,
            primary: old.primary,
            computed,
            comment: template.comment(&old.comment),
            hnsw: old.hnsw,
            tuning,
            ..RelationIndex::new(self.oid(), key.collect())
        };
        let suffix = match (old.primary, old.constraint) {
            (true, _) => "pkey",
            (_, true) => "key",
            _ => "idx",
        };
        let new = self.named_index(table, new, None, suffix)?;
        table.indexes.push(new);
        Ok(())
    }
}
