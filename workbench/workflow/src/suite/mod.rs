//! Builds a negative suite from good cases, adds real escapes to it, and checks a sample of it.

mod building;
mod changes;
mod escapes;
mod faults;
mod number;
mod program;
mod sample;
mod shape;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use building::{Building, build};
pub use escapes::{Escapes, add};
use laas_counts::Truth;
use laas_counts::canonical::canonical;
use laas_engine::negative::{ESCAPE, ORIGIN};
use laas_evalset::{INPUT_DIGEST, column, input_digest};
use laas_evidence::Digest;
use laas_runner::CaseFile;
pub use sample::{LEAST_SAMPLED, check, sample};
use serde_json::{Map, Value, json};

use crate::files::{MAX_RECORDS_BYTES, read_bytes, write_output};
use crate::{Error, Mapping};

/// The column that names the case that another was made from.
const MADE_FROM: &str = "made_from";
/// The column that tells a case as it was built from one that a person has since changed or copied.
const SEAL: &str = "as_built";

/// A case that was read from the user's file.
struct Source {
    id: String,
    input: Value,
    digest: Digest,
    columns: BTreeMap<String, String>,
}

impl Source {
    fn read_all(
        path: &Path,
        mapping: &Mapping,
        mut is_wanted: impl FnMut(&Self) -> bool,
    ) -> Result<Vec<Self>, Error> {
        let (file, mut sources) = (CaseFile::read(path, mapping)?, Vec::new());
        for case in file.cases() {
            let (input, columns) = case?;
            let id = columns.get(column::ACTION_ID).map(|id| canonical(id).into_owned());
            let source =
                Self { id: id.unwrap_or_default(), digest: input_digest(&input), input, columns };
            sources.extend(is_wanted(&source).then_some(source));
        }
        Ok(sources)
    }

    /// A case of the suite. Its id gives no label away.
    fn to_case(&self, input: Value, truth: Truth, stratum: &str, origin: &str) -> Case {
        // Columns such as a channel stay, since a scope may select on them.
        let of_a_run = [INPUT_DIGEST, column::VERIFIER_VERSION, ORIGIN, MADE_FROM, SEAL];
        let is_kept = |name: &str| {
            name == column::CLUSTER || !column::ALL.contains(&name) && !of_a_run.contains(&name)
        };
        let others = self.columns.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let others = others.filter(|(name, _)| is_kept(name));
        // One input can escape in several scopes.
        let setting = BTreeMap::from_iter(others.clone().filter(|_| origin == ESCAPE));
        let id = format!("case-{:.16}", exact_digest(&json!([input, setting])).hex());
        let own = [
            (column::ACTION_ID, id.as_str()),
            (column::STRATUM, stratum),
            (column::GROUND_TRUTH, truth.label().unwrap_or_default()),
            (ORIGIN, origin),
            (MADE_FROM, &self.id),
        ];
        let fields = own.into_iter().chain(others).map(|(name, it)| (name.to_owned(), it.into()));
        let mut case = Case(fields.chain([(column::INPUT.to_owned(), input)]).collect());
        case.0.insert(SEAL.to_owned(), case.seal().into());
        case
    }

    /// Its label, if it has one that can be read.
    fn truth(&self) -> Option<Truth> {
        Truth::from_label(&canonical(self.columns.get(column::GROUND_TRUTH)?))
    }
}

/// One line of a suite.
struct Case(Map<String, Value>);

impl Case {
    fn text(&self, column: &str) -> &str {
        self.0.get(column).and_then(Value::as_str).unwrap_or_default()
    }

    fn input(&self) -> &Value {
        self.0.get(column::INPUT).unwrap_or(&Value::Null)
    }

    fn digest(&self) -> Digest {
        input_digest(self.input())
    }

    fn truth(&self) -> Option<Truth> {
        Truth::from_label(&canonical(self.text(column::GROUND_TRUTH)))
    }

    /// An escape's covers its input alone, since its label may be corrected.
    fn seal(&self) -> String {
        if self.text(ORIGIN) == ESCAPE {
            return escape_seal(self.input());
        }
        let own = [column::ACTION_ID, column::STRATUM, column::GROUND_TRUTH, ORIGIN];
        format!("s{:.12}", Digest::of_json(&(own.map(|it| self.text(it)), self.digest())).hex())
    }

    /// Whether a build made it, and nobody has changed it.
    fn is_as_built(&self) -> bool {
        self.text(ORIGIN) != ESCAPE && self.text(SEAL) == self.seal()
    }

    /// Every case of a suite, or none if there is no such file yet.
    fn read_all(path: &Path) -> Result<Vec<Self>, Error> {
        let help = "a suite is a JSON Lines file of cases, whose name ends in .jsonl";
        if path.extension().is_none_or(|ending| ending != "jsonl") {
            return Err(Error::content(path, "it cannot be a suite", help));
        }
        if !path.exists() {
            return Ok(Vec::new());
        }
        let bytes = read_bytes(path, MAX_RECORDS_BYTES)?;
        let (text, is_damaged) = encoding_rs::UTF_8.decode_with_bom_removal(&bytes);
        let read = |(line, number): (&str, u64)| {
            let fields = laas_policy::parse_strict_json::<Map<String, Value>>(line).ok();
            let fields = fields.filter(|it| !is_damaged && it.contains_key(column::INPUT));
            fields
                .map(Self)
                .ok_or_else(|| Error::content(path, format!("line {number} is no case"), help))
        };
        text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()).map(read).collect()
    }

    /// In the order of their ids, which is as good as shuffled.
    fn write_all(mut cases: Vec<Self>, path: &Path, inputs: &[PathBuf]) -> Result<(), Error> {
        cases.sort_by(|a, b| a.text(column::ACTION_ID).cmp(b.text(column::ACTION_ID)));
        if cases.iter().any(|case| case.0.contains_key(column::CLUSTER)) {
            for case in &mut cases {
                let alone = case.text(column::ACTION_ID).into();
                case.0.entry(column::CLUSTER).or_insert(alone);
            }
        }
        let lines = cases.into_iter().map(|case| format!("{}\n", Value::Object(case.0)));
        write_output(path, lines.collect::<String>().as_bytes(), inputs)
    }
}

/// Refuses a suite in which a real escape is no longer exactly what was added.
pub(crate) fn check_escapes(suite: &Path, mapping: &Mapping) -> Result<(), Error> {
    let is_edited = |source: &Source| {
        let seal = source.columns.get(SEAL).filter(|seal| seal.starts_with('e'));
        seal.is_some_and(|seal| *seal != escape_seal(&source.input))
    };
    Source::read_all(suite, mapping, is_edited)?.first().map_or(Ok(()), |edited| {
        let fault = format!("the real escape `{}` has been edited since it was added", edited.id);
        Err(Error::content(suite, fault, "put it back, or add it again with `laas suite add`"))
    })
}

fn escape_seal(input: &Value) -> String {
    format!("e{:.12}", exact_digest(input).hex())
}

/// Tells apart inputs that count as copies, since a verifier may pass one and not the other.
fn exact_digest(input: &Value) -> Digest {
    let mut input = input.clone();
    input.sort_all_objects();
    Digest::of(input.to_string())
}

/// Decides one draw. It depends on no other case, so a new fault or row leaves the others as they were.
fn lot(seed: u64, purpose: &str, input: Digest) -> Digest {
    Digest::of_json(&(seed.to_string(), purpose, input))
}
