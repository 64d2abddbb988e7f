//! How someone's columns and values become an eval set's.

mod check;
mod values;

use std::collections::BTreeMap;
use std::ops::Not;
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8};
use laas_evalset::{column, normalize_name};
use serde::{Deserialize, Serialize};
pub use values::{ValueTable, ValueTables, Words};

use crate::ImportError;
use crate::read::decode;

/// How someone's columns and values become an eval set's. The default changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mapping {
    /// The encoding of text that has no byte-order mark, if it is not UTF-8.
    pub encoding: Option<String>,
    /// The sheet of a workbook.
    pub sheet: Option<String>,
    /// The key of a JSON object that holds the rows.
    pub rows_key: Option<String>,
    /// Cells that stand for no label, verdict or score.
    #[serde(skip_serializing_if = "Words::is_empty")]
    pub missing: Words,
    /// The verdict is `pass` where the score is at least this. A tie passes.
    pub threshold: Option<f64>,
    /// Low scores are the good ones, both for a threshold and in choosing one.
    #[serde(skip_serializing_if = "Not::not")]
    pub lower_is_better: bool,
    /// Each column's source. Several make a composite; none leaves the column out.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, Words>,
    /// Columns with one value in every row.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub constants: BTreeMap<String, Words>,
    /// For each label column, which values stand for which label.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<String, ValueTables>,
    /// By id, the verifiers that each have columns of their own.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub verifiers: BTreeMap<String, VerifierColumns>,
    /// A second file to join on.
    pub labels: Option<LabelsFile>,
    /// How to read files that have a row for each score.
    pub pivot: Option<Pivot>,
    /// Whether it was read back from evidence, which must recompute by the rules of its day.
    #[serde(skip)]
    pub is_recorded: bool,
    /// Whether it will be stored with a converted file, in place of that of the files it reads.
    #[serde(skip)]
    pub is_converting: bool,
    /// Columns that its reader takes as they were written, objects and all.
    #[serde(skip)]
    pub kept_whole: Vec<String>,
}

/// Where a file with a row for each score keeps each score's name and value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pivot {
    /// The columns that name the score. Each name becomes a column.
    pub name: Words,
    /// The column of its value.
    pub value: String,
    /// The columns that say which case it is of. By default, those that make `action_id`, `actor_id`
    /// and `epoch`.
    #[serde(default, skip_serializing_if = "Words::is_empty")]
    pub on: Words,
}

/// Where one verifier's outputs are, in a file with a row for each case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VerifierColumns {
    /// The column of its verdicts.
    pub verdict: Option<String>,
    /// The column of its scores.
    pub score: Option<String>,
    /// The column that says whether its own attempt was right.
    pub verifier_truth: Option<String>,
    /// Replaces the mapping's threshold.
    pub threshold: Option<f64>,
    /// Replaces the mapping's direction.
    pub lower_is_better: Option<bool>,
    /// Replaces the mapping's values for `verifier_verdict`.
    pub values: Option<ValueTables>,
}

/// A file with one row of labels for each case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LabelsFile {
    /// Where it is.
    pub file: PathBuf,
    /// Its sheet, if it is a workbook.
    pub sheet: Option<String>,
    /// The results' columns to join on. By default, those that make `action_id`.
    #[serde(default, skip_serializing_if = "Words::is_empty")]
    pub on: Words,
    /// The same columns in the labels file, if it names them differently.
    #[serde(default, skip_serializing_if = "Words::is_empty")]
    pub keys: Words,
    /// Whether a label may have no result.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub allow_unused: bool,
}

impl Mapping {
    /// Reads a mapping file. Paths in it are relative to the file.
    pub fn load(path: &Path) -> Result<Self, ImportError> {
        let file = path.display().to_string();
        let bytes = std::fs::read(path).map_err(|cause| ImportError::unreadable(path, cause))?;
        let text = decode(&bytes, UTF_8);
        let text = text.map_err(|fault| ImportError::File { file: file.clone(), fault })?;
        Ok(Self::parse(&text, format!("the mapping `{file}`"))?
            .relative_to(path.parent().unwrap_or(path)))
    }

    /// Reads the mapping that some evidence records.
    pub fn recorded_as(text: &str, base: &Path) -> Result<Self, ImportError> {
        Ok(Self { is_recorded: true, ..Self::from_toml(text, base)? })
    }

    /// Reads a mapping's text.
    pub fn from_toml(text: &str, base: &Path) -> Result<Self, ImportError> {
        Ok(Self::parse(text, "the mapping".to_owned())?.relative_to(base))
    }

    fn parse(text: &str, origin: String) -> Result<Self, ImportError> {
        let parsed = toml::from_str::<Self>(text).map_err(|error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            let line = 1 + before.filter(|&byte| byte == b'\n').count();
            format!("line {line}: {}", error.message().trim().replace('\n', "; "))
        });
        parsed.map_err(|cause| ImportError::Mapping { origin, cause })
    }

    /// Makes the paths in the mapping relative to `base`.
    #[must_use]
    pub fn relative_to(mut self, base: &Path) -> Self {
        if let Some(labels) = &mut self.labels {
            labels.file = base.join(&labels.file);
        }
        self
    }

    /// A recorded mapping names its labels file without a folder. Gives the mapping as it is, and
    /// then with each of `files` that has that name in its place.
    pub fn with_labels_among(&self, files: &[PathBuf]) -> Vec<Self> {
        let with = |file: &PathBuf| {
            let labels = self.labels.clone().filter(|l| l.file.file_name() == file.file_name())?;
            Some(Self { labels: Some(LabelsFile { file: file.clone(), ..labels }), ..self.clone() })
        };
        [self.clone()].into_iter().chain(files.iter().filter_map(with)).collect()
    }

    /// The text for the evidence. A labels file goes by its name alone: the dataset's digest
    /// covers its contents.
    pub(crate) fn recorded(&self) -> Result<Option<String>, ImportError> {
        let mut portable = self.clone();
        if let Some(labels) = &mut portable.labels {
            labels.file = labels.file.file_name().unwrap_or_default().into();
        }
        Ok(Some(toml::to_string(&portable).map_err(invalid)?).filter(|text| !text.is_empty()))
    }

    pub(crate) fn text_encoding(&self) -> Result<&'static Encoding, ImportError> {
        let Some(label) = &self.encoding else { return Ok(UTF_8) };
        let known = Encoding::for_label_no_replacement(label.as_bytes());
        known.ok_or_else(|| invalid(format_args!("`{label}` is not an encoding")))
    }

    /// The source columns of `name`: those that the mapping gives, or the name itself.
    pub fn sources_of<'a>(&'a self, name: &'a str) -> Vec<&'a str> {
        named(&self.columns, name).map_or(vec![name], |sources| sources.iter().collect())
    }

    /// The value that the mapping gives every row in a column.
    pub(crate) fn constant(&self, name: &str) -> Option<&str> {
        named(&self.constants, name)?.iter().next()
    }

    /// The source columns that the mapping mentions, by which a header is recognised and inner
    /// fields are found.
    pub(crate) fn mentioned_columns(&self) -> impl Iterator<Item = &str> {
        let own = self.verifiers.values().flat_map(|v| [&v.verdict, &v.score, &v.verifier_truth]);
        let keys = self.labels.iter().flat_map(|labels| [&labels.on, &labels.keys]);
        let keys = keys.chain(self.pivot.iter().flat_map(|pivot| [&pivot.name, &pivot.on]));
        let tables = self.values.values().chain(self.verifiers.values().flat_map(|v| &v.values));
        let conditions = tables.flat_map(|tables| &tables.0).flat_map(|table| table.when.keys());
        let single = own.flatten().chain(conditions).chain(self.pivot.iter().map(|p| &p.value));
        let names = self.columns.values().chain(keys).flat_map(Words::iter);
        names.chain(single.map(String::as_str)).flat_map(|name| [name, without_file_prefix(name)])
    }

    /// The source columns of the verifiers' verdicts and scores.
    pub(crate) fn outputs(&self) -> impl Iterator<Item = &str> {
        let own = self.verifiers.values().flat_map(|own| [&own.verdict, &own.score]).flatten();
        [column::VERDICT, column::SCORE]
            .into_iter()
            .flat_map(|name| self.sources_of(name))
            .chain(own.map(String::as_str))
    }

    /// Every pattern that stands for a label, in any column.
    pub(crate) fn label_patterns(&self) -> impl Iterator<Item = &str> {
        let tables = self.values.values().chain(self.verifiers.values().flat_map(|v| &v.values));
        tables.flat_map(|it| &it.0).flat_map(|table| table.labels.values()).flat_map(Words::iter)
    }

    /// Whether a label is made by comparing a number with a limit.
    pub(crate) fn cuts_numbers(&self) -> bool {
        self.verifiers.values().any(|own| own.score.is_some())
            || self.label_patterns().any(|pattern| pattern.starts_with(['<', '>']))
    }

    /// Whether one of these filters keeps only the rows that have a label.
    pub(crate) fn selects_by_label(&self, filtered: &[&str]) -> bool {
        let labels =
            self.sources_of(column::GROUND_TRUTH).into_iter().chain([column::GROUND_TRUTH]);
        !self.is_recorded
            && labels
                .map(normalize_name)
                .any(|label| filtered.iter().any(|name| normalize_name(name) == label))
    }

    /// Whether any column or value changes, as opposed to how the files are read.
    pub(crate) fn changes_columns(&self) -> bool {
        self.threshold.is_some()
            || !(self.missing.is_empty() && self.columns.is_empty() && self.constants.is_empty())
            || !(self.values.is_empty() && self.verifiers.is_empty())
    }
}

/// A column's name without the `labels.` or `results.` that says which file's it is.
pub(crate) fn without_file_prefix(name: &str) -> &str {
    name.strip_prefix("labels.").or_else(|| name.strip_prefix("results.")).unwrap_or(name)
}

/// Whether two columns are one, or one lies inside the other, as `judge.score` does in `judge`.
pub fn are_of_one_field(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|name| normalize_name(name) + ".");
    a.starts_with(&b) || b.starts_with(&a)
}

/// Whether a mapping can take this column from one of another name.
pub(crate) fn can_be_mapped(name: &str) -> bool {
    column::ALL.contains(&name) || [column::INPUT, column::ERROR].contains(&name)
}

/// The entry for a column, however its name is spelled.
pub(crate) fn named<'a, T>(entries: &'a BTreeMap<String, T>, name: &str) -> Option<&'a T> {
    entries.iter().find(|(key, _)| normalize_name(key) == name).map(|(_, entry)| entry)
}

pub(crate) fn invalid(cause: impl std::fmt::Display) -> ImportError {
    ImportError::Mapping { origin: "the mapping".to_owned(), cause: cause.to_string() }
}
