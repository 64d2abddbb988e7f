//! What came of dispatched actions.

use laas_evidence::Digest;
use laas_gate::live::rules::Case;
use laas_gate::live::{Action, Change, Code, Effect, EffectOutcome, Harm, Receipt};

use crate::api::{Settled, Unsettled};
use crate::store::{EffectRow, NewEffect};
use crate::tokenizer::Key;
use crate::trace::{Event, receipt_id};
use crate::{Error, Transaction};

/// The most rows that a listing gives.
pub(crate) const MAX_LISTED: i64 = 1000;

impl Transaction<'_> {
    fn effect_keys(&self, action: &Action) -> [Key; 3] {
        let [call, effect] =
            action.keys.map_or([action.digest; 2], |keys| [keys.call, keys.effect]);
        [action.digest, call, effect].map(|digest| self.tokenizer.action(digest))
    }

    /// Whether the same call is in flight, or nobody knows what came of one that does the same.
    pub(crate) fn is_unknown(&self, action: &Action) -> Result<bool, Error> {
        let [exact, call, _] = self.effect_keys(action);
        // An argument that no rule reads may tell two honest calls apart, until one is overdue.
        let due = if action.fully_read { jiff::Timestamp::MAX } else { self.now };
        action.effects().try_fold(self.store.is_in_flight([exact, call])?, |found, effect| {
            Ok(found || self.store.is_unknown_by(self.tokenizer.action(effect), due)?)
        })
    }

    /// Written before the dispatch, so that a crash leaves an unknown effect and not none.
    pub(crate) fn open_effect(&self, action: &Action, receipt: &Receipt) -> Result<(), Error> {
        if !action.external_effect {
            return Ok(());
        }
        self.store.open_effect(&NewEffect {
            sequence: self.tail.sequence,
            keys: self.effect_keys(action),
            parts: &Vec::from_iter(action.parts.iter().map(|part| self.tokenizer.action(*part))),
            case: receipt.case.as_ref(),
            at: self.now,
            deadline: self.policy.rules().effect_deadline.after(self.now),
        })
    }

    /// The harmful effects in a case's window, and those of any age that are unknown and overdue.
    pub(crate) fn budget_spent(&self, case: &Case) -> Result<u64, Error> {
        let Some(budget) = case.error_budget else { return Ok(0) };
        self.store.costly_effects(&case.id, budget.window.before(self.now), self.now)
    }

    /// A proxy reports once, before the deadline. After that it takes a signed `reconciliation`.
    pub(crate) fn settle(
        &mut self,
        effect: &Effect,
        reconciliation: Option<Digest>,
    ) -> Result<Settled, Error> {
        let (sequence, entry) = self.entry(&effect.receipt)?;
        let EffectRow { action, case, deadline, succeeded: known, reported, harmful: was_harmful } =
            self.store.effect(sequence)?.ok_or(Error::NotFound("dispatched effect"))?;
        let succeeded = match effect.outcome {
            EffectOutcome::Succeeded if effect.observed.is_none() => {
                return Err(Error::Malformed(
                    "a success must give the `observed` digest".to_owned(),
                ));
            }
            EffectOutcome::Succeeded => Some(true),
            EffectOutcome::Failed => Some(false),
            EffectOutcome::Unknown => None,
        };
        if known.is_some() && known != succeeded {
            return Err(Error::Conflict("the effect has been settled otherwise"));
        }
        if known != succeeded && reconciliation.is_none() && (reported || deadline <= self.now) {
            return Err(Error::Conflict("only a signed reconciliation can settle this effect now"));
        }

        let mismatch =
            effect.observed.is_some_and(|observed| self.tokenizer.action(observed) != action);
        let settled = Settled {
            receipt: effect.receipt.clone(),
            outcome: effect.outcome,
            harmful: was_harmful || effect.harmful || mismatch,
            findings: mismatch
                .then(|| Code::EffectMismatch.on(&effect.receipt))
                .into_iter()
                .collect(),
        };
        let case = case.and_then(|id| self.policy.rules().case(&id));
        // Before as well as after, or a late outcome would hide a budget that had run out.
        case.map(|case| self.demote(case)).transpose()?;
        self.store.settle_effect(sequence, succeeded, settled.harmful)?;
        self.append(entry.actor_id, Event::Effect { effect: settled.clone(), reconciliation })?;
        if let Some(case) = case.filter(|_| settled.harmful && !was_harmful) {
            let (case, receipt) = (case.id.clone(), effect.receipt.clone());
            self.learn(Change::Harmed(Harm { case, receipt, at: self.now }), None)?;
        }
        case.map(|case| self.demote(case)).transpose()?;
        Ok(settled)
    }

    /// The oldest effects whose outcome is not known.
    pub(crate) fn unsettled(&self) -> Result<Vec<Unsettled>, Error> {
        let rows = self.store.unknown_effects(self.now, MAX_LISTED)?.into_iter();
        let listed = rows.map(|(sequence, hash, dispatched_at, needs_reconciliation)| Unsettled {
            receipt: receipt_id(sequence, hash),
            dispatched_at,
            needs_reconciliation,
        });
        Ok(listed.collect())
    }
}
