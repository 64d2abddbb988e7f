//! What is known at one moment, and what it says against a qualification.

use jiff::Timestamp;
use laas_evidence::Role;
use laas_registry::{Current, Qualification};

use super::edition::Edition;
use super::knowledge::StoredRecord;
use super::{Code, Finding, Knowledge, Policy, Scalar, alarm_fact, dependency_facts};

#[derive(Clone, Copy)]
pub(crate) struct GateView<'a> {
    pub policy: &'a Policy,
    pub knowledge: &'a Knowledge,
    pub now: Timestamp,
    pub edition: Edition,
}

impl<'a> GateView<'a> {
    pub fn new(policy: &'a Policy, knowledge: &'a Knowledge, now: Timestamp) -> Self {
        Self { policy, knowledge, now, edition: Edition::Current }
    }

    /// False only while a receipt of the first edition is replayed.
    pub fn is_strict(&self) -> bool {
        self.edition == Edition::Current
    }

    /// Whether a record is within its time, and no restore or clock reset has come after it.
    pub fn is_live<T>(&self, held: &StoredRecord<T>) -> bool {
        held.holds_at(self.now) && !self.knowledge.is_void(held.revision, held.issued)
    }

    /// A fact that is current, from an observer who still is one.
    pub fn fact(&self, name: &str) -> Option<&'a StoredRecord<Scalar>> {
        let observed = |fact: &&StoredRecord<Scalar>| {
            self.policy.holder(fact.signer, Role::Observer).is_some()
        };
        self.knowledge.facts.get(name).filter(|fact| self.is_live(fact)).filter(observed)
    }

    /// What the gate has learnt against a qualification. A bad fact stands once it has expired.
    pub fn doubts_about(&self, known: &Qualification, held: Current) -> Vec<Finding> {
        let (facts, verifier) = (&self.knowledge.facts, &known.verifier.whole.id);
        let mut doubts = Vec::from_iter(self.actor_change(held).map(|id| {
            Code::RevalidationRequired.on(&known.actor.id).because(format!(
                "the actor was seen to change; qualify the verifier for it as it is now, or if it is \
                 back as it was, have a validator run `laas gate revoke {id}`"
            ))
        }));
        if facts.is_empty() {
            return doubts;
        }
        // A compromised key may have stated a good value over a bad one.
        let suspect = |fact: &StoredRecord<Scalar>| self.policy.is_compromised(fact.signer);
        let changed =
            dependency_facts(&known.verifier, &known.actor).filter(|(name, qualified)| {
                // A value that came late may be the newer, from a slow clock.
                let mut late = self.knowledge.late.get(name).into_iter().flatten();
                facts.get(name).is_some_and(|fact| suspect(fact) || !fact.record.reads(qualified))
                    || late.any(|value| !value.reads(qualified))
            });
        doubts.extend(changed.map(|(name, _)| {
            Code::RevalidationRequired
                .on(verifier)
                .because(format!("`{name}` is not what was qualified"))
        }));
        // What escaped a stack escaped each of its members.
        let members = known.verifier.members.iter().map(|member| &member.id);
        let related = members.chain(self.policy.stacks_of(verifier)).filter(|_| self.is_strict());
        let pin = Some(known.verifier.pin()).filter(|_| self.is_strict());
        for id in related.chain([verifier]).map(|id| id.as_str()).chain(pin.as_deref()) {
            let name = alarm_fact(id);
            let last_word = facts.get(&name);
            let alarmed = match self.edition {
                Edition::First => last_word.is_some_and(|fact| fact.record != Scalar::Bool(false)),
                Edition::Current => self.alarm_raisers(&name).next().is_some(),
            };
            if alarmed || last_word.is_some_and(suspect) {
                let message = format!("the drift alarm of `{id}` has gone off");
                doubts.push(Code::Defeated.on(verifier).because(message));
            }
        }
        doubts
    }
}
