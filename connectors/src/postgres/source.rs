//! `connector = 'postgres'`. All sources from one database are followed through one slot.
//!
//! Each table has a position, and takes the transactions that commit at or after it. A table with
//! none is copied from a snapshot, which is committed only once the stream has brought the others to
//! the same point. So every commit shows all the tables as PostgreSQL had them at one moment.

use freshet_types::Result;

use super::catalog::Upstream;
use super::client::Client;
use super::followed::{Followed, POSITION, inspect};
use super::pgoutput::{Datum, Lsn, show_lsn};
use super::slot;
use super::stream::Stream;
use super::transport::Address;
use crate::{Description, Host, Options, Source, Table, restart};

pub struct Replica(Address);

impl Replica {
    pub fn new(options: &Options) -> Result<Self> {
        options.allow(&[&["ca_file", "dsn", "table"]])?;
        options.require("table")?;
        Address::new(options).map(Self)
    }
}

/// Copies the tables that have no position, and gives the position that they then have.
fn copy(
    client: &mut Client,
    host: &mut dyn Host,
    followed: &mut [Followed],
    has_slot: bool,
) -> Result<Lsn> {
    let group = host.group().to_owned();
    let lsn = slot::snapshot(client, &group, !has_slot, &mut |_| host.check())?;
    for copied in followed.iter_mut().filter(|table| table.lsn.is_none()) {
        let upstream = Upstream::of_source(client, &host.tables()[copied.table])?;
        if (upstream.oid, &upstream.layout) != (copied.upstream.oid, &copied.upstream.layout) {
            return Err(restart());
        }
        host.clear(copied.table, None);
        client.run(&upstream.select(), &mut |row| {
            let tuple = row.map(|row| {
                row.iter().map(|value| value.map_or(Datum::Null, Datum::Text)).collect()
            });
            copied.apply(host, None, tuple.as_ref());
            host.check()
        })?;
        copied.lsn = Some(lsn);
    }
    client.query("COMMIT").and(Ok(lsn))
}

impl Source for Replica {
    fn describe(&self, declared: &Table) -> Result<Description> {
        let mut client = Client::connect(&self.0, true)?;
        let (database, table) =
            (slot::identify(&mut client)?, Upstream::of_source(&mut client, declared)?);
        slot::check_rights(&mut client, &table)?;
        Ok(Description {
            fields: Some(table.fields),
            key: table.key,
            upstream: Some(database),
            clears_origins: false,
        })
    }

    fn follow(&self, host: &mut dyn Host) -> Result<()> {
        let (mut client, group) = (Client::connect(&self.0, true)?, host.group().to_owned());
        slot::evict(&mut client, &group)?;
        let mut followed = inspect(&mut client, host)?;
        let tables: Vec<_> = followed.iter().map(|table| &table.upstream).collect();
        // What is about to be forgotten upstream must be forgotten here first.
        host.commit()?;
        let published = slot::publish(&mut client, &group, &tables)?;
        let confirmed = slot::confirmed(&mut client, &group)?;
        for table in &mut followed {
            // The server would start later than it is asked to, and say nothing.
            table.lsn = table.lsn.filter(|lsn| {
                published.contains(&table.upstream.oid) && confirmed.is_some_and(|it| it <= *lsn)
            });
            if table.lsn.is_none() {
                host.set_position(table.table, POSITION, None);
            }
        }
        host.commit()?;
        let start = followed.iter().filter_map(|table| table.lsn).min();
        let copied = match followed.iter().any(|table| table.lsn.is_none()) || start.is_none() {
            true => copy(&mut client, host, &mut followed, start.is_some())?,
            false => 0,
        };
        let start = start.unwrap_or(copied);
        client.query(&format!(
            "START_REPLICATION SLOT {group} LOGICAL {} (proto_version '1', publication_names '{group}')",
            show_lsn(start)
        ))?;
        let durable = confirmed.unwrap_or(0).min(start);
        Stream::new(&self.0, client, followed, copied, start, durable).run(host)
    }

    fn release(&self, group: &str) -> Result<()> {
        let mut client = Client::connect(&self.0, false)?;
        slot::remove(&mut client, group)?;
        client.query(&format!("DROP PUBLICATION IF EXISTS {group}")).map(drop)
    }
}
