//! An event as it is stored: an in-toto statement in a DSSE envelope.

use jiff::Timestamp;
use laas_evidence::{Digest, Envelope, SecretKey, canonical_json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Entry, Event, RegistryError};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "urn:laas:registry-event:v2";
/// Its attempts do not state their scope.
const FIRST_PREDICATE_TYPE: &str = "urn:laas:registry-event:v1";

/// The content of a file under `events/`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct EventFile {
    /// The payload again, for people and for diffs. DSSE readers ignore it.
    statement: Statement,
    #[serde(flatten)]
    envelope: Envelope,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Statement {
    #[serde(rename = "_type")]
    statement_type: String,
    subject: Vec<Subject>,
    #[serde(rename = "predicateType")]
    predicate_type: String,
    predicate: Predicate,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
struct Subject {
    name: String,
    digest: DigestSet,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
struct DigestSet {
    sha256: String,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Predicate {
    pub sequence: u64,
    /// The digest of the file before, so that a signature holds in one place only.
    pub previous: Digest,
    #[schemars(with = "String")]
    pub recorded_at: Timestamp,
    pub reason: Option<String>,
    pub event: Event,
}

impl Predicate {
    /// A statement needs a subject, so one with no evidence is about the log that it extends.
    fn subjects(&self) -> Vec<Subject> {
        let subject =
            |name, digest: Digest| Subject { name, digest: DigestSet { sha256: digest.hex() } };
        match self.event.evidence().as_slice() {
            [] => vec![subject("previous-event".to_owned(), self.previous)],
            evidence => evidence.iter().map(|id| subject(id.to_string(), id.digest)).collect(),
        }
    }

    /// The bytes of its file.
    pub fn seal(self, key: &SecretKey) -> Result<Vec<u8>, RegistryError> {
        let statement = Statement {
            statement_type: STATEMENT_TYPE.to_owned(),
            subject: self.subjects(),
            predicate_type: PREDICATE_TYPE.to_owned(),
            predicate: self,
        };
        let envelope = Envelope::seal(PAYLOAD_TYPE, &canonical_json(&statement), key)
            .map_err(|cause| RegistryError::Refused(cause.to_string()))?;
        let bytes = serde_json::to_vec_pretty(&EventFile { statement, envelope });
        Ok([bytes.map_err(|cause| RegistryError::Refused(cause.to_string()))?, b"\n".into()]
            .concat())
    }
}

/// Checks a file's signature and that it follows `previous`. The caller checks the signer.
pub(crate) fn open(file: &str, bytes: &[u8], previous: Digest) -> Result<Entry, RegistryError> {
    let unreadable = |cause: serde_json::Error| {
        let value: serde_json::Value = serde_json::from_slice(bytes).unwrap_or_default();
        let format = value.pointer("/statement/predicateType").and_then(|name| name.as_str());
        let newer = format
            .filter(|name| *name != FIRST_PREDICATE_TYPE)
            .and_then(|name| RegistryError::check_format(file, name, PREDICATE_TYPE).err());
        newer.unwrap_or_else(|| {
            RegistryError::damaged(file, format_args!("is not an event: {cause}"))
        })
    };
    let EventFile { statement: shown, envelope } =
        serde_json::from_slice(bytes).map_err(unreadable)?;
    let opened = envelope.open(PAYLOAD_TYPE);
    let (payload, signer) = opened
        .map_err(|cause| RegistryError::damaged(file, format_args!("is unsound: {cause}")))?;
    let signed: Statement = serde_json::from_slice(&payload).map_err(unreadable)?;
    RegistryError::check_format(file, &signed.statement_type, STATEMENT_TYPE)?;
    let first_format = signed.predicate_type == FIRST_PREDICATE_TYPE;
    if !first_format {
        RegistryError::check_format(file, &signed.predicate_type, PREDICATE_TYPE)?;
    }
    if shown != signed || signed.subject != signed.predicate.subjects() {
        return Err(RegistryError::damaged(file, "does not say what was signed"));
    }
    if signed.predicate.previous != previous {
        return Err(RegistryError::damaged(file, "does not follow the event before it"));
    }
    let Predicate { sequence, recorded_at, reason, event, .. } = signed.predicate;
    Ok(Entry { sequence, recorded_at, signer, reason, event, first_format })
}
