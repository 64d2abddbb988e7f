//! One verifier's whole record in one file, for an auditor who has no workspace.

use std::collections::{BTreeMap, BTreeSet};

use laas_evidence::{Name, TrustedKeys};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::files::{Files, LOG, event_path, evidence_path};
use crate::{RegistryError, Snapshot};

const SCHEMA: &str = "laas.export/v1";

/// The files of a registry that bear on one verifier.
///
/// The whole log comes too. It names every event's verifier, so a revocation or a failed attempt
/// cannot be left out unnoticed.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Export {
    schema: String,
    verifier: Name,
    /// Its members, its stacks and its other names, whose records come too.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    related: BTreeSet<Name>,
    files: BTreeMap<String, String>,
}

impl Export {
    /// Collects a verifier's record.
    pub fn new(snapshot: &Snapshot, verifier: &Name) -> Result<Self, RegistryError> {
        let entries = snapshot.ledger().entries().iter();
        let related =
            &snapshot.ledger().kin_of(verifier) | &snapshot.ledger().challenged_as(verifier);
        let is_wanted = |topic| topic == verifier || related.contains(topic);
        let relevant = entries.filter(|entry| entry.event.topic().is_none_or(is_wanted));
        let mut files = BTreeMap::from([(LOG.to_owned(), snapshot.log.text())]);
        for entry in relevant {
            let evidence = entry.event.evidence().into_iter().map(evidence_path);
            for name in evidence.chain([event_path(entry.sequence)]) {
                let text = String::from_utf8_lossy(&snapshot.files.read(&name)?).into_owned();
                files.insert(name, text);
            }
        }
        Ok(Self { schema: SCHEMA.to_owned(), verifier: verifier.clone(), related, files })
    }

    /// Verifies the text of an export as a registry is verified.
    pub fn verify(
        file: &str,
        text: &str,
        trusted: &TrustedKeys,
    ) -> Result<Snapshot, RegistryError> {
        let unreadable =
            |cause| RegistryError::damaged(file, format_args!("is not an export: {cause}"));
        let value: serde_json::Value = serde_json::from_str(text).map_err(unreadable)?;
        let schema = value.get("schema").and_then(|schema| schema.as_str()).unwrap_or_default();
        RegistryError::check_format(file, schema, SCHEMA)?;
        let export: Self = serde_json::from_value(value).map_err(unreadable)?;
        let topics = Vec::from_iter(export.related.iter().chain([&export.verifier]));
        Snapshot::verify(Files::Carried(export.files), &topics, trusted)
    }
}
