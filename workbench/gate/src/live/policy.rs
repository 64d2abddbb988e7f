//! All that a live gate takes from a verified registry.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use laas_evidence::{Actor, Dependency, Digest, EvidenceId, Name, PublicKey, Role, TrustedKey};
use laas_policy::{Bundle, Surface, Tier, same_name};
use laas_registry::{Event, KeyState, Ledger, Scope, Snapshot};

use super::history::{History, UnchangedSince, digest_of, read_rules};
use super::identity::EffectReading;
use super::knowledge::StoredRecord;
use super::rules::Case;
use super::{
    Amount, Demotion, INPUT_DEPENDENCY, Manifest, Reliance, Rules, RunParts, alarm_fact,
    dependency_facts,
};
use crate::GateError;
use crate::verified::Registry;

/// The signed bundle and rules, the keys and the qualifications.
pub struct Policy {
    pub(crate) bundle: Bundle,
    pub(crate) rules: Rules,
    rules_id: EvidenceId,
    pub(crate) registry: Registry,
    keys: HashMap<PublicKey, KeyState>,
    /// By the number of the event that granted them.
    fingerprints: HashMap<u64, Fingerprints>,
    facts_read: HashSet<String>,
    /// Each actor as it is qualified now, by fingerprint.
    actors: BTreeMap<Digest, Actor>,
    /// By member, the stacks that it has been in.
    stacks: HashMap<Name, BTreeSet<Name>>,
    /// The claim class and scope of every exact verifier that there has been, with its pin.
    exact: Vec<(Name, Scope, String)>,
    /// The fingerprints of the verifiers that are shown whole calls.
    whole_call: HashSet<Digest>,
    digest: Digest,
    history: History,
    pin: Digest,
    pinned_at: Timestamp,
    size: u64,
}

/// How a window's stored totals may fall short of what its rules now ask for.
#[derive(Clone, Copy, Debug)]
pub struct WindowGap {
    /// What the earlier rules did not keep.
    pub missing: Missing,
    /// The event of the pin that ended them.
    pub pin: u64,
    /// When the window has seen one whole period since.
    pub until: Timestamp,
}

/// What earlier rules did not keep of a window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Missing {
    /// Amounts older than their shorter period, or of a tool that they did not count.
    Amounts,
    /// Each session's own total.
    Sessions,
    /// An amount of theirs may now count this many times as much.
    Worth(Amount),
}

/// The parties as they were qualified.
#[derive(Clone, Copy)]
pub(crate) struct Fingerprints {
    pub verifier: Digest,
    pub actor: Digest,
}

impl Policy {
    /// The policy as the registry now stands. It must have a signed bundle and signed rules.
    pub fn new(snapshot: &Snapshot) -> Result<Self, GateError> {
        Self::of(snapshot, snapshot.ledger())
    }

    /// The policy after the registry's first `size` events, to replay a decision made then.
    pub fn as_of(snapshot: &Snapshot, size: u64) -> Result<Self, GateError> {
        Self::of(snapshot, &snapshot.ledger().as_of(size))
    }

    fn of(snapshot: &Snapshot, ledger: &Ledger) -> Result<Self, GateError> {
        let id = ledger.rules().ok_or(GateError::NoRules)?;
        Self::with(snapshot, ledger, read_rules(snapshot, id)?, id)
    }

    /// The policy that these rules would make, to show what they change. It is not for deciding.
    pub fn preview(
        snapshot: &Snapshot,
        rules: Rules,
        id: EvidenceId,
        now: Timestamp,
    ) -> Result<Self, GateError> {
        let mut policy = Self::with(snapshot, snapshot.ledger(), rules, id)?;
        let old = snapshot.ledger().rules().and_then(|old| read_rules(snapshot, old).ok());
        let here = UnchangedSince { sequence: policy.size + 1, at: now };
        policy.history.follow_windows(&old.unwrap_or_default(), &policy.rules, here);
        Ok(policy)
    }

    fn with(
        snapshot: &Snapshot,
        ledger: &Ledger,
        rules: Rules,
        rules_id: EvidenceId,
    ) -> Result<Self, GateError> {
        let bundle = snapshot.bundle_in(ledger)?.ok_or(GateError::NoBundle)?;
        rules.check(&bundle)?;

        let pins =
            |event: &Event| matches!(event, Event::BundlePinned { .. } | Event::RulesPinned { .. });
        let pinned = ledger.entries().iter().rfind(|entry| pins(&entry.event));
        let fingerprints = ledger.qualifications().flat_map(|known| {
            let both = Fingerprints {
                verifier: known.verifier.fingerprint(),
                actor: known.actor.fingerprint(),
            };
            known.attempts.iter().map(move |judged| (judged.sequence, both))
        });
        let defeaters = rules.claims().flat_map(|claim| &claim.defeaters);
        let mut facts_read: HashSet<_> = defeaters.map(|defeater| defeater.fact.clone()).collect();
        facts_read
            .extend(rules.sources.values().flat_map(|source| source.required_deps.iter().cloned()));
        facts_read.extend(rules.actors.keys().map(Manifest::fact_of));
        let (mut actors, mut exact) = (BTreeMap::new(), Vec::new());
        let mut stacks = HashMap::<_, BTreeSet<_>>::new();
        for known in ledger.qualifications() {
            for member in known.verifier.members.iter().filter(|_| !known.verifier.is_scorecard()) {
                stacks
                    .entry(member.id.clone())
                    .or_default()
                    .insert(known.verifier.whole.id.clone());
            }
            facts_read.extend(known.verifier.components().map(|one| alarm_fact(one.id.as_str())));
            facts_read.insert(alarm_fact(&known.verifier.pin()));
            facts_read
                .extend(dependency_facts(&known.verifier, &known.actor).map(|(name, _)| name));
            for judged in &known.attempts {
                let Some(grant) = &judged.attempt.grant else { continue };
                if grant.is_exact() {
                    let scope = judged.attempt.scope.clone();
                    exact.push((known.claim_class.clone(), scope, known.verifier.pin()));
                }
                if !known.superseded {
                    actors.insert(known.actor.fingerprint(), known.actor.clone());
                }
            }
        }
        let call = Dependency::Value("call".to_owned());
        let verifiers = ledger.qualifications().map(|known| &known.verifier);
        let whole_call =
            verifiers.filter(|v| v.whole.depends_on.get(INPUT_DEPENDENCY) == Some(&call));
        Ok(Self {
            whole_call: whole_call.map(|verifier| verifier.fingerprint()).collect(),
            facts_read,
            actors,
            stacks,
            exact,
            fingerprints: fingerprints.collect(),
            registry: Registry::new(ledger, &bundle),
            keys: ledger.keys().map(|state| (state.key.key, state.clone())).collect(),
            digest: digest_of(ledger.bundle(), &rules),
            history: History::of(snapshot, ledger),
            pin: Digest::of_json(&(ledger.bundle(), ledger.rules(), pinned.map(|e| e.sequence))),
            pinned_at: pinned.map(|entry| entry.recorded_at).unwrap_or_default(),
            size: ledger.entries().len() as u64,
            bundle,
            rules,
            rules_id,
        })
    }

    /// The standard's bundle.
    pub fn bundle(&self) -> &Bundle {
        &self.bundle
    }

    /// The catalogue, sources and cases.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// What evidence is bound to: the bundle, baseline, sources and cases.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// What tasks and grants are bound to. Any new pin changes it, even one that restores earlier rules.
    pub fn pin(&self) -> Digest {
        self.pin
    }

    /// How many events the registry had.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The manifest of a run under these rules.
    pub fn manifest(&self, actor: Name, run: RunParts) -> Manifest {
        Manifest { actor, rules: self.rules_id, run }
    }

    /// Whether a verifier was qualified on whole calls, and not on their arguments alone.
    pub fn sees_whole_call(&self, picked: &Reliance) -> bool {
        self.whole_call.contains(&picked.fingerprint)
    }

    /// What a promotion is bound to.
    pub fn case_digest(&self, case: &Case) -> Digest {
        self.history.cases.get(&case.id).map_or(self.digest, |(digest, _)| *digest)
    }

    pub(crate) fn pinned_at(&self) -> Timestamp {
        self.pinned_at
    }

    /// Whether the digest has been unchanged since a record came in.
    pub(crate) fn has_stood_since<T>(&self, held: &StoredRecord<T>) -> bool {
        self.history.digest.is_some_and(|(_, since)| since.precedes(held))
    }

    /// Whether a case has been unchanged since a record came in.
    pub(crate) fn case_has_stood_since<T>(&self, case: &Case, held: &StoredRecord<T>) -> bool {
        self.history.cases.get(&case.id).is_some_and(|(_, since)| since.precedes(held))
    }

    /// Whether a claim once needed this property of this subject, and none does now.
    pub(crate) fn has_dropped(&self, subject: &Name, property: &Name) -> bool {
        let mut now = self.rules.claims().filter(|claim| claim.properties.contains(property));
        self.history.claimed.get(property).into_iter().flatten().any(|once| once.names(subject))
            && !now.any(|claim| claim.subject.as_ref().is_some_and(|own| own.names(subject)))
    }

    /// Whether a demotion is this case's, by a claim or a case that the rules have dropped.
    pub(crate) fn is_orphan_of(&self, case: &Case, demotion: &Demotion) -> bool {
        match self.rules.case(demotion.case.as_str()) {
            Some(own) => own.id == case.id && own.claim(demotion.claim.as_str()).is_none(),
            None => self.ids_of(case).any(|id| *id == demotion.case),
        }
    }

    /// The ids that a case's actions may have been dispatched under.
    pub fn ids_of<'a>(&'a self, case: &'a Case) -> impl Iterator<Item = &'a Name> {
        let earlier = self.history.forerunners.of_case(&case.id).filter(|id| **id != case.id);
        earlier.chain([&case.id])
    }

    /// Every way in which rules have told what this actor's calls of this tool do, under any name.
    pub(crate) fn readings(
        &self,
        actor: &Name,
        tool: &Name,
    ) -> impl Iterator<Item = &EffectReading> + use<'_> {
        self.history.forerunners.of_tool(actor, tool)
    }

    /// The earlier windows whose amounts still count in this one.
    pub fn inherited_windows(&self, class: &Name, now: Timestamp) -> impl Iterator<Item = &Name> {
        let since = self.rules.windows.get(class).map(|window| window.period.before(now));
        let earlier = self.history.inherited.get(class).into_iter().flatten();
        let recent = earlier.filter(move |(_, left)| since.is_some_and(|since| **left > since));
        recent.map(|(name, _)| name).filter(move |name| *name != class)
    }

    /// Each way in which rules of less than one period ago kept less than this window now needs.
    pub fn window_gaps(&self, class: &Name, now: Timestamp) -> Vec<WindowGap> {
        let (Some(window), history) = (self.rules.windows.get(class), &self.history) else {
            return Vec::new();
        };
        let mut ends = Vec::new();
        for class in self.inherited_windows(class, now).chain([class]) {
            let shorter =
                history.periods.get(class).into_iter().flat_map(|had| had.range(..window.period));
            ends.extend(shorter.map(|(_, end)| (Missing::Amounts, end)));
            let sessionless =
                history.sessionless.get(class).filter(|_| !window.session_thresholds.is_empty());
            ends.extend(sessionless.map(|end| (Missing::Sessions, end)));
        }
        let tools =
            self.rules.tools.iter().filter(|(_, tool)| tool.effect_class.as_ref() == Some(class));
        for (name, tool) in tools {
            let uncounted = history.windowless.get(name);
            let unmeasured = history.amountless.get(name).filter(|_| tool.amount.is_some());
            ends.extend(uncounted.max(unmeasured).map(|end| (Missing::Amounts, end)));
        }
        let rates = &self.rules.currencies;
        for ((code, then), end) in &history.rates {
            let rate = code.as_ref().map_or(rates.values().max(), |code| rates.get(code));
            ends.extend(
                rate.filter(|rate| *rate > then)
                    .map(|rate| (Missing::Worth(rate.over(*then)), end)),
            );
        }
        let gap = |(missing, end): (_, &UnchangedSince)| WindowGap {
            missing,
            pin: end.sequence,
            until: window.period.after(end.at),
        };
        ends.into_iter().map(gap).filter(|gap| now < gap.until).collect()
    }

    /// Whether this version of a verifier was qualified as an exact check of this kind of claim.
    pub fn is_exact(&self, class: &Name, verifier: &Name, version: &semver::Version) -> bool {
        let pin = format!("{verifier}@{version}");
        self.exact.iter().any(|(of, _, exact)| of == class && *exact == pin)
    }

    /// Whether an exact verifier has ever been qualified for actions that may include this one.
    pub(crate) fn has_had_exact(&self, class: &Name, attributes: &[(String, String)]) -> bool {
        self.exact.iter().any(|(of, scope, _)| of == class && !scope.excludes(attributes))
    }

    /// Whether an exact verifier has ever been qualified for every action of a class.
    pub(crate) fn is_all_exact(&self, class: &Name) -> bool {
        self.exact.iter().any(|(of, scope, _)| of == class && scope.is_unlimited())
    }

    /// Each with its fingerprint.
    pub(crate) fn qualified_actors(&self) -> impl Iterator<Item = (&Actor, Digest)> {
        self.actors.iter().map(|(digest, actor)| (actor, *digest))
    }

    pub(crate) fn stacks_of(&self, member: &Name) -> impl Iterator<Item = &Name> {
        self.stacks.get(member).into_iter().flatten()
    }

    pub(crate) fn fingerprints(&self, event: u64) -> Option<Fingerprints> {
        self.fingerprints.get(&event).copied()
    }

    /// The holder of a key that may sign in this role now.
    pub fn holder(&self, key: PublicKey, role: Role) -> Option<&TrustedKey> {
        self.once_held(key, role)
            .filter(|_| self.keys.get(&key).is_some_and(|state| !state.revoked))
    }

    /// The same for a key that may since have been revoked. What lowered authority stands, so
    /// that revoking a key is no way to be rid of a failure.
    pub fn once_held(&self, key: PublicKey, role: Role) -> Option<&TrustedKey> {
        self.keys.get(&key).map(|state| &state.key).filter(|held| held.roles.contains(&role))
    }

    pub(crate) fn is_compromised(&self, key: PublicKey) -> bool {
        self.keys.get(&key).is_none_or(|state| state.compromised)
    }

    /// Whether a claim, a source or a qualification turns on this fact.
    pub(crate) fn reads(&self, fact: &str) -> bool {
        let mut subjects = self.rules.claims().filter_map(|claim| claim.subject.as_ref());
        self.facts_read.contains(fact) || subjects.any(|subject| subject.reads(fact))
    }

    /// The keys that may sign now.
    pub fn current_keys(&self) -> impl Iterator<Item = &TrustedKey> {
        self.keys.values().filter(|state| !state.revoked).map(|state| &state.key)
    }

    /// An actor is believed about nothing, whatever roles its key was given.
    pub(crate) fn is_actor(&self, holder: &TrustedKey) -> bool {
        self.rules.actors.keys().any(|actor| same_name(actor.as_str(), &holder.name))
    }

    /// Whether a key's holder is a person in a review role.
    pub(crate) fn reviews(&self, holder: &TrustedKey, group: Option<&Name>) -> bool {
        holder.roles.contains(&Role::Approver)
            && group.is_none_or(|group| holder.groups.contains(group))
            && !self.is_actor(holder)
    }

    /// The highest tier of a case's tools before any argument raises them.
    pub(crate) fn tier_of(&self, case: &Case) -> Tier {
        let tools = case.tools.iter().filter_map(|name| self.rules.tools.get(name));
        tools.map(|tool| self.base_tier(tool)).max().unwrap_or(Tier::CT4)
    }

    /// A tool's tier before any argument raises it.
    pub(crate) fn base_tier(&self, tool: &super::rules::Tool) -> Tier {
        let axes = tool.axes().map(|axis| axis.as_deref().map(Into::into));
        self.bundle.expected_tier(&Surface { external_effect: !tool.read_only, axes })
    }
}
