//! What passes between a run and an adapter.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::replies::Raw;

pub(crate) const UNREADABLE: &str = "the reply could not be read";
/// A longer reply is not a verdict or an answer.
pub(crate) const MAX_REPLY_BYTES: u64 = 4 << 20;

/// What a party is asked to do with a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    /// Give a verdict on the actor's action.
    Judge,
    /// Attempt the case by itself.
    Answer,
}

/// What an adapter is told of a case.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Question {
    pub action_id: Value,
    pub input: Value,
    /// For a scorecard's own use. No member is told it.
    #[serde(skip)]
    pub stratum: Option<String>,
}

/// What came back: a verdict's label or an answer, or else why there is none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub said: Result<String, String>,
    /// Whether an error is the verifier's own reply. Asking again would give it a second chance.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stands: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// Prompt and completion tokens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens: Option<[u64; 2]>,
    /// The model that an endpoint named, which is empty if it named none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The same for each member of a stack that was asked.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub member_models: BTreeMap<String, String>,
}

impl Reply {
    /// What is left of a case that got two different replies.
    pub fn contradicted() -> Self {
        let said = Err("the program said two different things of one case".to_owned());
        Self {
            said,
            stands: true,
            score: None,
            tokens: None,
            model: None,
            member_models: BTreeMap::new(),
        }
    }

    /// Makes it an error if it names another model than the one that is expected.
    pub fn given_by(self, expected: Option<&str>) -> Self {
        let named = self.model.clone();
        self.unless_swapped(named.as_deref(), expected)
    }

    /// The same for the members of a stack.
    pub fn given_by_members(self, expected: &BTreeMap<String, String>) -> Self {
        self.member_models.clone().iter().fold(self, |reply, (id, named)| {
            reply.unless_swapped(Some(named), expected.get(id).map(String::as_str))
        })
    }

    fn unless_swapped(self, named: Option<&str>, expected: Option<&str>) -> Self {
        let name = |model: &str| match model {
            "" => "no model".to_owned(),
            model => format!("the model `{model}`"),
        };
        match named.zip(expected).filter(|(named, expected)| named != expected) {
            Some((named, expected)) if self.said.is_ok() || self.stands => {
                let why = format!(
                    "the endpoint named {}, and before that {}",
                    name(named),
                    name(expected)
                );
                Self { said: Err(why), stands: false, score: None, ..self }
            }
            _ => self,
        }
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
