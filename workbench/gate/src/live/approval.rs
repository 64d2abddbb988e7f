//! Whether a person has approved exactly this, and whether one can be asked.

use laas_evidence::{Digest, PublicKey, Role, TrustedKey};

use super::admission::Scene;
use super::knowledge::Held;
use super::rules::{Case, Review};
use super::{Action, Amount, Approval, Approved, Code, Policy, Situation, StandingEnvelope};

/// The approvals of one action in one context.
pub(crate) struct Panel<'a> {
    pub scene: Scene<'a>,
    pub action: &'a Action,
    pub case: Option<&'a Case>,
    pub context: Digest,
}

impl Policy {
    /// Whether the catalogue says where to read each thing that an envelope limits.
    pub(crate) fn can_enforce(&self, limits: &StandingEnvelope) -> bool {
        self.rules.tools.get(&limits.tool).is_some_and(|tool| {
            (tool.amount.is_some() || limits.max_amount.or(limits.max_total).is_none())
                && (tool.names_resources() || limits.resources.is_none())
        })
    }
}

impl<'a> Panel<'a> {
    fn review(&self) -> &'a Review {
        self.scene.policy.rules.review_for(self.case)
    }

    fn answers(&self) -> impl Iterator<Item = &'a Held<Approval>> + use<'a> {
        self.scene.knowledge.approvals.get(&self.action.digest).into_iter().flatten()
    }

    fn reviewer(&self, key: PublicKey) -> Result<&'a TrustedKey, Code> {
        let (policy, role) = (self.scene.policy, self.review().role.as_ref());
        let holder =
            policy.holder(key, Role::Approver).filter(|holder| policy.reviews(holder, role));
        holder.ok_or(Code::ApprovalUnauthorized)
    }

    /// A rejection does not end with its signer's key.
    fn rejections(&self) -> impl Iterator<Item = &'a Held<Approval>> + use<'a> {
        let (policy, role) = (self.scene.policy, self.review().role.as_ref());
        self.answers().filter(move |held| {
            let signer = policy.once_held(held.signer, Role::Approver);
            !held.record.approved && signer.is_some_and(|holder| policy.reviews(holder, role))
        })
    }

    /// In its own context a rejection stands for good.
    pub fn is_rejected(&self) -> bool {
        self.rejections().any(|held| held.record.context == self.context)
    }

    /// An actor can make a new context at will, so until a rejection expires the same action
    /// needs a person's own approval in any other.
    pub fn is_contested(&self) -> bool {
        self.rejections().any(|held| self.scene.now < held.expires)
    }

    /// An approval that holds, or else what is wrong with each that there is.
    pub fn approval(&self) -> Result<Approved, Vec<Code>> {
        let knowledge = self.scene.knowledge;
        let single =
            self.answers().filter(|held| held.record.approved && !knowledge.is_revoked(held.id));
        let standing = knowledge.envelopes.get(&self.action.actor).into_iter().flatten();
        let standing = standing
            .filter(|held| held.record.tool == self.action.tool && !knowledge.is_revoked(held.id));
        let mut faults = vec![Code::ApprovalRequired];
        for outcome in
            single.map(|held| self.single(held)).chain(standing.map(|held| self.standing(held)))
        {
            match outcome {
                Ok(approved) => return Ok(approved),
                Err(code) => faults.push(code),
            }
        }
        Err(faults)
    }

    fn single(&self, held: &Held<Approval>) -> Result<Approved, Code> {
        let Approval { context, tool, resources, .. } = &held.record;
        let in_scope = *tool == self.action.tool && self.action.is_within(resources.as_deref());
        let faults = [
            (self.scene.knowledge.spent.contains_key(&held.id), Code::ApprovalConsumed),
            (*context != self.context, Code::ApprovalContext),
            (!in_scope, Code::ApprovalScope),
        ];
        self.granted(held, faults, "per_action")
    }

    fn standing(&self, held: &Held<StandingEnvelope>) -> Result<Approved, Code> {
        let (limits, knowledge) = (&held.record, self.scene.knowledge);
        let (uses, total) = knowledge.spent.get(&held.id).copied().unwrap_or_default();
        let fits = |limit: Option<Amount>, base: Amount| {
            self.action
                .amount
                .is_some_and(|amount| limit.is_none_or(|limit| base.plus(amount) <= limit))
        };
        let in_scope = self.scene.policy.can_enforce(limits)
            && fits(limits.max_amount, Amount::default())
            && self.action.is_within(limits.resources.as_deref());
        // Its signer did not know what a later demotion or rejection has shown.
        let demoted = self.case.and_then(|case| knowledge.last_demoted.get(&case.id));
        let faults = [
            (!in_scope, Code::ApprovalScope),
            (uses >= limits.max_uses || !fits(limits.max_total, total), Code::ApprovalConsumed),
            (
                self.is_contested()
                    || demoted
                        .is_some_and(|(at, since)| held.revision < *since || held.issued < *at),
                Code::ApprovalContext,
            ),
        ];
        self.granted(held, faults, "standing_envelope")
    }

    fn granted<T>(
        &self,
        held: &Held<T>,
        faults: [(bool, Code); 3],
        basis: &str,
    ) -> Result<Approved, Code> {
        let approver = self.reviewer(held.signer)?.name.clone();
        let mut faults =
            faults.into_iter().chain([(!held.holds_at(self.scene.now), Code::ApprovalExpired)]);
        let fault = faults.find(|(applies, _)| *applies);
        fault
            .map_or(Ok(Approved { id: held.id, approver, basis: basis.to_owned() }), |(_, code)| {
                Err(code)
            })
    }

    /// Why no review can be opened, unless one is open already.
    pub fn obstacle(&self, situation: &Situation) -> Option<&'static str> {
        let (Scene { policy, now, .. }, review) = (self.scene, self.review());
        let staffed =
            policy.current_keys().any(|holder| policy.reviews(holder, review.role.as_ref()));
        match () {
            _ if !staffed => Some("the registry has no approver in the review role"),
            _ if situation.under_review == Some(self.context) => None,
            _ if situation.open_reviews >= review.capacity => Some("the review queue is full"),
            _ if review.ttl.after(now) > situation.task.deadline => {
                Some("a review would outlast the task")
            }
            _ => None,
        }
    }
}
