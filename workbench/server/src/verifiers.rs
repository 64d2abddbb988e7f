//! The verifiers that a gate can call itself.

use laas_evidence::{Digest, Name};
use laas_gate::live::{Reliance, Request, Verdict};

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
