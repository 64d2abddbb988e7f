//! Which evidence counts for a claim, and whether the claim is supported.

use std::borrow::Cow;

use jiff::Timestamp;
use laas_evidence::{Digest, Independence, Name, Role};
use laas_policy::Tier;
use laas_registry::{Qualification, Standing};

use super::knowledge::Held;
use super::rules::{Case, Claim, ClaimSubject, Qualified, Source};
use super::{
    Code, Evidence, Facts, Finding, Knowledge, Policy, Scalar, TestResult, alarm_fact,
    dependency_facts,
};

/// What is known at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    pub policy: &'a Policy,
    pub knowledge: &'a Knowledge,
    pub now: Timestamp,
}

impl<'a> Scene<'a> {
    /// A fact that is current, from an observer who still is one.
    pub fn fact(&self, name: &str) -> Option<&'a Held<Scalar>> {
        let observed =
            |fact: &&Held<Scalar>| self.policy.holder(fact.signer, Role::Observer).is_some();
        self.knowledge.facts.get(name).filter(|fact| fact.holds_at(self.now)).filter(observed)
    }

    /// What live facts say against a qualification. A bad fact stands even once it has expired.
    pub fn doubts_about(&self, known: &Qualification) -> Vec<Finding> {
        let facts = &self.knowledge.facts;
        if facts.is_empty() {
            return Vec::new();
        }
        // A compromised key may have stated a good value over a bad one.
        let suspect = |fact: &Held<Scalar>| self.policy.is_compromised(fact.signer);
        let verifier = &known.verifier.whole.id;
        let changed =
            dependency_facts(&known.verifier, &known.actor).filter(|(name, qualified)| {
                facts.get(name).is_some_and(|fact| suspect(fact) || !fact.record.reads(qualified))
            });
        let changed = changed.map(|(name, _)| {
            Code::RevalidationRequired
                .on(verifier)
                .because(format!("`{name}` is not what was qualified"))
        });
        let alarm = facts
            .get(&alarm_fact(verifier.as_str()))
            .filter(|f| suspect(f) || f.record != Scalar::Bool(false));
        let alarm = alarm.map(|_| {
            Code::Defeated.on(verifier).because("the verifier's drift alarm has gone off")
        });
        changed.chain(alarm).collect()
    }
}

/// One case, as it is examined for one action or by itself.
pub(crate) struct Hearing<'a> {
    pub scene: Scene<'a>,
    pub case: &'a Case,
    pub pins: &'a Facts,
    pub tier: Tier,
    pub component: &'a Name,
    pub budget_remaining: Option<Scalar>,
}

/// How one claim stands.
#[derive(Default)]
pub(crate) struct Support<'a> {
    /// The current digest of its subject.
    pub subject: Option<&'a Scalar>,
    pub passes: Vec<&'a Held<Evidence>>,
    pub failures: Vec<&'a Held<Evidence>>,
    /// The first fault of each item that does not count.
    rejected: Vec<Code>,
    /// Defeaters that hold or cannot be tested, and qualifications that do not stand.
    pub doubts: Vec<Finding>,
}

impl Support<'_> {
    /// Why the claim is unsupported. With none, it is supported.
    pub fn findings(&self, claim: &Claim) -> Vec<Finding> {
        let mut findings = self.doubts.clone();
        findings.extend(self.failures.iter().map(|failure| {
            Code::Contradicted
                .on(&claim.id)
                .because(format!("failure {} stands against the claim", failure.id))
        }));
        let missing = uncovered(claim, &self.passes).map(|property| {
            Code::PropertyMissing
                .on(&claim.id)
                .because(format!("no admitted pass covers `{property}`"))
        });
        let before = findings.len();
        findings.extend(missing);
        if findings.len() > before {
            findings.extend(self.rejected.iter().map(|code| code.on(&claim.id)));
        }
        findings
    }
}

/// The properties of a claim that none of these items has.
pub(crate) fn uncovered<'a>(
    claim: &'a Claim,
    items: &[&Held<Evidence>],
) -> impl Iterator<Item = &'a Name> {
    let covered =
        |property: &Name| items.iter().any(|item| item.record.properties.contains(property));
    claim.properties.iter().filter(move |property| !covered(property))
}

/// The defeaters of a claim that hold, or lack a fact.
pub(crate) fn defeats<'a>(
    claim: &Claim,
    pins: &Facts,
    fact: impl Fn(&str) -> Option<&'a Scalar>,
) -> Vec<Finding> {
    let doubts = claim.defeaters.iter().filter_map(|defeater| {
        let (name, value) = (&defeater.fact, fact(&defeater.fact));
        let (code, message) = match (defeater.holds(value, pins), value) {
            (Some(false), _) => return None,
            (Some(true), Some(value)) => (Code::Defeated, format!("`{name}` is {value}")),
            (None, Some(_)) => (Code::Unknown, format!("`{name}` is not of the defeater's type")),
            (_, None) => (Code::Unknown, format!("`{name}` has no current value")),
        };
        Some(code.on(&claim.id).because(message))
    });
    doubts.collect()
}

impl<'a> Hearing<'a> {
    pub fn value(&self, fact: &str) -> Option<&Scalar> {
        match fact {
            Case::BUDGET_FACT => self.budget_remaining.as_ref(),
            _ => self.scene.fact(fact).map(|fact| &fact.record),
        }
    }

    fn resolved<'t>(&self, text: &'t str) -> Cow<'t, str> {
        match text.contains('{') {
            true => text.replace(Case::COMPONENT, self.component.as_str()).into(),
            false => text.into(),
        }
    }

    /// Examines a claim, and adds what it rests on to `grounds`.
    pub fn examine(&self, claim: &Claim, grounds: &mut Vec<u8>) -> Support<'a> {
        let doubts = defeats(claim, self.pins, |fact| self.value(fact));
        let mut support = Support { doubts, ..Support::default() };
        if let Some(qualified) = &claim.qualified {
            let doubts = self.qualification(claim, qualified).into_iter();
            support
                .doubts
                .extend(doubts.map(|doubt| Finding { target: claim.id.to_string(), ..doubt }));
        }
        let Some(subject) = &claim.subject else { return support };
        let fact = self.resolved(&subject.fact);
        let Some(current) = self.scene.fact(&fact) else {
            let message = format!("`{fact}` has no current value");
            support.doubts.push(Code::Unknown.on(&claim.id).because(message));
            return support;
        };
        support.subject = Some(&current.record);
        grounds.extend(current.revision.to_le_bytes());

        let stored = self.scene.knowledge.evidence.get(&*self.resolved(&subject.reference));
        let relevant =
            |item: &&Held<Evidence>| !item.record.properties.is_disjoint(&claim.properties);
        for item in stored.into_iter().flatten().filter(relevant) {
            let bound = self.bind(item, subject, &current.record);
            if item.record.result.is_failure() {
                match bound {
                    Ok(_) if self.is_withdrawn(item.id) || self.has_changed(item) => {}
                    Ok(_) => support.failures.push(item),
                    Err(code) => support.rejected.push(code),
                }
            } else if !self.scene.knowledge.is_revoked(item.id) {
                match bound.and_then(|source| self.is_current(item, source, claim)) {
                    Ok(()) if item.record.result == TestResult::Pass => support.passes.push(item),
                    Ok(()) => {}
                    Err(code) => support.rejected.push(code),
                }
            }
        }
        for item in support.passes.iter().chain(&support.failures) {
            grounds.extend(item.id.bytes());
            let facts =
                item.record.deps.keys().filter_map(|dep| self.scene.knowledge.facts.get(dep));
            grounds.extend(facts.flat_map(|fact| fact.revision.to_le_bytes()));
        }
        support
    }

    /// Whether an item is authentic, within its source's reach, and about this subject and policy.
    fn bind(
        &self,
        item: &Held<Evidence>,
        subject: &ClaimSubject,
        digest: &Scalar,
    ) -> Result<&'a Source, Code> {
        let evidence = &item.record;
        let source = self.scene.policy.source_of(evidence, item.signer)?;
        if evidence.subject.kind != subject.kind || !digest.reads(evidence.subject.digest.as_str())
        {
            return Err(Code::SubjectMismatch);
        }
        (evidence.policy_digest == self.scene.policy.digest())
            .then_some(source)
            .ok_or(Code::PolicyMismatch)
    }

    fn has_changed(&self, item: &Held<Evidence>) -> bool {
        let differs =
            |(fact, then): (&String, &Scalar)| self.value(fact)?.same(then).map(|same| !same);
        item.record.deps.iter().filter_map(differs).any(|differs| differs)
    }

    /// Whether an item is independent enough and its state is UNCHANGED.
    fn is_current(
        &self,
        item: &Held<Evidence>,
        source: &Source,
        claim: &Claim,
    ) -> Result<(), Code> {
        let (Evidence { deps, independence, .. }, now) = (&item.record, self.scene.now);
        let floor = claim.independence_floor.unwrap_or(match self.tier.number() {
            0 | 1 => Independence::I0,
            2 | 3 => Independence::I2,
            _ => Independence::I3,
        });
        let unchanged = |(fact, then): (&String, &Scalar)| {
            self.value(fact).and_then(|now| now.same(then)) == Some(true)
        };
        // Every declared dependency must be observed, or dropping a fact would hide a change.
        let observed = deps.iter().all(unchanged);
        let too_old = claim.max_age.is_some_and(|age| age.after(item.issued) <= now);
        let faults = [
            (*independence < floor, Code::IndependenceLow),
            (!observed && self.has_changed(item), Code::RevalidationRequired),
            (!item.holds_at(now) || too_old, Code::Stale),
            (
                !observed || !source.required_deps.iter().all(|dep| deps.contains_key(dep)),
                Code::Unknown,
            ),
        ];
        faults.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, code)| Err(code))
    }

    fn is_withdrawn(&self, failure: Digest) -> bool {
        let by = self.scene.knowledge.revoked.get(&failure);
        by.into_iter().flatten().any(|key| self.scene.policy.may_withdraw(*key))
    }

    /// Our own evidence is admitted by the registry's rules, and its standing is said in codes.
    fn qualification(&self, claim: &Claim, wanted: &Qualified) -> Vec<Finding> {
        let (Scene { policy, now, .. }, pin) = (self.scene, &wanted.verifier);
        let mut known =
            policy.registry.put_forward(self.case.actor.as_str(), wanted.claim_class.as_str());
        let fault = |code: Code, why: &str| vec![code.on(pin).because(format!("`{pin}` {why}"))];
        let Some(known) = known.find(|known| known.verifier.pin() == *pin) else {
            return fault(Code::PropertyMissing, "has not been put forward");
        };
        match known.best(&policy.registry.criteria, now) {
            _ if known.bars().any(|(tier, _)| tier <= wanted.ct) => {
                fault(Code::Contradicted, "has a shown failure")
            }
            Ok(held) if held.ct_ceiling < wanted.ct => {
                fault(Code::PropertyMissing, "has a lower ceiling")
            }
            Ok(held)
                if claim.max_age.is_some_and(|age| age.after(held.judged.recorded_at) <= now) =>
            {
                fault(Code::Stale, "was qualified too long ago")
            }
            Ok(_) => self.scene.doubts_about(known),
            Err(Standing::Revoked) => fault(Code::Defeated, "has been revoked"),
            Err(Standing::Barred) => fault(Code::Contradicted, "has a shown failure"),
            Err(Standing::Refused) => fault(Code::PropertyMissing, "was refused"),
            Err(Standing::ActorChanged) => {
                fault(Code::RevalidationRequired, "was qualified for an earlier actor")
            }
            Err(Standing::PolicyChanged) => {
                fault(Code::PolicyMismatch, "was judged by other limits")
            }
            Err(_) => fault(Code::Stale, "is not qualified at this time"),
        }
    }
}

impl Policy {
    /// The source of an item that is authentic and claims no more than it can know.
    pub(crate) fn source_of(
        &self,
        evidence: &Evidence,
        signer: laas_evidence::PublicKey,
    ) -> Result<&Source, Code> {
        let source = self.rules.sources.get(&evidence.source).ok_or(Code::SourceUnknown)?;
        let holder = match evidence.result.is_failure() {
            true => self.once_held(signer, Role::Source),
            false => self.holder(signer, Role::Source),
        };
        let holder = holder.filter(|holder| source.keys.contains(holder.name.as_str()));
        let holder = holder.ok_or(Code::Unauthenticated)?;
        let ceiling = holder.independence.unwrap_or(Independence::I0);
        let within = evidence.kind == source.kind
            && evidence.properties.is_subset(&source.may_establish)
            && evidence.independence <= ceiling
            && (evidence.independence <= Independence::I1 || !self.is_actor(holder));
        within.then_some(source).ok_or(Code::Overclaim)
    }

    pub(crate) fn may_withdraw(&self, key: laas_evidence::PublicKey) -> bool {
        let mut holders = self.current_keys().filter(|holder| holder.key == key);
        holders
            .any(|holder| holder.independence >= Some(Independence::I3) && !self.is_actor(holder))
    }
}
