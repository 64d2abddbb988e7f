//! What a gate has been told, indexed so that a decision reads only what concerns it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use laas_evidence::{Digest, Name, PublicKey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules::Rung;
use super::{
    Amount, Approval, Code, Evidence, Exception, Intake, Promotion, Record, Scalar, Signed,
    StandingEnvelope, Statement, is_alarm, is_default,
};

/// One addition to a gate's knowledge. Nothing is ever taken away.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Change {
    /// A record that [`Policy::accept`](super::Policy::accept) let in.
    Recorded(Box<Signed>),
    /// A claim was found unsupported.
    Demoted(Demotion),
    /// A grant let an action through.
    Spent {
        /// Its id.
        approval: Digest,
        /// The action's amount.
        amount: Amount,
    },
    /// An actor was seen not to be the one that was qualified.
    ActorChanged(ActorChange),
    /// The gate's history has a break in it.
    Reset(Reset),
    /// An effect under a case did harm.
    Harmed(Harm),
}

/// A finding on a case, which a harmful effect opens. The owner's next promotion answers it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Harm {
    /// The case.
    pub case: Name,
    /// The action that did it.
    pub receipt: String,
    /// When that became known.
    #[schemars(with = "String")]
    pub at: Timestamp,
}

/// It voids that actor's qualifications, until a validator answers for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ActorChange {
    /// The actor.
    pub actor: Name,
    /// The fingerprint that it was qualified with.
    pub qualified: Digest,
    /// How many events the registry had.
    pub registry_size: u64,
}

/// The state was restored with entries missing, or its clock was put back. Nobody can tell what
/// was spent or withdrawn meanwhile, so all that raised authority before it is void.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reset {
    /// The gate's time from now on.
    #[schemars(with = "String")]
    pub at: Timestamp,
}

/// A loss of authority. It lasts until the case's owner promotes it again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Demotion {
    /// The case.
    pub case: Name,
    /// The claim.
    pub claim: Name,
    /// The rung that is left.
    pub rung: Rung,
    /// Why the claim was unsupported.
    pub codes: Vec<Code>,
    /// When that was found.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// A mandatory claim leaves the rung alone, and blocks as it did while it was defeated.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mandatory: bool,
}

/// A record of one kind, with who signed it and for how long.
#[derive(Clone, Debug)]
pub(crate) struct StoredRecord<T> {
    pub id: Digest,
    pub signer: PublicKey,
    pub issued: Timestamp,
    pub expires: Timestamp,
    /// How many changes came before it. A fact keeps its number while it keeps its value.
    pub revision: u64,
    /// A record from state version 1 has none.
    pub intake: Option<Intake>,
    pub record: T,
}

impl<T> StoredRecord<T> {
    /// Whether its signer could say this when it arrived. No later edit of the rules undoes that.
    pub fn was_authentic(&self) -> bool {
        self.intake.as_ref().is_some_and(|intake| intake.authentic)
    }

    fn not_after(&mut self, limit: Timestamp) {
        self.issued = self.issued.min(limit);
    }

    pub fn holds_at(&self, now: Timestamp) -> bool {
        (self.issued..self.expires).contains(&now)
    }
}

/// What revoking a record would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Revocable {
    /// It would lower the authority that this key gave.
    Grant(PublicKey),
    /// These two would raise it.
    Failure,
    ActorChange,
    No,
}

/// Every [`Change`] so far, added up.
#[derive(Clone, Debug, Default)]
pub struct Knowledge {
    pub(crate) revision: u64,
    pub(crate) records: HashMap<Digest, Revocable>,
    pub(crate) facts: HashMap<String, StoredRecord<Scalar>>,
    /// The values that have come since a fact's own, though they were signed before it.
    pub(crate) late: HashMap<String, Vec<Scalar>>,
    /// The observer that each fact belongs to, where the rules name none.
    pub(crate) owners: HashMap<String, PublicKey>,
    /// For each drift alarm, when each key last raised it (true) and last cleared it (false).
    pub(crate) alarms: HashMap<String, Vec<StoredRecord<bool>>>,
    /// By the fingerprint that was qualified, each change's id.
    pub(crate) actor_changes: HashMap<Digest, Vec<Digest>>,
    /// The revision and time of the last [`Reset`].
    reset: Option<(u64, Timestamp)>,
    /// By subject.
    pub(crate) evidence: HashMap<Name, Vec<StoredRecord<Evidence>>>,
    /// By digest, the subjects that have a failure.
    pub(crate) failed: BTreeMap<String, BTreeSet<Name>>,
    /// By the action's digest, and again by each of its keys.
    pub(crate) approvals: HashMap<Digest, Vec<StoredRecord<Approval>>>,
    /// By actor.
    pub(crate) envelopes: HashMap<Name, Vec<StoredRecord<StandingEnvelope>>>,
    /// By case, as are the next two.
    pub(crate) exceptions: BTreeMap<Name, Vec<StoredRecord<Exception>>>,
    pub(crate) promotions: HashMap<Name, StoredRecord<Promotion>>,
    /// With the revision at which each was stored.
    pub(crate) demotions: HashMap<Name, Vec<(Demotion, u64)>>,
    /// The harms that no promotion has answered.
    pub(crate) harms: HashMap<Name, Vec<Harm>>,
    /// When each case was last demoted or promoted again.
    pub(crate) last_demoted: HashMap<Name, (Timestamp, u64)>,
    /// The facts that any evidence depends on.
    pub(crate) dependencies: HashSet<String>,
    /// Who revoked each record.
    pub(crate) revoked: HashMap<Digest, Vec<PublicKey>>,
    /// By receipt, when its newest reconciliation was signed.
    pub(crate) reconciled: HashMap<String, Timestamp>,
    /// The uses of each grant, and their total.
    pub(crate) spent: HashMap<Digest, (u32, Amount)>,
}

impl Knowledge {
    /// How many changes it holds.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Whether a record is already here.
    pub fn has(&self, id: Digest) -> bool {
        self.records.contains_key(&id)
    }

    /// Adds a change.
    pub fn apply(&mut self, change: Change) {
        self.revision += 1;
        match change {
            Change::Recorded(signed) => self.record(*signed),
            Change::Demoted(demotion) => {
                self.last_demoted.insert(demotion.case.clone(), (demotion.at, self.revision));
                let demotions = self.demotions.entry(demotion.case.clone()).or_default();
                demotions.push((demotion, self.revision));
            }
            Change::Spent { approval, amount } => {
                let (uses, total) = self.spent.entry(approval).or_default();
                (*uses, *total) = (uses.saturating_add(1), total.plus(amount));
            }
            Change::ActorChanged(change) => {
                let id = Digest::of_json(&(&change, self.revision));
                self.records.insert(id, Revocable::ActorChange);
                self.actor_changes.entry(change.qualified).or_default().push(id);
            }
            Change::Harmed(harm) => self.harms.entry(harm.case.clone()).or_default().push(harm),
            Change::Reset(Reset { at }) => self.restart_at(at),
        }
    }

    /// What was dated by a clock that ran ahead must not outrank what is signed from now on.
    fn restart_at(&mut self, at: Timestamp) {
        self.reset = Some((self.revision, at));
        self.facts.values_mut().for_each(|held| held.not_after(at));
        self.alarms.values_mut().flatten().for_each(|held| held.not_after(at));
        self.evidence.values_mut().flatten().for_each(|held| held.not_after(at));
        self.promotions.values_mut().for_each(|held| held.not_after(at));
        let demoted = self.demotions.values_mut().flatten().map(|(demotion, _)| &mut demotion.at);
        let harmed = self.harms.values_mut().flatten().map(|harm| &mut harm.at);
        let last = self.last_demoted.values_mut().map(|(time, _)| time);
        for time in demoted.chain(harmed).chain(last).chain(self.reconciled.values_mut()) {
            *time = at.min(*time);
        }
    }

    /// Whether a record came in, or was signed, before the last [`Reset`].
    pub(crate) fn is_void(&self, revision: u64, issued: Timestamp) -> bool {
        self.reset.is_some_and(|(since, at)| revision < since || issued < at)
    }

    fn record(&mut self, signed: Signed) {
        let Signed { id, signer, statement: Statement { issued, expires, record }, intake } =
            signed;
        let revocable = match &record {
            Record::Evidence(evidence) if evidence.result.is_failure() => Revocable::Failure,
            Record::Approval(Approval { approved: true, .. })
            | Record::Evidence(_)
            | Record::StandingEnvelope(_)
            | Record::Exception(_)
            | Record::Promotion(_) => Revocable::Grant(signer),
            _ => Revocable::No,
        };
        self.records.insert(id, revocable);

        let revision = self.revision;
        macro_rules! held {
            ($record:expr) => {
                StoredRecord {
                    id,
                    signer,
                    issued,
                    expires,
                    revision,
                    intake: intake.clone(),
                    record: $record,
                }
            };
        }
        match record {
            Record::Facts(mut facts) => {
                intake
                    .iter()
                    .flat_map(|intake| &intake.left_out)
                    .for_each(|name| _ = facts.remove(name));
                for (name, value) in facts {
                    if let Some(value) = &value {
                        self.note_observer(&name, held!(*value != Scalar::Bool(false)));
                    }
                    match (value, self.facts.get_mut(&name)) {
                        (Some(value), _) => self.observe(name, held!(value)),
                        // Its last value stays, as an expired one's does, since bad news stands.
                        (None, Some(known)) if known.issued <= issued => {
                            (known.issued, known.expires, known.revision) =
                                (issued, issued, revision)
                        }
                        (None, _) => {}
                    }
                }
            }
            Record::Evidence(item) => {
                if item.result.is_failure() {
                    let subjects = self.failed.entry(item.subject.digest.to_string()).or_default();
                    subjects.insert(item.subject.reference.clone());
                }
                self.dependencies.extend(item.deps.keys().cloned());
                self.evidence.entry(item.subject.reference.clone()).or_default().push(held!(item));
            }
            Record::Approval(item) => {
                let keys = intake.iter().filter_map(|intake| intake.keys);
                let parts = intake.iter().flat_map(|intake| intake.parts.iter().copied());
                let keys = keys.flat_map(|keys| [keys.call, keys.effect]).chain(parts);
                let gist = intake.iter().flat_map(|intake| &intake.gist).filter(|_| !item.approved);
                for key in keys.chain(gist.map(|gist| gist.reading)).chain([item.action]) {
                    self.approvals.entry(key).or_default().push(held!(item.clone()));
                }
            }
            Record::StandingEnvelope(item) => {
                self.envelopes.entry(item.actor.clone()).or_default().push(held!(item));
            }
            Record::Exception(item) => {
                self.exceptions.entry(item.case.clone()).or_default().push(held!(item));
            }
            Record::Promotion(item) => {
                // Promoting part of the way leaves the demotions that it does not climb past.
                if let Some(demotions) = self.demotions.get_mut(&item.case) {
                    demotions.retain(|(demotion, _)| demotion.rung >= item.rung);
                }
                if let Some(harms) = self.harms.get_mut(&item.case) {
                    harms.retain(|harm| issued < harm.at);
                }
                // The last one may have been higher, or have ended in any way meanwhile.
                if self.promotions.contains_key(&item.case) && intake.is_some() {
                    self.last_demoted.insert(item.case.clone(), (issued, revision));
                }
                self.promotions.insert(item.case.clone(), held!(item));
            }
            Record::Revocation { target, .. } => {
                self.revoked.entry(target).or_default().push(signer)
            }
            Record::Reconciliation(effect) => {
                let newest = self.reconciled.entry(effect.receipt).or_insert(issued);
                *newest = issued.max(*newest);
            }
            Record::Verdict(_) => {}
        }
    }

    /// `word` is whether the value would raise an alarm.
    fn note_observer(&mut self, fact: &str, mut word: StoredRecord<bool>) {
        // Intake lets in only a fact's owner. State version 1 let in anyone.
        if word.intake.is_some() || !self.owners.contains_key(fact) {
            self.owners.insert(fact.to_owned(), word.signer);
        }
        if is_alarm(fact) {
            let words = self.alarms.entry(fact.to_owned()).or_default();
            let (signer, raises) = (word.signer, word.record);
            for same in words.extract_if(.., |w| (w.signer, w.record) == (signer, raises)) {
                // A raise counts from its latest time, and an old clearance from its own.
                if raises {
                    word.issued = word.issued.max(same.issued);
                } else if same.issued > word.issued {
                    word = same;
                }
            }
            words.push(word);
        }
    }

    /// The newest observation wins, however late an older one arrives.
    fn observe(&mut self, name: String, mut fact: StoredRecord<Scalar>) {
        match self.facts.get(&name) {
            Some(known) if known.issued > fact.issued => {
                let late = fact.intake.map(|_| fact.record);
                return self.late.entry(name).or_default().extend(late);
            }
            Some(known) if self.is_void(known.revision, known.issued) => {}
            Some(known) if known.record == fact.record => fact.revision = known.revision,
            _ => {}
        }
        self.late.remove(&name);
        self.facts.insert(name, fact);
    }

    pub(crate) fn is_revoked(&self, id: Digest) -> bool {
        self.revoked.contains_key(&id)
    }

    pub(crate) fn demotions_of(&self, case: &Name) -> &[(Demotion, u64)] {
        self.demotions.get(case).map_or(&[], Vec::as_slice)
    }
}
