//! `connector = 'postgres'`. All sources from one database are followed through one slot.
//!
//! Each table has a position, and takes the transactions that commit at or after it. A table with
//! none is copied from a snapshot, which is committed only once the stream has brought the others to
//! the same point. So every commit shows all the tables that are running as PostgreSQL had them at
//! one moment.

use std::time::{Duration, Instant};

use freshet_types::Result;

use super::client::Client;
use super::columns::Bindings;
use super::followed::Followed;
use super::group::Group;
use super::pgoutput::Lsn;
use super::shape::Shape;
use super::snapshot::{Request, Snapshot};
use super::stream::Stream;
use super::transport::Address;
use super::{fitness, slot};
use crate::{Description, Host, Options, Source, Table, outage, restart};

/// How long all tables wait for a snapshot, before those that need none go on alone.
const GRACE: Duration = Duration::from_secs(2);
/// How often a table is tried that is locked, or the like.
const RETRYING: Duration = Duration::from_secs(10);

pub struct Replica(Address);

impl Replica {
    pub fn new(options: &Options) -> Result<Self> {
        options.allow(&[&["ca_file", "dsn", "sslmode", "table"]])?;
        options.require("table")?;
        Address::new(options).map(Self)
    }

    /// Follows the tables that have been copied, until `is_over`.
    fn stream(
        &self,
        host: &mut dyn Host,
        group: &mut Group,
        is_over: &dyn Fn() -> bool,
    ) -> Result<()> {
        let is_whole = group.followed.iter().all(Followed::is_copied);
        let copied: Vec<_> = group.followed.iter_mut().filter(|it| it.is_copied()).collect();
        if !copied.is_empty() {
            let stream = Stream::open(&self.0, &group.name, copied)?;
            return stream.follow(host, &mut group.watch, group.server.flushed, is_whole, is_over);
        }
        while !is_over() {
            host.wait(Duration::from_millis(50))?;
            group.watch.look_if_due(host)?;
        }
        Ok(())
    }

    /// Brings the tables that have a cursor up to `lsn`.
    fn replay(&self, host: &mut dyn Host, group: &mut Group, lsn: Lsn) -> Result<()> {
        let is_behind = |table: &&mut Followed| table.cursor.is_some_and(|it| it.start() < lsn);
        let behind: Vec<_> = group.followed.iter_mut().filter(is_behind).collect();
        if behind.is_empty() {
            return Ok(());
        }
        Stream::open(&self.0, &group.name, behind)?.replay(host, lsn)
    }

    fn await_snapshot(&self, host: &mut dyn Host, group: &mut Group) -> Result<Snapshot> {
        let needs_slot = group.followed.iter().all(|table| table.cursor.is_none());
        let mut tables = Vec::new();
        for table in &group.followed {
            tables.extend(table.uncopied.iter().map(|oid| table.leaves[oid].name.clone()));
        }
        let (request, asked) =
            (Request::new(&self.0, &group.name, needs_slot, tables)?, Instant::now());
        while !request.is_ready() && asked.elapsed() < GRACE {
            host.wait(Duration::from_millis(2))?;
        }
        if !request.is_ready() {
            let cause =
                outage("cannot copy the table yet", "a transaction is still open in PostgreSQL");
            for table in group.followed.iter().filter(|table| !table.is_copied()) {
                host.pause(table.table, &cause);
            }
            self.stream(host, group, &|| request.is_ready())?;
        }
        request.take()
    }

    /// Asks for a restart unless the snapshot has the shapes that were checked. A query goes by the
    /// present names and files, whatever its snapshot, so those of the tables to copy must agree too.
    fn check_snapshot(
        &self,
        host: &dyn Host,
        group: &Group,
        snapshot: &mut Snapshot,
    ) -> Result<()> {
        group.watch.look_through(&mut snapshot.client)?;
        let mut present = Client::connect(&self.0, false)?;
        for table in group.followed.iter().filter(|table| !table.is_copied()) {
            let name = host.tables()[table.table].options.require("table")?;
            let then = Shape::read(&mut snapshot.client, &group.name, name)?.ok_or_else(restart)?;
            let now = Shape::read(&mut present, &group.name, name)?.ok_or_else(restart)?;
            if (now.digest, now.file_nodes) != (then.digest, then.file_nodes) {
                return Err(restart());
            }
        }
        Ok(())
    }

    /// Copies what is lacking, and commits it along with what the other tables have had meanwhile.
    fn copy(&self, host: &mut dyn Host, group: &mut Group) -> Result<()> {
        let mut snapshot = self.await_snapshot(host, group)?;
        self.check_snapshot(host, group, &mut snapshot)?;
        self.replay(host, group, snapshot.lsn)?;
        for table in group.followed.iter_mut().filter(|table| !table.is_copied()) {
            table.copy(host, &mut snapshot, &group.server)?;
        }
        drop(snapshot);
        let cursors = group.followed.iter().filter_map(|table| table.cursor);
        let latest = cursors.map(|cursor| cursor.from).max().unwrap_or(0);
        self.replay(host, group, latest)?;
        for table in &mut group.followed {
            table.save(host, latest);
        }
        host.commit()
    }
}

/// What the creator of a source should know.
fn notices(declared: &Table, shape: &Shape, bounds_slots: bool) -> Vec<String> {
    let mut notices = Vec::new();
    if !bounds_slots {
        notices.push(
            "PostgreSQL sets no bound on the WAL that it keeps while this source is paused or \
             Freshet is down: set max_slot_wal_keep_size there"
                .to_owned(),
        );
    }
    for column in shape.root.columns.iter().filter(|_| declared.is_inferred) {
        let name = &column.name;
        if !column.is_sent {
            notices.push(format!(
                "the generated column \"{name}\" is left out, as PostgreSQL does not send it"
            ));
        } else if column.is_enum {
            notices.push(format!(
                "the enum column \"{name}\" becomes text: to keep its order, declare it with an enum type"
            ));
        }
    }
    notices
}

impl Source for Replica {
    fn describe(&self, declared: &Table) -> Result<Description> {
        let mut client = Client::connect(&self.0, true)?;
        let (server, name) = (slot::identify(&mut client)?, declared.options.require("table")?);
        let shape = Shape::read(&mut client, "", name)?.ok_or_else(|| fitness::missing(name))?;
        fitness::check_table(&shape, server.version)?;
        if let Some(key) = Bindings::default().match_up(declared, &shape.root)?.key(declared) {
            fitness::check_key(&shape, &key)?;
        }
        let mut key = shape.key();
        if !shape.leaves().all(|leaf| leaf.identifies_by(&key)) {
            key.clear();
        }
        Ok(Description {
            fields: Some(shape.root.sent().map(|column| column.field(&column.name)).collect()),
            key: key.into_iter().map(str::to_owned).collect(),
            upstream: Some(format!("{}/{}", server.system, server.database)),
            notices: notices(declared, &shape, server.bounds_slots),
            ..Description::default()
        })
    }

    fn follow(&self, host: &mut dyn Host) -> Result<()> {
        let mut group = Group::set_up(&self.0, host)?;
        if group.followed.iter().all(Followed::is_copied) {
            let (is_hindered, started) = (group.is_hindered, Instant::now());
            self.stream(host, &mut group, &|| is_hindered && started.elapsed() > RETRYING)?;
        } else {
            self.copy(host, &mut group)?;
        }
        Err(restart())
    }

    fn release(&self, group: &str) -> Result<()> {
        let mut client = Client::connect(&self.0, false)?;
        slot::evict(&mut client, &slot::for_copying(group))?;
        slot::remove(&mut client, group)?;
        client.query(&format!("DROP PUBLICATION IF EXISTS {group}")).map(drop)
    }
}
