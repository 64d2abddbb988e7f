//! An endpoint that speaks OpenAI's Chat Completions API. There is no default one.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use laas_evidence::{Dependency, Digest};
use serde_json::{Map, Value, json};
use ureq::Agent;
use ureq::http::HeaderValue;

use super::template::Template;
use super::{
    Deliver, Limits, MAX_REPLY_BYTES, Question, Reply, Settings, Task, UNREADABLE, object_in,
    read_text, verdict_in,
};
use crate::RunError;
use crate::http::{self, BadAddress};
use crate::pace::Pace;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// A server that asks for a longer wait than this is given up on; the next run resumes.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// The adapter sets these itself, or cannot read what they would return.
const RESERVED: [&str; 5] = ["model", "messages", "stream", "n", "response_format"];

#[derive(Clone)]
pub(super) struct Endpoint {
    url: String,
    loopback: bool,
    /// The model and the parameters.
    body: Map<String, Value>,
    system: Option<String>,
    judge: Option<Template>,
    answer: Option<Template>,
    structured: bool,
    key_variable: Option<String>,
    facts: Vec<(String, Dependency)>,
}

/// A try that may go better next time: why it failed, and how long the server asked for.
struct Transient(String, Option<Duration>);

impl Endpoint {
    pub fn new(address: &str, settings: &Settings, base: &Path) -> Result<Self, RunError> {
        let (url, loopback) = completions_url(address, settings.api_key_env.is_some())?;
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
        let mut facts = vec![
            ("endpoint".to_owned(), Dependency::File(Digest::of(&url))),
            ("model".to_owned(), Dependency::Value(model.clone())),
            (
                "parameters".to_owned(),
                Dependency::File(Digest::of_json(&(&settings.parameters, settings.structured))),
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
        let body = settings
            .parameters
            .clone()
            .into_iter()
            .chain([("model".to_owned(), json!(model))])
            .collect();
        let (structured, key_variable) = (settings.structured, settings.api_key_env.clone());
        Ok(Self { url, loopback, body, system, judge, answer, structured, key_variable, facts })
    }

    pub fn dependencies(&self) -> &[(String, Dependency)] {
        &self.facts
    }

    /// The body of the request for one case.
    pub fn request(&self, task: Task, question: &Question) -> Result<String, String> {
        let (template, name, field, schema) = match task {
            Task::Judge => (
                &self.judge,
                "prompt",
                "verdict",
                json!({"type": "string", "enum": ["pass", "fail", "abstain"]}),
            ),
            Task::Answer => (&self.answer, "answer_prompt", "answer", json!({"type": "string"})),
        };
        let prompt = template
            .as_ref()
            .ok_or_else(|| format!("the adapter has no `{name}`"))?
            .fill(&question.input)?;
        let system = self.system.iter().map(|text| json!({"role": "system", "content": text}));
        let mut body = self.body.clone();
        body.insert(
            "messages".into(),
            system.chain([json!({"role": "user", "content": prompt})]).collect(),
        );
        if self.structured {
            let schema = json!({"type": "object", "properties": {field: schema}, "required": [field], "additionalProperties": false});
            body.insert("response_format".into(), json!({"type": "json_schema", "json_schema": {"name": field, "strict": true, "schema": schema}}));
        }
        Ok(Value::Object(body).to_string())
    }

    pub fn ask(
        &self,
        task: Task,
        questions: &[&Question],
        limits: Limits,
        pace: &Pace,
        deliver: Deliver,
    ) -> Result<(), RunError> {
        let (threads, authorization) = (limits.concurrency.unwrap_or(8), self.authorization()?);
        let (agent, next) =
            (http::agent(self.loopback, limits.reply_time(), threads), AtomicUsize::new(0));
        let answer = |question: &Question| {
            let body = match self.request(task, question) {
                Ok(body) => body,
                Err(why) => return Some(Reply::error(why)),
            };
            let (mut not_before, mut failure) = (Instant::now(), None);
            for tries in 0..=limits.retries.unwrap_or(4) {
                if !pace.take_turn(not_before) {
                    break;
                }
                let Transient(why, asked) =
                    match self.send(&agent, authorization.as_ref(), &body, task) {
                        Ok(reply) => return Some(reply),
                        Err(transient) => transient,
                    };
                failure = Some(Reply::error(why));
                match asked {
                    Some(wait) if wait > LONGEST_WAIT => pace.stop(),
                    Some(wait) => pace.pause(wait),
                    None => {
                        not_before =
                            Instant::now() + (FIRST_BACKOFF * (1 << tries)).min(LONGEST_WAIT)
                    }
                }
            }
            failure
        };
        let work = || {
            let positions = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
            positions
                .map_while(|at| Some((at, answer(questions.get(at)?)?)))
                .for_each(|(at, reply)| deliver(at, reply));
        };
        std::thread::scope(|scope| {
            (0..threads.min(questions.len())).for_each(|_| drop(scope.spawn(work)))
        });
        Ok(())
    }

    /// The variable's name is not repeated, in case the key itself was given in its place.
    fn authorization(&self) -> Result<Option<HeaderValue>, RunError> {
        let Some(variable) = &self.key_variable else { return Ok(None) };
        let key = std::env::var(variable).ok().filter(|key| !key.trim().is_empty());
        let header =
            key.and_then(|key| HeaderValue::from_str(&format!("Bearer {}", key.trim())).ok());
        let unset = || {
            RunError::setting(
                "the variable that `api_key_env` names holds no usable key",
                "give a variable's name, and export it",
            )
        };
        let mut header = header.ok_or_else(unset)?;
        header.set_sensitive(true);
        Ok(Some(header))
    }

    /// No part of an error's body is kept, because servers repeat the key in theirs.
    fn send(
        &self,
        agent: &Agent,
        authorization: Option<&HeaderValue>,
        body: &str,
        task: Task,
    ) -> Result<Reply, Transient> {
        let failed = |cause: ureq::Error| {
            let why = match cause {
                ureq::Error::Timeout(_) => "the endpoint did not answer in time".to_owned(),
                ureq::Error::Io(cause) => format!("the connection failed: {cause}"),
                ureq::Error::HostNotFound => "the endpoint's host was not found".to_owned(),
                _ => "the connection failed".to_owned(),
            };
            Transient(why, None)
        };
        let request = agent.post(&self.url).header("content-type", "application/json");
        let request = authorization
            .into_iter()
            .fold(request, |request, key| request.header("authorization", key));
        let mut response = request.send(body).map_err(failed)?;
        let status = response.status().as_u16();
        let why = || format!("the endpoint answered with status {status}");
        match status {
            200 => {
                let bytes = response
                    .body_mut()
                    .with_config()
                    .limit(MAX_REPLY_BYTES)
                    .read_to_vec()
                    .map_err(failed)?;
                Ok(read_completion(&serde_json::from_slice(&bytes).unwrap_or_default(), task))
            }
            408 | 409 | 429 | 500.. => {
                let asked = response
                    .headers()
                    .get("retry-after")
                    .and_then(|value| retry_after(value.to_str().ok()?));
                Err(Transient(why(), asked))
            }
            _ => Ok(Reply::error(why())),
        }
    }
}

/// The address to post to, and whether it is on this machine.
fn completions_url(address: &str, has_key: bool) -> Result<(String, bool), RunError> {
    let loopback = http::is_loopback(address, has_key).map_err(|fault| match fault {
        BadAddress::NotHttp => RunError::setting(
            "the endpoint is not an http or https address",
            "write it as http://127.0.0.1:8000/v1",
        ),
        BadAddress::HoldsSecret => RunError::setting(
            "the endpoint has a password or a query in it",
            "put the key in a variable, and name that in `api_key_env`",
        ),
        BadAddress::Unencrypted => {
            RunError::setting("the key would be sent unencrypted", "use https")
        }
    })?;
    let root = address.trim_end_matches('/').trim_end_matches("/chat/completions");
    Ok((format!("{root}/chat/completions"), loopback))
}

/// Seconds, or an HTTP date.
fn retry_after(value: &str) -> Option<Duration> {
    if let Ok(seconds) = value.trim().parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
    jiff::Timestamp::now().duration_until(time).try_into().ok()
}

fn read_completion(completion: &Value, task: Task) -> Reply {
    let text = |pointer| completion.pointer(pointer).and_then(Value::as_str);
    let refused = text("/choices/0/message/refusal").is_some_and(|refusal| !refusal.is_empty());
    let reply = match (text("/choices/0/finish_reason"), text("/choices/0/message/content")) {
        (finish, _) if refused || finish == Some("content_filter") => {
            Reply::error("the model refused")
        }
        // "pass" may be the start of "passing this would be a mistake".
        (Some("length"), _) => Reply::error("the reply was cut off"),
        (Some("stop"), Some(content)) => match (object_in(content), task) {
            (Some(fields), _) => Reply::from_object(&fields, task),
            (None, Task::Judge) => Reply { said: verdict_in(content), score: None, tokens: None },
            (None, Task::Answer) => {
                Reply { said: Ok(content.trim().to_owned()), score: None, tokens: None }
            }
        },
        _ => Reply::error(UNREADABLE),
    };
    let used = |pointer| completion.pointer(pointer).and_then(Value::as_u64);
    Reply {
        tokens: used("/usage/prompt_tokens").zip(used("/usage/completion_tokens")).map(Into::into),
        ..reply
    }
}
