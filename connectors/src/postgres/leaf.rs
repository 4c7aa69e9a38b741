//! How the tuples of one table, partition or heir become a source's records.

use super::columns::Bindings;
use super::identifier;
use super::pgoutput::{Datum, Layout, Tuple};
use super::shape::{Member, Shape};
use crate::record::Cell;
use crate::source::origin_of;

pub struct Leaf {
    /// Qualified and quoted.
    pub name: String,
    pub layout: Layout,
    /// The query of its rows, as tuples.
    pub select: String,
    /// The source's columns, each with its place in a tuple.
    cells: Vec<(String, usize)>,
    /// The places of the values that tell a row from others.
    identity: Vec<usize>,
    /// Its OID, if those tell it only from the others in this leaf.
    pub scope: Option<[u8; 4]>,
}

impl Leaf {
    /// A partition may have its columns in another order, and an heir may have more.
    pub fn new(shape: &Shape, member: &Member, bindings: &Bindings) -> Self {
        let place = |name: &str| member.sent().position(|column| column.name == name);
        let (root, key) = (&shape.root, shape.key());
        let (identity, scope): (Vec<_>, _) = if !key.is_empty() && member.identifies_by(&key) {
            (root.sent().filter(|column| key.contains(&column.name.as_str())).collect(), None)
        } else if member.is_full() {
            (root.sent().collect(), None)
        } else {
            (member.key_columns().collect(), Some(member.oid.to_be_bytes()))
        };
        let cell =
            |(own, number): (&String, i16)| Some((own.clone(), place(&root.column(number)?.name)?));
        let names: Vec<_> = member.sent().map(|column| identifier(&column.name)).collect();
        let identifies = |number| member.is_full() || member.key.contains(&number);
        Self {
            name: member.name.clone(),
            layout: member.sent().map(|it| (it.ty, it.modifier, identifies(it.number))).collect(),
            select: format!("SELECT {} FROM ONLY {}", names.join(", "), member.name),
            cells: bindings.numbers().filter_map(cell).collect(),
            identity: identity.iter().filter_map(|column| place(&column.name)).collect(),
            scope,
        }
    }

    pub fn record<'a>(&'a self, tuple: &Tuple<'a>) -> Vec<(&'a str, Cell<'a>)> {
        let cell = |at: usize| match tuple.get(at) {
            Some(Datum::Text(text)) => Cell::Exact((*text).into()),
            Some(Datum::Unchanged) => Cell::Unchanged,
            Some(Datum::Null) | None => Cell::Null,
        };
        self.cells.iter().map(|(name, at)| (name.as_str(), cell(*at))).collect()
    }

    fn identity<'a>(&self, tuple: &Tuple<'a>) -> impl Iterator<Item = Option<&'a str>> {
        self.identity.iter().map(|at| match tuple.get(*at) {
            Some(Datum::Text(text)) => Some(*text),
            _ => None,
        })
    }

    pub fn origin(&self, tuple: &Tuple) -> Vec<u8> {
        let scope = self.scope.iter().map(|oid| Some(&oid[..]));
        origin_of(scope.chain(self.identity(tuple).map(|part| part.map(str::as_bytes))))
    }

    /// Where a person would look for the row.
    pub fn place(&self, tuple: &Tuple) -> String {
        let values: Vec<_> = self.identity(tuple).map(|part| part.unwrap_or("NULL")).collect();
        let place = format!("{} ({})", self.name, values.join(", "));
        place[..place.floor_char_boundary(200)].to_owned()
    }
}
