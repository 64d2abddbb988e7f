//! Signed records coming in, and what they add up to for each case.

use laas_evidence::Envelope;
use laas_gate::live::rules::Case;
use laas_gate::live::{
    Argument, Arrival, Change, Effect, EffectOutcome, ExceptionView, Record, Signed,
};

use crate::api::{Applied, Stored};
use crate::trace::ticket_for;
use crate::{Error, Transaction};

impl Transaction<'_> {
    /// Stores the demotions that a case is due, and gives what its error budget has spent.
    pub(crate) fn demote(&mut self, case: &Case) -> Result<u64, Error> {
        let spent = self.budget_spent(case)?;
        for demotion in self.policy.demotions(case, self.knowledge, spent, self.now) {
            self.learn(Change::Demoted(demotion), None)?;
        }
        Ok(spent)
    }

    pub(crate) fn demote_all(&mut self) -> Result<(), Error> {
        self.policy.rules().cases.iter().try_for_each(|case| self.demote(case).map(drop))
    }

    /// Takes in a signed record. Sending the same one again changes nothing.
    pub(crate) fn submit(&mut self, envelope: Envelope) -> Result<Stored, Error> {
        let mut signed = Signed::open(&envelope, self.now)?;
        let (id, policy, tokenizer) = (signed.id, self.policy, self.tokenizer);
        if self.knowledge.has(id) || self.keep_lone_refusal(&signed)? {
            return Ok(Stored { id, findings: Vec::new() });
        }
        self.demote_all()?;
        let (mut budget_spent, mut review, mut task) = (0, None, None);
        match &signed.statement.record {
            Record::Promotion(promotion) => {
                let case = policy.rules().case(promotion.case.as_str());
                budget_spent = case.map(|case| self.budget_spent(case)).transpose()?.unwrap_or(0);
            }
            Record::Approval(answer) => {
                let found =
                    self.store.question(&ticket_for(answer.context), policy.pin(), self.now)?;
                review = found.filter(|(context, ..)| *context == answer.context);
            }
            Record::Exception(granted) => {
                let named = granted.task.as_ref().zip(policy.rules().case(granted.case.as_str()));
                task = match named.map(|(id, case)| self.task(id, &case.actor)) {
                    None | Some(Err(Error::NotFound(_))) => None,
                    Some(found) => Some(found?),
                };
            }
            _ => {}
        }
        let conceal = &|name: &str| tokenizer.party(name, None);
        let arrival = Arrival {
            budget_spent,
            review: review.as_ref().map(|(_, asked, open)| (asked, *open)),
            task: task.as_ref(),
            conceal,
        };
        let mut findings =
            Vec::from_iter(policy.accept(&mut signed, self.knowledge, arrival, self.now)?);

        let mut consequences = Vec::new();
        match (&signed.statement.record, &review) {
            (Record::Approval(answer), Some((_, asked, _))) if findings.is_empty() => {
                match asked.keys.filter(|_| !answer.approved) {
                    // They open again with the rejection on them, so that nobody overrides it blindly.
                    Some(keys) => self.store.close_reviews_of(keys.effect)?,
                    None => self.store.close_review(&asked.context.task)?,
                }
            }
            (Record::Reconciliation(effect), _) => {
                let outcome =
                    if findings.is_empty() { effect.outcome } else { EffectOutcome::Unknown };
                let effect = Effect { outcome, ..effect.clone() };
                findings.extend(self.settle(&effect, Some(id))?.findings)
            }
            (Record::Facts(facts), _) => {
                let mut own = facts.clone();
                own.retain(|name, _| signed.intake.iter().all(|it| !it.left_out.contains(name)));
                consequences = policy.on_facts(&own, self.knowledge, self.now);
            }
            _ => {}
        }
        self.learn(Change::Recorded(Box::new(signed)), Some(envelope))?;
        self.learn_all(consequences)?;
        self.demote_all()?;
        Ok(Stored { id, findings })
    }

    /// Every case as it stands.
    pub(crate) fn cases(&mut self) -> Result<Vec<Argument>, Error> {
        let (policy, now) = (self.policy, self.now);
        let argument = |case| {
            let spent = self.demote(case)?;
            Ok(policy.argument(case, self.knowledge, spent, now))
        };
        policy.rules().cases.iter().map(argument).collect()
    }

    /// The register of exceptions.
    pub(crate) fn exceptions(&self) -> Vec<ExceptionView> {
        self.policy.register(self.knowledge, self.now)
    }

    /// The policy that is applied.
    pub(crate) fn applied(&self) -> Applied {
        let policy = self.policy;
        Applied {
            policy_digest: policy.digest(),
            pin: policy.pin(),
            bundle: policy.bundle().id().to_owned(),
            registry_size: policy.size(),
            rules: policy.rules().clone(),
            keys: policy.current_keys().cloned().collect(),
        }
    }
}
