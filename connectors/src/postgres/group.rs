//! Sets a group of sources up: fits their columns to the tables, pauses those that cannot be
//! followed, publishes the others, and finds where each goes on.

use freshet_types::{Error, Result, SqlState};

use super::client::Client;
use super::columns::Bindings;
use super::followed::{BINDINGS, Followed, POSITION, note};
use super::pgoutput::Lsn;
use super::position::Position;
use super::shape::Shape;
use super::slot::{self, Server};
use super::transport::Address;
use super::watch::Watch;
use super::{fitness, publication};
use crate::{Host, outage, restart, stops_source, unfit};

pub struct Group {
    pub name: String,
    pub server: Server,
    pub followed: Vec<Followed>,
    pub watch: Watch,
    /// Something stands in the way whose end no shape will show, so it must be tried again.
    pub is_hindered: bool,
}

/// A table that can be followed.
struct Candidate {
    table: usize,
    name: String,
    shape: Shape,
    bindings: Bindings,
    fits_outline: bool,
}

impl Group {
    pub fn set_up(address: &Address, host: &mut dyn Host) -> Result<Self> {
        let name = host.group().to_owned();
        let mut client = Client::connect(address, false)?;
        slot::evict(&mut client, &name)?;
        slot::evict(&mut client, &slot::for_copying(&name))?;
        let server = slot::identify(&mut Client::connect(address, true)?)?;
        let confirmed = slot::confirmed(&mut client, &name)?;
        let was_whole = publication::prepare(&mut client, &name)?;

        let (mut candidates, mut watched, mut is_hindered) = (Vec::new(), Vec::new(), false);
        for table in 0..host.tables().len() {
            if host.tables()[table].is_altered {
                host.set_position(table, POSITION, None);
            }
            let own = host.tables()[table].options.require("table")?.to_owned();
            let shape = match Shape::read(&mut client, &name, &own) {
                Ok(shape) => shape,
                Err(error) => {
                    pause(host, table, error)?;
                    client.recover()?;
                    is_hindered = true;
                    continue;
                }
            };
            let digest = shape.as_ref().map(|shape| shape.digest.clone()).unwrap_or_default();
            match Candidate::new(host, table, shape, &server, confirmed) {
                Ok(candidate) => candidates.push(candidate),
                Err(error) => {
                    // A column that is gone upstream goes here too, once nothing reads it.
                    is_hindered |= error.code() == SqlState::UNDEFINED_COLUMN;
                    pause(host, table, error)?;
                    watched.push((own, digest));
                }
            }
        }
        // What is about to be forgotten upstream must be forgotten here first.
        host.commit()?;

        let leaves: Vec<_> = candidates.iter().flat_map(|it| it.shape.leaves()).collect();
        let published = publication::publish(&mut client, &name, &leaves)?;
        is_hindered |= !published.locked.is_empty();

        let mut followed = Vec::new();
        for Candidate { table, name: own, shape, bindings, fits_outline } in candidates {
            if let Some(leaf) = shape.leaves().find(|leaf| published.locked.contains(&leaf.oid)) {
                let what = format!("cannot publish {} yet", leaf.name);
                host.set_position(table, POSITION, None);
                host.pause(table, &outage(&what, "another session has locked it"));
                continue;
            }
            let shape = as_published(&mut client, &name, &own, shape)?;
            watched.push((own, shape.digest.clone()));
            let mut it = Followed::new(host, table, &server, shape, &bindings)?;
            if let Some(confirmed) = confirmed {
                it.resume(host, &server, confirmed, was_whole && fits_outline)?;
            }
            if it.cursor.is_some() {
                it.uncopied.retain(|leaf| !published.empty.contains(leaf));
            } else {
                host.set_position(table, POSITION, None);
            }
            followed.push(it);
        }
        host.commit()?;
        if followed.is_empty() {
            slot::remove(&mut client, &name)?;
        }
        Ok(Self { watch: Watch::new(client, &name, watched), name, server, followed, is_hindered })
    }
}

impl Candidate {
    fn new(
        host: &mut dyn Host,
        table: usize,
        shape: Option<Shape>,
        server: &Server,
        confirmed: Option<Lsn>,
    ) -> Result<Self> {
        let outline = note::<Position>(host, table, POSITION)?.and_then(|it| it.outline);
        let own = &host.tables()[table];
        let name = own.options.require("table")?.to_owned();
        let mut known = match (note(host, table, BINDINGS)?, &outline) {
            (Some(known), _) => known,
            (None, Some(outline)) => {
                let filled = own.columns_for(outline.layout.iter().map(|(name, ..)| name.as_str()));
                let filled = filled.into_iter().flatten();
                Bindings::unnumbered(filled.map(|at| own.columns[at].name.clone()))
            }
            (None, None) => {
                let filled =
                    own.columns.iter().filter(|it| own.is_inferred && it.default.is_null());
                Bindings::unnumbered(filled.map(|column| column.name.clone()))
            }
        };
        host.save(table, BINDINGS, &known);

        let shape = shape.ok_or_else(|| fitness::missing(&name))?;
        fitness::check_table(&shape, server.version)?;
        known.doubt(server, confirmed, &shape.root);
        let bindings = known.reconcile(host, table, server, &shape.root)?;
        host.save(table, BINDINGS, &bindings);
        let own = &host.tables()[table];
        let matching = bindings.match_up(own, &shape.root)?;
        let key = matching.key(own).ok_or_else(|| {
            unfit(format!("{} lacks a column of the source's primary key", shape.root.name))
        })?;
        fitness::check_key(&shape, &key)?;
        let fits_outline = outline.is_some_and(|outline| outline.fits(&shape));
        Ok(Self { table, name, shape, bindings, fits_outline })
    }
}

/// The shape with its memberships. It must be the same otherwise, as only that one was checked.
fn as_published(client: &mut Client, group: &str, name: &str, checked: Shape) -> Result<Shape> {
    let is_by_leaf = checked.root.kind != 'p' || checked.root.membership.is_none();
    if is_by_leaf && checked.leaves().all(|leaf| leaf.membership.is_some()) {
        return Ok(checked);
    }
    let now = Shape::read(client, group, name)?.ok_or_else(restart)?;
    if now.is_like(&checked) && now.leaves().all(|leaf| leaf.membership.is_some()) {
        return Ok(now);
    }
    Err(restart())
}

/// Pauses a table, unless the trouble is the whole group's.
fn pause(host: &mut dyn Host, table: usize, cause: Error) -> Result<()> {
    if stops_source(&cause) {
        return Err(cause);
    }
    host.set_position(table, POSITION, None);
    host.pause(table, &cause);
    Ok(())
}
