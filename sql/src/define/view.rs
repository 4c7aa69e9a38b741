//! Creating and replacing views, and binding them again when what they read has changed.

use std::sync::Arc;

use freshet_expr::routine::SEPARATE_CALL;
use freshet_expr::{Context, Expr, Function};
use freshet_types::{Error, Result, SqlState};

use super::{Definer, MAX_COLUMNS, nothing, set_options};
use crate::binder::names::{check_distinct, kind_of, wrong_kind};
use crate::binder::{BindContext, Binder, fail};
use crate::catalog::{Attribute, Catalog, Object, Relation, RelationKind, StoredQuery};
use crate::parser::{Parser, ast, parse_part};
use crate::plan::Query;
use crate::statement::Definition;

/// The view, with its query bound against what its relations and columns have become.
pub fn rebind(view: &Relation, catalog: &Catalog, context: &BindContext) -> Result<Relation> {
    let stored = view.stored_query.as_deref().expect("a view has a stored query");
    let bound = || {
        let syntax = parse_part(&stored.sql.text, Parser::query)?;
        let mut binder = Binder::of_stored(catalog, *context, stored);
        let query = binder.query(&syntax)?;
        let mut attributes: Vec<Attribute> =
            view.visible().map(|(_, attribute)| attribute.clone()).collect();
        if attributes.len() != query.output.len() {
            return fail(SqlState::INVALID_TABLE_DEFINITION, "its query gives other columns");
        }
        for (attribute, (_, column)) in attributes.iter_mut().zip(&query.output) {
            attribute.ty = column.ty.clone();
        }
        let stars = std::mem::take(&mut binder.recording.stars);
        let sql = stored.sql.with_names(&binder.recording.named);
        let stored_query = Some(Arc::new(StoredQuery { sql, ..stored.clone() }));
        Definer::new(catalog, binder)
            .finish_view(Relation { attributes, stars, stored_query, ..view.clone() }, query)
    };
    bound().map_err(|error| {
        let message =
            format!("{} no longer binds: {}", catalog.describe(view.oid), error.message());
        Error::new(error.code(), message)
    })
}

impl<'a> Definer<'a> {
    pub(super) fn create_view(&mut self, create: &'a ast::CreateView) -> Result<Definition> {
        self.binder.context.zone = create.zone.as_ref().unwrap_or(self.binder.context.zone);
        let query = self.binder.query(&create.query)?;
        let stored = self.binder.stored_query(&create.span, &query);
        let mut schemas = stored.sql.objects().filter_map(|oid| self.catalog.object(oid)?.schema());
        let is_temporary =
            create.temporary || schemas.any(|schema| self.catalog.is_temporary(schema));
        drop(schemas);
        if is_temporary && create.materialized {
            return Err(Error::unsupported("a materialized view of a temporary relation"));
        }
        let (schema, name) =
            (self.creation_schema(&create.name, is_temporary)?, create.name.last());
        let old = self.catalog.find_relation(schema, name).filter(|_| create.or_replace);
        if old.is_none() && !self.claim(schema, name, create.if_not_exists)? {
            return Ok(nothing());
        }
        let query = relabelled(query, &create.columns)?;

        let kind =
            if create.materialized { RelationKind::MaterializedView } else { RelationKind::View };
        let mut view = self.new_relation(schema, name, kind(query.clone().into()));
        if let Some(old) = old {
            if kind_of(old) != kind_of(&view) {
                return Err(wrong_kind(&create.name, kind_of(&view)));
            }
            self.binder.check_changeable(&Object::Relation(old.clone()))?;
            view = Relation::clone(old);
        }
        // A column stays the same column for as long as it keeps its name.
        let mut new_ids = view.next_attribute_id()..;
        let attributes = query.output.iter().map(|(name, column)| match view.position(name) {
            Some(at) => Attribute { ty: column.ty.clone(), ..view.attributes[at].clone() },
            None => {
                Attribute::new(new_ids.next().expect("an endless range"), name, column.ty.clone())
            }
        });
        let attributes: Vec<Attribute> = attributes.collect();
        let stays =
            |at: &usize| attributes.get(*at).is_some_and(|new| new.id == view.attributes[*at].id);
        view.tuning.statistics.retain(|statistics| statistics.positions().iter().all(stays));
        view.attributes = attributes;
        self.binder.take_collations(&mut view.attributes, &query);
        set_options(&mut view, &create.options, false)?;
        // The stored text spells its times in full, which moves its stars but adds none.
        let written = self.binder.text[create.span.clone()].match_indices('*');
        let stars =
            written.zip(stored.sql.text.match_indices('*')).filter_map(|((from, _), (to, _))| {
                Some((to, self.binder.recording.stars.remove(&(create.span.start + from))?))
            });
        view.stars = stars.collect();
        (view.stored_query, view.upkeep.emits_on_close) =
            (Some(Arc::new(stored)), create.emits_on_close);
        let view = self.finish_view(view, query)?;
        old.map_or(Ok(()), |old| self.check_replacement(old, &view))?;
        Ok(Definition::View { view: Box::new(view), before: Vec::new() })
    }

    pub(super) fn labelled(
        &mut self,
        query: &'a ast::Query,
        names: &[ast::Ident],
    ) -> Result<Query> {
        relabelled(self.binder.query(query)?, names)
    }

    fn finish_view(&mut self, mut view: Relation, mut query: Query) -> Result<Relation> {
        if !self.binder.pasts.is_empty() {
            return Err(Error::unsupported("FOR SYSTEM_TIME or FOR SYSTEM_VERSION in a view"));
        }
        if !self.binder.writes.is_empty() {
            return Err(Error::unsupported("writing or locking rows in a view"));
        }
        view.kind = match view.kind {
            RelationKind::View(_) => RelationKind::View(query.into()),
            _ => {
                self.check_maintainable(&query)?;
                view.upkeep.is_ordered = !query.order.is_empty();
                view.upkeep.trails = query.exprs().any(Expr::calls_model);
                query.resolve(&Context {
                    zone: self.binder.context.zone,
                    ..Context::new(&self.binder.context.bodies)
                })?;
                RelationKind::MaterializedView(query.into())
            }
        };
        let named = view.stored_query.iter().flat_map(|stored| stored.sql.objects());
        view.dependencies = named.chain(super::enum_types(&view)).collect();
        view.uses = self.binder.used_columns();
        view.whole_rows.clone_from(&self.binder.recording.whole_rows);
        view.printed_types.clone_from(&self.binder.recording.printed_types);
        Ok(view)
    }

    fn check_maintainable(&self, query: &Query) -> Result<()> {
        // Where the clock may stand is for lowering to say.
        let is_unstable = |it: &Function| it.is_volatile() || it.reads_session() && !it.is_clock();
        let mut relations = query.relations().into_iter().map(|oid| self.catalog.relation(oid));
        let unstable = query.exprs().find_map(|expr| expr.first_function(is_unstable)).map(
            |name| match name {
                SEPARATE_CALL => "a function that makes volatile calls".into(),
                _ => format!("{name}()"),
            },
        );
        match unstable.or_else(|| Some(relations.find(|read| !read.kind.is_stored())?.name.clone())) {
            Some(name) => Err(Error::unsupported(format!("{name} in a materialized view"))
                .with_detail("It can change without any write to a table, so the view could not stay current.")
                .with_hint("Use it in the query that reads the view, or store its value in a table.")),
            None => Ok(()),
        }
    }

    /// A plain view may only gain columns at its end, as in PostgreSQL. A materialized one must
    /// keep those that are in use.
    fn check_replacement(&self, old: &Relation, new: &Relation) -> Result<()> {
        if self.catalog.foundations(new.dependencies.iter().copied()).contains(&old.oid) {
            let message = format!("{} cannot read itself", self.catalog.describe(old.oid));
            return fail(SqlState::INVALID_OBJECT_DEFINITION, message);
        }
        let is_plain = matches!(old.kind, RelationKind::View(_));
        for (position, attribute) in old.visible() {
            let kept = new.position(&attribute.name).filter(|at| !is_plain || *at == position);
            let verb = match kept {
                Some(at) if new.attributes[at].ty != attribute.ty => "change the type of",
                Some(at)
                    if is_plain
                        && attribute
                            .collation
                            .is_some_and(|it| Some(it) != new.attributes[at].collation) =>
                {
                    "change the collation of"
                }
                Some(_) => continue,
                None => "drop",
            };
            let message = format!(
                "cannot {verb} column \"{}\" of {}",
                attribute.name,
                self.catalog.describe(old.oid)
            );
            match self.catalog.column_users(old.oid, attribute.id)[..] {
                _ if is_plain => return fail(SqlState::INVALID_TABLE_DEFINITION, message),
                [user, ..] => {
                    return Err(Error::new(SqlState::DEPENDENT_OBJECTS_STILL_EXIST, message)
                        .with_detail(format!("{} depends on it.", self.catalog.describe(user))));
                }
                [] => {}
            }
        }
        Ok(())
    }
}

fn relabelled(mut query: Query, names: &[ast::Ident]) -> Result<Query> {
    if names.len() > query.output.len() {
        return fail(SqlState::SYNTAX_ERROR, "too many column names were specified");
    }
    if query.output.len() > MAX_COLUMNS {
        return fail(
            SqlState::TOO_MANY_COLUMNS,
            format!("relations can have at most {MAX_COLUMNS} columns"),
        );
    }
    query.output.iter_mut().zip(names).for_each(|((label, _), name)| label.clone_from(&name.text));
    check_distinct(query.output.iter().map(|(name, _)| name.as_str()))?;
    Ok(query)
}
