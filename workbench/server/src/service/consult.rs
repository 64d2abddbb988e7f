//! Calls the verifier that a decision asks for, outside the transaction.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use laas_evidence::{Digest, Name};
use laas_gate::live::{ReceivedVerdict, Reliance, Request, Verdict};
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore, oneshot};

use super::worker::stopped;
use super::{GateService, wait};
use crate::api::Answer;
use crate::deciding::Step;
use crate::proposal::Proposed;
use crate::{CallerRole, Error, lock, log};

/// Verifier calls that run at once, and those that run or wait: for proxies, and again for actors.
const PROXY_CALLS: [usize; 2] = [64, 320];
const ACTOR_CALLS: [usize; 2] = [16, 80];
/// Copies of one action that are with its verifier or wait for it.
const MAX_COPIES: usize = 16;
/// The tier can rise between a call and the next decision, and then another verifier is wanted.
const MAX_CALLS: usize = 3;

/// The verifiers that a gate can call itself.
pub trait Verifiers: Send + Sync {
    /// Whether this one can be called for this actor.
    fn reaches(&self, verifier: &Reliance, actor: &Name) -> bool;

    /// Calls it, or says why there is no verdict.
    fn ask(&self, verifier: &Reliance, request: &Request) -> Result<Asked, String>;

    /// Its fingerprint now, and the actor's, for the recheck at a commit. With none, the verdict
    /// that it gave no longer counts.
    fn fingerprints(
        &self,
        _verifier: &Reliance,
        _actor: &Name,
    ) -> Option<(Digest, Option<Digest>)> {
        None
    }
}

/// What came of calling a verifier.
pub struct Asked {
    /// Its verdict, with its fingerprint as it was for this call.
    pub verdict: Verdict,
    /// The actor's, if that was observed too.
    pub actor_fingerprint: Option<Digest>,
}

/// A gate that takes only signed verdicts.
pub struct NoVerifiers;

impl Verifiers for NoVerifiers {
    fn reaches(&self, _: &Reliance, _: &Name) -> bool {
        false
    }

    fn ask(&self, _: &Reliance, _: &Request) -> Result<Asked, String> {
        Err("no verifier can be called".to_owned())
    }
}

type Turn = tokio::sync::Mutex<()>;

/// Who may call a verifier now. Actors have their own share, so they cannot use up the proxies'.
pub(super) struct Consultations {
    proxies: [Arc<Semaphore>; 2],
    actors: [Arc<Semaphore>; 2],
    /// One action is put to its verifier once at a time, so that a refusal is known before the
    /// next call. Otherwise sending it many times at once would find the verifier's lucky pass.
    turns: Mutex<HashMap<Digest, Weak<Turn>>>,
}

impl Consultations {
    pub fn new() -> Self {
        let share = |limits: [usize; 2]| limits.map(|most| Arc::new(Semaphore::new(most)));
        Self { proxies: share(PROXY_CALLS), actors: share(ACTOR_CALLS), turns: Mutex::default() }
    }

    /// A copy waits for its turn before it takes a place to run, so it delays only other copies.
    async fn admit(
        &self,
        role: CallerRole,
        call: Digest,
    ) -> Result<(OwnedMutexGuard<()>, [OwnedSemaphorePermit; 2]), Error> {
        let [running, admitted] =
            if role == CallerRole::Proxy { &self.proxies } else { &self.actors };
        let turn = {
            let mut turns = lock(&self.turns);
            turns.retain(|_, turn| turn.strong_count() > 0);
            let known = turns.entry(call).or_default();
            if known.strong_count() >= MAX_COPIES {
                return Err(Error::Busy("copies of one action"));
            }
            let turn = known.upgrade().unwrap_or_default();
            *known = Arc::downgrade(&turn);
            turn
        };
        let admitted = Arc::clone(admitted).try_acquire_owned();
        let admitted = admitted.map_err(|_| Error::Busy("calls of verifiers"))?;
        let turn = turn.lock_owned().await;
        let running = Arc::clone(running).acquire_owned().await.map_err(|_| stopped())?;
        Ok((turn, [admitted, running]))
    }
}

impl GateService {
    async fn step(&self, proposed: Proposed) -> Result<(Step, Proposed), Error> {
        let verifiers = Arc::clone(&self.0.verifiers);
        self.0.worker.run(move |state| Ok((state.propose(&proposed, &*verifiers)?, proposed))).await
    }

    /// Decides on a proposal, and calls its verifier if the decision asks for that.
    pub(super) async fn consider(
        &self,
        role: CallerRole,
        proposed: Proposed,
    ) -> Result<Answer, Error> {
        let proposed = match self.step(proposed).await? {
            (Step::Decided(answer), _) => return Ok(*answer),
            (Step::Ask(_), proposed) => proposed,
        };
        let place = self.0.consultations.admit(role, proposed.call.identity.call).await?;
        let (service, (caller, answer)) = (self.clone(), oneshot::channel());
        // It goes on if the caller hangs up, so that no refusal is lost that way.
        let consult = move || {
            let decided = service.consult(proposed);
            drop((place, service));
            drop(caller.send(decided));
        };
        std::thread::Builder::new().spawn(consult).map_err(|_| Error::Busy("threads"))?;
        answer.await.map_err(|_| stopped())?
    }

    /// It decides again first, since a copy of the action may have been refused meanwhile.
    fn consult(&self, mut proposed: Proposed) -> Result<Answer, Error> {
        let mut calls = 0;
        loop {
            let picked;
            (picked, proposed) = match wait(self.step(proposed))? {
                (Step::Decided(answer), _) => return Ok(*answer),
                (Step::Ask(picked), proposed) => (picked, proposed),
            };
            calls += 1;
            let asked = self.0.verifiers.ask(&picked, &proposed.call.request);
            let known = &mut proposed.call.request.circumstances;
            known.provider_error = asked.is_err() || calls == MAX_CALLS;
            match asked {
                Ok(Asked { verdict, actor_fingerprint }) => {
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
                    log(format_args!("`{}` gave no verdict: {}", picked.id, why.escape_debug()))
                }
            }
        }
    }
}
