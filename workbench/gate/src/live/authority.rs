//! The rung that a case supports now, and how it is lost and regained.

use jiff::Timestamp;
use laas_evidence::{Name, Role};
use laas_policy::Tier;

use super::admission::{Hearing, Scene, uncovered};
use super::knowledge::Held;
use super::rules::{Case, Rung};
use super::{Code, Demotion, Finding, Knowledge, Policy, Promotion, Scalar};

impl<'a> Scene<'a> {
    /// The owner's promotion of exactly this case, unless it has ended.
    pub fn promotion(&self, case: &Case) -> Option<&'a Held<Promotion>> {
        self.knowledge.promotions.get(&case.id).filter(|held| {
            held.holds_at(self.now)
                && held.record.case_digest == self.policy.case_digest(case)
                && self.policy.holder(held.signer, Role::Approver).is_some()
                && !self.knowledge.is_revoked(held.id)
        })
    }

    pub fn hearing(
        self,
        case: &'a Case,
        budget_spent: u64,
        tier: Tier,
        component: Option<&'a Name>,
    ) -> Hearing<'a> {
        let remaining =
            |allowed: u32| Scalar::Number(1.0 - budget_spent as f64 / f64::from(allowed));
        Hearing {
            scene: self,
            case,
            pins: self.promotion(case).map_or(&case.pins, |held| &held.record.pins),
            tier: tier.max(self.policy.tier_of(case)),
            component: component.unwrap_or(&case.actor),
            budget_remaining: case.error_budget.map(|budget| remaining(budget.allowed.get())),
        }
    }
}

impl Hearing<'_> {
    /// The rung that the case, its promotion and its stored demotions leave.
    pub fn standing_rung(&self, findings: &mut Vec<Finding>) -> Rung {
        let (case, scene) = (self.case, self.scene);
        let promoted = scene.promotion(case).map(|held| held.record.rung);
        let mut rung = case.rung.min(promoted.unwrap_or(Rung::Advisory));
        if promoted.is_none() || scene.now >= case.expires {
            rung = rung.min(Rung::Advisory);
            findings.push(Code::CaseInactive.on(&case.id));
        }
        for (demotion, _) in scene.knowledge.demotions_of(&case.id) {
            rung = rung.min(demotion.rung);
            findings.push(Code::Latched.on(&demotion.claim));
        }
        rung
    }

    /// Examines every claim and risk for one task, and gives the rung.
    pub fn judge(&self, task: &str, findings: &mut Vec<Finding>, grounds: &mut Vec<u8>) -> Rung {
        let mut rung = self.standing_rung(findings);
        for claim in self.case.claims.iter().filter(|claim| claim.is_due(self.scene.now)) {
            let support = self.examine(claim, grounds);
            let mut gaps = support.findings(claim);
            if gaps.is_empty() {
                continue;
            }
            self.cover_claim(claim, &support, task, &mut gaps);
            if let Some(fallback) = claim.fallback {
                rung = rung.min(fallback);
                gaps = gaps.into_iter().map(Finding::only_explaining).collect();
            }
            findings.append(&mut gaps);
        }
        self.cover_risks(task, findings);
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
        let scene = Scene { policy: self, knowledge, now };
        // A case that has not been promoted has nothing to lose, and is still being set up.
        if scene.promotion(case).is_none() {
            return Vec::new();
        }
        let (hearing, stored) =
            (scene.hearing(case, budget_spent, Tier::CT0, None), knowledge.demotions_of(&case.id));
        let open = case.claims.iter().filter(|claim| claim.is_due(now));
        let open = open.filter(|claim| !stored.iter().any(|(known, _)| known.claim == claim.id));
        let demotions = open.filter_map(|claim| {
            let rung = claim.fallback?;
            let gaps = hearing.examine(claim, &mut Vec::new()).findings(claim);
            let mut codes: Vec<_> = gaps.into_iter().map(|gap| gap.code.into_owned()).collect();
            codes.dedup();
            let (case, claim) = (case.id.clone(), claim.id.clone());
            (!codes.is_empty()).then_some(Demotion { case, claim, rung, codes, at: now })
        });
        demotions.collect()
    }
}

/// Why a promotion cannot stand, on the case's own argument.
pub(crate) fn objection(
    hearing: &Hearing,
    promotion: &Promotion,
    issued: Timestamp,
) -> Option<String> {
    let (case, scene) = (hearing.case, hearing.scene);
    if promotion.case_digest != scene.policy.case_digest(case) {
        return Some("the case has changed since this was signed".to_owned());
    }
    if scene.now >= case.expires {
        return Some("the case has expired".to_owned());
    }
    if promotion.rung > case.rung {
        return Some(format!("the case argues for no more than `{}`", case.rung));
    }
    let demotions = scene.knowledge.demotions_of(&case.id);
    let earlier = scene.knowledge.promotions.get(&case.id);
    let mut before =
        demotions.iter().map(|(known, _)| known.at).chain(earlier.map(|held| held.issued));
    if before.any(|at| issued < at) {
        return Some("it was signed before the case was last demoted or promoted".to_owned());
    }

    let mut needed = case.claims.iter().filter(|claim| {
        claim.is_due(scene.now) && claim.fallback.is_none_or(|rung| rung < promotion.rung)
    });
    needed.find_map(|claim| {
        let support = hearing.examine(claim, &mut Vec::new());
        // A mandatory claim's evidence is asked for at each action, and may not exist yet.
        let gaps = match claim.fallback {
            Some(_) => support.findings(claim),
            None => super::admission::defeats(claim, hearing.pins, |fact| hearing.value(fact)),
        };
        if let Some(gap) = gaps.first() {
            return Some(format!("claim `{}` is not supported: {}", claim.id, gap.message));
        }
        let (demotion, since) = demotions.iter().find(|(known, _)| known.claim == claim.id)?;
        let is_new = |item: &&Held<super::Evidence>| {
            // The same file, signed again under the new facts, is not a new run.
            let stored =
                scene.knowledge.evidence.get(&item.record.subject.reference).into_iter().flatten();
            let mut same_file =
                stored.filter(|other| other.record.payload_digest == item.record.payload_digest);
            same_file.all(|other| other.revision > *since)
                && item.issued >= demotion.at
                && promotion.evidence.contains(&item.id)
        };
        let new: Vec<_> = support.passes.iter().copied().filter(is_new).collect();
        let property = uncovered(claim, &new).next()?;
        Some(format!("claim `{}` needs evidence of `{property}` from after its demotion", claim.id))
    })
}
