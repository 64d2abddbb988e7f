//! The two ways to reach a verifier, and the settings that identify it.

mod chat;
mod command;
pub(crate) mod footprint;
mod panel;
mod references;
mod session;
mod settings;
mod single;
pub(crate) mod surroundings;
mod template;
mod transcript;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use footprint::Footprint;
use laas_counts::{Scorecard, normalize_name};
use laas_evidence::{Dependency, Digest};
use panel::Panel;
use serde_json::Value;
pub use settings::{Limits, Prices, Settings};
pub use single::READING;
use single::Single;

use crate::RunError;
use crate::call::{Deliver, Question, Questions, Reply, Task, UNREADABLE};
use crate::pace::Pace;
use crate::replies::Raw;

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

/// A way to reach a verifier or an actor, with its files read and checked.
#[derive(Clone)]
pub struct Adapter {
    /// The one program or endpoint, or a card's members in its order.
    parts: Vec<Single>,
    card: Option<Scorecard>,
    pub(crate) prices: Option<Prices>,
}

impl Adapter {
    /// Paths are relative to `base`, which is also where a command runs.
    pub fn new(settings: &Settings, base: &Path) -> Result<Self, RunError> {
        let prices = settings.prices.map(Prices::check).transpose()?;
        Ok(Self { parts: vec![Single::new(settings, base)?], card: None, prices })
    }

    /// A stack or a scorecard, from an adapter for each of the card's members in its order.
    pub fn combining(card: Scorecard, members: Vec<Self>) -> Result<Self, RunError> {
        let parts = Vec::from_iter(members.into_iter().flat_map(|member| member.parts));
        if parts.len() != card.members.len() {
            let fault = "the scorecard's members and their adapters do not pair up";
            return Err(RunError::setting(fault, "give each member one"));
        }
        Ok(Self { parts, card: Some(card), prices: None })
    }

    fn alone(&self) -> Option<&Single> {
        self.parts.first().filter(|_| self.card.is_none())
    }

    /// The column whose value a scorecard needs for each case.
    pub(crate) fn strata_column(&self) -> Option<&str> {
        Some(&self.card.as_ref()?.strata.as_ref()?.column)
    }

    /// Overrides some of its limits, and perhaps its prices.
    pub fn overridden(mut self, limits: Limits, prices: Option<Prices>) -> Result<Self, RunError> {
        let (limits, prices) = (limits.check()?, prices.map(Prices::check).transpose()?);
        self.parts.iter_mut().for_each(|part| part.limits = limits.or(part.limits));
        Ok(Self { prices: prices.or(self.prices), ..self })
    }

    /// Has [`Adapter::judge`] give no verdict unless each endpoint names its model.
    #[must_use]
    pub fn expecting(mut self, Models { own, of_members }: Models) -> Self {
        let models = match &self.card {
            Some(card) => card.members.iter().map(|it| of_members.get(&it.id).cloned()).collect(),
            None => vec![own],
        };
        self.parts.iter_mut().zip(models).for_each(|(part, model)| part.expected_model = model);
        self
    }

    /// Whether it asks a model.
    pub fn is_chat(&self) -> bool {
        self.parts.iter().any(|part| part.footprint().is_none())
    }

    /// All that decides its replies, for a fingerprint. Addresses and command lines appear only
    /// as digests, since the registry is for ever. A stack's members each have their own.
    pub fn dependencies(&self) -> BTreeMap<String, Dependency> {
        self.alone().map(Single::dependencies).unwrap_or_default()
    }

    /// The digest of each file that a program names or refers to.
    pub fn files(&self) -> impl Iterator<Item = Digest> {
        self.footprints()
            .flat_map(|it| it.used.iter().filter_map(|file| it.files.get(file).copied()))
    }

    /// All that counts as each of its programs.
    pub(crate) fn footprints(&self) -> impl Iterator<Item = &Footprint> {
        self.parts.iter().filter_map(Single::footprint)
    }

    /// The verdict on one case, or why there is none. Someone is waiting, so unless its limits
    /// say otherwise it is tried again only once.
    pub fn judge(
        &self,
        action_id: &str,
        input: &Value,
        attributes: &[(String, String)],
    ) -> Result<Judgment, String> {
        let mut adapter = self.clone();
        for Single { limits, .. } in &mut adapter.parts {
            (limits.concurrency, limits.retries) = (Some(1), limits.retries.or(Some(1)));
        }
        let mut named = attributes
            .iter()
            .filter(|(name, _)| Some(&*normalize_name(name)) == self.strata_column());
        // Two spellings of one name leave its value unknown.
        let stratum =
            named.next().filter(|_| named.next().is_none()).map(|(_, value)| value.clone());
        let question = Question { action_id: action_id.into(), input: input.clone(), stratum };
        let only = Questions { count: 1, fetch: Arc::new(move |_| Some(question.clone())) };
        let last = Mutex::new(None);
        let keep = |_, raw| *last.lock().unwrap_or_else(PoisonError::into_inner) = Some(raw);
        let asked = adapter.ask(Task::Judge, &only, &adapter.pace(), &keep);
        asked.map_err(|cause| cause.to_string())?;
        let raw = last.into_inner().unwrap_or_else(PoisonError::into_inner).ok_or(UNREADABLE)?;
        let reply = self.read(Task::Judge, &raw, input);
        // A refusal is remembered, and an error could be tried again until the judge gives way.
        let block = self.alone().filter(|_| reply.stands).and_then(|it| it.doubted_block(&raw));
        let verdict = reply.said.or_else(|why| block.map(|it| it.label().to_owned()).ok_or(why))?;
        let reason = match raw {
            Raw::Line(line) => (serde_json::from_str::<Value>(&line).ok())
                .and_then(|fields| Some(fields.get("reason")?.as_str()?.to_owned())),
            other => other.text().map(str::to_owned),
        };
        Ok(Judgment { verdict, score: reply.score, reason })
    }

    /// The verdict or the answer in what came back for a case with this input.
    pub(crate) fn read(&self, task: Task, raw: &Raw, input: &Value) -> Reply {
        self.alone().map_or_else(|| panel::read(raw), |it| it.read(task, raw, input))
    }

    /// The text that it is sent for a case, or why there can be none.
    pub(crate) fn prompt(&self, task: Task, question: &Question) -> Result<String, String> {
        let prompts = self.parts.iter().map(|part| part.prompt(task, question));
        Ok(prompts.collect::<Result<Vec<_>, _>>()?.join("\n\n"))
    }

    pub(crate) fn pace(&self) -> Arc<Pace> {
        self.alone().map_or_else(|| Arc::new(Pace::new(None)), Single::pace)
    }

    /// Asks every question, unless `pace` is stopped. Only [`Raw::Again`] follows a reply.
    pub(crate) fn ask(
        &self,
        task: Task,
        questions: &Questions,
        pace: &Arc<Pace>,
        deliver: Deliver,
    ) -> Result<(), RunError> {
        match &self.card {
            Some(card) => Panel { card, members: &self.parts }.ask(task, questions, pace, deliver),
            None => self.parts.iter().try_for_each(|it| it.ask(task, questions, pace, deliver)),
        }
    }
}
