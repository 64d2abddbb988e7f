//! What a revocation or an early expiry reaches.

use std::collections::BTreeSet;

use jiff::Timestamp;
use laas_evidence::{Component, Name, Verifier};

use crate::{Ending, Entry, Judged, Ledger, Qualification};

impl Ending {
    /// Whether this is a qualification that it names.
    pub(crate) fn names(&self, known: &Qualification) -> bool {
        known.verifier.whole.id == self.verifier
            && known.verifier.version.cmp_precedence(&self.version).is_eq()
            && self.is_for_role_of(known)
    }

    fn is_for_role_of(&self, known: &Qualification) -> bool {
        self.actor.as_ref().is_none_or(|actor| *actor == known.actor.id)
            && self.claim_class.as_ref().is_none_or(|class| *class == known.claim_class)
    }
}

impl Ledger {
    /// A member of a stack that stands revoked in the stack's role. Members have no versions, so a
    /// member is any version that it does not contradict, under any name.
    pub fn revoked_member<'a>(
        &self,
        stack: &'a Verifier,
        actor: &Name,
        claim_class: &Name,
    ) -> Option<&'a Name> {
        let is_revoked = |member: &&Component| {
            let versions = self.qualifications().filter(|known| {
                (&known.actor.id, &known.claim_class) == (actor, claim_class)
                    && (known.verifier.members.is_empty() || known.verifier.whole.id == member.id)
                    && member.could_be(&known.verifier.whole)
            });
            let attempts = Vec::from_iter(versions.flat_map(|known| &known.attempts));
            attempts.iter().any(|judged| judged.verdicts_revoked)
                && !attempts.iter().any(|judged| judged.attempt.grant.is_some() && !judged.revoked)
        };
        stack.members.iter().find(is_revoked).map(|member| &member.id)
    }

    /// An expiry ends what it names. A revocation is about a verifier and its verdicts, so it also
    /// ends that verifier under other names and numbers, what was later built on those verdicts, and
    /// its stacks. One in the first format keeps the reach that it had when it was signed.
    pub(crate) fn end(&mut self, ending: &Ending, entry: &Entry) {
        let named = Vec::from_iter(self.qualifications().filter(|known| ending.names(known)));
        let spreads = ending.expires_at.is_none() && !entry.first_format;
        let is_reached = |known: &Qualification, judged: &Judged| {
            let rests_on = |earlier: &Judged| {
                earlier.sequence < judged.sequence
                    && judged.sources().any(|event| {
                        event == earlier.sequence || earlier.sources().any(|own| own == event)
                    })
            };
            let is_its = |named: &&Qualification| {
                known.verifier.is_same_as(&named.verifier) || named.attempts.iter().any(rests_on)
            };
            ending.names(known)
                || (spreads && ending.is_for_role_of(known) && named.iter().any(is_its))
        };
        let reached = self.qualifications().flat_map(|known| {
            known.attempts.iter().filter(move |judged| is_reached(known, judged))
        });
        let reached = reached.map(|judged| judged.sequence).collect();
        self.end_events(&reached, ending.expires_at, entry.recorded_at);

        let is_stopped = |stack: &&Qualification| {
            self.revoked_member(&stack.verifier, &stack.actor.id, &stack.claim_class).is_some()
        };
        let stopped = self.qualifications().filter(is_stopped).flat_map(|stack| &stack.attempts);
        let stopped = stopped.filter(|it| !it.verdicts_revoked).map(|it| it.sequence).collect();
        self.end_events(&stopped, None, entry.recorded_at);
    }

    fn end_events(&mut self, events: &BTreeSet<u64>, at: Option<Timestamp>, now: Timestamp) {
        let attempts = self.qualifications.values_mut().flatten().flat_map(|q| &mut q.attempts);
        attempts.filter(|it| events.contains(&it.sequence)).for_each(|judged| judged.end(at, now));
    }
}
