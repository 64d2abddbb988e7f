//! The verifiers that a gate can call itself.

use laas_evidence::{Digest, Name};
use laas_gate::live::{Reliance, Request, Verdict};
use serde_json::Value;

/// The verifiers that a gate can call itself.
pub trait Verifiers: Send + Sync {
    /// Whether this one can be called for this actor.
    fn reaches(&self, verifier: &Reliance, actor: &Name) -> bool;

    /// Calls it, or says why there is no verdict.
    fn ask(&self, verifier: &Reliance, request: &Request, shown: &Shown) -> Result<Asked, String>;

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

/// What a verifier is to see of a request.
pub struct Shown {
    /// As the `input` of its cases: the arguments, or the whole call.
    pub input: Value,
    /// The action's values of the tool's `attributes`.
    pub attributes: Vec<(String, String)>,
}

/// What came of calling a verifier.
pub struct Asked {
    /// Its verdict, with its fingerprint as it was for this call.
    pub verdict: Verdict,
    /// The actor's, if that was observed too.
    pub actor_fingerprint: Option<Digest>,
    /// Its own words for its verdict.
    pub reason: Option<String>,
    /// Its score.
    pub score: Option<f64>,
}

/// A gate that takes only signed verdicts.
pub struct NoVerifiers;

impl Verifiers for NoVerifiers {
    fn reaches(&self, _: &Reliance, _: &Name) -> bool {
        false
    }

    fn ask(&self, _: &Reliance, _: &Request, _: &Shown) -> Result<Asked, String> {
        Err("no verifier can be called".to_owned())
    }
}
