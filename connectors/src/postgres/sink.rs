//! A sink that keeps a PostgreSQL table equal to a relation.
//!
//! Each delivery is one transaction there, which also moves the sink's row in
//! `freshet_sink_progress` to a stream and a commit. That row, and not Freshet's own note, says what
//! has arrived.

use std::time::Duration;

use freshet_types::{Batch, Error, Result, SqlState, Type};
use xxhash_rust::xxh3::xxh3_64;

use super::catalog::Upstream;
use super::client::Client;
use super::target::{DIFF, Target};
use super::transport::Address;
use super::{identifier, literal};
use crate::sink::{self, Delivery, Events, Noted, Outlet, Sink, Standing};
use crate::{Options, restart, unfit};

pub struct TableSink {
    outlet: Outlet,
    client: Client,
    target: Target,
    /// Qualified and quoted.
    progress: String,
    /// The table's, once it exists.
    oid: Option<u32>,
    /// The table is to have all the relation's rows and no others, and not only its changes.
    is_mirror: bool,
    /// The stream and the commit in the progress row.
    position: (String, Option<u64>),
}

impl TableSink {
    pub fn new(options: &Options, outlet: Outlet) -> Result<Self> {
        options.allow(&[sink::OPTIONS, &["ca_file", "dsn", "key", "sslmode", "table"]])?;
        let (name, mut key) = (options.require("table")?, outlet.key_from(options)?);
        let mut client = Client::connect(&Address::new(options)?, false)?;
        let existing = Upstream::find(&mut client, name)?;
        if let Some(existing) = &existing {
            if let Some(field) = outlet
                .fields
                .iter()
                .find(|field| existing.fields.iter().all(|it| it.name != field.name))
            {
                let message =
                    format!("the table {} has no column \"{}\"", existing.name, field.name);
                return Err(Error::new(SqlState::UNDEFINED_COLUMN, message));
            }
            let position =
                |name: &String| outlet.fields.iter().position(|field| field.name == *name);
            let theirs: Option<Vec<usize>> = existing.key.iter().map(position).collect();
            key = theirs
                .filter(|theirs| !theirs.is_empty() && options.get("key").is_none())
                .unwrap_or(key);
        }
        let name = literal(existing.as_ref().map_or(name, |existing| &existing.name));
        let [schema, table] = client
            .row(&format!(
                "SELECT quote_ident(coalesce(p[cardinality(p) - 1], current_schema())), quote_ident(p[cardinality(p)])
                FROM parse_ident({name}) p"
            ))?
            .ok_or_else(super::client::garbled)?;
        let target = Target {
            table: format!("{schema}.{table}"),
            // Behind a pooler, other sinks use the same session.
            stage: format!("freshet_stage_{:016x}", rand::random::<u64>()),
            columns: outlet.fields.iter().map(|field| field.name.clone()).collect(),
            key,
        };
        Ok(Self {
            position: (outlet.identity.clone(), None),
            outlet,
            client,
            target,
            progress: format!("{schema}.freshet_sink_progress"),
            oid: existing.map(|existing| existing.oid),
            is_mirror: options.flag("snapshot", true)?,
        })
    }

    fn create(&self) -> String {
        let column = |field: &freshet_types::Field| {
            let is_ours = field.ty.contains(&|ty| {
                matches!(ty, Type::Enum(_) | Type::Record(_) | Type::System(_) | Type::Unknown)
            });
            format!(
                "{} {:#}",
                identifier(&field.name),
                if is_ours { &Type::Text } else { &field.ty }
            )
        };
        let mut parts: Vec<_> = self.outlet.fields.iter().map(column).collect();
        if !self.target.key.is_empty() {
            parts.push(format!("PRIMARY KEY ({})", self.target.keys()));
        }
        format!("CREATE TABLE {} ({});", self.target.table, parts.join(", "))
    }

    fn stage(&mut self, changes: &mut dyn Iterator<Item = Events>) -> Result<()> {
        self.client.query(&format!("COPY {} FROM STDIN (FORMAT csv)", self.target.stage))?;
        for events in changes {
            let mut data = String::new();
            for (row, diff) in events.diffs.iter().enumerate() {
                for (_, value) in self.outlet.texts(&events, row) {
                    data.extend(value.map(|value| format!("\"{}\"", value.replace('"', "\"\""))));
                    data.push(',');
                }
                data += &format!("{diff}\n");
            }
            self.client.copy_data(data.as_bytes())?;
        }
        self.client.copy_done()
    }

    fn find_table(&mut self) -> Result<Option<u32>> {
        let query = format!("SELECT to_regclass({})::oid", literal(&self.target.table));
        Ok(self.client.row(&query)?.and_then(|[oid]| oid.parse().ok()))
    }

    /// The statement that moves the progress row. It gives no row if that is not where it was left.
    fn move_progress(&self, stream: &str, commit: Option<u64>) -> String {
        let number = |commit: Option<u64>| commit.map_or("NULL".to_owned(), |it| it.to_string());
        format!(
            "UPDATE {} SET sink = {}, commit = {} WHERE sink = {} AND commit IS NOT DISTINCT FROM {} RETURNING 1",
            self.progress,
            literal(stream),
            number(commit),
            literal(&self.position.0),
            number(self.position.1)
        )
    }

    /// Fails if the staged keys cannot be applied as they are.
    fn check_keys(&mut self, replaces: bool) -> Result<()> {
        if let Some([values]) = self.client.row(&self.target.merged_key())? {
            let (key, table) = (self.target.keys(), &self.target.table);
            return Err(unfit(format!(
                "in the types of {table}, several rows have the key ({key}) = {values}"
            )));
        }
        if self.is_mirror && !replaces && !self.client.query(&self.target.taken_key())?.is_empty() {
            // The table is not as the sink left it. Without a position, it is sent all the rows.
            let forget = self.move_progress(&self.outlet.identity, None);
            self.client.query(&format!("ROLLBACK; {forget}"))?;
            return Err(restart());
        }
        Ok(())
    }
}

impl Sink for TableSink {
    fn resume(&mut self, noted: Noted) -> Result<Standing> {
        let (progress, sink) = (&self.progress, literal(&self.outlet.identity));
        if Upstream::find(&mut self.client, progress)?.is_none() {
            self.client.query(&format!(
                "CREATE TABLE IF NOT EXISTS {progress} (sink text PRIMARY KEY, commit bigint)"
            ))?;
        }
        // The update waits for a delivery whose connection was cut as it committed.
        let found = self.client.row(&format!(
            "UPDATE {progress} p SET commit = p.commit WHERE split_part(sink, '-', 1) = {sink} RETURNING sink, commit"
        ))?;
        match found {
            Some([stream, commit]) => self.position = (stream, commit.parse().ok()),
            None => {
                _ = self.client.query(&format!("INSERT INTO {progress} VALUES ({sink}, NULL)"))?
            }
        }
        self.oid = self.find_table()?;
        match &self.position {
            (_, Some(_)) if self.oid.is_none() => {
                Err(unfit(format!("the table {} has been dropped", self.target.table))
                    .with_hint("Create the table again, or the sink."))
            }
            (stream, Some(commit)) if !self.outlet.has_made(stream, *commit) => {
                Ok(Standing::Foreign(stream.clone()))
            }
            _ if self.is_mirror && noted.has_other(self.bookmark()) => Ok(Standing::At(None)),
            (_, commit) => Ok(Standing::At(*commit)),
        }
    }

    fn takes_sums(&self) -> bool {
        true
    }

    fn key(&self) -> &[usize] {
        &self.target.key
    }

    /// It changes when the table or the key is another.
    fn bookmark(&self) -> Option<u64> {
        Some(xxh3_64(format!("{} {}", self.oid?, self.target.keys()).as_bytes()))
    }

    fn refusals(&self, rows: &Batch) -> Vec<(usize, Error)> {
        let mut refusals = Vec::new();
        for row in 0..rows.rows {
            if let Some(at) = self.target.key.iter().find(|at| rows.columns[**at].is_null(row)) {
                let name = &self.outlet.fields[*at].name;
                refusals.push((row, unfit(format!("the key column \"{name}\" is NULL in a row"))));
            }
        }
        refusals
    }

    /// A server that is restored has lost deliveries, and its connections too.
    fn idle(&mut self) -> Result<Option<Duration>> {
        self.client.check_open()?;
        Ok(Some(Duration::from_secs(1)))
    }

    fn send(&mut self, delivery: Delivery) -> Result<()> {
        let Delivery { commits: [_, last], replaces, events, .. } = delivery;
        let stream = self.outlet.stream(last);
        // The timeout frees the progress row if this connection is cut without the server knowing.
        let moved = self.client.query(&format!(
            "BEGIN; SET LOCAL synchronous_commit = on; SET LOCAL idle_in_transaction_session_timeout = '60s';
            SET CONSTRAINTS ALL DEFERRED; {}",
            self.move_progress(&stream, Some(last))
        ))?;
        if moved.is_empty() {
            return Err(restart());
        }
        let is_new = self.oid.is_none();
        let create = if is_new { self.create() } else { String::new() };
        self.client.query(&(create + &self.target.create_stage()))?;
        let oid = self.find_table()?;
        if !is_new && oid != self.oid {
            return Err(restart());
        }
        self.stage(events)?;
        self.client.query(&format!("ANALYZE {} ({DIFF})", self.target.stage))?;
        if !self.target.key.is_empty() {
            self.check_keys(replaces)?;
        }
        self.client.query(&format!("{} COMMIT", self.target.apply(replaces && !is_new)))?;
        (self.oid, self.position) = (oid, (stream, Some(last)));
        Ok(())
    }
}
