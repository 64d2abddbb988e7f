//! Which gaps an exception covers.

use laas_evidence::{Digest, Role};

use super::admission::{CaseExaminer, Support, uncovered};
use super::gate_view::GateView;
use super::grant::{Grant, GrantMismatch, ProposedUse};
use super::knowledge::StoredRecord;
use super::rules::{Case, Claim};
use super::{Code, Exception, ExceptionKind as Kind, Finding, Scalar};

impl GateView<'_> {
    /// Why an exception does not cover an action or, with none given, any action.
    pub fn exception_lapse(
        &self,
        held: &StoredRecord<Exception>,
        case: &Case,
        occasion: Option<ProposedUse>,
    ) -> Option<GrantMismatch> {
        let exception = &held.record;
        let grantor = self.policy.holder(held.signer, Role::Approver).filter(|holder| {
            self.policy.reviews(holder, case.exceptions_by.as_ref())
                && (case.exceptions_by.is_some() || holder.name == case.owner.as_str())
        });
        let mut grant =
            Grant { max_uses: exception.uses(), ..self.grant(held, exception.terms.as_ref()) };
        grant.terms.max_ct.get_or_insert_with(|| self.policy.tier_of(case));
        let unbound = self.is_strict() && exception.task.is_some() && grant.terms.action.is_none();
        let faults = [
            (grantor.is_none(), "its signer may not grant it"),
            (exception.policy_digest != self.policy.digest(), "it was signed under other rules"),
            (unbound, "its task is closed, or has been used for more than one action"),
        ];
        let fault = faults.into_iter().find_map(|(applies, why)| applies.then_some(why));
        fault.map(GrantMismatch::Binding).or_else(|| self.lapses(&grant, occasion).first().copied())
    }
}

/// Why an exception of this kind could never cover its target.
pub(crate) fn misfit(exception: &Exception, case: &Case) -> Option<Code> {
    let fits = match (case.claim(exception.target.as_str()), exception.kind) {
        (None, kind) if case.risks.contains_key(&exception.target) => {
            kind == Kind::ResidualRiskAcceptance
        }
        // Identity, binding, integrity, obligations, rungs and approvals are not claims.
        (None, _) => return Some(Code::NonWaivable),
        (Some(claim), _) if !claim.waivable => return Some(Code::NonWaivable),
        (Some(_), Kind::Waiver) => true,
        (Some(_), Kind::Concession) => exception.failure.is_some(),
        (Some(claim), Kind::Dispensation) => claim.due.is_some(),
        (Some(_), Kind::ResidualRiskAcceptance | Kind::Defer) => false,
    };
    (!fits).then_some(Code::ExceptionInvalid)
}

impl<'a> CaseExaminer<'a> {
    fn exceptions(&self) -> impl Iterator<Item = &'a StoredRecord<Exception>> + use<'a> {
        let knowledge = self.moment.knowledge;
        let granted = knowledge.exceptions.get(&self.case.id).into_iter().flatten();
        granted.filter(|held| !knowledge.is_revoked(held.id))
    }

    /// The exceptions on a target that hold for this action and subject. The rest are explained.
    fn valid(
        &self,
        target: &str,
        subject: Result<Option<&Scalar>, ()>,
        notes: &mut Vec<Finding>,
    ) -> Vec<&'a StoredRecord<Exception>> {
        let on_target = self.exceptions().filter(|held| held.record.target.as_str() == target);
        let valid = on_target.filter(|held| {
            let same_subject = match (subject, &held.record.subject) {
                (Ok(Some(current)), Some(named)) => current.reads(named),
                (subject, named) => subject == Ok(None) && named.is_none(),
            };
            let task = self.occasion.map(|occasion| occasion.task);
            let lapse = match &held.record.task {
                _ if !same_subject => Some("it is for another subject"),
                Some(named) if Some(named.as_str()) != task => Some("it is for another task"),
                _ => self
                    .moment
                    .exception_lapse(held, self.case, self.occasion)
                    .map(GrantMismatch::reason),
            };
            let fault = misfit(&held.record, self.case).map(|code| code.on(target));
            let fault = fault.or(lapse.map(|why| Code::ExceptionInvalid.on(target).because(why)));
            let holds = fault.is_none();
            notes.extend(fault);
            holds
        });
        valid.collect()
    }

    /// Marks an unsupported claim's findings as covered, if all of them are. Gives the exceptions
    /// that it takes.
    pub fn cover_claim(
        &self,
        claim: &Claim,
        support: &Support,
        gaps: &mut Vec<Finding>,
    ) -> Vec<Digest> {
        // No exception is bound to a subject that is not known.
        let subject =
            if claim.subject.is_some() { support.subject.map(Some).ok_or(()) } else { Ok(None) };
        let mut notes = Vec::new();
        let valid = self.valid(claim.id.as_str(), subject, &mut notes);
        let of_kind = |kind| valid.iter().find(|held| held.record.kind == kind).map(|held| held.id);
        let conceded = |failure: Digest| {
            let names = |held: &&&StoredRecord<Exception>| {
                held.record.kind == Kind::Concession && held.record.failure == Some(failure)
            };
            valid.iter().find(names).map(|held| held.id)
        };
        let concessions: Option<Vec<_>> =
            support.failures.iter().map(|item| conceded(item.id)).collect();
        let doubted = |gap: &Finding| support.doubts.contains(gap);
        let partial = concessions.filter(|_| !gaps.iter().any(doubted)).and_then(|mut needed| {
            let examined = [support.passes.as_slice(), &support.failures].concat();
            if claim.is_due(self.moment.now) && uncovered(claim, &examined).next().is_some() {
                needed.insert(0, of_kind(Kind::Dispensation)?);
            }
            Some(needed)
        });
        // Its signer has answered for no bad news that came after it.
        let waived = |waiver: &&StoredRecord<Exception>| {
            let is_later = |revision, at| {
                self.moment.is_strict() && (revision > waiver.revision || at > waiver.issued)
            };
            // A claim is latched only once, so a second defeat shows only in its facts.
            let knowledge = self.moment.knowledge;
            let verifier = claim.qualified.iter().filter_map(|q| q.verifier.rsplit_once('@'));
            let watched = claim.defeaters.iter().map(|defeater| defeater.fact.clone());
            let mut watched = watched.chain(verifier.map(|(id, _)| super::alarm_fact(id)));
            let moved = self.moment.is_strict()
                && watched.any(|name| {
                    knowledge.facts.get(&name).is_some_and(|fact| fact.revision > waiver.revision)
                });
            let mut demotions = knowledge.demotions_of(&self.case.id).iter();
            if demotions.any(|(d, since)| d.claim == claim.id && (moved || is_later(*since, d.at)))
                || support.outdated_failures.iter().any(|item| is_later(item.revision, item.issued))
            {
                return None;
            }
            let later = support.failures.iter().filter(|item| is_later(item.revision, item.issued));
            [Some(waiver.id)].into_iter().chain(later.map(|item| conceded(item.id))).collect()
        };
        let mut waivers = valid.iter().filter(|held| held.record.kind == Kind::Waiver);
        let cover = waivers.find_map(waived).or(partial).unwrap_or_default();
        match cover.first() {
            Some(id) => {
                gaps.iter_mut().for_each(|gap| (gap.calls_for, gap.covered_by) = (None, Some(*id)))
            }
            None if valid.is_empty() => gaps.append(&mut notes),
            None => gaps
                .push(Code::ExceptionInvalid.on(&claim.id).because("its exceptions leave a gap")),
        }
        cover
    }

    /// Finds each open risk, and explains exceptions on what admits none. Gives the acceptances
    /// that it takes.
    pub fn cover_risks(&self, findings: &mut Vec<Finding>) -> Vec<Digest> {
        let mut cover = Vec::new();
        for risk in self.case.risks.keys() {
            let (mut notes, open) = (Vec::new(), Code::RiskOpen.on(risk));
            match self.valid(risk.as_str(), Ok(None), &mut notes).first() {
                Some(held) => {
                    cover.push(held.id);
                    findings.push(Finding { covered_by: Some(held.id), ..open.only_explaining() })
                }
                None => findings.extend(notes.into_iter().chain([open])),
            }
        }
        let astray = self.exceptions().filter(|held| held.holds_at(self.moment.now));
        let targets = astray.map(|held| &held.record.target);
        let targets = targets
            .filter(|t| self.case.claim(t.as_str()).is_none() && !self.case.risks.contains_key(*t));
        findings.extend(targets.map(|target| Code::NonWaivable.on(target)));
        cover
    }
}
