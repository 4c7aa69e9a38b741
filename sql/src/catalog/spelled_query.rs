//! A stored query as SQL that means the same today, after its relations' columns have changed.
//!
//! Where it can, a relation stays itself and gives its columns their old names as aliases. So a view
//! still groups by a primary key, follows whole rows and is updatable. Otherwise a subquery gives the
//! old columns.

use std::collections::BTreeMap;

use freshet_expr::quote_identifier;

use super::{
    Attribute, Named, Oid, PRIMARY_KEY_USE, Relation, RelationKind, Speller, StarColumn,
    StoredQuery,
};
use crate::parser::ast::{Name, Offset};
use crate::parser::{Spelling, has_bare_star, has_inner_star, kept_labels, names_at, respell};

/// How much of a relation's name an alias repeats, so that its number fits in a name.
const MAX_ALIAS_STEM_BYTES: usize = 50;

impl Speller<'_> {
    /// The query of a view or a function.
    pub fn query(self, reader: &Relation) -> Option<String> {
        let stored = reader.stored_query.as_deref()?;
        let text = &stored.sql.text;
        let read_at = |at: Offset| match stored.sql.names.get(&at)? {
            Named::Object(oid) => self.catalog.get_relation(*oid).zip(stored.columns.get(oid)),
            _ => None,
        };
        let mut reads = stored.sql.names.keys().filter_map(|at| read_at(*at));
        let expands_stars = reads.any(|(read, then)| has_grown(read, then));
        let names = names_at(text, |at| stored.sql.names.contains_key(&at));
        let aliases = self.aliases(stored, &names);
        let is_renamed = |name: &&Name| match stored.sql.names[&name.at] {
            Named::Function(oid) => {
                self.catalog.object(oid).is_some_and(|it| it.name() != name.last())
            }
            Named::Qualifier { relation, parts, .. } => {
                aliases.contains_key(&relation) && usize::from(parts) == name.parts.len()
            }
            _ => false,
        };
        let labels = kept_labels(text, &names.iter().filter(is_renamed).collect::<Vec<_>>());
        Some(respell(text, labels, |at| {
            if let Some(columns) = reader.stars.get(&at) {
                return expands_stars.then(|| Spelling::Plain(listed(columns, &aliases)));
            }
            let (named, written) = (*stored.sql.names.get(&at)?, &text[at..]);
            if let Named::Qualifier { relation, parts, .. } = named {
                let alias = aliases.get(&relation).cloned();
                return Some(Spelling::Qualifier { parts: parts.into(), alias });
            }
            // A function's body is shown as it was written, for as long as that means the same.
            let qualified = Speller { search_path: &[], ..self }.spell(named, written, reader)?;
            let name = match reader.function() {
                Some(_) if written.starts_with(&qualified) => qualified,
                _ => self.spell(named, written, reader)?,
            };
            Some(match read_at(at) {
                Some((read, _)) => {
                    as_it_was(read, name, aliases.get(&read.oid).cloned(), reader, stored)
                }
                None => self.exactly(named, name, reader),
            })
        }))
    }

    /// New aliases for the relations that cannot go by the names that they were written with, since
    /// only their schemas told them from others.
    fn aliases(self, stored: &StoredQuery, names: &[Name]) -> BTreeMap<Oid, String> {
        let mut reads = Vec::new();
        for name in names {
            if let Named::Object(oid) = stored.sql.names[&name.at]
                && let Some(read) = self.catalog.get_relation(oid)
                && let Some(then) = stored.columns.get(&oid)
            {
                reads.push((oid, name.last(), read.name == name.last() && has_columns(read, then)));
            }
        }
        let has_changed = reads.iter().any(|(.., is_as_written)| !is_as_written);
        let (text, mut aliases) = (stored.sql.text.to_lowercase(), BTreeMap::new());
        let mut numbers = 1..;
        for (oid, written, _) in &reads {
            let has_twin = reads.iter().any(|(other, name, _)| other != oid && name == written);
            let is_hidden = stored.sql.names.values().any(|named| {
                matches!(named, Named::Qualifier { relation, needs_schema: true, .. } if relation == oid)
            });
            if (is_hidden || has_twin && has_changed) && !aliases.contains_key(oid) {
                let stem = &written[..written.floor_char_boundary(MAX_ALIAS_STEM_BYTES)];
                let mut candidates = numbers.by_ref().map(|number| format!("{stem}_{number}"));
                let alias = candidates.find(|alias| !text.contains(&alias.to_lowercase()));
                aliases.insert(*oid, alias.expect("an endless range"));
            }
        }
        aliases
    }
}

fn listed(columns: &[StarColumn], aliases: &BTreeMap<Oid, String>) -> String {
    let spell = |StarColumn { qualifier, relation, label }: &StarColumn| match relation
        .and_then(|oid| aliases.get(&oid))
        .or(qualifier.as_ref())
    {
        Some(item) => format!("{}.{}", quote_identifier(item), quote_identifier(label)),
        None => quote_identifier(label).into_owned(),
    };
    columns.iter().map(spell).collect::<Vec<_>>().join(", ")
}

fn has_columns(read: &Relation, then: &[(u32, String)]) -> bool {
    read.visible().map(|(_, now)| (now.id, &now.name)).eq(then.iter().map(|(id, old)| (*id, old)))
}

fn has_grown(read: &Relation, then: &[(u32, String)]) -> bool {
    read.visible().any(|(at, _)| then.iter().all(|(id, old)| read.find_again(*id, old) != Some(at)))
}

/// The item of `FROM` that shows `read`, now called `name`, with the columns that it had.
fn as_it_was(
    read: &Relation,
    name: String,
    new_alias: Option<String>,
    reader: &Relation,
    stored: &StoredQuery,
) -> Spelling {
    let (then, text) = (&stored.columns[&read.oid], stored.sql.text.to_lowercase());
    if has_columns(read, then) {
        return Spelling::Relation {
            sql: name,
            own_name: Some(read.name.clone()),
            alias: new_alias,
        };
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
        return Spelling::Relation { sql: subquery, own_name: None, alias: new_alias };
    }
    let alias = |(_, now): (usize, &Attribute)| match old_name(now) {
        Some(at) => then[at].1.clone(),
        // A new column must not take a name that the query uses for something else.
        None if text.contains(&now.name.to_lowercase())
            || text.contains("natural")
            || stored.columns.values().flatten().any(|(_, old)| *old == now.name) =>
        {
            format!("added_column_{}", now.id)
        }
        None => now.name.clone(),
    };
    let columns: Vec<String> = read.visible().map(alias).collect();
    let has_aliases = columns.iter().ne(read.visible().map(|(_, now)| &now.name));
    let shown = then.iter().map(|(_, old)| old.clone()).collect();
    Spelling::Aliased { sql: name, columns, has_aliases, shown, subquery, alias: new_alias }
}
