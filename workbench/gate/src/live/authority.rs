//! The rung that a case supports now, and how it is lost and regained.

use jiff::Timestamp;
use laas_evidence::{Digest, Name, Role};
use laas_policy::Tier;

use super::admission::{CaseExaminer, Support, uncovered};
use super::gate_view::GateView;
use super::knowledge::StoredRecord;
use super::rules::{Case, Claim, Rung};
use super::{Code, Demotion, Finding, Knowledge, Policy, Promotion, Scalar};

/// What a decision gathers as it goes.
#[derive(Default)]
pub(crate) struct Reasons {
    pub findings: Vec<Finding>,
    /// The bytes of all that it rests on. A change in them is a change of context.
    pub grounds: Vec<u8>,
    /// The grants that it relies on.
    pub spends: Vec<Digest>,
}

impl<'a> GateView<'a> {
    /// The owner's promotion of exactly this case, unless it has ended.
    pub fn promotion(&self, case: &Case) -> Option<&'a StoredRecord<Promotion>> {
        self.knowledge.promotions.get(&case.id).filter(|held| {
            self.is_live(held)
                && held.record.case_digest == self.policy.case_digest(case)
                && (!self.is_strict() || self.policy.case_has_stood_since(case, held))
                && self.policy.holder(held.signer, Role::Approver).is_some()
                && !self.knowledge.is_revoked(held.id)
        })
    }

    /// The same, whether or not it has ended. A defeater still counts against the next.
    fn last_promotion(&self, case: &Case) -> Option<&'a StoredRecord<Promotion>> {
        let last = self.knowledge.promotions.get(&case.id);
        last.filter(|held| held.record.case_digest == self.policy.case_digest(case))
    }

    /// The demotions that are due for these gaps in each claim, and are not yet stored.
    pub fn demotions(&self, case: &Case, gaps: impl Fn(&Claim) -> Vec<Finding>) -> Vec<Demotion> {
        // A case that has not been promoted has nothing to lose, and is still being set up.
        if self.last_promotion(case).is_none() {
            return Vec::new();
        }
        let has_ended = self.promotion(case).is_none();
        let stored = self.knowledge.demotions_of(&case.id);
        let open = case.claims.iter().filter(|c| !stored.iter().any(|(d, _)| d.claim == c.id));
        let demotions = open.filter_map(|claim| {
            let mandatory = claim.fallback.is_none();
            if mandatory && claim.defeaters.is_empty() && claim.qualified.is_none() {
                return None;
            }
            // Evidence that is merely missing blocks while it is missing, and no longer.
            let lasting = gaps(claim)
                .into_iter()
                .filter(|g| !(mandatory || has_ended) || g.is(Code::Defeated));
            let mut codes: Vec<_> = lasting.map(|gap| gap.code).collect();
            codes.dedup();
            let rung = claim.fallback.unwrap_or(Rung::Disabled);
            let (case, claim, at) = (case.id.clone(), claim.id.clone(), self.now);
            (!codes.is_empty()).then_some(Demotion { case, claim, rung, codes, at, mandatory })
        });
        demotions.collect()
    }

    pub fn examiner(
        self,
        case: &'a Case,
        budget_spent: u64,
        tier: Tier,
        component: Option<&'a Name>,
    ) -> CaseExaminer<'a> {
        let remaining =
            |allowed: u32| Scalar::Number(1.0 - budget_spent as f64 / f64::from(allowed));
        CaseExaminer {
            moment: self,
            case,
            pins: self.promotion(case).map_or(&case.pins, |held| &held.record.pins),
            tier: tier.max(self.policy.tier_of(case)),
            component: component.unwrap_or(&case.actor),
            budget_remaining: case.error_budget.map(|budget| remaining(budget.allowed.get())),
            occasion: None,
        }
    }
}

impl<'a> CaseExaminer<'a> {
    /// The rung that the case, its promotion and its stored demotions leave.
    pub fn standing_rung(&self, findings: &mut Vec<Finding>) -> Rung {
        let (case, moment) = (self.case, self.moment);
        let promoted = moment.promotion(case).map(|held| held.record.rung);
        let mut rung = case.rung.min(promoted.unwrap_or(Rung::Advisory));
        if promoted.is_none() || moment.now >= case.expires {
            rung = rung.min(Rung::Advisory);
            findings.push(Code::CaseInactive.on(&case.id));
        }
        let demotions = moment.knowledge.demotions_of(&case.id).iter();
        for (demotion, _) in demotions.filter(|(demotion, _)| !demotion.mandatory) {
            rung = rung.min(demotion.rung);
            findings.push(Code::Latched.on(&demotion.claim));
        }
        rung
    }

    /// Before a claim is due, missing evidence is excused. Bad news never is.
    fn gaps(&self, claim: &Claim, support: &Support) -> Vec<Finding> {
        let mut gaps = support.findings(claim);
        if !claim.is_due(self.moment.now) {
            let bad = [Code::Contradicted, Code::Defeated, Code::Latched];
            gaps.retain(|gap| bad.iter().any(|code| gap.is(*code)));
        }
        gaps
    }

    /// A mandatory claim that was defeated stays so until the owner promotes the case again.
    fn latch(&self, claim: &Claim) -> Option<Finding> {
        let mut demotions = self.moment.knowledge.demotions_of(&self.case.id).iter();
        let latched = demotions.any(|(known, _)| known.mandatory && known.claim == claim.id);
        let stops = Some(super::Next::Stop);
        latched.then(|| Finding { calls_for: stops, ..Code::Latched.on(&claim.id) })
    }

    /// Examines every claim and risk, and gives the rung.
    pub fn judge(&self, reasons: &mut Reasons) -> Rung {
        let Reasons { findings, grounds, spends } = reasons;
        let mut rung = self.standing_rung(findings);
        let examined = |claim: &&Claim| self.moment.is_strict() || claim.is_due(self.moment.now);
        for claim in self.case.claims.iter().filter(examined) {
            findings.extend(self.other_subject(claim));
            let mut support = self.examine(claim, grounds);
            support.doubts.extend(self.latch(claim));
            let mut gaps = self.gaps(claim, &support);
            if gaps.is_empty() {
                continue;
            }
            spends.extend(self.cover_claim(claim, &support, &mut gaps));
            if let Some(fallback) = claim.fallback {
                rung = rung.min(fallback);
                gaps = gaps.into_iter().map(Finding::only_explaining).collect();
            }
            findings.append(&mut gaps);
        }
        spends.extend(self.cover_risks(findings));
        grounds
            .extend(findings.iter().filter_map(|found| found.covered_by).flat_map(|id| id.bytes()));
        if rung < Rung::Supervised {
            findings.push(
                Code::AuthorityLow.on(&self.case.id).because(format!("the case is at `{rung}`")),
            );
        }
        rung
    }
}

impl Policy {
    /// The demotions that are due and not yet stored. Store them before every decision, and both
    /// before and after every change, so that no lapse goes by unnoticed.
    pub fn demotions(
        &self,
        case: &Case,
        knowledge: &Knowledge,
        budget_spent: u64,
        now: Timestamp,
    ) -> Vec<Demotion> {
        let moment = GateView::new(self, knowledge, now);
        let mut examiner = moment.examiner(case, budget_spent, Tier::CT0, None);
        examiner.pins = moment.last_promotion(case).map_or(examiner.pins, |held| &held.record.pins);
        moment.demotions(case, |claim| {
            examiner.gaps(claim, &examiner.examine(claim, &mut Vec::new()))
        })
    }
}

/// Why a promotion cannot stand, on the case's own argument.
pub(crate) fn objection(
    examiner: &CaseExaminer,
    promotion: &Promotion,
    issued: Timestamp,
) -> Option<String> {
    let (case, moment) = (examiner.case, examiner.moment);
    if promotion.case_digest != moment.policy.case_digest(case) {
        return Some("the case has changed since this was signed".to_owned());
    }
    if moment.now >= case.expires {
        return Some("the case has expired".to_owned());
    }
    if promotion.rung > case.rung {
        return Some(format!("the case argues for no more than `{}`", case.rung));
    }
    let demotions = moment.knowledge.demotions_of(&case.id);
    let earlier = moment.knowledge.promotions.get(&case.id);
    let mut before =
        demotions.iter().map(|(known, _)| known.at).chain(earlier.map(|held| held.issued));
    if before.any(|at| issued < at) || moment.knowledge.is_void(u64::MAX, issued) {
        return Some("it was signed before the case was last demoted or promoted".to_owned());
    }

    let mut needed =
        case.claims.iter().filter(|claim| claim.fallback.is_none_or(|rung| rung < promotion.rung));
    needed.find_map(|claim| {
        let support = examiner.examine(claim, &mut Vec::new());
        // A mandatory claim's evidence is asked for at each action, and may not exist yet.
        let gaps = match claim.fallback {
            Some(_) => examiner.gaps(claim, &support),
            None => {
                let doubts = super::admission::defeats(claim, examiner.pins, moment.edition, |f| {
                    examiner.value(f)
                });
                let due = claim.is_due(moment.now);
                doubts.into_iter().filter(|doubt| due || doubt.is(Code::Defeated)).collect()
            }
        };
        if let Some(gap) = gaps.first() {
            return Some(format!("claim `{}` is not supported: {}", claim.id, gap.message));
        }
        // A claim or a case under a new id may be the one that was demoted.
        let orphans = moment.knowledge.demotions.values().flatten();
        let orphans = orphans
            .filter(|(known, _)| !known.mandatory && moment.policy.is_orphan_of(case, known));
        let own = demotions.iter().filter(|(known, _)| known.claim == claim.id);
        let (demotion, since) = own.chain(orphans).max_by_key(|(_, since)| *since)?;
        claim.fallback.filter(|_| claim.is_due(moment.now))?;
        let is_new = |item: &&StoredRecord<super::Evidence>| {
            // Under whatever subject or property its bytes came before.
            let mut all = moment.knowledge.evidence.values().flatten();
            !all.any(|it| {
                it.revision <= *since && it.record.payload_digest == item.record.payload_digest
            }) && item.issued >= demotion.at
                && promotion.evidence.contains(&item.id)
        };
        let new: Vec<_> = support.passes.iter().copied().filter(is_new).collect();
        let property = uncovered(claim, &new).next()?;
        Some(format!("claim `{}` needs evidence of `{property}` from after its demotion", claim.id))
    })
}
