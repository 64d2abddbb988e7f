//! Every grant is bound and spent.
//!
//! A signed pass, an approval, a standing envelope and an exception are all a [`Grant`]. This file
//! alone says whether one covers an action. A receipt lists those that it relies on in `spends`.

use jiff::Timestamp;
use laas_evidence::Digest;
use laas_policy::Tier;

use super::gate_view::GateView;
use super::knowledge::StoredRecord;
use super::{Action, Amount, Policy, Terms};

impl Policy {
    /// Terms that name no rules are for the rules that were in force when they were signed.
    pub(crate) fn dated(&self, terms: Terms, issued: Timestamp) -> Terms {
        let current = (issued >= self.pinned_at()).then(|| self.pin());
        Terms { rules: terms.rules.or(current), ..terms }
    }

    /// What a pass leaves open is fixed by the first proposal that carries it.
    pub fn bind_pass(&self, terms: Terms, issued: Timestamp, action: &Action) -> Terms {
        self.dated(terms, issued).or(Terms {
            principal: action.principal().map(str::to_owned),
            untrusted_input: Some(!self.trusts_input(action)),
            input: action.circumstances.input,
            ..Terms::default()
        })
    }
}

/// The action that a grant is asked to cover.
#[derive(Clone, Copy)]
pub(crate) struct ProposedUse<'a> {
    pub action: &'a Action,
    pub task: &'a str,
    pub tier: Tier,
    pub input_trusted: bool,
}

/// Anything signed that lets an action through.
pub(crate) struct Grant<'a> {
    pub id: Digest,
    pub issued: Timestamp,
    pub expires: Timestamp,
    /// Its place in the gate's knowledge. A pass comes with its proposal, after all of it.
    pub revision: u64,
    pub terms: Terms,
    pub resources: Option<&'a [String]>,
    pub max_uses: u32,
    pub max_amount: Option<Amount>,
    pub max_total: Option<Amount>,
}

/// Why a grant does not cover an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GrantMismatch {
    /// It is bound to something else, as this says.
    Binding(&'static str),
    Scope,
    Spent,
    Expired,
}

impl GrantMismatch {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Binding(reason) => reason,
            Self::Scope => "it does not reach this far",
            Self::Spent => "it has been used up",
            Self::Expired => "it has expired",
        }
    }
}

impl GateView<'_> {
    /// A stored record as a grant of one use. `stated` are the terms that its signer wrote.
    pub fn grant<'g, T>(&self, held: &StoredRecord<T>, stated: Option<&Terms>) -> Grant<'g> {
        let bound = held.intake.as_ref().and_then(|intake| intake.terms.clone());
        let stated = || self.policy.dated(stated.cloned().unwrap_or_default(), held.issued);
        Grant {
            id: held.id,
            issued: held.issued,
            expires: held.expires,
            revision: held.revision,
            terms: bound.unwrap_or_else(stated),
            resources: None,
            max_uses: 1,
            max_amount: None,
            max_total: None,
        }
    }

    /// All that keeps a grant from covering an action or, with none given, from covering any.
    pub fn lapses(&self, grant: &Grant, occasion: Option<ProposedUse>) -> Vec<GrantMismatch> {
        let (uses, total) = self.knowledge.spent.get(&grant.id).copied().unwrap_or_default();
        let action = occasion.map(|occasion| occasion.action);
        let exceeds = |limit: Option<Amount>, before: Amount| {
            let over = |(limit, action): (Amount, &Action)| {
                action.amount.is_none_or(|amount| before.plus(amount) > limit)
            };
            limit.zip(action).is_some_and(over)
        };
        let outside = action.is_some_and(|action| !action.is_within(grant.resources))
            || exceeds(grant.max_amount, Amount::default());
        let lapses = [
            self.binding_fault(grant, occasion)
                .filter(|_| self.is_strict())
                .map(GrantMismatch::Binding),
            outside.then_some(GrantMismatch::Scope),
            (uses >= grant.max_uses || exceeds(grant.max_total, total))
                .then_some(GrantMismatch::Spent),
            (!(grant.issued..grant.expires).contains(&self.now)).then_some(GrantMismatch::Expired),
        ];
        lapses.into_iter().flatten().collect()
    }

    fn binding_fault(&self, grant: &Grant, occasion: Option<ProposedUse>) -> Option<&'static str> {
        let Terms { rules, principal, untrusted_input, max_ct, action, input } = &grant.terms;
        if *rules != Some(self.policy.pin()) {
            return Some("it was signed under other rules");
        }
        if self.knowledge.is_void(grant.revision, grant.issued) {
            return Some("it is from before the gate was restored or its clock was reset");
        }
        let (asked, principal) = (occasion?, principal.as_deref());
        let faults = [
            (
                principal != Some(Terms::ANYONE) && principal != asked.action.principal(),
                "it is not for this principal",
            ),
            (!asked.input_trusted && *untrusted_input != Some(true), "it is for trusted input"),
            (max_ct.is_some_and(|highest| asked.tier > highest), "it is for a lower tier"),
            (action.is_some_and(|own| own != asked.action.digest), "it is for another action"),
            (
                input.is_some() && *input != asked.action.circumstances.input,
                "it is for another input",
            ),
        ];
        faults.into_iter().find_map(|(applies, fault)| applies.then_some(fault))
    }
}
