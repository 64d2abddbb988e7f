//! Signed records coming in, and what they add up to for each case.

use laas_evidence::Envelope;
use laas_gate::live::rules::Case;
use laas_gate::live::{Argument, Change, ExceptionView, Record, Signed};

use crate::api::{Applied, Stored};
use crate::{Error, Session};

impl Session<'_> {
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
    pub fn submit(&mut self, envelope: Envelope) -> Result<Stored, Error> {
        let signed = Signed::open(&envelope, self.now)?;
        let (id, record) = (signed.id, &signed.statement.record);
        if self.knowledge.has(id) {
            return Ok(Stored { id, findings: Vec::new() });
        }
        self.demote_all()?;
        let case = if let Record::Promotion(promotion) = record {
            self.policy.rules().case(promotion.case.as_str())
        } else {
            None
        };
        let spent = case.map(|case| self.budget_spent(case)).transpose()?.unwrap_or(0);
        let mut findings =
            Vec::from_iter(self.policy.accept(&signed, self.knowledge, spent, self.now)?);
        match record {
            Record::Approval(answer) if findings.is_empty() => self.close_review(answer.context)?,
            Record::Reconciliation(effect) => findings = self.settle(effect, Some(id))?.findings,
            _ => {}
        }
        self.learn(Change::Recorded(Box::new(signed)), Some(envelope))?;
        self.demote_all()?;
        Ok(Stored { id, findings })
    }

    /// Every case as it stands.
    pub fn cases(&mut self) -> Result<Vec<Argument>, Error> {
        let (policy, now) = (self.policy, self.now);
        let argument = |case| {
            let spent = self.demote(case)?;
            Ok(policy.argument(case, self.knowledge, spent, now))
        };
        policy.rules().cases.iter().map(argument).collect()
    }

    /// The register of exceptions.
    pub fn exceptions(&self) -> Vec<ExceptionView> {
        self.policy.register(self.knowledge, self.now)
    }

    /// The policy that is applied.
    pub fn applied(&self) -> Applied {
        let policy = self.policy;
        Applied {
            policy_digest: policy.digest(),
            bundle: policy.bundle().id().to_owned(),
            registry_size: policy.size(),
            rules: policy.rules().clone(),
        }
    }
}
