//! Sets up a gate, and feeds it a file of records.

use std::io::Read;
use std::path::Path;

use jiff::Timestamp;
use laas_gate::{Decision, Gate, MAX_RECORD_BYTES, Snapshot};
use rayon::prelude::*;
use serde_json::value::RawValue;

use crate::files::{MAX_RECORDS_BYTES, open_input};
use crate::keys::read_trust;
use crate::{Error, Workspace};

const BYTES_PER_ROUND: u64 = 1 << 20;
/// One thread decides this many records into one buffer.
const RECORDS_PER_BATCH: usize = 128;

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
        snapshot.prove_consistency(&crate::verification::read_checkpoint(checkpoint)?)?;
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

/// Decides on every record of a file, and hands on what `render` wrote of each, in order. Returns
/// how many records there were, and how many were not `accepted`.
pub fn check(
    gate: &Gate,
    path: &Path,
    now: Timestamp,
    accepted: impl Fn(&Decision) -> bool + Sync,
    render: impl Fn(usize, &Decision, &mut Vec<u8>) + Sync,
    mut write: impl FnMut(&[u8]),
) -> Result<(usize, usize), Error> {
    let (mut total, mut refused) = (0, 0);
    for_each_round(path, |records| {
        if let Some(at) = records.iter().position(|record| record.len() > MAX_RECORD_BYTES) {
            let fault =
                format!("record {} is larger than {} MiB", total + at + 1, MAX_RECORD_BYTES >> 20);
            return Err(Error::content(
                path,
                fault,
                "a record describes an action, and does not hold its data",
            ));
        }
        let decide = |(batch, records): (usize, &[&[u8]])| {
            let (mut rendered, mut refused) = (Vec::with_capacity(512 * records.len()), 0);
            for (record, position) in records.iter().zip(total + batch * RECORDS_PER_BATCH + 1..) {
                let decision = match str::from_utf8(record) {
                    Ok(record) => gate.check(record, now),
                    Err(_) => gate.malformed(&"the record is not valid UTF-8"),
                };
                render(position, &decision, &mut rendered);
                refused += usize::from(!accepted(&decision));
            }
            (rendered, refused)
        };
        for (rendered, more) in
            records.par_chunks(RECORDS_PER_BATCH).enumerate().map(decide).collect::<Vec<_>>()
        {
            write(&rendered);
            refused += more;
        }
        total += records.len();
        Ok(())
    })?;
    let empty = || {
        Error::content(path, "it holds no records", "give one JSON record, an array or JSON Lines")
    };
    if total == 0 { Err(empty()) } else { Ok((total, refused)) }
}

/// JSON Lines are read a round at a time. Any other layout has to be read whole.
fn for_each_round(
    path: &Path,
    mut decide: impl FnMut(&[&[u8]]) -> Result<(), Error>,
) -> Result<(), Error> {
    let (mut source, mut bytes) = (open_input(path)?, Vec::new());
    let mut read = |bytes: &mut Vec<u8>| {
        if bytes.len() as u64 > MAX_RECORDS_BYTES {
            return Err(Error::content(
                path,
                "it is larger than 4 GiB and is not JSON Lines",
                "write one record to a line",
            ));
        }
        source.by_ref().take(BYTES_PER_ROUND).read_to_end(bytes).map_err(Error::io("read", path))
    };
    read(&mut bytes)?;
    if !matches!(lines(&bytes).take(2).collect::<Vec<_>>()[..], [first, _] if is_whole(first)) {
        while read(&mut bytes)? > 0 {}
        let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
        let sound = |record: &&str| !(damaged && record.contains(char::REPLACEMENT_CHARACTER));
        let records: Vec<_> = split(&text)
            .iter()
            .map(|record| if sound(record) { record.as_bytes() } else { b"\xff" })
            .collect();
        return records.chunks(64 * RECORDS_PER_BATCH).try_for_each(decide);
    }
    // The next round is read while this one is decided.
    let mut next = Vec::new();
    loop {
        let whole = memchr::memrchr(b'\n', &bytes).map_or(0, |at| at + 1);
        next.clear();
        next.extend(bytes.drain(whole..));
        let mut more = Ok(0);
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| more = read(&mut next));
            decide(&lines(&bytes).collect::<Vec<_>>())
        })?;
        std::mem::swap(&mut bytes, &mut next);
        if more? == 0 {
            return decide(&lines(&bytes).collect::<Vec<_>>());
        }
    }
}

/// The lines that are not blank.
fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends = memchr::memchr_iter(b'\n', bytes).chain([bytes.len()]);
    let lines = ends.scan(0, |start, end| bytes.get(std::mem::replace(start, end + 1)..end));
    lines.filter(|line| !line.trim_ascii().is_empty())
}

fn is_whole(line: &[u8]) -> bool {
    serde_json::from_slice::<&RawValue>(line).is_ok()
}

/// The records of an array, of one or more JSON values, or of JSON Lines with a broken line.
fn split(text: &str) -> Vec<&str> {
    let lines = || text.lines().filter(|line| !line.trim().is_empty());
    if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) {
        return items.into_iter().map(RawValue::get).collect();
    }
    let values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    match values.map(|value| value.map(RawValue::get)).collect() {
        Ok(values) => values,
        // JSON Lines whose first line is broken still has its other records checked.
        Err(_) if lines().any(|line| line.starts_with('{') && is_whole(line.as_bytes())) => {
            lines().collect()
        }
        Err(_) => vec![text],
    }
}
