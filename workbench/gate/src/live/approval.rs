//! Whether a person has approved exactly this, and whether one can be asked.

use laas_evidence::{Digest, Name, PublicKey, Role, TrustedKey};

use super::gate_view::GateView;
use super::grant::{Grant, GrantMismatch, ProposedUse};
use super::knowledge::StoredRecord;
use super::rules::{Case, Review};
use super::{
    Approval, ApprovalBasis, Approved, Code, Context, Finding, Policy, Situation, StandingEnvelope,
    Terms,
};

pub(super) const CANNOT_ANSWER: &str =
    "its signer is not a qualified human verifier whose bound fits in the tolerance";

/// What people have said of one action in one context.
pub(crate) struct Approvals<'a> {
    pub moment: GateView<'a>,
    pub occasion: ProposedUse<'a>,
    pub case: Option<&'a Case>,
    pub context: &'a Context,
    pub context_digest: Digest,
    /// For an escalation, the only approvers who can let it through.
    pub answerers: Option<Vec<&'a Name>>,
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

impl<'a> Approvals<'a> {
    fn review(&self) -> &'a Review {
        self.moment.policy.rules.review_for(self.case)
    }

    fn answers_to(
        &self,
        key: Digest,
    ) -> impl Iterator<Item = &'a StoredRecord<Approval>> + use<'a> {
        self.moment.knowledge.approvals.get(&key).into_iter().flatten()
    }

    /// The answers to any action that does the same, however it is spelt.
    fn answers(&self) -> impl Iterator<Item = &'a StoredRecord<Approval>> {
        let action = self.occasion.action;
        let call = action.keys.map(|keys| keys.call);
        action
            .effects()
            .chain(action.renamed.iter().flatten().copied())
            .chain(call)
            .chain([action.digest])
            .flat_map(|key| self.answers_to(key))
            .chain(self.answers_under_other_rules())
    }

    fn answers_under_other_rules(&self) -> impl Iterator<Item = &'a StoredRecord<Approval>> {
        let action = self.occasion.action;
        let answers = action.earlier_readings.iter().flat_map(|key| self.answers_to(*key));
        answers.filter(|held| {
            let then = held.intake.as_ref().and_then(|intake| intake.gist.as_ref());
            then.zip(action.gist.as_ref()).is_some_and(|(then, now)| then.may_do_as(now))
        })
    }

    fn reviewer(&self, key: PublicKey) -> Result<&'a TrustedKey, Code> {
        let (policy, role) = (self.moment.policy, self.review().role.as_ref());
        let holder =
            policy.holder(key, Role::Approver).filter(|holder| policy.reviews(holder, role));
        holder.ok_or(Code::ApprovalUnauthorized)
    }

    /// A rejection does not end with its signer's key or role.
    fn rejections(&self) -> impl Iterator<Item = &'a StoredRecord<Approval>> {
        let (policy, role) = (self.moment.policy, self.review().role.as_ref());
        self.answers().filter(move |held| {
            let signer = policy.once_held(held.signer, Role::Approver);
            !held.record.approved
                && (held.was_authentic() || signer.is_some_and(|key| policy.reviews(key, role)))
        })
    }

    /// In its own context a rejection stands for good.
    pub fn is_rejected(&self) -> bool {
        self.rejections().any(|held| held.record.context == self.context_digest)
    }

    /// An actor can make a new context at will. So in any other, the same action needs a person's
    /// own approval until the rejection has expired and a person has let the action through.
    pub fn is_contested(&self) -> bool {
        // Only that very action will do, and none that merely shares a part with it.
        let overruled = |rejection: &StoredRecord<Approval>| {
            let effect = |held: &StoredRecord<Approval>| Some(held.intake.as_ref()?.keys?.effect);
            let (action, whole) = (rejection.record.action, effect(rejection));
            // What this call does is known by another key since the rules have changed.
            let own = self.occasion.action;
            let renamed = own.keys.filter(|_| {
                let keys = rejection.intake.as_ref().and_then(|intake| intake.keys);
                keys.is_some_and(|then| {
                    own.related.contains(&then.effect)
                        || self.answers_under_other_rules().any(|it| it.id == rejection.id)
                        || own.renamed.iter().any(|[_, call]| *call == then.call)
                })
            });
            let same = [whole, renamed.map(|keys| keys.effect)];
            let answers =
                same.into_iter().flatten().chain([action]).flat_map(|key| self.answers_to(key));
            let mut answers = answers.filter(|later| {
                later.revision > rejection.revision
                    && self.moment.knowledge.spent.contains_key(&later.id)
            });
            answers.any(|later| {
                later.record.action == action
                    || effect(later) == whole
                    || effect(later).is_some_and(|key| same.contains(&Some(key)))
            })
        };
        self.rejections().any(|held| {
            self.moment.now < held.expires || (self.moment.is_strict() && !overruled(held))
        })
    }

    /// An approval that holds, or else what is wrong with each that there is. With `in_person`, a
    /// standing envelope will not do.
    pub fn approval(&self, in_person: bool) -> Result<Approved, Vec<Finding>> {
        let (knowledge, action) = (self.moment.knowledge, self.occasion.action);
        let single = self.answers_to(action.digest);
        let single = single.filter(|held| held.record.approved && !knowledge.is_revoked(held.id));
        let standing = knowledge.envelopes.get(&action.actor).into_iter().flatten();
        let standing = standing
            .filter(|held| held.record.tool == action.tool && !knowledge.is_revoked(held.id));
        let standing = standing.map(|held| self.standing(held, in_person));
        let mut faults = vec![Code::ApprovalRequired.on(&action.tool)];
        for outcome in single.map(|held| self.single(held)).chain(standing) {
            match outcome {
                Ok(approved) => return Ok(approved),
                Err(fault) => faults.push(fault),
            }
        }
        Err(faults)
    }

    fn single(&self, held: &StoredRecord<Approval>) -> Result<Approved, Finding> {
        let Approval { context, tool, resources, .. } = &held.record;
        if held.intake.as_ref().is_some_and(|intake| !intake.authentic) {
            return Err(Code::ApprovalUnauthorized.on(&self.context.tool));
        }
        let grant = Grant {
            terms: Terms::of(self.context, self.moment.policy.pin()),
            resources: resources.as_deref(),
            ..self.moment.grant(held, None)
        };
        let rejected_since =
            self.moment.is_strict() && self.rejections().any(|no| no.revision > held.revision);
        let faults = [
            (*context != self.context_digest, GrantMismatch::Binding("it was for another context")),
            (rejected_since, GrantMismatch::Binding("the same action has been rejected since")),
            (*tool != self.context.tool, GrantMismatch::Scope),
        ];
        let first = [Code::ApprovalConsumed, Code::ApprovalContext, Code::ApprovalScope];
        self.granted(held.signer, &grant, &faults, first, ApprovalBasis::PerAction)
    }

    fn standing(
        &self,
        held: &StoredRecord<StandingEnvelope>,
        in_person: bool,
    ) -> Result<Approved, Finding> {
        let (limits, action) = (&held.record, self.occasion.action);
        let grant = Grant {
            resources: limits.resources.as_deref(),
            max_uses: limits.max_uses,
            max_amount: limits.max_amount,
            max_total: limits.max_total,
            ..self.moment.grant(held, limits.terms.as_ref())
        };
        let readable = self.moment.policy.can_enforce(limits)
            && action.amount.is_some()
            && (!self.moment.is_strict() || action.is_determined());
        // Its signer did not know what a later demotion has shown.
        let demoted = self.case.and_then(|case| self.moment.knowledge.last_demoted.get(&case.id));
        let demoted =
            demoted.is_some_and(|(at, since)| held.revision < *since || held.issued < *at);
        let faults = [
            (!readable, GrantMismatch::Scope),
            (in_person, GrantMismatch::Binding("this action needs a person's own approval")),
            (
                demoted,
                GrantMismatch::Binding(
                    "it was signed before the case was demoted or promoted again",
                ),
            ),
        ];
        let first = [Code::ApprovalScope, Code::ApprovalConsumed, Code::ApprovalContext];
        self.granted(held.signer, &grant, &faults, first, ApprovalBasis::StandingEnvelope)
    }

    /// Of several faults, one is told: the earliest in `first`.
    fn granted(
        &self,
        signer: PublicKey,
        grant: &Grant,
        faults: &[(bool, GrantMismatch)],
        first: [Code; 3],
        basis: ApprovalBasis,
    ) -> Result<Approved, Finding> {
        let tool = &self.context.tool;
        let approver = self.reviewer(signer).map_err(|code| code.on(tool))?.name.clone();
        if self
            .answerers
            .as_ref()
            .is_some_and(|all| all.iter().all(|name| name.as_str() != approver))
        {
            return Err(Code::ApprovalUnauthorized.on(tool).because(CANNOT_ANSWER));
        }
        let code = |lapse: &GrantMismatch| match lapse {
            GrantMismatch::Binding(_) => Code::ApprovalContext,
            GrantMismatch::Scope => Code::ApprovalScope,
            GrantMismatch::Spent => Code::ApprovalConsumed,
            GrantMismatch::Expired => Code::ApprovalExpired,
        };
        let own = faults.iter().filter_map(|(applies, lapse)| applies.then_some(*lapse));
        let lapses = own.chain(self.moment.lapses(grant, Some(self.occasion)));
        let rank = |lapse: &GrantMismatch| first.iter().take_while(|c| **c != code(lapse)).count();
        match lapses.min_by_key(rank) {
            None => Ok(Approved { id: grant.id, approver, basis }),
            Some(lapse) => {
                let what = match basis {
                    ApprovalBasis::PerAction => "an earlier approval",
                    ApprovalBasis::StandingEnvelope => "a standing envelope",
                };
                let why = format!("{what} does not count: {}", lapse.reason());
                Err(code(&lapse).on(tool).because(why))
            }
        }
    }

    /// Why no review can be opened, unless one is open already.
    pub fn obstacle(&self, situation: &Situation) -> Option<&'static str> {
        let (GateView { policy, now, .. }, review) = (self.moment, self.review());
        let staffed =
            policy.current_keys().any(|holder| policy.reviews(holder, review.role.as_ref()));
        match () {
            _ if !staffed => Some("the registry has no approver in the review role"),
            _ if situation.under_review == Some(self.context_digest) => None,
            _ if situation.open_reviews >= review.capacity => Some("the review queue is full"),
            _ if review.ttl.after(now) > situation.task.deadline => {
                Some("a review would outlast the task")
            }
            _ => None,
        }
    }
}
