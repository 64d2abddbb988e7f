//! What came of dispatched actions.

use jiff::Timestamp;
use laas_evidence::{Digest, Name};
use laas_gate::live::rules::Case;
use laas_gate::live::{Code, Effect, EffectOutcome, Receipt};

use crate::api::{Settled, Unsettled};
use crate::trace::{Event, receipt_id};
use crate::{Error, Session};

/// The most rows that a listing gives.
pub(crate) const MAX_LISTED: i64 = 1000;

impl Session<'_> {
    /// Written before the dispatch, so that a crash leaves an unknown effect and not none.
    pub(crate) fn open_effect(&self, receipt: &Receipt) -> Result<(), Error> {
        let deadline = self.policy.rules().effect_deadline.after(self.now).as_microsecond();
        let (action, case) =
            (self.action_key(receipt.context.action), receipt.case.as_ref().map(Name::as_str));
        let insert =
            "INSERT INTO effects (sequence, action, case_id, at, deadline) VALUES (?, ?, ?, ?, ?)";
        self.store
            .run(insert, (self.tail.sequence as i64, action, case, self.micros(), deadline))
            .map(drop)
    }

    pub(crate) fn is_unknown(&self, action: Digest) -> Result<bool, Error> {
        let query = "SELECT 1 FROM effects WHERE action = ? AND succeeded IS NULL";
        Ok(self.store.value::<i64>(query, [self.action_key(action)])?.is_some())
    }

    /// The effects in a case's window that are harmful, or were still unknown at their deadline.
    pub(crate) fn budget_spent(&self, case: &Case) -> Result<u64, Error> {
        let Some(budget) = case.error_budget else { return Ok(0) };
        let query = "SELECT count(*) FROM effects INDEXED BY effects_costly
            WHERE case_id IS NOT NULL AND (harmful OR succeeded IS NULL)
            AND case_id = ? AND at > ? AND (harmful OR deadline <= ?)";
        self.store.count(
            query,
            (case.id.as_str(), budget.window.before(self.now).as_microsecond(), self.micros()),
        )
    }

    /// A proxy's one report on an action that it dispatched, before the effect's deadline.
    pub fn report(&mut self, effect: &Effect) -> Result<Settled, Error> {
        self.settle(effect, None)
    }

    /// `reconciliation` is the signed record that says so, if there is one.
    pub(crate) fn settle(
        &mut self,
        effect: &Effect,
        reconciliation: Option<Digest>,
    ) -> Result<Settled, Error> {
        let (sequence, entry) = self.entry(&effect.receipt)?;
        let query = "SELECT action, case_id, deadline, succeeded, reported, harmful FROM effects WHERE sequence = ?";
        let row = self
            .store
            .rows::<([u8; 16], Option<String>, i64, Option<bool>, bool, bool)>(
                query,
                [sequence as i64],
            )?
            .pop();
        let (action, case, deadline, known, reported, was_harmful) =
            row.ok_or(Error::NotFound("dispatched effect"))?;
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
        if known != succeeded && reconciliation.is_none() && (reported || deadline <= self.micros())
        {
            return Err(Error::Conflict("only a signed reconciliation can settle this effect now"));
        }

        let mismatch = effect.observed.is_some_and(|observed| self.action_key(observed) != action);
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
        let update =
            "UPDATE effects SET succeeded = ?, reported = 1, harmful = ? WHERE sequence = ?";
        self.store.run(update, (succeeded, settled.harmful, sequence as i64))?;
        self.append(entry.actor_id, Event::Effect { effect: settled.clone(), reconciliation })?;
        case.map(|case| self.demote(case)).transpose()?;
        Ok(settled)
    }

    /// The oldest effects whose outcome is not known.
    pub fn unsettled(&self) -> Result<Vec<Unsettled>, Error> {
        let query = "SELECT sequence, hash, effects.at, reported OR deadline <= ?
            FROM effects INDEXED BY effects_unknown JOIN trace USING (sequence)
            WHERE succeeded IS NULL ORDER BY sequence LIMIT ?";
        let rows =
            self.store.rows::<(i64, [u8; 32], i64, bool)>(query, [self.micros(), MAX_LISTED])?;
        let listed = rows.into_iter().map(|(sequence, hash, at, needs_reconciliation)| Unsettled {
            receipt: receipt_id(sequence.unsigned_abs(), hash.into()),
            dispatched_at: Timestamp::from_microsecond(at).unwrap_or_default(),
            needs_reconciliation,
        });
        Ok(listed.collect())
    }
}
