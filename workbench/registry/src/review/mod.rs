//! Review on the record: who may challenge and approve a qualification, and what follows.

mod note;
mod people;
mod reach;
mod state;

use laas_evidence::{Digest, Name, PublicKey, Role};
pub use note::{Act, Challenge, Note, Severity, SignedNote};
use reach::{Reach, includes};
pub use state::{Finding, Remark, Review, SignOff, Step};

use crate::{Entry, Event, Judged, Ledger};

impl Ledger {
    /// The key that started the registry.
    pub fn founder(&self) -> Option<PublicKey> {
        self.entries().first().map(|entry| entry.signer)
    }

    fn review_entries(&self) -> impl DoubleEndedIterator<Item = &Entry> + Clone {
        self.reviews.iter().filter_map(|&at| self.entries().get(at))
    }

    fn notes(&self) -> impl Iterator<Item = (&Entry, &Note)> + Clone {
        self.review_entries().filter_map(|entry| match &entry.event {
            Event::Reviewed(signed) => Some((entry, &signed.note)),
            _ => None,
        })
    }

    fn step(&self, entry: &Entry, key: PublicKey) -> Step {
        Step { by: self.holder(key).to_owned(), key, at: entry.recorded_at, event: entry.sequence }
    }

    /// Every finding, oldest first. What a compromised key closed is open again.
    pub fn findings(&self) -> Vec<Finding> {
        self.findings_in(self.notes())
    }

    fn findings_in<'a>(&self, notes: impl Iterator<Item = (&'a Entry, &'a Note)>) -> Vec<Finding> {
        let mut findings: Vec<Finding> = Vec::new();
        for (entry, note) in notes {
            let step = self.step(entry, note.by);
            match &note.act {
                Act::Raise(challenge) => {
                    let earlier = findings.iter().filter(|it| it.verifier == note.verifier);
                    findings.push(Finding {
                        verifier: note.verifier.clone(),
                        number: earlier.count() as u64 + 1,
                        id: note.id(),
                        raised: step,
                        seen: note.seen.min(entry.sequence),
                        challenge: challenge.clone(),
                        responses: Vec::new(),
                        closure: None,
                    });
                }
                Act::Respond { finding, text } | Act::Close { finding, text } => {
                    let Some(found) = findings.iter_mut().find(|it| it.id == *finding) else {
                        continue;
                    };
                    let remark = Remark { step, text: text.clone() };
                    if matches!(note.act, Act::Respond { .. }) {
                        found.responses.push(remark);
                    } else if !self.is_compromised(note.by) {
                        found.closure = Some(remark);
                    }
                }
                Act::Sign { .. } => {}
            }
        }
        findings
    }

    /// How many reviewers must sign, and who said so. A compromised key's word can only raise it.
    fn requirement(&self) -> (u8, Option<Remark>) {
        self.review_entries().fold((0, None), |held, entry| match entry.event {
            Event::ReviewRequired { signatures }
                if signatures >= held.0 || !self.is_compromised(entry.signer) =>
            {
                let text = entry.reason.clone().unwrap_or_default();
                (signatures, Some(Remark { step: self.step(entry, entry.signer), text }))
            }
            _ => held,
        })
    }

    /// The sign-offs and findings that bear on an attempt.
    pub fn review_of(&self, judged: &Judged) -> Review {
        let (required, requirement) = self.requirement();
        let mut findings = self.findings();
        findings.retain(|finding| Reach::of(self, finding).covers(&judged.attempt.verifier));
        let signatures = self.signatures(judged, &Vec::from_iter(&findings));
        Review { required, requirement, signatures, findings }
    }

    /// Recording the same dossier again keeps its signatures, unless that makes it last longer or
    /// makes a signer its author.
    fn signatures(&self, judged: &Judged, against: &[&Finding]) -> Vec<SignOff> {
        let ends = judged.attempt.grant.as_ref().map(|grant| grant.expires_at);
        let mut signatures: Vec<SignOff> = Vec::new();
        for (entry, note) in self.notes() {
            let Act::Sign { dossier, until, conditions } = &note.act else { continue };
            if *dossier != judged.attempt.dossier
                || ends.is_none_or(|ends| ends > *until)
                || self.is_one_person(note.by, judged.signer)
            {
                continue;
            }
            // Whoever has blocked it since no longer approves, and nobody else can say that they do.
            let is_theirs = |step: &Step| self.is_one_person(step.key, note.by);
            let is_taken_back = against.iter().any(|it| {
                it.challenge.severity == Severity::Blocking
                    && it.raised.event > note.seen.min(entry.sequence)
                    && is_theirs(&it.raised)
                    && it.closure.as_ref().is_some_and(|closure| !is_theirs(&closure.step))
            });
            let counts = !self.is_compromised(note.by) && !is_taken_back;
            for earlier in signatures.iter_mut().filter(|_| counts) {
                earlier.counts &= !self.is_one_person(earlier.step.key, note.by);
            }
            signatures.push(SignOff {
                step: self.step(entry, note.by),
                key_added_by: self.sponsor(note.by).map_or("", |key| self.holder(key)).to_owned(),
                conditions: conditions.clone(),
                counts,
            });
        }
        signatures
    }

    /// Marks on each attempt what its review allows, so that a gate has nothing to work out. It
    /// reads the whole log, so it comes once after a run of events.
    pub(crate) fn mark_reviews(&mut self) {
        if self.reviews.is_empty() {
            return;
        }
        let (required, findings) = (usize::from(self.requirement().0), self.findings());
        let reaches: Vec<_> = findings.iter().map(|finding| Reach::of(self, finding)).collect();
        let mark = |judged: &Judged| {
            let against = reaches.iter().filter(|it| it.covers(&judged.attempt.verifier));
            let against: Vec<_> = against.map(|reach| reach.finding).collect();
            let signed = || self.signatures(judged, &against).iter().filter(|it| it.counts).count();
            (
                required > 0 && signed() < required,
                against.iter().filter_map(|it| it.suspends_from()).min(),
            )
        };
        let marks: Vec<_> = self.qualifications().flat_map(|it| &it.attempts).map(mark).collect();
        let attempts = self.qualifications.values_mut().flatten().flat_map(|it| &mut it.attempts);
        for (judged, mark) in attempts.zip(marks) {
            (judged.unsigned, judged.suspended_from) = mark;
        }
    }

    /// Why a note may not be recorded next, if it may not.
    pub fn objection_to(&self, signed: &SignedNote) -> Option<String> {
        self.check_note(signed).err()
    }

    fn check_note(&self, signed: &SignedNote) -> Result<(), String> {
        let Note { registry, seen, verifier, by, act, .. } = &signed.note;
        let name = self.holder(*by);
        let role =
            if matches!(act, Act::Respond { .. }) { Role::Validator } else { Role::Reviewer };
        require(signed.is_authentic(), "the note does not say what was signed")?;
        require(Some(*registry) == self.founder(), "the note was signed for another registry")?;
        require(self.has_role(*by, role), format!("key {by} is not a current {role} here"))?;
        let repeated = self.notes().find(|(_, earlier)| **earlier == signed.note);
        if let Some((entry, _)) = repeated {
            return Err(format!("that note is already recorded, as event {}", entry.sequence));
        }
        let own_work = format!("`{name}` put this verifier forward, and so cannot review it");
        let attempts = || self.qualifications_of(verifier).iter().flat_map(|it| &it.attempts);
        let own = self.qualifications().flat_map(|it| &it.attempts);
        let mut own =
            own.filter(|it| self.is_one_person(it.signer, *by)).map(|it| &it.attempt.verifier);
        match act {
            Act::Raise(Challenge { version, .. }) => {
                let is_named = |judged: &Judged| {
                    version.as_ref().is_none_or(|it| *it == judged.attempt.verifier.version)
                };
                require(attempts().any(is_named), format!("`{verifier}` has no such version here"))
            }
            Act::Respond { finding, .. } => self.open_finding(verifier, *finding).map(drop),
            Act::Close { finding, .. } => {
                let found = self.open_finding(verifier, *finding)?;
                // Whoever raised it may take it back.
                if self.is_one_person(found.raised.key, *by) {
                    return Ok(());
                }
                let reach = Reach::of(self, &found);
                let is_part = |part| attempts().any(|it| includes(&it.attempt.verifier, part));
                require(!own.any(|it| reach.covers(it) || is_part(it)), own_work)?;
                let is_party = people::same_name(found.challenge.owner.as_str(), name)
                    || found.responses.iter().any(|it| self.is_one_person(it.step.key, *by));
                require(!is_party, format!("`{name}` owns or answered this finding"))?;
                require(
                    found.responses.iter().any(|response| response.step.event <= *seen),
                    "until a finding has a response, only the reviewer who raised it may close it",
                )
            }
            Act::Sign { dossier, .. } => {
                let judged = attempts().find(|judged| judged.attempt.dossier == *dossier);
                let attempt = &judged.ok_or(format!("`{verifier}` has no {dossier}"))?.attempt;
                // It would take the place of their later word, and of its conditions.
                let is_later = |(_, other): (_, &Note)| {
                    matches!(other.act, Act::Sign { dossier: theirs, .. } if theirs == *dossier)
                        && self.is_one_person(other.by, *by)
                        && (other.seen, other.signed_at) > (*seen, signed.note.signed_at)
                };
                require(
                    !self.notes().any(is_later),
                    format!("`{name}` has signed it again since"),
                )?;
                require(!own.any(|it| includes(&attempt.verifier, it)), own_work)?;
                require(
                    attempt.grant.is_some(),
                    "that attempt earned no tier, so there is nothing to sign",
                )
            }
        }
    }

    fn open_finding(&self, verifier: &Name, id: Digest) -> Result<Finding, String> {
        let notes = self.notes().filter(|(_, note)| note.verifier == *verifier);
        let found = self.findings_in(notes).into_iter().find(|it| it.id == id);
        let found = found.ok_or(format!("`{verifier}` has no such finding"))?;
        require(found.closure.is_none(), format!("finding {} is already closed", found.number))?;
        Ok(found)
    }
}

fn require(holds: bool, fault: impl Into<String>) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault.into()) }
}
