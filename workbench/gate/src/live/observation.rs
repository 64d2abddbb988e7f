//! Whose word a fact is, and the bad news that outlasts it: drift alarms and changed actors.

use std::collections::BTreeMap;

use jiff::Timestamp;
use laas_evidence::{Actor, Digest, PublicKey, Role};
use laas_policy::Tier;
use laas_registry::Current;

use super::admission::defeats;
use super::gate_view::GateView;
use super::knowledge::StoredRecord;
use super::rules::{Case, Claim};
use super::{
    ActorChange, Change, Code, Demotion, Finding, Knowledge, Policy, Scalar, facts_of, is_alarm,
};

type Stated = BTreeMap<String, Option<Scalar>>;

impl<'a> GateView<'a> {
    /// A holder keeps a fact when their key is replaced, so facts belong to names.
    fn observer(&self, key: PublicKey) -> Option<&'a str> {
        self.policy.once_held(key, Role::Observer).map(|holder| holder.name.as_str())
    }

    /// The observers whose alarm nobody responsible has cleared.
    pub fn alarm_raisers(&self, fact: &str) -> impl Iterator<Item = &'a str> {
        let (moment, named) = (*self, self.policy.rules.observers_of(fact));
        let words = self.knowledge.alarms.get(fact).map_or(&[][..], Vec::as_slice);
        let raised = words.iter().filter(|word| word.record);
        raised.filter_map(move |alarm| {
            let raiser = moment.observer(alarm.signer).unwrap_or("an unknown observer");
            let clears = |word: &StoredRecord<bool>| {
                let responsible =
                    |name: &str| named.contains(&name) || (named.is_empty() && name == raiser);
                !word.record
                    && word.revision > alarm.revision
                    && word.issued >= alarm.issued
                    && !moment.policy.is_compromised(word.signer)
                    && moment.observer(word.signer).is_some_and(responsible)
            };
            (!words.iter().any(clears)).then_some(raiser)
        })
    }

    /// Those to whom a fact belongs. With none, it will belong to the first that states it.
    fn owners(&self, fact: &str) -> Vec<&'a str> {
        let named = self.policy.rules.observers_of(fact);
        if !named.is_empty() {
            return named;
        }
        if is_alarm(fact) {
            return self.alarm_raisers(fact).collect();
        }
        let first = self.knowledge.owners.get(fact).and_then(|key| self.observer(*key));
        let observes = |name: &&str| {
            let mut keys = self.policy.current_keys();
            keys.any(|key| key.name == *name && key.roles.contains(&Role::Observer))
        };
        first.filter(observes).into_iter().collect()
    }

    /// Why this observer may not state this fact. Anyone may raise an alarm.
    pub fn foreign_fact(
        &self,
        name: &str,
        value: Option<&Scalar>,
        observer: &str,
    ) -> Option<Finding> {
        if name == Case::BUDGET_FACT {
            return Some(
                Code::InputInvalid.on(name).because("the gate derives `budget_remaining` itself"),
            );
        }
        let raises = is_alarm(name) && value.is_some_and(|value| *value != Scalar::Bool(false));
        let owners = self.owners(name);
        (!raises && !owners.is_empty() && !owners.contains(&observer)).then(|| {
            Code::Unauthenticated.on(name).because(format!(
                "`{name}` belongs to `{}`; the rules' `observers` can name another",
                owners.join("`, `")
            ))
        })
    }

    /// Whether a statement of this fact is older than one that the gate has.
    pub fn is_late(&self, fact: &str, issued: Timestamp) -> bool {
        self.knowledge.facts.get(fact).is_some_and(|known| known.issued > issued)
    }

    /// The id of a change of this grant's actor that nobody has answered for. Qualifying the same
    /// actor again is no answer, since whoever does that may not know of it.
    pub fn actor_change(&self, held: Current) -> Option<Digest> {
        let qualified = self.policy.fingerprints(held.judged.sequence)?.actor;
        self.open_change(qualified)
    }

    fn open_change(&self, qualified: Digest) -> Option<Digest> {
        let answered = |id: &Digest| {
            let mut by = self.knowledge.revoked.get(id).into_iter().flatten();
            by.any(|key| !self.policy.is_compromised(*key))
        };
        self.knowledge.actor_changes.get(&qualified)?.iter().copied().find(|id| !answered(id))
    }

    fn actor_changes(&self, differs: impl Fn(&Actor, Digest) -> bool) -> Vec<Change> {
        let qualified = self.policy.qualified_actors().filter(|(actor, fingerprint)| {
            differs(actor, *fingerprint) && self.open_change(*fingerprint).is_none()
        });
        let change = |(actor, qualified): (&Actor, Digest)| {
            let registry_size = self.policy.size();
            Change::ActorChanged(ActorChange { actor: actor.id.clone(), qualified, registry_size })
        };
        qualified.map(change).collect()
    }

    /// A value that arrives late or expired reaches no decision, but its defeater did hold.
    fn defeated_by(&self, case: &Case, facts: &Stated) -> Vec<Demotion> {
        let pins = self.examiner(case, 0, Tier::CT0, None).pins;
        let defeated = |claim: &Claim| {
            let mut found = defeats(claim, pins, self.edition, |name| facts.get(name)?.as_ref());
            found.retain(|finding| finding.is(Code::Defeated));
            found
        };
        self.demotions(case, defeated)
    }
}

impl Policy {
    /// What must be stored because an actor was seen to run with this fingerprint.
    pub fn on_fingerprint(
        &self,
        actor: &laas_evidence::Name,
        seen: Digest,
        knowledge: &Knowledge,
        now: Timestamp,
    ) -> Vec<Change> {
        let differs = |known: &Actor, qualified| known.id == *actor && qualified != seen;
        GateView::new(self, knowledge, now).actor_changes(differs)
    }

    /// What must be stored with these facts, so that no later value undoes their bad news.
    pub fn on_facts(&self, facts: &Stated, knowledge: &Knowledge, now: Timestamp) -> Vec<Change> {
        let moment = GateView::new(self, knowledge, now);
        // A value that the gate had before the actor was qualified is old news, and no change.
        let is_news = |name: &String, value: &Scalar| {
            knowledge.facts.get(name).is_none_or(|known| known.record != *value)
        };
        let differs = |actor: &Actor, _| {
            facts_of(&actor.id, &actor.depends_on).any(|(name, qualified)| {
                let stated = facts.get(&name).and_then(Option::as_ref);
                stated.is_some_and(|value| !value.reads(&qualified) && is_news(&name, value))
            })
        };
        let demotions = self.rules.cases.iter().flat_map(|case| moment.defeated_by(case, facts));
        demotions.map(Change::Demoted).chain(moment.actor_changes(differs)).collect()
    }
}
