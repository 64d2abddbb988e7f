//! Calls verifiers for a gate, through the adapters that they were qualified with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use laas_evidence::{Dependency, Digest, EvidenceId, Name};
use laas_gate::live::{INPUT_DEPENDENCY, Reliance, Request, Verdict};
use laas_policy::VerifierVerdict;
use laas_runner::{Judgment, Models};
use laas_server::{Asked, Origin, Shown, Verifiers};

use crate::Error;
use crate::qualify::{Plan, maps_replies};

/// Qualification plans whose verifiers a gate may call.
pub struct Plans {
    /// Each with its verifier's and actor's ids.
    plans: Vec<(Name, Name, PathBuf)>,
    origin: Origin,
    /// By dossier, the model that was qualified. A dossier never changes.
    models: Mutex<BTreeMap<EvidenceId, Models>>,
}

/// A gate takes the adapter's verdict as it is, so that must be the verdict that was qualified.
fn load_for_gate(path: &Path) -> Result<Plan, Error> {
    let plan = Plan::load(path)?;
    if maps_replies(&plan) {
        let fault = "a `mapping` makes its verdicts, and a gate applies none";
        let help = "put the threshold or the values under `[verifier.adapter.reply]`";
        return Err(Error::content(path, fault, help));
    }
    Ok(plan)
}

impl Plans {
    /// Checks that each plan has an adapter.
    pub fn load(paths: &[PathBuf], origin: Origin) -> Result<Self, Error> {
        let load = |path: &PathBuf| {
            let Plan { claim, verifier_adapter, .. } = load_for_gate(path)?;
            let help = "give it one, or leave the plan out and have the verifier sign its verdicts";
            verifier_adapter
                .ok_or_else(|| Error::content(path, "its verifier has no `adapter`", help))?;
            let known = ["arguments", "call"].map(|form| Dependency::Value(form.to_owned()));
            if claim
                .verifier
                .whole
                .depends_on
                .get(INPUT_DEPENDENCY)
                .is_some_and(|f| !known.contains(f))
            {
                let fault =
                    format!("its verifier's `{INPUT_DEPENDENCY}` is not one that a gate gives");
                return Err(Error::content(path, fault, "write \"call\" or \"arguments\""));
            }
            Ok((claim.verifier.whole.id, claim.actor.id, path.clone()))
        };
        let plans = paths.iter().map(load).collect::<Result<_, Error>>()?;
        Ok(Self { plans, origin, models: Mutex::default() })
    }

    fn model(&self, dossier: EvidenceId) -> Result<Models, Error> {
        let mut models = self.models.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(model) = models.get(&dossier) {
            return Ok(model.clone());
        }
        let model = crate::running::qualified_models(&self.origin.snapshot()?, dossier)?;
        Ok(models.entry(dossier).or_insert(model).clone())
    }

    /// A plan is read again for each use, so that an edited prompt or program shows at once.
    fn current(&self, verifier: &Reliance, actor: &Name) -> Result<Plan, String> {
        let plans = self.of(verifier, actor).map(load_for_gate).collect::<Result<Vec<_>, _>>();
        let mut plans = plans.map_err(|cause| cause.to_string())?.into_iter();
        let plan = plans.find(|plan| plan.claim.verifier.version == verifier.version);
        plan.ok_or_else(|| {
            let version = &verifier.version;
            format!("no plan is for version {version}; revoke it, or name the tool's `verifier`")
        })
    }

    fn of<'a>(&'a self, verifier: &'a Reliance, actor: &'a Name) -> impl Iterator<Item = &'a Path> {
        let matching =
            self.plans.iter().filter(move |(id, own, _)| *id == verifier.id && own == actor);
        matching.map(|(.., path)| path.as_path())
    }
}

impl Verifiers for Plans {
    fn reaches(&self, verifier: &Reliance, actor: &Name) -> bool {
        self.of(verifier, actor).next().is_some()
    }

    fn fingerprints(&self, verifier: &Reliance, actor: &Name) -> Option<(Digest, Option<Digest>)> {
        let Plan { claim, .. } = self.current(verifier, actor).ok()?;
        Some((claim.verifier.fingerprint(), Some(claim.actor.fingerprint())))
    }

    fn ask(&self, verifier: &Reliance, request: &Request, shown: &Shown) -> Result<Asked, String> {
        let Plan { claim, verifier_adapter, .. } = self.current(verifier, &request.actor)?;
        let adapter = verifier_adapter.ok_or("its plan has no adapter")?;
        let action = request.digest();
        let model = self.model(verifier.dossier).map_err(|cause| cause.to_string())?;
        let members = &claim.verifier.members;
        let said =
            match adapter.expecting(model).judge(&action.hex(), &shown.input, &shown.attributes) {
                // A stack or a scorecard has a person behind it, so a member's failed call goes to them.
                Err(why) if !members.is_empty() => {
                    Judgment { verdict: "abstain".to_owned(), score: None, reason: Some(why) }
                }
                said => said?,
            };
        let verdict: VerifierVerdict =
            serde_json::from_value(said.verdict.into()).map_err(|cause| cause.to_string())?;
        // A stack passes only when every member has.
        let passed = members
            .iter()
            .filter(|_| verdict == VerifierVerdict::Pass && !claim.verifier.is_scorecard());
        let members = passed.map(|member| (member.id.clone(), verdict)).collect();
        Ok(Asked {
            verdict: Verdict { members, ..verdict_of(&claim.verifier, request, verdict) },
            actor_fingerprint: Some(claim.actor.fingerprint()),
            reason: said.reason,
            score: said.score,
        })
    }
}

pub(super) fn verdict_of(
    verifier: &laas_evidence::Verifier,
    request: &Request,
    verdict: VerifierVerdict,
) -> Verdict {
    Verdict {
        action: request.digest(),
        verifier: verifier.whole.id.clone(),
        version: verifier.version.clone(),
        fingerprint: verifier.fingerprint(),
        verdict,
        members: BTreeMap::new(),
        terms: None,
    }
}
