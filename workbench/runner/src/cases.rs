//! A file of cases: what to ask, and the labels that are kept back.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use laas_evalset::{INPUT_DIGEST, Place, column, input_digest, normalize_name};
use parquet::errors::ParquetError;
use parquet::file::reader::SerializedFileReader;
use parquet::record::Row;
use serde_json::{Map, Value};

use crate::RunError;
use crate::adapter::Question;
use crate::marking::Marker;

pub(crate) const EXPECTED: &str = "expected";
/// An input with one of these keys would show the verifier its answer.
const LABELS: [&str; 2] = [column::GROUND_TRUTH, column::VERIFIER_TRUTH];
/// A run fills these in. Old values are dropped, never carried into new results.
const PRODUCED: [&str; 5] =
    [column::VERDICT, column::VERIFIER_ID, column::VERIFIER_TRUTH, column::SCORE, column::EPOCH];

/// A Parquet file may unpack to this many bytes, or to this many times its size if that is more.
const MAX_UNPACKED_BYTES: u64 = 512 << 20;
const MAX_UNPACKED_RATIO: u64 = 1000;

pub(crate) struct Case {
    pub row: u64,
    pub question: Question,
    /// Every other flat column as text, by its normalized name.
    pub columns: BTreeMap<String, String>,
}

/// Cases read from JSON Lines or Parquet.
pub struct CaseFile {
    pub(crate) name: String,
    pub(crate) cases: Vec<Case>,
    pub(crate) marker: Marker,
}

impl CaseFile {
    /// Reads every case.
    pub fn read(path: &Path) -> Result<Self, RunError> {
        let (mut file, mut magic) = (
            Self { name: path.display().to_string(), cases: Vec::new(), marker: Marker::default() },
            Vec::new(),
        );
        File::open(path)
            .and_then(|file| file.take(4).read_to_end(&mut magic))
            .map_err(RunError::io(path))?;
        if magic == b"PAR1" {
            file.read_parquet(path)?
        } else {
            file.read_lines(path)?
        }
        if file.cases.is_empty() {
            return Err(RunError::Case {
                place: format!("`{}`", file.name),
                fault: "it holds no cases".into(),
            });
        }
        let expected = file.cases.iter().filter_map(|case| case.columns.get(EXPECTED));
        file.marker = Marker::new(expected.map(String::as_str));
        Ok(file)
    }

    pub(crate) fn refuse(&self, row: u64, fault: impl ToString) -> RunError {
        RunError::Case {
            place: Place { file: self.name.clone(), row }.to_string(),
            fault: fault.to_string(),
        }
    }

    fn read_lines(&mut self, path: &Path) -> Result<(), RunError> {
        let bytes = std::fs::read(path).map_err(RunError::io(path))?;
        let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
        for (line, row) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
            if damaged && line.contains(char::REPLACEMENT_CHARACTER) {
                return Err(self.refuse(row, "it is not valid UTF-8"));
            }
            let fields = laas_policy::parse_strict_json(line);
            self.add(
                row,
                fields.map_err(|cause| {
                    self.refuse(row, format!("it is not one JSON object: {cause}"))
                })?,
            )?;
        }
        Ok(())
    }

    fn read_parquet(&mut self, path: &Path) -> Result<(), RunError> {
        let file = File::open(path).map_err(RunError::io(path))?;
        let size = file.metadata().map_err(RunError::io(path))?.len();
        let limit = size.saturating_mul(MAX_UNPACKED_RATIO).max(MAX_UNPACKED_BYTES);
        let read = || {
            let mut unpacked = 0;
            let unpack = |row: Result<Row, ParquetError>| {
                let fields = row?.to_json_value();
                unpacked += fields.to_string().len() as u64;
                let too_large = || {
                    ParquetError::General(format!("it unpacks to more than {} MiB", limit >> 20))
                };
                (unpacked <= limit).then_some(fields).ok_or_else(too_large)
            };
            SerializedFileReader::new(file)?.into_iter().map(unpack).collect()
        };
        // The decoder panics on some damaged files.
        let rows = std::panic::catch_unwind(read)
            .unwrap_or_else(|_| Err(ParquetError::General("it is damaged".into())));
        let rows: Vec<Value> = rows.map_err(RunError::io(path))?;
        for (row, fields) in (1..).zip(rows) {
            let Value::Object(mut fields) = fields else { continue };
            // Parquet has no "any JSON" type, so objects and arrays are commonly stored as text.
            if let Some((_, input)) =
                fields.iter_mut().find(|(name, _)| normalize_name(name) == "input")
                && let Some(parsed @ (Value::Object(_) | Value::Array(_))) =
                    input.as_str().and_then(|t| t.parse().ok())
            {
                *input = parsed;
            }
            self.add(row, fields)?;
        }
        Ok(())
    }

    fn add(&mut self, row: u64, given: Map<String, Value>) -> Result<(), RunError> {
        let count = given.len();
        let mut fields: BTreeMap<_, _> =
            given.into_iter().map(|(name, value)| (normalize_name(&name), value)).collect();
        if fields.len() < count {
            return Err(self.refuse(row, "two columns have the same name"));
        }
        let input = fields
            .remove("input")
            .filter(|input| !input.is_null())
            .ok_or_else(|| self.refuse(row, "it has no `input`"))?;
        if let Some(label) = label_within(&input) {
            return Err(self.refuse(
                row,
                format!("its `input` holds `{label}`, which the verifier must not see"),
            ));
        }
        let action_id = fields
            .get(column::ACTION_ID)
            .filter(|id| id.is_string() || id.is_i64() || id.is_u64())
            .cloned();
        let action_id = action_id
            .ok_or_else(|| self.refuse(row, "its `action_id` is not text or a whole number"))?;
        fields.retain(|name, _| !PRODUCED.contains(&name.as_str()));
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
        self.cases.push(Case {
            row,
            question: Question { action_id, input },
            columns: columns.collect(),
        });
        Ok(())
    }
}

fn label_within(input: &Value) -> Option<&str> {
    match input {
        Value::Array(items) => items.iter().find_map(label_within),
        Value::Object(fields) => fields.iter().find_map(|(key, value)| {
            if LABELS.contains(&normalize_name(key).as_str()) {
                Some(key.as_str())
            } else {
                label_within(value)
            }
        }),
        _ => None,
    }
}
