//! What came of dispatched actions.

use laas_evidence::Digest;
use laas_gate::live::rules::Case;
use laas_gate::live::{Action, Change, Code, Effect, EffectOutcome, Finding, Harm, Receipt};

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

    fn part_keys(&self, action: &Action) -> Vec<Key> {
        let parts = action.parts.iter().chain(action.gist.iter().map(|gist| &gist.reading));
        parts.map(|part| self.tokenizer.action(*part)).collect()
    }

    /// Whether the same call is in flight, or nobody knows what came of one that does the same.
    pub(crate) fn is_unknown(&self, action: &Action) -> Result<bool, Error> {
        let [exact, call, _] = self.effect_keys(action);
        // An argument that no rule reads may tell two honest calls apart, until one is overdue.
        let due = if action.fully_read { jiff::Timestamp::MAX } else { self.now };
        let mut in_flight = self.store.is_in_flight([exact, call])?;
        for then in &action.renamed {
            in_flight |=
                self.store.is_in_flight(then.map(|digest| self.tokenizer.action(digest)))?;
        }
        for reading in &action.earlier_readings {
            for (sequence, is_due) in
                self.store.unknown_with(self.tokenizer.action(*reading), due)?
            {
                // Once its payload is gone, it may have been any call.
                let then = self.store.payload(sequence)?.and_then(|payload| payload.action.gist);
                in_flight |= then.zip(action.gist.as_ref()).is_none_or(|(then, now)| {
                    if is_due { then.may_do_as(now) } else { then.may_be(now) }
                });
            }
        }
        action.effects().try_fold(in_flight, |found, effect| {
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
            parts: &self.part_keys(action),
            case: receipt.case.as_ref(),
            at: self.now,
            deadline: self.policy.rules().effect_deadline.after(self.now),
        })
    }

    /// The harmful effects in a case's window, and those of any age that are unknown and overdue.
    pub(crate) fn budget_spent(&self, case: &Case) -> Result<u64, Error> {
        let Some(budget) = case.error_budget else { return Ok(0) };
        let since = budget.window.before(self.now);
        self.policy.ids_of(case).map(|id| self.store.costly_effects(id, since, self.now)).sum()
    }

    /// A proxy reports once, before the deadline. After that it takes a signed `reconciliation`.
    /// Bad news needs none: harm counts even in a report that is turned away, and `failed` can be
    /// taken back.
    pub(crate) fn settle(
        &mut self,
        effect: &Effect,
        reconciliation: Option<Digest>,
    ) -> Result<Settled, Error> {
        let (sequence, entry) = self.entry(&effect.receipt)?;
        let EffectRow { action, case, deadline, succeeded: known, reported, harmful: was_harmful } =
            self.store.effect(sequence)?.ok_or(Error::NotFound("dispatched effect"))?;
        let mismatch =
            effect.observed.is_some_and(|observed| self.tokenizer.action(observed) != action);
        let said = match effect.outcome {
            EffectOutcome::Succeeded => Some(true),
            // Something else was executed, or harm was done, so something may have happened.
            EffectOutcome::Failed if mismatch || effect.harmful => None,
            EffectOutcome::Failed => Some(false),
            EffectOutcome::Unknown => None,
        };
        let is_doubted =
            reconciliation.is_some() && effect.outcome == EffectOutcome::Failed && effect.harmful;
        let doubt = is_doubted.then(|| {
            let why = "a call that did harm may have done something; reconcile it again without `harmful`";
            Finding { message: why.into(), ..Code::EffectUnknown.on(&effect.receipt) }
        });
        let needs_signing =
            known != said && (reported || deadline <= self.now) && reconciliation.is_none();
        let (succeeded, refusal) = match (known, said) {
            (Some(false), None) => (None, None),
            (_, Some(true)) if effect.observed.is_none() => {
                let why = "a success must give the `observed` digest".to_owned();
                (known.filter(|succeeded| *succeeded), Some(Error::Malformed(why)))
            }
            // Its proxy has said both, so nobody knows that nothing happened.
            _ if needs_signing => (
                known.filter(|succeeded| *succeeded),
                Some(Error::Conflict("only a signed reconciliation can settle this effect now")),
            ),
            _ => (said, None),
        };

        let settled = Settled {
            receipt: effect.receipt.clone(),
            outcome: match succeeded {
                Some(true) => EffectOutcome::Succeeded,
                Some(false) => EffectOutcome::Failed,
                None => EffectOutcome::Unknown,
            },
            harmful: was_harmful || effect.harmful || mismatch,
            findings: Vec::from_iter(
                mismatch.then(|| Code::EffectMismatch.on(&effect.receipt)).or(doubt),
            ),
        };
        let is_news = succeeded != known || settled.harmful != was_harmful;
        if refusal.is_none() || is_news {
            let policy = self.policy;
            let is_its =
                |own: &&Case| policy.ids_of(own).any(|id| Some(id.as_str()) == case.as_deref());
            let cases = Vec::from_iter(policy.rules().cases.iter().filter(is_its));
            // Before as well as after, or a late outcome would hide a budget that had run out.
            cases.iter().try_for_each(|case| self.demote(case).map(drop))?;
            self.store.settle_effect(sequence, succeeded, settled.harmful)?;
            if known.is_some() && succeeded.is_none() {
                let parts =
                    self.store.payload(sequence)?.map(|payload| self.part_keys(&payload.action));
                self.store.reopen_effect(sequence, &parts.unwrap_or_default())?;
            }
            let reconciliation = reconciliation.filter(|_| refusal.is_none());
            self.append(entry.actor_id, Event::Effect { effect: settled.clone(), reconciliation })?;
            for case in cases {
                if settled.harmful && !was_harmful {
                    let (case, receipt) = (case.id.clone(), effect.receipt.clone());
                    self.learn(Change::Harmed(Harm { case, receipt, at: self.now }), None)?;
                }
                self.demote(case)?;
            }
        }
        refusal.map_or(Ok(settled), Err)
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
