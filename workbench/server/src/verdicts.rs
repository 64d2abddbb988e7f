//! What the gate remembers of verdicts: passes are bound and spent, and refusals stand.

use laas_gate::live::{Action, Identity, ReceivedVerdict};

use crate::tokenizer::Key;
use crate::{Error, Transaction};

impl Transaction<'_> {
    /// Stores every authentic refusal that came with an action. This comes before anything that
    /// can turn the request away.
    pub(crate) fn keep_refusals(&self, action: &Action, identity: Identity) -> Result<(), Error> {
        let refusals =
            action.circumstances.verdicts.iter().filter(|received| {
                !received.verdict.passes() && self.policy.is_authentic(received)
            });
        for received in refusals {
            // A signer's slow clock must not make its refusal expire on the way.
            let expires = self.policy.rules().deadline.after(self.now);
            let refusal = ReceivedVerdict { expires, ..received.clone() };
            match refusal.verdict.action {
                own if own == action.digest => {
                    self.remember_refusal(action, self.refusal_keys(action, identity), &refusal)?
                }
                other => {
                    self.store.add_refusal(self.key_for(action, &[&other.bytes()]), &refusal)?
                }
            }
        }
        Ok(())
    }

    fn refusal_keys(&self, action: &Action, identity: Identity) -> [Key; 2] {
        [identity.digest, identity.call].map(|digest| self.key_for(action, &[&digest.bytes()]))
    }

    /// Leaves an action with its authentic passes, as the state has them, and the refusals that
    /// stand against it.
    pub(crate) fn recall_verdicts(
        &self,
        action: &mut Action,
        identity: Identity,
    ) -> Result<(), Error> {
        let mut verdicts = std::mem::take(&mut action.circumstances.verdicts);
        // Anyone can sign anything, and what is left here is stored.
        verdicts.retain(|received| {
            received.verdict.action == action.digest
                && received.verdict.passes()
                && self.now < received.expires
                && self.policy.is_authentic(received)
        });
        for received in &mut verdicts {
            let Some(pass) = &mut received.pass else { continue };
            let known = self.store.pass(pass.id)?;
            let (terms, spent) = known.clone().unwrap_or((pass.terms.clone(), false));
            let spent = spent || self.store.predates_spending(pass.issued)?;
            (pass.terms, pass.spent) = (self.policy.bind_pass(terms, pass.issued, action), spent);
            if !action.circumstances.shadow && known.is_none_or(|(terms, _)| terms != pass.terms) {
                self.store.bind_pass(pass.id, &pass.terms, received.expires)?;
            }
        }
        let refusals = self.store.refusals(self.refusal_keys(action, identity), self.now)?;
        verdicts.extend(refusals.into_iter().map(|mut refusal| {
            refusal.verdict.action = action.digest;
            refusal
        }));
        action.circumstances.verdicts = verdicts;
        Ok(())
    }

    /// An exact verifier gives way to nothing but a correction, so its refusal is of that spelling
    /// alone and costs nothing.
    fn remember_refusal(
        &self,
        action: &Action,
        [exact, call]: [Key; 2],
        refusal: &ReceivedVerdict,
    ) -> Result<(), Error> {
        let (rules, said) = (self.policy.rules(), &refusal.verdict);
        let class = rules.tools.get(&action.tool).and_then(|tool| tool.claim_class.as_ref());
        if class.is_some_and(|class| self.policy.is_exact(class, &said.verifier, &said.version)) {
            return self.store.add_refusal(exact, refusal);
        }
        self.store.add_refusal(call, refusal)?;
        let until = rules.refusal_budget().window.after(self.now);
        let own = self.refusal_budgets(action).pop();
        own.map_or(Ok(()), |budget| self.store.charge_refusal(budget, call, until))
    }

    /// The actor's own budget, and then its principal's. An actor can try calls out with its own
    /// token, where it has no principal, so those count for every principal.
    fn refusal_budgets(&self, action: &Action) -> Vec<Key> {
        let tool = self.policy.rules().tools.get(&action.tool);
        let Some(class) = tool.and_then(|tool| tool.claim_class.as_ref()) else {
            return Vec::new();
        };
        let actor = self.tokenizer.party(action.actor.as_str(), None);
        let parties =
            [actor.as_str()].into_iter().chain(action.principal().filter(|p| *p != actor));
        parties
            .map(|party| self.key_for(action, &[party.as_bytes(), class.as_str().as_bytes()]))
            .collect()
    }

    /// How many refusals count against an action, as far as the decision needs to know.
    pub(crate) fn refusals_charged(&self, action: &Action) -> Result<u64, Error> {
        let most = self.policy.rules().refusal_budget().allowed.get().saturating_mul(2);
        let budgets = self.refusal_budgets(action).into_iter();
        budgets.map(|budget| self.store.refusals_charged(budget, self.now, most)).sum()
    }
}
