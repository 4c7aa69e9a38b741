//! Sequences: those that stand alone, and those of serial and identity columns.

use freshet_expr::Expr;
use freshet_types::{Result, SqlState, TimeZone, Type};

use super::index::derived_name;
use super::{Definer, nothing};
use crate::binder::fail;
use crate::binder::names::attribute;
use crate::binder::objects::{host_call, oid_literal};
use crate::catalog::{
    Attribute, CatalogChange, Identity, Named, Oid, Relation, RelationIndex, RelationKind, RowExpr,
    Sequence, Sql,
};
use crate::parser::ast::{Ident, Name, ObjectKind, SequenceOptions};
use crate::statement::{Definition, TableChange};

impl<'a> Definer<'a> {
    pub(super) fn create_sequence(
        &mut self,
        name: &Name,
        temporary: bool,
        if_not_exists: bool,
        options: &SequenceOptions,
    ) -> Result<Definition> {
        let schema = self.creation_schema(name, temporary)?;
        if !self.claim(schema, name.last(), if_not_exists)? {
            return Ok(nothing());
        }
        let sequence = self.sequence(None, Type::Int8, options)?;
        let mut relation = self.sequence_relation(schema, name.last(), sequence);
        relation.tuning.is_unlogged = options.is_unlogged == Some(true);
        self.put(relation.into())
    }

    fn sequence_relation(&mut self, schema: Oid, name: &str, sequence: Sequence) -> Relation {
        let mut relation = self.new_relation(schema, name, RelationKind::Sequence(sequence));
        let columns =
            [("last_value", Type::Int8), ("log_cnt", Type::Int8), ("is_called", Type::Bool)];
        relation.attributes.extend(
            columns.into_iter().zip(1..).map(|((name, ty), id)| Attribute::new(id, name, ty)),
        );
        relation.indexes.push(RelationIndex::new(relation.oid, Vec::new()));
        relation
    }

    /// The sequence with these options, and otherwise as it was.
    pub(super) fn sequence(
        &mut self,
        old: Option<&Sequence>,
        ty: Type,
        options: &SequenceOptions,
    ) -> Result<Sequence> {
        let invalid = |message: String| fail(SqlState::INVALID_PARAMETER_VALUE, message);
        let ty = options.ty.as_ref().map_or(Ok(ty), |ty| self.binder.data_type(ty))?;
        let Some(greatest) = greatest(&ty) else {
            return invalid("the type of a sequence must be smallint, integer, or bigint".into());
        };
        let increment = options.increment.or(old.map(|old| old.increment)).unwrap_or(1);
        // A bound that was that of the old type follows the type.
        let old_greatest = old.and_then(|old| self::greatest(&old.ty));
        let old_min = old.map(|old| match old_greatest {
            Some(limit) if old.min == -limit - 1 => -greatest - 1,
            _ => old.min,
        });
        let old_max = old.map(|old| if Some(old.max) == old_greatest { greatest } else { old.max });
        let (lowest, highest) = if increment > 0 { (1, greatest) } else { (-greatest - 1, -1) };
        let min = options.min.unwrap_or(old_min).unwrap_or(lowest);
        let max = options.max.unwrap_or(old_max).unwrap_or(highest);
        let start = options.start.or(old.map(|old| old.start)).unwrap_or(if increment > 0 {
            min
        } else {
            max
        });
        let counter = match (options.restart, old) {
            (None, Some(old)) => old.counter,
            (restart, _) => (self.oid(), restart.flatten().unwrap_or(start)),
        };
        let cache = options.cache.or(old.map(|old| old.cache)).unwrap_or(1);
        if increment == 0 || cache < 1 {
            return invalid(
                "INCREMENT must not be zero, and CACHE must be greater than zero".into(),
            );
        }
        if min >= max || max > greatest || min < -greatest - 1 {
            return invalid(format!(
                "MINVALUE ({min}) must be less than MAXVALUE ({max}), and both must fit type {ty}"
            ));
        }
        if let Some(outside) =
            [start, counter.1].into_iter().find(|value| !(min..=max).contains(value))
        {
            return invalid(format!(
                "START value ({outside}) must be between MINVALUE ({min}) and MAXVALUE ({max})"
            ));
        }
        let owned_by = match &options.owned_by {
            Some(column) => column.as_ref().map(|column| self.owning_column(column)).transpose()?,
            None => old.and_then(|old| old.owned_by),
        };
        let cycles = options.cycles.or(old.map(|old| old.cycles)).unwrap_or(false);
        Ok(Sequence { ty, start, increment, min, max, cache, cycles, counter, owned_by })
    }

    fn owning_column(&mut self, Name { parts, at }: &Name) -> Result<(Oid, usize)> {
        let Some((column, table @ [_, ..])) = parts.split_last() else {
            return fail(SqlState::SYNTAX_ERROR, "OWNED BY takes table.column or NONE");
        };
        let table = self
            .binder
            .relation_of_kind(&Name { parts: table.to_vec(), at: *at }, ObjectKind::Table)?;
        self.binder.check_changeable(&Relation::clone(table).into())?;
        Ok((table.oid, attribute(table, &Ident { text: column.clone(), at: *at })?))
    }

    /// Gives a column a sequence of its own to draw from. `always` is for an identity column.
    pub(super) fn add_sequence(
        &mut self,
        change: &mut TableChange,
        position: usize,
        always: Option<bool>,
        options: &SequenceOptions,
    ) -> Result<()> {
        let (table, column) = (&change.table, &change.table.attributes[position]);
        let sequence = Sequence {
            owned_by: Some((table.oid, position)),
            ..self.sequence(None, column.ty.clone(), options)?
        };
        let name = match &options.name {
            Some(name) => name.last().into(),
            None => derived_name(&table.name, &column.name, "seq", |name| {
                self.catalog.find_owner(table.schema, name).is_none()
            }),
        };
        let mut relation = self.sequence_relation(table.schema, &name, sequence);
        relation.meta.owner = table.meta.owner;
        relation.tuning.is_unlogged = options.is_unlogged.unwrap_or(table.tuning.is_unlogged);
        let expr = self.binder.assign(next_value(relation.oid, always.is_some()), column)?;
        let sql = Sql {
            text: "nextval(''::regclass)".into(),
            names: [("nextval(".len(), Named::Quoted(relation.oid))].into(),
        };
        let column = &mut change.table.attributes[position];
        column.default = Some(RowExpr { expr, sql, zone: TimeZone::utc() });
        column.identity = always.map(|always| Identity { sequence: relation.oid, always });
        change.before.push(CatalogChange::Put(relation.into()));
        Ok(())
    }
}

/// An identity column draws from its sequence whatever the writer's privileges on that.
pub(super) fn next_value(sequence: Oid, is_identity: bool) -> Expr {
    let function = if is_identity { "freshet_identity(regclass)" } else { "nextval(regclass)" };
    host_call(function, vec![oid_literal(sequence)], Type::Int8)
}

fn greatest(ty: &Type) -> Option<i64> {
    ty.is_integer().then(|| i64::MAX >> (64 - 8 * ty.size()))
}
