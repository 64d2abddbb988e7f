//! Calls the verifier that a decision asks for, outside the transaction.

use laas_evidence::{Digest, Name};
use laas_gate::live::{Heard, Reliance, Request, Verdict};

use crate::Error;
use crate::deciding::Proposed;
use crate::routes::Reply;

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

/// Decides with `decide`, and calls verifiers for as long as it asks for one.
pub(crate) fn consult(
    mut proposed: Box<Proposed>,
    verifiers: &dyn Verifiers,
    mut decide: impl FnMut(Box<Proposed>) -> Result<Reply, Error>,
) -> Result<Reply, Error> {
    let mut calls = 0;
    loop {
        let picked;
        (proposed, picked) = match decide(proposed)? {
            Reply::Ask(proposed, picked) => (proposed, picked),
            reply => return Ok(reply),
        };
        calls += 1;
        let asked = verifiers.ask(&picked, &proposed.request);
        let known = &mut proposed.request.circumstances;
        known.provider_error = asked.is_err() || calls == MAX_CALLS;
        match asked {
            Ok(Asked { verdict, actor_fingerprint }) => {
                known.actor_fingerprints.extend(actor_fingerprint);
                // It is used only by this request's receipt, which expires by itself.
                known.verdicts.push(Heard { verdict, signer: None, expires: jiff::Timestamp::MAX });
            }
            Err(why) => crate::http::log(format_args!(
                "`{}` gave no verdict: {}",
                picked.id,
                why.escape_debug()
            )),
        }
    }
}
