//! A stored query as SQL that means the same today, after its relations' columns have changed.
//!
//! Where it can, a relation stays itself and gives its columns their old names as aliases. So a view
//! still groups by a primary key, follows whole rows and is updatable. Otherwise a subquery gives the
//! old columns.

use freshet_expr::quote_identifier;

use super::{Attribute, Named, PRIMARY_KEY_USE, Relation, RelationKind, Source, Speller};
use crate::parser::ast::Offset;
use crate::parser::{Spelling, has_bare_star, has_inner_star, respell};

impl Speller<'_> {
    /// The query of a view or a function.
    pub fn query(self, reader: &Relation) -> Option<String> {
        let source = reader.source.as_deref()?;
        let text = &source.sql.text;
        let read_at = |at: Offset| match source.sql.names.get(&at)? {
            Named::Object(oid) => self.catalog.get_relation(*oid).zip(source.columns.get(oid)),
            _ => None,
        };
        let mut reads = source.sql.names.keys().filter_map(|at| read_at(*at));
        let expands_stars = reads.any(|(read, then)| has_grown(read, then));
        Some(respell(text, |at| {
            if let Some(columns) = reader.stars.get(&at) {
                return expands_stars.then(|| Spelling::Plain(columns.clone()));
            }
            let (named, written) = (*source.sql.names.get(&at)?, &text[at..]);
            // A function's body is shown as it was written, for as long as that means the same.
            let qualified = Speller { search_path: &[], ..self }.spell(named, written, reader)?;
            let name = match reader.function() {
                Some(_) if written.starts_with(&qualified) => qualified,
                _ => self.spell(named, written, reader)?,
            };
            Some(match read_at(at) {
                Some((read, _)) => as_it_was(read, name, reader, source),
                None => self.exactly(named, name, reader),
            })
        }))
    }
}

fn has_grown(read: &Relation, then: &[(u32, String)]) -> bool {
    read.visible().any(|(at, _)| then.iter().all(|(id, old)| read.find_again(*id, old) != Some(at)))
}

/// The item of `FROM` that shows `read`, now called `name`, with the columns that it had.
fn as_it_was(read: &Relation, name: String, reader: &Relation, source: &Source) -> Spelling {
    let (then, text) = (&source.columns[&read.oid], source.sql.text.to_lowercase());
    if read
        .visible()
        .map(|(_, now)| (now.id, &now.name))
        .eq(then.iter().map(|(id, old)| (*id, old)))
    {
        return Spelling::Source { sql: name, own_name: Some(read.name.clone()) };
    }
    let is_system = read.kind == RelationKind::System;
    let is_used = |id: u32| is_system || reader.uses.contains(&(read.oid, id));
    let columns = then.iter().map(|(id, old)| {
        let now = read.find_again(*id, old).map(|at| &read.attributes[at]);
        let now = now.filter(|now| !now.hidden && is_used(now.id));
        let value = now.map_or("NULL".into(), |now| quote_identifier(&now.name));
        format!("{value} AS {}", quote_identifier(old))
    });
    let subquery = format!("(SELECT {} FROM {name})", columns.collect::<Vec<_>>().join(", "));
    let needs_itself =
        reader.uses.contains(&(read.oid, PRIMARY_KEY_USE)) || reader.whole_rows.contains(&read.oid);
    let has_lasting_star =
        reader.stars.is_empty() && has_bare_star(&text) || has_inner_star(&text) && !needs_itself;
    let may_show_more =
        has_lasting_star && has_grown(read, then) && then.iter().all(|(id, _)| is_used(*id));
    let old_name = |now: &Attribute| then.iter().position(|(id, _)| *id == now.id);
    let keeps_order = read.visible().filter_map(|(_, now)| old_name(now)).is_sorted();
    if is_system || may_show_more || !keeps_order {
        return Spelling::Source { sql: subquery, own_name: None };
    }
    let alias = |(_, now): (usize, &Attribute)| match old_name(now) {
        Some(at) => then[at].1.clone(),
        // A new column must not take a name that the query uses for something else.
        None if text.contains(&now.name.to_lowercase())
            || text.contains("natural")
            || source.columns.values().flatten().any(|(_, old)| *old == now.name) =>
        {
            format!("added_column_{}", now.id)
        }
        None => now.name.clone(),
    };
    let columns: Vec<String> = read.visible().map(alias).collect();
    let has_aliases = columns.iter().ne(read.visible().map(|(_, now)| &now.name));
    let shown = then.iter().map(|(_, old)| old.clone()).collect();
    Spelling::Aliased { sql: name, columns, has_aliases, shown, subquery }
}
