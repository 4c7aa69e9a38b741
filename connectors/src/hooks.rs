//! Sinks that post changes over HTTP, each at least once.

use std::thread::sleep;
use std::time::{Duration, Instant};

use freshet_types::Result;
use serde_json::json;

use crate::http::{self, Client, Response};
use crate::options::invalid;
use crate::record::Json;
use crate::sink::{self, Events, Outlet, Sink};
use crate::{Options, outage};

const JSON: &str = "application/json; charset=utf-8";
/// A request has this many events at most, and ends with the one that passes this size.
const BATCH_EVENTS: usize = 500;
const BATCH_BYTES: usize = 512 << 10;
/// The longest `Retry-After` that is waited out.
const MAX_DELAY: Duration = Duration::from_secs(300);

/// Slack takes a message a second in a channel, and asks for at most 4,000 characters in each.
const SLACK_PACE: Duration = Duration::from_secs(1);
const SLACK_BYTES: usize = 3500;

/// Posts, and waits whenever the receiver says for how long.
fn post(client: &Client, url: &str, authorization: Option<&str>, body: &str) -> Result<Response> {
    let response = client.post(url, authorization, JSON, body)?;
    match response.retry_after.filter(|_| matches!(response.status, 429 | 503)) {
        Some(delay) => {
            sleep(delay.min(MAX_DELAY));
            client.post(url, authorization, JSON, body)
        }
        None => Ok(response),
    }
}

/// Joins lines up to a number of them and a size, which only a single line may pass.
fn in_batches(
    changes: &mut dyn Iterator<Item = Events>,
    line: impl Fn(&Events, usize) -> String,
    max_bytes: usize,
    mut send: impl FnMut(&[String]) -> Result<()>,
) -> Result<()> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    for events in changes {
        for line in (0..events.rows.rows).map(|row| line(&events, row)) {
            if !batch.is_empty() && (batch.len() == BATCH_EVENTS || bytes + line.len() > max_bytes)
            {
                send(&std::mem::take(&mut batch))?;
                bytes = 0;
            }
            bytes += line.len() + 1;
            batch.push(line);
        }
    }
    if batch.is_empty() { Ok(()) } else { send(&batch) }
}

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
}

impl Sink for Webhook {
    fn send(&mut self, _: [u64; 2], changes: &mut dyn Iterator<Item = Events>) -> Result<()> {
        in_batches(
            changes,
            |events, row| self.outlet.event(events, row),
            BATCH_BYTES,
            |batch| {
                let body = format!(
                    r#"{{"sink":{},"events":[{}]}}"#,
                    json!(self.outlet.name),
                    batch.join(",")
                );
                match post(&self.client, &self.url, self.authorization.as_deref(), &body)? {
                    // Reading the answer lets the connection be used again.
                    response if response.is_success() => {
                        let _ = response.text();
                        Ok(())
                    }
                    response => Err(outage(
                        "the webhook refuses the events",
                        format!("HTTP {}", response.status),
                    )),
                }
            },
        )
    }
}

pub struct Slack {
    outlet: Outlet,
    client: Client,
    url: String,
    /// With a bot's token, as against an incoming webhook: the authorization and the channel.
    bot: Option<(String, String)>,
    next_post: Instant,
}

impl Slack {
    pub fn new(options: &Options, outlet: Outlet) -> Result<Self> {
        options.allow(&[sink::OPTIONS, &["ca_file", "channel", "token", "url"]])?;
        let bot = match options.get("token").or(options.get("channel")) {
            Some(_) => Some((
                format!("Bearer {}", options.require("token")?),
                options.require("channel")?.to_owned(),
            )),
            None => None,
        };
        let url = match (options.get("url"), &bot) {
            (Some(_), _) => http::url(options, "url")?,
            (None, Some(_)) => "https://slack.com/api/chat.postMessage".to_owned(),
            (None, None) => {
                return Err(invalid(
                    "Slack needs \"token\" and \"channel\", or an incoming webhook's \"url\"",
                ));
            }
        };
        Ok(Self {
            outlet,
            client: Client::new("Slack", options)?,
            url,
            bot,
            next_post: Instant::now(),
        })
    }
}

/// Slack reads these three as the start of a link or a mention.
fn plain(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn slack_line(outlet: &Outlet, events: &Events, row: usize) -> String {
    let values = outlet.fields.iter().zip(outlet.texts(events, row));
    let values = values.map(|(field, (_, value))| {
        format!("{}: {}", field.name, value.as_deref().unwrap_or("NULL"))
    });
    let mut text = format!("{}: {}", outlet.name, values.collect::<Vec<_>>().join(", "))
        .replace(['\r', '\n'], " ");
    // Escaping can make it five times as long.
    if plain(&text).len() > SLACK_BYTES {
        let mut length = 0;
        text = text
            .chars()
            .take_while(|c| {
                length += plain(&c.to_string()).len();
                length < SLACK_BYTES
            })
            .chain(['…'])
            .collect();
    }
    format!("{:+} {} ({})", events.diffs[row], plain(&text), outlet.event_id(events, row))
}

impl Sink for Slack {
    fn send(&mut self, _: [u64; 2], changes: &mut dyn Iterator<Item = Events>) -> Result<()> {
        in_batches(
            changes,
            |events, row| slack_line(&self.outlet, events, row),
            SLACK_BYTES,
            |lines| {
                let mut message = json!({"text": lines.join("\n"), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false});
                self.bot.iter().for_each(|(_, channel)| message["channel"] = json!(channel));
                sleep(self.next_post.saturating_duration_since(Instant::now()));
                let authorization =
                    self.bot.as_ref().map(|(authorization, _)| authorization.as_str());
                let response = post(&self.client, &self.url, authorization, &message.to_string())?;
                self.next_post = Instant::now() + SLACK_PACE;
                let refused = |cause: &str| Err(outage("Slack refuses the message", cause));
                if !response.is_success() {
                    return refused(&format!("HTTP {}", response.status));
                }
                // The Web API says 200 even when it fails.
                match self.bot.as_ref().map(|_| response.json::<Json>()).transpose()? {
                    Some(answer) if answer["ok"] != true => {
                        refused(answer["error"].as_str().unwrap_or_default())
                    }
                    _ => Ok(()),
                }
            },
        )
    }
}
