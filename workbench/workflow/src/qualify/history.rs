//! What a verifier's earlier attempts mean for this one.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use laas_engine::qualify::{Claim, Code, Finding, Level};
use laas_evidence::{Digest, EvidenceId, Section};
use laas_policy::Tier;
use laas_registry::{Judged, Ledger, Qualification, SectionRecord};

/// Whether a section's verdicts may count.
pub(super) struct Freshness {
    /// What to put on the record. Nothing, when they are another version's.
    pub record: Option<SectionRecord>,
    pub objection: Option<Finding>,
}

/// What a section's rows are known by.
#[derive(Clone, Copy)]
pub(super) struct Identity {
    /// Their ids and labels. Nothing, when an outside engine counted them.
    pub content: Option<Digest>,
    pub tally: Digest,
}

impl Identity {
    /// Where either side has no ids, equal tallies may be the same rows, and are taken to be.
    fn could_be(self, record: &SectionRecord) -> bool {
        match self.content {
            Some(content) => [content, self.tally].contains(&record.rows),
            None => self.tally == record.tally.unwrap_or(record.rows),
        }
    }
}

pub(super) struct History<'a> {
    claim: &'a Claim,
    known: &'a [Qualification],
    /// Of every version of the verifier, oldest first.
    attempts: Vec<&'a Judged>,
}

impl<'a> History<'a> {
    pub fn new(ledger: &'a Ledger, claim: &'a Claim) -> Self {
        let known = ledger.qualifications_of(&claim.verifier.whole.id);
        let mut attempts: Vec<_> = known.iter().flat_map(|known| &known.attempts).collect();
        attempts.sort_unstable_by_key(|judged| judged.sequence);
        Self { claim, known, attempts }
    }

    /// The shown failures that stand. They follow the fingerprint, so a new version number alone
    /// does not escape them.
    pub fn bars(&self) -> Vec<(Tier, EvidenceId)> {
        let Claim { verifier, actor, claim_class, .. } = self.claim;
        let same = |q: &&Qualification| q.is_about(verifier, actor, claim_class);
        self.known
            .iter()
            .filter(same)
            .flat_map(Qualification::bars)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    /// The level for this data at a tier. Each new set since the last pass tightens it.
    pub fn level(&self, tier: Tier, data: Digest, candidates: u64) -> Level {
        let (mut tried, mut passed, mut passed_on) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        let mut before: Option<Level> = None;
        for attempt in self.attempts.iter().map(|judged| &judged.attempt) {
            let ours = attempt.actor.id == self.claim.actor.id
                && attempt.claim_class == self.claim.claim_class;
            let Some(look) = attempt.looks.iter().find(|look| ours && look.ct == tier) else {
                continue;
            };
            if look.data == data {
                before = Some(Level {
                    attempt: look.attempt,
                    candidates: look.candidates.max(candidates),
                });
            }
            // Passing again on old verdicts must not wipe out the tries made since, even if they
            // come reweighted or as a count table.
            let backtest = attempt.sections.get(&Section::Backtest);
            let verdicts =
                backtest.map(|record| (record.tally.unwrap_or(record.rows), record.recorded_at));
            let earned = attempt.grant.as_ref().is_some_and(|grant| grant.ct_ceiling >= tier);
            if earned && passed.insert(look.data) {
                if passed_on.insert(verdicts) {
                    tried.clear();
                }
            } else if !passed.contains(&look.data) {
                tried.insert(look.data);
            }
        }
        before.unwrap_or(Level { attempt: tried.len() as u64 + 1, candidates })
    }

    /// Dates a section's rows from when they were first recorded.
    pub fn freshness(
        &self,
        section: Section,
        identity: Identity,
        rerun_at: Option<Timestamp>,
        now: Timestamp,
    ) -> Freshness {
        let records = |judged: &'a Judged| {
            judged.attempt.sections.values().map(move |record| (judged, record))
        };
        let equal: Vec<_> = self
            .attempts
            .iter()
            .copied()
            .flat_map(records)
            .filter(|(_, r)| identity.could_be(r))
            .collect();
        // After a revocation, a rerun has to be later than that too.
        let last_known = |(judged, record): &(&Judged, &SectionRecord)| {
            if judged.revoked && record.valid_until <= now {
                record.valid_until
            } else {
                record.recorded_at
            }
        };
        let rerun = equal.iter().map(last_known).max().is_none_or(|last| rerun_at > Some(last));
        let fingerprint = self.claim.verifier.fingerprint();
        let own = equal.iter().filter(|(judged, _)| {
            let same_actor =
                section == Section::NegativeSuite || judged.attempt.actor == self.claim.actor;
            same_actor && judged.attempt.verifier.fingerprint() == fingerprint
        });
        let earlier = own
            .clone()
            .map(|(_, record)| *record)
            .max_by_key(|r| (r.recorded_at, std::cmp::Reverse(r.valid_until)));

        let advice = "Get new results; if their rows come out the same, set `rerun_at` in this section, or use `--renew` where it names cases.";
        let (recorded_at, limit) = match earlier {
            _ if rerun => (rerun_at.unwrap_or(super::whole_second(now)), Timestamp::MAX),
            Some(earlier)
                if own
                    .clone()
                    .any(|(judged, record)| judged.verdicts_revoked && *record == earlier) =>
            {
                (earlier.recorded_at, earlier.valid_until.min(super::whole_second(now)))
            }
            Some(earlier) => (earlier.recorded_at, earlier.valid_until),
            None => {
                let message = format!(
                    "These rows were recorded for a verifier or actor with other dependencies. {advice}"
                );
                return Freshness {
                    record: None,
                    objection: Some(Finding::new(Code::VerdictsNotFresh, message)),
                };
            }
        };
        let term = SignedDuration::from_hours(24 * i64::from(self.claim.valid_for_days));
        let valid_until =
            super::whole_second(recorded_at.checked_add(term).unwrap_or(recorded_at)).min(limit);
        let objection = (valid_until <= now).then(|| {
            let message = format!("These verdicts, from {recorded_at}, expired or were revoked at {valid_until}. {advice}");
            Finding::new(Code::VerdictsNotFresh, message)
        });
        let (rows, tally) = (
            identity.content.unwrap_or(identity.tally),
            identity.content.and(Some(identity.tally)),
        );
        Freshness {
            record: Some(SectionRecord {
                rows,
                tally,
                cases: None,
                first_event: None,
                escapes: None,
                recorded_at,
                valid_until,
            }),
            objection,
        }
    }
}
