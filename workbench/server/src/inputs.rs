//! What verifiers judged, kept for as long as the rules consent, to be labelled later.

use jiff::Timestamp;
use laas_evidence::Name;
use laas_gate::live::{Action, Receipt};
use laas_policy::{Tier, VerifierVerdict};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::proposal::Prepared;
use crate::trace::Trace;
use crate::{Error, Transaction};

/// One judged action.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "docs/rollout.md describes the columns")]
pub struct KeptInput {
    pub action_id: String,
    pub input: Value,
    pub verdict: VerifierVerdict,
    pub score: Option<f64>,
    pub verifier: Name,
    pub version: String,
    pub actor: Name,
    pub tool: Name,
    pub ct: Tier,
    pub decided_at: Timestamp,
    pub shadow: bool,
}

impl Transaction<'_> {
    /// Keeps a call whatever its verdict was, so that what is kept is the traffic and no choice
    /// from it. A task's retries are the same case.
    pub(crate) fn keep_input(
        &self,
        call: &Prepared,
        action: &Action,
        receipt: &Receipt,
        id: &str,
    ) -> Result<(), Error> {
        let period = self.policy.rules().tools.get(&action.tool).and_then(|tool| tool.keep_inputs);
        let (Some(period), Some(picked)) = (period, &receipt.verifier) else { return Ok(()) };
        // A refusal that the gate only remembers was about an earlier request.
        let mut carried = call.request.circumstances.verdicts.iter();
        let fresh = carried.any(|received| received.verdict.verifier == picked.id);
        let Some(verdict) = picked.verdict.filter(|_| fresh) else { return Ok(()) };
        let kept = KeptInput {
            action_id: id.to_owned(),
            input: call.input_for(self.policy.sees_whole_call(picked)),
            verdict,
            score: call.score,
            verifier: picked.id.clone(),
            version: picked.version.to_string(),
            actor: action.actor.clone(),
            tool: action.tool.clone(),
            ct: receipt.context.ct,
            decided_at: self.now,
            shadow: action.circumstances.shadow,
        };
        let task = if kept.shadow { id } else { &receipt.context.task };
        let case = serde_json::to_vec(&(task, &kept.input, picked.dossier, verdict))?;
        self.store.keep_input(self.tokenizer.key(&[&case]), period.after(self.now), &kept)
    }
}

impl Trace {
    /// Hands on each input that is still within its time, the oldest first.
    pub fn kept_inputs<E: From<Error>>(
        &self,
        now: Timestamp,
        mut each: impl FnMut(KeptInput) -> Result<(), E>,
    ) -> Result<(), E> {
        self.store.each_input(now, |text| each(serde_json::from_str(&text).map_err(Error::from)?))
    }
}
