//! What a reviewer or an author says about a dossier, signed apart from the log so that it can be
//! written from an export and recorded later.

use jiff::Timestamp;
use laas_evidence::{Digest, Envelope, EvidenceId, Name, PublicKey, SecretKey, canonical_json};
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::RegistryError;

const PAYLOAD_TYPE: &str = "application/vnd.laas.review.v1+json";

/// How much a finding matters.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It suspends the verifier at once.
    Blocking,
    /// It suspends the verifier once it is overdue.
    Major,
    /// The same, but more time is usual.
    Minor,
}

laas_policy::shown_as_stored!(Severity);

/// A finding, as its reviewer put it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Challenge {
    /// The version that it is about. Without one it is about all of them.
    pub version: Option<Version>,
    /// How much it matters.
    pub severity: Severity,
    /// What is wrong.
    pub text: String,
    /// Who must put it right.
    pub owner: Name,
    /// The first moment at which it is overdue.
    #[schemars(with = "String")]
    pub due: Timestamp,
}

/// One step of a review.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[expect(missing_docs, reason = "each variant says what its fields are")]
pub enum Act {
    /// A reviewer opens a finding.
    Raise(Challenge),
    /// A validator answers the finding that the note with this digest raised.
    Respond { finding: Digest, text: String },
    /// A reviewer is satisfied.
    Close { finding: Digest, text: String },
    /// A reviewer approves one dossier, up to the expiry that they saw.
    Sign {
        dossier: EvidenceId,
        #[schemars(with = "String")]
        until: Timestamp,
        conditions: Vec<String>,
    },
}

/// An act, and whose it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Note {
    /// The key that started the registry that it is for.
    pub registry: PublicKey,
    /// How many events its signer had seen.
    pub seen: u64,
    /// The verifier under review.
    pub verifier: Name,
    /// Its signer.
    pub by: PublicKey,
    /// When it was signed, by their clock.
    #[schemars(with = "String")]
    pub signed_at: Timestamp,
    /// What it does.
    pub act: Act,
}

impl Note {
    /// What later notes call it.
    pub fn id(&self) -> Digest {
        Digest::of_json(self)
    }

    /// Signs it.
    pub fn sign(self, key: &SecretKey) -> Result<SignedNote, RegistryError> {
        let envelope = Envelope::seal(PAYLOAD_TYPE, &canonical_json(&self), key)
            .map_err(|cause| RegistryError::Refused(cause.to_string()))?;
        Ok(SignedNote { note: self, envelope })
    }
}

/// A note and its signature. It is an event's content, and the file that a reviewer hands back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SignedNote {
    /// The envelope's payload, in plain JSON.
    pub note: Note,
    envelope: Envelope,
}

impl SignedNote {
    /// Whether the key that the note names signed exactly this.
    pub(super) fn is_authentic(&self) -> bool {
        self.envelope.open(PAYLOAD_TYPE).is_ok_and(|(payload, signer)| {
            signer == self.note.by && payload == canonical_json(&self.note)
        })
    }

    /// Its name in the log.
    pub(crate) fn kind(&self) -> &'static str {
        match self.note.act {
            Act::Raise(_) => "finding-raised",
            Act::Respond { .. } => "finding-answered",
            Act::Close { .. } => "finding-closed",
            Act::Sign { .. } => "signed-off",
        }
    }
}
