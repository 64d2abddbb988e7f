//! What one verifier version has earned for one actor and claim class.

use std::collections::BTreeSet;

use jiff::Timestamp;
use laas_evidence::{Actor, EvidenceId, Name, PublicKey, Section, Verifier};
use laas_policy::{Criteria, Tier};
use serde::Serialize;

use crate::{Attempt, Entry, Grant, Scope};

/// An attempt, as later events have left it.
#[derive(Clone, Debug, Serialize)]
pub struct Judged {
    /// Its place in the log.
    pub sequence: u64,
    /// When it was recorded.
    pub recorded_at: Timestamp,
    /// Who recorded it.
    pub signer: PublicKey,
    /// Whether its grant has been revoked.
    pub revoked: bool,
    /// When a validator last revoked it or brought its expiry forward, by their own clock. Its
    /// place in the log is what makes that hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    /// Whether its verdicts were revoked with it. A compromised key voids only its grant.
    #[serde(skip)]
    pub verdicts_revoked: bool,
    /// Whether it was granted as an exact check, and another attempt saw it slip.
    #[serde(skip)]
    pub disproved: bool,
    /// The lowest tier that an audit has barred since, and that audit's name.
    #[serde(skip)]
    pub audit_bar: Option<(Tier, String)>,
    /// Whether it lacks a signature that the registry requires.
    #[serde(skip)]
    pub unsigned: bool,
    /// When an open finding suspends it.
    #[serde(skip)]
    pub suspended_from: Option<Timestamp>,
    /// Who withdrew the failure that it showed.
    pub withdrawn_by: Option<PublicKey>,
    /// The attempt, with its times brought forward by any early end.
    #[serde(flatten)]
    pub attempt: Attempt,
}

impl Judged {
    pub(crate) fn new(entry: &Entry, attempt: &Attempt) -> Self {
        let Entry { sequence, recorded_at, signer, .. } = *entry;
        Self {
            sequence,
            recorded_at,
            signer,
            revoked: false,
            ended_at: None,
            verdicts_revoked: false,
            disproved: false,
            audit_bar: None,
            unsigned: false,
            suspended_from: None,
            withdrawn_by: None,
            attempt: attempt.clone(),
        }
    }

    /// Whether it says something of its actor: it earned a tier or showed a failure.
    pub(crate) fn is_decisive(&self) -> bool {
        self.attempt.grant.is_some() || self.attempt.shows_a_failure()
    }

    /// The events that first recorded its verdicts.
    pub(crate) fn sources(&self) -> impl Iterator<Item = u64> {
        self.attempt.sections.values().map(|record| record.first_event.unwrap_or(self.sequence))
    }

    /// Its verdicts end with it, so that running the same plan again does not undo this.
    pub(crate) fn end(&mut self, expires_at: Option<Timestamp>, now: Timestamp) {
        self.revoked |= expires_at.is_none();
        self.verdicts_revoked |= expires_at.is_none();
        self.ended_at = Some(now);
        let Attempt { grant, sections, .. } = &mut self.attempt;
        let sections = sections.values_mut().map(|section| &mut section.valid_until);
        for limit in sections.chain(grant.iter_mut().map(|grant| &mut grant.expires_at)) {
            *limit = expires_at.unwrap_or(now).min(*limit);
        }
    }
}

/// Whether a qualification may be relied on, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// It may.
    Current,
    /// No attempt has earned a tier.
    Refused,
    /// A shown failure bars every tier that it earned.
    Barred,
    /// A validator revoked it, or its signer's key was compromised.
    Revoked,
    /// The actor has since been put forward with other dependencies.
    ActorChanged,
    /// A later attempt left out some of its scope, in its own plan or where that part fails.
    ScopeNarrowed,
    /// It was judged by other tolerances or limits.
    PolicyChanged,
    /// Its time is up.
    Expired,
    /// It had not been recorded at the time in question.
    NotYetValid,
    /// A finding against it is blocking or overdue.
    Suspended,
    /// It lacks a signature that the registry requires.
    Unsigned,
}

impl Standing {
    /// Whether reviewers alone decide if it holds.
    pub fn turns_on_review(self) -> bool {
        matches!(self, Self::Current | Self::Suspended | Self::Unsigned)
    }
}

laas_policy::shown_as_stored!(Standing);

/// A grant that holds.
#[derive(Clone, Copy, Debug)]
pub struct Current<'a> {
    /// Its ceiling, lowered by any shown failure.
    pub ct_ceiling: Tier,
    /// The grant.
    pub grant: &'a Grant,
    /// The attempt that earned it.
    pub judged: &'a Judged,
}

impl Current<'_> {
    /// The actions that it covers.
    pub fn scope(&self) -> &Scope {
        &self.judged.attempt.scope
    }

    /// Whether other evidence shows the escape rate to be above this grant's bound for a tier. The
    /// grant may stand all the same, since it claims only the tolerance. `own` is its qualification,
    /// and `in_role` has all those for that actor and claim class.
    pub fn is_bound_refuted<'a>(
        &self,
        tier: Tier,
        own: &Qualification,
        in_role: impl Iterator<Item = &'a Qualification>,
    ) -> bool {
        let Some(&bound) = self.grant.residual_error_bounds.get(&tier) else { return false };
        let Judged { attempt, sequence, audit_bar, .. } = self.judged;
        let mut barred = own.bars().map(|(tier, _)| tier).chain(audit_bar.iter().map(|it| it.0));
        let tolerances = &attempt.criteria.tolerances;
        let backtest = attempt.sections.get(&Section::Backtest);
        let since = backtest.and_then(|it| it.first_event).unwrap_or(*sequence);
        let same = in_role.filter(|it| it.verifier.is_same_as(&own.verifier));
        let mut later = same.flat_map(|it| &it.attempts).filter(|it| {
            it.sequence > since && it.withdrawn_by.is_none() && it.attempt.scope.meets(self.scope())
        });
        barred.any(|from| tolerances.get(&from).is_some_and(|limit| bound <= limit.get()))
            || later
                .any(|it| it.attempt.escape_rates_above.get(&tier).is_some_and(|it| *it > bound))
    }
}

/// Every attempt under one key: verifier version, actor fingerprint and claim class.
#[derive(Clone, Debug)]
pub struct Qualification {
    /// The verifier.
    pub verifier: Verifier,
    /// The actor.
    pub actor: Actor,
    /// The kind of claim.
    pub claim_class: Name,
    /// Oldest first.
    pub attempts: Vec<Judged>,
    /// Whether its actor has since earned a tier or shown a failure under another description.
    pub superseded: bool,
    bars: Vec<(Tier, EvidenceId)>,
    narrowings: Vec<Narrowing>,
}

/// An attempt whose scope is limited, as far as it bears on wider ones.
#[derive(Clone, Debug)]
struct Narrowing {
    event: u64,
    scope: Scope,
    /// Its plan, if it earned a tier.
    plan: Option<String>,
    unscoped_fails_from_ct: Option<Tier>,
}

impl Qualification {
    /// Files an attempt among one verifier's qualifications. `failures` are those that stand.
    pub(crate) fn record(known: &mut Vec<Self>, judged: Judged, failures: &[Attempt]) {
        let Attempt { verifier, actor, claim_class, grant, .. } = &judged.attempt;
        let same_role = |q: &Self| {
            q.verifier == *verifier && q.actor.id == actor.id && q.claim_class == *claim_class
        };
        let decisive = judged.is_decisive();
        for other in known.iter_mut().filter(|q| decisive && same_role(q)) {
            other.superseded = other.actor != *actor;
        }
        let superseded = !decisive && known.iter().any(same_role);
        let Attempt { plan, scope, .. } = &judged.attempt;
        let narrowing = (!scope.is_unlimited()).then(|| Narrowing {
            event: judged.sequence,
            scope: scope.clone(),
            plan: plan.clone().filter(|_| grant.is_some()),
            unscoped_fails_from_ct: judged.attempt.unscoped_fails_from_ct,
        });
        match known.iter_mut().find(|q| same_role(q) && q.actor == *actor) {
            Some(qualification) => {
                qualification.shorten_to(&judged.attempt);
                qualification.attempts.push(judged);
                qualification.narrowings.extend(narrowing);
                qualification.set_bars(failures);
            }
            None => {
                let mut first = Self {
                    verifier: verifier.clone(),
                    actor: actor.clone(),
                    claim_class: claim_class.clone(),
                    attempts: vec![judged],
                    superseded,
                    bars: Vec::new(),
                    narrowings: Vec::from_iter(narrowing),
                };
                first.set_bars(failures);
                known.push(first);
            }
        }
    }

    /// A plan's latest pass says how long it lasts, even where that is less than it once said.
    fn shorten_to(&mut self, latest: &Attempt) {
        let Some(end) = latest.grant.as_ref().map(|grant| grant.expires_at) else { return };
        let earlier = self.attempts.iter_mut().map(|judged| &mut judged.attempt);
        let of_its_plan = earlier.filter(|it| {
            it.plan.is_some() && (&it.plan, &it.scope) == (&latest.plan, &latest.scope)
        });
        of_its_plan
            .flat_map(|it| &mut it.grant)
            .for_each(|grant| grant.expires_at = grant.expires_at.min(end));
    }

    pub(crate) fn set_bars(&mut self, failures: &[Attempt]) {
        self.bars.clear();
        failures.iter().for_each(|failure| self.add_bar(failure));
    }

    pub(crate) fn add_bar(&mut self, failure: &Attempt) {
        let is_left_behind =
            |own: &Judged| own.attempt.unlike.contains(&failure.verifier.fingerprint());
        let tier = failure.bars(&self.verifier, &self.actor, &self.claim_class);
        let tier = tier.filter(|_| !self.attempts.iter().any(is_left_behind));
        self.bars.extend(tier.map(|tier| (tier, failure.dossier)));
    }

    /// The same, once for each scope that has been put forward, with that scope's attempts only.
    pub fn by_scope(&self) -> impl Iterator<Item = Self> {
        let scopes: BTreeSet<_> =
            self.attempts.iter().map(|judged| &judged.attempt.scope).collect();
        scopes.into_iter().map(|scope| {
            let mut part = self.clone();
            part.attempts.retain(|judged| judged.attempt.scope == *scope);
            part
        })
    }

    /// The same, with only the attempt that this event records.
    pub fn only(&self, event: u64) -> Self {
        let mut alone = self.clone();
        alone.attempts.retain(|judged| judged.sequence == event);
        alone
    }

    /// The shown failures that stand: the lowest tier that each bars, and its dossier.
    pub fn bars(&self) -> impl Iterator<Item = (Tier, EvidenceId)> {
        self.bars.iter().copied()
    }

    /// The grants that hold at a time under these criteria, oldest first.
    pub fn current<'a>(
        &'a self,
        criteria: &Criteria,
        at: Timestamp,
    ) -> impl Iterator<Item = Current<'a>> {
        self.examine(criteria, at).flatten()
    }

    /// The highest grant that holds and covers an action with these attributes.
    pub fn best_for(
        &self,
        criteria: &Criteria,
        at: Timestamp,
        attributes: &[(impl AsRef<str>, impl AsRef<str>)],
    ) -> Option<Current<'_>> {
        let covering = self.current(criteria, at).filter(|held| held.scope().covers(attributes));
        covering.max_by_key(|held| (held.ct_ceiling, held.grant.expires_at))
    }

    /// The highest grant that holds, whatever its scope, or else what became of the last one.
    pub fn best(&self, criteria: &Criteria, at: Timestamp) -> Result<Current<'_>, Standing> {
        let best =
            self.current(criteria, at).max_by_key(|held| (held.ct_ceiling, held.grant.expires_at));
        best.map_or_else(|| self.examine(criteria, at).last().unwrap_or(Err(Standing::Refused)), Ok)
    }

    /// Whoever narrows a plan has found that the wider claim should not stand, and so has any plan
    /// whose files fail without its scope. Running the wider plan again restores it.
    fn is_narrowed(&self, Judged { sequence, attempt, .. }: &Judged, ceiling: Tier) -> bool {
        let later = self.narrowings.iter().filter(|it| it.event > *sequence);
        later.filter(|it| !it.scope.contains(&attempt.scope)).any(|it| {
            (it.plan.is_some() && it.plan == attempt.plan)
                || (attempt.scope.contains(&it.scope)
                    && it.unscoped_fails_from_ct.is_some_and(|tier| tier <= ceiling))
        })
    }

    fn examine<'a>(
        &'a self,
        criteria: &Criteria,
        at: Timestamp,
    ) -> impl Iterator<Item = Result<Current<'a>, Standing>> {
        let barred = self.bars().map(|(tier, _)| tier).min();
        let granted = self
            .attempts
            .iter()
            .filter_map(|judged| Some((judged, judged.attempt.grant.as_ref()?)));
        granted.map(move |(judged, grant)| {
            let barred = judged.audit_bar.iter().map(|(tier, _)| *tier).chain(barred).min();
            let open = |tier: &Tier| {
                *tier <= grant.ct_ceiling && barred.is_none_or(|barred| *tier < barred)
            };
            let ct_ceiling = Tier::CT2.and_above().rfind(open).ok_or(Standing::Barred)?;
            let faults = [
                (judged.revoked, Standing::Revoked),
                (judged.disproved, Standing::Barred),
                (self.superseded, Standing::ActorChanged),
                (self.is_narrowed(judged, ct_ceiling), Standing::ScopeNarrowed),
                (judged.attempt.criteria != *criteria, Standing::PolicyChanged),
                (at >= grant.expires_at, Standing::Expired),
                (at < judged.recorded_at, Standing::NotYetValid),
                (judged.suspended_from.is_some_and(|from| from <= at), Standing::Suspended),
                (judged.unsigned, Standing::Unsigned),
            ];
            let fault = faults.into_iter().find(|(applies, _)| *applies);
            fault.map_or(Ok(Current { ct_ceiling, grant, judged }), |(_, standing)| Err(standing))
        })
    }
}
