//! Dates a section's verdicts from when any of them was first recorded.

use jiff::{SignedDuration, Timestamp};
use laas_engine::qualify::{Code, Finding};
use laas_engine::text::counted;
use laas_evidence::Section;
use laas_registry::{Judged, SectionRecord};

use super::history::History;
use super::scanning::Scanned;
use super::whole_second;

const ADVICE: &str = "Get new results. If they are new already, set `rerun_at` in this section to \
    when the oldest was obtained, or use `--renew` where it names cases.";

/// Whether a section's verdicts may count.

pub(super) struct Freshness {
    /// What to put on the record. Nothing, when they do not count.
    pub record: Option<SectionRecord>,
    pub finding: Option<Finding>,
    /// Whether they are another verifier's or actor's.
    pub foreign: bool,
}

/// When the job began, before it asked for any verdict, and when it took the registry's lock.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    pub started: Timestamp,
    pub now: Timestamp,
}

/// How offered rows relate to recorded ones, closest first.
#[derive(Clone, Copy, PartialEq)]
enum Relation {
    Equal,
    /// They differ only by rows added, dropped or relabelled.
    Copy(u64),
    SameCases(u64),
    /// One side has no list of its cases, so they may be any of those.
    Unknown,
}

struct Earlier<'a> {
    judged: &'a Judged,
    record: &'a SectionRecord,
    relation: Relation,
    /// Whether the same verifier and actor gave them.
    own: bool,
}

impl Earlier<'_> {
    fn is_copied(&self) -> bool {
        matches!(self.relation, Relation::Equal | Relation::Copy(_))
    }

    /// Whether a run at this time came after these verdicts, and after any early end to them. An
    /// end that is in the log already came before this job, whatever its signer's clock said.
    fn precedes(&self, rerun_at: Option<Timestamp>, clock: Clock) -> bool {
        let ended = self.judged.ended_at.map(|time| time.min(clock.started));
        rerun_at > ended.max(Some(self.record.recorded_at))
    }

    fn describe(&self) -> String {
        let event = self.judged.sequence;
        match self.relation {
            Relation::Equal => format!("These rows were recorded in event {event}"),
            Relation::Copy(cases) | Relation::SameCases(cases) => {
                format!("These rows share {} with those of event {event}", counted(cases, "case"))
            }
            Relation::Unknown => format!(
                "These rows may be those of event {event}, since one of the two has no list of its cases"
            ),
        }
    }
}

impl History<'_> {
    fn related(&self, section: Section, offered: &Scanned) -> Vec<Earlier<'_>> {
        let fingerprint = self.claim.verifier.fingerprint();
        let mut related = Vec::new();
        for judged in self.attempts.iter().copied() {
            let same_actor =
                section == Section::NegativeSuite || judged.attempt.actor == self.claim.actor;
            let own = same_actor && judged.attempt.verifier.fingerprint() == fingerprint;
            for (&recorded_as, record) in &judged.attempt.sections {
                let relation = match () {
                    _ if offered.could_be(record) => Relation::Equal,
                    _ if recorded_as != section => continue,
                    _ => match self.overlap(record, offered) {
                        None => Relation::Unknown,
                        Some(overlap) if overlap.is_a_copy(section) => {
                            Relation::Copy(overlap.shared())
                        }
                        Some(overlap) if overlap.has_same_cases(section) => {
                            Relation::SameCases(overlap.shared())
                        }
                        Some(_) => continue,
                    },
                };
                related.push(Earlier { judged, record, relation, own });
            }
        }
        related
    }

    pub fn freshness(
        &self,
        section: Section,
        offered: &Scanned,
        rerun_at: Option<Timestamp>,
        clock: Clock,
    ) -> Freshness {
        let mut earlier = self.related(section, offered);
        // These very rows may have been accepted as a rerun before.
        let equal = earlier.iter().filter(|e| e.own && e.relation == Relation::Equal);
        let accepted = equal.map(|e| e.record.recorded_at).max();
        let own_copy = earlier.iter().any(|e| e.own && e.is_copied());
        earlier.retain(|e| accepted <= Some(e.record.recorded_at) && !e.precedes(rerun_at, clock));
        let stale = |message: String, foreign| {
            let finding = Finding::new(Code::VerdictsNotFresh, format!("{message}. {ADVICE}"));
            Freshness { record: None, finding: Some(finding), foreign }
        };
        if let Some(other) = earlier.iter().find(|e| !e.own && e.is_copied() && !own_copy) {
            return stale(
                format!("{}, for a verifier or actor with other dependencies", other.describe()),
                true,
            );
        }
        earlier.retain(|e| e.own);
        if let Some(revoked) = earlier.iter().find(|e| e.judged.verdicts_revoked) {
            return stale(
                format!("{}, whose verdicts have been revoked", revoked.describe()),
                false,
            );
        }

        let oldest = earlier.iter().min_by_key(|e| e.record.recorded_at);
        let recorded_at =
            oldest.map(|e| e.record.recorded_at).or(rerun_at).unwrap_or(whole_second(clock.now));
        let term = SignedDuration::from_hours(24 * i64::from(self.claim.valid_for_days));
        let full_term = whole_second(recorded_at.checked_add(term).unwrap_or(recorded_at));
        let valid_until =
            earlier.iter().map(|e| e.record.valid_until).fold(full_term, Timestamp::min);
        let source = oldest.map_or("These verdicts".to_owned(), |e| e.describe() + ", and so");
        if valid_until <= clock.now {
            return stale(
                format!("{source} date from {recorded_at}. They expired at {valid_until}"),
                false,
            );
        }
        let inherited = oldest.filter(|_| accepted.is_none());
        let note = format!(
            "{source} date from {recorded_at}. If all were obtained later, say when in `rerun_at`."
        );
        Freshness {
            record: Some(SectionRecord {
                first_event: oldest.map(|e| e.record.first_event.unwrap_or(e.judged.sequence)),
                ..offered.record(recorded_at, valid_until)
            }),
            finding: inherited.map(|_| Finding::new(Code::Caution, note)),
            foreign: false,
        }
    }
}
