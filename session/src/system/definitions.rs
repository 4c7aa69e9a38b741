//! Indexes, constraints, views and rules as the SQL that makes them.

use freshet_engine::plan::Hnsw;
use freshet_expr::{Expr, quote_identifier as quote};
use freshet_sql::catalog::{
    Oid, Reaction, Relation, RelationIndex, RelationKind, RowExpr, Rule, Speller,
};
use freshet_types::{Interval, TimeZone, Type, Value, text};

use super::{Introspection, tuning};

impl Introspection {
    pub(super) fn find_index(&self, oid: Oid) -> Option<(&Relation, &RelationIndex, &str)> {
        self.indexes().find(|(_, index, _)| index.oid == oid)
    }

    /// With a `part` other than zero, that part of the key alone.
    pub(super) fn index_definition(
        &self,
        oid: Oid,
        part: usize,
        is_pretty: bool,
    ) -> Option<String> {
        let (table, index, name) = self.find_index(oid)?;
        let parts = index.parts(table);
        let spell = |at: usize| match (&parts.get(at)?.0, &index.computed) {
            (Expr::Call { function, .. }, Some(computed))
                if function.name().starts_with(char::is_alphabetic) =>
            {
                let text = enclosed(self.speller().expr(&computed.key[at].0, table), true);
                Some(
                    if text.to_ascii_lowercase().starts_with(function.name()) && text.ends_with(')')
                    {
                        text
                    } else {
                        format!("({text})")
                    },
                )
            }
            (Expr::Column(position, _), _) => {
                Some(quote(&table.attributes[*position].name).into_owned())
            }
            (_, computed) => {
                let text = self.speller().expr(&computed.as_ref()?.key[at].0, table);
                Some(format!("({})", enclosed(text, is_pretty)))
            }
        };
        if part > parts.len() {
            let position = *index.included(table).get(part - parts.len() - 1)?;
            return Some(quote(&table.attributes[position].name).into_owned());
        }
        if part > 0 {
            return spell(part - 1);
        }
        let key = parts.iter().enumerate().filter_map(|(at, (part, order))| {
            let order = match (order.descending, order.nulls_first) {
                (false, false) => "",
                (false, true) => " NULLS FIRST",
                (true, true) => " DESC",
                (true, false) => " DESC NULLS LAST",
            };
            Some(format!("{}{}{order}", spell(at)?, tuning::part_clauses(index, at, &part.ty())))
        });
        let speller =
            if is_pretty { self.speller() } else { Speller { search_path: &[], ..self.speller() } };
        if let Some(Hnsw { metric, links, breadth }) = index.hnsw {
            let (table, column) = (speller.name_in(table.schema, &table.name), spell(0)?);
            let options = format!("m='{links}', ef_construction='{breadth}'");
            return Some(format!(
                "CREATE INDEX {} ON {table} USING hnsw ({column} {}) WITH ({options})",
                quote(name),
                metric.class()
            ));
        }
        let predicate = index.computed.iter().flat_map(|computed| &computed.predicate).next();
        Some(format!(
            "CREATE {}INDEX {} ON {} USING {} ({}){}{}{}",
            if index.unique { "UNIQUE " } else { "" },
            quote(name),
            speller.name_in(table.schema, &table.name),
            index.tuning.method.name(),
            key.collect::<Vec<_>>().join(", "),
            tuning::include_clause(table, index),
            tuning::options_clause(" WITH ", &index.tuning.options),
            predicate
                .map(|predicate| format!(
                    " WHERE {}",
                    enclosed(self.speller().expr(predicate, table), is_pretty)
                ))
                .unwrap_or_default(),
        ))
    }

    /// What follows `AS` in the statement that makes a view.
    pub(super) fn view_definition(&self, view: &Relation) -> Option<String> {
        let query = self.speller().view(view).filter(|_| view.kind.has_rows())?;
        let emit = if view.upkeep.emits_on_close { "\n  EMIT ON WINDOW CLOSE" } else { "" };
        Some(format!(" {query}{emit};"))
    }

    /// The rule of a table is its watermark, which starts from the rows that are there.
    pub(super) fn rule_definition(&self, oid: Oid) -> Option<String> {
        let relation = self.catalog().get_relation(oid)?;
        let name = self.speller().name_in(relation.schema, &relation.name);
        let Some(watermark) = relation.timing.watermark else {
            let query = self.view_definition(relation)?;
            return Some(format!(
                "CREATE RULE \"_RETURN\" AS ON SELECT TO {name} DO INSTEAD{query}"
            ));
        };
        let column = quote(&relation.attributes[watermark.column].name);
        let delay = Value::Interval(Interval::from_micros(watermark.micros));
        let delay = text::format(&delay, &Type::Interval, &TimeZone::utc());
        Some(format!(
            "ALTER TABLE {name} ADD WATERMARK FOR {column} AS {column} - interval '{delay}', RESET WATERMARK;"
        ))
    }

    /// A check or a generated column. As in PostgreSQL, an operation is in one pair of parentheses.
    pub(super) fn expression(&self, stored: &RowExpr, table: &Relation) -> String {
        let mut outermost = &stored.expr;
        while let Expr::Cast { operand, .. } = outermost {
            outermost = operand;
        }
        let is_operand = match outermost {
            Expr::Call { function, .. } => function.name().starts_with(char::is_alphabetic),
            Expr::Apply { .. } | Expr::Case { .. } | Expr::Coalesce(_) => true,
            Expr::Column(..) | Expr::Literal(..) => true,
            _ => false,
        };
        enclosed(self.speller().expr(stored, table), is_operand)
    }

    pub(super) fn constraint_definition(&self, oid: Oid, is_pretty: bool) -> Option<String> {
        if let Some((table, index, _)) =
            self.find_index(oid).filter(|(_, index, _)| index.constraint)
        {
            let positions: Vec<usize> = index.key.iter().map(|(at, _)| *at).collect();
            return Some(format!(
                "{} ({}){}",
                if index.primary { "PRIMARY KEY" } else { "UNIQUE" },
                names(table, &positions),
                tuning::include_clause(table, index),
            ));
        }
        let (table, constraint) = self.relations().find_map(|table| {
            Some((table, table.constraints.iter().find(|constraint| constraint.oid == oid)?))
        })?;
        let text = match &constraint.rule {
            Rule::Check(check) => {
                format!("CHECK ({})", enclosed(self.speller().expr(check, table), is_pretty))
            }
            Rule::Foreign(key) => {
                let (parent, how) = (self.catalog().relation(key.parent), key.behaviour);
                let action = |event: &str, reaction| {
                    let words = Reaction::ALL
                        .iter()
                        .find(|(known, ..)| *known == reaction && reaction != Reaction::NoAction);
                    words
                        .map(|(_, words, _)| format!(" ON {event} {}", words.to_uppercase()))
                        .unwrap_or_default()
                };
                let flag = |is_set: bool, words| if is_set { words } else { "" };
                format!(
                    "FOREIGN KEY ({}) REFERENCES {}({}){}{}{}{}{}",
                    names(table, &key.columns),
                    self.speller().name_in(parent.schema, &parent.name),
                    names(parent, &key.referenced),
                    flag(how.match_full, " MATCH FULL"),
                    action("UPDATE", how.on_update),
                    action("DELETE", how.on_delete),
                    flag(how.deferrable, " DEFERRABLE"),
                    flag(how.initially_deferred, " INITIALLY DEFERRED"),
                )
            }
        };
        Some(if constraint.is_validated { text } else { text + " NOT VALID" })
    }
}

/// The time zone that a view was written in, if its query would mean something else in another.
pub fn zone_of(view: &Relation) -> Option<&TimeZone> {
    let source = view.stored_query.as_deref()?;
    let (RelationKind::View(query) | RelationKind::MaterializedView(query)) = &view.kind else {
        return None;
    };
    let Ok(query) = query.get() else { return Some(&source.zone) };
    // A view's own times are spelled in full, but not those in the functions that it calls.
    let is_local_time = |expr: &Expr| match expr {
        Expr::Literal(value, ty) if matches!(ty.element().unwrap_or(ty), Type::TimestampTz(_)) => {
            !value.is_null() && !source.sql.text.contains(&text::format(value, ty, &source.zone))
        }
        _ => false,
    };
    let matters =
        query.uses_zone() || query.exprs().any(|expr| expr.find(&is_local_time).is_some());
    matters.then_some(&source.zone)
}

/// A condition in one pair of parentheses, or if it is pretty in none.
fn enclosed(condition: String, is_pretty: bool) -> String {
    let mut bare = condition.as_str();
    while let Some(inner) = bare
        .strip_prefix('(')
        .and_then(|rest| rest.strip_suffix(')'))
        .filter(|inner| is_balanced(inner))
    {
        bare = inner;
    }
    if is_pretty { bare.to_owned() } else { format!("({bare})") }
}

/// Quotes may hide parentheses, so they count only outside them.
fn is_balanced(text: &str) -> bool {
    let (mut depth, mut quote) = (0, None);
    !text.contains(['$', '\\'])
        && text.chars().all(|character| {
            match (quote, character) {
                (None, '\'' | '"') => quote = Some(character),
                (Some(open), _) if open == character => quote = None,
                (None, '(') => depth += 1,
                (None, ')') => depth -= 1,
                _ => {}
            }
            depth >= 0
        })
}

fn names(table: &Relation, positions: &[usize]) -> String {
    positions.iter().map(|at| quote(&table.attributes[*at].name)).collect::<Vec<_>>().join(", ")
}
