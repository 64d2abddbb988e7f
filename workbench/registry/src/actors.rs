//! An actor's one current description. A decision record names its actor and not that actor's
//! fingerprint, so a pass counts only while nothing later says that the actor has changed.

use laas_evidence::{Actor, Name, Verifier};

use crate::{Judged, Ledger, Qualification};

impl Ledger {
    /// Says of a qualification whether a decisive attempt for these parties would end it.
    ///
    /// Another verifier's plan may describe the actor in less detail, and one that repeats a
    /// description in force says nothing new.
    pub fn would_outdate<'a>(
        &self,
        verifier: &'a Verifier,
        actor: &'a Actor,
        claim_class: &'a Name,
    ) -> impl Fn(&Qualification) -> bool + use<'a> {
        let is_in_force = |known: &Qualification| {
            known.actor == *actor
                && !known.superseded
                && known.attempts.iter().any(Judged::is_decisive)
        };
        let is_news = !self.qualifications().any(is_in_force);
        move |known| {
            let is_its_own =
                (&known.verifier.whole.id, &known.claim_class) == (&verifier.whole.id, claim_class);
            known.actor.id == actor.id
                && known.actor != *actor
                && (is_its_own || (is_news && !known.actor.says_all_of(actor)))
        }
    }
}
