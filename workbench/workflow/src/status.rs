//! What a change or the passing of time has voided, and what to run about it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use laas_engine::Verdict;
use laas_engine::qualify::Claim;
use laas_evidence::{Actor, Component, Dependency, Name, Section, Verifier};
use laas_policy::{Criteria, Tier, VerifierKind};
use laas_registry::{Judged, Qualification, Standing};
use serde::Serialize;

use crate::analysis::Results;
use crate::files::shell_word;
use crate::qualify::Plan;
use crate::{Error, Workspace};

/// Whether a qualification is still true of what is deployed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    /// Everything that it depends on is as it was.
    Unchanged,
    /// Something that it depends on differs.
    RevalidationRequired,
    /// It has expired, been revoked or been barred.
    Stale,
    /// Its dependencies are not declared, or cannot be read.
    Unknown,
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The latest qualification of one verifier for one actor and claim class.
#[derive(Clone, Debug, Serialize)]
#[expect(missing_docs, reason = "docs/output.md describes the fields")]
pub struct Status {
    pub verifier: String,
    pub actor_id: Name,
    pub claim_class: Name,
    pub state: State,
    pub ct_ceiling: Option<Tier>,
    pub expires_at: Option<Timestamp>,
    pub expiring: bool,
    pub changed: Vec<String>,
    pub rerun: BTreeSet<Section>,
    pub notes: Vec<String>,
    pub commands: Vec<String>,
}

impl Status {
    /// Whether it needs attention.
    pub fn verdict(&self) -> Verdict {
        match self.state {
            State::Unchanged if !self.expiring => Verdict::Pass,
            State::Unchanged | State::Unknown => Verdict::Indeterminate,
            State::RevalidationRequired | State::Stale => Verdict::Fail,
        }
    }
}

/// Compares each qualification with its plan and files as they are now.
pub fn status(
    workspace: &Workspace,
    at: Timestamp,
    warn_days: u32,
) -> Result<Results<Status>, Error> {
    let (snapshot, criteria) = (workspace.snapshot()?, workspace.bundle()?.criteria());
    let mut roles: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for known in snapshot.ledger().qualifications() {
        if let Some(granted) = known.attempts.iter().rfind(|judged| judged.attempt.grant.is_some())
        {
            roles
                .entry((&known.verifier.whole.id, &known.actor.id, &known.claim_class))
                .or_default()
                .push((known, granted));
        }
    }
    let horizon = at
        .checked_add(SignedDuration::from_hours(24 * i64::from(warn_days)))
        .unwrap_or(Timestamp::MAX);
    let signed = snapshot.bundle().map(|bundle| bundle.criteria());
    let examiner = Examiner { workspace, criteria, signed, at, horizon };
    let results = roles.into_values().filter_map(|mut versions| {
        versions.sort_by_key(|(_, granted)| granted.sequence);
        let (latest, granted) = versions.pop()?;
        let mut status = examiner.examine(latest, granted);
        for (older, _) in
            versions.iter().filter(|(older, _)| older.best(&examiner.criteria, at).is_ok())
        {
            let pin = older.verifier.pin();
            status.notes.push(format!(
                "The gate still accepts the earlier {pin}. Revoke it once nothing runs it."
            ));
            status
                .commands
                .push(examiner.command(&["registry", "revoke", &pin, "--reason", "replaced"]));
        }
        Some(status)
    });
    Ok(Results::new(results.collect(), Status::verdict))
}

struct Examiner<'a> {
    workspace: &'a Workspace,
    criteria: Criteria,
    /// What the gate applies, which the workspace's bundle may have moved away from.
    signed: Option<Criteria>,
    at: Timestamp,
    horizon: Timestamp,
}

impl Examiner<'_> {
    fn command(&self, words: &[&str]) -> String {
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

    fn examine(&self, known: &Qualification, granted: &Judged) -> Status {
        let best = known.best(&self.criteria, self.at);
        let attempt = &best.map_or(granted, |held| held.judged).attempt;
        let path = granted.attempt.plan.as_ref().map(|plan| self.workspace.root.join(plan));
        let plan = path.as_deref().map(Plan::load);
        let expires_at = attempt.grant.as_ref().map(|grant| grant.expires_at);
        let mut status = Status {
            verifier: known.verifier.pin(),
            actor_id: known.actor.id.clone(),
            claim_class: known.claim_class.clone(),
            state: State::Unchanged,
            ct_ceiling: best.ok().map(|held| held.ct_ceiling),
            expires_at,
            expiring: best.is_ok() && expires_at <= Some(self.horizon),
            changed: Vec::new(),
            rerun: BTreeSet::new(),
            notes: Vec::new(),
            commands: Vec::new(),
        };

        let same_role = |plan: &&Plan| {
            let claim = &plan.claim;
            (&claim.verifier.whole.id, &claim.actor.id, &claim.claim_class)
                == (&known.verifier.whole.id, &known.actor.id, &known.claim_class)
        };
        let readable = plan.as_ref().and_then(|plan| plan.as_ref().ok()).filter(same_role);
        if let Some(Plan { claim, .. }) = readable {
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
        }
        let lapsing =
            attempt.sections.iter().filter(|(_, record)| record.valid_until <= self.horizon);
        status.rerun.extend(lapsing.map(|(section, _)| *section));

        let undeclared = known.actor.depends_on.is_empty()
            || (known.verifier.whole.kind != VerifierKind::Human
                && known.verifier.components().all(|part| part.depends_on.is_empty()));
        // The highest tier that it once earned and is still sought.
        let earned =
            known.attempts.iter().filter_map(|j| Some(j.attempt.grant.as_ref()?.ct_ceiling));
        let sought = known.attempts.last().map(|judged| judged.attempt.target_ct);
        let lowered = status.ct_ceiling < earned.max().min(sought);
        let (state, why) = match (best.err(), &plan) {
            _ if !status.changed.is_empty() => (State::RevalidationRequired, None),
            (Some(Standing::Expired), _) => (State::Stale, Some("It has expired.".to_owned())),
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
            _ => (State::Unchanged, None),
        };
        status.state = state;
        status.notes.splice(..0, why);
        if let Some(path) = path.filter(|_| {
            status.expiring || matches!(state, State::RevalidationRequired | State::Stale)
        }) {
            status.commands.push(
                self.command(&[
                    "qualify",
                    &path.strip_prefix(".").unwrap_or(&path).to_string_lossy(),
                ]),
            );
        }
        status
    }
}

/// What a party depends on, by the name that a plan gives it.
type Facts = BTreeMap<String, Dependency>;

fn facts(
    prefix: &str,
    lineage: &Name,
    depends_on: &Facts,
) -> impl Iterator<Item = (String, Dependency)> {
    let listed = depends_on
        .iter()
        .map(move |(name, value)| (format!("{prefix}.depends_on.{name}"), value.clone()));
    listed.chain([(format!("{prefix}.lineage"), Dependency::Value(lineage.to_string()))])
}

fn verifier_facts(verifier: &Verifier) -> Facts {
    let of = |prefix: String, part: &Component| {
        let kind = (format!("{prefix}.type"), Dependency::Value(part.kind.to_string()));
        facts(&prefix, &part.lineage, &part.depends_on).chain([kind]).collect::<Vec<_>>()
    };
    let members = verifier
        .members
        .iter()
        .flat_map(|member| of(format!("verifier.members.{}", member.id), member));
    of("verifier".to_owned(), &verifier.whole).into_iter().chain(members).collect()
}

fn actor_facts(actor: &Actor) -> Facts {
    facts("actor", &actor.lineage, &actor.depends_on).collect()
}

/// The names of what differs in a claim's verifier, and in its actor.
pub(crate) fn changes(verifier: &Verifier, actor: &Actor, claim: &Claim) -> [Vec<String>; 2] {
    [
        differences(verifier_facts(verifier), verifier_facts(&claim.verifier)),
        differences(actor_facts(actor), actor_facts(&claim.actor)),
    ]
}

fn differences(then: Facts, now: Facts) -> Vec<String> {
    let names: BTreeSet<_> = then.keys().chain(now.keys()).collect();
    names.into_iter().filter(|name| then.get(*name) != now.get(*name)).cloned().collect()
}
