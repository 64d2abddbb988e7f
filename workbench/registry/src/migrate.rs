//! Reads events of an earlier format as today's. The stored bytes never change.

use laas_counts::{Origin, Scope};
use laas_evidence::{Document, EvidenceId};

use crate::{Entry, Event, RegistryError};

/// A version 1 attempt has no scope of its own, but its evidence says which rows were selected.
pub(crate) fn entry(
    mut entry: Entry,
    evidence: impl Fn(EvidenceId) -> Result<Document, RegistryError>,
) -> Result<Entry, RegistryError> {
    if let (true, Event::Attempted(attempt)) = (entry.first_format, &mut entry.event) {
        for &id in &attempt.evidence {
            let origin: Origin = serde_json::from_slice(evidence(id)?.bytes())
                .map_err(|cause| RegistryError::damaged(&id.to_string(), cause))?;
            for (column, value) in &origin.selection.filters {
                let column = laas_counts::normalize_name(column);
                if column != Scope::SPLIT {
                    attempt.scope.limit(&column, [value.as_str()]);
                }
            }
        }
    }
    Ok(entry)
}
