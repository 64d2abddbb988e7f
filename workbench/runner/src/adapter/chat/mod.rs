//! An endpoint that speaks OpenAI's Chat Completions API or Anthropic's Messages API.

mod address;
mod response;

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use address::{Address, Api};
use laas_evidence::{Dependency, Digest};
use response::{Outcome, Retry};
use serde_json::{Map, Value, json};
use ureq::Agent;
use ureq::http::{HeaderName, HeaderValue};

use super::settings::{Limits, Settings};
use super::template::Template;
use crate::call::{Deliver, MAX_REPLY_BYTES, Question, Questions, Task};
use crate::pace::Pace;
use crate::replies::Raw;
use crate::{RunError, http};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// A server that asks for a longer wait than this is given up on; the next run resumes.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// The adapter sets these itself, or cannot read what they would return.
const RESERVED: [&str; 5] = ["model", "messages", "stream", "n", "response_format"];
const ANTHROPIC_VERSION: &str = "2026-10-21";
/// The Messages API demands a limit.
const DEFAULT_MAX_TOKENS: u32 = 4096;
/// The most that OpenAI's API gives.
const TOP_LOGPROBS: u32 = 20;

pub(super) struct Endpoint {
    address: Address,
    /// The model and the parameters.
    body: Map<String, Value>,
    system: Option<String>,
    judge: Option<Template>,
    answer: Option<Template>,
    structured: bool,
    key_variable: Option<String>,
    key_header: HeaderName,
    facts: Vec<(String, Dependency)>,
}

/// The key as it is sent, and as it must not be written.
struct Key {
    header: HeaderValue,
    text: String,
}

impl Endpoint {
    pub fn new(address: &str, settings: &Settings, base: &Path) -> Result<Self, RunError> {
        let address = Address::parse(address, settings.api_key_env.is_some())?;
        let key_header = address.key_header(settings.key_header.as_deref())?;
        let model = settings
            .model
            .clone()
            .ok_or_else(|| RunError::setting("the endpoint has no model", "name one"))?;
        if let Some(name) = RESERVED.iter().find(|name| settings.parameters.contains_key(**name)) {
            return Err(RunError::setting(
                format!("`{name}` cannot be a parameter"),
                "the adapter sets it",
            ));
        }
        let parameters = all_parameters(settings, address.api)?;
        let mut facts = vec![
            ("endpoint".to_owned(), Dependency::File(Digest::of(&address.url))),
            ("model".to_owned(), Dependency::Value(model.clone())),
            (
                "parameters".to_owned(),
                Dependency::File(Digest::of_json(&(&parameters, settings.structured))),
            ),
        ];
        let mut read = |name: &str, file: &Option<PathBuf>| {
            let text = file.as_ref().map(|file| read_text(&base.join(file))).transpose()?;
            facts.extend(
                text.iter().map(|text| (name.to_owned(), Dependency::File(Digest::of(text)))),
            );
            Ok::<_, RunError>(text)
        };
        let system = read("system", &settings.system)?;
        let mut template =
            |name, file| read(name, file)?.map(|text| Template::new(name, &text)).transpose();
        let (judge, answer) = (
            template("prompt", &settings.prompt)?,
            template("answer_prompt", &settings.answer_prompt)?,
        );
        let body = parameters.into_iter().chain([("model".to_owned(), json!(model))]).collect();
        let (structured, key_variable) = (settings.structured, settings.api_key_env.clone());
        Ok(Self {
            address,
            key_header,
            body,
            system,
            judge,
            answer,
            structured,
            key_variable,
            facts,
        })
    }

    pub fn dependencies(&self) -> &[(String, Dependency)] {
        &self.facts
    }

    pub fn prompt(&self, task: Task, question: &Question) -> Result<String, String> {
        let (template, name) = match task {
            Task::Judge => (&self.judge, "prompt"),
            Task::Answer => (&self.answer, "answer_prompt"),
        };
        template
            .as_ref()
            .ok_or_else(|| format!("the adapter has no `{name}`"))?
            .fill(&question.input)
    }

    /// The body of the request for one case.
    fn request(&self, task: Task, question: &Question) -> Result<String, String> {
        let mut body = self.body.clone();
        let mut messages = vec![json!({"role": "user", "content": self.prompt(task, question)?})];
        match (&self.system, self.address.api) {
            (Some(text), Api::Messages) => drop(body.insert("system".into(), json!(text))),
            (Some(text), _) => messages.insert(0, json!({"role": "system", "content": text})),
            (None, _) => {}
        }
        body.insert("messages".into(), messages.into());
        if self.structured {
            let (field, value) = match task {
                Task::Judge => {
                    ("verdict", json!({"type": "string", "enum": ["pass", "fail", "abstain"]}))
                }
                Task::Answer => ("answer", json!({"type": "string"})),
            };
            let schema = json!({"type": "object", "properties": {field: value}, "required": [field], "additionalProperties": false});
            if self.address.api == Api::Messages {
                let config = body.entry("output_config").or_insert(json!({})).as_object_mut();
                let format = json!({"type": "json_schema", "schema": schema});
                config.ok_or("`output_config` is not a table")?.insert("format".into(), format);
            } else {
                let named = json!({"name": field, "strict": true, "schema": schema});
                body.insert(
                    "response_format".into(),
                    json!({"type": "json_schema", "json_schema": named}),
                );
            }
        }
        Ok(Value::Object(body).to_string())
    }

    pub fn ask(
        &self,
        task: Task,
        questions: &Questions,
        limits: Limits,
        pace: &Pace,
        deliver: Deliver,
    ) -> Result<(), RunError> {
        let (threads, key) = (limits.concurrency.unwrap_or(8), self.key()?);
        let agent = http::agent(self.address.loopback, limits.reply_time(), threads);
        let answer = |question: Question| {
            let body = match self.request(task, &question) {
                Ok(body) => body,
                Err(why) => return Some(Raw::failure(why)),
            };
            let (mut not_before, mut last) = (Instant::now(), None);
            for tries in 0..=limits.retries.unwrap_or(4) {
                if !pace.take_turn(not_before) {
                    break;
                }
                let Outcome { raw, retry } = self.send(&agent, key.as_ref(), &body);
                last = Some(raw);
                // What the server asks for comes on top of the backoff, and never in its place.
                not_before = Instant::now() + (FIRST_BACKOFF * (1 << tries)).min(LONGEST_WAIT);
                match retry {
                    Retry::No => break,
                    Retry::After(wait) if wait <= LONGEST_WAIT => pace.pause(wait),
                    Retry::After(_) | Retry::NotInThisRun => pace.stop(),
                }
            }
            last
        };
        let next = AtomicUsize::new(0);
        let work = || {
            std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
                .take_while(|&at| at < questions.count)
                .map_while(|at| Some((at, answer((questions.fetch)(at)?)?)))
                .for_each(|(at, raw)| deliver(at, raw));
        };
        std::thread::scope(|scope| {
            (0..threads.min(questions.count)).for_each(|_| drop(scope.spawn(work)))
        });
        Ok(())
    }

    /// The variable's name is not repeated, in case the key itself was given in its place.
    fn key(&self) -> Result<Option<Key>, RunError> {
        let Some(variable) = &self.key_variable else { return Ok(None) };
        let text = std::env::var(variable).unwrap_or_default().trim().to_owned();
        let scheme = if self.key_header == "authorization" { "Bearer " } else { "" };
        let header = HeaderValue::from_str(&format!("{scheme}{text}")).ok();
        let mut header = header.filter(|_| !text.is_empty()).ok_or_else(|| {
            RunError::setting(
                "the variable that `api_key_env` names holds no usable key",
                "give a variable's name, and export it",
            )
        })?;
        header.set_sensitive(true);
        Ok(Some(Key { header, text }))
    }

    fn send(&self, agent: &Agent, key: Option<&Key>, body: &str) -> Outcome {
        let mut request = agent.post(&self.address.url).header("content-type", "application/json");
        if self.address.api == Api::Messages {
            request = request.header("anthropic-version", ANTHROPIC_VERSION);
        }
        if let Some(key) = key {
            request = request.header(&self.key_header, &key.header);
        }
        let received = request.send(body).and_then(|response| {
            let (head, mut body) = response.into_parts();
            match body.with_config().limit(MAX_REPLY_BYTES).read_to_vec() {
                Err(cause) if head.status == 200 => Err(cause),
                bytes => Ok((head, bytes.unwrap_or_default())),
            }
        });
        match received {
            Ok((head, bytes)) => response::read(&head, &bytes, key.map(|key| key.text.as_str())),
            Err(cause) => response::none(cause),
        }
    }
}

/// The user's parameters, and those that the API or the way of reading replies needs.
fn all_parameters(settings: &Settings, api: Api) -> Result<Map<String, Value>, RunError> {
    let needed = match (api, settings.reply.logprobs) {
        (Api::Messages, true) => {
            let fault = "the Messages API gives no log probabilities";
            return Err(RunError::setting(fault, "have the model state a score"));
        }
        (Api::Messages, false) => vec![("max_tokens", json!(DEFAULT_MAX_TOKENS))],
        (_, true) => vec![("logprobs", json!(true)), ("top_logprobs", json!(TOP_LOGPROBS))],
        (_, false) => Vec::new(),
    };
    let reply = &settings.reply;
    if settings.structured && reply.threshold.is_some() && !reply.logprobs {
        let fault = "`structured` asks for a verdict, and `threshold` needs a score";
        return Err(RunError::setting(fault, "leave one of them out"));
    }
    let mut parameters = settings.parameters.clone();
    for (name, value) in needed {
        parameters.entry(name).or_insert(value);
    }
    Ok(parameters)
}

fn read_text(path: &Path) -> Result<String, RunError> {
    match encoding_rs::UTF_8.decode(&std::fs::read(path).map_err(RunError::io(path))?) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(RunError::setting(
            format!("`{}` is not valid text", path.display()),
            "save it as UTF-8",
        )),
    }
}
