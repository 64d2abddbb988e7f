//! Proposals and commits, made ready before they take their turn at the state.

use jiff::Timestamp;
use laas_evidence::{Digest, Name};
use laas_gate::live::{Circumstances, Identity, ReceivedVerdict, Request, RunParts, Signed};
use serde_json::{Map, Value, json};

use crate::api::{Commit, Proposal};
use crate::{Caller, CallerRole, Error};

/// Each costs a signature check.
pub(crate) const MAX_VERDICTS: usize = 16;

/// A call with its caller's rights checked, its signatures opened and its digests taken.
pub(crate) struct Prepared {
    pub request: Request,
    pub identity: Identity,
    pub principal: Option<Name>,
    pub session: Option<Name>,
    /// The actor's fingerprint, as the proxy reports it.
    pub fingerprint: Option<Digest>,
    pub context: Option<Map<String, Value>>,
    pub run: Option<RunParts>,
    /// What the verifier said beside its verdict, if the gate has called it. The trace gets neither.
    pub reason: Option<String>,
    pub score: Option<f64>,
}

/// What a caller wants done with its proposal.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Aim {
    Propose,
    /// Commit it at once if it is allowed.
    Decide,
    Shadow,
}

/// Where a proposal stands in the turns that all gates on a state take at a sampled verifier.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Turn {
    /// Its gate is not ready to call the verifier.
    Unsought,
    Sought,
    /// The state says that it has asked, and has yet to be told the answer.
    Held,
}

pub(crate) struct Proposed {
    pub turn: Turn,
    pub call: Prepared,
    pub aim: Aim,
    pub task: Option<String>,
    pub new_task: bool,
    pub reference: Option<Name>,
}

impl Prepared {
    /// A commit's call, and the id of its receipt.
    pub fn commit(commit: Commit) -> (Self, String) {
        let Commit { receipt, actor, tool, arguments, input_trusted, principal, session, .. } =
            commit;
        let circumstances = Circumstances { input_trusted, ..Circumstances::default() };
        let request = Request { actor, tool, arguments: arguments.into(), circumstances };
        let (identity, fingerprint) = (request.identity(), commit.actor_fingerprint);
        let (run, (context, reason, score)) = (commit.manifest, Default::default());
        let call = Self {
            request,
            identity,
            principal,
            session,
            fingerprint,
            context,
            run,
            reason,
            score,
        };
        (call, receipt)
    }

    /// What a verifier is shown, which is the `input` of its cases in `laas run`.
    pub fn input_for(&self, whole_call: bool) -> Value {
        let Request { tool, arguments, .. } = &self.request;
        if !whole_call {
            return arguments.clone();
        }
        let context = self.context.clone().unwrap_or_default();
        json!({"tool": tool, "arguments": arguments, "principal": self.principal, "context": context})
    }
}

impl Proposed {
    /// One that is turned away comes with its error, so that the refusals that it carries can
    /// still be kept. It then holds nothing that its caller had no right to say.
    pub fn new(
        caller: &Caller,
        mut proposal: Proposal,
        aim: Aim,
        now: Timestamp,
    ) -> (Self, Option<Error>) {
        let (mut fault, input) =
            (None, proposal.bound_input().filter(|_| caller.role == CallerRole::Proxy));
        if caller.role != CallerRole::Proxy {
            let named = [&mut proposal.principal, &mut proposal.session, &mut proposal.component];
            let digests = [&mut proposal.input, &mut proposal.actor_fingerprint];
            let oversteps = [
                named.map(Option::take).iter().any(Option::is_some),
                digests.map(Option::take).iter().any(Option::is_some),
                proposal.actor.replace(caller.name.clone()).is_some_and(|id| id != caller.name),
                proposal.input_trusted == Some(true),
                proposal.new_task,
                proposal.context.take().is_some(),
                proposal.manifest.take().is_some(),
            ];
            fault = oversteps.contains(&true).then_some(Error::Forbidden(
                "an actor may only propose, as itself, and may not state what a proxy must",
            ));
        }
        let mut malformed = |why: String| _ = fault.get_or_insert(Error::Malformed(why));
        let actor = proposal.actor.unwrap_or_else(|| {
            malformed("a proxy must name the `actor`".to_owned());
            caller.name.clone()
        });
        if proposal.verdicts.len() > MAX_VERDICTS {
            malformed(format!("there are more than {MAX_VERDICTS} verdicts"));
        }
        let mut verdicts = Vec::new();
        for envelope in proposal.verdicts.iter().take(MAX_VERDICTS) {
            match Signed::open(envelope, now).map(ReceivedVerdict::signed) {
                Ok(Some(verdict)) => verdicts.push(verdict),
                Ok(None) => malformed("`verdicts` holds another kind of record".to_owned()),
                Err(cause) => malformed(cause.to_string()),
            }
        }
        let circumstances = Circumstances {
            self_reported_ct: proposal.self_reported_ct,
            self_check: proposal.self_check,
            confidence: proposal.confidence,
            input_trusted: proposal.input_trusted,
            input,
            stated_input: proposal.input,
            shadow: aim == Aim::Shadow,
            component: proposal.component,
            actor_fingerprints: proposal.actor_fingerprint.into_iter().collect(),
            verdicts,
            ..Circumstances::default()
        };
        let (tool, arguments) = (proposal.tool, proposal.arguments.into());
        let request = Request { actor, tool, arguments, circumstances };
        let Proposal { principal, session, actor_fingerprint: fingerprint, .. } = proposal;
        let Proposal { task, new_task, reference, context, manifest: run, .. } = proposal;
        let (identity, reason, score) = (request.identity(), None, None);
        let call = Prepared {
            identity,
            request,
            principal,
            session,
            fingerprint,
            context,
            run,
            reason,
            score,
        };
        (Self { turn: Turn::Unsought, call, aim, task, new_task, reference }, fault)
    }
}
