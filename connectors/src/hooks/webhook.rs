//! `connector = 'webhook'`: changes as JSON, several to a request.

use freshet_types::Result;
use serde_json::json;

use super::{JSON, post_lines};
use crate::Options;
use crate::http::{self, Client};
use crate::retry::Failure;
use crate::sink::{self, Delivery, Outlet, Sink};

const BATCH_BYTES: usize = 512 << 10;

pub struct Webhook {
    outlet: Outlet,
    client: Client,
    url: String,
    authorization: Option<String>,
}

impl Webhook {
    pub fn new(options: &Options, outlet: Outlet) -> Result<Self> {
        options.allow(&[sink::OPTIONS, &["authorization", "ca_file", "url"]])?;
        let authorization = options.get("authorization").map(str::to_owned);
        Ok(Self {
            outlet,
            client: Client::new("the webhook", options)?,
            url: http::url(options, "url")?,
            authorization,
        })
    }

    fn post(&self, events: &[&str]) -> Result<(), Failure> {
        let body =
            format!(r#"{{"sink":{},"events":[{}]}}"#, json!(self.outlet.name), events.join(","));
        let response = self.client.post(&self.url, self.authorization.as_deref(), JSON, &body)?;
        // Reading the answer lets the connection be used again.
        let _ = response.accepted("the webhook refuses the events")?.text();
        Ok(())
    }
}

impl Sink for Webhook {
    fn send(&mut self, delivery: Delivery) -> Result<()> {
        let line = |events: &_, row| self.outlet.event(events, row);
        post_lines(delivery, line, BATCH_BYTES, |events| self.post(events))
    }
}
