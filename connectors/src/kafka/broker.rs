//! One topic of a cluster, through blocking calls.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use freshet_types::{Error, Result};
use krafka::admin::{AdminClient, ConfigResource, DescribeConfigsOptions};
use krafka::auth::{AuthConfig, TlsConfig};
use krafka::consumer::{AutoOffsetReset, Consumer, IsolationLevel};
use krafka::producer::Producer;
use krafka::{Headers, Kafka, KrafkaError, Record};
use tokio::runtime::Runtime;

use crate::options::invalid;
use crate::{Options, outage};

pub const OPTIONS: &[&str] = &[
    "brokers",
    "ca_file",
    "cert_file",
    "key_file",
    "password",
    "sasl_mechanism",
    "tls",
    "topic",
    "username",
];
const PATIENCE: Duration = Duration::from_secs(15);
/// For this long, what the brokers have said of a topic's id and partitions is taken to hold.
const METADATA_AGE: Duration = Duration::from_secs(4);
/// Kafka's default for `delete.retention.ms`.
const TOMBSTONE_LIFE: Duration = Duration::from_secs(24 * 60 * 60);
const POLL_RECORDS: i32 = 10_000;

pub struct Address {
    brokers: String,
    pub topic: String,
    security: AuthConfig,
}

pub struct Message {
    pub partition: i32,
    pub offset: i64,
    pub key: Option<Bytes>,
    /// `None` is a tombstone, which an empty value is not.
    pub value: Option<Bytes>,
    pub headers: Headers,
}

fn failure(cause: KrafkaError) -> Error {
    outage("Kafka", cause)
}

impl Address {
    pub fn new(options: &Options) -> Result<Self> {
        let mechanism = options
            .optional_choice("sasl_mechanism", &["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])?;
        let mut security = match mechanism.or(options.get("username")).or(options.get("password")) {
            None => AuthConfig::plaintext(),
            Some(_) => {
                let (user, password) = (options.require("username")?, options.require("password")?);
                match mechanism {
                    Some("SCRAM-SHA-256") => AuthConfig::sasl_scram_sha256(user, password),
                    Some("SCRAM-SHA-512") => AuthConfig::sasl_scram_sha512(user, password),
                    _ => AuthConfig::sasl_plain(user, password),
                }
            }
        };
        let identity = options.get("cert_file").or(options.get("key_file"));
        let has_files = identity.or(options.get("ca_file")).is_some();
        if options.flag("tls", has_files)? {
            let mut tls =
                options.get("ca_file").map_or(TlsConfig::new().with_native_roots(), |file| {
                    TlsConfig::new().with_ca_cert(file)
                });
            if identity.is_some() {
                tls = tls
                    .with_client_cert(options.require("cert_file")?, options.require("key_file")?);
            }
            security = security.with_tls(tls);
        } else if has_files {
            return Err(invalid("certificates are of no use with tls = false"));
        }
        Ok(Self {
            brokers: options.require("brokers")?.to_owned(),
            topic: options.require("topic")?.to_owned(),
            security,
        })
    }

    fn connect(&self) -> Result<(Runtime, Kafka)> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let builder = Kafka::builder(&self.brokers)
            .client_id("freshet")
            .metadata_max_age(METADATA_AGE)
            .security(self.security.clone());
        let kafka =
            runtime.block_on(builder.request_timeout(PATIENCE).connect()).map_err(failure)?;
        Ok((runtime, kafka))
    }
}

/// Reads committed records. It joins no group: offsets are kept with the rows.
pub struct Reader {
    consumer: Consumer,
    admin: AdminClient,
    topic: String,
    runtime: Runtime,
}

impl Reader {
    pub fn new(address: &Address) -> Result<Self> {
        let (runtime, kafka) = address.connect()?;
        let consumer = kafka
            .consumer_without_group()
            .isolation_level(IsolationLevel::ReadCommitted)
            .auto_offset_reset(AutoOffsetReset::None)
            .enable_auto_commit(false)
            .max_poll_records(POLL_RECORDS)
            .max_buffered_records(2 * POLL_RECORDS)
            .fetch_max_wait(Duration::from_millis(100))
            .metrics_push(false);
        Ok(Self {
            consumer: runtime.block_on(consumer.build()).map_err(failure)?,
            admin: kafka.admin(),
            topic: address.topic.clone(),
            runtime,
        })
    }

    /// What tells the topic from an earlier one of its name, if the brokers have such ids.
    pub fn topic_id(&self) -> Result<Option<[u8; 16]>> {
        let metadata = self.runtime.block_on(self.consumer.fetch_metadata(Some(&self.topic)));
        let id = metadata.map_err(failure)?.topics.first().map(|topic| topic.topic_id);
        Ok(id.filter(|id| *id != [0; 16]))
    }

    /// How long compaction leaves a tombstone, or `None` if the topic is not compacted. If the
    /// brokers will not say, it may be compacted with Kafka's defaults.
    pub fn tombstone_life(&self) -> Result<Option<Duration>> {
        let topic = ConfigResource::topic(&self.topic);
        let asking =
            self.admin.describe_configs([topic.clone()], DescribeConfigsOptions::default());
        let settings = match self.runtime.block_on(asking).map_err(failure)?.remove(&topic) {
            Some(Ok(settings)) => settings,
            Some(Err(cause)) if cause.is_retriable() => return Err(failure(cause)),
            _ => Vec::new(),
        };
        let setting = |name| settings.iter().find(|it| it.name == name)?.value.as_deref();
        if setting("cleanup.policy").is_some_and(|policy| !policy.contains("compact")) {
            return Ok(None);
        }
        let millis = setting("delete.retention.ms").and_then(|millis| millis.parse().ok());
        Ok(Some(millis.map_or(TOMBSTONE_LIFE, Duration::from_millis)))
    }

    /// Each partition's first offset, and the one after its last.
    pub fn extents(&self) -> Result<BTreeMap<i32, (i64, i64)>> {
        let extents = async {
            let metadata = self.consumer.fetch_metadata(Some(&self.topic)).await?;
            let mut extents = BTreeMap::new();
            for partition in metadata.topics.iter().flat_map(|topic| topic.partitions.keys()) {
                extents.insert(
                    *partition,
                    self.consumer.fetch_watermarks(&self.topic, *partition).await?,
                );
            }
            Ok(extents)
        };
        let extents = self.runtime.block_on(extents).map_err(failure)?;
        if extents.is_empty() {
            Err(outage("Kafka", format!("there is no topic \"{}\"", self.topic)))
        } else {
            Ok(extents)
        }
    }

    /// Reads these partitions, each from its offset.
    pub fn assign(&self, offsets: &BTreeMap<i32, i64>) -> Result<()> {
        let assign = async {
            self.consumer.assign(&self.topic, offsets.keys().copied().collect()).await?;
            for (partition, offset) in offsets {
                self.consumer.seek(&self.topic, *partition, *offset).await?;
            }
            Ok(())
        };
        self.runtime.block_on(assign).map_err(failure)
    }

    pub fn poll(&self, patience: Duration) -> Result<Vec<Message>> {
        let records = self.runtime.block_on(self.consumer.poll(patience)).map_err(failure)?;
        let message = |record: krafka::ConsumerRecord| Message {
            partition: record.partition,
            offset: record.offset,
            key: record.key,
            value: record.value,
            headers: record.headers,
        };
        Ok(records.into_iter().map(message).collect())
    }

    /// The next offset of a partition, which may be past markers and aborted records.
    pub fn position(&self, partition: i32) -> Option<i64> {
        self.runtime.block_on(self.consumer.position(&self.topic, partition))
    }

    /// How many offsets are left, as of the last poll. `None` until every partition has answered.
    pub fn backlog(&self) -> Option<u64> {
        self.runtime.block_on(self.consumer.lag()).values().map(|partition| partition.lag).sum()
    }
}

/// A key, a value unless it is a tombstone, and an id for a header.
pub type Outgoing = (Option<String>, Option<String>, String);

/// Writes idempotently, to the partition that Java's clients would choose for the key, unless it
/// is told another.
pub struct Writer {
    producer: Producer,
    topic: String,
    runtime: Runtime,
}

impl Writer {
    pub fn new(address: &Address) -> Result<Self> {
        let (runtime, kafka) = address.connect()?;
        let producer = kafka
            .producer()
            .idempotent(true)
            .delivery_timeout(2 * PATIENCE)
            .max_block(PATIENCE)
            .metrics_push(false);
        let producer = runtime.block_on(producer.build()).map_err(failure)?;
        runtime.block_on(producer.partitions_for(&address.topic)).map_err(failure)?;
        Ok(Self { producer, topic: address.topic.clone(), runtime })
    }

    /// Returns once all replicas that are in sync have them.
    pub fn send(
        &self,
        records: impl IntoIterator<Item = Outgoing>,
        partition: Option<i32>,
    ) -> Result<()> {
        let send = async {
            let mut deliveries = Vec::new();
            for (key, value, id) in records {
                let record = Record::new(&self.topic, "").without_value().header("id", id);
                let record = partition.into_iter().fold(record, Record::partition);
                let record = value
                    .into_iter()
                    .fold(key.into_iter().fold(record, Record::key), Record::value);
                deliveries.push(self.producer.enqueue(record).await?);
            }
            for delivery in deliveries {
                // An idempotent producer asks for every acknowledgement, so success says it all.
                let _ = delivery.await?;
            }
            Ok(())
        };
        self.runtime.block_on(send).map_err(failure)
    }
}
