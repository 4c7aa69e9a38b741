//! The changes to a relation that only tune PostgreSQL, and `CLUSTER` and `REINDEX`.

use freshet_expr::Expr;
use freshet_types::{Error, Result, SqlState};

use super::storage_options::Holder;
use super::{Definer, nothing};
use crate::binder::fail;
use crate::binder::names::attribute;
use crate::catalog::{
    Attribute, CatalogChange, Method, Privilege, Relation, RelationKind, ReplicaIdentity,
};
use crate::parser::ast::{ColumnTune, Ident, Name, ObjectKind, Reindexed, Tune};
use crate::statement::{Definition, Statement};

const MAX_STATISTICS_TARGET: i16 = 10_000;

impl Definer<'_> {
    pub(super) fn tune_relation(&mut self, old: &Relation, tune: &Tune) -> Result<Definition> {
        let applies = match tune {
            Tune::Logged(_) => old.kind == RelationKind::Table || old.sequence().is_some(),
            Tune::DisableTriggers => old.kind == RelationKind::Table,
            _ => old.kind.is_stored(),
        };
        if !applies {
            let message =
                format!("this action cannot be performed on {} \"{}\"", old.noun(), old.name);
            return fail(SqlState::WRONG_OBJECT_TYPE, message);
        }
        let mut relation = old.clone();
        match tune {
            Tune::Column(name, tune) => {
                self.tune_column(&mut relation.attributes[attribute(old, name)?], tune)?;
            }
            Tune::Part { .. } => {
                let message = "cannot refer to non-index column by number";
                return fail(SqlState::FEATURE_NOT_SUPPORTED, message);
            }
            Tune::Logged(is_logged) => return self.set_logged(old, *is_logged),
            Tune::Cluster(index) => self.set_clustered(&mut relation, index.as_ref())?,
            Tune::ReplicaIdentity(identity, index) => {
                self.set_replica_identity(&mut relation, *identity, index.as_ref())?;
            }
            Tune::DisableTriggers
                if old.constraints.iter().any(|constraint| constraint.foreign_key().is_some())
                    || self.catalog.references_to(old.oid).next().is_some() =>
            {
                return Err(Error::unsupported("DISABLE TRIGGER ALL on a table with foreign keys")
                    .with_hint("Make the keys DEFERRABLE, and use SET CONSTRAINTS ALL DEFERRED."));
            }
            Tune::DisableTriggers | Tune::Nothing => return Ok(nothing()),
        }
        self.put(relation.into())
    }

    pub(super) fn tune_column(&mut self, column: &mut Attribute, tune: &ColumnTune) -> Result<()> {
        let (ty, tuning) = (&column.ty, &mut column.tuning);
        let invalid = |what: &str, name: &Ident| {
            let message = format!("invalid {what} \"{}\"", name.text);
            Error::new(SqlState::INVALID_PARAMETER_VALUE, message).with_position(name.at)
        };
        let fixed_size = |fault: &str| {
            fail(SqlState::FEATURE_NOT_SUPPORTED, format!("column data type {ty} {fault}"))
        };
        match tune {
            ColumnTune::Statistics(target) => {
                tuning.statistics_target = self.statistics_target(*target)?;
            }
            ColumnTune::Storage(name) => {
                tuning.storage = match name.text.to_ascii_lowercase().as_str() {
                    "default" => None,
                    "plain" => Some('p'),
                    "main" => Some('m'),
                    "external" => Some('e'),
                    "extended" => Some('x'),
                    _ => return Err(invalid("storage type", name)),
                };
                if ty.size() >= 0 && tuning.storage.is_some_and(|storage| storage != 'p') {
                    return fixed_size("can only have storage PLAIN");
                }
            }
            ColumnTune::Compression(name) => {
                tuning.compression = match name.text.as_str() {
                    "default" => None,
                    _ if ty.size() >= 0 => return fixed_size("does not support compression"),
                    "pglz" => Some('p'),
                    "lz4" => Some('l'),
                    _ => return Err(invalid("compression method", name)),
                };
            }
            ColumnTune::Options { options, is_reset } => {
                Holder::Column.apply(&mut tuning.options, options, *is_reset)?;
            }
        }
        Ok(())
    }

    /// `None` is the default.
    pub(super) fn statistics_target(&mut self, target: i64) -> Result<Option<i16>> {
        if target < -1 {
            let message = format!("statistics target {target} is too low");
            return fail(SqlState::INVALID_PARAMETER_VALUE, message);
        }
        if target > MAX_STATISTICS_TARGET.into() {
            let message = format!("lowering statistics target to {MAX_STATISTICS_TARGET}");
            self.notice(SqlState::INVALID_PARAMETER_VALUE, message);
            return Ok(Some(MAX_STATISTICS_TARGET));
        }
        Ok((target >= 0).then_some(target as i16))
    }

    /// A table's sequences go with it. A dump must restore into PostgreSQL, where no logged table may
    /// refer to an unlogged one.
    fn set_logged(&self, old: &Relation, is_logged: bool) -> Result<Definition> {
        let refusal = |reason: String| {
            let state = if is_logged { "logged" } else { "unlogged" };
            let message = format!("could not change \"{}\" to {state} because {reason}", old.name);
            fail(SqlState::INVALID_TABLE_DEFINITION, message)
        };
        if self.catalog.is_temporary(old.schema) {
            return refusal("it is temporary".into());
        }
        for key in old.constraints.iter().filter_map(|constraint| constraint.foreign_key()) {
            let parent = self.catalog.relation(key.parent);
            if is_logged && parent.oid != old.oid && parent.tuning.is_unlogged {
                return refusal(format!("it references unlogged table \"{}\"", parent.name));
            }
        }
        for (child, ..) in self.catalog.references_to(old.oid) {
            if !is_logged && child.oid != old.oid && !child.tuning.is_unlogged {
                return refusal(format!("logged table \"{}\" references it", child.name));
            }
        }
        let sequences = self.catalog.owned_sequences(old.oid);
        let mut changes = Vec::new();
        for relation in sequences.into_iter().map(|(sequence, _)| sequence).chain([old]) {
            let mut relation = relation.clone();
            relation.tuning.is_unlogged = !is_logged;
            changes.push(CatalogChange::Put(relation.into()));
        }
        Ok(Definition::Changes(changes))
    }

    /// The position of an index among those of a table.
    pub(super) fn index_of(&self, table: &Relation, Ident { text, .. }: &Ident) -> Result<usize> {
        match table.indexes.iter().position(|index| index.name.as_ref() == Some(text)) {
            Some(position) => Ok(position),
            None if self.catalog.find_owner(table.schema, text).is_some() => fail(
                SqlState::WRONG_OBJECT_TYPE,
                format!("\"{text}\" is not an index for table \"{}\"", table.name),
            ),
            None => fail(
                SqlState::UNDEFINED_OBJECT,
                format!("index \"{text}\" for table \"{}\" does not exist", table.name),
            ),
        }
    }

    fn set_clustered(&self, table: &mut Relation, name: Option<&Ident>) -> Result<()> {
        table.indexes.iter_mut().for_each(|index| index.tuning.is_clustered = false);
        let Some(name) = name else { return Ok(()) };
        let position = self.index_of(table, name)?;
        let index = &mut table.indexes[position];
        if index.tuning.method != Method::Btree
            || index.hnsw.is_some()
            || index.predicate().is_some()
        {
            return Err(Error::unsupported("clustering on an index that is partial, or no btree,"));
        }
        index.tuning.is_clustered = true;
        Ok(())
    }

    fn set_replica_identity(
        &self,
        table: &mut Relation,
        identity: ReplicaIdentity,
        name: Option<&Ident>,
    ) -> Result<()> {
        table.tuning.replica_identity = identity;
        table.indexes.iter_mut().for_each(|index| index.tuning.is_replica_identity = false);
        let Some(name) = name else { return Ok(()) };
        let position = self.index_of(table, name)?;
        let index = &table.indexes[position];
        let unfit = |code, fault: &str| {
            let message =
                format!("index \"{}\" cannot be used as replica identity: {fault}", name.text);
            fail(code, message)
        };
        if !index.unique {
            return unfit(SqlState::WRONG_OBJECT_TYPE, "it is not unique");
        }
        if index.computed.is_some() {
            return unfit(SqlState::FEATURE_NOT_SUPPORTED, "it is partial, or on expressions");
        }
        if index.key.iter().any(|(at, _)| !table.attributes[*at].not_null) {
            return unfit(SqlState::WRONG_OBJECT_TYPE, "one of its columns is nullable");
        }
        table.indexes[position].tuning.is_replica_identity = true;
        Ok(())
    }

    /// `ALTER INDEX … ALTER COLUMN … SET STATISTICS`, and the actions that change nothing.
    pub(super) fn tune_index(
        &mut self,
        old: &Relation,
        name: &str,
        tune: &Tune,
    ) -> Result<Definition> {
        let position = self.index_of(old, &Ident { text: name.into(), at: 0 })?;
        let parts = old.indexes[position].parts(old);
        let (at, target) = match tune {
            Tune::Nothing => return Ok(nothing()),
            Tune::Part { number: ..=0, .. } => {
                return fail(SqlState::INVALID_PARAMETER_VALUE, "column numbers start at 1");
            }
            Tune::Part { number, target } => (usize::try_from(number - 1).ok(), target),
            Tune::Column(column, ColumnTune::Statistics(target)) => {
                (parts.iter().position(|(part, _)| old.label(part) == column.text), target)
            }
            _ => {
                let message = format!("this action cannot be performed on index \"{name}\"");
                return fail(SqlState::WRONG_OBJECT_TYPE, message);
            }
        };
        let Some(at) =
            at.filter(|at| *at < parts.len() + old.indexes[position].included(old).len())
        else {
            return fail(
                SqlState::UNDEFINED_COLUMN,
                format!("index \"{name}\" has no such column"),
            );
        };
        if parts.get(at).is_none_or(|(part, _)| matches!(part, Expr::Column(..))) {
            let message =
                format!("cannot alter statistics on non-expression column of index \"{name}\"");
            return Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, message)
                .with_hint("Alter statistics on the table's column instead."));
        }
        let mut relation = old.clone();
        let tuning = &mut relation.indexes[position].tuning;
        tuning.parts.resize_with(parts.len(), Default::default);
        tuning.parts[at].statistics_target = self.statistics_target(*target)?;
        self.put(relation.into())
    }

    /// Only records the index. No query may rely on the order in which rows are stored.
    pub(super) fn cluster(
        &mut self,
        table: Option<&Name>,
        index: Option<&Ident>,
    ) -> Result<Definition> {
        let Some(table) = table else { return Ok(nothing()) };
        let mut table = self.maintained(table)?;
        if index.is_some() {
            self.set_clustered(&mut table, index)?;
            return self.put(table.into());
        }
        if !table.indexes.iter().any(|index| index.tuning.is_clustered) {
            let message =
                format!("there is no previously clustered index for table \"{}\"", table.name);
            return fail(SqlState::UNDEFINED_OBJECT, message);
        }
        Ok(nothing())
    }

    /// Merges keep every index compact, so there is nothing to do but check the name and the role.
    pub(super) fn reindex(&mut self, target: &Reindexed) -> Result<Statement> {
        match target {
            Reindexed::Database(name) => {
                if let Some(name) = name
                    && self.check_database(name).is_err()
                {
                    return Err(Error::unsupported("reindexing another database"));
                }
                self.require_database_owner()?;
            }
            Reindexed::Named(ObjectKind::Schema, name) => {
                let schema = self.catalog.object(self.binder.schema(&name.to_string())?);
                if let Some(schema) =
                    schema.filter(|_| !self.catalog.is_superuser(self.binder.context.role))
                {
                    self.binder.check_changeable(schema)?;
                }
            }
            Reindexed::Named(ObjectKind::Index, name) => {
                match self.binder.find(ObjectKind::Index, name)? {
                    Some(table) => self.binder.require_privilege(table, Privilege::Maintain)?,
                    None => drop(self.binder.lookup(name)?),
                }
            }
            Reindexed::Named(_, name) => drop(self.maintained(name)?),
        }
        Ok(Statement::Maintain("REINDEX"))
    }

    fn maintained(&mut self, name: &Name) -> Result<Relation> {
        let relation = self.binder.relation(name)?;
        self.binder.require_privilege(relation.oid, Privilege::Maintain)?;
        if !relation.kind.is_stored() {
            let message = format!("\"{}\" is not a table or materialized view", relation.name);
            return fail(SqlState::WRONG_OBJECT_TYPE, message);
        }
        Ok(Relation::clone(relation))
    }
}
