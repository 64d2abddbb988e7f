//! Another cut or scorecard over the same judges. It may answer a shown failure, but not with
//! verdicts that were there before the failure was.

use jiff::Timestamp;
use laas_engine::qualify::{Claim, Code, Finding};
use laas_evidence::{Digest, Section};
use laas_registry::{Entry, Event, Judged};

use super::history::History;
use super::scanning::Scanned;
use crate::overlap::Overlap;

impl History<'_> {
    /// Objects to a backtest that is older than such a failure, and leaves its cases out.
    pub fn unanswered_failure(
        &self,
        offered: &Scanned,
        rerun_at: Option<Timestamp>,
    ) -> Option<Finding> {
        let Claim { verifier, actor, claim_class, .. } = self.claim;
        let overlap = |record| {
            self.overlap(Section::Backtest, record, offered)
                .filter(|it| it.has_same_cases(Section::Backtest))
        };
        let shares_a_case = |list: Digest| {
            let (list, marks) =
                (self.workspace.kept_list(list).unwrap_or_default(), &offered.marks);
            let is_offered = |mark| marks.as_ref().is_some_and(|it| it.binary_search(mark).is_ok());
            list.as_chunks().0.iter().any(is_offered)
        };
        let had_these = |entry: &Entry| match &entry.event {
            Event::Searched(search) => shares_a_case(search.cases),
            Event::Tuned { cases, .. } => shares_a_case(*cases),
            _ => false,
        };
        let was_known_before = |event: u64| {
            let mut attempts = self.all().filter(|it| it.sequence < event);
            attempts
                .any(|it| it.attempt.sections.get(&Section::Backtest).and_then(overlap).is_some())
                || self.ledger.entries().iter().filter(|it| it.sequence < event).any(had_these)
        };
        let objection = |Judged { attempt, sequence, recorded_at, .. }: &'_ Judged| {
            let (failed, tier) = (&attempt.verifier, attempt.barred_from_ct?);
            let record =
                attempt.sections.get(&Section::Backtest).filter(|it| it.escapes > Some(0))?;
            let shares_a_member = || {
                failed
                    .parts()
                    .iter()
                    .any(|old| verifier.parts().iter().any(|new| old.is_alike(new)))
            };
            let is_reread =
                verifier.is_alike(failed) || (failed.is_scorecard() && shares_a_member());
            let is_answered = || {
                let same = self.overlap(Section::Backtest, record, offered);
                same.filter(|it| it.has_same_cases(Section::Backtest))
                    .as_ref()
                    .is_some_and(Overlap::keeps_most)
                    || rerun_at > Some(*recorded_at)
            };
            let message = format!(
                "The same judges were shown to fail in event {sequence}, and these verdicts are older than \
                 that. Use the cases that showed it, or newer ones."
            );
            let stands = is_reread
                && (attempt.claim_class == *claim_class && attempt.actor.is_alike(actor))
                && attempt.bars(verifier, actor, claim_class).is_none()
                && !is_answered()
                && was_known_before(*sequence);
            stands.then(|| Finding::new(Code::Barred, message).from(tier))
        };
        let standing = self.all().filter(|it| it.withdrawn_by.is_none());
        let is_later = |failure: &&Judged| {
            // A version that holds a pass from before is not a new reading.
            !self.attempts.iter().any(|own| {
                own.sequence < failure.sequence
                    && own.attempt.grant.is_some()
                    && own.attempt.verifier.is_same_as(verifier)
            })
        };
        standing.filter(is_later).filter_map(objection).min_by_key(|finding| finding.from_ct)
    }
}
