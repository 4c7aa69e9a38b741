//! Which column upstream fills each column of a source.
//!
//! A column is found by its name once, and from then on by its number, so it is followed through
//! any rename. If that number goes, it is looked for by name again.

use std::collections::BTreeMap;

use freshet_types::{Error, Result, SqlState};
use serde::{Deserialize, Serialize};

use super::pgoutput::Lsn;
use super::shape::{Attribute, Member};
use super::slot::Server;
use crate::{Evolution, Field, Host, Table, unfit};

/// This is a stored format.
#[derive(Default, Serialize, Deserialize)]
pub struct Bindings {
    /// The server and the table that these were last found in.
    system: String,
    server_started: i64,
    oid: u32,
    /// By the name of the source's column.
    columns: BTreeMap<String, Binding>,
}

#[derive(Default, Serialize, Deserialize)]
struct Binding {
    number: Option<i16>,
    /// What it was last called upstream.
    name: String,
    /// Where the server's log ended when the number was first seen.
    since: Lsn,
}

/// How a source's columns meet a table's.
pub struct Matching<'a> {
    /// Each column upstream, as a field with the name of the source's column that it fills, if any.
    pub fields: Vec<(Field, &'a Attribute)>,
    /// The source's columns that were filled, and have nothing upstream now.
    lost: Vec<String>,
}

impl Bindings {
    /// For columns that are known to have been filled, but not from where.
    pub fn unnumbered(names: impl Iterator<Item = String>) -> Self {
        Self { columns: names.map(|name| (name, Binding::default())).collect(), ..Self::default() }
    }

    pub fn numbers(&self) -> impl Iterator<Item = (&String, i16)> {
        self.columns.iter().filter_map(|(name, binding)| Some((name, binding.number?)))
    }

    /// Forgets the numbers that may now be those of other columns. A server that has restarted may
    /// have been restored, and its history is then known only up to `confirmed`, where the slot is.
    pub fn doubt(&mut self, server: &Server, confirmed: Option<Lsn>, root: &Member) {
        let is_same_table = self.system == server.system && self.oid == root.oid;
        for binding in self.columns.values_mut() {
            let is_in_history =
                self.server_started == server.started || confirmed >= Some(binding.since);
            if !is_same_table || !is_in_history {
                binding.number = None;
            }
        }
    }

    pub fn match_up<'a>(&self, table: &Table, root: &'a Member) -> Result<Matching<'a>> {
        let by_name = table.columns_for(root.columns.iter().map(|column| column.name.as_str()));
        let (mut fields, mut lost) = (Vec::new(), Vec::new());
        for (at, own) in table.columns.iter().enumerate() {
            let known = self.columns.get(&own.name);
            let bound = known.and_then(|known| {
                let numbered = known.number.and_then(|number| root.column(number));
                numbered.or(root.columns.iter().find(|column| column.name == known.name))
            });
            let named = root.columns.iter().zip(&by_name).filter(|(_, found)| **found == Some(at));
            let named: Vec<_> = named.map(|(column, _)| column).collect();
            if let (None, [first, second, ..]) = (bound, &named[..]) {
                return Err(unfit(format!(
                    "both \"{}\" and \"{}\" could be the column \"{}\"",
                    first.name, second.name, own.name
                )));
            }
            match bound.or(named.first().copied()) {
                Some(column) if column.is_sent => fields.push((column.field(&own.name), column)),
                Some(column) => {
                    return Err(unfit(format!(
                        "the column \"{}\" of {} is generated, and PostgreSQL does not send it",
                        column.name, root.name
                    ))
                    .with_hint("Leave it out of the source, and compute it in a view."));
                }
                None if known.is_some() => lost.push(own.name.clone()),
                None => {}
            }
        }
        for column in root.sent() {
            if fields.iter().any(|(_, used)| used.number == column.number) {
                continue;
            }
            let mut name = column.name.clone();
            // The source's column of this name still follows the one that had it before.
            if table.columns.iter().any(|own| own.name == name) {
                name = format!("{}_{}", &name[..name.floor_char_boundary(58)], column.number);
            }
            fields.push((column.field(&name), column));
        }
        Ok(Matching { fields, lost })
    }

    /// Makes the host's table fit the one upstream, and gives the bindings that it then has.
    pub fn reconcile(
        &self,
        host: &mut dyn Host,
        table: usize,
        server: &Server,
        root: &Member,
    ) -> Result<Self> {
        let matching = self.match_up(&host.tables()[table], root)?;
        for name in &matching.lost {
            let message = format!("the column \"{name}\" has been dropped from {}", root.name);
            let dropped = Error::new(SqlState::UNDEFINED_COLUMN, message).with_hint(
                "Add it there again, or drop it here with ALTER SOURCE ... DROP COLUMN.",
            );
            if !host.tables()[table].is_inferred {
                return Err(dropped);
            }
            // This fails if a view or a sink reads the column.
            match host
                .evolve(table, &Evolution { dropped: vec![name.clone()], ..Evolution::default() })
            {
                Err(error) if !crate::stops_source(&error) => {
                    return Err(dropped.with_detail(error.message().to_owned()));
                }
                outcome => outcome?,
            }
        }
        host.reconcile(table, &matching.plain_fields())?;
        let mut columns = BTreeMap::new();
        for (field, column) in matching.fields {
            if host.tables()[table].columns.iter().any(|own| own.name == field.name) {
                let number = Some(column.number);
                let known = self.columns.get(&field.name).filter(|known| known.number == number);
                let since = known.map_or(server.flushed, |known| known.since);
                columns.insert(field.name, Binding { number, name: column.name.clone(), since });
            }
        }
        Ok(Self {
            system: server.system.clone(),
            server_started: server.started,
            oid: root.oid,
            columns,
        })
    }
}

impl Matching<'_> {
    pub fn plain_fields(&self) -> Vec<Field> {
        self.fields.iter().map(|(field, _)| field.clone()).collect()
    }

    /// What the columns of the source's primary key are called upstream, if all are there.
    pub fn key(&self, table: &Table) -> Option<Vec<&str>> {
        let upstream = |at: &usize| {
            let found = self.fields.iter().find(|(field, _)| field.name == table.columns[*at].name);
            found.map(|(_, column)| column.name.as_str())
        };
        table.key.iter().map(upstream).collect()
    }
}
