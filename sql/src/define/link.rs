//! Sources, sinks, models and secrets. The server completes the first three, since that takes reaching out.

use std::collections::HashSet;

use freshet_types::{Error, Result, SqlState};

use super::row_expr::check_immutable;
use super::{Definer, nothing, set_options};
use crate::binder::{Locate, fail};
use crate::catalog::{
    Attribute, Link, LinkOption, Pause, Privilege, Relation, RelationIndex, RelationKind,
};
use crate::parser::ast::{
    self, Alteration, ColumnChange, ConstraintKind, Name, ObjectKind, Setting,
};
use crate::statement::{Definition, TableChange};

/// What a source has read, or a model has answered, would mean something else if these changed.
const FIXED_OPTIONS: [&str; 7] =
    ["connector", "dimensions", "envelope", "model", "provider", "snapshot", "topic"];

impl<'a> Definer<'a> {
    pub(super) fn create_secret(
        &mut self,
        name: &Name,
        if_not_exists: bool,
        value: &str,
    ) -> Result<Definition> {
        let kind = RelationKind::Secret((self.binder.context.seal)(value)?);
        self.new_link(name, if_not_exists, kind, "create a secret")?
            .map_or(Ok(nothing()), |secret| self.put(secret.into()))
    }

    pub(super) fn create_model(
        &mut self,
        name: &Name,
        if_not_exists: bool,
        options: &[Setting],
    ) -> Result<Definition> {
        let kind = RelationKind::Model { dimensions: None, only_embeds: false };
        let Some(mut model) = self.new_link(name, if_not_exists, kind, "create a model")? else {
            return Ok(nothing());
        };
        model.indexes.push(RelationIndex::new(model.oid, Vec::new()));
        self.configure(&mut model, options, false)?;
        Ok(Definition::Link(Box::new(model)))
    }

    pub(super) fn create_sink(
        &mut self,
        name: &Name,
        if_not_exists: bool,
        relation: &Name,
        options: &[Setting],
    ) -> Result<Definition> {
        let of = self.binder.relation(relation)?;
        self.binder.require_privilege(of.oid, Privilege::Select)?;
        if !of.kind.is_stored() || self.catalog.is_temporary(of.schema) {
            let message = format!("a sink cannot read {}", self.catalog.describe(of.oid));
            return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message)
                .with_hint("It reads a lasting table, a source or a materialized view."));
        }
        let kind = RelationKind::Sink { of: of.oid, index: of.indexes[0].id };
        let Some(mut sink) = self.new_link(name, if_not_exists, kind, "create a sink")? else {
            return Ok(nothing());
        };
        sink.attributes =
            of.visible().map(|(_, it)| Attribute::new(it.id, &it.name, it.ty.clone())).collect();
        sink.uses = sink.attributes.iter().map(|attribute| (of.oid, attribute.id)).collect();
        self.configure(&mut sink, options, false)?;
        Ok(Definition::Link(Box::new(sink)))
    }

    pub(super) fn create_source(&mut self, create: &'a ast::CreateTable) -> Result<Definition> {
        let table = self.new_link(
            &create.name,
            create.if_not_exists,
            RelationKind::Table,
            "create a source",
        )?;
        let Some(mut change) = table.map(TableChange::new) else { return Ok(nothing()) };
        self.configure(&mut change.table, &create.options, false)?;
        change.table.link.iter_mut().for_each(|link| link.is_inferred = create.columns.is_empty());
        create.columns.iter().try_for_each(|column| self.add_column(&mut change, column))?;
        crate::binder::names::check_distinct(
            create.columns.iter().map(|column| &*column.name.text),
        )?;
        for constraint in &create.constraints {
            if !matches!(
                constraint.kind,
                ConstraintKind::Key { primary: true, .. } | ConstraintKind::Watermark { .. }
            ) {
                return Err(Error::unsupported(
                    "a constraint on a source other than PRIMARY KEY, NOT NULL and WATERMARK",
                ));
            }
            self.add_constraint(&mut change, constraint)?;
        }
        check_source(&change.table, &create.columns)?;
        self.finish_table(TableChange::new(change.table))
    }

    fn new_link(
        &mut self,
        name: &Name,
        if_not_exists: bool,
        kind: RelationKind,
        action: &str,
    ) -> Result<Option<Relation>> {
        self.require_superuser(action)?;
        let schema = self.creation_schema(name, false)?;
        if self.new_schema.is_some() || self.catalog.is_temporary(schema) {
            return Err(Error::unsupported("a temporary source, sink, model or secret"));
        }
        Ok(self
            .claim(schema, name.last(), if_not_exists)?
            .then(|| self.new_relation(schema, name.last(), kind)))
    }

    /// Sets or resets options, and notes the secrets among them as dependencies.
    fn configure(
        &mut self,
        relation: &mut Relation,
        options: &[Setting],
        is_reset: bool,
    ) -> Result<()> {
        let (is_new, mut link, mut seen) =
            (relation.link.is_none(), relation.link.take().unwrap_or_default(), HashSet::new());
        link.secrets().for_each(|secret| _ = relation.dependencies.remove(&secret));
        for option @ Setting { name, value, secret, .. } in options {
            let invalid = |what: &str| {
                fail(
                    SqlState::INVALID_PARAMETER_VALUE,
                    format!("the option \"{}\" {what}", name.text),
                )
                .at(name.at)
            };
            let given = value.as_deref().unwrap_or("true");
            match (name.text.as_str(), secret) {
                _ if !seen.insert(&name.text) => return invalid("is given twice"),
                (fixed, _) if !is_new && FIXED_OPTIONS.contains(&fixed) => {
                    return invalid("cannot be changed");
                }
                ("connector" | "on_error" | "retain_history", Some(_)) => {
                    return invalid("cannot be a secret");
                }
                ("ttl" | "ttl_column" | "append_only", _)
                    if relation.kind == RelationKind::Table =>
                {
                    return Err(Error::unsupported(format!(
                        "the option {} of a source",
                        name.text
                    ))
                    .with_position(name.at));
                }
                ("connector", None) => link.connector = given.to_lowercase(),
                ("on_error", None) if relation.kind == RelationKind::Table => {
                    link.skips_errors = !is_reset && given.eq_ignore_ascii_case("skip");
                    if !is_reset && !link.skips_errors && !given.eq_ignore_ascii_case("fail") {
                        return invalid("must be 'fail' or 'skip'");
                    }
                }
                ("retain_history", None) => {
                    set_options(relation, std::slice::from_ref(option), is_reset)?
                }
                (name, _) if is_reset => match link.options.remove(name) {
                    Some(_) => {}
                    None => return invalid("is not set"),
                },
                (name, Some(secret)) => {
                    let secret =
                        self.binder.find(ObjectKind::Secret, secret)?.ok_or_else(|| {
                            Error::new(
                                SqlState::UNDEFINED_OBJECT,
                                format!("secret \"{secret}\" does not exist"),
                            )
                            .with_position(secret.at)
                        })?;
                    link.options.insert(name.to_owned(), LinkOption::Secret(secret));
                }
                (name, None) if LinkOption::is_plain(name, given, relation.is_model()) => {
                    link.options.insert(name.to_owned(), LinkOption::Plain(given.to_owned()));
                }
                (name, None) => {
                    _ = link.options.insert(
                        name.to_owned(),
                        LinkOption::Sealed((self.binder.context.seal)(given)?),
                    )
                }
            }
        }
        relation.dependencies.extend(link.secrets());
        if let RelationKind::Sink { of, .. } = relation.kind {
            relation.dependencies.insert(of);
        }
        relation.link = Some(link);
        Ok(())
    }

    /// What only a source, a sink, a model or a secret does with an alteration. `None` for the rest.
    pub(super) fn alter_link(
        &mut self,
        mut relation: Relation,
        action: &'a Alteration,
    ) -> Result<Option<Definition>> {
        let noun = relation.noun();
        match action {
            Alteration::Rename(_) | Alteration::SetSchema(_) => return Ok(None),
            _ => self.require_superuser(&format!("alter a {noun}"))?,
        }
        // Only PostgreSQL says that a column has gone for good.
        let is_inferred = matches!(&relation.link,
            Some(Link { is_inferred: true, connector, .. }) if connector != "postgres");
        Ok(Some(match (action, &relation.kind) {
            (Alteration::Secret(value), RelationKind::Secret(_)) => {
                relation.kind = RelationKind::Secret((self.binder.context.seal)(value)?);
                self.put(relation.into())?
            }
            (Alteration::Dismiss { place }, RelationKind::Table) => {
                Definition::Dismiss { source: relation.oid, place: place.clone() }
            }
            (Alteration::SetOptions(options) | Alteration::ResetOptions(options), _)
                if relation.link.is_some() =>
            {
                self.configure(
                    &mut relation,
                    options,
                    matches!(action, Alteration::ResetOptions(_)),
                )?;
                match relation.is_source() {
                    true => self.finish_table(TableChange::new(relation))?,
                    false => Definition::Link(Box::new(relation)),
                }
            }
            (Alteration::Reload, RelationKind::Table) => {
                relation.link.as_mut().expect("a source").reloaded_at = relation.schema_version;
                self.finish_table(TableChange::new(relation))?
            }
            (Alteration::AddColumn { column, constraints, .. }, RelationKind::Table)
                if constraints.is_empty() =>
            {
                self.alter_source(relation, action, std::slice::from_ref(column))?
            }
            // A column is filled by its name, and an inferred one that is dropped would come back.
            (Alteration::Column { name, change }, RelationKind::Table) => match change {
                ColumnChange::Drop { .. }
                    if relation
                        .position(&name.text)
                        .is_some_and(|at| is_inferred || relation.indexes[0].reads(at)) =>
                {
                    return Err(Error::unsupported(
                        "dropping a column of an inferred source, or of a source's key,",
                    ));
                }
                ColumnChange::Drop { .. }
                | ColumnChange::Default(_)
                | ColumnChange::NotNull(_)
                | ColumnChange::Type { .. } => self.alter_source(relation, action, &[])?,
                _ => return Err(Error::unsupported("this change to a column of a source")),
            },
            _ => return Err(Error::unsupported(format!("this change to a {noun}"))),
        }))
    }

    /// `PAUSE` or `RESUME`. The schema version stays, or a source would read everything again.
    pub(super) fn pause(&mut self, old: &Relation, pauses: bool) -> Result<Definition> {
        if old.is_paused() == pauses {
            return Ok(nothing());
        }
        let mut relation = old.clone();
        relation.link.as_mut().expect("a source or a sink").pause = pauses.then_some(Pause::User);
        if relation.is_source() {
            self.put(relation.into())
        } else {
            Ok(Definition::Link(Box::new(relation)))
        }
    }

    fn alter_source(
        &mut self,
        source: Relation,
        action: &'a Alteration,
        added: &[ast::ColumnDefinition],
    ) -> Result<Definition> {
        let mut change = TableChange::new(source);
        if !self.alter_table(&mut change, action)? {
            return Ok(nothing());
        }
        check_source(&change.table, added)?;
        self.finish_table(change)
    }
}

/// A record that is read again must give the same row.
fn check_source(source: &Relation, added: &[ast::ColumnDefinition]) -> Result<()> {
    if added
        .iter()
        .any(|column| !matches!(column.generation, None | Some(ast::Generation::Default(_))))
    {
        return Err(Error::unsupported("a generated or identity column in a source"));
    }
    let mut defaults = source.visible().filter_map(|(_, attribute)| attribute.default.as_ref());
    defaults
        .try_for_each(|default| check_immutable(&default.expr, "the default of a source's column"))
}
