//! The verifiers that the live gate's pinned rules rely on.

use std::collections::BTreeSet;

use laas_evidence::Name;
use laas_gate::live::Policy;
use laas_registry::Qualification;

/// A verifier that some tool of some actor relies on.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Need {
    pub actor: Name,
    pub claim_class: Name,
    /// An exact `id@version`, where the rules do not leave the choice to the registry.
    pub pin: Option<String>,
}

impl Need {
    pub fn is_met_by(&self, known: &Qualification) -> bool {
        (&self.actor, &self.claim_class) == (&known.actor.id, &known.claim_class)
            && self.pin.as_ref().is_none_or(|pin| *pin == known.verifier.pin())
    }
}

pub(super) fn needs(policy: &Policy) -> BTreeSet<Need> {
    let rules = policy.rules();
    let uses = rules.actors.iter().flat_map(|(actor, envelope)| {
        envelope.tools.iter().filter_map(move |tool| Some((actor, rules.tools.get(tool)?)))
    });
    uses.filter_map(|(actor, tool)| {
        Some(Need {
            actor: actor.clone(),
            claim_class: tool.claim_class.clone()?,
            pin: tool.verifier.clone(),
        })
    })
    .collect()
}
