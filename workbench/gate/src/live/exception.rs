//! Which gaps an exception covers.

use laas_evidence::{Digest, Role};

use super::admission::{Hearing, Scene, Support, uncovered};
use super::knowledge::Held;
use super::rules::{Case, Claim};
use super::{Code, Exception, ExceptionKind as Kind, Finding, Scalar};

impl Scene<'_> {
    /// Whether an exception's time, policy and grantor are right.
    pub fn stands(&self, held: &Held<Exception>, case: &Case) -> bool {
        let grantor = self.policy.holder(held.signer, Role::Approver).filter(|holder| {
            self.policy.reviews(holder, case.exceptions_by.as_ref())
                && (case.exceptions_by.is_some() || holder.name == case.owner.as_str())
        });
        grantor.is_some()
            && held.holds_at(self.now)
            && held.record.policy_digest == self.policy.digest()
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

impl<'a> Hearing<'a> {
    fn exceptions(&self) -> impl Iterator<Item = &'a Held<Exception>> + use<'a> {
        let knowledge = self.scene.knowledge;
        let granted = knowledge.exceptions.get(&self.case.id).into_iter().flatten();
        granted.filter(|held| !knowledge.is_revoked(held.id))
    }

    /// The exceptions on a target that hold for this task and subject. The rest are explained.
    fn valid(
        &self,
        target: &str,
        task: &str,
        subject: Result<Option<&Scalar>, ()>,
        notes: &mut Vec<Finding>,
    ) -> Vec<&'a Held<Exception>> {
        let on_target = self.exceptions().filter(|held| held.record.target.as_str() == target);
        let valid = on_target.filter(|held| {
            let bound = match (subject, &held.record.subject) {
                (Ok(Some(current)), Some(named)) => current.reads(named),
                (subject, named) => subject == Ok(None) && named.is_none(),
            };
            let bound = bound && held.record.task.as_ref().is_none_or(|named| named == task);
            let invalid = !(bound && self.scene.stands(held, self.case));
            let fault =
                misfit(&held.record, self.case).or(invalid.then_some(Code::ExceptionInvalid));
            notes.extend(fault.map(|code| code.on(target)));
            fault.is_none()
        });
        valid.collect()
    }

    /// Marks an unsupported claim's findings as covered, if all of them are.
    pub fn cover_claim(
        &self,
        claim: &Claim,
        support: &Support,
        task: &str,
        gaps: &mut Vec<Finding>,
    ) {
        // No exception is bound to a subject that is not known.
        let subject =
            if claim.subject.is_some() { support.subject.map(Some).ok_or(()) } else { Ok(None) };
        let mut notes = Vec::new();
        let valid = self.valid(claim.id.as_str(), task, subject, &mut notes);
        let of_kind = |kind| valid.iter().find(|held| held.record.kind == kind).map(|held| held.id);
        let conceded = |failure: Digest| {
            let names = |held: &&&Held<Exception>| {
                held.record.kind == Kind::Concession && held.record.failure == Some(failure)
            };
            valid.iter().find(names).map(|held| held.id)
        };
        let concessions: Option<Vec<_>> =
            support.failures.iter().map(|item| conceded(item.id)).collect();
        let partial = concessions.filter(|_| support.doubts.is_empty()).and_then(|concessions| {
            let examined = [support.passes.as_slice(), &support.failures].concat();
            match uncovered(claim, &examined).next() {
                Some(_) => of_kind(Kind::Dispensation),
                None => concessions.first().copied(),
            }
        });
        match of_kind(Kind::Waiver).or(partial) {
            Some(id) => {
                gaps.iter_mut().for_each(|gap| (gap.calls_for, gap.covered_by) = (None, Some(id)))
            }
            None if valid.is_empty() => gaps.append(&mut notes),
            None => gaps
                .push(Code::ExceptionInvalid.on(&claim.id).because("its exceptions leave a gap")),
        }
    }

    /// Finds each open risk, and explains exceptions on what admits none.
    pub fn cover_risks(&self, task: &str, findings: &mut Vec<Finding>) {
        for risk in self.case.risks.keys() {
            let (mut notes, open) = (Vec::new(), Code::RiskOpen.on(risk));
            match self.valid(risk.as_str(), task, Ok(None), &mut notes).first() {
                Some(held) => {
                    findings.push(Finding { covered_by: Some(held.id), ..open.only_explaining() })
                }
                None => findings.extend(notes.into_iter().chain([open])),
            }
        }
        let astray = self.exceptions().filter(|held| held.holds_at(self.scene.now));
        let targets = astray.map(|held| &held.record.target);
        let targets = targets
            .filter(|t| self.case.claim(t.as_str()).is_none() && !self.case.risks.contains_key(*t));
        findings.extend(targets.map(|target| Code::NonWaivable.on(target)));
    }
}
