//! Sets one grant against its plan, the policy and the clock.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;
use laas_engine::EscapeRate;
use laas_engine::qualify::{Acceptance, Dossier};
use laas_evidence::Section;
use laas_policy::{Criteria, Tier};
use laas_registry::{Qualification, Snapshot, Standing};
use laas_results::{State, Status};

use super::changes::changes;
use super::data::changed_data;
use super::granted::Granted;
use super::needs::Need;
use crate::doubts;
use crate::files::shell_word;
use crate::qualify::Plan;
use crate::{Workspace, verification};

pub(super) fn typed_path(path: &Path) -> String {
    path.strip_prefix(".").unwrap_or(path).to_string_lossy().into_owned()
}

pub(super) struct Examiner<'a> {
    pub workspace: &'a Workspace,
    pub snapshot: &'a Snapshot,
    pub criteria: Criteria,
    /// What the gate applies, which the workspace's bundle may have moved away from.
    pub signed: Option<Criteria>,
    /// Nothing, when no live gate's rules are in force.
    pub needs: Option<BTreeSet<Need>>,
    pub at: Timestamp,
    pub horizon: Timestamp,
}

impl Examiner<'_> {
    /// The ceiling that a gate would give it.
    pub fn holds(&self, known: &Qualification) -> Option<Tier> {
        known.best(self.signed.as_ref()?, self.at).ok().map(|held| held.ct_ceiling)
    }

    /// Whether the rules name it, or leave a choice that would fall on it as the latest.
    fn is_used(&self, one: &Granted, all: &[Granted]) -> bool {
        let is_latest = |need: &Need| {
            let holding = all
                .iter()
                .filter(|other| need.is_met_by(&other.known) && self.holds(&other.known).is_some());
            holding.map(|other| other.last.sequence).max() == Some(one.last.sequence)
        };
        let is_superseded = all
            .iter()
            .any(|other| one.gave_way_to(other) && other.known.verifier == one.known.verifier);
        let mut needs = self.needs.iter().flatten().filter(|need| need.is_met_by(&one.known));
        !is_superseded && needs.any(|need| need.pin.is_some() || is_latest(need))
    }

    /// Whether it was ended on purpose, and its work is done by another or no longer wanted.
    fn is_retired(&self, one: &Granted, all: &[Granted]) -> bool {
        let earned = one.last.attempt.grant.as_ref().map(|grant| grant.ct_ceiling);
        let replaces = |other: &Granted| {
            (&other.known.actor.id, &other.known.claim_class)
                == (&one.known.actor.id, &one.known.claim_class)
                && (other.scope().is_unlimited() || other.scope() == one.scope())
                && self.holds(&other.known) >= earned
        };
        let unwanted = match &self.needs {
            Some(needs) => !needs.iter().any(|need| need.is_met_by(&one.known)),
            None => false,
        };
        let has_no_plan = one.path.as_ref().is_some_and(|path| !path.exists());
        one.last.ended_at.is_some()
            && self.holds(&one.known).is_none()
            && (unwanted || has_no_plan || all.iter().any(replaces))
    }

    /// Gives nothing for a version that has been left behind.
    pub fn report(&self, one: &Granted, all: &[Granted]) -> Option<Status> {
        let is_newer = |other: &Granted| {
            (other.role(), other.scope()) == (one.role(), one.scope())
                && other.last.sequence > one.last.sequence
        };
        let replaced = all.iter().any(|other| one.gave_way_to(other));
        let outdated =
            all.iter().any(is_newer) && (self.holds(&one.known).is_none() || one.plan().is_none());
        let is_wanted = all.iter().any(|other| other.gave_way_to(one));
        let is_used = self.is_used(one, all);
        if !is_used && (replaced || (outdated && !is_wanted)) {
            return None;
        }
        let mut status = self.examine(one);
        if !is_used && self.is_retired(one, all) {
            let notes = vec!["A validator ended it, and nothing needs it.".to_owned()];
            let (changed, rerun, commands) = Default::default();
            return Some(Status {
                state: State::Retired,
                notes,
                changed,
                rerun,
                commands,
                ..status
            });
        }
        if is_used && replaced {
            status.notes.push(
                "The live gate uses this version, but its plan now describes another.".to_owned(),
            );
            if status.state == State::Unchanged {
                status.state = State::Unknown;
            }
        }
        let left_behind = all.iter().filter(|other| {
            let is_older = (other.role(), other.scope()) == (one.role(), one.scope())
                && other.last.sequence < one.last.sequence;
            (other.gave_way_to(one) || (is_older && !one.gave_way_to(other)))
                && self.holds(&other.known).is_some()
                && !self.is_used(other, all)
        });
        for other in left_behind {
            status.notes.push(format!("The gate still accepts {}.", other.name()));
            // Ending another scope of this version would end this one too.
            if other.known.verifier != one.known.verifier {
                let pin = other.known.verifier.pin();
                status.notes.push(format!("Expire {pin} once nothing runs it."));
                status
                    .commands
                    .push(self.command(&["registry", "expire", &pin, "--reason", "replaced"]));
            }
        }
        Some(status)
    }

    pub fn command(&self, words: &[&str]) -> String {
        let root = self.workspace.root.to_string_lossy();
        let place = if root == "." { Vec::new() } else { vec!["--workspace", &root] };
        ["laas"]
            .iter()
            .chain(words)
            .chain(&place)
            .map(|word| shell_word(word))
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn examine(&self, one: &Granted) -> Status {
        let Granted { known, last: granted, path, plan } = one;
        let best = known.best(&self.criteria, self.at);
        let attempt = &best.map_or(*granted, |held| held.judged).attempt;

        let expires_at = attempt.grant.as_ref().map(|grant| grant.expires_at);
        let mut status = Status {
            verifier: known.verifier.pin(),
            actor_id: known.actor.id.clone(),
            claim_class: known.claim_class.clone(),
            scope: one.scope().clone(),
            state: State::Unchanged,
            ct_ceiling: best.ok().map(|held| held.ct_ceiling),
            expires_at,
            expiring: best.is_ok() && expires_at <= Some(self.horizon),
            changed: Vec::new(),
            rerun: BTreeSet::new(),
            notes: Vec::new(),
            commands: Vec::new(),
        };

        let readable = one.plan();
        if let Some(planned @ Plan { claim, backtest, .. }) = readable {
            let [of_verifier, of_actor] = changes(&known.verifier, &known.actor, claim);
            let affected = |section: &Section| {
                !of_verifier.is_empty()
                    || (!of_actor.is_empty() && *section != Section::NegativeSuite)
            };
            status.rerun.extend(attempt.sections.keys().copied().filter(affected));
            if !of_verifier.is_empty() && claim.verifier.version == known.verifier.version {
                status
                    .notes
                    .push("A changed verifier needs a new `version` in its plan.".to_owned());
            }
            status.changed = [of_verifier, of_actor].concat();
            status.changed.extend(
                (Some(claim.target_ct) > known.attempts.iter().map(|j| j.attempt.target_ct).max())
                    .then(|| "target_ct".to_owned()),
            );
            if claim.verifier.version != known.verifier.version {
                status.changed.push("verifier.version".to_owned());
                status.notes.push(format!(
                    "Its plan now says version {}, which is not this one.",
                    claim.verifier.version
                ));
            }
            let dossier =
                verification::typed::<Dossier>(self.snapshot, granted.attempt.dossier).ok();
            let decided_on = dossier.as_ref().and_then(|it| Some(it.decided_on.as_ref()?.rate));
            let is_undeclared = (decided_on, backtest.decided_on)
                == (Some(EscapeRate::EscapesPerAction), EscapeRate::EscapesPerCommit);
            status.changed.extend(is_undeclared.then(|| "sampling".to_owned()));
            let is_shorter =
                dossier.as_ref().is_some_and(|it| claim.valid_for_days < it.claim.valid_for_days);
            status.changed.extend(is_shorter.then(|| "valid_for_days".to_owned()));
            let has_new_limits = claim.acceptance != Acceptance::default()
                && dossier.as_ref().map(|it| it.claim.acceptance) != Some(claim.acceptance);
            status.changed.extend(has_new_limits.then(|| "acceptance criteria".to_owned()));
            let settings = planned.settings();
            let recorded = granted.attempt.settings.iter();
            let edited =
                recorded.filter(|(name, then)| settings.get(*name).is_some_and(|now| now != *then));
            status.changed.extend(edited.map(|(name, _)| name.clone()));
            let since = known.attempts.iter().filter(|it| it.sequence >= granted.sequence);
            status.changed.extend(changed_data(planned, &Vec::from_iter(since), dossier.as_ref()));
            status.changed.extend((claim.scope != attempt.scope).then(|| "scope".to_owned()));
            status.changed.extend(
                (claim.decides != granted.attempt.decides).then(|| "verifier.decides".to_owned()),
            );
        }
        if self.signed.as_ref() != Some(&self.criteria) {
            status.notes.push("The workspace's bundle is not the one that gates apply.".to_owned());
            status.commands.push(self.command(&["registry", "pin"]));
        }
        if attempt.criteria != self.criteria || self.signed.as_ref() != Some(&attempt.criteria) {
            status.changed.push("the bundle's tolerances or limits".to_owned());
        }
        if known.superseded && status.changed.is_empty() {
            status.changed.push("the actor, in a later attempt".to_owned());
            status.notes.push("Describe the actor in this plan as it is now.".to_owned());
        }
        let lapsing =
            attempt.sections.iter().filter(|(_, record)| record.valid_until <= self.horizon);
        status.rerun.extend(lapsing.map(|(section, _)| *section));

        let undeclared = doubts::lists_no_dependencies(known);
        // The highest tier that it once earned and is still sought.
        let earned = known
            .attempts
            .iter()
            .filter(|j| !j.unsigned)
            .filter_map(|j| Some(j.attempt.grant.as_ref()?.ct_ceiling));
        let sought = known.attempts.last().map(|judged| judged.attempt.target_ct);
        let lowered = status.ct_ceiling < earned.max().min(sought);
        let standing = best.map_or(granted.sequence, |held| held.judged.sequence);
        let setback = doubts::setback(known, granted, standing, status.ct_ceiling);
        let (state, why) = match (best.err(), &plan) {
            _ if !status.changed.is_empty() => (State::RevalidationRequired, None),
            (Some(Standing::Expired), _) => (State::Stale, Some("It has expired.".to_owned())),
            (Some(Standing::Suspended), _) => (State::Suspended, None),
            (Some(Standing::Unsigned), _) => (State::Unsigned, None),
            (Some(standing), _) => (State::Stale, Some(format!("It no longer holds: {standing}."))),
            _ if lowered => (
                State::Stale,
                Some("Its ceiling has fallen, by expiry or a shown failure.".to_owned()),
            ),
            (_, Some(Err(cause))) => {
                (State::Unknown, Some(format!("Its plan cannot be checked: {cause}.")))
            }
            _ if readable.is_none() => {
                (State::Unknown, Some("No plan at the recorded path describes it.".to_owned()))
            }
            _ if undeclared => (
                State::Unknown,
                Some("The verifier or the actor lists no `depends_on`.".to_owned()),
            ),
            _ => match setback.map(|judged| judged.sequence) {
                Some(event) => (
                    State::Unknown,
                    Some(format!(
                        "It stands on an earlier pass. A later attempt, event {event}, earned less: \
                     qualify it on new verdicts, or revoke it."
                    )),
                ),
                None => (State::Unchanged, None),
            },
        };
        status.state = state;
        status.notes.splice(..0, why);
        self.note_review(one, &mut status);
        let bar = known.bars().filter(|(tier, _)| Some(*tier) <= sought).min();
        if let Some((tier, dossier)) = bar.filter(|_| state == State::Stale) {
            status.notes.push(format!(
                "The failure shown in {dossier} bars {tier} and above, until the verifier changes or a validator withdraws it."
            ));
        }
        if let Some((tier, audit)) = granted.audit_bar.as_ref().filter(|_| lowered) {
            status
                .notes
                .push(format!("The audit `{audit}` has since ended it at {tier} and above."));
            status.commands.push(self.command(&["audit", "show", audit]));
        }
        if granted.ended_at.is_some() && best.is_err() {
            status
                .notes
                .push("To retire it, delete its plan or qualify another in its place.".to_owned());
        }
        if let Some(path) = path.as_ref().filter(|_| {
            status.expiring || matches!(state, State::RevalidationRequired | State::Stale)
        }) {
            status.commands.push(self.command(&["qualify", &typed_path(path)]));
        }
        status
    }
}
