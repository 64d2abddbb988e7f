//! Asks the gate about one actor's calls.

use std::time::{Duration, Instant};

use laas_evidence::{Digest, Name};
use laas_gate::live::{Effect, EffectOutcome, Finding, Next, Outcome, RunParts};
use laas_server::api::{Answer, Proposal};
use laas_workflow::live::GateClient;
use serde_json::{Map, Value, json};

use crate::support::log;

/// A wait is cut into pieces, so that a caller who has gone is noticed.
const WAIT_AT_ONCE: Duration = Duration::from_secs(3);

/// A gate, and all that is the same for each of an actor's calls.
pub struct Guard {
    /// The gate.
    pub gate: GateClient,
    /// The actor.
    pub actor: Name,
    /// For whom it works.
    pub principal: Option<Name>,
    /// The session. There is none by default, so that connecting again resets nothing.
    pub session: Option<Name>,
    /// What verifiers and reviewers are told beside the call.
    pub context: Map<String, Value>,
    /// The run's model and prompt.
    pub run: RunParts,
    /// Every call goes ahead, and the gate only records what it would have done.
    pub shadow: bool,
    /// How long to hold a call that waits for a person.
    pub wait: Duration,
}

/// Leave to make one call.
pub(crate) struct Permit {
    /// The receipt and the digest of its action. Shadow mode has none.
    pub dispatch: Option<(String, Digest)>,
    pub report_effect: bool,
    pub untrusted_result: bool,
}

/// Why a call was not made.
pub(crate) struct Refusal {
    /// For the model.
    pub text: String,
    /// For its host.
    pub detail: Value,
}

impl Refusal {
    pub fn new(why: impl std::fmt::Display) -> Self {
        Self { text: format!("The call was not made: {why}"), detail: json!({"outcome": "block"}) }
    }

    pub fn unanswered(cause: laas_workflow::Error) -> Self {
        Self::new(format_args!("the gate gave no decision: {cause}"))
    }

    fn of(Answer { id, ticket, reason, receipt, .. }: &Answer) -> Self {
        let advice = match (ticket, receipt.next) {
            (Some(ticket), _) => format!(
                "it waits for a person's approval, as ticket {ticket}. Make exactly the same call \
                 again once they have answered."
            ),
            (_, Next::Defer) => "the gate has deferred it. The same call may work later.".into(),
            _ => "the gate blocked it.".into(),
        };
        let line = |found: &Finding| format!("\n- {}: {}", found.code, found.message);
        let findings: String = receipt.findings.iter().map(line).collect();
        let said = reason.as_ref().map(|words| format!("\nThe verifier said: {words}"));
        let codes = Vec::from_iter(receipt.findings.iter().map(|found| found.code));
        Self {
            detail: json!({
                "outcome": receipt.outcome, "next": receipt.next, "receipt": id, "ticket": ticket, "codes": codes,
            }),
            ..Self::new(advice + &findings + &said.unwrap_or_default())
        }
    }
}

impl Guard {
    /// `untrusted` is whether the actor has seen an untrusted result.
    pub(crate) fn proposal(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
        untrusted: bool,
    ) -> Result<Proposal, Refusal> {
        // A name loses its outer spaces when it is read, and the tool would not.
        let name = tool.parse::<Name>().ok().filter(|name| name.as_str() == tool);
        let name = name.ok_or_else(|| Refusal::new("the rules can have no tool of that name"))?;
        Ok(Proposal {
            principal: self.principal.clone(),
            session: self.session.clone(),
            input_trusted: untrusted.then_some(false),
            context: Some(self.context.clone()).filter(|context| !context.is_empty()),
            manifest: Some(self.run.clone()).filter(|run| *run != RunParts::default()),
            ..Proposal::new(self.actor.clone(), name, arguments)
        })
    }

    /// Decides on what `propose` gives, which is asked again after a person has answered. It waits
    /// for one only while the call is `wanted`.
    pub(crate) fn clear(
        &self,
        mut propose: impl FnMut() -> Result<Proposal, Refusal>,
        wanted: impl Fn() -> bool,
    ) -> Result<Permit, Refusal> {
        if self.shadow {
            return Ok(self.observe(propose()));
        }
        let deadline = Instant::now() + self.wait;
        loop {
            let proposal = propose()?;
            let is_distrusted = proposal.input_trusted == Some(false);
            let answer = self.gate.decide(proposal).map_err(Refusal::unanswered)?;
            if answer.dispatch {
                let Answer { id, report_effect, untrusted_result, receipt, .. } = answer;
                let dispatch = Some((id, receipt.context.action));
                return Ok(Permit { dispatch, report_effect, untrusted_result });
            }
            let mut answered = false;
            while let Some(ticket) = answer.ticket.as_ref().filter(|_| !answered)
                && Instant::now() + Duration::from_secs(1) < deadline
                && wanted()
            {
                let until = deadline.min(Instant::now() + WAIT_AT_ONCE);
                answered = self.gate.wait_until(ticket, until).map_err(Refusal::unanswered)?;
            }
            if !answered || !wanted() {
                let mut refusal = Refusal::of(&answer);
                if is_distrusted {
                    refusal.text += "\nThis conversation has seen untrusted input, so each call is CT3 at least.";
                }
                return Err(refusal);
            }
        }
    }

    fn observe(&self, proposal: Result<Proposal, Refusal>) -> Permit {
        let answer = proposal.and_then(|proposal| {
            let tool = proposal.tool.clone();
            let answer = self.gate.shadow(proposal).map_err(Refusal::unanswered)?;
            if answer.would != Outcome::Allow {
                log(&format!(
                    "SHADOW: `{tool}` goes ahead, though enforcement would have stopped it"
                ));
            }
            Ok(answer)
        });
        let answer = answer.inspect_err(|why| {
            log(&format!("SHADOW: a call goes ahead untraced. Enforcement would say: {}", why.text))
        });
        // Enforcement would have shown the actor no result of a call that it blocked.
        let untrusted_result =
            answer.is_ok_and(|answer| answer.untrusted_result && answer.would != Outcome::Block);
        Permit { dispatch: None, report_effect: false, untrusted_result }
    }

    /// Reports what came of a permit. `failed` is only for a call that was never sent.
    pub(crate) fn settle(&self, permit: &Permit, outcome: EffectOutcome) {
        if let Some((receipt, action)) = permit.dispatch.as_ref().filter(|_| permit.report_effect) {
            self.report(receipt, outcome, *action);
        }
    }

    /// A report that is lost leaves the effect unknown, which is safe.
    pub(crate) fn report(&self, receipt: &str, outcome: EffectOutcome, executed: Digest) {
        let observed = (outcome == EffectOutcome::Succeeded).then_some(executed);
        let effect = Effect { receipt: receipt.to_owned(), outcome, observed, harmful: false };
        let reported = self.gate.report(effect).inspect_err(|cause| log(&cause.to_string()));
        if reported.as_ref().is_ok_and(|settled| settled.harmful) {
            log(&format!("what ran is not what {receipt} allowed, which counts as harmful"));
        }
        if reported.is_err() || outcome == EffectOutcome::Unknown {
            log(&format!(
                "the effect of {receipt} is unknown, so calls that do the same are deferred. Find \
                 out what happened, and run `laas gate reconcile {receipt}` with `--outcome failed` \
                 or `--outcome succeeded --observed {executed}`"
            ));
        }
    }
}
