//! Dates a section's verdicts from when any of them was first recorded.

use jiff::{SignedDuration, Timestamp};
use laas_counts::{Answer, Truth};
use laas_engine::qualify::{Claim, Code, Finding};
use laas_engine::text::counted;
use laas_evidence::{Section, Verifier};
use laas_policy::VerifierKind;
use laas_registry::{Attempt, Judged, SectionRecord};

use super::history::History;
use super::scanning::Scanned;
use super::whose::picks_own_rows;
use crate::dating::whole_second;
use crate::overlap::Overlap;

const ADVICE: &str = "Get new results for every case. If all are new already, set `rerun_at` in this section to \
    when the oldest was obtained, or use `--renew` where it names cases.";

/// Equal verdicts with this many mistakes are not two verifiers' by chance.
const FEWEST_MISTAKES: u64 = 5;

/// Whether a section's verdicts may count.
pub(super) struct Freshness {
    /// What to put on the record. Nothing, when they do not count and tell nothing new.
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
    /// They differ only by rows added, dropped, relabelled or mended.
    Copy(u64),
    /// They are other rows of the same files.
    SameFiles,
    SameCases(u64),
    /// Their ids disagree as they would if rows had been dropped and the rest numbered again.
    Renumbered,
    /// Their ids differ, and just as many rows say each thing.
    Renamed,
    /// One side has no list of its cases, so they may be any of those.
    Unknown,
}

struct Earlier<'a> {
    judged: &'a Judged,
    record: &'a SectionRecord,
    relation: Relation,
    kinship: Kinship,
    /// How many of its wrong verdicts are right ones now.
    mended: u64,
}

/// Whose earlier verdicts were.
#[derive(Clone, Copy, PartialEq)]
enum Kinship {
    /// This verifier's and actor's, under any id.
    Own,
    /// Those of a stack or a verifier that has a part in common with this one, or that differs only
    /// in how its output is read.
    SharedPart,
    /// This verifier's, when it listed other dependencies and none with another value.
    Relisted,
    /// Those of a shared part, when it or the actor had other dependencies.
    ChangedPart,
    /// This verifier's, when it or the actor had other dependencies.
    OtherVersion,
}

impl Kinship {
    fn of(earlier: &Attempt, claim: &Claim, section: Section) -> Option<Self> {
        let (then, now) = (&earlier.verifier, &claim.verifier);
        let same_actor = section == Section::NegativeSuite || earlier.actor == claim.actor;
        let same_id = then.whole.id == now.whole.id;
        // With no dependencies listed, equal fingerprints do not show that two ids are one verifier.
        let is_described = now.components().any(|part| !part.depends_on.is_empty());
        if then.fingerprint() == now.fingerprint() && same_actor && (same_id || is_described) {
            return Some(Self::Own);
        }
        let is_alike = then.is_alike(now);
        if is_alike && same_actor {
            let is_reread = then.differs_only_in_reading(now);
            return Some(if is_reread { Self::SharedPart } else { Self::Relisted });
        }
        let stacked = !(then.members.is_empty() && now.members.is_empty());
        let pairs =
            then.parts().iter().flat_map(|old| now.parts().iter().map(move |new| (old, new)));
        let unchanged = pairs
            .filter(|(old, new)| stacked && (old.id == new.id || old.could_be(new)))
            .map(|(old, new)| old.could_be(new));
        match unchanged.min() {
            Some(true) if same_actor => Some(Self::SharedPart),
            Some(_) if same_id || earlier.actor.id == claim.actor.id => Some(Self::ChangedPart),
            _ => (same_id || is_alike).then_some(Self::OtherVersion),
        }
    }

    /// Whose the very same verdicts are, under a name that has nothing to do with this one. Two
    /// verifiers may both be right throughout, but do not make just the same mistakes. And a file
    /// that has one verifier's verdicts, read in one way, is not two verifiers'.
    fn of_equal(
        (earlier, record): (&Attempt, &SectionRecord),
        (claim, offered): (&Claim, &Scanned),
        mistakes: u64,
    ) -> Option<Self> {
        let (then, now) = (&earlier.verifier.whole, &claim.verifier.whole);
        let may_be_renamed = then.kind != VerifierKind::Human
            && then.agrees_with(now)
            && then.depends_on.keys().any(|name| now.depends_on.contains_key(name));
        let is_its_file = record.files == Some(offered.counts.origin.dataset_sha256)
            && offered.counts.verifiers_in_set < 2
            && then.depends_on.get(Verifier::VERDICT) == now.depends_on.get(Verifier::VERDICT);
        match may_be_renamed {
            true => Some(Self::SharedPart),
            false => (is_its_file || mistakes >= FEWEST_MISTAKES).then_some(Self::OtherVersion),
        }
    }
}

impl Earlier<'_> {
    fn is_copied(&self) -> bool {
        matches!(self.relation, Relation::Equal | Relation::Copy(_) | Relation::SameFiles)
    }

    /// Whether the offered verdicts are, or contain, these.
    fn is_inherited(&self) -> bool {
        matches!(self.kinship, Kinship::Own | Kinship::SharedPart | Kinship::Relisted)
    }

    /// Whether mistakes are gone that nothing but a new run could have put right. Another mapping or
    /// another member can, unless it comes with other files.
    fn is_mended(&self, claim: &Claim, offered: &Scanned) -> bool {
        let (then, now) = (&self.judged.attempt.verifier, &claim.verifier);
        let is_rewritten = self.record.files != Some(offered.counts.origin.dataset_sha256)
            && then.differs_only_in_reading(now)
            && now.may_fail_like(then);
        self.mended > 0 && (self.kinship == Kinship::Own || is_rewritten)
    }

    /// Whether they could be another version's. A stack's verdicts do not show what one member
    /// said, so there the same cases are enough.
    fn is_foreign(&self) -> bool {
        match self.kinship {
            Kinship::Own | Kinship::SharedPart => false,
            Kinship::ChangedPart => self.relation != Relation::Unknown,
            Kinship::Relisted | Kinship::OtherVersion => self.is_copied(),
        }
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
            Relation::SameFiles => format!("These rows are from the files of event {event}"),
            Relation::Renumbered => {
                format!("These rows look like those of event {event}, trimmed and numbered again")
            }
            Relation::Renamed => {
                format!("These rows have just the counts of event {event}, under other ids")
            }
            Relation::Unknown => format!(
                "These rows may be those of event {event}, since one of the two has no list of its cases"
            ),
        }
    }
}

impl History<'_> {
    fn related(&self, section: Section, offered: &Scanned, now: Timestamp) -> Vec<Earlier<'_>> {
        let mut related = Vec::new();
        let mistakes = offered.count(|cell| match section {
            Section::Independence => cell.own_truth == Truth::Wrong,
            _ => cell.escaped() || (cell.truth == Truth::Correct && cell.answer == Answer::Fail),
        });
        for judged in self.all() {
            let by_name = Kinship::of(&judged.attempt, self.claim, section);
            for (&recorded_as, record) in &judged.attempt.sections {
                let by_rows = || {
                    let is_same_file = record.files == Some(offered.counts.origin.dataset_sha256);
                    let is_same = offered.cases.is_some() && offered.rows == record.rows;
                    let in_part = || {
                        let overlap = self.overlap(section, record, offered);
                        let repeated = overlap.and_then(|it| it.repeated_mistakes(section));
                        repeated.filter(|it| *it >= FEWEST_MISTAKES && recorded_as == section)
                    };
                    let whole =
                        (is_same || (is_same_file && offered.could_be(record))).then_some(mistakes);
                    let mistakes = whole.or_else(in_part)?;
                    Kinship::of_equal((&judged.attempt, record), (self.claim, offered), mistakes)
                };
                let Some(kinship) = by_name.or_else(by_rows) else { continue };
                let is_comparable = recorded_as == section;
                let overlap = self.overlap(section, record, offered).filter(|_| is_comparable);
                let has_same_cases = |overlap: &Overlap| overlap.has_same_cases(section);
                let unselected =
                    || self.overlap_with_unselected(record, offered).filter(|_| is_comparable);
                let same_cases = overlap.clone().filter(has_same_cases);
                let same_cases = same_cases.or_else(|| unselected().filter(has_same_cases));
                // The same files cannot hold new verdicts, however they are read and whichever of their
                // rows are picked, unless a column says whose each row is.
                let Attempt { verifier, actor, .. } = &judged.attempt;
                let origin = &offered.counts.origin;
                let is_same_file = record.files == Some(origin.dataset_sha256);
                let are_other_rows = actor.id != self.claim.actor.id
                    || (verifier.version != self.claim.verifier.version
                        && origin.selection.filters.keys().any(|name| picks_own_rows(name)));
                let mended = same_cases.as_ref().map_or(0, |overlap| overlap.mended(section));
                let relation = match (&same_cases, &overlap) {
                    _ if offered.could_be(record) => Relation::Equal,
                    (Some(same), _) if is_same_file || same.is_a_copy(section) => {
                        Relation::Copy(same.shared())
                    }
                    (_, Some(overlap)) if overlap.is_a_copy(section) => {
                        Relation::Copy(overlap.shared())
                    }
                    _ if is_same_file && (!are_other_rows || offered.audit.is_some()) => {
                        Relation::SameFiles
                    }
                    (Some(same), _) => Relation::SameCases(same.shared()),
                    (_, None) if is_comparable => Relation::Unknown,
                    (_, Some(overlap)) if overlap.may_be_renumbered() => Relation::Renumbered,
                    // Two sets with few mistakes may well have equal counts. That is taken for
                    // chance unless it would bring back verdicts that have ended.
                    _ if is_comparable
                        && kinship != Kinship::OtherVersion
                        && record.tally == Some(offered.tally())
                        && (record.inputs.is_none() || offered.inputs.is_empty())
                        && (mistakes >= FEWEST_MISTAKES
                            || judged.verdicts_revoked
                            || record.valid_until <= now) =>
                    {
                        Relation::Renamed
                    }
                    _ => continue,
                };
                let mended = if relation == Relation::Equal { 0 } else { mended };
                related.push(Earlier { judged, record, relation, kinship, mended });
            }
        }
        related
    }

    /// An attempt of this verifier in this role that was revoked at this time or later.
    fn revoked_since(&self, section: Section, time: Timestamp, clock: Clock) -> Option<u64> {
        let mut revoked = self.all().filter(|it| {
            it.verdicts_revoked && it.ended_at.map(|ended| ended.min(clock.started)) >= Some(time)
        });
        let is_its = |Judged { attempt, .. }: &&Judged| {
            (&attempt.actor.id, &attempt.claim_class)
                == (&self.claim.actor.id, &self.claim.claim_class)
                && Kinship::of(attempt, self.claim, section) == Some(Kinship::Own)
        };
        revoked.find(is_its).map(|judged| judged.sequence)
    }

    pub fn freshness(
        &self,
        section: Section,
        offered: &Scanned,
        rerun_at: Option<Timestamp>,
        clock: Clock,
    ) -> Freshness {
        let mut earlier = self.related(section, offered, clock.now);
        // These very rows may have been accepted as a rerun before.
        let equal =
            earlier.iter().filter(|e| e.kinship == Kinship::Own && e.relation == Relation::Equal);
        let accepted = equal.max_by_key(|e| e.judged.sequence).map(|e| e.record.recorded_at);
        let own_copy = earlier.iter().any(|e| e.kinship == Kinship::Own && e.is_copied());
        earlier.retain(|e| accepted <= Some(e.record.recorded_at) && !e.precedes(rerun_at, clock));
        let stale = |message: String, foreign| {
            let finding = Finding::new(Code::VerdictsNotFresh, format!("{message}. {ADVICE}"));
            Freshness { record: None, finding: Some(finding), foreign }
        };
        if let Some(other) = earlier.iter().find(|e| e.is_foreign() && !own_copy) {
            return stale(
                format!("{}, for a verifier or actor with other dependencies", other.describe()),
                true,
            );
        }
        // Whatever has changed since, the cases of revoked verdicts have to be run again.
        let could_be_these = |e: &&Earlier| e.is_inherited() || e.relation != Relation::Unknown;
        let revoked = earlier.iter().filter(could_be_these).find(|e| e.judged.verdicts_revoked);
        if let Some(revoked) = revoked {
            return stale(
                format!("{}, whose verdicts have been revoked", revoked.describe()),
                false,
            );
        }

        // An audit's verdicts are no newer than its start, whether or not the plan dates them.
        let audited_at = offered.audit.as_ref().and_then(|it| it.design().started_at.parse().ok());
        let in_rows = offered.dated.as_ref().map(|(time, _)| *time).filter(|it| *it < clock.now);
        let rerun_at = rerun_at.into_iter().chain(audited_at).chain(in_rows).min();
        let these = match offered.dated.as_ref().filter(|_| rerun_at == in_rows) {
            Some((_, column)) => format!("Going by `{column}`, these verdicts"),
            None => "These verdicts".to_owned(),
        };
        if let Some(event) = rerun_at.and_then(|time| self.revoked_since(section, time, clock)) {
            let message = format!("{these} are from before the pass of event {event} was revoked");
            return stale(message, false);
        }
        earlier.retain(Earlier::is_inherited);
        // They cannot be the recorded verdicts, and asking again only about the mistakes passes anything.
        if let Some(edited) = earlier.iter().find(|e| e.is_mended(self.claim, offered)) {
            let mended = counted(edited.mended, "wrong verdict");
            return stale(format!("{}, and put right {mended} of it", edited.describe()), false);
        }

        // Where the cases cannot be matched, only their number shows that escapes were taken out.
        let escapes = offered.count(laas_counts::Cell::escaped);
        let has_lost_escapes = |e: &&Earlier| {
            let Attempt { grant, target_ct, .. } = &e.judged.attempt;
            matches!(e.relation, Relation::Renumbered | Relation::Unknown)
                && e.kinship == Kinship::Own
                && e.record.escapes > Some(escapes)
                && grant.as_ref().is_none_or(|it| it.ct_ceiling < *target_ct)
        };
        if let Some(trimmed) =
            earlier.iter().find(has_lost_escapes).filter(|_| section != Section::Independence)
        {
            return stale(format!("{}, and have fewer escapes", trimmed.describe()), false);
        }

        let oldest = earlier.iter().min_by_key(|e| e.record.recorded_at);
        let recorded_at = oldest
            .map(|e| e.record.recorded_at)
            .into_iter()
            .chain(rerun_at)
            .min()
            .unwrap_or(whole_second(clock.now));
        let term = SignedDuration::from_hours(24 * i64::from(self.claim.valid_for_days));
        let full_term = whole_second(recorded_at.checked_add(term).unwrap_or(recorded_at));
        let valid_until =
            earlier.iter().map(|e| e.record.valid_until).fold(full_term, Timestamp::min);
        let source = oldest.filter(|e| e.record.recorded_at == recorded_at);
        let source = source.map_or(these, |e| e.describe() + ", and so");
        let finding = match valid_until <= clock.now {
            true => stale(format!("{source} date from {recorded_at}. They expired at {valid_until}"), false).finding,
            false => oldest.filter(|_| accepted.is_none()).map(|_| {
                let note = format!("{source} date from {recorded_at}. If all were obtained later, say when in `rerun_at`.");
                Finding::new(Code::Caution, note)
            }),
        };
        let first_event = oldest.map(|e| e.record.first_event.unwrap_or(e.judged.sequence));
        let record = SectionRecord { first_event, ..offered.record(recorded_at, valid_until) };
        // A declared date is kept even when it is too old, or deleting it would make the verdicts new.
        let is_kept = valid_until > clock.now || rerun_at == Some(recorded_at);
        Freshness { record: is_kept.then_some(record), finding, foreign: false }
    }
}
