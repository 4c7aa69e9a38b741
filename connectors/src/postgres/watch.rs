//! Looks at PostgreSQL's catalogs for what the stream does not say: before each commit, so that no
//! view sees rows from both sides of a change, and also while nothing is written.

use std::time::{Duration, Instant};

use freshet_types::Result;

use super::client::{Client, garbled};
use super::shape::select_digests;
use crate::{Host, restart};

/// The shortest and the longest time between two looks while nothing is written.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
const MAX_INTERVAL: Duration = Duration::from_secs(10);

pub struct Watch {
    client: Client,
    group: String,
    /// The name of each table, and the digest of its shape, which is empty if it is missing.
    tables: Vec<(String, String)>,
    looked: Instant,
    /// How long the last look took the server.
    cost: Duration,
}

impl Watch {
    pub fn new(client: Client, group: &str, tables: Vec<(String, String)>) -> Self {
        let group = group.to_owned();
        Self { client, group, tables, looked: Instant::now(), cost: Duration::ZERO }
    }

    /// How long to put off a commit, so that looking takes at most a tenth of a core upstream.
    pub fn rest(&self) -> Duration {
        (9 * self.cost).min(MAX_INTERVAL).saturating_sub(self.looked.elapsed())
    }

    pub fn look_if_due(&mut self, host: &mut dyn Host) -> Result<()> {
        if self.looked.elapsed() < (50 * self.cost).clamp(MIN_INTERVAL, MAX_INTERVAL) {
            return Ok(());
        }
        self.look(host)
    }

    /// Asks for a restart if any table has changed its shape.
    pub fn look(&mut self, host: &mut dyn Host) -> Result<()> {
        let query = format!(
            "{}; SELECT (extract(epoch FROM clock_timestamp() - statement_timestamp()) * 1e6)::int8,
                (SELECT (pg_current_wal_lsn() - restart_lsn)::int8 FROM pg_replication_slots WHERE slot_name = '{}')",
            self.query(),
            self.group
        );
        let mut rows = self.client.query(&query)?;
        let last = rows.pop().ok_or_else(garbled)?;
        let [micros, retained] = &last[..] else { return Err(garbled()) };
        (self.looked, self.cost) =
            (Instant::now(), Duration::from_micros(micros.parse().unwrap_or(0)));
        host.report_retained(retained.parse().unwrap_or(0));
        self.compare(&rows)
    }

    /// The same, as another client's transaction sees the catalogs.
    pub fn look_through(&self, client: &mut Client) -> Result<()> {
        self.compare(&client.query(&self.query())?)
    }

    fn query(&self) -> String {
        let names: Vec<_> = self.tables.iter().map(|(name, _)| name.as_str()).collect();
        select_digests(self.client.version, &self.group, &names)
    }

    fn compare(&self, rows: &[Vec<String>]) -> Result<()> {
        let known = self.tables.iter().map(|(_, digest)| digest);
        if rows.iter().flatten().eq(known) { Ok(()) } else { Err(restart()) }
    }
}
