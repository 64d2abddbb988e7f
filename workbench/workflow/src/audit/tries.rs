//! An audit is a try from the moment it starts, since one that goes badly can be left unfinished.

use std::collections::BTreeSet;

use jiff::Timestamp;
use laas_counts::canonical::is_placeholder;
use laas_engine::audit::Design;
use laas_evalset::{ANY_VALUE, column};
use laas_evidence::{Digest, Section};
use laas_registry::{Attempt, AuditResult, AuditSubject, Event, Ledger, may_be_one};

use super::folder::{Folder, State};
use crate::{Error, Workspace};

/// Whose audits count against each other: one verifier's, and those of any verifiers on one pool.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub verifier: &'a str,
    pub pool: Digest,
}

impl<'a> Subject<'a> {
    pub fn of(design: &'a Design) -> Self {
        Self { verifier: &design.verifier_id, pool: design.origin.dataset_sha256 }
    }

    pub fn is(self, verifier: &str) -> bool {
        may_be_one(self.verifier, verifier)
    }

    fn rivals(self, other: Subject) -> bool {
        self.is(other.verifier) || self.pool == other.pool
    }

    /// Its audits in a registry: the event that started each, and the digest of its design.
    pub fn audits(self, ledger: &Ledger) -> Vec<(u64, Digest)> {
        let is_anothers = |design: Digest| {
            let mut others =
                attempts(ledger).filter(|(_, it)| !self.is(it.verifier.whole.id.as_str()));
            others.any(|(_, it)| {
                it.grant.is_some() && it.looks.iter().any(|look| look.data == design)
            })
        };
        let started = ledger.entries().iter().filter_map(|entry| {
            let Event::AuditStarted { verifier, design, pool } = &entry.event else { return None };
            let ours = self.rivals(Subject { verifier, pool: *pool });
            (ours && !is_anothers(design.digest)).then_some((entry.sequence, design.digest))
        });
        started.collect()
    }
}

fn attempts(ledger: &Ledger) -> impl Iterator<Item = (u64, &Attempt)> + Clone {
    ledger.entries().iter().filter_map(|entry| match &entry.event {
        Event::Attempted(attempt) => Some((entry.sequence, &**attempt)),
        _ => None,
    })
}

fn is_signed(ledger: &Ledger, event: &Event) -> bool {
    ledger.entries().iter().any(|entry| entry.event == *event)
}

impl State {
    fn steps_digest(&self, taken: u64) -> Digest {
        Digest::of_json(&Vec::from_iter(self.log.iter().take(taken as usize).map(|it| &it.step)))
    }

    /// An event that signed for steps which this copy of the audit does not have.
    fn lacks(&self, ledger: &Ledger) -> Option<u64> {
        let own = self.design.document().id();
        let mut results = ledger.audit_results().filter(|(_, it)| it.design == own);
        Some(results.find(|(_, it)| self.steps_digest(it.taken) != it.steps)?.0.sequence)
    }

    /// The events that the registry is to have of it.
    fn events(&self) -> impl Iterator<Item = Event> {
        let Design { name, verifier_id, verifier_version, actor_id, claim_class, origin, .. } =
            &self.design;
        let mut attributes = origin.selection.filters.clone();
        attributes.retain(|name, value| name != column::VERIFIER_VERSION && value != ANY_VALUE);
        let subject = AuditSubject {
            verifier: verifier_id.clone(),
            // A name that no plan could give, such as `1.0` or `latest`, may be any version's.
            version: verifier_version.as_ref().and_then(|it| it.parse().ok()),
            actor: actor_id
                .clone()
                .or(origin.selection.actor.clone())
                .filter(|it| !is_placeholder(it)),
            claim_class: claim_class.clone(),
            attributes,
        };
        let design = self.design.document().id();
        let results = self.log.iter().zip(1..).filter_map(move |(logged, taken)| {
            let (shows, steps) = (logged.shows?, self.steps_digest(taken));
            let (name, subject) = (name.clone(), subject.clone());
            Some(Event::AuditResult(
                AuditResult { name, design, subject, shows, taken, steps }.into(),
            ))
        });
        let (verifier, pool) = (verifier_id.clone(), origin.dataset_sha256);
        [Event::AuditStarted { verifier, design, pool }].into_iter().chain(results)
    }
}

impl Folder {
    /// Signs what is not signed yet, as after a kill. It needs no key when there is nothing.
    pub(super) fn sign(&self, workspace: &Workspace) -> Result<(), Error> {
        if !workspace.registry().exists() {
            return Ok(());
        }
        let snapshot = workspace.snapshot()?;
        self.check_against_registry(snapshot.ledger())?;
        let is_whole = self.state.events().all(|event| is_signed(snapshot.ledger(), &event));
        if is_whole { Ok(()) } else { workspace.record_audits() }
    }

    /// Refuses a copy of the folder that lacks steps which the registry has signed for.
    pub(crate) fn check_is_current(&self, workspace: &Workspace) -> Result<(), Error> {
        if !workspace.registry().exists() {
            return Ok(());
        }
        self.check_against_registry(workspace.snapshot()?.ledger())
    }

    fn check_against_registry(&self, ledger: &Ledger) -> Result<(), Error> {
        self.state.lacks(ledger).map_or(Ok(()), |event| {
            let fault = format!("it lacks labels that event {event} signed for");
            Err(Error::content(&self.path, fault, "use the latest copy of the folder"))
        })
    }
}

impl Workspace {
    /// Signs each start and result of an audit here that the registry does not know of, oldest first.
    pub(crate) fn record_audits(&self) -> Result<(), Error> {
        let states = self.audit_states()?;
        if states.is_empty() || !self.registry().exists() {
            return Ok(());
        }
        let (mut publisher, key) = self.publisher(None)?;
        for state in &states {
            // An older copy that has gone its own way must not take back what was signed.
            if state.lacks(publisher.ledger()).is_some() {
                continue;
            }
            for event in state.events() {
                if !is_signed(publisher.ledger(), &event) {
                    let evidence =
                        Vec::from_iter(event.evidence().iter().map(|_| state.design.document()));
                    publisher.append(event, &evidence, None, &key, Timestamp::now())?;
                }
            }
        }
        Ok(())
    }

    /// Refuses to go on while an audit here has bad news that the registry lacks, as after an `add`
    /// by someone with no key.
    pub fn check_audits_signed(&self, ledger: &Ledger) -> Result<(), Error> {
        let is_unsigned = |event: Event| {
            matches!(&event, Event::AuditResult(it) if it.shows.weakened || it.shows.bars(true).is_some())
                && !is_signed(ledger, &event)
        };
        self.audit_states()?.iter().find(|it| it.events().any(is_unsigned)).map_or(
            Ok(()),
            |state| {
                let name = &state.design.name;
                let fault = format!("the audit `{name}` has found escapes that are not signed yet");
                Err(Error::request(
                    fault,
                    format!("run `laas audit show {name}` with a validator's key"),
                ))
            },
        )
    }

    /// The registry's events, and then those of the audits here that it lacks.
    pub(super) fn events_with_audits(&self) -> Result<Vec<Event>, Error> {
        let here = self.audit_states()?;
        let signed = self.registry().exists().then(|| self.snapshot()).transpose()?;
        let mut events = Vec::from_iter(
            signed.iter().flat_map(|it| it.ledger().entries()).map(|it| it.event.clone()),
        );
        let unsigned = here.iter().flat_map(State::events).filter(|it| !events.contains(it));
        events.extend(Vec::from_iter(unsigned));
        Ok(events)
    }

    /// The last audit of a verifier that tested its labellers, if they missed a fault in it.
    pub(crate) fn audit_with_missed_faults(&self, verifier: &str) -> Result<Option<String>, Error> {
        let last = self.events_with_audits()?.into_iter().rev().find_map(|event| match event {
            Event::AuditResult(it) if may_be_one(&it.subject.verifier, verifier) => {
                Some((it.shows.missed_faults?, it.name))
            }
            _ => None,
        });
        Ok(last.and_then(|(missed, name)| missed.then_some(name)))
    }

    /// Which try a new audit is. It has no plan yet, so attempts for any actor and claim class count.
    pub(super) fn next_attempt(&self, design: &Design) -> Result<u64, Error> {
        let (subject, states) = (Subject::of(design), self.audit_states()?);
        let here =
            states.iter().map(|state| &state.design).filter(|it| subject.rivals(Subject::of(it)));
        let mut tried: BTreeSet<_> = here.map(|design| design.document().id().digest).collect();
        if !self.registry().exists() {
            return Ok(tried.len() as u64 + 1);
        }
        let snapshot = self.snapshot()?;
        let (ledger, audits) = (snapshot.ledger(), subject.audits(snapshot.ledger()));
        let recorded: BTreeSet<_> = ledger
            .entries()
            .iter()
            .flat_map(|it| it.event.evidence())
            .map(|id| id.digest)
            .collect();
        tried.retain(|design| !recorded.contains(design));

        let (mut looks, mut last_pass, mut passed) = (BTreeSet::new(), 0, BTreeSet::new());
        for (sequence, attempt) in attempts(ledger) {
            let look = attempt
                .looks
                .iter()
                .find(|it| (it.section, it.ct) == (Section::Backtest, design.ct));
            let Some(data) = look.map(|look| look.data) else { continue };
            let is_ours = subject.is(attempt.verifier.whole.id.as_str());
            let has_passed = attempt.grant.as_ref().is_some_and(|it| it.ct_ceiling >= design.ct);
            if is_ours && has_passed && passed.insert(data) {
                (looks, last_pass) = (BTreeSet::new(), sequence);
            } else if is_ours && !passed.contains(&data) {
                looks.insert(data);
            }
        }
        tried.extend(audits.iter().filter(|(started, _)| *started > last_pass).map(|(_, it)| it));
        Ok((&tried | &looks).len() as u64 + 1)
    }
}
