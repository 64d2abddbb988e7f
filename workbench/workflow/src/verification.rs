//! Proving, offline, who recorded what.

use std::path::Path;

use laas_engine::backtest::{self, Backtest};
use laas_engine::independence::{self, Independence};
use laas_engine::negative::{self, NegativeSuite};
use laas_engine::qualify::Dossier;
use laas_engine::search::Search;
use laas_engine::tune::Tuning;
use laas_evidence::{EvidenceId, EvidenceKind, TrustedKeys};
use laas_registry::{Checkpoint, Entry, EventFile, Export, RegistryError, Snapshot};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Error;
use crate::files::{MAX_RECORDS_BYTES, read_bytes, read_text};

const SHORTEST_PREFIX: usize = 6;

/// The JSON Schema of each stored format, by the name of its file under `docs/schemas`.
pub fn schemas() -> [(&'static str, schemars::Schema); 15] {
    use schemars::schema_for;
    [
        ("anchor", schema_for!(laas_server::trace::Anchor)),
        ("attestation", schema_for!(laas_server::attest::Attestation)),
        ("audit", schema_for!(laas_engine::audit::Design)),
        ("backtest", schema_for!(Backtest)),
        ("checkpoint", schema_for!(Checkpoint)),
        ("dossier", schema_for!(Dossier)),
        ("event", schema_for!(EventFile)),
        ("export", schema_for!(Export)),
        ("independence", schema_for!(Independence)),
        ("negative-suite", schema_for!(NegativeSuite)),
        ("record", schema_for!(laas_gate::live::Statement)),
        ("rules", schema_for!(laas_gate::live::Rules)),
        ("search", schema_for!(Search)),
        ("trace-entry", schema_for!(laas_server::trace::Entry)),
        ("tuning", schema_for!(Tuning)),
    ]
}

/// The one piece of evidence whose id, or whose digest, starts with this.
pub fn resolve(snapshot: &Snapshot, prefix: &str) -> Result<EvidenceId, Error> {
    let digits = prefix.rsplit(['_', ':']).next().unwrap_or_default();
    let named = |id: &EvidenceId| {
        id.digest.hex().starts_with(digits)
            && (!prefix.starts_with("ev_") || id.to_string().starts_with(prefix))
    };
    match snapshot.evidence().filter(named).collect::<Vec<_>>().as_slice() {
        [only] if digits.len() >= SHORTEST_PREFIX => Ok(*only),
        [] => Err(Error::request(
            format!("the registry holds no evidence `{prefix}`"),
            "`laas registry show` lists a verifier's",
        )),
        _ => Err(Error::request(
            format!("`{prefix}` is too short to name one piece of evidence"),
            "give more of its digits",
        )),
    }
}

/// The content of stored evidence. A format that is newer than this version is refused by name.
pub fn content(snapshot: &Snapshot, id: EvidenceId) -> Result<Value, Error> {
    let value: Value = parse(id, serde_json::from_slice(snapshot.document(id)?.bytes()))?;
    let expected = match id.kind {
        EvidenceKind::Backtest => backtest::SCHEMA,
        EvidenceKind::Independence => independence::SCHEMA,
        EvidenceKind::NegativeSuite => negative::SCHEMA,
        EvidenceKind::Dossier => laas_engine::qualify::SCHEMA,
        EvidenceKind::Tuning => laas_engine::tune::SCHEMA,
        EvidenceKind::Audit => laas_engine::audit::SCHEMA,
        EvidenceKind::Search => laas_engine::search::SCHEMA,
        EvidenceKind::Rules => laas_gate::live::rules::SCHEMA,
        EvidenceKind::Bundle => return Ok(value),
    };
    let found = value.get("schema").and_then(Value::as_str).unwrap_or_default();
    RegistryError::check_format(&id.to_string(), found, expected)?;
    Ok(value)
}

/// Stored evidence as its type.
pub fn typed<T: DeserializeOwned>(snapshot: &Snapshot, id: EvidenceId) -> Result<T, Error> {
    parse(id, serde_json::from_value(content(snapshot, id)?))
}

fn parse<T>(id: EvidenceId, parsed: Result<T, serde_json::Error>) -> Result<T, Error> {
    parsed.map_err(|cause| Error::Content {
        file: id.to_string(),
        fault: cause.to_string(),
        help: None,
    })
}

/// The event that first stored a piece of evidence.
pub fn first_recorded(snapshot: &Snapshot, id: EvidenceId) -> Option<&Entry> {
    snapshot.ledger().entries().iter().find(|entry| entry.event.evidence().contains(&id))
}

/// Reads a signed checkpoint, alone or as the last line of a copy of the log.
pub fn read_checkpoint(path: &Path) -> Result<Checkpoint, Error> {
    let (text, name) = (read_text(path)?, path.display().to_string());
    let last_line = text.trim_end().lines().next_back().unwrap_or_default();
    let opened = Checkpoint::open(&name, &text).or_else(|_| Checkpoint::open(&name, last_line));
    let unsound = |_| {
        Error::content(
            path,
            "it is not a signed checkpoint",
            "`laas registry checkpoint` writes one",
        )
    };
    Ok(opened.map_err(unsound)?.0)
}

/// Verifies an export against trusted keys.
pub fn read_export(path: &Path, trusted: &TrustedKeys) -> Result<Snapshot, Error> {
    let bytes = read_bytes(path, MAX_RECORDS_BYTES)?;
    Ok(Export::verify(&path.display().to_string(), &encoding_rs::UTF_8.decode(&bytes).0, trusted)?)
}
