//! A file of cases: what to ask, and the labels that are kept back.
//!
//! Cases are read once into a temporary file. A run then holds few of them at a time, and does not
//! see later changes to the user's file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use laas_evalset::{INPUT_DIGEST, Place, column, input_digest, normalize_name};
use laas_import::Mapping;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::call::Question;
use crate::marking::Marker;
use crate::{RunError, case_rows};

pub(crate) const EXPECTED: &str = "expected";
/// A run fills these in. Old values are dropped, never carried into new results.
const PRODUCED: [&str; 5] =
    [column::VERDICT, column::VERIFIER_ID, column::VERIFIER_TRUTH, column::SCORE, column::EPOCH];

/// A file may unpack to this many bytes, or to this many times its size if that is more.
const MAX_UNPACKED_BYTES: u64 = 512 << 20;
const MAX_UNPACKED_RATIO: u64 = 1000;

#[derive(Serialize, Deserialize)]
pub(crate) struct Case {
    pub question: Question,
    /// Every other flat column as text, by its normalized name.
    pub columns: BTreeMap<String, String>,
}

/// Cases, read and checked.
pub struct CaseFile {
    pub(crate) name: String,
    /// Those of any case.
    pub(crate) columns: BTreeSet<String>,
    /// The number by which a person finds each case.
    pub(crate) rows: Arc<[u64]>,
    pub(crate) marker: Marker,
    pub(crate) store: Arc<Store>,
}

/// The temporary file, with a line for each case.
pub(crate) struct Store {
    offsets: Vec<u64>,
    /// With its position.
    reader: Mutex<(BufReader<File>, u64)>,
}

impl Store {
    pub fn get(&self, at: usize) -> Result<Case, RunError> {
        let read = || {
            let offset = *self.offsets.get(at).ok_or(io::ErrorKind::NotFound)?;
            let (reader, position) =
                &mut *self.reader.lock().unwrap_or_else(PoisonError::into_inner);
            let mut line = Vec::new();
            reader.seek_relative(offset as i64 - *position as i64)?;
            *position = offset + reader.read_until(b'\n', &mut line)? as u64;
            Ok(serde_json::from_slice(&line)?)
        };
        read().map_err(in_temporary_file)
    }
}

fn in_temporary_file(cause: io::Error) -> RunError {
    RunError::io(&std::env::temp_dir())(cause)
}

impl CaseFile {
    /// Reads every case of a file or a folder.
    pub fn read(path: &Path, mapping: &Mapping) -> Result<Self, RunError> {
        let name = path.display().to_string();
        let whole = |fault: String| RunError::Case { place: format!("`{name}`"), fault };
        let mut size = 0_u64;
        for file in laas_evalset::find_files(path)? {
            size += file.path.metadata().map_err(RunError::io(&file.path))?.len();
        }
        let limit = size.saturating_mul(MAX_UNPACKED_RATIO).max(MAX_UNPACKED_BYTES);

        let mut file = BufWriter::new(tempfile::tempfile().map_err(in_temporary_file)?);
        let (mut columns, mut marker) = (BTreeSet::new(), Marker::default());
        let (mut rows, mut offsets, mut length) = (Vec::new(), Vec::new(), 0);
        case_rows::for_each(path, mapping, &mut |place: Place, fields| {
            let refuse = |fault| RunError::Case { place: place.to_string(), fault };
            let case = Case::new(fields).map_err(refuse)?;
            let line = serde_json::to_string(&case).map_err(|cause| refuse(cause.to_string()))?;
            writeln!(file, "{line}").map_err(in_temporary_file)?;
            rows.push(place.row);
            offsets.push(length);
            length += line.len() as u64 + 1;
            case.columns.get(EXPECTED).into_iter().for_each(|answer| marker.expect(answer));
            columns.extend(case.columns.into_keys());
            let too_large = || whole(format!("it unpacks to more than {} MiB", limit >> 20));
            (length <= limit).then_some(()).ok_or_else(too_large)
        })?;
        if rows.is_empty() {
            return Err(whole("it holds no cases".to_owned()));
        }
        let mut file = file.into_inner().map_err(|cause| in_temporary_file(cause.into()))?;
        file.rewind().map_err(in_temporary_file)?;
        let store = Arc::new(Store { offsets, reader: Mutex::new((BufReader::new(file), 0)) });
        Ok(Self { name, columns, rows: rows.into(), marker, store })
    }

    /// Each case's input, and its flat columns by their normalized names.
    pub fn cases(
        &self,
    ) -> impl Iterator<Item = Result<(Value, BTreeMap<String, String>), RunError>> {
        (0..self.rows.len()).map(|at| self.store.get(at).map(|it| (it.question.input, it.columns)))
    }

    pub(crate) fn refuse(&self, at: usize, fault: impl ToString) -> RunError {
        let row = self.rows.get(at).copied().unwrap_or_default();
        let place = Place { file: self.name.clone(), row }.to_string();
        RunError::Case { place, fault: fault.to_string() }
    }
}

impl Case {
    fn new(given: Map<String, Value>) -> Result<Self, String> {
        let count = given.len();
        let mut fields: BTreeMap<_, _> =
            given.into_iter().map(|(name, value)| (normalize_name(&name), value)).collect();
        if fields.len() < count {
            return Err("two columns have the same name".to_owned());
        }
        let input = fields.remove(column::INPUT).filter(|input| !input.is_null());
        let input = input.ok_or("it has no `input`")?;
        if let Some(label) = label_within(&input) {
            return Err(format!("its `input` holds `{label}`, which the verifier must not see"));
        }
        let action_id = fields.get(column::ACTION_ID);
        let action_id =
            action_id.filter(|id| id.is_string() || id.is_i64() || id.is_u64()).cloned();
        let action_id = action_id.ok_or("its `action_id` is not text or a whole number")?;
        fields.retain(|name, _| !PRODUCED.contains(&name.as_str()));
        let inner = fields.iter().filter(|(name, _)| *name != EXPECTED);
        let inner = Vec::from_iter(inner.flat_map(|(name, value)| checked_fields(name, value)));
        fields.extend(inner);
        fields.insert(INPUT_DIGEST.to_owned(), input_digest(&input).hex().into());
        let columns = fields.into_iter().filter_map(|(name, value)| match value {
            Value::String(text) => Some((name, text)),
            Value::Null => Some((name, String::new())),
            // Other nested columns have no place in an eval set.
            Value::Array(_) | Value::Object(_)
                if name != EXPECTED && !column::ALL.contains(&name.as_str()) =>
            {
                None
            }
            other => Some((name, other.to_string())),
        });
        Ok(Self {
            question: Question { action_id, input, stratum: None },
            columns: columns.collect(),
        })
    }
}

/// The fields inside a column that may group rows or say whose they are, which must not be left behind.
fn checked_fields(outer: &str, value: &Value) -> Vec<(String, Value)> {
    let fields = value.as_object().into_iter().flatten();
    let own = |(key, value): (&String, &Value)| {
        let name = format!("{outer}.{}", normalize_name(key));
        let is_checked = laas_evalset::may_group_rows(&name)
            || laas_evalset::may_name_cases(&name)
            || laas_evalset::Names::of(&name)
                .is_some_and(|it| it.is_of_role() || it == laas_evalset::Names::Actor);
        match value {
            Value::Object(_) => checked_fields(&name, value),
            _ => Vec::from_iter(is_checked.then(|| (name, value.clone()))),
        }
    };
    fields.flat_map(own).collect()
}

fn label_within(input: &Value) -> Option<&str> {
    match input {
        Value::Array(items) => items.iter().find_map(label_within),
        Value::Object(fields) => fields.iter().find_map(|(key, value)| {
            if case_rows::LABELS.contains(&normalize_name(key).as_str()) {
                Some(key.as_str())
            } else {
                label_within(value)
            }
        }),
        _ => None,
    }
}
