//! Sinks that post changes over HTTP, each at least once.

mod slack;
mod webhook;

use freshet_types::Result;
pub use slack::Slack;
pub use webhook::Webhook;

use crate::retry::{Failure, Halving, retry};
use crate::sink::{Delivery, EventNumber, Events};

const JSON: &str = "application/json; charset=utf-8";
/// The most events in one request.
const BATCH_EVENTS: usize = 500;

/// Posts a line for each event, in batches of up to `max_bytes`, which only a single line may pass.
/// Each batch is retried, halved and confirmed by itself.
fn post_lines(
    Delivery { events, wait, confirm, .. }: Delivery,
    line: impl Fn(&Events, usize) -> String,
    max_bytes: usize,
    mut post: impl FnMut(&[&str]) -> Result<(), Failure>,
) -> Result<()> {
    let mut halving = Halving::default();
    let mut send = |batch: &[(EventNumber, String)]| {
        halving.send(batch, |part| {
            let lines: Vec<_> = part.iter().map(|(_, line)| line.as_str()).collect();
            retry(wait, || post(&lines))?;
            confirm(part[part.len() - 1].0)
        })
    };
    let (mut batch, mut bytes) = (Vec::new(), 0);
    for events in events {
        for row in 0..events.rows.rows {
            let line = line(&events, row);
            if batch.len() == BATCH_EVENTS || bytes + line.len() > max_bytes {
                send(&std::mem::take(&mut batch))?;
                bytes = 0;
            }
            bytes += line.len() + 1;
            batch.push(((events.commit, events.first + row), line));
        }
    }
    send(&batch)
}
