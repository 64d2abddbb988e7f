//! Sets up a gate, and feeds it a file of records.

use std::path::Path;

use jiff::Timestamp;
use laas_gate::{Decision, Gate, Snapshot};
use rayon::prelude::*;
use serde_json::value::RawValue;

use crate::files::{MAX_RECORDS_BYTES, read_bytes};
use crate::keys::read_trust;
use crate::{Error, Workspace};

/// Records decided between two writes.
const RECORDS_PER_ROUND: usize = 16_384;

/// A gate on a registry and the keys to verify it by, or else one that takes claims as they stand.
/// `since` is an earlier checkpoint, which a rolled-back registry would not extend.
pub fn open(
    workspace: &Workspace,
    registry: Option<(&Path, &Path)>,
    since: Option<&Path>,
) -> Result<Gate, Error> {
    let Some((folder, trust_file)) = registry else {
        return Ok(Gate::trusting_claims(workspace.bundle()?));
    };
    let snapshot = Snapshot::load(folder, &read_trust(trust_file)?)?;
    if let Some(checkpoint) = since {
        snapshot.prove_consistency(&crate::audit::read_checkpoint(checkpoint)?)?;
    }
    // An unsigned bundle could retire the very rule that asks for a signed one.
    if workspace.bundle_file.is_some() && !snapshot.pins(&workspace.bundle()?) {
        return Err(unsigned_bundle());
    }
    Ok(Gate::with_registry(snapshot)?)
}

pub(crate) fn unsigned_bundle() -> Error {
    let help = "leave `--bundle` out, or have a validator sign it with `laas registry pin`";
    Error::request("the given bundle is not the one that the registry signed", help)
}

/// Decides on every record of a file, and hands on each one's text in order. Returns how many
/// records there were, and how many were not compliant.
pub fn check(
    gate: &Gate,
    path: &Path,
    now: Timestamp,
    render: impl Fn(usize, &Decision) -> String + Sync,
    mut write: impl FnMut(&str),
) -> Result<(usize, usize), Error> {
    let bytes = read_bytes(path, MAX_RECORDS_BYTES)?;
    let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
    let records = split(&text);
    if records.is_empty() {
        return Err(Error::content(
            path,
            "it holds no records",
            "give one JSON record, an array or JSON Lines",
        ));
    }
    let decide = |(at, record): (usize, &&str)| {
        let decision = match damaged && record.contains(char::REPLACEMENT_CHARACTER) {
            true => gate.malformed(&"the record is not valid UTF-8"),
            false => gate.check(record, now),
        };
        (render(at + 1, &decision), decision.compliant)
    };
    let mut refused = 0;
    for (round, records) in records.chunks(RECORDS_PER_ROUND).enumerate() {
        let numbered = records
            .par_iter()
            .enumerate()
            .map(|(at, record)| (round * RECORDS_PER_ROUND + at, record));
        for (text, compliant) in numbered.map(decide).collect::<Vec<_>>() {
            write(&text);
            refused += usize::from(!compliant);
        }
    }
    Ok((records.len(), refused))
}

/// The records of JSON Lines, of an array, or of one or more values laid out over several lines.
fn split(text: &str) -> Vec<&str> {
    let lines = || text.lines().filter(|line| !line.trim().is_empty());
    let is_whole = |line: &str| serde_json::from_str::<&RawValue>(line).is_ok();
    if lines().next().is_some_and(is_whole) && lines().nth(1).is_some() {
        return lines().collect();
    }
    if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) {
        return items.into_iter().map(RawValue::get).collect();
    }
    let values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    match values.map(|value| value.map(RawValue::get)).collect() {
        Ok(values) => values,
        // JSON Lines whose first line is broken still has its other records checked.
        Err(_) if lines().any(|line| line.starts_with('{') && is_whole(line)) => lines().collect(),
        Err(_) => vec![text],
    }
}
