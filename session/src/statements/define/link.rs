//! Checks a source, a sink or a model against the world outside, and completes its definition.

use freshet_connectors::{Abilities, Description, Table};
use freshet_database::database::connectors;
use freshet_database::secrets::Opened;
use freshet_sql::Catalog;
use freshet_sql::catalog::{Attribute, CatalogChange, Link, Relation, RelationIndex, RelationKind};
use freshet_types::key::Order;
use freshet_types::{Error, Result, SqlState, Type, interrupt};

use super::Definer;
use crate::notice::{Notice, Severity};

fn link(relation: &mut Relation) -> &mut Link {
    relation.link.as_mut().expect("a source or a sink")
}

impl Definer<'_, '_> {
    /// A sink or a model.
    pub(super) fn define_link(&mut self, mut relation: Relation, catalog: &Catalog) -> Result<()> {
        link(&mut relation)
            .identity
            .get_or_insert_with(|| format!("{:016x}", rand::random::<u64>()));
        if relation.is_model() {
            let (database, model, known) =
                (self.context.database.clone(), relation.clone(), catalog.clone());
            let Abilities { dimensions, only_embeds, .. } =
                interrupt::detach(move |_| database.load_model(&model, &known))?.abilities();
            let kind = RelationKind::Model { dimensions, only_embeds };
            if catalog.get_relation(relation.oid).is_some_and(|old| old.kind != kind) {
                return Err(Error::unsupported("giving a model another number of dimensions"));
            }
            relation.kind = kind;
        } else if catalog
            .get_relation(relation.oid)
            .is_some_and(|old| old.is_paused() != relation.is_paused())
        {
            // The options are as they were, and may be waiting for their key.
            if !relation.is_paused() {
                link(&mut relation).resumed_at = self.context.database.commit_number();
            }
        } else {
            let opened = self.context.database.connectors.vault.options(&relation, catalog)?;
            let connected =
                freshet_connectors::sink(&opened.options, connectors::outlet(&relation, catalog));
            connected
                .and(opened.options.flag("snapshot", true))
                .and(connectors::max_backlog(&opened.options))
                .map_err(|error| opened.redact(error))?;
        }
        self.context.transaction.change_catalog(&[CatalogChange::Put(relation.into())])
    }

    /// A change to the columns or to `on_error` is not checked, so that it can be made while upstream is away.
    pub(super) fn link_source(&mut self, source: &mut Relation, catalog: &Catalog) -> Result<()> {
        let old = catalog.get_relation(source.oid);
        let options = |relation: &Relation| relation.link.as_ref().map(|link| link.options.clone());
        if old.is_some_and(|old| options(old) == options(source)) {
            return Ok(());
        }
        let opened = self.context.database.connectors.vault.options(source, catalog)?;
        self.describe_source(source, &opened, old.is_none(), catalog)
            .map_err(|error| opened.redact(error))
    }

    fn describe_source(
        &mut self,
        source: &mut Relation,
        opened: &Opened,
        is_new: bool,
        catalog: &Catalog,
    ) -> Result<()> {
        let declared = connectors::table_of(source, &opened.options)?;
        let (options, table) = (opened.options.clone(), declared.clone());
        let description =
            interrupt::detach(move |_| freshet_connectors::source(&options)?.describe(&table))?;
        if let Some(upstream) = &description.upstream {
            let connectors = &self.context.database.connectors;
            if is_new {
                link(source).identity = Some(connectors.group_for(upstream, catalog)?);
            } else if connectors.follows(catalog.relation(source.oid), upstream, catalog)?
                == Some(false)
            {
                return Err(Error::unsupported("moving a source to another database"));
            }
            link(source).upstream = Some(upstream.clone());
        }
        if !is_new {
            return Ok(());
        }
        for message in &description.notices {
            let report = Error::new(SqlState::SUCCESSFUL_COMPLETION, message.clone());
            self.context.notices.push(Notice { severity: Severity::Notice, report });
        }
        match (&description.fields, declared.is_inferred) {
            (Some(_), true) => self.infer(source, &declared, &description, catalog)?,
            (None, true) => {
                let message =
                    "the source's columns cannot be inferred, since there is nothing to read yet";
                return Err(Error::new(SqlState::INDETERMINATE_DATATYPE, message)
                    .with_hint("Declare them: CREATE SOURCE name (column type, ...) WITH (...)."));
            }
            (Some(fields), false) => {
                declared.require(fields)?;
                declared.evolution(fields)?;
            }
            (None, false) => {}
        }
        if source.indexes.is_empty() || description.clears_origins {
            let position = source.attributes.len();
            source.attributes.push(Attribute {
                hidden: true,
                ..Attribute::new(position as u32 + 1, "origin", Type::Bytea)
            });
            source.indexes.push(RelationIndex::new(
                self.context.database.counters.allocate_oid(),
                vec![(position, Order::ASC)],
            ));
        }
        Ok(())
    }

    fn infer(
        &self,
        source: &mut Relation,
        empty: &Table,
        description: &Description,
        catalog: &Catalog,
    ) -> Result<()> {
        let fields = empty.evolution(description.fields.as_deref().unwrap_or_default())?.added;
        for (field, id) in fields.iter().zip(1..) {
            if source.position(&field.label).is_some() {
                let message = format!("two fields would both be the column \"{}\"", field.label);
                return Err(Error::new(SqlState::DUPLICATE_COLUMN, message));
            }
            source.attributes.push(Attribute::new(
                id,
                &field.label,
                field.ty.clone().unwrap_or(Type::Text),
            ));
        }
        let position = |name: &String| {
            fields
                .iter()
                .position(|field| field.name == *name)
                .filter(|at| source.attributes[*at].ty.is_comparable())
        };
        let key: Option<Vec<usize>> = description.key.iter().map(position).collect();
        if let Some(key) = key.filter(|key| !key.is_empty()) {
            key.iter().for_each(|position| source.attributes[*position].not_null = true);
            let name = Some(format!("{}_pkey", source.name))
                .filter(|name| catalog.find_owner(source.schema, name).is_none());
            let index = RelationIndex::new(
                self.context.database.counters.allocate_oid(),
                key.into_iter().map(|at| (at, Order::ASC)).collect(),
            );
            source.indexes.push(RelationIndex {
                constraint: name.is_some(),
                name,
                unique: true,
                primary: true,
                ..index
            });
        }
        Ok(())
    }
}
