//! What the events add up to, and which events may follow.

use std::collections::{BTreeMap, BTreeSet};

use laas_evidence::{
    Actor, Component, EvidenceId, Name, PublicKey, Role, TrustedKey, TrustedKeys, Verifier,
};
use laas_policy::VerifierKind;
use serde::Serialize;

use crate::{Attempt, Entry, Event, Grant, Judged, Qualification, RegistryError};

/// A key that the registry knows.
#[derive(Clone, Debug, Serialize)]
pub struct KeyState {
    /// The key, its roles and its holder.
    #[serde(flatten)]
    pub key: TrustedKey,
    /// Whether it may sign no more.
    pub revoked: bool,
    /// Whether what it granted earlier is void as well.
    pub compromised: bool,
    /// The validator who added it.
    pub added_by: PublicKey,
    #[serde(skip)]
    pub(crate) revoked_by: BTreeSet<PublicKey>,
}

/// The state that a log's events lead to.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    entries: Vec<Entry>,
    pub(crate) keys: BTreeMap<PublicKey, KeyState>,
    /// Keys that have answered for the log: the first, and any that has revoked another.
    anchors: BTreeSet<PublicKey>,
    bundle: Option<(EvidenceId, PublicKey)>,
    rules: Option<(EvidenceId, PublicKey)>,
    pub(crate) qualifications: BTreeMap<Name, Vec<Qualification>>,
    /// The attempts whose shown failures stand.
    failures: Vec<Attempt>,
    /// Which of the entries are about review.
    pub(crate) reviews: Vec<usize>,
}

impl Ledger {
    /// The events, oldest first.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Every key that has been added.
    pub fn keys(&self) -> impl Iterator<Item = &KeyState> {
        self.keys.values()
    }

    /// The pinned bundle.
    pub fn bundle(&self) -> Option<EvidenceId> {
        self.bundle.map(|(bundle, _)| bundle)
    }

    /// The live gate's pinned rules.
    pub fn rules(&self) -> Option<EvidenceId> {
        self.rules.map(|(rules, _)| rules)
    }

    /// The state after the first `size` events.
    pub fn as_of(&self, size: u64) -> Self {
        let mut earlier = Self::default();
        let entries = self.entries.iter().take_while(|entry| entry.sequence <= size);
        entries.for_each(|entry| earlier.apply(entry.clone()));
        earlier.mark_reviews();
        earlier
    }

    /// Every verifier version, actor and claim class that has been put forward.
    pub fn qualifications(&self) -> impl Iterator<Item = &Qualification> {
        self.qualifications.values().flatten()
    }

    /// The same for one verifier.
    pub fn qualifications_of(&self, verifier: &Name) -> &[Qualification] {
        self.qualifications.get(verifier).map(Vec::as_slice).unwrap_or_default()
    }

    /// Whether a key may write to the registry now.
    pub fn is_validator(&self, key: PublicKey) -> bool {
        self.has_role(key, Role::Validator)
    }

    /// Whether a key may sign the log's checkpoint. A reviewer does when they append a note.
    pub(crate) fn may_append(&self, key: PublicKey) -> bool {
        self.is_validator(key) || self.has_role(key, Role::Reviewer)
    }

    /// Whether this version is already bound to another fingerprint. Build metadata does not make
    /// a new version.
    pub fn is_rebound(&self, new: &Verifier) -> bool {
        self.qualifications_of(&new.whole.id).iter().map(|known| &known.verifier).any(|old| {
            old.version.cmp_precedence(&new.version).is_eq()
                && (&old.whole, &old.members) != (&new.whole, &new.members)
        })
    }

    /// The other ids whose records can end a verifier's passes: its members, the stacks that it is
    /// in, its other names, those whose verdicts it took over, and any that describe its actor anew.
    pub fn kin_of(&self, id: &Name) -> BTreeSet<Name> {
        let own = self.qualifications_of(id);
        let events = own.iter().flat_map(|known| &known.attempts).flat_map(Judged::sources);
        let events = BTreeSet::from_iter(events);
        let is_source =
            |other: &&Qualification| other.attempts.iter().any(|it| events.contains(&it.sequence));
        let sources = own.iter().chain(self.qualifications().filter(is_source));
        let parts = Vec::from_iter(sources.flat_map(|known| known.verifier.components()));
        let has_changed = |actor: &&Actor| {
            self.qualifications().any(|it| it.actor.id == actor.id && it.actor != **actor)
        };
        let actors = own.iter().map(|known| &known.actor).filter(has_changed);
        let actors = BTreeSet::from_iter(actors.map(|actor| &actor.id));
        let is_ours = |theirs: &Component| {
            parts.iter().any(|ours| ours.could_be(theirs) || ours.is_alike(theirs))
        };
        let is_kin = |other: &&Qualification| {
            actors.contains(&other.actor.id) || other.verifier.components().any(is_ours)
        };
        let ids = self.qualifications().filter(is_kin).map(|other| &other.verifier.whole.id);
        ids.filter(|other| *other != id).cloned().collect()
    }

    /// Anyone can start a log and add a trusted key to it. Only that key's own signature on the
    /// first event, or on a revocation, makes the log its holder's.
    pub(crate) fn check_trust(&self, trusted: &TrustedKeys) -> Result<(), RegistryError> {
        let anchored = self.anchors.iter().any(|&key| trusted.grants(key, Role::Validator));
        if anchored { Ok(()) } else { Err(RegistryError::Untrusted) }
    }

    /// Whether this entry may come next. Publishers and readers apply the same rules.
    pub(crate) fn admit(&self, entry: &Entry) -> Result<(), RegistryError> {
        let founding = matches!(&entry.event, Event::KeyAdded(added)
            if entry.sequence == 1 && added.key == entry.signer && added.roles.contains(&Role::Validator));
        let own_note =
            matches!(&entry.event, Event::Reviewed(signed) if signed.note.by == entry.signer);
        if !founding && !own_note && !self.is_validator(entry.signer) {
            return Err(RegistryError::NotAValidator(entry.signer));
        }
        let refuse = |message: String| Err(RegistryError::Refused(message));
        match &entry.event {
            Event::KeyAdded(added) if self.keys.contains_key(&added.key) => {
                refuse(format!("key {} has been added before", added.key))
            }
            Event::KeyRevoked { key, .. } if !self.keys.contains_key(key) => {
                refuse(format!("key {key} is not one of the registry's"))
            }
            Event::KeyRevoked { key, .. } if *key == entry.signer => {
                refuse("a key cannot revoke itself; `laas key rotate` replaces it".to_owned())
            }
            Event::Attempted(attempt) if self.is_rebound(&attempt.verifier) => {
                Err(RegistryError::Rebound(attempt.verifier.pin()))
            }
            Event::Ended(ending)
                if !self.qualifications_of(&ending.verifier).iter().any(|q| ending.names(q)) =>
            {
                refuse(format!(
                    "nothing recorded of `{}@{}` matches",
                    ending.verifier, ending.version
                ))
            }
            Event::Reviewed(signed) => self.objection_to(signed).map_or(Ok(()), refuse),
            Event::Withdrawn { verifier, dossier } => {
                let attempts = self.qualifications_of(verifier).iter().flat_map(|q| &q.attempts);
                let stands = attempts
                    .filter(|it| it.withdrawn_by.is_none())
                    .any(|it| it.attempt.dossier == *dossier && it.attempt.holds_back_others());
                if stands {
                    Ok(())
                } else {
                    refuse(format!("{dossier} shows no failure that still stands"))
                }
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn apply(&mut self, entry: Entry) {
        match &entry.event {
            Event::KeyAdded(key) => {
                self.anchors.extend((entry.sequence == 1).then_some(key.key));
                self.keys.insert(
                    key.key,
                    KeyState {
                        key: key.clone(),
                        revoked: false,
                        compromised: false,
                        added_by: entry.signer,
                        revoked_by: BTreeSet::new(),
                    },
                );
            }
            Event::KeyRevoked { key, compromised } => {
                self.revoke_key(*key, *compromised, entry.signer)
            }
            Event::BundlePinned { bundle, .. } => self.bundle = Some((*bundle, entry.signer)),
            Event::RulesPinned { rules, .. } => self.rules = Some((*rules, entry.signer)),
            Event::ReviewRequired { .. } | Event::Reviewed(_) => {
                self.reviews.push(self.entries.len())
            }
            Event::Attempted(attempt) => {
                let mut judged = Judged::new(&entry, attempt);
                judged.revoked = self
                    .revoked_member(&attempt.verifier, &attempt.actor.id, &attempt.claim_class)
                    .is_some();
                // An attempt in the first format spoke only for its own verifier version.
                if judged.is_decisive() && !entry.first_format {
                    let Attempt { verifier, actor, claim_class, .. } = attempt.as_ref();
                    let is_outdated = self.would_outdate(verifier, actor, claim_class);
                    let all = self.qualifications.values_mut().flatten();
                    all.for_each(|known| known.superseded |= is_outdated(known));
                }
                let known =
                    self.qualifications.entry(attempt.verifier.whole.id.clone()).or_default();
                Qualification::record(known, judged, &self.failures);
                if attempt.shows_a_failure() {
                    self.qualifications.values_mut().flatten().for_each(|q| q.add_bar(attempt));
                    self.failures.push(Attempt::clone(attempt));
                }
            }
            Event::Ended(ending) => self.end(ending, &entry),
            Event::Withdrawn { verifier, dossier } => {
                let attempts = self.of_mut(verifier).flat_map(|q| &mut q.attempts);
                for judged in attempts.filter(|judged| judged.attempt.dossier == *dossier) {
                    judged.withdrawn_by = Some(entry.signer);
                }
                self.recount_failures();
            }
            Event::Tuned { .. }
            | Event::Searched(_)
            | Event::AuditStarted { .. }
            | Event::AuditResult(_) => {}
        }
        let may_change_exactness = match &entry.event {
            Event::Attempted(attempt) => {
                attempt.verifier.components().any(|part| part.kind == VerifierKind::Deterministic)
                    && (attempt.sections.values().any(|record| record.escapes > Some(0))
                        || !attempt.parts.is_empty()
                        || !attempt.slips.is_empty())
            }
            Event::Withdrawn { .. } | Event::KeyRevoked { .. } => true,
            _ => false,
        };
        if may_change_exactness {
            self.disprove_exact_checks();
        }
        let may_change_audit_bars = matches!(
            entry.event,
            Event::AuditResult(_) | Event::Withdrawn { .. } | Event::KeyRevoked { .. }
        );
        self.entries.push(entry);
        if may_change_audit_bars {
            self.bar_audited();
        }
    }

    /// A slip that comes after an exact check's pass ends it, as one before would have refused it.
    fn disprove_exact_checks(&mut self) {
        let attempts = || self.qualifications().flat_map(|known| &known.attempts);
        let is_disproved = |Judged { attempt: exact, .. }: &&Judged| {
            let mut standing = attempts().filter(|other| other.withdrawn_by.is_none());
            let files = exact.sections.values().filter_map(|record| record.files);
            let files = Vec::from_iter(files.chain(exact.slips.iter().map(|it| it.files)));
            exact.grant.as_ref().is_some_and(Grant::is_exact)
                && standing.any(|Judged { attempt: other, .. }| {
                    other.slips_of(&exact.verifier, &exact.claim_class, (&exact.scope, &files)) > 0
                        && !exact.unlike.contains(&other.verifier.fingerprint())
                })
        };
        let disproved: BTreeSet<_> =
            attempts().filter(is_disproved).map(|judged| judged.sequence).collect();
        for judged in self.qualifications.values_mut().flatten().flat_map(|q| &mut q.attempts) {
            judged.disproved = disproved.contains(&judged.sequence);
        }
    }

    fn revoke_key(&mut self, key: PublicKey, compromised: bool, by: PublicKey) {
        self.anchors.insert(by);
        if let Some(state) = self.keys.get_mut(&key) {
            (state.revoked, state.compromised) = (true, state.compromised || compromised);
            state.revoked_by.insert(by);
        }
        if !compromised {
            return;
        }
        // Whatever it did that raised authority is undone. What lowered authority stands.
        self.bundle = self.bundle.filter(|(_, signer)| *signer != key);
        self.rules = self.rules.filter(|(_, signer)| *signer != key);
        for judged in self.qualifications.values_mut().flatten().flat_map(|q| &mut q.attempts) {
            judged.revoked |= judged.signer == key;
            judged.withdrawn_by = judged.withdrawn_by.filter(|signer| *signer != key);
        }
        self.recount_failures();
    }

    fn recount_failures(&mut self) {
        let attempts = self.qualifications().flat_map(|known| &known.attempts);
        let standing =
            attempts.filter(|it| it.withdrawn_by.is_none() && it.attempt.shows_a_failure());
        self.failures = standing.map(|judged| judged.attempt.clone()).collect();
        self.qualifications.values_mut().flatten().for_each(|known| known.set_bars(&self.failures));
    }

    fn of_mut(&mut self, verifier: &Name) -> impl Iterator<Item = &mut Qualification> {
        self.qualifications.get_mut(verifier).into_iter().flatten()
    }
}
