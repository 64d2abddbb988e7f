//! A case's argument and the register of exceptions, as people read them.
#![expect(missing_docs, reason = "docs/cases.md describes the fields")]

use jiff::Timestamp;
use laas_evidence::{Digest, Name, Role};
use laas_policy::Tier;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::admission::defeats;
use super::authority::Reasons;
use super::edition::Edition;
use super::gate_view::GateView;
use super::grant::GrantMismatch;
use super::rules::{Case, Claim, Op, Rung};
use super::{
    Code, Exception, ExceptionKind, Facts, Finding, Harm, Knowledge, Policy, Scalar, Status,
    exception,
};

/// A case with the state of each of its parts.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Argument {
    pub case: Name,
    pub argues: Option<String>,
    pub actor: Name,
    pub owner: Name,
    /// What an action in a new task would get from the case alone.
    pub status: Status,
    /// The rung that it supports now.
    pub rung: Rung,
    /// The most that it argues for.
    pub ceiling: Rung,
    /// The claims that are unsupported now.
    pub undermined: Vec<Name>,
    pub claims: Vec<ClaimView>,
    /// Those about the case as a whole, or its risks.
    pub findings: Vec<Finding>,
    /// The harmful effects that its owner has not answered.
    #[serde(default)]
    pub harms: Vec<Harm>,
    #[schemars(with = "String")]
    pub expires: Timestamp,
    pub pins: Facts,
    /// A dry run tests defeaters on given facts, and examines no evidence.
    pub dry_run: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ClaimView {
    pub id: Name,
    pub says: Option<String>,
    pub fallback: Option<Rung>,
    pub rationale: Option<String>,
    /// Null once it is enforced.
    #[schemars(with = "Option<String>")]
    pub due: Option<Timestamp>,
    /// Whether it has demoted the case since the last promotion.
    pub latched: bool,
    /// The current digest of its subject.
    pub subject: Option<String>,
    /// Its properties, and any qualification that it rests on.
    pub needs: Vec<String>,
    pub defeaters: Vec<DefeaterView>,
    /// The passes that count.
    pub evidence: Vec<Digest>,
    /// The failures that stand.
    pub failures: Vec<Digest>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DefeaterView {
    /// Such as `telemetry_completeness < 0.99`.
    pub condition: String,
    pub value: Option<Scalar>,
    /// Null when it cannot be tested.
    pub holds: Option<bool>,
}

/// One line of the register.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ExceptionView {
    pub id: Digest,
    pub grantor: Option<String>,
    /// `active`, `spent`, `expired`, `revoked` or `invalid`.
    pub state: String,
    /// How many more actions it covers.
    pub uses_left: u32,
    #[schemars(with = "String")]
    pub expires: Timestamp,
    #[serde(flatten)]
    pub exception: Exception,
}

impl ClaimView {
    fn new<'a>(claim: &Claim, pins: &Facts, fact: impl Fn(&str) -> Option<&'a Scalar>) -> Self {
        let defeaters = claim.defeaters.iter().map(|defeater| {
            let sign = match defeater.op {
                Op::Eq => "=",
                Op::Ne => "≠",
                Op::Lt => "<",
                Op::Le => "≤",
                Op::Gt => ">",
                Op::Ge => "≥",
            };
            let limit = defeater.limit(pins).map_or("its pin".to_owned(), Scalar::to_string);
            let value = fact(&defeater.fact);
            let condition = format!("{} {sign} {limit}", defeater.fact);
            DefeaterView {
                condition,
                value: value.cloned(),
                holds: defeater.holds(value, pins, Edition::Current),
            }
        });
        let qualified = claim.qualified.iter().map(|q| format!("{} at {}", q.verifier, q.ct));
        Self {
            id: claim.id.clone(),
            says: claim.says.clone(),
            fallback: claim.fallback,
            rationale: claim.rationale.clone(),
            due: None,
            latched: false,
            subject: None,
            needs: claim.properties.iter().map(Name::to_string).chain(qualified).collect(),
            defeaters: defeaters.collect(),
            evidence: Vec::new(),
            failures: Vec::new(),
            findings: Vec::new(),
        }
    }

    /// Whether anything but an earlier demotion is found against it.
    pub fn is_undermined(&self) -> bool {
        !self.findings.is_empty()
    }
}

impl Argument {
    fn new(
        case: &Case,
        pins: &Facts,
        rung: Rung,
        claims: Vec<ClaimView>,
        findings: Vec<Finding>,
    ) -> Self {
        let all = || claims.iter().flat_map(|claim| &claim.findings).chain(&findings);
        let status = match () {
            _ if rung < Rung::Supervised || all().any(|found| found.calls_for.is_some()) => {
                Status::Blocked
            }
            _ if all().any(|found| found.covered_by.is_some()) => Status::Waived,
            _ => Status::Pass,
        };
        Self {
            case: case.id.clone(),
            argues: case.argues.clone(),
            actor: case.actor.clone(),
            owner: case.owner.clone(),
            status,
            rung,
            ceiling: case.rung,
            undermined: claims.iter().filter(|c| c.is_undermined()).map(|c| c.id.clone()).collect(),
            expires: case.expires,
            pins: pins.clone(),
            dry_run: false,
            harms: Vec::new(),
            claims,
            findings,
        }
    }

    /// Tests a case's defeaters on given facts, as if it were promoted and had not expired.
    pub fn dry_run(case: &Case, facts: &Facts) -> Self {
        let mut rung = case.rung;
        let claims = case.claims.iter().map(|claim| {
            let mut findings = defeats(claim, &case.pins, Edition::Current, |name| facts.get(name));
            if !findings.is_empty() {
                // Without a mandatory claim nothing may be done at all.
                rung = rung.min(claim.fallback.unwrap_or(Rung::Disabled));
                findings = findings.into_iter().map(Finding::only_explaining).collect();
            }
            ClaimView { findings, ..ClaimView::new(claim, &case.pins, |name| facts.get(name)) }
        });
        let claims = claims.collect();
        Self { dry_run: true, ..Self::new(case, &case.pins, rung, claims, Vec::new()) }
    }

    /// Whether it gives all the authority that it argues for, with no exception.
    pub fn holds(&self) -> bool {
        self.status == Status::Pass && self.rung == self.ceiling && self.undermined.is_empty()
    }
}

impl Policy {
    /// A case as it stands, for its first eligible component.
    pub fn argument(
        &self,
        case: &Case,
        knowledge: &Knowledge,
        budget_spent: u64,
        now: Timestamp,
    ) -> Argument {
        let component = case.components.as_ref().and_then(|eligible| eligible.first());
        let examiner =
            GateView::new(self, knowledge, now).examiner(case, budget_spent, Tier::CT0, component);
        let mut reasons = Reasons::default();
        let rung = examiner.judge(&mut reasons);
        let mut findings = reasons.findings;
        findings.sort_unstable();
        findings.dedup();
        let claims = case.claims.iter().map(|claim| {
            let support = examiner.examine(claim, &mut Vec::new());
            let own = findings.extract_if(.., |found| found.target == claim.id.as_str());
            let mut own: Vec<_> = own.collect();
            let latched = own.iter().any(|found| found.is(Code::Latched));
            // A mandatory claim's latch blocks, where another's has lowered the rung.
            own.retain(|found| claim.fallback.is_none() || !found.is(Code::Latched));
            ClaimView {
                due: claim.due.filter(|_| !claim.is_due(now)),
                latched,
                subject: support.subject.map(Scalar::to_string),
                evidence: support.passes.iter().map(|item| item.id).collect(),
                failures: support.failures.iter().map(|item| item.id).collect(),
                findings: own,
                ..ClaimView::new(claim, examiner.pins, |name| examiner.value(name))
            }
        });
        let claims = claims.collect();
        let harms = knowledge.harms.get(&case.id).cloned().unwrap_or_default();
        Argument { harms, ..Argument::new(case, examiner.pins, rung, claims, findings) }
    }

    /// Every exception, the active ones first and the soonest to expire first.
    pub fn register(&self, knowledge: &Knowledge, now: Timestamp) -> Vec<ExceptionView> {
        let moment = GateView::new(self, knowledge, now);
        let lines = knowledge.exceptions.values().flatten().map(|held| {
            let fits = |case: &&Case| {
                held.record.kind == ExceptionKind::Defer
                    || exception::misfit(&held.record, case).is_none()
            };
            let state = match self.rules.case(held.record.case.as_str()).filter(fits) {
                _ if knowledge.is_revoked(held.id) => "revoked",
                _ if held.expires <= now => "expired",
                Some(case) => match moment.exception_lapse(held, case, None) {
                    None => "active",
                    Some(GrantMismatch::Spent) => "spent",
                    Some(_) => "invalid",
                },
                None => "invalid",
            };
            let used = knowledge.spent.get(&held.id).map_or(0, |(uses, _)| *uses);
            ExceptionView {
                id: held.id,
                grantor: self
                    .once_held(held.signer, Role::Approver)
                    .map(|holder| holder.name.clone()),
                state: state.to_owned(),
                uses_left: held.record.uses().saturating_sub(used),
                expires: held.expires,
                exception: held.record.clone(),
            }
        });
        let mut lines: Vec<_> = lines.collect();
        lines.sort_by_key(|line| (line.state != "active", line.expires));
        lines
    }
}
