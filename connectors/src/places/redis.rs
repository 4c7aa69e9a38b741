//! The hash `freshet_copy` of a Redis database, with a field for each object. Being one key, it
//! cannot be evicted in part.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use freshet_storage::remote::Place;
use freshet_types::Result;
use redis::{Client, Cmd, Connection, FromRedisValue, RedisResult, cmd};

use crate::options::invalid;
use crate::outage;

const KEY: &str = "freshet_copy";
const PATIENCE: Duration = Duration::from_secs(30);
/// With these settings, Redis syncs each write before it answers.
const SYNCING: [(&str, &str); 3] =
    [("appendonly", "yes"), ("appendfsync", "always"), ("no-appendfsync-on-rewrite", "no")];
/// A missing field counts as an empty one, which no object is.
const SWAP: &str = "if (redis.call('HGET', KEYS[1], ARGV[1]) or '') ~= ARGV[2] then return 0 end
    redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
    return 1";

pub struct Hash {
    client: Client,
    connection: Option<Connection>,
}

impl Hash {
    pub fn new(url: &str) -> Result<Self> {
        // The client takes the process's provider. It fails only if there is one already.
        let _ = Arc::unwrap_or_clone(freshet_tls::provider()).install_default();
        let client = Client::open(url).map_err(|_| {
            invalid("the Redis URL is malformed")
                .with_hint("It looks like redis://:password@host:6379/0.")
        })?;
        Ok(Self { client, connection: None })
    }

    fn connect(&self) -> RedisResult<Connection> {
        let connection = self.client.get_connection_with_timeout(PATIENCE)?;
        connection.set_read_timeout(Some(PATIENCE))?;
        connection.set_write_timeout(Some(PATIENCE))?;
        Ok(connection)
    }

    fn setting(&mut self, name: &str) -> Option<String> {
        let settings = self.run::<HashMap<String, String>>(cmd("CONFIG").arg("GET").arg(name));
        settings.ok()?.remove(name)
    }

    fn run<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        let mut attempt = || {
            let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
            command.query(&mut connection).inspect(|_| self.connection = Some(connection))
        };
        attempt().map_err(|cause| outage("cannot use Redis", cause))
    }
}

impl Place for Hash {
    fn get(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        self.run(cmd("HGET").arg(KEY).arg(name))
    }

    fn put(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.run(cmd("HSET").arg(KEY).arg(name).arg(bytes))
    }

    fn swap(&mut self, name: &str, old: Option<&[u8]>, new: &[u8]) -> Result<bool> {
        self.run(
            cmd("EVAL").arg(SWAP).arg(1).arg(KEY).arg(name).arg(old.unwrap_or_default()).arg(new),
        )
    }

    fn remove(&mut self, name: &str) -> Result<()> {
        self.run(cmd("HDEL").arg(KEY).arg(name))
    }

    fn list(&mut self) -> Result<Vec<String>> {
        self.run(cmd("HKEYS").arg(KEY))
    }

    fn warnings(&mut self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (name, wanted) in SYNCING {
            match self.setting(name) {
                Some(value) if value == wanted => {}
                Some(value) => warnings.push(format!(
                    "Redis has {name} {value}, and so forgets recent writes in a crash. Set it to \
                     {wanted}"
                )),
                // Hosted services often disable CONFIG.
                None => {
                    let advice = "Redis does not say whether it syncs each write. It needs \
                        appendonly yes and appendfsync always";
                    return vec![advice.to_owned()];
                }
            }
        }
        if let Some(policy) = self.setting("maxmemory-policy")
            && policy.starts_with("allkeys")
        {
            warnings.push(format!(
                "Redis has maxmemory-policy {policy}, and so may evict the copy. Set it to noeviction"
            ));
        }
        warnings
    }
}
