//! The two ways to reach a verifier, and the settings that identify it.

mod chat;
mod command;
mod local_files;
mod panel;
mod session;
mod settings;
mod template;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use laas_counts::{Scorecard, normalize_name};
use laas_evidence::{Dependency, Digest};
use serde_json::Value;
pub use settings::{Limits, Prices, Settings};

use crate::RunError;
use crate::call::{Deliver, Question, Questions, Reply, Task, UNREADABLE};
use crate::pace::Pace;
use crate::reading::{Reading, ReplySettings};
use crate::replies::Raw;

/// The dependency that says how replies are read. It alone has no effect on what is asked.
pub const READING: &str = "adapter.reply";

/// What a verifier made of one case.
#[derive(Clone, Debug)]
pub struct Judgment {
    /// The verdict's label.
    pub verdict: String,
    /// Its score, if it gave one.
    pub score: Option<f64>,
    /// A program's `reason` field, or a model's whole reply.
    pub reason: Option<String>,
}

/// The models that endpoints named.
#[derive(Clone, Debug, Default)]
pub struct Models {
    /// That of a verifier by itself.
    pub own: Option<String>,
    /// Those of its members, by id.
    pub of_members: BTreeMap<String, String>,
}

#[derive(Clone)]
enum Kind {
    Command(command::Program),
    Chat(Box<chat::Endpoint>),
    Panel(Box<panel::Panel>),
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
            || settings.reply.pattern.is_some()
            || settings.reply.logprobs;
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

    /// A stack or a scorecard, from an adapter for each of the card's members in its order.
    pub fn combining(card: Scorecard, members: Vec<Self>) -> Result<Self, RunError> {
        let kind = Kind::Panel(Box::new(panel::Panel { card, members }));
        let (limits, reading) = (Limits::default(), Reading::new(&ReplySettings::default())?);
        Ok(Self { kind, limits, reading, prices: None, expected_model: None })
    }

    /// The column whose value a scorecard needs for each case.
    pub(crate) fn strata_column(&self) -> Option<&str> {
        let Kind::Panel(panel) = &self.kind else { return None };
        Some(&panel.card.strata.as_ref()?.column)
    }

    /// Overrides some of its limits, and perhaps its prices.
    pub fn overridden(self, limits: Limits, prices: Option<Prices>) -> Result<Self, RunError> {
        let prices = prices.map(Prices::check).transpose()?.or(self.prices);
        Ok(Self { limits: limits.check()?.or(self.limits), prices, ..self })
    }

    /// Has [`Adapter::judge`] give no verdict unless each endpoint names its model.
    #[must_use]
    pub fn expecting(mut self, Models { own, of_members }: Models) -> Self {
        if let Kind::Panel(panel) = &mut self.kind {
            for (adapter, member) in panel.members.iter_mut().zip(&panel.card.members) {
                adapter.expected_model = of_members.get(&member.id).cloned();
            }
        }
        Self { expected_model: own, ..self }
    }

    /// Whether it asks a model.
    pub fn is_chat(&self) -> bool {
        match &self.kind {
            Kind::Command(_) => false,
            Kind::Chat(_) => true,
            Kind::Panel(panel) => panel.members.iter().any(Self::is_chat),
        }
    }

    /// All that decides its replies, for a fingerprint. Addresses and command lines appear only
    /// as digests, since the registry is for ever.
    pub fn dependencies(&self) -> BTreeMap<String, Dependency> {
        let facts = match &self.kind {
            Kind::Command(program) => program.dependencies(),
            Kind::Chat(endpoint) => endpoint.dependencies(),
            // Each member has its own.
            Kind::Panel(_) => return BTreeMap::new(),
        };
        let facts = facts.iter().map(|(name, fact)| (format!("adapter.{name}"), fact.clone()));
        let reading = Some(self.reading.settings()).filter(|it| **it != ReplySettings::default());
        let reading = reading.map(|it| (READING.to_owned(), Dependency::File(Digest::of_json(it))));
        facts.chain(reading).collect()
    }

    /// The verdict on one case, or why there is none. Someone is waiting, so unless its limits
    /// say otherwise it is tried again only once.
    pub fn judge(
        &self,
        action_id: &str,
        input: &Value,
        attributes: &[(String, String)],
    ) -> Result<Judgment, String> {
        let once = Limits {
            concurrency: Some(1),
            retries: self.limits.retries.or(Some(1)),
            ..self.limits
        };
        let (adapter, raw) = (Self { limits: once, ..self.clone() }, std::sync::OnceLock::new());
        let mut named = attributes
            .iter()
            .filter(|(name, _)| Some(&*normalize_name(name)) == self.strata_column());
        // Two spellings of one name leave its value unknown.
        let stratum =
            named.next().filter(|_| named.next().is_none()).map(|(_, value)| value.clone());
        let question = Question { action_id: action_id.into(), input: input.clone(), stratum };
        let only = Questions { count: 1, fetch: Arc::new(move |_| Some(question.clone())) };
        let asked = adapter.ask(Task::Judge, &only, &adapter.pace(), &|_, it| drop(raw.set(it)));
        asked.map_err(|cause| cause.to_string())?;
        let raw = raw.into_inner().ok_or(UNREADABLE)?;
        let reply = self.read(Task::Judge, &raw, input).given_by(self.expected_model.as_deref());
        let reason = match raw {
            Raw::Line(line) => (serde_json::from_str::<Value>(&line).ok())
                .and_then(|fields| Some(fields.get("reason")?.as_str()?.to_owned())),
            other => other.text().map(str::to_owned),
        };
        Ok(Judgment { verdict: reply.said?, score: reply.score, reason })
    }

    /// The verdict or the answer in what came back for a case with this input.
    pub(crate) fn read(&self, task: Task, raw: &Raw, input: &Value) -> Reply {
        match self.kind {
            Kind::Panel(_) => panel::read(raw),
            _ => self.reading.reply(task, raw, input),
        }
    }

    /// The text that it is sent for a case, or why there can be none.
    pub(crate) fn prompt(&self, task: Task, question: &Question) -> Result<String, String> {
        match &self.kind {
            Kind::Command(_) => Ok(session::request(task, question)),
            Kind::Chat(endpoint) => endpoint.prompt(task, question),
            Kind::Panel(panel) => {
                let prompts = panel.members.iter().map(|member| member.prompt(task, question));
                Ok(prompts.collect::<Result<Vec<_>, _>>()?.join("\n\n"))
            }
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
            Kind::Panel(panel) => panel.ask(task, questions, self.limits, pace, deliver),
        }
    }
}
