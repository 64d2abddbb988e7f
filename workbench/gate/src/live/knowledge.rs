//! What a gate has been told, indexed so that a decision reads only what concerns it.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use laas_evidence::{Digest, Name, PublicKey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules::Rung;
use super::{
    Amount, Approval, Evidence, Exception, Promotion, Record, Scalar, Signed, StandingEnvelope,
    Statement,
};

/// One addition to a gate's knowledge. Nothing is ever taken away.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Change {
    /// A record that [`Policy::accept`](super::Policy::accept) let in.
    Recorded(Box<Signed>),
    /// A claim was found unsupported.
    Demoted(Demotion),
    /// An approval or a standing envelope let an action through.
    Spent {
        /// Its id.
        approval: Digest,
        /// The action's amount.
        amount: Amount,
    },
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
    pub codes: Vec<String>,
    /// When that was found.
    #[schemars(with = "String")]
    pub at: Timestamp,
}

/// A record of one kind, with who signed it and for how long.
#[derive(Clone, Debug)]
pub(crate) struct Held<T> {
    pub id: Digest,
    pub signer: PublicKey,
    pub issued: Timestamp,
    pub expires: Timestamp,
    /// How many changes came before it. A fact keeps its number while it keeps its value.
    pub revision: u64,
    pub record: T,
}

impl<T> Held<T> {
    pub fn holds_at(&self, now: Timestamp) -> bool {
        (self.issued..self.expires).contains(&now)
    }
}

/// What revoking a record would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Revocable {
    /// It would lower authority.
    Grant,
    /// It would raise it.
    Failure,
    No,
}

/// Every [`Change`] so far, added up.
#[derive(Clone, Debug, Default)]
pub struct Knowledge {
    pub(crate) revision: u64,
    pub(crate) records: HashMap<Digest, (PublicKey, Revocable)>,
    pub(crate) facts: HashMap<String, Held<Scalar>>,
    /// By subject.
    pub(crate) evidence: HashMap<Name, Vec<Held<Evidence>>>,
    /// By action.
    pub(crate) approvals: HashMap<Digest, Vec<Held<Approval>>>,
    /// By actor.
    pub(crate) envelopes: HashMap<Name, Vec<Held<StandingEnvelope>>>,
    /// By case, as are the next two.
    pub(crate) exceptions: BTreeMap<Name, Vec<Held<Exception>>>,
    pub(crate) promotions: HashMap<Name, Held<Promotion>>,
    /// With the revision at which each was stored.
    pub(crate) demotions: HashMap<Name, Vec<(Demotion, u64)>>,
    /// When each case was last demoted, which no promotion undoes.
    pub(crate) last_demoted: HashMap<Name, (Timestamp, u64)>,
    /// The facts that any evidence depends on.
    pub(crate) dependencies: HashSet<String>,
    /// Who revoked each record.
    pub(crate) revoked: HashMap<Digest, Vec<PublicKey>>,
    /// The uses of each approval, and their total.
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
        }
    }

    fn record(&mut self, signed: Signed) {
        let Signed { id, signer, statement: Statement { issued, expires, record } } = signed;
        let revocable = match &record {
            Record::Evidence(evidence) if evidence.result.is_failure() => Revocable::Failure,
            Record::Approval(Approval { approved: true, .. })
            | Record::Evidence(_)
            | Record::StandingEnvelope(_)
            | Record::Exception(_)
            | Record::Promotion(_) => Revocable::Grant,
            _ => Revocable::No,
        };
        self.records.insert(id, (signer, revocable));

        let revision = self.revision;
        macro_rules! held {
            ($record:expr) => {
                Held { id, signer, issued, expires, revision, record: $record }
            };
        }
        match record {
            Record::Facts(facts) => {
                for (name, value) in facts {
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
                self.dependencies.extend(item.deps.keys().cloned());
                self.evidence.entry(item.subject.reference.clone()).or_default().push(held!(item));
            }
            Record::Approval(item) => {
                self.approvals.entry(item.action).or_default().push(held!(item))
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
                self.promotions.insert(item.case.clone(), held!(item));
            }
            Record::Revocation { target, .. } => {
                self.revoked.entry(target).or_default().push(signer)
            }
            Record::Verdict(_) | Record::Reconciliation(_) => {}
        }
    }

    /// The newest observation wins, however late an older one arrives.
    fn observe(&mut self, name: String, mut fact: Held<Scalar>) {
        match self.facts.get(&name) {
            Some(known) if known.issued > fact.issued => return,
            Some(known) if known.record == fact.record => fact.revision = known.revision,
            _ => {}
        }
        self.facts.insert(name, fact);
    }

    pub(crate) fn is_revoked(&self, id: Digest) -> bool {
        self.revoked.contains_key(&id)
    }

    pub(crate) fn demotions_of(&self, case: &Name) -> &[(Demotion, u64)] {
        self.demotions.get(case).map_or(&[], Vec::as_slice)
    }
}
