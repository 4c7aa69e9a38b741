//! What binding records for a definition, which must be able to bind its SQL again and to follow
//! what it reads.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::Binder;
use super::expr::CallZone;
use super::readings::Readings;
use crate::catalog::{Named, Oid, Relation, Sql, StarColumn, StoredQuery};
use crate::parser::ast::Offset;
use crate::plan::Query;

#[derive(Default)]
pub(crate) struct Recording {
    /// What was named, and where.
    pub named: BTreeMap<Offset, Named>,
    pub readings: Readings,
    /// The columns that each bare `*` stands for.
    pub stars: BTreeMap<Offset, Vec<StarColumn>>,
    /// The primary keys that `GROUP BY` relies on.
    pub key_uses: Vec<(Oid, u32)>,
    /// The relations whose whole rows are read.
    pub whole_rows: BTreeSet<Oid>,
    /// The enums whose names `pg_typeof` has made part of the result.
    pub printed_types: BTreeSet<Oid>,
    pub call_zone: CallZone,
    /// The functions that were stored unchecked, as they have now been bound.
    pub checked_functions: Vec<Relation>,
}

impl Binder<'_> {
    /// A part of the statement's text, with the names that have been bound in it.
    pub(crate) fn sql(&self, span: &Range<Offset>) -> Sql {
        let names =
            self.recording.named.range(span.clone()).map(|(at, named)| (at - span.start, *named));
        let sql = Sql { text: self.text[span.clone()].to_owned(), names: names.collect() };
        // A function's literals are read anew at each call.
        if self.function.is_some() { sql } else { self.recording.readings.apply(sql, span.start) }
    }

    pub(crate) fn stored_query(&self, span: &Range<Offset>, query: &Query) -> StoredQuery {
        let sql = self.sql(span);
        let read = sql.names.values().filter_map(|named| {
            if let Named::Object(oid) = named { self.catalog.get_relation(*oid) } else { None }
        });
        let columns = read
            .map(|read| (read.oid, read.visible().map(|(_, a)| (a.id, a.name.clone())).collect()));
        let labels = query.output.iter().map(|(label, _)| label.clone()).collect();
        StoredQuery { columns: columns.collect(), sql, zone: self.context.zone.clone(), labels }
    }

    pub(crate) fn used_columns(&self) -> BTreeSet<(Oid, u32)> {
        let named = self.mentions.iter().filter(|(_, mention)| mention.is_named);
        let mentioned = named.filter_map(|(id, _)| self.origins.get(id));
        mentioned.chain(&self.recording.key_uses).copied().collect()
    }
}
