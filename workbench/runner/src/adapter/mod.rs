//! The two ways to reach a verifier, and the settings that identify it.

mod chat;
mod command;
mod template;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use laas_evidence::Dependency;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::RunError;
use crate::pace::Pace;

const MAX_CONCURRENCY: usize = 1024;
const MAX_RETRIES: u32 = 20;
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;
/// A longer reply is not a verdict or an answer.
const MAX_REPLY_BYTES: u64 = 4 << 20;

/// What a party is asked to do with a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    /// Give a verdict on the actor's action.
    Judge,
    /// Attempt the case by itself.
    Answer,
}

/// How hard to drive an adapter. None of this changes who the verifier is.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Processes, or requests in flight. The default is 1 for a command and 8 for an endpoint.
    pub concurrency: Option<usize>,
    /// The most requests a second.
    pub rate: Option<f64>,
    /// Seconds to wait for one reply. The default is 60.
    pub timeout: Option<f64>,
    /// Further tries after a failure that may pass. The default is 4.
    pub retries: Option<u32>,
}

impl Limits {
    /// These limits, with `other`'s where they give none.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            concurrency: self.concurrency.or(other.concurrency),
            rate: self.rate.or(other.rate),
            timeout: self.timeout.or(other.timeout),
            retries: self.retries.or(other.retries),
        }
    }

    fn check(self) -> Result<Self, RunError> {
        let faults = [
            (
                self.concurrency.is_some_and(|n| !(1..=MAX_CONCURRENCY).contains(&n)),
                "concurrency",
                "write 1 to 1024",
            ),
            (
                self.rate.is_some_and(|rate| !(1e-4..=1e9).contains(&rate)),
                "rate",
                "write requests a second, from 0.0001",
            ),
            (
                self.timeout.is_some_and(|s| !(1e-3..=MAX_TIMEOUT_SECONDS).contains(&s)),
                "timeout",
                "write seconds, up to a day",
            ),
            (self.retries.is_some_and(|n| n > MAX_RETRIES), "retries", "write 0 to 20"),
        ];
        let fault = faults.into_iter().find(|(broken, ..)| *broken);
        fault.map_or(Ok(self), |(_, name, fix)| {
            Err(RunError::setting(format!("`{name}` is out of range"), fix))
        })
    }

    fn reply_time(self) -> Duration {
        Duration::from_secs_f64(self.timeout.unwrap_or(60.0))
    }
}

/// An adapter as a plan or the command line describes it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "docs/running.md describes the keys")]
pub struct Settings {
    pub command: Option<String>,
    pub endpoint: Option<String>,
    pub model: Option<String>,
    pub prompt: Option<PathBuf>,
    pub answer_prompt: Option<PathBuf>,
    pub system: Option<PathBuf>,
    pub parameters: Map<String, Value>,
    pub structured: bool,
    pub api_key_env: Option<String>,
    pub limits: Limits,
}

/// What an adapter is told of a case.
#[derive(Clone)]
pub(crate) struct Question {
    pub action_id: Value,
    pub input: Value,
}

/// What came back: a verdict's label or an answer, or else why there is none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub said: Result<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// Prompt and completion tokens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens: Option<[u64; 2]>,
}

impl Reply {
    fn error(why: impl Into<String>) -> Self {
        Self { said: Err(why.into()), score: None, tokens: None }
    }

    /// Reads the `verdict` or `answer` of a JSON reply.
    fn from_object(fields: &Map<String, Value>, task: Task) -> Self {
        let said = match (task, fields.get("verdict"), fields.get("answer")) {
            (Task::Judge, Some(Value::String(verdict)), _) => verdict_in(verdict),
            (Task::Answer, _, Some(Value::String(answer))) => Ok(answer.clone()),
            (Task::Answer, _, Some(answer)) if !answer.is_null() => Ok(answer.to_string()),
            _ => Err(UNREADABLE.to_owned()),
        };
        Self {
            score: fields.get("score").and_then(Value::as_f64).filter(|_| said.is_ok()),
            said,
            tokens: None,
        }
    }
}

pub(crate) const UNREADABLE: &str = "the reply could not be read";

/// The whole text must be the verdict: "I would not pass this" is not a pass.
fn verdict_in(text: &str) -> Result<String, String> {
    match laas_counts::Answer::from_label(text.trim().trim_end_matches('.')) {
        Some(laas_counts::Answer::Missing) => Err("the verifier reported an error".to_owned()),
        Some(answer) => Ok(answer.label().to_owned()),
        None => Err(UNREADABLE.to_owned()),
    }
}

/// An object with no repeated key, since a second `verdict` would make it mean two things.
fn object_in(text: &str) -> Option<Map<String, Value>> {
    laas_policy::parse_strict_json(text).ok()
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

/// Takes the position of a question and its reply, from any thread.
pub(crate) type Deliver<'a> = &'a (dyn Fn(usize, Reply) + Sync);

#[derive(Clone)]
enum Kind {
    Command(command::Program),
    Chat(chat::Endpoint),
}

/// A way to reach a verifier or an actor, with its files read and checked.
#[derive(Clone)]
pub struct Adapter {
    kind: Kind,
    limits: Limits,
}

impl Adapter {
    /// Paths are relative to `base`, which is also where a command runs.
    pub fn new(settings: &Settings, base: &Path) -> Result<Self, RunError> {
        let Settings {
            model,
            prompt,
            answer_prompt,
            system,
            parameters,
            structured,
            api_key_env,
            ..
        } = settings;
        let for_chat =
            model.is_some() || api_key_env.is_some() || *structured || !parameters.is_empty();
        let for_chat =
            for_chat || [prompt, answer_prompt, system].iter().any(|file| file.is_some());
        let kind = match (&settings.command, &settings.endpoint) {
            (Some(command), None) if !for_chat => {
                Kind::Command(command::Program::new(command, base)?)
            }
            (None, Some(endpoint)) => Kind::Chat(chat::Endpoint::new(endpoint, settings, base)?),
            _ => {
                let fix = "give either a command, or an endpoint with a model and a prompt";
                return Err(RunError::setting(
                    "the adapter is neither a command nor a chat endpoint",
                    fix,
                ));
            }
        };
        Ok(Self { kind, limits: settings.limits.check()? })
    }

    /// Overrides some of its limits.
    pub fn limited(self, limits: Limits) -> Result<Self, RunError> {
        Ok(Self { limits: limits.check()?.or(self.limits), ..self })
    }

    /// Whether it asks a model.
    pub fn is_chat(&self) -> bool {
        matches!(self.kind, Kind::Chat(_))
    }

    /// All that decides its replies, for a fingerprint. Addresses and command lines appear only
    /// as digests, since the registry is for ever.
    pub fn dependencies(&self) -> BTreeMap<String, Dependency> {
        let facts = match &self.kind {
            Kind::Command(program) => program.dependencies(),
            Kind::Chat(endpoint) => endpoint.dependencies(),
        };
        facts.iter().map(|(name, fact)| (format!("adapter.{name}"), fact.clone())).collect()
    }

    /// The verdict on one case, or why there is none. Someone is waiting, so unless its limits
    /// say otherwise it is tried again only once.
    pub fn judge(&self, action_id: &str, input: &Value) -> Result<String, String> {
        let once = Limits {
            concurrency: Some(1),
            retries: self.limits.retries.or(Some(1)),
            ..self.limits
        };
        let (adapter, reply) = (Self { limits: once, ..self.clone() }, std::sync::OnceLock::new());
        let question = Question { action_id: action_id.into(), input: input.clone() };
        let asked = adapter
            .ask(Task::Judge, &[&question], &adapter.pace(), &|_, given| drop(reply.set(given)));
        asked.map_err(|cause| cause.to_string())?;
        reply.into_inner().map_or_else(|| Err(UNREADABLE.to_owned()), |reply| reply.said)
    }

    /// Why this could not be asked, found before anything is sent.
    pub(crate) fn obstacle(&self, task: Task, question: &Question) -> Option<String> {
        match &self.kind {
            Kind::Command(_) => None,
            Kind::Chat(endpoint) => endpoint.request(task, question).err(),
        }
    }

    pub(crate) fn pace(&self) -> Arc<Pace> {
        Arc::new(Pace::new(self.limits.rate))
    }

    /// Asks every question, unless `pace` is stopped. None gets two replies.
    pub(crate) fn ask(
        &self,
        task: Task,
        questions: &[&Question],
        pace: &Arc<Pace>,
        deliver: Deliver,
    ) -> Result<(), RunError> {
        match &self.kind {
            Kind::Command(program) => program.ask(task, questions, self.limits, pace, deliver),
            Kind::Chat(endpoint) => endpoint.ask(task, questions, self.limits, pace, deliver),
        }
    }
}
