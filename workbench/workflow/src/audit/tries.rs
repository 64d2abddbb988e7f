//! An audit is a try from the moment it starts, since one that goes badly can be left unfinished.

use std::collections::BTreeSet;

use jiff::Timestamp;
use laas_counts::canonical::folded;
use laas_engine::audit::Design;
use laas_evidence::{Digest, Section};
use laas_registry::{Attempt, Event, Ledger};

use super::folder::{Folder, State};
use crate::{Error, Workspace};

/// Whose audits count against each other: one verifier's, and those of any verifiers on one pool.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    /// A pool that names no verifier may be anyone's.
    pub verifier: Option<&'a str>,
    pub pool: Digest,
}

impl<'a> Subject<'a> {
    pub fn of(design: &'a Design) -> Self {
        Self { verifier: design.verifier_id.as_deref(), pool: design.origin.dataset_sha256 }
    }

    pub fn may_be(self, verifier: Option<&str>) -> bool {
        self.verifier.zip(verifier).is_none_or(|(a, b)| folded(a) == folded(b))
    }

    fn rivals(self, other: Subject) -> bool {
        self.may_be(other.verifier) || self.pool == other.pool
    }

    /// Its audits in a registry: the event that started each, and the digest of its design.
    pub fn audits(self, ledger: &Ledger) -> Vec<(u64, Digest)> {
        let is_anothers = |design: Digest| {
            let mut others = attempts(ledger)
                .filter(|(_, it)| !self.may_be(Some(it.verifier.whole.id.as_str())));
            others.any(|(_, it)| {
                it.grant.is_some() && it.looks.iter().any(|look| look.data == design)
            })
        };
        let started = ledger.entries().iter().filter_map(|entry| {
            let Event::AuditStarted { verifier, design, pool } = &entry.event else { return None };
            let ours = self.rivals(Subject { verifier: verifier.as_deref(), pool: *pool });
            (ours && !is_anothers(design.digest)).then_some((entry.sequence, design.digest))
        });
        started.collect()
    }
}

pub(super) fn attempts(ledger: &Ledger) -> impl Iterator<Item = (u64, &Attempt)> + Clone {
    ledger.entries().iter().filter_map(|entry| match &entry.event {
        Event::Attempted(attempt) => Some((entry.sequence, &**attempt)),
        _ => None,
    })
}

impl State {
    fn steps_digest(&self, taken: u64) -> Digest {
        Digest::of_json(&Vec::from_iter(self.log.iter().take(taken as usize).map(|it| &it.step)))
    }
}

impl Folder {
    pub(super) fn record_ending(&self, workspace: &Workspace) -> Result<(), Error> {
        match self.state.log.last().and_then(|logged| logged.ended) {
            Some(_) => workspace.record_audits(),
            None => Ok(()),
        }
    }

    /// Refuses a copy of the folder that lacks steps which the registry has signed for.
    pub(crate) fn check_is_current(&self, workspace: &Workspace) -> Result<(), Error> {
        if !workspace.registry().exists() {
            return Ok(());
        }
        let (snapshot, own) = (workspace.snapshot()?, self.state.design.document().id());
        let lacking = snapshot.ledger().entries().iter().find(|entry| {
            matches!(entry.event, Event::AuditEnded { design, taken, steps, .. }
                if design == own && self.state.steps_digest(taken) != steps)
        });
        lacking.map_or(Ok(()), |entry| {
            let fault = format!("it lacks labels that event {} signed for", entry.sequence);
            Err(Error::content(&self.path, fault, "use the latest copy of the folder"))
        })
    }
}

impl Workspace {
    /// Signs each start and end of an audit here that the registry does not know of, oldest first.
    pub(crate) fn record_audits(&self) -> Result<(), Error> {
        let states = self.audit_states()?;
        if states.is_empty() || !self.registry().exists() {
            return Ok(());
        }
        let (mut publisher, key) = self.publisher(None)?;
        for state in &states {
            let (document, Design { verifier_id, origin, .. }) =
                (state.design.document(), &state.design);
            let (design, verifier) = (document.id(), verifier_id.clone());
            let mut events = vec![(
                Event::AuditStarted { verifier, design, pool: origin.dataset_sha256 },
                vec![document],
            )];
            events.extend(state.log.iter().zip(1..).filter_map(|(logged, taken)| {
                let (shown_failure, steps) = (logged.ended?, state.steps_digest(taken));
                Some((Event::AuditEnded { design, shown_failure, taken, steps }, Vec::new()))
            }));
            for (event, evidence) in events {
                if publisher.ledger().entries().iter().all(|entry| entry.event != event) {
                    publisher.append(event, &evidence, None, &key, Timestamp::now())?;
                }
            }
        }
        Ok(())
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
            let is_ours = match subject.verifier {
                Some(_) => subject.may_be(Some(attempt.verifier.whole.id.as_str())),
                None => audits.iter().any(|(_, design)| *design == data),
            };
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
