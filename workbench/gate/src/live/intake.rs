//! Which signed records a gate takes in.

use jiff::Timestamp;
use laas_evidence::{Name, Role};
use laas_policy::Tier;

use super::admission::{Hearing, Scene};
use super::knowledge::{Held, Revocable};
use super::rules::Case;
use super::{
    Code, Evidence, ExceptionKind, Finding, Knowledge, Policy, Record, Signed, authority, exception,
};

/// Why a record was turned away.
#[derive(Debug, thiserror::Error)]
#[error("{}: {}", .0.code, .0.message)]
pub struct Refusal(pub Finding);

fn refuse<T>(code: Code, target: impl ToString, why: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal(code.on(target).because(why.into())))
}

impl Scene<'_> {
    /// How evidence is about something other than what is observed now.
    fn misses(&self, evidence: &Evidence) -> Option<Finding> {
        let claims = self.policy.rules.claims();
        let subjects = claims
            .filter_map(|claim| claim.subject.as_ref())
            .filter(|s| s.names(&evidence.subject.reference));
        let mut digests =
            subjects.filter_map(|subject| self.fact(&subject.fact)).map(|fact| &fact.record);
        if let Some(current) =
            digests.find(|current| !current.reads(evidence.subject.digest.as_str()))
        {
            return Some(
                Code::SubjectMismatch
                    .on(&evidence.subject.reference)
                    .because(format!("its digest is now {current}")),
            );
        }
        evidence.deps.iter().find_map(|(name, then)| {
            let now = self.fact(name).map(|fact| &fact.record).filter(|now| *now != then)?;
            Some(Code::RevalidationRequired.on(name).because(format!("it is now {now}")))
        })
    }
}

impl Policy {
    /// Whether a record may be added to the gate's knowledge.
    ///
    /// Evidence, approvals and exceptions are judged at each decision, so they are always taken,
    /// and what would keep one from counting now comes back as a finding. `budget_spent` is that
    /// of the case that a promotion names.
    pub fn accept(
        &self,
        signed: &Signed,
        knowledge: &Knowledge,
        budget_spent: u64,
        now: Timestamp,
    ) -> Result<Option<Finding>, Refusal> {
        let (scene, Signed { id, signer, statement }) =
            (Scene { policy: self, knowledge, now }, signed);
        let holder = |role| self.holder(*signer, role).filter(|holder| !self.is_actor(holder));
        let unreviewed = |actor: Option<&Name>, tool: &Name| {
            let cases = self.rules.cases.iter().filter(|case| case.tools.contains(tool));
            let mut cases =
                cases.filter(|case| actor.is_none_or(|actor| *actor == case.actor)).peekable();
            let reviews = |case| {
                holder(Role::Approver)
                    .is_some_and(|h| self.reviews(h, self.rules.review_for(case).role.as_ref()))
            };
            let allowed = if cases.peek().is_some() {
                cases.any(|case| reviews(Some(case)))
            } else {
                reviews(None)
            };
            Ok((!allowed).then(|| Code::ApprovalUnauthorized.on(tool)))
        };
        match &statement.record {
            Record::Facts(_) if holder(Role::Observer).is_none() => refuse(
                Code::Unauthenticated,
                id,
                "facts need the key of an observer who is not an actor",
            ),
            Record::Facts(facts) if facts.contains_key(Case::BUDGET_FACT) => refuse(
                Code::InputInvalid,
                Case::BUDGET_FACT,
                "the gate derives `budget_remaining` itself",
            ),
            Record::Facts(facts) => {
                // Bad news under a mistyped name would otherwise be lost in silence.
                let unread = facts
                    .keys()
                    .find(|name| !self.reads(name) && !knowledge.dependencies.contains(*name));
                Ok(unread.map(|name| {
                    Code::Unknown.on(name).because("nothing reads a fact of this name")
                }))
            }
            Record::Evidence(evidence) => {
                let other_policy =
                    (evidence.policy_digest != self.digest()).then_some(Code::PolicyMismatch);
                Ok(self
                    .source_of(evidence, *signer)
                    .err()
                    .or(other_policy)
                    .map(|code| code.on(&evidence.source))
                    .or_else(|| scene.misses(evidence)))
            }
            Record::Approval(approval) => unreviewed(None, &approval.tool),
            Record::StandingEnvelope(envelope)
                if !self.rules.actors.contains_key(&envelope.actor)
                    || !self.can_enforce(envelope) =>
            {
                refuse(
                    Code::ApprovalScope,
                    &envelope.tool,
                    "the rules have no such actor or tool, or do not say where to read what it limits",
                )
            }
            Record::StandingEnvelope(envelope) => unreviewed(Some(&envelope.actor), &envelope.tool),
            Record::Exception(granted) => {
                let Some(case) = self.rules.case(granted.case.as_str()) else {
                    return refuse(Code::OutOfScope, &granted.case, "the rules have no such case");
                };
                let (issued, expires) = (statement.issued, statement.expires);
                let held = Held {
                    id: *id,
                    signer: *signer,
                    issued,
                    expires,
                    revision: 0,
                    record: granted.clone(),
                };
                // A deferral is meant to cover nothing.
                let misfit = exception::misfit(granted, case)
                    .filter(|_| granted.kind != ExceptionKind::Defer);
                let fault =
                    misfit.or((!scene.stands(&held, case)).then_some(Code::ExceptionInvalid));
                Ok(fault.map(|code| code.on(&granted.target)))
            }
            Record::Promotion(promotion) => {
                let objection = match self.rules.case(promotion.case.as_str()) {
                    None => Some("the rules have no such case".to_owned()),
                    Some(case)
                        if holder(Role::Approver)
                            .is_none_or(|holder| holder.name != case.owner.as_str()) =>
                    {
                        Some(format!(
                            "only `{}` may promote the case, with an approver's key",
                            case.owner
                        ))
                    }
                    Some(_) if statement.expires <= now => {
                        Some("the promotion has expired".to_owned())
                    }
                    Some(case) => {
                        let hearing = scene.hearing(case, budget_spent, Tier::CT0, None);
                        authority::objection(
                            &Hearing { pins: &promotion.pins, ..hearing },
                            promotion,
                            statement.issued,
                        )
                    }
                };
                objection
                    .map_or(Ok(None), |why| refuse(Code::PromotionRefused, &promotion.case, why))
            }
            Record::Revocation { target, .. } => match knowledge.records.get(target) {
                None => refuse(Code::InputInvalid, target, "the gate holds no such record"),
                Some((_, Revocable::No)) => {
                    refuse(Code::NonWaivable, target, "a record of that kind cannot be revoked")
                }
                Some((_, Revocable::Failure)) if !self.may_withdraw(*signer) => refuse(
                    Code::IndependenceLow,
                    target,
                    "withdrawing a failure takes a key of class I3 or above",
                ),
                Some((author, Revocable::Grant))
                    if author != signer
                        && holder(Role::Approver).or(holder(Role::Validator)).is_none() =>
                {
                    refuse(
                        Code::Unauthenticated,
                        target,
                        "only its signer, an approver or a validator may revoke it",
                    )
                }
                Some(_) => Ok(None),
            },
            Record::Reconciliation(effect)
                if holder(Role::Observer).or(holder(Role::Approver)).is_none() =>
            {
                refuse(
                    Code::Unauthenticated,
                    &effect.receipt,
                    "a reconciliation needs an observer's or an approver's key",
                )
            }
            Record::Reconciliation(_) => Ok(None),
            Record::Verdict(_) => {
                refuse(Code::InputInvalid, id, "a verdict goes with its proposal")
            }
        }
    }
}
