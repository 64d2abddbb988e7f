//! Which evidence counts for a claim, and whether the claim is supported.

use std::borrow::Cow;
use std::collections::BTreeSet;

use laas_evidence::{Digest, Independence, Name, Role};
use laas_policy::Tier;
use laas_registry::Standing;

use super::edition::Edition;
use super::gate_view::GateView;
use super::grant::ProposedUse;
use super::knowledge::StoredRecord;
use super::rules::{Case, Claim, ClaimSubject, Qualified, Source};
use super::spelling::may_be_same;
use super::{Code, Evidence, Facts, Finding, Policy, Scalar, TestResult};

/// One case, as it is examined for one action or by itself.
pub(crate) struct CaseExaminer<'a> {
    pub moment: GateView<'a>,
    pub case: &'a Case,
    pub pins: &'a Facts,
    pub tier: Tier,
    pub component: &'a Name,
    pub budget_remaining: Option<Scalar>,
    /// The action, unless the case is examined by itself.
    pub occasion: Option<ProposedUse<'a>>,
}

/// How one claim stands.
#[derive(Default)]
pub(crate) struct Support<'a> {
    /// The current digest of its subject.
    pub subject: Option<&'a Scalar>,
    pub passes: Vec<&'a StoredRecord<Evidence>>,
    pub failures: Vec<&'a StoredRecord<Evidence>>,
    /// Failures that no longer stand, since a dependency has changed. Nobody has answered for them.
    pub outdated_failures: Vec<&'a StoredRecord<Evidence>>,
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
    items: &[&StoredRecord<Evidence>],
) -> impl Iterator<Item = &'a Name> {
    let covered =
        |property: &Name| items.iter().any(|item| item.record.properties.contains(property));
    claim.properties.iter().filter(move |property| !covered(property))
}

/// The defeaters of a claim that hold, or lack a fact.
pub(crate) fn defeats<'a>(
    claim: &Claim,
    pins: &Facts,
    edition: Edition,
    fact: impl Fn(&str) -> Option<&'a Scalar>,
) -> Vec<Finding> {
    let doubts = claim.defeaters.iter().filter_map(|defeater| {
        let (name, value) = (&defeater.fact, fact(&defeater.fact));
        let (code, message) = match (defeater.holds(value, pins, edition), value) {
            (Some(false), _) => return None,
            (Some(true), Some(value)) => (Code::Defeated, format!("`{name}` is {value}")),
            (None, Some(_)) => (Code::Unknown, format!("`{name}` is not of the defeater's type")),
            (_, None) => (Code::Unknown, format!("`{name}` has no current value")),
        };
        Some(code.on(&claim.id).because(message))
    });
    doubts.collect()
}

impl<'a> CaseExaminer<'a> {
    pub fn value(&self, fact: &str) -> Option<&Scalar> {
        match fact {
            Case::BUDGET_FACT => self.budget_remaining.as_ref(),
            _ => self.moment.fact(fact).map(|fact| &fact.record),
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
        let doubts = defeats(claim, self.pins, self.moment.edition, |fact| self.value(fact));
        let mut support = Support { doubts, ..Support::default() };
        if let Some(qualified) = &claim.qualified {
            let doubts = self.qualification(claim, qualified).into_iter();
            support
                .doubts
                .extend(doubts.map(|doubt| Finding { target: claim.id.to_string(), ..doubt }));
        }
        let Some(subject) = &claim.subject else { return support };
        let fact = self.resolved(&subject.fact);
        let Some(current) = self.moment.fact(&fact) else {
            let message = format!("`{fact}` has no current value");
            support.doubts.push(Code::Unknown.on(&claim.id).because(message));
            return support;
        };
        support.subject = Some(&current.record);
        grounds.extend(current.revision.to_le_bytes());

        let stored = self.moment.knowledge.evidence.get(&*self.resolved(&subject.reference));
        let stored = stored.map_or(&[][..], Vec::as_slice);
        let relevant =
            |item: &&StoredRecord<Evidence>| !item.record.properties.is_disjoint(&claim.properties);
        let own = Vec::from_iter(stored.iter().filter(relevant));
        let orphans = self.orphaned_failures(&current.record, claim);
        for item in
            own.iter().copied().chain(orphans.filter(|item| own.iter().all(|o| o.id != item.id)))
        {
            let bound = self.bind(item, subject, &current.record);
            if item.record.result.is_failure() {
                // A failure is about its subject, whatever has become of the rules.
                let stands = self.moment.is_strict()
                    && self.is_authentic(item)
                    && may_be_same(
                        &current.record.to_string(),
                        item.record.subject.digest.as_str(),
                    );
                match bound {
                    Err(code) if !stands => support.rejected.push(code),
                    _ if self.is_withdrawn(item.id) => {}
                    _ if self.has_changed(item) => support.outdated_failures.push(item),
                    _ => support.failures.push(item),
                }
            } else if !self.moment.knowledge.is_revoked(item.id) {
                let current = bound.and_then(|source| self.is_current(item, source, claim));
                match current.map(|()| item.record.result == TestResult::Pass) {
                    Ok(false) => {}
                    Ok(true) => match self.is_last_word(item, stored, claim) {
                        Ok(()) => support.passes.push(item),
                        Err(code) => support.rejected.push(code),
                    },
                    Err(code) => support.rejected.push(code),
                }
            }
        }
        for item in support.passes.iter().chain(&support.failures) {
            grounds.extend(item.id.bytes());
            let facts =
                item.record.deps.keys().filter_map(|dep| self.moment.knowledge.facts.get(dep));
            grounds.extend(facts.flat_map(|fact| fact.revision.to_le_bytes()));
        }
        support
    }

    /// Whether an item is authentic, within its source's reach, and about this subject and policy.
    fn bind(
        &self,
        item: &StoredRecord<Evidence>,
        subject: &ClaimSubject,
        digest: &Scalar,
    ) -> Result<&'a Source, Code> {
        let evidence = &item.record;
        let source = self.moment.policy.source_of(evidence, item.signer)?;
        if evidence.subject.kind != subject.kind || !digest.reads(evidence.subject.digest.as_str())
        {
            return Err(Code::SubjectMismatch);
        }
        let policy = self.moment.policy;
        let same_policy = evidence.policy_digest == policy.digest()
            && (!self.moment.is_strict() || policy.has_stood_since(item));
        same_policy.then_some(source).ok_or(Code::PolicyMismatch)
    }

    /// The failures of this digest that no claim reads any more, since a new name for a subject or
    /// a property clears nothing. Nobody can tell what a property has become, so it is every claim's.
    fn orphaned_failures(
        &self,
        digest: &Scalar,
        claim: &Claim,
    ) -> impl Iterator<Item = &'a StoredRecord<Evidence>> {
        let GateView { policy, knowledge, .. } = self.moment;
        let failed = knowledge.failed.iter().filter(|_| self.moment.is_strict());
        let subjects = failed.filter(|(of, _)| may_be_same(of, &digest.to_string()));
        let subjects = BTreeSet::from_iter(subjects.flat_map(|(_, subjects)| subjects));
        let items = subjects.into_iter().filter_map(|name| knowledge.evidence.get(name));
        items.flatten().filter(move |item| {
            let (Evidence { properties, result, .. }, name) =
                (&item.record, &item.record.subject.reference);
            let unnamed = || {
                !policy.rules.claims().any(|c| c.subject.as_ref().is_some_and(|s| s.names(name)))
            };
            result.is_failure()
                && (properties.iter().any(|property| policy.has_dropped(name, property))
                    || (!properties.is_disjoint(&claim.properties) && unnamed()))
        })
    }

    fn is_authentic(&self, item: &StoredRecord<Evidence>) -> bool {
        item.was_authentic() || self.moment.policy.source_of(&item.record, item.signer).is_ok()
    }

    /// A file is as old as its first submission, and counts until a later run does not pass.
    fn is_last_word(
        &self,
        pass: &StoredRecord<Evidence>,
        stored: &[StoredRecord<Evidence>],
        claim: &Claim,
    ) -> Result<(), Code> {
        if !self.moment.is_strict() {
            return Ok(());
        }
        let first = self.moment.first_submission(&pass.record).unwrap_or(pass);
        self.moment.redating(first, &pass.record).map_or(Ok(()), |found| Err(found.0))?;
        if self.is_stale(first, claim) {
            return Err(Code::Stale);
        }
        let displaces = |run: &StoredRecord<Evidence>| {
            let (theirs, ours) = (&run.record, &pass.record);
            // A failure that stands outweighs the pass instead, so that it can be conceded.
            let unanswered = match theirs.result {
                TestResult::Pass => false,
                TestResult::Indeterminate => true,
                _ => self.has_changed(run) && !self.is_withdrawn(run.id),
            };
            let mut shared = theirs.properties.intersection(&ours.properties);
            unanswered
                && (run.revision > first.revision || run.issued > first.issued)
                && may_be_same(theirs.subject.digest.as_str(), ours.subject.digest.as_str())
                && shared.any(|property| claim.properties.contains(property))
                && !differ(&theirs.deps, &ours.deps)
                && self.is_authentic(run)
        };
        if stored.iter().any(displaces) { Err(Code::Displaced) } else { Ok(()) }
    }

    fn is_stale(&self, item: &StoredRecord<Evidence>, claim: &Claim) -> bool {
        !self.moment.is_live(item)
            || claim.max_age.is_some_and(|age| age.after(item.issued) <= self.moment.now)
    }

    fn has_changed(&self, item: &StoredRecord<Evidence>) -> bool {
        let differs = |now: &Scalar, then| match item.record.result {
            // A slip in its spelling must not lose a failure.
            TestResult::Fail | TestResult::Error if self.moment.is_strict() => {
                now.differs_from(then)
            }
            _ => now.same(then) == Some(false),
        };
        let mut deps = item.record.deps.iter();
        deps.any(|(fact, then)| self.value(fact).is_some_and(|now| differs(now, then)))
    }

    /// Whether an item is independent enough and its state is UNCHANGED.
    fn is_current(
        &self,
        item: &StoredRecord<Evidence>,
        source: &Source,
        claim: &Claim,
    ) -> Result<(), Code> {
        let Evidence { deps, independence, .. } = &item.record;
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
        let faults = [
            (*independence < floor, Code::IndependenceLow),
            (!observed && self.has_changed(item), Code::RevalidationRequired),
            (self.is_stale(item, claim), Code::Stale),
            (
                !observed || !source.required_deps.iter().all(|dep| deps.contains_key(dep)),
                Code::Unknown,
            ),
        ];
        faults.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, code)| Err(code))
    }

    fn is_withdrawn(&self, failure: Digest) -> bool {
        let by = self.moment.knowledge.revoked.get(&failure);
        by.into_iter().flatten().any(|key| self.moment.policy.may_withdraw(*key))
    }

    fn is_outside(&self, scope: &laas_registry::Scope) -> bool {
        let action = self.occasion.filter(|_| self.moment.is_strict()).map(|asked| asked.action);
        action.is_some_and(|action| !scope.covers(&action.attributes))
    }

    /// Why the action is not about the thing that a claim's evidence is about.
    pub fn other_subject(&self, claim: &Claim) -> Option<Finding> {
        let (subject, action) = (claim.subject.as_ref()?, self.occasion?.action);
        let (pointer, fact) = (subject.argument.as_ref()?, self.resolved(&subject.fact));
        let named = action.subjects.get(pointer);
        let matches = named.zip(self.moment.fact(&fact)).is_some_and(|(n, f)| f.record.reads(n));
        let message = format!("the argument `{pointer}` is not the current `{fact}`");
        (!matches).then(|| Code::SubjectMismatch.on(&claim.id).because(message))
    }

    /// Our own evidence is admitted by the registry's rules, and its standing is said in codes.
    fn qualification(&self, claim: &Claim, wanted: &Qualified) -> Vec<Finding> {
        let (GateView { policy, now, .. }, pin) = (self.moment, &wanted.verifier);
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
            Ok(held) if self.is_outside(held.scope()) => {
                fault(Code::PropertyMissing, "is not qualified for this action's attributes")
            }
            Ok(held) => self.moment.doubts_about(known, held),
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

/// Whether two runs are shown to have been made under other conditions.
fn differ(ours: &Facts, theirs: &Facts) -> bool {
    ours.iter().any(|(name, value)| theirs.get(name).is_some_and(|v| v.differs_from(value)))
}

impl<'a> GateView<'a> {
    /// The first item that was read from the same file, for any of the same properties.
    pub fn first_submission(&self, evidence: &Evidence) -> Option<&'a StoredRecord<Evidence>> {
        self.knowledge.evidence.get(&evidence.subject.reference)?.iter().find(|item| {
            let counted = || match &item.intake {
                Some(intake) => intake.authentic,
                None => self.policy.source_of(&item.record, item.signer).is_ok(),
            };
            item.record.payload_digest == evidence.payload_digest
                && !item.record.properties.is_disjoint(&evidence.properties)
                && counted()
        })
    }

    /// How handing a file in again claims more for it than was claimed at first.
    pub fn redating(
        &self,
        first: &StoredRecord<Evidence>,
        again: &Evidence,
    ) -> Option<(Code, &'static str)> {
        let then = &first.record;
        let moved = |(name, value): (&String, &Scalar)| {
            self.fact(name).is_some_and(|now| now.record.same(value) == Some(false))
        };
        let faults = [
            (then.subject != again.subject, Code::SubjectMismatch, "for another subject"),
            (
                differ(&then.deps, &again.deps) || then.deps.iter().any(moved),
                Code::RevalidationRequired,
                "under other conditions",
            ),
            (self.knowledge.is_revoked(first.id), Code::Stale, "and revoked"),
            (!self.is_live(first), Code::Stale, "and no longer counts"),
        ];
        faults.into_iter().find_map(|(applies, code, how)| applies.then_some((code, how)))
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
