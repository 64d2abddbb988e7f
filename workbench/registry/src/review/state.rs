//! Where the review of one attempt stands.

use jiff::Timestamp;
use laas_evidence::{Digest, Name, PublicKey};
use serde::Serialize;

use super::{Challenge, Severity};

/// Who took a step, and when.
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    /// The holder of the key.
    pub by: String,
    /// The key.
    pub key: PublicKey,
    /// When it was recorded.
    pub at: Timestamp,
    /// Its place in the log.
    pub event: u64,
}

/// A response, a closure, or the reason for a requirement.
#[derive(Clone, Debug, Serialize)]
pub struct Remark {
    /// Whose it is.
    #[serde(flatten)]
    pub step: Step,
    /// Their words.
    pub text: String,
}

/// A finding, with all that has been said of it.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// The verifier that it was raised against.
    pub verifier: Name,
    /// Its place among that verifier's findings, from 1.
    pub number: u64,
    /// The digest of the note that raised it.
    pub id: Digest,
    /// Who raised it.
    pub raised: Step,
    /// How many events they had seen.
    pub seen: u64,
    /// What they said.
    #[serde(flatten)]
    pub challenge: Challenge,
    /// Oldest first.
    pub responses: Vec<Remark>,
    /// Nothing while it is open.
    pub closure: Option<Remark>,
}

impl Finding {
    /// When it starts to suspend what it covers. A blocking one holds from its place in the log,
    /// whatever its signer's clock said.
    pub fn suspends_from(&self) -> Option<Timestamp> {
        self.closure.is_none().then_some(match self.challenge.severity {
            Severity::Blocking => Timestamp::MIN,
            Severity::Major | Severity::Minor => self.challenge.due,
        })
    }

    /// Whether it suspends what it covers at this time.
    pub fn suspends(&self, at: Timestamp) -> bool {
        self.suspends_from().is_some_and(|from| from <= at)
    }
}

/// One reviewer's approval of a dossier.
#[derive(Clone, Debug, Serialize)]
pub struct SignOff {
    /// Whose it is.
    #[serde(flatten)]
    pub step: Step,
    /// The validator who vouched for their key.
    pub key_added_by: String,
    /// What they ask. No rule reads these.
    pub conditions: Vec<String>,
    /// It does not if its key was compromised, or its holder has signed again or taken it back.
    pub counts: bool,
}

/// The sign-offs and findings that bear on one attempt.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Review {
    /// How many reviewers must sign.
    pub required: u8,
    /// Who last set that number, and why.
    pub requirement: Option<Remark>,
    /// Oldest first.
    pub signatures: Vec<SignOff>,
    /// Oldest first.
    pub findings: Vec<Finding>,
}

impl Review {
    /// The signatures that count, which are each a different person's.
    pub fn signed(&self) -> impl Iterator<Item = &SignOff> {
        self.signatures.iter().filter(|signature| signature.counts)
    }

    /// How many more must sign.
    pub fn lacking(&self) -> u64 {
        u64::from(self.required).saturating_sub(self.signed().count() as u64)
    }

    /// The findings that are not closed.
    pub fn open(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.closure.is_none())
    }
}
