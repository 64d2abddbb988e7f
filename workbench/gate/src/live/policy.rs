//! All that a live gate takes from a verified registry.

use std::collections::{HashMap, HashSet};

use laas_evidence::{Digest, Name, PublicKey, Role, TrustedKey};
use laas_policy::{Bundle, Surface, Tier, same_name};
use laas_registry::{Event, KeyState, Ledger, RegistryError, Snapshot};

use super::rules::{Case, SCHEMA, shaped};
use super::{Rules, alarm_fact, dependency_facts};
use crate::GateError;
use crate::verified::Registry;

/// The signed bundle and rules, the keys and the qualifications.
pub struct Policy {
    pub(crate) bundle: Bundle,
    pub(crate) rules: Rules,
    pub(crate) registry: Registry,
    keys: HashMap<PublicKey, KeyState>,
    case_digests: HashMap<Name, Digest>,
    /// By the number of the event that granted them.
    fingerprints: HashMap<u64, Fingerprints>,
    facts_read: HashSet<String>,
    digest: Digest,
    pin: Digest,
    size: u64,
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
        let bundle = snapshot.bundle_in(ledger)?.ok_or(GateError::NoBundle)?;
        let document = snapshot.document(ledger.rules().ok_or(GateError::NoRules)?)?;
        let stored: serde_json::Value =
            serde_json::from_slice(document.bytes()).unwrap_or_default();
        let schema = stored.get("schema").and_then(|name| name.as_str()).unwrap_or_default();
        RegistryError::check_format(&document.id().to_string(), schema, SCHEMA)?;
        let rules: Rules = shaped(stored)?;
        rules.check(&bundle)?;

        let pins =
            |event: &Event| matches!(event, Event::BundlePinned { .. } | Event::RulesPinned { .. });
        let pinned_at =
            ledger.entries().iter().rfind(|entry| pins(&entry.event)).map(|e| e.sequence);
        let digests = rules.cases.iter().map(|case| (case.id.clone(), Digest::of_json(case)));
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
        for known in ledger.qualifications() {
            facts_read.insert(alarm_fact(known.verifier.whole.id.as_str()));
            facts_read
                .extend(dependency_facts(&known.verifier, &known.actor).map(|(name, _)| name));
        }
        Ok(Self {
            facts_read,
            fingerprints: fingerprints.collect(),
            registry: Registry::new(ledger, &bundle),
            keys: ledger.keys().map(|state| (state.key.key, state.clone())).collect(),
            case_digests: digests.collect(),
            digest: Digest::of_json(&(
                ledger.bundle(),
                &rules.baseline,
                &rules.sources,
                &rules.cases,
            )),
            pin: Digest::of_json(&(ledger.bundle(), ledger.rules(), pinned_at)),
            size: ledger.entries().len() as u64,
            bundle,
            rules,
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

    /// What evidence and exceptions are bound to: the bundle, baseline, sources and cases.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// What tasks are bound to. Any new pin changes it, even one that restores earlier rules.
    pub fn pin(&self) -> Digest {
        self.pin
    }

    /// How many events the registry had.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// What a promotion is bound to.
    pub fn case_digest(&self, case: &Case) -> Digest {
        self.case_digests.get(&case.id).copied().unwrap_or(self.digest)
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

    pub(crate) fn current_keys(&self) -> impl Iterator<Item = &TrustedKey> {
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
        let tiers = case.tools.iter().filter_map(|name| self.rules.tools.get(name)).map(|tool| {
            let axes = tool.axes().map(|axis| axis.as_deref().map(Into::into));
            self.bundle.expected_tier(&Surface { external_effect: !tool.read_only, axes })
        });
        tiers.max().unwrap_or(Tier::CT4)
    }
}
