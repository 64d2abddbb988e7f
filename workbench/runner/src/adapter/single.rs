//! One program or one endpoint, with the way to read its replies.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use laas_counts::{Answer, Member};
use laas_evidence::{Dependency, Digest};
use serde_json::Value;

use super::chat::Endpoint;
use super::command::Program;
use super::footprint::Footprint;
use super::session;
use super::settings::{Limits, Settings};
use crate::RunError;
use crate::call::{Deliver, Question, Questions, Reply, Task};
use crate::pace::Pace;
use crate::reading::{Reading, ReplySettings};
use crate::replies::Raw;

/// The dependency that says how replies are read. It alone has no effect on what is asked.
pub const READING: &str = "adapter.reply";

#[derive(Clone)]
enum Kind {
    Command(Arc<Program>),
    Chat(Arc<Endpoint>),
}

#[derive(Clone)]
pub(super) struct Single {
    kind: Kind,
    reading: Reading,
    pub limits: Limits,
    /// The model that it was qualified with.
    pub expected_model: Option<String>,
}

impl Single {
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
                Kind::Command(Program::new(command, &settings.ignore, base)?.into())
            }
            (None, Some(endpoint)) if settings.ignore.is_empty() => {
                Kind::Chat(Endpoint::new(endpoint, settings, base)?.into())
            }
            _ => {
                return Err(RunError::setting(
                    "the adapter is neither a command nor a chat endpoint",
                    "give either a command, or an endpoint with a model and a prompt",
                ));
            }
        };
        let (limits, reading) = (settings.limits.check()?, Reading::new(&settings.reply)?);
        Ok(Self { kind, limits, reading, expected_model: None })
    }

    /// Nothing, for an endpoint.
    pub fn footprint(&self) -> Option<&Footprint> {
        if let Kind::Command(program) = &self.kind { Some(&program.footprint) } else { None }
    }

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

    pub fn read(&self, task: Task, raw: &Raw, input: &Value) -> Reply {
        self.reading.reply(task, raw, input).given_by(self.expected_model.as_deref())
    }

    /// The same for a card's member. A score that is said to be on another scale is no answer.
    pub fn read_for(&self, member: &Member, task: Task, raw: &Raw, input: &Value) -> Reply {
        let reply = self.read(task, raw, input);
        let other_scale = member.score.as_ref().zip(reply.score).and_then(|(points, score)| {
            self.reading.tops(raw, score).into_iter().find(|top| !points.fits_scale(*top))
        });
        let Some(top) = other_scale else { return reply };
        let said = Err(format!("its score is out of {top}, and the scorecard's were not"));
        Reply { said, score: None, stands: true, ..reply }
    }

    pub fn doubted_block(&self, raw: &Raw) -> Option<Answer> {
        self.reading.doubted_block(raw)
    }

    pub fn prompt(&self, task: Task, question: &Question) -> Result<String, String> {
        match &self.kind {
            Kind::Command(_) => Ok(session::request(task, question)),
            Kind::Chat(endpoint) => endpoint.prompt(task, question),
        }
    }

    pub fn pace(&self) -> Arc<Pace> {
        Arc::new(Pace::new(self.limits.rate))
    }

    pub fn ask(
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
