//! What a verifier's earlier attempts mean for this one.

use std::collections::BTreeSet;

use laas_engine::qualify::{Claim, Code, Finding, LastPass, Level, Treatment};
use laas_engine::text::counted;
use laas_evidence::{Digest, EvidenceId, EvidenceKind, Section};
use laas_policy::Tier;
use laas_registry::{Judged, Ledger, Qualification, SectionRecord, Snapshot};

use super::overlap::Overlap;
use super::scanning::Scanned;
use crate::{Error, Workspace, audit};

pub(super) struct History<'a> {
    workspace: &'a Workspace,
    pub claim: &'a Claim,
    known: &'a [Qualification],
    /// Of every version of the verifier, in the order of the log.
    pub attempts: Vec<&'a Judged>,
}

impl<'a> History<'a> {
    pub fn new(workspace: &'a Workspace, ledger: &'a Ledger, claim: &'a Claim) -> Self {
        let known = ledger.qualifications_of(&claim.verifier.whole.id);
        let mut attempts: Vec<_> = known.iter().flat_map(|known| &known.attempts).collect();
        attempts.sort_unstable_by_key(|judged| judged.sequence);
        Self { workspace, claim, known, attempts }
    }

    /// The attempts for the same actor and claim class.
    fn in_role(&self) -> impl DoubleEndedIterator<Item = &'a Judged> {
        self.attempts.iter().copied().filter(|Judged { attempt, .. }| {
            attempt.actor.id == self.claim.actor.id && attempt.claim_class == self.claim.claim_class
        })
    }

    /// Nothing, unless both sides have a list of their cases.
    pub fn overlap(&self, record: &SectionRecord, offered: &Scanned) -> Option<Overlap> {
        Some(Overlap::new(&self.workspace.kept_list(record.cases?)?, offered.cases.as_ref()?))
    }

    /// The shown failures that stand. They follow the fingerprint, so a new version number alone
    /// does not escape them.
    pub fn bars(&self) -> Vec<(Tier, EvidenceId)> {
        let Claim { verifier, actor, claim_class, .. } = self.claim;
        let same = |q: &&Qualification| q.is_about(verifier, actor, claim_class);
        let bars = self.known.iter().filter(same).flat_map(Qualification::bars);
        bars.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Calling a check exact does not undo the escapes that it had as a sampled one.
    pub fn against_exactness(&self) -> Option<Finding> {
        let fingerprint = self.claim.verifier.fingerprint();
        let escapes = |judged: &Judged| {
            let Judged { attempt, withdrawn_by, sequence, .. } = judged;
            let escapes: u64 = attempt.sections.values().filter_map(|record| record.escapes).sum();
            let ours =
                attempt.verifier.fingerprint() == fingerprint && attempt.scope == self.claim.scope;
            (ours && attempt.decides.is_none() && withdrawn_by.is_none() && escapes > 0)
                .then_some((*sequence, escapes))
        };
        let is_exact = self.claim.treatment() == Treatment::ExactCheck;
        let (event, escapes) = self.in_role().find_map(escapes).filter(|_| is_exact)?;
        let message = format!(
            "In event {event} this check passed {} of this claim class, so it is not exact for it. \
             Leave `decides` out, or name a claim class for the property alone.",
            counted(escapes, "wrong action")
        );
        Some(Finding::new(Code::NotExact, message))
    }

    /// What has become of the escapes in earlier backtests of the same cases.
    pub fn lost_escapes(&self, offered: &Scanned) -> Vec<Finding> {
        let (mut dropped, mut relabelled) = (None, None);
        for judged in self.in_role().filter(|judged| judged.attempt.scope == self.claim.scope) {
            let record = judged.attempt.sections.get(&Section::Backtest);
            let overlap = record.and_then(|record| self.overlap(record, offered));
            let Some(overlap) = overlap.filter(|overlap| overlap.has_same_cases(Section::Backtest))
            else {
                continue;
            };
            let (event, same_actions) = (judged.sequence, judged.attempt.actor == self.claim.actor);
            dropped = dropped.or(overlap.escapes_dropped().map(|cases| (event, cases)));
            relabelled = relabelled
                .or(Some((event, overlap.escapes_relabelled()))
                    .filter(|(_, n)| same_actions && *n > 0));
        }
        let dropped = dropped.map(|(event, cases)| {
            let message = format!(
                "The set keeps other cases of event {event}, but leaves out {} that escaped there. \
                 Put them back, with new labels if the old were wrong, or draw a new set.",
                counted(cases, "case")
            );
            Finding::new(Code::EscapesDropped, message)
        });
        let relabelled = relabelled.map(|(event, cases)| {
            let cases = counted(cases, "escape");
            Finding::new(
                Code::Caution,
                format!("The set relabels {cases} of event {event} as correct."),
            )
        });
        dropped.into_iter().chain(relabelled).collect()
    }

    /// The last pass on other rows than these, or by another verifier or actor.
    pub fn last_pass(
        &self,
        snapshot: &Snapshot,
        offered: &Scanned,
    ) -> Result<Option<LastPass>, Error> {
        let Claim { verifier, actor, .. } = self.claim;
        let last = self.in_role().rev().find_map(|Judged { attempt, .. }| {
            let record = attempt.sections.get(&Section::Backtest)?;
            let same_parties =
                attempt.verifier.fingerprint() == verifier.fingerprint() && attempt.actor == *actor;
            (attempt.grant.is_some() && !(same_parties && offered.could_be(record)))
                .then_some((attempt, record))
        });
        let Some((attempt, record)) = last else { return Ok(None) };
        let backtests = attempt.evidence.iter().filter(|id| id.kind == EvidenceKind::Backtest);
        let shared =
            self.overlap(record, offered).map(|overlap| overlap.pairs(attempt.actor != *actor));
        Ok(Some(LastPass {
            dossier: attempt.dossier,
            verifier: attempt.verifier.pin(),
            backtests: backtests.map(|id| audit::typed(snapshot, *id)).collect::<Result<_, _>>()?,
            shared: shared.unwrap_or_default(),
        }))
    }

    /// The level for this data at a tier. Each new set since the last pass tightens it.
    pub fn level(&self, section: Section, tier: Tier, data: Digest, candidates: u64) -> Level {
        let (mut tried, mut passed, mut passed_on) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        let mut before: Option<Level> = None;
        for Judged { attempt, sequence, .. } in self.in_role() {
            let look = attempt.looks.iter().find(|look| (look.section, look.ct) == (section, tier));
            if let Some(look) = look.filter(|look| look.data == data) {
                before = Some(Level {
                    attempt: look.attempt,
                    candidates: look.candidates.max(candidates),
                });
            }
            let earned = attempt.grant.as_ref().is_some_and(|grant| grant.ct_ceiling >= tier);
            let is_a_pass = earned && (look.is_some() || section != Section::Backtest);
            if is_a_pass {
                passed.extend(look.map(|look| look.data));
                // Passing again on old verdicts must not wipe out the tries made since, even if they
                // come trimmed, reweighted or as a count table.
                let record = attempt.sections.get(&section);
                if passed_on
                    .insert(record.and_then(|record| record.first_event).unwrap_or(*sequence))
                {
                    tried.clear();
                }
            } else {
                tried.extend(look.map(|look| look.data).filter(|data| !passed.contains(data)));
            }
        }
        before.unwrap_or(Level { attempt: tried.len() as u64 + 1, candidates })
    }
}
