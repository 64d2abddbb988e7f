//! What a run did, and what it cost.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use crate::Prices;

/// What a run did.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    /// Replies needed: cases times repeats, for each party.
    pub total: u64,
    /// Those that the journal already had.
    pub reused: u64,
    /// Those asked for now.
    pub asked: u64,
    /// Those that are still errors, or were never reached.
    pub errors: u64,
    /// The same by cause.
    pub causes: BTreeMap<String, u64>,
    /// Whether it gave up before asking everything.
    pub stopped_early: bool,
    /// Tokens that the endpoints reported for what was asked now.
    pub prompt_tokens: u64,
    /// The same for their replies.
    pub completion_tokens: u64,
    /// What those tokens cost, if prices were given.
    pub cost: Option<f64>,
    /// The model that the verifier's endpoint named.
    pub model: Option<String>,
    /// The first few replies that gave nothing or, in a trial, every reply.
    pub shown: Vec<Exchange>,
    /// The file that keeps every reply.
    pub replies: Option<PathBuf>,
}

/// One case's reply, for a person to look at.
#[derive(Clone, Debug, Serialize)]
pub struct Exchange {
    /// The case.
    pub action_id: String,
    /// What was sent, in a trial.
    pub prompt: Option<String>,
    /// What came back, or the server's words for its error.
    pub reply: Option<String>,
    /// The verdict or the answer.
    pub read: Option<String>,
    /// Its score.
    pub score: Option<f64>,
    /// Why there is neither.
    pub reason: Option<String>,
}

impl Summary {
    pub(crate) fn count_asked(&mut self, tokens: Option<[u64; 2]>, prices: Option<Prices>) {
        let [prompt, completion] = tokens.unwrap_or_default();
        self.asked += 1;
        self.prompt_tokens = self.prompt_tokens.saturating_add(prompt);
        self.completion_tokens = self.completion_tokens.saturating_add(completion);
        if let Some(Prices { input, output }) = prices {
            *self.cost.get_or_insert(0.0) +=
                (prompt as f64 * input + completion as f64 * output) / 1e6;
        }
    }

    pub(crate) fn count_error(&mut self, why: &str) {
        self.errors += 1;
        *self.causes.entry(why.to_owned()).or_default() += 1;
    }
}
