//! Any endpoint that has OpenAI's `embeddings` and `chat/completions`.
//!
//! Services word their refusals as they please, so whose fault one is, is found by trying. A refused
//! batch is halved down to one input. That input is blamed only if a trivial one is answered.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use freshet_types::{Error, Result, Value, vector};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{Abilities, Answers, Model};
use crate::http::{self, Client};
use crate::options::invalid;
use crate::retry::{Failure, is_too_large, may_pass, retry, too_large};
use crate::{Options, Wait, malformed, outage, unfit};

const OPENAI: &str = "https://api.openai.com/v1";
const OPTIONS: [&str; 14] = [
    "provider",
    "url",
    "key",
    "model",
    "ca_file",
    "timeout",
    "requests_per_minute",
    "concurrency",
    "batch_size",
    "dimensions",
    "system",
    "temperature",
    "max_tokens",
    "keep_cut_answers",
];
/// A request may have 300,000 tokens, and none has less than a byte.
const MAX_BATCH_BYTES: usize = 300_000;
/// An input that no working model refuses.
const PROBE: &str = "Hi";

pub struct Endpoint {
    client: Client,
    url: String,
    key: Option<String>,
    abilities: Abilities,
    /// What every request of each kind has.
    embedding: Json,
    chat: Json,
    system: Option<String>,
    max_tokens: Option<u32>,
    keeps_cut_answers: bool,
    /// OpenAI's reasoning models refuse `max_tokens`, and many other services know no other name.
    wants_max_completion_tokens: AtomicBool,
    /// The least time between two requests, and when the next may go.
    spacing: Duration,
    next: Mutex<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Task {
    Embed,
    Complete,
}

#[derive(Deserialize)]
struct Embeddings {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    /// Some services leave out 0, and some all.
    index: Option<usize>,
    embedding: Vec<f32>,
}

impl Endpoint {
    pub fn new(options: &Options) -> Result<Self> {
        options.allow(&[&OPTIONS])?;
        let count = |name, most: u32| {
            let within =
                |given: &str| given.parse().ok().filter(|count| (1..=most).contains(count));
            options.parsed(name, |given| {
                within(given).ok_or_else(|| invalid(format!("it must be from 1 to {most}")))
            })
        };
        let temperature = options.parsed("temperature", |given| {
            given.parse::<serde_json::Number>().map_err(|_| invalid("it must be a number"))
        })?;
        let (model, dimensions) =
            (options.require("model")?, count("dimensions", vector::MAX_DIMENSIONS as u32)?);
        let without_nulls = |mut request: Json| {
            request
                .as_object_mut()
                .into_iter()
                .for_each(|members| members.retain(|_, value| !value.is_null()));
            request
        };
        let url =
            options.get("url").map_or(Ok(OPENAI.to_owned()), |_| http::url(options, "url"))?;
        Ok(Self {
            client: Client::with_patience(
                "the model",
                options,
                options.duration("timeout", Duration::from_secs(120))?,
            )?,
            url: url.trim_end_matches('/').to_owned(),
            key: options.get("key").map(str::to_owned),
            abilities: Abilities {
                dimensions,
                only_embeds: false,
                batch: count("batch_size", 2048)?.unwrap_or(64) as usize,
                concurrency: count("concurrency", 64)?.unwrap_or(4) as usize,
            },
            embedding: without_nulls(
                json!({"model": model, "encoding_format": "float", "dimensions": dimensions}),
            ),
            chat: without_nulls(json!({"model": model, "temperature": temperature})),
            max_tokens: count("max_tokens", 1 << 30)?,
            keeps_cut_answers: options.flag("keep_cut_answers", false)?,
            wants_max_completion_tokens: AtomicBool::new(false),
            system: options.get("system").map(str::to_owned),
            spacing: Duration::from_secs(60)
                / count("requests_per_minute", 1 << 30)?.unwrap_or(3000),
            next: Mutex::new(Instant::now()),
        })
    }

    /// Takes the next turn, which is no sooner than `delay` from now, and holds back those after it.
    fn take_turn(&self, delay: Duration, wait: Wait) -> Result<()> {
        let (mut next, now) =
            (self.next.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        let turn = (*next).max(now + delay);
        *next = turn + self.spacing;
        drop(next);
        wait(turn - now)
    }

    fn request(&self, task: Task, inputs: &[&str]) -> (&'static str, Json) {
        if task == Task::Embed {
            let mut request = self.embedding.clone();
            request["input"] = json!(inputs);
            return ("embeddings", request);
        }
        let system = self.system.iter().map(|system| json!({"role": "system", "content": system}));
        let user = inputs.iter().map(|prompt| json!({"role": "user", "content": prompt}));
        let mut request = self.chat.clone();
        request["messages"] = system.chain(user).collect();
        if let Some(limit) = self.max_tokens {
            let is_renamed = self.wants_max_completion_tokens.load(Relaxed);
            request[if is_renamed { "max_completion_tokens" } else { "max_tokens" }] = json!(limit);
        }
        ("chat/completions", request)
    }

    /// One try. A refusal that may be for the inputs is [`too_large`].
    fn try_post(&self, task: Task, inputs: &[&str], status: &mut u16) -> Result<String, Failure> {
        let (path, request) = self.request(task, inputs);
        let url = format!("{}/{path}", self.url);
        let authorization = self.key.as_ref().map(|key| format!("Bearer {key}"));
        *status = 0;
        let response = self.client.post(
            &url,
            authorization.as_deref(),
            "application/json",
            &request.to_string(),
        )?;
        *status = response.status;
        let retry_after = response.retry_after;
        let text = response.text()?;
        if (200..300).contains(status) {
            return Ok(text);
        }
        let (cause, words) = (self.complaint(*status, &text), text.to_lowercase());
        let says_too_large = ["too large", "too long"].iter().any(|it| words.contains(it));
        let error = match *status {
            400 if request.get("max_tokens").is_some()
                && words.contains("max_completion_tokens") =>
            {
                self.wants_max_completion_tokens.store(true, Relaxed);
                outage("the model refuses max_tokens", cause)
            }
            _ if words.contains("insufficient_quota") => {
                unfit(format!("the model refuses the request: {cause}"))
            }
            400 | 413 | 422 => too_large(cause),
            // The request alone is over the limit for a minute, so waiting is of no use.
            429 if words.contains("request too large") => too_large(cause),
            500 if says_too_large => too_large(cause),
            status => http::refusal(status, "the model refuses the request", &cause),
        };
        Err(Failure { error, retry_after })
    }

    /// The outcome, and the last try's status.
    fn post(&self, task: Task, inputs: &[&str], wait: Wait) -> (Result<String>, u16) {
        let mut status = 0;
        // A delay holds back the other threads' requests too.
        let outcome = self.take_turn(Duration::ZERO, wait).and_then(|()| {
            retry(|delay| self.take_turn(delay, wait), || self.try_post(task, inputs, &mut status))
        });
        (outcome, status)
    }

    /// Fails unless the model answers a trivial input.
    fn probe(&self, task: Task, wait: Wait) -> Result<()> {
        match self.post(task, &[PROBE], wait).0 {
            Err(error) if is_too_large(&error) => {
                Err(unfit(format!("the model refuses the request: {}", error.message())))
            }
            outcome => outcome.map(drop),
        }
    }

    /// The body of the answer. The inner error is a refusal, which is certain to be for the input
    /// if there is just one.
    fn ask(&self, task: Task, inputs: &[&str], wait: Wait) -> Result<Result<String>> {
        let mut outcome = self.post(task, inputs, wait);
        if outcome.1 == 500 && outcome.0.as_ref().is_err_and(may_pass) {
            // Some services crash on an input. Asking again tells that from an outage that has ended.
            self.probe(task, wait)?;
            outcome = self.post(task, inputs, wait);
        }
        match outcome {
            (Err(error), status) if is_too_large(&error) || status == 500 && may_pass(&error) => {
                if inputs.len() == 1 {
                    self.probe(task, wait)?;
                }
                Ok(Err(too_large(format!("the model refuses its input: {}", error.message()))))
            }
            (outcome, _) => outcome.map(Ok),
        }
    }

    fn complaint(&self, status: u16, body: &str) -> String {
        let body: Json = serde_json::from_str(body).unwrap_or_default();
        // A service that rejects a key tends to quote a part of it.
        let message = body["error"]["message"].as_str().filter(|_| !matches!(status, 401 | 403));
        let message =
            self.key.iter().fold(message.unwrap_or_default().replace('\0', ""), |text, key| {
                text.replace(key, "<key>")
            });
        format!("status {status} {}", &message[..message.floor_char_boundary(500)])
            .trim_end()
            .to_owned()
    }
}

impl Model for Endpoint {
    fn abilities(&self) -> Abilities {
        self.abilities
    }

    fn embed(&self, texts: &[&str], wait: Wait) -> Answers {
        let halves = || {
            let (first, second) = texts.split_at(texts.len() / 2);
            Ok([self.embed(first, wait)?, self.embed(second, wait)?].concat())
        };
        if texts.len() > 1 && texts.iter().map(|text| text.len()).sum::<usize>() > MAX_BATCH_BYTES {
            return halves();
        }
        let mut data = match self.ask(Task::Embed, texts, wait)? {
            Ok(body) => serde_json::from_str::<Embeddings>(&body).map_err(|_| unexpected())?.data,
            Err(_) if texts.len() > 1 => return halves(),
            Err(refusal) => return Ok(vec![Err(refusal)]),
        };
        data.sort_by_key(|item| item.index);
        let is_numbered = data.iter().any(|item| item.index.is_some());
        if data.len() != texts.len()
            || is_numbered && !data.iter().map(|item| item.index.unwrap_or(0)).eq(0..texts.len())
        {
            return Err(unexpected());
        }
        let vector = |item: Embedding| match vector::from_elements(
            item.embedding,
            self.abilities.dimensions,
        ) {
            Ok(vector) => Ok(Ok(Value::Bytes(vector))),
            Err(error) => {
                Err(unfit(format!("the model's embedding is unfit: {}", error.message())))
            }
        };
        data.into_iter().map(vector).collect()
    }

    fn complete(&self, prompt: &str, wait: Wait) -> Answers {
        let body: Json = match self.ask(Task::Complete, &[prompt], wait)? {
            Ok(body) => serde_json::from_str(&body).map_err(|_| unexpected())?,
            Err(refusal) => return Ok(vec![Err(refusal)]),
        };
        let choice = &body["choices"][0];
        if !choice["message"].is_object() {
            return Err(unexpected());
        }
        let answer = match (choice["finish_reason"].as_str(), choice["message"]["content"].as_str())
        {
            (Some("length"), text) if !self.keeps_cut_answers || text.is_none_or(str::is_empty) => {
                Err(too_large("the model's answer was cut off")
                    .with_hint("Raise the model's max_tokens, or set keep_cut_answers = true."))
            }
            (Some("content_filter"), _) => {
                Err(malformed("the model's answer was withheld by its content filter"))
            }
            (_, Some(text)) => Ok(Value::Text(text.replace('\0', ""))),
            (_, None) => Err(malformed("the model declines to answer")),
        };
        Ok(vec![answer])
    }
}

fn unexpected() -> Error {
    outage("cannot understand the model", "its answer is not the JSON that was expected")
}
