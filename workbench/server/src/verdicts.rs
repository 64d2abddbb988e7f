//! What the gate remembers of verdicts: passes are bound and spent, and refusals stand.

use laas_evidence::Name;
use laas_gate::live::{
    Action, Identity, Period, ReceivedVerdict, Record, Reliance, Signed, Verdict,
};

use crate::proposal::{Proposed, Turn};
use crate::tokenizer::Key;
use crate::{Error, Transaction};

/// How long other gates wait for the answer that one has asked a verifier for.
const LONGEST_TURN: Period = Period::minutes(1);

impl Transaction<'_> {
    /// Writes down that a sampled verifier is being asked, so that no crash or lost connection can
    /// hide a refusal. There is no turn while another gate is asking.
    pub(crate) fn take_turn(
        &self,
        action: &Action,
        proposed: &Proposed,
        picked: &Reliance,
    ) -> Result<Option<Turn>, Error> {
        let is_exact = |class| self.policy.is_exact(class, &picked.id, &picked.version);
        if proposed.turn == Turn::Unsought || self.claim_class(action).is_some_and(is_exact) {
            return Ok(Some(Turn::Sought));
        }
        let [_, call] = self.refusal_keys(proposed.call.identity);
        match self.store.asked_at(call)? {
            Some(at) => Ok((LONGEST_TURN.after(at) <= self.now).then_some(Turn::Sought)),
            None => self.store.set_asked(call, Some(self.now)).map(|()| Some(Turn::Held)),
        }
    }

    pub(crate) fn note_answered(&self, identity: Identity) -> Result<(), Error> {
        let [_, call] = self.refusal_keys(identity);
        self.store.set_asked(call, None)
    }

    /// Whether a turn at the verifier ran out, and so may have ended in a refusal.
    pub(crate) fn is_unanswered(&self, action: &Action, identity: Identity) -> Result<bool, Error> {
        if self.claim_class(action).is_none() {
            return Ok(false);
        }
        let [_, call] = self.refusal_keys(identity);
        Ok(self.store.asked_at(call)?.is_some_and(|at| LONGEST_TURN.after(at) <= self.now))
    }

    fn claim_class(&self, action: &Action) -> Option<&Name> {
        self.policy.rules().tools.get(&action.tool)?.claim_class.as_ref()
    }

    /// A verdict as it is to be stored, if it is an authentic refusal.
    fn as_refusal(&self, received: &ReceivedVerdict) -> Option<ReceivedVerdict> {
        // A signer's slow clock must not make its refusal expire on the way.
        let expires = self.policy.rules().deadline.after(self.now);
        let refuses = !received.verdict.passes() && self.policy.is_authentic(received);
        refuses.then(|| ReceivedVerdict { expires, ..received.clone() })
    }

    /// A person can overrule an abstention, so one never takes the place of a firmer refusal.
    fn keep_refusal(&self, key: Key, refusal: &ReceivedVerdict) -> Result<(), Error> {
        let is_firmer = |standing: &ReceivedVerdict| !standing.verdict.abstains();
        if refusal.verdict.abstains()
            && self.store.refusals([key; 2], self.now)?.iter().any(is_firmer)
        {
            return Ok(());
        }
        self.store.add_refusal(key, refusal)
    }

    /// Stores a refusal that came with no call. Says whether the record was one.
    pub(crate) fn keep_lone_refusal(&self, signed: &Signed) -> Result<bool, Error> {
        let received = ReceivedVerdict::signed(signed.clone());
        let Some(refusal) = received.and_then(|received| self.as_refusal(&received)) else {
            return Ok(false);
        };
        let (said, exact) = (&refusal.verdict, self.tokenizer.action(refusal.verdict.action));
        if self.keep_refusal_of(exact, &refusal)? {
            return Ok(true);
        }
        // Until its call comes, it is charged to whoever its signer says that it was for.
        let Record::Verdict(Verdict { terms, .. }) = &signed.statement.record else {
            return Ok(true);
        };
        let principal = terms.as_ref().and_then(|terms| terms.principal.as_deref());
        for known in self.ledger.qualifications() {
            let class = &known.claim_class;
            if known.verifier.whole.id == said.verifier && !self.is_exact(Some(class), said) {
                let party =
                    self.tokenizer.party(principal.unwrap_or(known.actor.id.as_str()).trim(), None);
                let budget = self.tokenizer.key(&[party.as_bytes(), class.as_str().as_bytes()]);
                self.store.charge_refusal(budget, exact, self.now)?;
            }
        }
        Ok(true)
    }

    /// Stores a refusal against the exact call that it names, and against that call's other
    /// spellings if it has been proposed. Says whether it has.
    fn keep_refusal_of(&self, exact: Key, refusal: &ReceivedVerdict) -> Result<bool, Error> {
        self.keep_refusal(exact, refusal)?;
        let proposals = self.store.proposals_of(exact)?;
        for (call, budget, class) in &proposals {
            if !self.is_exact(class.parse().ok().as_ref(), &refusal.verdict) {
                self.keep_refusal(*call, refusal)?;
                self.store.charge_refusal(*budget, *call, self.now)?;
            }
        }
        Ok(!proposals.is_empty())
    }

    /// An exact verifier gives way to nothing but a correction, so its refusal is of one spelling
    /// alone and costs nothing.
    fn is_exact(&self, class: Option<&Name>, said: &Verdict) -> bool {
        class.is_some_and(|class| self.policy.is_exact(class, &said.verifier, &said.version))
    }

    /// Stores every authentic refusal that came with an action, or before it, before anything can
    /// turn the request away. One that names another call may be of a respelling, so it holds for both.
    pub(crate) fn keep_refusals(&self, action: &Action, identity: Identity) -> Result<(), Error> {
        let (carried, class) = (&action.circumstances.verdicts, self.claim_class(action));
        if carried.is_empty() && class.is_none() {
            return Ok(());
        }
        let ([exact, call], budgets) = (self.refusal_keys(identity), self.refusal_budgets(action));
        let mut earlier = Vec::new();
        if let Some((class, budget)) = class.zip(budgets.last()) {
            let until = self.policy.rules().deadline.after(self.now);
            if self.store.proposals_of(exact)?.is_empty() {
                earlier = self.store.refusals([exact; 2], self.now)?;
            }
            self.store.note_proposal(exact, (call, *budget, class), until)?;
        }
        if !earlier.is_empty() {
            self.refund(&budgets, exact)?;
        }
        for refusal in carried.iter().filter_map(|one| self.as_refusal(one)).chain(earlier) {
            let named = self.tokenizer.action(refusal.verdict.action);
            let is_known = named == exact || self.keep_refusal_of(named, &refusal)?;
            if self.is_exact(class, &refusal.verdict) {
                self.keep_refusal(exact, &refusal)?;
                continue;
            }
            self.keep_refusal(call, &refusal)?;
            if let Some(budget) = budgets.last().filter(|_| named == exact || !is_known) {
                self.store.charge_refusal(
                    *budget,
                    if named == exact { call } else { named },
                    self.now,
                )?;
            }
        }
        Ok(())
    }

    /// Dates a charge before any window.
    fn refund(&self, budgets: &[Key], call: Key) -> Result<(), Error> {
        budgets
            .iter()
            .try_for_each(|it| self.store.charge_refusal(*it, call, jiff::Timestamp::UNIX_EPOCH))
    }

    /// A refusal is as true of a shadow call as of any other, so the two share these keys.
    pub(crate) fn refusal_keys(&self, identity: Identity) -> [Key; 2] {
        [identity.digest, identity.call].map(|digest| self.tokenizer.action(digest))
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
        let mut refusals = self.store.refusals(self.refusal_keys(identity), self.now)?;
        for then in &action.renamed {
            let keys = then.map(|digest| self.tokenizer.action(digest));
            refusals.extend(self.store.refusals(keys, self.now)?);
        }
        verdicts.extend(refusals.into_iter().map(|mut refusal| {
            refusal.verdict.action = action.digest;
            refusal
        }));
        action.circumstances.verdicts = verdicts;
        Ok(())
    }

    /// An abstention that a person has let through was no attempt to wear the verifier down.
    pub(crate) fn refund_abstention(
        &self,
        action: &Action,
        identity: Identity,
    ) -> Result<(), Error> {
        let [_, call] = self.refusal_keys(identity);
        self.refund(&self.refusal_budgets(action), call)
    }

    /// The actor's own budget, and then its principal's. An actor can try calls out with its own
    /// token, where it has no principal, so those count for every principal.
    fn refusal_budgets(&self, action: &Action) -> Vec<Key> {
        let Some(class) = self.claim_class(action) else {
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
        let limit = self.policy.rules().refusal_budget();
        let (most, since) = (limit.allowed.get().saturating_mul(2), limit.window.before(self.now));
        let budgets = self.refusal_budgets(action).into_iter();
        budgets.map(|budget| self.store.refusals_charged(budget, since, most)).sum()
    }
}
