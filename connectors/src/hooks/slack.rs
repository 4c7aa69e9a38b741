//! `connector = 'slack'`: a line of a message for each change.

use std::time::{Duration, Instant};

use freshet_types::{Error, Result};
use serde_json::{Value as Json, json};

use super::{JSON, post_lines};
use crate::http::{self, Client};
use crate::options::invalid;
use crate::retry::{Failure, too_large};
use crate::sink::{self, Delivery, Events, Outlet, Sink};
use crate::{Options, outage, unfit};

/// Slack takes a message a second in a channel, and asks for at most 4,000 characters in each.
const SLACK_PACE: Duration = Duration::from_secs(1);
const SLACK_BYTES: usize = 3500;
/// What Unicode takes to end a line. With one of these, a value could pass for a change of its own.
const LINE_BREAKS: [char; 7] = ['\n', '\u{b}', '\u{c}', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
const REFUSED: &str = "Slack refuses the message";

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
        .replace(LINE_BREAKS, " ");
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

/// An incoming webhook explains itself with a code, such as `channel_is_archived`. Any other answer
/// might quote the URL.
fn code_in(body: &str) -> String {
    let is_code = body.len() < 64 && body.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    if is_code { body.to_owned() } else { String::new() }
}

/// The Web API says 200 even when it fails, and gives one of these codes.
fn api_error(code: &str) -> Error {
    match code {
        "fatal_error"
        | "internal_error"
        | "org_login_required"
        | "rate_limited"
        | "ratelimited"
        | "request_timeout"
        | "service_unavailable"
        | "team_added_to_org" => outage(REFUSED, code),
        "msg_too_long" => too_large(format!("{REFUSED}: {code}")),
        _ => unfit(format!("{REFUSED}: {code}")),
    }
}

impl Sink for Slack {
    fn send(&mut self, delivery: Delivery) -> Result<()> {
        let wait = delivery.wait;
        let line = |events: &_, row| slack_line(&self.outlet, events, row);
        post_lines(delivery, line, SLACK_BYTES, |lines| {
            let mut message = json!({"text": lines.join("\n"), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false});
            self.bot.iter().for_each(|(_, channel)| message["channel"] = json!(channel));
            wait(self.next_post.saturating_duration_since(Instant::now()))?;
            let authorization = self.bot.as_ref().map(|(authorization, _)| authorization.as_str());
            let response = self.client.post(&self.url, authorization, JSON, &message.to_string());
            self.next_post = Instant::now() + SLACK_PACE;
            let response = response?;
            if !response.is_success() {
                return Err(response.refusal(REFUSED, code_in));
            }
            if self.bot.is_some() {
                let (retry_after, answer) = (response.retry_after, response.json::<Json>()?);
                if answer["ok"] != true {
                    let error = api_error(answer["error"].as_str().unwrap_or_default());
                    return Err(Failure { error, retry_after });
                }
            }
            Ok(())
        })
    }
}
