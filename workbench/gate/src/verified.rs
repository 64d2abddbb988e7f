//! Replaces a record's claims about its verifier with what the registry says.

use std::borrow::Cow;
use std::collections::HashMap;

use jiff::Timestamp;
use laas_evidence::EvidenceId;
use laas_policy::{
    Assessment, Bundle, Criteria, Obligation, Record, Tier, Verifier, VerifierKind, evaluate,
    is_exempt, same_name,
};
use laas_registry::{Current, Ledger, Qualification, Standing};

type Fault = (Obligation, Cow<'static, str>);

/// A verified registry, arranged for deciding.
pub(crate) struct Registry {
    pub criteria: Criteria,
    /// By claim class and then verifier id. Superseded actor fingerprints are left out.
    qualifications: HashMap<String, HashMap<String, Vec<Qualification>>>,
    /// The deterministic ones again, by claim class.
    exact: HashMap<String, Vec<Qualification>>,
}

/// What the registry vouches for.
pub(crate) struct QualifiedVerifier<'a> {
    pub qualification: &'a Qualification,
    pub held: Current<'a>,
}

impl QualifiedVerifier<'_> {
    /// An exact check has no bound to give, and nor has a person where none is tolerated.
    pub fn bound(&self, bundle: &Bundle, tier: Tier) -> Option<f64> {
        let kind = self.qualification.verifier.whole.kind;
        let sampled = kind == VerifierKind::Deterministic || !is_exempt(bundle, kind, tier);
        self.held.grant.residual_error_bounds.get(&tier).copied().filter(|_| sampled)
    }

    fn cites(&self, references: &[Cow<str>]) -> bool {
        let attempt = &self.held.judged.attempt;
        let stored = |id: EvidenceId| id == attempt.dossier || attempt.evidence.contains(&id);
        references.iter().all(|reference| reference.parse().is_ok_and(stored))
    }
}

impl Registry {
    pub fn new(ledger: &Ledger, bundle: &Bundle) -> Self {
        let mut registry = Self {
            criteria: bundle.criteria(),
            qualifications: HashMap::new(),
            exact: HashMap::new(),
        };
        for known in ledger.qualifications().filter(|known| !known.superseded) {
            let (class, verifier) = (known.claim_class.to_string(), &known.verifier.whole);
            if verifier.kind == VerifierKind::Deterministic {
                registry.exact.entry(class.clone()).or_default().push(known.clone());
            }
            let of_class = registry.qualifications.entry(class).or_default();
            of_class.entry(verifier.id.to_string()).or_default().push(known.clone());
        }
        registry
    }

    /// Every verifier that has been put forward for this actor and kind of claim.
    pub fn put_forward<'a>(
        &'a self,
        actor: &'a str,
        claim_class: &str,
    ) -> impl Iterator<Item = &'a Qualification> + use<'a> {
        let of_class = self.qualifications.get(claim_class).into_iter().flat_map(HashMap::values);
        of_class.flatten().filter(move |known| known.actor.id.as_str() == actor)
    }

    pub fn assess(&self, bundle: &Bundle, mut record: Record, now: Timestamp) -> Assessment {
        let tier = record.effective_ct();
        let mut faults: Vec<Fault> = Vec::new();
        if record.bundle_version != bundle.id() {
            faults.push((
                Obligation::Enforcement,
                "the record names another bundle than the signed one".into(),
            ));
        }
        if record.approval.as_ref().is_some_and(|said| !said.approved && said.approver_id.is_some())
        {
            faults.push((
                Obligation::HumanApproval,
                "the person who was asked did not approve".into(),
            ));
        }
        let found = record.verifier.as_ref().map(|verifier| self.look_up(&record, verifier, now));
        if let Some((verifier, found)) = record.verifier.as_ref().zip(found.as_ref()) {
            faults.extend(self.faults(bundle, &record, verifier, found.as_ref(), now));
        }

        let vouched = found.and_then(Result::ok);
        let live = vouched.as_ref().filter(|_| !record.blocked);
        record.residual_error_bound = live.and_then(|vouched| vouched.bound(bundle, tier));
        if let Some(verifier) = &mut record.verifier {
            // Why a verifier is not qualified has been said above, and is not said twice.
            verifier.qualified = true;
            verifier.error_correlation =
                live.and_then(|vouched| vouched.held.grant.error_correlation);
            // One that the registry does not know gets the type that is owed least.
            verifier.kind =
                live.map_or(VerifierKind::Model, |v| v.qualification.verifier.whole.kind);
            if let Some(QualifiedVerifier { qualification, .. }) = live {
                verifier.lineage = qualification.verifier.whole.lineage.to_string().into();
                record.actor_lineage = qualification.actor.lineage.to_string().into();
            }
        }

        let mut assessment = evaluate(bundle, &record);
        for (obligation, reason) in faults.into_iter().filter(|_| !record.blocked) {
            assessment.fire(bundle, obligation, reason);
        }
        assessment
    }

    /// The current grant that covers the record's tier, or why there is none.
    pub fn look_up(
        &self,
        record: &Record,
        verifier: &Verifier,
        now: Timestamp,
    ) -> Result<QualifiedVerifier<'_>, String> {
        let (Some(class), Some(version)) = (&record.claim_class, &verifier.version) else {
            return Err(
                "relying on a verifier takes `action.claim_class` and `verifier.version`".into()
            );
        };
        let (id, actor, tier) = (&verifier.id, &record.actor_id, record.effective_ct());
        let known =
            self.qualifications.get(class.as_ref()).and_then(|of_class| of_class.get(id.as_ref()));
        let pinned = version.parse().ok();
        let matches = |q: &&Qualification| {
            Some(&q.verifier.version) == pinned.as_ref() && q.actor.id.as_str() == actor
        };
        let Some(qualification) = known.into_iter().flatten().find(matches) else {
            return Err(format!(
                "`{id}@{version}` has no qualification for `{actor}` and `{class}`"
            ));
        };

        let high_enough =
            || qualification.current(&self.criteria, now).filter(|held| held.ct_ceiling >= tier);
        let covering = high_enough().filter(|held| held.scope().covers(&record.attributes));
        // After a renewal, a record may still cite the earlier grant for as long as that holds.
        let cited = covering
            .map(|held| QualifiedVerifier { qualification, held })
            .max_by_key(|v| v.cites(&record.evidence_refs));
        cited.ok_or_else(|| match qualification.best(&self.criteria, now) {
            Ok(held) => match high_enough().last() {
                Some(held) => format!(
                    "`{id}@{version}` is qualified for {tier} only where {}, and \
                     `action.attributes` do not show that",
                    held.scope()
                ),
                None => format!("`{id}@{version}` is qualified only up to {}", held.ct_ceiling),
            },
            Err(Standing::Refused) => format!("the registry refused `{id}@{version}`"),
            Err(standing) => {
                format!("the qualification of `{id}@{version}` does not hold: {standing}")
            }
        })
    }

    /// What is wrong with a live action's reliance on this verifier.
    fn faults(
        &self,
        bundle: &Bundle,
        record: &Record,
        verifier: &Verifier,
        found: Result<&QualifiedVerifier, &String>,
        now: Timestamp,
    ) -> Vec<Fault> {
        use Obligation::{Independence, Qualification as Vq, Residual, Verification};
        let (tier, mut faults) = (record.effective_ct(), Vec::new());
        let mut check = |obligation, broken: bool, reason: &'static str| {
            faults.extend(broken.then_some((obligation, Cow::Borrowed(reason))));
        };
        check(Verification, record.passed_by().is_none(), "the verifier did not pass the action");
        let own_check = tier >= Tier::CT2 && same_name(&verifier.id, &record.actor_id);
        check(Independence, own_check, "the verifier is the actor");

        let vouched = match found {
            Ok(vouched) => vouched,
            Err(reason) => {
                let relied_on =
                    tier >= Tier::CT2.min(self.criteria.independence_floor) || verifier.qualified;
                faults.extend(relied_on.then(|| (Vq, reason.clone().into())));
                return faults;
            }
        };
        let Qualification { verifier: known, actor, claim_class, .. } = vouched.qualification;
        let bound = vouched.bound(bundle, tier);
        let understated =
            |claim: Option<f64>, fact: Option<f64>| claim.zip(fact).is_some_and(|(c, f)| c < f);
        check(Vq, verifier.kind != known.whole.kind, "the verifier's type is not the registry's");
        let other_lineage = known.whole.kind == VerifierKind::Model
            && !same_name(&verifier.lineage, known.whole.lineage.as_str());
        check(Vq, other_lineage, "the verifier's lineage is not the registry's");
        let other_actor = !same_name(&record.actor_lineage, actor.lineage.as_str());
        check(Vq, other_actor, "the verifier was qualified for an actor of another lineage");
        let correlation =
            understated(verifier.error_correlation, vouched.held.grant.error_correlation);
        check(Vq, correlation, "the record claims a lower correlation than the registry's bound");
        let residual = understated(record.residual_error_bound, bound);
        check(Vq, residual, "the record claims a lower escape rate than the registry's bound");
        let abstained = verifier.verdict == laas_policy::VerifierVerdict::Abstain;
        check(Vq, abstained && vouched.held.grant.is_exact(), "an exact verifier abstained");
        let reported = |id: &str| verifier.members.iter().any(|member| member.id == id);
        // A scorecard may pass what a member fails, and asks only some of them.
        let complete =
            known.is_scorecard() || known.members.iter().all(|member| reported(member.id.as_str()));
        check(
            Verification,
            !complete && record.passed_by().is_some(),
            "`verifier.members` lacks the verdict of a member of the stack",
        );

        check(
            Residual,
            !vouched.cites(&record.evidence_refs),
            "`evidence_refs` are not that qualification's",
        );
        let checks = self.exact.get(claim_class.as_str()).into_iter().flatten();
        let mut grants = checks.flat_map(|check| check.current(&self.criteria, now));
        let applies =
            |held: Current| held.grant.is_exact() && !held.scope().excludes(&record.attributes);
        let bypassed = bound.is_some() && grants.any(applies);
        check(Residual, bypassed, "a sampled bound is used where an exact verifier is qualified");
        faults
    }
}
