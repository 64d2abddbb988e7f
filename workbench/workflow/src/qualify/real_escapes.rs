//! Real escapes that have joined a negative suite stay in it.

use laas_counts::Counts;
use laas_engine::negative::{NegativeSuite, Origins};
use laas_engine::qualify::{Claim, Code, Finding};
use laas_engine::text::counted;
use laas_evidence::EvidenceKind;
use laas_registry::Snapshot;

use crate::{Error, verification};

/// Objects to a suite with fewer of them than any earlier one for this verifier in this role.
pub(super) fn dropped(
    snapshot: &Snapshot,
    claim: &Claim,
    suite: &Counts,
) -> Result<Option<Finding>, Error> {
    let now = Origins::of(suite).map_or(0, |origins| origins.kept_escapes);
    for judged in snapshot.ledger().qualifications().flat_map(|known| &known.attempts) {
        let earlier = &judged.attempt;
        let is_ours = earlier.verifier.whole.id == claim.verifier.whole.id
            || earlier.verifier.is_same_as(&claim.verifier);
        let in_role = (&earlier.actor.id, &earlier.claim_class)
            == (&claim.actor.id, &claim.claim_class)
            && claim.scope.contains(&earlier.scope);
        let id = earlier.evidence.iter().find(|id| id.kind == EvidenceKind::NegativeSuite);
        let Some(id) = id.filter(|_| is_ours && in_role) else { continue };
        let then = verification::typed::<NegativeSuite>(snapshot, *id)?.origins;
        if let Some(then) = then.map(|origins| origins.kept_escapes).filter(|then| *then > now) {
            let message = format!(
                "The suite of event {} had {}, and this one has {now}. Put them back, with new \
                 labels if the old were wrong.",
                judged.sequence,
                counted(then, "real escape")
            );
            return Ok(Some(Finding::new(Code::EscapesDropped, message)));
        }
    }
    Ok(None)
}
