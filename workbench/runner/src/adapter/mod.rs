//! The two ways to reach a verifier, and the settings that identify it.

mod chat;
mod command;
mod session;
mod template;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use laas_evidence::{Dependency, Digest};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::RunError;
use crate::pace::Pace;
use crate::reading::{Reading, ReplySettings, UNREADABLE};
use crate::replies::Raw;

/// The dependency that says how replies are read. It alone has no effect on what is asked.
pub const READING: &str = "adapter.reply";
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

/// What a million tokens cost, in any currency.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    /// Those of the prompt.
    pub input: f64,
    /// Those of the reply.
    pub output: f64,
}

impl Prices {
    fn check(self) -> Result<Self, RunError> {
        let sound = [self.input, self.output].iter().all(|price| (0.0..1e12).contains(price));
        let fix = "write what a million tokens cost";
        sound.then_some(self).ok_or_else(|| RunError::setting("`prices` is out of range", fix))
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
    pub key_header: Option<String>,
    pub reply: ReplySettings,
    pub prices: Option<Prices>,
    pub limits: Limits,
}

/// What an adapter is told of a case.
#[derive(Clone, Serialize, Deserialize)]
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
    /// The model that an endpoint named, which is empty if it named none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
}

impl Reply {
    /// Makes it an error if it names another model than the one that is expected.
    pub fn given_by(self, expected: Option<&str>) -> Self {
        let name = |model: &str| match model {
            "" => "no model".to_owned(),
            model => format!("the model `{model}`"),
        };
        match self.model.as_deref().zip(expected).filter(|(named, expected)| named != expected) {
            Some((named, expected)) if self.said.is_ok() => {
                let why = format!(
                    "the endpoint named {}, and before that {}",
                    name(named),
                    name(expected)
                );
                Self { said: Err(why), score: None, ..self }
            }
            _ => self,
        }
    }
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

/// Takes the position of a question and what came back, from any thread.
pub(crate) type Deliver<'a> = &'a (dyn Fn(usize, Raw) + Sync);

/// Questions that are fetched as they are needed, so that a run holds only those in flight.
#[derive(Clone)]
pub(crate) struct Questions {
    pub count: usize,
    /// Gives nothing only if the run is stopping.
    pub fetch: Arc<dyn Fn(usize) -> Option<Question> + Send + Sync>,
}

#[derive(Clone)]
enum Kind {
    Command(command::Program),
    Chat(Box<chat::Endpoint>),
}

/// A way to reach a verifier or an actor, with its files read and checked.
#[derive(Clone)]
pub struct Adapter {
    kind: Kind,
    limits: Limits,
    reading: Reading,
    pub(crate) prices: Option<Prices>,
    /// The model that it was qualified with.
    expected_model: Option<String>,
}

impl Adapter {
    /// Paths are relative to `base`, which is also where a command runs.
    pub fn new(settings: &Settings, base: &Path) -> Result<Self, RunError> {
        let Settings { model, api_key_env, key_header, prompt, answer_prompt, system, .. } =
            settings;
        let for_chat = [model, api_key_env, key_header].iter().any(|text| text.is_some())
            || [prompt, answer_prompt, system].iter().any(|file| file.is_some())
            || settings.structured
            || !settings.parameters.is_empty()
            || settings.reply != ReplySettings::default();
        let kind = match (&settings.command, &settings.endpoint) {
            (Some(command), None) if !for_chat => {
                Kind::Command(command::Program::new(command, base)?)
            }
            (None, Some(endpoint)) => {
                Kind::Chat(Box::new(chat::Endpoint::new(endpoint, settings, base)?))
            }
            _ => {
                let fix = "give either a command, or an endpoint with a model and a prompt";
                return Err(RunError::setting(
                    "the adapter is neither a command nor a chat endpoint",
                    fix,
                ));
            }
        };
        Ok(Self {
            kind,
            limits: settings.limits.check()?,
            reading: Reading::new(&settings.reply)?,
            prices: settings.prices.map(Prices::check).transpose()?,
            expected_model: None,
        })
    }

    /// Overrides some of its limits, and perhaps its prices.
    pub fn overridden(self, limits: Limits, prices: Option<Prices>) -> Result<Self, RunError> {
        let prices = prices.map(Prices::check).transpose()?.or(self.prices);
        Ok(Self { limits: limits.check()?.or(self.limits), prices, ..self })
    }

    /// Has [`Adapter::judge`] give no verdict unless the endpoint names this model.
    #[must_use]
    pub fn expecting(self, expected_model: Option<String>) -> Self {
        Self { expected_model, ..self }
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
        let facts = facts.iter().map(|(name, fact)| (format!("adapter.{name}"), fact.clone()));
        let reading = Some(self.reading.settings()).filter(|it| **it != ReplySettings::default());
        let reading = reading.map(|it| (READING.to_owned(), Dependency::File(Digest::of_json(it))));
        facts.chain(reading).collect()
    }

    /// The verdict on one case, or why there is none. Someone is waiting, so unless its limits
    /// say otherwise it is tried again only once.
    pub fn judge(&self, action_id: &str, input: &Value) -> Result<String, String> {
        let once = Limits {
            concurrency: Some(1),
            retries: self.limits.retries.or(Some(1)),
            ..self.limits
        };
        let (adapter, raw) = (Self { limits: once, ..self.clone() }, std::sync::OnceLock::new());
        let question = Question { action_id: action_id.into(), input: input.clone() };
        let only = Questions { count: 1, fetch: Arc::new(move |_| Some(question.clone())) };
        let asked = adapter.ask(Task::Judge, &only, &adapter.pace(), &|_, it| drop(raw.set(it)));
        asked.map_err(|cause| cause.to_string())?;
        let raw = raw.into_inner().ok_or(UNREADABLE)?;
        self.read(Task::Judge, &raw, input).given_by(self.expected_model.as_deref()).said
    }

    /// The verdict or the answer in what came back for a case with this input.
    pub(crate) fn read(&self, task: Task, raw: &Raw, input: &Value) -> Reply {
        self.reading.reply(task, raw, input)
    }

    /// The text that it is sent for a case, or why there can be none.
    pub(crate) fn prompt(&self, task: Task, question: &Question) -> Result<String, String> {
        match &self.kind {
            Kind::Command(_) => Ok(session::request(task, question)),
            Kind::Chat(endpoint) => endpoint.prompt(task, question),
        }
    }

    pub(crate) fn pace(&self) -> Arc<Pace> {
        Arc::new(Pace::new(self.limits.rate))
    }

    /// Asks every question, unless `pace` is stopped. None gets two replies.
    pub(crate) fn ask(
        &self,
        task: Task,
        questions: &Questions,
        pace: &Arc<Pace>,
        deliver: Deliver,
    ) -> Result<(), RunError> {
        match &self.kind {
            Kind::Command(program) => program.ask(task, questions, self.limits, pace, deliver),
            Kind::Chat(endpoint) => endpoint.ask(task, questions, self.limits, pace, deliver),
        }
    }
}
