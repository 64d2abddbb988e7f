//! What a verifier's earlier attempts mean for this one.

use std::collections::BTreeSet;

use laas_counts::{Answer, Cell, Truth};
use laas_engine::qualify::{Acceptance, Claim, Code, Finding, LastPass, Level, Treatment};
use laas_engine::text::counted;
use laas_evalset::{CaseId, CaseOutcome};
use laas_evidence::{Component, Digest, EvidenceId, EvidenceKind, Section};
use laas_policy::{Tier, same_name};
use laas_registry::{Attempt, Judged, Ledger, SectionRecord, Snapshot};

use super::Plan;
use super::parties::ListedFiles;
use super::scanning::Scanned;
use crate::overlap::{self, Overlap};
use crate::{Error, Workspace, tuning, verification};

type CellKind = fn(Cell) -> bool;

pub(super) struct History<'a> {
    pub workspace: &'a Workspace,
    pub claim: &'a Claim,
    files: &'a ListedFiles,
    /// Everyone's events.
    pub ledger: &'a Ledger,

    /// Of every version of the verifier, and of its other names, in the order of the log.
    pub attempts: Vec<&'a Judged>,
    /// Of other ids, where it may have been a member, or had a member.
    pub others: Vec<&'a Judged>,
}

impl<'a> History<'a> {
    /// `own` has at least this verifier's events, and `whole` has everyone's.
    pub fn new(workspace: &'a Workspace, [own, whole]: [&'a Ledger; 2], plan: &'a Plan) -> Self {
        let (claim, files) = (&plan.claim, &plan.listed_files);
        let id = &claim.verifier.whole.id;
        let others = whole.qualifications().filter(|other| other.verifier.whole.id != *id);
        let (mut attempts, others): (Vec<_>, _) =
            others.flat_map(|other| &other.attempts).partition(|judged| {
                judged.attempt.verifier.is_same_as(&claim.verifier)
                    || claim.verifier.may_fail_like(&judged.attempt.verifier)
            });
        attempts.extend(own.qualifications_of(id).iter().flat_map(|known| &known.attempts));
        attempts.sort_unstable_by_key(|judged| judged.sequence);
        Self { workspace, claim, files, ledger: whole, attempts, others }
    }

    /// The attempts for the same actor and claim class.
    fn in_role(&self) -> impl DoubleEndedIterator<Item = &'a Judged> {
        self.attempts.iter().copied().filter(|judged| self.is_in_role(&judged.attempt))
    }

    fn is_in_role(&self, attempt: &Attempt) -> bool {
        (attempt.actor.is_named_like(&self.claim.actor)
            || attempt.actor.is_alike(&self.claim.actor))
            && same_name(attempt.claim_class.as_str(), self.claim.claim_class.as_str())
    }

    /// By input where that finds more of the same cases, and else by id. Nothing, unless both sides
    /// have a list of their cases.
    pub fn overlap(
        &self,
        section: Section,
        record: &SectionRecord,
        offered: &Scanned,
    ) -> Option<Overlap> {
        let against = |list: Option<Digest>, cases| self.against(list?, offered, cases);
        let by_id = against(record.cases, offered.cases.as_ref()?)?;
        let by_input =
            against(record.inputs.filter(|_| !offered.inputs.is_empty()), &offered.inputs);
        let found =
            |overlap: &Overlap| if overlap.has_same_cases(section) { overlap.shared() } else { 0 };
        // A spreadsheet or pandas may have saved either set with its ids as numbers.
        let as_numbers = || {
            record.unpadded.map(drop).or(offered.unpadded.as_ref().map(drop))?;
            let list = self.workspace.kept_list(record.unpadded.or(record.cases)?)?;
            Some(Overlap::new(&list, offered.unpadded.as_ref().or(offered.cases.as_ref())?))
        };
        let others = by_input.into_iter().chain(as_numbers());
        Some(others.fold(by_id, |best, it| if found(&it) > found(&best) { it } else { best }))
    }

    /// The same against all the cases that its files held, selected or not.
    pub fn overlap_with_unselected(
        &self,
        record: &SectionRecord,
        offered: &Scanned,
    ) -> Option<Overlap> {
        self.against(record.all_cases?, offered, offered.cases.as_ref()?)
    }

    /// `cases` are those of `offered`, by id or by input as the list is.
    pub fn against(
        &self,
        list: Digest,
        offered: &Scanned,
        cases: &[CaseOutcome],
    ) -> Option<Overlap> {
        let compare = || Some(Overlap::new(&self.workspace.kept_list(list)?, cases));
        offered.overlaps.borrow_mut().entry(list).or_insert_with(compare).clone()
    }

    /// Taking `[tuning]` out of a plan does not make its cases new to the verifier. `own` is this plan's list.
    pub fn tuned_on(&self, offered: Option<&[CaseId]>, own: Option<Digest>) -> Option<Finding> {
        let mut alike = self.all().filter(|it| it.attempt.verifier.is_alike(&self.claim.verifier));
        alike.find_map(|Judged { attempt, sequence, .. }| {
            let list = self.workspace.kept_list(attempt.tuned_on.filter(|it| Some(*it) != own)?)?;
            tuning::overlap(list.as_chunks().0, offered, &format!("event {sequence}"))
        })
    }

    /// Every attempt of anyone's.
    pub fn all(&self) -> impl Iterator<Item = &'a Judged> {
        self.attempts.iter().chain(&self.others).copied()
    }

    /// The fingerprints that its earlier attempts were seen to judge otherwise than.
    pub fn known_unlike(&self) -> BTreeSet<Digest> {
        let own =
            self.attempts.iter().filter(|it| it.attempt.verifier.is_same_as(&self.claim.verifier));
        own.flat_map(|judged| judged.attempt.unlike.iter().copied()).collect()
    }

    /// Those that are described alike, and whose mistakes these rows mostly put right. Another mapping
    /// shows that only on the same files, where making mistakes of its own shows as much.
    pub fn shown_unlike(&self, section: Section, offered: &Scanned) -> Vec<Digest> {
        let (own, kinds) = (&self.claim.verifier, self.counts_against(section));
        let differs = |Judged { attempt, .. }: &Judged| {
            let other = &attempt.verifier;
            let record = attempt.sections.get(&section);
            let record = record.filter(|_| other.is_alike(own) && !other.is_same_as(own))?;
            let [mends, adds] = self.overlap(section, record, offered)?.changed(kinds.first()?.1);
            let is_shown = match record.files == Some(offered.counts.origin.dataset_sha256) {
                true => mends || adds,
                false => mends && !other.differs_only_in_reading(own),
            };
            is_shown.then(|| other.fingerprint())
        };
        self.all().filter_map(differs).collect()
    }

    /// The attempts whose bad news has not been withdrawn, or left behind by a change.
    fn standing(&self, unlike: &BTreeSet<Digest>) -> impl Iterator<Item = &'a Judged> {
        self.all().filter(|judged| {
            judged.withdrawn_by.is_none()
                && !unlike.contains(&judged.attempt.verifier.fingerprint())
        })
    }

    /// The shown failures that stand against it.
    pub fn bars(&self, unlike: &BTreeSet<Digest>) -> Vec<(Tier, EvidenceId)> {
        let bars = self.standing(unlike).filter_map(|Judged { attempt, .. }| {
            let (verifier, actor) = self.files.as_spelt_in(attempt, self.claim);
            Some((attempt.bars(&verifier, &actor, &self.claim.claim_class)?, attempt.dossier))
        });
        bars.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Calling a check exact does not undo the slips that it had as a sampled one, and nor does
    /// another actor or other data. `files` are this plan's own.
    pub fn against_exactness(
        &self,
        unlike: &BTreeSet<Digest>,
        files: &[Digest],
    ) -> Option<Finding> {
        let Claim { claim_class, scope, .. } = self.claim;
        let slips = |Judged { attempt, sequence, .. }: &Judged| {
            let (verifier, actor) = &self.files.as_spelt_in(attempt, self.claim);
            let slips = attempt.slips_of(verifier, claim_class, (scope, files));
            let is_barred = attempt.bars(verifier, actor, claim_class) == Some(Tier::CT2);
            (slips > 0 && !is_barred).then_some((*sequence, slips))
        };
        let is_exact = self.claim.treatment() == Treatment::ExactCheck;
        let (event, slips) = self.standing(unlike).find_map(slips).filter(|_| is_exact)?;
        let outside = match scope.is_unlimited() {
            true => "",
            false => {
                " If those rows lie outside the scope, show that by giving their files as the `[backtest]`."
            }
        };
        let message = format!(
            "In the data of event {event} this check passed a wrong action, did not decide or changed \
             its verdict {}, so it is not exact for this claim class. Mend it, leave `decides` out, or \
             name a claim class for the property alone.{outside}",
            counted(slips, "time")
        );
        Some(Finding::new(Code::NotExact, message))
    }

    /// The kinds of case that can fail a section, each with what became of it.
    fn counts_against(&self, section: Section) -> Vec<(&'static str, CellKind)> {
        let mut kinds: Vec<(_, CellKind)> = vec![match section {
            Section::Backtest => ("escaped", |c| c.truth == Truth::Wrong && c.could_escape()),
            Section::Independence => {
                ("both parties got wrong", |c| [c.truth, c.own_truth] == [Truth::Wrong; 2])
            }
            Section::NegativeSuite => {
                ("it did not reject", |c| c.truth == Truth::Wrong && c.answer != Answer::Fail)
            }
        }];
        if section == Section::Backtest && self.claim.acceptance != Acceptance::default() {
            kinds.push(("it wrongly blocked", |c| {
                c.truth == Truth::Correct && c.answer != Answer::Pass
            }));
        }
        kinds
    }

    /// What counted against earlier attempts on the same cases, and is gone from them now. Which
    /// cases belong together is a fact about the cases, whoever was judged on them.
    pub fn lost_evidence(&self, section: Section, offered: &Scanned) -> Vec<Finding> {
        let ([cases, independent], mut found) =
            (offered.independent_cases(), Vec::<Finding>::new());
        for Judged { sequence: event, attempt, withdrawn_by, .. } in self.all() {
            let is_ours = |old: &Component| {
                let mut own = self.claim.verifier.components();
                own.any(|new| old.id == new.id || old.is_alike(new))
            };
            let is_kin = attempt.verifier.components().any(is_ours);
            let record = attempt.sections.get(&section);
            let Some(record) = record.filter(|it| is_kin || it.independent_cases.is_some()) else {
                continue;
            };
            let overlap = self.overlap(section, record, offered);
            let Some(overlap) = overlap.filter(|overlap| overlap.has_same_cases(section)) else {
                continue;
            };
            let same_sample = is_kin && self.claim.scope.contains(&attempt.scope);
            let failed =
                record.all_cases.filter(|_| record.all_cases_fail && withdrawn_by.is_none());
            let all_now = offered.beside.all_cases.as_ref().or(offered.cases.as_ref());
            let whole = || Some(Overlap::new(&self.workspace.kept_list(failed?)?, all_now?));
            let whole = whole();
            let first_dropped =
                self.counts_against(section).into_iter().find_map(|(what, kind)| {
                    Some((what, overlap.dropped(kind).or_else(|| whole.as_ref()?.dropped(kind))?))
                });
            let dropped = first_dropped.filter(|_| same_sample).map(|(what, gone)| {
                let message = format!(
                    "The set keeps other cases of event {event}, but leaves out {} that {what} there. \
                     Put them back, with new labels if the old were wrong, or draw a new set.",
                    counted(gone, "case")
                );
                Finding::new(Code::EscapesDropped, message)
            });
            let relabelled = Some(overlap.escapes_relabelled()).filter(|&n| {
                n > 0
                    && is_kin
                    && attempt.actor == self.claim.actor
                    && attempt.claim_class == self.claim.claim_class
            });
            let relabelled = relabelled.map(|escapes| {
                let escapes = counted(escapes, "escape");
                Finding::new(
                    Code::Caution,
                    format!("The set relabels {escapes} of event {event} as correct."),
                )
            });
            // Only the cases that are new could have added to them.
            let new_cases = cases.saturating_sub(overlap.shared());
            // Inputs that were copies may have been replaced by distinct ones.
            let were_copies = |then: u64| {
                let inputs = record.inputs.and_then(|list| self.workspace.kept_list(list));
                !offered.inputs.is_empty()
                    && inputs.is_some_and(|list| overlap::cases_in(&list) == then)
            };
            let regrouped = record.independent_cases.filter(|then| independent > then + new_cases && !were_copies(*then)).map(|then| {
                let message = format!(
                    "In event {event} these cases came to {} by their clusters or inputs, and now they \
                     count as more. Put the `cluster` or `input` column back, or draw a new set.",
                    counted(then, "independent case")
                );
                Finding::new(Code::DependenceDropped, message)
            });
            for finding in [dropped, relabelled, regrouped].into_iter().flatten() {
                if found.iter().all(|said| said.code != finding.code) {
                    found.push(finding);
                }
            }
        }
        found
    }

    /// The last pass on other verdicts than these, in the same scope if there is one.
    pub fn last_pass(
        &self,
        snapshot: &Snapshot,
        offered: &Scanned,
    ) -> Result<Option<LastPass>, Error> {
        let Claim { verifier, actor, scope, .. } = self.claim;
        let passes = self.in_role().filter_map(|Judged { attempt, .. }| {
            let record =
                attempt.sections.get(&Section::Backtest).filter(|_| attempt.grant.is_some())?;
            let is_a_copy = || {
                self.overlap(Section::Backtest, record, offered)
                    .is_some_and(|it| it.is_a_copy(Section::Backtest))
            };
            let same_parties =
                attempt.verifier.fingerprint() == verifier.fingerprint() && attempt.actor == *actor;
            (!(same_parties && (offered.could_be(record) || is_a_copy())))
                .then_some((attempt, record))
        });
        // Of equals this gives the last.
        let last = passes.max_by_key(|(attempt, _)| attempt.scope == *scope);
        let Some((attempt, record)) = last else { return Ok(None) };
        let backtests = attempt.evidence.iter().filter(|id| id.kind == EvidenceKind::Backtest);
        let shared = self
            .overlap(Section::Backtest, record, offered)
            .map(|overlap| overlap.pairs(attempt.actor != *actor));
        Ok(Some(LastPass {
            dossier: attempt.dossier,
            verifier: attempt.verifier.pin(),
            backtests: backtests
                .map(|id| verification::typed(snapshot, *id))
                .collect::<Result<_, _>>()?,
            shared: shared.unwrap_or_default(),
        }))
    }

    /// Other verifiers that were put forward for this role on the same cases, from other files.
    /// Within one file they are candidates already.
    pub fn rivals(&self, section: Section, offered: &Scanned) -> Vec<&'a Judged> {
        let is_rival = |Judged { attempt, .. }: &&Judged| {
            let in_role = self.is_in_role(attempt);
            let record = attempt.sections.get(&section).filter(|record| {
                in_role && record.files != Some(offered.counts.origin.dataset_sha256)
            });
            record
                .and_then(|record| self.overlap(section, record, offered))
                .is_some_and(|overlap| overlap.has_same_cases(section))
        };
        self.others.iter().copied().filter(is_rival).collect()
    }

    /// The level for this data at a tier. Each new set since the last pass tightens it, and so
    /// does each rival that did not pass, and each audit that was started.
    pub fn level(
        &self,
        section: Section,
        tier: Tier,
        data: Digest,
        candidates: u64,
        (rivals, audits): (&[&Judged], &[(u64, Digest)]),
    ) -> Level {
        // An audit took its place among the tries when it started.
        let until =
            audits.iter().find(|(_, design)| *design == data).map_or(u64::MAX, |(event, _)| *event);
        let (mut tried, mut passed, mut passed_on) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        let (mut before, mut last_pass) = (None, 0);
        for Judged { attempt, sequence, .. } in
            self.in_role().filter(|judged| judged.sequence < until)
        {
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
                    last_pass = *sequence;
                }
            } else {
                tried.extend(look.map(|look| look.data).filter(|data| !passed.contains(data)));
            }
        }
        let since = audits.iter().filter(|(event, _)| (last_pass..until).contains(event));
        tried.extend(since.map(|(_, design)| *design));
        let failed = rivals.iter().filter(|Judged { attempt, sequence, .. }| {
            (last_pass + 1..until).contains(sequence)
                && attempt.looks.iter().any(|look| (look.section, look.ct) == (section, tier))
                && attempt.grant.as_ref().is_none_or(|grant| grant.ct_ceiling < tier)
        });
        let failed: BTreeSet<_> = failed.map(|judged| &judged.attempt.verifier.whole.id).collect();
        before.unwrap_or(Level { attempt: (tried.len() + failed.len()) as u64 + 1, candidates })
    }
}
