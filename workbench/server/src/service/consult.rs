//! Calls the verifier that a decision asks for, outside the transaction.

use std::sync::Arc;
use std::time::{Duration, Instant};

use laas_gate::live::{ReceivedVerdict, Signed};
use tokio::sync::oneshot;

use super::{GateService, Operation, wait};
use crate::api::{Answer, Proposal};
use crate::deciding::Step;
use crate::proposal::{Aim, Proposed, Turn};
use crate::salvage::{Salvaged, salvage};
use crate::{Asked, Caller, Error, log};

/// The tier can rise between a call and the next decision, and then another verifier is wanted.
const MAX_CALLS: usize = 3;
const ASK_FOR_TURN_EVERY: Duration = Duration::from_millis(100);
const LONGEST_WAIT_FOR_TURN: Duration = Duration::from_secs(120);
const MAX_REASON_CHARS: usize = 4000;

impl GateService {
    async fn step(&self, proposed: Proposed) -> Result<(Step, Proposed), Error> {
        let (verifiers, proposed) = (Arc::clone(&self.0.verifiers), Arc::new(proposed));
        let own = Arc::clone(&proposed);
        let decide = move |state: &mut crate::Transaction| state.propose(&own, &*verifiers);
        let step = self.0.worker.run_on(Some(Arc::clone(&proposed)), decide).await?;
        Ok((step, Arc::into_inner(proposed).ok_or(Error::Stopped)?))
    }

    /// Decides on a proposal, and calls its verifier if the decision asks for that.
    pub(super) async fn consider(
        &self,
        caller: &Caller,
        proposal: Proposal,
        aim: Aim,
    ) -> Result<Answer, Error> {
        let (proposed, fault) = Proposed::new(caller, proposal, aim, self.now());
        if let Some(fault) = fault {
            return self
                .0
                .worker
                .run(move |state| state.receive(&proposed.call))
                .await
                .and(Err(fault));
        }
        let proposed = match self.step(proposed).await? {
            (Step::Decided(answer), _) => return Ok(*answer),
            (_, proposed) => Proposed { turn: Turn::Sought, ..proposed },
        };
        let place = self.0.consultations.admit(caller.role, proposed.call.identity.call).await?;
        let (service, (caller, answer)) = (self.clone(), oneshot::channel());
        // It goes on if the caller hangs up, so that no refusal is lost that way.
        let consult = move || {
            let decided = service.consult(proposed);
            drop((place, service));
            drop(caller.send(decided));
        };
        std::thread::Builder::new().spawn(consult).map_err(|_| Error::Busy("threads"))?;
        answer.await.map_err(|_| Error::Stopped)?
    }

    /// Keeps the bad news in a body that was turned away, whatever call it was sent to. A refusal
    /// counts by its signature, and is held against the body's call if the caller may propose.
    pub async fn keep_refusals_in(
        &self,
        caller: &Caller,
        body: &[u8],
        is_shadow: bool,
    ) -> Result<(), Error> {
        let Some(Salvaged { proposal, has_call, receipt }) = salvage(body) else { return Ok(()) };
        let opened = proposal.verdicts.iter().flat_map(|one| Signed::open(one, self.now()));
        let (signed, distrusts) = (Vec::from_iter(opened), proposal.input_trusted == Some(false));
        if signed.is_empty() && !distrusts && proposal.actor_fingerprint.is_none() {
            return Ok(());
        }
        let aim = if is_shadow { Aim::Shadow } else { Aim::Propose };
        let may_propose = Operation::Propose.permit(caller).is_ok();
        let proposed = may_propose.then(|| Proposed::new(caller, proposal, aim, self.now()).0);
        let receipt = receipt.filter(|_| distrusts && Operation::Commit.permit(caller).is_ok());
        let keep = move |state: &mut crate::Transaction| {
            receipt.iter().try_for_each(|id| state.distrust_proposal(id))?;
            match proposed {
                Some(proposed) if has_call => state.receive(&proposed.call).map(drop),
                _ => {
                    proposed.iter().try_for_each(|it| state.note_reports(&it.call))?;
                    signed.iter().try_for_each(|one| state.keep_lone_refusal(one).map(drop))
                }
            }
        };
        self.0.worker.run(keep).await
    }

    /// It decides again first, since a copy of the action may have been refused meanwhile.
    fn consult(&self, mut proposed: Proposed) -> Result<Answer, Error> {
        let (mut calls, began) = (0, Instant::now());
        loop {
            let step;
            (step, proposed) = wait(self.step(proposed))?;
            let (picked, shown, turn) = match step {
                Step::Decided(answer) => return Ok(*answer),
                Step::Ask(ask) => *ask,
                Step::Wait if began.elapsed() > LONGEST_WAIT_FOR_TURN => {
                    return Err(Error::Busy("copies of one action"));
                }
                Step::Wait => {
                    proposed.turn = Turn::Sought;
                    std::thread::sleep(ASK_FOR_TURN_EVERY);
                    continue;
                }
            };
            proposed.turn = turn;
            calls += 1;
            let asked = self.0.verifiers.ask(&picked, &proposed.call.request, &shown);
            let known = &mut proposed.call.request.circumstances;
            known.provider_error = asked.is_err() || calls == MAX_CALLS;
            match asked {
                Ok(Asked { verdict, actor_fingerprint, reason, score }) => {
                    let cut = |text: String| text.chars().take(MAX_REASON_CHARS).collect();
                    (proposed.call.reason, proposed.call.score) = (reason.map(cut), score);
                    known.actor_fingerprints.extend(actor_fingerprint);
                    // It is used only by this request's receipt, which expires by itself.
                    let expires = jiff::Timestamp::MAX;
                    known.verdicts.push(ReceivedVerdict {
                        verdict,
                        signer: None,
                        expires,
                        pass: None,
                    });
                }
                Err(why) => {
                    self.0.outlets.metrics.observe_verifier_error(&picked.id);
                    log(format_args!("`{}` gave no verdict: {}", picked.id, why.escape_debug()))
                }
            }
        }
    }
}
