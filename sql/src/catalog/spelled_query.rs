//! A stored query as SQL that means the same today, after its relations' columns have changed.
//!
//! Where it can, a relation stays itself and gives its columns their old names as aliases. So a view
//! still groups by a primary key, follows whole rows and is updatable. Otherwise a subquery gives the
//! old columns.

use freshet_expr::quote_identifier;

use super::updatable::sole_relation;
use super::{Attribute, Named, PRIMARY_KEY_USE, Relation, RelationKind, Source, Speller};
use crate::parser::ast::{Body, ExprKind, Offset};
use crate::parser::{Parser, Spelling, has_bare_star, has_inner_star, parse_part, respell};

impl Speller<'_> {
    /// The query of a view or a function.
    pub fn query(self, reader: &Relation) -> Option<String> {
        let source = reader.source.as_deref()?;
        let text = &source.sql.text;
        let (sole, stars) = stars_over_one_relation(text).unzip();
        let read_at = |at: Offset| match source.sql.names.get(&at)? {
            Named::Object(oid) => self.catalog.get_relation(*oid).zip(source.columns.get(oid)),
            _ => None,
        };
        Some(respell(text, |at| {
            if stars.iter().flatten().any(|star| *star == at) {
                let (_, then) = read_at(sole?).filter(|(read, then)| has_grown(read, then))?;
                let names: Vec<_> = then.iter().map(|(_, name)| quote_identifier(name)).collect();
                return Some(Spelling::Plain(names.join(", ")));
            }
            let named = *source.sql.names.get(&at)?;
            // A function's body is shown as it was written, for as long as that means the same.
            let qualified = Speller { search_path: &[], ..self }.spell(named, reader)?;
            let name = match reader.function() {
                Some(_) if text[at..].starts_with(&qualified) => qualified,
                _ => self.spell(named, reader)?,
            };
            Some(match read_at(at) {
                Some((read, _)) => as_it_was(read, name, reader, source, sole == Some(at)),
                None => Spelling::Plain(name),
            })
        }))
    }
}

/// If the query selects from one relation, where that is named, and where its list has a bare `*`.
fn stars_over_one_relation(text: &str) -> Option<(Offset, Vec<Offset>)> {
    let Body::Select(select) = parse_part(text, Parser::query).ok()?.body else { return None };
    if select.from.iter().flat_map(|item| &item.alias).any(|alias| !alias.columns.is_empty()) {
        return None;
    }
    let exprs = select.targets.iter().map(|target| &target.expr);
    let stars =
        exprs.filter(|expr| matches!(&expr.kind, ExprKind::Star(names) if names.is_empty()));
    // `TABLE t` has one that is not written.
    let written = stars.map(|star| star.at).filter(|at| text[*at..].starts_with('*'));
    Some((sole_relation(&select)?, written.collect()))
}

fn has_grown(read: &Relation, then: &[(u32, String)]) -> bool {
    read.visible().any(|(at, _)| then.iter().all(|(id, old)| read.find_again(*id, old) != Some(at)))
}

/// The item of `FROM` that shows `read`, now called `name`, with the columns that it had.
fn as_it_was(
    read: &Relation,
    name: String,
    reader: &Relation,
    source: &Source,
    is_sole: bool,
) -> Spelling {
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
        !is_sole && has_bare_star(&text) || has_inner_star(&text) && !needs_itself;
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
    let mut columns: Vec<String> = read.visible().map(alias).collect();
    if columns.iter().eq(read.visible().map(|(_, now)| &now.name)) {
        columns.clear();
    }
    let shown = then.iter().map(|(_, old)| old.clone()).collect();
    Spelling::Aliased { sql: name, columns, shown, subquery }
}
