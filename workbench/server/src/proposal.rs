//! Proposals and commits, made ready before they take their turn at the state.

use jiff::Timestamp;
use laas_evidence::{Digest, Name};
use laas_gate::live::{Circumstances, Identity, ReceivedVerdict, Request, Signed};

use crate::api::{Commit, Proposal};
use crate::{Caller, CallerRole, Error};

/// Each costs a signature check.
const MAX_VERDICTS: usize = 16;

/// A call with its caller's rights checked, its signatures opened and its digests taken.
pub(crate) struct Prepared {
    pub request: Request,
    pub identity: Identity,
    pub principal: Option<Name>,
    pub session: Option<Name>,
    /// The actor's fingerprint, as the proxy reports it.
    pub fingerprint: Option<Digest>,
}

pub(crate) struct Proposed {
    pub call: Prepared,
    /// Whether to commit it at once if it is allowed.
    pub commit: bool,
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
        (Self { request, identity, principal, session, fingerprint }, receipt)
    }
}

impl Proposed {
    pub fn new(
        caller: &Caller,
        proposal: Proposal,
        commit: bool,
        now: Timestamp,
    ) -> Result<Self, Error> {
        let Proposal { principal, session, component, input, actor_fingerprint, .. } = &proposal;
        let for_proxy = [principal, session, component].iter().any(|field| field.is_some())
            || input.or(*actor_fingerprint).is_some()
            || proposal.input_trusted == Some(true)
            || proposal.new_task;
        let actor = match (caller.role, proposal.actor) {
            (CallerRole::Proxy, actor) => {
                actor.ok_or_else(|| Error::Malformed("a proxy must name the `actor`".to_owned()))?
            }
            (CallerRole::Actor, actor)
                if !for_proxy && actor.iter().all(|named| *named == caller.name) =>
            {
                caller.name.clone()
            }
            _ => {
                return Err(Error::Forbidden(
                    "an actor may only propose, as itself, and may not state what a proxy must",
                ));
            }
        };
        if proposal.verdicts.len() > MAX_VERDICTS {
            return Err(Error::Malformed(format!("there are more than {MAX_VERDICTS} verdicts")));
        }
        let verdicts = proposal.verdicts.iter().map(|envelope| {
            ReceivedVerdict::signed(Signed::open(envelope, now)?).ok_or_else(|| {
                Error::Malformed("`verdicts` holds another kind of record".to_owned())
            })
        });
        let circumstances = Circumstances {
            self_reported_ct: proposal.self_reported_ct,
            self_check: proposal.self_check,
            confidence: proposal.confidence,
            input_trusted: proposal.input_trusted,
            input: proposal.input,
            component: proposal.component,
            actor_fingerprints: proposal.actor_fingerprint.into_iter().collect(),
            verdicts: verdicts.collect::<Result<_, _>>()?,
            ..Circumstances::default()
        };
        let (tool, arguments) = (proposal.tool, proposal.arguments.into());
        let request = Request { actor, tool, arguments, circumstances };
        let Proposal { principal, session, actor_fingerprint: fingerprint, .. } = proposal;
        let Proposal { task, new_task, reference, .. } = proposal;
        let call =
            Prepared { identity: request.identity(), request, principal, session, fingerprint };
        Ok(Self { call, commit, task, new_task, reference })
    }
}
