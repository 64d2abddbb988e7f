//! What the record alone holds against a pass that still stands, so that an export shows it too.

use laas_policy::{Tier, VerifierKind};
use laas_registry::{Judged, Qualification};

/// Whether a change to its verifier or its actor could go unseen.
pub(crate) fn lists_no_dependencies(known: &Qualification) -> bool {
    known.actor.depends_on.is_empty()
        || (known.verifier.whole.kind != VerifierKind::Human
            && known.verifier.components().all(|part| part.depends_on.is_empty()))
}

/// The last attempt that earned less than `ceiling`, after the event that it is `standing` on or
/// the verdicts that it was last `granted` on.
pub(crate) fn setback<'a>(
    known: &'a Qualification,
    granted: &Judged,
    standing: u64,
    ceiling: Option<Tier>,
) -> Option<&'a Judged> {
    // Passing again on older verdicts does not answer newer ones that failed.
    let sections = granted.attempt.sections.values();
    let newest = sections.map(|record| record.first_event.unwrap_or(granted.sequence)).max();
    known.attempts.iter().rfind(|Judged { attempt, sequence, .. }| {
        let has_new_verdicts = attempt.sections.values().any(|record| record.first_event.is_none());
        let earned = attempt.grant.as_ref().map(|grant| grant.ct_ceiling);
        (*sequence > standing || (has_new_verdicts && Some(*sequence) > newest))
            && earned < ceiling.min(Some(attempt.target_ct))
    })
}

/// Why nobody should take this pass as settled, if there is a reason.
pub(crate) fn on_record(known: &Qualification, pass: &Judged) -> Option<String> {
    let ceiling = pass.attempt.grant.as_ref()?.ct_ceiling;
    let setback = setback(known, pass, pass.sequence, Some(ceiling));
    let setback = setback.map(|it| format!("A later attempt, event {}, earned less.", it.sequence));
    let undeclared = || "The verifier or the actor lists no `depends_on`.".to_owned();
    setback.or_else(|| lists_no_dependencies(known).then(undeclared))
}
